"""Rounding floats to the values that a quantised tensor can hold.

The last bit decides the level that a value lands on, so each formula keeps its kernel's order of
operations, down to whether it divides by a step or multiplies by the inverse.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow import raw_ops as ops

from decomposition_library._elements import clamp, constant, where
from tfr_expand import Composite


def _round_half_up(x: tf.Tensor) -> tf.Tensor:
    floor = ops.Floor(x=x)
    return where(x - floor >= 0.5, floor + 1, floor)


class _Levels(NamedTuple):
    """Evenly spaced levels, moved so that zero is one of them."""

    low: tf.Tensor
    high: tf.Tensor
    step: tf.Tensor
    inverse_step: tf.Tensor


def _levels(low: tf.Tensor, high: tf.Tensor, num_bits: int, narrow_range: bool) -> _Levels:
    first, last = tf.constant(float(narrow_range)), tf.constant(2.0**num_bits - 1)
    step = (high - low) / (last - first)
    zero = _round_half_up(clamp(first - low / step, first, last))
    return _Levels((first - zero) * step, (last - zero) * step, step, (last - first) / (high - low))


def _snap(x: tf.Tensor, levels: _Levels, divide: bool = False) -> tf.Tensor:
    zero = ops.Floor(x=-levels.low * levels.inverse_step + 0.5)
    shifted = clamp(x, levels.low, levels.high) - levels.low
    steps = shifted / levels.step if divide else shifted * levels.inverse_step
    return ops.Floor(x=steps - zero + 0.5) * levels.step


def _masked(gradients: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    return gradients * ops.Cast(x=mask, DstT=gradients.dtype)


def _is_unset(low: tf.Tensor, high: tf.Tensor) -> tf.Tensor:
    return ops.Equal(x=low, y=0.0) & ops.Equal(x=high, y=0.0)


@Composite("FakeQuantWithMinMaxArgs")
def fixed_range(
    x: tf.Tensor, low: float, high: float, num_bits: int, narrow_range: bool
) -> tf.Tensor:
    return _snap(x, _levels(tf.constant(low), tf.constant(high), num_bits, narrow_range))


@Composite("FakeQuantWithMinMaxArgsGradient")
def fixed_range_gradient(
    gradients: tf.Tensor, x: tf.Tensor, low: float, high: float, num_bits: int, narrow_range: bool
) -> tf.Tensor:
    levels = _levels(tf.constant(low), tf.constant(high), num_bits, narrow_range)
    return _masked(gradients, (x >= levels.low) & (x <= levels.high))


@Composite("FakeQuantWithMinMaxVars")
@Composite("FakeQuantWithMinMaxVarsPerChannel")
def learned_range(
    x: tf.Tensor, low: tf.Tensor, high: tf.Tensor, num_bits: int, narrow_range: bool
) -> tf.Tensor:
    snapped = _snap(x, _levels(low, high, num_bits, narrow_range), divide=low.shape.rank == 0)
    return where(_is_unset(low, high), 0, snapped)


@Composite("FakeQuantWithMinMaxVarsGradient")
@Composite("FakeQuantWithMinMaxVarsPerChannelGradient")
def learned_range_gradient(
    gradients: tf.Tensor,
    x: tf.Tensor,
    low: tf.Tensor,
    high: tf.Tensor,
    num_bits: int,
    narrow_range: bool,
) -> tuple[tf.Tensor, ...]:
    levels, unset = _levels(low, high, num_bits, narrow_range), _is_unset(low, high)
    inside = _masked(gradients, unset | ((x >= levels.low) & (x <= levels.high)))
    axes = np.arange(x.shape.rank - low.shape.rank)
    return inside, *(
        where(unset, 0, ops.Sum(input=_masked(gradients, outside), axis=axes))
        for outside in (x < levels.low, x > levels.high)
    )


@Composite("QuantizeAndDequantizeV2")
@Composite("QuantizeAndDequantizeV4")
def quantize_and_dequantize(
    x: tf.Tensor,
    low: tf.Tensor,
    high: tf.Tensor,
    signed_input: bool,
    num_bits: int,
    range_given: bool,
    round_mode: str,
    narrow_range: bool,
    axis: int,
) -> tf.Tensor:
    """Takes the largest scale at which both ends of the range still fit. Axis -1 means none."""
    others = [n for n in range(x.shape.rank) if n != axis]
    if not range_given:
        low, high = (op(input=x, axis=others, keep_dims=True) for op in (ops.Min, ops.Max))
    else:
        shape = [1 if n in others else length for n, length in enumerate(x.shape)]
        low, high = (ops.Reshape(tensor=end, shape=shape) for end in (low, high))
    first = constant(narrow_range - 2 ** (num_bits - 1) if signed_input else 0, x)
    last = constant(2 ** (num_bits - signed_input) - 1, x)
    low_scale, high_scale = (
        where(level * end > 0, level / end, constant(x.dtype.max, x))
        for level, end in [(first, low), (last, high)]
    )
    by_low = low_scale < high_scale
    step = where(by_low, low / first, high / last)
    if range_given:
        x = clamp(x, where(by_low, low, first * step), where(by_low, last * step, high))
    scaled = x * where(by_low, low_scale, high_scale)
    return (_round_half_up(scaled) if round_mode == "HALF_UP" else ops.Rint(x=scaled)) * step


@Composite("QuantizeAndDequantizeV3")
def quantize_and_dequantize_v3(
    x: tf.Tensor,
    low: tf.Tensor,
    high: tf.Tensor,
    num_bits: np.ndarray,
    signed_input: bool,
    range_given: bool,
    narrow_range: bool,
    axis: int,
) -> tf.Tensor:
    if axis < -1:
        raise NotImplementedError("its axis counts from the end")
    return quantize_and_dequantize(
        x, low, high, signed_input, num_bits.item(), range_given, "HALF_TO_EVEN", narrow_range, axis
    )
