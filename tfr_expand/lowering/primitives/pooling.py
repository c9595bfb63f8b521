"""Max pooling and its gradient. The kernels scan a window row by row, and the first best wins.

`reduce_window` keeps no order, so a small window is unrolled and a large one carries places along.
"""

import functools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tfr_expand.composites.probes import kernel_results
from tfr_expand.lowering.dtypes import is_float, lowest
from tfr_expand.lowering.primitives import primitive
from tfr_expand.lowering.windows import Ints, Pads, pad, refuse_gaps, taps, window_pads

#: An image of values, and the places that they have in the flattened input.
Candidates = tuple[Array, Array]

_MAX_TAPS = 16
_NOWHERE = np.iinfo(np.int32).max  # The place of padding.


def _places(x: Array) -> Array:
    if x.size > _NOWHERE // 2:
        raise NotImplementedError("its input is too large to number")
    return lax.iota(np.int32, x.size).reshape(x.shape)


@primitive("MaxPool")
def max_pool(
    x: Array, *, ksize: Ints, strides: Ints, padding: str, explicit_paddings: Ints, data_format: str
) -> Array:
    _refuse_channels(ksize, data_format)
    pads = window_pads(x.shape, ksize, strides, padding, explicit_paddings)
    least, border = _floors("MaxPool", x.ndim, x.dtype, is_explicit=padding == "EXPLICIT")
    return _pool(pad(x, pads, border.item()), ksize, strides, least)


@primitive("MaxPool3D")
def max_pool_3d(x: Array, *, ksize: Ints, strides: Ints, padding: str, data_format: str) -> Array:
    """Within each plane and then across them, which takes fewer taps."""
    _refuse_channels(ksize, data_format)
    refuse_gaps(ksize, strides, padding)
    least, border = _floors("MaxPool3D", x.ndim, x.dtype, is_explicit=False)
    x = pad(x, window_pads(x.shape, ksize, strides, padding), border.item())
    for axes in ("HW", "D"):
        x = _pool(x, _only(axes, ksize, data_format), _only(axes, strides, data_format), least)
    return x


def _only(axes: str, steps: Ints, data_format: str) -> Ints:
    return tuple(n if axis in axes else 1 for axis, n in zip(data_format, steps, strict=True))


def _refuse_channels(ksize: Ints, data_format: str) -> None:
    """The rest treats all axes alike, so that no format needs a transpose."""
    if ksize[data_format.index("C")] > 1:
        raise NotImplementedError("it pools across channels")


@functools.cache
def _floors(op: str, rank: int, dtype: np.dtype, *, is_explicit: bool) -> np.ndarray:
    """What a window with nothing above -inf gives, inside the image and where it meets padding.

    That is -inf in some kernels and the least finite value in others.
    """
    bottom = -np.inf if jnp.issubdtype(dtype, jnp.floating) else np.iinfo(dtype).min
    pair = [*[1] * (rank - 2), 2, 1]
    attrs = {"T": dtype, "ksize": pair, "strides": [1] * rank, "padding": "SAME"}
    if is_explicit:
        attrs.update(padding="EXPLICIT", explicit_paddings=[0, 0, 0, 0, 0, 1, 0, 0])
    return kernel_results(op, [np.full(pair, bottom, dtype)], **attrs)[0].ravel()


def _pool(x: Array, ksize: Ints, strides: Ints, least: np.ndarray) -> Array:
    """The maximum of `least` and each window of `x`, which is padded. NaN never wins."""
    if math.prod(ksize) <= _MAX_TAPS:
        images = list(taps(x, ksize, strides))
        best = lax.full_like(images[0], least)
        for image in images:
            best = lax.select(lax.lt(best, image), image, best)
        return best
    best = lax.reduce_window(jnp.where(x > least, x, least), least, lax.max, ksize, strides)
    if not is_float(x):
        return best
    # Where zeros tie, the first gives its sign.
    zeros = jnp.where(x == 0, 2 * _places(x) + jnp.signbit(x), _NOWHERE)
    first = lax.reduce_window(zeros, np.int32(_NOWHERE), lax.min, ksize, strides)
    return jnp.where(best == 0, jnp.where(first & 1, -abs(best), abs(best)), best)


