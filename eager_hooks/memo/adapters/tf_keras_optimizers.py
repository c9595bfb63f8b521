"""Remembers a step of one of `tf_keras`'s optimizers: whole, or else in pieces.

A sparse gradient goes through `Unique`, whose size depends on values, so its step needs a dynamic
template. Tracing one runs it on copies of its variables, which a large model has no room for. Its
step goes in pieces instead: one remembered call for each stretch of dense or of sparse gradients.
"""

from __future__ import annotations

import functools
import itertools
import types
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from eager_hooks.base import tf_private, tuning
from eager_hooks.base.patching import Handler, divert
from eager_hooks.memo.adapters import tf_keras_private
from eager_hooks.memo.adapters.libraries import Args, Function, Kwargs, Library, attempt
from eager_hooks.memo.keys import Plain
from eager_hooks.runtime.process import current

#: A gradient and its variable.
Pair = Sequence[Any]


def install(library: Library, optimizers: types.ModuleType) -> None:
    steps = _Steps(library)
    for base in (tf_keras_private.BaseOptimizer, optimizers.legacy.Optimizer):
        for method in library.methods(base, "apply_gradients"):
            divert(method, steps.whole)
    for method in library.methods(optimizers.Optimizer, "_internal_apply_gradients"):
        divert(method, steps.in_pieces)
    for method in library.methods(optimizers.legacy.Optimizer, "_distributed_apply"):
        divert(method, steps.in_legacy_pieces)


class _Steps:
    def __init__(self, library: Library) -> None:
        self._library = library
        remembered = functools.partial(library.remembered_method, reads=self._reads)
        self._update, self._update_legacy = remembered(_update), remembered(_update_legacy)

    def whole(self, apply: Function) -> Handler:
        def reads(args: Args, kwargs: Kwargs) -> Sequence[Any] | None:
            is_whole = len(args) > 1 and _are_plain(args[1]) and not _is_too_large(args[1])
            return self._reads(args, kwargs) if is_whole else None

        remembered = self._library.remembered_method(apply, reads=reads)

        def handler(args: Args, kwargs: Kwargs) -> Any:
            if len(args) > 1 and type(args[1]) is zip and current.thread.catches():
                args = args[0], list(args[1]), *args[2:]
            return remembered(args, kwargs)

        return handler

    def in_pieces(self, loop: Function) -> Handler:
        """For the loop over the variables. Given none, it only counts the step."""

        def has_pieces(optimizer: Any, pairs: Any) -> bool:
            return self._has_pieces(optimizer, optimizer._distribution_strategy, pairs) and not (
                optimizer.use_ema or optimizer.jit_compile
            )

        def handler(args: Args, kwargs: Kwargs) -> Any:
            if not (len(args) == 2 and current.thread.catches() and attempt(has_pieces, *args)):
                return loop(*args, **kwargs)
            for _, pairs in itertools.groupby(args[1], _is_sparse):
                self._update((args[0], list(pairs)), {})
            return loop(args[0], [], **kwargs)

        return handler

    def in_legacy_pieces(self, loop: Function) -> Handler:
        """The same, where a stretch of sparse gradients has `Unique` still to come."""

        def has_pieces(optimizer: Any, strategy: Any, pairs: Any) -> bool:
            return (
                self._has_pieces(optimizer, strategy, pairs)
                and "apply_state" in optimizer._dense_apply_args
                and "apply_state" in optimizer._sparse_apply_args
            )

        def handler(args: Args, kwargs: Kwargs) -> Any:
            is_ours = len(args) == 5 and current.thread.catches()
            if not (is_ours and attempt(has_pieces, *args[:3])):
                return loop(*args, **kwargs)
            optimizer, strategy, everything, shared, name = args
            for is_sparse, pairs in itertools.groupby(everything, _is_sparse):
                if is_sparse:
                    _update_legacy(optimizer, list(pairs), shared)
                else:
                    self._update_legacy((optimizer, list(pairs), shared), {})
            return loop(optimizer, strategy, [], shared, name)

        return handler

    def _has_pieces(self, optimizer: Any, strategy: Any, pairs: Any) -> bool:
        return (
            self._library.anatomy.owns(type(optimizer))
            and _are_plain(pairs)
            and _has_sparse(pairs)
            and self._library.state() is not None
            and strategy is tf.distribute.get_strategy()
        )

    def _reads(self, args: Args, kwargs: Kwargs) -> Sequence[Any] | None:
        """An optimizer finds the slots of a variable by its name."""
        optimizer, pairs, *rest = args
        names = Plain([variable._unique_id for _, variable in pairs])
        flat = itertools.chain.from_iterable(pairs)
        return self._library.reads((optimizer, names, *flat, *rest), kwargs)


def _update(optimizer: Any, pairs: list[Pair]) -> None:
    for gradient, variable in pairs:
        optimizer._update_step(gradient, variable)


def _update_legacy(optimizer: Any, pairs: list[Pair], shared: dict[Any, Any]) -> None:
    for gradient, variable in pairs:
        if type(gradient) is tf.IndexedSlices:
            optimizer._resource_apply_sparse_duplicate_indices(
                gradient.values, variable, gradient.indices, apply_state=shared
            )
        else:
            optimizer._resource_apply_dense(gradient, variable, apply_state=shared)


def _are_plain(pairs: Any) -> bool:
    """Whether they are pairs with plain variables. A constraint's settings are in no snapshot."""
    return type(pairs) in (list, tuple) and all(
        type(pair) in (list, tuple)
        and len(pair) == 2
        and type(pair[1]) is tf_private.ResourceVariable
        and pair[1]._constraint is None
        for pair in pairs
    )


def _is_sparse(pair: Pair) -> bool:
    return type(pair[0]) is tf.IndexedSlices


def _has_sparse(pairs: Sequence[Pair]) -> bool:
    return any(map(_is_sparse, pairs))


def _is_too_large(pairs: Sequence[Pair]) -> bool:
    sizes = (each.shape.num_elements() or 0 for _, each in pairs)
    return _has_sparse(pairs) and sum(sizes) > tuning.WHOLE_SPARSE_WEIGHTS
