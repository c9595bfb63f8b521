"""Remembered calls skip Python, and never change a result: each loop runs hot and then meets
one change."""

import copy
import gc
import itertools
import operator
import types
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf

from eager_hooks.base import mishaps
from eager_hooks.base.errors import StrictError
from eager_hooks.hooks import executor
from eager_hooks.memo import calls, recordings
from eager_hooks.memo.adapters import keras_calls, snapshots
from eager_hooks.memo.dynamic import witnesses
from tests.support import assert_like_eager, assert_same_bits, counting, fresh, in_graphs, on_xla

HOT = 5
X = tf.constant(np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4))
LABELS = tf.constant([0, 1, 1])


def hot_then(step, *changes):
    """The results of hot steps, before and after each change."""
    results = []
    for change in (lambda: None, *changes):
        change()
        results += [tf.nest.map_structure(_read, step()) for _ in range(HOT)]
    return results


def _read(value):
    return tf.convert_to_tensor(value).numpy() if value is not None else None


def model(*layers):
    return keras.Sequential([keras.Input((4,)), *layers])


def _operators():
    return lambda: ((X * 2.0 + X)[1:, ::2] @ X[:2, :2]) ** 2 > 0.5


def _variable():
    v = tf.Variable(X)
    return lambda: v.assign_sub(0.1 * v[1] * v) is not None and v.read_value()


def _functions():
    module = tf.Module()
    module.axes = [1]
    return lambda: (
        tf.nn.moments(tf.linalg.band_part(X, 1, 0), [0]),
        tf.signal.frame(tf.math.softplus(X), 2, 1),
        tf.image.flip_left_right(X[..., None]),
        keras.ops.log_softmax(X),
        tf.random.stateless_uniform([3], tf.bitwise.invert(LABELS[:2])),
        tf.nn.moments(X, module.axes),
    )


def _nested_tapes():
    def step():
        with tf.GradientTape() as outer:
            outer.watch(X)
            with tf.GradientTape() as inner:
                inner.watch(X)
                y = tf.sin(X) * X
            slope = inner.gradient(y, X)
        return outer.gradient(slope, X)

    return step


def _keras():
    net = model(keras.layers.Dense(3), keras.layers.BatchNormalization(), keras.layers.Dropout(0.1))
    loss_fn = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    optimizer, metric = keras.optimizers.AdamW(), keras.metrics.Mean()

    def step():
        with tf.GradientTape() as tape:
            loss = loss_fn(LABELS, net(X, training=True))
        optimizer.apply(tape.gradient(loss, net.trainable_variables), net.trainable_variables)
        metric.update_state(loss)
        return metric.result()

    return step


def _new_arrays():
    rng, table = np.random.default_rng(0), tf.Variable(X)
    loss_fn = keras.losses.SparseCategoricalCrossentropy(from_logits=True)

    def step():
        table[1].assign(rng.normal(size=4))
        table[2, 1].assign(rng.normal())
        logits = rng.normal(size=4) - tf.sin(table) * rng.normal(size=(3, 4))
        return loss_fn(rng.integers(0, 4, 3), logits)

    return step


@pytest.mark.parametrize(
    "build", [_new_arrays, _operators, _variable, _functions, _nested_tapes, _keras]
)
def test_a_hot_call_runs_none_of_tensorflows_python(build, monkeypatch):
    assert_like_eager(lambda: hot_then(build()))
    step, caught = build(), []
    with on_xla():
        hot_then(step)
        catch = executor.catch
        monkeypatch.setattr(executor, "catch", lambda *a: caught.append(a[1].name) or catch(*a))
        hot_then(step)
    assert caught == []


