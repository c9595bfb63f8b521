"""Many threads run small programs at once, on tensors, variables and models that they share.

    python -m tests.eager_hooks.crowd ROUNDS [OPTION=VALUE ...]

Results go from thread to thread while they are pending, and some threads end with work left. Each
result must be eager's. A deadlock ends the process, with the stack of every thread.
"""

import contextlib
import faulthandler
import random
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import keras
import numpy as np
import tensorflow as tf

import tfr_expand
from eager_hooks.base import tuning

WIDTH, SIZES = 12, range(2, 8)
X = tf.constant(np.random.default_rng(0).normal(0, 0.3, (WIDTH, WIDTH)), tf.float32)
MODEL = keras.Sequential([keras.Input([WIDTH]), keras.layers.Dense(WIDTH, "tanh")])
COUNT = tf.Variable(tf.zeros([WIDTH]))
SQUASH = tf.function(tf.tanh, input_signature=[tf.TensorSpec([None, WIDTH])])


def infer(x):
    return MODEL(x) + x


def descend(x):
    w = tf.Variable(X)
    for _ in range(3):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.tanh(x @ w) ** 2)
        w.assign_sub(0.5 * tape.gradient(loss, w))
    return x @ w


def differentiate_elsewhere(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.sin(MODEL(x))
    return on_a_new_thread(tape.gradient, y, x).result()


def meet_an_error(x):
    index = tf.cast(tf.reduce_max(tf.ones_like(x)), tf.int32)
    try:
        tf.gather(x, index * 99).numpy()
    except tf.errors.InvalidArgumentError:
        return x + tf.gather(x, index)
    raise AssertionError("the index was not checked")


def call_a_function(x):
    return SQUASH(x * 2.0) + x


def branch(x):
    return x * 0.5 if tf.reduce_sum(x * x) >= 0 else None


def go_through_a_dataset(x):
    rows = tf.data.Dataset.from_tensor_slices(x * 1.5).prefetch(1)
    return tf.stack([tf.tanh(row) for row in rows])


TASKS = (
    *(infer, descend, differentiate_elsewhere, meet_an_error),
    *(call_a_function, branch, go_through_a_dataset),
)
BLOCKS = (*[contextlib.nullcontext] * 6, tfr_expand.paused, tfr_expand.op_expansion)


def on_a_new_thread(function, *args):
    future = Future()

    def run():
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run).start()
    return future


def run_task(task, block, given):
    x = given.result() if isinstance(given, Future) else given
    with block():
        COUNT.assign_add(tf.ones([WIDTH]))
        return task(x)


def run_round(rng, pool):
    """Gives the number of tasks that it has run."""
    sys.setswitchinterval(rng.choice([1e-6, 1e-5, 1e-4, 5e-3]))
    chains = [(X[: rng.choice(SIZES)], rng.choices(TASKS, k=4)) for _ in range(4)]
    results = [x for x, _ in chains]
    for stage in range(4):
        for n, (_, tasks) in enumerate(chains):
            start = rng.choice([pool.submit, on_a_new_thread])
            results[n] = start(run_task, tasks[stage], rng.choice(BLOCKS), results[n])
    for (x, tasks), result in zip(chains, results, strict=True):
        found = result.result().numpy()
        with tfr_expand.paused():
            for task in tasks:
                x = task(x)
        np.testing.assert_allclose(found, x, rtol=1e-3, atol=1e-5)
    return 16


def main(rounds, *options):
    tuning.FIRST_LOSS_US = float("inf")  # no thread backs off
    tfr_expand.enable(strict=True, **dict(option.split("=") for option in options))
    rng, tasks = random.Random(0), 0
    with ThreadPoolExecutor(3) as pool:
        for _ in range(int(rounds)):
            faulthandler.dump_traceback_later(120, exit=True)
            tasks += run_round(rng, pool)
    assert COUNT.numpy().tolist() == [tasks] * WIDTH
    counters = tfr_expand.counters()
    print(counters["ops_in_graphs"], counters["ops_on_xla"])


if __name__ == "__main__":
    main(*sys.argv[1:])
