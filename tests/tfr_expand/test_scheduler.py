"""When a compile starts, who wins its race, and what is remembered of that."""

import math
import time

import pytest
import tensorflow as tf

import tfr_expand
from eager_hooks.base import tuning
from eager_hooks.runtime import scopes
from tests.support import assert_close, counting, fresh
from tfr_expand.compiler import costs, executables, programs
from tfr_expand.compiler.scheduler import Scheduler
from tfr_expand.compiler.worker import worker

X = tf.random.stateless_normal([64, 64], [1, 2])


def step():
    return float(tf.reduce_sum(tf.tanh(X) * X + 3.0))


@pytest.fixture
def graphs_take(monkeypatch):
    """Sets the time that each run on TensorFlow is said to take."""
    ran = programs.Program._ran

    def take(seconds):
        monkeypatch.setattr(
            programs.Program, "_ran", lambda self, _, **how: ran(self, seconds, **how)
        )

    return take


def runs_until_compiled(step, limit):
    with fresh():
        for run in range(limit):
            with counting() as grown:
                step()
            worker.wait()  # only for what has started
            if grown.ops_on_xla:
                return run
    return math.inf


def test_a_compile_starts_early_for_a_slow_graph_and_never_for_tiny_ops(graphs_take):
    runs = []
    for seconds in (0.1, 0.002, 100e-6):
        graphs_take(seconds)
        runs.append(runs_until_compiled(step, 400))
    assert runs[0] < 10 < runs[1] < 400 and runs[2] == math.inf


def test_the_time_of_matrix_products_is_no_reason_to_compile(graphs_take, monkeypatch):
    monkeypatch.setattr(tuning, "FLOPS_PER_CORE", 1e4)
    graphs_take(0.1)
    assert runs_until_compiled(lambda: (X @ X).numpy(), 50) == math.inf


def test_a_second_set_of_options_is_tried_later_unless_the_program_is_waiting(graphs_take):
    big = tf.tile(X, [6, 6])

    def compiles(*waits):
        with fresh():
            for wait in waits:
                with counting() as grown:
                    for _ in range(5):
                        tf.tanh(big @ big).numpy()
                    wait()
                yield grown.compiles

    graphs_take(1.0)
    assert list(compiles(worker.wait, tfr_expand.wait_for_compiles)) == [1, 2]
    graphs_take(0.0)
    assert list(compiles(tfr_expand.wait_for_compiles)) == [2]


@pytest.mark.parametrize(
    ("a", "b", "transposed", "flops"),
    [
        ([3, 41], [41, 7], False, 2 * 3 * 41 * 7),
        ([41, 3], [41, 7], True, 2 * 3 * 41 * 7),
        ([9, 1, 3, 41], [5, 41, 7], False, 45 * 2 * 3 * 41 * 7),
        ([0, 41], [41, 7], False, 0),
    ],
)
def test_the_arithmetic_of_products_is_counted(a, b, transposed, flops):
    a, b = tf.ones(a), tf.ones(b)
    with fresh(compile="never"):
        for _ in range(2):
            tf.tanh(tf.matmul(a, b, transpose_a=transposed)).numpy()
        [program] = scopes.current_trie().backend._programs.values()
    assert costs.flops(program.region) == pytest.approx(flops)


def test_small_bids_share_the_price_of_the_import():
    scheduler, ran = Scheduler(), []
    first, second = (scheduler.bid(lambda: ran.append(1), 1.0) for _ in range(2))
    each = (1.0 + 0.6 * tuning.IMPORT_SECONDS) / tuning.HORIZON
    scheduler.credit(first, each)
    worker.wait()
    assert not ran
    scheduler.credit(second, each)
    worker.wait()
    assert ran == [1]


def test_a_reset_drops_the_bids_and_the_recompile_groups():
    def hot_members():
        return sum(scheduler.is_hot("group", member, runs=2) for member in range(1, 9))

    scheduler, ran = Scheduler(), []
    bid = scheduler.bid(lambda: ran.append(1), 1.0)
    assert (hot_members(), hot_members()) == (3, 0)
    scheduler.reset()
    scheduler.credit(bid, 60.0)
    scheduler.wait()
    assert (hot_members(), ran) == (3, [])


