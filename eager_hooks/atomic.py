"""What makes a change of the runtime's state atomic: one lock, and signals put off till later."""

import _signal  # `signal` wraps these in slow enum lookups
import os
import signal
import threading
from types import FrameType
from typing import Any

#: Held while any thread's pending region, or any variable's cell, is looked at or changed.
lock = threading.RLock()
os.register_at_fork(
    before=lock.acquire,
    after_in_parent=lock.release,
    after_in_child=lock._at_fork_reinit,  # type: ignore[attr-defined]
)

_SIGNALS = [int(signal.SIGINT), int(signal.SIGTERM), int(signal.SIGALRM)]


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
