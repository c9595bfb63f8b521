"""The runtime beside a TensorFlow that has a card. `test_stand_in.py` starts these tests.

The card is TensorFlow's `XLA_CPU` device, with the asynchronous executor. Like a GPU it has memory
of its own, keeps the handles of variables on the host, returns before its kernels have run, and
has other kernels than the CPU: they take indices out of range, and draw other multinomials.
"""

import time
import types

import numpy as np
import pytest
import tensorflow as tf

import tfr_expand
from eager_hooks.base import tf_private, tuning
from eager_hooks.ir import kernels
from eager_hooks.ir.region import literal
from eager_hooks.runtime import scopes
from tests.support import assert_close, counting, fresh, to_numpy
from tfr_expand.compiler import stopwatch
from tfr_expand.compiler.programs import State

CARD = "/job:localhost/replica:0/task:0/device:XLA_CPU:0"
TIERS = {"ops_in_graphs": "never", "ops_on_xla": "always"}


@pytest.fixture(autouse=True)
def card(monkeypatch):
    """TensorFlow would choose a GPU by itself. This device has to be named."""

    def on_the_card(context, device, *rest, stock=tf_private.execute):
        return stock(context, device or CARD, *rest)

    monkeypatch.setattr(tf_private, "execute", on_the_card)
    assert kernels.default_device() == CARD
    tf.config.experimental.set_synchronous_execution(False)
    with tf.device(CARD):
        yield


def assert_every_tier_gives_eagers(build, runs=5):
    step = build()
    want = [to_numpy(step()) for _ in range(runs)]
    for counter, mode in TIERS.items():
        step = build()
        with counting() as grown, fresh(compile=mode, device="cpu:1"):
            assert_close([to_numpy(step()) for _ in range(runs)], want)
        assert getattr(grown, counter), f"there were no {counter}"


def test_training_with_variables_on_the_card():
    def build():
        weights, x = tf.Variable(np.eye(16, dtype="f")), tf.constant(np.ones((4, 16), "f"))
        assert weights.handle.device == CARD != weights.handle.backing_device
        update = tf.function(lambda gradient: weights.assign_sub(gradient * 0.01))

        def step():
            with tf.GradientTape() as tape:
                loss = tf.nn.l2_loss(x @ weights)
            update(tape.gradient(loss, weights))
            return loss, weights.value()

        return step

    assert_every_tier_gives_eagers(build)


def test_what_the_cpus_kernels_refuse_gets_the_cards_answer():
    def build():
        table, rows = tf.constant(np.arange(24.0).reshape(12, 2)), iter(range(9, 99))

        def step():
            indices = tf.constant(np.arange(next(rows), -3, -1)[:10])
            losses, _ = tf.raw_ops.SparseSoftmaxCrossEntropyWithLogits(
                features=tf.gather(table, indices), labels=indices // 10
            )
            return losses, tf.gather(table, indices + 1), -losses

        return step

    assert_every_tier_gives_eagers(build)


def test_ops_whose_kernels_differ_on_the_card_keep_them():
    logits, ties = tf.constant(np.zeros((1, 12), "f")), tf.constant(np.ones((1, 2, 2, 2, 1), "f"))
    window = {"ksize": [1, 2, 2, 2, 1], "strides": [1, 2, 2, 2, 1], "padding": "VALID"}
    pooled = tf.raw_ops.MaxPool3D(input=ties, **window)

    def step():
        draws = tf.random.stateless_categorical(logits, 20, seed=[1, 2])
        shares = tf.raw_ops.MaxPool3DGrad(
            orig_input=ties, orig_output=pooled, grad=pooled, **window
        )
        return -draws, -shares

    assert_every_tier_gives_eagers(lambda: step)


def test_of_the_variables_on_the_host_only_those_of_int32_join_regions():
    with tf.device("CPU:0"):
        counter, table = tf.Variable(0), tf.Variable(np.ones(9))
    with counting() as grown, fresh(compile="always", device="cpu:1"):
        counter.assign_add(2, read_value=False)
        table.assign_add(np.ones(9), read_value=False)
    assert (grown.ops_on_xla, grown.ops_on_tf) == (1, 1)
    assert (counter.numpy(), table.numpy()[0]) == (2, 2.0)
    [row] = [row for row in tfr_expand.report().host_ops if row.op == "AssignAddVariableOp"]
    assert "tf.device" in row.reason


def test_the_report_names_a_scope_that_keeps_ops_out_of_regions():
    x = tf.constant(np.ones(9))
    tfr_expand.reset_counters()
    with fresh(), tf.device("CPU:0"):
        for _ in range(5):
            tf.sin(x)
    [row] = tfr_expand.report().host_ops
    assert (row.op, row.count) == ("Sin", 5) and "tf.device" in row.reason


def test_our_own_constants_stay_on_the_host():
    assert literal(kernels.constant(0.125)).tensor.backing_device.endswith("device:CPU:0")


def test_waiting_outlasts_a_slow_kernel():
    done = []
    with tf.device("CPU:0"):
        tf.numpy_function(lambda: done.append(time.sleep(0.1)), [], [])
    kernels.wait()
    assert done


def hot_program(**options):
    x = tf.constant(np.ones((4, 16), "f"))
    with fresh(**options):
        backend = scopes.current_trie().backend
        for step in range(16):
            tf.nn.l2_loss(x * x).numpy()
            if step > 8:
                tfr_expand.wait_for_compiles()
    [program] = backend._programs.values()
    return program


def test_a_graph_is_charged_for_its_work_and_is_seldom_waited_for(monkeypatch):
    """On this clock, time passes only while someone waits for the card."""
    waits = []
    clock = types.SimpleNamespace(perf_counter=lambda: 60.0 * len(waits))
    monkeypatch.setattr(stopwatch, "time", clock)
    monkeypatch.setattr(stopwatch, "kernels", types.SimpleNamespace(wait=lambda: waits.append(1)))
    monkeypatch.setattr(tuning, "HORIZON", 0.0)
    program = hot_program(device="cpu:1")
    assert (program.state, program.tensorflow_seconds) == (State.COMPILED, 60)
    assert len(waits) == 2 * tuning.AWAITED_RUNS < 2 * program.graph_runs


def test_graphs_on_the_card_are_not_raced_against_xla_on_the_host(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    program = hot_program()
    assert program.state is State.GRAPH and program.graph_runs