def _shapes():
    return lambda: tf.reshape(tf.sin(X), [tf.shape(X)[1] // 2, -1])


def _indices_of_every_kind():
    """Those that are 0 or 1, or equal to each other, have templates of their own."""
    table, places = tf.Variable(tf.eye(5)), itertools.cycle(itertools.product(range(5), repeat=2))

    def step():
        row, column = next(places)
        table[row, column].assign(table[column, row] * 0.5 + 1.0)
        return table[row, column]

    return step


def _integers_alone():
    numbers = itertools.cycle(range(25))
    return lambda: (tf.constant(next(numbers)) * 3 + 1) // 2


def _descent(update):
    """Each step uses a new rate on all its weights, some of which have the same shape."""
    weights, steps = (
        [tf.Variable(w) for w in (X, X + 1.0, X[:2], X + 2.0, X[1:])],
        itertools.count(),
    )

    def step():
        before, rate = tf.concat(weights, 0), 1 / (next(steps) + 9.5)
        for w in weights:
            w.assign(update(w, rate))
        return tf.concat(weights, 0) - before

    return step


def _decaying_rate():
    def update(w, rate):
        noise = tf.random.normal(w.shape, stddev=rate)
        return w * (1 - rate) - rate * tf.where(w > rate, tf.sin(w), noise)

    tf.random.set_seed(0)
    return _descent(update)


@pytest.mark.parametrize(
    "build", [_shapes, _indices_of_every_kind, _integers_alone, _decaying_rate]
)
def test_a_hot_call_takes_the_hot_path(build, monkeypatch):
    def run(step):
        return [step().numpy() for _ in range(250)]

    step = build()
    want = run(step) + run(step)
    with fresh(compile="never"):
        got = run(step := build())
        monkeypatch.setattr(calls, "_miss", miss := mock.Mock(wraps=calls._miss))
        got += run(step)
    assert_same_bits(got, want)
    assert miss.call_count == 0


@pytest.mark.parametrize("form", [float, np.float32, lambda rate: np.full(4, rate, np.float32)])
def test_a_value_that_lasts_for_one_step_is_not_recorded_at_each(form, monkeypatch):
    def run(step):
        return [step().numpy() for _ in range(40)]

    def update(w, rate):
        return tf.maximum(tf.sin(w), form(rate))

    step = _descent(update)
    want = run(step) + run(step)
    with in_graphs():
        step, got = _descent(update), []
        for _ in range(2):  # from one line, as each site learns for itself
            for module in (calls, witnesses):
                monkeypatch.setattr(module, "record", mock.Mock(wraps=recordings.record))
            with counting() as grown:
                got += run(step)
    assert_same_bits(got, want)
    assert (calls.record.call_count, witnesses.record.call_count) == (0, 0)
    assert grown.ops_in_graphs == grown.ops_on_tf


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "lt", "ge"])
@pytest.mark.parametrize("holder", [tf.identity, tf.Variable])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int32])
def test_an_array_or_a_new_float_is_converted_as_its_operator_would(name, holder, dtype):
    def outcome(a, b):
        try:
            return getattr(operator, name)(a, b).numpy()
        except (TypeError, ValueError, tf.errors.OpError) as error:
            return f"{type(error)} {error}"

    def program():
        kinds = np.float16, np.float32, np.float64, np.int64
        x, rng = holder(tf.cast(X * 9.0 + 20.0, dtype)), np.random.default_rng(0)
        arrays = [(rng.random(4) * 9 + 1).astype(kind) for kind in kinds for _ in range(HOT)]
        values = [*arrays, *[each[0] for each in arrays], *rng.random(HOT).tolist(), 1e300, 1e-42]
        return [(outcome(x, value), outcome(value, x)) for value in values]

    want = program()
    with in_graphs():
        assert_same_bits(program(), want)


def test_a_slice_is_assigned_where_it_was_taken():
    def program():
        ring, place = tf.Variable(tf.zeros([9])), tf.Variable(0)
        for _ in range(HOT):
            ring[place].assign(tf.cast(place.assign_add(1), tf.float32))
        return ring.numpy()

    assert_like_eager(program)


def test_one_is_not_one_point_zero_or_true():
    def program():
        return [
            (tf.fill([9], value), tf.where(X > 0, value, value), tf.cast(value, tf.float32) * X)
            for value in [1] * HOT + [1.0] * HOT + [True] * HOT
        ]

    assert_like_eager(program)


def test_zero_is_not_negative_zero():
    assert_like_eager(lambda: [1.0 / (tf.abs(X) * zero) for zero in [0.0] * HOT + [-0.0] * HOT])


def test_aliasing_of_arguments():
    def program():
        a, b = X + 1.0, X * 3.0
        pairs = [(a, a)] * HOT + [(a, b)] * HOT + [(b, a), (b, b)]
        return [(tf.add_n([x, y, y]) - x * y).numpy() for x, y in pairs]

    assert_like_eager(program)


def test_an_index_tensor_is_not_a_new_axis():
    def program():
        rows = [tf.cast(X[2, 3] * 1.0, tf.int32) for _ in range(HOT)]
        [row.numpy() for row in rows]
        return [(X * 2.0)[index].numpy() for index in [None] * HOT + rows]

    assert_like_eager(program)


