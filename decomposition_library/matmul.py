"""Batched and structured matrix products, and the cross product."""

import math

import tensorflow as tf
from tensorflow import raw_ops as ops

from decomposition_library._elements import conjugate
from decomposition_library._indexing import pad_along
from decomposition_library._precision import cast
from tfr_expand import Composite


@Composite("BatchMatMul")
@Composite("BatchMatMulV2")
def batch_matmul(x: tf.Tensor, y: tf.Tensor, adj_x: bool, adj_y: bool, *_hints: bool) -> tf.Tensor:
    x, y = conjugate(x) if adj_x else x, conjugate(y) if adj_y else y
    if y.shape.rank == 2 and not adj_x:
        # A dense layer on a batch of sequences: one large product beats many small ones.
        *batch, depth = x.shape
        rows = ops.Reshape(tensor=x, shape=[math.prod(batch), depth])
        product = ops.MatMul(a=rows, b=y, transpose_b=adj_y)
        return ops.Reshape(tensor=product, shape=[*batch, product.shape[1]])
    left, right = "ji" if adj_x else "ij", "kj" if adj_y else "jk"
    return ops.Einsum(inputs=[x, y], equation=f"...{left},...{right}->...ik")


@Composite("BatchMatMulV3")
def mixed_batch_matmul(
    x: tf.Tensor, y: tf.Tensor, dtype: tf.DType, adj_x: bool, adj_y: bool, *_hints: bool
) -> tf.Tensor:
    return batch_matmul(cast(x, dtype), cast(y, dtype), adj_x, adj_y)


@Composite("SparseMatMul")
def sparse_matmul(
    a: tf.Tensor,
    b: tf.Tensor,
    transpose_a: bool,
    transpose_b: bool,
    a_is_sparse: bool,
    b_is_sparse: bool,
) -> tf.Tensor:
    if a_is_sparse or b_is_sparse:
        raise NotImplementedError("its kernel skips zeros, even beside NaN")
    a, b = cast(a, tf.float32), cast(b, tf.float32)
    return ops.MatMul(a=a, b=b, transpose_a=transpose_a, transpose_b=transpose_b)


@Composite("Cross")
def cross(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    (ax, ay, az), (bx, by, bz) = (ops.Split(axis=-1, value=v, num_split=3) for v in (a, b))
    return ops.ConcatV2(values=[ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx], axis=-1)


@Composite("TridiagonalMatMul")
def tridiagonal_matmul(
    superdiag: tf.Tensor, maindiag: tf.Tensor, subdiag: tf.Tensor, rhs: tf.Tensor
) -> tf.Tensor:
    above, main, below = (
        ops.Reshape(tensor=diagonal, shape=[*rhs.shape[:-1], 1])
        for diagonal in (superdiag, maindiag, subdiag)
    )

    if not rhs.shape[-2]:
        return rhs
    from_next = pad_along(above[..., :-1, :] * rhs[..., 1:, :], -2, 0, 1)
    from_previous = pad_along(below[..., 1:, :] * rhs[..., :-1, :], -2, 1, 0)
    return main * rhs + from_previous + from_next
