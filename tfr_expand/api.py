"""The functions that turn expansion on and off, and count what it has done."""

import atexit
import contextlib
import dataclasses
import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from eager_hooks import api as hooks
from eager_hooks.api import Trie, metrics
from eager_hooks.base.times import times
from tfr_expand import options as options_
from tfr_expand.compiler.backend import ListingBackend, XlaBackend
from tfr_expand.compiler.scheduler import scheduler
from tfr_expand.frontend import libraries
from tfr_expand.options import Options
from tfr_expand.reporting import tracebacks, usage

if TYPE_CHECKING:
    from tfr_expand.reporting.reports import Report


class _Block(contextlib.ContextDecorator):
    """A context manager and decorator that may be reused, nested and shared between threads."""

    def __init__(self, find_trie: Callable[[], Trie | None]) -> None:
        self._find_trie = find_trie
        self._open: list[hooks.Scope] = []

    def __enter__(self) -> Self:
        scope = hooks.Scope(self._find_trie())
        scope.open()
        self._open.append(scope)
        if scope.trie:
            times.start(scope)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            tracebacks.shorten(error)
        scope = next((s for s in reversed(self._open) if s.is_on_this_thread()), self._open[-1])
        self._open.remove(scope)
        try:
            scope.close()
        except BaseException as late:
            tracebacks.shorten(late)
            raise
        finally:
            times.stop(scope)


def op_expansion(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Expands, fuses and compiles the eager ops that the current thread runs inside.

    It is a context manager and a decorator. An inner block takes the options that it does not
    set from the block around it. On exit, pending work has run.
    Tensors and variables stay usable from anywhere. See docs/reference.md for the options.
    """
    given = options_.parse_arguments(options)
    block = _Block(lambda: _trie(given))
    return block(function) if function else block


def paused(function: Callable[..., Any] | None = None, /) -> Any:
    """A context manager and decorator: the current thread runs plain eager inside."""
    block = _Block(lambda: None)
    return block(function) if function else block


def enable(**options: Any) -> None:
    """Turns expansion on for every thread of the process."""
    hooks.set_default(trie := _trie(options_.parse_arguments(options), inherit=False))
    if trie:
        times.start(enable)
        tracebacks.shorten_uncaught()


def disable() -> None:
    """Undoes `enable()`. Blocks of `op_expansion()` go on as they were."""
    try:
        hooks.set_default(None)
    finally:
        times.stop(enable)


def sync() -> None:
    """Runs what the current thread has pending, and waits for it. Only timing needs this."""
    hooks.sync()


def wait_for_compiles() -> None:
    """Compiles the regions that are hot, without further delay, and waits for them."""
    hooks.end_pauses()
    before = times.elapsed()
    scheduler.wait()
    times.awaited_compiles += times.elapsed() - before


def counters() -> dict[str, int]:
    """The counts of the process since it began, or since `reset_counters()`."""
    return metrics.since_reset()


def reset_counters() -> None:
    """Starts the counters, and the report, from zero."""
    metrics.reset()
    usage.reset()


def report() -> "Report":
    """What was gained, where the time went, and what to change, since `reset_counters()`.

    It prints as text, shows as tables in a notebook, and has `to_json()` and `to_dict()`.
    """
    from tfr_expand.reporting import gathering  # with `rich`, which is slow to import

    return gathering.gather()


def lower(fn: Callable[..., Any], *args: Any, **kwargs: Any) -> str:
    """The StableHLO of the ops that `fn(*args)` runs: one module for each region.

    `fn` does run, on TensorFlow's kernels, with all its effects.
    """
    options = _options({}, inherit=True)
    libraries.load_users()
    backend = ListingBackend(options)
    hooks.install()
    with hooks.scope(Trie(backend, options.skip, always=True)):
        results = fn(*args, **kwargs)  # held to the end, as they are the outputs
    del results
    return "\n".join(backend.listings())


def _options(given: dict[str, Any], *, inherit: bool) -> Options:
    outer: Any = hooks.current_trie() if inherit else None
    base = outer.backend.options if outer else options_.from_environment()
    options = dataclasses.replace(base, **given)
    # Only XLA has layouts, and processes that raced would not cut alike.
    if options.mesh is not None and options.compile == "never":
        raise ValueError("The option 'mesh' needs XLA, so 'compile' cannot be 'never'.")
    always = (options.verify and options.compile != "never") or options.mesh is not None
    return dataclasses.replace(options, compile="always") if always else options


def _trie(given: dict[str, Any], *, inherit: bool = True) -> Trie | None:
    options = _options(given, inherit=inherit)
    if options_.switch_from_environment("TFR_EXPAND") is False:
        return None
    try:
        times.start(options)  # the first time, this is a good part of a short run
        trie = _trie_for(options)
        hooks.install()
    finally:
        times.stop(options)
    return trie


@functools.lru_cache(maxsize=16)
def _trie_for(options: Options) -> Trie:
    libraries.load_users()  # They decide what ops mean, so they come before any op is caught.
    return Trie(
        XlaBackend(options),
        options.skip,
        always=options.compile == "always",
        immediate=options.errors == "immediate",
        strict=options.strict,
        verifying=options.verify,
    )


def print_report() -> None:
    report().print(file=sys.stderr)


if options_.switch_from_environment("TFR_EXPAND_REPORT"):
    atexit.register(print_report)
