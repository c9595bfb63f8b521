"""Host ops: TensorFlow runs them, on real tensors and on variables that are written back.

Every op of plain eager comes through here too, so the way to the kernel is flat, and takes the lock
only for what needs it.
"""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from eager_hooks.base import tf_private
from eager_hooks.base.atomic import lock, no_gc, uninterrupted
from eager_hooks.base.errors import StrictError
from eager_hooks.base.sites import user_line
from eager_hooks.base.times import unclaimed_clock
from eager_hooks.core import sharing
from eager_hooks.core.lazy import BARRED, EagerTensor, LazyTensor
from eager_hooks.core.variables import RESOURCE, VariableState, state_of
from eager_hooks.ir import folding, kernels, unlowered
from eager_hooks.ir.region import READERS, Layout
from eager_hooks.ir.schemas import schema
from eager_hooks.runtime import reasons
from eager_hooks.runtime.metrics import HostOp, metrics
from eager_hooks.runtime.process import current
from eager_hooks.runtime.threads import Thread, owner_of

_PLAIN = frozenset({bool, bytes, float, int, str, type(None), tf.DType})
_VARIANT = tf.variant.as_datatype_enum
# Stateful ops that need not wait for guards: the world does not see them happen.
_QUIET = (
    *("Anonymous", "IteratorGetNext", "Multinomial", "ParameterizedTruncatedNormal", "Random"),
    *("TruncatedNormal", "VarHandleOp", "VarIsInitializedOp"),
    *("Delete", "Destroy"),  # which finalizers run, and they cannot raise
)


def reason_by_name(thread: Thread, name: str) -> str | None:
    """Why every op of this name is a host op, if so."""
    trie = thread.cursor.trie
    if name.startswith(trie.skip):
        return reasons.SKIPPED if _kind(name) != reasons.FUNCTION else reasons.FUNCTION
    if name in folding.SHAPE_OPS or name in folding.INDEX_OPS or trie.backend.covers(name):
        return None
    kind = _kind(name)
    may_join = kind == reasons.UNCOVERED and trie.takes_unlowered and unlowered.is_pure(name)
    return None if may_join else kind


@functools.lru_cache(maxsize=4096)
def _kind(name: str) -> str:
    op_def = tf_private.find_op_def(name)
    if op_def is None:
        return reasons.FUNCTION
    return reasons.STATEFUL if op_def.is_stateful or "PyFunc" in name else reasons.UNCOVERED


class _Ours:
    """The operands of a host op that we know more about than TensorFlow does."""

    __slots__ = ("lazy", "shared", "states")

    def __init__(self) -> None:
        self.lazy: list[LazyTensor] = []
        self.states: list[VariableState] = []
        self.shared: list[tf.Tensor] = []


def _find_ours(args: Sequence[Any], found: _Ours | None = None) -> _Ours | None:
    for arg in args:
        kind = type(arg)
        if kind in _PLAIN:
            continue
        if kind is EagerTensor:
            if arg._is_shared:
                (found := found or _Ours()).shared.append(arg)
            elif arg._datatype_enum() == RESOURCE and (state := arg._state or state_of(arg)):
                (found := found or _Ours()).states.append(state)
        elif kind is LazyTensor:
            (found := found or _Ours()).lazy.append(arg)
            if arg._is_shared:
                found.shared.append(arg._real)
        elif kind is list or kind is tuple:
            found = _find_ours(arg, found)
        elif isinstance(arg, tf_private.BaseResourceVariable):
            found = _find_ours((arg._handle,), found)
    return found


def fast_path_execute(
    thread: Thread, reason: str | None, context: Any, name: str, label: Any, args: Sequence[Any]
) -> Any:
    op_schema, start = schema(name), unclaimed_clock() if reason else time.perf_counter()
    if op_schema.has_lists:
        args = op_schema.with_lists(args)
    ours = _find_ours(args)
    if thread.trie:
        _make_way(thread, reason, name, args, ours, records=True)
    if ours is None:
        results = tf_private.fast_path_execute(context, name, label, *args)
    elif ours.lazy and not tf_private.tapes_idle():
        raise tf_private.FallbackException  # the slow path shows tapes the lazy tensors
    else:
        stock = functools.partial(tf_private.fast_path_execute, context, name, label)
        results = _hand_over(name, ours, stock, args)
    if reason:
        thread.outside.count_host_op(name, reason, unclaimed_clock() - start)
    elif thread.trie:
        thread.outside.count_plain_op(start)
    return results


def execute(
    thread: Thread,
    reason: str | None,
    context: Any,
    device: str,
    name: str,
    inputs: Sequence[Any],
    *rest: Any,
    stock: Callable[..., Any] = tf_private.execute,
) -> Any:
    def run(*tensors: Any) -> Any:
        return stock(context, device, name, list(tensors), *rest)

    start = unclaimed_clock() if reason else time.perf_counter()
    results = on_real_values(thread, reason, name, run, inputs)
    if reason:
        thread.outside.count_host_op(name, reason, unclaimed_clock() - start)
    elif thread.trie:
        thread.outside.count_plain_op(start)
    return results


