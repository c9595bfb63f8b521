"""Rounding to whole numbers, and the quotients and remainders that go with it."""

import tensorflow as tf
from tensorflow import raw_ops as ops

from decomposition_library._elements import where
from tfr_expand import Composite


@Composite("Ceil")
def ceil(x: tf.Tensor) -> tf.Tensor:
    return -ops.Floor(x=-x)


@Composite("Round")
def round_half_to_even(x: tf.Tensor) -> tf.Tensor:
    if x.dtype.is_integer:  # `tf.round` gives those back without running the op
        raise NotImplementedError("before TensorFlow 2.22 its kernel rounds integers to zero")
    return ops.Rint(x=x)


@Composite("TruncateDiv")
def truncate_div(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    quotient = ops.Div(x=x, y=y)
    if x.dtype.is_integer:
        return quotient
    return where(quotient < 0, ceil(quotient), ops.Floor(x=quotient))


@Composite("FloorDiv")
def floor_div(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    quotient = ops.Div(x=x, y=y)
    if x.dtype.is_floating:
        return ops.Floor(x=quotient)
    if x.dtype.is_unsigned:
        return quotient
    return where(_signs_differ(x - quotient * y, y), quotient - 1, quotient)


@Composite("Mod")
def mod(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    return ops.TruncateMod(x=x, y=y)


@Composite("FloorMod")
def floor_mod(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    if x.dtype.is_integer:
        return x - floor_div(x, y) * y  # `TruncateMod` takes no narrow integers.
    remainder = mod(x, y)
    return where(_signs_differ(remainder, y), remainder + y, remainder)


def _signs_differ(remainder: tf.Tensor, divisor: tf.Tensor) -> tf.Tensor:
    return where(divisor < 0, remainder > 0, remainder < 0)
