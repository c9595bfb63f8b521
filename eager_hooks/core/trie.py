"""The trie: a tree of all that has run under one set of options. A path in it is a region.

The values of a path are numbered in the order in which they turn up. Such a number is a *slot*. A
*source* is a value that comes from outside the path.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from operator import eq
from typing import Any, Generic, NamedTuple, TypeVar

from eager_hooks.backend import Backend
from eager_hooks.base import tuning
from eager_hooks.base.caches import BoundedCache
from eager_hooks.base.sites import Line, Site
from eager_hooks.core.templates import Event, Label, Template
from eager_hooks.ir import kernels
from eager_hooks.ir.ranges import Range
from eager_hooks.ir.region import Attrs, Formula, Literal, Op, TensorType
from eager_hooks.ir.sizes import Sizes, Steady, symbols_in, where_equal
from eager_hooks.ir.specs import Kernel, OpSpec, Signature

T = TypeVar("T", bound=Template, covariant=True)

#: The prefixes that TFR leaves to TensorFlow.
ALWAYS_SKIPPED = ("IdentityOp", "NoOp", "OptionalHasValue", "OptionalGetValue", "VarHandleOp")

#: An op or event together with the user's lines that run it.
Place = tuple[Hashable, Site]


def place_of(label: Label, site: Site) -> Place:
    """Symbols have other numbers on each path, so a dynamic op is known by its spec."""
    if not label.dims:
        return label, site
    return label.spec if isinstance(label, Signature) else label.kind, site


class Proof(NamedTuple):
    """The sources that decided an op's check when it last held, and what mattered of them."""

    slots: list[int]
    identities: list[object]
    sizes: Sizes
    #: Any values within these ranges will do as well. None if it took these very values.
    ranges: list[Range | None] | None


