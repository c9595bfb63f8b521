"""The way of a caught op: it is folded, or joins the region, or proves to be a host op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from eager_hooks.base import tf_private, tuning
from eager_hooks.base.errors import HostOpError
from eager_hooks.core.lazy import LazyTensor
from eager_hooks.core.operands import Operand, for_tape, fresh_tensor, of_real, on_host, stand_in
from eager_hooks.core.trie import Trie
from eager_hooks.ir import folding, kernels, slices, unlowered
from eager_hooks.ir.region import Literal, Op, literal, type_of
from eager_hooks.ir.size_rules import RULES
from eager_hooks.ir.specs import OpSpec, Signature
from eager_hooks.memo.assumptions import NOTHING
from eager_hooks.memo.dynamic.resizing import look_up_dynamic
from eager_hooks.memo.dynamic.templates import measured
from eager_hooks.memo.keys import Call, Key, Unkeyable
from eager_hooks.memo.templates import BLOCKED
from eager_hooks.runtime import reasons
from eager_hooks.runtime.metrics import counts
from eager_hooks.runtime.threads import Thread, owner_of


def catch(thread: Thread, spec: OpSpec, given: list[Operand]) -> list[Any]:
    """The results of an op. May raise `KernelError`, as the stock executor does."""
    trie = thread.cursor.trie
    if thread.tracer and (spec.has_sizes_by_values or thread.tracer.takes(given)):
        return thread.tracer.add_op(spec, given)
    if spec.name in folding.SHAPE_OPS or spec.is_shape_arithmetic(given):
        folded = _fold(trie, spec, given)
        if folded is not None:
            thread.count(1)
            return list(map(fresh_tensor, folded))
    if spec.name in folding.INDEX_OPS:
        raise HostOpError("its operands are computed")
    if spec.has_sizes_by_values:
        return _measure(thread, spec, given)
    is_free = not (thread.keeps_sizes or thread.recording)
    if is_free and (thread.cursor.node.has_dynamic_edges or thread.cursor.may_go_dynamic()):
        return _resized(thread, spec, given)
    return _as_it_is(thread, spec, given)


def _measure(thread: Thread, spec: OpSpec, given: list[Operand]) -> list[Any]:
    results = [measured(thread, each) for each in spec.run(list(map(thread.peek, given)))]
    thread.count(1)
    counts.ops_on_tf += 1
    if thread.recording:
        thread.recording.add_measured(results)
    return results


def _resized(thread: Thread, spec: OpSpec, given: list[Operand]) -> list[Any]:
    """An op becomes dynamic as a call does. Only the constants that may size it are its numbers."""
    sizing = {*spec.static, *spec.bounds} if spec.is_lowered else range(len(given))
    if spec.name not in RULES or any(type(given[n]) is not Literal for n in spec.static):
        return _as_it_is(thread, spec, given)
    tensors = [
        stand_in(thread.cursor, each)
        if type(each) is Literal and n not in sizing
        else for_tape(each)
        for n, each in enumerate(given)
    ]

    def op(*inputs: Any) -> list[Any]:
        if thread.recording:
            thread.recording.inherit(NOTHING, is_untaped=False)
        return catch(thread, spec, list(map(_as_operand, inputs)))

    try:
        key = Key(thread, spec, tensors, attached=False)
    except Unkeyable:
        return _as_it_is(thread, spec, given)
    results, resizing = look_up_dynamic(thread, key)
    if results is not BLOCKED:
        return results
    if resizing and resizing.wants_trace:
        return resizing.run(Call(op, tensors, {}))
    return _as_it_is(thread, spec, given)


def _as_operand(tensor: Any) -> Any:
    if tensor.dtype == tf.resource:
        return tensor._state
    return tensor if type(tensor) is LazyTensor else of_real(tensor)


def _as_it_is(thread: Thread, spec: OpSpec, given: list[Operand]) -> list[Any]:
    signature = _signature(thread, spec, given)
    if signature.refused:
        raise HostOpError("it cannot be lowered with these attributes and operands")
    return emit(thread, signature, given, is_taped=not tf_private.tapes_stopped())


def emit(
    thread: Thread, signature: Signature, given: list[Operand], *, is_taped: bool
) -> list[Any]:
    """Adds the op to the region, and waits for its guard if that cannot be put off."""
    try:
        results = thread.emit(signature, given, is_taped=is_taped)
    except HostOpError:
        thread.cursor.trie.calls.clear()  # templates may hold the op
        raise
    thread.count(1)
    thread.lose(tuning.NEW_OP_US)
    if thread.cursor.awaited:
        thread.await_checks()
    return results


def _fold(trie: Trie, spec: OpSpec, given: Sequence[Operand]) -> list[Literal] | None:
    """The results of shape arithmetic, or None if they are more than that."""
    by_shape = spec.name in folding.SHAPE_OPS
    key = spec, *((operand._kind for operand in given) if by_shape else given)
    if key not in trie.folds:
        if by_shape:
            shapes = [operand._kind.shape for operand in given]
            tensors = list(
                map(kernels.constant, folding.shape_results(spec.name, spec.by_name, shapes))
            )
        else:
            tensors = spec.run(list(map(on_host, given)))
        small = by_shape or all(folding.is_shape_like(type_of(tensor)) for tensor in tensors)
        trie.folds[key] = list(map(literal, tensors)) if small else None
    return trie.folds[key]


def _signature(thread: Thread, spec: OpSpec, given: list[Operand]) -> Signature:
    """The op's signature. Operands that must be constants become literals, in `given`."""
    static = spec.static if spec.is_lowered else _static_by_shape_function(spec, given)
    for position in static:
        given[position] = as_constant(thread, given[position])
    kinds: list[Any] = [operand._kind for operand in given]
    for position in static:
        kinds[position] = given[position]
    if spec.bounds:
        return _slice_signature(thread, spec, given, kinds)
    return _intern(thread.cursor.trie, spec, kinds)


