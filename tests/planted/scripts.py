"""Programs with one planted cause each, on the line that is marked, and two with none.

With `fixed`, a program has followed the remedy that the report gives.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

WIDTH = 32


def _weights():
    values = np.random.default_rng(0).normal(size=(6, WIDTH, WIDTH)) / np.sqrt(WIDTH)
    return [tf.Variable(each, dtype=tf.float32) for each in values]


def _batch(rows=16):
    return np.linspace(-1, 1, rows * WIDTH, dtype=np.float32).reshape(rows, WIDTH)


def _train(weights, x):
    with tf.GradientTape() as tape:
        y = x
        for w in weights:
            y = tf.tanh(y @ w)
        loss = tf.reduce_mean((y - x) ** 2)
    for w, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
        w.assign_sub(0.01 * gradient)
    return loss


def nothing_to_change(steps, fixed=False):
    weights = _weights()
    for x in tf.data.Dataset.from_tensors(_batch()).repeat(steps):
        float(_train(weights, x))


def too_short(steps, fixed=False):
    weights, x = _weights(), tf.constant(_batch())
    for _ in range(steps):
        float(_train(weights, x))  # planted


def reads_in_an_inner_loop(steps, fixed=False):
    position = tf.Variable(_batch())
    for _ in range(steps):
        x, energies = position.read_value(), []
        for _ in range(20):
            x = x - 0.01 * tf.sin(x)
            energy = tf.reduce_sum(x * x)
            energies.append(energy if fixed else float(energy))  # planted
        position.assign(x)
        np.mean(tf.stack(energies) if fixed else energies)


def waits_for_checks(steps, fixed=False):
    position = tf.Variable(_batch())
    for _ in range(steps):
        x = position.read_value()
        for turn in range(8):
            for _ in range(4):
                x = x - 0.01 * tf.sin(x)
            if turn == 7 or not fixed:
                x = tf.debugging.check_numerics(x, "it has diverged")  # planted
        position.assign(x)


def slow_dataset(steps, fixed=False):
    def load(index):
        time.sleep(0.02)
        return _batch()

    def fetch(index):
        return tf.ensure_shape(tf.numpy_function(load, [index], tf.float32), [16, WIDTH])

    weights, dataset = _weights(), tf.data.Dataset.range(steps)
    options = tf.data.Options()
    options.autotune.enabled = False  # or it prefetches, and a test's clock depends on a race
    dataset = dataset.map(fetch, num_parallel_calls=4 if fixed else None).with_options(options)
    for x in dataset:  # planted
        float(_train(weights, x))


def slow_python(steps, fixed=False):
    def load():
        time.sleep(0.02)
        return tf.constant(_batch())

    weights, loaded = _weights(), load()
    for _ in range(steps):
        float(_train(weights, loaded if fixed else load()))  # planted


def debugging_left_on(steps, fixed=False):
    weights, x = _weights(), tf.constant(_batch())
    try:
        if not fixed:
            tf.debugging.enable_check_numerics()
        for _ in range(steps):
            weights[0].assign(tf.tanh(weights[0] @ weights[1]) + tf.reduce_mean(x))  # planted
    finally:
        tf.debugging.disable_check_numerics()


def sizes_that_one_graph_serves(steps, fixed=False):
    weights = _weights()
    for step in range(steps):
        float(_train(weights, tf.nn.l2_normalize(_batch(40 + step), axis=1)))


def changing_shapes(steps, fixed=False):
    """`FakeQuantWithMinMaxArgs` has no size rule."""
    for step in range(steps):
        x = tf.constant(np.ones([40 + (steps if fixed else step), 3], np.float32))
        for _ in range(12):
            x = tf.sin(tf.quantization.fake_quant_with_min_max_args(x + 1.0))  # planted
        x.numpy()


class Script(NamedTuple):
    run: Callable[..., None]
    #: For eager to take about two seconds.
    steps: int
    #: Words of the first finding.
    problem: str | None


SCRIPTS = {
    script.run.__name__: script
    for script in (
        Script(nothing_to_change, 700, None),
        Script(sizes_that_one_graph_serves, 700, None),
        Script(too_short, 3, "too short"),
        Script(reads_in_an_inner_loop, 400, "is read here"),
        Script(waits_for_checks, 400, "check is waited for"),
        Script(slow_dataset, 80, "waits here for its input"),
        Script(slow_python, 80, "Python takes"),
        Script(debugging_left_on, 250, "op callback"),
        Script(changing_shapes, 200, "new shapes"),
    )
}
