"""Where a region ends of its own accord: between steps, at a size limit, and around what varies.

The policy is asked only where the trie has no path yet, and its answer is kept on the node. So a
known path costs nothing, and is always cut in the same place. No rule looks at a clock.
The names in backquotes are the programs of `benchmarks/patterns.py` that need a rule.
"""

import collections
from collections.abc import Hashable, Iterator

from eager_hooks.base import tuning
from eager_hooks.base.sites import Site
from eager_hooks.core.cursor import Cursor
from eager_hooks.core.trie import Place, Trie, TrieNode, place_of
from eager_hooks.runtime import reasons
from eager_hooks.runtime.exits import Exit


class CutPolicy:
    """Follows one pending region."""

    def __init__(self, cursor: Cursor) -> None:
        self._cursor, self._trie = cursor, cursor.trie
        #: Where its first op ran. Programs share nodes, so the trie's own note may be another's.
        self.first_site: Site | None = None
        self._first: TrieNode | None = None
        self._followed: TrieNode | None = None
        self._site: Site | None = None
        self._writes: set[Hashable] = set()
        self._has_written_twice = False
        self._copied: set[Hashable] = set()

    def reason_before(
        self, place: Place, call: Hashable, ops: int, *, awaits_gradient: bool
    ) -> str | None:
        """Why to cut before a call with so many ops, for which the trie has no path from here."""
        node, boundary = self._cursor.node, self._trie.boundaries.get(place)
        if not node.size:
            return None
        if boundary == reasons.LOOP and _is_cut_by(boundary, node):
            return boundary
        if awaits_gradient:
            return reasons.LIMIT if node.bytes >= tuning.MAX_BYTES_UNDER_A_TAPE else None
        if node.size >= tuning.MAX_OPS or node.bytes >= tuning.MAX_BYTES:
            return reasons.LIMIT
        if boundary and _is_cut_by(boundary, node):
            return boundary
        if self._starts_a_step(place):
            return reasons.STEP
        if self._trie.always:
            return None
        if len(node.children) >= tuning.MAX_FORKS:
            return reasons.DIVERGENCE
        if self._is_a_join((call, place), ops):
            _set_boundary(self._trie, place, reasons.DIVERGENCE)
            return reasons.DIVERGENCE
        return None

    def after_cut(self, exit_: Exit, reason: str) -> None:
        """Learns from a region that has just ended, for the sake of those to come."""
        if self._trie.always:
            return
        if reason == reasons.STEP and exit_.cuts < tuning.ESTABLISHED_CUTS:
            self._doubt_the_step(exit_)
        if exit_.cuts == tuning.ESTABLISHED_CUTS:
            self._establish()
        fork = self._cursor.fork
        if fork and fork.size and len(fork.children) == 2:
            one, other = fork.children.values()
            if not one.is_resized_in(other):
                self._look_for_a_loop(fork)
        if fork and self._cursor.is_resized and reason not in (reasons.LIMIT, reasons.STEP):
            self._count_turns()

    def _start(self) -> Place:
        self._first = self._first or self._cursor.node.path()[0]
        return place_of(self._first.label, self.first_site or self._first.site or ())

    def _starts_a_step(self, place: Place) -> bool:
        """Whether the region's first op has come round again, or a line has written a variable
        for the second time (`unread_steps`, `unread_after_a_start`)."""
        end = self._cursor.node
        for node in end.path(since=self._followed):
            self._site = node.site or self._site
            for slot in node.written:
                write = slot, place_of(node.label, self._site or ())
                self._has_written_twice |= write in self._writes
                self._writes.add(write)
        self._followed = end
        is_back = place == self._start() and place not in self._trie.boundaries
        is_long = end.size >= tuning.UNROLLED_OPS or end.bytes >= tuning.UNROLLED_BYTES
        return self._has_written_twice or (is_back and (end.writes or is_long))

    def _doubt_the_step(self, exit_: Exit) -> None:
        """Steps write the same variables each time. A `loop_over_variables` does not."""
        end, sources = self._cursor.node, self._cursor.sources
        written = {sources[slot]._id for node in end.ops() for slot in node.written}
        if exit_.written and exit_.written.isdisjoint(written) and not self._has_written_twice:
            end.ends = None
            self._trie.boundaries.setdefault(self._start(), None)
        exit_.written = written

    def _establish(self) -> None:
        """Keeps a training step in a region of its own, whatever comes around it now and then.

        Otherwise an evaluation every few steps would make a second copy of the step to compile.
        """
        end, start = self._cursor.node, self._start()
        if end.writes and not end.tapes and start[1]:
            end.end_here(reasons.STEP)
            # A step that is itself a loop may begin in the middle of itself.
            if all(node.place != start for node in end.path()[1:]):
                _set_boundary(self._trie, start, reasons.STEP)

    def _is_a_join(self, call: Hashable, ops: int) -> bool:
        """Whether many paths, which differ in their shapes or their ops, all go on with this call.

        From the root, the call and what follows it are one region, and so become hot. The first
        region to start there copies nothing.
        """
        fork = self._cursor.fork
        is_first = fork and not fork.size and self._start() in self._trie.boundaries
        if is_first or call in self._copied:
            return False
        self._copied.add(call)
        copies = self._trie.tally(call)
        return copies >= tuning.JOIN_COPIES and copies * ops >= tuning.JOIN_OPS

    def _look_for_a_loop(self, fork: TrieNode) -> None:
        """At this fork, one branch may take another turn of a loop that the other one leaves."""
        earlier = {node.place for node in fork.path() if node.site}
        for place in earlier.intersection(_next_places(fork)):
            if self._trie.tally(place) >= tuning.LOOP_FORKS:
                _set_boundary(self._trie, place, reasons.LOOP)

    def _count_turns(self) -> None:
        """A loop over a size, as in a recurrent layer, comes after ops that fork by that size. So
        no fork shows it, and it is known by how often its first op comes (`recurrent_lengths`)."""
        turns = collections.Counter(node.place for node in self._cursor.node.path() if node.site)
        for place, count in turns.items():
            is_new = count > 1 and self._trie.tally((place, count)) == 1
            if is_new and self._trie.tally((place, None)) >= tuning.LOOP_FORKS:
                _set_boundary(self._trie, place, reasons.LOOP)
                return


def _next_places(node: TrieNode) -> Iterator[Place]:
    nodes = list(node.children.values())
    for each in nodes:  # which grows
        if each.site:
            yield each.place
        else:
            nodes += each.children.values()


def _is_cut_by(boundary: str, node: TrieNode) -> bool:
    if boundary == reasons.LOOP:
        return node.size >= tuning.LOOP_OPS
    return bool(node.size) and not node.tapes


def _set_boundary(trie: Trie, place: Place, reason: str) -> None:
    """Has regions end before a place, on the paths that the trie has and on those to come."""
    trie.boundaries[place] = reason
    for node in trie.walk():
        if node.site and node.parent and node.place == place and _is_cut_by(reason, node.parent):
            node.parent.end_here(reason)
