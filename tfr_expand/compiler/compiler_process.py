"""The child process in which XLA compiles for the CPU.

XLA cannot be stopped within a compile, and crashes if the process exits under it. A child can be
killed, and keeps XLA's memory and aborts to itself. `compiler_main.py` is what it runs. This
module does not import JAX, so that the child can start while JAX is being imported.
"""

import multiprocessing
import os
import pathlib
import signal
import subprocess
import sys
import tempfile
import threading
import weakref

from eager_hooks.base.atomic import Lock

_MAIN = pathlib.Path(__file__).with_name("compiler_main.py")
_IDLE_SECONDS = 20.0


def is_possible() -> bool:
    """It needs POSIX. In a frozen application, `sys.executable` would run the program again."""
    return (
        hasattr(signal, "pthread_sigmask")
        and bool(sys.executable)
        and not getattr(sys, "frozen", False)
    )


class CompileError(RuntimeError):
    """XLA has refused a module, or died of it."""


class _Child:
    def __init__(self) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        self._output = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._output.close)
        with theirs:
            # Without `site` no start-up file runs, neither ours nor the user's. A group of its own
            # is out of the terminal's reach. In a session of its own, Linux would ignore `nice`.
            self.process = subprocess.Popen(
                [sys.executable, "-S", "-P", _MAIN, *map(str, sys.path)],
                stdin=theirs.fileno(),
                stdout=self._output,
                stderr=self._output,
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                process_group=0,
            )

    def ask(self, request: object) -> bytes | str:
        # Many scripts give SIGPIPE its default back, which is to end the process.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
        try:
            self._connection.send(request)
            return self._connection.recv()
        except (EOFError, OSError):
            if signal.SIGPIPE in signal.sigpending():
                signal.sigwait([signal.SIGPIPE])
            raise CompileError(self._cause_of_death()) from None
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _cause_of_death(self) -> str:
        status = self.process.wait()
        how = f"signal {-status}, {signal.strsignal(-status)}" if status < 0 else f"status {status}"
        self._output.seek(0)
        said = self._output.read().decode(errors="replace").strip()
        return f"XLA's compiler process ended with {how}" + f".\n{said[-2000:]}" * bool(said)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def close(self) -> None:
        self._connection.close()
        self._output.close()


class CompilerProcess:
    """It has a child from the first need until it has been idle for a while."""

    def __init__(self) -> None:
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._finish_starting, after_in_child=self._disown)

    def _reset(self) -> None:
        self._child: _Child | None = None
        self._timer: threading.Timer | None = None
        self._changing, self._compiling = Lock(), Lock()

    def start(self) -> None:
        """Gets the child going, if it is not, and does not wait for it."""
        if is_possible():
            self._running()

    def compile(self, module: bytes, options: object, threads: int | None) -> bytes:
        """The serialised executable for MLIR bytecode and jaxlib's `CompileOptions`."""
        with self._compiling:
            child = self._running()
            try:
                reply = child.ask((module, options, threads))
            except BaseException:  # after an interrupt, its next reply would be to this request
                self._drop()
                raise
            self._restart_timer()
        if isinstance(reply, str):
            raise CompileError(reply)
        return reply

    def kill(self) -> None:
        """Makes a compile that is under way on another thread fail at once."""
        if child := self._child:
            child.kill()

    def _running(self) -> _Child:
        with self._changing:
            if self._child is None or self._child.process.poll() is not None:
                self._child = _Child()
            self._restart_timer()
            return self._child

    def _restart_timer(self) -> None:
        with self._changing:
            if self._timer:
                self._timer.cancel()
            self._timer = threading.Timer(_IDLE_SECONDS, self._drop_if_idle)
            self._timer.daemon = True
            self._timer.start()

    def _drop_if_idle(self) -> None:
        if self._compiling.acquire(blocking=False):
            try:
                self._drop()
            finally:
                self._compiling.release()

    def _drop(self) -> None:
        with self._changing:
            if self._child:
                self._child.kill()
            self._child = None

    def _finish_starting(self) -> None:
        """A fork in the middle of a start would get descriptors that it does not know to close."""
        with self._changing:
            pass

    def _disown(self) -> None:
        if self._child:
            self._child.process.poll()  # which tells it that the process is not ours to wait for
            self._child.close()
        self._reset()


_process = CompilerProcess()
start, compile, kill = _process.start, _process.compile, _process.kill
