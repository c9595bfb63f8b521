"""Puts every hook in place, for good: lazy tensors outlive the block that made them."""

import atexit
import functools
import os
import sys
import traceback
from typing import Any

import tensorflow as tf
from absl import logging

from eager_hooks import reasons, scopes, tf_private
from eager_hooks.atomic import lock, uninterrupted
from eager_hooks.entries import asserts, executor, host, modes, natives, tapes
from eager_hooks.patching import wrap
from eager_hooks.remembered import functions, gradients, operators
from eager_hooks.tracing.recorder import Threads, active, threads
from eager_hooks.values import operands, variables
from eager_hooks.values.lazy import all_real

_HOOKS = operands, executor, natives, tapes, operators, functions, gradients, asserts


def install() -> None:
    """May be called again, and then adds Keras if the program has imported it since."""
    _hook_tensorflow()
    _hook_keras()


@functools.cache
def _hook_tensorflow() -> None:
    with lock, uninterrupted():
        for module in _HOOKS:
            module.install()
        wrap(tf_private.FuncRegistry, "__call__", _call_back)
        modes.watch(lambda: setattr(threads.recorder, "is_catching", None))
        Threads.before_switch = _try_keras
        atexit.register(_at_exit)
        os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
        for tensor in variables.captured_by_datasets():
            host.escape(tensor)


def _hook_keras() -> None:
    """Keras imports TensorFlow, so with `TFR_EXPAND=1` it may be only half there at `install`."""
    keras = sys.modules.get("keras")
    if keras and hasattr(keras, "__version__") and hasattr(keras, "Layer"):
        from eager_hooks.remembered import keras_calls

        keras_calls.install(keras)


def _try_keras() -> None:
    try:
        _hook_keras()
    except tf_private.UnsupportedVersionError as error:
        logging.log_first_n(logging.WARNING, "%s Keras's own Python will run in full.", 1, error)


def _call_back(stock: Any, *args: Any) -> Any:
    """`py_function` runs its Python on TensorFlow's threads, and C++ takes the results."""
    with scopes.scope(None):
        result = stock(*args)
    return all_real(result)


class _FailedExit:
    """An exit handler cannot set the status. This does, once the other handlers have run."""

    def __del__(self, exit_: Any = os._exit) -> None:
        exit_(1)


def _at_exit() -> None:
    """Under `enable()` no block ends, so a deferred error may still be waiting."""
    try:
        scopes.sync()
    except tf.errors.OpError:
        traceback.print_exc()
        sys.modules["__main__"].__dict__["_tfr_expand_failed"] = _FailedExit()


def _before_fork() -> None:
    """A child has none of XLA's threads, so it must find every value on the host."""
    with lock:
        for recorder in list(active):
            recorder.finish_quietly(reasons.FORK)
        variables.write_back_all()


def _after_fork() -> None:
    Threads.forked, Threads.default = True, None
    for recorder in Threads.recorders:
        recorder.wanted = recorder.is_catching = None
