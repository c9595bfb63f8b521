"""Where catching ops keeps losing, a thread stops for a while, and tries again now and then."""

import pytest
import tensorflow as tf

import tfr_expand
from eager_hooks.base import tuning
from tests.support import counting, fresh

X = tf.ones([9])
HALVE = tf.function(lambda x: x * 0.5)
LOSING = {
    "a read after every op": lambda step: float((X * 2.0)[0]),
    "code that never repeats": lambda step: tf.nn.leaky_relu(X, alpha=step / 1e4),
    "all tf.function": lambda step: HALVE(X),
}


@pytest.fixture(autouse=True)
def short_patience(monkeypatch):
    small = {"FIRST_LOSS_US": 3000, "PROBE_LOSS_US": 1000, "FIRST_PAUSE": 64, "LONGEST_PAUSE": 512}
    for name, value in {**small, "BEARABLE_SHARE": 0}.items():
        monkeypatch.setattr(tuning, name, value)


def good_step():
    y = X
    for _ in range(20):
        y = tf.tanh(y) + X
    return float(y[0])


@pytest.mark.parametrize("step", LOSING.values(), ids=LOSING)
def test_a_losing_stretch_runs_mostly_uncaught_and_a_good_one_after_it_is_caught_again(step):
    with fresh(compile="never"):
        for number in range(1500):
            step(number)
        tfr_expand.reset_counters()
        for number in range(1500, 3000):
            step(number)
        report = tfr_expand.report()
        caught = report.counters["nodes"] + sum(row.count for row in report.host_ops)
        assert 0 < caught < 500
        for _ in range(200):
            good_step()
        with counting() as later:
            got = good_step()
    assert later.ops_in_graphs == 41 and got == good_step()


def test_a_loop_that_gains_is_never_paused():
    with counting() as grown, fresh(compile="never"):
        for _ in range(300):
            good_step()
    assert grown.ops_on_tf == 300 * 41


def test_a_tape_and_a_variable_are_right_across_the_start_and_the_end_of_a_pause():
    def program():
        v = tf.Variable(1.0)
        for step in range(300):
            with tf.GradientTape() as tape:
                y = v * v
                [float(tf.nn.leaky_relu(y, alpha=step / (n + 1.5))) for n in range(6)]
                y = tf.sin(y)
            v.assign_sub(0.001 * tape.gradient(y, v))
        return float(v)

    want = program()
    with counting() as grown, fresh(compile="never"):
        assert program() == want
    assert 0 < grown.nodes < 300 * 12
