"""The graph tier: when a region runs as one function, and that it gives the kernels' bits."""

import gc

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfr_expand
from eager_hooks.base import tf_private, tuning
from eager_hooks.ir import inline_calls, kernels
from eager_hooks.ir.graphs import Graph
from tests.eager_hooks.test_fusion import DYNAMIC, TRACEABLE, build
from tests.ops import table
from tests.ops.calls import SAMPLES, region_of, run_kernel
from tests.support import assert_same_bits, counting, fresh, in_graphs, run_code, to_numpy
from tfr_expand.compiler.programs import programs
from tfr_expand.passes.support import support_for

X = tf.random.stateless_normal([40, 40], [1, 2])


@pytest.fixture(params=["inline", "in_the_pool"])
def either_way(request, monkeypatch):
    if request.param == "in_the_pool":
        monkeypatch.setattr(tuning, "MAX_INLINED_VALUES", 0)
    yield
    assert bool(inline_calls.budget.spent) == (request.param == "inline")


def repeated(step, times=5):
    return [to_numpy(step()) for _ in range(times)]


@pytest.mark.parametrize("op", sorted(SAMPLES))
def test_a_graph_gives_the_kernels_bits_on_every_sample(op):
    calls = [run_kernel(sample) for sample in SAMPLES[op] if not sample.raises]
    if op == "Cholesky":  # one that fails leaves half of its result as the memory was
        calls = [call for call in calls if not call.sample.replays]
    graph = Graph(region_of(calls), support_for)
    inputs = [
        kernels.scratch_variable(tf.constant(x.value))
        if isinstance(x, table.Var)
        else kernels.constant(np.array(x))
        for call in calls
        for x in call.inputs()
    ]
    results = iter(graph.run(inputs))
    written = (kernels.read(inputs[n], graph.region.inputs[n].dtype) for n in sorted(graph.written))
    for call in calls:
        for index, want in enumerate(call.expected):
            got = next(results if index < len(call.op.results) else written)
            if index not in call.sample.unchecked:
                assert_same_bits(got, want)


@pytest.mark.parametrize("name", [*TRACEABLE, *DYNAMIC])
def test_a_workload_gives_eagers_bits(name):
    want = repeated(build(name), 4)
    step = build(name)
    with fresh(compile="never"):
        got = repeated(step, 3)
        with counting() as fourth:
            got.append(to_numpy(step()))
    assert_same_bits(got, want)
    if name in TRACEABLE and name != "kalman_filter":  # whose inverses are waited for
        assert fourth.cuts == 1 and fourth.ops_in_graphs == fourth.ops_on_tf
    elif name != "tree_rnn":  # which never repeats
        assert fourth.ops_in_graphs


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("exponent, powers", [(1, 2), (2, 1), (3, 2)])
def test_the_gradient_of_a_square_needs_no_power(dtype, exponent, powers):
    odd = [0.0, -0.0, np.inf, -np.inf, np.nan, np.finfo(dtype).tiny / 4, np.finfo(dtype).max]
    x = tf.constant(np.concatenate([odd, X[0], odd], dtype=dtype))  # in vectors, and in the tail

    def step():
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x**exponent
        return y, tape.gradient(y, x, tf.fill(x.shape, dtype(1e30)))

    want = repeated(step)
    with in_graphs():
        assert_same_bits(repeated(step), want)
    graph = programs[max(programs)].graph
    assert [op.name for op in graph.region.ops()].count("Pow") == powers


def test_steps_end_at_their_read_though_the_first_one_builds_the_optimizer():
    step = build("vae_dataset")
    with fresh(compile="never"):
        repeated(step, 3)
        tfr_expand.reset_counters()
        repeated(step, 3)
        assert [(cut.reason, cut.count) for cut in tfr_expand.report().cuts] == [("read", 3)]


def test_initialisers_become_neither_graphs_nor_programs():
    with fresh(), counting() as grown:
        for _ in range(8):
            keras.layers.Dense(5).build((1, 5))
    assert grown.ops_on_tf and not grown.ops_in_graphs and not grown.compiles


def test_a_region_runs_as_a_graph_from_its_third_sight():
    in_graph = []
    with fresh():
        for _ in range(4):
            with counting() as grown:
                (tf.tanh(X) * X).numpy()
            in_graph.append((grown.ops_in_graphs, grown.ops_on_tf))
    assert in_graph == [(0, 2), (0, 2), (2, 2), (2, 2)]


