"""The thread that compiles in the background."""

import atexit
import collections
import contextlib
import ctypes
import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator

from absl import logging

from eager_hooks.base.atomic import Lock
from eager_hooks.base.times import times
from tfr_expand.compiler import compiler_process

Job = Callable[[], None]

# At exit, how long a job gets to end before each interrupt.
_GRACE_SECONDS = 0.03


class Cancelled(BaseException):
    """The process is on its way out. Like `KeyboardInterrupt`, it passes `except Exception`."""


class Worker:
    def __init__(self) -> None:
        self._reset()
        atexit.register(self.stop)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = Lock()  # a condition's own `with` can be interrupted with the lock held
        self._changed = threading.Condition(self._lock)
        self._jobs: collections.deque[Job] = collections.deque()
        self._thread: threading.Thread | None = None
        self._busy = self._stopping = False

    def submit(self, job: Job) -> None:
        with self._lock:
            self._jobs.append(job)
            if self._thread is None and not self._stopping:
                self._thread = threading.Thread(target=self._work, name="tfr_expand", daemon=True)
                self._thread.start()
            self._changed.notify_all()

    def wait(self) -> None:
        with self._lock:
            self._changed.wait_for(lambda: self._stopping or not (self._jobs or self._busy))

    def check(self) -> None:
        """For a job to call wherever it could stop."""
        if self._stopping and threading.current_thread() is self._thread:
            raise Cancelled

    def _work(self) -> None:
        with contextlib.suppress(Cancelled):
            while job := self._next():
                try:
                    with times.compiling():
                        job()
                except Exception:
                    self.check()  # native code turns an interrupt into errors of its own
                    logging.exception("tfr_expand: a compile failed. The program goes on.")
                finally:
                    self._busy, job = False, None

    def _next(self) -> Job | None:
        with self._lock:
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._stopping or self._jobs)
            self._busy = not self._stopping
            return self._jobs.popleft() if self._busy else None

    def stop(self) -> None:
        """Ends the job, since Python ends a daemon thread where it stands, and in JAX that aborts.

        Only a call into XLA itself has to be waited for: a load, or a compile for an accelerator.
        """
        with self._lock:
            self._stopping = True
            self._changed.notify_all()
        with _interruptible():
            while self._thread and self._thread.is_alive():
                compiler_process.kill()
                self._thread.join(_GRACE_SECONDS)
                self._interrupt(self._thread.ident or 0)
        compiler_process.kill()

    def _interrupt(self, thread: int) -> None:
        """Raises `Cancelled` in the job, as Ctrl-C would: JAX's import and lowering never check."""
        frame = sys._current_frames().get(thread)
        # An extension module that meets an exception while it initialises aborts.
        while frame and not frame.f_code.co_qualname.startswith("ExtensionFileLoader."):
            frame = frame.f_back
        if frame is None and self._busy:
            raise_in = ctypes.pythonapi.PyThreadState_SetAsyncExc
            raise_in(ctypes.c_ulong(thread), ctypes.py_object(Cancelled))


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    """An interrupt is printed and lost in a finalizer, or in JAX's callback of the collector.

    Most would land in that callback, and a collection beside TensorFlow's heap is slow besides.
    """
    report, collects = sys.unraisablehook, gc.isenabled()
    sys.unraisablehook = lambda lost: None if lost.exc_type is Cancelled else report(lost)
    gc.disable()
    try:
        yield
    finally:
        sys.unraisablehook = report
        if collects:
            gc.enable()


worker = Worker()
