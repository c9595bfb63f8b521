import json
import pkgutil
from unittest import mock

import numpy as np
import tensorflow as tf

import decomposition_library
from benchmarks import families, rewrites, suite, workloads
from benchmarks.__main__ import SECTIONS
from benchmarks.contenders import Result, Turn
from benchmarks.race import Record, agrees
from tests.support import ROOT, run_python


def record(first, hot, value=1.0, waited=0.0):
    results = [[Result("float32", (), np.array([value]))]]
    return Record(Turn(first, results, waited), timed=[Turn([hot], results)])


def test_a_quick_run_races_every_contender_and_writes_its_results(tmp_path):
    arguments = ["--quick", "--markdown", "-w", "heat_stencil", "--output", tmp_path]
    done = run_python("-m", "benchmarks", *arguments, cwd=ROOT)

    tables = json.loads((tmp_path / "results.json").read_text())["tables"]
    (row,), (run,) = tables["workloads"]["rows"], tables["runs"]["rows"]
    rewrite = min(row["tf.function ms"], row["jit ms"])
    assert np.isclose(row["Against a rewrite"], rewrite / row["Ours ms"])
    assert run["Results"] == "same" and run["Speed-up"] == run["Eager s"] / run["Ours s"]
    assert len(tables["runs"]["curves"]["heat_stencil"]["Ours"]) == run["Steps"]
    assert f">tfr-expand, {run['Ours s']:.1f} s</text>" in (tmp_path / "runs.svg").read_text()
    assert all(row[f"{name} ms"] > 0 for name in ["Eager", "tf.function", "jit", "JAX", "Ours"])
    assert row["Results"] == "same"
    assert "| heat_stencil |" in done.stdout
    assert (tmp_path / "results.png").read_bytes().startswith(b"\x89PNG")


def test_a_workload_that_marks_its_parts_is_rewritten_with_the_same_results():
    assert rewrites.offered_by("selected_rows") == ("tf.function",)
    eager = rewrites.build("selected_rows", "Eager")()
    with mock.patch.object(tf, "function", wraps=tf.function) as function:
        rewritten = rewrites.build("selected_rows", "tf.function")()
    assert len(function.call_args_list[0].kwargs["input_signature"]) == 3
    np.testing.assert_allclose(rewritten, eager, rtol=1e-5)


def test_the_readme_plots_workloads_that_have_a_rewrite():
    assert all(map(rewrites.offered_by, workloads.HEADLINES))


def test_the_command_offers_every_section():
    assert tuple(suite.SECTIONS) == SECTIONS


def test_every_family_of_the_library_has_a_benchmark():
    modules = pkgutil.iter_modules(decomposition_library.__path__)
    assert set(families.OPS) == {each.name for each in modules if not each.name.startswith("_")}


def test_a_wrong_result_is_noticed():
    assert agrees(record([1], 1, value=1.0001), record([1], 1))
    assert not agrees(record([1], 1, value=1.01), record([1], 1))
