"""The trace: a tree of all that has run under one set of options. A path in it is a region."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

from eager_hooks.region import Attrs, Literal
from eager_hooks.tracing.boundaries import Novelties
from eager_hooks.tracing.signatures import Form, Signature
from eager_hooks.values.operands import Operand, kind_of

if TYPE_CHECKING:
    from eager_hooks.backend import Backend
    from eager_hooks.entries.function_calls import Calls
    from eager_hooks.running.plans import Ending
    from eager_hooks.sites import Line, Site

#: The prefixes that TFR leaves to TensorFlow.
ALWAYS_SKIPPED = ("IdentityOp", "NoOp", "OptionalHasValue", "OptionalGetValue", "VarHandleOp")

# Past either limit the trace starts afresh. Compiled programs live on in the backend.
MAX_STEPS = 65_536
MAX_ENTRIES = 16_384

traces: weakref.WeakSet[Trace] = weakref.WeakSet()


class Step:
    """A place in the trace, and the op or the event of a tape that leads there.

    The values of a path are numbered in the order in which they turn up. Such a number is a *slot*.
    A *source* is a value that comes from outside the path.
    """

    __slots__ = (
        *("ahead", "branches", "bytes", "count", "edges", "ending", "ends", "event", "operands"),
        *("parent", "results", "signature", "site", "size", "taped", "writes"),
    )

    def __init__(self, parent: Step | None, *, ahead: bool) -> None:
        self.parent = parent
        self.signature: Signature | None = None
        self.event: Any = None
        self.operands: tuple[int, ...] = ()
        self.results = range(0)
        self.taped = False
        self.site: Site | None = None  # None inside a remembered call, unless it starts the path
        # Of the whole path so far: slots, ops, the bytes of its sources, and whether it writes.
        self.count: int = parent.count if parent else 0
        self.size: int = parent.size if parent else 0
        self.bytes: int = parent.bytes if parent else 0
        self.writes: bool = parent.writes if parent else False
        #: The next steps, and the shortcuts of remembered calls.
        self.edges: dict[Hashable, Any] = {}
        self.branches = 0
        #: How many executables lie on the paths through here.
        self.ahead = int(ahead)
        #: Why a region that gets here goes no further, if so.
        self.ends: str | None = None
        self.ending: Ending | None = None

    def path(self, since: Step | None = None) -> list[Step]:
        """The steps up to here that come after `since`, or after the root."""
        steps, step = [], self
        while step is not since and step.parent:
            steps.append(step)
            step = step.parent
        return steps[::-1]


class Trace:
    """The tree, with every table whose entries hold only for its options."""

    def __init__(
        self,
        backend: Backend,
        skip: tuple[str, ...],
        *,
        always: bool,
        immediate: bool = False,
        strict: bool = False,
        verifying: bool = False,
    ) -> None:
        self.backend = backend
        self.skip = ALWAYS_SKIPPED + skip
        #: Whether every region is deferred, executable or not.
        self.always = always
        self.immediate = immediate
        self.strict = strict
        #: Whether the real Python of remembered calls runs every time, to check their templates.
        self.verifying = verifying
        #: The lines at which a guard has tripped. They raise at the op from then on.
        self.failed_lines: set[Line] = set()
        self.root = Step(None, ahead=always)
        self.steps = 0
        #: What the regions that ran on kernels have taken.
        self.kernel_seconds = 0.0
        self.novelties = Novelties()
        self.forms: dict[Hashable, Form] = {}
        self.signatures: dict[Hashable, Signature] = {}
        self.folds: dict[Hashable, list[Literal] | None] = {}
        self.templates: dict[Hashable, Any] = {}
        self.calls: dict[Hashable, Calls] = {}
        traces.add(self)

    def form(self, name: str, attrs: Attrs) -> Form:
        found = self.forms.get((name, attrs))
        if found is None:
            found = self.forms[name, attrs] = Form(name, attrs, self.backend.support(name, attrs))
        return found

    def grow(
        self,
        parent: Step,
        edge: Any,
        slots: tuple[int, ...],
        operands: Sequence[Operand],
        *,
        taped: bool,
    ) -> Step:
        """A new step after `parent`, by a signature or an event."""
        step = Step(parent, ahead=self.always)
        step.operands, step.taped = slots, taped
        for slot, operand in zip(slots, operands, strict=True):
            if slot >= step.count:
                kind = kind_of(operand)
                step.count += 1
                step.bytes += 0 if kind.is_variable else kind.bytes
        if isinstance(edge, Signature):
            assert edge.op
            step.signature = edge
            step.results = range(step.count, step.count + len(edge.op.results))
            step.count = step.results.stop
            step.size += 1
            step.writes |= bool(edge.written)
        else:
            step.event = edge
        parent.edges[edge, taped, slots] = step
        parent.branches += 1
        self.steps += 1
        return step

    def raises_at(self, line: Line) -> bool:
        return self.immediate or line in self.failed_lines

    def _tables(self) -> list[dict[Hashable, Any]]:
        """Those that steps of the tree depend on."""
        return [self.forms, self.signatures, self.templates, self.calls]

    def keep_in_bounds(self) -> None:
        if len(self.folds) > MAX_ENTRIES:
            self.folds.clear()
        if max(map(len, self._tables())) > MAX_ENTRIES:
            self.forget()
        elif self.steps > MAX_STEPS:
            self.forget_paths()

    def forget(self) -> None:
        for table in (self.folds, *self._tables()):
            table.clear()
        self.forget_paths()

    def forget_paths(self) -> None:
        """Starts a new tree. A pending region needs only the way from its step to the old root."""
        steps, self.root, self.steps = [self.root], Step(None, ahead=self.always), 0
        while steps:
            step = steps.pop()
            steps += [child for child in step.edges.values() if type(child) is Step]
            step.edges, step.ending = {}, None
