"""Signals, and the exceptions that their handlers raise, at every point of a step."""

import itertools
import os
import signal
import sys
import traceback

import numpy as np
import pytest
import tensorflow as tf

import tfr_expand
from eager_hooks.base import tf_private
from eager_hooks.base.atomic import lock
from eager_hooks.runtime.process import current
from tests.support import on_xla, run_code
from tfr_expand.compiler import executables


def interrupted(step, point):
    """Runs `step` with a SIGINT at one of the points where Python looks for signals.

    False if it has fewer points than that.
    """
    points = itertools.count()

    def profile(frame, event, argument):
        if event in ("call", "c_return") and next(points) == point:
            # Between making a tape and holding it, plain eager loses it too.
            names = [each.f_code.co_name for each, _ in traceback.walk_stack(frame)]
            if not ("_push_tape" in names and not current.thread.tapes_are_idle()):
                signal.raise_signal(signal.SIGINT)

    try:
        sys.setprofile(profile)
        step()
    except (KeyboardInterrupt, SystemError):  # as TensorFlow's C++ turns some of them
        return True
    finally:
        sys.setprofile(None)
    return next(points) > point


@pytest.fixture
def raising_sigint():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler


@pytest.mark.usefixtures("raising_sigint")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    ("earlier_steps", "stride"),
    [(None, 1), *((steps, 23) for steps in range(4))]
    + [pytest.param(steps, 1, marks=pytest.mark.long) for steps in range(4)],
)
def test_an_interrupt_at_any_point_leaves_a_state_that_eager_could_be_in(earlier_steps, stride):
    """The step is hot, or else is seen, recorded, run from templates or run by known edges."""
    first, second = tf.Variable(tf.zeros([2000])), tf.Variable(tf.zeros([2000]))
    one, tape = tf.ones([2000]), tf.GradientTape()

    def step():
        with tape:
            loss = tf.reduce_sum(first * one)
        first.assign_add(tape.gradient(loss, first))
        second.assign_add(one)
        float(loss)

    def counts():
        return np.array([first.numpy()[0], second.numpy()[0]])

    with on_xla() if earlier_steps is None else tfr_expand.op_expansion():
        for _ in range(5):
            step()
        thread = current.thread
        for point in itertools.count(0, stride):
            if earlier_steps is not None:
                thread.trie.forget()
                for _ in range(earlier_steps):
                    step()
            start = counts()
            if not interrupted(step, point):
                break
            tape.__exit__(None, None, None)
            tape = tf.GradientTape()
            assert current.thread.tapes_are_idle() and not tf_private.tapes_stopped(), point
            assert not (thread.depth or thread.busy or thread.recording), point
            assert not lock._is_owned(), point
            done = counts() - start
            assert done.tolist() in ([0, 0], [1, 0], [1, 1]), point
            step()
            assert (counts() - start - done).tolist() == [1, 1], point
    assert point > 300


def test_an_interrupt_while_a_constant_is_made_is_no_crash():
    done = run_code(
        """
        import itertools, sys, tensorflow as tf, tfr_expand

        def profile(frame, event, argument):
            if event == "call" and next(calls) == point:
                raise KeyboardInterrupt

        with tfr_expand.op_expansion():
            tf.constant(1.0)
            for point in itertools.count():
                calls = itertools.count()
                try:
                    sys.setprofile(profile)
                    one = tf.constant(1.0)
                    sys.setprofile(None)
                    break
                except KeyboardInterrupt:
                    pass
        print(point > 5, float(one))
        """
    )
    assert done.stdout == "True 1.0\n"


def interrupt(*args, **kwargs):
    raise KeyboardInterrupt


def test_a_signals_handler_may_run_ops_at_any_moment():
    v, one, seen = tf.Variable(tf.zeros([2000])), tf.ones([2000]), []

    def handler(*_):
        seen.append(float(v[0] * 1.0))
        if len(seen) < 200:
            signal.setitimer(signal.ITIMER_REAL, 1e-3)

    previous = signal.signal(signal.SIGALRM, handler)
    try:
        with on_xla():
            for step in range(3000):
                v.assign(v + one * 2.0 - one)
                if step == 5:
                    handler()
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert v.numpy()[0] == 3000 and seen == sorted(seen) and len(seen) > 1


@pytest.mark.usefixtures("raising_sigint")
def test_an_interrupt_just_after_a_donating_call_loses_no_variable(monkeypatch):
    v, call = tf.Variable(tf.ones([100])), executables.Executable.__call__

    def call_and_interrupt(*args):
        results = call(*args)
        os.kill(os.getpid(), signal.SIGINT)
        return results

    with on_xla():
        v.assign(v * 2.0)
        monkeypatch.setattr(executables.Executable, "__call__", call_and_interrupt)
        with pytest.raises(KeyboardInterrupt):
            tfr_expand.sync()
        monkeypatch.undo()
    assert v.numpy()[0] == 2.0


def test_an_interrupt_during_the_last_compile_loses_no_update(monkeypatch):
    v = tf.Variable(tf.ones([4]))
    monkeypatch.setattr(executables.Builder, "build", interrupt)
    with pytest.raises(KeyboardInterrupt), tfr_expand.op_expansion(compile="always"):
        v.assign(v * 2.0)
    assert v.numpy()[0] == 2.0 and current.thread.trie is None
