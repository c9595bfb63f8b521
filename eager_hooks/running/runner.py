"""Gets a thread's draft run: by an executable or by kernels, with any error kept for its turn."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

import tensorflow as tf

from eager_hooks.atomic import uninterrupted
from eager_hooks.ledger import ledger
from eager_hooks.running.flights import MAX_IN_FLIGHT, Flights
from eager_hooks.running.plans import Ending
from eager_hooks.tracing.drafts import Draft

if TYPE_CHECKING:
    from eager_hooks.tracing.trace import Trace


class Runner:
    """Methods are for its own thread, under the lock, unless they say otherwise."""

    #: Whether the process is exiting or was forked, and so must leave all to the kernels.
    retired: ClassVar[bool] = False
    draft: Draft

    def __init__(self) -> None:
        self.trace: Trace | None = None
        self.flights = Flights()
        #: A deferred error that has been found but not raised.
        self.failure: BaseException | None = None
        #: Whether the draft is being changed. A signal's handler or a finalizer that runs ops just
        #: then gets plain eager, and may have the draft run, but not ended.
        self.busy = False

    def catch_up(self) -> None:
        """Runs what is pending on TensorFlow's kernels. The draft goes on, cold."""
        self._raising(self._catch_up)

    def cut(self, reason: str) -> None:
        self.raise_failure()
        if self.draft.journal:
            self.draft.journal.spill(self.draft)
        self._raising(lambda: self._cut(reason))

    def settle(self) -> None:
        """Makes sure that no guard has tripped in a region that is already launched."""
        self.raise_failure()
        if self.flights.unsettled:
            self._raising(self._settle)

    def finish(self, reason: str) -> None:
        """Runs and settles what is pending."""
        if self.busy:
            self.finish_quietly(reason)
        else:
            self.cut(reason)
            self.settle()

    def finish_quietly(self, reason: str) -> None:
        """The same from any thread. An error waits for the runner's own to go on."""
        if not self.failure:
            # Tapes belong to their thread, so with one open the draft stays, with its ops run.
            stays = self.busy or (self.draft.journal and self.draft.journal.tapes)
            self._keeping(self._catch_up if stays else lambda: self._cut(reason))
            self._keeping(self._settle)

    def wait_for_guards(self, reason: str) -> None:
        """Raises the error of any op so far."""
        if self.trace and self.draft.guarded:
            self.finish(reason)
        elif not self.busy:
            self.settle()

    def sync(self, reason: str) -> None:
        if self.trace:
            self.finish(reason)
            self._raising(self._settle)

    def raise_failure(self) -> None:
        if self.failure:
            error, self.failure, draft = self.failure, None, self.draft
            if draft.journal:
                draft.journal.spill(draft)
            self._start_draft()
            draft.close()
            raise error

    def _start_draft(self, *, after_hot: bool = False) -> None:
        self.draft = Draft(self.draft.recorder, self.draft.trace, after_hot=after_hot)

    def _catch_up(self) -> None:
        draft = self.draft
        if draft.deferring and self.flights.unsettled:
            self._settle()
        if draft.deferring and draft.step.size:
            with uninterrupted():
                draft.replay()
        draft.deferring = False
        if draft.kept is None and draft.journal and draft.journal.tapes:
            draft.kept = {}

    def _cut(self, reason: str) -> None:
        draft = self.draft
        end, trace, sources = draft.step, draft.trace, draft.sources
        if self.retired:
            self._catch_up()
        elif end.size:
            for line, signature in draft.new_signatures.items():
                ledger.count_new_shapes(signature.form.name, line, str(signature), end.size)
            held, first_time = draft.held(), end.ending is None
            ending = end.ending = end.ending or Ending(sources)
            ledger.count_cut(ending.cut_for(reason))
            plan = ending.ready_plan(sources, held.keys()) if draft.deferring else None
            if plan is None and (trace.always or not first_time):
                plan = ending.widest_plan(trace, end, sources, held.keys())
            if draft.deferring and plan and plan.program.ready:
                # Even a guard that held on the host is worked out again, and has the last word.
                draft.guarded |= plan.has_guards
                self._settle(keep=MAX_IN_FLIGHT - 1)
                is_hot = not (first_time or draft.stray)
                with uninterrupted():
                    if draft.deferring and self.flights.launch(draft, plan, held):
                        self._start_draft(after_hot=is_hot)
                        return
            self._catch_up()
            trace.kernel_seconds += draft.kernel_seconds
            if plan:
                plan.program.ran_on_kernels(draft.kernel_seconds)
            trace.keep_in_bounds()
        self._start_draft()
        draft.close()

    def _settle(self, keep: int = 0) -> None:
        if not self.flights.all_held(keep):
            with uninterrupted():
                self.flights.recover()

    def _raising(self, action: Callable[[], None]) -> None:
        self._keeping(action)
        self.raise_failure()

    def _keeping(self, action: Callable[[], None]) -> None:
        """Keeps a deferred error for the runner's own thread, whichever thread finds it."""
        busy = self.busy
        try:
            self.busy = True
            action()
        except tf.errors.OpError as error:
            self.failure = error
            self.draft.abandon(error)
        finally:
            self.busy = busy
