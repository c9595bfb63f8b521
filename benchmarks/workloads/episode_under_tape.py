"""One tape stays open for a whole rollout of changing length, and each action is read inside it."""

import keras
import numpy as np
import tensorflow as tf

from benchmarks.workloads import Step

TRACEABLE = False


def build() -> Step:
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    seen = keras.Input((6,))
    hidden = keras.layers.Dense(64, activation="tanh")(seen)
    heads = [keras.layers.Dense(3, activation="softmax")(hidden), keras.layers.Dense(1)(hidden)]
    net = keras.Model(seen, heads)
    optimizer, distance = keras.optimizers.Adam(1e-3), keras.losses.Huber()

    def step() -> tf.Tensor:
        trail = []
        with tf.GradientTape() as tape:
            for _ in range(rng.integers(10, 50)):
                chances, worth = net(tf.constant(rng.normal(size=(1, 6)), tf.float32))
                move = int(np.searchsorted(np.cumsum(chances.numpy()[0])[:-1], rng.random()))
                trail.append((tf.math.log(chances[0, move]), worth[0, 0], float(rng.normal())))
            total = 0.0
            for log_chance, worth, payoff in trail:
                total += distance(tf.constant([payoff]), worth[None]) - log_chance * (
                    payoff - worth
                )
        optimizer.apply(tape.gradient(total, net.trainable_variables), net.trainable_variables)
        return total

    return step