def test_a_sum_of_many_is_in_eagers_order_though_a_later_buffer_is_free(either_way):
    def step():
        return tf.add_n([X, X * 1e4, X * 0.37, tf.sin(X) * -1e4])

    want = repeated(step)
    with in_graphs():
        assert_same_bits(repeated(step), want)


def test_reads_and_writes_of_a_variable_keep_their_order_and_its_buffer(either_way):
    def program():
        v, seen = tf.Variable(X), []
        for _ in range(6):
            first = tf.reduce_sum(v * 1.0)
            v.assign_add(X)
            second = tf.reduce_sum(v)
            v.scatter_update(tf.IndexedSlices(X[:1] * second, [3]))
            v.assign(v * 0.5)
            seen.append(float(first + tf.reduce_sum(v)))
        return seen, v

    want = to_numpy(program())
    with in_graphs():
        assert_same_bits(program(), want)


def test_a_variable_is_updated_in_place(either_way):
    v, addresses = tf.Variable(X * 1.0), []
    with in_graphs():
        for _ in range(8):
            v.assign_add(X * 2.0)
            addresses.append(v.read_value()._numpy().ctypes.data)
    assert len(set(addresses[4:])) == 1


def test_an_op_whose_result_is_unused_still_raises(either_way):
    def step(scale):
        tf.gather(X[0] * 3.0, tf.cast(tf.abs(X) * scale, tf.int32))
        tfr_expand.sync()

    with in_graphs(errors="deferred"):
        repeated(lambda: step(tf.constant(1.0)), 8)
        with pytest.raises(tf.errors.InvalidArgumentError):
            step(tf.constant(99.0))


def test_a_graph_is_not_optimised(either_way):
    def step():
        y = X * 1e-3
        return tf.math.log(1.0 + y), tf.exp(y) - 1.0, y / 3.0, (y + 1e4) - 1e4, y * X + y * 7.0

    want = repeated(step)
    with in_graphs():
        assert_same_bits(repeated(step), want)


def test_only_so_many_graphs_are_called_inline(monkeypatch):
    monkeypatch.setattr(tuning, "MAX_INLINED_VALUES", 10)
    with in_graphs():
        for size in range(9, 15):
            assert_same_bits(repeated(lambda n=size: X[:n] * 1.0)[-1], X.numpy()[:size])
    assert 0 < inline_calls.budget.spent <= 10


def test_random_streams_and_skipped_ops_stay_outside():
    def step():
        return tf.sin(tf.tanh(X) + tf.random.normal([40]) + tf.random.uniform([40], seed=3)) * 2.0

    tf.random.set_seed(5)
    want = repeated(step)
    tf.random.set_seed(5)
    with in_graphs(skip=["Sin"]) as grown:
        assert_same_bits(repeated(step), want)
    assert grown.skipped == 5


SPARSE = tf.sparse.from_dense(tf.nn.relu(X - 1.0))
UNLOWERED = {
    "sparse product": lambda x: tf.sparse.sparse_dense_matmul(SPARSE, x),
    "qr": lambda x: tf.linalg.qr(x)[1],
    "bessel": tf.math.special.bessel_j0,
    "bicubic": lambda x: tf.image.resize(x[..., None], [9, 9], "bicubic"),
}


@pytest.mark.parametrize("op", UNLOWERED.values(), ids=UNLOWERED)
def test_a_pure_op_with_no_lowering_cuts_nothing_even_under_a_tape(op):
    def program():
        v = tf.Variable(X)
        for _ in range(6):
            with counting() as hot:
                with tf.GradientTape() as tape:
                    loss = tf.reduce_mean(tf.tanh(op(v * 0.5 + tf.eye(40))))
                v.assign_sub(0.1 * tape.gradient(loss, v))
                float(loss)
        return v, hot

    want, _ = program()
    with in_graphs():
        got, hot = program()
    assert_same_bits(got, want)
    assert hot.cuts == 1 and hot.ops_in_graphs == hot.ops_on_tf


