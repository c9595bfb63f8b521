"""Small programs whose Python takes a course that no workload does. Each needs one rule of the cut
policy, whose code or constant names it."""

import itertools
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from benchmarks.workloads import Step

_WIDTH = 32


def _matrix(seed: int, rows: int = _WIDTH) -> tf.Tensor:
    return tf.constant(np.random.default_rng(seed).normal(0, 0.2, (rows, _WIDTH)), tf.float32)


def _forward(x: tf.Tensor, weights: list[tf.Variable]) -> tf.Tensor:
    for w in weights:
        x = x + tf.tanh(x @ w)
    return tf.reduce_mean(tf.square(x))


def _descend(x: tf.Tensor, weights: list[tf.Variable]) -> tf.Tensor:
    with tf.GradientTape() as tape:
        loss = _forward(x, weights)
    return _update(tape, loss, weights)


def _update(tape: tf.GradientTape, loss: tf.Tensor, weights: list[tf.Variable]) -> tf.Tensor:
    for w, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
        w.assign_sub(0.01 * gradient)
    return loss


def _weights(count: int) -> list[tf.Variable]:
    return [tf.Variable(_matrix(seed)) for seed in range(1, count + 1)]


def unread_steps() -> Step:
    """Epochs of changing length, in which nothing is read."""
    rng, x, weights = np.random.default_rng(0), _matrix(0), _weights(3)
    return lambda: [_descend(x, weights) for _ in range(rng.integers(5, 40))][-1]


def unread_after_a_start() -> Step:
    """The same where each epoch starts with ops of its own, which never come round again."""
    rng, x, weights = np.random.default_rng(0), _matrix(0), _weights(3)

    def step() -> tf.Tensor:
        shifted = x - tf.reduce_mean(x)
        return [_descend(shifted, weights) for _ in range(rng.integers(5, 40))][-1]

    return step


def long_loop() -> Step:
    """An iteration that writes no variable, and is longer each time."""
    lengths, x = itertools.count(400, 7), _matrix(0)

    def step() -> tf.Tensor:
        y = x
        for _ in range(next(lengths)):
            y = tf.cos(y) * x
        return y

    return step


def loop_over_variables() -> Step:
    """An update of many like variables, whose turns are no steps."""
    weights, averages = _weights(24), _weights(24)

    def step() -> tf.Tensor:
        for w, average in zip(weights, averages, strict=True):
            average.assign(0.9 * average + 0.1 * w)
        return tf.reduce_sum(averages[0])

    return step


def evaluation() -> Step:
    """Training steps that read nothing, with an evaluation after every eighth."""
    steps, x, held_out, weights = itertools.count(1), _matrix(0), _matrix(9, 8), _weights(12)

    def step() -> list[tf.Tensor]:
        losses = []
        for _ in range(5):
            losses.append(_descend(x, weights))
            if next(steps) % 8 == 0:
                losses.append(_forward(held_out, weights[:1]))
        return losses[-1:]

    return step


def no_size_rule() -> Step:
    """An op whose sizes change and cannot be dynamic, before many whose sizes do not change."""
    rng, lengths, weights = np.random.default_rng(0), itertools.count(8), _weights(30)

    def step() -> tf.Tensor:
        points = tf.constant(rng.normal(size=(next(lengths), _WIDTH)), tf.float32)
        return _forward(tf.linalg.qr(points).r[:1], weights)

    return step


def read_under_a_tape() -> Step:
    """A training step on changing sizes, with a read in the middle of its forward pass."""
    rng, weights = np.random.default_rng(0), _weights(6)

    def step() -> tf.Tensor:
        x = _matrix(0, int(rng.integers(2, 200)))
        with tf.GradientTape() as tape:
            hidden = tf.tanh(x @ weights[0])
            loss = _forward(hidden if tf.reduce_max(hidden) > 0 else -hidden, weights[1:])
        return _update(tape, loss, weights)

    return step


def many_branches() -> Step:
    """A long trunk that several dozen short ends share."""
    rng, x, weights = np.random.default_rng(0), _matrix(0), _weights(40)
    ends = [tf.abs, tf.atan, tf.cos, tf.nn.elu, tf.nn.relu, tf.sigmoid, tf.sin, tf.square, tf.tanh]
    ends += [tf.asinh, tf.negative, tf.nn.selu, tf.nn.softplus, tf.nn.softsign, tf.sign]

    def step() -> tf.Tensor:
        y = _forward(x, weights)
        for choice in rng.integers(len(ends), size=2):
            y = ends[choice](y)
        return y

    return step


def moving_index() -> Step:
    """A series that is walked through by a Python integer."""
    series, positions = _matrix(0, 20_000), itertools.cycle(range(20_000))
    return lambda: sum(series[next(positions)] for _ in range(20))


def recurrent_lengths() -> Step:
    """The gradient of a recurrent layer on sequences of changing length."""
    keras.utils.set_random_seed(0)
    rng, layer = np.random.default_rng(0), keras.layers.GRU(_WIDTH)

    def step() -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(layer(_matrix(0, int(rng.integers(5, 60)))[None]))
        return tape.gradient(loss, layer.trainable_weights)

    return step


PATTERNS: dict[str, Callable[[], Step]] = {
    each.__name__: each
    for each in (
        *(unread_steps, unread_after_a_start, long_loop, loop_over_variables, evaluation),
        *(no_size_rule, read_under_a_tape, many_branches, moving_index, recurrent_lengths),
    )
}