@pytest.mark.parametrize("size", [4, 400])
def test_a_mutated_numpy_argument(size):
    def program():
        array, x = np.ones(size, np.float32), tf.linspace(0.0, 1.0, size)
        return hot_then(lambda: (x * array, tf.maximum(x, array)), lambda: array.fill(0.25))

    assert_like_eager(program)


def test_a_mutated_list_argument():
    def program():
        axes = [0]
        return hot_then(lambda: tf.reduce_sum(X * 2.0, axes), lambda: axes.append(1))

    assert_like_eager(program)


def test_a_mutated_list_of_a_module():
    def program():
        module = tf.Module()
        module.axes = [0]
        return hot_then(lambda: tf.reduce_sum(X, module.axes), lambda: module.axes.append(1))

    assert_like_eager(program)


def test_a_call_that_runs_no_op_gives_back_the_very_tensor():
    with on_xla():
        for _ in range(HOT):
            y = X * 2.0
            assert tf.cast(X, tf.float32) is X and tf.cast(y, tf.float32) is y
            assert tf.cast(y, tf.float64).numpy().dtype == np.float64


@pytest.mark.parametrize("make", [lambda: X * 2.0, lambda: tf.constant(X.numpy())])
@pytest.mark.parametrize(
    "hand_back",
    [
        lambda x: tf.cast(x, tf.float32),
        lambda x: keras.layers.Identity()([x])[0],
        lambda x: keras.layers.Dropout(0.5)(x),
        lambda x: keras.activations.softmax(x)._keras_logits,
        lambda x: keras.activations.linear([x, tf.sin(x)])[0],
    ],
)
def test_an_operand_that_is_handed_back_keeps_its_own_attributes(make, hand_back):
    def program():
        found = []
        for step in range(2 * HOT):
            x = make()
            x.note = note = [step]
            x.step = step
            back = hand_back(x)
            found.append((back is x, x.note is note, x.step, getattr(back, "step", None)))
            tf.sin(back).numpy()
        return found

    assert_like_eager(program)


def test_a_cast_leaves_a_mask_alone():
    def program():
        masks = [None] * HOT + [X > 0] * HOT
        tensors = [X * 2.0 for _ in masks]
        for tensor, mask in zip(tensors, masks, strict=True):
            tensor._keras_mask = mask
        return [tf.cast(tensor, tf.float32)._keras_mask for tensor in tensors]

    assert_like_eager(program)


def test_a_mask_on_small_integers_belongs_to_the_key():
    def program():
        layer, found = keras.layers.Activation("relu", dtype="int32"), []
        for step in range(2 * HOT):
            ids = tf.constant([1, 2, 0])
            if step >= HOT:
                ids._keras_mask = X[0, :3] > -0.9
            found.append(getattr(layer(ids), "_keras_mask", None))
        return found

    assert_like_eager(program)


def test_an_optimizer_on_a_modules_variables_is_remembered():
    module, optimizer = tf.Module(), keras.optimizers.SGD(0.5)
    module.v = tf.Variable(X)
    optimizer.build(module.trainable_variables)

    def step():
        optimizer.apply([X], module.trainable_variables)
        return module.v

    with on_xla(strict=True):
        hot_then(step)
        with mock.patch.object(executor, "catch", wraps=executor.catch) as catch:
            last = hot_then(step)[-1]
    assert not catch.called
    np.testing.assert_allclose(last, X * (1.0 - HOT), atol=1e-5)


def _refuse(*args, **kwargs):
    raise RuntimeError("not to be asked")


_Touchy = type("Touchy", (), dict.fromkeys(["__eq__", "__hash__", "__len__", "__bool__"], _refuse))
_TouchyList = type("TouchyList", (list,), dict.fromkeys(["__iter__", "__len__"], _refuse))
_Slots = type("Slots", (), {"__slots__": ("a",), "__module__": "keras.src.slots"})


def _with_an_empty_cell():
    stock = keras.Layer.__call__
    cells = tuple(types.CellType() for _ in stock.__closure__)
    return types.FunctionType(stock.__code__, stock.__globals__, closure=cells)


@pytest.mark.parametrize(
    "make", [_Touchy, _TouchyList, _Slots, _with_an_empty_cell, lambda: {1: 2, (3,): [4]}]
)
@pytest.mark.parametrize("name", ["extra", 7])
def test_an_odd_attribute_of_a_layer_or_a_tensor_fails_nothing(make, name):
    layer, x = keras.layers.ReLU(), tf.constant(X.numpy())
    layer(x)
    vars(layer)[name] = vars(x)[name] = make()
    with on_xla(strict=True):
        last = hot_then(lambda: layer(tf.cast(x, tf.float32)))[-1]
    np.testing.assert_array_equal(last, np.maximum(X, 0))


