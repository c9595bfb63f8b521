"""A patch takes effect at the next call and ends when it is undone, in a hot loop too."""

import contextlib
import cProfile
import functools
import itertools
import sys
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import ops
from tensorflow.python.ops import gen_math_ops, math_grad
from tensorflow.python.util import dispatch

import tfr_expand
from eager_hooks.hooks import executor
from eager_hooks.memo.versions import Versions
from eager_hooks.runtime.process import runtime
from tests.support import assert_close, on_xla

HOT = 5
X = tf.constant(np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4))
GRADIENTS = ops._gradient_registry._registry


def _dense():
    layer = keras.layers.Dense(2, "relu", kernel_initializer="ones")
    layer(X)
    return layer


def _slope(function):
    with tf.GradientTape() as tape:
        tape.watch(X)
        y = function(X)
    return tape.gradient(y, X)


def _spy(owner, name, calls):
    stock = getattr(owner, name)
    return mock.patch.object(owner, name, lambda *a, **k: calls.append(name) or stock(*a, **k))


# Each case takes a list for its spies, and gives a step and what makes a patch.


def _function_by_another(calls):
    layer = _dense()
    return lambda: layer(X), lambda: mock.patch("tensorflow.nn.relu", tf.nn.leaky_relu)


def _function_by_a_mock(calls):
    layer, stock = _dense(), tf.nn.relu
    spy = mock.Mock(side_effect=lambda x: calls.append(1) or stock(x))
    return lambda: layer(X), lambda: mock.patch("tensorflow.nn.relu", spy)


def _function_below_an_operator(calls):
    return lambda: X + X * X, lambda: mock.patch.dict(vars(gen_math_ops), add_v2=gen_math_ops.sub)


def _function_below_a_call_that_was_hot_first(calls):
    for _ in range(HOT):
        tf.abs(X)
    return lambda: keras.ops.abs(X), lambda: _spy(gen_math_ops, "_abs", calls)


def _builtin_with_state(calls):
    rates = functools.partial(next, itertools.count(0.125, 0.125))
    loss = keras.losses.MeanAbsolutePercentageError()
    return lambda: loss(X, X * 3.0), lambda: mock.patch("keras.src.backend.config.epsilon", rates)


def _operator(calls):
    return lambda: X * X, lambda: _spy(tf.Tensor, "__mul__", calls)


def _operator_by_a_mock(calls):
    return lambda: X * X - X, lambda: mock.patch.object(tf.Tensor, "__mul__", side_effect=tf.sin)


def _slice_of_a_variable(calls):
    v = tf.Variable(X)
    return lambda: v[1] * 2.0, lambda: _spy(tf.Variable, "__getitem__", calls)


def _method_of_all_variables(calls):
    v = tf.Variable(X)
    return lambda: v * X, lambda: _spy(type(v), "value", calls)


def _method_of_one_variable(calls):
    v = tf.Variable(X)
    return lambda: v * X, lambda: _spy(v, "value", calls)


def _inherited_method(calls):
    layer = _dense()
    return lambda: layer(X), lambda: _spy(keras.layers.Dense, "_assert_input_compatibility", calls)


def _method_of_one_layer(calls):
    layer = _dense()
    return lambda: layer(X), lambda: _spy(layer, "call", calls)


def _class_of_one_layer(calls):
    inner = keras.layers.GlobalMaxPooling1D()
    net = keras.Sequential([keras.Input((4, 1)), inner])

    @contextlib.contextmanager
    def patch():
        inner.__class__ = type("Doubled", (stock := type(inner),), {"call": lambda _, x: x[:, 0]})
        yield
        inner.__class__ = stock

    return lambda: net(X[..., None]), patch


def _method_below_an_optimizer(calls):
    v, optimizer = keras.Variable(X), keras.optimizers.SGD(0.1)
    optimizer.build([v])
    return lambda: [optimizer.apply([X * X], [v]), v * 1.0][1], lambda: _spy(
        v._value, "assign_sub", calls
    )


def _gradient_by_another(calls):
    return lambda: _slope(tf.sin), lambda: mock.patch.dict(GRADIENTS, Sin=GRADIENTS["Cos"])


def _gradient_inside_its_entry(calls):
    def gradient(op, upstream):
        return calls.append(1) or upstream * X

    return lambda: _slope(tf.sin), lambda: mock.patch.dict(GRADIENTS["Sin"], type=gradient)


def _function_below_a_gradient(calls):
    return lambda: _slope(tf.sin), lambda: _spy(math_grad.math_ops, "cos", calls)


def _dispatch(calls):
    v = tf.Variable(X)

    @contextlib.contextmanager
    def patch():
        @tf.experimental.dispatch_for_api(tf.math.abs, {"x": type(v)})
        def absolute(x, name=None):
            return calls.append(1) or x * 2.0

        yield
        dispatch.unregister_dispatch_for(absolute)

    return lambda: tf.math.abs(v), patch


