"""The template of a remembered call, and the way to use one in place of the call's Python."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

from eager_hooks.base import tf_private, tuning
from eager_hooks.base.errors import HostOpError, in_eagers_words
from eager_hooks.core.operands import Operand, as_variable, fresh_tensor, stand_in
from eager_hooks.core.templates import Entry, Event, Template
from eager_hooks.ir.region import Formula, Literal
from eager_hooks.ir.sizes import Sizes
from eager_hooks.memo import results
from eager_hooks.memo.assumptions import Assumptions
from eager_hooks.runtime.additions import KeyFor
from eager_hooks.runtime.threads import Thread

#: What `apply` gives when the call's real Python has to run after all.
BLOCKED = object()


@dataclasses.dataclass(eq=False)
class CallTemplate(Template):
    arity: int
    entries: Sequence[Entry]
    constants: Sequence[Literal | Formula]
    #: The numbers of the tensors and variables in the call's result, and how they are arranged.
    leaves: Sequence[int]
    shape: results.Shape
    #: How many ops the call runs, with those that fold.
    nodes: int
    #: Whether it holds only while no tape is recording, as one with a custom gradient does.
    is_untaped: bool
    assumptions: Assumptions
    #: Whether it shows only that the call is pure, since some of its sizes depend on values.
    is_measured: bool
    #: How many calls its real Python makes inside the libraries, by which the report prices it.
    calls: int

    def __post_init__(self) -> None:
        outputs = [number for number in self.leaves if number >= self.arity]
        super().__init__(self.arity, self.entries, outputs, self.constants)
        #: Whether the call gives just one new tensor.
        self.is_simple = len(outputs) == 1 and self.shape == ("tensor", 0, ())
        self._build = results.builder(self.shape)

    def result(
        self, outputs: Sequence[Operand], operands: Sequence[Operand], sizes: Sizes = ()
    ) -> Any:
        if len(outputs) == len(self.leaves):
            return self._build(outputs)
        rest = iter(outputs)
        return self._build(
            [
                next(rest)
                if n >= self.arity
                else operands[n]
                if n >= 0
                else self._constant(n, sizes)
                for n in self.leaves
            ]
        )

    def _constant(self, number: int, sizes: Sizes) -> Operand:
        return fresh_tensor(self.constants[number].at(sizes))

    def parts(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def does_the_same(self, other: "CallTemplate | None") -> bool:
        parts = "entries", "constants", "leaves", "shape"
        return all(getattr(self, name) == getattr(other, name, None) for name in parts)

    def on(self, positions: Sequence[int]) -> Self:
        """The same for only these of its operands, in this order."""
        new, shift = {old: n for n, old in enumerate(positions)}, len(positions) - self.arity

        def renumbered(numbers: Sequence[int]) -> tuple[int, ...]:
            return tuple([n + shift if n >= self.arity else new.get(n, n) for n in numbers])

        entries = [each._replace(operands=renumbered(each.operands)) for each in self.entries]
        leaves = renumbered(self.leaves)
        return dataclasses.replace(self, arity=len(positions), entries=entries, leaves=leaves)


def apply(
    thread: Thread,
    template: CallTemplate,
    operands: Sequence[Operand],
    key_for: KeyFor | None,
    sizes: Sizes = (),
) -> Any:
    """The call's result, or `BLOCKED`. The caller has the lock, and has admitted the operands."""
    if not template.assumptions.hold() or (template.is_untaped and not thread.tapes_are_idle()):
        return BLOCKED
    size = thread.cursor.node.size + len(template.program)
    outputs: Sequence[Operand] = ()
    try:
        fits = size <= tuning.MAX_OPS_UNDER_A_TAPE and thread.takes_whole_calls()
        if fits and template.entries:
            outputs = thread.add(template, operands, key_for, sizes=sizes)
        elif fits:
            thread.add_folded(template, operands, key_for, sizes)
        elif sizes:
            return BLOCKED
        else:
            outputs = _op_by_op(thread, template, operands)
        thread.count(template.nodes, template.calls)
        if thread.cursor.awaited:
            thread.await_checks()
    except (tf_private.KernelError, HostOpError) as error:
        if not template.written:  # its real Python raises in eager's own words
            return BLOCKED
        is_a_kernels = isinstance(error, tf_private.KernelError)
        raise in_eagers_words(error) if is_a_kernels else error from None
    thread.balance.gain(tuning.SAVED_US * template.nodes)
    return template.result(outputs, operands, sizes)


def _op_by_op(thread: Thread, template: CallTemplate, operands: Sequence[Operand]) -> list[Operand]:
    """For a real tape, a recording or a watcher, which must see each op with its tensors."""
    values: dict[int, Operand] = dict(enumerate(operands))
    uses = [(number, entry) for entry in template.entries for number in entry.operands]
    last_use = {number: entry for number, entry in uses if number not in template.outputs}
    # A constant that several ops take was one tensor in the real call, and so had one slot.
    for number, entry in uses:
        if number < 0 and number not in values:
            constant = template.constants[number].at(())
            is_shared = entry is not last_use[number] or entry.operands.count(number) > 1
            values[number] = stand_in(thread.cursor, constant) if is_shared else constant
    if thread.recording:
        thread.recording.inherit(template.assumptions, is_untaped=template.is_untaped)
    first, is_taping = template.arity, not tf_private.tapes_stopped()
    depth = thread.depth
    try:
        thread.enter_call()
        for entry in template.entries:
            given = [values[number] for number in entry.operands]
            if isinstance(entry.label, Event):
                thread.access(state := as_variable(given[0]))
                tf_private.watcher_variable_accessed(state.holder())
            else:
                made = thread.emit(entry.label, given, is_taped=entry.is_taped and is_taping)
                values.update(enumerate(made, first))
                first += len(made)
            for number in entry.operands:
                if last_use.get(number) is entry:
                    values.pop(number, None)
    finally:
        thread.depth = depth
    return [values[number] for number in template.outputs]
