"""What the adapters of libraries with stateful objects share.

A call of one of a library's own objects depends on its arguments, on a snapshot of the object and
on the library's global state. It is remembered only if it leaves the last two as they were.
"""

from __future__ import annotations

import functools
import pickle
import random
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from eager_hooks.base import tf_private
from eager_hooks.base.mishaps import survive
from eager_hooks.base.patching import Handler, divert
from eager_hooks.core.lazy import attributes
from eager_hooks.memo.adapters import seeds
from eager_hooks.memo.adapters.snapshots import Anatomy, Snapshot, snapshot_of
from eager_hooks.memo.adapters.tf_functions import stock_functions
from eager_hooks.memo.calls import call
from eager_hooks.memo.keys import Plain
from eager_hooks.runtime.process import current

Function = Callable[..., Any]
Args = tuple[Any, ...]
Kwargs = dict[str, Any]
#: Gives all that a call depends on, or None if it is not to be remembered.
Reads = Callable[[Args, Kwargs], Sequence[Any] | None]

_graphs = tf_private.default_graphs
#: The ids of the recordings whose outermost call is being watched.
_watched: set[int] = set()


class _Drawing(tuple[Any, ...]):
    """What a call reads, if it is to be lent so many seeds."""

    seeds: int


class Library:
    anatomy: Anatomy

    def state(self) -> Hashable | None:
        """What the library keeps outside its objects, or None if no call is to be remembered now.

        Settings that are variables of a module are left to a template's assumptions.
        """
        return None if has_strategy() else ()

    def snapshot(self, owner: object) -> Snapshot | None:
        return snapshot_of(owner, self.anatomy)

    def reads(self, args: Args, kwargs: Kwargs) -> Sequence[Any] | None:
        """For a method. This is on the hot path, and the result is flat to keep its key short."""
        if not (args and self.anatomy.owns(type(args[0]))) or (state := self.state()) is None:
            return None
        snapshot = self.snapshot(args[0])
        if snapshot is None or snapshot.token is None:
            return None
        plain = Plain((snapshot.token, state, *kwargs))
        reads = plain, *args[1:], *kwargs.values(), *snapshot.reads
        if snapshot.seeds:
            reads = _Drawing(reads)
            reads.seeds = snapshot.seeds
        return reads

    def methods(self, base: type, *names: str) -> set[Any]:
        """The methods that `base` and the library's own subclasses of it have by these names."""
        kinds = filter(self.anatomy.owns, _family(base))
        return stock_functions(vars(kind).get(name) for kind in kinds for name in names)

    def remember_methods(self, base: type, *names: str, reads: Reads | None = None) -> None:
        for method in self.methods(base, *names):
            divert(method, functools.partial(self.remembered_method, reads=reads))

    def remember_functions(self, functions: Iterable[Any]) -> None:
        for function in functions:
            divert(function, self._remembered_function)

    def remembered_method(
        self, method: Function, *, reads: Reads | None = None, otherwise: Handler | None = None
    ) -> Handler:
        """`otherwise` takes the calls that are caught and not remembered, in place of `method`."""
        counting = self._counting_seeds(method)
        plain, borrowing = (self._watchful(f, True) for f in (counting, seeds.borrowing(counting)))
        return _handler(method, plain, reads or self.reads, otherwise, borrowing)

    def _remembered_function(self, function: Function) -> Handler:
        def reads(args: Args, kwargs: Kwargs) -> Sequence[Any] | None:
            state = self.state()
            return None if state is None else (Plain((state, *kwargs)), *args, *kwargs.values())

        return _handler(function, self._watchful(function, False), reads)

    def _counting_seeds(self, method: Function) -> Function:
        def run(*args: Any, **kwargs: Any) -> Any:
            before = seeds.local.count
            result = method(*args, **kwargs)
            taken = 0 if current.thread.recording else seeds.local.count - before
            if taken and (snapshot := attempt(self.snapshot, args[0])):
                snapshot.seeds = max(snapshot.seeds, taken)
            return result

        return run

    def _watchful(self, function: Function, is_method: bool) -> Function:
        """`function`, ruled out as it is recorded if it has an effect in Python."""

        def run(*args: Any, **kwargs: Any) -> Any:
            recording = current.thread.recording
            # The layers inside a layer come through here too, and the outer snapshot covers them.
            if recording is None or recording.function is not run or id(recording) in _watched:
                return function(*args, **kwargs)
            owner = args[0] if is_method else None
            outside = functools.partial(recording.observer.unseen, attempt, self.outside, owner)
            before = outside()
            try:
                _watched.add(id(recording))
                result = function(*args, **kwargs)
            finally:
                _watched.discard(id(recording))
            if before is None or before != outside():
                recording.rule_out()
            return result

        return run

    def outside(self, owner: object) -> tuple[Any, ...]:
        """What a call must leave as it was: its object, the state, and Python's random numbers."""
        snapshot = None if owner is None else self.snapshot(owner) or object()
        numpys = pickle.dumps(np.random.get_state(legacy=False))
        return snapshot, self.state(), random.getstate(), numpys


def _handler(
    function: Function,
    watchful: Function,
    reads_of: Reads,
    otherwise: Handler | None = None,
    borrowing: Function | None = None,
) -> Handler:
    def handler(args: Args, kwargs: Kwargs) -> Any:
        if not current.thread.catches():
            return function(*args, **kwargs)
        reads = attempt(reads_of, args, kwargs)
        if reads is None:
            return otherwise(args, kwargs) if otherwise else function(*args, **kwargs)
        if not (type(reads) is _Drawing and borrowing and (loan := seeds.Loan.of(reads.seeds))):
            return call(watchful, args, kwargs, reads, attached=True)
        try:
            args, reads = (args[0], loan.tensor, *args[1:]), (*reads, loan.tensor, loan.is_seeded)
            result, taken = call(borrowing, args, kwargs, reads, attached=True)
            loan.settle(taken)
        finally:
            loan.end()
        return result

    return handler


def attempt(bookkeeping: Function, *args: Any) -> Any:
    """None if it fails."""
    try:
        return bookkeeping(*args)
    except Exception as error:
        trie = current.thread.wanted
        survive(error, strict=bool(trie and trie.strict))
        return None


def has_strategy() -> bool:
    """TensorFlow's own answer takes eight Python calls, so first see whether any scope is open."""
    graph = _graphs._global_default_graph
    scopes = graph and getattr(graph._thread_local, "_distribution_strategy_stack", None)
    return bool(scopes or _graphs.stack) and tf.distribute.has_strategy()


def mark_unmasked(values: Iterable[Any]) -> None:
    """Some layers set the mask of their inputs to None. A template cannot, so this goes first."""
    for value in values:
        if isinstance(value, tf.Tensor):
            attributes(value).setdefault("_keras_mask", None)


def _family(kind: Any) -> Iterator[type]:
    yield kind
    for subclass in type.__subclasses__(kind):
        yield from _family(subclass)
