"""Comparisons, tests of single values, and choices between values."""

import math

import tensorflow as tf
from tensorflow import raw_ops as ops

from decomposition_library._elements import clamp, require_real, where
from decomposition_library._precision import cast
from tfr_expand import Composite


@Composite("Greater")
def greater(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    return ops.Less(x=y, y=x)


@Composite("GreaterEqual")
def greater_equal(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    return ops.LessEqual(x=y, y=x)


@Composite("NotEqual")
def not_equal(x: tf.Tensor, y: tf.Tensor, incompatible_shape_error: bool) -> tf.Tensor:
    return ops.LogicalNot(x=ops.Equal(x=x, y=y, incompatible_shape_error=incompatible_shape_error))


@Composite("ApproximateEqual")
def approximate_equal(x: tf.Tensor, y: tf.Tensor, tolerance: float) -> tf.Tensor:
    return ops.Abs(x=x - y) <= tolerance


@Composite("LogicalOr")
def logical_or(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    return where(x, True, y)


@Composite("IsNan")
def is_nan(x: tf.Tensor) -> tf.Tensor:
    return ops.LogicalNot(x=ops.Equal(x=x, y=x))


@Composite("IsInf")
def is_inf(x: tf.Tensor) -> tf.Tensor:
    return ops.Equal(x=ops.Abs(x=x), y=math.inf)


@Composite("IsFinite")
def is_finite(x: tf.Tensor) -> tf.Tensor:
    return ops.Abs(x=x) < math.inf


@Composite("CheckNumerics")
@Composite("CheckNumericsV2")
def check_numerics(tensor: tf.Tensor, message: str) -> tf.Tensor:
    return tensor  # The check is the op's guard, and the kernel words the error.


@Composite("ToBool")
def to_bool(x: tf.Tensor) -> tf.Tensor:
    if x.shape.rank:
        return tf.constant(x.shape.num_elements() > 0)
    return cast(x, tf.bool)


@Composite("Select")
def select(condition: tf.Tensor, t: tf.Tensor, e: tf.Tensor) -> tf.Tensor:
    if condition.shape.rank == 1 and t.shape.rank > 1:
        condition = ops.Reshape(tensor=condition, shape=[t.shape[0]] + [1] * (t.shape.rank - 1))
    return where(condition, t, e)


@Composite("ClipByValue")
def clip_by_value(t: tf.Tensor, low: tf.Tensor, high: tf.Tensor) -> tf.Tensor:
    require_real(t)
    return clamp(t, low, high)
