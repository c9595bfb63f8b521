"""Runs ops on TensorFlow's own kernels, past the hooks and unseen by tapes."""

import contextlib
import functools
import weakref
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from eager_hooks.base import tf_private
from eager_hooks.base.atomic import uninterrupted
from eager_hooks.ir.region import Attrs, Op
from eager_hooks.ir.schemas import schema

_NUMERIC = frozenset(
    [tf.bool, tf.bfloat16, tf.float16, tf.float32, tf.float64, tf.complex64, tf.complex128]
    + [tf.as_dtype(f"{kind}{bits}") for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
)


def flat_attrs(name: str, attrs: Attrs) -> tuple[Any, ...]:
    """Attributes as the executor and the tape take them: name, value, name, value."""
    known = schema(name).kinds
    return tuple(item for key, value in attrs if key in known for item in (key, _native(value)))


def _native(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_native(item) for item in value]
    return value.as_datatype_enum if isinstance(value, tf.DType) else value


def execute(name: str, operands: Sequence[tf.Tensor], attrs: tuple[Any, ...], count: int) -> Any:
    """The list of `count` results of a kernel on real tensors."""
    return tf_private.execute(tf_private.context()._handle, "", name, operands, attrs, count)


def run(op: Op, operands: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    return execute(op.name, operands, flat_attrs(op.name, op.attrs), len(op.results))


def constant(value: Any, dtype: tf.DType | None = None) -> tf.Tensor:
    """A real tensor on the host, even while a graph is being built."""
    # With no device named it would go to the card, and to look at it again would wait for that.
    device = host_device() if are_on_a_card() else ""
    return tf_private.EagerTensor(value, device, dtype and dtype.as_datatype_enum)


def alias(tensor: tf.Tensor) -> tf.Tensor:
    """The same memory with an identity of its own. A variable's handle lies on the host."""
    return tensor._copy_to_device(tensor.backing_device)


def read(handle: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    return execute("ReadVariableOp", [handle], ("dtype", dtype.as_datatype_enum), 1)[0]


def assign(handle: tf.Tensor, value: tf.Tensor) -> None:
    execute("AssignVariableOp", [handle, value], ("dtype", value._datatype_enum()), 0)


def scratch_variable(value: tf.Tensor) -> tf.Tensor:
    """The handle of a new variable that nothing else knows of."""
    attrs = "dtype", value._datatype_enum(), "shape", value.shape.as_list()
    [handle] = execute("VarHandleOp", [], (*attrs, "shared_name", tf_private.ANONYMOUS), 1)
    assign(handle, value)
    return handle


@functools.lru_cache(maxsize=1024)
def kept_by_tapes(name: str, inputs: int, results: int) -> tuple[int, ...]:
    """The positions, among an op's inputs and then its results, of those that a tape keeps.

    TensorFlow has a table of what each gradient leaves unused, but only in C++. So we show the op
    to a tape of our own, and see which tensors live on. No other real tape may be recording.
    """
    tensors = [constant(0.0) for _ in range(inputs + results)]
    references = list(map(weakref.ref, tensors))
    with uninterrupted():
        tape = tf_private.tape_new(False, False)
        tf_private.tape_watch(tape, tensors[0])
        tf_private.record_gradient(name, tensors[:inputs], (), tensors[inputs:], "")
        tf_private.tape_remove(tape)
    del tensors
    return tuple(n for n, reference in enumerate(references) if reference() is not None)


@functools.cache
def is_numeric(dtype_enum: int) -> bool:
    """Whether a region can hold tensors of this dtype."""
    return tf.as_dtype(dtype_enum) in _NUMERIC


def device_for(scope: str) -> str:
    """The full name of the device on which TensorFlow runs an op under `tf.device(scope)`."""
    context = tf_private.context()
    context.ensure_initialized()
    zero = tf_private.EagerTensor(0.0, scope, None)
    attrs = "T", zero._datatype_enum()
    return tf_private.execute(context._handle, scope, "Neg", [zero], attrs, 1)[0].device


@functools.cache
def default_device() -> str:
    """Where TensorFlow runs an op that no one has placed."""
    return device_for("")


@functools.cache
def host_device() -> str:
    return device_for("/device:CPU:0")


@functools.cache
def are_on_a_card() -> bool:
    return default_device() != host_device()


def are_asynchronous() -> bool:
    """Whether a kernel returns once its work is queued."""
    return are_on_a_card() or tf_private.context().is_async()


def wait() -> None:
    """Returns once the kernels so far have done their work."""
    # An asynchronous executor keeps its error, and raises it again at the program's next op.
    with contextlib.suppress(tf.errors.OpError, tf_private.KernelError):
        execute("SyncDevice", [], (), 0)
        tf_private.context().executor.wait()
