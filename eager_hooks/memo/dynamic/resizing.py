"""Decides which of a call's numbers are dynamic, and finds or makes their template."""

from __future__ import annotations

import collections
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import tensorflow as tf
from absl import logging

from eager_hooks.base import tuning
from eager_hooks.base.errors import VerificationError
from eager_hooks.base.sites import user_line, user_site
from eager_hooks.core.cursor import Cursor
from eager_hooks.core.lazy import EagerTensor, LazyTensor
from eager_hooks.core.operands import of_real
from eager_hooks.core.trie import Trie
from eager_hooks.ir.interpreter import interpret
from eager_hooks.ir.region import Literal, formula, tensor_type
from eager_hooks.ir.sizes import Dim, Sample, Untraceable, need, settled
from eager_hooks.memo import results
from eager_hooks.memo.dynamic.templates import DynamicTemplate, Prelude, bind, split
from eager_hooks.memo.dynamic.tracers import Traced, Tracer
from eager_hooks.memo.dynamic.witnesses import Witness
from eager_hooks.memo.keys import ATTACHED, Key
from eager_hooks.memo.stand_ins import replace
from eager_hooks.memo.templates import BLOCKED, apply
from eager_hooks.runtime.threads import Thread


class Variants:
    """The templates for one skeleton with the same numbers dynamic. They differ in conditions."""

    def __init__(self) -> None:
        self.templates: list[DynamicTemplate] = []
        self._failures = 0

    @property
    def may_grow(self) -> bool:
        is_full = len(self.templates) >= tuning.MAX_VARIANTS
        return self._failures < tuning.MAX_FAILED_TRACES and not is_full

    def add(
        self, trie: Trie, real: Witness, trace: Callable[[], DynamicTemplate]
    ) -> DynamicTemplate | None:
        """Any exception means only that the call's Python needs the sizes."""
        if real.template is None:
            self._failures = tuning.MAX_FAILED_TRACES
            return None
        try:
            self.templates.append(trace())
        except (Untraceable, Exception) as error:
            logging.vlog(1, "The call at %s keeps its sizes: %r", user_line(), error, exc_info=True)
            self._failures += 1
            return None
        trie.forget_variety()
        return self.templates[-1]


