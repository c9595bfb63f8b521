"""Short forms for the elementwise steps that many formulas share."""

from typing import TypeAlias

import tensorflow as tf
from tensorflow import raw_ops as ops

Operand: TypeAlias = tf.Tensor | float


def constant(value: float, like: tf.Tensor) -> tf.Tensor:
    """A scalar in the dtype of `like`."""
    return tf.constant(value, like.dtype)


def where(condition: tf.Tensor, chosen: Operand, otherwise: Operand) -> tf.Tensor:
    """`SelectV2`, where one of the branches may be a Python number."""
    if not tf.is_tensor(chosen):
        chosen = constant(chosen, otherwise)
    return ops.SelectV2(condition=condition, t=chosen, e=otherwise)


def is_zero(x: tf.Tensor) -> tf.Tensor:
    return ops.Equal(x=x, y=0)


def conjugate(x: tf.Tensor) -> tf.Tensor:
    return ops.Conj(input=x) if x.dtype.is_complex else x


def reverse_order(x: tf.Tensor) -> tf.Tensor:
    """Maps the least value to the greatest, and back again when applied twice."""
    if x.dtype.is_bool:
        return ops.LogicalNot(x=x)
    return ops.Invert(x=x) if x.dtype.is_integer else ops.Neg(x=x)


def negated(x: tf.Tensor) -> tf.Tensor:
    """What to add in order to subtract `x`. `Neg` takes no unsigned integers."""
    return ops.Sub(x=constant(0, x), y=x) if x.dtype.is_unsigned else ops.Neg(x=x)


def clamp(x: tf.Tensor, low: tf.Tensor, high: tf.Tensor) -> tf.Tensor:
    """Unlike `Minimum` and `Maximum`, ignores a bound that is NaN, as the kernels do."""
    capped = where(high < x, high, x)
    return where(capped < low, low, capped)


def require_real(x: tf.Tensor) -> None:
    if x.dtype.is_complex:
        raise NotImplementedError("its formula holds for real numbers only")
