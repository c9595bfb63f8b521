"""A report, as data, as JSON, and as tables for a terminal or a notebook."""

import dataclasses
import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any, NamedTuple, Self

from rich.console import Console, RenderableType
from rich.filesize import decimal
from rich.jupyter import JupyterMixin
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from eager_hooks.base.sites import Line

_ROWS = 12
_TEXT_WIDTH = 200


class Spent(NamedTuple):
    """The seconds of a run, by where they went."""

    #: The program's, and that of its libraries where no remembered call has skipped it.
    python: float
    host_ops: float
    ours: float
    kernels: float
    graphs: float
    xla: float
    compiles: float


_PARTS = "your Python", "host ops", "tfr_expand", "kernels", "graphs", "XLA", "compiles"


@dataclass(frozen=True)
class Verdict:
    #: For how long expansion was on.
    seconds: float
    #: An estimate.
    eager_seconds: float
    spent: Spent

    @property
    def saved_seconds(self) -> float:
        return self.eager_seconds - self.seconds

    @property
    def speed_up(self) -> float:
        return self.eager_seconds / self.seconds if self.seconds else 1.0

    @property
    def seconds_to_gain(self) -> float:
        """What would go if every region ran on XLA, and that took no time at all."""
        return self.spent.ours + self.spent.kernels + self.spent.graphs + self.spent.compiles

    def __rich_console__(self, *_: Any) -> Iterator[RenderableType]:
        if not self.seconds:
            yield Text("tfr_expand: expansion has not been on.", style="bold")
            return
        outcome = "saved" if self.saved_seconds >= 0 else "lost"
        yield Text(
            f"tfr_expand {outcome} about {_roughly(abs(self.saved_seconds))}: the run took "
            f"{_roughly(self.seconds)}, and plain eager would take about "
            f"{_roughly(self.eager_seconds)}.",
            style="bold",
        )
        parts = sorted(zip(self.spent, _PARTS, strict=True), reverse=True)
        shown = [f"{name} {_roughly(x)}" for x, name in parts if x >= 0.005 * self.seconds]
        yield Text(f"Time went to {', '.join(shown)}.")
        yield Text(f"Better fusion could save at most {_roughly(self.seconds_to_gain)} more.")
        yield Text(
            "Eager's time is an estimate: the Python and kernels timed here, and a price for each "
            "op and Python call that was saved. `tfr-expand compare` measures it.",
            style="dim",
        )


@dataclass(frozen=True)
class Finding:
    #: In the program's own code.
    line: str
    #: The line that it has led to in an installed library, if the cause is there.
    inside: str | None
    problem: str
    #: None if no change is known to help.
    remedy: str | None
    count: int
    #: What it has cost, by which findings are ordered.
    seconds: float

    @classmethod
    def at(cls, line: Line, problem: str, remedy: str | None, count: int, seconds: float) -> Self:
        inside = str(line._replace(caller=None)) if line.caller else None
        return cls(str(line.caller or line), inside, problem, remedy, count, seconds)

    def __rich_console__(self, *_: Any) -> Iterator[RenderableType]:
        where = _short(self.line) + (f", inside {_short(self.inside)}" if self.inside else "")
        yield Text(f" {_roughly(self.seconds)} at {where}", style="bold")
        yield Padding.indent(Text(self.problem), 3)
        if self.remedy:
            yield Padding.indent(Text(self.remedy, style="italic"), 3)


@dataclass(frozen=True)
class RegionRow:
    line: str
    ops: int
    state: str
    xla_runs: int
    graph_runs: int
    kernel_runs: int
    compile_seconds: float
    #: Of its inputs and of the results of all its ops.
    bytes: int
    #: The time of its graph over XLA's, where both were measured.
    gain: float | None


@dataclass(frozen=True)
class CutRow:
    line: str
    reason: str
    count: int


@dataclass(frozen=True)
class RecompileRow:
    line: str
    change: str
    compile_seconds: float