class Resizing:
    """One call, in a region where sizes change."""

    def __init__(self, thread: Thread, key: Key, *, is_measured: bool) -> None:
        self._thread, self._key = thread, key
        trie = thread.cursor.trie
        skeleton, self._numbers = split(key.name, key.operands)
        numbers = self._numbers
        # What the numbers have always been at this site, with None where they have changed.
        before: Any = trie.calls.get(place := (user_site(), skeleton))
        seen = trie.calls[place] = _where_equal(before or numbers, numbers)
        self._is_new = before is None
        # A size that is 3 just now must not take an axis that is always 3 with it.
        changed = {n for n, steady in zip(numbers, seen, strict=True) if steady is None and n > 1}
        self._is_ambiguous = not changed.isdisjoint(seen)
        self._steady = seen
        if None not in seen:  # nothing has changed here yet, but the path may know better
            types = map(thread.cursor.type_of, key.operands)
            dims = [dim for type_ in types if not type_.is_variable for dim in type_.shape]
            self._steady = _where_equal(seen, (*numbers[: len(numbers) - len(dims)], *dims))
        self._variants: Any = None
        if is_measured or None in self._steady:
            name = skeleton, self._steady
            self._variants = trie.calls.get(name) or trie.calls.setdefault(name, Variants())
            trie.calls[skeleton] = self._variants
        elif self._is_new:  # the same call at another site is the best guess
            self._variants = trie.calls.get(skeleton)

    @staticmethod
    def of(thread: Thread, key: Key, *, is_measured: bool = False) -> Resizing | None:
        """The caller has the lock. A call that `is_measured` has sizes that depend on values."""
        cursor = thread.cursor
        if thread.keeps_sizes or not (
            (is_measured and cursor.trie.takes_dynamic) or cursor.may_go_dynamic()
        ):
            return None
        return (
            Resizing(thread, key, is_measured=is_measured) if thread.takes_whole_calls() else None
        )

    def apply(self) -> Any:
        """The call's result by a template that it has, or `BLOCKED`. The caller has the lock."""
        if not self._variants or self._thread.cursor.trie.verifying:
            return BLOCKED
        return _apply(self._thread, self._variants.templates, self._key, self._numbers)

    @property
    def wants_trace(self) -> bool:
        return bool(self._variants and self._variants.may_grow) and not (
            self._is_new or self._is_ambiguous
        )

    @property
    def leaves_it_to_parts(self) -> bool:
        """Whether the calls and ops inside it are to become dynamic, since it will not just now."""
        if self._is_new:
            return bool(self._thread.cursor.sizes)
        return bool(self._variants and not self._variants.may_grow)

    def run(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Runs the real Python, and then traces it or verifies its template."""
        templates = self._variants.templates
        templates[:] = [each for each in templates if each.assumptions.hold()]
        real = Witness(self._thread, function, args, kwargs, self._key.operands)
        if not (self._thread.cursor.trie.verifying and self._verify(real)):
            self._variants.add(
                self._thread.cursor.trie, real, lambda: self._trace(real, function, args, kwargs)
            )
        return real.result

    def _verify(self, real: Witness) -> bool:
        """False if no template serves the call."""
        for template in self._variants.templates if real.template else ():
            if found := bind(self._thread, template, self._key.operands, self._numbers):
                operands, sizes = found
                values: Any = real.operands()
                values.update(
                    (n, operands[n]._real) for n in range(len(self._key.operands), len(operands))
                )
                constants = [each.at(sizes).tensor for each in template.constants]
                values.update(enumerate(constants, -len(constants)))
                interpret(template.program, values)
                if not real.agrees(template, values.__getitem__):
                    self._variants.templates.remove(template)
                    raise VerificationError(
                        f"A remembered call at {user_line()} would have been wrong: with these "
                        "sizes, its real Python gives other results than its dynamic template."
                    )
                return True
        return False

    def _trace(self, real: Witness, function: Callable[..., Any], *arguments: Any) -> Any:
        """Equal numbers get one symbol, so whatever the Python has found equal stays so."""
        operands, numbers = self._key.operands, self._numbers
        in_reach: list[Any] = []
        _with_numbers(arguments, lambda tensor: in_reach.append(tensor._id) or tensor, int)
        hidden = {n for each in operands if each._id not in in_reach for n in each._kind.shape}
        changing = (n for n, steady in zip(numbers, self._steady, strict=True) if steady is None)
        sample = Sample()
        symbols = {
            n: sample.new_symbol(n) for n in dict.fromkeys(changing) if n > 1 and n not in hidden
        }
        traced, hits = Traced(self._thread, sample), collections.Counter[int]()

        def integer(number: int) -> Any:
            hits[number] += 1
            found = symbols.get(number)
            return number if found is None else traced.constant(formula(tf.int32, (), (found,)))

        def tensor(value: Any) -> Any:
            operand: Any = value if type(value) is LazyTensor else of_real(value)
            if operand is None:
                return value
            type_ = operand._kind
            if type(operand) is not Literal:
                shape: tuple[Dim, ...] = tuple(symbols.get(n, n) for n in type_.shape)
                return traced.operand(value, tensor_type(type_.give_enum(), shape))
            if type_.dtype.is_bool:
                return value
            hits.update(operand.elements)
            elements = tuple(symbols.get(n, n) for n in operand.elements)
            return traced.constant(formula(type_.dtype, type_.shape, elements))

        with sample:
            need(all(settled(each) < 1 << 31 for each in symbols.values()))
            args, kwargs = _with_numbers(arguments, tensor, integer)
            dims = sum(len(each._kind.shape) for each in operands if not each._kind.is_variable)
            integers = collections.Counter(numbers[: len(numbers) - dims])
            # An integer in a container that cannot hold a tensor would be taken for dynamic.
            need(all(hits[number] >= integers[number] for number in symbols))
            pattern = [symbols.get(number, number) for number in numbers]
            return Tracer(traced, function, operands, real).trace(args, kwargs, pattern)


def along_edge(thread: Thread, key: Key) -> Any:
    """The call's result by the dynamic edge that the hot path would take, or `BLOCKED`."""
    cursor = thread.cursor
    if not cursor.node.has_dynamic_edges or key.at(cursor) in cursor.node.edges:
        return BLOCKED
    skeleton, numbers = split(key.on_hot_path(cursor), key.operands)
    edge: Any = cursor.node.edges.get(skeleton) or cursor.node.edges.get((Prelude, skeleton))
    return _apply(thread, [edge.template], key, numbers) if edge else BLOCKED


def _apply(
    thread: Thread, templates: Sequence[DynamicTemplate], key: Key, numbers: tuple[int, ...]
) -> Any:
    """The result by the first template that serves these numbers, or `BLOCKED`."""

    def key_for(cursor: Cursor) -> Hashable:
        skeleton = split(key.on_hot_path(cursor), ())[0]
        # A prelude needs the lock, so its edge is kept out of the hot path's sight.
        return (Prelude, skeleton) if template.prelude else skeleton

    for template in templates if thread.takes_whole_calls() else ():
        if template.assumptions.hold() and (found := bind(thread, template, key.operands, numbers)):
            return apply(thread, template, found[0], key_for, found[1])
    return BLOCKED


def _where_equal(some: Sequence[Any], others: Sequence[Any]) -> tuple[int | None, ...]:
    return tuple([a if a == b else None for a, b in zip(some, others, strict=True)])


def _with_numbers(value: Any, tensor: Callable[[Any], Any], integer: Callable[[int], Any]) -> Any:
    """`value` with its tensors and integers changed, and the tensors that Keras hangs on those."""

    def change(leaf: Any) -> Any:
        kind = type(leaf)
        if kind is int:
            return integer(leaf)
        if kind is slice:
            return slice(change(leaf.start), change(leaf.stop), leaf.step)
        if kind is tf.TensorShape and leaf.is_fully_defined():
            dims = list(map(integer, leaf.as_list()))
            return dims if LazyTensor in map(type, dims) else leaf
        if kind is not LazyTensor and kind is not EagerTensor:
            return leaf
        made, extras = tensor(leaf), results.attached(leaf)
        for name in extras.keys() & ATTACHED if made is leaf or not results.attached(made) else ():
            extra = made if extras[name] is leaf else replace(change, extras[name])
            if made is not leaf:
                made.__dict__[name] = extra
        return made

    return replace(change, value)
