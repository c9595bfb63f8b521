"""The device that regions run on, and the way of values between it and TensorFlow."""

import contextlib
import functools
import os
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
import tensorflow as tf

from eager_hooks.api import counts
from eager_hooks.backend import Array
from eager_hooks.base import tf_private
from eager_hooks.ir import kernels
from tfr_expand.compiler import platforms
from tfr_expand.compiler.settings import ThreadLimits, thread_limits
from tfr_expand.lowering import jax_private
from tfr_expand.lowering.jax_private import Client, Device
from tfr_expand.lowering.programs import jax_settings

# Below this many bytes, the time of a transfer says nothing of the bandwidth.
_BULK = 1 << 16
_POOL_SIZE = "PJRT_NPROC"
# The dtypes of `DeepCopy` on a GPU. The others go through the host, where int32 lives anyway.
_COPIED_WITHIN_A_GPU = frozenset(
    {"bfloat16", "float16", "float32", "float64", "int8", "int64", "uint8", "uint64"}
)


class Stranded(NamedTuple):
    """A tensor for which the device had no room. A region that is given one runs as a graph."""

    tensor: tf.Tensor
    error: Exception

    def is_deleted(self) -> bool:
        return False


class Target:
    """One device. JAX's backend starts only when needed, so it can be configured till then."""

    mesh: Any = None

    def __init__(self, wanted: str | Device | None) -> None:
        #: The time that copies have taken since an executable last answered for it.
        self.transfer_seconds = 0.0
        self.has_stranded = False
        self._bytes_per_second = 0.0
        self._wanted = wanted
        if wanted is not None:
            _find(wanted)  # for the error, if there is no such device

    @functools.cached_property
    def device(self) -> Device:
        """Settled late, since TensorFlow's threads can be limited until it has run an op."""
        found, limits = _find(self._wanted), thread_limits()
        # A `jax.Device` belongs to the user's own client, and has its threads.
        if found.platform != "cpu" or found is self._wanted or not any(limits):
            return found
        return _limited_client(limits, found.local_hardware_id + 1).local_devices()[-1]

    @functools.cached_property
    def shares_memory(self) -> bool:
        """Whether TensorFlow's tensors lie where the device can use them, with no copy."""
        home = tf.DeviceSpec.from_string(kernels.default_device())
        place = self.device.platform, self.device.local_hardware_id
        # TensorFlow's DLPack takes its own number of a card for CUDA's, so they must be equal.
        is_renumbered = home.device_type == "GPU" and _tensorflows_card() != home.device_index
        return place == (home.device_type.lower(), home.device_index) and not is_renumbered

    @functools.cached_property
    def is_host(self) -> bool:
        """Whether it is the CPU that TensorFlow's kernels run on."""
        return self.shares_memory and self.device.platform == "cpu"

    @contextlib.contextmanager
    def settings(self) -> Iterator[None]:
        """What lowering for this target assumes of JAX."""
        with jax_settings(), jax.set_mesh(self.mesh):
            yield

    def seconds_to_move(self, size: int) -> float:
        """What a copy of so many bytes would take, at the best rate so far."""
        return size / self._bytes_per_second if self._bytes_per_second else 0.0

    def to_array(self, tensor: tf.Tensor) -> Array:
        """The tensor on the device. It stays there for as long as the tensor lives."""
        placed = tensor._placed
        if placed is None or placed[0] is not self:
            try:
                placed = tensor._placed = self, self.upload(tensor)
            except jax.errors.JaxRuntimeError as error:
                self.has_stranded = True
                return Stranded(tensor, error.with_traceback(None))
        return placed[1]

    def to_tensor(self, array: Array) -> tf.Tensor:
        try:
            return array.tensor if type(array) is Stranded else self.download(array)
        except RuntimeError as error:
            raise lost(error) from error

    def is_true(self, flag: jax.Array) -> bool:
        try:
            return bool(np.asarray(flag) if self.is_host else self.to_numpy(flag))
        except RuntimeError as error:
            raise lost(error) from error

    def upload(self, tensor: tf.Tensor) -> Array:
        size = _size_of(tensor)
        counts.bytes_to_device += size
        is_at_home = tensor.backing_device == kernels.default_device()
        if is_at_home and self.is_host:
            return self._borrow(tensor)
        if is_at_home and kernels.are_asynchronous():
            kernels.wait()  # DLPack does not, and the kernels' time is not that of the copy
        with self._copying(size):
            if is_at_home and self.shares_memory:
                # Only a CPU makes a copy before it donates a shared buffer.
                return copy_of(self._borrow(tensor)).block_until_ready()
            return jax.device_put(tensor._numpy(), self.device).block_until_ready()

    def _borrow(self, tensor: tf.Tensor) -> jax.Array:
        return jax_private.from_dlpack(tf_private.to_dlpack(tensor), self.device, None)

    def download(self, array: Array) -> tf.Tensor:
        array.block_until_ready()
        if self.is_host:
            tensor = _lent(array)
        else:
            # What is small is most likely about to be read, and so is best on the host.
            stays = array.nbytes >= _BULK and array.dtype.name in _COPIED_WITHIN_A_GPU
            with self._copying(array.nbytes):
                if stays and self.shares_memory:
                    tensor = _copied_within_the_card(array)
                else:
                    tensor = kernels.constant(self.to_numpy(array))
        counts.bytes_to_host += _size_of(tensor)
        return tensor

    def to_numpy(self, array: Array) -> np.ndarray:
        with jax.transfer_guard("allow"):
            return np.asarray(array)

    @contextlib.contextmanager
    def _copying(self, size: int) -> Iterator[None]:
        with jax_settings():
            start = time.perf_counter()
            yield
            seconds = time.perf_counter() - start
        self.transfer_seconds += seconds
        if size >= _BULK:
            self._bytes_per_second = max(self._bytes_per_second, size / seconds)


