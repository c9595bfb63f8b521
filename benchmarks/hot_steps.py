"""Hot steps against eager, `tf.function`, `jit_compile=True` and hand-written JAX."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from benchmarks import in_jax, rewrites
from benchmarks.contenders import Build, Way
from benchmarks.race import Record, Schedule, agrees, geometric_mean, line_up, race
from benchmarks.section import CHECK, ON_XLA, SPEED_UP, VS_REWRITE, Section, Settings, verdict
from benchmarks.tables import Column, Row, Table

#: The workloads whose `build` takes `ops` and `data`.
SCALABLE = ("heat_stencil", "keras_mlp_adam", "mlp_sgd")

_FULL = Schedule(first_steps=30, warm_turns=2, timed_turns=8, steps=3)
_SCALED = Schedule(first_steps=6, warm_turns=2, timed_turns=6, steps=2)
_QUICK = Schedule(first_steps=5, warm_turns=1, timed_turns=2, steps=1)

_NAME = Column("Workload", "{}")


class _Case(NamedTuple):
    workload: str
    scaled: str | None = None  # the argument of `build` that is 10


def _measure(cases: Sequence[_Case], settings: Settings) -> Iterator[Row]:
    for name, scaled in cases:
        ways = {"Eager": Way(), "Ours": settings.ours()}
        ways |= dict.fromkeys(rewrites.offered_by(name), Way())
        scale = {scaled: 10} if scaled else {}
        builds: dict[str, Build] = {
            contender: functools.partial(rewrites.build, name, contender, **scale)
            for contender in ways
        }
        if name in in_jax.BUILDS and not scaled:
            ways["JAX"], builds["JAX"] = Way(), in_jax.BUILDS[name]
        schedule = _QUICK if settings.quick else _SCALED if scaled else _FULL
        schedule = dataclasses.replace(schedule, read_every=settings.read_every)
        with line_up(ways) as contenders:
            records = race(contenders, builds, schedule)
        yield {"Workload": f"{name}, {scaled}" if scaled else name, **_figures(records)}


def _figures(records: Mapping[str, Record]) -> Row:
    eager, ours, jit = records["Eager"], records["Ours"], records.get("jit")
    # `tf.function` is not compared: it draws other random numbers than eager does.
    compared = [records[name] for name in ("Ours", "JAX") if name in records]
    by_hand = [records[name].seconds for name in rewrites.NAMES if name in records]
    row: Row = {
        "Speed-up": eager.seconds / ours.seconds,
        VS_REWRITE.heading: min(by_hand) / ours.seconds if by_hand else None,
        "On XLA": ours.share_on_xla,
        "Results": verdict(all(agrees(record, eager) for record in compared)),
        "Of jit's": ours.timed[-1].peak_bytes / jit.timed[-1].peak_bytes if jit else None,
        "Of eager's": ours.timed[-1].peak_bytes / eager.timed[-1].peak_bytes,
    }
    for name, record in records.items():
        row[f"{name} ms"] = 1e3 * record.seconds
        row[f"{name} MB"] = record.timed[-1].peak_bytes / 1e6
    return row


def _each(names: str, unit: str, format: str = "{:.2f}") -> list[Column]:
    return [Column(f"{name} {unit}", format) for name in names.split()]


def _means(rows: list[Row]) -> list[Row]:
    groups = {
        "Geometric mean, traceable": [row for row in rows if "jit ms" in row],
        "Geometric mean, others": [row for row in rows if "jit ms" not in row],
    }
    ratios = SPEED_UP.heading, VS_REWRITE.heading
    return [
        {"Workload": label} | {key: geometric_mean([row[key] for row in group]) for key in ratios}
        for label, group in groups.items()
        if len(group) > 1
    ]


def _tabulate(rows: list[Row]) -> list[Table]:
    hot = (*_each("Eager tf.function jit JAX Ours", "ms"), SPEED_UP, VS_REWRITE, ON_XLA, CHECK)
    memory = (
        *_each("Eager tf.function jit Ours", "MB", "{:.0f}"),
        *(Column(name, plotted=True) for name in ["Of eager's", "Of jit's"]),
    )
    return [
        Table("workloads", "A hot step", (_NAME, *hot), rows + _means(rows)),
        Table("memory", "Peak resident memory of the process", (_NAME, *memory), rows),
    ]


WORKLOADS = Section(
    cases=lambda settings: [_Case(name) for name in settings.workloads],
    measure=_measure,
    tabulate=_tabulate,
)

SCALE = Section(
    cases=lambda settings: [
        _Case(name, scaled)
        for name in settings.workloads
        if name in SCALABLE
        for scaled in ("ops", "data")
    ],
    measure=_measure,
    tabulate=lambda rows: [
        Table(
            "scale",
            "A hot step at ten times the ops, and at ten times the data",
            (
                _NAME,
                *_each("Eager tf.function jit Ours", "ms"),
                SPEED_UP,
                VS_REWRITE,
                ON_XLA,
                CHECK,
            ),
            rows,
        )
    ],
)