@pytest.mark.parametrize("wins", [True, False])
def test_a_later_process_follows_the_outcome_of_the_race_at_once(wins, tmp_path, graphs_take):
    def process(wait):
        with counting() as grown, fresh(cache_dir=tmp_path):
            for _ in range(15):
                step()
                wait()
        return grown

    graphs_take(1.0 if wins else -1.0)
    first = process(tfr_expand.wait_for_compiles)
    graphs_take(0.0)  # by this, no compile would ever pay
    later = process(worker.wait if wins else tfr_expand.wait_for_compiles)
    assert (first.compiles, first.executions) == (1, 12 if wins else tuning.RUNS_TO_LOSE)
    assert (later.compiles, later.disk_hits, later.executions) == (
        (0, 1, 13) if wins else (0, 0, 0)
    )


EVALUATIONS = ["after", "before", "after, then a read", "instead of a read"]


@pytest.mark.parametrize("first", [0, 19])
@pytest.mark.parametrize("where", EVALUATIONS)
def test_an_evaluation_now_and_then_makes_no_second_copy_of_the_step(where, first):
    w, total, held_out = tf.Variable(X * 0.1), tf.Variable(0.0), X[:8] * 1.0

    def evaluate(is_due):
        if is_due:
            total.assign_add(tf.reduce_mean(tf.tanh(held_out @ w)))

    with fresh(compile="never"):
        for number in range(130):
            is_due = number % 20 == first
            evaluate(is_due and where == "before")
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.tanh(X @ w) ** 2)
            w.assign_sub(0.1 * tape.gradient(loss, w))
            evaluate(is_due and where != "before")
            if where == "instead of a read" or (is_due and "read" in where):
                float(total if is_due else loss)
        used = [p for p in scopes.current_trie().backend._programs.values() if p.graph_runs]
    [training] = [p for p in used if any(op.name == "TanhGrad" for op in p.region.ops())]
    assert training.graph_runs > 120


def mixed_step(v, middle):
    v.assign_add(tf.ones([64, 64]))
    y = tf.tanh(middle(tf.sin(v) * 0.5))
    return tf.reduce_sum(tf.gather(y, tf.cast(v[0, :9], tf.int32)))


@pytest.mark.parametrize(
    "middle",
    [tf.math.special.bessel_j0, lambda x: tf.math.top_k(x * 0.0, 64, sorted=False).values],
    ids=["no lowering", "refused"],
)
def test_the_stretches_around_an_op_with_no_lowering_go_to_xla_all_or_nothing(middle, graphs_take):
    def program():
        v, seen = tf.Variable(tf.zeros([64, 64])), []
        with pytest.raises(tf.errors.InvalidArgumentError, match="= 64 is not in"):
            for number in range(70):
                with counting() as grown:
                    seen.append(float(mixed_step(v, middle)))
                last = grown
                if number == 5:
                    tfr_expand.wait_for_compiles()
        return seen, v.numpy(), last

    graphs_take(1.0)
    *want, _ = program()
    with fresh(errors="deferred"):
        *got, hot = program()
    assert_close(got, want)
    assert (hot.cuts, hot.ops_in_graphs, hot.ops_on_tf) == (1, 1, 1) and hot.ops_on_xla > 8


def test_an_op_that_is_slow_on_xla_is_found_and_runs_in_a_graph(graphs_take, monkeypatch):
    call = executables.Executable.__call__

    def slow_at_erf(executable, ok, inputs):
        time.sleep(0.3 * ("erf" in executable.loaded.hlo_modules()[0].to_string().lower()))
        return call(executable, ok, inputs)

    def step():
        return float(tf.reduce_sum(tf.math.erf(tf.tanh(X) * X) + 3.0))

    monkeypatch.setattr(executables.Executable, "__call__", slow_at_erf)
    graphs_take(0.1)
    with fresh():
        for _ in range(20):
            with counting() as hot:
                got = step()
            tfr_expand.wait_for_compiles()
    assert (hot.ops_on_xla, hot.ops_in_graphs) == (4, 1) and got == pytest.approx(step(), 1e-5)


def test_a_region_whose_runs_keep_being_thrown_away_goes_back_to_its_graph(graphs_take):
    graphs_take(1.0)
    with fresh():
        for _ in range(15):
            with counting() as hot:
                tf.cast(X * 1e30, tf.int32).numpy()
            tfr_expand.wait_for_compiles()
    assert (hot.executions, hot.ops_in_graphs) == (0, 2)


def test_switching_tensor_float_32_compiles_again():
    with counting() as grown, fresh(compile="always"):
        try:
            for is_on in (True, False, True):
                tf.config.experimental.enable_tensor_float_32_execution(is_on)
                (X @ X).numpy()
        finally:
            tf.config.experimental.enable_tensor_float_32_execution(True)
    assert (grown.compiles, grown.executions) == (2, 3)
