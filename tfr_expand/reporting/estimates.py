"""The verdict: where the run's time went, and how long plain eager would have taken.

Plain eager would have run the same Python and the same kernels one by one. In place of each fused
region it would have run the region's kernels, which its graph has timed, with a dispatch for each
op and fresh memory for each result. And it would have run the Python that remembered calls skip,
whose function calls were counted as it was recorded.
"""

import math
from collections.abc import Mapping

from eager_hooks.api import metrics
from eager_hooks.base import tuning
from eager_hooks.base.times import times
from tfr_expand.reporting.reports import Spent, Verdict
from tfr_expand.reporting.usage import AnyProgram, Uses, bytes_of


def verdict(counters: Mapping[str, int], uses: Uses, us: float) -> Verdict:
    """`us` is the seconds that a microsecond of `tuning` takes on this machine."""
    quiet_graphs = sum(use.graph_runs * graph_seconds(each) for each, use in uses.items())
    scale = _scale(counters, uses)
    spent = _spent(counters, scale * quiet_graphs if scale else times.graphs, us)
    eager = (
        spent.python
        + spent.host_ops
        + spent.kernels
        + in_regions(counters, uses, spent, us)
        + us * tuning.DISPATCH_US * _fused_ops(counters)
        + us * tuning.PYTHON_CALL_US * counters["calls_saved"]
    )
    return Verdict(sum(spent), eager, spent)


def in_regions(counters: Mapping[str, int], uses: Uses, spent: Spent, us: float) -> float:
    """What the kernels of the fused regions would have taken in eager."""
    scale = _scale(counters, uses)
    if not (scale and spent.graphs):  # under compile="always", no graph is ever timed
        return spent.graphs + spent.xla
    return scale * sum(use.fused_runs * _kernel_seconds(each, us) for each, use in uses.items())


def _fused_ops(counters: Mapping[str, int]) -> int:
    return counters["ops_in_graphs"] + counters["ops_on_xla"]


def _scale(counters: Mapping[str, int], uses: Uses) -> float:
    """Programs go when a trie starts afresh. Those that are left stand for them; with none, 0."""
    known = sum(use.fused_runs * len(each.region.nodes) for each, use in uses.items())
    return max(_fused_ops(counters) / known, 1.0) if known else 0.0


def graph_seconds(program: AnyProgram) -> float:
    """A run of its graph, with no compile beside it. 0 if that is not known."""
    seconds = program.graph_times.mean or program.tensorflow_seconds
    return seconds if math.isfinite(seconds) else 0.0


def _kernel_seconds(program: AnyProgram, us: float) -> float:
    """What its kernels take in eager. Much of a small graph's time is waking threads."""
    best, call = program.tensorflow_seconds, us * tuning.GRAPH_CALL_US
    in_a_graph = best if best < tuning.SMALL_GRAPH_CALLS * call else graph_seconds(program)
    size = bytes_of(program, (type_ for op, _ in program.region.nodes for type_ in op.results))
    return max(in_a_graph - call, 0.0) + us * tuning.FRESH_BYTE_US * size


def _spent(counters: Mapping[str, int], quiet_graphs: float, us: float) -> Spent:
    elapsed, python = times.elapsed(), max(times.python(), 0.0)
    unlocked = min(us * _unlocked_us(counters), tuning.MOST_OF_PYTHON * python)
    python, ours = python - unlocked, max(times.bookkeeping(), 0.0) + unlocked

    # A compile in the background takes its turns at the interpreter, and slows the graphs.
    lowering = max(times.lowering() - times.awaited_compiles, 0.0)
    taken = min(lowering / elapsed, 0.5) if elapsed else 0.0
    slowed = max(times.graphs - quiet_graphs, 0.0) if lowering else 0.0
    spent = Spent(
        python=(1 - taken) * python,
        host_ops=times.host_ops,
        ours=(1 - taken) * ours + times.starting,
        kernels=times.kernels + times.plain_ops,
        graphs=times.graphs - slowed,
        xla=times.xla,
        compiles=times.compiles + times.awaited_compiles + taken * (python + ours) + slowed,
    )
    # The times of several threads add up to more than the run's.
    scale = (elapsed + times.starting) / sum(spent) if any(spent) else 0.0
    return Spent(*(scale * seconds for seconds in spent))


def _unlocked_us(counters: Mapping[str, int]) -> float:
    """Our work outside the lock, which no clock tells from the program's own Python."""
    one_by_one = counters["ops_on_tf"] - counters["ops_in_graphs"]
    return (
        tuning.HOT_CALL_US * counters["calls_saved"]
        + tuning.AROUND_CUT_US * counters["cuts"]
        + tuning.LONG_WAY_US * max(one_by_one - metrics.host_ops.total(), 0)
        + tuning.PLAIN_OP_US * (metrics.host_ops.total() + metrics.plain_ops.total())
    )
