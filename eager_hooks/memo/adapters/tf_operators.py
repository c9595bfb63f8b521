"""Remembers the operators of tensors and variables, and the methods of variables."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from eager_hooks.base import tf_private
from eager_hooks.base.patching import divert
from eager_hooks.core.lazy import EagerTensor, LazyTensor, attributes
from eager_hooks.memo.adapters import floats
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
_ARITHMETIC = {
    *(f"__{side}{name}__" for name in ("add", "mul", "sub", "truediv") for side in ("", "r")),
    *("__ge__", "__gt__", "__le__", "__lt__"),
}
_FIXED_INDICES = INTEGERS | {type(None), type(...), EagerTensor, LazyTensor}
_NO_KEYWORDS: dict[str, Any] = {}
_Base, _Variable = tf_private.BaseResourceVariable, tf_private.ResourceVariable
_OWN = frozenset({EagerTensor, LazyTensor, _Variable})


def install() -> None:
    for name in tf.Tensor.OVERLOADABLE_OPERATORS:
        make = functools.partial(_arithmetic, name) if name in _ARITHMETIC else _operator
        _override(tf_private.EagerTensorBase, name, make)
        _override(_Variable, name, _slicer if name == "__getitem__" else make)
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
    """For an operator that converts its other operand to the dtype of its own."""
    stock = getattr(tf.Tensor, name)

    def method(*args: Any, **kwargs: Any) -> Any:
        kind = type(args[1]) if len(args) == 2 else None
        if kind is np.ndarray or (kind in floats.KINDS and args[1] not in floats.steady):
            is_stock = getattr(tf.Tensor, name) is stock and type(args[0]) in _OWN
            args = (args[0], floats.as_operand(args[1], args[0].dtype)) if is_stock else args
        return call(inherited, args, kwargs)

    return method if stock_functions([stock]) else _operator(inherited)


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
