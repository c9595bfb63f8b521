"""Writes a region anew, in which some values of the old one are only rows of a stack."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from eager_hooks.base import tuning
from eager_hooks.ir import kernels
from eager_hooks.ir.region import Literal, Node, Op, Region, Shape, TensorType, literal, tensor_type
from eager_hooks.ir.schemas import schema

# For each op that cuts a tensor up or puts one together: the position of the operand that has its
# axis, unless that is an attribute.
_SPLITS = {"Split": 0, "SplitV": 2, "Unpack": None}
_JOINS = {"ConcatV2": -1, "Pack": None}


def is_long_split(region: Region, node: Node) -> bool:
    results = node.op.results
    is_even = len(results) >= tuning.LONG_TURNS and len(set(results)) == 1 and results[0]
    return node.op.name in _SPLITS and bool(is_even) and _axis(region, node) is not None


def is_long_join(region: Region, node: Node) -> bool:
    is_long = node.op.name in _JOINS and len(node.operands) > tuning.LONG_TURNS
    return is_long and _axis(region, node) is not None


def is_long_sum(node: Node) -> bool:
    """Half floats are left out. Summed turn by turn, they would lose more than in the kernel."""
    is_long = node.op.name == "AddN" and len(node.operands) >= tuning.LONG_TURNS
    return is_long and dict(node.op.attrs)["T"] in (tf.float32, tf.float64)


def _axis(region: Region, node: Node) -> int | None:
    """None if it is computed."""
    position = (_SPLITS | _JOINS)[node.op.name]
    if position is None:
        return dict(node.op.attrs)["axis"]
    index = node.operands[position] - len(region.inputs)
    return region.constants[index].value.item() if 0 <= index < len(region.constants) else None


class Value(NamedTuple):
    """Of the new region. The constants that it gains are counted down from -1 until it is done."""

    number: int
    type: TensorType


class Row(NamedTuple):
    stack: Value
    place: int


class Writer:
    """A number is always one of the old region's."""

    def __init__(self, old: Region) -> None:
        self._old = old
        sources = [*old.inputs, *(constant.type for constant in old.constants)]
        #: What each number has become.
        self.places: dict[int, Value | Row] = {n: Value(n, t) for n, t in enumerate(sources)}
        self._nodes: list[Node] = []
        self._count = self._sources = len(sources)
        self._gained: dict[Literal, int] = {}

    def add(self, op: Op, operands: Sequence[Value]) -> list[Value]:
        self._nodes.append(Node(op, tuple(operand.number for operand in operands)))
        first, self._count = self._count, self._count + len(op.results)
        return list(itertools.starmap(Value, enumerate(op.results, first)))

    def value(self, number: int) -> Value:
        place = self.places[number]
        return self._take(place.stack, place.place) if isinstance(place, Row) else place

    def stack(self, numbers: Sequence[int]) -> tuple[Value, list[int]]:
        """A stack that holds these values of one type, among others, and the row of each."""
        start, stop = len(self._old.inputs), self._sources
        if all(start <= number < stop for number in numbers):
            arrays = [self._old.constants[number - start].value for number in numbers]
            return self._constant(np.stack(arrays)), list(range(len(numbers)))
        places = [self.places[number] for number in numbers]
        wholes = dict.fromkeys(p.stack if isinstance(p, Row) else p for p in places)
        loose, pieces = {p for p in places if isinstance(p, Value)}, []
        starts, rows = {}, 0
        for is_loose, group in itertools.groupby(wholes, loose.__contains__):
            members = list(group)
            for member in members:
                starts[member], rows = rows, rows + (1 if is_loose else member.type.shape[0])
            shape = len(members), *members[0].type.shape
            pieces += [self._op("Pack", members, shape, N=len(members))] if is_loose else members
        stack = pieces[0]
        if len(pieces) > 1:
            operands, shape = [*pieces, self._integers(0)], (rows, *stack.type.shape[1:])
            stack = self._op("ConcatV2", operands, shape, N=len(pieces))
        return stack, [
            starts[p.stack] + p.place if isinstance(p, Row) else starts[p] for p in places
        ]

    def split(self, node: Node, results: range) -> None:
        """A long split makes a stack, and its results are the rows."""
        whole, piece = self.value(node.operands[node.op.name == "Split"]), node.op.results[0]
        axis = _axis(self._old, node)
        assert piece and axis is not None
        axis %= len(whole.type.shape)
        shape = *piece.shape[:axis], len(results), *piece.shape[axis:]
        stack = self._moved(self._reshaped(whole, shape), axis, 0)
        self.places.update((number, Row(stack, row)) for row, number in enumerate(results))

    def join(self, node: Node) -> Value | None:
        """The result of a long join, or None unless its parts are rows of one type."""
        parts = node.operands[:-1] if node.op.name == "ConcatV2" else node.operands
        types, [result], axis = self._old.types(), node.op.results, _axis(self._old, node)
        has_rows = any(isinstance(self.places[number], Row) for number in parts)
        if not (has_rows and result) or axis is None or len({types[n] for n in parts}) > 1:
            return None
        stack, rows = self.stack(parts)
        if rows != list(range(stack.type.shape[0])):
            stack = self._take(stack, rows)
        return self._reshaped(self._moved(stack, 0, axis % len(result.shape)), result.shape)

    def sum(self, terms: Sequence[Value]) -> Value:
        return self._op("AddN", terms, terms[0].type.shape, N=len(terms))

    def region(self) -> Region:
        outputs = [self.value(number).number for number in self._old.outputs]

        def final(number: int) -> int:
            if number < 0:
                return self._sources + ~number
            return number if number < self._sources else number + len(self._gained)

        nodes = tuple(Node(op, tuple(map(final, operands))) for op, operands in self._nodes)
        constants = *self._old.constants, *self._gained
        return Region(self._old.inputs, constants, nodes, tuple(map(final, outputs)))

    def _take(self, stack: Value, rows: int | list[int]) -> Value:
        operands = stack, self._integers(rows), self._integers(0)
        shape = *np.shape(rows), *stack.type.shape[1:]
        types = {"Tparams": stack.type.dtype, "Tindices": tf.int32, "Taxis": tf.int32}
        return self._op("GatherV2", operands, shape, **types)

    def _moved(self, value: Value, source: int, destination: int) -> Value:
        if source == destination:
            return value
        order = [axis for axis in range(len(value.type.shape)) if axis != source]
        order.insert(destination, source)
        shape = tuple(value.type.shape[axis] for axis in order)
        return self._op("Transpose", [value, self._integers(order)], shape)

    def _reshaped(self, value: Value, shape: Shape) -> Value:
        if value.type.shape == shape:
            return value
        return self._op("Reshape", [value, self._integers(shape)], shape)

    def _op(self, name: str, operands: Sequence[Value], shape: Shape, **attrs: Any) -> Value:
        """An op whose one result has the dtype of its first operand."""
        dtype = operands[0].type.dtype
        result = tensor_type(dtype.as_datatype_enum, shape)
        return self.add(Op(name, schema(name).parse({"T": dtype, **attrs}), (result,)), operands)[0]

    def _integers(self, values: int | Sequence[int]) -> Value:
        return self._constant(np.array(values, np.int32))

    def _constant(self, array: np.ndarray) -> Value:
        constant = literal(kernels.constant(array))
        return Value(self._gained.setdefault(constant, ~len(self._gained)), constant.type)
