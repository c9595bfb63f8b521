"""The findings: what has cost a fair share of the run, more than once, the most costly first."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from eager_hooks.api import metrics, reasons
from eager_hooks.base import tuning
from eager_hooks.base.times import times
from tfr_expand.compiler.programs import Program, State
from tfr_expand.reporting import advice
from tfr_expand.reporting.causes import Causes
from tfr_expand.reporting.estimates import graph_seconds
from tfr_expand.reporting.reports import Finding, Verdict
from tfr_expand.reporting.usage import AnyProgram, Use, Uses


def findings(verdict: Verdict, uses: Uses, in_regions: float, us: float) -> list[Finding]:
    least = tuning.LEAST_SHARE * verdict.seconds
    for_xla = {each: use for each, use in uses.items() if isinstance(each, Program)}
    unfinished = [each for each in _unfinished(for_xla, us) if each.seconds > least]
    to_change = *Causes(verdict.spent, in_regions, us), *_failures(for_xla), *unfinished
    found = [each for each in to_change if each.seconds > least]
    # Time that is the program's own is worth a word only where it is much of the run.
    own = *_slow_host_ops(us), *_slow_python(us)
    found += [each for each in own if each.seconds > tuning.OWN_SHARE * verdict.seconds]
    if verdict.speed_up < tuning.FAIR_GAIN:
        # Large ops are no excuse where XLA has yet to try them.
        tried = {each: use for each, use in uses.items() if not (unfinished and _is_waiting(each))}
        no_ones_fault = *_large_ops(verdict, tried), *_unpaid_compiles(verdict, for_xla)
        found += [each for each in no_ones_fault if each.seconds > least]
        found += [each for each in _too_short(verdict, found) if each.seconds > least]
    found.sort(key=lambda each: -each.seconds)
    # Some of their seconds are prices, which may be too high for this machine.
    return [dataclasses.replace(x, seconds=min(x.seconds, verdict.seconds)) for x in found]


def _slow_host_ops(us: float) -> Iterator[Finding]:
    for op, count in metrics.host_ops.items():
        seconds, remedy = metrics.host_times[op].seconds, None
        if op.name.startswith("IteratorGetNext"):
            problem = f"The program waits here for its input ({count:,} times), as eager would."
            seconds -= count * us * tuning.NEXT_BATCH_US
            remedy = advice.PARALLEL_INPUT
        elif op.reason == reasons.FUNCTION:
            problem = f"A tf.function is called here ({count:,} times). It is a graph already."
        else:
            problem = f"{op.name} runs on TensorFlow ({count:,} times), as in eager: {op.reason}."
        if count >= tuning.OFTEN:
            yield Finding.at(op.line, problem, remedy, count, seconds)


def _slow_python(us: float) -> Iterator[Finding]:
    """What is more than the Python of the ops themselves, even if none of that was skipped."""
    for cut, regions in metrics.regions.items():
        if (count := regions.python.count) >= tuning.OFTEN:
            each_time = f"{1e3 * regions.python.seconds / count:,.1f} ms"
            problem = f"Python takes {each_time} each time on the way here, as it would in eager."
            seconds = regions.python.seconds - regions.python.ops * us * tuning.TYPICAL_OP_US
            yield Finding.at(cut.line, problem, advice.PROFILE, count, seconds)


def _large_ops(verdict: Verdict, uses: Uses) -> Iterator[Finding]:
    large = {
        program: use.fused_runs * graph_seconds(program)
        for program, use in uses.items()
        if use.fused_runs >= tuning.OFTEN
        and program.tensorflow_seconds > 1e-6 * tuning.LARGE_OP_US * len(program.region.nodes)
    }
    if any(large.values()):
        program = max(large, key=large.__getitem__)
        problem = "The region's time is in large ops, and little of it is overhead to remove."
        seconds = min(sum(large.values()), verdict.spent.graphs + verdict.spent.xla)
        yield Finding.at(program.lines[0], problem, None, uses[program].fused_runs, seconds)


def _failures(uses: Mapping[Program, Use]) -> Iterator[Finding]:
    for program, use in uses.items():
        if program.state is State.FAILED and not program.refused:
            problem = f"The region stays on TensorFlow: {program.failure}"
            seconds = use.graph_runs * program.saved_seconds()
            yield Finding.at(program.lines[0], problem, advice.REPRODUCE, use.graph_runs, seconds)


def _is_waiting(program: AnyProgram) -> bool:
    return isinstance(program, Program) and program.state in (State.HOT, State.COMPILING)


def _unfinished(uses: Mapping[Program, Use], us: float) -> Iterator[Finding]:
    """A compile that the exit cuts short never reaches the cache, however often the script runs."""
    waiting = {
        program: use.graph_runs * program.saved_seconds()
        for program, use in uses.items()
        if _is_waiting(program)
    }
    if waiting:
        program = max(waiting, key=waiting.__getitem__)
        problem = "The region is still waiting for its compile, and runs as a graph meanwhile."
        seconds = sum(waiting.values()) - us * tuning.LOAD_US
        remedy = advice.FINISH_COMPILES if program.has_disk_cache else None
        yield Finding.at(program.lines[0], problem, remedy, uses[program].graph_runs, seconds)


def _unpaid_compiles(verdict: Verdict, uses: Mapping[Program, Use]) -> Iterator[Finding]:
    compiled = {each: use.compile_seconds for each, use in uses.items() if use.compile_seconds}
    saved = (
        sum(use.xla_runs * graph_seconds(each) for each, use in uses.items()) - verdict.spent.xla
    )
    if compiled and saved < verdict.spent.compiles:
        program, seconds = max(compiled, key=compiled.__getitem__), verdict.spent.compiles
        problem = f"Compiling has not paid for itself. Regions compiled: {len(compiled):,}."
        remedy = advice.RUN_AGAIN if program.has_disk_cache else advice.DO_NOT_COMPILE
        yield Finding.at(program.lines[0], problem, remedy, len(compiled), seconds)


def _too_short(verdict: Verdict, found: Sequence[Finding]) -> Iterator[Finding]:
    """It happens only once, but it is the answer where nothing else explains a poor gain."""
    seconds = min(times.starting + metrics.warm_up, verdict.spent.ours)
    explains = seconds > tuning.WARM_UP_SHARE * verdict.seconds or verdict.saved_seconds < seconds
    if metrics.cuts and explains and 2 * sum(each.seconds for each in found) < seconds:
        [(cut, count)] = metrics.cuts.most_common(1)
        problem = "The run is too short to gain much: starting and the first few steps cost this."
        yield Finding.at(cut.line, problem, advice.RUN_LONGER, count, seconds)
