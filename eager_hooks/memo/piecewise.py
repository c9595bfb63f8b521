"""The gradient of a tape whose pieces come in a new order each time, as in an episode or a tree.

The whole backward pass never repeats, but that of each piece does. So we go back through the pieces
ourselves, with one remembered call for each. Sums of gradients are then taken in another order than
eager's, which is why `enable_op_determinism()` rules it out.
"""

import collections
import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import tensorflow as tf

from eager_hooks.base import tf_private, tuning
from eager_hooks.base.atomic import lock, no_gc
from eager_hooks.base.patching import wrap
from eager_hooks.core.lazy import EagerTensor
from eager_hooks.core.pieces import Piece, Span, TensorAt, play_op
from eager_hooks.core.virtual_tapes import VirtualTape, real_tape
from eager_hooks.memo import backward
from eager_hooks.memo.templates import BLOCKED
from eager_hooks.runtime import reasons
from eager_hooks.runtime.process import current
from eager_hooks.runtime.threads import Thread

Gradient: TypeAlias = tf.Tensor | tf.IndexedSlices


def install() -> None:
    wrap(tf_private.imperative_grad, "imperative_grad", _gradients)


def suits(thread: Thread, tape: VirtualTape, pieces: Sequence[Piece]) -> bool:
    """Whether the slots that the trie has marked as tracked are just those that this tape follows,
    and no other tape would have to see the backward pass."""
    is_alone = all(piece.has_one_tape for piece in pieces) and not thread.tapes.recording
    is_exact = thread.cursor.trie.verifying or tf_private.is_deterministic()
    return is_alone and tape.flags[1] and not is_exact


def _gradients(stock: Callable[..., object], tape: object, *args: Any, **options: Any) -> object:
    """Takes the flat lists that `GradientTape.gradient` has made of its arguments."""
    is_wanted = type(tape) is VirtualTape and tape.goes_piecewise
    found = _piece_by_piece(tape, *args, **options) if is_wanted else None
    return stock(tape, *args, **options) if found is None else found


def _piece_by_piece(
    tape: Any,
    targets: Sequence[tf.Tensor],
    sources: Sequence[tf.Tensor],
    output_gradients: Sequence[tf.Tensor | None] | None,
    sources_raw: object,
    unconnected_gradients: object,
) -> list[Gradient | None] | None:
    """None for the rare calls that only a real tape answers rightly."""
    are_tensors = all(isinstance(each, EagerTensor) for each in (*targets, *sources))
    if not are_tensors or unconnected_gradients is not tf.UnconnectedGradients.NONE:
        return None
    thread = current.thread
    _cut(thread, 0)
    spans: dict[Piece, list[Span]] = collections.defaultdict(list)
    for span in tape.spans:
        spans[span.piece].append(span)
    made = {identity for piece in spans for identity in _ids(piece, _derived(piece)).values()}
    wanted = [(source._state or source)._id for source in sources]
    # A real tape has rules of its own for sources that lie among its ops, and for other targets.
    is_plain = made.isdisjoint(wanted) and made.issuperset(target._id for target in targets)
    is_known = all(not each._state or each._state.is_known_by(each) for each in sources)
    if not (is_plain and is_known):
        return None

    sums: dict[int, list[Gradient]] = collections.defaultdict(list)
    for target, seed in zip(targets, output_gradients or [None] * len(targets), strict=True):
        _add(sums[target._id], tf.ones_like(target) if seed is None else seed)
    # Like pieces share a region. Unlike ones would make too many kinds of region for any to be hot.
    for _, alike in itertools.groupby(reversed(spans), lambda piece: piece.cursor.node):
        _cut(thread, tuning.LOOP_OPS)
        for piece in alike:
            _cut(thread, tuning.LIKE_PIECES_OPS)
            _go_back(thread, piece, spans[piece], sums)
    _cut(thread, 0)
    # The rows of a sparse gradient come in other numbers each time, so no region could repeat.
    totals = {x: thread.uncaught(tf_private.aggregate, sums[x]) for x in wanted if sums[x]}
    return list(map(totals.get, wanted))


def _cut(thread: Thread, ops: int) -> None:
    with no_gc, lock:
        if thread.cursor.node.size >= ops:
            thread.cut(reasons.LOOP)


def _derived(piece: Piece) -> int:
    return piece.cursor.node.derived


def _ids(piece: Piece, mask: int) -> dict[int, int]:
    return {slot: identity for slot, identity in piece.ids().items() if mask >> slot & 1}


def _add(terms: list[Gradient], gradient: Gradient) -> None:
    """Dense terms are summed as they come, so that no op's arity depends on the tape's length."""
    if terms and isinstance(terms[-1], tf.Tensor) and isinstance(gradient, tf.Tensor):
        terms[-1] = terms[-1] + gradient
    else:
        terms.append(gradient)


def _go_back(
    thread: Thread, piece: Piece, spans: Sequence[Span], sums: dict[int, list[Gradient]]
) -> None:
    """Turns the gradients of the piece's results into gradients of the values that it took."""
    outputs = {slot: x for slot, x in _ids(piece, _derived(piece)).items() if sums.get(x)}
    if not outputs:
        return
    inputs = _ids(piece, piece.cursor.node.tracked & ~_derived(piece))
    upstream = [tf_private.aggregate(sums.pop(identity)) for identity in outputs.values()]

    def prepare(tensor_at: TensorAt) -> Any:
        nodes = [node for _, start, end in spans for node in end.ops(since=start) if node.is_taped]
        types = dict(value for node in nodes for value in node.values)
        sources = {slot: tensor_at(piece, slot, types[slot]) for slot in inputs if slot in types}
        targets = [tensor_at(piece, slot, types[slot]) for slot in outputs]

        def play(real: Any) -> None:
            for source in sources.values():
                tf_private.tape_watch(real, source)
            for node in nodes:
                play_op(piece, node, tensor_at)

        tape, flat = tf_private.Tape(real_tape((False, False), play)), list(sources.values())

        def pull_back(*seeds: Gradient) -> list[Gradient | None]:
            options = {"output_gradients": list(seeds), "sources_raw": flat}
            found = tf_private.imperative_grad.imperative_grad(tape, targets, flat, **options)
            return list(map(dict(zip(sources, found, strict=True)).get, inputs))

        return pull_back

    with no_gc, lock:
        paths = tuple([(start, end) for _, start, end in spans])
        call = backward.Gradient(thread, [piece], (paths, *outputs, None, *inputs), upstream, {})
        found = call.repeat()
    if found is BLOCKED:
        found = call.run(prepare)
    for identity, gradient in zip(inputs.values(), found, strict=True):
        if gradient is not None:
            _add(sums[identity], gradient)
