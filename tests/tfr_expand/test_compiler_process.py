"""The child that compiles for the CPU, and an exit that does not wait for the worker."""

import os
import pathlib
import signal
import subprocess
import sys
import textwrap
import time

import jax
import numpy as np
import pytest
import tensorflow as tf

from tests.lowering.regions import traced
from tests.support import counting, run_code
from tfr_expand.compiler import compiler_process
from tfr_expand.compiler.devices import Target
from tfr_expand.compiler.partitioned import builder_for
from tfr_expand.compiler.settings import Settings
from tfr_expand.options import Options

X = np.eye(3, dtype=np.float32) * 4
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

PRELUDE = """
import os, signal, sys, threading, time
from tfr_expand.compiler import compiler_process
from tfr_expand.compiler.worker import worker

def child():
    return compiler_process._process._child.process

def compile_something():
    from jaxlib import xla_client
    module = b"func.func @main(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }"
    return compiler_process.compile(module, xla_client.CompileOptions(), None)
"""


def script(code):
    return PRELUDE + textwrap.dedent(code)


def child():
    return compiler_process._process._child.process


def build_and_run(device=None, cache_dir=None):
    """It needs LAPACK, whose targets JAX would have registered in the child."""
    region, target = traced(lambda x: [tf.linalg.cholesky(x)], X), Target(device)
    [executable] = builder_for(
        region, ["here"], Options(cache_dir=cache_dir), target, Settings.current()
    ).build()
    ok, x = jax.device_put((True, X), target.device)
    return executable(ok, [x])[1]


def eventually(condition):
    for _ in range(6000):
        if condition():
            return True
        time.sleep(0.01)
    return False


@pytest.mark.parametrize("index", [0, 2])
def test_a_background_compile_is_made_by_a_child_of_lower_priority(index):
    compiler_process.kill()
    with counting() as grown:
        result = build_and_run(f"cpu:{index}")
    np.testing.assert_array_equal(result, X / 2)
    assert (grown.compiles, result.device) == (1, jax.devices()[index])
    assert os.getpriority(os.PRIO_PROCESS, child().pid) > os.getpriority(os.PRIO_PROCESS, 0)
    assert os.getpgid(child().pid) != os.getpgid(0), "Ctrl-C would reach it"


def test_a_child_that_dies_fails_one_compile_and_says_how(monkeypatch):
    ask = compiler_process._Child.ask

    def abort_and_ask(self, request):
        self.process.send_signal(signal.SIGABRT)
        return ask(self, request)

    with monkeypatch.context() as patch:
        patch.setattr(compiler_process._Child, "ask", abort_and_ask)
        with pytest.raises(compiler_process.CompileError, match="ended with signal 6, Abort"):
            build_and_run()
    np.testing.assert_array_equal(build_and_run(), X / 2)


def test_an_error_of_xla_comes_back_and_leaves_the_child_alive():
    compiler_process.start()
    before, options = child(), jax.extend.backend.get_compile_options(1, 1)
    with pytest.raises(compiler_process.CompileError, match="nonsense"):
        compiler_process.compile(b"nonsense", options, None)
    assert child() is before and before.poll() is None


def test_a_frozen_application_is_not_started_again_to_compile(monkeypatch):
    compiler_process.kill()
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setattr(subprocess, "Popen", pytest.fail)
    compiler_process.start()
    np.testing.assert_array_equal(build_and_run(), X / 2)


def test_without_posix_calls_a_compile_stays_in_the_process_and_is_cached(tmp_path, monkeypatch):
    compiler_process.kill()
    for module, name in ((signal, "pthread_sigmask"), (os, "getuid"), (os, "register_at_fork")):
        monkeypatch.delattr(module, name)
    monkeypatch.setattr(subprocess, "Popen", pytest.fail)
    compiler_process.CompilerProcess().start()
    with counting() as grown:
        for _ in range(2):
            np.testing.assert_array_equal(build_and_run(cache_dir=str(tmp_path)), X / 2)
    assert (grown.compiles, grown.disk_hits) == (1, 1)


def test_an_idle_child_goes_away(monkeypatch):
    compiler_process.start()
    process = child()
    monkeypatch.setattr(compiler_process, "_IDLE_SECONDS", 0.01)
    compiler_process.start()
    assert eventually(lambda: process.poll() is not None)


def test_a_dead_child_does_not_end_a_program_that_heeds_sigpipe():
    done = run_code(
        script("""
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        compiler_process.start()
        compiler_process.kill()
        try:
            compiler_process._process._child.ask(None)
        except compiler_process.CompileError as error:
            print(error)
        """)
    )
    assert "signal 9" in done.stdout


