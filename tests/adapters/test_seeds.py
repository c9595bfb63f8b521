"""A layer that takes its seeds from Python is remembered, and draws eager's numbers."""

import contextlib
import random

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import context

from tests.adapters.hot import HOT, SERIES, X, check, code_of, error_of, python_that_runs, setting
from tests.support import assert_close, assert_same_bits, fresh, on_xla, to_numpy

keras = pytest.importorskip("tf_keras")
layers = keras.layers


@pytest.fixture(autouse=True)
def seeded_alike(monkeypatch):
    monkeypatch.setattr("keras.utils.set_random_seed", keras.utils.set_random_seed)
    yield
    keras.src.backend._SEED_GENERATOR.generator = None
    tf.random.set_seed(None)


def noisy():
    """It makes three draws, of two kinds."""
    body = [layers.Dropout(0.3), layers.Dense(4), layers.GaussianNoise(0.5), layers.Dropout(0.5)]
    return keras.Sequential([keras.Input((4,)), *body])


def both_ways(program, scope=lambda: fresh(compile="never")):
    results = []
    for each in (scope, contextlib.nullcontext):
        keras.utils.set_random_seed(0)
        with each():
            results.append(to_numpy(program()))
    return results


def test_a_model_and_the_draws_between_its_calls():
    def build():
        net, mode = noisy(), {"training": True}

        def step():
            with tf.GradientTape() as tape:
                y = net(X * 2.0, **mode)
            return y, tape.gradient(y, net.trainable_variables), tf.random.normal([2])

        return (
            step,
            setting(net.layers[0], "rate", 0.0),
            lambda: mode.update(training=False),
            lambda: tf.random.set_seed(7),
            lambda: mode.update(training=True),
            setting(net.layers[0], "rate", 0.9),
            setting(net.layers[-1]._random_generator, "_seed", 5),
        )

    check(build, skips=layers.Dropout.call, rtol=0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.AlphaDropout(0.3),
        lambda: layers.GaussianDropout(0.3),
        lambda: layers.SpatialDropout1D(0.5),
    ],
    ids=["alpha", "gaussian", "spatial"],
)
def test_other_layers(make):
    def build():
        layer = make()
        return (lambda: layer(SERIES * 2.0, training=True),)

    check(build, skips=type(make()).call)


def test_a_cell_that_keeps_its_masks():
    def build():
        layer = layers.SimpleRNN(2, dropout=0.3, recurrent_dropout=0.3)
        return (lambda: layer(SERIES * 2.0, training=True),)

    check(build)


def test_attention():
    def build():
        layer = layers.MultiHeadAttention(2, 2, dropout=0.3)
        return (lambda: layer(SERIES * 2.0, SERIES, training=True),)

    check(build, skips=layers.MultiHeadAttention.call)


def test_sonnet():
    sonnet = pytest.importorskip("sonnet")

    def build():
        net = sonnet.nets.MLP([4, 4, 2], dropout_rate=0.5)
        return (lambda: net(X * 2.0, is_training=True),)

    check(build, skips=sonnet.Linear.__call__)


def test_on_xla():
    def program():
        net = noisy()
        return [net(X * 2.0, training=True).numpy() for _ in range(HOT)]

    assert_close(*both_ways(program, on_xla))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float64"])
def test_other_dtypes_on_xla(dtype):
    def program():
        drop, noise = layers.Dropout(0.5, dtype=dtype), layers.GaussianNoise(1.0, dtype=dtype)
        x = tf.ones([40], dtype)
        results = [noise(drop(x, training=True), training=True) for _ in range(HOT)]
        return tf.cast(results, tf.float32)

    np.testing.assert_allclose(*both_ways(program, on_xla), atol=0.05)


def test_seeds_that_were_only_lent_are_there_after_the_block():
    def program(scope):
        keras.utils.set_random_seed(0)
        net = noisy()
        with scope:
            for training in [True] * HOT + [False] * HOT:
                net(X, training=training)
        return [tf.random.uniform([2]) for _ in range(4)]

    assert_same_bits(program(fresh(compile="never")), program(contextlib.nullcontext()))


def test_an_op_seed_that_comes_again_goes_on_in_its_stream():
    def program():
        net, results = noisy(), []
        for _ in range(3):
            context.context()._rng = random.Random(5)
            results += [net(X * 2.0, training=True) for _ in range(HOT)]
        return results

    assert_same_bits(*both_ways(program))


def test_sizes_that_change_share_one_template():
    sizes, when_hot = [11, 14, 9, 17, 12, 19, 10, 21, 13, 23, 15, 25, 29, 31], []

    def program():
        net, results = noisy(), []
        for rows in sizes * 2:  # the second time with the same seeds, whose streams go on
            if rows == sizes[0]:
                context.context()._rng = random.Random(5)
            with python_that_runs() as seen:
                results.append(net(tf.ones([rows, 4]) * 2.0, training=True).numpy())
            if rows == sizes[-1]:
                when_hot.append(code_of(layers.Dropout.call) not in seen)
        return results

    assert_same_bits(*both_ways(program))
    assert when_hot[0] and not when_hot[-1]


def test_without_a_global_seed_each_call_draws_anew():
    tf.random.set_seed(None)
    layer = layers.GaussianNoise(1.0)
    with fresh(compile="never"):
        draws = [layer(tf.zeros([500]), training=True).numpy() for _ in range(HOT)]
        with python_that_runs() as seen:
            draws.append(layer(tf.zeros([500]), training=True).numpy())
    assert code_of(layers.GaussianNoise.call) not in seen
    assert len(np.unique(draws)) > 0.99 * np.size(draws)
    assert abs(np.std(draws) - 1) < 0.1


def test_an_error_leaves_eagers_seeds():
    def program():
        net = keras.Sequential([layers.Dropout(0.5), layers.Embedding(9, 2), layers.Dropout(0.5)])
        results = [net(tf.constant([1.0, 2.0]), training=True) for _ in range(HOT)]
        error = error_of(net, tf.constant([99.0] * 2), training=True)
        return results, error[0], tf.random.normal([2])

    assert_same_bits(*both_ways(program))


@pytest.mark.parametrize("draws_first", [True, False])
def test_an_error_in_a_call_that_writes_leaves_eagers_seeds_and_variables(draws_first):
    is_whole = []

    def program():
        first = layers.Dropout(0.01) if draws_first else layers.Activation("relu")
        rest = [layers.Embedding(9, 2), layers.BatchNormalization(), layers.Dropout(0.5)]
        net = keras.Sequential([keras.Input((2,)), first, *rest])
        results = [net(tf.constant([[1.0, 2.0]]), training=True).numpy() for _ in range(HOT)]
        with python_that_runs() as seen:
            net(tf.constant([[1.0, 2.0]]), training=True)
        is_whole.append(code_of(keras.Sequential.call) not in seen)
        error = error_of(net, tf.constant([[99.0] * 2]), training=True)
        return results, error[0], net.get_weights(), tf.random.normal([2])

    assert_same_bits(*both_ways(program))
    assert is_whole == [not draws_first, False]
