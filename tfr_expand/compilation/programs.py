"""A region's life in the backend: cold, hot, compiled, raced, and then kept or dropped."""

from __future__ import annotations

import enum
import itertools
import math
import time
import weakref
from collections.abc import Callable, Sequence

import jax
import tensorflow as tf
from absl import logging

from eager_hooks import tf_private
from eager_hooks.errors import StrictError
from eager_hooks.region import Op, Region
from eager_hooks.sites import Line
from tfr_expand.compilation import executables, policy
from tfr_expand.compilation.devices import Target
from tfr_expand.compilation.executables import Executable
from tfr_expand.compilation.partitioned import builder_for
from tfr_expand.compilation.race import Race
from tfr_expand.compilation.rent import Rent
from tfr_expand.compilation.verification import Verifier
from tfr_expand.compilation.worker import Cancelled, Job, worker
from tfr_expand.composites.nesting import CycleError
from tfr_expand.lowering.ops import LoweringError
from tfr_expand.options import Options

_PYTHON_SECONDS_PER_OP = 15e-6

_warned: set[str] = set()
_numbers = itertools.count(1)

#: Every program that is still in use, by its number, for the report.
programs: weakref.WeakValueDictionary[int, Program] = weakref.WeakValueDictionary()


class State(enum.Enum):
    COLD = "cold"
    QUEUED = "waiting to compile"
    COMPILED = "compiled"
    LOST = "slower than TensorFlow's kernels"
    FAILED = "failed"


