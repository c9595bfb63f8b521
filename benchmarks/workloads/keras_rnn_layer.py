"""A stock `keras.layers.LSTM` at one fixed shape."""

import keras
import numpy as np
import tensorflow as tf

from benchmarks.workloads import Step

TRACEABLE = True


def build() -> Step:
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    series = tf.constant(rng.normal(size=(32, 24, 12)), tf.float32)
    wanted = tf.reduce_mean(series[:, :, :1], axis=1)
    memory = keras.layers.LSTM(48)
    net = keras.Sequential([keras.Input((24, 12)), memory, keras.layers.Dense(1)])
    optimizer = keras.optimizers.Adam(1e-3)
    optimizer.build(net.trainable_variables)

    def step() -> tf.Tensor:
        with tf.GradientTape() as tape:
            error = tf.reduce_mean((net(series) - wanted) ** 2)
        optimizer.apply(tape.gradient(error, net.trainable_variables), net.trainable_variables)
        return error

    return step
