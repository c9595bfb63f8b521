"""Where in the user's code an op runs."""

import functools
import importlib.util
import os
import sys
from types import FrameType
from typing import NamedTuple


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


#: The innermost few lines of the user's code on the stack: enough to tell one use of a helper
#: from another.
Site = tuple[tuple[str, int], ...]

_SITE_DEPTH = 4
_PACKAGES = ("eager_hooks", "keras", "tensorflow", "tf_keras", "tfr_expand")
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


@functools.lru_cache(maxsize=4096)
def is_users(file: str) -> bool:
    return not file.startswith(_NOT_THE_USERS)


def user_site(depth: int = _SITE_DEPTH) -> Site:
    lines: list[tuple[str, int]] = []
    frame: FrameType | None = sys._getframe(1)
    while frame and len(lines) < depth:
        file = frame.f_code.co_filename
        if is_users(file):
            lines.append((file, frame.f_lineno))
        frame = frame.f_back
    return tuple(lines)


def innermost(site: Site) -> Line:
    return Line(*site[0]) if site else Line("<no Python caller>", 0)


def user_line() -> Line:
    return innermost(user_site(1))
