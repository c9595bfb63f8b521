"""A region's life in the backend: a graph, then hot, compiled, raced, and kept or dropped.

This module does not import JAX, which many scripts never need.
"""

from __future__ import annotations

import contextlib
import enum
import functools
import itertools
import math
import time
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING

import tensorflow as tf

from eager_hooks.backend import Array
from eager_hooks.base import tf_private, tuning
from eager_hooks.base.errors import StrictError
from eager_hooks.base.sites import Line
from eager_hooks.base.times import QuietTimes
from eager_hooks.ir import kernels
from eager_hooks.ir.graphs import Graph
from eager_hooks.ir.region import Op, Region
from tfr_expand.compiler import compiler_process, costs, mappings
from tfr_expand.compiler.context import Context, may_compile_later
from tfr_expand.compiler.fallbacks import Fallbacks
from tfr_expand.compiler.scheduler import Bid, scheduler
from tfr_expand.compiler.settings import Settings
from tfr_expand.compiler.stopwatch import Stopwatch
from tfr_expand.compiler.verdicts import Verdict
from tfr_expand.compiler.verification import VerifiedGraph
from tfr_expand.compiler.worker import Job, worker
from tfr_expand.composites.nesting import CycleError
from tfr_expand.passes.loops import ops_to_compile
from tfr_expand.passes.support import LoweringError, support_for

if TYPE_CHECKING:
    from tfr_expand.compiler.compiled import Compiled
    from tfr_expand.compiler.executables import Builder

_numbers = itertools.count(1)

#: Every program that is still in use, by its number, for the report.
programs: weakref.WeakValueDictionary[int, Program] = weakref.WeakValueDictionary()


class State(enum.Enum):
    GRAPH = "graph"
    HOT = "graph, until a compile would pay"
    COMPILING = "graph, while it compiles"
    COMPILED = "compiled"
    LOST = "graph, which beat XLA"
    FAILED = "failed"


