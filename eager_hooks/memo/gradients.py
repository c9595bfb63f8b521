"""`tape.gradient`: one remembered call for a virtual tape, and one for each op of a real tape."""

import collections
import functools
from collections.abc import Hashable, Sequence
from typing import Any

import tensorflow as tf

from eager_hooks.base import tf_private, tuning
from eager_hooks.base.atomic import lock, no_gc
from eager_hooks.base.patching import Stock, wrap
from eager_hooks.core.operands import Operand
from eager_hooks.core.pieces import Piece, TensorAt
from eager_hooks.core.virtual_tapes import VirtualTape, in_tapes_order
from eager_hooks.ir.specs import FlatAttrs
from eager_hooks.memo import piecewise
from eager_hooks.memo.backward import Gradient, Position
from eager_hooks.memo.calls import call
from eager_hooks.memo.keys import Plain
from eager_hooks.memo.templates import BLOCKED
from eager_hooks.runtime.process import current
from eager_hooks.runtime.threads import Thread


def install() -> None:
    wrap(tf.GradientTape, "gradient", _gradient)
    piecewise.install()
    tf_private.register_gradient_function(_gradient_of_op)


def _gradient(stock: Stock, owner: tf.GradientTape, *args: Any, **kwargs: Any) -> Any:
    thread, tape = current.thread, owner._tape
    # TensorFlow keeps zeros from one backward pass for the next, where no key would see them.
    zeros = tf_private.context().zeros_cache()
    zeros.flush()
    depth = thread.depth
    try:
        if not thread.has_virtual(tape):
            return stock(owner, *args, **kwargs)
        if owner._recording and not owner._persistent:
            owner._pop_tape()
        with no_gc, lock:
            if thread.cursor.node.ends and not depth:
                thread.cut(thread.cursor.node.ends)
        thread.depth += 1
        return _of_virtual_tape(thread, functools.partial(stock, owner), owner, args, kwargs)
    finally:
        thread.depth = depth
        zeros.flush()
        if type(tape) is VirtualTape and tape.tapes:
            # Its real tape, if it had one, was for this pass only.
            tape.has_given_gradient, tape.goes_piecewise, tape.real = True, False, None
            if owner._tape is None:
                tape.tapes.release(tape)


def _of_virtual_tape(
    thread: Thread, stock: Stock, owner: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    tape, trie = owner._tape, thread.cursor.trie
    pieces = list(dict.fromkeys(span.piece for span in tape.all_spans()))
    has_varied = trie.tapes_sequences.get(tape.line, 0) >= tuning.TAPE_SEQUENCES
    if len(pieces) > 1 and has_varied and piecewise.suits(thread, tape, pieces):
        tape.goes_piecewise = True
        return stock(*args, **kwargs)

    def prepare(tensor_at: TensorAt) -> Any:
        owner._tape, tape.real = tape, tape.fill(tensor_at)
        return stock

    with no_gc, lock:
        gradient = Gradient(
            thread, pieces, tape.flags, args, kwargs, functools.partial(_history, tape, pieces)
        )
        backward = gradient.backward
        if backward.sights == 1 and len(pieces) > 1 and not tape.has_given_gradient:
            trie.tapes_sequences[tape.line] = trie.tapes_sequences.get(tape.line, 0) + 1
        if backward.variables is None:
            backward.variables = [
                (pieces.index(piece), node) for piece, node in tape.variable_events()
            ]
        watched = [tape.watched_at(pieces[index], node) for index, node in backward.variables]
        result = gradient.repeat()
    if result is BLOCKED and tape.tapes is None:
        return stock(*args, **kwargs)
    if result is BLOCKED:
        result = gradient.run(prepare)
    if not owner._persistent:
        owner._watched_variables, owner._tape = in_tapes_order(watched), None
    return result


def _history(tape: VirtualTape, pieces: Sequence[Piece], given: Sequence[Operand]) -> Hashable:
    """All that the tape has seen: its paths, the values that link them, and the arguments' own."""
    index = {piece: n for n, piece in enumerate(pieces)}
    spans = tuple([(index[piece], start, end) for piece, start, end in tape.all_spans()])
    watches = tuple([(index[piece], node) for piece, node in tape.watched])
    if len(pieces) == 1 and not pieces[0].is_over:
        slots = pieces[0].cursor.slots
        return spans, watches, *[slots.get(operand._id) for operand in given]
    positions: dict[int | None, tuple[Position, ...]] = collections.defaultdict(tuple)
    for n, piece in enumerate(pieces):
        for slot, identity in piece.ids().items():
            positions[identity] += ((n, slot),)
    links = tuple([each for each in positions.values() if len(each) > 1])
    arguments = [positions.get(operand._id) for operand in given]
    return spans, watches, links, pieces[-1].is_over, *arguments


def _gradient_of_op(name: str, attrs: Any, count: int, inputs: Any, *rest: Any) -> Any:
    """What a real tape calls for each op on its way back."""
    thread = current.thread
    args = (name, attrs, count, inputs, *rest)
    if not thread.catches():
        return tf_private.gradient_function(*args)
    function = tf_private.find_gradient(name)
    is_users = function and not function.__module__.startswith("tensorflow.")
    if is_users and not hasattr(function, "rules_itself_out"):
        if thread.recording:
            thread.recording.rule_out()  # a user's code always runs
        return tf_private.gradient_function(*args)
    # The last argument only names ops. The one before it lists the inputs that need no gradient.
    reads = (
        (Plain((attrs, *(rest[2] or ()))), inputs, *rest[:2]) if type(attrs) is FlatAttrs else None
    )
    return call(tf_private.gradient_function, args, {}, reads or args[:-1])
