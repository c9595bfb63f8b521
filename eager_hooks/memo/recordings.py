"""Watches a call run for real, and makes a template of it if it did nothing but ops."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from eager_hooks.base import tuning
from eager_hooks.base.mishaps import survive
from eager_hooks.core.lazy import EagerTensor, LazyTensor, Moment
from eager_hooks.core.operands import Operand
from eager_hooks.core.templates import Entry, Label
from eager_hooks.ir.region import Formula, Literal, literal
from eager_hooks.memo import results
from eager_hooks.memo.assumptions import Assumptions
from eager_hooks.memo.keys import Call
from eager_hooks.memo.observers import Observer
from eager_hooks.memo.results import Unbuildable
from eager_hooks.memo.stand_ins import StandIns
from eager_hooks.memo.templates import CallTemplate
from eager_hooks.runtime.threads import Thread

_NO_OPERAND = 1 << 60


class Recording:
    """A call that is running for real, watched for anything but ops on its operands."""

    def __init__(
        self, thread: Thread, function: Callable[..., Any], operands: Sequence[Operand]
    ) -> None:
        self.function = function
        self.observer = Observer(thread)
        self._is_pure, self._is_measured = True, False
        self._is_untaped, self._began_idle = False, thread.tapes_are_idle()
        self._arity = self._count = len(operands)
        self._numbers = {operand._id: n for n, operand in reversed(list(enumerate(operands)))}
        self._entries: list[Entry] = []
        self._constants: list[Literal | Formula] = []
        #: How many entries came before its first effect in Python, if it has had one.
        self._before_effect: int | None = None
        self._start = Moment()
        self.nodes = self.calls_saved = 0

    def rule_out(self) -> None:
        self._is_pure = False
        self.observer.stop()

    def speak_to_tapes(self) -> None:
        """Notes that the call deals with tapes itself, which has no effect while there are none."""
        self._is_untaped = True
        self._is_pure &= self._began_idle

    def note_effect(self) -> None:
        """Notes an effect in Python, which the adapter repeats once a template has been applied."""
        if self._before_effect is None:
            self._before_effect = len(self._entries)

    def made(self, tensors: Sequence[tf.Tensor]) -> bool:
        """Whether these are all real tensors that the call has made from its plain arguments."""
        return all(type(x) is EagerTensor and self._start.precedes(x) for x in tensors)

    def add(
        self, label: Label, operands: Sequence[Operand], made: Sequence[LazyTensor], is_taped: bool
    ) -> None:
        self._append(Entry(label, tuple(map(self._number, operands)), is_taped), made)

    def add_measured(self, made: Sequence[LazyTensor]) -> None:
        """Notes results whose sizes depend on values. Only a dynamic template can have those."""
        self._is_measured = True
        self._numbers.update((result._id, _NO_OPERAND) for result in made)

    def _append(self, entry: Entry, made: Sequence[LazyTensor]) -> None:
        self._entries.append(entry)
        for result in made:
            self._numbers[result._id] = self._count
            self._count += 1

    def inherit(self, assumptions: Assumptions, *, is_untaped: bool) -> None:
        """Notes a template that is about to add its ops, in place of a call inside this one."""
        self.observer.inherited.add(assumptions)
        if is_untaped:
            self.speak_to_tapes()

    def _number(self, operand: Operand) -> int:
        number = self._numbers.get(operand._id)
        if number is not None:
            return number
        number = -1 - len(self._constants)
        if not isinstance(operand, Literal):
            # A template that runs inside this call holds some constants in lazy tensors.
            is_constant = type(operand) is EagerTensor or operand._literal
            is_small = operand._kind.bytes <= tuning.TEMPLATE_CONSTANT_BYTES
            if not (is_constant and is_small and self._start.precedes(operand)):
                self.rule_out()  # it came from somewhere that the key does not cover
                return 0
            self._numbers[operand._id] = number
            operand = operand._literal or literal(operand)
        self._constants.append(operand)
        return number

    def template(self, result: object) -> CallTemplate | None:
        try:
            shape, operands = results.take_apart(result, self._start)
        except Unbuildable:
            return None
        leaves = tuple(map(self._number, operands))
        # With no op, it is there for some effect, unless it gives an operand back as a cast may.
        gives_back = bool(leaves) and min(leaves) >= 0
        assumptions = self._is_pure and (self.nodes or gives_back) and self.observer.assumptions()
        if not assumptions:
            return None
        constants = self._constants[::-1]
        entries, is_untaped = self._entries, self._is_untaped
        template = CallTemplate(
            self._arity,
            entries,
            constants,
            leaves,
            shape,
            self.nodes,
            is_untaped,
            assumptions,
            self._is_measured,
            self.observer.calls + self.calls_saved,
        )
        return None if self._could_lose_its_effect(template) else template

    def _could_lose_its_effect(self, template: CallTemplate) -> bool:
        """When a template raises, its real Python runs instead, unless it may have written."""
        later = () if self._before_effect is None else self._entries[self._before_effect :]
        may_raise = (template.may_raise(label, numbers) for label, numbers, _ in later)
        return bool(template.written) and any(may_raise)


def record(
    thread: Thread, call: Call, operands: Sequence[Operand]
) -> tuple[Any, CallTemplate | None]:
    """Runs the call once, and gives its result and, if it did nothing but ops, its template."""
    strict = thread.cursor.trie.strict
    try:
        stand_ins = StandIns(thread.cursor, call, operands)
        recording = Recording(thread, call.function, operands)
    except Exception as error:
        survive(error, strict=strict)
        recording = None
    if recording is None:
        return call.run(), None
    try:
        thread.recording = recording
        thread.cursor.shut()
        with recording.observer:
            result = call.function(*stand_ins.args, **stand_ins.kwargs)
    finally:
        thread.recording = None
        if stand_ins.pass_on_changes():
            recording.rule_out()
    try:
        result = stand_ins.restore(result)
        return result, recording.template(result)
    except Exception as error:
        survive(error, strict=strict)
        return result, None
