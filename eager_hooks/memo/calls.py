"""The one way in for every remembered call: by its edge, by its template, or by its real Python."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from eager_hooks.base import tf_private, tuning
from eager_hooks.base.atomic import lock, no_gc
from eager_hooks.base.errors import VerificationError
from eager_hooks.base.sites import user_line
from eager_hooks.core.cursor import OPEN
from eager_hooks.core.operands import Operand
from eager_hooks.ir.sizes import Sizes
from eager_hooks.memo.dynamic.resizing import Resizing, look_up_dynamic, note_sizes
from eager_hooks.memo.dynamic.templates import split
from eager_hooks.memo.keys import Call, Key, Unkeyable, flatten
from eager_hooks.memo.recordings import record
from eager_hooks.memo.templates import BLOCKED, CallTemplate, apply
from eager_hooks.runtime import reasons
from eager_hooks.runtime.additions import only_here
from eager_hooks.runtime.metrics import counts
from eager_hooks.runtime.process import current, runtime
from eager_hooks.runtime.threads import Thread


class Attempts:
    """What is known of a call that has come twice, and has no template yet."""

    recordings = 0

    @property
    def has_hope(self) -> bool:
        return self.recordings < tuning.MAX_RECORDINGS

    def allow_another(self, thread: Thread) -> bool:
        is_allowed = self.has_hope and _may_record(thread)
        self.recordings += is_allowed
        return is_allowed


class _Skipped(NamedTuple):
    """What is known of a call that does nothing but one op with a skipped prefix."""

    name: str


#: What is known of a call with a result whose size depends on values.
_MEASURED = object()


def call(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    reads: Sequence[Any] | None = None,
    attached: bool = False,
) -> Any:
    """Gives `function(*args, **kwargs)`. This is the hot path: one lookup, and `advance`.

    `reads` is all that the call depends on, if that is not just its arguments. With `attached`,
    that includes what Keras hangs on tensors.
    """
    thread = current.thread
    cursor = thread.cursor
    if reads is None:
        reads = (*args, kwargs) if kwargs else args
    if cursor.mode is OPEN:
        node = cursor.node
        items: list[object] = [function]
        operands: list[Operand] = []
        key: Hashable
        sizes: Sizes = ()
        try:
            flatten(reads, cursor.slots.get, items, operands, attached)
            edge = node.edges.get(key := tuple(items))
            if edge is None and node.has_dynamic_edges:
                key, numbers = split(items, operands)
                edge = node.edges[key]
                while edge and (sizes := edge.template.sizes_for(numbers)) is None:
                    edge = edge.other
        except Exception:  # the long way will meet it again, and knows what to do
            edge = None
        if edge and (template := edge.template).assumptions.hold():
            if edge.checks:
                with no_gc, lock:
                    if cursor.mode is OPEN and cursor.node is node:
                        result = apply(thread, template, operands, only_here(cursor, key), sizes)
                        if result is not BLOCKED:
                            return result
            elif (outputs := cursor.advance(edge, operands, OPEN, sizes)) is not None:
                counts.nodes += template.nodes
                counts.calls_saved += template.calls
                return (
                    outputs[0] if template.is_simple else template.result(outputs, operands, sizes)
                )
    elif thread.is_catching is False:
        return function(*args, **kwargs)
    return _miss(thread, Call(function, args, kwargs), reads, attached)


def _miss(thread: Thread, real: Call, reads: Sequence[object], attached: bool) -> Any:
    if not thread.catches():
        return real.run()
    try:
        with no_gc, lock:
            key = Key(thread, real.function, reads, attached=attached)
            result, known, keeps_sizes = _look_up(thread, key)
    except Unkeyable:
        pass  # and not a call from here, whose errors would have this one as their context
    else:
        if result is not BLOCKED:
            return result
        if isinstance(known, _Skipped):
            result = thread.uncaught(real.run)
            thread.outside.count_host_op(known.name, reasons.SKIPPED)
            return result
        depth, kept_sizes, was_resized = thread.depth, thread.keeps_sizes, thread.cursor.is_resized
        node = thread.cursor.node
        try:
            if keeps_sizes:
                thread.keeps_sizes = True
                thread.enter_call()
            if isinstance(known, Resizing):
                return known.run(real)
            result = _run(thread, real, key, known)
            if not was_resized:  # its own ops may have just shown that sizes change here
                note_sizes(thread, key)
            is_new = known is None or (isinstance(known, Attempts) and known.recordings == 1)
            node.new_keys += is_new and not (kept_sizes or thread.cursor.fork)
            return result
        finally:
            thread.depth, thread.keeps_sizes = depth, kept_sizes
    return real.run()


def _look_up(thread: Thread, key: Key) -> tuple[Any, object, bool]:
    """The call's result by a template, or else `BLOCKED`, what is known of the call, and whether
    its parts are to keep their sizes, since it may yet become dynamic as a whole."""
    trie = thread.cursor.trie
    known = trie.calls.get(key.name)
    if thread.tracer and (thread.tracer.takes(key.operands) or not isinstance(known, CallTemplate)):
        raise Unkeyable
    result, resizing = look_up_dynamic(thread, key, is_measured=known is _MEASURED)
    if result is not BLOCKED:
        return result, None, False
    is_left_to_parts = bool(resizing and resizing.leaves_it_to_parts)
    if resizing and resizing.wants_trace and not isinstance(known, _Skipped):
        known = resizing
    elif is_left_to_parts and thread.cursor.sizes:
        known = None
    elif known is None:
        known = _sight(thread, key.name)
    elif isinstance(known, CallTemplate) and (thread.tracer or not trie.verifying):
        result = apply(thread, known, key.operands, key.at)
    is_hopeless = isinstance(known, Attempts) and not known.has_hope
    return result, known, not (is_hopeless or is_left_to_parts)


def _sight(thread: Thread, name: Hashable) -> Attempts | None:
    """Most keys never come again, so those seen once have a table of their own.

    Where keys keep being new, one has to come again at that very node. A step may use its rate for
    several weights, and yet never again.
    """
    trie, node = thread.cursor.trie, thread.cursor.node
    sighting = (name, node) if node.new_keys >= tuning.NEW_KEYS else name
    if sighting not in trie.sightings:
        trie.sightings[sighting] = None
        return None
    del trie.sightings[sighting]
    attempts = trie.calls[name] = Attempts()
    return attempts


def _run(thread: Thread, real: Call, key: Key, known: object) -> Any:
    """Runs the real Python, and records it if there is a reason to."""
    trie = thread.cursor.trie
    calls, name, is_verifying = trie.calls, key.name, False
    if isinstance(known, CallTemplate) and _may_record(thread):
        holds = known.assumptions.hold()
        is_verifying = holds and trie.verifying
        is_wanted = is_verifying or (not holds and known.assumptions.are_outdated())
    else:
        is_wanted = isinstance(known, Attempts) and known.allow_another(thread)
    if not is_wanted:
        return real.run()
    nodes, skipped = counts.nodes, counts.skipped
    result, template = record(thread, real, key.operands)
    if is_verifying and isinstance(known, CallTemplate):
        if not (known.is_untaped or known.does_the_same(template)):
            del calls[name]
            raise VerificationError(
                f"A remembered call at {user_line()} would have been wrong: its real Python "
                "now runs other ops, though nothing in its key has changed."
            )
    elif (counts.nodes, counts.skipped) == (nodes, skipped + 1) and len(runtime.active) == 1:
        calls[name] = _Skipped(thread.outside.last_skipped)
    elif template and template.is_measured:
        calls[name] = _MEASURED
    elif template:
        calls[name] = template
    return result


def _may_record(thread: Thread) -> bool:
    return not thread.recording and not tf_private.tapes_stopped()
