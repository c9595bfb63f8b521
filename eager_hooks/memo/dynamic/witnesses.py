"""One real run of a call, with all that is needed to hold a dynamic template against it."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
import tensorflow as tf

from eager_hooks.base import tf_private
from eager_hooks.base.atomic import lock, no_gc
from eager_hooks.core.lazy import LazyTensor, Moment
from eager_hooks.core.operands import Operand, as_variable, on_host
from eager_hooks.core.variables import VariableState
from eager_hooks.ir import kernels
from eager_hooks.ir.interpreter import interpret
from eager_hooks.ir.region import type_of
from eager_hooks.ir.sizes import Sizes
from eager_hooks.ir.specs import Signature
from eager_hooks.memo import results
from eager_hooks.memo.keys import Call
from eager_hooks.memo.recordings import record
from eager_hooks.memo.templates import CallTemplate
from eager_hooks.runtime.threads import Thread


class Witness:
    """Making it runs the call, and raises what the call raises."""

    def __init__(self, thread: Thread, call: Call, operands: Sequence[Operand]) -> None:
        self._operands = operands
        with no_gc, lock:
            _compute(thread)
            self._before = {
                n: x.value_on_host() for n, x in enumerate(operands) if type(x) is VariableState
            }
        self._start = Moment()
        self.result, template = record(thread, call, operands)
        #: None unless it did nothing but ops, so that to run its Python once more can do no harm.
        self.template = template
        with no_gc, lock:
            _compute(thread)

    def operands(self) -> dict[Hashable, tf.Tensor]:
        """The values that the call was given, with copies in place of its variables."""
        values: dict[Hashable, tf.Tensor] = {
            position: kernels.scratch_variable(value) for position, value in self._before.items()
        }
        self._before.clear()  # or a write would make yet another copy
        for position, operand in enumerate(self._operands):
            is_missing = type(operand) is LazyTensor and operand._real is operand._array is None
            if not (is_missing or position in values):
                values[position] = on_host(operand)
        return values

    def confirms(self, template: CallTemplate, operands: Sequence[Operand], sizes: Sizes) -> bool:
        """Runs a template on the call's values, and those of its prelude, and compares."""
        values = self.operands()
        values.update((n, on_host(operands[n])) for n in range(len(self._operands), len(operands)))
        constants = [each.at(sizes).tensor for each in template.constants]
        values.update(enumerate(constants, -len(constants)))
        interpret(template.program, values)
        return self.agrees(template, values.__getitem__)

    def agrees(self, template: CallTemplate, value_of: Callable[[int], tf.Tensor]) -> bool:
        """Whether a run of the template on `operands()` has given the same, bit for bit."""
        own, (shape, leaves) = self.template, results.take_apart(self.result, self._start)
        if own is None or shape != template.shape or template.written != own.written:
            return False
        # Other products can give the same bits here, and yet not for other sizes or in a gradient.
        if tf_private.is_deterministic() and _arithmetic(template) != _arithmetic(own):
            return False
        ids = [operand._id for operand in self._operands]
        for leaf, number in zip(leaves, template.leaves, strict=True):
            if 0 <= number < len(ids):  # the call must then give back that very operand
                is_right = leaf._id == ids[number]
            else:
                is_new = leaf._id is None or leaf._id not in ids
                is_right = is_new and _are_equal(on_host(leaf), value_of(number))
            if not is_right:
                return False
        with no_gc, lock:
            after = {n: as_variable(self._operands[n]).value_on_host() for n in own.written}
        return all(_are_equal(x, kernels.read(value_of(n), x.dtype)) for n, x in after.items())


def _arithmetic(template: CallTemplate) -> list[str]:
    """The names of its ops that combine floats."""
    ops = (entry.label for entry in template.entries if isinstance(entry.label, Signature))
    return [op.spec.name for op in ops if sum(each.dtype.is_floating for each in op.types) > 1]


def _compute(thread: Thread) -> None:
    thread.catch_up()
    thread.settle()


def _are_equal(a: tf.Tensor, b: tf.Tensor) -> bool:
    x, y = (np.ravel(each._numpy()).view(np.uint8) for each in (a, b))
    return type_of(a) is type_of(b) and np.array_equal(x, y)
