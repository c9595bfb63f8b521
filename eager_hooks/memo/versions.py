"""Tells whether any of many dictionaries has changed, by one comparison.

CPython gives a dictionary a new version at each change (PEP 509), but shows it only to C. A buffer
may consist of pointers that are followed at each access (PEP 3118), so a `memoryview` can show the
versions of scattered dictionaries as one array. Comparing that takes about 2 ns a dictionary. The
length of a list or a set and the class of an object are single words too, and can join the array.
"""

import array
import ctypes
import sys
from collections.abc import Collection, Iterable
from typing import Any

from eager_hooks.memo import watchers

# Python 3.14 has dropped the versions, so there we count them ourselves.
_ARE_KEPT = sys.version_info < (3, 14)
#: From Python 3.13 on, setting an attribute of an instance leaves its dictionary's version alone.
COVER_ATTRIBUTES = sys.version_info < (3, 13)

_WORD = ctypes.sizeof(ctypes.c_uint64)
_FORMAT = b"Q"
_ForEachAxis = ctypes.c_ssize_t * 1
_STRIDES, _SUBOFFSETS = _ForEachAxis(_WORD), _ForEachAxis(0)
# An object's header ends with its class. The length of a list or a dictionary is the next word. A
# set's length and a dictionary's version are the word after that.
_CLASS, _LENGTH = object.__basicsize__ - _WORD, object.__basicsize__
_SET_LENGTH = _VERSION = object.__basicsize__ + _WORD


class _Buffer(ctypes.Structure):
    """`Py_buffer`, which is part of the stable ABI."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("buf", "obj")),
        *((name, ctypes.c_ssize_t) for name in ("len", "itemsize")),
        *((name, ctypes.c_int) for name in ("readonly", "ndim")),
        ("format", ctypes.c_char_p),
        *((name, ctypes.POINTER(ctypes.c_ssize_t)) for name in ("shape", "strides", "suboffsets")),
        ("internal", ctypes.c_void_p),
    )


_view_of = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.POINTER(_Buffer))(
    ("PyMemoryView_FromBuffer", ctypes.pythonapi)
)


class Versions:
    """`_live == _seen` for as long as none of the dictionaries changes.

    `_live` reads memory that only this object keeps alive, so it is never handed out.
    """

    __slots__ = ("_live", "_mappings", "_others", "_pointers", "_seen", "_watched")

    def __init__(
        self,
        mappings: Iterable[dict[Any, Any]],
        lengths_of: Collection[list[Any] | set[Any]] = (),
        classes_of: Collection[object] = (),
    ) -> None:
        self._mappings, self._others = tuple(mappings), (*lengths_of, *classes_of)
        if _ARE_KEPT:
            words = [id(each) + _VERSION for each in self._mappings]
        else:
            self._watched = list(map(watchers.version_of, self._mappings))
            words = [id(watchers.changed) + _LENGTH, *map(ctypes.addressof, self._watched)]
        words += [id(x) + (_SET_LENGTH if isinstance(x, set) else _LENGTH) for x in lengths_of]
        words += [id(each) + _CLASS for each in (*classes_of, None)]  # a buffer cannot be empty
        self._pointers = array.array("Q", words)
        address, count = self._pointers.buffer_info()
        layout = _ForEachAxis(count), _STRIDES, _SUBOFFSETS
        self._live: memoryview = _view_of(
            _Buffer(address, None, count * _WORD, _WORD, True, 1, _FORMAT, *layout)
        )
        self._seen = self._now()

    def _now(self) -> memoryview:
        while True:
            now = memoryview(self._live.tobytes()).cast("Q")
            if _ARE_KEPT or not now[0]:
                return now
            watchers.count_changes()
