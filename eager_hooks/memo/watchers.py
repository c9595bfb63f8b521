"""Versions of dictionaries for Python 3.14, which keeps none itself, by way of a dict watcher.

CPython calls a watcher in the middle of a change, where no bytecode may run: a signal's handler or
another thread could change the same dictionary. So ours is made of built-in functions, and only
notes the dictionary's address in `changed`. `count_changes` brings the versions up to date later.
"""

import collections
import ctypes
import functools
import weakref
from collections.abc import Callable
from typing import Any

#: The versions are up to date while this is empty.
changed: collections.defaultdict[int, int] = collections.defaultdict(int)
_versions: weakref.WeakValueDictionary[int, ctypes.c_uint64] = weakref.WeakValueDictionary()

_Watcher = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_size_t)
_Switch = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.py_object)
# It is given the kind of event and the address. `min` looks both up, which inserts them, and gives
# the first. That is not negative, which CPython takes for success.
_watcher = _Watcher(functools.partial(min, key=changed.__getitem__))


@functools.cache
def _switches() -> tuple[Callable[[object], int], ...]:
    """The functions that begin and end the watch of a dictionary."""
    number = ctypes.PYFUNCTYPE(ctypes.c_int, _Watcher)(("PyDict_AddWatcher", ctypes.pythonapi))(
        _watcher
    )
    names = "PyDict_Watch", "PyDict_Unwatch"
    return tuple(functools.partial(_Switch((name, ctypes.pythonapi)), number) for name in names)


def version_of(mapping: dict[Any, Any]) -> ctypes.c_uint64:
    """The dictionary is watched for as long as someone holds the result."""
    version = _versions.get(id(mapping))
    if version is None:
        version = _versions[id(mapping)] = ctypes.c_uint64()
        weakref.finalize(version, _release, mapping, weakref.ref(version))
        watch, _ = _switches()
        watch(mapping)
    return version


def _release(mapping: dict[Any, Any], version: weakref.ref[ctypes.c_uint64]) -> None:
    """This also runs at exit, since the watcher must not be called while modules are torn down."""
    _, unwatch = _switches()
    if _versions.get(id(mapping)) is version():  # or another thread has just begun a new watch
        unwatch(mapping)


def count_changes() -> None:
    for address in list(changed):
        if (version := _versions.get(address)) is not None:
            version.value += 1
        changed.pop(address, None)
