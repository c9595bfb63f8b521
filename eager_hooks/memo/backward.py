"""Remembers a backward pass over spans of virtual tapes, as one call.

Its operands are its arguments, and then the values of the forward pass that its ops take. If the
forward pass has dynamic sizes, its symbols are the template's.
"""

import functools
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from eager_hooks.base.atomic import lock, no_gc
from eager_hooks.core.cursor import OPEN
from eager_hooks.core.lazy import EagerTensor, LazyTensor
from eager_hooks.core.operands import Operand, for_tape, stand_in
from eager_hooks.core.pieces import Piece, TensorAt
from eager_hooks.core.trie import TrieNode
from eager_hooks.ir.folding import is_shape_like
from eager_hooks.ir.region import Formula, Literal, TensorType, tensor_type
from eager_hooks.ir.sizes import Dim, Sample, symbol
from eager_hooks.memo.calls import Attempts
from eager_hooks.memo.dynamic.resizing import Variants
from eager_hooks.memo.dynamic.templates import DynamicTemplate, split
from eager_hooks.memo.dynamic.tracers import Traced, Tracer
from eager_hooks.memo.dynamic.witnesses import Witness
from eager_hooks.memo.keys import Call, Key, Unkeyable
from eager_hooks.memo.recordings import record
from eager_hooks.memo.stand_ins import replace
from eager_hooks.memo.templates import BLOCKED, CallTemplate, apply
from eager_hooks.runtime.additions import only_here
from eager_hooks.runtime.metrics import counts
from eager_hooks.runtime.threads import Thread

#: A value of the forward pass: the index of its piece, and its slot there.
Position = tuple[int, int]
#: Fills a real tape with the tensors that it is given, and gives the function that goes back.
Prepare = Callable[[TensorAt], Callable[..., Any]]


class _Remembered(NamedTuple):
    template: CallTemplate
    #: The forward values from regions that have ended, and from the one that is pending.
    past: list[tuple[Position, TensorType]]
    pending: list[tuple[Position, TensorType]]


class Backward(Attempts):
    """What is known of the backward passes over the same ops."""

    def __init__(self) -> None:
        self.sights = 0
        self.remembered: list[_Remembered] = []
        self.variants = Variants()
        #: The axes, shapes and indices that the gradient functions were free to look at.
        self.constants: dict[Position, Literal] = {}
        #: Those that have since changed, and are given to them as lazy tensors.
        self.varying: set[Position] = set()
        #: The events by which the tape came to watch its variables.
        self.variables: list[tuple[int, TrieNode]] | None = None


