"""One device with memory of its own. The second virtual CPU device stands in for an accelerator."""

import types

import jax
import numpy as np
import pytest
import tensorflow as tf

import tfr_expand
from benchmarks.workloads import mlp_sgd
from eager_hooks.runtime import scopes
from tests.lowering.regions import traced
from tests.support import fresh, on_xla
from tfr_expand import op_expansion
from tfr_expand.compiler import devices, platforms, programs
from tfr_expand.compiler.executables import Builder
from tfr_expand.compiler.settings import Settings
from tfr_expand.lowering.xla_options import EXACT
from tfr_expand.options import Options


def counted(step):
    tfr_expand.reset_counters()
    result = step()
    tfr_expand.sync()
    return result, tfr_expand.counters()


def warm_up(step, runs=6):
    for _ in range(runs):
        step()
        tfr_expand.wait_for_compiles()


@pytest.mark.parametrize("name", ["gpu", "tpu:0", "cpu:9", "cpu:x", "abacus"])
def test_an_absent_device_is_an_error_that_lists_those_present(name):
    if f"{name}:0" in platforms.present() or name in platforms.present():
        pytest.skip("this machine has one")
    with pytest.raises(ValueError, match=f"'{name}'.*cpu:0, cpu:1"), op_expansion(device=name):
        pass


def test_a_device_is_picked_by_name_or_as_an_object():
    for wanted, index in [("CPU:2", 2), (jax.devices("cpu")[3], 3), ("cpu", 0)]:
        with op_expansion(device=wanted, compile="always"):
            y = tf.constant(np.arange(12.0)) * 2
        assert y._array.devices() == {jax.devices("cpu")[index]}
        np.testing.assert_array_equal(y, np.arange(12.0) * 2)


def test_a_hot_step_moves_neither_weights_nor_constants():
    eager, step = mlp_sgd.build(), mlp_sgd.build()
    expected = [float(eager()) for _ in range(4)]
    with op_expansion(device="cpu:1", compile="always"):
        runs = [counted(lambda: float(step())) for _ in expected]
    np.testing.assert_allclose([loss for loss, _ in runs], expected, rtol=1e-5)
    (_, first), *_, (_, hot) = runs
    assert first["bytes_to_device"] > 4 * (256 * 256 + 8 * 128 * 256)
    assert (hot["bytes_to_device"], hot["bytes_to_host"]) == (0, 4)
    assert (hot["executions"], hot["ops_on_tf"]) == (1, 0)


def test_only_the_batch_and_what_is_read_cross_over():
    initial = tf.ones((64, 64))
    weights, batch = tf.Variable(initial), np.ones((16, 64), np.float32)

    def step():
        weights.assign_add(0 * weights + tf.reduce_mean(tf.constant(batch) @ weights) / 64)

    with op_expansion(device="cpu:1", compile="always"):
        counts = [counted(step)[1] for _ in range(3)][-1]
        assert (counts["bytes_to_device"], counts["bytes_to_host"]) == (batch.nbytes, 0)
    value, counts = counted(weights.numpy)
    assert counts["bytes_to_host"] == value.nbytes
    np.testing.assert_array_equal(value, 8 * np.ones((64, 64)))
    np.testing.assert_array_equal(initial, np.ones((64, 64)))


@pytest.mark.parametrize("dtype", ["float64", "int64", "bfloat16", "complex64", "bool"])
def test_values_keep_their_dtype_and_follow_a_variable_between_devices(dtype):
    start = tf.cast(tf.range(12) % 3, dtype)
    variable = tf.Variable(start)
    for device in ("cpu:1", "cpu:0", "cpu:2"):
        with op_expansion(device=device, compile="always"), jax.transfer_guard("disallow"):
            _, counts = counted(lambda: variable.assign(tf.reverse(variable, [0])))
        assert counts["executions"] == 1
    assert variable.numpy().dtype == start.numpy().dtype
    np.testing.assert_array_equal(variable.numpy(), start.numpy()[::-1])


def test_the_race_charges_a_region_for_its_transfers(monkeypatch):
    place = devices.Target.upload

    def over_a_slow_link(target, tensor):
        target.transfer_seconds += 60.0
        return place(target, tensor)

    monkeypatch.setattr(devices.Target, "upload", over_a_slow_link)
    with op_expansion(device="cpu:3"):
        backend = scopes.current_trie().backend
        warm_up(lambda: float(tf.reduce_sum(tf.sin(tf.constant(np.ones((9, 9)))))), runs=20)
    [program] = backend._programs.values()
    assert program.state is programs.State.LOST
    assert program.xla_seconds >= 60


