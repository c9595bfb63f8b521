"""Programs whose sizes change at every step run as one graph, with eager's results and errors."""

import gc
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tfr_expand
from eager_hooks.base import tuning
from eager_hooks.hooks import executor
from eager_hooks.ir.region import Formula
from eager_hooks.ir.size_rules import RULES
from eager_hooks.runtime.process import current
from tests.support import assert_close, counting, fresh, in_graphs, to_numpy
from tfr_expand.compiler import programs

WARM = [11, 14, 9, 17, 12, 19, 10, 21, 13, 23, 15, 25]
NEW = [29, 31, 20, 37]


def data(*shape):
    return tf.constant(np.random.default_rng(shape).normal(size=shape).astype(np.float32))


def outcome(step, size):
    try:
        return to_numpy(step(size))
    except (tf.errors.OpError, ValueError) as error:
        return type(error).__name__ + str(error)


def assert_serves_new_sizes(build, odd=(), rtol=0, **options):
    """Sizes that never came before run wholly in graphs. The `odd` ones do as in eager."""
    keras.utils.set_random_seed(0)
    step = build()
    want = [outcome(step, size) for size in (*WARM, *NEW, *odd, 33)]
    keras.utils.set_random_seed(0)
    with in_graphs(**options):
        step = build()
        got = [outcome(step, size) for size in WARM]
        with counting() as grown:
            got += [outcome(step, size) for size in NEW]
        got += [outcome(step, size) for size in (*odd, 33)]
    assert grown.ops_in_graphs >= 0.85 * grown.ops_on_tf > 0
    assert_close(got, want, rtol)
    return grown, want


def trained(model, inputs):
    """A step that takes the gradients of a model, for its inputs too, and applies them."""
    optimizer = keras.optimizers.Adam()

    def step(n):
        x = inputs(n)
        with tf.GradientTape() as tape:
            y = model(x)
            loss = tf.reduce_mean(tf.square(y))
        gradients = tape.gradient(loss, model.trainable_variables)
        optimizer.apply(gradients, model.trainable_variables)
        return y, gradients

    return step


