"""Remembers a backward pass over spans of virtual tapes, as one call.

Its operands are its arguments, and then the values of the forward pass that its ops take.
"""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import tensorflow as tf

from eager_hooks.base import tf_private
from eager_hooks.base.atomic import lock, no_gc
from eager_hooks.base.patching import Handler, divert
from eager_hooks.core.cursor import OPEN, Cursor
from eager_hooks.core.lazy import EagerTensor
from eager_hooks.core.operands import Operand, for_tape, stand_in
from eager_hooks.core.pieces import Piece, TensorAt
from eager_hooks.core.trie import Trie
from eager_hooks.ir.folding import is_shape_like
from eager_hooks.ir.region import Literal, TensorType
from eager_hooks.memo.calls import Attempts
from eager_hooks.memo.recordings import record
from eager_hooks.memo.templates import BLOCKED, CallTemplate, apply
from eager_hooks.runtime.additions import only_here
from eager_hooks.runtime.metrics import counts
from eager_hooks.runtime.threads import Thread

#: A value of the forward pass: the index of its piece, and its slot there.
Position = tuple[int, int]


# The stand-ins for indices that vary.
_unknown: weakref.WeakValueDictionary[int, Operand] = weakref.WeakValueDictionary()


def install() -> None:
    divert(tf_private.constant_value, _constant_value)


def _constant_value(stock: Callable[..., Any]) -> Handler:
    """A gradient function may ask for an index, and does without it as it does in a graph."""
    return lambda args, kwargs: None if id(args[0]) in _unknown else stock(*args, **kwargs)


class Backward(Attempts):
    def __init__(self) -> None:
        self.sights = 1
        self._template: CallTemplate | None = None
        #: The forward values from regions that have ended, and from the one that is pending.
        self._past: list[tuple[Position, TensorType]] = []
        self._pending: list[tuple[Position, TensorType]] = []
        #: The axes, shapes and indices that the gradient functions were free to look at.
        self._constants: dict[Position, Literal] = {}
        #: Those that have since changed, and are given to them as lazy tensors.
        self._varying: set[Position] = set()
        #: For whoever calls it, to keep what else is the same each time.
        self.note: Any = None

    @staticmethod
    def of(trie: Trie, key: Hashable) -> "Backward":
        """`key` must fix the ops of the spans, and where the arguments come from."""
        found = trie.notes.get(key)
        if isinstance(found, Backward):
            found.sights += 1
        else:
            trie.make_room()
            found = trie.notes[key] = Backward()
        return found

    def repeat(self, thread: Thread, pieces: Sequence[Piece], given: list[Operand]) -> Any:
        """The result by the template, or `BLOCKED`. The caller has the lock."""
        changed = [
            (index, slot)
            for (index, slot), value in self._constants.items()
            if pieces[index].operand(slot, value.type) is not value
        ]
        if changed:
            self._varying.update(changed)
            self._template, self._constants = None, {}
        template, cursor = self._template, thread.cursor
        if template is None:
            return BLOCKED
        operands = given + [_value(pieces[n], slot, kind) for (n, slot), kind in self._past]
        if not all(map(thread.admit, operands)):
            return BLOCKED
        # The values of the pending region are in their slots, so a known edge needs none of them.
        key = self._key(cursor, operands)
        thread.reopen()
        edge = cursor.node.edges.get(key) if cursor.mode is OPEN else None
        is_known = edge and not edge.checks and template.assumptions.hold()
        if edge and is_known and (outputs := cursor.advance(edge, operands)) is not None:
            counts.nodes += template.nodes
            counts.calls_saved += template.calls
            return template.result(outputs, operands)
        operands += [_value(pieces[n], slot, kind) for (n, slot), kind in self._pending]
        return apply(thread, template, operands, only_here(cursor, key))

    def _key(self, cursor: Cursor, operands: Sequence[Operand]) -> Hashable:
        ids = [operand._id for operand in operands]
        first = {identity: -1 - position for position, identity in enumerate(ids)}
        return self._template, *map(cursor.slots.get, ids, map(first.get, ids))

    def run(
        self,
        thread: Thread,
        pieces: Sequence[Piece],
        given: list[Operand],
        prepare: Callable[[TensorAt], Callable[..., Any]],
        args: Sequence[Any],
        kwargs: dict[str, Any],
    ) -> Any:
        """Calls what `prepare` makes of a real tape, and records that if it has come before."""
        indices = {piece: index for index, piece in enumerate(pieces)}
        seen: dict[Position, Operand] = {}
        constants: dict[Position, Literal] = {}

        def tensor_at(piece: Piece, slot: int, kind: TensorType) -> tf.Tensor:
            position = indices[piece], slot
            if position not in seen:
                value = piece.operand(slot, kind)
                is_index = is_shape_like(kind) and position not in self._varying
                if is_index and isinstance(value, Literal):
                    constants[position] = value
                    return value.tensor
                seen[position] = value = _value(piece, slot, kind)
                if position in self._varying and value._literal:
                    _unknown[id(value)] = value
            return for_tape(seen[position])

        with no_gc, lock:
            function = prepare(tensor_at)
            for piece in pieces:
                if not piece.is_over:
                    piece.save()
            # The tape holds the rest only by id, and holding them here would make them outputs.
            forward = [
                (position, value)
                for position, value in seen.items()
                if position[1] in pieces[position[0]].values or value._kind.is_variable
            ]
            seen.clear()
        trie = thread.cursor.trie
        if self.sights == 1 or trie.verifying or not self.allow_another(thread):
            return function(*args, **kwargs)
        is_past = [piece.is_over for piece in pieces]
        operands = [*given, *(value for _, value in forward)]
        result, template = record(thread, function, args, kwargs, operands)
        if template and all(n < len(given) or n >= len(operands) for n in template.leaves):
            used = sorted(n for n in template.inputs | template.accessed if n >= len(given))
            places = {n: (forward[n - len(given)][0], operands[n]._kind) for n in used}
            past = [n for n in used if is_past[places[n][0][0]]]
            pending = [n for n in used if not is_past[places[n][0][0]]]
            self._past, self._pending = [places[n] for n in past], [places[n] for n in pending]
            self._template = template.on([*range(len(given)), *past, *pending])
            self._constants = constants
        return result


def _value(piece: Piece, slot: int, kind: TensorType) -> Operand:
    """A value of the forward pass, in a form that leads back to its slot and is not read unseen."""
    value = piece.operand(slot, kind)
    if type(value) is not EagerTensor and type(value) is not Literal:
        return value
    lazy = stand_in(piece.cursor, value)
    if not piece.is_over:
        piece.cursor.slots[lazy._id] = slot
    return lazy