class TrieNode:
    """A point in the trie, with the op or event that leads there."""

    # A program that never repeats makes one for each op, so most fields are class defaults.
    parent: TrieNode | None = None
    label: Label
    signature: Signature | None = None
    operands: tuple[int, ...] = ()
    results = range(0)
    #: Where it first ran. Inside a call, only the first op has a site.
    site: Site | None = None
    #: Why a region that gets here goes no further, if so.
    ends: str | None = None

    # Of the whole path so far: its slots, its ops, the bytes of its sources, and whether it writes.
    count = size = bytes = 0
    writes = False
    #: How many symbols its dynamic sizes have, and whether a dynamic call has been made from here.
    symbols = 0
    has_dynamic_edges = False
    #: How many calls from here had a new key and yet took a known path, as `x[i]` does.
    new_keys = 0

    #: How many virtual tapes are recording.
    tapes = 0
    #: A bit for each slot that a tape may be following, and for those of them that ops have made.
    tracked = derived = 0
    #: Whether the op takes a tracked slot, and the values that its gradient then needs.
    is_taped = False
    saves: tuple[tuple[int, TensorType], ...] = ()

    #: For each operand, the node that last gave it a value. Only checks work these out.
    producers: tuple[TrieNode | None, ...] | None = None
    proof: Proof | None = None

    def __init__(self) -> None:
        self.children: dict[tuple[Label, tuple[int, ...], bool], TrieNode] = {}
        #: The calls that have been made from here, by their keys. Each caller knows which class
        #: of template its keys lead to.
        self.edges: dict[Hashable, Edge[Any]] = {}

    def takes(self, label: Label) -> bool:
        """While no virtual tape is recording, events are left out of the path."""
        return type(label) is not Event or bool(self.tapes) or label.kind == "open"

    def child(
        self, label: Label, slots: tuple[int, ...], is_taped: bool, site: Site | None, sizes: Sizes
    ) -> TrieNode:
        """A new node after this one. An interrupt may come, so it joins `children` only later."""
        node = TrieNode()
        node.parent, node.label, node.operands, node.site = self, label, slots, site
        node.count, node.bytes = self.count, self.bytes
        node.symbols = max(self.symbols, symbols_in(label.dims)) if label.dims else self.symbols
        node.tapes, node.tracked, node.derived = self.tapes, self.tracked, self.derived
        types = label.types if isinstance(label, Signature) else filter(None, [label.type])
        for slot, type_ in zip(slots, types, strict=True):
            if slot == node.count:
                node.count += 1
                node.bytes += 0 if type_.is_variable else type_.at(sizes).bytes
        if isinstance(label, Event):
            node.size, node.writes = self.size, self.writes
            node.tapes += {"open": 1, "close": -1}.get(label.kind, 0)
            node.tracked |= sum(1 << slot for slot in slots)
            return node
        node.signature, node.size = label, self.size + 1
        node.writes = self.writes or bool(label.written)
        node.results = range(node.count, node.count + len(label.results))
        node.count = node.results.stop
        if is_taped and node.tapes and any(node.tracked >> slot & 1 for slot in slots):
            node._track(label)
        return node

    def _track(self, signature: Signature) -> None:
        self.is_taped = True
        results = list(zip(self.results, signature.results, strict=True))
        made = sum(1 << n for n, kind in results if kind.dtype.is_floating or kind.dtype.is_complex)
        self.tracked, self.derived = self.tracked | made, self.derived | made
        values = self.values
        kept = kernels.kept_by_tapes(signature.spec.name, len(self.operands), len(results))
        self.saves = tuple(values[position] for position in kept)

    @property
    def op(self) -> Signature:
        assert self.signature
        return self.signature

    @property
    def values(self) -> list[tuple[int, TensorType]]:
        """The slot and the type of each of the op's operands, and then of its results."""
        slots, types = (*self.operands, *self.results), (*self.op.types, *self.op.results)
        return list(zip(slots, types, strict=True))

    def new_dynamic_slots(self) -> Iterator[tuple[int, TensorType | Formula]]:
        """Those of the slots that it adds to the path whose types or values are dynamic."""
        label, first = self.label, self.parent.count if self.parent else 0
        kinds = (*label.kinds, *label.results) if isinstance(label, Signature) else (label.type,)
        for slot, kind in zip((*self.operands, *self.results), kinds, strict=False):
            if slot >= first and (
                isinstance(kind, Formula) or (isinstance(kind, TensorType) and kind.measure)
            ):
                yield slot, kind

    def is_resized_in(self, other: TrieNode) -> bool:
        """Whether a sibling runs the same op at the same site, on other sizes that are static."""
        one, two = self.signature, other.signature
        if not (one and two) or one.dims or two.dims or one.spec is not two.spec:
            return False
        outlines = ([type_.outline for type_ in op.types] for op in (one, two))
        is_alike = (self.site, self.operands) == (other.site, other.operands) and eq(*outlines)
        return is_alike and (one.kinds, one.results) != (two.kinds, two.results)

    @property
    def kernel(self) -> Kernel:
        return self.op.spec.run

    @property
    def place(self) -> Place:
        return place_of(self.label, self.site or ())

    @property
    def written(self) -> list[int]:
        """The slots of the variables that it writes."""
        return [self.operands[n] for n in self.signature.written] if self.signature else []

    def path(self, since: TrieNode | None = None) -> list[TrieNode]:
        """The nodes up to here that come after `since`, or after the root."""
        nodes, node = [], self
        while node is not since and node.parent:
            nodes.append(node)
            node = node.parent
        return nodes[::-1]

    def ops(self, since: TrieNode | None = None) -> list[TrieNode]:
        return [node for node in self.path(since) if node.signature]

    def end_here(self, reason: str) -> None:
        """With no edges, a call made from here misses the hot path, and so meets the cut."""
        self.ends, self.edges = self.ends or reason, {}


@dataclass(slots=True, eq=False)
class Edge(Generic[T]):
    """A template as it joins the trie at one node: all that `Cursor.advance` has to know."""

    template: T
    start: TrieNode
    target: TrieNode
    #: The operands that are new to the path, each as a position and a slot.
    sources: list[tuple[int, int]]
    constants: dict[int, Literal]
    #: The slot and the type of each of the template's outputs.
    results: list[tuple[int, TensorType]]
    #: The ops that may raise.
    checks: list[TrieNode]
    #: Of a dynamic template: its symbols that are new to the path, and its formulas by slot.
    fresh: list[int]
    formulas: dict[int, Formula]
    #: Its result, if it has just one, is static, and takes no operand that is new to the path.
    only_result: tuple[int, TensorType] | None = None
    #: The edge under the same key for other sizes, which this one's template may not serve.
    other: Edge[T] | None = None

    def variants(self) -> Iterator[Edge[T]]:
        edge: Edge[T] | None = self
        while edge:
            yield edge
            edge = edge.other