layers = keras.layers
MODELS = {
    "dense": (
        lambda: [layers.Dense(4, "gelu"), layers.LayerNormalization()],
        lambda n: data(n, n + 30, 3),
    ),
    "batch norm": (
        lambda: [layers.Dense(4), layers.BatchNormalization(), layers.Softmax()],
        lambda n: data(n, 3),
    ),
    "images": (
        lambda: [
            layers.Conv2D(2, 3, 2),
            layers.DepthwiseConv2D(3, padding="same"),
            layers.MaxPooling2D(),
            layers.GlobalAveragePooling2D(),
        ],
        lambda n: data(2, n, n + 40, 3),
    ),
    "clips": (
        lambda: [
            layers.Conv1D(2, 3, padding="causal"),
            layers.AveragePooling1D(2),
            layers.Flatten(),
        ],
        lambda n: data(2, n, 3),
    ),
    "tokens": (
        lambda: [layers.Embedding(50, 4), layers.GlobalMaxPooling1D()],
        lambda n: tf.constant(np.arange(3 * n).reshape(3, n) % 50),
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_keras_layers_train_on_any_size(name):
    stack, inputs = MODELS[name]
    assert_serves_new_sizes(
        lambda: trained(keras.Sequential(stack()), inputs), odd=[1, 2, 3], rtol=1e-4
    )


def differentiated(function):
    def step(n):
        x = data(n, 4)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x, n)
            loss = tf.reduce_sum(tf.sin(y))
        return y, y.shape.as_list(), tape.gradient(loss, x)

    return lambda: step


FUNCTIONS = {
    "a broadcast that comes and goes": lambda x, n: x * data(n, 1) + data(n if n < 40 else 1, 4),
    "sizes that were equal and then differ": lambda x, n: x + data(min(n, 40), 4),
    "two broadcasts in a line": lambda x, n: (
        x[:, None] * data(n, 1, 4) * data(n, 4, 4) * x[:, None]
    ),
    "a slice longer than its input": lambda x, n: x[2:7] * 2 + tf.reduce_sum(x[: n - 3]),
    "a slice from the end": lambda x, n: x[-8::3],
    "a reshape that stops dividing": lambda x, n: tf.reshape(x if n < 40 else x[:, 1:], [-1, 2]),
    "a split that stops dividing": lambda x, n: tf.split(tf.tile(x, [2, 1])[int(n > 40) :], 2)[0],
    "integers from a shape": lambda x, n: tf.reshape(x, [2, len(x), 2]) + tf.zeros([len(x), 1]),
    "NumPy's integers": lambda x, n: x[np.int32(1) : np.int64(n // 2)] * tf.ones([np.int64(4)]),
    "a range of NumPy's": lambda x, n: tf.gather(x, tf.range(np.int64(n // 2))) / np.int64(n + 1),
    "tensors from a shape": lambda x, n: x * tf.cast(tf.range(tf.shape(x)[0]), x.dtype)[:, None],
    "floats from a shape": lambda x, n: tf.tanh(x) / len(x) ** 0.5,
    "a branch on a size": lambda x, n: tf.exp(x) if x.shape[0] < 40 else tf.cos(x),
    "a library's branch on a size": lambda x, n: tf.squeeze(tf.abs(x)),
    "a library's check of a size": lambda x, n: tf.boolean_mask(x, data(min(n, 40)) < 9),
    "a shape that is asserted": lambda x, n: tf.ensure_shape(x * 2, [None if n < 40 else 41, 4]),
    "a growing cache": lambda x, n: tf.concat([x, x[-1:] * 2], 0) @ tf.transpose(x),
    "an index that falls outside": lambda x, n: tf.gather(x, [0, 7]) + x[8],
    "the best few": lambda x, n: tf.math.top_k(x[:, 0], 6).values,
    "a window longer than its input": lambda x, n: tf.nn.conv1d(x[None], data(5, 4, 2), 2, "VALID"),
    "a raw op": lambda x, n: tf.raw_ops.Tanh(x=x),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_odd_sizes_give_eagers_results_or_errors(name):
    assert_serves_new_sizes(differentiated(FUNCTIONS[name]), odd=[41, 42, 4, 2, 1, 0, 5])


@pytest.mark.parametrize(
    "select",
    [
        lambda x, keys: tf.boolean_mask(x, keys > 20),
        lambda x, keys: tf.gather_nd(x, tf.where(keys > 20)),
        lambda x, keys: tf.gather(x, tf.unique(keys).y),
        lambda x, keys: tf.gather(
            x,
            tf.image.non_max_suppression(
                tf.cast(keys[:, None] + [0, 0, 1, 1], tf.float32), data(64), 64
            ),
        ),
    ],
    ids=["boolean_mask", "where", "unique", "non_max_suppression"],
)
def test_sizes_that_depend_on_values_cut_nothing(select):
    def build():
        weights = tf.Variable(data(64, 3))

        def step(n):
            keys = tf.constant(np.arange(64) * (np.arange(64) < n + 21), tf.int32) * 1
            with tf.GradientTape() as tape:
                rows = select(tf.tanh(weights), keys)
                loss = tf.reduce_mean(rows * rows)
            gradient = tape.gradient(loss, weights)
            weights.assign_sub(gradient)
            return loss, len(rows), gradient

        return step

    grown, _ = assert_serves_new_sizes(build, odd=[2, 1, 0, -21], rtol=1e-6)
    assert grown.cuts == len(NEW)


def test_the_parts_of_sparse_and_ragged_tensors_may_change():
    def step(n):
        pairs = np.stack([np.arange(n), np.arange(n) % 5], 1)
        sparse = tf.SparseTensor(pairs, tf.tanh(data(n)), [n + 50, 5])
        product = tf.sparse.sparse_dense_matmul(sparse, data(5, 3))
        ragged = tf.RaggedTensor.from_row_splits(product, [0, 2, n + 50], validate=False)
        return tf.nn.relu(ragged * 2).flat_values

    assert_serves_new_sizes(lambda: step)


def test_a_tape_that_survives_a_cut_has_one_backward_pass():
    def function(x, n):
        hidden = tf.tanh(x)
        return hidden * (2 if tf.reduce_sum(hidden) < 1e9 else 3)

    grown, _ = assert_serves_new_sizes(differentiated(function), odd=[1])
    assert grown.cuts == 2 * len(NEW)


def test_a_mismatch_raises_at_its_op_and_the_steps_before_it_count():
    def build():
        total = tf.Variable(0.0)

        def step(n):
            x = tf.tanh(data(n, 3))
            total.assign_add(tf.reduce_sum(x))
            try:
                y = x + data(min(n, 40), 3)
            except tf.errors.InvalidArgumentError as error:
                return error.message, total
            return y, total

        return step

    _, want = assert_serves_new_sizes(build, odd=[41])
    assert "Incompatible shapes" in want[-2][0]


def test_sizes_that_come_often_go_to_xla_and_the_others_stay_in_the_graph():
    def step(n):
        return tf.reduce_sum(tf.tanh(data(n, 400)) * 2 + 1, 0)[1:].numpy()

    with fresh():
        for n in WARM + [300] * 2 * tuning.OFTEN_RUNS:
            step(n)
        tfr_expand.wait_for_compiles()
        with counting() as often:
            got = step(300)
        with counting() as rare:
            step(301)
    assert often.ops_on_xla and not often.ops_on_tf
    assert rare.ops_in_graphs == rare.ops_on_tf > 0
    assert_close(got, step(300))


def test_sizes_that_come_in_a_cycle_share_a_graph_until_each_is_compiled():
    def cycle():
        return [tf.reduce_sum(tf.tanh(data(n, 400)) * 2 + 1, 0).numpy() for n in range(280, 298)]

    with fresh():
        cycle()
        with mock.patch.object(programs, "Graph", wraps=programs.Graph) as build:
            for _ in range(tuning.OFTEN_RUNS + 30):
                with counting() as before:
                    in_the_graph = cycle()
        tfr_expand.wait_for_compiles()
        with counting() as after:
            compiled = cycle()
    assert before.ops_in_graphs and not build.called
    assert after.ops_on_xla and not after.ops_on_tf
    assert_close([in_the_graph, compiled], [cycle()] * 2)


def test_an_assert_and_a_few_labels_do_not_keep_a_step_from_its_graph():
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)

    def step(n, number):
        ids = tf.constant(np.zeros([4, n], np.int32))
        tf.debugging.assert_less(ids, 9)
        logits = tf.reduce_mean(tf.one_hot(ids, 2) * 3.0, 1)
        return loss(tf.constant([number >> bit & 1 for bit in range(4)]), logits).numpy()

    with fresh(compile="never"):
        for number, n in enumerate(WARM):
            step(n, number)
        with counting() as grown:
            got = [step(n, number) for number, n in enumerate(NEW * 3, 12)]
    assert grown.ops_in_graphs == grown.ops_on_tf > 0
    assert_close(got, [step(n, number) for number, n in enumerate(NEW * 3, 12)])


def test_fixed_shapes_stay_static_beside_a_short_last_batch():
    with in_graphs():
        for n in [16] * 6 + [5] + [16] * 3:
            y = tf.tanh(data(n, 3)) * 2
            is_dynamic = bool(current.thread.cursor.sizes)
            y.numpy()
    assert not is_dynamic


@pytest.mark.parametrize("kind", [tf.constant, tf.Variable])
def test_an_index_that_keeps_changing_skips_its_python_and_leaves_the_path_static(kind):
    def run(indices):
        return [outcome(lambda i: tf.tanh(table[i]) + table[i : i + 4][0], i) for i in indices]

    table, later = kind(data(200, 3)), [*range(100, 140), 0, 1, -1, 198, 199, 200, -201]
    with in_graphs():
        run(range(2, 40))
        tf.tanh(table[50])
        assert not current.thread.cursor.sizes
        tfr_expand.sync()
        calls = len(current.thread.trie.sightings)
        got = run(later[:40])
        assert len(current.thread.trie.sightings) == calls
        got += run(later[40:])
    assert_close(got, run(later), rtol=0)


def test_a_list_whose_length_comes_again_stays_on_the_one_path():
    def step(n):
        labels = np.random.default_rng(next(seeds)).integers(3, size=n).tolist()
        return tf.reduce_sum(tf.tanh(data(n, 3)) * tf.one_hot(labels, 3))

    def run():
        results = []
        for sizes in ([*WARM, *NEW], NEW * 3):
            with counting() as grown:
                results += [outcome(step, size) for size in sizes]
        return results, grown

    seeds = iter(range(99))
    want, _ = run()
    seeds = iter(range(99))
    with in_graphs():
        got, grown = run()
    assert_close(got, want, rtol=0)
    assert grown.ops_in_graphs == grown.ops_on_tf


def test_a_recurrent_layer_over_changing_lengths_runs_turn_by_turn():
    def run():
        keras.utils.set_random_seed(0)
        layers = [keras.layers.GRU(4, return_sequences=True), keras.layers.Dense(2)]
        step, results = trained(keras.Sequential(layers), lambda n: data(3, n, 5)), []
        for sizes in (WARM, NEW):  # from one line, since a loop is known by its callers too
            with counting() as grown:
                results += [outcome(step, size) for size in sizes]
        return results, grown

    want, _ = run()
    with in_graphs():
        got, grown = run()
    assert_close(got, want, rtol=1e-3)
    assert grown.ops_in_graphs > 0.8 * grown.ops_on_tf
    assert grown.cuts > sum(NEW)


def test_new_sizes_add_nothing_to_the_trie_or_the_heap():
    step = differentiated(FUNCTIONS["integers from a shape"])()

    def census(sizes):
        for n in sizes:
            step(n)[0].numpy()
        gc.collect()
        return current.thread.trie.size, sum(type(x) is Formula for x in gc.get_objects())

    with in_graphs():
        assert census(range(10, 40)) == census(range(40, 140))


def test_verify_finds_a_template_that_serves_too_many_sizes(monkeypatch):
    def spoil():
        for variants in current.thread.trie.calls.values():
            for template in getattr(variants, "templates", ()):
                template.constants = [x.at([40] * template.symbols) for x in template.constants]

    def run():
        for n in [*WARM, 50]:
            if n == 50:
                spoil()
            tf.tile(data(n, 3), [n - 5, 1]).numpy()

    with pytest.raises(AssertionError, match="dynamic template"), fresh(verify=True):
        run()


def test_a_rule_that_contradicts_its_kernel_leaves_the_op_static(monkeypatch):
    monkeypatch.setitem(RULES, "Tanh", lambda attrs, x: (x.shape[0] + 1, 3))
    with fresh(compile="never"):
        shapes = [tf.tanh(data(n, 3)).numpy().shape for n in WARM]
    assert shapes == [(n, 3) for n in WARM]


# Each takes two matrices of three columns, and gives a third or raises.
OPS = [
    lambda a, b: tf.tanh(a + b),
    lambda a, b: tf.sin(a * b[:1]),
    lambda a, b: tf.nn.softmax(tf.matmul(a, b, transpose_b=True)) @ b,
    lambda a, b: tf.concat([a[1:], b[:4]], 0),
    lambda a, b: a[: len(b)] - tf.reduce_mean(b, 0),
    lambda a, b: tf.reshape(tf.reduce_max(tf.reshape(a, [-1, 2, 3]), 1), [-1, 3]),
    lambda a, b: tf.boolean_mask(a, a[:, 0] > -0.5),
    lambda a, b: tf.nn.avg_pool1d(a[None], 3, 2, "VALID")[0],
    lambda a, b: tf.gather(a, tf.range(tf.shape(b)[0]) % 3),
    lambda a, b: (
        tf.broadcast_to(tf.reduce_sum(a, 0, True), tf.shape(b)) / tf.cast(tf.size(a) + 1, a.dtype)
    ),
    lambda a, b: tf.pad(a, [[0, abs(len(b) - len(a))], [0, 0]]),
    lambda a, b: tf.reshape(tf.squeeze(a), [-1, 3]) * (a.numpy().ndim / 2),
    lambda a, b: tf.math.unsorted_segment_mean(a, tf.range(len(a)) % 2, len(b)),
]
size = st.sampled_from([0, 1, 2, 3, 4, 6, 9, 12, 16])


def run(program, sizes):
    weights, seen = tf.Variable(data(3, 3)), []
    for m, n in sizes:
        with tf.GradientTape() as tape:
            values = [data(m, 3) @ weights, tf.cos(data(n, 3) @ weights)]
            for op, a, b in program:
                try:
                    values.append(OPS[op](values[a % len(values)], values[b % len(values)]))
                except (tf.errors.OpError, ValueError) as error:
                    seen.append(type(error).__name__)
            loss = sum(tf.reduce_sum(tf.sin(each)) for each in values[-2:])
        gradient = tape.gradient(loss, weights)
        seen.append(to_numpy([values[-1], gradient]))
        weights.assign_sub(0.01 * tf.tanh(tf.where(tf.math.is_nan(gradient), 0.0, gradient)))
    return seen


def test_random_programs_give_eagers_results_on_changing_sizes():
    index = st.integers(0, 5)
    programs = st.lists(
        st.tuples(st.integers(0, len(OPS) - 1), index, index), min_size=2, max_size=4
    )

    @settings(max_examples=12, derandomize=True, deadline=None, suppress_health_check=HealthCheck)
    @given(programs, st.lists(st.tuples(size, size), min_size=8, max_size=8), st.booleans())
    def check(program, odd, are_equal):
        warm = [(2 * n, 2 * n + 2 * (not are_equal)) for n in WARM]
        want = run(program, warm + odd)
        with fresh(compile="never"):
            assert_close(run(program, warm + odd), want, rtol=1e-5)

    with counting() as grown:
        check()
    assert grown.ops_in_graphs > 1000


def test_making_variables_of_several_sizes_is_no_change_of_sizes():
    variables = [tf.Variable(tf.ones([size, 9])) for size in (9, 10, 11, 12)]
    optimizer = keras.optimizers.Adam()
    with in_graphs():
        for _ in range(6):
            optimizer.apply([each * 1.0 for each in variables], variables)
            variables[0].numpy()
        assert not current.thread.trie.resized


def test_a_sparse_product_with_a_changing_count_of_entries_is_checked_without_a_cut():
    def build():
        w = data(40, 3)

        def step(count):
            indices = np.stack([np.arange(count) // 8, np.arange(count)], 1)
            matrix = tf.SparseTensor(indices, data(count), [5, 40])
            return tf.tanh(tf.sparse.sparse_dense_matmul(matrix, w * 2.0))

        return step

    grown, want = assert_serves_new_sizes(build, odd=[41])
    assert grown.cuts == len(NEW) and "InvalidArgumentError" in want[-2]


def test_a_ring_buffer_is_written_at_ever_new_places_without_tensorflows_python(monkeypatch):
    def program():
        ring = tf.Variable(tf.zeros([60, 3]))

        def step(place):
            ring[place].assign(data(3) * float(place))
            ring[place - 3 : place, 1].assign(data(3) + 1.0)
            return tf.reduce_sum(tf.cumsum(ring), 1)

        results = [outcome(step, place) for place in range(5, 50)]
        with monkeypatch.context() as patch:
            patch.setattr(executor, "catch", catch := mock.Mock(wraps=executor.catch))
            results += [outcome(step, place) for place in range(50, 60)]
        return results + [outcome(step, place) for place in (60, 2, -7, 9)], catch.call_count

    want, _ = program()
    with in_graphs():
        got, caught = program()
    assert_close(got, want, rtol=0)
    assert caught == 0 and "out of bounds" in want[-4]


def test_a_changing_seed_does_not_make_the_rest_of_the_step_dynamic():
    def step(number):
        seed = tf.bitwise.bitwise_xor(tf.constant([0, number]), [5, 9])
        x = tf.random.stateless_normal([12], seed)
        for width in (2, 3, 4, 6):
            x = tf.reshape(tf.tanh(tf.reshape(x, [width, -1])), [-1])
        return x, current.thread.cursor.sizes if current.thread.trie else ()

    want = [to_numpy(step(number)) for number in range(40)]
    with in_graphs():
        got = [to_numpy(step(number)) for number in range(30)]
        with counting() as grown:
            got += [to_numpy(step(number)) for number in range(30, 40)]
    assert_close(got, want, rtol=0)
    assert grown.calls_saved and grown.ops_in_graphs == grown.ops_on_tf
