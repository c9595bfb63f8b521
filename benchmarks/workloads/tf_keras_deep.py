"""A deep `tf_keras` model at one shape, whose optimizer loops over many variables."""

import numpy as np
import tensorflow as tf
import tf_keras as keras

from benchmarks.workloads import Step

TRACEABLE = True


def build() -> Step:
    keras.utils.set_random_seed(0)
    layers = keras.layers
    widths = [8, 16, 16, 32, 32, 24, 24, 48, 48, 40, 40, 8] * 2
    net = keras.Sequential(
        [each for n in widths for each in (layers.Dense(n, "tanh"), layers.BatchNormalization())]
    )
    optimizer = keras.optimizers.Adam(1e-5)
    rows = tf.constant(np.random.default_rng(0).normal(size=(16, 8)), tf.float32)

    def step() -> tf.Tensor:
        with tf.GradientTape() as tape:
            error = tf.reduce_mean((net(rows, training=True) - rows) ** 2)
        gradients = tape.gradient(error, net.trainable_variables)
        optimizer.apply_gradients(zip(gradients, net.trainable_variables, strict=True))
        return error

    return step
