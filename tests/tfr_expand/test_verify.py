"""The option `verify` names the first op, or remembered call, that differs from eager."""

import inspect

import keras
import pytest
import tensorflow as tf

import tfr_expand
from eager_hooks.base.errors import VerificationError
from eager_hooks.ir.specs import Support
from tests.support import in_graphs, on_xla
from tests.tfr_expand.lines import line_of
from tfr_expand.compiler import verification
from tfr_expand.lowering import primitives

X = tf.linspace(0.1, 1.0, 14)


def test_verify_passes_a_training_loop():
    with on_xla(verify=True):
        layer, optimizer = keras.layers.Dense(3), keras.optimizers.Adam()
        for _ in range(5):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.tanh(layer(X[None])))
            optimizer.apply(tape.gradient(loss, layer.weights), layer.weights)
    assert int(optimizer.iterations) == 5


def test_verify_names_the_first_op_that_differs_and_loses_nothing(monkeypatch):
    def step():
        v.assign(tf.math.floor(X * 9.0))  # wrong
        v.assign(v * 2.0 + 1.0)

    v = tf.Variable(X)
    tfr_expand.lower(tf.sin, X)  # loads the rules
    monkeypatch.setitem(primitives.rules, "Floor", lambda x: x // 1 + 0.5)
    message = f"Floor, run by {line_of(step, 'wrong')}, is the first op.* by up to 0.5"
    with pytest.raises(VerificationError, match=message), tfr_expand.op_expansion(verify=True):
        step()
    assert v.numpy()[0] == 1.0


def test_verify_runs_the_python_behind_remembered_calls(monkeypatch):
    """A function's code is swapped in place, which no namespace shows."""
    sqrt = inspect.unwrap(tf.raw_ops.Square.__wrapped__.__globals__["sqrt"])
    with on_xla(verify=True):
        for _ in range(3):
            tf.norm(X).numpy()
        monkeypatch.setattr(sqrt, "__code__", (lambda x, name=None: x * 0.5).__code__)
        with pytest.raises(VerificationError, match=r"remembered call at .*test_verify\.py"):
            tf.norm(X)


def test_verify_compares_a_graph_with_the_kernels_and_writes_only_once(monkeypatch):
    def step():
        total.assign_add(tf.floor(total * 0.5 + 1.0))
        return total.numpy()

    total = tf.Variable(tf.zeros(4))
    with in_graphs(verify=True):
        assert [step()[0] for _ in range(6)] == [1, 2, 4, 7, 11, 17]
        wrong = Support(frozenset(), None, lambda given: [given[0] + 9.0])
        stock = verification._stock_support
        monkeypatch.setattr(
            verification, "_stock_support", lambda *op: wrong if op[0] == "Floor" else stock(*op)
        )
        with pytest.raises(VerificationError, match=r"^Floor, run by.*the graph gives"):
            step()
