"""Threads, generators, tasks and processes that share tensors and variables."""

import asyncio
import gc
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

import tfr_expand
from eager_hooks.base.atomic import lock
from eager_hooks.ir.graphs import Graph
from eager_hooks.ir.specs import OpSpec
from eager_hooks.memo.recordings import Recording
from eager_hooks.runtime.threads import Thread
from tests.support import (
    ROOT,
    assert_close,
    computed,
    counting,
    fresh,
    in_graphs,
    on_xla,
    run_code,
    run_python,
)


def is_caught():
    with counting() as grown:
        tf.constant([1.0]) + 1.0
    return grown.nodes == 1


def in_a_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_a_block_applies_to_its_own_thread_only():
    with tfr_expand.op_expansion():
        assert is_caught() and not in_a_thread(is_caught)


def test_enable_applies_to_old_and_new_threads_until_disable():
    with ThreadPoolExecutor(1) as old:
        assert not old.submit(is_caught).result()
        tfr_expand.enable()
        try:
            assert is_caught() and old.submit(is_caught).result() and in_a_thread(is_caught)
            with tfr_expand.paused():
                assert not is_caught()
        finally:
            tfr_expand.disable()
        assert not (is_caught() or old.submit(is_caught).result() or in_a_thread(is_caught))


def test_a_thread_that_ends_leaves_no_update_behind():
    v = tf.Variable([1.0])
    tfr_expand.enable(compile="always")
    try:
        with counting() as grown:
            thread = threading.Thread(target=lambda: v.assign(v * 3.0))
            thread.start()
            thread.join()
    finally:
        tfr_expand.disable()
    assert v.numpy() == [3.0] and grown.ops_on_xla


@pytest.mark.parametrize(
    "modes",
    [("always", "always", "always"), ("always", "auto", None), ("always", "never", "never")],
)
def test_threads_that_share_a_variable_lose_no_update(modes):
    total, one = tf.Variable(tf.zeros([64])), tf.ones([64])

    def work(mode):
        with tfr_expand.op_expansion(compile=mode) if mode else tfr_expand.paused():
            for _ in range(200):
                total.assign_add(one * 1.0)

    with counting() as grown, ThreadPoolExecutor(3) as pool:
        list(pool.map(work, modes))
    assert grown.ops_on_xla and total.numpy().tolist() == [600.0] * 64


def test_a_pending_read_is_not_overtaken_by_another_threads_write():
    v = tf.Variable([1.0])
    with on_xla():
        old = v * 1.0
        in_a_thread(tfr_expand.op_expansion(compile="always")(lambda: v.assign(v + 5.0) and None))
        assert_close([old, v * 1.0], [np.float32([1]), np.float32([6])])


@pytest.fixture
def helper():
    """Runs a function on a second thread, which has expansion on and lives on in between."""
    with ThreadPoolExecutor(1) as pool:
        tfr_expand.enable(compile="never")
        try:
            yield lambda function: pool.submit(function).result()
        finally:
            tfr_expand.disable()


def long_ways(monkeypatch):
    """A list that gets each template that this thread adds under the lock."""
    added, stock, me = [], Thread.add, threading.current_thread()

    def add(thread, template, *args, **kwargs):
        if threading.current_thread() is me:
            added.append(template)
        return stock(thread, template, *args, **kwargs)

    monkeypatch.setattr(Thread, "add", add)
    return added


def test_a_loader_thread_leaves_known_calls_without_the_lock(helper, monkeypatch):
    ones, w = tf.ones([40]), tf.Variable(tf.zeros([40]))

    def step():
        batch = helper(lambda: ones * 2.0)
        total = w + ones
        total += batch  # a known call, whose operand is still pending in the loader's region
        for _ in range(20):
            total = total + ones
        w.assign(total)
        return total.numpy()[0]

    helper(lambda: [(ones * 2.0).numpy() for _ in range(3)])  # or its ops would run at once
    totals = [step() for _ in range(10)]
    added = long_ways(monkeypatch)
    with counting() as grown:
        totals.append(step())
    assert totals == [23.0 * n for n in range(1, 12)]
    assert len(added) <= 3 and grown.ops_in_graphs > 20


