"""Remembers the operators of tensors and variables, and the methods of variables."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from eager_hooks.base import tf_private, tuning
from eager_hooks.base.caches import BoundedCache
from eager_hooks.base.patching import divert
from eager_hooks.core.lazy import EagerTensor, LazyTensor, attributes
from eager_hooks.memo.adapters.tf_functions import remembered, stock_functions
from eager_hooks.memo.calls import call
from eager_hooks.memo.keys import INTEGERS
from eager_hooks.runtime.process import current

Function = Callable[..., Any]

_VARIABLE_METHODS = (
    *("assign", "assign_add", "assign_sub", "gather_nd", "read_value", "sparse_read", "value"),
    *("scatter_add", "scatter_div", "scatter_max", "scatter_min", "scatter_mul", "scatter_sub"),
    *("scatter_nd_add", "scatter_nd_sub", "scatter_nd_update", "scatter_update"),
)
_ARITHMETIC = frozenset(
    f"__{side}{name}__" for name in ("add", "mul", "sub", "truediv") for side in ("", "r")
)
_FLOATS = frozenset({float, np.float32, np.float64})
_FLOAT_ENUMS = tf.float32.as_datatype_enum, tf.float64.as_datatype_enum
_FIXED_INDICES = INTEGERS | {type(None), type(...), EagerTensor, LazyTensor}
_NO_KEYWORDS: dict[str, Any] = {}
_Base, _Variable = tf_private.BaseResourceVariable, tf_private.ResourceVariable

_floats_seen = BoundedCache[float, None](tuning.MAX_ENTRIES)


def install() -> None:
    for name in tf.Tensor.OVERLOADABLE_OPERATORS:
        make = functools.partial(_arithmetic, name) if name in _ARITHMETIC else _operator
        _override(tf_private.EagerTensorBase, name, make)
        _override(_Variable, name, _slicer if name == "__getitem__" else _operator)
    for method in stock_functions(getattr(_Variable, name) for name in _VARIABLE_METHODS):
        divert(method, remembered)


def _override(kind: Any, name: str, make: Callable[[Function], Function]) -> None:
    """Graphs share these methods and `tf.experimental.numpy` replaces them, so they stay whole."""

    def inherited(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(super(kind, self), name)(*args, **kwargs)

    setattr(kind, name, functools.wraps(getattr(kind, name))(make(inherited)))


def _operator(inherited: Function) -> Function:
    def method(*args: Any, **kwargs: Any) -> Any:
        return call(inherited, args, kwargs)

    return method


def _arithmetic(name: str, inherited: Function) -> Function:
    """A key holds a float by its value, so a reward or a decaying rate would miss at every call.

    One that has not been seen before therefore goes as the tensor that TensorFlow would make of it.
    So does an array.
    """
    stock = getattr(tf.Tensor, name)

    def method(*args: Any, **kwargs: Any) -> Any:
        kind = type(args[1]) if len(args) == 2 else None
        if kind is np.ndarray or (kind in _FLOATS and args[1] not in _floats_seen):
            is_stock = getattr(tf.Tensor, name) is stock
            args = (args[0], _as_operand(*args)) if is_stock else args
        return call(inherited, args, kwargs)

    return method if stock_functions([stock]) else _operator(inherited)


def _as_operand(tensor: tf.Tensor, value: Any) -> Any:
    thread, enum = current.thread, tensor._datatype_enum()
    if not thread.catches() or thread.recording:
        return value
    if type(value) is not np.ndarray:
        _floats_seen[value] = None
    if enum not in _FLOAT_ENUMS or tf_private.promotes_dtypes() or tf_private.promotes_as_numpy():
        return value
    if type(value) is np.ndarray:
        return tf.convert_to_tensor(value, tensor.dtype) if value.dtype.type in _FLOATS else value
    return EagerTensor(value, tf_private.context().device_name, enum)


def _slicer(inherited: Function) -> Function:
    """`variable[spec]`. Its `assign` attribute is a closure, which no template can hold."""
    stock = _Variable.__getitem__

    def value(variable: Any, spec: Any) -> tf.Tensor:
        result = stock(variable, spec)
        attributes(result).pop("assign", None)
        return result

    def store(variable: Any, spec: Any, val: tf.Tensor, name: str | None) -> Any:
        return stock(variable, spec).assign(val, name)

    def assign(variable: Any, spec: Any, val: Any, name: str | None = None) -> Any:
        # As TensorFlow is about to. A key would hold an array or a float by its value.
        val = tf.convert_to_tensor(val, variable.dtype)
        return call(store, (variable, spec, val, name), _NO_KEYWORDS)

    def method(variable: Any, spec: Any) -> tf.Tensor:
        is_stock = type(variable) is _Variable and _Base.__getitem__ is stock
        if not (is_stock and current.thread.catches() and _is_fixed(spec)):
            return inherited(variable, spec)
        result = call(value, (variable, spec), _NO_KEYWORDS)
        attributes(result)["assign"] = functools.partial(assign, variable, spec)
        return result

    return method if stock_functions([stock]) else inherited


def _is_fixed(spec: Any) -> bool:
    """Whether a slice is sure to be the same when it is assigned to. A variable in it may move."""
    kind = type(spec)
    if kind is tuple or kind is slice:
        return all(map(_is_fixed, spec if kind is tuple else (spec.start, spec.stop, spec.step)))
    return kind in _FIXED_INDICES
