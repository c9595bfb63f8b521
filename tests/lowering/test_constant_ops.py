"""Ops whose operands are all compiled in."""

import tensorflow as tf

from tests.lowering.regions import assert_as_eager, lowered, traced
from tests.ops.arrays import f32


def test_scalar_arithmetic_on_constants_gives_pow_a_constant_exponent():
    def square(x):
        return [x ** (tf.constant(3.0) - 1.0)]

    x = f32([0.5, -1.0, 2.0])
    assert "stablehlo.power" not in lowered(traced(square, x)).as_text()
    assert_as_eager(square, x)
