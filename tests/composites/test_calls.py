"""New ops and overrides give the same values and gradients wherever they are called."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfr_expand
from tests.defining import define, forget_definitions  # noqa: F401
from tests.support import assert_close, assert_like_eager, computed, counting, on_xla
from tfr_expand import Composite, op_expansion

X = [0.5, -1.5, 2.0]


def cubed(x):
    return x * x * x


def branching(x):
    if tf.reduce_sum(x) > 0:  # noqa: SIM108
        y = tf.sin(x)
    else:
        y = x * x
    return y


def looping(x):
    while tf.reduce_max(tf.abs(x)) < 50:
        x = x * x + 1
    return x


def derivatives(function, x):
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = function(x)
        first = inner.gradient(y, x)
    return y, first, outer.gradient(first, x)


def tangent(function, x):
    with tf.autodiff.ForwardAccumulator(x, tf.ones_like(x)) as accumulator:
        return accumulator.jvp(function(x))


@pytest.mark.parametrize("body", [cubed, branching, looping])
def test_gradients_of_any_order_come_from_the_body(body):
    op, x = define(body), tf.constant(X)
    want = derivatives(body, x)
    assert_close(derivatives(op, x), want)
    assert_close(tf.function(derivatives)(op, x), want)
    assert_close(tf.function(op, jit_compile=True)(x), want[0])
    assert_close(tangent(op, x), want[1])
    assert_like_eager(lambda: [derivatives(op, computed(X)), tangent(op, computed(X))])


def test_a_new_op_and_its_gradient_fuse_with_their_neighbours():
    op = define(lambda a, b, unused: tf.tanh(a * b), ["a: T", "b: T", "unused: T"])
    weights, other = tf.Variable(X), tf.Variable(X)

    def step():
        with tf.GradientTape() as tape:
            twice = weights * 2
            loss = tf.reduce_sum(op(twice, twice, other))
        return tape.gradient(loss, [weights, other])

    want = step()
    assert want[1] is None
    with on_xla():
        for _ in range(4):
            with counting() as grown:
                assert_close(step(), want)
            assert (grown.executions, grown.ops_on_tf) == (1, 0)
    assert f'stablehlo.composite "tfr.{op.__name__}Grad"' in tfr_expand.lower(step)


def test_a_float_attribute_keeps_the_sign_of_its_zero():
    op = define(lambda x, k: -x if np.signbit(k) else x + 0, attrs=["k: float"])
    assert_like_eager(lambda: [op(computed(X), zero) for zero in (0.0, -0.0)])


def test_a_float_attribute_may_be_nan():
    op = define(lambda x, fill: tf.where(x > 0, x, fill), attrs=["fill: float"])
    assert_close(op(X, np.nan), tf.constant([0.5, np.nan, 2.0]))
    with on_xla() as grown:
        for _ in range(3):
            assert np.isnan(op(computed(X), np.nan).numpy()[1])
    assert grown.compiles == 1


@pytest.mark.parametrize("name", ["Callable", "Definition"])
def test_no_import_of_the_module_ops_hides_an_op(name):
    assert define(lambda x: -x, name=name)(1.0) == -1


def test_a_tensor_if_lowers_to_stablehlo_control_flow():
    op = define(branching)
    assert "stablehlo.case" in tfr_expand.lower(op, tf.ones(100))
    grown = assert_like_eager(lambda: [op(computed(X)), op(-computed(X))])
    assert grown.ops_on_tf == 0


def test_a_registered_gradient_wins_everywhere(tmp_path):
    op = define(lambda x, mode: x * x, attrs=["mode: string = 'odd'"])
    inner = define(lambda x: op(x))

    for factor in (3.0, 10.0):  # a notebook's cell, run twice

        @tf.RegisterGradient(op.__name__)
        def _(node, upstream, factor=factor):
            assert node.get_attr("mode") == b"odd" and node.get_attr("mode") == "odd"
            return upstream * factor * node.outputs[0]

    x = tf.constant(X)
    want = x * x, 10 * x * x, 100 * x * x
    for each in (op, inner):
        assert_close(derivatives(each, x), want)
        assert_close(tf.function(derivatives)(each, x), want)
        assert_close(tangent(each, x), want[1])
        assert_close(tf.function(tangent)(each, x), want[1])
        with on_xla():
            assert_close(derivatives(each, computed(X)), want)
    module = tf.Module()
    module.f = tf.function(op, input_signature=[tf.TensorSpec([3])])
    tf.saved_model.save(module, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = loaded.f(x)
    assert_close(tape.gradient(y, x), want[1])


def test_new_ops_work_in_datasets_and_in_keras():
    op = define(branching)
    mapped = tf.data.Dataset.from_tensor_slices([1.0, -2.0]).map(op)
    assert_close([x.numpy().item() for x in mapped], [np.sin(1).item(), 4.0])
    scale = define(lambda x, w: x * w, ["x: T", "w: T"])

    class Scale(keras.layers.Layer):
        def build(self, shape):
            self.w = self.add_weight((), "zeros")

        def call(self, x):
            return scale(x, self.w)

    model = keras.Sequential([keras.Input([1]), Scale()])
    model.compile(keras.optimizers.SGD(0.25), "mse")
    model.fit(np.ones((20, 1)), np.full((20, 1), 3.0), batch_size=1, verbose=0)
    assert model.weights[0].numpy() == pytest.approx(3, 1e-3)


def test_a_guard_inside_a_body_trips_when_hot():
    op = define(lambda x, at: tf.gather(x, at), ["x: T", "at: int32"])
    with on_xla():
        assert op(computed(X), computed([1], tf.int32)).numpy() == [-1.5]
        with pytest.raises(tf.errors.InvalidArgumentError, match="not in"):
            op(computed(X), computed([7], tf.int32)).numpy()


def test_shapes_that_depend_on_values_are_right_when_hot():
    op = define(lambda x, n: tf.tile(x, n), ["x: T", "n: int32"])
    assert_like_eager(lambda: [op(computed(X), [n]) for n in (1, 2, 2, 3, 1)])
    assert_like_eager(lambda: [op(computed(X), computed([n], tf.int32)) for n in (1, 2)])


def test_bodies_that_cannot_be_one_op_run_op_by_op():
    variable = tf.Variable(2.0)
    bodies = [
        lambda x: tf.unique(x)[0],
        lambda x: x * variable,
        lambda x: x * float(x[0]),
        lambda x: tf.nn.dropout(x, 0.5),
        lambda x: tf.strings.to_number(tf.strings.as_string(x)),
    ]
    ops = list(map(define, bodies))

    def program():
        tf.random.set_seed(0)
        x = computed(X)
        with tf.GradientTape() as tape:
            tape.watch(x)
            results = [op(x) for op in ops]
        return results, tape.gradient(results[1:4], [x, variable])

    assert_like_eager(program)


def test_defining_an_op_again_replaces_what_was_compiled():
    op = define(lambda x: x + 1)
    outer = define(lambda x: op(x) * 2)
    with on_xla():
        before = [outer(computed(X)) for _ in range(3)]
        define(lambda x: x - 1, name=op.__name__)
        assert_close(outer(computed(X)), (tf.constant(X) - 1) * 2)
    assert_close(before[-1], (tf.constant(X) + 1) * 2)


def test_an_override_applies_from_the_first_call_cold_and_hot():
    x = tf.random.normal([300, 300])
    with on_xla():
        for _ in range(3):
            tf.nn.relu(x)
    Composite("Relu")(lambda x: tf.abs(x))
    want, function = np.abs(x), tf.function(tf.nn.relu)
    with op_expansion():
        for _ in range(6):
            np.testing.assert_array_equal(tf.nn.relu(x), want)
            tfr_expand.wait_for_compiles()
        np.testing.assert_array_equal(function(x), want)
        np.testing.assert_array_equal(define(lambda x: tf.nn.relu(x))(x), want)
        with tf.device("CPU:0"), tf.autodiff.ForwardAccumulator(x, x):
            np.testing.assert_array_equal(tf.nn.relu(x), want)
    with on_xla():
        np.testing.assert_array_equal(tf.nn.relu(x), want)
        assert_close(derivatives(tf.nn.relu, computed(X))[1], tf.ones(3))  # ReluGrad of |x|
    with op_expansion(skip=["Relu"]):
        assert np.min(tf.nn.relu(x)) == np.min(function(x)) == 0
    assert np.min(tf.nn.relu(x)) == np.min(function(x)) == 0


def test_an_override_does_not_leak_into_the_standard_library():
    Composite("Maximum")(lambda x, y: x + y)
    assert_like_eager(lambda: tf.nn.relu(computed(X)))


def test_overrides_of_host_ops_and_of_updates_and_one_that_declines():
    def declining(x):
        if x.dtype != tf.float32:
            raise NotImplementedError
        return x

    Composite("Neg")(declining)
    Composite("StringUpper")(lambda text, encoding: text + "!")
    Composite("AssignSubVariableOp")(
        lambda handle, value: tf.raw_ops.AssignAddVariableOp(resource=handle, value=value)
    )
    variable = tf.Variable(1.0)
    with on_xla():
        assert tf.strings.upper("a").numpy() == b"a!"
        assert [float(-computed(1, dtype)) for dtype in (tf.float32, tf.float64)] == [1, -1]
        variable.assign_sub(2.0)
    assert variable.numpy() == 3


def test_verify_names_an_override_that_differs_from_the_kernel():
    Composite("Relu")(lambda x: tf.abs(x))
    with pytest.raises(AssertionError, match=r"^Relu, run by"), on_xla(verify=True):
        tf.nn.relu(computed(X)).numpy()


def test_a_cycle_is_named():
    Composite("Sinh")(lambda x: tf.cosh(x))
    Composite("Cosh")(lambda x: tf.sinh(x))
    with op_expansion(), pytest.raises(RecursionError, match="Sinh -> Cosh -> Sinh"):
        tf.sinh(computed(X))
