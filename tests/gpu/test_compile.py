"""XLA compiles every covered op, and every workload's regions, for an H100. Nothing is run."""

import importlib
import pathlib

import jax
import numpy as np
import pytest
import tensorflow as tf
from jax.experimental import topologies

from benchmarks import workloads
from eager_hooks.base import tuning
from tests.lowering.regions import traced
from tests.ops.calls import COLLECTIVES, SAMPLES, region_of, run_kernel
from tests.support import in_graphs
from tfr_expand.compiler import platforms
from tfr_expand.compiler.programs import programs
from tfr_expand.lowering import tiers
from tfr_expand.lowering.programs import jax_settings, trace_program
from tfr_expand.lowering.xla_options import DETERMINISTIC, EXACT

pytestmark = pytest.mark.gpu_compile


@pytest.fixture(scope="module")
def assert_compiles():
    jax.devices()  # which loads the plugin
    card = pathlib.Path(__file__).with_name("h100.txtpb").read_text()
    [h100] = topologies.get_topology_desc(
        "h100", "cuda", target_config=card, topology="1x1x1"
    ).devices

    def check(region, options=EXACT):
        # Tuning would time kernels on the card.
        options = {**platforms.options_for("gpu", options), "xla_gpu_autotune_level": 0}
        with jax_settings():
            lowered = trace_program(region, platforms.sharding_on(h100)).lower()
            try:
                text = lowered.compile(options).as_text()
            except jax.errors.JaxRuntimeError as error:
                # With no card to try them on, XLA has no tiling for some of Triton's products.
                if "TritonBackend does not support a default config" not in str(error):
                    raise
                text = lowered.compile(options | {"xla_gpu_enable_triton_gemm": False}).as_text()
        assert "is_scheduled=true" in text
        return text

    return check


@pytest.mark.parametrize("op", sorted(set(tiers.covered_ops()) - COLLECTIVES))
def test_an_op_compiles(op, assert_compiles):
    rows = [row for row in SAMPLES[op] if row.tier != "host" and not row.raises]
    region = region_of([run_kernel(row) for row in rows[:1] + rows[1:][-1:]])
    if " scatter(" in assert_compiles(region):
        assert_compiles(region, DETERMINISTIC)


def test_a_convolution_of_integers_compiles(assert_compiles):
    x, filter = np.ones((2, 8, 8, 3), np.int32), np.ones((3, 3, 3, 4), np.int32)
    assert_compiles(traced(lambda *both: [tf.nn.conv2d(*both, 1, "SAME")], x, filter))


def test_under_determinism_no_scatter_adds_to_one_row_in_any_order(assert_compiles):
    def unordered(options):
        lines = assert_compiles(region, options).splitlines()
        return [line for line in lines if " scatter(" in line and "unique_indices=true" not in line]

    rows, ids = np.ones((4096, 8), np.float32), np.zeros(4096, np.int32)
    region = traced(lambda *both: [tf.math.unsorted_segment_sum(*both, 64)], rows, ids)
    assert unordered(EXACT) and not unordered(DETERMINISTIC)


def test_pooling_with_channels_first_compiles(assert_compiles):
    def pool(x):
        y = tf.nn.max_pool2d(x, 3, 2, "SAME", "NCHW")
        return tf.gradients(tf.nn.avg_pool2d(y, 2, 2, "VALID", "NCHW"), x, tf.ones((2, 3, 4, 4)))

    assert_compiles(traced(pool, np.ones((2, 3, 16, 16), np.float32)))


@pytest.mark.parametrize("name", sorted(workloads.NAMES))
def test_the_regions_of_a_workload_compile(name, assert_compiles, monkeypatch):
    monkeypatch.setattr(tuning, "OFTEN_RUNS", 1)  # so that sizes which change get programs too
    step, before = importlib.import_module(f"benchmarks.workloads.{name}").build(), set(programs)
    with in_graphs():
        for _ in range(14):
            tf.nest.map_structure(lambda x: x.numpy() if tf.is_tensor(x) else x, step())
        # One of each recompile group, whose members differ only in their shapes.
        regions = {
            p.group: p.region for n, p in programs.items() if n not in before and p.graph_runs
        }
    assert regions
    for region in regions.values():
        assert_compiles(region)
