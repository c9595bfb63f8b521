"""Runs a thread's pending region on the best tier that it has, and keeps errors for their turn."""

import abc
import contextlib
import threading
from collections.abc import Callable
from typing import ClassVar, TypeVar

import tensorflow as tf

from eager_hooks.base import mishaps, tuning
from eager_hooks.base.atomic import Lock, uninterrupted, unlocked
from eager_hooks.base.sites import Line
from eager_hooks.core.cursor import COLD, ENDED, PENDING, Cursor
from eager_hooks.core.dry_runs import DryRun
from eager_hooks.core.lazy import LazyTensor
from eager_hooks.core.trie import Trie
from eager_hooks.core.virtual_tapes import Tapes
from eager_hooks.ir.specs import Signature
from eager_hooks.runtime import reasons
from eager_hooks.runtime.back_off import Balance
from eager_hooks.runtime.cut_policy import CutPolicy
from eager_hooks.runtime.exits import Choice, Exit
from eager_hooks.runtime.launches import Launches
from eager_hooks.runtime.metrics import counts, metrics
from eager_hooks.runtime.on_tensorflow import GraphRun, KernelRun

T = TypeVar("T")


class Runner(abc.ABC):
    """Its methods are for its own thread, under the lock, unless they say otherwise."""

    #: Whether the process is exiting or was forked, and so must leave all to the kernels.
    retired: ClassVar[bool] = False

    def __init__(self) -> None:
        self._ident = threading.get_ident()
        self.trie: Trie | None = None
        #: While there is no trie, one that has ended.
        self.cursor: Cursor = Cursor.__new__(Cursor)
        self.tapes = Tapes(self.is_own_thread)
        #: How many forward accumulators and variable watchers the thread has open.
        self.accumulators = self.watchers = 0
        self.launches = Launches()
        self.balance = Balance()
        #: Whether it catches ops. None after any change that bears on that.
        self.is_catching: bool | None = None
        #: A deferred error that has been found but not raised.
        self.failure: BaseException | None = None
        #: Whether its region is being changed. A signal's handler or a finalizer that runs ops just
        #: then gets plain eager. Like another thread, it may have the region run, but not ended.
        self.busy = False
        #: Grows with each op that is added or may have written, to tell whether a failed one has.
        self.effects = 0
        self._is_visited = False
        #: Held while its own thread runs the region without the lock.
        self._running = Lock()
        self._forget_region()

    def _forget_region(self) -> None:
        self._policy: CutPolicy | None = None
        self._dry_run: DryRun | None = None
        #: For each line that has run an op with a new signature: the first such, for the report.
        self.new_signatures: dict[Line, Signature] = {}

    def is_own_thread(self) -> bool:
        return self._ident == threading.get_ident()

    def policy(self) -> CutPolicy:
        self._policy = self._policy or CutPolicy(self.cursor)
        return self._policy

    def dry_run(self) -> DryRun:
        self._dry_run = self._dry_run or DryRun(self.cursor)
        return self._dry_run

    def reconsider(self) -> None:
        """To be called, from any thread, after a change that bears on whether it catches ops."""
        self.is_catching = None
        self.cursor.shut()

    @property
    def may_raise(self) -> bool:
        """Whether the error of an op that has returned may be still to come. Needs no lock."""
        is_unsettled = self.launches.unsettled and not self.cursor.trie.immediate
        return bool(self.cursor.guarded or is_unsettled or self.failure)

    def lose(self, microseconds: float) -> None:
        """Notes time that plain eager would not have taken. Too much of it starts a pause."""
        if self.trie and self.trie.may_back_off and self.balance.lose(microseconds):
            self.reconsider()

    def launches_hold(self) -> bool:
        return self.launches.all_held()

    def catch_up(self) -> None:
        """Runs what is pending on TensorFlow's kernels. The region goes on, cold."""
        self._keeping(self._catch_up)
        self.raise_failure()

    def cut(self, reason: str) -> None:
        self.raise_failure()
        self._keeping(self._cut, reason)
        self.raise_failure()

    def settle(self) -> None:
        """Makes sure that no guard has tripped in a region that is already launched."""
        if self.launches.unsettled and not self.failure:
            self._keeping(self._settle)
        self.raise_failure()

    def finish(self, reason: str) -> None:
        """Runs and settles what is pending."""
        if self.busy:
            self.finish_quietly(reason)
        else:
            self.cut(reason)
            self.settle()

    def finish_quietly(self, reason: str) -> None:
        """The same from any thread. An error waits for the runner's own to go on."""
        is_a_visit = not self.is_own_thread()
        # Its own thread must not hold this when it takes the lock back after a run.
        with self._running if is_a_visit else contextlib.nullcontext():
            was_visited = self._is_visited
            try:
                self._is_visited = is_a_visit
                if self.failure:
                    return
                # Its own thread may be in the middle of using a tape's piece.
                if self.busy or was_visited or self.tapes.piece:
                    self._keeping(self._catch_up)
                else:
                    self._keeping(self._cut, reason)
                self._keeping(self._settle)
            finally:
                self._is_visited = was_visited

    def await_checks(self) -> None:
        """Has the ops run whose errors cannot wait. One that fails raises as its kernel does."""
        awaited, self.cursor.awaited = self.cursor.awaited, ()
        try:
            self.finish(reasons.IMMEDIATE_ERROR)
        except tf.errors.OpError as error:
            raise error.kernel_error if getattr(error, "node", None) in awaited else error from None

    def wait_for_guards(self, reason: str) -> None:
        """Raises the error of any op so far."""
        if self.cursor.guarded:
            self.finish(reason)
        elif self.may_raise and not self.busy:
            self.settle()

    def sync(self, reason: str) -> None:
        if self.trie:
            self.finish(reason)
            self._keeping(self._settle)
            self.raise_failure()

    def raise_failure(self) -> None:
        if self.failure:
            error, self.failure = self.failure, None
            self._next_region()
            raise error

    @abc.abstractmethod
    def read(self, tensor: LazyTensor) -> tf.Tensor: ...

    def _next_region(self) -> None:
        old, new = self.cursor, Cursor(self, self.cursor.trie)
        self._forget_region()
        if self.tapes.piece:
            with uninterrupted():
                self.tapes.move_on(new)
                old.mode, self.cursor = ENDED, new
        else:
            old.mode, self.cursor = ENDED, new
        if old not in self.launches.unsettled:
            old.release()

    def _catch_up(self) -> None:
        cursor = self.cursor
        if cursor.mode is PENDING and self.launches.unsettled:
            self._settle()
        if cursor.mode is PENDING and cursor.node.size:
            with uninterrupted():
                if piece := self.tapes.piece:
                    piece.save()
                cursor.mode = COLD
                self._run(KernelRun(cursor))
        cursor.mode = COLD

    def _cut(self, reason: str) -> None:
        cursor = self.cursor
        if self.retired:
            self._catch_up()
        elif cursor.node.size:
            if piece := self.tapes.piece:
                piece.save()
            held = cursor.held()
            choice, is_hot = self.surviving(self._choose, held, reason) or (None, False)
            self.lose(tuning.RESIZED_CUT_US if cursor.sizes or cursor.is_resized else tuning.CUT_US)
            if choice and is_hot and cursor.mode is PENDING and self._run_whole(choice, held):
                self.balance.gain(2 * tuning.SAVED_US * cursor.node.size)
                return
            del held  # or the kernels would keep what only this frame holds
            self._catch_up()
            if choice:
                self.surviving(choice.own.program.ran_on_kernels, cursor.kernel_seconds)
        self._next_region()

    def _choose(self, held: dict[int, LazyTensor], reason: str) -> tuple[Choice, bool] | None:
        """Counts the cut. Unless it is the first, gives its program, and whether to run that."""
        cursor = self.cursor
        exit_ = Exit.of(cursor)
        cut = exit_.count(reason)
        metrics.count_cut(cut, cursor.node, self.new_signatures, exit_.cuts)
        if exit_.cuts <= tuning.ESTABLISHED_CUTS:
            self.policy().after_cut(exit_, reason)
        # A model's layers run the same initialiser many times over, but only until it is built. It
        # must not count towards `max_compiles`.
        is_initialiser = cursor.has_built and reason == reasons.host_op("AssignVariableOp")
        if (exit_.cuts == 1 or is_initialiser) and not cursor.trie.always:
            return None
        choice = exit_.choose(cursor, held.keys())
        refused = choice.own.program.refused
        if refused and (ops := [node.op for node in cursor.node.ops() if node.op.op == refused]):
            for op in ops:
                op.refused = True
            cursor.trie.calls.clear()
            cursor.trie.forget_paths()
        return choice, exit_.cuts >= tuning.GRAPH_CUTS or choice.own.program.is_compiled

    def _run_whole(self, choice: Choice, held: dict[int, LazyTensor]) -> bool:
        """Runs the region on XLA or as a graph, and ends it. False if only kernels can run it."""
        cursor, (own, as_graph) = self.cursor, choice
        if own.program.is_compiled:
            self._settle(keep=tuning.MAX_LAUNCHES - 1)
            with uninterrupted():
                if cursor.mode is PENDING and self.launches.launch(cursor, own, held):
                    self._next_region()
                    return True
        graph = as_graph.program.graph
        if graph is None:
            return False
        self._settle()
        with uninterrupted():
            if cursor.mode is not PENDING:  # a signal's handler has had it run
                return False
            cursor.mode = COLD
            self._run(run := GraphRun(cursor, graph, as_graph, held))
            self._next_region()
        if run.failure:
            as_graph.program.drop_graph(run.failure)
        else:
            counts.ops_on_tf += cursor.node.size
            counts.ops_in_graphs += cursor.node.size
            self.surviving(own.program.ran_as_graph, run.seconds)
        return True

    def _run(self, run: KernelRun | GraphRun) -> None:
        """Lets other threads go on meanwhile, unless they need this region.

        One that does waits with the lock in hand, so the run must never ask for the lock. Python
        that stands in for a kernel might, and so it keeps it.
        """
        if self._is_visited or not run.is_native:
            run()
        else:
            self._running.acquire()
            unlocked(self._then_release, run)

    def _then_release(self, run: Callable[[], None]) -> None:
        try:
            run()
        finally:
            self._running.release()

    def _settle(self, keep: int = 0) -> None:
        if not self.launches.all_held(keep):
            with uninterrupted():
                self.launches.recover()

    def surviving(self, bookkeeping: Callable[..., T], *args: object) -> T | None:
        """None if it fails. The kernels can run the region all the same."""
        try:
            return bookkeeping(*args)
        except Exception as error:
            mishaps.survive(error, strict=self.cursor.trie.strict)
            return None

    def _keeping(self, action: Callable[..., None], *args: object) -> None:
        """Keeps a deferred error for the runner's own thread, whichever thread finds it."""
        is_own, busy = self.is_own_thread(), self.busy  # no other thread may touch `busy`
        try:
            if is_own:
                self.busy = True
            self.cursor.shut()
            action(*args)
        except tf.errors.OpError as error:
            self.failure = error
            self.cursor.fail(error)
        finally:
            if is_own:
                self.busy = busy