CASES = [
    *(_function_by_another, _function_by_a_mock, _function_below_an_operator),
    *(_function_below_a_call_that_was_hot_first, _builtin_with_state, _operator),
    *(_operator_by_a_mock, _slice_of_a_variable, _method_of_all_variables),
    *(_method_of_one_variable, _inherited_method, _method_of_one_layer, _class_of_one_layer),
    *(_method_below_an_optimizer, _gradient_by_another, _gradient_inside_its_entry),
    *(_function_below_a_gradient, _dispatch),
]


@pytest.fixture(autouse=True)
def nothing_remembered_yet():
    runtime.invalidate()


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("first", [0, HOT], ids=["patched first", "hot first"])
def test_a_patch_lasts_as_long_as_its_block(case, first):
    def program():
        calls, results = [], []
        step, patch = case(calls)
        for plain, patched in [(first, HOT), (HOT, 1), (1, 1), (HOT, 0)]:
            results += [step().numpy() for _ in range(plain)]
            with patch():
                results += [step().numpy() for _ in range(patched)]
        assert calls or not np.allclose(results[first], results[-1]), "the patch does nothing"
        return results, len(calls)

    want = program()
    with on_xla():
        assert_close(program(), want)


@contextlib.contextmanager
def _skipping_python():
    with mock.patch.object(executor, "catch", wraps=executor.catch) as catch:
        yield
    assert not catch.called


def test_a_call_is_remembered_again_after_a_patch_and_under_one_that_lasts():
    layer = _dense()
    with on_xla():
        plain = [layer(X).numpy() for _ in range(HOT)]
        with mock.patch.object(tf.nn, "relu", wraps=tf.nn.relu) as spy:
            [layer(X).numpy() for _ in range(70)]
        with _skipping_python():
            assert_close(layer(X), plain[0])
        with mock.patch.object(tf.nn, "relu", tf.nn.elu):
            patched = [layer(X).numpy() for _ in range(40)]
            with _skipping_python():
                assert_close(layer(X), patched[0])
        assert_close(layer(X), plain[0])
    assert spy.call_count == 70


def test_data_that_a_call_does_not_use_may_change(monkeypatch):
    with on_xla():
        [(X + X).numpy() for _ in range(HOT)]
        monkeypatch.setattr(gen_math_ops, "_count_of_calls", 1, raising=False)
        with _skipping_python():
            (X + X).numpy()


def test_verifying_does_not_blame_a_patch():
    layer = _dense()
    with on_xla(verify=True):
        [layer(X).numpy() for _ in range(HOT)]
        with mock.patch("tensorflow.nn.relu", tf.nn.elu):
            assert layer(X).numpy().min() < 0


def test_a_learning_rate_from_a_builtin_with_state():
    v, rates = keras.Variable(X), {"now": 1.0}
    optimizer = keras.optimizers.SGD(functools.partial(rates.get, "now"))
    with on_xla():
        for step in range(3 * HOT):
            rates["now"] = float(step < 2 * HOT)
            optimizer.apply([X * 1.0], [v])
    assert_close(v, X * (1.0 - 2 * HOT))


def test_a_tracer_goes_on_seeing_all_and_calls_are_remembered_beside_it():
    layer, seen, before = _dense(), [], sys.gettrace()

    def tracer(frame, event, argument):
        seen.append(frame.f_code)

    with on_xla():
        sys.settrace(tracer)
        try:
            [layer(X).numpy() for _ in range(HOT)]
            assert sys.gettrace() is tracer and sys.getprofile() is None
        finally:
            sys.settrace(before)
        with _skipping_python():
            layer(X).numpy()
    assert seen.count(keras.layers.Dense.call.__code__) == 2


def test_a_profiler_goes_on_seeing_all_and_calls_are_remembered_beside_it():
    layer = _dense()
    with on_xla():
        with cProfile.Profile() as profile:
            [layer(X).numpy() for _ in range(HOT)]
        with _skipping_python():
            layer(X).numpy()
    counts = {entry.code: entry.callcount for entry in profile.getstats()}
    assert counts[keras.layers.Dense.call.__code__] == 2


def test_a_spy_runs_while_both_hooks_are_taken():
    before = sys.gettrace()
    with tfr_expand.op_expansion(), _spy(gen_math_ops, "add_v2", calls := []):
        sys.settrace(lambda *event: None)
        sys.setprofile(lambda *event: None)
        try:
            [(X + X).numpy() for _ in range(HOT)]
        finally:
            sys.setprofile(None)
            sys.settrace(before)
    assert len(calls) == HOT


@pytest.mark.parametrize("change", [lambda d: d.update(a=2), lambda d: d.pop("a"), dict.clear])
def test_versions_show_a_change_to_any_dictionary(change):
    mappings = [{"a": 1} for _ in range(9)]
    versions = Versions(mappings)
    assert versions._live == versions._seen
    change(mappings[-1])
    assert versions._live != versions._seen
    later = Versions(mappings)
    assert versions._live != versions._seen and later._live == later._seen
    mappings[-1]["b"] = 3
    assert later._live != later._seen
