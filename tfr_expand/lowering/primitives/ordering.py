"""Finding the greatest elements, and places in sorted rows."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
import tensorflow as tf
from jax import Array, lax

from tfr_expand.lowering.dtypes import is_float, lowest
from tfr_expand.lowering.primitives import _top_k, primitive

# From this length on, two vectorised passes over a row beat the single loop of `lax.argmax`.
_LONG_ROW = 128


@primitive("ArgMax")
def argmax(x: Array, dimension: np.ndarray, *, output_type: tf.DType) -> Array:
    if is_float(x):
        # The kernel starts from the least finite value, which neither NaN nor -inf beats.
        least = lowest(x)
        x = jnp.where(x > least, x, least)
    axis, dtype = dimension.item() % x.ndim, output_type.as_numpy_dtype
    if not _LONG_ROW <= x.shape[axis] <= np.iinfo(np.int32).max:
        return lax.argmax(x, axis, dtype)
    is_greatest = x == x.max(axis, keepdims=True)
    places = lax.broadcasted_iota(np.int32, x.shape, axis)
    return jnp.where(is_greatest, places, x.shape[axis]).min(axis).astype(dtype)


@primitive("TopKV2")
def top_k(x: Array, k: np.ndarray, *, sorted: bool, index_type: tf.DType) -> tuple[Array, Array]:
    if not sorted and k > 1:
        raise NotImplementedError("its unsorted results come in the order of the kernel's heap")
    if is_float(x):
        # XLA ranks -0.0 below 0.0, where the kernel sees a tie.
        _, indices = _top_k.top_k(jnp.where(x == 0, 0, x), int(k))
        values = jnp.take_along_axis(x, indices, -1, mode="promise_in_bounds")
    else:
        values, indices = lax.top_k(x, int(k))
    return values, indices.astype(index_type.as_numpy_dtype)


@primitive("LowerBound")
def lower_bound(rows: Array, values: Array, *, out_type: tf.DType) -> Array:
    return _bisect(rows, values, lambda element: element < values).astype(out_type.as_numpy_dtype)


@primitive("UpperBound")
def upper_bound(rows: Array, values: Array, *, out_type: tf.DType) -> Array:
    places = _bisect(rows, values, lambda element: ~(values < element))
    return places.astype(out_type.as_numpy_dtype)


def _bisect(rows: Array, values: Array, precedes: Callable[[Array], Array]) -> Array:
    """Probes what the kernel probes, so the two agree on NaN and on unsorted rows as well."""

    def halve(_: Array, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bounds
        middle = low + ((high - low) >> 1)
        right = precedes(jnp.take_along_axis(rows, middle, 1, mode="clip")) & (low < high)
        return jnp.where(right, middle + 1, low), jnp.where(right, high, middle)

    length = rows.shape[1]
    start = jnp.zeros(values.shape, np.int32)
    if not length:
        return start
    return lax.fori_loop(0, length.bit_length(), halve, (start, start + length))[0]
