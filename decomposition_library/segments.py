"""Reductions over the rows that share a segment id.

Where an op is not told the number of segments, the last id sets the size of its result. The ids
are then constants, so such an op fuses for as long as they stay the same, as a graph's edges do.
"""

import numpy as np
import tensorflow as tf
from tensorflow import raw_ops as ops

from decomposition_library._elements import reverse_order
from decomposition_library._indexing import add_rows, broadcast, full
from tfr_expand import Composite


@Composite("UnsortedSegmentSum")
def unsorted_sum(data: tf.Tensor, ids: tf.Tensor, num_segments: np.ndarray) -> tf.Tensor:
    zeros = full([num_segments.item(), *data.shape[ids.shape.rank :]], 0, data.dtype)
    return add_rows(zeros, ids, data)


@Composite("UnsortedSegmentMin")
def unsorted_min(data: tf.Tensor, ids: tf.Tensor, num_segments: np.ndarray) -> tf.Tensor:
    return reverse_order(
        ops.UnsortedSegmentMax(data=reverse_order(data), segment_ids=ids, num_segments=num_segments)
    )


@Composite("SegmentSum")
def segment_sum(data: tf.Tensor, ids: np.ndarray) -> tf.Tensor:
    # The kernel copies a row that is alone in its segment, so its negative zeros stay.
    zeros = np.where(np.bincount(ids) == 1, -0.0, 0.0)
    start = _per_row(zeros, data)
    return add_rows(broadcast(start, [len(zeros), *data.shape[1:]]), tf.constant(ids), data)


@Composite("SegmentMean")
def segment_mean(data: tf.Tensor, ids: np.ndarray) -> tf.Tensor:
    return ops.Div(x=segment_sum(data, ids), y=_per_row(np.maximum(np.bincount(ids), 1), data))


@Composite("SegmentProd")
def segment_prod(data: tf.Tensor, ids: np.ndarray) -> tf.Tensor:
    return ops.UnsortedSegmentProd(data=data, segment_ids=ids, num_segments=_count(ids))


@Composite("SegmentMax")
def segment_max(data: tf.Tensor, ids: np.ndarray) -> tf.Tensor:
    return _zero_where_empty(_greatest(data, ids), ids)


@Composite("SegmentMin")
def segment_min(data: tf.Tensor, ids: np.ndarray) -> tf.Tensor:
    return _zero_where_empty(reverse_order(_greatest(reverse_order(data), ids)), ids)


def _greatest(data: tf.Tensor, ids: np.ndarray) -> tf.Tensor:
    greatest = ops.UnsortedSegmentMax(data=data, segment_ids=ids, num_segments=_count(ids))
    if data.dtype.is_integer:
        return greatest
    # That op starts from the lowest finite value, not from -inf. This one overlooks NaN.
    bottom = full(greatest.shape, -np.inf, data.dtype)
    unbounded = ops.TensorScatterMax(tensor=bottom, indices=ids[:, None], updates=data)
    return ops.SelectV2(condition=ops.Equal(x=greatest, y=greatest), t=unbounded, e=greatest)


def _zero_where_empty(rows: tf.Tensor, ids: np.ndarray) -> tf.Tensor:
    filled = np.bincount(ids) > 0
    if filled.all():
        return rows
    condition = filled.reshape(-1, *[1] * (rows.shape.rank - 1))
    return ops.SelectV2(condition=condition, t=rows, e=full([], 0, rows.dtype))


def _count(ids: np.ndarray) -> np.ndarray:
    return np.asarray(ids.max(initial=-1) + 1)


def _per_row(values: np.ndarray, like: tf.Tensor) -> tf.Tensor:
    """One value for each row, ready to broadcast against a tensor such as `like`."""
    column = values.reshape(-1, *[1] * (like.shape.rank - 1))
    return tf.constant(column.astype(like.dtype.as_numpy_dtype))
