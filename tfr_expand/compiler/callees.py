"""When to find out whether the calls of a function can join regions. It does not import JAX.

Finding out takes a study of the function, and a trial for each set of operand types. Only XLA gains
by a call that joins, so each trial is a bid like any compile.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from eager_hooks.base import tuning
from eager_hooks.ir.region import Attrs, Literal
from eager_hooks.ir.registered import RegisteredFunction
from eager_hooks.ir.specs import Guard, Kernel, Kinds
from tfr_expand.compiler import costs
from tfr_expand.compiler.context import may_compile_later
from tfr_expand.compiler.scheduler import Bid, scheduler
from tfr_expand.compiler.settings import Settings
from tfr_expand.compiler.worker import Job
from tfr_expand.options import Options

if TYPE_CHECKING:
    from tfr_expand.compiler.studies import Study


class Callee:
    def __init__(self, registered: RegisteredFunction, kernel: Kernel, options: Options) -> None:
        self._registered, self._kernel, self._options = registered, kernel, options
        self._always = options.compile == "always"
        reaches_xla = self._always or may_compile_later(options, Settings.current())
        self.refused = options.mesh is not None or not reaches_xla
        self.is_expecting = False
        self.attrs: Attrs | None = None
        self.guard: Guard | None = None
        self.static: list[int] = []
        self.handles: list[tuple[int, int]] = []
        self._study: Study | None = None
        #: For each set of operands, its constant results once its trial has succeeded.
        self._trials: dict[Kinds, dict[int, Literal] | None] = {}
        self._bids: dict[Kinds | None, Bid] = {}
        self._latest: Kinds | None = None
        self._seconds = costs.fixed_seconds(0)

    def expect(self, kinds: Kinds) -> None:
        self.is_expecting = True
        self._bid(None, functools.partial(self._study_and_try, kinds))

    def constant_results(self, kinds: Kinds) -> dict[int, Literal] | None:
        if kinds not in self._trials and len(self._trials) < tuning.MAX_TRIALS:
            self._trials[kinds] = None
            self._bid(kinds, functools.partial(self._try, kinds))
        self._latest = kinds
        return self._trials.get(kinds)

    def ran_on_tensorflow(self, seconds: float) -> None:
        bid = self._bids.get(self._latest)
        if bid and seconds > costs.fixed_seconds(0):
            bid.price = costs.compile_seconds(2 * self._ops)  # on trial, and then in a region
            # One slow call, such as the first with new shapes, says nothing of those to come.
            self._seconds = min(seconds, 2 * self._seconds)
            scheduler.credit(bid, costs.Savings(costs.fixed_seconds(self._ops)).of(self._seconds))

    @functools.cached_property
    def _ops(self) -> int:
        return len(self._registered.fetch(self._registered.name).node_def)

    def _bid(self, key: Kinds | None, job: Job) -> None:
        if self._always:
            job()
        else:
            self._bids[key] = scheduler.bid(job, float("inf"))  # until a call shows its cost

    def _study_and_try(self, kinds: Kinds) -> None:
        from tfr_expand.compiler import studies

        study = self._study = studies.study(self._registered, self._kernel, self._options)
        if study is None:
            self.refused = True
            self._registered.library.clear()
            return
        if not self._always:  # or else the call that is under way is about to ask for it
            self._try(
                tuple(
                    kind.type if isinstance(kind, Literal) and n not in study.static else kind
                    for n, kind in enumerate(kinds)
                )
            )
        self.guard, self.static, self.handles = study.guard, study.static, study.handles
        self.attrs = study.attrs  # last, since the user's thread goes by it

    def _try(self, kinds: Kinds) -> None:
        assert self._study
        self._trials[kinds] = self._study.trial(kinds)