def _static_by_shape_function(spec: OpSpec, given: Sequence[Operand]) -> tuple[int, ...]:
    known = [operand if type(operand) is Literal else operand._kind for operand in given]
    static = None
    if not any(operand._kind.is_variable for operand in given):
        static = unlowered.static_operands(Op(spec.name, spec.attrs, ()), known)
    if static is None:
        raise HostOpError(reasons.UNCOVERED)
    return static


def _intern(trie: Trie, spec: OpSpec, kinds: Sequence[Any], *extra: tuple[str, Any]) -> Signature:
    key = spec, *kinds, *extra
    found = trie.signatures.get(key)
    if found is None:
        found = trie.signatures[key] = Signature(spec, tuple(kinds), spec.attrs + extra)
    return found


def _slice_signature(
    thread: Thread, spec: OpSpec, given: list[Operand], kinds: list[Any]
) -> Signature:
    """A slice is known by its extents and not by its bounds, so that it compiles once."""
    values = [kind.value if type(kind) is Literal else kind for kind in kinds]
    try:
        if slices.needs_bounds(spec.name, spec.by_name, values):
            for position in spec.bounds:
                given[position] = constant = as_constant(thread, given[position])
                values[position] = constant.value
        extents = slices.extents(spec.name, spec.by_name, values)
    except (IndexError, TypeError, ValueError):
        raise HostOpError("its bounds do not fit its operand") from None
    return _intern(thread.cursor.trie, spec, kinds, ("extents", extents))


def as_constant(thread: Thread, operand: Operand) -> Literal:
    if type(operand) is Literal:
        return operand
    may_be_watched = thread.tapes.may_track(thread.cursor, [operand]) or not tf_private.tapes_idle()
    if operand._kind.dtype.is_floating and may_be_watched:
        raise HostOpError("a tape may need the gradient of an operand that XLA takes as a constant")
    if type(operand) is LazyTensor:
        operand = owner_of(operand).read(operand, reasons.AS_CONSTANT)
    of_real(operand)
    return operand._literal or literal(operand)
