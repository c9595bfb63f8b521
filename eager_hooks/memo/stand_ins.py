"""Lazy stand-ins for the real tensors of a call that is recorded: NumPy reads a real one unseen."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from eager_hooks.core.cursor import Cursor
from eager_hooks.core.lazy import EagerTensor, LazyTensor, attributes
from eager_hooks.core.operands import Operand, of_real, stand_in
from eager_hooks.memo.keys import ATTACHED, Call
from eager_hooks.memo.results import attached

_ABSENT = object()


class StandIns:
    """The arguments for one call. Afterwards the caller must not be able to tell."""

    def __init__(self, cursor: Cursor, call: Call, operands: Sequence[Operand]) -> None:
        self._cursor = cursor
        self._made: dict[int, LazyTensor] = {}
        self._given = [each for each in operands if type(each) in (EagerTensor, LazyTensor)]
        self.args, self.kwargs = _replace_tensors(self._swap, (call.args, call.kwargs))
        self._before = list(map(attached, self._given))

    def _swap(self, tensor: tf.Tensor) -> tf.Tensor:
        if type(tensor) is LazyTensor or type(of_real(tensor)) is not EagerTensor:
            self._given.append(tensor)
            return tensor
        if tensor._id not in self._made:
            made = self._made[tensor._id] = stand_in(self._cursor, tensor)
            self._given.append(made)
            made.__dict__.update(attached(tensor))
            _replace_attached(self._swap, made)
        return self._made[tensor._id]

    def pass_on_changes(self) -> bool:
        """Whether the call has changed an attribute of its tensors. The real ones then follow."""
        has_changed = False
        for tensor, before in zip(self._given, self._before, strict=True):
            now, real = attached(tensor), self._real(tensor)
            for name in before.keys() | now.keys():
                if before.get(name, _ABSENT) is not now.get(name, _ABSENT):
                    has_changed = True
                    if name in now:
                        attributes(real)[name] = _replace_tensors(self._real, now[name])
                    else:
                        attributes(real).pop(name, None)
        return has_changed

    def restore(self, result: Any) -> Any:
        """The result, with the argument itself wherever the call has handed a stand-in back."""
        return _replace_tensors(self._restore, result) if self._made else result

    def _restore(self, tensor: tf.Tensor) -> tf.Tensor:
        real = self._real(tensor)
        _replace_attached(self._real, real)
        return real

    def _real(self, tensor: tf.Tensor) -> tf.Tensor:
        is_a_stand_in = self._made.get(tensor._id) is tensor
        return tensor._real if is_a_stand_in else tensor


def _replace_attached(change: Callable[[tf.Tensor], tf.Tensor], tensor: tf.Tensor) -> None:
    found = attributes(tensor)
    found.update(
        {name: _replace_tensors(change, found[name]) for name in ATTACHED if name in found}
    )


def _replace_tensors(change: Callable[[tf.Tensor], tf.Tensor], value: Any) -> Any:
    return replace(lambda x: change(x) if type(x) in (EagerTensor, LazyTensor) else x, value)


def replace(change: Callable[[Any], Any], value: Any) -> Any:
    """`value` with each leaf changed. A container in which none changes stays the same object."""
    kind = type(value)
    make: Callable[[list[Any]], Any]
    if kind is list or kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_make")):
        items, make = list(value), getattr(kind, "_make", kind)
    elif kind is dict:
        items, make = list(value.values()), lambda new: dict(zip(value, new, strict=True))
    elif kind is tf.IndexedSlices:
        items, make = [value.values, value.indices, value.dense_shape], lambda new: kind(*new)
    else:
        return change(value)
    changed = [replace(change, item) for item in items]
    return value if all(map(operator.is_, changed, items)) else make(changed)
