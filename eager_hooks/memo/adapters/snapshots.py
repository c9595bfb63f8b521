"""A snapshot of all that can be reached from one of a library's own objects, quick to check again.

Checking goes by identity, so that any change at all, even of `1` to `1.0`, shows. Classes and
modules are left to a template's assumptions.
"""

from __future__ import annotations

import collections
import enum
import functools
import inspect
import re
import threading
import types
import uuid
import weakref
from collections.abc import Collection, Hashable, Iterable
from itertools import chain, repeat
from operator import is_
from typing import Any

import numpy as np
import tensorflow as tf

from eager_hooks.base import sites, tf_private, tuning
from eager_hooks.memo import versions
from eager_hooks.memo.keys import Token, Unkeyable

_ATOMS = frozenset({type(None), bool, int, float, str})
_IMMUTABLE = (
    *(*_ATOMS, complex, bytes, range, slice, frozenset, enum.Enum, type(...), uuid.UUID),
    *(np.dtype, np.generic, re.Pattern, inspect.Signature, tf.DType, tf.TensorShape, tf.TensorSpec),
    tf.distribute.Strategy,
    tf_private.ApiDispatcher,  # a change to one makes us forget all templates
)
_FOUNDATIONS = ("abc", "builtins", "collections", "inspect", "numpy", "tensorflow", "typing")
# Any other builtin may be a clock, a source of random numbers, or the method of a mutable object.
_PURE_BUILTINS = ("_operator", "math")
_EMPTY_CELL = types.CellType()
_ABSENT = object()
_ATTRIBUTE = "_tfr_expand_snapshots"


class Anatomy:
    """What a snapshot must know of one library's objects."""

    def __init__(
        self, package: str, *, unread: str, keeper: str | None = None, callback: str | None = None
    ) -> None:
        """`unread` matches the attributes that no call looks into.

        `keeper` is an attribute whose private value can hold an object's snapshots. They often lead
        back to their object, so a table of ours would keep it alive for good.

        `callback` is an attribute whose value the library only calls. If that runs the user's code,
        there is no need to look inside: a call that gets there is never remembered.
        """
        self.package, self.keeper, self.callback = package, keeper, callback
        #: How the modules of the library's own classes begin.
        self.prefix = f"{package}.src."
        pattern = re.compile(unread)
        self.is_read = functools.lru_cache(maxsize=4096)(
            lambda name: not (type(name) is str and pattern.fullmatch(name))
        )

    def owns(self, kind: type) -> bool:
        return str(kind.__module__).startswith(self.prefix)


class _Walk:
    """One pass over all that an object leads to. It calls no method that a user has written."""

    def __init__(self, root: object, anatomy: Anatomy) -> None:
        self.reads: list[Any] = []
        self.objects: list[object] = []
        self.locals: list[threading.local] = []
        self.sized: list[list[Any] | set[Any]] = []
        self.mappings: list[dict[Any, Any]] = []
        #: The dictionary of each object, and for each attribute that counts, its dictionary again.
        self.attributes: list[dict[str, Any]] = []
        self.holders: list[dict[str, Any]] = []
        self.names: list[str] = []
        self._anatomy = anatomy
        #: False if a user's code, or anything else that we cannot see into, is within reach.
        self.is_complete = True
        try:
            stack, seen = list(self._visit_object(root)), set()
            for value in stack:  # which grows
                if type(value) not in _ATOMS and id(value) not in seen:
                    seen.add(id(value))
                    stack += self._visit(value)
        except Unkeyable:
            self.is_complete = False

    def _visit(self, value: Any) -> Iterable[Any]:
        """Notes one object, and gives those that it leads to."""
        kind = type(value)
        if kind is list or kind is set:
            self.sized.append(value)
            return value
        if kind is tf_private.TupleWrapper or kind is tf_private.DictWrapper:
            return (value.__wrapped__,)
        if kind is tf_private.ListWrapper:
            return (value._storage,)
        if issubclass(kind, tuple):
            return tuple.__iter__(value)
        if issubclass(kind, _IMMUTABLE):
            return ()
        if issubclass(kind, (tf.Tensor, tf.Variable, np.ndarray)):
            self.reads.append(value)
            return (getattr(value, "_constraint", None),)
        if kind is types.FunctionType:
            if sites.is_users(value.__code__.co_filename):
                raise Unkeyable
            return [cell.cell_contents for cell in value.__closure__ or () if cell != _EMPTY_CELL]
        if kind is types.MethodType:
            return value.__func__, value.__self__
        if kind is functools.partial:
            return value.func, value.args, value.keywords
        if kind is types.BuiltinFunctionType and value.__module__ in _PURE_BUILTINS:
            return ()
        if kind is types.ModuleType and value.__name__.startswith(f"{self._anatomy.package}."):
            return ()
        if issubclass(kind, type):
            self._require_a_librarys(value)
            return ()
        self._require_a_librarys(kind)
        if issubclass(kind, dict):
            self.mappings.append(value)
            return dict.values(value)
        if issubclass(kind, (list, set)):
            self.sized.append(value)
            return value
        if not self._anatomy.owns(kind) or not hasattr(value, "__dict__"):
            raise Unkeyable
        self.objects.append(value)
        return self._visit_object(value)

    def _visit_object(self, value: object) -> Iterable[Any]:
        attributes = vars(value)
        names = list(filter(self._anatomy.is_read, attributes))
        self.attributes.append(attributes)
        self.holders += [attributes] * len(names)
        self.names += names
        if type(keeper := attributes.get(self._anatomy.keeper or "")) is threading.local:
            self.locals.append(keeper)
        callback = self._anatomy.callback
        if callback in attributes and self._is_the_users(attributes[callback]):
            names.remove(callback)
        return map(attributes.get, names)

    def _is_the_users(self, callee: object) -> bool:
        if self._anatomy.owns(kind := type(callee)):
            return False
        called = callee if kind is types.FunctionType else kind.__call__
        return type(called) is types.FunctionType and sites.is_users(called.__code__.co_filename)

    def _require_a_librarys(self, kind: type) -> None:
        package = str(kind.__module__).partition(".")[0]
        if package != self._anatomy.package and package not in _FOUNDATIONS:
            raise Unkeyable


