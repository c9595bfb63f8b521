"""The modes of TensorFlow in which we step aside: graph building, device scopes, op callbacks.

Asking for them at each op would be a fifth of its cost, so we have TensorFlow tell us of a change.
"""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from eager_hooks.base import tf_private
from eager_hooks.base.patching import wrap
from eager_hooks.ir import kernels


def are_plain() -> bool:
    modes = tf_private.context()._thread_local_data
    return modes.is_eager and not modes.op_callbacks


def are_on_another_device() -> bool:
    """Whether `tf.device` takes ops away from where they would run without it."""
    context = tf_private.context()
    scope = context.device_name
    if not scope or scope == kernels.default_device():
        return False
    return not (context._soft_device_placement is not False and _is_a_missing_card(scope))


@functools.cache
def _is_a_missing_card(scope: str) -> bool:
    """As `"/GPU:0"` is beside `tensorflow-cpu`. Soft placement then takes the default device."""
    is_a_card = tf.DeviceSpec.from_string(scope).device_type == "GPU"
    try:
        return is_a_card and kernels.device_for(scope) == kernels.default_device()
    except (tf_private.KernelError, RuntimeError):  # the program's own op will say what is wrong
        return False


def have_callbacks() -> bool:
    modes = tf_private.context()._thread_local_data
    return bool(modes.is_eager and modes.op_callbacks)


def watch(changed: Callable[[], None]) -> None:
    """Has `changed` called, on the thread concerned, after each change."""

    def then_tell(change: Callable[..., Any], *args: Any) -> Any:
        try:
            return change(*args)
        finally:
            changed()

    def telling(stock: property) -> property:
        setter: Any = stock.fset
        return stock.setter(lambda modes, value: then_tell(setter, modes, value))

    for name in ("device_name", "is_eager", "op_callbacks"):
        setattr(tf_private.ThreadModes, name, telling(getattr(tf_private.ThreadModes, name)))
    for name in ("add_op_callback", "remove_op_callback"):
        wrap(tf_private.Context, name, then_tell)
