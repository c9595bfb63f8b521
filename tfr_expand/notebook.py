"""The IPython extension. A cell ends as a block does, and the timing magics wait for their work."""

import ast
import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from eager_hooks.base.times import times
from tfr_expand import api
from tfr_expand.reporting import tracebacks

T = TypeVar("T")
Magic = Callable[..., Any]

_REPORT_MAGIC = "tfr_report"
_TIMERS = [(kind, name) for kind in ("line", "cell") for name in ("time", "timeit")]


class _Extension:
    def __init__(self, shell: Any) -> None:
        self._shell, self._magics = shell, shell.magics_manager.magics
        self._events = {"pre_run_cell": self._begin_cell, "post_run_cell": self._end_cell}
        finders = {"line": shell.find_line_magic, "cell": shell.find_cell_magic}
        self._timers = {(kind, name): finders[kind](name) for kind, name in _TIMERS}
        self._show = shell.showtraceback
        self._has_stopped_the_clock = False
        #: The error of a cell that a magic of ours has run inside another. It has been shown.
        self._inner_error: BaseException | None = None

    def attach(self) -> None:
        for event, callback in self._events.items():
            self._shell.events.register(event, callback)
        for (kind, name), timer in self._timers.items():
            self._magics[kind][name] = self._waiting(timer)
        self._shell.register_magic_function(self._report, "cell", _REPORT_MAGIC)
        self._shell.showtraceback = self._show_traceback

    def detach(self) -> None:
        for event, callback in self._events.items():
            self._shell.events.unregister(event, callback)
        for (kind, name), timer in self._timers.items():
            self._magics[kind][name] = timer
        del self._magics["cell"][_REPORT_MAGIC]
        self._shell.showtraceback = self._show

    def _begin_cell(self, info: object) -> None:
        if self._has_stopped_the_clock:
            times.start(api.enable)
        self._has_stopped_the_clock = False

    def _end_cell(self, result: Any) -> None:
        """An error that comes now fails this cell, and stops "run all" here."""
        failure, self._inner_error = self._inner_error, None
        try:
            api.sync()
        except (Exception, KeyboardInterrupt) as error:
            self._shell.showtraceback()
            failure = error
        # The time between cells is no part of the run.
        self._has_stopped_the_clock |= times.stop(api.enable)
        if failure and result is not None and result.success:
            result.error_in_exec, self._shell.last_execution_succeeded = failure, False

    def _show_traceback(self, exc_tuple: Any = None, *args: Any, **kwargs: Any) -> None:
        if error := (exc_tuple or sys.exc_info())[1]:
            tracebacks.shorten(error)
            if error.__traceback__ and not isinstance(error, SyntaxError):
                exc_tuple = type(error), error, error.__traceback__
        self._show(exc_tuple, *args, **kwargs)

    def _waiting(self, timer: Magic) -> Magic:
        """The magics pass the code that they time through the shell's transformers."""

        @functools.wraps(timer)
        def magic(*args: Any, **kwargs: Any) -> Any:
            api.sync()
            self._shell.ast_transformers.append(transformer := _EndWithSync())
            try:
                return timer(*args, **kwargs)
            finally:
                self._shell.ast_transformers.remove(transformer)

        return magic

    def _report(self, line: str, cell: str) -> None:
        """Resets the counters, runs the cell, and shows its report."""
        api.reset_counters()
        result = self._shell.run_cell(cell)
        api.report().print()
        self._inner_error = result.error_before_exec or result.error_in_exec


class _EndWithSync(ast.NodeTransformer):
    def visit_Module(self, module: ast.Module) -> ast.Module:
        """The value of a last expression is held until then, or it would never be computed."""
        call: Any = ast.parse(f"__import__({__name__!r}).notebook.synced()").body[0]
        if module.body and isinstance(last := module.body[-1], ast.Expr):
            call.value.args.append(last.value)
            module.body.pop()
        module.body.append(call)
        return module


def synced(value: T | None = None) -> T | None:
    api.sync()
    return value


_loaded: dict[Any, _Extension] = {}


def load(shell: Any) -> None:
    _loaded[shell] = extension = _Extension(shell)
    extension.attach()


def unload(shell: Any) -> None:
    _loaded.pop(shell).detach()
