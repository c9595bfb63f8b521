"""Decides which of a call's numbers are dynamic, and finds or makes their template."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from absl import logging

from eager_hooks.base import tuning
from eager_hooks.base.errors import VerificationError
from eager_hooks.base.sites import Site, user_line, user_site
from eager_hooks.core.cursor import Cursor
from eager_hooks.core.trie import Trie
from eager_hooks.ir.sizes import Sample, Steady, Untraceable, where_equal
from eager_hooks.memo.dynamic.arguments import SymbolicArguments
from eager_hooks.memo.dynamic.templates import DynamicTemplate, Prelude, bind, split
from eager_hooks.memo.dynamic.tracers import Traced, Tracer
from eager_hooks.memo.dynamic.witnesses import Witness
from eager_hooks.memo.keys import Call, Contents, Key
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
        # Once a trace has worked, one that fails may have met sizes that are out of the ordinary.
        allowed = tuning.MAX_FAILED_TRACES if self.templates else 1
        return self._failures < allowed and not is_full

    def add(
        self, thread: Thread, real: Witness, trace: Callable[[], DynamicTemplate]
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
        thread.cursor.trie.forget_variety(tape.line for tape in thread.tapes.recording)
        return self.templates[-1]


class Resizing:
    """One call, in a region where sizes change."""

    def __init__(self, thread: Thread, key: Key, *, is_measured: bool) -> None:
        self._thread, self._key = thread, key
        trie = thread.cursor.trie
        skeleton, self._numbers = split(key.name, key.operands)
        numbers = self._numbers
        place = user_site(), skeleton
        self._is_new = _is_new(trie, *place)
        seen = trie.steady_at(place, numbers)
        # Equal numbers share a symbol, so one that equals a steady number has to stay as it is. The
        # first time, that may be chance, and is no reason for a template.
        self._pinned = pinned = frozenset(_changing(numbers, seen)).intersection(seen)
        self._is_ambiguous = bool(pinned) and (place, pinned) not in trie.steady
        if self._is_ambiguous:
            trie.steady[place, pinned] = ()
        steady = seen
        if None not in seen:  # nothing has changed here yet, but the path may know better
            types = map(thread.cursor.type_of, key.operands)
            dims = [dim for type_ in types if not type_.is_variable for dim in type_.shape]
            steady = where_equal(seen, (*numbers[: len(numbers) - len(dims)], *dims))
        self._changing, self._is_measured = _changing(numbers, steady), is_measured
        variants = None
        if is_measured or None in steady:
            name = skeleton, steady
            variants = trie.calls.get(name) or trie.calls.setdefault(name, Variants())
            trie.calls[skeleton] = variants
        elif self._is_new:  # the same call at another site is the best guess
            variants = trie.calls.get(skeleton)
        self._variants = variants if isinstance(variants, Variants) else None

    def apply(self) -> Any:
        """The call's result by a template that it has, or `BLOCKED`. The caller has the lock."""
        if not self._variants or self._thread.cursor.trie.verifying:
            return BLOCKED
        return _apply(self._thread, self._variants.templates, self._key, self._numbers)

    @property
    def wants_trace(self) -> bool:
        has_symbols = self._is_measured or bool(self._changing)
        is_due = has_symbols and not (self._is_new or self._is_ambiguous)
        return is_due and bool(self._variants and self._variants.may_grow)

    @property
    def leaves_it_to_parts(self) -> bool:
        """Whether the calls and ops inside it are to become dynamic, since it will not just now."""
        if self._is_new:
            return bool(self._thread.cursor.sizes)
        return bool(self._variants and not self._variants.may_grow)

    def run(self, call: Call) -> Any:
        """Runs the real Python, and then traces it or verifies its template."""
        variants, thread = self._variants, self._thread
        assert variants
        variants.templates[:] = [each for each in variants.templates if each.assumptions.hold()]
        real = Witness(thread, call, self._key.operands)
        if not (thread.cursor.trie.verifying and self._verify(real, variants.templates)):
            variants.add(thread, real, lambda: self._trace(real, call))
        return real.result

    def _verify(self, real: Witness, templates: list[DynamicTemplate]) -> bool:
        """False if no template serves the call."""
        for template in templates if real.template else ():
            if found := bind(self._thread, template, self._key.operands, self._numbers):
                if not real.confirms(template, *found):
                    templates.remove(template)
                    raise VerificationError(
                        f"A remembered call at {user_line()} would have been wrong: with these "
                        "sizes, its real Python gives other results than its dynamic template."
                    )
                return True
        return False

    def _trace(self, real: Witness, call: Call) -> DynamicTemplate:
        operands, traced = self._key.operands, Traced(self._thread, Sample())
        changing = [n for n in self._changing if n not in self._pinned]
        with traced.sample:
            given = SymbolicArguments(traced, call, operands, self._numbers, changing)
            tracer = Tracer(traced, call.function, operands, real)
            return tracer.trace(given.args, given.kwargs, given.pattern)


