"""Watches a call run for real, and makes a template of it if it did nothing but ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import tensorflow as tf

from eager_hooks import tf_private
from eager_hooks.entries import tapes
from eager_hooks.ledger import counts
from eager_hooks.region import Literal, literal
from eager_hooks.remembered import results
from eager_hooks.remembered.results import Unbuildable
from eager_hooks.remembered.templates import Template, TemplateStep
from eager_hooks.values.lazy import EagerTensor, LazyTensor
from eager_hooks.values.operands import Operand, of_real

if TYPE_CHECKING:
    from eager_hooks.tracing.recorder import Recorder
    from eager_hooks.tracing.signatures import Signature

_MAX_CONSTANT_BYTES = 1 << 16


class Recording:
    """A call that is running for real, watched for anything but ops on its operands."""

    def __init__(self, function: Callable[..., Any], operands: Sequence[Operand]) -> None:
        self.function = function
        self.pure = True
        self._untaped, self._began_idle = False, tapes.idle()
        self._operand_count = self._count = len(operands)
        self._numbers = {operand._id: n for n, operand in reversed(list(enumerate(operands)))}
        self._steps: list[TemplateStep] = []
        self._constants: list[Literal] = []
        self._shared: set[int] = set()
        self._first_id = tf_private.new_id()
        self._nodes = counts.nodes

    def rule_out(self) -> None:
        self.pure = False

    def speak_to_tapes(self) -> None:
        """Notes that the call deals with tapes itself, which has no effect while there are none."""
        self._untaped = True
        self.pure &= self._began_idle

    def made(self, tensors: Sequence[Any]) -> bool:
        """Whether these are all real tensors that the call has made from its plain arguments."""
        return all(type(x) is EagerTensor and x._id > self._first_id for x in tensors)

    def add(
        self,
        signature: Signature,
        operands: Sequence[Operand],
        outputs: Sequence[LazyTensor],
        *,
        taped: bool,
    ) -> None:
        self._steps.append((signature, tuple(map(self._number, operands)), taped))
        for output in outputs:
            self._numbers[output._id] = self._count
            self._count += 1

    def add_access(self, cell: Operand) -> None:
        self._steps.append((None, (self._number(cell),), False))

    def _number(self, operand: Operand) -> int:
        number = self._numbers.get(operand._id)
        if number is not None:
            if number < 0:
                self._shared.add(number)
            return number
        number = -1 - len(self._constants)
        # A template that runs inside this call holds its shared constants in lazy tensors.
        is_shared = (
            type(operand) is LazyTensor and operand._literal and operand._id > self._first_id
        )
        if (is_shared or self.made([operand])) and operand._kind.bytes <= _MAX_CONSTANT_BYTES:
            self._numbers[operand._id] = number
            operand = operand._literal or literal(operand)
        if type(operand) is not Literal:  # it came from somewhere that the key does not cover
            self.rule_out()
            return 0
        self._constants.append(operand)
        return number

    def template(self, result: Any) -> Template | None:
        try:
            shape, operands = results.take_apart(result)
        except Unbuildable:
            return None
        leaves = tuple(map(self._number, operands))
        nodes = counts.nodes - self._nodes
        # With no op, it is there for some effect, unless it gives an operand back as a cast may.
        gives_back = bool(leaves) and min(leaves) >= 0
        if not self.pure or not (nodes or gives_back):
            return None
        return Template(
            steps=tuple(self._steps),
            constants=tuple(reversed(self._constants)),
            shared=tuple(self._shared),
            leaves=leaves,
            shape=shape,
            operand_count=self._operand_count,
            nodes=nodes,
            untaped=self._untaped,
        )


def record(
    recorder: Recorder,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    operands: Sequence[Operand],
) -> tuple[Any, Template | None]:
    """Runs the call, and gives its result and, if it did nothing but ops, its template.

    NumPy can read a real tensor unseen, so the call gets lazy stand-ins for those.
    """
    stand_ins = StandIns(recorder)
    args, kwargs = stand_ins.swap(args), stand_ins.swap(kwargs)
    tensors = [x for x in (*operands, *stand_ins.made.values()) if isinstance(x, EagerTensor)]
    before = list(map(results.attached, tensors))
    recording = recorder.recording = Recording(function, operands)
    try:
        result = function(*args, **kwargs)
    finally:
        recorder.recording = None
    if not all(map(results.has_attached, tensors, before)):
        recording.rule_out()
    return stand_ins.restore(result), recording.template(result)


@dataclass
class StandIns:
    recorder: Recorder
    made: dict[int, LazyTensor] = field(default_factory=dict)

    def swap(self, value: Any) -> Any:
        kind = type(value)
        if kind is EagerTensor:
            return self._for_tensor(value)
        if kind is list or kind is tuple:
            return kind(map(self.swap, value))
        if kind is dict:
            return {name: self.swap(item) for name, item in value.items()}
        if kind is tf.IndexedSlices:
            return kind(*self.swap((value.values, value.indices, value.dense_shape)))
        return value

    def _for_tensor(self, tensor: tf.Tensor) -> Any:
        if type(of_real(tensor)) is not EagerTensor:
            return tensor
        if tensor._id not in self.made:
            made = self.made[tensor._id] = stand_in(self.recorder, tensor, tensor._id)
            made.__dict__.update(self.swap(results.attached(tensor)))
        return self.made[tensor._id]

    def restore(self, result: Any) -> Any:
        """The argument itself, where the call has given it back as it was."""
        made = self.made.get(result._id) if type(result) is LazyTensor else None
        if made is None:
            return result
        vars(made._real).update(results.attached(made))
        return made._real


def stand_in(recorder: Recorder, tensor: tf.Tensor, identity: int) -> LazyTensor:
    """A lazy tensor that is already filled with a real one."""
    of_real(tensor)
    lazy = recorder.outside.filled(tensor, tensor._kind)
    lazy._id, lazy._literal = identity, tensor._literal
    return lazy
