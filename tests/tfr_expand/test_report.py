"""The report, `verify`, `strict`, the profiler and the commands that show them."""

import inspect
import json
import pathlib

import keras
import pytest
import tensorflow as tf

import tfr_expand
from eager_hooks.errors import StrictError, VerificationError
from tests.support import on_xla, run_python
from tfr_expand import api, cli
from tfr_expand.lowering import primitives

X = tf.linspace(0.1, 1.0, 14)
ROOT = pathlib.Path(__file__).parents[2]


def train(problem):
    w = tf.Variable(tf.eye(16) * 0.5)
    for step in range(20):
        x = tf.random.normal([17 + step * (problem == "shape"), 16])  # shape
        for _ in range(5):
            x = tf.tanh(x @ w)
            if problem == "read":
                x.numpy()  # read
        if problem == "op":
            x = tf.linalg.qr(x)[1]  # op
        loss = tf.reduce_sum(x * x)
        w.assign_sub(1e-4 * loss * w)
        float(loss)


def line_of(function, comment):
    lines, first = inspect.getsourcelines(function)
    [offset] = [n for n, line in enumerate(lines) if line.endswith(f"# {comment}\n")]
    return f"{__file__}:{first + offset}"


@pytest.mark.parametrize(
    ("problem", "remedy"),
    [("read", "out of the inner loop"), ("shape", "Pad"), ("op", "Composite")],
)
def test_the_first_finding_names_the_planted_line_and_its_remedy(problem, remedy):
    tfr_expand.reset_counters()
    with tfr_expand.op_expansion():
        train(problem)
    report = tfr_expand.report()
    assert report.findings[0].line == line_of(train, problem)
    assert remedy in report.findings[0].remedy
    assert json.loads(report.to_json())["findings"][0]["line"] == report.findings[0].line
    assert line_of(train, problem).rpartition("/")[2] in str(report).split("Findings")[1]


def test_regions_and_recompiles_are_listed_with_what_changed():
    def step(size, scale):
        return (tf.sinh(tf.ones([size])) * scale).numpy()  # step

    tfr_expand.reset_counters()
    with on_xla():
        for size, scale in [(21, 1.5), (21, 2.5), (21, 3.5), (22, 3.5)]:
            step(size, scale)
    report = tfr_expand.report()
    assert report.xla_share == 1.0
    first = report.regions[0]
    assert (first.line, first.ops, first.state, first.xla_runs) == (
        *(line_of(step, "step"), 3, "compiled", 2),
    )
    assert sorted(row.change for row in report.recompiles) == [
        "an operand of Fill was [21] and is [22]",
        "the scalar 1.5 of Mul changed, and is now an input",
    ]
    assert "[21]" in str(report) and "[21]" in report._repr_mimebundle_(None, None)["text/html"]


def test_a_region_first_seen_before_a_reset_shows_its_compile_after_it():
    def steps(count):
        for _ in range(count):
            (tf.cosh(tf.tanh(X * 3.0) + X) * X).numpy()

    with tfr_expand.op_expansion():
        steps(2)
        tfr_expand.reset_counters()
        steps(4)
        tfr_expand.wait_for_compiles()
    report = tfr_expand.report()
    assert report.counters["compiles"] and report.regions[0].compile_seconds > 0


def test_verify_passes_a_training_loop():
    with on_xla(verify=True):
        layer, optimizer = keras.layers.Dense(3), keras.optimizers.Adam()
        for _ in range(5):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.tanh(layer(X[None])))
            optimizer.apply(tape.gradient(loss, layer.weights), layer.weights)
    assert int(optimizer.iterations) == 5


def test_verify_names_the_first_op_that_differs_and_loses_nothing(monkeypatch):
    def step():
        v.assign(tf.math.floor(X * 9.0))  # wrong
        v.assign(v * 2.0 + 1.0)

    v = tf.Variable(X)
    tfr_expand.lower(tf.sin, X)  # loads the rules
    monkeypatch.setitem(primitives.rules, "Floor", lambda x: x // 1 + 0.5)
    message = f"Floor, run by {line_of(step, 'wrong')}, is the first op.* by up to 0.5"
    with pytest.raises(VerificationError, match=message), tfr_expand.op_expansion(verify=True):
        step()
    assert v.numpy()[0] == 1.0


def test_verify_runs_the_python_behind_remembered_calls(monkeypatch):
    generated = tf.raw_ops.Square.__wrapped__.__globals__
    with on_xla(verify=True):
        for _ in range(3):
            tf.norm(X).numpy()
        monkeypatch.setitem(generated, "sqrt", lambda x, name=None: x * 0.5)
        with pytest.raises(VerificationError, match=r"remembered call at .*test_report\.py"):
            tf.norm(X)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (lambda x: tf.math.top_k(x, 2, sorted=False).values, "TopKV2 cannot be lowered"),
        (lambda x: tf.unique(x)[0], "Unique is left to TensorFlow"),
    ],
)
def test_strict_raises_on_a_fallback_unless_it_is_skipped(op, message):
    with pytest.raises(StrictError, match=message), on_xla(strict=True):
        op(X * 2.0).numpy()
    with on_xla(strict=True, skip=["TopK", "Unique"]):
        op(X * 2.0 + tf.random.normal([14])).numpy()


@pytest.mark.parametrize("mode", ["auto", "always"])
def test_max_compiles_raises_at_one_too_many(mode):
    api._trace_for.cache_clear()
    sizes = []
    with pytest.raises(StrictError, match="max_compiles=2"):  # noqa: SIM117
        with tfr_expand.op_expansion(compile=mode, max_compiles=2):
            for size in [30] * 4 + [31] * 4 + [32] * 4:
                sizes.append(size)
                (tf.ones([size]) * 2.0).numpy()
    assert sizes[-1] == 32


def test_regions_and_compiles_appear_in_the_profilers_trace(tmp_path):
    with tf.profiler.experimental.Profile(str(tmp_path)), on_xla():
        (tf.acosh(X + 2.0) * X).numpy()
    [profile] = tmp_path.rglob("*.xplane.pb")
    assert profile.read_bytes().count(b"tfr_expand region") >= 2
    assert b"compile tfr_expand region" in profile.read_bytes()


def test_run_behaves_as_python_does(tmp_path):
    (tmp_path / "script.py").write_text(
        "import sys, tensorflow as tf\n"
        "print(__name__, sys.argv[1:], float(tf.ones([]) * 2.0))\n"
        "raise SystemExit(7)\n"
    )
    command = "-m", "tfr_expand", "run", "--report", "-m", "script", "--report", "x"
    done = run_python(*command, cwd=tmp_path, check=False, TFR_EXPAND_COMPILE="always")
    assert (done.returncode, done.stdout) == (7, "__main__ ['--report', 'x'] 2.0\n")
    assert "100% of ops ran on XLA" in done.stderr


def test_doctor_shows_the_installation_and_tests_it(capsys):
    assert cli.main(["doctor"]) == 0
    shown = capsys.readouterr().out
    assert all(
        part in shown for part in (tf.__version__, "cpu:0", "decomposition_library", "passed")
    )


def test_the_page_of_ops_and_the_coverage_come_from_the_registry():
    def ops(*arguments):  # in a fresh process, where no test has registered a decomposition
        return run_python("-m", "tfr_expand", "ops", *arguments).stdout

    assert ops("--markdown") == (ROOT / "docs/ops.md").read_text()
    covered, _, total = ops("--coverage", ROOT / "tests/ops/common_ops.tsv").split()[:3]
    assert int(covered) >= 350 and total == "378"
