"""From a path of the trie to the regions that it can run as.

One path ends with different tensors still held, and begins with different small values. Its `Exit`
keeps the widest set of outputs and the narrowest set of constants that it has seen, and makes a
`Specialisation` of the path for them.
"""

from collections.abc import KeysView, Mapping
from operator import is_
from typing import Any, NamedTuple

from eager_hooks.base import tuning
from eager_hooks.base.caches import BoundedCache
from eager_hooks.base.sites import Line, innermost, user_line
from eager_hooks.core.cursor import Cursor
from eager_hooks.core.operands import Operand
from eager_hooks.core.trie import TrieNode
from eager_hooks.ir.region import Literal, Node, Region
from eager_hooks.ir.sizes import Sizes
from eager_hooks.runtime.dynamic_exits import Frequencies, GraphForAllSizes
from eager_hooks.runtime.metrics import Cut

# How often a hot exit looks for the user's line. A prime does not fall in with a loop's period.
_SAMPLE = 31


class Specialisation:
    """A program, and the slots that go into it and come out of it."""

    def __init__(
        self,
        cursor: Cursor,
        constants: Mapping[int, Literal],
        outputs: set[int],
        *,
        for_all_sizes: bool,
    ) -> None:
        nodes, sources = cursor.node.ops(), cursor.sources
        self.has_guards = any(node.op.spec.guard for node in nodes)
        used = dict.fromkeys(slot for node in nodes for slot in node.operands if slot in sources)
        baked = {slot: constants[slot] for slot in used if slot in constants}
        self._baked_slots, self._baked = tuple(baked), tuple(baked.values())
        self._kept = frozenset(outputs)
        self.inputs = tuple(slot for slot in used if slot not in baked)
        self.outputs = tuple(sorted(outputs))

        # Numbered by first use, so that paths which differ only in how they were reached agree.
        distinct = tuple(dict.fromkeys(self._baked))
        results = [slot for node in nodes for slot in node.results]
        numbers = {key: n for n, key in enumerate([*self.inputs, *distinct, *results])}
        numbers.update((slot, numbers[constant]) for slot, constant in baked.items())
        region = Region(
            inputs=tuple(sources[slot]._kind for slot in self.inputs),
            constants=distinct,
            nodes=tuple(
                Node(op, tuple([numbers[slot] for slot in node.operands]))
                for node in nodes
                if (op := (node.op if for_all_sizes else node.op.at(cursor.sizes)).op)
            ),
            outputs=tuple(numbers[slot] for slot in self.outputs),
        )
        self.written = tuple(self.inputs[number] for number in region.written)
        self.program: Any = (
            GraphForAllSizes(region, _lines(cursor.node), cursor)
            if for_all_sizes
            else cursor.backend.program(region, _lines(cursor.node))
        )

    def fits(self, sources: Mapping[int, Operand], held: KeysView[int]) -> bool:
        if not held <= self._kept:
            return False
        given = list(map(sources.__getitem__, self._baked_slots))
        are_literals = all(map(is_, given, self._baked))  # as is usual, and quick to see
        return are_literals or all(map(is_, [each._literal for each in given], self._baked))


class Choice(NamedTuple):
    #: What a run counts towards, and what runs on XLA once it is compiled.
    own: Specialisation
    #: The one whose graph runs until then. Where sizes change, many share it.
    as_graph: Specialisation


def _lines(end: TrieNode) -> list[Line]:
    """For each op of the path, the user's line that first ran it."""
    lines, line = [], innermost(())
    for node in end.path():
        line = innermost(node.site) if node.site else line
        if node.signature:
            lines.append(line)
    return lines


class Exit:
    """What the regions that were cut at one node have had in common."""

    #: Whether its specialisations leave the sizes of a dynamic path open.
    for_all_sizes = False

    def __init__(self, sources: Mapping[int, Operand]) -> None:
        self.cuts = 0
        #: The ids of the variables that the last one wrote, while the cut policy wants them.
        self.written: set[int | None] = set()
        self._constants = {n: value for n, x in sources.items() if (value := x._literal)}
        self._outputs: set[int] = set()
        #: The newest first. An older one stays while it is the only one that is compiled.
        self._specialisations: list[Specialisation] = []

    @staticmethod
    def of(cursor: Cursor) -> "Exit":
        found = cursor.trie.notes.get(cursor.node)
        if not isinstance(found, Exit):
            cursor.trie.make_room()
            found = cursor.trie.notes[cursor.node] = (
                DynamicExit(cursor) if cursor.sizes else Exit(cursor.sources)
            )
        return found

    def count(self, reason: str) -> Cut:
        """Finding the user's line is a tenth of a cut's cost, so a hot exit only samples it."""
        self.cuts += 1
        if self.cuts < _SAMPLE or self.cuts % _SAMPLE == 0 or self._cut.reason != reason:
            self._cut: Cut = Cut(reason, user_line())
        return self._cut

    def choose(self, cursor: Cursor, held: KeysView[int]) -> Choice:
        own = self._specialise(cursor, held)
        return Choice(own, own)

    def _specialise(self, cursor: Cursor, held: KeysView[int]) -> Specialisation:
        known, sources = self._specialisations, cursor.sources
        for each in known:
            if each.program.is_compiled and each.fits(sources, held):
                return each
        if not known or not known[0].fits(sources, held):
            self._outputs.update(held)
            self._constants = {
                slot: value
                for slot, value in self._constants.items()
                if sources[slot]._literal is value
            }
            compiled = [each for each in known if each.program.is_compiled][:1]
            known[:] = [
                Specialisation(
                    cursor, self._constants, self._outputs, for_all_sizes=self.for_all_sizes
                ),
                *compiled,
            ]
        return known[0]


class DynamicExit(Exit):
    """One graph serves all sizes. Those that come often get an exit of their own, and so XLA."""

    for_all_sizes = True

    def __init__(self, cursor: Cursor) -> None:
        formulas = cursor.dynamic_slots()
        super().__init__({slot: x for slot, x in cursor.sources.items() if slot not in formulas})
        self._frequencies: Frequencies | None = None
        self._often = BoundedCache[Sizes, Exit](tuning.MAX_OFTEN)

    def choose(self, cursor: Cursor, held: KeysView[int]) -> Choice:
        self._frequencies = frequencies = self._frequencies or Frequencies(cursor.node)
        key = frequencies.key(cursor.sizes)
        if frequencies.is_often(key) and key not in self._often:
            self._often[key] = Exit(cursor.sources)
        static = self._often.get(key)
        if static is None:
            return super().choose(cursor, held)
        own = static._specialise(cursor, held)
        stands_alone = own.program.is_compiled or own.program.needs_own_graph
        return Choice(own, own if stands_alone else self._specialise(cursor, held))