@primitive("MaxPoolGrad")
def max_pool_gradient(
    x: Array,
    pooled: Array,
    gradient: Array,
    *,
    ksize: Ints,
    strides: Ints,
    padding: str,
    explicit_paddings: Ints,
    data_format: str,
) -> Array:
    """XLA's `select_and_scatter` takes 25 times as long on a CPU, and treats NaN otherwise."""
    _refuse_channels(ksize, data_format)
    if not gradient.size:
        return jnp.zeros_like(x)
    pads = window_pads(x.shape, ksize, strides, padding, explicit_paddings)
    if ksize == strides and math.prod(ksize) <= _MAX_TAPS and not any(map(any, pads)):
        return _tiled_gradient(x, gradient, ksize, data_format.index("H"))
    winners = _winners(x, ksize, strides, pads).ravel()
    zeros = jnp.zeros(x.size, x.dtype)
    totals = zeros.at[winners].add(gradient.ravel(), mode="drop", wrap_negative_indices=False)
    return totals.reshape(x.shape)


def _tiled_gradient(x: Array, gradient: Array, ksize: Ints, h: int) -> Array:
    """Windows that tile the image, whose rows are axis `h`: each element asks whether it won."""
    best, *others = taps(x, ksize, ksize)
    winner = jnp.zeros(best.shape, np.int32)
    for number, tap in enumerate(others, 1):
        wins = lax.lt(best, tap)
        best = lax.select(wins, tap, best)
        winner = lax.select(wins, lax.full_like(winner, number), winner)
    (rows, columns), (height, width) = gradient.shape[h : h + 2], ksize[h : h + 2]
    tiles = (*gradient.shape[:h], rows, height, columns, width, *gradient.shape[h + 2 :])
    within = h + 1, h + 3
    down, across = (lax.broadcasted_iota(np.int32, tiles, axis) for axis in within)
    between = [axis for axis in range(len(tiles)) if axis not in within]
    winner, spread = (lax.broadcast_in_dim(y, tiles, between) for y in (winner, gradient))
    # The kernel adds to zeros, which turns -0.0 into 0.0.
    won = (winner == down * width + across) & (spread != 0)
    covered = lax.select(won, spread, lax.full_like(spread, 0))
    covered = covered.reshape(np.multiply(gradient.shape, ksize).tolist())
    return pad(covered, [(0, n - m) for n, m in zip(x.shape, covered.shape, strict=True)], 0)


def _winners(x: Array, ksize: Ints, strides: Ints, pads: Pads) -> Array:
    """The place of each window's winner. NaN wins only where it comes first."""
    places = _places(x)
    least = np.array(-np.inf, x.dtype) if is_float(x) else lowest(x)
    if math.prod(ksize) <= _MAX_TAPS:
        values = taps(pad(x, pads, least.item()), ksize, strides)
        candidates = zip(values, taps(pad(places, pads, _NOWHERE), ksize, strides), strict=True)
        return functools.reduce(_scan_step, candidates)[1]
    operands, start = (jnp.where(x > least, x, least), places), (least, np.int32(_NOWHERE))
    _, best = lax.reduce_window(operands, start, _best_of_two, ksize, strides, pads)
    first = lax.reduce_window(places, np.int32(_NOWHERE), lax.min, ksize, strides, pads)
    return lax.select(jnp.isnan(x.ravel()[first]), first, best)


def _scan_step(old: Candidates, new: Candidates) -> Candidates:
    wins = (old[1] == _NOWHERE) | (old[0] < new[0])
    return lax.select(wins, new[0], old[0]), lax.select(wins, new[1], old[1])


def _best_of_two(a: Candidates, b: Candidates) -> Candidates:
    wins = (a[0] < b[0]) | ((a[0] == b[0]) & (b[1] < a[1]))
    return lax.select(wins, b[0], a[0]), lax.select(wins, b[1], a[1])
