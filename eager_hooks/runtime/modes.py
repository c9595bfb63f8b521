"""The modes of TensorFlow in which we step aside: graph building, device scopes, op callbacks.

Asking for them at each op would be a fifth of its cost, so we have TensorFlow tell us of a change.
"""

from collections.abc import Callable
from typing import Any

from eager_hooks.base import tf_private
from eager_hooks.base.patching import wrap
from eager_hooks.ir import kernels
from eager_hooks.runtime import reasons


def are_plain() -> bool:
    modes = tf_private.context()._thread_local_data
    return (
        modes.is_eager
        and (not modes.device_name or modes.device_name == kernels.default_device())
        and not modes.op_callbacks
    )


def reason_to_step_aside() -> str | None:
    """For the report. While a graph is built, there is nothing to gain."""
    modes = tf_private.context()._thread_local_data
    if not modes.is_eager or are_plain():
        return None
    return reasons.CALLBACK if modes.op_callbacks else reasons.DEVICE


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
