"""What becomes one executable, and where regions end."""

import importlib

import numpy as np
import pytest
import tensorflow as tf

import tfr_expand
from eager_hooks.base import tuning
from eager_hooks.ir.size_rules import RULES
from eager_hooks.runtime.exits import Exit
from eager_hooks.runtime.process import current
from tests.support import assert_close, computed, counting, in_graphs, on_xla, to_numpy

TRACEABLE = (
    *("big_matmul", "black_scholes", "gnn", "heat_stencil", "kalman_filter", "keras_cnn"),
    *("keras_mlp_adam", "lstm_cell", "mlp_sgd", "nbody", "pinn", "transformer_train"),
)
DYNAMIC = ("greedy_decode", "hmc_sampler", "kmeans", "reinforce", "tree_rnn", "vae_dataset")


def build(name):
    return importlib.import_module(f"benchmarks.workloads.{name}").build()


@pytest.mark.parametrize("name", TRACEABLE)
def test_a_warm_step_is_one_executable_with_eagers_results(name):
    step = build(name)
    want = [to_numpy(step()) for _ in range(5)]
    step = build(name)
    errors = "deferred" if name == "kalman_filter" else "immediate"  # it inverts computed matrices
    with tfr_expand.op_expansion(compile="always", errors=errors):
        got = [to_numpy(step()) for _ in range(4)]
        with counting() as warm:
            got.append(to_numpy(step()))
    assert (warm.executions, warm.ops_on_tf, warm.compiles) == (1, 0, 0)
    assert_close(got, want, rtol=2e-3)


@pytest.mark.parametrize("name", DYNAMIC)
def test_a_dynamic_workload_gives_eagers_results_on_xla(name):
    steps = {"greedy_decode": 1, "reinforce": 2, "tree_rnn": 2}.get(name, 4)
    step = build(name)
    want = [to_numpy(step()) for _ in range(steps)]
    step = build(name)
    with on_xla() as grown:
        got = [to_numpy(step()) for _ in range(steps)]
    assert grown.ops_on_xla > 4 * grown.ops_on_tf
    assert_close(got, want, rtol=2e-3)


def test_code_that_never_repeats_is_never_compiled():
    with counting() as grown, tfr_expand.op_expansion():
        tf.reduce_sum(tf.sin(computed([0.1, 0.2, 0.7]))).numpy()
        tfr_expand.wait_for_compiles()
    assert (grown.compiles, grown.ops_on_xla) == (0, 0)
    assert grown.ops_on_tf == grown.nodes == 4


def test_a_hot_region_compiles_in_the_background_and_then_runs_on_xla():
    x = tf.linspace(0.0, 1.0, 5000)
    with tfr_expand.op_expansion():
        cold = [float(tf.reduce_sum(tf.tanh(x) * x + 3.0)) for _ in range(3)]
        tfr_expand.wait_for_compiles()
        with counting() as grown:
            hot = float(tf.reduce_sum(tf.tanh(x) * x + 3.0))
    assert (grown.ops_on_xla, grown.ops_on_tf, grown.nodes) == (4, 0, 4)
    assert hot == pytest.approx(cold[0], rel=1e-5)


def test_leaving_a_compiled_path_replays_what_was_pending():
    x, v = tf.linspace(0.0, 1.0, 5000), tf.Variable(1.0)

    def step(last):
        v.assign_add(1.0)
        return last(tf.cosh(x) * v).numpy()

    with tfr_expand.op_expansion():
        for _ in range(3):
            step(tf.sin)
        tfr_expand.wait_for_compiles()
        with counting() as hot:
            step(tf.sin)
        with counting() as diverged:
            got = step(tf.cos)
    assert (hot.ops_on_tf, diverged.ops_on_xla) == (0, 0)
    assert_close(got, tf.cos(tf.cosh(x) * 6.0))


@pytest.mark.parametrize("prologue", [False, True])
@pytest.mark.parametrize("mode", ["auto", "always"])
def test_steps_that_read_nothing_find_their_own_boundaries(mode, prologue):
    def train(steps):
        w = tf.Variable(np.linspace(-1, 1, 4096, dtype=np.float32))
        target = tf.sin(w) * 0.3 if prologue else 0.3
        for step in range(steps):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum((tf.tanh(w) - target) ** 2)
            w.assign_sub(1e-3 * tape.gradient(loss, w))
            if step == 10:
                tfr_expand.wait_for_compiles()
            assert len(current.thread.launches.queue) <= tuning.MAX_LAUNCHES
        return w

    want = train(1000)
    with on_xla(compile=mode) as grown:
        got = train(1000)
    assert grown.compiles <= 4
    assert 980 <= grown.executions <= 1002
    assert_close(got, want, rtol=1e-3)


def test_a_loop_that_writes_no_variable_is_cut_too():
    with on_xla() as grown:
        x = tf.constant([0.0] * 16)
        for _ in range(3000):
            x = x + 1.0
    assert grown.compiles <= 3 < grown.executions
    assert x.numpy().tolist() == [3000.0] * 16


