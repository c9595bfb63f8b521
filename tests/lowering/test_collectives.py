"""`XlaSharding` and `XlaAllReduce`."""

import itertools

import jax
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops as xla
from tensorflow.python.compiler.xla.experimental.xla_sharding import Sharding

import tfr_expand
from tfr_expand import op_expansion
from tfr_expand.lowering import layouts

ON_ONE_DEVICE = getattr(Sharding, "single_device", None) or Sharding.assign_device  # before 2.22
MESH = jax.make_mesh((2, 2), ("a", "b"), devices=jax.devices("cpu"))
REDUCTIONS = {
    "Add": (np.sum, "add"),
    "Mean": (np.mean, "add"),
    "Min": (np.min, "minimum"),
    "Max": (np.max, "maximum"),
    "Mul": (np.prod, "multiply"),
}


def all_reduce(x, groups, reduce_op):
    return xla.xla_all_reduce(x, groups, reduce_op, "CrossReplicaAndPartition")


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("reduce_op", REDUCTIONS)
def test_all_reduce_is_the_same_on_a_mesh_on_one_device_and_cold(reduce_op, dtype):
    value, groups = (np.arange(24).reshape(8, 3) % 11 - 6).astype(dtype), [[0, 3], [2, 1]]
    blocks, (reduce, name) = value.reshape(4, 2, 3), REDUCTIONS[reduce_op]
    outer, inner = reduce(blocks[[0, 3]], 0), reduce(blocks[[1, 2]], 0)
    expected = np.concatenate([outer, inner, inner, outer]).astype(dtype)
    for options, on_xla in [({"mesh": MESH}, 1), ({"compile": "always"}, 1), ({}, 0)]:
        tfr_expand.reset_counters()
        with op_expansion(**options):
            result = all_reduce(tf.constant(value), groups, reduce_op)
        assert tfr_expand.counters()["ops_on_xla"] == on_xla
        np.testing.assert_array_equal(result.numpy(), expected, strict=True)
    with op_expansion(mesh=MESH):
        text = tfr_expand.lower(all_reduce, tf.constant(value), groups, reduce_op)
    assert f"stablehlo.{name}" in text.split("stablehlo.all_reduce")[1].split("return")[0]


def test_all_reduce_of_one_participant_is_as_under_jit_compile():
    x = tf.constant(2.5)
    expected = tf.function(all_reduce, jit_compile=True)(x, [[0]], "Mean")
    assert "stablehlo.all_reduce" in tfr_expand.lower(all_reduce, x, [[0]], "Mean")
    for options in ({"compile": "always"}, {"mesh": MESH}):
        tfr_expand.reset_counters()
        with op_expansion(**options):
            assert float(all_reduce(x, [[0]], "Mean")) == float(expected)
        assert tfr_expand.counters()["ops_on_xla"] == 1


@pytest.mark.parametrize(
    ("groups", "reduce_op", "message"),
    [
        ([[0, 0]], "Add", "each participant"),
        ([0, 1], "Add", "matrix"),
        ([[0, 1, 2]], "Add", "cannot divide"),
        ([[0]], "Xor", "reduce_op among"),
    ],
)
def test_a_bad_all_reduce_is_refused(groups, reduce_op, message):
    with op_expansion(mesh=MESH), pytest.raises(tf.errors.InvalidArgumentError, match=message):
        all_reduce(tf.ones(4), groups, reduce_op)


@pytest.mark.parametrize(
    ("sharding", "piece"),
    [
        (Sharding.tile(np.arange(4).reshape(2, 2)), (4, 2)),
        (Sharding.tile(np.array([[0], [2], [1], [3]])), (2, 4)),
        (Sharding.partial_tile(np.arange(4).reshape(1, 2, 2)), (8, 2)),
        (Sharding.replicate(), (8, 4)),
        (Sharding.tile(np.array([[0, 3], [1, 2]])), None),
        (ON_ONE_DEVICE(1), None),
    ],
)
def test_tensorflows_own_annotations_lay_a_tensor_out(sharding, piece):
    value = np.arange(32.0).reshape(8, 4)

    def annotate():
        return xla.xla_sharding(tf.constant(value), sharding=sharding.proto.SerializeToString())

    with op_expansion(mesh=MESH):
        assert ("sharding_constraint" in tfr_expand.lower(annotate)) == bool(piece)
        x = annotate()
    assert x._array.sharding.shard_shape(value.shape) == (piece or value.shape)
    np.testing.assert_array_equal(x, value)


def test_every_layout_survives_its_encoding_on_a_large_mesh():
    mesh = jax.sharding.AbstractMesh((4, 8, 16), ("a", "b", "c"))
    for axes in itertools.permutations(mesh.axis_names):
        for first, second in itertools.combinations_with_replacement(range(4), 2):
            layout = axes[:first], (), axes[first:second]
            assert layouts.decode(layouts.encode(layout, mesh), 3, mesh) == layout
