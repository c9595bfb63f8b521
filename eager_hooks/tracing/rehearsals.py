"""Under `compile="always"`, a kernel shows the types or the error of an op that stays pending."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import tensorflow as tf

from eager_hooks import tf_private
from eager_hooks.values.operands import Operand, kind_of, on_host
from eager_hooks.values.variables import Cell, read, scratch_variable

if TYPE_CHECKING:
    from eager_hooks.tracing.drafts import Draft
    from eager_hooks.tracing.signatures import Signature
    from eager_hooks.tracing.trace import Step


class Rehearsal:
    """A draft's ops, run on kernels and on copies of its variables. No one sees their values."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._values: dict[int | Cell, tf.Tensor] = {}
        self._reached: Step | None = None

    def catch_up(self) -> bool:
        """Runs the pending ops, once each. False if one fails."""
        sources = self._draft.sources
        for step in self._draft.step.path(since=self._reached):
            if step.signature:
                tensors = [self._value(slot, sources.get(slot)) for slot in step.operands]
                try:
                    results = step.signature.form.run(tensors)
                except tf_private.KernelError:
                    return False
                self._values.update(zip(step.results, results, strict=True))
            self._reached = step
        return True

    def try_next(self, signature: Signature, operands: Sequence[Operand]) -> list[tf.Tensor]:
        """What the kernel gives for an op that is not in the draft yet, after `catch_up`."""
        tensors = []
        for slot, operand in zip(self._draft.number(operands), operands, strict=True):
            value = self._value(slot, operand)
            if type(operand) is Cell and signature.written:  # it is not the op's turn to write yet
                value = scratch_variable(read(value, kind_of(operand).dtype))
            tensors.append(value)
        return signature.form.run(tensors)

    def _value(self, slot: int, source: Operand) -> tf.Tensor:
        if type(source) is not Cell:
            return self._values[slot] if slot in self._values else on_host(source)
        if source not in self._values:
            self._values[source] = scratch_variable(source.value_on_host())
        return self._values[source]
