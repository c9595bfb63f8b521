"""An operator is remembered though its float is new at each call."""

import operator

import numpy as np
import pytest
import tensorflow as tf

from tests.adapters.hot import HOT, X, error_of, python_that_runs
from tests.support import assert_same_bits, fresh, in_graphs, run_code, to_numpy

OPERATORS = [operator.add, operator.mul, operator.sub, operator.truediv]


def new_floats(count):
    return np.random.default_rng().normal(size=count).tolist()


@pytest.mark.parametrize("dtype", [tf.float16, tf.float32, tf.float64, tf.complex64])
@pytest.mark.parametrize("kind", [float, np.float32, np.float64])
@pytest.mark.filterwarnings("ignore:overflow")
def test_new_floats_give_eagers_bits(kind, dtype):
    x = tf.cast(X, dtype)
    scales = np.resize([1.0, 1.0, 1e300, 1e-42, np.nan], 80)
    numbers = list(map(kind, new_floats(80) * scales))

    def program():
        left = iter(numbers)
        return [
            to_numpy([each(x, next(left)), each(next(left), x)])
            for each in OPERATORS
            for _ in range(10)
        ]

    want = program()
    with in_graphs():
        assert_same_bits(program(), want)


def test_its_python_is_skipped():
    def step(reward):
        with python_that_runs() as seen:
            (reward - tf.tanh(X)).numpy()
        return "r_binary_op_wrapper" in {code.co_name for code in seen}

    with in_graphs():
        runs = list(map(step, new_floats(HOT)))
    assert runs[0] and not runs[-1]


def test_a_tensor_of_integers_refuses_it():
    x, [number] = tf.constant([1, 2]), new_floats(1)
    want = error_of(operator.mul, x, number)
    with fresh():
        assert error_of(operator.mul, x, number) == want


def test_a_patched_operator_gets_the_float(monkeypatch):
    with fresh():
        X * 1.0
        monkeypatch.setattr(tf.Tensor, "__mul__", lambda x, y: type(y))
        assert {X * number for number in new_floats(HOT)} == {float}


def test_numpys_promotion_still_sees_the_float():
    run_code(
        """
import numpy as np, tensorflow as tf, tfr_expand
tf.experimental.numpy.experimental_enable_numpy_behavior()
x = tf.ones([2])
want = (x * np.float64(1e300)).dtype
with tfr_expand.op_expansion():
    assert (x * np.float64(1e300)).dtype == want
"""
    )
