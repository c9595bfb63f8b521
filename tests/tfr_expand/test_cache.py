"""The disk cache, and the race against TensorFlow's kernels."""

import os
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

import tfr_expand
from tests.support import counting, on_xla, run_code
from tfr_expand import api, cli
from tfr_expand.compilation import disk_cache, executables
from tfr_expand.compilation.disk_cache import DiskCache
from tfr_expand.compilation.race import Race

X = tf.linspace(0.0, 1.0, 30)


def run_afresh(folder):
    """With nothing in memory, as in a new process."""
    api._trace_for.cache_clear()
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
    [entry] = (tmp_path / "cache").iterdir()
    assert [stat.S_IMODE(p.stat().st_mode) for p in (entry.parent, entry)] == [0o700, 0o600]
    assert run_afresh(entry.parent) == (0, 1, 1)
    entry.chmod(0o666)
    assert run_afresh(entry.parent) == (1, 0, 1)


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: b"", lambda data: data[::-1]]
)
def test_a_damaged_entry_is_compiled_again_and_replaced(damage, tmp_path):
    run_afresh(tmp_path)
    [entry] = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [run_afresh(tmp_path) for _ in range(2)] == [(1, 0, 1), (0, 1, 1)]


def test_an_entry_that_loads_but_is_another_regions_is_not_run(tmp_path):
    run_afresh(tmp_path / "ours")
    with on_xla(cache_dir=tmp_path / "other"):
        (tf.sin(X) * 2.0).numpy()
    [ours], [other] = (tmp_path / "ours").iterdir(), (tmp_path / "other").iterdir()
    ours.write_bytes(other.read_bytes())
    assert run_afresh(tmp_path / "ours") == (1, 0, 1)


def test_an_entry_of_another_installation_is_ignored(tmp_path, monkeypatch):
    run_afresh(tmp_path)
    monkeypatch.setattr(executables, "_installation", lambda: "another")
    assert run_afresh(tmp_path) == (1, 0, 1)


def test_a_folder_that_cannot_be_written_costs_only_a_compile(tmp_path, monkeypatch):
    def full(*args):
        raise OSError(28, "No space left on device")

    (tmp_path / "file").touch()
    assert run_afresh(tmp_path / "file" / "cache") == (1, 0, 1)
    monkeypatch.setattr(disk_cache.pathlib.Path, "write_bytes", full)
    assert run_afresh(tmp_path / "cache") == (1, 0, 1)
    assert not list((tmp_path / "cache").iterdir())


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
    assert [cache.has(key) for key in (a, b, c)] == [True, False, True]


def test_the_command_shows_and_clears_only_entries(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TFR_EXPAND_CACHE_DIR", str(tmp_path))
    run_afresh(tmp_path)
    (tmp_path / "notes.xla").touch()
    cli.main(["cache"])
    cli.main(["cache", "clear"])
    shown, cleared = capsys.readouterr().out.splitlines()
    assert "1 entries" in shown and "0 entries" in cleared
    assert [path.name for path in tmp_path.iterdir()] == ["notes.xla"]


def test_the_race_keeps_the_fastest_executable():
    race, seconds = Race(["a", "b"], kernel_seconds=1.0, ops=1), {"a": 0.9, "b": 0.5}
    while not race.is_over:
        race.note(entrant := race.next(), seconds[entrant])
    assert race.winner == "b"


def test_a_region_that_loses_its_race_goes_back_to_the_kernels(monkeypatch):
    call = executables.Executable.__call__
    monkeypatch.setattr(executables.Executable, "__call__", lambda *a: time.sleep(0.1) or call(*a))
    with on_xla(compile="auto"):
        for _ in range(12):
            (tf.atanh(X * 0.5) + X).numpy()
            tfr_expand.wait_for_compiles()
        with counting() as afterwards:
            (tf.atanh(X * 0.5) + X).numpy()
    assert (afterwards.ops_on_xla, afterwards.ops_on_tf) == (0, 3)
