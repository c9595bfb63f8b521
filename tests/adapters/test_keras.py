"""Keras 3: recurrent and attention layers, and the short way around a user's `call`."""

import warnings
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from keras.src.layers.layer import CallSpec

from eager_hooks.memo.adapters import keras_wrapper
from tests.adapters.hot import SERIES, TOKENS, X, check, error_of, python_that_runs, setting

RECURRENT = {
    "states": lambda: layers.GRU(3, return_sequences=True, return_state=True),
    "dropout": lambda: layers.LSTM(3, dropout=0.3, recurrent_dropout=0.3, seed=1),
    "stateful": lambda: layers.SimpleRNN(3, stateful=True),
    "stacked": lambda: layers.RNN([layers.SimpleRNNCell(2), layers.SimpleRNNCell(3)]),
}


@pytest.mark.parametrize("kind", RECURRENT)
def test_a_recurrent_layer_is_remembered_whole(kind):
    def build():
        layer = RECURRENT[kind]()
        return lambda: layer(SERIES * 2.0, training=True), setting(layer, "go_backwards", True)

    check(build, skips=layers.RNN.inner_loop)


@pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")
def test_a_recurrent_layer_with_a_mask_and_a_state_under_a_tape():
    def build():
        embed, layer, tokens = layers.Embedding(4, 2, mask_zero=True), layers.SimpleRNN(4), [TOKENS]

        def step():
            with tf.GradientTape() as tape:
                y = layer(embed(tokens[-1]), initial_state=X * 0.5)
            return y, tape.gradient(y, layer.trainable_variables)

        return step, lambda: tokens.append(TOKENS[::-1])

    check(build, skips=layers.RNN.inner_loop)


def test_attention_on_new_tensors_is_remembered():
    def build():
        layer, masks = layers.MultiHeadAttention(2, 2), [None]

        def step():
            x = SERIES * 2.0
            if masks[-1] is not None:
                x._keras_mask = masks[-1]
            return layer(x, x), x._keras_mask

        return step, lambda: masks.append(SERIES[..., 0] < 0.5)

    check(build, skips=layers.MultiHeadAttention._compute_attention)


def test_a_layer_leaves_training_for_the_layers_after_it():
    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.norm, self.drop = layers.BatchNormalization(), layers.Dropout(0.5, seed=1)
            self.flag = True

        def call(self, x):
            return self.drop(self.norm(x, training=self.flag))

    def build():
        net = Net()
        return lambda: net(X * 2.0), setting(net, "flag", False), setting(net, "flag", None)

    check(build, skips=layers.BatchNormalization.call)


class Probe(keras.Layer):
    """Gives all that the wrapper has done to its arguments."""

    def __init__(self, **options):
        super().__init__(**options)
        self.drop, self.supports_masking = layers.Dropout(0.5, seed=1), True

    def call(self, x, y=None, training=None, mask=None, scale=1.0):
        self.add_loss(tf.reduce_sum(tf.cast(x, tf.float32)))
        self.seen = repr((x.dtype, getattr(y, "dtype", y), training, mask is None))
        self.where = keras.src.backend.common.name_scope.current_path(), tf.get_current_name_scope()
        return self.drop(x) * scale


class Outer(keras.Layer):
    def __init__(self, inner):
        super().__init__(name="outer")
        self.inner = inner

    def call(self, *, x=None, y=None):
        return self.inner(x)


def _probing(layer, *args, **kwargs):
    y = layer(*args, **kwargs)
    probe = getattr(layer, "inner", layer)
    return y, getattr(y, "_keras_mask", None), probe.seen, *probe.where, layer.losses


def _masked():
    x = X * 1.0
    x._keras_mask = X[:, 0] > 0
    return x


short_way = pytest.mark.skipif(
    not keras.__version__.startswith(keras_wrapper.RELEASES), reason="not a checked release"
)


@short_way
@pytest.mark.parametrize(
    "args, kwargs",
    [
        *(((X,), {"training": flag}) for flag in (True, False, None)),
        ((X.numpy(),), {}),
        ((X, TOKENS), {"scale": 2.0}),
        ((X,), {"y": X}),
    ],
)
def test_plain_arguments_go_the_short_way(args, kwargs):
    def build():
        layer = Probe(name="probe")
        return (lambda: _probing(layer, *args, **kwargs),)

    check(build, skips=CallSpec.__init__)


def test_training_is_passed_down_to_a_users_layer():
    def build():
        outer, flags = Outer(Probe(name="probe")), [True]
        return lambda: _probing(outer, x=X, training=flags[-1]), lambda: flags.append(None)

    check(build)


