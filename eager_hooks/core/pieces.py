"""A piece: what one region leaves behind for the gradients of the tapes that recorded in it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import tensorflow as tf

from eager_hooks.base import tf_private
from eager_hooks.core.cursor import Cursor
from eager_hooks.core.lazy import LazyTensor
from eager_hooks.core.operands import Operand
from eager_hooks.core.trie import TrieNode
from eager_hooks.core.variables import VariableState
from eager_hooks.ir.region import Literal, TensorType

_numbers = itertools.count()


class Piece:
    """One region as its tapes see it. Only they hold it, so its values go when they do."""

    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor
        self.is_over = False
        #: Whether the slots that the trie has marked as tracked are all of one tape.
        self.has_one_tape = not cursor.node.tracked
        #: The values that gradients need, by slot. Holding them makes them outputs of the region.
        self.values: dict[int, Operand] = {}
        self._ids: dict[int, int] = {}
        self._results, self._holders = cursor.results, cursor.holders
        self._saved_until = cursor.node
        self.number = next(_numbers)

    def save(self, computed: Mapping[int, tf.Tensor] | None = None) -> None:
        """Takes hold of what the latest ops need kept, given their results if they have run."""
        cursor = self.cursor
        for node in cursor.node.path(since=self._saved_until):
            for slot, kind in node.saves:
                if slot not in self.values:
                    value = self.values[slot] = cursor.operand_at(slot, kind)
                    if computed and slot in computed and isinstance(value, LazyTensor):
                        value._real = computed[slot]
        self._saved_until = cursor.node

    def end(self) -> None:
        """From here on it holds twins, and so can tell which results the program still holds."""
        self._ids, self.is_over = self.ids(), True
        for slot, value in self.values.items():
            self.values[slot] = value._twin() if type(value) is LazyTensor else value
        for slot, source in self.cursor.sources.items():
            if isinstance(source, Literal | VariableState):
                self.values[slot] = source

    @property
    def bytes(self) -> int:
        return sum(each._kind.bytes for each in self.values.values() if not each._kind.is_variable)

    def drop_dead_ends(self, reachable: set[int]) -> None:
        """Lets go of the values of ops that no gradient can get to, as TensorFlow's tape does.

        `reachable` has the ids that later pieces lead back to, and gains this one's.
        """
        live = {slot for slot, identity in self._ids.items() if identity in reachable}
        live.update(slot for slot, result in self._results.items() if result() is not None)
        needed: set[int] = set()
        for node in reversed(self.cursor.node.ops()):
            if node.is_taped and not live.isdisjoint(node.results):
                live.update(node.operands)
                needed.update(slot for slot, _ in node.saves)
        reachable.update(self._ids[slot] for slot in live if slot in self._ids)
        self.values = {
            slot: value
            for slot, value in self.values.items()
            if slot in needed or isinstance(value, Literal | VariableState)
        }

    def ids(self) -> dict[int, int]:
        """By slot, the ids of the values that can turn up elsewhere."""
        if self.is_over:
            return self._ids
        values: dict[int, Operand] = self.cursor.sources | self.cursor.held()
        return {
            slot: identity for slot in sorted(values) if (identity := values[slot]._id) is not None
        }

    def dynamic_type(self, slot: int) -> TensorType | None:
        found = self.cursor.dynamic_slots().get(slot) if self.cursor.sizes else None
        return found if isinstance(found, TensorType) else None

    def operand(self, slot: int, kind: TensorType) -> Operand:
        """The value in a slot. If no gradient needs it, it may have only a type and an id."""
        if not self.is_over:
            return self.cursor.operand_at(slot, kind)
        if slot in self.values:
            return self.values[slot]
        return self.cursor.tensor(kind.at(self.cursor.sizes), self._ids.get(slot))


class Span(NamedTuple):
    """The nodes after `start` and up to `end`, through which a tape was recording."""

    piece: Piece
    start: TrieNode
    end: TrieNode


#: Gives the tensor by which a real tape is to know a slot of a piece.
TensorAt = Callable[[Piece, int, TensorType], tf.Tensor]


def play_op(piece: Piece, node: TrieNode, tensor_at: TensorAt) -> None:
    """Shows an op to the real tapes that are recording."""
    spec, tensors = node.op.spec, [tensor_at(piece, *value) for value in node.values]
    inputs, results = tensors[: len(node.operands)], tensors[len(node.operands) :]
    if results:
        tf_private.record_gradient(spec.name, inputs, spec.flat_attrs, results, "")
