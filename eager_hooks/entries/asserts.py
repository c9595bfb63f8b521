"""Turns `tf.Assert` and `tf.debugging.assert_*` on computed values into guards.

In eager they are Python that reads a condition, which would cut the region. Instead each becomes an
`Assert` op whose kernel is that same Python, so that a replay raises TensorFlow's own exception.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from eager_hooks import scopes, tf_private
from eager_hooks.atomic import lock
from eager_hooks.entries.catching import emit
from eager_hooks.patching import Handler, divert, wrap
from eager_hooks.sites import user_line
from eager_hooks.tracing.recorder import Recorder, threads
from eager_hooks.tracing.signatures import Form, Signature
from eager_hooks.values import operands
from eager_hooks.values.lazy import EagerTensor, LazyTensor
from eager_hooks.values.operands import kind_of

_PLAIN = frozenset({bool, bytes, int, str, type(None)})
# A message that holds the number of the step, say, would make every region a new one.
_MAX_WORDINGS = 16


class _Tensor(NamedTuple):
    """Stands for a tensor among an assert's arguments."""

    position: int


class _Unusual(Exception):
    """An argument is neither a numeric tensor nor a plain value."""


def install() -> None:
    divert(tf.debugging.Assert, _assert)
    wrap(tf_private.check_ops, "_binary_assert", _compare)


def _assert(stock: Callable[..., Any]) -> Handler:
    signature = inspect.signature(tf.debugging.Assert)

    def handler(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        recorder = threads.recorder
        if recorder.catches():
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            condition = bound.args[0]
            if _may_wait(recorder, condition) and _guard(recorder, stock, condition, bound.args):
                return None
        return stock(*args, **kwargs)

    return handler


def _compare(stock: Callable[..., Any], *args: Any) -> Any:
    """Takes a symbol, a name, the comparison in TensorFlow and in NumPy, `x`, `y` and the rest."""
    recorder = threads.recorder
    if recorder.catches() and any(_may_wait(recorder, side) for side in args[4:6]):
        sides = [tf.convert_to_tensor(side) for side in args[4:6]]
        args = *args[:4], *sides, *args[6:]
        if _guard(recorder, stock, tf.reduce_all(args[2](*sides)), args):
            return None
    return stock(*args)


def _may_wait(recorder: Recorder, value: Any) -> bool:
    """Whether a value is computed by the draft, cold or hot, or else is still on the device."""
    if type(value) is not LazyTensor or recorder.draft.trace.verifying:
        return False
    return value._origin is recorder.draft or value._real is None


def _guard(recorder: Recorder, stock: Any, condition: Any, args: Sequence[Any]) -> bool:
    """Adds the op for `stock(*args)`, or says that it cannot."""
    trace, tensors = recorder.draft.trace, [condition]
    if type(condition) is not LazyTensor or condition.dtype != tf.bool or condition.shape.rank:
        return False
    with lock:
        try:
            frozen = _freeze(tuple(args), tensors)
        except _Unusual:
            return False
        given = [x if type(x) is LazyTensor else operands.of_real(x) for x in tensors]
        kinds = tuple(map(kind_of, given))
        signature = trace.signatures.get(key := (stock, frozen, kinds))
        if signature is None:
            wordings = trace.wordings.setdefault((stock, user_line()), set())
            if "Assert".startswith(trace.skip) or len(wordings) >= _MAX_WORDINGS:
                return False
            wordings.add(frozen)
            attrs = ("T", tuple(kind.dtype for kind in kinds[1:])), ("summarize", 0)
            kernel = functools.partial(_check, stock, frozen)
            form = Form(
                "Assert", attrs, trace.backend.support("Assert", attrs)._replace(kernel=kernel)
            )
            signature = trace.signatures[key] = Signature(form, kinds, attrs)
        for operand in given:
            recorder.admit(operand)
        if recorder.recording:  # a template would give the exception of a kernel
            recorder.recording.rule_out()
        try:
            emit(recorder, signature, given, taped=False)
        except tf_private.KernelError as error:
            raise error.raised from None
    return True


def _check(stock: Any, frozen: Any, tensors: Sequence[tf.Tensor]) -> list[Any]:
    if not tensors[0]._numpy():
        try:
            with scopes.stepping_aside():
                stock(*_thaw(frozen, tensors))
        except tf.errors.OpError as error:
            failure = tf_private.KernelError(error.message, error.error_code, {})
            failure.raised = error
            raise failure from None
    return []


def _freeze(value: Any, tensors: list[Any]) -> Any:
    """A hashable form of an argument. Its tensors go to the end of `tensors`."""
    kind = type(value)
    if kind is LazyTensor or (kind is EagerTensor and operands.of_real(value) is not None):
        tensors.append(value)
        return _Tensor(len(tensors) - 1)
    if kind is list or kind is tuple:
        return kind, *(_freeze(item, tensors) for item in value)
    if kind is float:
        return kind, value.hex()
    if kind in _PLAIN or inspect.isfunction(value) or kind is np.ufunc:
        return kind, value
    raise _Unusual


def _thaw(frozen: Any, tensors: Sequence[tf.Tensor]) -> Any:
    if type(frozen) is _Tensor:
        return tensors[frozen.position]
    kind, *parts = frozen
    if kind is list or kind is tuple:
        return kind(_thaw(part, tensors) for part in parts)
    return float.fromhex(*parts) if kind is float else parts[0]
