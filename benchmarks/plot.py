"""Draws the plotted columns of each table as bars, and whole runs as curves."""

import math
import pathlib
from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from benchmarks import rewrites, workloads
from benchmarks.tables import Table

#: Of a curve. They are closest at its start, where it bends.
_POINTS = 60


def save(tables: Sequence[Table], path: pathlib.Path) -> None:
    heights = [1.2 + 0.3 * len(table.rows) for table in tables]
    figure = Figure(figsize=(10, sum(heights)), layout="constrained")
    panels = figure.subplots(len(tables), squeeze=False, height_ratios=heights)
    for table, axes in zip(tables, panels.flat, strict=True):
        _draw(table, axes)
    figure.savefig(path)


def save_curves(table: Table, path: pathlib.Path) -> None:
    """Time against steps, with a panel for each row, as an SVG that is small enough to commit."""
    count = len(table.curves)
    columns = min(count, 2 if count <= 4 else 4)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(4.6 * columns, 0.4 + 2.6 * rows), layout="constrained")
    for place, (name, curves) in enumerate(table.curves.items(), 1):
        axes = figure.add_subplot(rows, columns, place)
        axes.set_title(workloads.HEADLINES.get(name, name), loc="left", weight="bold", size=11)
        _draw_curves(curves, axes)
    figure.suptitle("Time since the start, compiles included. Lower is faster.")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": table.name}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def _draw_curves(curves: Mapping[str, Sequence[float]], axes: Axes) -> None:
    """Each line is named at its end, so that no legend has to be looked up."""
    lines = [("eager", "0.45", curves["Eager"]), ("tfr-expand", "#0b62c4", curves["Ours"])]
    if by_hand := [curves[name] for name in rewrites.NAMES if curves.get(name)]:
        # One that was stopped has fewer steps.
        best = min(by_hand, key=lambda clock: (-len(clock), clock[-1]))
        lines.append(("hand rewrite", "#d9822b", best))
    steps, top = len(curves["Eager"]), 1.05 * max(clock[-1] for *_, clock in lines)
    height = -math.inf
    for label, colour, clock in sorted(lines, key=lambda line: line[-1][-1]):
        shown = np.unique(np.linspace(0, 1, _POINTS) ** 2 * len(clock) // 1).astype(int)
        axes.plot(shown, np.array([0, *clock])[shown], color=colour, linewidth=2)
        height = max(clock[-1], height + 0.08 * top)  # clear of the label below
        ending = f"{clock[-1]:.1f} s" if len(clock) == steps else "stopped"
        axes.text(1.02 * steps, height, f"{label}, {ending}", color=colour, va="center")
    axes.set(xlim=(0, steps), ylim=(0, top), xlabel="steps", ylabel="seconds")
    axes.spines[["top", "right"]].set_visible(False)


def _draw(table: Table, axes: Axes) -> None:
    """Bars start at 1 on a log scale, so that a ratio and its inverse are equally long."""
    headings = [column.heading for column in table.columns if column.plotted]
    places, thickness = np.arange(len(table.rows)), 0.8 / len(headings)
    for index, heading in enumerate(headings):
        values = np.array([row.get(heading) or math.nan for row in table.rows])
        offset = (index + 0.5) * thickness - 0.4
        axes.barh(places + offset, values - 1, thickness, left=1, label=heading)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.set_xlim(min(low, 0.5), max(high, 2))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_yticks(places, [row[table.columns[0].heading] for row in table.rows])
    axes.set_ylim(len(places) - 0.5, -0.5)
    axes.set_title(table.title, loc="left")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
