"""Marks the tensors whose memory another library can write: through DLPack, or behind `__array__`.

A pending op would read such a tensor late, and a constant made from it would never change.
"""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from eager_hooks.base import tf_private
from eager_hooks.base.atomic import once
from eager_hooks.base.patching import Stock, wrap
from eager_hooks.core.lazy import BARRED, attributes
from eager_hooks.ir import kernels, ranges

# TensorFlow copies these, or they are tensors already.
_NEVER_SHARED = (np.ndarray, np.generic, tf.Tensor, tf.Variable)
# These too may give a view of their operand.
_VIEWS = frozenset({"Bitcast", "PreventGradient"})
_ARRAY_PROTOCOLS = ("__array__", "__array_interface__", "__array_struct__")


@once
def install() -> None:
    """Comes before the other hooks, since a program may share tensors before its first block."""
    tf_private.EagerTensorBase._is_shared = False
    wrap(tf_private.pywrap_tfe, "TFE_FromDlpackCapsule", lambda stock, *args: mark(stock(*args)))
    wrap(tf_private.pywrap_tfe, "TFE_ToDlpackCapsule", lambda stock, x: stock(mark(x)))
    wrap(tf_private.constant_op, "convert_to_eager_tensor", _convert)


def mark(tensor: tf.Tensor) -> tf.Tensor:
    attributes(tensor).update(_is_shared=True, _key=BARRED, _kind=None, _literal=None, _placed=None)
    return tensor


def _convert(stock: Stock, value: Any, *rest: Any, **named: Any) -> tf.Tensor:
    tensor, kind = stock(value, *rest, **named), type(value)
    if _may_lend_memory(kind) and kernels.is_numeric(tensor._datatype_enum()):  # type: ignore[arg-type]
        # TensorFlow borrows the array only if it happens to be aligned.
        return mark(tensor) if np.may_share_memory(tensor._numpy(), np.asarray(value)) else tensor
    return tensor


@functools.lru_cache(maxsize=256)
def _may_lend_memory(kind: type) -> bool:
    is_array = any(hasattr(kind, name) for name in _ARRAY_PROTOCOLS) or kind is memoryview
    return is_array and not issubclass(kind, _NEVER_SHARED)


def runs_at_once(name: str) -> bool:
    """Whether an op takes a shared tensor as it is, on its kernel, and not a snapshot of it.

    One that only moves values may give a view, which in eager shows later writes. And it may need
    only a few rows of a large tensor.
    """
    return ranges.only_moves(name) or name in _VIEWS


def mark_views(results: Iterable[tf.Tensor], operands: Iterable[tf.Tensor]) -> None:
    """A kernel that reshapes or slices may give a view of its operand's memory."""
    shared = [operand for operand in operands if operand._is_shared]
    for result in results if shared else ():
        if kernels.is_numeric(result._datatype_enum()) and any(
            _may_overlap(result, operand) for operand in shared
        ):
            mark(result)


def _may_overlap(a: tf.Tensor, b: tf.Tensor) -> bool:
    # Only on the host can we see where a tensor lies.
    return "CPU" not in a.backing_device or np.may_share_memory(a._numpy(), b._numpy())


def snapshot(tensor: tf.Tensor) -> tf.Tensor:
    """What a shared tensor holds now, in memory of its own."""
    return kernels.execute("DeepCopy", [tensor], ("T", tensor._datatype_enum()), 1)[0]
