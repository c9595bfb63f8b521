"""Gradient tapes that cost nothing for each op.

A path of the trie already says which ops ran on which values. So a virtual tape only notes between
which nodes it was recording, and TensorFlow's own tape hears of no op. At a cut, the region leaves
the values that its gradient needs in a *piece*, and the tape goes on in the next region. When
something needs TensorFlow's tape after all, the paths are played into one: it is *materialised*.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import tensorflow as tf

from eager_hooks.base import tf_private, tuning
from eager_hooks.base.atomic import lock, no_gc, uninterrupted
from eager_hooks.base.sites import Line
from eager_hooks.core.cursor import Cursor
from eager_hooks.core.operands import for_tape
from eager_hooks.core.pieces import Piece, Span, TensorAt, play_op
from eager_hooks.core.templates import Event
from eager_hooks.core.trie import TrieNode
from eager_hooks.core.variables import VariableState
from eager_hooks.ir.region import TensorType


def real_tape(flags: tuple[bool, bool], fill: Callable[[Any], None]) -> Any:
    """One of TensorFlow's tapes, which has recorded what `fill` showed it and has then stopped."""
    with uninterrupted():
        stopped = tf_private.tapes_stopped()
        tf_private.tapes_restart()
        real = tf_private.tape_new(*flags)
        try:
            fill(real)
        finally:
            tf_private.tape_remove(real)
            if stopped:
                tf_private.tapes_stop()
    return real


class VirtualTape(tf_private.Tape):
    """Stands in for TensorFlow's tape. Asking for `_tape`, as stock code does, materialises it."""

    def __init__(self, tapes: Tapes, flags: tuple[bool, bool], line: Line) -> None:
        #: None once it is materialised or used up.
        self.tapes: Tapes | None = tapes
        #: Whether it is persistent, and whether it watches the variables that are accessed.
        self.flags = flags
        self.line = line
        self.spans: list[Span] = []
        #: The objects behind its own `watch` events.
        self.watched: dict[tuple[Piece, TrieNode], Any] = {}
        #: The ids of the values that it was following when their regions were cut.
        self.carried: dict[int | None, TensorType | None] = {}
        self.has_given_gradient = False
        #: Whether the gradient that is being asked for is to be taken piece by piece.
        self.goes_piecewise = False
        self.real: Any = None

    @property
    def _tape(self) -> Any:
        with no_gc, lock:
            if self.real is None and self.tapes:
                self.tapes.materialise(self)
        return self.real

    def all_spans(self) -> list[Span]:
        """Its spans, with the one that is still growing."""
        growing = self.tapes.recording.get(self) if self.tapes else None
        if growing is None:
            return self.spans
        return [*self.spans, growing._replace(end=growing.piece.cursor.node)]

    def nodes(self) -> Iterator[tuple[Piece, TrieNode]]:
        for piece, start, end in self.all_spans():
            for node in end.path(since=start):
                yield piece, node

    def fill(self, tensor_at: TensorAt) -> Any:
        """A real tape that has seen what this one has."""

        def play(real: Any) -> None:
            for piece, node in self.nodes():
                if node.is_taped:
                    play_op(piece, node, tensor_at)
                elif not node.signature and (watched := self.watched_at(piece, node)) is not None:
                    is_variable = hasattr(watched, "handle")
                    watch = tf_private.tape_watch_variable if is_variable else tf_private.tape_watch
                    watch(real, watched)

        return real_tape(self.flags, play)

    def watched_at(self, piece: Piece, node: TrieNode) -> Any:
        """The tensor or variable that an event has this tape watch, if any."""
        event = node.label
        if type(event) is Event and event.kind == "access" and event.type and self.flags[1]:
            state = piece.operand(node.operands[0], event.type)
            return state.holder() if isinstance(state, VariableState) else None
        return self.watched.get((piece, node))

    def variable_events(self) -> list[tuple[Piece, TrieNode]]:
        """For each variable that it watches, the first event that said so."""
        first: dict[int, tuple[Piece, TrieNode]] = {}
        for piece, node in self.nodes():
            if not node.signature and hasattr(watched := self.watched_at(piece, node), "handle"):
                first.setdefault(watched.handle._id, (piece, node))
        return list(first.values())

    def watched_variables(self) -> tuple[Any, ...]:
        if self.tapes is None:
            return super().watched_variables()
        return in_tapes_order(self.watched_at(*event) for event in self.variable_events())