@short_way
def test_the_short_way_ends_where_there_is_more_to_do():
    def build():
        layer, calls = Probe(name="probe"), [lambda: (X,)]
        others = [
            lambda: (_masked(),),
            lambda: (X, X.numpy().astype(np.float64)),
            lambda: (tf.cast(X, tf.float64),),
            lambda: (X,),
        ]
        return (
            lambda: _probing(layer, *calls[-1]()),
            *(lambda other=other: calls.append(other) for other in others),
            setting(layer, "activity_regularizer", keras.regularizers.L2()),
            setting(layer, "activity_regularizer", None),
            setting(layer, "dtype_policy", "mixed_bfloat16"),
        )

    check(build, skips=CallSpec.__init__)


def test_errors_around_a_users_call_are_eagers():
    class Strict(keras.Layer):
        def call(self, x, fail=False):
            if fail:
                raise ValueError("as asked")
            return x

    def build():
        layer = Strict(name="strict")
        layer.input_spec = keras.InputSpec(ndim=2)
        return (
            lambda: [
                layer(X),
                error_of(layer, X, fail=True, training=True),
                error_of(layer, X, unknown=1),
                error_of(layer, X, True),
                error_of(layer, SERIES),
                layers.Dropout(0.5)(X),  # which would be training, had the context been left open
            ],
        )

    check(build)


def test_a_patch_of_what_the_short_way_leaves_out_runs():
    def build():
        layer, spy = Probe(name="probe"), mock.Mock()
        return lambda: (layer(X), spy.call_count), lambda: vars(layer).update(_maybe_build=spy)

    check(build)


def test_a_dropped_mask_is_warned_of():
    class Unmasked(keras.Layer):
        def call(self, x):
            return x * 2.0

    def build():
        layer, inputs = Unmasked(), [X]

        def step():
            with warnings.catch_warnings(record=True, action="always") as caught:
                layer(inputs[-1])
            return len(caught)

        return step, lambda: inputs.append(_masked())

    check(build)


def test_keras_state_is_followed_after_clear_session():
    def build():
        keras.backend.clear_session(free_memory=False)
        outer, flags = Outer(layers.Dropout(0.5, seed=1)), [True]
        return lambda: outer(x=X, training=flags[-1]), lambda: flags.append(False)

    check(build)


def test_a_strategy_is_noticed():
    strategy = tf.distribute.OneDeviceStrategy("CPU:0")

    def build():
        layer, scopes = layers.ReLU(), []

        def step():
            if not scopes:
                return layer(X)
            with strategy.scope(), python_that_runs() as seen:
                layer(X)
            return layers.ReLU.call.__code__ in seen

        return step, lambda: scopes.append(1)

    check(build, skips=layers.ReLU.call)


class _Decay(keras.optimizers.schedules.LearningRateSchedule):
    start, calls = 0.1, 0

    def __call__(self, count):
        self.calls += 1
        return self.start / (tf.cast(count, tf.float32) + self.calls)


def _warm_up():
    return keras.optimizers.schedules.CosineDecay(0.01, 50, warmup_target=0.1, warmup_steps=9)


BRANCHING = {
    "the user's schedule": lambda: keras.optimizers.Adam(_Decay()),
    "the user's function": lambda: keras.optimizers.SGD(lambda: tf.constant(np.random.rand() / 9)),
    "a warm-up": lambda: keras.optimizers.RMSprop(_warm_up()),
    "accumulation": lambda: keras.optimizers.Adam(gradient_accumulation_steps=2),
    "averages": lambda: keras.optimizers.Adam(use_ema=True, ema_overwrite_frequency=3),
    "a look at the schedule": lambda: keras.optimizers.Adafactor(_Decay()),
}


@pytest.mark.parametrize("kind", BRANCHING)
def test_the_loops_of_an_optimizers_step_are_remembered_where_the_whole_cannot_be(kind):
    def build():
        optimizer, weights = BRANCHING[kind](), [keras.Variable(X), keras.Variable(X[0])]

        def step():
            for _ in range(4):
                optimizer.apply([tf.sin(each) for each in weights], weights)
            return [each.value * 1.0 for each in weights]

        changes = setting(optimizer._learning_rate, "start", 0.3), setting(optimizer, "epsilon", 1)
        return step, *changes, setting(optimizer, "_learning_rate", 0.05)

    check(build, skips=type(BRANCHING[kind]()).update_step)


def test_the_operators_of_a_variable_are_remembered():
    def build():
        online, target = keras.Variable(X), keras.Variable(X * 2.0)

        def step():
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum((online - target) ** 2 + -online)
            online.assign_sub(0.1 * tape.gradient(loss, online))
            return loss, target.assign(0.9 * target + online / 10), online > 0.0

        def in_a_stateless_scope():
            with keras.StatelessScope([(online, X * 3.0)]):
                target.assign(0.9 * target + online / 10)
                np.testing.assert_array_equal(-online, X * -3.0)

        return step, in_a_stateless_scope, setting(target, "trainable", False)

    check(build, skips=keras.Variable._direct_assign)
