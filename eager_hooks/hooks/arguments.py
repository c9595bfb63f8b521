"""Turns the arguments of an op's Python wrapper into operands and a spec, or finds a host op."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from eager_hooks.base import tf_private
from eager_hooks.base.errors import HostOpError
from eager_hooks.core import sharing
from eager_hooks.core.lazy import EagerTensor, LazyTensor
from eager_hooks.core.operands import Operand, of_real
from eager_hooks.core.variables import RESOURCE, is_at_home, state_of
from eager_hooks.ir import kernels
from eager_hooks.ir.schemas import Schema
from eager_hooks.ir.specs import OpSpec
from eager_hooks.runtime import reasons
from eager_hooks.runtime.threads import Thread

_SCALARS = frozenset({bool, int, float, complex})
_ATTR_TYPES = frozenset({bool, int, float, str, bytes, type(None), type})


def operand_of(thread: Thread, tensor: Any, *, is_taped: bool = True) -> Operand:
    """The operand for a tensor. Where no tape will see the op, any handle of a variable will do."""
    if getattr(tensor, "_is_shared", False):
        return _snapshot(tensor)
    if type(tensor) is LazyTensor:
        thread.admit(tensor)
        return tensor
    if type(tensor) is not EagerTensor or tensor._datatype_enum() != RESOURCE:
        return _numeric(tensor)
    state = state_of(tensor)
    if state and (state.is_known_by(tensor) or not is_taped) and thread.admit(state):
        return state
    if state and not is_at_home(tensor):
        raise HostOpError(reasons.OTHER_DEVICE)
    raise HostOpError(reasons.NEW_VARIABLE if state and state.is_new else reasons.SHARED_VARIABLE)


def _snapshot(tensor: Any) -> Operand:
    """What a tensor that shares its memory holds now. Only a real tape can be watching it."""
    if not tf_private.tapes_idle():
        raise HostOpError(reasons.SHARED_MEMORY)
    return _numeric(sharing.snapshot(tensor._real if type(tensor) is LazyTensor else tensor))


def refuse_views(name: str, tensors: Sequence[Any]) -> None:
    if sharing.runs_at_once(name) and any(getattr(x, "_is_shared", False) for x in tensors):
        raise HostOpError(reasons.SHARED_MEMORY)


def _numeric(tensor: Any) -> Operand:
    operand = of_real(tensor) if type(tensor) is EagerTensor else None
    if operand is None:
        raise HostOpError(reasons.NOT_NUMERIC)
    return operand


def convert(
    thread: Thread, op_schema: Schema, values: Sequence[Any]
) -> tuple[list[Operand], list[Any]]:
    """The operands and the attributes derived from them, by the rules of the stock fast path."""
    flat: list[tuple[Any, Any]] = []
    derived: dict[str, Any] = {}
    for arg, value in zip(op_schema.inputs, op_schema.with_lists(values), strict=True):
        if not arg.is_list:
            flat.append((arg, value))
        elif type(value) is list:
            flat += [(arg, item) for item in value]
            derived[arg.length_attr] = len(value) if arg.type_attr or arg.type else []
        else:
            raise tf_private.FallbackException
    for arg, value in flat:
        if isinstance(value, EagerTensor) or type(value) is tf_private.ResourceVariable:
            derived.setdefault(arg.type_attr, value.dtype)
        elif type(value) not in _SCALARS and not isinstance(value, np.ndarray):
            raise tf_private.FallbackException

    given = []
    for arg, value in flat:
        if type(value) is tf_private.ResourceVariable:
            value = _read(value)
        if isinstance(value, EagerTensor):
            given.append(operand_of(thread, value))
        else:
            dtype = arg.type or derived.get(arg.type_attr) or op_schema.defaults.get(arg.type_attr)
            given.append(_constant(value, dtype))
            derived.setdefault(arg.type_attr, given[-1]._kind.dtype)
        if arg.is_list and not (arg.type_attr or arg.type):
            derived[arg.length_attr].append(given[-1]._kind.dtype)
    derived.pop("", None)
    return given, [item for pair in derived.items() for item in pair]


def _read(variable: Any) -> tf.Tensor:
    if variable._trainable:
        tf_private.tape.variable_accessed(variable)
    return tf_private.pywrap_tfe.TFE_Py_FastPathExecute(
        tf_private.context(), "ReadVariableOp", None, variable._handle, "dtype", variable.dtype
    )


def _constant(value: Any, dtype: tf.DType | None) -> Operand:
    try:
        tensor = kernels.constant(value.copy() if isinstance(value, np.ndarray) else value, dtype)
    except (TypeError, ValueError, OverflowError):
        raise HostOpError("an argument cannot be converted") from None
    operand = _numeric(tensor)
    return tensor._literal if type(value) in _SCALARS else operand


def spec_of(thread: Thread, op_schema: Schema, attrs: Sequence[Any]) -> OpSpec:
    """The spec for attributes given as name, value, name, value."""
    trie = thread.cursor.trie
    key = op_schema, *map(_frozen, attrs)
    spec = trie.specs.get(key)
    if spec is None:
        try:
            parsed = op_schema.parse(dict(zip(attrs[::2], attrs[1::2], strict=True)))
        except (TypeError, ValueError, KeyError):
            raise HostOpError("an attribute has no plain form") from None
        if any(value is tf.resource for value in tf.nest.flatten(parsed)):
            raise HostOpError("it takes the handle of a variable, not its value")
        spec = trie.specs[key] = trie.spec(op_schema.name, parsed)
    return spec


def _frozen(value: Any) -> Hashable:
    """An attribute's value as a key that tells 1 from True, and 0.0 from -0.0."""
    kind: Any = type(value)
    if kind is str:
        return value
    if kind is tf.DType:
        return kind, value._type_enum
    if isinstance(value, list | tuple):  # of a `tf.Module`, they are subclasses
        return list, *map(_frozen, value)
    if kind in _ATTR_TYPES or isinstance(value, np.generic | np.dtype | tf.TensorShape):
        return kind, repr(value)
    raise HostOpError("an attribute has no plain form")