class Snapshot(versions.Versions):
    def __init__(self, root: object, anatomy: Anatomy) -> None:
        walk = _Walk(root, anatomy)
        versioned = [*walk.attributes, *walk.mappings] if versions.COVER_ATTRIBUTES else []
        super().__init__(versioned, walk.sized, walk.objects)
        #: None if the snapshot is not complete, and so only tells that another would not be either.
        self.token = Token() if walk.is_complete else None
        #: The variables, tensors and arrays within reach.
        self.reads = walk.reads if walk.is_complete else []
        #: The most seeds that a call of its root has been seen to take.
        self.seeds = 0
        #: The keepers that hold data for each thread, which a snapshot cannot cover.
        self.locals = walk.locals
        #: Whether keeping it cannot keep its root alive.
        self.is_detached = walk.is_complete and not any(
            each is root or anatomy.keeper in vars(each) for each in walk.objects
        )
        self._root_class, self._root_attributes = type(root), vars(root)
        self._objects, self._holders, self._names = walk.objects, walk.holders, walk.names
        self._sized: list[Collection[Any]] = [*walk.attributes, *walk.mappings, *walk.sized]
        # No version covers the items of a list or a set, or the order of an `OrderedDict`.
        ordered = [each for each in walk.mappings if isinstance(each, collections.OrderedDict)]
        self._unversioned: list[Iterable[Any]] = [*filter(None, walk.sized), *ordered]
        self._items = list(chain.from_iterable(self._unversioned))
        self._views = [*walk.mappings, *map(dict.values, walk.mappings)]
        self._lengths = list(map(len, self._sized))
        self._values = list(self._live_values())

    def is_current(self, root: object) -> bool:
        """This is on the hot path."""
        return (
            root.__dict__ is self._root_attributes  # a shallow copy has the same keeper
            and type(root) is self._root_class
            and ((versions.COVER_ATTRIBUTES and self._live == self._seen) or self._is_restored())
            and all(map(is_, chain.from_iterable(self._unversioned), self._items))
        )

    def _is_restored(self) -> bool:
        """Whether the changes were to attributes that do not count, or have been undone."""
        now = self._now()
        if list(map(len, self._sized)) != self._lengths:
            return False
        if not all(map(is_, self._live_values(), self._values)):
            return False
        self._seen = now
        return True

    def _live_values(self) -> Iterable[Any]:
        """Attributes go by name, since `tf_keras` moves one to the end whenever it is set."""
        attributes = map(dict.get, self._holders, self._names, repeat(_ABSENT))
        return chain(attributes, map(type, self._objects), *self._views)


class Snapshots:
    """The last few states of one object, with the latest first."""

    def __init__(self, *, are_owned: bool) -> None:
        self._are_owned = are_owned
        self.kept: list[Snapshot] = []
        self.misses = self._pause = 0

    def find(self, owner: object, anatomy: Anatomy) -> Snapshot | None:
        """None while the object keeps changing, as taking a snapshot costs more than a call."""
        snapshot = next((each for each in self.kept[1:] if each.is_current(owner)), None)
        if snapshot:
            self.misses = 0
        elif self._pause:
            self._pause -= 1
            return None
        else:
            self.misses = min(self.misses + 1, tuning.MAX_SNAPSHOT_PAUSE)
            pause = 2**self.misses >> tuning.SNAPSHOTS_KEPT + 1
            self._pause = min(pause, tuning.MAX_SNAPSHOT_PAUSE)
            snapshot = Snapshot(owner, anatomy)
            if not (self._are_owned or snapshot.is_detached):
                self.kept = []
                return None
        others = [each for each in self.kept if each is not snapshot]
        self.kept = [snapshot, *others][: tuning.SNAPSHOTS_KEPT]
        return snapshot

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, ()  # a copy starts afresh, and needs nothing of this package to load


#: By `id`, for the objects that have no keeper.
_unowned: dict[Hashable, Any] = {}


def snapshot_of(owner: object, anatomy: Anatomy) -> Snapshot | None:
    """This is on the hot path."""
    keeper = owner.__dict__.get(anatomy.keeper)  # type: ignore[arg-type]
    home, key = (_unowned, id(owner)) if keeper is None else (keeper.__dict__, _ATTRIBUTE)
    snapshots = home.get(key)
    if type(snapshots) is not Snapshots:
        if keeper is None:
            weakref.finalize(owner, _unowned.pop, key, None).atexit = False
        snapshots = home[key] = Snapshots(are_owned=keeper is not None)
    elif (kept := snapshots.kept) and kept[0].is_current(owner):
        snapshots.misses = 0
        return kept[0]
    return snapshots.find(owner, anatomy)
