"""The table of size rules, and what they share."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from eager_hooks.ir.region import Formula, Literal, TensorType
from eager_hooks.ir.sizes import Dim, Untraceable, equal, need, same

Attrs = Mapping[str, Any]
Shape = tuple[Dim, ...]
#: None stands for a result that is only a placeholder, whose shape is up to the kernel.
Rule = Callable[..., Shape | Sequence[Shape | None]]
R = TypeVar("R", bound=Rule)

RULES: dict[str, Rule] = {}


class Operand:
    def __init__(self, kind: TensorType | Literal | Formula) -> None:
        self._kind = kind
        self.shape: Shape = kind.shape if isinstance(kind, TensorType) else kind.type.shape

    @property
    def values(self) -> tuple[Any, ...]:
        """All of its elements, if it is a constant or shape arithmetic."""
        if isinstance(self._kind, TensorType):
            raise Untraceable("the shape of a result depends on a computed value")
        return self._kind.elements

    @property
    def value(self) -> Any:
        [value] = self.values
        return value


def rule(names: str) -> Callable[[R], R]:
    def register(function: R) -> R:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return register


def shapes_of_results(
    name: str, attrs: Attrs, kinds: Sequence[TensorType | Literal | Formula], seen: Sequence[Shape]
) -> list[Shape]:
    """`seen` is what the kernel has given for the sample."""
    if name not in RULES:
        raise Untraceable(f"{name} has no size rule")
    found: Any = RULES[name](attrs, *map(Operand, kinds))
    pairs = zip(found if isinstance(found, list) else [found], seen, strict=True)
    return [given if shape is None else shape for shape, given in pairs]


def fix(*operands: Operand) -> None:
    """Has these operands keep the shapes that they have in the sample."""
    for operand in operands:
        common(operand.shape, tuple(map(int, operand.shape)))


def common(*shapes: Shape) -> Shape:
    """The shape that all of these have to be."""
    need(len(set(map(len, shapes))) == 1)
    return tuple(itertools.starmap(same, zip(*shapes, strict=True)))


def broadcast(*shapes: Shape) -> Shape:
    columns = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(same(*[d for d in dims if not equal(d, 1)] or [1]) for dims in columns)[::-1]


def replaced(shape: Shape, axis: int, *dims: Dim) -> Shape:
    """The shape with any number of dimensions in place of one."""
    axis = range(len(shape))[axis]
    return *shape[:axis], *dims, *shape[axis + 1 :]


def inserted(shape: Shape, axis: int, dim: Dim) -> Shape:
    axis = range(len(shape) + 1)[axis]
    return *shape[:axis], dim, *shape[axis:]