@dataclass(frozen=True)
class HostOpRow:
    line: str
    op: str
    reason: str
    count: int


@dataclass(frozen=True, repr=False)
class Report(JupyterMixin):
    """Each list has its most costly entries first."""

    verdict: Verdict
    counters: dict[str, int]
    xla_share: float
    graph_share: float
    findings: list[Finding]
    regions: list[RegionRow]
    cuts: list[CutRow]
    recompiles: list[RecompileRow]
    host_ops: list[HostOpRow]

    def to_dict(self) -> dict[str, Any]:
        data = dataclasses.asdict(self)
        derived = "saved_seconds", "speed_up", "seconds_to_gain"
        data["verdict"] |= {name: getattr(self.verdict, name) for name in derived}
        data["verdict"]["spent"] = self.verdict.spent._asdict()
        return data

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def print(self, file: IO[str] | None = None) -> None:
        console = Console(file=file)
        if not (console.is_terminal or console.is_jupyter):
            console.width = _TEXT_WIDTH
        console.print(self)

    def __str__(self) -> str:
        text = io.StringIO()
        Console(file=text, width=_TEXT_WIDTH, force_jupyter=False, color_system=None).print(self)
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())

    __repr__ = __str__

    def __rich_console__(self, *_: Any) -> Iterator[RenderableType]:
        shares = f"{self.xla_share:.0%} of ops ran on XLA, and {self.graph_share:.0%} in graphs"
        yield self.verdict
        yield Text("\nFindings" if self.findings else "\nNo findings", style="bold")
        yield from self.findings[:_ROWS]
        yield Text(f"\n{shares}", style="bold")
        yield Text(", ".join(f"{name} {count:,}" for name, count in self.counters.items()))
        yield from _table(
            "Regions",
            (
                "line",
                "ops",
                "state",
                "runs on XLA",
                "as a graph",
                "on kernels",
                "compile",
                "size",
                "gain",
            ),
            [_region_cells(row) for row in self.regions],
        )
        yield from _table(
            "Cuts",
            ("line", "reason", "count"),
            [(_short(row.line), row.reason, row.count) for row in self.cuts],
        )
        yield from _table(
            "Recompiles",
            ("line", "what changed", "compile"),
            [(_short(r.line), r.change, f"{r.compile_seconds:.2f} s") for r in self.recompiles],
        )
        yield from _table(
            "Left to TensorFlow",
            ("line", "op", "why", "count"),
            [(_short(row.line), row.op, row.reason, row.count) for row in self.host_ops],
        )


def _region_cells(row: RegionRow) -> tuple[Any, ...]:
    return (
        *(_short(row.line), row.ops, row.state, row.xla_runs, row.graph_runs, row.kernel_runs),
        f"{row.compile_seconds:.2f} s" if row.compile_seconds else "",
        decimal(row.bytes),
        f"{row.gain:.1f}x" if row.gain else "",
    )


def _short(line: str) -> str:
    """Without the folders of installed packages, or the current one."""
    line = re.sub(r"^.*[/\\](site|dist)-packages[/\\]", "", line)
    return re.sub(rf"(^| ){re.escape(os.getcwd() + os.sep)}", r"\1", line)


def _roughly(seconds: float) -> str:
    decimals = sum(seconds < bound for bound in (10, 1, 0.1))
    return f"{seconds:,.{decimals}f} s"


def _table(title: str, headers: Sequence[str], rows: Sequence[Iterable[Any]]) -> Iterator[Any]:
    if not rows:
        return
    table = Table(*(Column(header, overflow="fold") for header in headers), box=None)
    for row in rows[:_ROWS]:
        table.add_row(*(Text(str(cell)) for cell in row))  # as `Text`, brackets are no markup
    yield Text(f"\n{title}", style="bold")
    yield table
    if len(rows) > _ROWS:
        yield Text(f" and {len(rows) - _ROWS} more, which to_json() has", style="dim")
