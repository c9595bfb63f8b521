"""Updating variables, whole or in part, and gathering from them."""

import tensorflow as tf
from tensorflow import raw_ops as ops

from decomposition_library._elements import negated
from decomposition_library._indexing import broadcast, reshape
from decomposition_library._variables import assign, read
from tfr_expand import Composite


@Composite("AssignAddVariableOp")
def assign_add(resource: tf.Tensor, value: tf.Tensor) -> None:
    [old] = read(resource, like=value)
    assign(resource, ops.AddV2(x=old, y=value))


@Composite("AssignSubVariableOp")
def assign_sub(resource: tf.Tensor, value: tf.Tensor) -> None:
    [old] = read(resource, like=value)
    assign(resource, ops.Sub(x=old, y=value))


@Composite("ResourceGather")
def resource_gather(
    resource: tf.Tensor,
    indices: tf.Tensor,
    batch_dims: int,
    validate_indices: bool,
    dtype: tf.DType,
) -> tf.Tensor:
    """The kernel checks the indices whatever `validate_indices` says."""
    params = ops.ReadVariableOp(resource=resource, dtype=dtype)
    return ops.GatherV2(params=params, indices=indices, axis=batch_dims, batch_dims=batch_dims)


@Composite("ResourceGatherNd")
def resource_gather_nd(resource: tf.Tensor, indices: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    return ops.GatherNd(params=ops.ReadVariableOp(resource=resource, dtype=dtype), indices=indices)


@Composite("ResourceScatterUpdate")
def scatter_update(resource: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor) -> None:
    ops.ResourceScatterNdUpdate(**_by_rows(resource, indices, updates))


@Composite("ResourceScatterAdd")
def scatter_add(resource: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor) -> None:
    ops.ResourceScatterNdAdd(**_by_rows(resource, indices, updates))


@Composite("ResourceScatterSub")
def scatter_sub(resource: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor) -> None:
    ops.ResourceScatterNdAdd(**_by_rows(resource, indices, negated(updates)))


@Composite("ResourceScatterMin")
def scatter_min(resource: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor) -> None:
    ops.ResourceScatterNdMin(**_by_rows(resource, indices, updates))


@Composite("ResourceScatterMax")
def scatter_max(resource: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor) -> None:
    ops.ResourceScatterNdMax(**_by_rows(resource, indices, updates))


@Composite("ResourceScatterNdSub")
def scatter_nd_sub(
    ref: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor, use_locking: bool, policy: str
) -> None:
    if indices.shape.rank < 2:
        raise NotImplementedError("given a plain vector, the kernel applies only its first index")
    ops.ResourceScatterNdAdd(
        ref=ref, indices=indices, updates=negated(updates), bad_indices_policy=policy
    )


def _by_rows(resource: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor) -> dict[str, tf.Tensor]:
    """The arguments of the `Nd` op that updates the same rows. A scalar goes to all of them."""
    row = ops.ReadVariableOp(resource=resource, dtype=updates.dtype).shape[1:]
    count = indices.shape.num_elements()
    shape = [count, *row]
    return {
        "ref": resource,
        "indices": reshape(indices, [count, 1]),
        "updates": reshape(updates, shape) if updates.shape.rank else broadcast(updates, shape),
    }
