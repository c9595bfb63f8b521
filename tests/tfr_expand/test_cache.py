"""The disk cache, and the race against TensorFlow's kernels."""

import os
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
import tensorflow as tf

import tfr_expand
from tests.lowering.regions import traced
from tests.support import counting, on_xla, run_code
from tfr_expand import api, cli
from tfr_expand.compiler import disk_cache, executables, settings
from tfr_expand.compiler.devices import Target
from tfr_expand.compiler.disk_cache import DiskCache
from tfr_expand.compiler.partitioned import builder_for
from tfr_expand.compiler.race import Race
from tfr_expand.compiler.settings import Settings
from tfr_expand.compiler.verdicts import Verdict, Verdicts
from tfr_expand.options import Options

X = tf.linspace(0.0, 1.0, 30)


def run_afresh(folder):
    """With nothing in memory, as in a new process."""
    api._trie_for.cache_clear()
    with on_xla(cache_dir=folder) as grown:
        np.testing.assert_allclose(tf.exp(X) * 2.0, np.exp(X) * 2, 1e-6)
    return grown.compiles, grown.disk_hits, grown.graphs


def test_a_second_process_compiles_nothing_even_with_lapack(tmp_path):
    script = """
        import numpy as np, tensorflow as tf, tfr_expand
        with tfr_expand.op_expansion():
            for step in range(6):
                total = float(tf.reduce_sum(tf.linalg.cholesky(tf.eye(40) * 4.0)))
                tfr_expand.wait_for_compiles()
        counts = tfr_expand.counters()
        print(total, counts["compiles"], counts["disk_hits"], counts["ops_on_xla"] > 0)
    """
    outputs = [run_code(script, TFR_EXPAND_CACHE_DIR=str(tmp_path)).stdout for _ in range(2)]
    assert outputs == ["80.0 1 0 True\n", "80.0 0 1 True\n"]


def test_the_cache_is_private_to_the_user(tmp_path):
    assert run_afresh(tmp_path / "cache") == (1, 0, 1)
    [entry] = (tmp_path / "cache").glob("*.xla")
    assert [stat.S_IMODE(p.stat().st_mode) for p in (entry.parent, entry)] == [0o700, 0o600]
    assert run_afresh(entry.parent) == (0, 1, 1)
    entry.chmod(0o666)
    assert run_afresh(entry.parent) == (1, 0, 1)


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: b"", lambda data: data[::-1]]
)
def test_a_damaged_entry_is_compiled_again_and_replaced(damage, tmp_path):
    run_afresh(tmp_path)
    [entry] = tmp_path.glob("*.xla")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [run_afresh(tmp_path) for _ in range(2)] == [(1, 0, 1), (0, 1, 1)]


def test_an_entry_that_loads_but_is_another_regions_is_not_run(tmp_path):
    run_afresh(tmp_path / "ours")
    with on_xla(cache_dir=tmp_path / "other"):
        (tf.sin(X) * 2.0).numpy()
    [ours], [other] = (tmp_path / "ours").glob("*.xla"), (tmp_path / "other").glob("*.xla")
    ours.write_bytes(other.read_bytes())
    assert run_afresh(tmp_path / "ours") == (1, 0, 1)


def test_an_entry_of_another_installation_is_ignored(tmp_path, monkeypatch):
    run_afresh(tmp_path)
    monkeypatch.setattr(settings, "_installation", lambda: "another")
    assert run_afresh(tmp_path) == (1, 0, 1)


def test_a_folder_that_cannot_be_written_costs_only_a_compile(tmp_path, monkeypatch):
    def full(*args):
        raise OSError(28, "No space left on device")

    (tmp_path / "file").touch()
    assert run_afresh(tmp_path / "file" / "cache") == (1, 0, 1)
    monkeypatch.setattr(disk_cache.os, "replace", full)
    assert run_afresh(tmp_path / "cache") == (1, 0, 1)
    assert not any(path.is_file() for path in (tmp_path / "cache").rglob("*"))


