"""Reading and assigning the variables that an op takes."""

import tensorflow as tf
from tensorflow import raw_ops as ops


def read(*handles: tf.Tensor, like: tf.Tensor) -> list[tf.Tensor]:
    """The values of variables that have the dtype of `like`."""
    return [ops.ReadVariableOp(resource=handle, dtype=like.dtype) for handle in handles]


def assign(handle: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
    ops.AssignVariableOp(resource=handle, value=value)
    return value
