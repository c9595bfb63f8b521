"""Remembers TensorFlow's functions on tensors.

The rule: every function of these modules that supports dispatch, which TensorFlow gives to just
those that are ops on tensors. Whether a call is pure is seen as it is recorded.
"""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from eager_hooks.base import sites, tf_private
from eager_hooks.base.patching import Handler, divert, wrap
from eager_hooks.memo.calls import call
from eager_hooks.runtime.process import current, runtime

_MODULES = (tf, tf.bitwise, tf.compat.v1.nn, tf.image, tf.linalg, tf.math, tf.nn, tf.signal)
# These take functions, make no ops or check a value, and so never have a template. An attempt to
# record one costs time, and forks the path by the sizes that it keeps.
_LEFT_ALONE = (
    *(tf.cond, tf.convert_to_tensor, tf.numpy_function, tf.print, tf.py_function),
    *(tf.assert_equal, tf.assert_greater, tf.assert_less, tf.assert_rank),
)


def install() -> None:
    stateless = {each for each in functions_of([tf.random]) if "stateless" in each.__name__}
    for function in functions_of(_MODULES) | stateless:
        if hasattr(function, "_tf_fallback_dispatchers") and function not in _LEFT_ALONE:
            divert(function, remembered)
    for switch in tf_private.MODE_SWITCHES:
        divert(switch, _forgetting)
    for name in ("Register", "Unregister"):
        wrap(tf_private.ApiDispatcher, name, lambda stock, *args: _forgetting(stock)(args, {}))
    wrap(tf_private.Context, "_internal_operation_seed", _drawing_a_seed)


def functions_of(modules: Iterable[types.ModuleType]) -> set[types.FunctionType]:
    return stock_functions(value for module in modules for value in vars(module).values())


def stock_functions(values: Iterable[Any]) -> set[types.FunctionType]:
    """Leaves out any patch that is in place just now."""
    functions = {value for value in values if type(value) is types.FunctionType}
    return {each for each in functions if not sites.is_users(each.__code__.co_filename)}


def remembered(function: Callable[..., Any]) -> Handler:
    return functools.partial(call, function)


def _drawing_a_seed(draw: Callable[..., int], context: Any) -> int:
    """Even a call that runs no random op, as dropout at a rate of zero, may move the seeds on."""
    if recording := current.thread.recording:
        recording.rule_out()
    return draw(context)


def _forgetting(switch: Callable[..., Any]) -> Handler:
    def handler(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        runtime.invalidate()
        return switch(*args, **kwargs)

    return handler
