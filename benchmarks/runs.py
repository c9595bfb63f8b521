"""Whole runs: each workload from start to exit, in a fresh process with an empty cache.

Plain eager runs for some seconds, and the others then run as many steps. The clock starts after the
script's own imports. It counts ours, building the model, all tracing and compiling, and whatever
the exit takes longer than eager's.
"""

import json
import os
import pathlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from benchmarks import rewrites
from benchmarks.race import geometric_mean
from benchmarks.section import CHECK, ON_XLA, SPEED_UP, VS_REWRITE, Section, Settings, verdict
from benchmarks.tables import Column, Row, Table

# A contender that takes so many times as long as eager is stopped. Its curve ends there.
_PATIENCE = 1.5
_EARLY = Column("In the first fifth")


class _Run(NamedTuple):
    clock: list[float]  # at the end of each step
    results: list[list[list[float]]]
    counters: dict[str, int]
    exit_seconds: float


def _run(contender: str, name: str, steps: int, seconds: float, settings: Settings) -> _Run:
    arguments = map(str, (contender, name, steps, seconds))
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.script", *arguments],
        env={**os.environ, "TFR_EXPAND_CACHE_DIR": tempfile.mkdtemp(dir=settings.scratch)},
        cwd=pathlib.Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(f"{name} failed as {contender}:\n{done.stderr}")
    record = json.loads(done.stdout)
    exit_seconds = time.time() - record.pop("end")
    return _Run(**record, exit_seconds=exit_seconds)


def _measure(names: Sequence[str], settings: Settings) -> Iterator[Row]:
    for name in names:
        eager = _run("Eager", name, sys.maxsize, settings.seconds, settings)
        steps, limit = len(eager.clock), _PATIENCE * eager.clock[-1]
        runs = {"Eager": eager, "Ours": _run("Ours", name, steps, float("inf"), settings)}
        runs |= {
            each: _run(each, name, steps, limit, settings) for each in rewrites.offered_by(name)
        }
        yield {"Workload": name, **_figures(runs)}


def _figures(runs: dict[str, _Run]) -> Row:
    eager, ours = runs["Eager"], runs["Ours"]
    totals = {
        name: run.clock[-1] + max(run.exit_seconds - eager.exit_seconds, 0.0)
        for name, run in runs.items()
        if len(run.clock) == len(eager.clock)
    }
    by_hand = [totals[name] for name in rewrites.NAMES if name in totals]
    early = int(np.searchsorted(eager.clock, eager.clock[-1] / 5))
    on_xla, on_tf = ours.counters["ops_on_xla"], ours.counters["ops_on_tf"]
    return {
        "Steps": len(eager.clock),
        **{f"{name} s": seconds for name, seconds in totals.items()},
        SPEED_UP.heading: totals["Eager"] / totals["Ours"],
        _EARLY.heading: eager.clock[early] / ours.clock[early],
        VS_REWRITE.heading: min(by_hand) / totals["Ours"] if by_hand else None,
        ON_XLA.heading: on_xla / max(on_xla + on_tf, 1),
        CHECK.heading: verdict(all(map(_is_close, ours.results, eager.results))),
        # A curve's last point is the exit.
        "curves": {
            name: [*run.clock[:-1], totals[name]] if name in totals else run.clock
            for name, run in runs.items()
        },
    }


def _is_close(ours: Any, theirs: Any) -> bool:
    return bool(np.allclose(np.concatenate(ours), np.concatenate(theirs), rtol=2e-2, atol=1e-3))


def _tabulate(rows: list[Row]) -> list[Table]:
    seconds = [Column(f"{name} s") for name in ("Eager", "tf.function", "jit", "Ours")]
    ratios = SPEED_UP, _EARLY, VS_REWRITE
    means = {each.heading: geometric_mean([row[each.heading] for row in rows]) for each in ratios}
    columns = Column("Workload", "{}"), Column("Steps", "{}"), *seconds, *ratios, ON_XLA, CHECK
    return [
        Table(
            "runs",
            "A whole run, from start to exit, with an empty cache",
            columns,
            rows + [{"Workload": "Geometric mean", **means}] * (len(rows) > 1),
            curves={row["Workload"]: row["curves"] for row in rows},
        )
    ]


RUNS = Section(cases=lambda settings: settings.workloads, measure=_measure, tabulate=_tabulate)
