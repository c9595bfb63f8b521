"""The extension, in a real IPython kernel that is reached over Unix sockets."""

import re
import sys
import tempfile
from typing import NamedTuple

import pytest
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec

from tests.support import ROOT

SETUP = """
import time
import tensorflow as tf
import tfr_expand

x = tf.linspace(0.1, 1.0, 8)
count = tf.Variable(0.0)

def step(scale=1.0):
    count.assign_add(1.0)
    return tf.debugging.check_numerics(tf.math.log(x * scale), "diverged")

def pending():
    counters = tfr_expand.counters()
    return counters["nodes"] - counters["ops_on_tf"] - counters["ops_on_xla"]

for _ in range(4):
    (tf.sin(x) * x).numpy()
    step().numpy()
"""


class Cell(NamedTuple):
    reply: dict
    text: str
    #: What it has displayed, by type.
    data: dict


@pytest.fixture(scope="module")
def run():
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", folder)
        manager = KernelManager(transport="ipc", ip=f"{folder}/k", connection_file=f"{folder}/c")
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        manager._kernel_spec = KernelSpec(argv=argv, language="python")
        manager.start_kernel(cwd=str(ROOT))
        client = manager.client()
        try:
            client.start_channels()
            client.wait_for_ready(120)

            def run(code, status="ok"):
                text, data = [], {}

                def collect(message):
                    content = message["content"]
                    text.extend([content.get("text", ""), *content.get("traceback", [])])
                    data.update(content.get("data", {}))

                reply = client.execute_interactive(
                    code, output_hook=collect, stop_on_error=False, timeout=120
                )["content"]
                assert reply["status"] == status, "".join(text)
                return Cell(reply, re.sub(r"\x1b\[[\d;]*m", "", "".join(text)), data)

            run("%load_ext tfr_expand")
            run(SETUP)
            yield run
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)


def test_a_cells_work_ends_with_the_cell(run):
    assert run("tfr_expand.reset_counters()\ny = tf.sin(x) * x\nprint(pending())").text == "2\n"
    assert run("print(pending())").text == "0\n"


def test_a_deferred_error_fails_the_cell_that_ran_its_op(run):
    run("tfr_expand.enable(errors='deferred')\nfor _ in range(4): step().numpy()")
    try:
        cell = run("y = step(-1.0)\nprint('Python went on')", "error")
        assert "Python went on" in cell.text and cell.reply["ename"] == "InvalidArgumentError"
        assert "diverged" in cell.text and "eager_hooks" not in cell.text
        run("step().numpy()")
    finally:
        run("tfr_expand.enable()")


@pytest.mark.parametrize(
    "code",
    ["%time tf.sin(x) * x", "%time y = tf.sin(x) * x", "%%time\ny = tf.sin(x)\ny * x"],
)
def test_time_reads_its_clock_after_the_work(run, code):
    """Here the clock that it reads is the count of ops that have run."""
    run(
        "from unittest import mock\n"
        "def clock(): return float(tfr_expand.counters()['ops_on_tf']), 0.0\n"
        "for module in 'IPython.utils.timing', 'IPython.core.magics.execution':\n"
        "    mock.patch(f'{module}.clock2', clock, create=True).start()"
    )
    try:
        cell = run(code)
    finally:
        run("mock.patch.stopall()")
    assert "user 2 s" in cell.text
    assert ("tf.Tensor" in cell.data.get("text/plain", "")) == (not code.startswith("%time y"))


def test_timeit_computes_each_result_though_no_one_keeps_it(run):
    run("tfr_expand.reset_counters()\n%timeit -n 20 -r 1 tf.sin(x) * x")
    assert run("print(tfr_expand.counters()['cuts'])").text == "20\n"


def test_the_cell_magic_shows_the_report_of_its_cell_alone(run):
    cell = run("%%tfr_report\nfor _ in range(7):\n    z = (tf.sin(x) * x).numpy()")
    assert "plain eager would take" in cell.data["text/html"]
    assert "nodes 14," in cell.data["text/plain"]
    assert run("print(z.shape)").text == "(8,)\n"


def test_an_error_under_the_cell_magic_is_shown_once_and_fails_the_cell(run):
    cell = run("%%tfr_report\nstep(-1.0)", "error")
    assert cell.text.count("Traceback") == 1 and cell.reply["ename"] == "InvalidArgumentError"


def test_the_time_between_cells_is_no_part_of_the_run(run):
    run(
        "from eager_hooks.base.times import times\n"
        "between = []\n"
        "def look(result): between.append(times.elapsed() == times.elapsed())\n"
        "get_ipython().events.register('post_run_cell', look)"
    )
    cell = run("get_ipython().events.unregister('post_run_cell', look)\nprint(between)")
    assert cell.text == "[True]\n"
    assert (
        run("a = times.elapsed(); time.sleep(0.001); print(times.elapsed() > a)").text == "True\n"
    )


@pytest.mark.parametrize("code", ["step(-1.0)", "x + tf.ones([3])", "%time step(-1.0)"])
def test_a_traceback_has_the_users_frames_and_none_of_ours(run, code):
    text = run(code, "error").text
    assert code.removeprefix("%time ") in text and "InvalidArgumentError" in text
    assert "eager_hooks/" not in text and "tfr_expand/notebook" not in text


def test_a_syntax_error_is_shown_as_usual(run):
    assert "SyntaxError" in run("x = = 1", "error").text


def test_it_can_be_unloaded_and_loaded_again(run):
    state = "print(type(x + x).__name__, bool(get_ipython().find_cell_magic('tfr_report')))"
    run("%unload_ext tfr_expand")
    assert run(state).text == "EagerTensor False\n"
    run("%load_ext tfr_expand")
    assert run(state).text == "LazyTensor True\n"