class Program:
    def __init__(
        self, region: Region, lines: Sequence[Line], context: Context, settings: Settings
    ) -> None:
        self.region, self.lines = region, lines
        self.number = next(_numbers)
        #: Its recompile group: the regions with the same ops at the same line.
        self.group = hash((lines[0], *(node.op.name for node in region.nodes)))
        self.state = State.GRAPH
        self.is_compiled = False
        self.refused: Op | None = None
        self.failure = ""
        self.kernel_runs = self.graph_runs = self.xla_runs = self._trips = 0
        #: The best time of one run on TensorFlow and on XLA, and what the compile took.
        self.tensorflow_seconds = self.xla_seconds = math.inf
        self.compile_seconds = 0.0
        self.graph_times, self.has_disk_cache = QuietTimes(), bool(context.options.cache_dir)
        self.compiled: Compiled | None = None
        self._context, self._options, self._settings = context, context.options, settings
        self._always = self._options.compile == "always"
        self._has_graph = not self._always
        self._may_compile = may_compile_later(self._options, settings)
        self._is_awaited = self._may_compile and kernels.are_asynchronous()
        is_examined = self._options.verify or self._options.dump_dir
        self.needs_own_graph = bool(is_examined or self._is_awaited)
        self._bid: Bid | None = None
        self._stopwatch: Stopwatch | None = None
        self._fallbacks = Fallbacks(region, lines, strict=self._options.strict)
        programs[self.number] = self
        if self._may_compile and (verdict := context.verdicts.get(self._describe)):
            if verdict.has_lost:
                self.state = State.LOST
            else:
                self._become_hot(verdict)

    @property
    def name(self) -> str:
        return f"tfr_expand region {self.number} ({self.lines[0]})"

    def _become(self, state: State) -> None:
        self.state, self.is_compiled, self._bid = state, state is State.COMPILED, None

    def _describe(self) -> str:
        return f"{self._options.device} {self._settings}\n{self.region}"

    # On TensorFlow

    @functools.cached_property
    def graph(self) -> Graph | None:
        if not self._has_graph:
            return None
        region, lines, hold = self.region, self.lines, self._fallbacks.hold
        try:
            verify = self._options.verify
            graph = VerifiedGraph(region, lines, hold) if verify else Graph(region, support_for)
            if self._is_awaited:
                graph.run = self._stopwatch = Stopwatch(graph.run)
            if folder := self._options.dump_dir:
                from tfr_expand.dumps import writing

                writing.write_graph(region, lines, graph.function_names, folder)
            return graph
        except Exception as error:
            self.drop_graph(error)
            return None

    def drop_graph(self, error: Exception) -> None:
        self.graph, self._has_graph = None, False
        self._fallbacks.report(f"The region does not run as a graph: {str(error).strip()}")

    def ran_on_kernels(self, seconds: float) -> None:
        self.kernel_runs += 1
        # The time to queue kernels says nothing of their work. The graph will be timed instead.
        is_queued = self._has_graph and kernels.are_asynchronous()
        self._ran(math.inf if is_queued else seconds, is_typical=not self._has_graph)

    def ran_as_graph(self, seconds: float) -> None:
        self.graph_runs += 1
        seconds = self._stopwatch.seconds if self._stopwatch else seconds
        self.graph_times.add(seconds)
        self._ran(seconds, is_typical=self.graph_runs > 1)  # the first run prepares the function

    def _ran(self, seconds: float, *, is_typical: bool) -> None:
        if seconds < self.tensorflow_seconds:
            self.tensorflow_seconds = seconds
        if self.state is State.GRAPH and self._may_compile:
            self._bid_if_hot()
        if (bid := self._bid) and is_typical and self.state is not State.COMPILING:
            scheduler.credit(bid, self.saved_seconds())
        self._fallbacks.raise_held()

    # Towards XLA

    def _bid_if_hot(self) -> None:
        runs = self.kernel_runs + self.graph_runs
        # Where a graph would have to fetch the variables, even a copy is worth compiling.
        if not (self._computes or self._context.is_remote):
            self._may_compile = False
        elif scheduler.is_hot((self._context, self.group), self.number, runs):
            self._become_hot(None)

    @functools.cached_property
    def _computes(self) -> bool:
        return any(costs.computes(op) for op, _ in self.region.nodes)

    def _become_hot(self, verdict: Verdict | None) -> None:
        """With a verdict, it does at once what an earlier process has found best."""
        self._count_compile()
        self.state = State.HOT
        bid = self._bid_for(functools.partial(self.compile, verdict))
        if verdict:
            scheduler.start(bid)

    def _bid_for(self, job: Job) -> Bid:
        bid = self._bid = scheduler.bid(job, costs.compile_seconds(ops_to_compile(self.region)))
        return bid

    def saved_seconds(self) -> float:
        """A guess at what XLA would save on a run."""
        if self.tensorflow_seconds == math.inf:
            return 0.0
        return self._savings.of(self.tensorflow_seconds + self._fetching_seconds())

    @functools.cached_property
    def _savings(self) -> costs.Savings:
        return costs.Savings.on(self.region, is_remote=self._context.is_remote)

    def _fetching_seconds(self) -> float:
        """What a graph pays at each run for variables that other regions keep on the device."""
        if not self._context.is_remote:
            return 0.0
        size = sum(type_.bytes for type_ in self.region.inputs if type_.is_variable)
        return self._context.seconds_to_move(size)

    def _count_compile(self) -> None:
        try:
            self._context.count_compile(self.lines[0])
        except StrictError:
            self.state = State.FAILED
            self.failure = f"It is more than max_compiles={self._options.max_compiles}."
            raise

    def compile(self, verdict: Verdict | None = None, *, tries_all: bool = False) -> None:
        """On the compiler's thread, unless every region is to be compiled."""
        if not self._always:
            self.state = State.COMPILING
            if not (verdict or self._context.is_remote):
                with contextlib.suppress(OSError):  # the build will find out for itself
                    compiler_process.start()  # it gets ready while the rules are imported
        elif not self.is_compiled:
            self._count_compile()
        start = time.perf_counter()
        try:
            from tfr_expand.compiler.compiled import Compiled

            _make_room_for(self.region)
            with tf.profiler.experimental.Trace(f"compile {self.name}"):
                wants_best = tries_all or bool(scheduler.waiters)
                compiled = Compiled(self._builder(), verdict, self._fallbacks, tries_all=wants_best)
        except Exception as error:
            worker.check()
            if self._always and isinstance(error, CycleError):
                raise
            self._fail(error)
        else:
            self.compiled = compiled
            self.compile_seconds += time.perf_counter() - start
            if verdict is None:
                self._context.verdicts.put(self._describe, Verdict(), replacing=False)
            self._become(State.COMPILED)
            if compiled.is_provisional:
                self._bid_for(functools.partial(self.compile, tries_all=True))

    def unload(self) -> None:
        """Frees its executables. It gets them again, usually from disk, if it goes on running."""
        self.compiled = None
        if not self._always:
            self._become(State.GRAPH)

    def _builder(self) -> Builder:
        from tfr_expand.compiler.partitioned import builder_for

        target = self._context.target
        return builder_for(self.region, self.lines, self._options, target, self._settings)

    def _compile_without_slow_ops(self) -> None:
        from tfr_expand.compiler import slow_ops

        if names := slow_ops.find(self._builder(), self.xla_seconds):
            self.compile(Verdict(apart=names))

    def _fail(self, error: Exception) -> None:
        self.failure = str(error).strip() or type(error).__name__
        self.refused, self.compiled = error.op if isinstance(error, LoweringError) else None, None
        self._fallbacks.report(self.failure, self.refused)
        self._become(State.FAILED)

    # On XLA

    def __call__(self, ok: Array, inputs: Sequence[Array]) -> list[Array] | None:
        if self.compiled is None and self._always:
            self.compile()
        compiled = self.compiled
        if compiled is None:  # it has just been unloaded, or a second compile has failed
            return None
        if self._options.verify and (difference := compiled.verify(ok, inputs)):
            self.failure = str(difference)
            self._become(State.FAILED)
            raise difference
        is_racing = compiled.race
        if tf_private.profiler.enabled:
            with tf.profiler.experimental.Trace(self.name):
                results = compiled.run(ok, inputs, self._fail)
        else:
            results = compiled.run(ok, inputs, self._fail)
        if results is not None:
            self.xla_runs += 1
            if is_racing:
                self._judge(compiled)
            elif (bid := self._bid) and self.is_compiled:
                scheduler.credit(bid, tuning.RETRY_SHARE * self.xla_seconds)
        return results

    def _judge(self, compiled: Compiled) -> None:
        verdict = compiled.judge(self.tensorflow_seconds + self._fetching_seconds())
        self.xla_seconds = compiled.seconds
        if verdict is None:
            return
        self._context.verdicts.put(self._describe, verdict)
        if verdict.has_lost and compiled is self.compiled:
            retry, self.compiled = self._bid, None
            self._become(State.LOST)
            is_suspicious = self.xla_seconds > tuning.SUSPICIOUS_SLOWDOWN * self.tensorflow_seconds
            if retry:  # other options may yet win
                self._bid = retry
            elif is_suspicious and not verdict.apart and self.saved_seconds():
                self._bid_for(self._compile_without_slow_ops)

    def tripped(self) -> None:
        self._trips += 1
        is_often = self._trips >= max(tuning.MAX_TRIPS, tuning.MAX_TRIPPED_SHARE * self.xla_runs)
        if is_often and self._has_graph and self.is_compiled:
            self._become(State.LOST)


def _make_room_for(region: Region) -> None:
    """Unloads the older half of the executables, as often as it takes."""
    while not mappings.have_room_for(ops_to_compile(region)):
        alive = (reference() for reference in programs.valuerefs())  # another thread may add one
        loaded = [each for each in alive if each and each.compiled and each.is_compiled]
        if not loaded:
            raise mappings.NoRoom
        for program in loaded[: (len(loaded) + 1) // 2]:
            program.unload()
