"""The lazy tensor: what a caught op returns, whether or not it has run yet."""

from __future__ import annotations

import itertools
from operator import attrgetter
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from eager_hooks.backend import Array, Backend
from eager_hooks.base import tf_private
from eager_hooks.base.errors import never_computed
from eager_hooks.ir import kernels
from eager_hooks.ir.region import Literal, TensorType

EagerTensor = tf_private.EagerTensor

#: Tapes know tensors by their ids. Ours lie far above any that TensorFlow will reach, and are five
#: times as quick to get.
FIRST_ID = 1 << 48
next_id = itertools.count(FIRST_ID).__next__

#: In place of its type, the `_key` of a value that has to be looked at before a region takes it.
BARRED = object()


def attributes(tensor: tf.Tensor) -> dict[str, Any]:
    """`vars(tensor)`, which must come before any attribute is set on a real tensor.

    Python 3.11 makes an object's dictionary when it is first needed, and that may set off the
    collector. TensorFlow's hook for the collector then makes a second one on the same memory, which
    is a crash later on. A dictionary that has just been freed is reused without a collection.
    """
    {}  # noqa: B018
    return tensor.__dict__


class Moment:
    """Tells the tensors that are made after it from older ones."""

    def __init__(self) -> None:
        self._last_real, self._last_lazy = tf_private.new_id(), next_id()

    def precedes(self, tensor: tf.Tensor) -> bool:
        return tensor._id > (self._last_lazy if tensor._id >= FIRST_ID else self._last_real)


class Origin(Protocol):
    """The region that a lazy tensor comes out of."""

    #: Why some of its results will never have a value.
    error: BaseException | None

    @property
    def owner(self) -> object:
        """Its thread."""

    @property
    def backend(self) -> Backend: ...

    def read(self, tensor: LazyTensor) -> tf.Tensor: ...

    def tensor(self, kind: TensorType, identity: int | None = None) -> LazyTensor: ...


class LazyTensor(tf_private.EagerTensorBase):
    """An eager tensor whose value is real, on the device, or still to be computed.

    `EagerTensor` cannot be subclassed, so this supplies what its C type adds to its Python base.
    It is made without `__init__`, by a cursor.
    """

    _id: int
    _kind: TensorType
    #: What stands for it in the key of a call, in a region where it has no slot.
    _key: object
    _origin: Origin
    _real: tf.Tensor | None = None
    _array: Array = None
    _literal: Literal | None = None
    #: Under a tracer: its value in the one real call that the trace is held against.
    _sample: tf.Tensor
    #: Whether libraries are told that its value is unknown, as they would be in a graph.
    _is_unknown = False
    _handle_data = None
    is_packed = False

    # Makes `isinstance(x, EagerTensor)` true, and C++ that wants the real type raise, not crash.
    __class__ = EagerTensor

    # TensorFlow's tapes ask for these from C++, and crash if the answer is an exception. So none
    # runs any Python, in which a KeyboardInterrupt could be raised.
    dtype = property(attrgetter("_kind.dtype"))
    shape = property(attrgetter("_kind.tensor_shape"))
    _datatype_enum = property(attrgetter("_kind.give_enum"))
    _shape_tuple = property(attrgetter("_kind.give_shape"))

    def _read(self) -> tf.Tensor:
        """The real tensor, for a caller that is about to look at its value."""
        return self._origin.read(self)

    def _settled(self) -> tf.Tensor:
        """The real tensor, once the region that computes it is known to have run."""
        if self._real is None:
            if self._array is None:
                raise never_computed(self._origin.error)
            self._real = self._origin.backend.to_tensor(self._array)
        return self._real

    def _twin(self) -> LazyTensor:
        """The same tensor as another object, so that the user's goes when they drop it."""
        twin = object.__new__(LazyTensor)
        twin.__dict__ = self.__dict__
        return twin

    @property
    def device(self) -> str:
        return kernels.default_device()

    backing_device = device

    def _rank(self) -> int:
        return len(self._kind.shape)

    def _num_elements(self) -> int:
        return self._kind.size

    def _numpy_internal(self) -> Any:
        return self._read()._numpy_internal()

    def _copy_to_device(self, device_name: str) -> tf.Tensor:
        return self._read()._copy_to_device(device_name)

    def _prefer_custom_summarizer(self) -> bool:
        return False

    def _summarize_value(self) -> str:
        return self._read()._summarize_value()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._read(), dtype, copy=copy)

    def __buffer__(self, flags: int) -> memoryview:
        return memoryview(self._read())

    def __bytes__(self) -> bytes:
        return bytes(self._read())


def real(value: Any) -> Any:
    """`value`, or its real tensor if it is lazy."""
    return value._read() if type(value) is LazyTensor else value


def all_real(value: Any) -> Any:
    """`value` with a real tensor for each lazy one in its lists and tuples."""
    if isinstance(value, list | tuple):
        return [all_real(item) for item in value]
    return real(value)