def in_tapes_order(variables: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(sorted(variables, key=lambda variable: variable.handle._id))


class Tapes:
    """The virtual tapes of one thread. While it has any, none of its real tapes is recording."""

    def __init__(self, is_own_thread: Callable[[], bool]) -> None:
        self._is_own_thread = is_own_thread
        self._alive: list[weakref.ref[VirtualTape]] = []
        #: The tapes that are recording, each with the span that it has begun.
        self.recording: dict[VirtualTape, Span] = {}
        self._bytes_to_sweep = tuning.SWEEP_BYTES
        self._piece: Callable[[], Piece | None] = lambda: None

    @property
    def piece(self) -> Piece | None:
        """The piece of the pending region, while a tape that has recorded there is alive."""
        return self._piece()

    def alive(self) -> list[VirtualTape]:
        return [tape for each in self._alive if (tape := each()) and tape.tapes]

    def await_gradient(self) -> bool:
        """Whether a cut now would have to save values for a backward pass that is still to come."""
        if self.recording or self.piece is None:
            return bool(self.recording)
        unused = (tape for tape in self.alive() if not tape.has_given_gradient)
        return any(tape.spans[-1].piece is self.piece for tape in unused)

    def may_track(self, cursor: Cursor, tensors: Iterable[Any]) -> bool:
        """Whether a tape that is recording could be following any of these tensors."""
        for tensor in tensors if self.recording else ():
            identity = getattr(getattr(tensor, "_state", None) or tensor, "_id", None)
            slot = cursor.slots.get(identity)
            is_tracked = slot is not None and cursor.node.tracked >> slot & 1
            if is_tracked or any(identity in ids for ids in cursor.carried):
                return True
        return False

    def open(self, tape: VirtualTape, cursor: Cursor) -> None:
        """Starts a span, once the cursor has taken the `open` event."""
        piece = self.piece
        if piece is None:
            piece = Piece(cursor)
            self._piece = weakref.ref(piece)
        elif not (tape.spans and tape.spans[-1].piece is piece):
            piece.has_one_tape = False
        if not tape.spans:
            self._alive = list(map(weakref.ref, [*self.alive(), tape]))
        self.recording[tape] = Span(piece, cursor.node, cursor.node)
        self._share_carried(cursor)
        for source in list(cursor.sources.values()) if tape.carried else ():
            if source._id in tape.carried:
                cursor.note(Event("carry", source._kind), [source])

    def close(self, tape: VirtualTape) -> None:
        cursor = self._end_span(tape)
        self._share_carried(cursor)
        cursor.note(Event("close"))

    def move_on(self, cursor: Cursor) -> None:
        """Ends the piece of the region that is being cut. The tapes go on in `cursor`."""
        piece, recording = self.piece, list(self.recording)
        if piece is None:
            return
        for tape in recording:
            self._end_span(tape)
        piece.end()
        self._piece, tracked = lambda: None, piece.cursor.node.tracked
        followed = {x: piece.dynamic_type(n) for n, x in piece.ids().items() if tracked >> n & 1}
        for tape in self.alive():
            if tape.spans[-1].piece is piece:
                tape.carried.update(followed.items())
        self._bytes_to_sweep -= piece.bytes
        if self._bytes_to_sweep < 0:
            self._sweep()
        for tape in recording:
            cursor.is_resized = piece.cursor.is_resized
            cursor.note(Event("open"))
            self.open(tape, cursor)

    def _sweep(self) -> None:
        """It goes through every piece, so the next sweep waits until they hold twice as much."""
        pieces, reachable = {span.piece for tape in self.alive() for span in tape.spans}, set[int]()
        for piece in sorted(pieces, key=lambda piece: -piece.number):
            piece.drop_dead_ends(reachable)
        self._bytes_to_sweep = max(sum(piece.bytes for piece in pieces), tuning.SWEEP_BYTES)

    def materialise(self, only: VirtualTape | None = None) -> None:
        """Hands a tape over to TensorFlow. All must go if a real one is to record."""
        is_own = self._is_own_thread()
        tapes = [only] if only and not (only in self.recording and is_own) else self.alive()
        with uninterrupted():
            for tape in tapes:
                tape.real = tape.fill(_tensors_of_pieces())
            for tape in [tape for tape in self.recording if tape in tapes and is_own]:
                self.close(tape)
                tf_private.tape_add(tape.real)
            for tape in tapes:
                if tape not in self.recording:
                    self.release(tape)

    def release(self, tape: VirtualTape) -> None:
        tape.tapes, tape.spans, tape.watched, tape.carried = None, [], {}, {}

    def _end_span(self, tape: VirtualTape) -> Cursor:
        piece, start, _ = self.recording.pop(tape)
        tape.spans.append(Span(piece, start, piece.cursor.node))
        return piece.cursor

    def _share_carried(self, cursor: Cursor) -> None:
        cursor.carried = [tape.carried for tape in self.recording if tape.carried]


def _tensors_of_pieces() -> TensorAt:
    tensors: dict[tuple[Piece, int], tf.Tensor] = {}

    def tensor_at(piece: Piece, slot: int, kind: TensorType) -> tf.Tensor:
        if (piece, slot) not in tensors:
            tensors[piece, slot] = for_tape(piece.operand(slot, kind))
        return tensors[piece, slot]

    return tensor_at
