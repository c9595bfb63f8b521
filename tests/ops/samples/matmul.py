import itertools

import numpy as np
import tensorflow as tf

from tests.ops.arrays import BF16, array, dtypes, extremes, i32
from tests.ops.table import add

for dtype in dtypes("MatMul"):
    add("MatMul", a=array((2, 3), dtype), b=array((3, 4), dtype))
    add("MatMul", a=array((3, 2), dtype), b=array((3, 4), dtype), transpose_a=True)
    add("BatchMatMul", x=array((2, 3, 2), dtype), y=array((2, 3, 4), dtype), adj_x=True)
    add("Einsum", inputs=[array((2, 3), dtype), array((4, 3), dtype)], equation="ij,kj->ki")
for dtype in dtypes("BatchMatMulV2"):
    add("BatchMatMulV2", x=array((2, 1, 3, 2), dtype), y=array((3, 2, 4), dtype))

add("MatMul", a=array((3, 2)), b=array((4, 3)), transpose_a=True, transpose_b=True, grad_a=True)
add("MatMul", a=array((2, 0)), b=array((0, 3)))
add("MatMul", a=array((0, 2)), b=array((2, 3)))
add("MatMul", a=extremes(np.float32)[:, None], b=extremes(np.float32)[None])
add("MatMul", a=extremes(np.int32).reshape(2, 4), b=extremes(np.int32).reshape(4, 2))

for adj_x, adj_y in itertools.product([False, True], repeat=2):
    for y in [array((3, 3), np.complex64), array((2, 3, 3), np.complex64, seed=1)]:
        add("BatchMatMulV2", x=array((2, 3, 3), np.complex64), y=y, adj_x=adj_x, adj_y=adj_y)
for x, y in [((0, 2, 3), (1, 3, 2)), ((2, 2, 0), (0, 3)), ((2, 3), (4, 3, 1)), ((2, 3), (3, 1))]:
    add("BatchMatMulV2", x=array(x), y=array(y))

for left, right, result in [
    (np.float32, np.float32, tf.float32),
    (np.int8, np.int8, tf.int32),
    (np.uint8, np.int8, tf.int32),
    (BF16, np.int8, tf.bfloat16),
]:
    x, y = array((2, 2, 3), left, -99, 99), array((1, 4, 3), right, -99, 99)
    add("BatchMatMulV3", x=x, y=y, Tout=result, adj_y=True)

for equation, shapes in [
    ("bhqk,bhkd->bqhd", [(2, 3, 4, 5), (2, 3, 5, 2)]),
    ("...ij,...jk->...ik", [(2, 1, 2, 3), (4, 3, 2)]),
    ("i...,...i->...", [(3, 2), (4, 1, 3)]),
    ("ij,k->", [(2, 3), (4,)]),
    ("acbd,dfebc->fbae", [(2, 3, 4, 5), (5, 2, 3, 4, 3)]),
    ("ab,cd->cadb", [(2, 3), (4, 2)]),
    (",i->i", [(), (3,)]),
    ("ij,jk->ik", [(2, 0), (0, 3)]),
    ("iij,j->ii", [(3, 3, 2), (2,)]),
    ("ii->", [(3, 3)]),
    ("ijk->ki", [(2, 3, 4)]),
    ("...i->i...i", [(2, 3)]),
    ("ij->jiji", [(2, 3)]),
]:
    add("Einsum", inputs=[array(shape) for shape in shapes], equation=equation)
add("Einsum", inputs=[i32([2**31 - 1, 2])], equation="i->")

for dtype, batch, rows in [(d, (2,), 4) for d in dtypes("TridiagonalMatMul")] + [
    (np.float32, (), 1)
]:
    above, main, below = (array((*batch, 1, rows), dtype, seed=seed) for seed in range(3))
    above[..., -1] = below[..., 0] = np.nan  # These lie outside the matrix.
    rhs = array((*batch, rows, 2), dtype)
    add("TridiagonalMatMul", superdiag=above, maindiag=main, subdiag=below, rhs=rhs)

add("SparseMatMul", a=array((3, 2), BF16), b=array((3, 4)), transpose_a=True)
add("SparseMatMul", a=array((2, 3)), b=array((4, 3)), transpose_b=True)
add("SparseMatMul", a=array((2, 3)), b=array((3, 4)), a_is_sparse=True, tier="host")

for dtype in dtypes("Cross"):
    add("Cross", a=array((2, 3), dtype), b=array((2, 3), dtype, seed=1), exact=True)
for vectors in [array((3,)), array((0, 3)), extremes(np.float32).reshape(3, 3)]:
    add("Cross", a=vectors, b=vectors, exact=True)
