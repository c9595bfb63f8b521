"""Gathers a report from the metrics and the programs."""

import collections
import itertools
import math
from collections.abc import Iterator

from eager_hooks.api import metrics, pace
from eager_hooks.base.atomic import lock, no_gc
from tfr_expand.compiler.programs import Program, programs
from tfr_expand.reporting import estimates, usage
from tfr_expand.reporting.findings import findings
from tfr_expand.reporting.recompiles import change_between
from tfr_expand.reporting.reports import (
    CutRow,
    HostOpRow,
    RecompileRow,
    RegionRow,
    Report,
)


def gather() -> Report:
    with no_gc, lock:
        counters = metrics.since_reset()
        uses = usage.of_all()
        us = 1e-6 * pace.slowness()
        verdict = estimates.verdict(counters, uses, us)
        in_regions = estimates.in_regions(counters, uses, verdict.spent, us)
        recompiles = sorted(_recompiles(), key=lambda row: -row.compile_seconds)
        ran = counters["ops_on_xla"] + counters["ops_on_tf"]
        return Report(
            verdict=verdict,
            counters=counters,
            xla_share=counters["ops_on_xla"] / max(ran, 1),
            graph_share=counters["ops_in_graphs"] / max(ran, 1),
            findings=findings(verdict, uses, in_regions, us),
            regions=sorted(
                map(_row, uses), key=lambda r: -r.ops * (r.xla_runs + r.graph_runs + r.kernel_runs)
            ),
            cuts=[CutRow(str(cut.line), cut.reason, n) for cut, n in metrics.cuts.most_common()],
            recompiles=recompiles,
            host_ops=[
                HostOpRow(str(op.line), op.name, op.reason, count)
                for op, count in metrics.host_ops.most_common()
            ],
        )


def _row(program: usage.AnyProgram) -> RegionRow:
    region, state, gain = program.region, "graph, for all sizes", 0.0
    if isinstance(program, Program):
        state, gain = program.state.value, program.tensorflow_seconds / program.xla_seconds
    types = [*region.inputs, *(type_ for node in region.nodes for type_ in node.op.results)]
    return RegionRow(
        str(program.lines[0]),
        len(region.nodes),
        state,
        *usage.of(program),
        usage.bytes_of(program, types),
        gain if gain and math.isfinite(gain) else None,
    )


def _recompiles() -> Iterator[RecompileRow]:
    groups = collections.defaultdict(list)
    for program in programs.values():
        if program.compile_seconds:
            groups[program.group].append(program)
    for members in groups.values():
        for old, new in itertools.pairwise(members):
            if usage.of(new).compile_seconds:
                line, change = change_between(old, new)
                yield RecompileRow(str(line), change, new.compile_seconds)
