"""Living with the rest of TensorFlow, and with the user's own JAX."""

import collections

import jax
import keras
import numpy as np
import pytest
import tensorflow as tf

import tfr_expand
from tests.support import assert_like_eager, computed, counting, on_xla, run_code

X = tf.constant(np.linspace(-1, 1, 24, dtype=np.float32).reshape(6, 4))


def test_datasets_with_prefetch_and_py_function():
    def program():
        v, scale = tf.Variable(1.0), computed(2.0)
        data = tf.data.Dataset.from_tensor_slices(X * 2.0)
        data = data.map(lambda row: tf.py_function(lambda r: r * scale, [row], tf.float32))
        for row in data.prefetch(3).repeat(2):
            v.assign_add(tf.reduce_sum(tf.sin(row * v)))
        return v

    assert_like_eager(program)


def test_a_variable_that_a_dataset_captured_before_the_hooks_is_written_through():
    done = run_code(
        """
        import tensorflow as tf, tfr_expand
        v = tf.Variable(0.0)
        options = tf.data.Options()
        options.experimental_optimization.inject_prefetch = False
        rows = iter(tf.data.Dataset.range(3).map(lambda _: v + 0.0).with_options(options))
        with tfr_expand.op_expansion(compile="always"):
            for _ in range(3):
                v.assign_add(tf.ones([]) * 2.0)
                print(float(next(rows)))
        print(tfr_expand.counters()["ops_on_xla"] > 0)
        """
    )
    assert done.stdout.split() == ["2.0", "4.0", "6.0", "True"]


def test_checkpoints_and_summaries_taken_mid_loop(tmp_path):
    def program():
        v, folder = tf.Variable(X), tmp_path / str(len(list(tmp_path.iterdir())))
        checkpoint, writer = tf.train.Checkpoint(v=v), tf.summary.create_file_writer(str(folder))
        with writer.as_default():
            for step in range(6):
                v.assign(tf.tanh(v) + 0.1)
                tf.summary.write("sum", tf.reduce_sum(v), step)
                if step == 3:
                    path = checkpoint.write(f"{folder}/state")
        writer.close()
        events = tf.data.TFRecordDataset([str(file) for file in folder.glob("events*")])
        parsed = [tf.compat.v1.Event.FromString(event.numpy()) for event in events]
        sums = [tf.make_ndarray(value.tensor) for e in parsed for value in e.summary.value]
        last = v.read_value()
        checkpoint.read(path)
        assert len(sums) == 6
        return sums, last, v * 1.0

    assert_like_eager(program)


def test_mixed_precision_with_loss_scaling():
    def program():
        layer = keras.layers.Dense(3, dtype="mixed_float16")
        optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.1), 128.0)
        for _ in range(5):
            with tf.GradientTape() as tape:
                loss = optimizer.scale_loss(tf.reduce_mean(tf.cast(layer(X), tf.float32) ** 2))
            optimizer.apply(tape.gradient(loss, layer.weights), layer.weights)
        return layer.get_weights(), layer(X).dtype

    assert_like_eager(program, rtol=1e-2)


def test_forward_accumulators_also_over_a_tape():
    def program():
        x = X * 2.0
        with tf.autodiff.ForwardAccumulator(x, X + 1.0) as forward:
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = tf.reduce_sum(tf.sin(x) * x)
            slope = tape.gradient(y, x)
        return forward.jvp(y) * 1.0, forward.jvp(slope)

    assert_like_eager(program)


def test_op_callbacks_and_the_numerics_check_see_every_op():
    with on_xla():
        for _ in range(3):
            zero = (X - X)[0, 0]
            tf.math.log(zero + 1.0).numpy()
        tf.debugging.enable_check_numerics()
        try:
            with pytest.raises(tf.errors.InvalidArgumentError, match="Log"):
                tf.math.log(zero + 0.0)
        finally:
            tf.debugging.disable_check_numerics()


def test_ops_inside_a_traced_function_are_left_alone():
    with counting() as grown, tfr_expand.op_expansion():
        graph = tf.function(lambda x: tf.sin(x) + 1.0).get_concrete_function(X).graph
    assert grown.nodes == 0
    assert {"Sin", "AddV2"} <= {op.type for op in graph.get_operations()}


def test_dlpack_in_both_directions():
    with on_xla():
        capsule = tf.experimental.dlpack.to_dlpack(X * 2.0)
        np.testing.assert_array_equal(tf.experimental.dlpack.from_dlpack(capsule) * 0.5, X)
        np.testing.assert_array_equal(np.from_dlpack(X * 1.0), X)