def test_threads_whose_calls_are_known_take_turns_on_a_variable(helper):
    ones, v = tf.ones([40]), tf.Variable(tf.zeros([40]))

    def begin():
        return ones + ones

    def write():
        v.assign_add(ones)

    def read():
        return v + ones

    with counting() as grown:
        for turn in range(12):
            begin(), helper(begin)  # with no variable yet, either may go on without the lock
            before = read()
            helper(write)
            between = read()
            theirs = helper(read)
            begin(), write()
            found = [x.numpy()[0] - 2 * turn for x in (before, between, theirs, helper(read))]
            assert found == [1.0, 2.0, 2.0, 3.0]
    assert grown.ops_in_graphs


def test_a_remembered_call_does_not_count_the_ops_of_other_threads(helper, monkeypatch):
    ones, stock = tf.ones([40]), Recording.template

    def template(recording, result):
        if threading.current_thread() is threading.main_thread():
            helper(lambda: [ones + ones for _ in range(5)])
        return stock(recording, result)

    monkeypatch.setattr(Recording, "template", template)
    for _ in range(4):
        with counting() as grown:
            tf.tanh(ones).numpy()
    assert grown.nodes == 1 and grown.calls_saved


def test_a_thread_may_be_asked_for_a_tensor_while_it_runs_its_last_region():
    """In a process of its own, since the fault is a deadlock."""
    done = run_code(
        """
        import faulthandler, threading, time, tensorflow as tf, tfr_expand
        from eager_hooks.runtime.on_tensorflow import GraphRun

        def slowly(run, stock=GraphRun.__call__):
            is_ending.set()
            time.sleep(0.2)
            stock(run)

        def work():
            for _ in range(5):
                (ones + ones).numpy()
            GraphRun.__call__ = slowly
            results.append(ones + ones)

        tfr_expand.enable(compile="never")
        ones, results, is_ending = tf.ones([40]), [], threading.Event()
        faulthandler.dump_traceback_later(60, exit=True)
        threading.Thread(target=work).start()
        is_ending.wait()
        print(results[0].numpy()[0])
        """
    )
    assert done.stdout.split() == ["2.0"]


def test_a_tape_survives_another_thread_reading_under_it():
    v = tf.Variable([2.0])
    with on_xla():
        with tf.GradientTape() as tape:
            square = v * v
            assert in_a_thread(square.numpy) == [4.0]
            cube = square * v
        assert (in_a_thread(lambda: tape.gradient(cube, v)) * 1.0).numpy() == [12.0]


@pytest.mark.parametrize(
    ("rounds", "option"),
    [(15, "compile=never")]
    + [
        pytest.param(200, option, marks=pytest.mark.long)
        for option in ("compile=auto", "compile=always", "errors=deferred")
    ],
)
def test_a_crowd_of_threads_gets_eagers_results(rounds, option):
    done = run_python("-m", "tests.eager_hooks.crowd", rounds, option, cwd=ROOT)
    ops_in_graphs, ops_on_xla = map(int, done.stdout.split())
    assert ops_on_xla if option == "compile=always" else ops_in_graphs


def test_generators_may_leave_their_blocks_in_any_order():
    v = tf.Variable(0.0)

    def steps(**options):
        with tfr_expand.op_expansion(**options):
            while True:
                yield v.assign_add(1.0)

    first, second = steps(compile="always"), steps(skip=["Sin"])
    with counting() as grown:
        for generator in (first, second, first, second):
            next(generator)
        first.close()
        assert is_caught()
        in_a_thread(second.close)
    assert not is_caught() and float(v) == 4.0 and grown.ops_on_xla


def test_tasks_may_interleave_and_be_cancelled():
    v = tf.Variable(0.0)

    async def work(steps):
        with tfr_expand.op_expansion(compile="always"):
            for _ in range(steps):
                v.assign_add(1.0)
                await asyncio.sleep(0)

    async def main():
        endless = asyncio.create_task(work(10**9))
        await asyncio.gather(work(5), work(5))
        endless.cancel()

    with counting() as grown:
        asyncio.run(main())
    assert not is_caught() and grown.ops_on_xla == float(v) > 10


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_sees_pending_work_and_needs_none_of_xlas_threads():
    v, fork = tf.Variable([1.0]), multiprocessing.get_context("fork")
    ours, theirs = fork.Pipe()

    def work():
        with counting() as grown:
            values = v.numpy(), (pending * 2.0).numpy()
        theirs.send((*values, grown.executions))

    with on_xla():
        v.assign(v * 3.0)
        pending = computed([2.0]) + 1.0
        child = fork.Process(target=work)
        child.start()
        try:
            assert ours.poll(60) and ours.recv() == ([3.0], [6.0], 0)
        finally:
            child.kill()


