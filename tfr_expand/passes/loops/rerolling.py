"""Puts one node in the place of each repeat."""

import bisect
import collections
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from eager_hooks.ir.region import WRITES, Node, Op, Region, tensor_type
from tfr_expand.passes.loops import stacks
from tfr_expand.passes.loops.repeats import Column, Repeat
from tfr_expand.passes.loops.stacks import Row, Value, Writer

#: The op that holds a `Loop`, as its attribute `loop`. TensorFlow has none of this name.
OP = "Rerolled"


@dataclass(frozen=True, eq=False)
class Loop:
    """The body has an input for each operand of the op, and all of its values for outputs."""

    body: Region
    turns: int
    #: For each input that is carried, the value of the body that it takes for the next turn.
    carried: Mapping[int, int]
    #: For each input whose operand is a stack, its row at each turn.
    rows: Mapping[int, Sequence[int]]
    #: The op's first results: for each of these values of the body, its sum over all turns.
    summed: Sequence[int]
    #: The other results are stacks: for each value of the body, the row that each turn writes.
    stacked: Mapping[int, Sequence[int]]


def with_loops(region: Region, repeats: Sequence[Repeat]) -> Region:
    starts = {repeat.nodes.start: repeat for repeat in repeats}
    in_loops = {index for repeat in repeats for index in repeat.nodes}
    uses, writer = _Uses(region, repeats), Writer(region)
    sums: dict[range, Value] = {}
    for index, (node, results) in enumerate(region.numbered()):
        if index in starts:
            sums |= _add_loop(writer, starts[index], uses)
        elif index in in_loops:
            continue
        elif index in uses.sums:
            series, rest = uses.sums[index]
            terms = [*map(sums.__getitem__, series), *map(writer.value, rest)]
            writer.places[results[0]] = writer.sum(terms)
        elif stacks.is_long_split(region, node):
            writer.split(node, results)
        elif stacks.is_long_join(region, node) and (joined := writer.join(node)):
            writer.places[results[0]] = joined
        else:
            values = writer.add(node.op, list(map(writer.value, node.operands)))
            writer.places.update(zip(results, values, strict=True))
    return writer.region()


class _Uses:
    """What is wanted of the loops. A *series* is one result of a body, at each turn."""

    def __init__(self, region: Region, repeats: Sequence[Repeat]) -> None:
        makers = {number: repeat for repeat in repeats for number in repeat.results}
        holders = {index: repeat for repeat in repeats for index in repeat.nodes}
        #: For each long sum, by its index: the whole series among its terms, and its other terms.
        #: A backward pass would otherwise keep the weights' gradients of every turn.
        self.sums: dict[int, tuple[list[range], list[int]]] = {}
        #: The values that are used in any other way, outside the loop that makes them.
        self.values = set(region.outputs)
        for index, node in enumerate(region.nodes):
            if holder := holders.get(index):
                self.values.update(n for n in node.operands if n not in holder.results)
            elif stacks.is_long_sum(node):
                terms = collections.Counter(node.operands)
                series = dict.fromkeys(makers[n].across_turns(n) for n in terms if n in makers)
                whole = [each for each in series if all(terms[number] for number in each)]
                terms -= collections.Counter(itertools.chain(*whole))
                self.sums[index] = whole, list(terms.elements())
                self.values.update(terms)
            else:
                self.values.update(node.operands)
        self.summed = {each for series, _ in self.sums.values() for each in series}


def _add_loop(writer: Writer, repeat: Repeat, uses: _Uses) -> dict[range, Value]:
    """Gives the sum of each series for which one is wanted."""
    operands, body, carried, rows = _body(writer, repeat)
    types = body.types()
    firsts = repeat.results[: len(repeat.results) // repeat.turns]
    series = dict(enumerate(map(repeat.across_turns, firsts), len(operands)))
    summed = [number for number, each in series.items() if each in uses.summed]
    wanted = {number: [n for n in each if n in uses.values] for number, each in series.items()}
    # A stack has rows only for what is wanted. Any other turn writes where a later one will write
    # again, or else in one more row.
    stacked = {
        number: [bisect.bisect_left(wanted[number], n) for n in each]
        for number, each in series.items()
        if wanted[number]
    }
    results = [types[number] for number in summed]
    for number, written in stacked.items():
        type_ = types[number]
        assert type_
        results.append(tensor_type(type_.dtype.as_datatype_enum, (written[-1] + 1, *type_.shape)))
    loop = Loop(body, repeat.turns, carried, rows, summed, stacked)
    values = writer.add(Op(OP, (("loop", loop), (WRITES, ())), tuple(results)), operands)
    for number, stack in zip(stacked, values[len(summed) :], strict=True):
        writer.places.update((n, Row(stack, row)) for row, n in enumerate(wanted[number]))
    return dict(zip(map(series.__getitem__, summed), values, strict=False))


def _body(
    writer: Writer, repeat: Repeat
) -> tuple[list[Value], Region, dict[int, int], dict[int, list[int]]]:
    """The operands of the loop's node, with the fields of its `Loop` that say what a turn does."""
    operands: list[Value] = []
    inputs: dict[Column, int] = {}
    rows: dict[int, list[int]] = {}
    queues: list[tuple[range, int]] = []
    for column in dict.fromkeys(c for c in repeat.columns if c[0] not in repeat.results):
        number = inputs[column] = len(operands)
        if column[-1] in repeat.results:
            # A value from some turns ago waits in a queue of as many inputs.
            initial = [each for each in column if each not in repeat.results]
            operands += map(writer.value, initial)
            queues.append((range(number, len(operands)), column[len(initial)]))
        elif len(set(column)) == 1:
            operands.append(writer.value(column[0]))
        else:
            stack, rows[number] = writer.stack(column)
            operands.append(stack)

    shift = len(operands) - repeat.results.start
    carried = {
        number: following
        for queue, result in queues
        for number, following in itertools.pairwise([*queue, result + shift])
    }
    numbers = (inputs.get(column, column[0] + shift) for column in repeat.columns)
    nodes = tuple(
        Node(op, tuple(itertools.islice(numbers, len(taken)))) for op, taken in repeat.first_turn
    )
    types = tuple(
        tensor_type(type_.dtype.as_datatype_enum, type_.shape[1:]) if number in rows else type_
        for number, (_, type_) in enumerate(operands)
    )
    values = range(len(operands) + len(repeat.results) // repeat.turns)
    return operands, Region(types, (), nodes, tuple(values)), carried, rows