@pytest.mark.parametrize(
    "owner, name",
    [
        (snapshots, "Snapshot"),
        (keras_calls.Keras, "state"),
        (keras_calls.Keras, "outside"),
        (recordings, "StandIns"),
        (recordings, "CallTemplate"),
        (recordings.results, "take_apart"),
    ],
)
def test_a_failure_in_our_bookkeeping_runs_the_call_once_and_warns_once(owner, name, monkeypatch):
    def count(**options):
        metric = keras.metrics.Sum()
        with on_xla(**options):
            return hot_then(lambda: metric(X * 0.0 + 1.0))[-1]

    monkeypatch.setattr(owner, name, _refuse)
    with mock.patch.object(mishaps.logging, "warning") as warning:
        assert count() == HOT * 12
    assert warning.call_count == 1
    with pytest.raises(StrictError, match="not to be asked"):
        count(strict=True)


def test_a_function_that_reads_its_argument_is_not_remembered():
    def program():
        counts = [tf.constant([1] * 9)] * HOT + [tf.constant([0, 2] * 4 + [1])]
        return [tf.repeat(tf.range(9.0), count) * 2.0 for count in counts]

    assert_like_eager(program)


def test_a_closure():
    def program():
        scale = 1.0

        def change():
            nonlocal scale
            scale = 3.0

        net = model(keras.layers.Dense(2, activation=lambda x: x * scale))
        return hot_then(lambda: net(X), change)

    assert_like_eager(program)


def test_a_layers_settings_and_weights():
    def program():
        dense, drop = keras.layers.Dense(4), keras.layers.Dropout(0.25, seed=1)
        net = model(dense, drop, keras.layers.LeakyReLU(0.1))
        return hot_then(
            lambda: net(X, training=True),
            lambda: setattr(drop, "rate", 0.5),
            lambda: setattr(dense, "activation", keras.activations.tanh),
            lambda: dense.set_weights([w + 1 for w in dense.get_weights()]),
            lambda: net.add(keras.layers.Softmax()),
        )

    assert_like_eager(program)


def test_trainable_and_the_learning_rate():
    def program():
        norm = keras.layers.BatchNormalization()
        net, optimizer = model(keras.layers.Dense(3), norm), keras.optimizers.SGD(0.1, 0.9)

        def step():
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.sin(net(X, training=True) + X[:, :3]))
            weights = net.trainable_variables
            optimizer.apply(tape.gradient(loss, weights), weights)
            return loss, norm.moving_mean, len(tape.watched_variables())

        return hot_then(
            step,
            lambda: setattr(norm, "trainable", False),
            lambda: setattr(optimizer, "learning_rate", 1e-3),
            lambda: setattr(optimizer, "momentum", 0.5),
            lambda: setattr(optimizer, "clipvalue", 0.01),
        )

    assert_like_eager(program, rtol=2e-3)


def test_an_optimizer_given_its_variables_in_another_order():
    def program():
        variables = [keras.Variable(X), keras.Variable(X * 2)]
        optimizer = keras.optimizers.Adam(0.1)

        def step():
            optimizer.apply([X * 1.0, X * X], variables)
            return [v.value for v in variables]

        return hot_then(step, variables.reverse)

    assert_like_eager(program)


def test_keras_global_settings():
    def program():
        loss = keras.losses.MeanAbsolutePercentageError()
        try:
            return hot_then(lambda: loss(X * 0, X), lambda: keras.config.set_epsilon(0.5))
        finally:
            keras.config.set_epsilon(1e-7)

    assert_like_eager(program)


def test_training_passed_down_through_a_users_model():
    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.drop = keras.layers.Dropout(0.5, seed=2)

        def call(self, x):
            return self.drop(x)

    def program():
        net = Net()
        return [net(X * 2.0, training=flag).numpy() for flag in [True] * HOT + [False] * HOT]

    assert_like_eager(program)


def test_masks_and_logits_belong_to_key_and_result():
    def program():
        embed, pool = keras.layers.Embedding(4, 2, mask_zero=True), keras.layers.GlobalAvgPool1D()
        loss, ids = keras.losses.CategoricalCrossentropy(), tf.constant([[2, 3, 0]] * 3)
        results = []
        for step in range(2 * HOT):
            embedded, chances = embed(ids), keras.activations.softmax(X * 90.0)
            if step >= HOT:
                embedded, chances = embedded * 1.0, chances * 1.0
            results.append((pool(embedded).numpy(), loss(tf.eye(3, 4), chances).numpy()))
        return results

    assert_like_eager(program)