def test_a_spawned_worker_expands_too(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import multiprocessing, keras, tensorflow as tf\n"
        "def work(x):\n"
        "    import tfr_expand\n"
        "    return float(x * 2.0), tfr_expand.counters()['ops_on_xla']\n"
        "if __name__ == '__main__':\n"
        "    with multiprocessing.get_context('spawn').Pool(1) as pool:\n"
        "        print(pool.apply(work, [tf.constant(1.0) + 1.0]))\n"
    )
    done = run_python(script, TFR_EXPAND="1", TFR_EXPAND_COMPILE="always")
    assert done.stdout == "(4.0, 1)\n"


def test_no_finalizer_runs_on_a_thread_that_holds_the_lock():
    """That of a prefetching iterator joins a thread, which may be waiting for the lock."""

    class Cycle:
        def __init__(self):
            self.me = self

        def __del__(self):
            held.append(lock._is_owned())
            if len(held) < 10**6 and is_running:
                Cycle()

    held, is_running, thresholds, w = [], True, gc.get_threshold(), tf.Variable(tf.ones([9, 9]))
    gc.collect()
    gc.freeze()
    gc.set_threshold(1, 1, 1)
    try:
        with in_graphs():
            Cycle()
            for _ in range(6):
                with tf.GradientTape() as tape:
                    loss = tf.reduce_mean(tf.tanh(w @ w))
                w.assign_sub(0.01 * tape.gradient(loss, w))
                gc.collect(1)
                Cycle()
    finally:
        is_running = False
        gc.set_threshold(*thresholds)
        gc.unfreeze()
    assert len(held) > 20 and not any(held) and gc.isenabled()


def test_the_collector_stays_off_if_the_program_has_turned_it_off():
    gc.disable()
    try:
        assert fresh()(is_caught)() and not gc.isenabled()
    finally:
        gc.enable()


@pytest.mark.parametrize("tier", ["kernel", "graph"])
def test_one_threads_kernel_or_graph_does_not_hold_up_anothers_ops(tier, monkeypatch):
    theirs, went_on, make = tf.Variable([1.0]), [], Graph._function

    @tfr_expand.op_expansion()
    def other_thread():
        went_on.append(float(theirs.assign_add([1.0])[0]))

    def with_a_pause(run):
        def paused(*arguments):
            if threading.current_thread() is threading.main_thread():
                thread = threading.Thread(target=other_thread)
                thread.start()
                thread.join(30)
                assert not thread.is_alive()
            return run(*arguments)

        return paused

    if tier == "kernel":
        monkeypatch.setattr(OpSpec, "run", with_a_pause(OpSpec.run))
    else:
        monkeypatch.setattr(Graph, "_function", lambda *both: with_a_pause(make(*both)))
    x = tf.ones([9])
    with fresh():
        for _ in range(3):
            tf.cosh(x).numpy()
    assert went_on == ([2.0, 3.0] if tier == "kernel" else [2.0])


def test_threads_whose_first_blocks_begin_together_find_all_set_up_once(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import time\n"
        "import tensorflow as tf\n"
        "from tfr_expand import Composite\n"
        "time.sleep(0.3)\n"
        "Composite('Tanh')(lambda x: x + 1.0)\n"
    )
    done = run_code(
        """
        import threading, time, tensorflow as tf, tfr_expand
        from concurrent.futures import ThreadPoolExecutor
        from eager_hooks.hooks import executor
        installs, install, together = [], executor.install, threading.Barrier(4)
        executor.install = lambda: (installs.append(time.sleep(0.3)), install())

        def work(options):
            together.wait()
            with tfr_expand.op_expansion(**options):
                return float(tf.tanh(tf.constant(2.0)))

        with ThreadPoolExecutor(4) as pool:
            print(*pool.map(work, [{}, {}, {}, {"compile": "never"}]), len(installs))
        """,
        TF_MLIR_TFR_LIB_DIR=str(tmp_path / "slow.py"),
    )
    assert done.stdout == "3.0 3.0 3.0 3.0 1\n"
