"""`mesh` and `shard`, on four virtual CPU devices."""

import re
import runpy

import jax
import keras
import numpy as np
import pytest
import tensorflow as tf
from jax.sharding import PartitionSpec as P

import tfr_expand
from benchmarks.workloads import mlp_sgd, transformer_train
from eager_hooks.runtime import scopes
from tests.support import ROOT, counting, fresh
from tfr_expand import op_expansion, shard


def mesh(**sizes):
    return jax.make_mesh(tuple(sizes.values()), tuple(sizes), devices=jax.devices("cpu"))


def piece(x):
    """The shape of what each device holds."""
    x = x.value if isinstance(x, keras.Variable) else x
    array = x.handle._state._array if isinstance(x, tf.Variable) else x._array
    assert len(array.devices()) == 4
    return array.sharding.shard_shape(array.shape)


def latest_hlo():
    program = next(reversed(scopes.current_trie().backend._programs.values()))
    return program.compiled.executable.loaded.hlo_modules()[0].to_string()


def all_reduced(hlo):
    """The types that all-reduces give."""
    results = re.findall(r"= (.*) all-reduce(?:-start)?\(", hlo)
    return set(re.findall(r"\w+\[[\d,]*\]", " ".join(results)))


def closure(function):
    return dict(zip(function.__code__.co_freevars, function.__closure__, strict=True))


def train(step, steps):
    """The losses, and the counters of the last step."""
    losses = []
    for _ in range(steps):
        tfr_expand.reset_counters()
        losses.append(float(step()))
    return losses, tfr_expand.counters()


def test_mlp_trains_data_parallel_with_eagers_losses():
    expected, _ = train(mlp_sgd.build(), 5)
    step = mlp_sgd.build()
    cells = closure(step)
    with op_expansion(mesh=mesh(data=4)):
        for name in ("features", "labels"):
            cells[name].cell_contents = shard(cells[name].cell_contents, P(None, "data"))
        tfr_expand.sync()
        losses, hot = train(step, 5)
        hlo = latest_hlo()
    np.testing.assert_allclose(losses, expected, rtol=1e-5)
    assert (hot["ops_on_tf"], hot["compiles"], hot["bytes_to_device"]) == (0, 0, 0)
    assert piece(cells["features"].cell_contents) == (8, 32, 256)
    assert all(piece(weight) == weight.shape for weight in cells["params"].cell_contents)
    assert {"f32[256,256]", "f32[128]", "f32[]"} <= all_reduced(hlo)
    assert "all-gather" not in hlo


def test_a_result_does_not_take_the_buffer_of_a_variable_with_another_layout():
    rows, whole = tf.Variable(tf.ones([8, 8])), tf.Variable(tf.ones([8, 8]))
    shard(rows, P("model"))
    shard(whole, P())
    third = tf.Variable(tf.ones([8, 8]))
    shard(third, P("model"))
    with counting() as grown, op_expansion(mesh=mesh(model=4)):
        held = rows * 3.0
        for variable in rows, whole, third:
            variable.assign_add(held)
        tfr_expand.sync()
    assert grown.ops_on_xla and not grown.ops_on_tf
    assert [each.numpy()[0, 0] for each in (held, rows, whole, third)] == [3, 4, 4, 4]


def test_transformer_trains_tensor_parallel_with_eagers_losses():
    expected, _ = train(transformer_train.build(), 4)
    step = transformer_train.build()
    model, optimizer = (closure(step)[name].cell_contents for name in ("model", "optimizer"))
    for block in model.blocks:
        shard([block.qkv, block.up], P(None, "model"))
        shard([block.out, block.down], P("model"))
    with op_expansion(mesh=mesh(model=4)):
        losses, last = train(step, 4)
        hlo = latest_hlo()
    np.testing.assert_allclose(losses, expected, rtol=1e-5)
    assert (last["ops_on_tf"], last["bytes_to_host"]) == (0, 4)
    assert (piece(block.up), piece(block.down), piece(block.qkv)) == ((64, 64), (64, 64), (64, 48))
    moments = [each for each in optimizer.variables if each.shape == block.qkv.shape]
    assert [piece(each) for each in moments] == [(64, 48)] * 4
    assert all_reduced(hlo) & {"f32[8,32,64]", "f32[256,64]"}  # activations, not weights


def test_a_sharded_tensor_stays_sharded_between_regions():
    with op_expansion(mesh=mesh(a=2, b=2)):
        x = shard(np.arange(32.0).reshape(8, 4), P(("b", "a")))
        for _ in range(3):
            tfr_expand.sync()
            x = x * 2 + 1
    assert x._array.sharding.spec[0] == ("b", "a")
    np.testing.assert_array_equal(x, np.arange(32.0).reshape(8, 4) * 8 + 7)


def test_one_region_takes_inputs_in_any_layout():
    value = np.arange(16.0).reshape(4, 4)
    specs = [P("a"), P("b"), P(None, "a"), P("a", "b"), P("b", "a"), P(("a", "b")), P()]
    with op_expansion(mesh=mesh(a=2, b=2)):
        given = [shard(value, spec) for spec in specs]
        tfr_expand.sync()
        tfr_expand.reset_counters()
        for x in given:
            np.testing.assert_array_equal(x @ x, value @ value)
    counts = tfr_expand.counters()
    assert (counts["executions"], counts["compiles"], counts["ops_on_tf"]) == (7, 4, 0)