@functools.cache
def _limited_client(limits: ThreadLimits, devices: int) -> Client:
    """A client apart from JAX's, so that the user's own JAX code keeps its threads."""
    # Asynchronous runs have a thread of their own, and overlap with the program's.
    make = functools.partial(jax_private.make_cpu_client, 1 not in limits, num_devices=devices)
    if not limits.within_an_op:
        return make()
    # XLA takes the size of its pools only from the environment, as it makes a client.
    before = os.environ.get(_POOL_SIZE)
    os.environ[_POOL_SIZE] = str(limits.within_an_op)
    try:
        return make()
    finally:
        del os.environ[_POOL_SIZE]
        if before is not None:
            os.environ[_POOL_SIZE] = before


def _find(wanted: str | Device | None) -> Device:
    if tf.config.list_physical_devices("GPU"):
        # JAX would take most of the card at once, and leave TensorFlow none.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        if wanted is None:  # TensorFlow's card, and never one that the user has hidden from it
            card = _tensorflows_card()
            cards = (each for each in platforms.present().values() if each.platform == "gpu")
            wanted = next((each for each in cards if each.local_hardware_id == card), "cpu")
    return platforms.find(wanted, "The option 'device' (TFR_EXPAND_DEVICE)")


def _tensorflows_card() -> int | None:
    """CUDA's number for TensorFlow's `GPU:0`, which is the first of those that are visible."""
    visible = tf.config.get_visible_devices("GPU")
    return min((int(each.name.rpartition(":")[2]) for each in visible), default=None)


def copy_of(array: jax.Array) -> jax.Array:
    """`array.copy()` would compile a program for each new shape."""
    return jax.device_put(array, may_alias=False)


def _lent(array: jax.Array) -> tf.Tensor:
    return tf_private.from_dlpack(jax_private.to_dlpack(array, None), tf_private.context()._handle)


def _copied_within_the_card(array: jax.Array) -> tf.Tensor:
    """TensorFlow lets a buffer go once it has queued its last reader, and XLA would reuse it."""
    lent = _lent(array)
    [tensor] = kernels.execute("DeepCopy", [lent], ("T", lent._datatype_enum()), 1)
    kernels.wait()
    return tensor


def _size_of(tensor: tf.Tensor) -> int:
    return tensor._num_elements() * _item_size(tensor._datatype_enum())


@functools.cache
def _item_size(dtype_enum: int) -> int:
    return tf.as_dtype(dtype_enum).size


def stranded(*arrays: Array) -> Stranded | None:
    return next((array for array in arrays if type(array) is Stranded), None)


def lost(error: Exception) -> tf.errors.OpError:
    """The error for a region that failed on the device when it could no longer be run again."""
    exhausted = "RESOURCE_EXHAUSTED" in str(error)
    kind = tf.errors.ResourceExhaustedError if exhausted else tf.errors.InternalError
    return kind(
        None,
        None,
        "A fused region failed on the device, so its results, and the values of the variables "
        "that it writes, are lost. Assign or restore those variables, and run that step with less "
        f"data or under tfr_expand.paused(). XLA says: {error}",
    )
