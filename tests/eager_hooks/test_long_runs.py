"""Long runs take no more and more memory or stack, and what is dropped is freed."""

import gc
import tracemalloc
import weakref

import keras
import pytest
import tensorflow as tf

import tfr_expand
from eager_hooks.tracing import trace
from tests.support import assert_close, counting, on_xla


def sizes(short, long):
    return pytest.mark.parametrize("steps", [short, pytest.param(long, marks=pytest.mark.long)])


@sizes(100_000, 1_000_000)
def test_a_long_chain_needs_no_recursion(steps):
    with counting() as grown, tfr_expand.op_expansion():
        x = tf.zeros([])
        for _ in range(steps):
            x = x + 1.0
    assert float(x) == steps and grown.compiles <= 2


def growth(step, warm_up, steps):
    """The bytes by which Python's heap grows over `steps` more steps."""
    for index in range(warm_up):
        step(index)
    gc.collect()
    tracemalloc.start()
    try:
        sizes = []
        for part in (1, 2):
            for index in range(steps):
                step(warm_up + part * steps + index)
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    return sizes[1] - sizes[0]


@sizes(3000, 100_000)
def test_memory_is_flat_over_many_steps(steps):
    v = tf.Variable(tf.ones([8]))

    def step(index):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.gather(v * v, tf.cast(v * 0.0, tf.int32)))
        v.assign_sub(1e-9 * tape.gradient(loss, v))

    with on_xla():
        assert growth(step, 10, steps // 2) < 20_000


@sizes(1200, 10_000)
def test_memory_is_bounded_when_every_step_has_a_new_shape(steps, monkeypatch):
    monkeypatch.setattr(trace, "MAX_ENTRIES", 100)
    with tfr_expand.op_expansion():
        assert growth(lambda index: (tf.ones([9 + index]) * 2.0).numpy(), 100, steps // 2) < 300_000


def test_dropped_tensors_variables_and_models_are_freed():
    with on_xla():
        model = keras.Sequential([keras.layers.Dense(3)])
        optimizer, x = keras.optimizers.Adam(), tf.ones([20, 20])
        for _ in range(4):
            with tf.GradientTape() as tape:
                y = model(x)
            optimizer.apply(tape.gradient(y, model.weights), model.weights)
            y.numpy()
        kept = y * 1.0
        want = y.numpy()
        cell = model.weights[0].value.handle._cell
        references = [weakref.ref(each) for each in (model, optimizer, x, y, cell)]
        del model, optimizer, x, y, cell, tape
        tfr_expand.sync()
        gc.collect()
        assert [reference() for reference in references] == [None] * 5
    assert_close(kept, want)
