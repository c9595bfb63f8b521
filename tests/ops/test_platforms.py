"""Every covered op lowers for a GPU and a TPU, and what only they ask for runs on the CPU."""

import re

import numpy as np
import pytest
import tensorflow as tf

from tests.lowering.regions import compiled, run, traced
from tests.ops.calls import COLLECTIVES, SAMPLES, region_of, run_kernel
from tests.ops.samples.pooling import edges, ties
from tfr_expand.lowering import programs, tiers
from tfr_expand.lowering.primitives import convolutions

# Calls of the host's own libraries, and for a TPU those of CUDA's.
FOREIGN = {"cuda": ("lapack", "blas_", "ducc"), "tpu": ("lapack", "blas_", "ducc", "cu")}


@pytest.mark.parametrize("op", sorted(set(tiers.covered_ops()) - COLLECTIVES))
def test_op_lowers_for_cuda_and_tpu(op):
    rows = [row for row in SAMPLES[op] if row.tier != "host" and not row.raises]
    calls = [run_kernel(row) for row in (rows[:1] + rows[1:][-1:])]
    with programs.jax_settings():
        traced = programs.trace_program(region_of(calls))
        for platform, foreign in FOREIGN.items():
            lowered = traced.lower(lowering_platforms=(platform,))
            assert lowered.compiler_ir().operation.verify()
            targets = re.findall(r"custom_call @\"?([\w.]+)", lowered.as_text())
            assert not [target for target in targets if target.startswith(foreign)]


@pytest.mark.parametrize(
    ("padding", "stride", "dilation", "depth"), [("SAME", 2, 1, 6), ("VALID", 1, 2, 2)]
)
def test_the_convolution_of_integers_for_a_gpu_equals_xlas_own(padding, stride, dilation, depth):
    random = np.random.default_rng(0)
    x, filter = (random.integers(-9, 9, s, np.int32) for s in [(2, 7, 9, 6), (3, 2, depth, 9)])
    sweep = convolutions.Sweep((1, stride, 1, 1), padding, (), "NHWC", (1, dilation, dilation, 1))
    want = convolutions._dense(x, filter, sweep)
    np.testing.assert_array_equal(convolutions._as_products(x, filter, sweep), want, strict=True)


@pytest.mark.parametrize(
    ("ksize", "strides", "padding"),
    [
        ((2, 3), (2, 3), "VALID"),
        ((3, 2), (2, 1), "SAME"),
        ((5, 4), (2, 3), "SAME"),
        ((2, 3, 2), (2, 1, 2), "SAME"),
    ],
)
def test_pooling_with_channels_first_is_that_with_channels_last(ksize, strides, padding):
    """Only some of the CPU's kernels take that format, though it is a GPU's best."""
    shape = (2, *(7, 6, 5)[: len(ksize)], 3)
    x = np.concatenate([ties(shape), edges(shape) if len(ksize) == 2 else -ties(shape)])

    def pool(x, data_format):
        window = {"ksize": ksize, "strides": strides, "padding": padding}
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = (tf.nn.max_pool2d, tf.nn.max_pool3d)[len(ksize) - 2](
                x, data_format=data_format, **window
            )
        return [y, tape.gradient(y, x)] if len(ksize) == 2 else [y]

    axes, first = "DHW"[-len(ksize) :], np.moveaxis(x, -1, 1)
    _, got = run(compiled(traced(lambda x: pool(x, f"NC{axes}"), first)), first)
    for ours, theirs in zip(got, pool(tf.constant(x), f"N{axes}C"), strict=True):
        np.testing.assert_array_equal(np.moveaxis(ours, 1, -1), theirs)


def test_only_a_cpu_gets_barriers_in_a_recurrence():
    def recurrence(x):
        for _ in range(20):
            x = tf.sin(x) * x
        return [x]

    with programs.jax_settings():
        program = programs.trace_program(traced(recurrence, np.ones(9)))
        texts = [program.lower(lowering_platforms=(name,)).as_text() for name in ("cpu", "cuda")]
    assert ["optimization_barrier" in text for text in texts] == [True, False]
