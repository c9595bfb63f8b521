"""What a fork and the exit of the process ask: every value on the host, and no more use of XLA."""

import atexit
import gc
import os
import sys
import traceback
from typing import Any

import tensorflow as tf

from eager_hooks import reasons, scopes
from eager_hooks.atomic import lock
from eager_hooks.running.runner import Runner
from eager_hooks.tracing.recorder import Recorder, Threads, active
from eager_hooks.values import variables
from eager_hooks.values.lazy import EagerTensor, LazyTensor


def install() -> None:
    atexit.register(_at_exit)
    # A child has none of XLA's threads.
    os.register_at_fork(before=lambda: _finish_all(reasons.FORK), after_in_child=_retire)


def _finish_all(reason: str) -> None:
    with lock:
        for recorder in list(active):
            recorder.finish_quietly(reason)
        variables.write_back_all()


def _retire() -> None:
    Runner.retired, Threads.default = True, None
    for recorder in Threads.recorders:
        recorder.wanted = recorder.is_catching = None


class _FailedExit:
    """An exit handler cannot set the status. This does, once the other handlers have run."""

    def __del__(self, exit_: Any = os._exit) -> None:
        exit_(1)


def _at_exit() -> None:
    """Under `enable()` no block ends, so a deferred error may still be waiting."""
    with lock:
        try:
            scopes.sync()
        except tf.errors.OpError:
            traceback.print_exc()
            sys.modules["__main__"].__dict__["_tfr_expand_failed"] = _FailedExit()
        _retire()
        if daemons := [recorder for recorder in active if not recorder.is_current()]:
            _finish_all(reasons.END_OF_THREAD)
            _leave_the_device(daemons)


def _leave_the_device(recorders: list[Recorder]) -> None:
    """Python is about to end daemon threads where they stand, and inside JAX that is an abort.

    Even freeing one of its arrays lets go of the interpreter, so the threads are left none.
    """
    variables.write_back_all(dropping=True)
    for tensor in gc.get_objects():
        if type(tensor) is EagerTensor:
            tensor._placed = None
        elif _is_on_the_device(tensor) and tensor._origin.recorder in recorders:
            tensor._settled()._placed = tensor._array = None


def _is_on_the_device(value: Any) -> bool:
    return type(value) is LazyTensor and value._array is not None