def test_a_mere_copy_of_weights_is_compiled_only_where_kernels_would_fetch_them():
    source, copy = tf.Variable(tf.ones(4)), tf.Variable(tf.zeros(4))

    def step():
        copy.assign(source)
        tfr_expand.sync()

    for device, compiles in [("cpu:0", 0), ("cpu:2", 1)]:
        with op_expansion(device=device):
            assert counted(lambda: warm_up(step))[1]["compiles"] == compiles


def test_a_scope_for_a_missing_gpu_changes_nothing():
    if tf.config.list_logical_devices("GPU"):
        pytest.skip("this machine has one")
    with on_xla() as grown, tf.device("/GPU:0"):
        total = tf.Variable(np.ones(9))
        total.assign_add(total * 2)
    assert (grown.executions, total.numpy()[0]) == (1, 3)
    tf.config.set_soft_device_placement(False)
    try:
        with op_expansion(), tf.device("/GPU:0"), pytest.raises(tf.errors.InvalidArgumentError):
            tf.raw_ops.Mul(x=total, y=total)
    finally:
        tf.config.set_soft_device_placement(True)


def test_each_platform_gets_only_its_own_options():
    for platform, own in [("cpu", {"cpu"}), ("gpu", {"gpu"}), ("tpu", set())]:
        options = platforms.options_for(platform, EXACT)
        assert {name.split("_")[1] for name in options} & {"cpu", "gpu", "tpu"} == own
        assert options["xla_allow_excess_precision"] is False


def test_beside_a_gpu_build_jax_does_not_take_the_card_up_front(monkeypatch):
    environment = {}
    monkeypatch.setattr(devices.os, "environ", environment)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["a card"])
    devices.Target("cpu")
    assert environment == {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


def test_the_way_of_a_shared_accelerator_shares_no_buffer_and_compiles_nothing(caplog):
    """The branch for a GPU that TensorFlow uses too, on the CPU."""
    target, tensor = devices.Target("cpu"), tf.range(20_011.0)
    target.is_host = False
    with jax.log_compiles():
        array = target.to_array(tensor)
        back = target.to_tensor(array)
    assert "Compiling" not in caplog.text
    assert target.transfer_seconds > 0
    np.testing.assert_array_equal(back, tensor)
    addresses = [each._numpy().ctypes.data for each in (tensor, back)]
    assert array.unsafe_buffer_pointer() not in addresses


@pytest.mark.parametrize(
    ("visible", "place"), [([2, 1], ("gpu", 1)), ([0, 1], ("gpu", 0)), ([], ("cpu", 0))]
)
def test_the_default_device_is_the_card_that_tensorflow_uses(visible, place, monkeypatch):
    def cards(numbers):
        return [tf.config.PhysicalDevice(f"/physical_device:GPU:{n}", "GPU") for n in numbers]

    class Card(types.SimpleNamespace):
        platform, process_index = "gpu", 0
        client = jax.devices("cpu")[0].client

    present = {f"gpu:{n}": Card(local_hardware_id=n) for n in range(3)}
    monkeypatch.setattr(platforms, "present", lambda: {"cpu:0": jax.devices("cpu")[0], **present})
    monkeypatch.setattr(devices.os, "environ", {})
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: cards(range(3)))
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: cards(visible))
    home = "/device:GPU:0" if visible else "/device:CPU:0"
    monkeypatch.setattr(devices.kernels, "default_device", lambda: home)
    target = devices.Target(None)
    assert (target.device.platform, target.device.local_hardware_id) == place
    assert target.shares_memory == (place[1] == 0)


def test_a_region_whose_input_finds_no_room_on_the_device_runs_on_tensorflow(monkeypatch, caplog):
    def exhausted(*arguments):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: no room for the upload")

    def step():
        total.assign_add(tf.constant(np.ones(70, np.float32)) * 2.0)
        tfr_expand.sync()

    total = tf.Variable(tf.zeros(70))
    with fresh(device="cpu:1", compile="always"):
        assert [counted(step)[1]["executions"] for _ in range(2)] == [1, 1]
        monkeypatch.setattr(jax, "device_put", exhausted)
        assert [counted(step)[1]["executions"] for _ in range(3)] == [0, 0, 0]
    np.testing.assert_array_equal(total.numpy(), np.full(70, 10.0))
    assert caplog.text.count("no room for the upload") == 1


@pytest.mark.parametrize("is_deterministic", [False, True])
def test_determinism_sets_xlas_own_flag_on_a_gpu(is_deterministic):
    on_a_gpu = types.SimpleNamespace(device=types.SimpleNamespace(platform="gpu"))
    region, settings = traced(lambda x: [-x], np.ones(3)), Settings(True, is_deterministic)
    [options] = Builder(region, ["here"], Options(), on_a_gpu, settings).option_sets()
    assert options.get("xla_gpu_deterministic_ops", False) == is_deterministic
    jax.jit(lambda: 0).lower().compile(options)  # XLA refuses a name that it does not know
