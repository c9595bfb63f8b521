"""A call and its key: all that the function can tell of its arguments, short of reading them."""

import enum
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from eager_hooks.base import mishaps, tf_private, tuning
from eager_hooks.core.cursor import Cursor
from eager_hooks.core.lazy import BARRED, EagerTensor, LazyTensor, attributes
from eager_hooks.core.operands import Operand, of_real
from eager_hooks.core.variables import state_of_variable
from eager_hooks.ir.region import Literal
from eager_hooks.runtime.threads import Thread

#: Attributes that Keras hangs on tensors. They hold tensors, and belong to keys and results.
ATTACHED = ("_keras_logits", "_keras_mask")

_Variable = tf_private.ResourceVariable
#: The types of a slice's bounds. In a key, it comes before the two of them.
BOUNDS = frozenset({int, type(None)})
#: The integers that may be dynamic sizes. In a key, each comes after its type.
INTEGERS = frozenset({int, np.int32, np.int64})


class Call(NamedTuple):
    function: Callable[..., Any]
    args: Sequence[object]
    kwargs: dict[str, object]

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)


class Unkeyable(Exception):
    """An argument has more to it than a key can hold."""


class Token:
    """Stands in a key for one state of an object that is checked some other way."""

    __slots__ = ()


class Plain(tuple[Hashable, ...]):
    """Values that go into a key as they are."""

    __slots__ = ()


class Contents(tuple[Hashable, ...]):
    """What stands in a key for a small array or a NumPy scalar."""

    __slots__ = ()


_AS_THEY_ARE = frozenset({bool, bytes, int, str, Plain, Token, type(None), type(...)})


def _tracked(items: Iterable[object]) -> Iterable[object]:
    """What a list or tuple becomes as an attribute of a `tf.Module`: axes, strides, a shape."""
    if not all(type(item) in BOUNDS for item in items):
        raise Unkeyable
    return items


#: For more types: the values that stand for an object, or `Unkeyable`.
describers: dict[type, Callable[[Any], Iterable[object]]] = {
    dict: lambda mapping: (*mapping, *mapping.values()),
    range: lambda numbers: (numbers.start, numbers.stop, numbers.step),
    slice: lambda bounds: (bounds.start, bounds.stop, bounds.step),
    tf.IndexedSlices: lambda rows: (rows.values, rows.indices, rows.dense_shape),
    tf.TensorShape: lambda shape: (None if shape.rank is None else shape.as_list(),),
    tf_private.ListWrapper: _tracked,
    tf_private.TupleWrapper: _tracked,
}


def flatten(
    values: Iterable[Any],
    slot_of: Callable[[int | None, object], object],
    items: list[object],
    operands: list[Operand],
    attached: bool,
) -> None:
    """Adds the values to the `items` of a key, and their tensors and variables to `operands`.

    An operand stands in the key as `slot_of(its id, its type)`. Any other value comes after its
    class, so that a slot is never taken for a number, nor `1` for `True`. With `attached`, a
    tensor brings what Keras has hung on it. This is on the hot path, so it is one flat loop.
    """
    for value in values:
        kind = type(value)
        if kind is LazyTensor:
            items.append(slot_of(value._id, value._key))
            operands.append(value)
        elif kind is float:
            items += kind, value or repr(value)  # which tells 0.0 from -0.0
            continue
        elif kind in _AS_THEY_ARE:
            items += kind, value
            continue
        elif kind is _Variable:
            state = value._handle._state if type(value._handle) is EagerTensor else None
            if not (state and state.holder() is value) and not (state := state_of_variable(value)):
                raise Unkeyable
            # A method that is patched on the variable itself is one more attribute.
            items += kind, value._trainable, len(value.__dict__), slot_of(state._id, state._key)
            operands.append(state)
            continue
        elif kind is tuple or kind is list:
            items += kind, len(value)
            flatten(value, slot_of, items, operands, attached)
            continue
        elif kind is slice and type(value.start) in BOUNDS and type(value.stop) in BOUNDS:
            items += BOUNDS, value.start, value.stop, value.step
            if type(value.step) not in BOUNDS:
                raise Unkeyable
            continue
        elif kind is EagerTensor:
            operand = value if value._key is not BARRED else _operand_of(value)
            if type(operand._key) is Literal:
                items.append(operand._key)
            else:
                items.append(slot_of(operand._id, operand._key))
                operands.append(operand)
        elif kind in describers:
            parts = tuple(describers[kind](value))
            items += kind, len(parts)
            flatten(parts, slot_of, items, operands, attached)
            continue
        else:
            items += kind, _plain(kind, value)
            continue
        if attached:
            found = attributes(value)
            for name in ATTACHED:
                if name in found:
                    flatten((name, found[name]), slot_of, items, operands, attached)


def _operand_of(tensor: tf.Tensor) -> Operand:
    """For a real tensor that has not been looked at, or the handle of a variable."""
    if of_real(tensor) is not None:
        return tensor
    if tensor._state and tensor._state.is_known_by(tensor):
        return tensor._state
    raise Unkeyable


def _plain(kind: type, value: Any) -> Hashable:
    if kind is tf.DType:
        return value._type_enum
    if kind in INTEGERS:
        return int(value)
    if kind is np.ndarray or isinstance(value, np.generic):
        if value.nbytes > tuning.KEY_ARRAY_BYTES or value.dtype.hasobject:
            raise Unkeyable
        return Contents((value.dtype, value.shape, value.tobytes()))
    if kind is complex or isinstance(value, np.dtype | enum.Enum):
        return repr(value)
    if kind is type and (value in (bool, int, float) or issubclass(value, np.generic)):
        return (value,)  # or `int` would announce an integer
    raise Unkeyable


class Key:
    """A call's key, apart from any region. Making it admits the operands, under the lock."""

    def __init__(
        self, thread: Thread, function: Hashable, values: Iterable[object], *, attached: bool
    ) -> None:
        self._items: list[object] = [function]
        self.operands: list[Operand] = []
        try:
            flatten(values, lambda *_: _OPERAND, self._items, self.operands, attached)
            if not all(map(thread.admit, self.operands)):
                raise Unkeyable
        except Unkeyable:
            raise
        except Exception as error:
            mishaps.survive(error, strict=thread.cursor.trie.strict)
            raise Unkeyable from None
        kinds = [operand._kind for operand in self.operands]
        #: What the call's template is kept under.
        self.name: tuple[Any, ...] = (*self._items, *kinds, *_aliases(self.operands))

    def on_hot_path(self, cursor: Cursor) -> tuple[Any, ...]:
        """The key as the hot path makes it in a region. It does not show aliases among new
        operands, so a call with those has a longer key, which only the long way looks for."""
        marks = iter([cursor.slots.get(operand._id, operand._kind) for operand in self.operands])
        items = [next(marks) if item is _OPERAND else item for item in self._items]
        return *items, *_aliases([x for x in self.operands if x._id not in cursor.slots])

    def at(self, cursor: Cursor) -> Hashable:
        """The same for a static template. Nor does a slot show the sizes of a dynamic tensor."""
        resized = [x._kind for x in self.operands if cursor.sizes and cursor.type_of(x).measure]
        return *self.on_hot_path(cursor), *resized


_OPERAND = object()


def _aliases(operands: Sequence[Operand]) -> list[tuple[int, int]]:
    """For each operand that has come before: its position, and the earlier one."""
    first: dict[int | None, int] = {}
    pairs = enumerate(operands)
    return [(n, m) for n, operand in pairs if (m := first.setdefault(operand._id, n)) != n]
