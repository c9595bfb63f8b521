"""What a template assumes of TensorFlow and Keras themselves: that no one has patched them since.

Nothing tells of an assignment to a module or a class. So each use of a template checks the
dictionaries in which the call's Python looked its names up.
"""

from __future__ import annotations

import weakref
from collections.abc import Collection
from typing import Any

from eager_hooks.memo.versions import Versions

#: The names that one function's code spells out.
Names = frozenset[str]

#: How many calls in a row a patch must last before the call is recorded with it.
_PATIENCE = 32
_ABSENT = object()


class Namespace(Versions):
    """The dictionary of a module, a class or a registry, with a copy of what it held."""

    __slots__ = ("__weakref__", "_changes", "_entries")

    def __init__(self, mapping: dict[Any, Any]) -> None:
        super().__init__([mapping])
        self._entries = mapping.copy()
        self._changes: dict[Any, bool] = {}

    @property
    def mapping(self) -> dict[Any, Any]:
        return self._mappings[0]

    def changes(self) -> dict[Any, bool]:
        """The names whose values differ from the copy's, and whether either value is code."""
        if self._live != self._seen:
            seen, before, now = self._now(), self._entries, self.mapping.copy()
            self._changes = {
                name: _is_code(before.get(name)) or _is_code(now.get(name))
                for name in before.keys() | now.keys()
                if before.get(name, _ABSENT) is not now.get(name, _ABSENT)
            }
            self._seen = seen
        return self._changes


def _is_code(value: Any) -> bool:
    return callable(value) or hasattr(type(value), "__get__")


_namespaces: weakref.WeakValueDictionary[int, Namespace] = weakref.WeakValueDictionary()


def namespace_of(mapping: dict[Any, Any]) -> Namespace:
    """The dictionary as it is now. Templates share the copy."""
    namespace = _namespaces.get(id(mapping))
    if namespace is None or namespace.changes():
        namespace = _namespaces[id(mapping)] = Namespace(mapping)
    return namespace


class Assumptions(Versions):
    """That some namespaces keep their code, and their data under the names that the call used.

    Code counts under any name, since operators and `getattr` reach it without spelling one out.
    """

    __slots__ = ("__weakref__", "_broken_at", "_misses", "names", "namespaces")

    def __init__(self, namespaces: Collection[Namespace], names: Collection[Names]) -> None:
        super().__init__(each.mapping for each in namespaces)
        self.namespaces, self.names = namespaces, names
        self._broken_at: memoryview | None = None
        self._misses = 0

    def hold(self) -> bool:
        """This is on the hot path."""
        return self._live == self._seen or self._hold_again()

    def _hold_again(self) -> bool:
        """Whether the changes are to other names, or have been undone."""
        if self._live == self._broken_at:
            return False
        now = self._now()
        changes = (change for each in self.namespaces for change in each.changes().items())
        if any(is_code or self._uses(name) for name, is_code in changes):
            self._broken_at = now
            return False
        self._seen, self._misses = now, 0
        return True

    def _uses(self, name: Any) -> bool:
        return any(name in names for names in self.names)

    def are_outdated(self) -> bool:
        """Counts a call for which they do not hold. True now and then, once a patch has lasted."""
        self._misses += 1
        return self._misses >= _PATIENCE and self._misses.bit_count() == 1


#: For a template that no library's Python went into.
NOTHING = Assumptions([namespace_of({})], ())
