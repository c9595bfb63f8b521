"""Finds the runs of a region's nodes that do the same, and are wired alike, turn after turn."""

import functools
import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from eager_hooks.base import tuning
from eager_hooks.ir.region import Node, Region
from eager_hooks.ir.schemas import schema
from tfr_expand.passes import support
from tfr_expand.passes.loops import stacks

#: One operand of one node of a loop's body: its number at each turn.
Column = tuple[int, ...]


@dataclass(frozen=True)
class Repeat:
    """At each turn, an operand is one of three things.

    It comes from before the loop, or from the same place in this turn, or from the same place some
    turns ago. In that case it is *carried*, and comes from before the loop in the first few turns.
    """

    region: Region
    nodes: range
    results: range
    turns: int

    @property
    def first_turn(self) -> Sequence[Node]:
        return self.region.nodes[self.nodes.start :][: len(self.nodes) // self.turns]

    @functools.cached_property
    def columns(self) -> list[Column]:
        """For each operand of each node of a turn, in order."""
        return list(map(tuple, _operands(self.region, self.nodes, self.turns).T.tolist()))

    def across_turns(self, number: int) -> range:
        """The results that stand, at each turn, where this one does in its own."""
        stride = len(self.results) // self.turns
        return self.results[(number - self.results.start) % stride :: stride]


def worth_rerolling(region: Region) -> list[Repeat]:
    """The repeats, in order, but for those that exchange many single values with other nodes.

    Stacking those would cost a copy at each run, and nearly as much to compile as the turns do. So
    it is in the backward pass of a deep model, whose layers each have their own weights.
    """
    found = _repeats(region)
    while len(kept := _with_few_loose_values(region, found)) < len(found):
        found = kept
    return kept


def _repeats(region: Region) -> list[Repeat]:
    sources = len(region.inputs) + len(region.constants)
    counts = (len(node.op.results) for node in region.nodes)
    firsts = list(itertools.accumulate(counts, initial=sources))
    is_free, found = np.ones(len(region.nodes), bool), []
    for run, period in _periodic_runs(_kinds(region)):
        for free in _stretches(is_free[run.start : run.stop], tuning.LOOP_TURNS * period):
            start, stop = run.start + free.start, run.start + free.stop
            while (most := (stop - start) // period) >= tuning.LOOP_TURNS:
                operands = _operands(region, range(start, start + most * period), most)
                turns = _wired_alike(operands, range(firsts[start], firsts[start + period]))
                if turns < tuning.LOOP_TURNS:
                    start += period
                    continue
                end = start + turns * period
                results = range(firsts[start], firsts[end])
                found.append(Repeat(region, range(start, end), results, turns))
                is_free[start:end], start = False, end
    return sorted(found, key=lambda repeat: repeat.nodes.start)


def _kinds(region: Region) -> np.ndarray:
    """A number for each node, which is equal where one node of a loop's body could do for both."""
    types, sources = region.types(), len(region.inputs) + len(region.constants)

    def kind(index: int, node: Node) -> Hashable:
        op, operands = node
        taken = tuple(types[number] for number in operands)
        # A Python loop that writes a variable at each turn has been cut into steps.
        if region.written_by(node) or None in op.results or None in taken:
            return index
        if support.structured_rule(op):
            fixed = [number for number in operands if len(region.inputs) <= number < sources]
        else:
            names, static = schema(op.name).names(dict(op.attrs)), support.static_inputs(op.name)
            fixed = [number for name, number in zip(names, operands, strict=True) if name in static]
        variables = (n for n in operands if n < len(region.inputs) and region.inputs[n].is_variable)
        return op, taken, *fixed, *variables

    known: dict[Hashable, int] = {}
    return np.array([known.setdefault(kind(*each), len(known)) for each in enumerate(region.nodes)])


def _periodic_runs(kinds: np.ndarray) -> list[tuple[range, int]]:
    """The runs in which the kinds repeat, each with its shortest period. The longest is first."""
    periods: dict[range, int] = {}
    for period in range(1, len(kinds) // tuning.LOOP_TURNS + 1):
        recurs = kinds[period:] == kinds[:-period]
        for run in _stretches(recurs, (tuning.LOOP_TURNS - 1) * period):
            periods.setdefault(range(run.start, run.stop + period), period)
    return sorted(periods.items(), key=lambda item: -len(item[0]))


def _stretches(flags: np.ndarray, shortest: int) -> Iterator[range]:
    """Where the flags are true without a break."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    return itertools.starmap(range, edges[edges[:, 1] - edges[:, 0] >= shortest].tolist())


def _operands(region: Region, nodes: range, turns: int) -> np.ndarray:
    """With a row for each turn."""
    numbers = [n for node in region.nodes[nodes.start : nodes.stop] for n in node.operands]
    return np.array(numbers, int).reshape(turns, len(numbers) // turns)


def _wired_alike(operands: np.ndarray, first_results: range) -> int:
    """How many turns, from the first, make a `Repeat`."""
    turn, stride = np.arange(len(operands))[:, None], max(len(first_results), 1)
    is_inner = operands >= first_results.start
    has_begun = np.logical_or.accumulate(is_inner)
    # A column that is carried must begin, as soon as it can, with a result of the first turn.
    delay = is_inner.argmax(0)
    origin = operands[delay, np.arange(operands.shape[1])]
    is_regular = (origin < first_results.stop) & (delay <= tuning.LOOP_DELAY)
    fits = ~has_begun | is_regular & (operands == origin + (turn - delay) * stride)
    return int(np.logical_and.accumulate(fits.all(1)).sum())


def _with_few_loose_values(region: Region, found: list[Repeat]) -> list[Repeat]:
    """A value is loose if it goes into a loop, or comes out of one, other than in a stack."""
    in_loops = {index for repeat in found for index in repeat.nodes}
    stacked = set(range(len(region.inputs), len(region.inputs) + len(region.constants)))
    wanted_alone = set(region.outputs)
    for index, (node, results) in enumerate(region.numbered()):
        if index in in_loops or stacks.is_long_split(region, node):
            stacked.update(results)
        elif not (stacks.is_long_join(region, node) or stacks.is_long_sum(node)):
            wanted_alone.update(node.operands)

    def loose(repeat: Repeat) -> set[int]:
        scanned = (column for column in repeat.columns if len(set(column)) > 1)
        going_in = {number for column in scanned for number in column} - stacked
        return going_in | wanted_alone.intersection(repeat.results)

    return [each for each in found if len(loose(each)) <= tuning.LOOSE_SHARE * len(each.nodes)]
