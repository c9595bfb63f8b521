"""A template whose sizes are symbols, and the numbers by which a call gives them values."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, Self

import tensorflow as tf

from eager_hooks.base import tf_private
from eager_hooks.core.lazy import LazyTensor
from eager_hooks.core.operands import Operand
from eager_hooks.ir.interpreter import Instruction, interpret
from eager_hooks.ir.region import Formula, Literal, TensorType, type_of
from eager_hooks.ir.sizes import Dim, Sizes, evaluator, symbol
from eager_hooks.memo.keys import BOUNDS, INTEGERS
from eager_hooks.memo.templates import CallTemplate
from eager_hooks.runtime.threads import Thread

_SKELETON = object()


def split(
    items: Iterable[Any], operands: Sequence[Operand]
) -> tuple[tuple[object, ...], tuple[int, ...]]:
    """A key's *skeleton*, and the numbers that it lacks: its integers, then its tensors' sizes.

    This is on the hot path of a dynamic call.
    """
    skeleton, numbers, integers = [_SKELETON], [], 0
    for item in items:
        kind = type(item)
        if integers:
            integers -= 1
            if kind is int:
                numbers.append(item)
                item = int
        elif kind is type and item in INTEGERS:
            integers = 1
        elif item is BOUNDS:
            integers = 2
        elif kind is TensorType:
            item = item.outline
        elif kind is Literal and not item.type.dtype.is_bool:
            numbers += item.elements
            item = item.type
        skeleton.append(item)
    for operand in operands:
        if not operand._kind.is_variable:
            numbers += operand._kind.shape
    return tuple(skeleton), tuple(numbers)


class Pattern:
    """What a call's numbers have to be. Its symbols come first among the template's."""

    def __init__(self, numbers: Sequence[Dim]) -> None:
        count = len({number for number in numbers if not isinstance(number, int)})
        self._pick = evaluator(symbol(numbers.index(symbol(n))) for n in range(count))
        self._expected = evaluator(numbers)

    def match(self, numbers: tuple[int, ...]) -> tuple[int, ...] | None:
        sizes = self._pick(numbers)
        return sizes if self._expected(sizes) == numbers else None


class Prelude(NamedTuple):
    """The ops whose results' sizes depend on values, with those that lead to them.

    They run first, on kernels. Their results are the template's last operands, and the length of
    each is one more symbol.
    """

    program: list[Instruction]
    #: The operands and the constants that it takes, and the numbers of those results.
    inputs: list[int]
    constants: dict[int, Literal | Formula]
    results: list[int]

    def run(self, value_of: Callable[[int], tf.Tensor], sizes: Sizes) -> list[tf.Tensor]:
        values: dict[Hashable, tf.Tensor] = {n: value_of(n) for n in self.inputs}
        values.update((n, constant.at(sizes).tensor) for n, constant in self.constants.items())
        interpret(self.program, values)
        return [values[number] for number in self.results]


@dataclasses.dataclass(eq=False)
class DynamicTemplate(CallTemplate):
    pattern: Pattern = dataclasses.field(kw_only=True)
    #: Whether its rules, and the Python that was traced, would decide as they did for the sample.
    holds: Callable[[Sizes], bool] = dataclasses.field(kw_only=True)
    prelude: Prelude | None = dataclasses.field(kw_only=True)
    types: Sequence[TensorType] = dataclasses.field(kw_only=True)
    symbols: int = dataclasses.field(kw_only=True)

    def sizes_for(self, numbers: tuple[int, ...]) -> tuple[int, ...] | None:
        """The values of its symbols, if it serves these numbers. It must have no prelude."""
        sizes = self.pattern.match(numbers)
        return sizes if sizes is not None and self.holds(sizes) else None

    def on(self, positions: Sequence[int]) -> Self:
        kept = super().on(positions)
        kept.types = [self.types[position] for position in positions]
        return kept


def bind(
    thread: Thread, template: DynamicTemplate, operands: Sequence[Operand], numbers: tuple[int, ...]
) -> tuple[Sequence[Operand], tuple[int, ...]] | None:
    """All of the template's operands and the values of its symbols, if it serves the call."""
    sizes = template.pattern.match(numbers)
    if sizes is None:
        return None
    if template.prelude:
        try:
            found = template.prelude.run(lambda n: thread.peek(operands[n]), sizes)
        except (tf_private.KernelError, ArithmeticError):  # the real Python will raise it
            return None
        sizes += tuple([len(tensor) for tensor in found])
        operands = [*operands, *(measured(thread, tensor) for tensor in found)]
    return (operands, sizes) if template.holds(sizes) else None


def measured(thread: Thread, tensor: tf.Tensor) -> LazyTensor:
    """A lazy tensor for a result whose size depends on values. A small real one would be taken
    for a shape, and so be keyed by its value."""
    lazy = thread.cursor.tensor(type_of(tensor))
    lazy._real = tensor
    return lazy
