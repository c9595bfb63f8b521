"""What the table of single ops cannot show: constant bounds, and chains of sparse updates."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow import raw_ops as ops

from tests.lowering.regions import compiled, lowered, run, traced
from tests.ops.arrays import array, i32
from tests.ops.samples.slices import KEYS, bounds

TABLE = array((50, 4))


def test_identities_leave_no_hlo():
    def identities(x):
        x = ops.Snapshot(input=ops.StopGradient(input=ops.Identity(input=x)))
        return ops.IdentityN(input=[ops.EnsureShape(input=x, shape=[None, 4])])

    assert "stablehlo." not in lowered(traced(identities, TABLE)).as_text()


def test_slices_with_constant_bounds_are_static_and_as_eager():
    def slices(x):
        results = []
        for key in map(bounds, KEYS):
            part = ops.StridedSlice(input=x, **key)
            gradient = ops.StridedSliceGrad(shape=[4, 5, 6], dy=part, **key)
            results += [part, gradient]
        return results

    x = array((4, 5, 6))
    region = traced(slices, x)
    assert "dynamic" not in lowered(region).as_text()
    for got, want in zip(run(compiled(region), x)[1], slices(tf.constant(x)), strict=True):
        np.testing.assert_array_equal(got, want.numpy(), strict=True)


def updates(table, rows, last):
    """Sparse updates of each kind with reads between them, then a gather that may fail."""

    def gather(indices):
        return ops.ResourceGather(resource=table, indices=indices, dtype=tf.float32)

    first = gather(rows)
    ops.ResourceScatterSub(resource=table, indices=i32([7, 3, 7]), updates=first)
    second = gather(rows)
    ops.ResourceScatterMul(resource=table, indices=i32([3]), updates=3.0)
    ops.ResourceStridedSliceAssign(ref=table, value=second, **bounds(np.s_[9:4:-2]))
    ops.ResourceStridedSliceAssign(ref=table, value=5.0, **bounds(np.s_[-1]))
    return [first, second, gather(last)]


@pytest.fixture(scope="module")
def update_program():
    return compiled(traced(updates, TABLE, i32([0] * 3), i32([0] * 2), variable=True))


def test_sparse_updates_follow_one_another_as_in_eager(update_program):
    variable, indices = tf.Variable(TABLE), (i32([3, 7, 49]), i32([7, 49]))
    expected = [*updates(variable.handle, *indices), variable]
    ok, results = run(update_program, TABLE, *indices)
    assert ok
    for got, want in zip(results, expected, strict=True):
        np.testing.assert_array_equal(got, want.numpy())


def test_a_tripped_guard_takes_back_every_sparse_update(update_program):
    ok, (*_, table) = run(update_program, TABLE, i32([3, 7, 49]), i32([7, 50]))
    assert not ok
    np.testing.assert_array_equal(table, TABLE)


def test_sparse_updates_never_copy_the_table(update_program):
    assert "f32[50,4]{1,0} copy(" not in update_program.as_text()
