"""Colour spaces, and adjustments of hue, saturation and contrast."""

import numpy as np
import tensorflow as tf
from tensorflow import raw_ops as ops

from decomposition_library._elements import where
from tfr_expand import Composite


def _channels(images: tf.Tensor) -> list[tf.Tensor]:
    return ops.Split(axis=-1, value=images, num_split=3)


def _extremes(images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The least and the greatest channel of each pixel."""
    red, green, blue = _channels(images)
    low, high = ops.Minimum(x=red, y=green), ops.Maximum(x=red, y=green)
    return ops.Minimum(x=low, y=blue), ops.Maximum(x=high, y=blue)


def _unit(x: tf.Tensor) -> tf.Tensor:
    return ops.Minimum(x=ops.Maximum(x=x, y=0), y=1)


def _hue(images: tf.Tensor) -> tf.Tensor:
    (red, green, blue), (low, high) = _channels(images), _extremes(images)
    scale = ops.Reciprocal(x=high - low) * (1 / 6)
    cool = where(
        ops.Equal(x=green, y=high), scale * (blue - red) + 2 / 6, scale * (red - green) + 4 / 6
    )
    hue = where(high > low, where(ops.Equal(x=red, y=high), scale * (green - blue), cool), 0)
    return where(hue < 0, hue + 1, hue)


def _pure_colour(hue: tf.Tensor) -> tf.Tensor:
    """The RGB of a hue at full saturation and value."""
    peaks, signs, offsets = np.array([[3, 2, 4], [1, -1, -1], [-1, 2, 2]], hue.dtype.as_numpy_dtype)
    return _unit(abs(hue * 6 - peaks) * signs + offsets)


@Composite("RGBToHSV")
def rgb_to_hsv(images: tf.Tensor) -> tf.Tensor:
    low, high = _extremes(images)
    saturation = where(high > 0, (high - low) / high, 0)
    return ops.ConcatV2(values=[_hue(images), saturation, high], axis=-1)


@Composite("HSVToRGB")
def hsv_to_rgb(images: tf.Tensor) -> tf.Tensor:
    hue, saturation, value = _channels(images)
    return ((1 - saturation) + saturation * _pure_colour(hue)) * value


@Composite("AdjustHue")
def adjust_hue(images: tf.Tensor, delta: tf.Tensor) -> tf.Tensor:
    low, high = _extremes(images)
    turned = _hue(images) + delta
    return low + (high - low) * _pure_colour(turned - ops.Floor(x=turned))


@Composite("AdjustSaturation")
def adjust_saturation(images: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
    hue, saturation, value = _channels(ops.RGBToHSV(images=images))
    adjusted = ops.ConcatV2(values=[hue, _unit(saturation * scale), value], axis=-1)
    return ops.HSVToRGB(images=adjusted)


@Composite("AdjustContrastv2")
def adjust_contrast(images: tf.Tensor, contrast_factor: tf.Tensor) -> tf.Tensor:
    mean = ops.Mean(input=images, axis=[-3, -2], keep_dims=True)
    return (images - mean) * contrast_factor + mean
