"""Makes a dynamic template by running a call's Python on tensors whose dynamic sizes are unknown.

The Python cannot branch on a size that it does not see, and libraries are written to do without
one, as in a graph. The ops go to no region. They run on the values of one real call, its *sample*,
which checks each size rule against the kernel, and the results against those of the real Python.
"""

import dataclasses
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from eager_hooks.base import tf_private
from eager_hooks.base.patching import Handler, Stock, divert, wrap
from eager_hooks.core.lazy import LazyTensor
from eager_hooks.core.operands import Operand, fresh_tensor
from eager_hooks.core.templates import Entry, Event, Label
from eager_hooks.ir import folding, shape_arithmetic, size_rules
from eager_hooks.ir.interpreter import Instruction
from eager_hooks.ir.region import Formula, Literal, TensorType, tensor_type, type_of
from eager_hooks.ir.sizes import Dim, Sample, Untraceable, need, settled
from eager_hooks.ir.specs import OpSpec, Signature
from eager_hooks.memo.dynamic.templates import DynamicTemplate, Pattern, Prelude
from eager_hooks.memo.dynamic.witnesses import Witness
from eager_hooks.memo.recordings import Recording
from eager_hooks.memo.templates import CallTemplate
from eager_hooks.runtime.process import current
from eager_hooks.runtime.threads import Thread


def install() -> None:
    """These take short cuts in eager that need every size. Under a tracer they do as in a graph."""
    wrap(tf_private.array_ops, "size_internal", _size)
    divert(tf_private.constant_value, _constant_value)


