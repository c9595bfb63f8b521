"""Inverses, determinants and least squares, from factorisations."""

import tensorflow as tf
from tensorflow import raw_ops as ops

from decomposition_library._indexing import positions
from decomposition_library._precision import cast, in_float32
from tfr_expand import Composite


def _is_diagonal(size: int) -> tf.Tensor:
    indices = positions(size)
    return ops.Equal(x=ops.Reshape(tensor=indices, shape=[size, 1]), y=indices)


@Composite("MatrixInverse")
@in_float32
def inverse(matrix: tf.Tensor, adjoint: bool) -> tf.Tensor:
    identity = cast(_is_diagonal(matrix.shape[-1]), matrix.dtype)
    identities = ops.BroadcastTo(input=identity, shape=matrix.shape)
    return ops.MatrixSolve(matrix=matrix, rhs=identities, adjoint=adjoint)


@Composite("MatrixDeterminant")
def determinant(matrix: tf.Tensor) -> tf.Tensor:
    sign, logarithm = ops.LogMatrixDeterminant(input=matrix)
    return sign * ops.Exp(x=logarithm)


@Composite("MatrixSolveLs")
def least_squares(
    matrix: tf.Tensor, rhs: tf.Tensor, l2_regularizer: tf.Tensor, fast: bool
) -> tf.Tensor:
    """The normal equations, in whichever of their two forms is smaller."""
    if not fast or 0 in matrix.shape:
        raise NotImplementedError("it needs a complete orthogonal decomposition, or is empty")
    rows, columns = matrix.shape[-2:]
    tall = rows >= columns
    gramian = ops.BatchMatMulV2(x=matrix, y=matrix, adj_x=tall, adj_y=not tall)
    diagonal = _is_diagonal(min(rows, columns))
    ridge = cast(l2_regularizer, matrix.dtype)
    gramian = ops.SelectV2(condition=diagonal, t=gramian + ridge, e=gramian)
    if tall:
        return ops.MatrixSolve(matrix=gramian, rhs=ops.BatchMatMulV2(x=matrix, y=rhs, adj_x=True))
    return ops.BatchMatMulV2(x=matrix, y=ops.MatrixSolve(matrix=gramian, rhs=rhs), adj_x=True)