def test_the_child_runs_no_start_up_file_and_a_fork_gets_its_own(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(f"open({str(tmp_path / 'log')!r}, 'a').write('x')")
    done = run_code(
        script("""
        compile_something()
        first = child().pid
        if os.fork() == 0:
            print(bool(compile_something()), child().pid != first, flush=True)
            sys.exit()
        os.wait()
        print(bool(compile_something()), child().pid == first, "jax" in sys.modules)
        """),
        PYTHONPATH=os.pathsep.join([str(tmp_path), *sys.path]),
    )
    assert done.stdout == "True True\nTrue True False\n"
    assert (tmp_path / "log").read_text() == "x"


@on_linux
def test_the_child_does_not_outlive_a_killed_parent_even_beside_a_fork():
    code = script("""
        compile_something()
        if os.fork() == 0:
            sys.stdin.read()
            os._exit(0)
        print(child().pid, flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    """)

    def has_ended():
        try:
            return "State:\tZ" in pathlib.Path(f"/proc/{pid}/status").read_text()
        except OSError:
            return True

    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", code], stdin=pipe, stdout=pipe) as parent:
        pid = int(parent.stdout.readline())
        assert eventually(has_ended)


ENDLESS_JOBS = {
    "import": """
        class Slow:
            def find_spec(self, name, *rest):
                while name == "jax._src.core":
                    begun.set()
        sys.meta_path.insert(0, Slow())
        import jax
    """,
    "lowering": """
        import jax
        from jax.interpreters import mlir
        def rule(context, x):
            while True:
                begun.set()
        endless = __import__("jax.extend").extend.core.Primitive("endless")
        endless.def_abstract_eval(lambda x: x)
        mlir.register_lowering(endless, rule)
        jax.jit(endless.bind).lower(1.0)
    """,
    "collection": """
        import gc
        gc.callbacks.append(lambda *_: (begun.set(), time.sleep(0.2)))
        kept = []
        while True:
            kept = [[] for _ in range(1000)] + kept[:10000]
    """,
    "compile": """
        compile_something()
        child().send_signal(signal.SIGSTOP)
        connection = compiler_process._process._child._connection
        connection.recv = lambda receive=connection.recv: (begun.set(), receive())
        compile_something()
    """,
}


@pytest.mark.parametrize("stage", ENDLESS_JOBS)
def test_exit_does_not_wait_for_a_job(stage):
    code = script(f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        begun = threading.Event()
        worker.submit(lambda: exec({textwrap.dedent(ENDLESS_JOBS[stage])!r}, globals()))
        begun.wait()
    """)
    done = run_code(code + "sys.exit(3)", check=False, TF_CPP_MIN_LOG_LEVEL="1")
    assert (done.returncode, done.stderr) == (3, "")
    done = run_code(code + "signal.raise_signal(signal.SIGINT)", check=False)
    assert done.returncode == -signal.SIGINT
    assert done.stderr.count("Traceback") == 1 and done.stderr.endswith("KeyboardInterrupt\n")


def test_exit_during_a_compile_is_clean():
    """The child is stopped as it gets the module, so the compile can never be over."""
    code = script("""
        import tensorflow as tf, tfr_expand
        begun, ask = threading.Event(), compiler_process._Child.ask

        def stop_and_ask(self, request):
            self.process.send_signal(signal.SIGSTOP)
            begun.set()
            return ask(self, request)

        compiler_process._Child.ask = stop_and_ask
        tfr_expand.enable()
        for _ in range(5):
            tf.nn.softmax(tf.ones([8, 8]) * 2.0).numpy()
        threading.Thread(target=tfr_expand.wait_for_compiles, daemon=True).start()
        print(begun.wait(60), worker._busy)
        sys.exit(3)
    """)
    done = run_code(code, check=False)
    assert (done.returncode, done.stdout) == (3, "True True\n"), done.stderr
    assert "Traceback" not in done.stderr


@on_linux
def test_tensorflows_thread_limits_hold_for_xla_and_leave_jax_its_threads():
    done = run_code(
        """
        import os, pathlib, jax, tensorflow as tf, tfr_expand
        from tfr_expand.compiler import compiler_process

        def pool():
            names = pathlib.Path("/proc/self/task").glob("*/comm")
            return sum("XLAEigen" in name.read_text() for name in names)

        jax.numpy.ones(2).block_until_ready()
        before = pool()
        tfr_expand.enable(compile="always", device="cpu")
        tf.config.threading.set_intra_op_parallelism_threads(1)
        w = tf.Variable(tf.ones([300, 300]))
        for _ in range(3):
            w.assign(tf.tanh(w @ w))
        print(float(w[0, 0]), tfr_expand.counters()["ops_on_xla"] > 0)
        print(before > 1, pool() - before, "PJRT_NPROC" in os.environ)
        status = pathlib.Path(f"/proc/{compiler_process._process._child.process.pid}/status")
        print(status.read_text().split("Cpus_allowed_list:")[1].split()[0].isdecimal())
        """
    )
    assert done.stdout == "1.0 True\nTrue 1 False\nTrue\n"


def test_a_thread_limit_may_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", "1")
    result = build_and_run()
    np.testing.assert_array_equal(result, X / 2)
    assert result.device.client is not jax.devices()[0].client
    compiler_process.kill()  # it keeps to one core from now on