def _size(stock: Stock, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    if type(tensor) is LazyTensor and tensor._kind.measure:
        return tf.raw_ops.Size(input=tensor, out_type=kwargs.get("out_type") or tf.int32)
    return stock(tensor, *args, **kwargs)


def _constant_value(stock: Stock) -> Handler:
    return lambda args, kwargs: None if is_unknown(args[0]) else stock(*args, **kwargs)


def is_unknown(tensor: object) -> bool:
    """Whether a library that asks for the tensor's value is to do without it."""
    return type(tensor) is LazyTensor and (tensor._is_unknown or bool(current.thread.tracer))


class Traced:
    """Makes the tensors that a traced call is given."""

    def __init__(self, thread: Thread, sample: Sample) -> None:
        self.thread, self.sample = thread, sample
        #: The stand-ins for operands, by the ids that they share with them.
        self.operands: dict[int | None, LazyTensor] = {}
        self.formulas: dict[int | None, Formula] = {}

    def operand(self, value: Any, type_: TensorType) -> LazyTensor:
        if value._id not in self.operands:
            shape = tuple(map(settled, type_.shape))
            made = self.thread.cursor.tensor(tensor_type(type_.give_enum(), shape), value._id)
            self.operands[value._id] = made
        return self.operands[value._id]

    def constant(self, value: Literal | Formula) -> tf.Tensor:
        if isinstance(value, Literal):
            return fresh_tensor(value)
        tensor = self.thread.cursor.tensor(value.type)
        self.formulas[tensor._id] = value
        return tensor


class Tracer(Recording):
    def __init__(
        self,
        traced: Traced,
        function: Callable[..., Any],
        operands: Sequence[Operand],
        real: Witness,
    ) -> None:
        super().__init__(traced.thread, function, operands)
        self._traced, self._sample, self._real = traced, traced.sample, real
        self._types = [traced.operands.get(each._id, each)._kind for each in operands]
        self._given = real.operands()
        #: A result's value lasts only as long as its lazy tensor, or a trace would hold them all.
        self._values = weakref.WeakValueDictionary(self._given)
        self._formulas: dict[Formula, int] = {}
        #: The results whose sizes depend on values, and how many symbols came before theirs.
        self._measured: list[int] = []
        self._given_symbols = len(self._sample.values)

    def rule_out(self) -> None:
        """The call has had its effects once, so it stops before anything but an op has another."""
        super().rule_out()
        raise Untraceable("it does more than ops")

    def _number(self, operand: Operand) -> int:
        value = self._traced.formulas.get(operand._id)
        if value is None:
            return super()._number(operand)
        if value not in self._formulas:
            self._constants.append(value)
            self._formulas[value] = -len(self._constants)
        return self._formulas[value]

    def _kind(self, operand: Operand) -> Any:
        if type(operand) is Literal:
            return operand
        return self._traced.formulas.get(operand._id) or operand._kind

    def takes(self, given: Sequence[Operand]) -> bool:
        """Whether an op or a call is dynamic. Any other goes the way that it would in a region."""
        kinds = map(self._kind, given)
        return any(type(k) is Formula or (type(k) is TensorType and k.measure) for k in kinds)

    def add_op(self, spec: OpSpec, given: Sequence[Operand]) -> list[Any]:
        return self.observer.unseen(self._add_op, spec, given)

    def _add_op(self, spec: OpSpec, given: Sequence[Operand]) -> list[Any]:
        kinds, values = list(map(self._kind, given)), None
        if spec.name in folding.SHAPE_OPS:
            values = shape_arithmetic.of_shapes(spec, [each._kind for each in given])
        elif TensorType not in map(type, kinds):
            values = shape_arithmetic.of_values(spec, kinds, self._sample.values)
        if values is not None:
            return list(map(self._traced.constant, values))
        if spec.name in ("OnesLike", "ZerosLike") and self._is_only_a_shape(given[0]):
            fill = tf.ones if spec.name == "OnesLike" else tf.zeros
            return [fill(tf.shape(given[0]), given[0]._kind.dtype)]
        numbers = tuple(map(self._number, given))
        need(spec.kernel is None and TensorType not in [type(kinds[n]) for n in spec.static])
        results = self._run(spec, numbers)
        if spec.has_sizes_by_values:
            self._measured += range(self._count, self._count + len(results))
            shapes = [(self._sample.new_symbol(len(x)), *x.shape[1:]) for x in results]
        else:
            seen = [result._shape_tuple() for result in results]
            shapes = size_rules.shapes_of_results(spec.name, spec.by_name, kinds, seen)
        pairs = zip(results, shapes, strict=True)
        types = tuple(tensor_type(x._datatype_enum(), tuple(map(settled, s))) for x, s in pairs)
        fixed = {*spec.static, *spec.bounds}
        if not spec.is_lowered:  # any such constant may be a size, which its guard then needs
            fixed.update(n for n, x in enumerate(given) if folding.is_shape_like(x._kind))
        kinds = [
            k.type if type(k) is Literal and n not in fixed else k for n, k in enumerate(kinds)
        ]
        return self._enter(Signature.by_rule(spec, tuple(kinds), types), numbers, results)

    def _is_only_a_shape(self, operand: Operand) -> bool:
        """A tape keeps no value for the zeros that stand in for a missing gradient."""
        return (
            operand._id in self._traced.operands
            and self._numbers.get(operand._id) not in self._values
        )

    def emit(self, signature: Signature, operands: Sequence[Operand]) -> list[LazyTensor]:
        """For an op that has no dynamic size."""
        numbers = tuple(map(self._number, operands))
        results = self.observer.unseen(self._run, signature.spec, numbers)
        signature.learn(results)
        return self._enter(signature, numbers, results)

    def _run(self, spec: OpSpec, numbers: Sequence[int]) -> list[tf.Tensor]:
        return spec.run(list(map(self._value, numbers)))

    def _value(self, number: int) -> tf.Tensor:
        if number < 0:
            return self._constants[-1 - number].at(self._sample.values).tensor
        return self._values[number]

    def _enter(
        self, signature: Signature, numbers: tuple[int, ...], results: list[tf.Tensor]
    ) -> list[LazyTensor]:
        predicted = [type_.at(self._sample.values) for type_ in signature.results]
        need(predicted == list(map(type_of, results)))
        self._values.update(enumerate(results, self._count))
        self._types += signature.results
        made = list(map(self._traced.thread.cursor.tensor, signature.results))
        for tensor, value in zip(made, results, strict=True):
            tensor._sample = value
        self._append(Entry(signature, numbers, not tf_private.tapes_stopped()), made)
        return made

    def trace(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], numbers: Sequence[Dim]
    ) -> DynamicTemplate:
        """`numbers` is what the numbers of a call have to be, in terms of the sample's symbols."""
        thread = self._traced.thread
        tf_private.context().zeros_cache().flush()
        try:
            thread.recording = thread.tracer = self
            thread.cursor.shut()
            with self.observer:
                result = self.function(*args, **kwargs)
            assert self._real.template
            self.nodes = self._real.template.nodes
            plain = self.template(result)
        finally:
            thread.recording = thread.tracer = None
        if plain is None or not self._real.agrees(plain, self._value):
            raise Untraceable("it does something else where sizes are unknown")
        plain = _with_static_ops(plain, self._real.template)
        plain.calls = self._real.template.calls  # eager takes other paths than a trace does
        prelude = self._prelude(plain) if self._measured else None
        order = [*range(plain.arity), *self._measured]
        return DynamicTemplate(
            **_with_operands(plain, order).parts(),
            pattern=Pattern(numbers),
            holds=self._sample.conditions(),
            prelude=prelude,
            types=[self._types[number] for number in order],
            symbols=len(self._sample.values),
        )

    def _prelude(self, template: CallTemplate) -> Prelude:
        needed: set[Any] = set(self._measured)
        program: list[Instruction] = []
        for instruction in reversed(template.program):
            if needed.intersection(instruction.results):
                needed.update(instruction.operands)
                program.insert(0, instruction)
        inputs = sorted(number for number in needed if 0 <= number < template.arity)
        need(not any(self._types[number].is_variable for number in inputs))
        constants = {number: template.constants[number] for number in needed if number < 0}
        for constant in constants.values():  # one that needs a measured size raises `IndexError`
            constant.at(self._sample.values[: self._given_symbols])
        return Prelude(program, inputs, constants, self._measured)