class Trie:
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
        #: Whether every region is compiled, from its first sight.
        self.always = always
        self.immediate = immediate
        self.strict = strict
        #: Whether a region may hold pure ops that have no lowering. `strict` would have them named.
        self.takes_unlowered = not (always or strict)
        #: Whether calls get dynamic templates. Only graphs run those, and `verifying` checks them.
        self.takes_dynamic = verifying or not always
        #: Whether a thread may stop catching ops where that does not pay.
        self.may_back_off = not (always or strict or verifying)
        #: Whether the real Python of remembered calls runs every time, to check their templates.
        self.verifying = verifying
        #: The lines at which a deferred error was found. They raise at the op from then on.
        self.failed_lines: set[Line] = set()
        self.forget()

    def forget(self) -> None:
        limit = tuning.MAX_ENTRIES
        self.specs = BoundedCache[Hashable, OpSpec](limit)
        self.signatures = BoundedCache[Hashable, Signature](limit)
        self.folds = BoundedCache[Hashable, list[Literal] | None](limit)
        #: The ops whose checks have held, each with the literals that it checked.
        self.accepted = BoundedCache[Hashable, None](limit)
        #: What the layers above know of calls, and the keys of those that have come only once.
        self.calls = BoundedCache[Hashable, object](limit)
        self.sightings = BoundedCache[Hashable, None](limit)
        #: The places before which the cut policy ends regions, with its reasons and its evidence.
        self.boundaries = BoundedCache[Place, str | None](limit)
        self.tallies = BoundedCache[Hashable, int](limit)
        #: The sites at which paths have forked by sizes alone.
        self.resized = BoundedCache[Site, None](limit)
        self.steady = BoundedCache[Hashable, Steady](limit)
        #: With how many lengths of its lists, or values of its floats, a call has come at a site.
        self.varieties = BoundedCache[Hashable, int](limit)
        #: For each line that opens a tape: in how many ways its pieces have followed each other.
        self.tapes_sequences = BoundedCache[Line, int](limit)
        self.forget_paths()

    def forget_paths(self) -> None:
        """Starts a new tree. A pending region needs only the way from its node to the old root."""
        for node in list(self.walk()) if hasattr(self, "root") else ():
            node.children, node.edges = {}, {}
        self.root, self.size = TrieNode(), 0
        #: What the layers above know of a node: its exit, and the backward passes that end there.
        self.notes: dict[Hashable, object] = {}

    def spec(self, name: str, attrs: Attrs) -> OpSpec:
        found = self.specs.get(key := Op(name, attrs, ()))
        if found is None:
            found = self.specs[key] = OpSpec(name, attrs, self.backend.support(name, attrs))
        return found

    def tally(self, key: Hashable) -> int:
        count = self.tallies[key] = self.tallies.get(key, 0) + 1
        return count

    def steady_at(self, place: Hashable, numbers: Steady) -> Steady:
        """Notes the numbers, and gives what they have always been at this place."""
        steady = self.steady[place] = where_equal(self.steady.get(place, numbers), numbers)
        return steady

    def forget_variety(self, tapes: Iterable[Line]) -> None:
        """Paths, and the pieces of these tapes, have differed so far by sizes that are now dynamic.

        Otherwise they would be cut for that (`read_under_a_tape` in the benchmarks).
        """
        self.tallies.clear()
        for line in tapes:
            self.tapes_sequences.pop(line, None)

    def make_room(self) -> None:
        """Counts a node, an edge or a note that is about to be added."""
        self.size += 1
        if self.size > tuning.MAX_NODES:
            self.forget_paths()

    def walk(self) -> Iterator[TrieNode]:
        nodes = [self.root]
        while nodes:
            yield (node := nodes.pop())
            nodes += node.children.values()
