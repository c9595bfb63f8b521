"""Ops that change a tensor's shape, or make a tensor of a given shape."""

import numpy as np
import tensorflow as tf
from tensorflow import raw_ops as ops

from decomposition_library._elements import conjugate
from decomposition_library._indexing import full, positions
from decomposition_library._precision import cast
from tfr_expand import Composite


@Composite("Squeeze")
def squeeze(x: tf.Tensor, squeeze_dims: list[int]) -> tf.Tensor:
    ones = {axis for axis, length in enumerate(x.shape) if length == 1}
    dropped = {axis % x.shape.rank for axis in squeeze_dims} or ones
    return ops.Reshape(tensor=x, shape=[n for axis, n in enumerate(x.shape) if axis not in dropped])


@Composite("ExpandDims")
def expand_dims(x: tf.Tensor, dim: np.ndarray) -> tf.Tensor:
    shape = x.shape.as_list()
    shape.insert(dim.item() % (len(shape) + 1), 1)
    return ops.Reshape(tensor=x, shape=shape)


@Composite("ConjugateTranspose")
def conjugate_transpose(x: tf.Tensor, perm: np.ndarray) -> tf.Tensor:
    return conjugate(ops.Transpose(x=x, perm=perm))


@Composite("Fill")
def fill(dims: np.ndarray, value: tf.Tensor) -> tf.Tensor:
    # The kernel also takes a scalar for `dims` and a vector of one element for `value`.
    scalar = ops.Reshape(tensor=value, shape=[]) if value.shape.rank else value
    return ops.BroadcastTo(input=scalar, shape=dims.ravel())


@Composite("ZerosLike")
def zeros_like(x: tf.Tensor) -> tf.Tensor:
    return full(x.shape, 0, x.dtype)


@Composite("OnesLike")
def ones_like(x: tf.Tensor) -> tf.Tensor:
    return full(x.shape, 1, x.dtype)


@Composite("LinSpace")
def lin_space(start: tf.Tensor, stop: tf.Tensor, num: np.ndarray) -> tf.Tensor:
    last = num.item() - 1
    place = cast(positions(last + 1), start.dtype)
    step = ops.RealDiv(x=ops.Sub(x=stop, y=start), y=last)
    between = ops.AddV2(x=start, y=ops.Mul(x=step, y=place))
    rest = ops.SelectV2(condition=ops.Equal(x=positions(last + 1), y=last), t=stop, e=between)
    return ops.SelectV2(condition=ops.Equal(x=place, y=0), t=start, e=rest)


@Composite("Tile")
def tile(x: tf.Tensor, multiples: np.ndarray) -> tf.Tensor:
    axes = list(zip(multiples.tolist(), x.shape, strict=True))
    shape = [count * length for count, length in axes]
    if all(1 in axis for axis in axes):
        return ops.BroadcastTo(input=x, shape=shape)
    spaced = ops.Reshape(tensor=x, shape=[n for length in x.shape for n in (1, length)])
    copies = ops.BroadcastTo(input=spaced, shape=[n for axis in axes for n in axis])
    return ops.Reshape(tensor=copies, shape=shape)