@pytest.mark.parametrize(("rows", "each"), [(8, 2), (6, 6), (1, 1), (0, 0)])
def test_a_size_that_does_not_divide_stays_whole(rows, each):
    value = np.arange(rows * 3.0).reshape(rows, 3)
    with op_expansion(mesh=mesh(data=4)):
        x = shard(value, P("data"))
        total = tf.reduce_sum(x * x, 0)
    assert piece(x) == (each, 3)
    np.testing.assert_array_equal(total, (value * value).sum(0))


def test_a_layout_that_splits_an_axis_goes_into_the_next_region():
    value = np.arange(24.0).reshape(4, 6)
    with op_expansion(mesh=mesh(data=4)):
        tfr_expand.reset_counters()
        x = tf.reshape(shard(value, P("data")), (2, 2, 6))
        tfr_expand.sync()
        y = -x
    assert tfr_expand.counters()["ops_on_tf"] == 0
    np.testing.assert_array_equal(y, -value.reshape(2, 2, 6))


def test_gradients_pass_through_and_take_the_layout():
    x = tf.constant(np.arange(32.0).reshape(8, 4))
    with op_expansion(mesh=mesh(data=4)):
        for _ in range(3):
            with tf.GradientTape() as tape:
                tape.watch(x)
                loss = tf.reduce_sum(shard(x * 3, P("data")) ** 2)
            gradient = tape.gradient(loss, x)
            np.testing.assert_array_equal(gradient, 18 * x.numpy())
    assert piece(gradient) == (2, 4)


def test_a_variable_keeps_its_layout_through_host_writes_until_it_is_given_another():
    start = tf.ones((8, 8))
    variable = keras.Variable(start)
    with op_expansion(mesh=mesh(data=4)):
        assert shard(variable, P("data")) is variable
        variable.assign_add(start)
        with tfr_expand.paused():
            variable.assign_add(start)
        for spec, shape in [(P("data"), (2, 8)), (P(None, "data"), (8, 2)), (P(), (8, 8))]:
            shard(variable, spec).assign_add(start)
            tfr_expand.sync()
            assert piece(variable) == shape
    with op_expansion(compile="always"):
        variable.assign_add(start)
    np.testing.assert_array_equal(variable.numpy(), np.full((8, 8), 7))
    np.testing.assert_array_equal(start, np.ones((8, 8)))


def test_a_tripped_guard_raises_eagers_error_and_keeps_a_sharded_variable():
    table, row = shard(tf.Variable(tf.ones((8, 4))), P("data")), tf.Variable(6)
    with pytest.raises(tf.errors.InvalidArgumentError), op_expansion(mesh=mesh(data=4)):
        for _ in range(4):
            table.assign_add(0 * table + tf.gather(table * 1, row + 0))
            row.assign_add(1)
    np.testing.assert_array_equal(table, np.full((8, 4), 4))


def test_partitioned_executables_come_back_from_the_disk(tmp_path):
    for hits in (0, 1):
        tfr_expand.reset_counters()
        with fresh(mesh=mesh(data=4), cache_dir=tmp_path):
            y = tf.sqrt(shard(np.full(12, 4.0), P("data")))
        counts = tfr_expand.counters()
        assert (counts["disk_hits"], counts["compiles"], piece(y)) == (hits, 1 - hits, (3,))
        np.testing.assert_array_equal(y, np.full(12, 2.0))


def test_verify_works_on_a_mesh():
    variable = shard(tf.Variable(np.arange(12.0)), P("data"))
    with op_expansion(mesh=mesh(data=4), verify=True):
        for _ in range(2):
            variable.assign(variable * 2)
            tfr_expand.sync()
    assert piece(variable) == (3,)
    np.testing.assert_array_equal(variable, np.arange(12.0) * 4)


def test_without_a_mesh_shard_changes_nothing():
    x = tf.ones((4, 4))
    assert shard(x, P("data")) is x
    with op_expansion():
        assert shard(x, P("data")) is x


@pytest.mark.parametrize(
    ("spec", "error", "message"),
    [
        (P("rows"), ValueError, r"'rows', which is no axis.*\('data',\)"),
        (P(None, None, "data"), ValueError, "more dimensions"),
        (("data", "data"), ValueError, "twice"),
        (3, TypeError, "takes a PartitionSpec"),
    ],
)
def test_a_bad_spec_is_refused(spec, error, message):
    with op_expansion(mesh=mesh(data=4)):
        for x in (tf.ones((4, 4)), tf.Variable(tf.ones((4, 4)))):
            with pytest.raises(error, match=message):
                shard(x, spec)


def test_two_processes_train_to_the_losses_of_one(capsys):
    example = ROOT / "examples" / "two_processes.py"
    runpy.run_path(str(example))["main"]()  # it compares the losses
    counts = re.findall(r"(\d+) ops on XLA, (\d+) on TensorFlow", capsys.readouterr().out)
    assert len(counts) == 2
    assert all(int(on_xla) > 10 * int(on_tf) for on_xla, on_tf in counts)