def on_real_values(
    thread: Thread, reason: str | None, name: str, run: Callable[..., Any], args: Sequence[Any]
) -> Any:
    """Gives `run(*args)`, with each argument as TensorFlow's own op `name` would need it."""
    ours = _find_ours(args)
    if thread.trie:
        _make_way(thread, reason, name, args, ours, records=False)
    return run(*args) if ours is None else _hand_over(name, ours, run, args)


def _hand_over(name: str, ours: _Ours, run: Callable[..., Any], args: Sequence[Any]) -> Any:
    states, claimed = ours.states, []
    try:
        if states or not all(owner_of(x).is_delivered(x) for x in ours.lazy):
            cut_reason = reasons.host_op(name)
            with no_gc, lock:
                for tensor in ours.lazy:
                    owner_of(tensor).deliver(tensor, cut_reason)
                for state in states:
                    state.lost = None if name == "AssignVariableOp" else state.lost
                    _write_back(state, cut_reason, writing=name not in READERS)
                    state.foreign += 1
                    claimed.append(state)
        results = run(*(map(_real, args) if ours.lazy else args))
    finally:
        for state in claimed:
            state.foreign -= 1
    if results is not None and (ours.shared or (states and name not in READERS)):
        _look_over(tf.nest.flatten(results), ours)
    return results


def _real(arg: Any) -> Any:
    kind = type(arg)
    if kind is list or kind is tuple:
        return kind(map(_real, arg))
    return arg._real if kind is LazyTensor else arg


def _look_over(results: list[Any], ours: _Ours) -> None:
    tensors = [result for result in results if type(result) is EagerTensor]
    sharing.mark_views(tensors, ours.shared)
    for result in tensors if ours.states else ():
        # A dataset, say, may now read or write the variables at any time, on any thread.
        dtype = result._datatype_enum()
        if dtype == _VARIANT or (dtype == RESOURCE and not state_of(result)):
            for state in ours.states:
                state.escaped = True


def _make_way(
    thread: Thread,
    reason: str | None,
    name: str,
    args: Sequence[Any],
    ours: _Ours | None,
    *,
    records: bool,
) -> None:
    """Tells the thread's region, and whoever watches it, of an op that is not part of it."""
    if thread.balance.pause and thread.balance.count_paused_op():
        thread.reconsider()
    if thread.is_elsewhere and thread.cursor.trie.backend.covers(name):
        metrics.count_host_op(HostOp(name, reasons.OTHER_DEVICE, user_line()))
    strict = thread.cursor.trie.strict
    if not (thread.may_raise or thread.tapes.recording or thread.recording or strict):
        return
    kind, tensors = _kind(name), _tensors_among(args)
    if strict and _is_fallback(reason, kind, tensors):
        raise StrictError(
            f"{name} is left to TensorFlow, since {reason}. It was run by {user_line()}, under "
            f"strict=True. To allow it, add {name!r} to the option skip."
        )
    if thread.recording and (reason != reasons.CONSTANT or not thread.recording.made(tensors)):
        thread.recording.rule_out()
    with no_gc, lock:
        if kind != reasons.UNCOVERED and not name.startswith(_QUIET):
            thread.wait_for_guards(reasons.host_op(name))
        # The stock fast path would show the op only to real tapes. The slow path asks us.
        is_watched = records and thread.tapes.recording and not tf_private.tapes_stopped()
        if is_watched and (
            (ours and ours.states) or thread.tapes.may_track(thread.cursor, tensors)
        ):
            raise tf_private.FallbackException


def _tensors_among(args: Sequence[Any]) -> list[Any]:
    """The tensors, and the handles of the variables, that the stock fast path would take."""
    tensors = []
    for arg in args:
        for item in arg if type(arg) is list else (arg,):
            if isinstance(item, EagerTensor):
                tensors.append(item)
            elif isinstance(item, tf_private.BaseResourceVariable):
                tensors.append(item._handle)
    return tensors


def _is_fallback(reason: str | None, kind: str, tensors: Sequence[Any]) -> bool:
    """Whether it is a pure op on numbers, of which one might expect that it is fused."""
    numeric = all(kernels.is_numeric(tensor._datatype_enum()) for tensor in tensors)
    return (
        reason not in (None, reasons.CONSTANT, reasons.SKIPPED, reasons.SHARED_MEMORY)
        and kind == reasons.UNCOVERED
        and numeric
        and bool(tensors)
    )


def _write_back(state: VariableState, reason: str, *, writing: bool) -> None:
    state._key = BARRED
    current.thread.claim(state, writing=writing, reason=reason)
    if state.is_only_on_host:
        state.hand_over(writing=writing)
    else:
        with uninterrupted():
            state.hand_over(writing=writing)


def escape(handle: tf.Tensor) -> None:
    """Leaves a variable to TensorFlow for good, if that is what the tensor is."""
    if type(handle) is EagerTensor and handle.dtype == tf.resource and (state := state_of(handle)):
        with no_gc, lock:
            _write_back(state, reasons.ESCAPE, writing=True)
            state.escaped = True


def set_layout(state: VariableState, layout: Layout) -> None:
    """Regions see the layout as part of the variable's type, from its next use on."""
    with no_gc, lock:
        _write_back(state, reasons.LAYOUT, writing=True)
        state.layout = layout
