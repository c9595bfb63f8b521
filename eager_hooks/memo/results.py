"""Takes the result of a call apart into tensors and a shape, and builds another like it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from eager_hooks.base import tf_private
from eager_hooks.core.lazy import EagerTensor, LazyTensor, Moment, attributes
from eager_hooks.core.operands import Operand, of_real
from eager_hooks.core.variables import VariableState
from eager_hooks.ir.region import Literal

#: A nested tuple: what kind of thing, then its parts.
Shape = tuple[Any, ...]
Builder = Callable[[Sequence[Any]], Any]

_OURS = frozenset(
    {
        "_array",
        "_id",
        "_is_shared",
        "_is_unknown",
        "_key",
        "_kind",
        "_literal",
        "_origin",
        "_placed",
        "_real",
        "_state",
    }
)
_PLAIN = (type(None), bool, int, float, str)


class Unbuildable(Exception):
    """The result holds something that a template cannot make again."""


def attached(tensor: tf.Tensor) -> dict[str, Any]:
    """The attributes that others have hung on a tensor."""
    return {name: value for name, value in attributes(tensor).items() if name not in _OURS}


def take_apart(result: Any, start: Moment) -> tuple[Shape, list[Operand]]:
    """The shape of a result, and its distinct leaves. The call made the tensors after `start`.

    An older one is an operand that it hands back, whose attributes are the caller's.
    """
    leaves: dict[Any, Operand] = {}
    return _shape(leaves, start, (), result), list(leaves.values())


def _leaf(leaves: dict[Any, Operand], operand: Operand | None) -> int:
    if operand is None:
        raise Unbuildable
    key = object() if operand._id is None else operand._id
    leaves[key] = operand
    return list(leaves).index(key)


def _shape(leaves: dict[Any, Operand], start: Moment, around: tuple[int, ...], value: Any) -> Shape:
    """Not a closure, whose cycle would keep the leaves alive and so make them outputs."""
    kind, shape = type(value), functools.partial(_shape, leaves, start, around)
    if kind is LazyTensor or kind is EagerTensor:
        operand, is_old = value if kind is LazyTensor else of_real(value), not start.precedes(value)
        if is_old and type(operand) is Literal:  # a key has its value, and not the tensor
            raise Unbuildable
        extras = {} if is_old or value._id in around else attached(value)
        shape = functools.partial(_shape, leaves, start, (*around, value._id))
        parts = tuple((name, shape(each)) for name, each in extras.items())
        return "tensor", _leaf(leaves, operand), parts
    if kind in _PLAIN:
        return "plain", kind, value
    if kind is list or kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_make")):
        return "sequence", kind, tuple(map(shape, value))
    if kind is dict and all(type(name) is str for name in value):
        return "dict", tuple(value), tuple(map(shape, value.values()))
    if kind is tf.IndexedSlices:
        return "rows", tuple(map(shape, (value.values, value.indices, value.dense_shape)))
    if kind is tf_private.UnreadVariable and value._parent_op is None:
        return "updated", _leaf(leaves, value._handle._state)
    raise Unbuildable


def builder(shape: Shape) -> Builder:
    match shape:
        case "tensor", index, ():
            return operator.itemgetter(index)
        case "tensor", index, extras:
            return _with_attached(index, [(name, builder(part)) for name, part in extras])
        case "plain", _, value:
            return lambda leaves: value
        case "sequence", kind, parts:
            make: Any = getattr(kind, "_make", kind)
            items = list(map(builder, parts))
            return lambda leaves: make([item(leaves) for item in items])
        case "dict", names, parts:
            items = list(map(builder, parts))
            return lambda leaves: {k: item(leaves) for k, item in zip(names, items, strict=True)}
        case "rows", parts:
            items = list(map(builder, parts))
            return lambda leaves: tf.IndexedSlices(*[item(leaves) for item in items])
        case "updated", index:
            return lambda leaves: _updated(leaves[index])
    raise ValueError(f"not the shape of a result: {shape}")


def _with_attached(index: int, extras: list[tuple[str, Builder]]) -> Builder:
    def build(leaves: Sequence[Any]) -> Any:
        for name, extra in extras:
            attributes(leaves[index])[name] = extra(leaves)
        return leaves[index]

    return build


def _updated(state: VariableState) -> Any:
    """What `assign` returns. Its constructor costs several times a whole remembered call."""
    variable: Any = state.holder()
    if state.unread is None:
        with_handle = vars(
            tf_private.UnreadVariable(
                variable._handle, variable.dtype, variable.shape, False, None, variable._unique_id
            )
        )
        state.unread = {**with_handle, "_handle": None}
    updated = object.__new__(tf_private.UnreadVariable)
    updated.__dict__ = {**state.unread, "_handle": variable._handle}
    return updated
