"""The calls of `tf_keras` are remembered, and never change a result."""

import copy
import gc
import weakref
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

from eager_hooks.base import tuning
from tests.adapters.hot import (
    HOT,
    LABELS,
    SERIES,
    TOKENS,
    X,
    check,
    error_of,
    python_that_runs,
    setting,
)
from tests.support import assert_close, assert_same_bits, counting, fresh, in_graphs, to_numpy

keras = pytest.importorskip("tf_keras")
layers = keras.layers


@pytest.fixture(autouse=True)
def seeded_alike(monkeypatch):
    """`check` seeds Keras 3, and `tf_keras` has a generator of its own for its initializers."""
    monkeypatch.setattr("keras.utils.set_random_seed", keras.utils.set_random_seed)
    yield
    keras.src.backend._SEED_GENERATOR.generator = None


def test_a_models_settings_weights_and_layers():
    def build():
        dense, norm = layers.Dense(4), layers.BatchNormalization()
        net = keras.Sequential([dense, norm])
        return (
            lambda: (net(X * 2.0, training=True), norm.moving_mean),
            setting(dense, "activation", tf.nn.relu),
            setting(norm, "momentum", 0.5),
            setting(norm, "trainable", False),
            lambda: dense.set_weights([w + 1 for w in dense.get_weights()]),
            lambda: net.add(layers.Softmax()),
        )

    check(build, skips=keras.Sequential.call)


def test_masks_belong_to_key_and_result():
    def build():
        embed = keras.Sequential([layers.Embedding(4, 2, mask_zero=True)])
        pool, scales = layers.GlobalAveragePooling1D(), []

        def step():
            tokens = TOKENS + 0
            embedded = embed(tokens)
            return pool(embedded * scales[0] if scales else embedded), tokens._keras_mask

        return step, lambda: scales.append(1.0)

    check(build, skips=layers.GlobalAveragePooling1D.call)


def test_a_recurrent_layer():
    def build():
        layer = layers.GRU(3, return_state=True)
        return lambda: layer(SERIES * 2.0), setting(layer, "go_backwards", True)

    check(build, skips=layers.GRU.call)


class Net(keras.Model):
    def __init__(self, inner):
        super().__init__(name="net")
        self.inner, self.calls = inner, 0

    def call(self, x, fail=False):
        self.calls += 1
        if fail:
            raise ValueError("as asked")
        return self.inner(x)


def test_training_passed_down_through_a_users_model():
    def build():
        net, flags = Net(layers.BatchNormalization()), [True]
        return lambda: (net(X, training=flags[-1]), net.calls), lambda: flags.append(False)

    check(build, skips=layers.BatchNormalization.call)


def test_the_learning_phase():
    def build():
        layer, phases = layers.BatchNormalization(), []

        def step():
            if not phases:
                return layer(X)
            with keras.src.backend.deprecated_internal_learning_phase_scope(1):
                return layer(X)

        return step, lambda: phases.append(1)

    check(build, skips=layers.BatchNormalization.call)


def test_errors_name_the_layer_and_its_arguments():
    def build():
        net = Net(layers.Dense(2, name="dense"))
        return (lambda: (net(X), error_of(net, X, fail=True), error_of(net, x=X[:, :2])),)

    check(build)


def test_added_losses_are_added_and_cleared_every_time():
    def build():
        dense = layers.Dense(2)
        net = keras.Sequential([dense])
        return (
            lambda: (net(X * 2.0), net.losses),
            setting(dense, "activity_regularizer", keras.regularizers.L2()),
            setting(dense, "activity_regularizer", None),
        )

    check(build, skips=keras.Sequential.call)


@pytest.mark.parametrize("seed", [None, 3])
def test_dropout_draws_anew(seed):
    def build():
        net = keras.Sequential([layers.Dense(4), layers.Dropout(0.5, seed=seed)])
        return (lambda: net(X * 2.0, training=True),)

    check(build)


def test_a_patch_takes_effect():
    def build():
        layer = layers.Dense(2, "relu")
        patch = mock.patch.object(layers.Dense, "call", lambda _, x: -x)
        return lambda: layer(X), patch.start, patch.stop, setting(layer, "call", tf.sin)

    check(build, skips=layers.Dense.call)


def test_a_loss_and_a_metric():
    def build():
        loss, metric = keras.losses.SparseCategoricalCrossentropy(True), keras.metrics.Mean()

        def step():
            metric.update_state(loss(LABELS, X * 2.0))
            return metric.result(), metric.count

        return step, setting(loss, "reduction", "none"), metric.reset_state

    check(build, skips=keras.src.utils.losses_utils.compute_weighted_loss)
    check(build, skips=keras.src.utils.metrics_utils.ragged_assert_compatible_and_get_flat_values)


