"""Counts the ops that a thread runs outside its regions, for the report and for backing off."""

import time

from eager_hooks.base import tuning
from eager_hooks.base.sites import user_line
from eager_hooks.base.times import times
from eager_hooks.runtime import modes, reasons
from eager_hooks.runtime.metrics import Aside, HostOp, counts, metrics
from eager_hooks.runtime.runner import Runner

# Ops that are not caught are counted so many at a time. A prime does not fall in with a loop.
_SAMPLE = 13


class OutsideOps:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        #: The name of the last op that was skipped.
        self.last_skipped = ""
        #: Why the thread does not catch ops, once that has been asked, and how many it has not.
        self._aside: Aside | None = None
        self._plain_ops = 0

    def has_switched(self) -> None:
        """Says that the thread may now have another reason not to catch ops."""
        self._aside = None

    def count_host_op(self, name: str, reason: str, seconds: float = 0.0) -> None:
        """Counts a host op that has run while the thread was catching."""
        if reason == reasons.SKIPPED:
            counts.skipped += 1
            self.last_skipped = name
        elif reason != reasons.FUNCTION:
            counts.nodes += 1
        self._runner.cursor.has_built |= reason == reasons.NEW_VARIABLE
        counts.ops_on_tf += reason != reasons.FUNCTION
        metrics.count_host_op(HostOp(name, reason, user_line()), max(seconds, 0.0))
        self._runner.lose(tuning.HOST_OP_US)

    def count_plain_op(self, start: float) -> None:
        """Counts an op that was not caught. This is flat, for backing off to cost little."""
        now = time.perf_counter()
        if start > times.plain_until:  # or it has run others, in a callback, or beside them
            times.plain_ops += now - start
        times.plain_until = now
        self._plain_ops += 1
        if self._plain_ops % _SAMPLE == 0:
            if self._aside is None and (reason := self._reason_to_step_aside()):
                self._aside = Aside(reason, user_line())
            if self._aside:
                metrics.count_plain_ops(self._aside, _SAMPLE)

    def _reason_to_step_aside(self) -> str | None:
        if self._runner.balance.pause:
            return reasons.BACKED_OFF
        if self._runner.accumulators:
            return reasons.FORWARD_MODE
        return reasons.CALLBACK if modes.have_callbacks() else None
