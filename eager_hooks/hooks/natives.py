"""TensorFlow's other ways into C++, each of which would refuse a lazy tensor or crash on it."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import tensorflow as tf

from eager_hooks.base import tf_private
from eager_hooks.base.atomic import lock, no_gc
from eager_hooks.base.patching import Stock, wrap
from eager_hooks.core.lazy import BARRED, LazyTensor, all_real
from eager_hooks.hooks import host
from eager_hooks.runtime import reasons
from eager_hooks.runtime.process import current, runtime


def install() -> None:
    native = tf_private.pywrap_tfe
    wrap(native, "TFE_Py_ExecuteCancelable", _execute_cancelable)
    wrap(native, "TFE_Py_PackEagerTensors", _pack)
    wrap(native, "TF_GetCompilerIr", _compiler_ir)
    wrap(native, "TFE_Py_TensorShapeSlice", _shape_slice)
    wrap(native, "TFE_ToDlpackCapsule", _export)
    wrap(native, "TFE_DlpackDevice", _on_real_tensors)
    wrap(tf_private.constant_op, "convert_to_eager_tensor", _convert_to_eager_tensor)
    # C++ asks for this as it makes a tensor, and crashes if the answer is an exception. The stock
    # property is Python, in which a KeyboardInterrupt can be raised.
    tf_private.Context._handle = property(attrgetter("_context_handle"))


def _execute_cancelable(stock: Stock, context: Any, device: str, name: Any, *rest: Any) -> Any:
    name = tf.compat.as_str(name)
    return host.execute(current.thread, None, context, device, name, *rest, stock=stock)


def _pack(stock: Stock, context: Any, tensors: Sequence[Any]) -> Any:
    for tensor in tensors:
        host.escape(tensor)
    return stock(context, all_real(tensors))


def _compiler_ir(stock: Stock, *args: Any) -> Any:
    return host.on_real_values(current.thread, None, "ReadVariableOp", stock, args)


def _shape_slice(stock: Stock, tensors: Sequence[Any], axis: int) -> tf.Tensor:
    """The length of each tensor along an axis, which needs none of their values."""
    if not any(type(tensor) is LazyTensor for tensor in tensors):
        return stock(tensors, axis)
    lengths = [tensor._shape_tuple()[axis] for tensor in tensors]
    if None in lengths:
        return tf.stack([tf.shape(tensor)[axis] for tensor in tensors])
    return tf.constant(lengths, tf.int32)


def _export(stock: Stock, tensor: Any) -> Any:
    """The other side may write the tensor from now on, so what is pending on it runs first."""
    exported = all_real(tensor)
    with no_gc, lock:
        for thread in list(runtime.active):
            if thread.uses(getattr(tensor, "_id", None)):
                thread.drain(reasons.EXPORT)
        if type(tensor) is LazyTensor:
            tensor._is_shared, tensor._key, tensor._array = True, BARRED, None
    return stock(exported)


def _on_real_tensors(stock: Stock, tensor: Any) -> Any:
    return stock(all_real(tensor))


def _convert_to_eager_tensor(stock: Stock, value: Any, context: Any, dtype: Any = None) -> Any:
    """The C++ conversion takes real scalar tensors in a list, and refuses lazy ones."""
    try:
        return stock(value, context, dtype)
    except (TypeError, ValueError):
        if not isinstance(value, list | tuple) or not _holds_lazy(value):
            raise
    return stock(all_real(value), context, dtype)


def _holds_lazy(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_lazy, value))
    return type(value) is LazyTensor