def _with_static_ops(template: CallTemplate, real: CallTemplate) -> CallTemplate:
    """If only indices change, as in `x[i]`, the ops are those of the real call, and need no path
    of their own. The formulas are then constants that differ from one call to the next."""

    def outlines(entries: Sequence[Entry]) -> list[object]:
        return [
            (op.spec, op.types, op.results, [op.kinds[n] for n in op.spec.static])
            if isinstance(op, Signature)
            else op
            for op, _, _ in entries
        ]

    is_alike = outlines(template.entries) == outlines(real.entries)
    # The real call may have folded more, as it does with the bits of a seed.
    labels = [x.label for x in real.entries] if is_alike else list(map(_static, template.entries))
    if any(label.dims for label in labels):
        return template
    pairs = zip(template.entries, labels, strict=True)
    return dataclasses.replace(template, entries=[a._replace(label=b) for a, b in pairs])


def _static(entry: Entry) -> Label:
    """Its label, without the formulas that are mere values to it."""
    op = entry.label
    if isinstance(op, Event) or op.spec.bounds or not op.spec.is_lowered:
        return op
    kinds = [k if n in op.spec.static else op.types[n] for n, k in enumerate(op.kinds)]
    return Signature.by_rule(op.spec, tuple(kinds), op.results)


def _with_operands(template: CallTemplate, order: Sequence[int]) -> CallTemplate:
    """The template without the ops whose results are among `order`, which become its operands."""
    if len(order) == template.arity:
        return template
    new, entries, first = {old: n for n, old in enumerate(order)}, [], template.arity
    for entry in template.entries:
        count = 0 if isinstance(entry.label, Event) else len(entry.label.results)
        if not (count and first in order):
            entries.append(entry._replace(operands=tuple(new.get(n, n) for n in entry.operands)))
            new.update({first + n: len(new) + n for n in range(count)})
        first += count
    leaves = [new.get(number, number) for number in template.leaves]
    return dataclasses.replace(template, arity=len(order), entries=entries, leaves=leaves)
