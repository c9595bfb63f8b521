"""What `dump_dir` holds, reproducers, and `tfr-expand replay`."""

import json
import re
import shutil

import jax
import numpy as np
import pytest
import tensorflow as tf
from jax.extend.mlir import ir
from jax.interpreters import mlir

import tfr_expand
from tests.support import run_python
from tfr_expand import cli, op_expansion
from tfr_expand.compiler.executables import Builder
from tfr_expand.dumps import manifest, writing

SOURCE = """\
def step(x, weights):
    unused = tf.cos(x)
    del unused
    y = tf.nn.softmax(x @ weights)
    weights.assign_sub(0.1 * tf.linalg.cholesky(tf.transpose(y) @ y + weights))
    return tf.cast(y, tf.bfloat16), tf.argmax(x, 1)
"""
ODD_NAME = 'my "model"\\\n}.py'


def run(file="model.py", **options):
    """One step, checked against eager."""
    names = {"tf": tf}
    exec(compile(SOURCE, file, "exec"), names)
    x = tf.constant(np.random.default_rng(0).normal(size=(8, 4)))
    eager, weights = tf.Variable(np.eye(4)), tf.Variable(np.eye(4))
    names["step"](x, eager)
    tfr_expand.reset_counters()
    with op_expansion(compile="always", **options):
        results = names["step"](x, weights)
    del results
    np.testing.assert_allclose(weights.numpy(), eager.numpy(), atol=1e-12)
    return tfr_expand.counters()


def only(folder, suffix):
    [path] = folder.glob(f"*{suffix}")
    return path


def replay(capsys, *arguments):
    status = cli.main(["replay", *map(str, arguments), "--runs", "2"])
    return status, capsys.readouterr().out


@pytest.fixture(scope="module")
def dumped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dumps") / "made" / "as needed"
    assert run(dump_dir=folder, dump_values=True)["executions"] == 1
    return folder


@pytest.fixture
def copy(dumped, tmp_path):
    return shutil.copytree(dumped, tmp_path / "copy")


@pytest.fixture
def warnings(monkeypatch):
    logged = []
    monkeypatch.setattr(writing.logging, "warning", lambda text, *args: logged.append(text % args))
    return logged


def test_a_dump_shows_the_region_at_each_stage(dumped):
    assert re.search(r"= Softmax\(.*# model.py:4\n", only(dumped, ".region.txt").read_text())
    assert "ENTRY" in only(dumped, ".hlo.txt").read_text()
    assert r'label="Softmax\nmodel.py:4"' in only(dumped, ".dot").read_text()
    facts = json.loads(only(dumped, ".json").read_text())
    assert (facts["format"], facts["inputs"]) == (1, [["float64", [8, 4]], ["float64", [4, 4]]])


def test_the_stablehlo_has_composites_at_the_users_lines(dumped):
    text = only(dumped, ".mlir").read_text()
    with mlir.make_ir_context():
        main = ir.SymbolTable(ir.Module.parse(text).operation)["main"]
        places = {str(op): str(op.location) for op in main.body.blocks[0]}
    [softmax] = [place for op, place in places.items() if 'composite "tfr.Softmax"' in op]
    assert softmax == 'loc("Softmax"("model.py":4:0))'
    assert set(re.findall(r'loc\("([^"]+)":\d+', text)) == {"model.py"}


def test_each_platform_has_its_own_custom_calls(dumped):
    calls = [
        b"lapack_" in only(dumped, f".{p}.stablehlo").read_bytes() for p in ("cpu", "cuda", "tpu")
    ]
    assert calls == [True, False, False]


def test_the_name_of_a_users_file_stays_text(tmp_path):
    run(ODD_NAME, dump_dir=tmp_path)
    assert not list(tmp_path.glob("*.npz"))
    with mlir.make_ir_context():
        ir.Module.parse(only(tmp_path, ".mlir").read_text())
    unquoted = re.sub(r'"(\\.|[^"\\\n])*"', "", only(tmp_path, ".dot").read_text())
    assert "model" not in unquoted and '"' not in unquoted


def test_replay_needs_only_jax(dumped):
    script = (
        "import sys; sys.modules.update(tensorflow=None, eager_hooks=None, keras=None);"
        "from tfr_expand.cli import main; sys.exit(main())"
    )
    done = run_python("-c", script, "replay", only(dumped, ".mlir"), "--device", "cpu:1")
    assert re.search(r"results match eager's.*\n.* ms a run.*\n1 of 1 .* cpu:1", done.stdout)


def test_replay_fails_on_a_result_that_differs(copy, capsys):
    values = manifest.Values.read(only(copy, ".npz"))
    values.expected[-1] = values.expected[-1] + 1e-6
    values.write(only(copy, ".npz"))
    status, output = replay(capsys, copy)
    assert status == 1 and f"result {len(values.expected) - 2} differs" in output


def test_replay_without_values_times_but_does_not_check(copy, capsys):
    only(copy, ".npz").unlink()
    status, output = replay(capsys, copy)
    assert status == 0 and "not checked" in output and "ms a run" in output


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        (".json", '{"format": 2}', "has format 2, but this version reads format 1"),
        (".json", "[", "is not the manifest of a dump"),
        (".npz", "", "does not hold the values"),
        (".cpu.stablehlo", "nonsense", "FAILED"),
    ],
)
def test_replay_says_what_is_wrong_with_a_dump(copy, capsys, suffix, content, message):
    only(copy, suffix).write_text(content)
    status, output = replay(capsys, copy)
    assert status == 1 and message in output


def test_replay_of_nothing_is_an_error(tmp_path, capsys):
    with pytest.raises(SystemExit):
        replay(capsys, tmp_path)
    assert "There is no dump" in capsys.readouterr().err


def test_a_partitioned_region_shows_its_collectives_and_replays_on_one_device(tmp_path, capsys):
    mesh = jax.make_mesh((4,), ("data",), devices=jax.devices("cpu"))
    with op_expansion(mesh=mesh, dump_dir=tmp_path, dump_values=True):
        assert float(tf.reduce_sum(tfr_expand.shard(np.ones(16), ("data",)))) == 16
    assert "sharding_constraint" in only(tmp_path, ".mlir").read_text()
    assert "all-reduce" in only(tmp_path, ".hlo.txt").read_text()
    status, output = replay(capsys, tmp_path)
    assert status == 0 and "match eager's" in output


def test_a_folder_that_cannot_be_written_costs_one_warning_and_no_work(tmp_path, warnings):
    (tmp_path / "file").write_text("mine")
    counts = run(dump_dir=tmp_path / "file" / "dumps", dump_values=True)
    assert (counts["executions"], counts["ops_on_tf"]) == (1, 0)
    [warning] = warnings
    assert "dump_dir" in warning and str(tmp_path / "file") in warning


def test_a_failed_compile_leaves_a_reproducer(tmp_path, monkeypatch, capsys, warnings):
    monkeypatch.setenv("MLIR_CRASH_REPRODUCER_DIRECTORY", str(tmp_path))
    monkeypatch.setattr(Builder, "option_sets", lambda *_: [{"xla_no_such_option": 1}])
    assert run()["executions"] == 0
    assert f"tfr-expand replay {only(tmp_path, '.json').with_suffix('')}" in warnings[0]
    status, output = replay(capsys, tmp_path)
    assert status == 0 and "xla_no_such_option" in output and "compiled in" in output