class Gradient:
    """One backward pass. Making it, and `repeat`, need the lock."""

    def __init__(
        self,
        thread: Thread,
        pieces: Sequence[Piece],
        name: Hashable,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        history: Callable[[Sequence[Operand]], Hashable] = lambda given: None,
    ) -> None:
        """`name` and `history` must fix the ops, and where the arguments come from."""
        self._thread, self._pieces, self._args, self._kwargs = thread, pieces, args, kwargs
        self._sizes = tuple([size for piece in pieces for size in piece.cursor.sizes])
        self.backward, self._given, self._numbers = Backward(), list[Operand](), self._sizes
        try:
            key = Key(thread, name, (*args, kwargs), attached=False)
        except Unkeyable:
            pass
        else:
            outline, numbers = split(key.name, key.operands) if self._sizes else (key.name, ())
            self._given, self._numbers = key.operands, self._sizes + numbers
            symbols = [len(piece.cursor.sizes) for piece in pieces]
            self.backward = self._backward((outline, history(key.operands), *symbols))
        self.backward.sights += 1

    def _backward(self, key: Hashable) -> Backward:
        trie = self._thread.cursor.trie
        found = trie.notes.get(key)
        if not isinstance(found, Backward):
            trie.make_room()
            found = trie.notes[key] = self.backward
        return found

    def repeat(self) -> Any:
        """The result by a template, or `BLOCKED`."""
        backward = self.backward
        changed = [
            (index, slot)
            for (index, slot), value in backward.constants.items()
            if self._pieces[index].operand(slot, value.type) is not value
        ]
        if changed:
            backward.varying.update(changed)
            backward.remembered, backward.constants = [], {}
        for each in backward.remembered:
            template = each.template
            sizes = (
                template.sizes_for(self._numbers) if isinstance(template, DynamicTemplate) else ()
            )
            if sizes is not None and template.assumptions.hold():
                return self._apply(each, sizes)
        return BLOCKED

    def _apply(self, remembered: _Remembered, sizes: tuple[int, ...]) -> Any:
        thread, cursor, pieces = self._thread, self._thread.cursor, self._pieces
        template, past, pending = remembered
        operands = self._given + [_value(pieces[n], slot, kind) for (n, slot), kind in past]
        if not all(map(thread.admit, operands)):
            return BLOCKED
        # The values of the pending region are in their slots, so a known edge needs none of them.
        ids = [operand._id for operand in operands]
        first = {identity: -1 - position for position, identity in enumerate(ids)}
        key = template, *map(cursor.slots.get, ids, map(first.get, ids))
        thread.reopen()
        edge = cursor.node.edges.get(key) if cursor.mode is OPEN else None
        if (
            edge
            and not edge.checks
            and (outputs := cursor.advance(edge, operands, OPEN, sizes)) is not None
        ):
            counts.nodes += template.nodes
            counts.calls_saved += template.calls
            return template.result(outputs, operands, sizes)
        operands += [_value(pieces[n], slot, kind) for (n, slot), kind in pending]
        return apply(thread, template, operands, only_here(cursor, key), sizes)

    def run(self, prepare: Prepare) -> Any:
        """Goes back through a real tape, and remembers how if this pass has come before."""
        thread, backward = self._thread, self.backward
        with no_gc, lock:
            forward = _Forward(self._pieces, backward.varying)
            call = Call(forward.fill(prepare), self._args, self._kwargs)
        operands = [*self._given, *forward.values.values()]
        has_hope = backward.variants.may_grow if self._sizes else backward.has_hope
        kept_sizes = thread.keeps_sizes
        try:
            thread.keeps_sizes |= has_hope
            if backward.sights == 1 or thread.cursor.trie.verifying or not has_hope:
                return call.run()
            template: CallTemplate | None
            if self._sizes:
                real = Witness(thread, call, operands)
                trace = functools.partial(self._trace, prepare, forward, operands, real)
                result = real.result
                template = backward.variants.add(thread, real, trace)
            else:
                backward.recordings += 1
                result, template = record(thread, call, operands)
                backward.remembered.clear()
        finally:
            thread.keeps_sizes = kept_sizes
        if template and not template.is_measured:
            self._remember(template, forward)
        return result

    def _remember(self, template: CallTemplate, forward: "_Forward") -> None:
        given = len(self._given)
        if any(given <= n < template.arity for n in template.leaves):
            return
        places = dict(enumerate(((each, forward.types[each]) for each in forward.values), given))
        used = sorted(n for n in template.inputs | template.accessed if n >= given)
        past = [n for n in used if forward.is_past[places[n][0][0]]]
        pending = sorted({*used} - {*past})
        kept = template.on([*range(given), *past, *pending])
        values = [places[n] for n in past], [places[n] for n in pending]
        self.backward.remembered.append(_Remembered(kept, *values))
        self.backward.constants = forward.constants

    def _trace(
        self, prepare: Prepare, forward: "_Forward", operands: Sequence[Operand], real: Witness
    ) -> DynamicTemplate:
        sample = Sample(self._sizes)
        traced, numbers = Traced(self._thread, sample), list(map(symbol, range(len(self._sizes))))
        starts = itertools.accumulate((len(each.cursor.sizes) for each in self._pieces), initial=0)
        symbols = {
            piece: numbers[start:] for piece, start in zip(self._pieces, starts, strict=False)
        }

        def tensor_at(piece: Piece, slot: int, kind: TensorType) -> tf.Tensor:
            dynamic = piece.cursor.dynamic_slots().get(slot, kind)
            tensor = forward.tensor_at(piece, slot, kind)
            if isinstance(dynamic, Formula):
                return traced.constant(dynamic.at(symbols[piece]))
            is_constant = type(tensor) is EagerTensor
            return tensor if is_constant else traced.operand(tensor, dynamic.at(symbols[piece]))

        def argument(value: Any) -> Any:
            is_given = type(value) in (EagerTensor, LazyTensor) and value._id in own
            return traced.operand(value, own[value._id]) if is_given else value

        with sample:
            with no_gc, lock:
                function = prepare(tensor_at)
            own: dict[int | None, TensorType] = {}
            dims: list[Dim] = []
            for each in self._given:
                if not each._kind.is_variable:
                    dims += (shape := tuple(map(sample.new_symbol, each._kind.shape)))
                    own.setdefault(each._id, tensor_type(each._kind.give_enum(), shape))
            args, kwargs = replace(argument, (self._args, self._kwargs))
            integers = self._numbers[len(self._sizes) : len(self._numbers) - len(dims)]
            tracer = Tracer(traced, function, operands, real)
            return tracer.trace(args, kwargs, [*numbers, *integers, *dims])


class _Forward:
    """The values of the forward pass, as a real tape is shown them."""

    def __init__(self, pieces: Sequence[Piece], varying: set[Position]) -> None:
        self._pieces, self._varying = pieces, varying
        self._indices = {piece: index for index, piece in enumerate(pieces)}
        self.is_past = [piece.is_over for piece in pieces]
        self.values: dict[Position, Operand] = {}
        self.types: dict[Position, TensorType] = {}
        self.constants: dict[Position, Literal] = {}
        self._ids: dict[Position, int | None] = {}

    def fill(self, prepare: Prepare) -> Callable[..., Any]:
        function = prepare(self.tensor_at)
        for piece in self._pieces:
            if not piece.is_over:
                piece.save()
        # The tape holds the rest only by id, and holding them here would make them outputs.
        self._ids = {position: value._id for position, value in self.values.items()}
        self.values = {
            (index, slot): value
            for (index, slot), value in self.values.items()
            if slot in self._pieces[index].values or value._kind.is_variable
        }
        return function

    def tensor_at(self, piece: Piece, slot: int, kind: TensorType) -> tf.Tensor:
        position = self._indices[piece], slot
        if position in self.values:
            return for_tape(self.values[position])
        if position in self._ids:
            return piece.cursor.tensor(kind.at(piece.cursor.sizes), self._ids[position])
        value = piece.operand(slot, kind)
        if (
            isinstance(value, Literal)
            and is_shape_like(value.type)
            and position not in self._varying
        ):
            if not (piece.cursor.sizes and slot in piece.cursor.dynamic_slots()):
                self.constants[position] = value
            return value.tensor
        self.values[position], self.types[position] = (value := _value(piece, slot, kind)), kind
        if position in self._varying and value._literal and isinstance(value, LazyTensor):
            value._is_unknown = True  # a gradient function may ask for an index, and can do without
        return for_tape(value)


def _value(piece: Piece, slot: int, kind: TensorType) -> Operand:
    """A value of the forward pass, in a form that leads back to its slot and is not read unseen."""
    value = piece.operand(slot, kind)
    if type(value) is not EagerTensor and type(value) is not Literal:
        return value
    lazy = stand_in(piece.cursor, value)
    if not piece.is_over:
        piece.cursor.slots[lazy._id] = slot
    return lazy