class Program:
    def __init__(
        self,
        region: Region,
        lines: Sequence[Line],
        options: Options,
        target: Target,
        admission: policy.Policy,
    ) -> None:
        self.region, self.lines = region, lines
        self.number = next(_numbers)
        self.family = policy.family_of(region, lines)
        self.state = State.COLD
        self.refused: Op | None = None
        self.failure = ""
        self.kernel_runs = self.xla_runs = 0
        #: The best time of one run on each side, and what the compile took.
        self.kernel_seconds = self.xla_seconds = math.inf
        self.compile_seconds = 0.0
        self.executable: Executable | None = None
        self._always = options.compile == "always"
        self._options, self._admission, self._target = options, admission, target
        self._is_trivial = policy.is_trivial(region)
        self._variable_bytes = policy.variable_bytes(region)
        unavoidable = policy.product_seconds(region) if target.is_host else 0.0
        self._rent = Rent(policy.compile_seconds(region), unavoidable)
        self._builder = builder_for(region, lines, options, target)
        self._job: Job | None = None  # the worker holds it weakly
        self._race: Race | None = None
        self._listeners: list[weakref.WeakMethod[Callable[[], None]]] = []
        self._verifier = Verifier(region, lines, options, target) if options.verify else None
        self._unraised = False
        programs[self.number] = self

    @property
    def ready(self) -> bool:
        return self.state is State.COMPILED

    @property
    def name(self) -> str:
        return f"tfr_expand region {self.number} ({self.lines[0]})"

    def watch(self, listener: Callable[[], None]) -> None:
        self._listeners = [ref for ref in self._listeners if ref()] + [weakref.WeakMethod(listener)]

    def _become(self, state: State) -> None:
        self.state, self._job = state, None
        for ref in self._listeners:
            if listener := ref():
                listener()

    def ran_on_kernels(self, seconds: float) -> None:
        self.kernel_runs += 1
        self.kernel_seconds = min(self.kernel_seconds, seconds)
        python = _PYTHON_SECONDS_PER_OP * len(self.region.nodes)
        self._rent.pay(seconds + python + self._fetching_seconds(), time.monotonic())
        if self.state is State.COLD and self._is_hot():
            self._queue()
        if (job := self._job) and self._is_due():
            worker.release(job)
        if self._unraised:
            self._unraised = False
            raise StrictError(
                f"{self.failure} It was run by {self.failed_line}, under strict=True."
            )

    def _is_hot(self) -> bool:
        # Where the kernels would have to fetch the variables, even a copy is worth compiling.
        if self._always or (self._is_trivial and self._target.shares_memory):
            return False
        return self._admission.admits(self.family, self.number, self.kernel_runs)

    def _queue(self) -> None:
        self._spend_a_compile()
        self.state = State.QUEUED
        job = self._job = Job(self.compile)
        worker.hold(job)
        if self._builder.is_on_disk():
            worker.release(job)

    def _is_due(self) -> bool:
        return self._rent.has_paid_off or (self._rent.will_pay_off and worker.has_time_to_spare())

    def _fetching_seconds(self) -> float:
        """What the kernels pay at each run for variables that other regions keep on the device."""
        return self._target.seconds_to_move(self._variable_bytes)

    def _spend_a_compile(self) -> None:
        """Counts on the user's thread, whether or not the disk cache will have the executable."""
        self._admission.spent += 1
        limit = self._options.max_compiles
        if limit is not None and self._admission.spent > limit:
            self.state, self.failure = State.FAILED, f"It is more than max_compiles={limit}."
            raise StrictError(
                f"The region at {self.lines[0]} would be compile number {self._admission.spent}, "
                f"but max_compiles={limit}. tfr_expand.report() says what keeps changing."
            )

    def compile(self) -> None:
        if self._always:
            self._spend_a_compile()
        start = time.perf_counter()
        try:
            with tf.profiler.experimental.Trace(f"compile {self.name}"):
                built = self._builder.build(race=not self._always)
        except (Cancelled, CycleError) as error:
            if self._always or isinstance(error, Cancelled):
                raise
            self._fail(error)
        except Exception as error:
            self._fail(error)
        else:
            self.compile_seconds = time.perf_counter() - start
            self.executable = built[0]
            if not self._always:
                to_beat = self.kernel_seconds + self._fetching_seconds()
                self._race = Race(built, to_beat, len(self.region.nodes))
            self._become(State.COMPILED)

    def _fail(self, error: Exception) -> None:
        self.failure = str(error).strip() or type(error).__name__
        self.refused = error.op if isinstance(error, LoweringError) else None
        subject = self.refused.name if self.refused else self.failure.splitlines()[0]
        self._unraised = self._options.strict
        if subject not in _warned and not self._options.strict:
            _warned.add(subject)
            message = "tfr_expand: %s. TensorFlow's kernels run it instead (%s)."
            logging.warning(message, self.failure.rstrip("."), self.failed_line)
        self._become(State.FAILED)

    @property
    def failed_line(self) -> Line:
        pairs = zip(self.region.nodes, self.lines, strict=True)
        return next((line for node, line in pairs if node.op == self.refused), self.lines[0])

    def __call__(self, ok: jax.Array, inputs: Sequence[jax.Array]) -> list[jax.Array] | None:
        if tf_private.profiler.enabled:
            with tf.profiler.experimental.Trace(self.name):
                return self._run(ok, inputs)
        return self._run(ok, inputs)

    def _run(self, ok: jax.Array, inputs: Sequence[jax.Array]) -> list[jax.Array] | None:
        assert self.executable
        if self._verifier and (difference := self._verifier.check(self.executable, ok, inputs)):
            self.failure = str(difference)
            self._become(State.FAILED)
            raise difference
        try:
            results = self._timed(ok, inputs) if self._race else self.executable(ok, inputs)
        except jax.errors.JaxRuntimeError as error:
            self._fail(error)
            if any(array.is_deleted() for array in inputs):
                raise executables.lost(error) from error
            return None
        self.xla_runs += 1
        return results

    def _timed(self, ok: jax.Array, inputs: Sequence[jax.Array]) -> list[jax.Array]:
        race = self._race
        assert race
        executable = race.next()
        jax.block_until_ready(inputs)
        start = time.perf_counter()
        results = jax.block_until_ready(executable(ok, inputs))
        race.note(executable, time.perf_counter() - start + executable.transfer_seconds)
        self.xla_seconds = race.seconds
        if race.is_over:
            self._race, self.executable = None, race.winner
            if self.executable is None:
                self._become(State.LOST)
        return results