def test_the_users_jax_settings_neither_leak_in_nor_change():
    with jax.disable_jit(), jax.debug_nans(), jax.transfer_guard("disallow"), on_xla():
        third = computed([1.0] * 7, tf.float64) / 3.0
        assert third.numpy()[0] == 1 / 3
        assert np.isnan(tf.sqrt(-third).numpy()).all()
        assert jax.config.jax_disable_jit and not jax.config.jax_enable_x64
    assert jax.numpy.ones(1).dtype == np.float32


def test_logical_devices_strategies_and_numpy_behaviour():
    """In a process of its own, as these settings are for good."""
    done = run_code(
        """
        import numpy as np, tensorflow as tf, tfr_expand
        tfr_expand.enable(compile="always")  # which must not start TensorFlow's runtime
        cpu = tf.config.list_physical_devices("CPU")[0]
        halves = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(cpu, halves)

        x = tf.ones([4]) * 2.0
        with tf.device("CPU:1"):
            print((x + 1.0).device[-5:], tf.Variable(x).assign_add(x).numpy()[0])
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        with strategy.scope():
            w = tf.Variable(1.0, aggregation=tf.VariableAggregation.SUM)

        def step(x):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(w * x)
            w.assign_sub(0.125 * tape.gradient(loss, w))

        for run in (step, step, step, tf.function(step)):
            strategy.run(run, [x * 1.0])
        print([float(part) for part in w.values])

        n = tf.range(20)
        for _ in range(3):
            try:
                n * 1.5
            except TypeError:
                print("refused")
            (n * 2)[1:].numpy()
        tf.experimental.numpy.experimental_enable_numpy_behavior()
        print((n * 1.5).dtype.name, (n * 2).reshape(4, 5).T[1, 1].numpy())
        print(tfr_expand.counters()["ops_on_xla"] > 0)
        """
    )
    expected = ["CPU:1 4.0", "[-7.0, -7.0]", *["refused"] * 3, "float64 12", "True"]
    assert done.stdout.splitlines() == expected


def test_a_strategy_never_sleeps_while_its_replica_runs_the_last_region(monkeypatch):
    strategy, sleeps = tf.distribute.MirroredStrategy(["CPU:0"]), []
    monkeypatch.setattr(tf.train.Coordinator, "wait_for_stop", lambda *_: sleeps.append(1) or True)
    tfr_expand.enable(compile="never")
    try:
        with counting() as counts:
            results = [strategy.run(lambda: tf.tanh(X) @ tf.transpose(X)) for _ in range(8)]
    finally:
        tfr_expand.disable()
    assert not sleeps
    assert counts.ops_in_graphs
    np.testing.assert_array_equal(results[-1], tf.tanh(X) @ tf.transpose(X))


class _Indexable:
    def __init__(self, items):
        self._items = items

    def __getitem__(self, index):
        return self._items[index]


def _tracked(items):
    module = tf.Module()
    module.items = items
    return module.items


@pytest.mark.parametrize("collect", [_tracked, collections.deque, _Indexable])
def test_variables_in_any_sequence_are_written_back_for_tensorflow(collect):
    variables = collect([tf.Variable([1.0]), tf.Variable([2.0])])
    with on_xla():
        variables[0].assign_add(computed([10.0]))
        inside = tf.raw_ops.ConcatV2(values=collect([*variables, computed([3.0])]), axis=0)
        variables[1].assign_add(computed([20.0]))
    assert inside.numpy().tolist() == [11, 2, 3]
    assert tf.raw_ops.ConcatV2(values=variables, axis=0).numpy().tolist() == [11, 22]


def test_a_large_constant_stays_inside_the_executable():
    """From 0.12 on, JAX would make it one more argument. Earlier versions do if they are asked."""
    code = """
        import tensorflow as tf, tfr_expand

        with tfr_expand.op_expansion(compile="always", strict=True):
            x = tf.zeros([200, 200]) + 1.0
            print(float(tf.reduce_sum(tf.linalg.diag_part(x, k=(-1, 1)))))
        print(tfr_expand.counters()["ops_on_tf"])
    """
    assert run_code(code, JAX_USE_SIMPLIFIED_JAXPR_CONSTANTS="1").stdout.split() == ["598.0", "0"]
