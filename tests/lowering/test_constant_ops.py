"""Ops whose operands are all compiled in."""

import numpy as np
import pytest
import tensorflow as tf

from tests.lowering.regions import assert_as_eager, compiled, lowered, run, traced
from tests.ops.arrays import f32


def test_scalar_arithmetic_on_constants_gives_pow_a_constant_exponent():
    def square(x):
        return [x ** (tf.constant(3.0) - 1.0)]

    x = f32([0.5, -1.0, 2.0])
    assert "stablehlo.power" not in lowered(traced(square, x)).as_text()
    assert_as_eager(square, x)


@pytest.mark.parametrize(("dtype", "small"), [(np.float32, 1e-20), (np.float64, 1e-155)])
def test_a_constant_that_underflows_is_zero_as_in_eager(dtype, small):
    def chains():
        x = tf.constant([small, -small, 2], dtype)
        return [
            x * x,
            x * small / small,
            tf.square(x) / small,
            x / (1 / small) > 0,
            tf.math.log(tf.exp(2 * tf.math.log(tf.abs(x)))),
            tf.cast(tf.constant([1e-40, 1], tf.float64), tf.float32),
        ]

    assert_as_eager(chains, tolerance=1e-6)


def test_a_subnormal_constant_is_zero_to_arithmetic_but_can_be_moved():
    def chains():
        x = tf.constant(f32([1e-40, 2]))
        return [x * 1e30, tf.math.log(x), x[::-1], x[::-1] * 1e30]

    assert_as_eager(chains, tolerance=1e-6)


def test_an_op_on_constants_keeps_its_marker():
    region = traced(lambda: [tf.nn.relu(f32([-1, 2]))])
    assert '"tfr.Relu"' in lowered(region).as_text()


def test_constants_that_the_kernel_refuses_trip_the_guard():
    region = traced(lambda: [tf.raw_ops.GatherV2(params=f32([0, 1]), indices=[2], axis=0)])
    assert not run(compiled(region))[0]


def test_a_constant_that_is_handed_on_stays_a_constant():
    assert_as_eager(lambda: [tf.raw_ops.Range(start=tf.stop_gradient(0.0), limit=3.0, delta=1.0)])