def test_a_cache_that_others_write_and_clear_meanwhile_gives_whole_entries_or_none(tmp_path):
    key, versions = "a" * 64, [bytes([n]) * 300_000 for n in range(3)]

    def churn(data):
        cache, found = DiskCache(tmp_path), set()
        for turn in range(100):
            cache.put(key, lambda: data)
            found.add(cache.get(key))
            if turn % 10 == 0:
                cache.clear()
        return found

    with ThreadPoolExecutor(3) as pool:
        found = set().union(*pool.map(churn, versions))
    assert set() < found - {None} <= set(versions)
    assert [path.name for path in tmp_path.iterdir()] in ([], [f"{key}.xla"])


def test_the_entries_used_longest_ago_make_room(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 2500)
    cache, (a, b, c) = DiskCache(tmp_path), (digit * 64 for digit in "abc")
    for age, key in enumerate((a, b)):
        cache.put(key, lambda: bytes(1000))
        os.utime(tmp_path / f"{key}.xla", (age, age))
    cache.get(a)
    cache.put(c, lambda: bytes(1000))
    assert [cache.get(key) is not None for key in (a, b, c)] == [True, False, True]


def test_an_oversized_entry_leaves_the_others_in_place(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 2500)
    cache, sizes = DiskCache(tmp_path), {"a" * 64: 500, "b" * 64: 2400, "c" * 64: 9000}
    for key, size in sizes.items():
        cache.put(key, lambda size=size: bytes(size))
    assert [cache.get(key) is not None for key in sizes] == [True, False, False]


def test_what_killed_processes_left_is_removed_and_the_users_files_are_not(tmp_path):
    key = "a" * 64
    left = [f"{key}.k1lled_0.draft"]
    kept = ["tmpsomebody/notes", "tmpsomebody/" + key, "notes.draft", f"{key}.at_work0.draft"]
    for name in left + kept:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time.time() + (3600 if "at_work" in name else -3600),) * 2)
    DiskCache(tmp_path).put(key, bytes)
    found = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*")}
    assert found == {*kept, "tmpsomebody", f"{key}.xla"}


def test_jaxs_compile_options_are_part_of_the_key(tmp_path):
    run_afresh(tmp_path)
    jax.config.update("jax_optimization_level", "O0")
    try:
        assert run_afresh(tmp_path) == (1, 0, 1)
    finally:
        jax.config.update("jax_optimization_level", "UNKNOWN")
    assert run_afresh(tmp_path) == (0, 1, 1)


def test_what_is_stored_beside_jaxs_own_cache_still_runs(tmp_path):
    done = run_code(
        """
        import jax, tensorflow as tf, tfr_expand
        from tfr_expand import api
        x = tf.ones([64, 64])
        for mesh in None, jax.make_mesh((2,), ("rows",)):
            for ours in "first", "second", "second":
                api._trie_for.cache_clear()
                tfr_expand.reset_counters()
                with tfr_expand.op_expansion(compile="always", cache_dir=ours, mesh=mesh):
                    total = float(tf.reduce_sum(tf.exp(x - 1.0) * x))
                print(total, tfr_expand.counters()["ops_on_tf"])
        """,
        cwd=tmp_path,
        JAX_COMPILATION_CACHE_DIR=str(tmp_path / "jax"),
        JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
    )
    assert done.stdout == "4096.0 0\n" * 6


def builder(folder, **changes):
    region = traced(lambda x: [x @ x], np.ones((40, 40), np.float32))
    options = Options(compile="always", cache_dir=str(folder))
    return builder_for(
        region, ["here"], options, Target(None), Settings.current()._replace(**changes)
    )


def test_a_build_has_tensor_float_32_as_it_was_when_its_builder_was_made(tmp_path):
    def is_exact(builder):
        return "highest" in builder.build(race=False)[0].loaded.hlo_modules()[0].to_string()

    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        exact = builder(tmp_path)
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(True)
    assert is_exact(exact) and not is_exact(builder(tmp_path))
    with counting() as grown:
        assert is_exact(builder(tmp_path, tensor_float_32=False))
    assert (grown.compiles, grown.disk_hits) == (0, 1)


