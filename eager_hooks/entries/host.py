"""Host ops: TensorFlow runs them, on real tensors and on variables that are written back."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from eager_hooks import reasons, tf_private
from eager_hooks.atomic import lock, uninterrupted
from eager_hooks.errors import StrictError
from eager_hooks.ledger import HostOp, counts, ledger
from eager_hooks.ops import folding, kernels
from eager_hooks.ops.schemas import schema
from eager_hooks.region import READERS, Layout
from eager_hooks.sites import user_line
from eager_hooks.tracing.recorder import Recorder, drain_users
from eager_hooks.values.lazy import EagerTensor, LazyTensor
from eager_hooks.values.variables import RESOURCE, Cell, cell_of

_PLAIN = frozenset({bool, bytes, float, int, str, type(None), tf.DType})
_VARIANT = tf.variant.as_datatype_enum
# Stateful ops that need not wait for guards: the world does not see them happen.
_QUIET = (
    *("Anonymous", "IteratorGetNext", "Multinomial", "ParameterizedTruncatedNormal", "Random"),
    *("TruncatedNormal", "VarHandleOp", "VarIsInitializedOp"),
    *("Delete", "Destroy"),  # which finalizers run, and they cannot raise
)


def reason_by_name(recorder: Recorder, name: str) -> str | None:
    """Why every op of this name is a host op, if so."""
    trace = recorder.draft.trace
    if name.startswith(trace.skip):
        return reasons.SKIPPED if _kind(name) != reasons.FUNCTION else reasons.FUNCTION
    if name in folding.SHAPE_OPS or name in folding.INDEX_OPS or trace.backend.covers(name):
        return None
    return _kind(name)


@functools.lru_cache(maxsize=4096)
def _kind(name: str) -> str:
    op_def = tf_private.find_op_def(name)
    if op_def is None:
        return reasons.FUNCTION
    return reasons.STATEFUL if op_def.is_stateful or "PyFunc" in name else reasons.UNCOVERED


def fast_path_execute(
    recorder: Recorder, reason: str | None, context: Any, name: str, label: Any, args: Sequence[Any]
) -> Any:
    if recorder.trace is None and _are_plain(args):
        return tf_private.fast_path_execute(context, name, label, *args)
    args = schema(name).with_lists(args)
    tensors = _tensors_among(args)
    with handing_over(recorder, reason, name, tensors, records=True) as check:
        if LazyTensor in map(type, tensors):
            if not tf_private.tapes_idle():
                raise tf_private.FallbackException  # the slow path shows tapes the lazy tensors
            args = [real_lists(arg) for arg in args]
        return check(tf_private.fast_path_execute(context, name, label, *args))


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


def _are_plain(args: Sequence[Any]) -> bool:
    """Whether nothing here is ours. Plain eager pays for this at each op, so it is flat."""
    for arg in args:
        kind = type(arg)
        if kind is EagerTensor:
            if arg._datatype_enum() == RESOURCE:
                return False
        elif kind is list or kind is tuple:
            if not _are_plain(arg):
                return False
        elif kind not in _PLAIN:
            return False
    return True


def execute(
    recorder: Recorder,
    reason: str | None,
    context: Any,
    device: str,
    name: str,
    inputs: Sequence[Any],
    *rest: Any,
    stock: Callable[..., Any] = tf_private.execute,
) -> Any:
    if recorder.trace is None and _are_plain(inputs):
        return stock(context, device, name, inputs, *rest)
    tensors = [tensor for tensor in inputs if isinstance(tensor, EagerTensor)]
    with handing_over(recorder, reason, name, tensors) as check:
        return check(stock(context, device, name, real_lists(list(inputs)), *rest))


def real_lists(arg: Any) -> Any:
    if type(arg) is list:
        return [x._settled() if type(x) is LazyTensor else x for x in arg]
    return arg._settled() if type(arg) is LazyTensor else arg


@contextlib.contextmanager
def handing_over(
    recorder: Recorder,
    reason: str | None,
    name: str,
    tensors: Sequence[Any],
    *,
    records: bool = False,
) -> Iterator[Callable[[Any], Any]]:
    """Readies an op's operands for TensorFlow. Its results must go through what this gives."""
    handles = [t for t in tensors if type(t) is EagerTensor and t._datatype_enum() == RESOURCE]
    cells = [cell for cell in map(cell_of, handles) if cell]
    writing, cut_reason = name not in READERS, reasons.host_op(name)
    claimed = []
    try:
        with lock:
            if recorder.trace:
                _make_way(recorder, reason, name, tensors, records=records)
            for tensor in tensors:
                if type(tensor) is LazyTensor:
                    tensor._origin.recorder.deliver(tensor, cut_reason)
            for cell in cells:
                cell.lost = None if name == "AssignVariableOp" else cell.lost
                _write_back(cell, cut_reason, writing=writing)
                cell.foreign += 1
                claimed.append(cell)
        yield functools.partial(_check_results, recorder, reason, name, cells)
    finally:
        for cell in claimed:
            cell.foreign -= 1


