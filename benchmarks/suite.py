"""Runs the chosen sections behind a progress bar, and describes the machine."""

import importlib.metadata
import os
import pathlib
import platform
import re
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from benchmarks import hot_steps, micro, runs
from benchmarks.section import Settings
from benchmarks.tables import Table

SECTIONS = {
    "runs": runs.RUNS,
    "ops": micro.OPS,
    "chains": micro.CHAINS,
    "families": micro.FAMILIES,
    "patterns": micro.PATTERNS,
    "latency": micro.LATENCY,
    "workloads": hot_steps.WORKLOADS,
    "scale": hot_steps.SCALE,
}


def run(names: Sequence[str], settings: Settings) -> Iterator[Table]:
    """Gives each section's tables as soon as it has ended."""
    cases = {name: SECTIONS[name].cases(settings) for name in names}
    total, done = sum(map(len, cases.values())), 0
    for name in filter(cases.get, names):
        columns = *Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn()
        # Drawn only between cases: a thread that redrew it would compete with the contenders.
        progress = Progress(
            *columns, console=Console(stderr=True), auto_refresh=False, transient=True
        )
        task, rows = progress.add_task(name, total=total, completed=done), []
        with progress:
            for row in SECTIONS[name].measure(cases[name], settings):
                rows.append(row)
                progress.update(task, advance=1, refresh=True)
        done += len(rows)
        yield from SECTIONS[name].tabulate(rows)


def machine() -> dict[str, str]:
    cpuinfo = pathlib.Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return {
        "processor": model[1] if model else platform.machine(),
        "cores": str(os.cpu_count()),
        "python": platform.python_version(),
        "tensorflow": importlib.import_module("tensorflow").__version__,
        **{name: importlib.metadata.version(name) for name in ("keras", "jax", "tfr-expand")},
    }
