"""Whole workloads at several sizes, against eager and, where one is written, against `jax.jit`."""

import functools
import importlib
import inspect
import tempfile

import rich.console

from benchmarks import in_jax, workloads
from benchmarks.contenders import Way
from benchmarks.race import Schedule, agrees, line_up, race
from benchmarks.section import CHECK, ON_XLA, SAME, SPEED_UP, verdict
from benchmarks.tables import Column, Table

# The warm turns are enough for a compile and its race.
SCHEDULE = Schedule(first_steps=8, warm_turns=2, timed_turns=4, steps=8)
COLUMNS = (
    Column("Workload", "{}"),
    Column("Data", "{}x"),
    *(Column(f"{name} ms") for name in ("Eager", "JAX", "Ours")),
    *(SPEED_UP, Column("Against JAX"), ON_XLA, CHECK),
)


def show(names, sizes):
    """Prints the table, and says whether all results were eager's."""
    table = Table("accelerator", "A hot step", COLUMNS)
    try:
        for name in names or workloads.NAMES:
            build = importlib.import_module(f"benchmarks.workloads.{name}").build
            for data in sizes if "data" in inspect.signature(build).parameters else [1]:
                table.rows.append(_row(name, build, data))
    finally:
        rich.console.Console(width=120).print(table)
    return all(row[CHECK.heading] == SAME for row in table.rows)


def _row(name, build, data):
    builds = {"Eager": build, "Ours": build}
    if name in in_jax.BUILDS:
        builds["JAX"] = in_jax.BUILDS[name]
    if data != 1:
        builds = {key: functools.partial(each, data=data) for key, each in builds.items()}
    with tempfile.TemporaryDirectory() as cache:
        ways = dict.fromkeys(builds, Way()) | {"Ours": Way(expansion={"cache_dir": cache})}
        with line_up(ways) as contenders:
            records = race(contenders, builds, SCHEDULE)
    eager, ours = records["Eager"], records["Ours"]
    return {
        "Workload": name,
        "Data": data,
        **{f"{key} ms": 1e3 * record.seconds for key, record in records.items()},
        SPEED_UP.heading: eager.seconds / ours.seconds,
        "Against JAX": records["JAX"].seconds / ours.seconds if "JAX" in records else None,
        ON_XLA.heading: ours.share_on_xla,
        CHECK.heading: verdict(all(agrees(record, eager) for record in records.values())),
    }
