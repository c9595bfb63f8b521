"""Takes our frames out of the traceback of an error that plain eager would raise too.

`tf.debugging.disable_traceback_filtering()` keeps them, as it keeps TensorFlow's.
"""

import sys
from collections.abc import Iterator
from types import TracebackType

import tensorflow as tf

from eager_hooks.base.atomic import once
from eager_hooks.base.errors import MeantError

_PACKAGES = ("eager_hooks.", "tfr_expand.")


def shorten(error: BaseException) -> None:
    """Changes the tracebacks of the error and of those behind it, in place."""
    seen: set[int] = set()
    chain: list[BaseException | None] = [error] * tf.debugging.is_traceback_filtering_enabled()
    for each in chain:  # which grows
        if each is not None and id(each) not in seen:
            seen.add(id(each))
            if not isinstance(each, MeantError):  # whose cause is ours
                chain += each.__cause__, each.__context__
            if isinstance(each, BaseExceptionGroup):
                chain += each.exceptions
            if not _is_a_fault_of_ours(each):
                _drop_ours(each)


@once
def shorten_uncaught() -> None:
    """Under `enable()` there is no end of a block for an error to pass."""
    show = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, _: TracebackType | None) -> None:
        shorten(error)
        show(kind, error, error.__traceback__)

    sys.excepthook = hook


def _entries(error: BaseException) -> Iterator[TracebackType]:
    entry = error.__traceback__
    while entry:
        yield entry
        entry = entry.tb_next


def _is_ours(entry: TracebackType) -> bool:
    return str(entry.tb_frame.f_globals.get("__name__")).startswith(_PACKAGES)


def _is_a_fault_of_ours(error: BaseException) -> bool:
    """Then our frames are what a report of it needs."""
    meant = MeantError, tf.errors.OpError, KeyboardInterrupt, TypeError, ValueError
    entries = list(_entries(error))
    return bool(entries) and _is_ours(entries[-1]) and not isinstance(error, meant)


def _drop_ours(error: BaseException) -> None:
    kept = None
    for entry in reversed(list(_entries(error))):
        if not _is_ours(entry):
            entry.tb_next, kept = kept, entry
    BaseException.with_traceback(error, kept)  # the class of a frozen one would refuse it