def _changing(numbers: Sequence[int], steady: Steady) -> list[int]:
    """The numbers that may become symbols. A 0 or a 1 never does, as it may broadcast."""
    return [n for n, old in zip(numbers, steady, strict=True) if old is None and n > 1]


def _is_new(trie: Trie, site: Site, skeleton: tuple[object, ...]) -> bool:
    """Whether a call has not come at this site before, or may as well not have.

    That is so for one that takes a list whose length keeps changing, such as an episode's actions.
    A template would fix that length, which its ops need not. The same goes for a float or an array
    whose value keeps changing.
    """
    is_first = (site, skeleton) not in trie.steady

    def varieties(*left_out: type) -> int:
        rest = site, left_out, frozenset([item for item in skeleton if type(item) not in left_out])
        count = trie.varieties[rest] = trie.varieties.get(rest, 0) + is_first
        return count

    lengths, values = varieties(int), varieties(float, Contents)
    return is_first or lengths > tuning.LOOP_FORKS or values > tuning.NEW_KEYS


def look_up_dynamic(
    thread: Thread, key: Key, *, is_measured: bool = False
) -> tuple[Any, Resizing | None]:
    """The call's result by a dynamic template, or `BLOCKED`, and its `Resizing` if it has one.

    The caller has the lock. A call that `is_measured` has sizes that depend on values.
    """
    cursor, result = thread.cursor, _along_edge(thread, key)
    if result is not BLOCKED:
        return result, None
    if thread.keeps_sizes or not thread.takes_whole_calls():
        note_sizes(thread, key)
        return BLOCKED, None
    varies = is_measured or cursor.node.new_keys >= tuning.NEW_KEYS
    if not ((varies and cursor.trie.takes_dynamic) or cursor.may_go_dynamic()):
        return BLOCKED, None
    resizing = Resizing(thread, key, is_measured=is_measured)
    return resizing.apply(), resizing


def note_sizes(thread: Thread, key: Key) -> None:
    """For a call that cannot be dynamic just now, so that it is ready to be at its next sight."""
    if thread.cursor.is_resized and not thread.tracer:
        skeleton, numbers = split(key.name, key.operands)
        thread.cursor.trie.steady_at((user_site(), skeleton), numbers)


def _along_edge(thread: Thread, key: Key) -> Any:
    """The call's result by the dynamic edge that the hot path would take, or `BLOCKED`."""
    cursor = thread.cursor
    if not cursor.node.has_dynamic_edges or key.at(cursor) in cursor.node.edges:
        return BLOCKED
    skeleton, numbers = split(key.on_hot_path(cursor), key.operands)
    edge = cursor.node.edges.get(skeleton) or cursor.node.edges.get((Prelude, skeleton))
    return _apply(thread, [x.template for x in edge.variants()], key, numbers) if edge else BLOCKED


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
