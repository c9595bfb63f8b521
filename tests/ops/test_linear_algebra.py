"""What rows of samples cannot show: the precision of products, and guards over many matrices."""

import numpy as np
import pytest
import tensorflow as tf

from tests.lowering.regions import compiled, lowered, run, traced
from tests.ops.arrays import array
from tests.ops.calls import SAMPLES, region_of, run_kernel


@pytest.mark.parametrize("op", ["MatMul", "BatchMatMulV2", "Conv2DBackpropInput", "Conv3D"])
def test_products_follow_the_switch_for_tensor_float_32(op):
    region = region_of([run_kernel(SAMPLES[op][0])])
    try:
        tf.config.experimental.enable_tensor_float_32_execution(False)
        assert "HIGHEST" in lowered(region).as_text()
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(True)
    assert "HIGHEST" not in lowered(region).as_text()


@pytest.mark.parametrize(("size", "dtype"), [(3, np.float32), (5, np.float64), (12, np.float32)])
def test_guard_trips_on_every_singular_matrix_that_the_kernel_refuses(size, dtype):
    executable = compiled(traced(lambda x: [tf.linalg.inv(x)], np.eye(size, dtype=dtype)))
    rng, refused = np.random.default_rng(0), 0
    for _ in range(200):
        matrix = rng.integers(-5, 6, (size, size - 1)) @ rng.integers(-5, 6, (size - 1, size))
        try:
            tf.raw_ops.MatrixInverse(input=tf.constant(matrix.astype(dtype)))
        except tf.errors.InvalidArgumentError:
            refused += 1
            assert not run(executable, matrix.astype(dtype))[0], matrix
    assert refused


@pytest.mark.parametrize(
    ("equation", "x", "weights"),
    [
        ("abc,cde->abde", (2, 3, 40), (40, 5, 10)),
        ("abcd,cde->abe", (2, 3, 4, 10), (4, 10, 50)),
        ("...ij,...jk->...ik", (2, 3, 40), (1, 40, 50)),
        ("...ij,...kj->...ik", (2, 3, 40), (1, 50, 40)),
    ],
)
def test_a_product_makes_no_copy_of_its_weights(equation, x, weights):
    region = traced(lambda *inputs: [tf.einsum(equation, *inputs)], array(x), array(weights))
    assert compiled(region).memory_analysis().temp_size_in_bytes < array(weights).nbytes