def _make_way(
    recorder: Recorder, reason: str | None, name: str, tensors: Sequence[Any], *, records: bool
) -> None:
    kind = _kind(name)
    if recorder.draft.trace.strict and _is_fallback(reason, kind, tensors):
        raise StrictError(
            f"{name} is left to TensorFlow, since {reason}. It was run by {user_line()}, under "
            f"strict=True. To allow it, add {name!r} to the option skip."
        )
    if recorder.recording and (reason != reasons.CONSTANT or not recorder.recording.made(tensors)):
        recorder.recording.rule_out()
    if kind != reasons.UNCOVERED and not name.startswith(_QUIET):
        recorder.wait_for_guards(reasons.host_op(name))
    journal = recorder.draft.journal
    # Given a variable itself, the stock fast path has the tapes watch it.
    if (journal and journal.recording and records) and (
        any(t.dtype == tf.resource for t in tensors) or journal.may_track(recorder.draft, tensors)
    ):
        journal.spill(recorder.draft)


def _is_fallback(reason: str | None, kind: str, tensors: Sequence[Any]) -> bool:
    """Whether it is a pure op on numbers, of which one might expect that it is fused."""
    numeric = all(kernels.is_numeric(tensor._datatype_enum()) for tensor in tensors)
    return (
        reason not in (None, reasons.CONSTANT, reasons.SKIPPED)
        and kind == reasons.UNCOVERED
        and numeric
        and bool(tensors)
    )


def _write_back(cell: Cell, reason: str, *, writing: bool) -> None:
    drain_users(cell, reason, writing=writing)
    with uninterrupted():
        cell.on_host(writing=writing)
        if writing:
            cell._kind, cell.is_new = None, False


def _check_results(
    recorder: Recorder, reason: str | None, name: str, cells: list[Cell], results: Any
) -> Any:
    if reason == reasons.SKIPPED:
        counts.skipped += 1
    elif reason and reason != reasons.FUNCTION:
        counts.nodes += 1
    if reason:
        counts.ops_on_tf += reason != reasons.FUNCTION
        ledger.count_host_op(HostOp(name, reason, user_line()))
    for result in tf.nest.flatten(results) if cells and results is not None else ():
        # A dataset, say, may now read or write the variables at any time, on any thread.
        dtype = result._datatype_enum()
        if dtype == _VARIANT or (dtype == RESOURCE and not cell_of(result)):
            for cell in cells:
                cell.escaped = True
    return results


def escape(handle: tf.Tensor) -> None:
    """Leaves a variable to TensorFlow for good, if that is what the tensor is."""
    if type(handle) is EagerTensor and handle.dtype == tf.resource and (cell := cell_of(handle)):
        with lock:
            _write_back(cell, reasons.ESCAPE, writing=True)
            cell.escaped = True


def set_layout(cell: Cell, layout: Layout) -> None:
    """Regions see the layout as part of the variable's type, from its next use on."""
    with lock:
        _write_back(cell, reasons.LAYOUT, writing=True)
        cell.layout = layout
