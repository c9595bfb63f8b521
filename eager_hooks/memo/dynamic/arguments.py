"""A call's arguments as its tracer is given them, with symbols for the numbers that change."""

import collections
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from eager_hooks.core.lazy import EagerTensor, LazyTensor
from eager_hooks.core.operands import Operand, of_real
from eager_hooks.ir.region import Literal, formula, tensor_type
from eager_hooks.ir.sizes import Dim, Size, need, settled
from eager_hooks.memo import results
from eager_hooks.memo.dynamic.tracers import Traced
from eager_hooks.memo.keys import ATTACHED, INTEGERS, Call
from eager_hooks.memo.stand_ins import replace


class SymbolicArguments:
    """Equal numbers get one symbol, so whatever the Python has found equal stays so.

    It must be made inside the sample.
    """

    def __init__(
        self,
        traced: Traced,
        call: Call,
        operands: Sequence[Operand],
        numbers: Sequence[int],
        changing: Sequence[int],
    ) -> None:
        self._traced, arguments = traced, (call.args, call.kwargs)
        hidden = _sizes_out_of_reach(arguments, operands)
        self._symbols: dict[int, Size] = {
            number: traced.sample.new_symbol(number)
            for number in dict.fromkeys(changing)
            if number not in hidden
        }
        need(all(settled(each) < 1 << 31 for each in self._symbols.values()))
        self._replaced = collections.Counter[int]()
        self.args, self.kwargs = _with_numbers(arguments, self._tensor, self._integer)
        dims = sum(len(each._kind.shape) for each in operands if not each._kind.is_variable)
        integers = collections.Counter(numbers[: len(numbers) - dims])
        # An integer in a container that cannot hold a tensor would be taken for dynamic.
        need(all(self._replaced[number] >= integers[number] for number in self._symbols))
        #: What the numbers of a call have to be, for its template to serve it.
        self.pattern = self._dims(numbers)

    def _dims(self, numbers: Sequence[int]) -> tuple[Dim, ...]:
        return tuple([self._symbols.get(number, number) for number in numbers])

    def _integer(self, value: Any) -> Any:
        self._replaced[number := int(value)] += 1
        if number not in self._symbols:
            return value
        dtype = tf.int32 if type(value) is int else tf.as_dtype(value.dtype)
        return self._traced.constant(formula(dtype, (), self._dims([number])))

    def _tensor(self, value: Any) -> Any:
        operand: Any = value if type(value) is LazyTensor else of_real(value)
        if operand is None:
            return value
        type_ = operand._kind
        if type(operand) is not Literal:
            dynamic = tensor_type(type_.give_enum(), self._dims(type_.shape))
            return self._traced.operand(value, dynamic)
        if type_.dtype.is_bool:
            return value
        self._replaced.update(operand.elements)
        elements = self._dims(operand.elements)
        return self._traced.constant(formula(type_.dtype, type_.shape, elements))


def _sizes_out_of_reach(arguments: object, operands: Sequence[Operand]) -> set[int]:
    """Those of the operands that the call finds for itself, such as a layer's variables."""
    given = set()

    def note(tensor: Any) -> Any:
        given.add(tensor._id)
        return tensor

    _with_numbers(arguments, note, lambda number: number)
    return {size for each in operands if each._id not in given for size in each._kind.shape}


def _with_numbers(value: Any, tensor: Callable[[Any], Any], integer: Callable[[Any], Any]) -> Any:
    """`value` with its tensors and integers changed, and the tensors that Keras hangs on those."""

    def change(leaf: Any) -> Any:
        kind = type(leaf)
        if kind in INTEGERS:
            return integer(leaf)
        if kind is slice:
            return slice(change(leaf.start), change(leaf.stop), leaf.step)
        if kind is tf.TensorShape and leaf.is_fully_defined():
            dims = list(map(integer, leaf.as_list()))
            return dims if LazyTensor in map(type, dims) else leaf
        if kind is not LazyTensor and kind is not EagerTensor:
            return leaf
        made, extras = tensor(leaf), results.attached(leaf)
        for name in extras.keys() & ATTACHED if made is leaf or not results.attached(made) else ():
            extra = made if extras[name] is leaf else replace(change, extras[name])
            if made is not leaf:
                made.__dict__[name] = extra
        return made

    return replace(change, value)