@pytest.mark.parametrize(
    "kind, skips",
    [
        (keras.optimizers.Adam, keras.optimizers.Adam.aggregate_gradients),
        (keras.optimizers.legacy.Adam, keras.optimizers.legacy.Adam._resource_apply_dense),
    ],
)
def test_an_optimizer(kind, skips):
    def build():
        optimizer, variables = kind(0.1), [tf.Variable(X), tf.Variable(X * 2.0)]

        def step():
            count = optimizer.apply_gradients(zip([X * 1.0, X * X], variables, strict=True))
            return count, variables

        return (
            step,
            variables.reverse,
            setting(optimizer, "learning_rate", 0.01),
            setting(optimizer, "epsilon", 0.5),
            setting(optimizer, "clipvalue", 0.01),
        )

    check(build, skips=skips)


def test_a_constraint_may_change():
    def build():
        optimizer, limit = keras.optimizers.SGD(1.0), keras.constraints.MaxNorm(2.0)
        pairs = [(X, tf.Variable(X, constraint=limit))]
        return lambda: (optimizer.apply_gradients(pairs), pairs), setting(limit, "max_value", 0.5)

    check(build)


@pytest.mark.parametrize(
    "kind, skips",
    [
        (keras.optimizers.Adam, keras.optimizers.Adam.update_step),
        (keras.optimizers.legacy.Adam, keras.optimizers.legacy.Adam._resource_apply_dense),
    ],
)
def test_a_large_models_sparse_step_is_remembered_in_pieces(kind, skips, monkeypatch):
    monkeypatch.setattr(tuning, "WHOLE_SPARSE_WEIGHTS", 0)

    def build():
        optimizer, variables = kind(0.1), [tf.Variable(X) for _ in range(3)]
        gradients = [tf.IndexedSlices(X, LABELS, tf.constant([3, 4])), X, X * X]

        def step():
            return optimizer.apply_gradients(zip(gradients, variables, strict=True)), variables

        return step, variables.reverse, gradients.reverse, setting(optimizer, "beta_1", 0.5)

    check(build, skips=skips)


@pytest.mark.parametrize(
    "make",
    [
        lambda: keras.optimizers.Adam(0.1),
        lambda: keras.optimizers.AdamW(0.1, amsgrad=True, global_clipnorm=1.0),
        lambda: keras.optimizers.RMSprop(0.1, momentum=0.5, centered=True),
        lambda: keras.optimizers.SGD(0.1, momentum=0.5),
        lambda: keras.optimizers.legacy.Adam(0.1),
        lambda: keras.optimizers.legacy.RMSprop(0.1),
    ],
    ids=["adam", "adamw", "rmsprop", "sgd", "legacy_adam", "legacy_rmsprop"],
)
def test_a_sparse_step_is_one_call_and_one_region(make):
    def program():
        optimizer, rng = make(), np.random.default_rng(0)
        table, weights = variables = tf.Variable(tf.tile(X, [20, 1])), tf.Variable(X)
        for _ in range(3 * HOT):
            with counting() as last, python_that_runs() as seen:
                with tf.GradientTape() as tape:
                    rows = tf.gather(table, tf.constant(rng.integers(60, size=(5, 8))))
                    loss = tf.reduce_mean(tf.tanh(rows @ tf.transpose(weights)))
                gradients = tape.gradient(loss, variables)
                optimizer.apply_gradients(zip(gradients, variables, strict=True))
                loss.numpy()
        return to_numpy(variables), last, {code.co_name for code in seen}

    want, _, in_eager = program()
    with in_graphs():
        got, last, when_hot = program()
    assert_same_bits(got, want)
    assert last.cuts == 1 and "filter_empty_gradients" in in_eager - when_hot


def test_remembered_objects_can_be_copied_saved_and_collected(tmp_path):
    net, optimizer = keras.Sequential([layers.Dense(2)]), keras.optimizers.SGD(0.0)
    with fresh(compile="never"):
        for _ in range(HOT):
            want = net(X)
            optimizer.apply_gradients([(w * 1.0, w) for w in net.weights])
        net.save(tmp_path / "net.keras")
        for clone in (copy.deepcopy(net), keras.models.load_model(tmp_path / "net.keras")):
            assert_close(clone(X), want)
    references = weakref.ref(net), weakref.ref(optimizer)
    del net, optimizer
    gc.collect()
    assert [each() for each in references] == [None, None]
