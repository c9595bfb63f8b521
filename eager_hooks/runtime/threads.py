"""One thread's state: it adds ops to its pending region, and keeps out of other threads' way."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ClassVar, TypeVar

import tensorflow as tf

from eager_hooks.base import tf_private
from eager_hooks.base.atomic import lock, no_gc, uninterrupted
from eager_hooks.base.errors import never_computed
from eager_hooks.core.cursor import COLD, ENDED, OPEN, PENDING, Cursor
from eager_hooks.core.lazy import LazyTensor
from eager_hooks.core.operands import Operand, for_tape, on_host
from eager_hooks.core.templates import Event, Template
from eager_hooks.core.trie import Trie
from eager_hooks.core.variables import VariableState
from eager_hooks.core.virtual_tapes import VirtualTape
from eager_hooks.ir.sizes import Sizes
from eager_hooks.ir.specs import Signature
from eager_hooks.runtime import modes, reasons
from eager_hooks.runtime.additions import Addition, KeyFor
from eager_hooks.runtime.metrics import counts
from eager_hooks.runtime.outside_ops import OutsideOps
from eager_hooks.runtime.protocols import Block, Recording, Tracer
from eager_hooks.runtime.runner import Runner

T = TypeVar("T")


class Thread(Runner):
    #: Called before a thread turns expansion on.
    before_switch: ClassVar[Callable[[], None]]

    def __init__(
        self, wanted: Trie | None, active: list[Thread], current: Callable[[], Thread]
    ) -> None:
        """`active` is the list of the threads that have expansion on, which they all share."""
        super().__init__()
        #: The trie that the thread's blocks ask for. It goes over to it at its next op.
        self.wanted = wanted
        self._active, self._current = active, current
        #: The blocks that it is in, the innermost last.
        self.scopes: list[Block] = []
        #: How many calls that could be remembered are running. A region may end before the first
        #: op of the outermost, but not later.
        self.depth = 0
        self.is_opening = False
        self.recording: Recording | None = None
        self.tracer: Tracer | None = None
        #: Whether it is inside a call that may yet become dynamic as a whole.
        self.keeps_sizes = False
        #: The id of the first result of the last op whose wrapper will offer it to the tapes again.
        self.recorded: int | None = None
        #: Whether it would be catching ops but for a `tf.device` scope.
        self.is_elsewhere = False
        self.outside = OutsideOps(self)

    def catches(self) -> bool:
        """Whether an op that runs now is ours. Needs no lock."""
        if self.busy:
            return False
        if self.is_catching is None:
            if self.wanted is not self.trie:
                self.switch()
            self.outside.has_switched()
            is_wanted = self.trie and not (self.accumulators or self.balance.pause)
            self.is_elsewhere = bool(is_wanted) and modes.are_on_another_device()
            self.is_catching = bool(is_wanted) and not self.is_elsewhere and modes.are_plain()
            if self.wanted is not self.trie:  # another thread has just changed it
                self.is_catching = None
        return bool(self.is_catching)

    def uncaught(self, function: Callable[..., T], /, *args: object) -> T:
        """Runs a call as plain eager, so that the calls inside it do not look for templates."""
        try:
            self.cursor.shut()
            self.is_catching = False
            return function(*args)
        finally:
            self.is_catching = None

    def is_current(self) -> bool:
        return self is self._current()

    def switch(self) -> None:
        """Finishes the work of one trie and goes over to the wanted one."""
        with no_gc, lock:
            try:
                self._leave_trie()
            except BaseException:
                with uninterrupted():  # no update may be lost to an interrupt
                    self.catch_up()
                    self._leave_trie()
                raise
            finally:
                self.trie, self.is_catching, self.cursor.mode = self.wanted, None, ENDED
                self.balance.reset()
                self._active[:] = [other for other in self._active if other is not self]
                if self.trie:
                    Thread.before_switch()
                    self.cursor = Cursor(self, self.trie)
                    self._forget_region()
                    self._active.append(self)

    def _leave_trie(self) -> None:
        if self.trie and self.is_own_thread():
            self.tapes.materialise()
        self.sync(reasons.END_OF_BLOCK)

    # Adding to the region

    def enter_call(self) -> None:
        """The caller puts `depth` back itself: a call in its `finally` could be interrupted."""
        self.is_opening |= not self.depth
        self.depth += 1

    def allows_virtual_tapes(self) -> bool:
        return self.catches() and not (self.recording or _tapes_stopped()) and _tapes_idle()

    def has_virtual(self, tape: object) -> bool:
        """Whether the tape is one of its virtual ones, and can stay so for now."""
        return (
            type(tape) is VirtualTape and tape.tapes is self.tapes and self.allows_virtual_tapes()
        )

    def takes_whole_calls(self) -> bool:
        """Whether no one needs to see a call's ops one by one."""
        return not (self.recording or self.watchers or _tapes_stopped()) and _tapes_idle()

    def reopen(self) -> None:
        """Lets known calls join without the lock, if nothing stands against that.

        Such a call claims no variable, so the other threads must be keeping off them all.
        """
        cursor = self.cursor
        is_quiet = self.is_catching and not (self.busy or self.failure or cursor.awaited)
        if cursor.mode is PENDING and is_quiet and self.takes_whole_calls():
            for thread in self._active:
                if thread is not self and not thread._keep_off_variables():
                    return
            cursor.mode = OPEN

    def cut(self, reason: str) -> None:
        """After a region that was new, the first call goes the long way, which notes its site."""
        was_known = self.cursor.fork is None
        super().cut(reason)
        if was_known:
            self.reopen()

    def emit(
        self, signature: Signature, operands: Sequence[Operand], *, is_taped: bool
    ) -> list[LazyTensor]:
        """Adds one op, and shows it to those who watch each."""
        if self.tracer:
            return self.tracer.emit(signature, operands)
        results = self.add(Template.of_op(signature, is_taped=is_taped), operands, op=signature)
        if self.recording:
            self.recording.add(signature, operands, results, is_taped)
        if is_taped and not _tapes_idle():
            inputs = [for_tape(operand) for operand in operands]
            spec = signature.spec
            tf_private.record_gradient(spec.name, inputs, spec.flat_attrs, results, "")
        return results

    def count(self, nodes: int, calls_saved: int = 0) -> None:
        """Counts ops that it has caught. Those of a trace are none of the program's."""
        if self.recording:
            self.recording.nodes += nodes
            self.recording.calls_saved += calls_saved
        if not self.tracer:
            counts.nodes += nodes
            counts.calls_saved += calls_saved

    def access(self, state: VariableState) -> None:
        """Tells the tapes, of either kind, that a trainable variable is in use."""
        if _tapes_stopped():
            return
        event = Event("access", state._kind)
        if self.recording:
            self.recording.add(event, [state], (), False)
        if self.tracer:
            return
        if self.tapes.recording:
            self.add(Template.of_event(event), [state])
        else:
            tf_private.tape_variable_accessed(state.holder())

    def tapes_are_idle(self) -> bool:
        """Whether no tape of either kind is recording."""
        return _tapes_stopped() if self.tapes.recording else _tapes_idle()

    def add(
        self,
        template: Template,
        operands: Sequence[Operand],
        key_for: KeyFor | None = None,
        op: Signature | None = None,
        sizes: Sizes = (),
    ) -> list[LazyTensor]:
        """Adds a template on operands that have been admitted, and gives its outputs.

        The caller has the lock, and must `await_checks` before the user's code goes on.
        """
        if self.cursor.awaited:
            self.await_checks()
        try:
            self.busy = True
            self.cursor.shut()
            self.raise_failure()
            if len(self._active) > 1:
                self._take_from_others(template, operands)
            may_cut, self.is_opening = self.is_opening or not self.depth, False
            addition, results = Addition(self, template, operands, op, sizes), None
            addition.find(key_for, may_cut=may_cut, is_whole_call=not self.depth)
            while results is None:
                results = addition.commit()
        finally:
            self.busy = False
        self.reopen()
        return results

    def add_folded(
        self, template: Template, operands: Sequence[Operand], key_for: KeyFor | None, sizes: Sizes
    ) -> None:
        """For a call with no ops, such as `tf.shape`. Its edge leads back to where it starts."""
        if self.cursor.mode is COLD and not self.cursor.node.parent:
            self.cut(reasons.STEP)  # no op may ever come to end it
        Addition(self, template, operands, None, sizes).known_edge(self.cursor, key_for)
        self.reopen()

    # Between threads

    def _keep_off_variables(self) -> bool:
        """Makes it claim the next variable that it uses. False if it has work on one already."""
        cursor = self.cursor
        cursor.shut()
        is_pending = cursor.mode is PENDING and cursor.holders
        return not (self.busy or is_pending or any(x.holders for x in self.launches.unsettled))

    def _take_from_others(self, template: Template, operands: Sequence[Operand]) -> None:
        for position, operand in enumerate(operands):
            if type(operand) is VariableState:
                self.claim(operand, writing=position in template.written)
            else:
                self.admit(operand)

    def drain(self, reason: str) -> None:
        """Runs and settles what is pending, from any thread."""
        (self.finish if self.is_current() else self.finish_quietly)(reason)

    def uses(self, identity: int | None, *, only_if_writing: bool = False) -> bool:
        """Whether work that is pending or unsettled takes a tensor or a variable."""
        self.cursor.shut()  # or it might begin to, without the lock
        return any(
            identity in cursor.slots and (cursor.node.writes or not only_if_writing)
            for cursor in (self.cursor, *self.launches.unsettled)
        )

    def _is_result(self, tensor: LazyTensor) -> bool:
        """Whether it comes out of the pending region. Even if that is cold, a read must cut it."""
        cursor = self.cursor
        return tensor._origin is cursor and cursor.slots.get(tensor._id) in cursor.results

    def is_delivered(self, tensor: LazyTensor) -> bool:
        """Whether one of its results is real, so that a use outside its region cuts nothing."""
        return tensor._real is not None and not self._is_result(tensor)

    def deliver(self, tensor: LazyTensor, reason: str) -> tf.Tensor:
        """The real tensor for one of this thread's results, from any thread."""
        if self.trie and self._is_result(tensor):
            self.drain(reason)
        elif tensor._origin in self.launches.unsettled:
            self._keeping(self._settle)
            self._current().raise_failure()
        return tensor._settled()

    def read(self, tensor: LazyTensor, reason: str = reasons.READ) -> tf.Tensor:
        """The same for a caller that will look at it, and so must see any error first."""
        reader = self._current()
        if reader.tracer:  # as in a graph, where libraries catch this and go another way
            raise TypeError("A tensor has no value while its call is traced.")
        if reader.recording:
            reader.recording.rule_out()
        # An optimizer builds its variables after the loss has been delivered. Unless the read of
        # that cuts, the first update joins the second step, and all later steps are out of phase.
        ends_build = reader.cursor.has_built and reader.is_catching and not reader.depth
        if self.is_delivered(tensor) and not (reader.may_raise or ends_build):
            return tensor._real
        with no_gc, lock:
            if ends_build:
                reader.finish(reason)
            reader.wait_for_guards(reason)
            return self.deliver(tensor, reason)

    def peek(self, operand: Operand) -> tf.Tensor:
        """The value of a tensor, by a dry run if that costs less than a cut."""
        if type(operand) is not LazyTensor:
            return on_host(operand)
        value = None
        if self._is_result(operand) and not self.failure:
            try:
                self.busy = True
                value = self.dry_run().peek(operand)
            finally:
                self.busy = False
        return owner_of(operand).deliver(operand, reasons.AS_CONSTANT) if value is None else value

    def admit(self, operand: Operand) -> bool:
        """Readies a tensor or variable for the region. False if no region can take it."""
        if type(operand) is LazyTensor and operand._real is None:
            owner = owner_of(operand)
            if owner is not self:
                owner.deliver(operand, reasons.THREADS_TENSOR)
            elif operand._origin.error:
                self.raise_failure()
                raise never_computed(operand._origin.error)
        elif type(operand) is VariableState:
            if len(self._active) > 1 and not (operand.escaped or operand.foreign):
                self.claim(operand, writing=False)
            return operand.admit()
        return not getattr(operand, "_is_shared", False)

    def claim(self, state: VariableState, *, writing: bool, reason: str | None = None) -> None:
        """Drains the threads whose pending work must come before a read or a write of a variable.

        With a `reason`, that includes this one.
        """
        for thread in self._active:
            if (reason or thread is not self) and thread.uses(
                state._id, only_if_writing=not writing
            ):
                thread.drain(reason or reasons.THREADS_VARIABLE)


def owner_of(tensor: LazyTensor) -> Thread:
    return tensor._origin.owner  # type: ignore[return-value]


_tapes_idle, _tapes_stopped = tf_private.tapes_idle, tf_private.tapes_stopped
