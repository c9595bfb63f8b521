"""The cursor: a thread's place in the trie, with the values of the region that is pending there."""

from __future__ import annotations

import enum
import weakref
from collections.abc import Mapping, Sequence
from typing import Protocol, TypeVar

import tensorflow as tf

from eager_hooks.backend import Backend
from eager_hooks.base.sites import Line, Site, user_site
from eager_hooks.core.lazy import BARRED, LazyTensor, next_id
from eager_hooks.core.operands import Operand
from eager_hooks.core.templates import Event, Template
from eager_hooks.core.trie import Edge, Trie, TrieNode
from eager_hooks.core.variables import VariableState
from eager_hooks.ir.region import Formula, Literal, TensorType
from eager_hooks.ir.sizes import Dim, Sizes, Steady, symbol, where_equal
from eager_hooks.ir.specs import Signature

T = TypeVar("T", bound=Template)


class Mode(enum.Enum):
    OPEN = "its ops are pending, and a known call may join them without the lock"
    PENDING = "its ops are pending"
    COLD = "its ops have all run on kernels, and each new one will at once"
    ENDED = "it has been cut"


OPEN, PENDING, COLD, ENDED = Mode


class Owner(Protocol):
    """The thread that a cursor belongs to."""

    def read(self, tensor: LazyTensor) -> tf.Tensor: ...

    def launches_hold(self) -> bool:
        """Waits for the regions that are on the device, and says whether their guards held."""


