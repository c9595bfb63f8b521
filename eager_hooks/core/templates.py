"""A template: ops on numbered values, in a form that can join a region at any point."""

import itertools
from collections.abc import Sequence
from typing import Literal as OneOf
from typing import NamedTuple

from eager_hooks.ir.interpreter import Instruction
from eager_hooks.ir.region import Formula, Literal, TensorType, tensor_type
from eager_hooks.ir.sizes import Dim, Sizes, Steady, symbol
from eager_hooks.ir.specs import Signature


class Event(NamedTuple):
    """Something that a virtual tape does, which takes its place in a path like an op.

    An `access` is the use of a trainable variable. A `carry` brings in a value that a tape has
    been following in an earlier region.
    """

    kind: OneOf["open", "close", "watch", "access", "carry"]
    #: The type of its one operand, if it has one.
    type: TensorType | None = None

    @property
    def dims(self) -> tuple[Dim, ...]:
        return self.type.shape if self.type and self.type.measure else ()

    def at(self, sizes: Sizes) -> "Event":
        return Event(self.kind, self.type and self.type.at(sizes))


Label = Signature | Event


class Entry(NamedTuple):
    label: Label
    operands: tuple[int, ...]
    #: Whether tapes see it.
    is_taped: bool = False


class Template:
    """One op, one event, or all that a remembered call does.

    Its values are numbered: first the operands, then the results of each entry. Its constants have
    negative numbers, and so count from the end.
    """

    #: If it is dynamic: the types of its operands, and how many symbols it has.
    types: Sequence[TensorType] = ()
    symbols = 0

    def __init__(
        self,
        arity: int,
        entries: Sequence[Entry],
        outputs: Sequence[int],
        constants: Sequence[Literal | Formula] = (),
    ) -> None:
        self.arity, self.entries, self.constants = arity, entries, constants
        #: The results that its caller gets.
        self.outputs = outputs
        #: Its ops, for the interpreter.
        self.program: list[Instruction] = []
        #: The operands that its ops take, those that they write, and those that its events take.
        self.inputs: set[int] = set()
        self.written: set[int] = set()
        self.accessed: set[int] = set()
        first = arity
        for label, numbers, _ in entries:
            if isinstance(label, Event):
                self.accessed.update(numbers)
                continue
            results = range(first, first := first + label.spec.result_count)
            self.program.append(Instruction(label.spec.run, numbers, results))
            self.inputs.update([number for number in numbers if 0 <= number < arity])
            self.written.update([numbers[position] for position in label.written])

    def may_raise(self, label: Label, numbers: Sequence[int]) -> bool:
        """For one of its entries. A check on literals alone held for good when it was recorded."""
        if isinstance(label, Event) or not label.spec.may_raise:
            return False
        checked = [numbers[position] for position in label.spec.checked]
        are_literals = all(n < 0 and type(self.constants[n]) is Literal for n in checked)
        return not (checked and are_literals and not label.dims)

    @staticmethod
    def of_op(signature: Signature, *, is_taped: bool) -> "Template":
        arity = len(signature.kinds)
        results = range(arity, arity + signature.spec.result_count)
        return Template(arity, [Entry(signature, tuple(range(arity)), is_taped)], results)

    @staticmethod
    def of_event(event: Event) -> "Template":
        operands = (0,) if event.type else ()
        return Template(len(operands), [Entry(event, operands)], ())

    @staticmethod
    def of_dynamic_event(event: Event, steady: Steady) -> "Template":
        """Each dimension of the event's tensor that is not steady is a symbol."""
        assert event.type
        symbols = map(symbol, itertools.count())
        shape = tuple([next(symbols) if dim is None else dim for dim in steady])
        type_ = tensor_type(event.type.give_enum(), shape)
        template = Template.of_event(Event(event.kind, type_))
        template.types, template.symbols = [type_], steady.count(None)
        return template
