"""A region's executables: they are built, raced against its graph, and run."""

import functools
import time
from collections.abc import Callable, Sequence

import jax
import tensorflow as tf

from eager_hooks import api as hooks
from eager_hooks.ir import kernels
from tfr_expand.compiler import devices
from tfr_expand.compiler.executables import Builder, Executable
from tfr_expand.compiler.fallbacks import Fallbacks
from tfr_expand.compiler.race import Race
from tfr_expand.compiler.staged import Staged
from tfr_expand.compiler.verdicts import Verdict
from tfr_expand.compiler.verification import Verifier
from tfr_expand.lowering.programs import jax_settings
from tfr_expand.passes.support import LoweringError, support_for


class Compiled:
    def __init__(
        self, builder: Builder, verdict: Verdict | None, fallbacks: Fallbacks, *, tries_all: bool
    ) -> None:
        """Compiles, or loads, with the options that the verdict names, or the first set, or all."""
        self._builder, self._verdict = builder, verdict or Verdict()
        is_open = builder.options.compile != "always" and self._verdict.variant is None
        built = self._build(fallbacks, race=is_open and tries_all)
        self.executable = built[0]
        has_others = len(builder.option_sets()) > 1 and not isinstance(built[0], Staged)
        #: Whether there are sets of options that it has not tried.
        self.is_provisional = is_open and has_others and not tries_all
        self.race = Race(built, is_a_step=bool(builder.region.written)) if is_open else None
        #: The best time of a run in the race.
        self.seconds = float("inf")

    def _build(self, fallbacks: Fallbacks, *, race: bool) -> list[Executable]:
        """An op that turns out to have no lowering is set apart too, unless it takes a variable."""
        region, options = self._builder.region, self._builder.options
        apart = {
            op
            for op, _ in region.nodes
            if op.name in self._verdict.apart or not support_for(op.name, op.attrs).is_lowered
        }
        while True:
            try:
                if apart:
                    return [Staged(self._builder, apart)]
                return self._builder.build(race=race, only=self._verdict.variant)
            except LoweringError as error:
                is_optional = options.compile == "auto" and not options.strict
                if not (is_optional and error.op in Staged.candidates(region) - apart):
                    raise
                apart.add(error.op)
                fallbacks.report(str(error), error.op)

    def run(
        self, ok: jax.Array, inputs: Sequence[jax.Array], fail: Callable[[Exception], None]
    ) -> list[jax.Array] | None:
        """None if it could not run and has touched nothing. `fail` hears why."""
        try:
            if self._builder.target.has_stranded and (stranded := devices.stranded(ok, *inputs)):
                raise stranded.error
            return self._timed(self.race, ok, inputs) if self.race else self.executable(ok, inputs)
        except jax.errors.JaxRuntimeError as error:
            fail(error)
            if any(array.is_deleted() for array in inputs):
                raise devices.lost(error) from error
            return None

    def _timed(
        self, race: Race[Executable], ok: jax.Array, inputs: Sequence[jax.Array]
    ) -> list[jax.Array]:
        executable = race.next()
        jax.block_until_ready(inputs)
        if kernels.are_on_a_card():
            kernels.wait()  # an earlier region's graph may still have the card
        start = time.perf_counter()
        results = jax.block_until_ready(executable(ok, inputs))
        race.note(executable, time.perf_counter() - start + executable.transfer_seconds)
        self.seconds = race.seconds
        return results

    def judge(self, seconds_to_beat: float) -> Verdict | None:
        """The outcome of the race, once it is over."""
        race = self.race
        if race is None or not race.is_over(seconds_to_beat):
            return None
        self.race, winner = None, race.winner(seconds_to_beat)
        if winner is None:
            return self._verdict._replace(has_lost=True)
        self.executable = winner
        return self._verdict._replace(variant=None if self.is_provisional else winner.variant)

    def verify(self, ok: jax.Array, inputs: Sequence[jax.Array]) -> Exception | None:
        """The error for a run on these inputs, if any. The inputs are left as they are."""
        to_tensor = self._builder.target.to_tensor

        def run(executable: Executable) -> list[tf.Tensor] | None:
            with jax_settings():
                held, *results = executable(ok, [array.copy() for array in inputs])
                return list(map(to_tensor, results)) if held else None

        with hooks.stepping_aside():
            if devices.stranded(ok, *inputs) or (found := run(self.executable)) is None:
                return None  # TensorFlow will run it anyway
            tensors = list(map(to_tensor, inputs))
            return self._verifier.check(tensors, found, lambda: run(self._showing_all) or [])

    @functools.cached_property
    def _verifier(self) -> Verifier:
        builder = self._builder
        return Verifier(builder.region, builder.lines, "XLA", builder.target.device.platform)

    @functools.cached_property
    def _showing_all(self) -> Executable:
        return self._builder.on_trial(self._verifier.showing_all, self._builder.lines)
