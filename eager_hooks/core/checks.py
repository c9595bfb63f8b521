"""Decides whether a pending op will raise, so that its error can come at the op without a cut.

In order, the check that its kernel makes is decided on the host, proved from ranges, or decided by
a dry run of the few ops that it depends on. What is left has to be waited for.

A cold region has run the op already. It goes through the same choices, but for the work, so that it
is cut where the hot region will be.
"""

import enum
from collections.abc import Callable, Sequence

import numpy as np

from eager_hooks.base import tf_private
from eager_hooks.core.cursor import COLD, Cursor
from eager_hooks.core.dry_runs import DryRun
from eager_hooks.core.operands import is_on_host, on_host
from eager_hooks.core.trie import Proof, TrieNode
from eager_hooks.core.variables import VariableState
from eager_hooks.ir import ranges
from eager_hooks.ir.ranges import Bounded, Range
from eager_hooks.ir.region import Literal

# How many ops back a range is followed. Python's stack sets the limit.
_RANGE_DEPTH = 32


class Verdict(enum.Enum):
    HOLDS = enum.auto()
    FAILS = enum.auto()
    UNKNOWN = enum.auto()


class _OnTheDevice(Exception):
    """A value is needed that an earlier region has yet to deliver."""


def decide(cursor: Cursor, node: TrieNode, dry_run: Callable[[], DryRun]) -> Verdict:
    """For an op with a guard that can raise, once it is in the region."""
    proof = _proof_of(cursor, node)
    if proof and _identities(cursor, proof.slots) == proof.identities:
        return Verdict.HOLDS
    spec, sources = node.op.spec, cursor.sources
    checked = [node.operands[position] for position in spec.checked]
    is_at_hand = checked and all(
        slot in sources and type(sources[slot]) is not VariableState for slot in checked
    )
    try:
        if is_at_hand and spec.is_predictable:
            return _on_the_host(cursor, node, checked)
        if is_at_hand:
            # The kernel is about to show that it takes these values, or a replay forgets this.
            _prove(cursor, node, checked)
            if not proof and cursor.mode is COLD:
                return Verdict.HOLDS
        if node.producers is None:
            dry_run().link()
        if spec.is_predictable and _by_ranges(cursor, node):
            return Verdict.HOLDS
        return _by_dry_run(dry_run(), node) if cursor.trie.immediate else Verdict.UNKNOWN
    except _OnTheDevice:
        return Verdict.UNKNOWN


def _proof_of(cursor: Cursor, node: TrieNode) -> Proof | None:
    return node.proof if node.proof and node.proof.sizes == cursor.sizes else None


def _prove(
    cursor: Cursor, node: TrieNode, slots: list[int], within: list[Range | None] | None = None
) -> None:
    node.proof = Proof(slots, _identities(cursor, slots), cursor.sizes, within)


def _identities(cursor: Cursor, slots: list[int]) -> list[object]:
    sources = map(cursor.sources.__getitem__, slots)
    return [source if source._id is None else source._id for source in sources]


def _fetch(cursor: Cursor, slot: int) -> np.ndarray:
    """A source as an array. Deferred errors are there so that Python need not wait for one."""
    source = cursor.sources[slot]
    if isinstance(source, Literal):
        return source.value
    if not (is_on_host(source) or (cursor.trie.immediate and cursor.owner.launches_hold())):
        raise _OnTheDevice
    return on_host(source)._numpy()[...]


def _accepts(cursor: Cursor, node: TrieNode, checked: Sequence[object]) -> bool:
    return node.op.at(cursor.sizes).accepts(checked)


def _on_the_host(cursor: Cursor, node: TrieNode, checked: list[int]) -> Verdict:
    """Small values, such as the `i` of `x[i]`, come again and again, and are decided only once."""
    key = node.op, *[cursor.sources[slot]._literal for slot in checked]
    if cursor.mode is not COLD and key not in cursor.trie.accepted:
        if not _accepts(cursor, node, [_fetch(cursor, slot) for slot in checked]):
            return Verdict.FAILS
        if None not in key and not node.op.dims:
            cursor.trie.accepted[key] = None
    _prove(cursor, node, checked)
    return Verdict.HOLDS


def _by_ranges(cursor: Cursor, node: TrieNode) -> bool:
    search, proof = _RangeSearch(cursor), _proof_of(cursor, node)
    if proof and proof.ranges is not None:
        pairs = zip(proof.ranges, map(search.of_source, proof.slots), strict=True)
        if all(old is None or (new and old.contains(new)) for old, new in pairs):
            return True
    try:
        bounded = [search.bounded(node, position) for position in node.op.spec.checked]
        if None in bounded or not _accepts(cursor, node, bounded):
            return False
    except (AttributeError, TypeError):  # the guard does more than compare
        return False
    _prove(cursor, node, list(search.sources), list(search.sources.values()))
    return True


class _RangeSearch:
    """Follows values back through the region, to its sources or to an op that bounds them."""

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        #: The ranges of the sources that it has looked at, and of the results.
        self.sources: dict[int, Range | None] = {}
        self._results: dict[int, Range | None] = {}

    def bounded(self, node: TrieNode, position: int) -> Bounded | None:
        assert node.producers is not None
        type_, producer = node.op.types[position].at(self._cursor.sizes), node.producers[position]
        found = [self._of_operand(node, position, 0)]
        # Each column of `tf.stack([rows, columns], -1)` indexes an axis of its own.
        spec = producer.op.spec if producer else None
        is_stack = spec and spec.name == "Pack"
        if producer and spec and is_stack and spec.by_name["axis"] in (-1, len(type_.shape) - 1):
            found = [self._of_operand(producer, n, 1) for n in range(len(producer.operands))]
        return None if None in found else Bounded(type_, *zip(*found, strict=True))

    def of_source(self, slot: int) -> Range | None:
        if slot not in self.sources:
            self.sources[slot] = ranges.of_array(_fetch(self._cursor, slot))
        return self.sources[slot]

    def _of_operand(self, node: TrieNode, position: int, depth: int) -> Range | None:
        assert node.producers is not None
        slot, producer = node.operands[position], node.producers[position]
        type_ = node.op.types[position]
        if type_.is_variable or depth > _RANGE_DEPTH:
            return ranges.of_dtype(type_.dtype)
        if producer is None:
            return self.of_source(slot) or ranges.of_dtype(type_.dtype)
        if slot not in self._results:
            signature = producer.op.at(self._cursor.sizes)
            assert signature.op
            operands = ranges.Operands(
                signature.kinds, lambda n: self._of_operand(producer, n, depth + 1)
            )
            place = slot - producer.results.start
            self._results[slot] = ranges.of_result(signature.op, place, operands)
        return self._results[slot]


def _by_dry_run(dry_run: DryRun, node: TrieNode) -> Verdict:
    spec, producers, cursor = node.op.spec, node.producers, dry_run.cursor
    assert producers is not None
    checked = spec.checked if spec.is_predictable else ()
    # Where only its kernel can tell, the op itself runs.
    wanted = [producers[position] for position in checked] if checked else [node]
    try:
        if not dry_run.run_if_cheap(wanted):
            return Verdict.UNKNOWN
    except tf_private.KernelError:
        return Verdict.FAILS
    if cursor.mode is COLD:
        return Verdict.HOLDS
    values = [dry_run.value(producers[n], node.operands[n]) for n in checked]
    holds = not checked or _accepts(cursor, node, [value._numpy()[...] for value in values])
    return Verdict.HOLDS if holds else Verdict.FAILS
