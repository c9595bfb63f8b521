"""The process's one table of variables, and where the value of each one is."""

from __future__ import annotations

import gc
import weakref
from typing import Any

import tensorflow as tf

from eager_hooks.backend import Array, Backend
from eager_hooks.base import tf_private
from eager_hooks.core.lazy import BARRED, attributes, next_id
from eager_hooks.ir import kernels
from eager_hooks.ir.region import Layout, TensorType, tensor_type

RESOURCE = tf.resource.as_datatype_enum

states: weakref.WeakValueDictionary[str, VariableState] = weakref.WeakValueDictionary()


class VariableState:
    """One resource variable, through however many handles it is reached. Each handle holds it."""

    _kind: TensorType
    _literal = None

    def __init__(self, handle: tf.Tensor, *, escaped: bool) -> None:
        self._id: int = next_id()
        #: Whether `_kind` is known, and nothing that we do not see may have changed it since.
        self._is_checked = False
        #: What stands for it in the key of a call: its type, while a region may take it unseen.
        self._key: object = BARRED
        #: Whether it was found to have no value yet, and nothing has written it since.
        self.is_new = False
        #: The Python variable, or else the handle, by which regions and tapes know it.
        self.holder: weakref.ref[Any] = weakref.ref(handle)
        #: Whether it can change where no hook sees. Then only TensorFlow's kernels touch it.
        self.escaped = escaped
        #: How many of TensorFlow's own ops are at work on it just now.
        self.foreign = 0
        #: The attributes of what its `assign` returns, once they are known.
        self.unread: dict[str, Any] | None = None
        #: How the user has laid it out over a mesh.
        self.layout: Layout | None = None
        #: Why it has no value until it is assigned again, if the device has failed with it.
        self.lost: BaseException | None = None
        self._handle = kernels.alias(handle)  # the original would be a cycle
        self._array: Array = None
        self._backend: Backend | None = None
        self._dirty = False

    @property
    def taped_handle(self) -> tf.Tensor:
        """The one handle through which regions use it, since tapes tell handles apart."""
        holder = self.holder()
        if isinstance(holder, tf_private.ResourceVariable):
            return holder._handle
        return self._handle if holder is None else holder

    def is_known_by(self, handle: tf.Tensor) -> bool:
        if self.holder() is None:
            self.holder = weakref.ref(handle)
        return self.taped_handle is handle

    def admit(self) -> bool:
        """Whether a region can take it now."""
        if self.escaped or self.foreign:
            return False
        if not self._is_checked:
            self._check()
        self._key = self._kind if self._is_checked else BARRED
        return self._is_checked

    def _check(self) -> None:
        """Finds the type of the value, unless there is none or its shape is not fixed."""
        data = getattr(self.taped_handle, "_handle_data", None)
        if self.lost or data is None or len(data.shape_and_type) != 1:
            return
        declared = data.shape_and_type[0]
        [initialized] = kernels.execute("VarIsInitializedOp", [self._handle], (), 1)
        self.is_new = not initialized._numpy()
        if not self.is_new and kernels.is_numeric(declared.dtype):
            out_type = "out_type", tf.int64.as_datatype_enum
            [shape] = kernels.execute("VariableShape", [self._handle], out_type, 1)
            found = tensor_type(declared.dtype, tuple(shape._numpy().tolist()), True, self.layout)
            if tf.TensorShape(declared.shape) == found.tensor_shape:
                self._kind, self._is_checked = found, True

    def on_device(self, backend: Backend) -> Array:
        if self._backend is not backend:
            self._array = backend.to_array(self.value_on_host())
            self._backend = backend
        return self._array

    def update(self, array: Array) -> None:
        """Takes the value that a region has written."""
        self._array, self._dirty = array, True

    def lose(self, error: BaseException) -> None:
        self.lost, self._is_checked, self._key = error, False, BARRED
        self._backend, self._array, self._dirty = None, None, False

    def on_host(self, *, writing: bool) -> tf.Tensor:
        """A handle, for a kernel, with the value written back."""
        if self.lost:
            raise self.lost
        if self._dirty:
            assert self._backend is not None
            kernels.assign(self._handle, self._backend.to_tensor(self._array))
            self._dirty = False
        if writing:
            self._backend, self._array = None, None
        return self._handle

    @property
    def is_only_on_host(self) -> bool:
        return self._array is None

    def hand_over(self, *, writing: bool) -> None:
        """Readies it for one of TensorFlow's own ops, which may do anything to it if `writing`."""
        self.on_host(writing=writing)
        if writing:
            self._is_checked = self.is_new = False

    def value_on_host(self) -> tf.Tensor:
        return kernels.read(self.on_host(writing=False), self._kind.dtype)


def is_at_home(handle: tf.Tensor) -> bool:
    """Whether a variable lies where TensorFlow puts one by itself. It has no int32 on a GPU."""
    if handle.device == kernels.default_device():
        return True
    values = getattr(handle._handle_data, "shape_and_type", ())
    return handle.device == kernels.host_device() and [x.dtype for x in values] == [tf.int32]


def state_of(handle: tf.Tensor) -> VariableState | None:
    """The state of a real resource tensor, or None for a resource that is no variable."""
    if handle._state is None and not handle.is_packed:
        name = handle._summarize_value()
        if 'type="tensorflow::Var"' in name:
            state = states.get(name)
            if state is None:
                # A named resource outlives its handles, and so would outlive its state.
                ours = 'container="Anonymous"' in name and is_at_home(handle)
                state = states[name] = VariableState(handle, escaped=not ours)
            attributes(handle)["_state"] = state
    return handle._state


def state_of_variable(variable: Any) -> VariableState | None:
    """The state of a plain eager variable. Subclasses and parts of others may do more than it."""
    if type(variable) is not tf_private.ResourceVariable:
        return None
    handle = variable._handle
    state = getattr(handle, "_state", None)
    if state and state.holder() is variable:
        return state
    plain = variable._caching_device is None and not hasattr(variable, "_distributed_container")
    state = state_of(handle) if plain and type(handle) is tf_private.EagerTensor else None
    if state is None or state.holder() is not handle:
        return None
    state.holder = weakref.ref(variable)
    return state


def captured_by_datasets() -> list[tf.Tensor]:
    """The tensors that the functions of existing datasets have captured."""
    wrapper = tf_private.DatasetFunction
    return [
        tensor
        for found in gc.get_referrers(wrapper)
        if type(found) is wrapper and hasattr(found, "_function")
        for tensor in found.function.captured_inputs
    ]
