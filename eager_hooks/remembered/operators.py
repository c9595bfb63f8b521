"""Remembers the operators of tensors and variables, and the methods of variables."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from eager_hooks import tf_private
from eager_hooks.remembered.calls import call, call_on_tensors
from eager_hooks.tracing.recorder import threads

_VARIABLE_METHODS = (
    *("assign", "assign_add", "assign_sub", "gather_nd", "read_value", "sparse_read", "value"),
    *("scatter_add", "scatter_div", "scatter_max", "scatter_min", "scatter_mul", "scatter_sub"),
    *("scatter_nd_add", "scatter_nd_sub", "scatter_nd_update", "scatter_update"),
)
_NO_KEYWORDS: dict[str, Any] = {}


def install() -> None:
    variable = tf_private.ResourceVariable
    for name in tf.Tensor.OVERLOADABLE_OPERATORS:
        setattr(tf_private.EagerTensorBase, name, _operator(tf.Tensor, name))
        setattr(variable, name, _operator(tf_private.BaseResourceVariable, name))
    variable.__getitem__ = _slice_variable
    for name in _VARIABLE_METHODS:
        setattr(variable, name, _operator(tf_private.BaseResourceVariable, name))


def _operator(base: type, name: str) -> Callable[..., Any]:
    """A method that remembers the one it overrides, which `tf.experimental.numpy` may replace."""

    @functools.wraps(getattr(base, name))
    def method(*args: Any, **kwargs: Any) -> Any:
        return call_on_tensors(getattr(base, name), args, kwargs)

    return method


def _slice_value(variable: Any, spec: Any) -> tf.Tensor:
    return variable.value()[spec]


def _slice_variable(variable: Any, spec: Any) -> tf.Tensor:
    """`variable[spec]`. Its `assign` attribute is a closure, which no template can hold."""
    stock = tf_private.BaseResourceVariable.__getitem__
    if type(variable) is not tf_private.ResourceVariable or not threads.recorder.catches():
        return stock(variable, spec)
    result = call(_slice_value, (variable, spec), _NO_KEYWORDS)
    result.assign = lambda val, name=None: stock(variable, spec).assign(val, name)
    return result
