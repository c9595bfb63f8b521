"""A `tf_keras` text model at one shape. Only the number of distinct tokens in a batch varies."""

import numpy as np
import tensorflow as tf
import tf_keras as keras

from benchmarks.workloads import Rewrite, Step, as_it_is

TRACEABLE = False


def build(rewrite: Rewrite = as_it_is) -> Step:
    keras.utils.set_random_seed(0)
    rng, layers = np.random.default_rng(0), keras.layers
    body = [layers.Dense(64, activation="relu") for _ in range(8)]
    net = keras.Sequential(
        [layers.Embedding(3000, 64), *body, layers.GlobalAveragePooling1D(), layers.Dense(1)]
    )
    optimizer = keras.optimizers.Adam(1e-4)

    @rewrite
    def train(tokens: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            error = tf.reduce_mean((net(tokens) - 1) ** 2)
        gradients = tape.gradient(error, net.trainable_variables)
        optimizer.apply_gradients(zip(gradients, net.trainable_variables, strict=True))
        return error

    return lambda: train(tf.constant(rng.zipf(1.2, (16, 32)) % 3000))
