"""What the report and the profiler show of a program."""

import json

import pytest
import tensorflow as tf

import tfr_expand
from tests.support import on_xla
from tests.tfr_expand.lines import line_of

X = tf.linspace(0.1, 1.0, 14)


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


def test_regions_and_compiles_appear_in_the_profilers_trace(tmp_path):
    with tf.profiler.experimental.Profile(str(tmp_path)), on_xla():
        (tf.acosh(X + 2.0) * X).numpy()
    [profile] = tmp_path.rglob("*.xplane.pb")
    assert profile.read_bytes().count(b"tfr_expand region") >= 2
    assert b"compile tfr_expand region" in profile.read_bytes()
