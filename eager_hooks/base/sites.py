"""Where in the user's code an op runs."""

from __future__ import annotations

import functools
import importlib.util
import os
import site
import sys
import sysconfig
from types import FrameType
from typing import NamedTuple

from eager_hooks.base.caches import BoundedCache


class Line(NamedTuple):
    file: str
    number: int
    #: For a line of an installed library, the line of the program's own that has led there.
    caller: Line | None = None

    def __str__(self) -> str:
        here = f"{self.file}:{self.number}"
        return f"{here}, called from {self.caller}" if self.caller else here


#: The innermost few lines of the user's code on the stack: enough to tell one use of a helper
#: from another.
Site = tuple[tuple[str, int], ...]

_SITE_DEPTH = 4
_PACKAGES = ("eager_hooks", "keras", "sonnet", "tensorflow", "tf_keras", "tfr_expand")
_NOT_THE_USERS = (
    "<frozen ",
    "<tfr_expand>",
    sys.modules["contextlib"].__file__ or "",
    *(
        os.path.dirname(spec.origin) + os.sep
        for spec in map(importlib.util.find_spec, _PACKAGES)
        if spec and spec.origin
    ),
)
_INSTALLED = tuple(
    folder + os.sep
    for folder in (
        sysconfig.get_path("stdlib"),
        site.getusersitepackages(),
        *site.getsitepackages(),
    )
)
_TENSORFLOWS_NAMES = frozenset({"keras", "tensorflow", "tf"})
_MAX_FILES = 4096

_named_files = BoundedCache[str, bool](_MAX_FILES)


@functools.lru_cache(maxsize=_MAX_FILES)
def is_users(file: str) -> bool:
    """Whether it is neither TensorFlow's, nor ours, nor that of a library with an adapter."""
    return not file.startswith(_NOT_THE_USERS)


def _is_installed(file: str) -> bool:
    """An environment may borrow the packages of another, whose folder `site` does not list."""
    return file.startswith(_INSTALLED) or "site-packages" in file


def _is_named(frame: FrameType) -> bool:
    """Whether lines of the frame's file are worth naming.

    An installed module that does not import TensorFlow is passed over: where NumPy or `logging`
    reads a tensor, the line to change is its caller's.
    """
    file = frame.f_code.co_filename
    is_bystander = _is_installed(file) and not _TENSORFLOWS_NAMES & frame.f_globals.keys()
    named = _named_files[file] = is_users(file) and not is_bystander
    return named


def user_site(depth: int = _SITE_DEPTH) -> Site:
    """A function that calls itself counts once, so that a line has one site at any depth."""
    lines: list[tuple[str, int]] = []
    frame: FrameType | None = sys._getframe(1)
    last = None
    while frame and len(lines) < depth:
        code = frame.f_code
        named = _named_files.get(code.co_filename)
        if code is not last and (named or (named is None and _is_named(frame))):
            lines.append((code.co_filename, frame.f_lineno))
            last = code
        frame = frame.f_back
    return tuple(lines)


def innermost(site: Site) -> Line:
    if not site:
        return Line("<no Python caller>", 0)
    own = next((line for line in site if not _is_installed(line[0])), site[0])
    return Line(*site[0], None if own is site[0] else Line(*own))


def user_line() -> Line:
    site = user_site(1)
    is_in_a_library = site and _is_installed(site[0][0])
    return innermost(user_site(sys.maxsize) if is_in_a_library else site)
