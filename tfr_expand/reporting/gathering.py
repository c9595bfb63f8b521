"""Gathers a report from the ledger and the programs."""

import collections
import itertools
import math
import operator
import weakref
from collections.abc import Iterator
from typing import NamedTuple

from eager_hooks.atomic import lock
from eager_hooks.ledger import ledger
from tfr_expand.compilation.programs import Program, programs
from tfr_expand.reporting.findings import findings
from tfr_expand.reporting.recompiles import change_between
from tfr_expand.reporting.reports import (
    CutRow,
    HostOpRow,
    RecompileRow,
    RegionRow,
    Report,
)


class _Use(NamedTuple):
    xla_runs: int = 0
    kernel_runs: int = 0
    compile_seconds: float = 0.0


_use_at_reset: weakref.WeakKeyDictionary[Program, _Use] = weakref.WeakKeyDictionary()


def reset() -> None:
    with lock:
        for program in programs.values():
            _use_at_reset[program] = _use_ever(program)


def gather() -> Report:
    with lock:
        counters = ledger.since_reset()
        used = [program for program in programs.values() if any(_use(program))]
        recompiles = sorted(_recompiles(), key=lambda row: -row.compile_seconds)
        kernel_runs = {program: _use(program).kernel_runs for program in used}
        ran = counters["ops_on_xla"] + counters["ops_on_tf"]
        return Report(
            counters=counters,
            xla_share=counters["ops_on_xla"] / max(ran, 1),
            findings=findings(recompiles, kernel_runs),
            regions=sorted(map(_row, used), key=lambda r: -r.ops * (r.xla_runs + r.kernel_runs)),
            cuts=[CutRow(str(cut.line), cut.reason, n) for cut, n in ledger.cuts.most_common()],
            recompiles=recompiles,
            host_ops=[
                HostOpRow(str(op.line), op.name, op.reason, count)
                for op, count in ledger.host_ops.most_common()
            ],
        )


def _use_ever(program: Program) -> _Use:
    return _Use(program.xla_runs, program.kernel_runs, program.compile_seconds)


def _use(program: Program) -> _Use:
    """Since the last reset."""
    return _Use(*map(operator.sub, _use_ever(program), _use_at_reset.get(program, _Use())))


def _row(program: Program) -> RegionRow:
    region, gain = program.region, program.kernel_seconds / program.xla_seconds
    types = [*region.inputs, *(type_ for node in region.nodes for type_ in node.op.results)]
    return RegionRow(
        str(program.lines[0]),
        len(region.nodes),
        program.state.value,
        *_use(program),
        sum(type_.bytes for type_ in types if type_),
        gain if gain and math.isfinite(gain) else None,
    )


def _recompiles() -> Iterator[RecompileRow]:
    families = collections.defaultdict(list)
    for program in programs.values():
        if program.compile_seconds:
            families[program.family].append(program)
    for members in families.values():
        for old, new in itertools.pairwise(members):
            if _use(new).compile_seconds:
                line, change = change_between(old, new)
                yield RecompileRow(str(line), change, new.compile_seconds)
