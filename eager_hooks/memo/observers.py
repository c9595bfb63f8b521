"""Watches which Python a call runs as it is recorded: whose it is, and where it looks names up."""

from __future__ import annotations

import gc
import sys
import traceback
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from eager_hooks.base import tf_private
from eager_hooks.base.atomic import lock
from eager_hooks.core.lazy import EagerTensor, LazyTensor
from eager_hooks.memo.assumptions import Assumptions
from eager_hooks.memo.reaches import assumptions_of

if TYPE_CHECKING:
    from eager_hooks.runtime.threads import Thread

_LIBRARIES = frozenset({"keras", "sonnet", "tensorflow", "tf_keras"})
# This project, and what the libraries use to no effect that a program could see.
_NEUTRAL = frozenset(
    {
        *("decomposition_library", "eager_hooks", "tfr_expand"),
        *("google", "ml_dtypes", "numpy", "optree", "six", "tree", "typing_extensions", "wrapt"),
        *("_collections_abc", "_weakrefset", "abc", "collections", "contextlib", "copy", "copyreg"),
        *("dataclasses", "enum", "functools", "importlib", "inspect", "numbers", "re", "threading"),
        *("annotationlib", "types", "typing", "uuid", "weakref"),
    }
)


#: The files of the neutral code that has been seen. That is most calls, so they are told first.
_neutral_files: set[str] = set()


class _Hook(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], None]


def _is_for_the_collector(frame: types.FrameType) -> bool:
    """The cycle collector runs its callbacks in the middle of anything, and JAX has one."""
    callbacks = [getattr(callback, "__code__", None) for callback in gc.callbacks]
    return any(each.f_code in callbacks for each, _ in traceback.walk_stack(frame))


class Observer:
    """Sees each Python call that the thread makes inside a `with` block.

    Python has two hooks for that. Debuggers and coverage use the one and profilers the other, so
    this borrows whichever is free. With neither it sees nothing, and nothing is remembered.
    """

    def __init__(self, thread: Thread) -> None:
        self._thread = thread
        self._hook: _Hook | None = None
        # Python 3.11 may call a hook that was removed a moment ago, so it must stay alive.
        self._callback = self._see
        self._saw_it_all = self._looks_away = False
        self._functions: dict[int, tuple[types.CodeType, dict[str, Any]]] = {}
        self._classes: set[type] = {EagerTensor, LazyTensor}
        self._entries: list[tuple[dict[str, Any], str]] = []
        #: Those of the templates that ran inside the call, in place of their Python.
        self.inherited: set[Assumptions] = set()
        #: The calls in the libraries that it has seen, but for those that our own work makes.
        self.calls = 0

    def __enter__(self) -> None:
        hooks = _Hook(sys.gettrace, sys.settrace), _Hook(sys.getprofile, sys.setprofile)
        for hook in hooks:
            # PyCharm's and VS Code's debuggers replace `settrace`, to warn of its use.
            if hook.get() is None and isinstance(hook.set, types.BuiltinFunctionType):
                self._hook = hook
                hook.set(self._callback)
                return

    def __exit__(self, *error: object) -> None:
        self._saw_it_all = self.stop()

    def unseen(self, function: Callable[..., Any], *args: Any) -> Any:
        """For our own work in the middle of the call."""
        try:
            self._looks_away = True
            return function(*args)
        finally:
            self._looks_away = False

    def stop(self) -> bool:
        """False if the hook was no longer ours: an exception in it removes it."""
        if self._hook is None or self._hook.get() is not self._callback:
            return False
        self._hook.set(None)
        return True

    def _see(self, frame: types.FrameType, event: str, argument: Any) -> None:
        code = frame.f_code
        if code.co_filename in _neutral_files or event != "call":
            return
        if self._looks_away or self._thread.busy:
            return
        if id(code) not in self._functions:
            package = str(frame.f_globals.get("__name__")).partition(".")[0]
            if package not in _LIBRARIES:
                self._see_outsider(frame, package)
                return
            self._functions[id(code)] = code, frame.f_globals
        self.calls += not lock._is_owned()
        if code.co_argcount and code.co_varnames[0] == "self":
            self._see_method(frame.f_locals)

    def _see_outsider(self, frame: types.FrameType, package: str) -> None:
        if package in _NEUTRAL or package.startswith("namedtuple_"):
            if frame.f_code.co_filename != "<string>":  # which all generated code shares
                _neutral_files.add(frame.f_code.co_filename)
        elif not _is_for_the_collector(frame):
            self.stop()  # at once, as the user's code may start a debugger

    def _see_method(self, arguments: dict[str, Any]) -> None:
        kind = type(arguments.get("self"))
        self._classes.add(kind)
        if kind is tf_private.Registry and "name" in arguments:
            self._entries.append((arguments["self"]._registry, arguments["name"]))

    def assumptions(self) -> Assumptions | None:
        """None if the user's code has run, or may have."""
        # At a debugger's prompt, no hook is called.
        if not (self._saw_it_all and (self._functions or self.inherited)):
            return None
        return assumptions_of(self._functions, self._classes, self._entries, self.inherited)