def test_new_sparse_indices_cut_nothing_and_bad_ones_raise_at_the_op():
    def product(row):
        sparse = tf.SparseTensor([[n, n] for n in range(11)] + [[row, 0]], tf.ones([12]), [40, 400])
        return tf.sparse.sparse_dense_matmul(sparse, tf.tanh(tf.ones([400, 400]) * 0.5))

    with in_graphs():
        for row in range(20, 26):
            with counting() as hot:
                (product(row) * 2.0).numpy()
        with pytest.raises(tf.errors.InvalidArgumentError, match="out of bounds"):
            product(40)
    assert hot.cuts == 1


def test_an_op_whose_shapes_depend_on_values_stays_outside():
    def program():
        return [tf.unique(tf.floor(X[0] * float(n)))[0].numpy() for n in range(6)]

    want = to_numpy(program())
    with in_graphs():
        assert_same_bits(program(), want)


def test_a_users_composite_and_a_joined_function_run_in_the_graph_tier():
    @tfr_expand.Composite("GraphedSwish", inputs=["x: float"], outputs=["y: float"])
    def swish(x):
        return x * tf.sigmoid(x)

    halve = tf.function(lambda x: x * 0.5)

    def step():
        return halve(tfr_expand.ops.GraphedSwish(X * 2.0)) + 1.0

    want = repeated(step, 7)
    with fresh():
        got = repeated(step, 3)
        tfr_expand.wait_for_compiles()
        got += repeated(step, 3)
        with counting() as hot:
            got.append(to_numpy(step()))
    assert_same_bits(got, want)
    assert (hot.cuts, hot.ops_in_graphs) == (1, 4)


def test_functions_are_bounded_in_number_and_freed(monkeypatch):
    def ours():
        gc.collect()
        return {n for n in tf_private.context().list_function_names() if "tfr_expand_graph" in n}

    monkeypatch.setattr(tuning, "MAX_PROGRAMS", 3)
    monkeypatch.setattr("eager_hooks.base.tuning.MAX_NODES", 20)
    before = ours()
    with in_graphs() as grown:
        for size in range(9, 69):
            repeated(lambda size=size: tf.ones([size]) * 2.0, 4)
        assert len(ours() - before) < 12
    assert grown.ops_in_graphs > 150


def test_a_graph_that_cannot_run_leaves_its_region_to_the_kernels(monkeypatch, caplog):
    def fail(graph, region):
        def run(inputs):
            kernels.assign(inputs[0], tf_private.EagerTensor(-5.0, "", None))
            raise tf_private.KernelError("planted", 13, {})

        return run

    monkeypatch.setattr(Graph, "_function", fail)
    v = tf.Variable(0.0)
    with counting() as grown, fresh(compile="never"):
        got = [float(v.assign_add(1.0) * 2.0) for _ in range(6)]
    assert got == [2, 4, 6, 8, 10, 12] and not grown.ops_in_graphs
    assert len([each for each in caplog.records if "planted" in each.getMessage()]) == 1


def test_never_compiles_nothing_and_imports_none_of_the_compiler():
    done = run_code(
        """
        import sys, tensorflow as tf, tfr_expand
        for mode in ("auto", "never"):
            with tfr_expand.op_expansion(compile=mode):
                for _ in range(50):
                    float(tf.reduce_sum(tf.gather(tf.ones([9]), [1]) * 2.0))
            if mode == "auto":
                print("tfr_expand.lowering.ops" in sys.modules)
                tfr_expand.wait_for_compiles()
                tfr_expand.reset_counters()
        tfr_expand.wait_for_compiles()
        print(tfr_expand.counters()["compiles"], tfr_expand.counters()["ops_in_graphs"])
        """
    )
    assert done.stdout == "False\n0 192\n"


def test_a_deterministic_run_gives_eagers_bits_though_it_was_compiled_before():
    def train():
        keras.utils.set_random_seed(0)
        layer, optimizer = keras.layers.Dense(40, "tanh"), keras.optimizers.Adam()
        for step in range(12):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.exp(layer(X)))
            optimizer.apply(tape.gradient(loss, layer.weights), layer.weights)
            float(loss)
            if step == 6:
                tfr_expand.wait_for_compiles()
        return layer.get_weights()

    with fresh():
        with counting() as before:
            train()
        tf.config.experimental.enable_op_determinism()
        try:
            with tfr_expand.paused():
                want = train()
            with counting() as grown:
                got = train()
        finally:
            tf_private.find("tensorflow.python.framework.config", "disable_op_determinism")()
    assert_same_bits(got, want)
    assert before.ops_on_xla and grown.ops_in_graphs and not grown.ops_on_xla
