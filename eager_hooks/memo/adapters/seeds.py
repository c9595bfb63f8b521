"""Lets a call that draws random numbers be remembered, with its seeds as one more operand.

A stateful draw asks Python for its seeds, and its kernel is then the Philox stream that those name.
So a layer that is known to draw is *lent* the next few seeds before it is called. While it is
recorded, each draw becomes the stateless op on one of them. The call says how many it has taken,
and the rest go back, to be the next that anyone gets.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import operator
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from eager_hooks.base import tf_private
from eager_hooks.base.patching import Handler, Stock, divert
from eager_hooks.memo.adapters import streams
from eager_hooks.runtime.process import current

#: The global seed and the op's, as a kernel gets them. Both are None without a global seed.
Seeds = tuple[Any, Any]
#: For each seed that a call has taken: the kind and the size of its draw, or None if it made none.
Taken = list[tuple[streams.Kind, tf.Tensor] | None]


class _Local(threading.local):
    loan: Loan | None = None
    #: How many seeds the thread has taken.
    count = 0
    #: The last that were given out, until an op takes them.
    given: Seeds | None = None


local = _Local()
_get_seed = tf_private.random_seed.get_seed
#: The seeds that were lent and came back, each with the generator that it came from.
_spare: collections.deque[tuple[object, Seeds]] = collections.deque()


def install() -> None:
    divert(_get_seed, _giving_seeds)
    for kernel in (streams.NORMAL, streams.UNIFORM):
        divert(kernel.stateful, functools.partial(_stateless, kernel))


class Loan:
    """The seeds for one call. Anything else on its thread that wants one ends it first."""

    def __init__(self, count: int) -> None:
        context = tf_private.context()
        self.is_seeded = context._seed is not None
        self._generator = getattr(context, "_rng", None)
        self._seeds = [_get_seed(None) for _ in range(count if self.is_seeded else 0)]
        self._taken, self._count = 0, count
        if self.is_seeded:
            words = np.array([[[key, 0], [0, op_seed]] for key, op_seed in self._seeds], np.uint64)
        else:
            words = np.frombuffer(os.urandom(32 * count), np.uint64).reshape(count, 2, 2).copy()
        #: Each draw's key and counter. With three axes, it is never taken for a constant.
        self.tensor = tf_private.EagerTensor(words, context.device_name)
        #: While the call is recorded: what it has for that tensor, and what it has taken.
        self.recorded: tuple[tf.Tensor, Taken] | None = None
        local.count, local.given = local.count - len(self._seeds), None

    @staticmethod
    def of(count: int) -> Loan | None:
        """None if the call is to draw in the ordinary way."""
        is_refused = tf_private.context()._seed is None and tf_private.is_deterministic()
        if is_refused or current.thread.recording:
            return None
        if local.loan:
            local.loan.end()
        loan = local.loan = Loan(count)
        op_seeds = {op_seed for _, op_seed in loan._seeds}
        if len(op_seeds) == len(loan._seeds) and not any(map(streams.have_begun, op_seeds)):
            return loan
        loan.end()
        return None

    def lend(self, taken: Taken) -> Seeds | None:
        """The next seeds of a call that is being recorded, which a tracer runs a second time."""
        if len(taken) == self._count:
            return None
        taken.append(None)
        if not current.thread.tracer:
            self._taken = len(taken)
        return self._seeds[len(taken) - 1] if self.is_seeded else (None, None)

    def settle(self, taken: Taken) -> None:
        """Notes what the call has taken, whether or not its Python has run."""
        self._taken = len(taken)
        local.count += len(taken)
        for (_, op_seed), draw in zip(self._seeds, taken, strict=False):
            if draw:
                streams.advance(draw[0], op_seed, int(draw[1]._numpy()))

    def end(self) -> None:
        if local.loan is self:
            local.loan = local.given = self.recorded = None
            _spare.extendleft((self._generator, each) for each in self._seeds[self._taken :][::-1])


def borrowing(method: Callable[..., Any]) -> Callable[..., tuple[Any, Taken]]:
    """`method`, with a loan's tensor after its object, and with what it took after its result."""

    def run(owner: object, tensor: tf.Tensor, *args: Any, **kwargs: Any) -> tuple[Any, Taken]:
        taken: Taken = []
        if (recording := current.thread.recording) and local.loan:
            local.loan.recorded = tensor, taken
        result = method(owner, *args, **kwargs)
        if recording and None in taken:  # it may have made a constant of that seed
            recording.rule_out()
        return result, taken

    return run


def _giving_seeds(stock: Stock) -> Handler:
    def take() -> Seeds:
        loan, recording = local.loan, current.thread.recording
        if loan and loan.recorded and (seeds := loan.lend(loan.recorded[1])):
            if recording:
                recording.note_effect()
            return seeds
        if recording:  # even if no op follows, as with dropout at a rate of zero
            recording.rule_out()
        if loan:
            loan.end()
        local.count += 1
        return _next_spare() or stock(None)

    def handler(args: Sequence[Any], kwargs: dict[str, Any]) -> Seeds:
        local.given = None
        if args[0] is not None or not tf.executing_eagerly():
            return stock(*args)
        local.given = seeds = take()
        return seeds

    return handler


def _next_spare() -> Seeds | None:
    """Setting the global seed makes a new generator, and ends what was left of the old one."""
    while _spare:
        try:
            generator, seeds = _spare.popleft()
        except IndexError:  # another thread has just taken it
            break
        if generator is tf_private.context()._rng:
            return seeds
    return None


def _stateless(kernel: streams.Kernel, stock: Stock) -> Handler:
    """For a stateful op. It stays as it is unless it has the seeds that were just given out."""

    def handler(args: Sequence[Any], kwargs: dict[str, Any]) -> tf.Tensor:
        given, local.given = local.given, None
        if len(args) != 4 or not (given and all(map(operator.is_, args[2:], given))):
            return stock(*args, **kwargs)
        shape, dtype, seed, op_seed = args
        if local.loan and local.loan.recorded and isinstance(shape, tf.Tensor):
            words, taken = local.loan.recorded
            key, counter = words[len(taken) - 1, 0, :1], words[len(taken) - 1, 1]
            op = getattr(tf.raw_ops, kernel.stateless)
            numbers = op(shape=shape, key=key, counter=counter, alg=streams.PHILOX, dtype=dtype)
            taken[-1] = kernel.kind(shape, numbers.dtype), tf.size(numbers, tf.int64)
            return numbers
        if seed is not None and type(shape) is tf_private.EagerTensor and current.thread.catches():
            with contextlib.suppress(tf.errors.OpError):  # which the op raises in its own words
                return streams.draw(kernel, shape, tf.as_dtype(dtype), seed, op_seed)
        return stock(*args, **kwargs)

    return handler
