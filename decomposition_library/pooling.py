"""Max pooling with its window as an input, its gradient in 3D, and its second derivatives."""

import numpy as np
import tensorflow as tf
from tensorflow import raw_ops as ops

from decomposition_library._windows import sum_into, window_places, windows
from tfr_expand import Composite


@Composite("MaxPoolV2")
def max_pool_v2(
    x: tf.Tensor, ksize: np.ndarray, strides: np.ndarray, padding: str, data_format: str
) -> tf.Tensor:
    window = {"ksize": ksize.tolist(), "strides": strides.tolist(), "padding": padding}
    return ops.MaxPool(input=x, data_format=data_format, **window)


@Composite("MaxPoolGradV2")
def max_pool_grad_v2(
    x: tf.Tensor,
    pooled: tf.Tensor,
    grad: tf.Tensor,
    ksize: np.ndarray,
    strides: np.ndarray,
    padding: str,
    data_format: str,
) -> tf.Tensor:
    window = {"ksize": ksize.tolist(), "strides": strides.tolist(), "padding": padding}
    return ops.MaxPoolGrad(
        orig_input=x, orig_output=pooled, grad=grad, data_format=data_format, **window
    )


@Composite("MaxPool3DGrad")
def max_pool_3d_grad(
    x: tf.Tensor,
    pooled: tf.Tensor,
    grad: tf.Tensor,
    ksize: list[int],
    strides: list[int],
    padding: str,
    data_format: str,
) -> tf.Tensor:
    """Unlike in two dimensions, every element close to the maximum gets the whole gradient."""
    _require_channels_last(data_format)
    places = window_places(x.shape, ksize, strides, padding)
    close = abs(windows(x, places, np.nan) - pooled[..., None, :]) < 1e-5
    shares = ops.SelectV2(condition=close, t=grad[..., None, :], e=tf.constant(0, grad.dtype))
    shares = ops.Reshape(tensor=shares, shape=[x.shape[0], places.size, x.shape[-1]])
    count = x.shape[1:-1].num_elements()
    sums = sum_into(shares, np.where(places < count, places, -1).ravel(), count, axis=1)
    return ops.Reshape(tensor=sums, shape=x.shape)


@Composite("MaxPoolGradGrad")
@Composite("MaxPool3DGradGrad")
def max_pool_grad_grad(
    x: tf.Tensor,
    pooled: tf.Tensor,
    grad: tf.Tensor,
    ksize: list[int],
    strides: list[int],
    padding: str,
    data_format: str,
) -> tf.Tensor:
    """For each window, `grad` at the first element that equals the maximum, or else zero."""
    _require_channels_last(data_format)
    places = window_places(x.shape, ksize, strides, padding)
    extent = places.shape[-1]
    inside = (places < x.shape[1:-1].num_elements())[..., None]
    found = ops.Equal(x=windows(x, places), y=pooled[..., None, :]) & inside
    order = np.arange(extent, dtype=np.int32)[:, None]
    first = ops.Min(input=ops.SelectV2(condition=found, t=order, e=extent), axis=-2, keep_dims=True)
    chosen, zero = ops.Equal(x=order, y=first), tf.constant(0, grad.dtype)
    return ops.Sum(input=ops.SelectV2(condition=chosen, t=windows(grad, places), e=zero), axis=-2)


@Composite("MaxPoolGradGradV2")
def max_pool_grad_grad_v2(
    x: tf.Tensor,
    pooled: tf.Tensor,
    grad: tf.Tensor,
    ksize: np.ndarray,
    strides: np.ndarray,
    padding: str,
    data_format: str,
) -> tf.Tensor:
    return max_pool_grad_grad(
        x, pooled, grad, ksize.tolist(), strides.tolist(), padding, data_format
    )


def _require_channels_last(data_format: str) -> None:
    if not data_format.endswith("C"):
        raise NotImplementedError(f"its data format is {data_format}")
