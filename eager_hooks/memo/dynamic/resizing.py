"""Decides which of a call's numbers are dynamic, and finds or makes their template."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from absl import logging

from eager_hooks.base import tuning
from eager_hooks.base.errors import VerificationError
from eager_hooks.base.sites import user_line, user_site
from eager_hooks.core.cursor import Cursor
from eager_hooks.core.lazy import EagerTensor, LazyTensor
from eager_hooks.core.operands import of_real
from eager_hooks.ir.interpreter import interpret
from eager_hooks.ir.region import Literal, formula, tensor_type
from eager_hooks.ir.sizes import Dim, Sample, Untraceable, need, settled
from eager_hooks.memo import results
from eager_hooks.memo.dynamic.templates import DynamicTemplate, apply_any, bind, split
from eager_hooks.memo.dynamic.tracers import Traced, Tracer
from eager_hooks.memo.dynamic.witnesses import Witness
from eager_hooks.memo.keys import ATTACHED, Key
from eager_hooks.memo.stand_ins import replace
from eager_hooks.memo.templates import BLOCKED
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

    def add(self, real: Witness, trace: Callable[[], DynamicTemplate]) -> DynamicTemplate | None:
        """Any exception means only that the call's Python needs the sizes."""
        try:
            need(real.template is not None)
            self.templates.append(trace())
        except (Untraceable, Exception) as error:
            logging.vlog(1, "The call at %s keeps its sizes: %r", user_line(), error, exc_info=True)
            self._failures += 1
            return None
        return self.templates[-1]


class Resizing:
    """One call, in a region where sizes change."""

    def __init__(self, thread: Thread, key: Key, *, is_measured: bool) -> None:
        self._thread, self._key = thread, key
        trie = thread.cursor.trie
        skeleton, self._numbers = split(key.name, key.operands)
        # What the numbers have always been at this site, with None where they have changed.
        before: Any = trie.calls.get(place := (user_site(), skeleton))
        self._is_new = before is None
        pairs = zip(before or self._numbers, self._numbers, strict=True)
        self._steady = trie.calls[place] = tuple([a if a == b else None for a, b in pairs])
        dims = [
            dim
            for each in key.operands
            if not each._kind.is_variable
            for dim in thread.cursor.type_of(each).shape
        ]
        on_path = [*self._numbers[: len(self._numbers) - len(dims)], *dims]
        self._steady = tuple(
            [a if a == b else None for a, b in zip(self._steady, on_path, strict=True)]
        )
        self._variants: Any = None
        if is_measured or None in self._steady:
            name = skeleton, self._steady
            self._variants = trie.calls.get(name) or trie.calls.setdefault(name, Variants())

    @staticmethod
    def of(thread: Thread, key: Key, *, is_measured: bool = False) -> Resizing | None:
        """The caller has the lock. A call that `is_measured` has sizes that depend on values."""
        if thread.keeps_sizes or not (is_measured or thread.cursor.may_go_dynamic()):
            return None
        return (
            Resizing(thread, key, is_measured=is_measured) if thread.takes_whole_calls() else None
        )

    def apply(self) -> Any:
        """The call's result by a template that it has, or `BLOCKED`. The caller has the lock."""
        thread, key = self._thread, self._key
        if not self._variants or thread.cursor.trie.verifying:
            return BLOCKED

        def key_for(cursor: Cursor) -> Any:
            return split(key.on_hot_path(cursor), ())[0]

        templates = self._variants.templates
        return apply_any(thread, templates, key.operands, self._numbers, key_for)

    @property
    def wants_trace(self) -> bool:
        return bool(self._variants and self._variants.may_grow and not self._is_new)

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
            self._variants.add(real, lambda: self._trace(real, function, args, kwargs))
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
