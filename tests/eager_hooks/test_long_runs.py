"""Long runs take no more and more memory or stack, and what is dropped is freed."""

import gc
import tracemalloc
import weakref

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfr_expand
from eager_hooks.base import tuning
from eager_hooks.runtime import scopes
from eager_hooks.runtime.process import current
from tests.support import assert_close, counting, fresh, in_graphs, on_xla, run_code


def sizes(short, long):
    return pytest.mark.parametrize("steps", [short, pytest.param(long, marks=pytest.mark.long)])


@sizes(100_000, 1_000_000)
def test_a_long_chain_needs_no_recursion(steps):
    with counting() as grown, tfr_expand.op_expansion():
        x = tf.zeros([])
        for _ in range(steps):
            x = x + 1.0
    assert float(x) == steps and grown.compiles <= 2


def growth(step, warm_up, steps, tries=1):
    """The bytes by which Python's heap grows over `steps` more steps, in the best of `tries`."""
    for index in range(warm_up):
        step(index)
    gc.collect()
    tracemalloc.start()
    try:
        sizes = []
        for part in range(1 + tries):
            for index in range(steps):
                step(warm_up + part * steps + index)
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    return np.diff(sizes).min()


@sizes(3000, 100_000)
def test_memory_is_flat_over_many_steps(steps):
    v = tf.Variable(tf.ones([8]))

    def step(index):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.gather(v * v, tf.cast(v * 0.0, tf.int32)))
        v.assign_sub(1e-9 * tape.gradient(loss, v))

    with on_xla():
        assert growth(step, 10, steps // 2) < 20_000


@sizes(8400, 20_000)
def test_memory_is_bounded_when_every_step_has_a_new_shape(steps, monkeypatch):
    """The first steps fill the caches of constants and types. Their tables grow once after that."""
    monkeypatch.setattr(tuning, "MAX_ENTRIES", 100)
    monkeypatch.setattr(tuning, "MAX_NODES", 100)
    with tfr_expand.op_expansion():
        assert (
            growth(lambda index: (tf.ones([9 + index]) * 2.0).numpy(), 100, steps // 2, 2) < 300_000
        )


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
        state = model.weights[0].value.handle._state
        references = [weakref.ref(each) for each in (model, optimizer, x, y, state)]
        del model, optimizer, x, y, state, tape
        tfr_expand.sync()
        gc.collect()
        assert [reference() for reference in references] == [None] * 5
    assert_close(kept, want)


@pytest.mark.parametrize("new", [float, lambda step: np.full(4, step, np.float32)])
@pytest.mark.parametrize("repeats", [1, 5])
def test_new_small_arguments_in_a_hot_loop_leave_no_more_keys_than_the_limit(
    new, repeats, monkeypatch
):
    monkeypatch.setattr(tuning, "MAX_ENTRIES", 100)
    monkeypatch.setattr(tuning, "MAX_NODES", 100)
    x = tf.ones([9, 4])
    with in_graphs() as grown:
        for step in range(3000):
            (tf.tanh(tf.sin(x * new(step // repeats))) + x).numpy()
        known = scopes.current_trie()
        assert max(len(known.calls), len(known.sightings)) <= 100
        assert sum(len(node.edges) for node in known.walk()) <= 100
    assert grown.ops_in_graphs > 0.9 * grown.ops_on_tf


@pytest.mark.parametrize("where", ["under", "after"])
def test_ops_that_no_tape_needs_do_not_keep_their_results(where):
    def simulate(x):
        for _ in range(10):
            x = tf.tanh(x * 0.9)
            results.append(weakref.ref(x._real) if x._real is not None else lambda: None)
        return x

    w, x = tf.Variable(2.0), tf.ones([50])
    with fresh():
        for _ in range(2):
            results = []
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum((simulate(x) if where == "under" else x) * w)
            if where == "after":
                simulate(loss)
            assert [each() for each in results[:-1]] == [None] * 9 and current.thread.tapes.piece
            assert float(tape.gradient(loss, w)) == pytest.approx(float(loss) / 2)


@pytest.mark.skipif(not gc.get_threshold()[2], reason="this Python has no full collections")
def test_only_the_first_full_collection_is_put_off():
    done = run_code(
        """
        import gc, tensorflow as tf, tfr_expand
        theirs = gc.get_threshold()
        with tfr_expand.op_expansion():
            was_higher = gc.get_threshold()[2] > theirs[2]
            kept = [[] for _ in range(600_000)]
            print(was_higher, gc.get_threshold() == theirs)
        """
    )
    assert done.stdout == "True True\n"