def test_a_kernel_of_tf2xla_has_its_builders_tensor_float_32():
    volume = np.ones((1, 2, 2, 2, 1), np.float32)
    region = traced(
        lambda x, k: [tf.nn.conv3d(x, k, [1] * 5, "SAME")], volume, volume[..., None][0]
    )
    options = Options(compile="always", cache_dir=None)
    exact = builder_for(region, ["here"], options, Target(None), Settings(False, False))
    assert "highest" in exact.build(race=False)[0].loaded.hlo_modules()[0].to_string()


def test_one_set_of_options_can_be_built_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(executables.Builder, "option_sets", lambda *_: [{}, {"xla_cpu_ftz": False}])
    with counting() as grown:
        alone = builder(tmp_path).build(race=True, only=1)
    assert ([each.variant for each in alone], grown.compiles) == ([1], 1)
    with counting() as grown:
        both = builder(tmp_path).build(race=True)
    assert ([each.variant for each in both], grown.compiles, grown.disk_hits) == ([0, 1], 1, 1)


def test_a_verdict_is_kept_for_its_region_and_installation(tmp_path, monkeypatch):
    Verdicts(tmp_path).put(lambda: "one", Verdict(has_lost=True))
    Verdicts(tmp_path).put(lambda: "one", Verdict(variant=1, apart=("Erf",)))
    assert Verdicts(tmp_path).get(lambda: "one") == Verdict(variant=1, apart=("Erf",))
    assert Verdicts(tmp_path).get(lambda: "two") is None
    monkeypatch.setattr(settings, "_installation", lambda: "another")
    assert Verdicts(tmp_path).get(lambda: "one") is None


def test_with_no_verdicts_asking_makes_no_key(tmp_path):
    for folder in None, tmp_path, tmp_path / "missing":
        assert Verdicts(folder).get(pytest.fail) is None


def test_the_command_shows_and_clears_only_entries(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TFR_EXPAND_CACHE_DIR", str(tmp_path))
    run_afresh(tmp_path)
    (tmp_path / "notes.xla").touch()
    (tmp_path / f"{'a' * 64}.x1.draft").touch()
    cli.main(["cache"])
    cli.main(["cache", "clear"])
    shown, cleared = capsys.readouterr().out.splitlines()
    assert "1 entries" in shown and "0 entries" in cleared
    assert "1 races" in shown and "0 races" in cleared
    assert [path.name for path in tmp_path.iterdir()] == ["notes.xla"]


def test_the_race_keeps_the_fastest_executable():
    race, seconds = Race(["a", "b"], is_a_step=False), {"a": 0.9, "b": 0.5}
    while not race.is_over(1.0):
        race.note(entrant := race.next(), seconds[entrant])
    assert race.winner(1.0) == "b"


@pytest.mark.parametrize(("is_a_step", "winner"), [(True, "a"), (False, None)])
def test_only_a_step_stays_on_xla_where_its_graph_is_a_little_faster(is_a_step, winner):
    race = Race(["a"], is_a_step=is_a_step)
    race.note("a", 200e-6)
    assert race.winner(100e-6) == winner


def test_a_region_that_loses_its_race_goes_back_to_its_graph(monkeypatch):
    call = executables.Executable.__call__
    monkeypatch.setattr(executables.Executable, "__call__", lambda *a: time.sleep(0.1) or call(*a))
    with on_xla(compile="auto"):
        for _ in range(12):
            (tf.atanh(X * 0.5) + X).numpy()
            tfr_expand.wait_for_compiles()
        with counting() as afterwards:
            (tf.atanh(X * 0.5) + X).numpy()
    assert (afterwards.ops_on_xla, afterwards.ops_in_graphs) == (0, 3)
