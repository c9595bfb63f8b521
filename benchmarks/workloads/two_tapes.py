"""A GAN as tutorials write it: noise from `tf.random`, two tapes at once and two optimizers."""

import keras
import numpy as np
import tensorflow as tf

from benchmarks.workloads import Step

TRACEABLE = True

BATCH, NOISE = 64, 8


def build() -> Step:
    keras.utils.set_random_seed(0)
    layers = keras.layers

    def network(inputs: int, outputs: int) -> keras.Model:
        hidden = [layers.Dense(48), layers.BatchNormalization(), layers.LeakyReLU(0.2)]
        rest = [layers.Dense(48, "tanh"), layers.Dropout(0.1), layers.Dense(outputs)]
        return keras.Sequential([keras.Input((inputs,)), *hidden, *rest])

    maker, judge = network(NOISE, 3), network(3, 1)
    players = [
        (each.trainable_variables, keras.optimizers.SGD(1e-3, 0.5)) for each in (maker, judge)
    ]
    for weights, optimizer in players:
        optimizer.build(weights)
    entropy = keras.losses.BinaryCrossentropy(from_logits=True)
    real = tf.constant(np.random.default_rng(0).normal(1, 0.5, (BATCH, 3)), tf.float32)

    def step() -> tuple[tf.Tensor, ...]:
        noise = tf.random.normal([BATCH, NOISE])
        with tf.GradientTape() as first, tf.GradientTape() as second:
            on_fake = judge(maker(noise, training=True), training=True)
            on_real = judge(real, training=True)
            ones, zeros = tf.ones_like(on_fake), tf.zeros_like(on_fake)
            losses = entropy(ones, on_fake), entropy(ones, on_real) + entropy(zeros, on_fake)
        for tape, loss, (weights, optimizer) in zip((first, second), losses, players, strict=True):
            optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        return losses

    return step