class Cursor:
    """It starts at the root of the trie. Each cut replaces it with a new one."""

    # A cut makes one, so most fields are class defaults.
    mode = ENDED
    error: BaseException | None = None
    #: Whether one of its pending ops may raise, and the ops that the program must wait for.
    guarded = False
    awaited: tuple[TrieNode, ...] = ()
    #: For each tape that is recording, the ids that it has been following in earlier regions. Those
    #: of dynamic tensors have their types there.
    carried: Sequence[Mapping[int | None, TensorType | None]] = ()
    #: The node at which it left the paths that the trie had, if it has.
    fork: TrieNode | None = None
    #: Whether a variable has been made since it began, so that it is unlikely to come again.
    has_built = False
    kernel_seconds = 0.0
    #: The values of the path's symbols.
    sizes: tuple[int, ...] = ()
    #: Whether it has passed a site whose sizes change, so that its calls may become dynamic.
    is_resized = False
    _typed_until: TrieNode | None = None

    def __init__(self, owner: Owner, trie: Trie) -> None:
        self.owner, self.trie = owner, trie
        self.node, self.mode = trie.root, PENDING
        #: The slot of each tensor and variable, by its id.
        self.slots: dict[int | None, int] = {}
        self.sources: dict[int, Operand] = {}
        self.results: dict[int, weakref.ref[LazyTensor]] = {}
        #: The Python variables among its sources, which a tape may have to name.
        self.holders: list[object] = []
        #: The user's line at each op whose error has been deferred.
        self.lines: dict[TrieNode, Line] = {}

    def advance(
        self,
        edge: Edge[Template],
        operands: Sequence[Operand],
        mode: Mode = OPEN,
        sizes: Sizes = (),
    ) -> list[LazyTensor] | None:
        """Moves down an edge, and gives its results. This is the only way to commit, and the hot
        path, which is why it is flat.

        It needs no lock. Python changes threads and runs signal handlers only at calls and loops,
        and the commit at the end has neither. Whoever gets in before that changes the cursor's node
        or its mode, and then nothing is committed and the answer is None.
        """
        if edge.only_result:  # as for most edges. This saves a tenth of a call
            slot, kind = edge.only_result
            tensor = _new(LazyTensor)
            tensor._kind = tensor._key = kind
            tensor._origin = self
            tensor._id = identity = next_id()
            self.slots[identity] = slot  # if there is no commit, no one ever sees this id
            reference = _weak(tensor)
            if self.node is not edge.start or self.mode is not mode:
                return None
            if edge.constants:
                self.sources |= edge.constants
            self.results[slot] = reference
            self.node = edge.target
            return [tensor]
        results, references, kinds, constants = [], {}, edge.results, edge.constants
        if sizes:
            kinds = [(slot, kind.at(sizes)) for slot, kind in kinds]
            constants = constants | {slot: f.at(sizes) for slot, f in edge.formulas.items()}
            grown = (*self.sizes, *[sizes[n] for n in edge.fresh])[: edge.target.symbols]
        for slot, kind in kinds:
            tensor = _new(LazyTensor)
            tensor._kind = tensor._key = kind
            tensor._origin = self
            tensor._id = identity = next_id()
            self.slots[identity] = slot  # if there is no commit, no one ever sees this id
            references[slot] = _weak(tensor)
            results.append(tensor)
        if edge.sources:
            if self.carried and self.to_carry(edge.template, operands):
                return None
            sources, slots, holders = {}, {}, []
            for position, slot in edge.sources:
                source = operands[position]
                if type(source) is LazyTensor:
                    is_anothers = source._real is None and source._origin.owner is not self.owner
                    if is_anothers and mode is OPEN:  # that thread has to deliver it first
                        return None
                    source = source._twin()
                elif type(source) is VariableState:
                    holders.append(source.holder())
                sources[slot], slots[source._id] = source, slot
            # The edge is for operands that are all distinct, and a key does not show that.
            if len(slots) < len(sources) or self.node is not edge.start or self.mode is not mode:
                return None
            self.sources |= sources
            self.slots |= slots
            self.holders += holders
        elif self.node is not edge.start or self.mode is not mode:
            return None
        if constants:
            self.sources |= constants
        if sizes and grown:
            self.sizes, self.is_resized = grown, True
        self.results |= references
        self.node = edge.target
        return results

    def edge_for(
        self,
        template: T,
        operands: Sequence[Operand],
        sizes: Sizes = (),
        *,
        grow: bool,
        site: Site | None = None,
    ) -> Edge[T] | None:
        """Follows the template through the trie from here. None if it would have to `grow`."""
        node = self.node
        edge = Edge(template, node, node, [], {}, [], [], [], {})
        symbols = self._symbols_for(template, operands, edge.fresh) if sizes else ()
        slot_of: dict[int, int] = {}  # by the template's numbers
        new: dict[int | None, int] = {}  # by id
        types: list[TensorType] = []
        for general, numbers, is_taped in template.entries:
            if not node.takes(general):
                continue
            label, free = general.at(symbols) if sizes else general, node.count
            for number in numbers:
                if number in slot_of:
                    continue
                operand = operands[number] if number >= 0 else template.constants[number]
                slot = self.slots.get(operand._id, new.get(operand._id))
                if slot is None:
                    slot, free = free, free + 1
                    if isinstance(operand, Literal):
                        edge.constants[slot] = operand
                    elif isinstance(operand, Formula):
                        edge.formulas[slot] = operand
                    else:
                        new[operand._id] = slot
                        edge.sources.append((number, slot))
                slot_of[number] = slot
            slots = tuple([slot_of[number] for number in numbers])
            child = node.children.get((label, slots, is_taped))
            if child is None:
                if not grow:
                    return None
                values = *self.sizes, *[sizes[n] for n in edge.fresh]
                child = self._grow(node, node.child(label, slots, is_taped, site, values))
                node.children[label, slots, is_taped] = child
            node, site = child, None
            if isinstance(general, Signature):
                slot_of.update(enumerate(node.results, template.arity + len(types)))
                types += general.results
                if template.may_raise(general, numbers):
                    edge.checks.append(node)
        edge.target = node
        edge.results = [(slot_of[n], types[n - template.arity]) for n in template.outputs]
        if len(edge.results) == 1 and not (edge.sources or sizes):
            edge.only_result = edge.results[0]
        return edge

    def _grow(self, node: TrieNode, child: TrieNode) -> TrieNode:
        self.trie.make_room()
        self.fork = self.fork or node
        # Initialisers make one size after another, and then never run again.
        may_vary = self.trie.takes_dynamic and not self.has_built
        if may_vary and any(map(child.is_resized_in, node.children.values())):
            self.trie.resized[user_site()], self.is_resized = None, True
        return child

    def _symbols_for(
        self, template: Template, operands: Sequence[Operand], fresh: list[int]
    ) -> list[Dim]:
        """What each of the template's symbols is on this path. Adds the new ones to `fresh`."""
        known: dict[Dim, Dim] = {}
        for operand, type_ in zip(operands, template.types, strict=True):
            if type_.measure and operand._id in self.slots:
                known.update(zip(type_.shape, self.type_of(operand).shape, strict=True))
        symbols = list(map(symbol, range(template.symbols)))
        fresh += [n for n, each in enumerate(symbols) if each not in known]
        known.update((symbols[n], symbol(new)) for new, n in enumerate(fresh, len(self.sizes)))
        return [known[each] for each in symbols]

    def dynamic_slots(self) -> dict[int, TensorType | Formula]:
        """The slots whose types or values depend on the path's symbols."""
        if self._typed_until is None:
            self._dynamic: dict[int, TensorType | Formula] = {}
        for node in self.node.path(since=self._typed_until):
            self._dynamic.update(node.new_dynamic_slots())
        self._typed_until = self.node
        return self._dynamic

    def type_of(self, operand: Operand) -> TensorType:
        """Its type as the path knows it."""
        found = self.dynamic_slots().get(self.slots.get(operand._id, -1)) if self.sizes else None
        return found if isinstance(found, TensorType) else operand._kind

    def may_go_dynamic(self) -> bool:
        """Whether sizes have changed here, or earlier in the region."""
        if self.trie.resized and not self.is_resized:
            self.is_resized = user_site() in self.trie.resized
        return self.is_resized

    def note(self, event: Event, operands: Sequence[Operand] = ()) -> None:
        """Adds a tape's event at a point where no cut may come. The caller has the lock."""
        self.shut()
        template, sizes = Template.of_event(event), tuple[int, ...]()
        if event.type and None in (steady := self._steady_shape(event, operands[0])):
            template = Template.of_dynamic_event(event, steady)
            sizes = tuple([n for n, m in zip(event.type.shape, steady, strict=True) if m is None])
        edge = self.edge_for(template, operands, sizes, grow=True)
        assert edge
        self.advance(edge, operands, self.mode, sizes)

    def _steady_shape(self, event: Event, operand: Operand) -> Steady:
        """None for each dimension that is dynamic already, or that has changed at this event."""
        trie, identity = self.trie, operand._id
        if operand._kind.is_variable or trie.verifying or not trie.takes_dynamic:
            return ()
        earlier = (types.get(identity) for types in self.carried)
        shape = (next(filter(None, earlier), None) or self.type_of(operand)).give_shape()
        here = self.node, event.kind, operand._kind.outline
        place = here, user_site()
        if place not in trie.steady:  # the same event at another site is the best guess
            guess = trie.steady.get(here, shape)
            shape = guess if where_equal(guess, shape) == guess else shape
        steady = trie.steady_at(place, shape)
        if None in steady:
            trie.steady[here] = steady
        return steady

    def to_carry(self, template: Template, operands: Sequence[Operand]) -> list[Operand]:
        """The operands that a tape follows from an earlier region, and this one has yet to meet."""
        return [
            operand
            for ids in self.carried
            for position, operand in enumerate(operands)
            if operand._id in ids
            and operand._id not in self.slots
            and position not in template.accessed
        ]

    def shut(self) -> None:
        """Sends the next call, and any that is under way without the lock, the long way."""
        if self.mode is OPEN:
            self.mode = PENDING

    @property
    def backend(self) -> Backend:
        return self.trie.backend

    def read(self, tensor: LazyTensor) -> tf.Tensor:
        return self.owner.read(tensor)

    def held(self) -> dict[int, LazyTensor]:
        """The results that someone still holds."""
        return {slot: x for slot, ref in self.results.items() if (x := ref()) is not None}

    def tensor(self, kind: TensorType, identity: int | None = None) -> LazyTensor:
        """A lazy tensor with no value and no slot."""
        tensor = _new(LazyTensor)
        tensor._kind = tensor._key = kind
        tensor._origin = self
        tensor._id = next_id() if identity is None else identity
        return tensor

    def operand_at(self, slot: int, kind: TensorType) -> Operand:
        """The value in a slot, as a new lazy tensor if no one holds the old one."""
        if slot in self.sources:
            return self.sources[slot]
        tensor = self.results[slot]() if slot in self.results else None
        if tensor is None:
            tensor = self.tensor(kind.at(self.sizes))
            self.slots[tensor._id], self.results[slot] = slot, _weak(tensor)
        return tensor

    def fail(self, error: BaseException) -> None:
        """Takes back the results that eager would never have got as far as computing."""
        self.error = error
        if self.mode is not ENDED:
            self.mode = COLD
        for tensor in self.held().values():
            if tensor._real is None:
                tensor._array, tensor._key = None, BARRED

    def release(self) -> None:
        """Lets go of its values. Its lazy tensors keep the cursor itself alive."""
        self.slots, self.sources, self.results, self.holders = {}, {}, {}, []


_new, _weak = object.__new__, weakref.ref
