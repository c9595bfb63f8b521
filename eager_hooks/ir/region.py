"""`Region`, the one intermediate form: a straight line of TensorFlow ops on numbered values."""

import functools
import itertools
import math
import textwrap
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
import tensorflow as tf

from eager_hooks.base import tf_private
from eager_hooks.ir.sizes import Dim, Size, Sizes, evaluator

#: Only the types in a dynamic template or path have a `Size` in place of an integer.
Shape = tuple[Any, ...]
#: For each dimension, the axes of a mesh that it is split over.
Layout = tuple[tuple[str, ...], ...]
Attrs = tuple[tuple[str, Any], ...]

#: Ops that take a variable and leave it as it was. Any other op writes those it takes.
READERS = frozenset(
    {"ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VarIsInitializedOp", "VariableShape"}
)
#: The attribute of an op that holds functions which lists the operands that those write.
WRITES = "_writes"


def writes(name: str, attrs: Attrs, position: int) -> bool:
    """Whether an op writes the variable that it takes at `position`."""
    return name not in READERS and position in dict(attrs).get(WRITES, (position,))


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class TensorType:
    """The dtype and shape of a tensor, or of a variable's value. Made only by `tensor_type`."""

    dtype: tf.DType
    shape: Shape
    is_variable: bool
    tensor_shape: tf.TensorShape
    layout: Layout | None  # of a variable that the user has laid out
    size: int = field(init=False)
    bytes: int = field(init=False)
    #: What lazy tensors of this type have for methods.
    give_enum: Callable[[], int] = field(init=False)
    give_shape: Callable[[], Shape] = field(init=False)
    #: What a key holds of it when sizes are left out.
    outline: object = field(init=False)
    #: Gives its shape for the values of the symbols. None unless it is dynamic.
    measure: Callable[[Sizes], Shape] | None = field(init=False)

    def __post_init__(self) -> None:
        derive = functools.partial(object.__setattr__, self)
        derive("size", math.prod(self.shape))
        derive("bytes", self.size * self.dtype.size)
        derive("give_enum", itertools.repeat(self.dtype.as_datatype_enum).__next__)
        derive("give_shape", itertools.repeat(_known(self.shape)).__next__)
        derive(
            "outline", self if self.is_variable else f"{self.dtype._type_enum}:{len(self.shape)}"
        )
        derive("measure", evaluator(self.shape) if Size in map(type, self.shape) else None)

    def at(self, sizes: Sizes) -> "TensorType":
        return tensor_type(self.give_enum(), self.measure(sizes)) if self.measure else self

    def __repr__(self) -> str:
        layout = f"@{list(map(list, self.layout))}" if self.layout else ""
        return f"{'&' * self.is_variable}{self.dtype.name}{list(self.shape)}{layout}"


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class Literal:
    """A constant tensor, known by its value. Made only by `literal`."""

    type: TensorType
    value: np.ndarray
    tensor: tf.Tensor

    # As an operand, it has the attributes that we give to tensors, but no identity.
    _id: ClassVar[None] = None

    @property
    def _kind(self) -> TensorType:
        return self.type

    @property
    def _literal(self) -> "Literal":
        return self

    _key = _literal

    @property
    def elements(self) -> tuple[Any, ...]:
        return tuple(self.value.ravel().tolist())

    def at(self, sizes: Sizes) -> "Literal":
        return self

    def __repr__(self) -> str:
        return f"{self.type}({self.value.tobytes().hex()})"


@dataclass(frozen=True)
class Formula:
    """A small tensor of integers that dynamic sizes decide. Made only by `formula`."""

    type: TensorType
    elements: tuple[Dim, ...]

    _id: ClassVar[None] = None

    @functools.cached_property
    def _evaluate(self) -> Callable[[Sizes], tuple[Dim, ...]]:
        return evaluator(self.elements)

    def at(self, sizes: Sizes) -> Any:
        """A literal, unless the symbols are only being renamed."""
        return formula(self.type.dtype, self.type.shape, self._evaluate(sizes))