def test_added_losses_are_added_every_time():
    def program():
        net = model(keras.layers.Dense(2, activity_regularizer="l2"))
        return [(net(X * float(step)).numpy(), list(net.losses)) for step in range(HOT)]

    assert_like_eager(program)


def test_a_seed_from_outside_the_layer_rules_a_call_out():
    def program():
        layer = keras.layers.Lambda(keras.random.dropout, arguments={"rate": 0.5})
        return hot_then(lambda: layer(X * 2.0))

    assert_like_eager(program)


def test_a_call_that_only_moves_the_seeds_on():
    def program():
        v = tf.Variable(X)
        return hot_then(lambda: tf.nn.dropout(v, 0.0) + tf.random.uniform([]))

    assert_like_eager(program)


def test_an_object_whose_id_is_reused():
    def program():
        return [run(slope) for slope in (0.1, 0.5, 0.9)]

    def run(slope):
        gc.collect()
        layer = keras.layers.LeakyReLU(slope)
        return hot_then(lambda: layer(X * 2.0))

    assert_like_eager(program)


def test_a_users_subclass_and_patch_always_run(monkeypatch):
    calls = []

    class Counting(keras.layers.Dense):
        def call(self, x):
            calls.append("subclass")
            return super().call(x)

    net, stock = model(Counting(2), keras.layers.ReLU()), keras.layers.ReLU.call
    relu = keras.layers.ReLU()
    calls.clear()
    with on_xla():
        hot_then(lambda: (net(X), relu(X)))
        monkeypatch.setattr(
            keras.layers.ReLU, "call", lambda *a: calls.append("patch") or stock(*a)
        )
        hot_then(lambda: relu(X))
    assert calls == ["subclass"] * HOT + ["patch"] * HOT


def test_a_shallow_copy_of_a_layer_has_its_own_settings():
    def program():
        layer, twin = keras.layers.LeakyReLU(0.1), object.__new__(keras.layers.LeakyReLU)
        results = hot_then(lambda: layer(X))
        vars(twin).update(vars(layer), negative_slope=0.5)
        return results, hot_then(lambda: twin(X))

    assert_like_eager(program)


def test_a_remembered_model_can_be_copied_and_saved(tmp_path):
    net = model(keras.layers.Dense(2))
    with on_xla():
        want = hot_then(lambda: net(X))[-1]
        net.save(tmp_path / "net.keras")
        for clone in (copy.deepcopy(net), keras.models.load_model(tmp_path / "net.keras")):
            np.testing.assert_allclose(clone(X), want, 1e-5)


def test_the_watched_set():
    def program():
        a, b, watched = X + 1.0, X * 2.0, []

        def step():
            with tf.GradientTape() as tape:
                tape.watch(watched)
                y = tf.sin(a) * b
            return tape.gradient(y, [a, b])

        return hot_then(step, lambda: watched.append(a), lambda: watched.insert(0, b), watched.pop)

    assert_like_eager(program)


def test_scalars_and_indices_that_the_backward_pass_uses():
    def program():
        v, results = tf.Variable(X), []
        for step in range(3 * HOT):
            scale, row = (1.0, 0) if step < HOT else (step / 3, step % 3)
            with tf.GradientTape() as tape:
                y = tf.reduce_sum((v * scale)[row] ** 2) + tf.gather(v * v, [row, 1])
            results.append(tape.gradient(y, v).numpy())
        return results

    assert_like_eager(program)


def test_a_users_gradient_function_always_runs(monkeypatch):
    calls = []
    registry = tf.RegisterGradient.__call__.__globals__["gradient_registry"]._registry
    entry = {**registry["Rint"], "type": lambda op, grad: calls.append(1) or grad * 2.0}
    monkeypatch.setitem(registry, "Rint", entry)

    def step():
        with tf.GradientTape() as tape:
            tape.watch(X)
            y = tf.math.rint(X) * 3.0
        return tape.gradient(y, X)

    with on_xla():
        results = hot_then(step)
    assert len(calls) == HOT
    assert (results[-1] == 6.0).all()


def test_a_remembered_call_raises_eagers_error():
    def message(index):
        try:
            tf.gather(X * 2.0, tf.constant([index] * 9)).numpy()
        except tf.errors.InvalidArgumentError as error:
            return error.message.split("is not in")[1]

    assert_like_eager(lambda: [message(index) for index in [1] * HOT + [7, 2]])
