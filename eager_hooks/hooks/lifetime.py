"""The end of a thread, a fork, and the exit of the process.

The last two need every value on the host, and no more use of XLA.
"""

import atexit
import ctypes
import gc
import os
import sys
import threading
import traceback
from typing import Any

from eager_hooks.base import tf_private
from eager_hooks.base.atomic import lock, no_gc
from eager_hooks.base.patching import Stock, wrap
from eager_hooks.core.lazy import EagerTensor, LazyTensor
from eager_hooks.runtime import reasons
from eager_hooks.runtime.process import runtime
from eager_hooks.runtime.runner import Runner
from eager_hooks.runtime.threads import Thread, owner_of


def install() -> None:
    wrap(tf_private.ReplicaThread, "is_alive", _is_replica_alive)
    atexit.register(_at_exit)
    if hasattr(os, "register_at_fork"):  # a child has none of XLA's threads
        os.register_at_fork(before=lambda: _finish_all(reasons.FORK), after_in_child=_retire)


def _is_replica_alive(stock: Stock, replica: Any) -> bool:
    """A `MirroredStrategy` asks as soon as a replica's function has returned, and sleeps for a
    second if the answer is yes. It would be, since a thread runs its last region as it ends."""
    if replica.done and replica is not threading.current_thread():
        replica.join()
    return stock(replica)


def _finish_all(reason: str) -> None:
    with no_gc, lock:
        for thread in list(runtime.active):
            thread.finish_quietly(reason)
        runtime.write_back_all()


def _retire() -> None:
    Runner.retired, runtime.default = True, None
    for thread in runtime.threads:
        thread.wanted = None
        thread.reconsider()


def _fail_the_exit() -> None:
    """An exit handler of Python's cannot set the status. One of C's can, once files are flushed."""
    if os.name != "posix":
        sys.stdout.flush()
        os._exit(1)
    libc = ctypes.CDLL(None)
    libc.__cxa_atexit(libc._exit, ctypes.c_void_p(1), None)


def _at_exit() -> None:
    """Under `enable()` no block ends, so a deferred error may still be waiting, in any thread."""
    with no_gc, lock:
        for thread in list(runtime.active):
            if thread.is_current() or thread.cursor.guarded or thread.launches.unsettled:
                thread.finish_quietly(reasons.END_OF_THREAD)
        errors = [*runtime.last_errors, *(each.failure for each in runtime.active if each.failure)]
        for error in errors:
            traceback.print_exception(error)
        if errors:
            _fail_the_exit()
        _retire()
        if daemons := [thread for thread in runtime.active if not thread.is_current()]:
            _finish_all(reasons.END_OF_THREAD)
            _leave_the_device(daemons)


def _leave_the_device(threads: list[Thread]) -> None:
    """Python is about to end daemon threads where they stand, and inside JAX that is an abort.

    Even freeing one of its arrays lets go of the interpreter, so the threads are left none.
    """
    runtime.write_back_all(dropping=True)
    for tensor in gc.get_objects():
        if type(tensor) is EagerTensor:
            tensor._placed = None
        elif _is_on_the_device(tensor) and owner_of(tensor) in threads:
            tensor._settled()._placed = tensor._array = None


def _is_on_the_device(value: Any) -> bool:
    return type(value) is LazyTensor and value._array is not None
