"""The facade: all that the compiler may ask of the hooks, besides `base`, `ir` and `backend`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from eager_hooks.base import tf_private
from eager_hooks.base.atomic import lock, no_gc
from eager_hooks.base.errors import HostOpError
from eager_hooks.core import variables
from eager_hooks.core.trie import Trie
from eager_hooks.hooks import host
from eager_hooks.hooks.arguments import operand_of
from eager_hooks.hooks.catching import catch
from eager_hooks.hooks.executor import overrides
from eager_hooks.hooks.installation import install
from eager_hooks.ir.region import Attrs, Layout, Literal, TensorType
from eager_hooks.runtime import reasons
from eager_hooks.runtime.dynamic_exits import GraphForAllSizes, graphs_for_all_sizes
from eager_hooks.runtime.metrics import Cut, HostOp, NewShapes, counts, metrics
from eager_hooks.runtime.pace import pace
from eager_hooks.runtime.process import current, runtime
from eager_hooks.runtime.scopes import (
    Scope,
    current_trie,
    end_pauses,
    scope,
    set_default,
    stepping_aside,
    sync,
)

__all__ = [
    "Cut",
    "GraphForAllSizes",
    "HostOp",
    "Known",
    "NewShapes",
    "Scope",
    "Trie",
    "add_op",
    "counts",
    "current_trie",
    "end_pauses",
    "graphs_for_all_sizes",
    "install",
    "invalidate",
    "is_catching",
    "lay_out",
    "metrics",
    "note_recorded",
    "overrides",
    "pace",
    "reasons",
    "reset",
    "rule_out_recording",
    "scope",
    "set_default",
    "stepping_aside",
    "sync",
    "wanted_trie",
]


invalidate, reset = runtime.invalidate, runtime.reset


class Known(NamedTuple):
    """What is known of an operand before its region runs."""

    type: TensorType
    #: Its value, if it is small and did not come out of a region.
    value: Literal | None
    #: Whether that value could be a shape, an axis or an index.
    is_constant: bool


def is_catching() -> bool:
    """Whether an op that this thread runs now would join a region."""
    return current.thread.catches()


def wanted_trie() -> Trie | None:
    """The trie of the block that this thread is in. None if there is none, or it is paused."""
    return current.thread.wanted


def add_op(
    tensors: Sequence[tf.Tensor], choose: Callable[[Sequence[Known]], tuple[str, Attrs] | None]
) -> list[tf.Tensor] | None:
    """The results of the op that `choose` names. None if no region can take it."""
    thread = current.thread
    try:
        with no_gc, lock:
            given = [operand_of(thread, tensor) for tensor in tensors]
        op = choose([Known(x._kind, x._literal, type(x) is Literal) for x in given])
        if op is None:
            return None
        with no_gc, lock:
            return catch(thread, thread.cursor.trie.spec(*op), given)
    except HostOpError:
        return None
    except tf_private.KernelError as error:
        raise tf_private.to_op_error(error) from None


def note_recorded(result: tf.Tensor) -> None:
    """Says that the tapes have seen the op with this first result, which its wrapper will offer."""
    current.thread.recorded = result._id


def rule_out_recording() -> None:
    """Keeps the call that is being recorded, if any, from being remembered."""
    if recording := current.thread.recording:
        recording.rule_out()


def lay_out(variable: tf.Variable, layout: Layout) -> bool:
    """Makes a layout part of the variable's type. False if no region can hold the variable."""
    state = variables.state_of_variable(variable)
    if state is None or state.escaped:
        return False
    if state.layout != layout:
        host.set_layout(state, layout)
    return True
