"""Runs some of a region's pending ops on kernels, to look at their values. The ops stay pending."""

import contextlib
import functools
from collections.abc import Hashable, Iterable, Sequence

import tensorflow as tf

from eager_hooks.base import tf_private, tuning
from eager_hooks.core.cursor import COLD, Cursor
from eager_hooks.core.lazy import LazyTensor
from eager_hooks.core.operands import Operand, on_host
from eager_hooks.core.trie import TrieNode
from eager_hooks.ir import function_defs, kernels, ranges
from eager_hooks.ir.interpreter import Instruction, interpret
from eager_hooks.ir.region import READERS
from eager_hooks.ir.sizes import Sizes
from eager_hooks.ir.specs import Signature


class DryRun:
    """An op that writes a variable writes a copy, so no one sees any of this.

    A value is named by its slot and the node that last gave it a value, which is None for a source.
    """

    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor
        #: The nodes that have been run, or in a cold region would have been.
        self.done: set[TrieNode] = set()
        self._values: dict[Hashable, tf.Tensor] = {}
        self._latest: dict[int, TrieNode] = {}
        self._linked: TrieNode | None = None

    def link(self) -> None:
        """Tells each node of the region which nodes its operands come from."""
        for node in self.cursor.node.path(since=self._linked):
            node.producers = tuple(map(self._latest.get, node.operands))
            self._latest.update(dict.fromkeys([*node.results, *node.written], node))
        self._linked = self.cursor.node

    def still_needed(self, wanted: Iterable[TrieNode | None], limit: int) -> list[TrieNode] | None:
        """These nodes and those behind them that have not run, in order. None if too many."""
        found: set[TrieNode] = set()
        stack = list(wanted)
        while stack:
            node = stack.pop()
            if node and node not in found and node not in self.done:
                found.add(node)
                stack += node.producers or ()
                if len(found) > limit:
                    return None
        return sorted(found, key=lambda node: node.size)

    def run_if_cheap(self, wanted: Iterable[TrieNode | None]) -> bool:
        """False if a cut would cost less. A cold region has run them, but makes the same choice."""
        cursor, nodes = self.cursor, self.still_needed(wanted, tuning.DRY_OPS)
        if nodes is None or sum(_work(node.op, cursor.sizes) for node in nodes) > tuning.DRY_BYTES:
            return False
        if cursor.mode is COLD:
            self.done.update(nodes)
        elif cursor.owner.launches_hold():
            self.run(nodes)
        return self.done.issuperset(nodes)

    def peek(self, tensor: LazyTensor) -> tf.Tensor | None:
        """The value of one of the region's results, if that is cheap to get."""
        slot = self.cursor.slots[tensor._id]
        producer = self.cursor.node
        while producer.parent and producer.parent.count > slot:
            producer = producer.parent
        if producer.producers is None:  # a node keeps them, so a known path is linked only once
            self.link()
        with contextlib.suppress(tf_private.KernelError):  # a cut will raise it for its own op
            if self.run_if_cheap([producer]):
                return tensor._real if self.cursor.mode is COLD else self._values[producer, slot]
        return None

    def run(self, nodes: Sequence[TrieNode]) -> None:
        """May raise `KernelError`."""
        program = []
        for node in nodes:
            operands = list(zip(node.producers or (), node.operands, strict=True))
            for producer, slot in operands:
                if producer is None:
                    self.value(producer, slot)
            results = [(node, slot) for slot in (*node.results, *node.written)]
            program.append(Instruction(functools.partial(_on_copies, node.op), operands, results))
        interpret(program, self._values)
        self.done.update(nodes)

    def value(self, producer: TrieNode | None, slot: int) -> tf.Tensor:
        if producer is None:
            self._values[None, slot] = on_host(self.cursor.sources[slot])
        return self._values[producer, slot]

    def learn(self, signature: Signature, operands: Sequence[Operand]) -> None:
        """Has the kernel show the types of the next op's results, or raise its error."""
        self.link()
        slots = [self.cursor.slots.get(operand._id, -1) for operand in operands]
        producers = list(map(self._latest.get, slots))
        self.run(self.still_needed(producers, self.cursor.node.size) or ())
        triples = zip(producers, slots, operands, strict=True)
        tensors = [self._values[node, slot] if node else on_host(x) for node, slot, x in triples]
        signature.learn(_on_copies(signature, tensors)[: signature.spec.result_count])


def _on_copies(signature: Signature, operands: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """The op's results, and then the copies that it has written in place of its variables."""
    tensors = list(operands)
    for position in signature.written:
        value = kernels.read(tensors[position], signature.types[position].dtype)
        tensors[position] = kernels.scratch_variable(value)
    return [*signature.spec.run(tensors), *(tensors[position] for position in signature.written)]


def _work(signature: Signature, sizes: Sizes) -> float:
    """About how many bytes the op's kernel goes through."""
    op = signature.op
    assert op
    is_opaque = function_defs.holds_functions(op) and not function_defs.body_of(op)
    if signature.spec.kernel and is_opaque:
        return float("inf")
    reads_all = not (ranges.only_moves(op.name) or op.name in READERS)
    return sum(t.at(sizes).bytes for t in (*signature.results, *signature.types * reads_all))
