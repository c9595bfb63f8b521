"""Slicing, joining and indexing, as several families of composites need them.

A helper emits no op where it would change nothing, since XLA's simplifier is off.
"""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from tensorflow import raw_ops as ops

from decomposition_library._precision import cast


def section(x: tf.Tensor, axis: int, start: int, stop: int) -> tf.Tensor:
    """The elements from `start` up to `stop` along `axis`."""
    begin, size = [0] * x.shape.rank, x.shape.as_list()
    begin[axis], size[axis] = start, stop - start
    return ops.Slice(input=x, begin=begin, size=size)


def concat(values: list[tf.Tensor], axis: int) -> tf.Tensor:
    """`ConcatV2`, which refuses a list of one."""
    return ops.ConcatV2(values=values, axis=axis) if len(values) > 1 else values[0]


def reshape(x: tf.Tensor, shape: Sequence[int]) -> tf.Tensor:
    return x if x.shape == shape else ops.Reshape(tensor=x, shape=np.array(shape, np.int64))


def broadcast(x: tf.Tensor, shape: Sequence[int]) -> tf.Tensor:
    return x if x.shape == shape else ops.BroadcastTo(input=x, shape=np.array(shape, np.int64))


def full(shape: Sequence[int], value: float, dtype: tf.DType) -> tf.Tensor:
    return broadcast(tf.constant(np.array(value, dtype.as_numpy_dtype)), shape)


def pad_along(x: tf.Tensor, axis: int, before: int, after: int, value: float = 0) -> tf.Tensor:
    paddings = np.zeros((x.shape.rank, 2), np.int64)
    paddings[axis] = before, after
    return ops.PadV2(input=x, paddings=paddings, constant_values=full([], value, x.dtype))


def positions(count: int, dtype: tf.DType = tf.int32) -> tf.Tensor:
    """0, 1, ... up to `count`."""
    start, limit, delta = (tf.constant(n, dtype) for n in (0, count, 1))
    return ops.Range(start=start, limit=limit, delta=delta)


def add_rows(tensor: tf.Tensor, ids: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """`tensor` with `rows` added at `ids`. Those out of range are dropped."""
    if 0 in tensor.shape:
        return tensor
    count = ids.shape.num_elements()
    return ops.TensorScatterAdd(
        tensor=tensor,
        indices=reshape(cast(ids, tf.int32) if ids.dtype == tf.int16 else ids, [count, 1]),
        updates=reshape(rows, [count, *tensor.shape[1:]]),
    )


def flat_index(indices: tf.Tensor, lengths: Sequence[int]) -> tf.Tensor:
    """Each vector along the last axis of `indices` as a position in a flattened `lengths`."""
    if len(lengths) == 1:
        return reshape(indices, indices.shape[:-1])
    strides = np.array([math.prod(lengths[axis + 1 :]) for axis in range(len(lengths))], np.int64)
    return ops.Sum(input=ops.Mul(x=cast(indices, tf.int64), y=strides), axis=-1)
