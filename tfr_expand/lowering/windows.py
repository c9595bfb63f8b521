"""The geometry that convolutions and pooling share: a window that slides over a padded image."""

import itertools
from collections.abc import Iterator, Sequence

from jax import Array, lax

Ints = tuple[int, ...]
Pads = list[tuple[int, int]]


def window_pads(
    shape: Sequence[int], window: Sequence[int], strides: Ints, padding: str, explicit: Ints = ()
) -> Pads:
    """The padding before and after each axis of `shape`, from TensorFlow's attributes."""
    if padding == "EXPLICIT":
        return list(zip(explicit[::2], explicit[1::2], strict=True))
    return lax.padtype_to_pads(shape, window, strides, padding)


def pad(x: Array, pads: Pads, value: float) -> Array:
    """`x` with `value` around it. A negative amount crops."""
    if not any(map(any, pads)):
        return x
    return lax.pad(x, lax.full((), value, x.dtype), [(low, high, 0) for low, high in pads])


def taps(padded: Array, window: Sequence[int], strides: Ints) -> Iterator[Array]:
    """For each place in the window, row by row, the image of what every window holds there."""
    spans = [length - extent + 1 for length, extent in zip(padded.shape, window, strict=True)]
    if min(spans[1:]) < 1:
        raise NotImplementedError("no window fits in its input")
    for offsets in itertools.product(*map(range, window)):
        limits = [offset + span for offset, span in zip(offsets, spans, strict=True)]
        yield lax.slice(padded, offsets, limits, strides)


def refuse_gaps(window: Sequence[int], strides: Sequence[int], padding: str) -> None:
    """Leaves to the kernel a sweep over a volume that can stop two or more short of its end.

    Eigen's 3D kernels then shift the windows to the middle, which oneDNN's and XLA's do not.
    """
    gaps = [stride - extent for extent, stride in zip(window, strides, strict=True)]
    if padding == "SAME" and max(gaps) > 1:
        raise NotImplementedError("its stride leaves gaps between its windows")
