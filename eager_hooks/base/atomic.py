"""What makes a change of the runtime's state atomic: one lock, with finalizers and signals put off.

The lock is taken as `with no_gc, lock`. They are two context managers because the lock's exit must
be C code, which an interrupt cannot cut short.
"""

import _signal  # `signal` wraps these in slow enum lookups
import _thread
import functools
import gc
import os
import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

T = TypeVar("T")


class Lock(_thread.RLock):  # type: ignore[misc]
    """A reentrant lock that no interrupt leaves held.

    Python 3.14 looks for signals between a C `__enter__` and its block, and then skips `__exit__`.
    """

    def __enter__(self) -> None:  # type: ignore[override]
        taken: list[bool] = []
        try:
            taken.extend(map(_acquire, (self,)))  # one call, or an interrupt could lose its result
        except BaseException:
            if taken:
                self.release()
            raise


_acquire, _release = Lock.acquire, Lock._release_save  # type: ignore[attr-defined]

#: Held while any thread's pending region, or any variable's state, is looked at or changed.
lock: Any = Lock()


def once(setup: Callable[..., T]) -> Callable[..., T]:
    """`functools.cache`, but a thread that comes meanwhile waits, and does not set up again."""
    guard, cached = Lock(), functools.cache(setup)

    @functools.cache
    @functools.wraps(setup)
    def guarded(*args: object) -> T:
        with guard:
            return cached(*args)

    return guarded


# With this many new objects, the collector is overdue. By default it runs at 700 to 2,000.
_OVERDUE_OBJECTS = 100_000


class _NoGc:
    """Keeps the cycle collector from running finalizers on a thread that others may be waiting for.

    The finalizer of a prefetching iterator joins its thread, which may need the lock to get on.
    As it brackets every use of the lock, it also keeps the time that is spent there.
    """

    def __init__(self) -> None:
        #: The threads that are inside, and since when.
        self._threads: dict[int, float] = {}
        self._seconds = 0.0
        self._is_ours = False  # whether it is we who have turned the collector off

    def __enter__(self) -> None:
        if (thread := threading.get_ident()) not in self._threads:
            self._threads[thread] = time.perf_counter()
        if gc.isenabled():
            self._is_ours = True
            gc.disable()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        """It counts no depth, so that the next exit makes up for one that was interrupted."""
        if lock._is_owned():
            return
        if (since := self._threads.pop(threading.get_ident(), None)) is not None:
            self._seconds += time.perf_counter() - since
        if self._is_ours and not self._threads:
            self._is_ours = False
            gc.enable()
        elif self._is_ours and gc.get_count()[0] > _OVERDUE_OBJECTS:
            gc.collect()  # busy threads may never all be outside at once

    def seconds(self, now: float) -> float:
        """The time that threads have spent inside, with this one's up to now."""
        return self._seconds + now - self._threads.get(threading.get_ident(), now)

    def reset(self) -> None:
        self._threads.clear()
        self.__exit__(None, None, None)


no_gc = _NoGc()


def _after_fork() -> None:
    lock._at_fork_reinit()
    no_gc.reset()


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=_after_fork
    )


def unlocked(function: Callable[..., T], *args: Any) -> T:
    """Calls `function` while other threads have the lock, however many times over we hold it."""
    held: list[Any] = []
    try:
        held.extend(map(_release, (lock,)))  # one call, or an interrupt could lose its result
        return function(*args)
    finally:
        if held:
            lock._acquire_restore(held[0])
            no_gc.__enter__()  # `function` may have run ops, and turned the collector on again


_SIGNALS = [int(each) for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGALRM")]


class uninterrupted:
    """Runs the handlers of signals only after the block, since they may raise.

    A call that donates a variable's buffer and then loses its result would lose the variable.
    """

    __slots__ = ("_caught", "_handlers")

    def __enter__(self) -> None:
        self._caught: list[tuple[int, FrameType | None]] = []
        self._handlers: dict[int, Any] = {}
        if threading.current_thread() is not threading.main_thread():
            return
        try:
            for number in _SIGNALS:
                if callable(handler := _signal.getsignal(number)):
                    self._handlers[number] = handler
                    _signal.signal(number, self._put_off)
        except BaseException:
            self.__exit__()
            raise

    def _put_off(self, number: int, frame: FrameType | None) -> None:
        self._caught.append((number, frame))

    def __exit__(self, *error: object) -> None:
        try:
            self._restore()
        except BaseException:  # a handler that was back in place already
            self._restore()
            raise
        for number, frame in self._caught:
            self._handlers[number](number, frame)

    def _restore(self) -> None:
        for number, handler in self._handlers.items():
            _signal.signal(number, handler)
