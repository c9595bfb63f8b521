"""Operands that come out of an op, so that under expansion they are pending."""

import tensorflow as tf


def op_result(values, dtype=None):
    """A fresh result that nothing has read yet."""
    return tf.constant(values, dtype) * 1 + 0


def touch(x):
    """Pass x through an op that keeps its value, the sign of zero included."""
    if x.dtype == tf.bool:
        return tf.logical_and(x, True)
    return x - tf.zeros([], x.dtype)