def test_no_region_passes_the_size_limit_even_under_a_tape(monkeypatch):
    monkeypatch.setattr(tuning, "MAX_OPS_UNDER_A_TAPE", 40)
    x = tf.constant([0.5, 0.25, 0.125])
    with on_xla() as grown, tf.GradientTape() as tape:
        tape.watch(x)
        y = x
        for _ in range(100):
            y = y * 1.01
    assert grown.executions == 3
    assert_close(tape.gradient(y, x), np.full(3, 1.01**100, np.float32))


@pytest.mark.parametrize("wrap", [float, np.float32, tf.constant])
def test_a_scalar_that_changes_becomes_a_parameter(wrap):
    x = tf.linspace(0.0, 1.0, 77)
    with on_xla() as grown:
        got = [float(tf.reduce_sum(tf.exp(x * wrap(step / 7)))) for step in range(20)]
    assert grown.compiles <= 2
    assert_close(got, [float(tf.reduce_sum(tf.exp(x * (step / 7)))) for step in range(20)])


def test_a_moving_slice_compiles_once_or_twice():
    data = tf.random.stateless_normal([100, 3], [1, 2])
    with on_xla() as grown:
        got = [(data[i : i + 10] * data[i]).numpy() for i in range(30)]
    assert grown.compiles <= 2
    assert_close(got, [(data[i : i + 10] * data[i]).numpy() for i in range(30)])


def test_shapes_that_keep_changing_stop_compiling():
    with counting() as grown, tfr_expand.op_expansion():
        for size in range(20, 60):
            for _ in range(5):
                tf.reduce_sum(tf.ones([size]) * 2.0 - 1.0).numpy()
            tfr_expand.wait_for_compiles()
    assert 1 <= grown.compiles <= 10


def test_the_stable_stretch_behind_a_growing_op_with_no_size_rule_still_fuses(monkeypatch):
    monkeypatch.delitem(RULES, "ConcatV2")
    monkeypatch.delitem(RULES, "Mean")
    w = tf.random.stateless_normal([32, 32], [1, 2]) / 6

    def decode(steps):
        cache = x = tf.ones([1, 32])
        for step in range(steps):
            cache = tf.concat([cache, x], 0)
            x = tf.reduce_mean(cache, 0, keepdims=True)
            for _ in range(6):
                x = tf.tanh(x @ w)
            x.numpy()
            if step % 10 == 0:
                tfr_expand.wait_for_compiles()
        return x

    want = decode(100)
    with on_xla(compile="auto") as grown:
        assert_close(decode(100), want)
    assert grown.compiles <= 2
    assert grown.ops_on_xla + grown.ops_in_graphs >= 30 * 12


def test_a_loop_of_changing_length_runs_as_a_few_graphs():
    w = tf.random.stateless_normal([8, 8], [1, 2]) / 3

    def run(length):
        x = tf.ones([1, 8])
        for _ in range(length):
            x = tf.tanh(tf.sin(x @ w) + x)
        return tf.reduce_sum(x).numpy()

    lengths = np.random.default_rng(0).permutation(np.arange(20, 80))
    want = list(map(run, lengths))
    with in_graphs():
        got = list(map(run, lengths[:30]))
        with counting() as later:
            got += map(run, lengths[30:])
        count = sum(
            isinstance(each, Exit) and each.cuts > 2 for each in current.thread.trie.notes.values()
        )
    assert got == want and later.ops_in_graphs > 0.98 * later.ops_on_tf
    assert count < 12


def test_a_loop_over_variables_is_not_taken_for_a_series_of_steps():
    weights = [tf.Variable(tf.ones([4])) for _ in range(30)]

    def step():
        float(tf.reduce_sum(weights[0]))
        for weight in weights:
            weight.assign_sub(0.1 * tf.sin(weight))
        tfr_expand.sync()

    with in_graphs():
        for _ in range(8):
            step()
        with counting() as hot:
            step()
    assert hot.cuts == 2


def test_shape_arithmetic_folds_and_cuts_nothing():
    with on_xla() as grown:
        x = computed(np.ones([4, 6]))
        size = tf.shape(x)[0] * tf.shape(x)[1] // 2
        assert type(size) is type(tf.constant(0))
        y = tf.reshape(x, [int(size), -1])
    assert y.shape == (12, 2)
    assert (grown.executions, grown.ops_on_xla, grown.ops_on_tf) == (1, 3, 0)


def test_a_host_op_with_ready_inputs_cuts_nothing():
    def draw():
        tf.random.set_seed(3)
        generator = tf.random.Generator.from_seed(4)
        with counting() as grown:
            x = computed([1.0, 2.0]) + tf.random.normal([2]) + generator.uniform([2])
            return (x * tf.random.uniform([2], seed=1) * generator.normal([2])).numpy(), grown

    want, _ = draw()
    with on_xla():
        got, grown = draw()
    assert grown.executions == 1
    assert_close(got, want)


def test_a_sparse_update_stays_on_the_device():
    table = tf.Variable(tf.zeros([5000, 64]))

    def step(row):
        rows = tf.constant([row, row + 1])
        table.scatter_add(tf.IndexedSlices(tf.gather(table, rows) + 1.0, rows))
        tfr_expand.sync()

    with on_xla():
        step(0)
        step(2)
        with counting() as hot:
            for row in range(4, 20, 2):
                step(row)
    assert hot.bytes_to_device + hot.bytes_to_host < 1000
    assert float(tf.reduce_sum(table)) == 20 * 64