@dataclass(frozen=True, slots=True)
class Op:
    """An op with every attribute set. A result's type is None where only lowering can tell."""

    name: str
    attrs: Attrs
    results: tuple[TensorType | None, ...]
    #: The signs of the attributes that are floats, since `0.0 == -0.0` and the op may tell.
    _signs: tuple[float, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        values = (x for _, v in self.attrs for x in (v if type(v) is tuple else (v,)))
        signs = tuple(math.copysign(1, value) for value in values if type(value) is float)
        object.__setattr__(self, "_signs", signs)


class Node(NamedTuple):
    op: Op
    operands: tuple[int, ...]


@dataclass(frozen=True)
class Region:
    """Values are numbered in order: the inputs, the constants, then the results of each node."""

    inputs: tuple[TensorType, ...]
    constants: tuple[Literal, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]

    def numbered(self) -> Iterator[tuple[Node, range]]:
        """Each node with the numbers of its results."""
        first = len(self.inputs) + len(self.constants)
        for node in self.nodes:
            yield node, range(first, first := first + len(node.op.results))

    def types(self) -> list[TensorType | None]:
        """The type of each value, by its number."""
        results = (type_ for node in self.nodes for type_ in node.op.results)
        return [*self.inputs, *(constant.type for constant in self.constants), *results]

    def written_by(self, node: Node) -> list[int]:
        """The variables, among the inputs, that `node` writes."""
        return [
            number
            for position, number in enumerate(node.operands)
            if number < len(self.inputs)
            and self.inputs[number].is_variable
            and writes(node.op.name, node.op.attrs, position)
        ]

    @property
    def written(self) -> tuple[int, ...]:
        """The variables, among the inputs, that any node writes."""
        return tuple(sorted({number for node in self.nodes for number in self.written_by(node)}))

    def ops(self) -> Iterator[Op]:
        """Every op, with those in the functions that ops hold."""
        for node in self.nodes:
            yield node.op
            for function in Function.among(node.op.attrs):
                yield from function.region.ops()

    def used_inputs(self) -> set[int]:
        used = {number for node in self.nodes for number in node.operands}.union(self.outputs)
        return used.intersection(range(len(self.inputs)))

    def pruned(
        self, outputs: Sequence[int], keep: Callable[[Node], Any] = lambda node: False
    ) -> "Region":
        """The region with these outputs, and only the nodes that they or those to `keep` need."""
        needed, kept = set(outputs), []
        for node, results in reversed(list(self.numbered())):
            if needed.intersection(results) or keep(node):
                needed.update(node.operands)
                kept.append((node, results))
        kept.reverse()
        sources = range(len(self.inputs) + len(self.constants))
        order = [*sources, *(number for _, results in kept for number in results)]
        new = {old: number for number, old in enumerate(order)}
        nodes = tuple(Node(node.op, tuple(new[n] for n in node.operands)) for node, _ in kept)
        return Region(self.inputs, self.constants, nodes, tuple(new[n] for n in outputs))

    def __str__(self) -> str:
        lines = [f"%{n} = input {type_}" for n, type_ in enumerate(self.inputs)]
        for n, constant in enumerate(self.constants, len(self.inputs)):
            lines.append(f"%{n} = constant {constant}")
        for (op, operands), results in self.numbered():
            arguments = [f"%{n}" for n in operands] + [f"{k}={v!r}" for k, v in op.attrs]
            targets = ", ".join(f"%{n}" for n in results) or "_"
            lines.append(f"{targets} = {op.name}({', '.join(arguments)}) -> {list(op.results)}")
        return "\n".join([*lines, "return " + ", ".join(f"%{n}" for n in self.outputs)])


@dataclass(frozen=True)
class Function:
    """A region as an op's attribute: a branch, the body of a loop, or what a call runs.

    Its inputs take their shapes from the op's operands. Their own types give only the dtypes.
    """

    region: Region
    #: For the function of an eager call: what runs it on TensorFlow, from tensors to tensors.
    kernel: Callable[..., Any] | None = field(default=None, compare=False)

    @staticmethod
    def among(attrs: Iterable[tuple[str, Any]]) -> Iterator["Function"]:
        for _, value in attrs:
            items = value if type(value) is tuple else (value,)
            yield from (item for item in items if type(item) is Function)

    @functools.cached_property
    def _text(self) -> str:
        return "{\n" + textwrap.indent(str(self.region), "  ") + "\n}"

    def __repr__(self) -> str:
        return self._text

    def __hash__(self) -> int:
        return hash(self._text)


# Types and literals are interned, so that the keys of the hot path compare by identity.
_types: weakref.WeakValueDictionary[tuple[int, Shape, bool, Layout | None], TensorType]
_types = weakref.WeakValueDictionary()
_literals: weakref.WeakValueDictionary[tuple[TensorType, bytes], Literal]
_literals = weakref.WeakValueDictionary()


# Where sizes change, each type would otherwise die with its step.
@functools.lru_cache(maxsize=4096)
def tensor_type(
    dtype_enum: int, shape: Shape, is_variable: bool = False, layout: Layout | None = None
) -> TensorType:
    key = dtype_enum, shape, is_variable, layout
    if (found := _types.get(key)) is None:
        dtype, known = tf.as_dtype(dtype_enum), tf.TensorShape(_known(shape))
        found = _types.setdefault(key, TensorType(dtype, shape, is_variable, known, layout))
    return found


def _known(shape: Shape) -> Shape:
    """Libraries see a dynamic size as they do an unknown one in a graph."""
    return tuple([None if type(dim) is Size else dim for dim in shape])


def type_of(tensor: tf.Tensor) -> TensorType:
    return tensor_type(tensor._datatype_enum(), tensor._shape_tuple())


def literal(tensor: tf.Tensor) -> Literal:
    """The literal with the value of a real, numeric tensor."""
    value = np.asarray(tensor._numpy())
    type_ = tensor_type(tensor._datatype_enum(), value.shape)
    key = type_, value.tobytes()
    # A copy, since a literal that kept the tensor which remembers it would never be freed.
    return _literals.get(key) or _literals.setdefault(
        key, Literal(type_, value, tensor._copy_to_device(tensor.backing_device))
    )


@functools.lru_cache(maxsize=4096)
def formula(dtype: tf.DType, shape: Shape, elements: tuple[Dim, ...]) -> Literal | Formula:
    if Size in map(type, elements):
        return Formula(tensor_type(dtype.as_datatype_enum, shape), elements)
    value = np.array(elements, dtype.as_numpy_dtype).reshape(shape)
    return literal(tf_private.EagerTensor(value, "", None))
