"""What the report and the profiler show of a program."""

import collections
import itertools
import json
import os
import re
import runpy
import sys
import time

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfr_expand
from eager_hooks.api import graphs_for_all_sizes, pace
from eager_hooks.base import tf_private, tuning
from eager_hooks.ir.graphs import Graph
from eager_hooks.ir.interpreter import interpret
from eager_hooks.runtime import on_tensorflow
from tests.planted.scripts import SCRIPTS
from tests.support import counting, fresh, on_xla
from tests.tfr_expand.lines import line_of
from tfr_expand.compiler.programs import Program
from tfr_expand.compiler.scheduler import scheduler

X = tf.linspace(0.1, 1.0, 14)
TICK = 20e-6


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Time passes only in `sleep`, and by a tick at each reading, so every figure is repeatable.

    A reading runs no Python, which would keep the call around it from being remembered.
    """
    ticks = itertools.count(1.0, TICK)

    def sleep(seconds):
        collections.deque(itertools.islice(ticks, round(seconds / TICK)), maxlen=0)

    monkeypatch.setattr(time, "perf_counter", ticks.__next__)
    monkeypatch.setattr(time, "sleep", sleep)
    monkeypatch.setattr(pace, "slowness", lambda: 1.0)
    monkeypatch.setattr(tuning, "BEARABLE_SHARE", 0)
    tfr_expand.reset_counters()


def report_of(program, *arguments, **options):
    with fresh(**{"compile": "never", **options}):
        tfr_expand.reset_counters()
        program(*arguments)
    return tfr_expand.report()


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("too_short", 2),
        ("reads_in_an_inner_loop", 20),
        ("waits_for_checks", 30),
        ("slow_dataset", 20),
        ("slow_python", 20),
        ("debugging_left_on", 10),
        ("changing_shapes", 40),
    ],
)
def test_the_first_finding_is_the_planted_cause_at_its_line(name, steps):
    script = SCRIPTS[name]
    report = report_of(script.run, steps)
    first = report.findings[0]
    assert script.problem in first.problem and first.remedy
    assert first.line == line_of(script.run, "planted")
    assert 0 < first.seconds <= report.verdict.seconds
    assert first.line.rpartition("/")[2] in str(report).split("Findings")[1]
    if name not in ("too_short", "slow_dataset", "debugging_left_on"):  # this clock cannot tell
        remedied = report_of(script.run, steps, True)
        assert remedied.verdict.seconds < report.verdict.seconds


def test_a_script_with_nothing_to_change_has_gained_and_gets_no_finding():
    report = report_of(SCRIPTS["nothing_to_change"].run, 100)
    assert report.findings == [] and report.verdict.speed_up > 2
    assert str(report).startswith("tfr_expand saved about") and "No findings" in str(report)


def test_a_run_too_short_is_told_what_it_has_lost():
    report = report_of(SCRIPTS["too_short"].run, 2)
    assert report.verdict.saved_seconds < 0 and str(report).startswith("tfr_expand lost about")


@pytest.mark.parametrize(
    ("name", "part"), [("slow_python", "python"), ("slow_dataset", "host_ops")]
)
def test_time_that_is_the_programs_own_is_neither_ours_nor_to_be_gained(name, part):
    verdict = json.loads(report_of(SCRIPTS[name].run, 30).to_json())["verdict"]
    assert verdict["spent"][part] == pytest.approx(30 * 0.02, rel=0.15)
    assert sum(verdict["spent"].values()) == pytest.approx(verdict["seconds"])
    assert verdict["seconds_to_gain"] < verdict["seconds"] - verdict["spent"][part]
    assert verdict["eager_seconds"] > verdict["spent"][part]


def test_time_outside_blocks_is_no_part_of_the_run():
    tfr_expand.reset_counters()
    assert "has not been on" in str(tfr_expand.report())
    for _ in range(2):
        with tfr_expand.op_expansion(), tfr_expand.op_expansion():
            time.sleep(1)
        time.sleep(10)
    assert tfr_expand.report().verdict.seconds == pytest.approx(2, abs=0.01)


def test_a_remembered_call_saves_the_python_calls_that_eager_makes():
    def calls_in_tensorflow():
        files = []
        sys.setprofile(lambda frame, event, _: event == "call" and files.append(frame.f_code))
        try:
            tf.nn.l2_normalize(X)
        finally:
            sys.setprofile(None)
        return sum(code.co_filename.startswith(os.path.dirname(tf.__file__)) for code in files)

    calls_in_tensorflow()
    in_eager = calls_in_tensorflow()
    with tfr_expand.op_expansion():
        for _ in range(5):
            with counting() as grown:
                tf.nn.l2_normalize(X).numpy()
    assert grown.calls_saved == pytest.approx(in_eager, rel=0.3)


def test_findings_are_ranked_by_seconds_and_a_cheap_one_is_left_out():
    def steps(pause):
        position = tf.Variable(X)
        for _ in range(20):
            x = position.read_value()
            for _ in range(30):
                x = tf.sin(x)
                x.numpy()
            position.assign(x)
            time.sleep(pause)
            tfr_expand.sync()

    def causes(pause):
        return [each.problem.split()[0] for each in report_of(steps, pause).findings]

    assert causes(0.0) == ["A"]
    assert causes(0.03) == ["Python", "A"]
    assert causes(1.0) == ["Python"]


def test_a_loop_that_reads_once_a_step_is_not_told_to_read_less():
    def steps():
        for _ in range(200):
            x = X
            for _ in range(15):
                x = tf.sin(x)
            x.numpy()

    assert report_of(steps).findings == []


def test_setting_and_updating_variables_of_many_shapes_is_no_reason_to_pad():
    def steps():
        variables = [tf.Variable(np.ones([size], "float32")) for size in range(100, 150)]
        for variable in variables:
            float(tf.reduce_sum(variable.assign(np.zeros(variable.shape, "float32")) * 0.5))

    assert [each for each in report_of(steps).findings if "shapes" in each.problem] == []


def test_a_graph_for_all_sizes_is_listed_and_is_no_reason_to_pad():
    report = report_of(SCRIPTS["sizes_that_one_graph_serves"].run, 100)
    first = report.regions[0]
    assert first.state == "graph, for all sizes" and first.graph_runs > 80 and first.bytes > 0
    assert first.line.startswith(SCRIPTS["too_short"].run.__code__.co_filename)
    assert report.findings == [] and report.verdict.speed_up > 2


@pytest.mark.parametrize("is_forgotten", [False, True])
def test_eager_would_have_run_the_kernels_of_a_graph_for_all_sizes(large_ops, is_forgotten):
    def steps():
        for size in range(2, 62):
            tf.sin(tf.cos(np.ones([size, 2]))).numpy()

    report = report_of(steps)
    assert report.verdict.spent.graphs > 4
    if is_forgotten:
        graphs_for_all_sizes.clear()
    assert tfr_expand.report().verdict.speed_up == pytest.approx(1, abs=0.1)


def test_shapes_are_summed_up_as_ranges():
    first = report_of(SCRIPTS["changing_shapes"].run, 40).findings[0]
    assert re.search(r"Args, which has met \d+ new shapes here: \[4\d to 79, 3\]\.$", first.problem)


def test_padding_is_not_advised_where_its_arithmetic_would_cost_more(monkeypatch):
    def slowly(*args):
        time.sleep(0.01)
        interpret(*args)

    monkeypatch.setattr(on_tensorflow, "interpret", slowly)
    monkeypatch.setattr(tuning, "LEAST_SHARE", 0)
    first = report_of(SCRIPTS["changing_shapes"].run, 40).findings[0]
    assert "new shapes" in first.problem and first.remedy is None


def test_backing_off_is_charged_to_its_reason(monkeypatch):
    def steps():
        for _ in range(400):
            float(tf.reduce_sum(X))  # read

    monkeypatch.setattr(tuning, "FIRST_LOSS_US", 3000)
    [finding] = [each for each in report_of(steps).findings if "backed off" in each.problem]
    assert "is read here" in finding.problem and finding.line == line_of(steps, "read")


def test_a_finding_inside_a_library_gives_the_line_that_called_it(tmp_path):
    library = tmp_path / "site-packages/library.py"
    library.parent.mkdir()
    library.write_text(
        "import tensorflow as tf\n"
        "def norm(x): return float(tf.reduce_sum(x))\n"
        + "".join(f"def level{n + 1}(x): return level{n}(x)\n" for n in range(6))
        + "level0 = norm\n"
    )
    deep = runpy.run_path(str(library))["level6"]

    def steps():
        for _ in range(200):
            deep(X)  # call

    report = report_of(steps)
    first = report.findings[0]
    assert (first.line, first.inside) == (line_of(steps, "call"), f"{library}:2")
    assert "inside library.py:2" in str(report)


def train_with_keras(problem):
    """Its first step builds the model, and each epoch a dataset."""
    embed, optimizer = keras.layers.Embedding(9, 5), keras.optimizers.Adam()
    model = keras.Sequential([keras.layers.Dense(31 + n) for n in range(5)])
    for epoch in range(5):
        for step in tf.data.Dataset.range(8).batch(1).prefetch(1):
            length = 3 + (8 * epoch + int(step[0])) * (problem == "shape")
            with tf.GradientTape() as tape:
                x = embed(np.ones([2, length], int))  # shape
                x = model(tf.reduce_mean(x, 1))
                for _ in range(3):
                    x = tf.tanh(x)
                    if problem == "numpy":
                        np.linalg.norm(x)  # numpy
            variables = embed.trainable_variables + model.trainable_variables
            optimizer.apply(tape.gradient(x, variables), variables)


def test_a_read_inside_a_library_is_found_at_the_line_that_called_it():
    assert report_of(train_with_keras, "numpy").findings[0].line == line_of(
        train_with_keras, "numpy"
    )


def test_a_changing_shape_is_found_where_it_comes_in_and_not_where_it_ends_up(monkeypatch):
    monkeypatch.setattr(tuning, "MAX_VARIANTS", 0)  # every call keeps its sizes
    first = report_of(train_with_keras, "shape").findings[0]
    assert first.line == line_of(train_with_keras, "shape") and "Pad" in first.remedy


def test_building_a_model_and_its_datasets_is_no_finding_and_every_region_has_a_line():
    report = report_of(train_with_keras, None)
    assert {"AssignVariableOp", "PrefetchDataset"} <= {row.op for row in report.host_ops}
    assert [each.problem for each in report.findings if "too short" not in each.problem] == []
    assert report.regions and all(row.line.startswith(__file__) for row in report.regions)


@pytest.fixture
def large_ops(monkeypatch):
    """A run takes a tenth of a second, on kernels or as a graph."""
    run = Graph._function

    def function(graph, region):
        kernel = run(graph, region)
        return lambda inputs: time.sleep(0.1) or kernel(inputs)

    monkeypatch.setattr(Graph, "_function", function)
    monkeypatch.setattr(
        on_tensorflow, "interpret", lambda *args: time.sleep(0.1) or interpret(*args)
    )


def large_steps():
    x = X
    for _ in range(40):
        x = tf.asinh(tf.math.erf(x) * X)
        tfr_expand.sync()


def test_a_region_that_ends_the_run_waiting_for_its_compile_is_a_finding(
    large_ops, monkeypatch, tmp_path
):
    monkeypatch.setattr(scheduler, "start", lambda bid: None)
    first = report_of(large_steps, compile="auto", cache_dir=tmp_path).findings[0]
    assert "waiting for its compile" in first.problem and "wait_for_compiles" in first.remedy


def test_a_poor_gain_is_explained_though_there_is_no_remedy(large_ops):
    report = report_of(large_steps)
    [finding] = report.findings
    assert "large ops" in finding.problem and finding.remedy is None
    assert report.verdict.speed_up == pytest.approx(1, abs=0.1)


def test_compiles_that_have_not_paid_are_a_finding(monkeypatch):
    build = Program._builder
    monkeypatch.setattr(Program, "_builder", lambda program: time.sleep(3) or build(program))
    report = report_of(lambda: (X * X).numpy(), compile="always")
    assert "Compiling has not paid" in report.findings[0].problem
    assert report.verdict.spent.compiles == pytest.approx(3, abs=0.1)
    assert report.verdict.saved_seconds == pytest.approx(-3, abs=0.1)


def test_strings_and_shared_variables_get_advice_of_their_own():
    def steps():
        counter = tf.Variable(0.0)
        dataset = tf.data.Dataset.range(3).map(lambda _: counter + 1)
        for _ in range(40):
            tf.strings.as_string(tf.sin(X))
            counter.assign_add(1.0)
        del dataset

    remedies = {each.problem.split()[0]: each.remedy for each in report_of(steps).findings}
    assert "strings" in remedies["AsString"] and "its value" in remedies["AssignAddVariableOp"]


def test_ops_in_a_pause_count_as_kernels_and_not_as_python(monkeypatch):
    def steps():
        for _ in range(400):
            float(tf.reduce_sum(X))

    execute = tf_private.fast_path_execute
    monkeypatch.setattr(tf_private, "fast_path_execute", lambda *x: time.sleep(0.01) or execute(*x))
    monkeypatch.setattr(tuning, "FIRST_LOSS_US", 3000)
    spent = report_of(steps).verdict.spent
    assert spent.kernels > 3 and spent.python < 0.1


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


def test_regions_and_compiles_appear_in_the_profilers_trace(tmp_path):
    with tf.profiler.experimental.Profile(str(tmp_path)), on_xla():
        (tf.acosh(X + 2.0) * X).numpy()
    [profile] = tmp_path.rglob("*.xplane.pb")
    assert profile.read_bytes().count(b"tfr_expand region") >= 2
    assert b"compile tfr_expand region" in profile.read_bytes()
