"""Runs other people's code in plain eager, with default options and with compile="always".

Nothing that passes in eager may fail or give other values; if something does, the exit status is 1.
Each program has a process of its own with an empty cache, and is timed from start to exit, imports
and loading included. It needs the packages of tests/ecosystem/requirements.txt, and downloads four
pretrained models.
"""

import argparse
import importlib.util
import json
import math
import os
import pathlib
import subprocess
import sys
import tempfile
import textwrap
import time

from rich import box
from rich.console import Console
from rich.table import Table

from tests.ecosystem import outcomes
from tests.ecosystem.catalogue import SUITES

ROOT = pathlib.Path(__file__).resolve().parents[2]
MODES = {
    "eager": {},
    "default": {"TFR_EXPAND": "1"},
    "always": {"TFR_EXPAND": "1", "TFR_EXPAND_COMPILE": "always"},
}
_FIGURES = ["Eager s", "Start to exit", "Steps alone", "Last third", "Peak MB", "Memory", "On XLA"]
_CAPTION = "Times are speed-ups over eager. Memory is the peak, as a multiple of eager's."
_ERROR_LINES = 25


def parse():
    parser = argparse.ArgumentParser(prog="python -m tests.ecosystem", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)} (default: all)")
    add("-k", dest="keyword", default="", help="only the cases whose name contains this")
    add("--every", type=int, default=1, metavar="N", help="only every Nth case")
    add("--mode", choices=["default", "always"], help="compare only this mode with eager")
    length = parser.add_mutually_exclusive_group().add_argument
    length("--steps", type=int, metavar="N", help="of each program (default: 12 to 32)")
    length("--seconds", type=float, metavar="S", help="as many steps as eager runs in this time")
    add("--why", action="store_true", help="show what cuts each program and keeps its ops off XLA")
    add("--markdown", action="store_true", help="print the table as Markdown")
    add("--timeout", type=float, metavar="SECONDS", help="for one process")
    add("--logs", type=pathlib.Path, default=ROOT / "build/ecosystem", metavar="DIR")
    arguments = parser.parse_args()
    arguments.suites = arguments.suites or list(SUITES)
    for option in ("every", "steps", "seconds"):
        if (value := getattr(arguments, option)) is not None and not 0 < value < math.inf:
            parser.error(f"--{option} must be more than 0, but is {value}")
    for suite in arguments.suites:
        if suite not in SUITES:
            parser.error(f"there is no suite {suite!r}; the suites are {', '.join(SUITES)}")
        if missing := [name for name in SUITES[suite].needs if not importlib.util.find_spec(name)]:
            parser.error(
                f"{suite} needs {', '.join(missing)}: see tests/ecosystem/requirements.txt"
            )
    return arguments


def run(suite, mode, job, arguments):
    """The outcomes of a fresh process with an empty cache, and its fault if it ended badly."""
    program = job.get("program")
    log_path = arguments.logs / ".".join(filter(None, [suite, program, mode, "log"]))
    with tempfile.TemporaryDirectory() as scratch, open(log_path, "w") as log:
        path = pathlib.Path(scratch, "outcomes")
        path.touch()
        environment = {k: v for k, v in os.environ.items() if not k.startswith("TFR_EXPAND")}
        environment |= MODES[mode] | {
            "PYTHONFAULTHANDLER": "1",
            "PYTHONHASHSEED": "0",  # some tests take their names from the order of a set
            "PYTHONPATH": str(ROOT),
            "TF_USE_LEGACY_KERAS": str(int("tf_keras" in SUITES[suite].needs)),
            "TFR_EXPAND_CACHE_DIR": os.path.join(scratch, "cache"),
            "TMPDIR": scratch,
        }
        request, start = json.dumps({"suite": suite, "path": str(path), **job}), time.perf_counter()
        try:
            status = subprocess.call(
                [sys.executable, "-m", "tests.ecosystem.runner", request],
                cwd=scratch,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                timeout=arguments.timeout,
            )
            fault = status and f"The process ended with status {status}. See {log_path}."
        except subprocess.TimeoutExpired:
            fault = f"The process ran out of time. See {log_path}."
        seconds, found = time.perf_counter() - start, outcomes.read(path)
    if program in found:
        found[program].seconds = seconds
    return found, fault


def show(heading, text):
    lines = text.strip().splitlines()[-_ERROR_LINES:]
    print(heading, textwrap.indent("\n".join(lines), "    "), sep="\n", file=sys.stderr)


def figures(pairs):
    """The cells under `_FIGURES`, over pairs (ours, eager)."""
    pairs = [(ours, eager) for ours, eager in pairs if ours and not (ours.error or eager.error)]
    if not pairs:
        return ["-"] * len(_FIGURES)
    sides = ours, eager = tuple(zip(*pairs, strict=True))
    our_seconds, seconds = (sum(each.seconds for each in side) for side in sides)
    our_peak, peak = (max(each.peak_bytes for each in side) for side in sides)
    on_xla, on_tf = sum(each.on_xla for each in ours), sum(each.on_tf for each in ours)
    return [
        f"{seconds:.0f}",
        f"{seconds / our_seconds:.2f}",
        *(speed_up_after(share, ours[0].clock, eager[0].clock) for share in (0, 2 / 3)),
        f"{our_peak / 1e6:.0f}",
        f"{our_peak / peak:.2f}",
        f"{on_xla / max(on_xla + on_tf, 1):.0%}",
    ]


def speed_up_after(share, ours, eager):
    """Of the steps that follow this share of a program, from its two clocks."""
    if not eager or len(ours) != len(eager):
        return "-"
    first = int(share * (len(eager) - 1))
    return f"{(eager[-1] - eager[first]) / (ours[-1] - ours[first]):.2f}"


def jobs(suite, arguments):
    """What the suite runs, in a process each: its programs, or all of its tests."""
    programs = SUITES[suite].programs
    if not programs:
        return [{"keyword": arguments.keyword, "every": arguments.every}]
    return [
        {
            "program": name,
            "steps": math.inf if arguments.seconds else arguments.steps or programs[name],
            "seconds": arguments.seconds or math.inf,
        }
        for name in programs
        if arguments.keyword in name
    ][:: arguments.every]


def compare(suite, job, arguments, table):
    """Adds a row for each mode, and counts the faults."""
    program = job.get("program")
    label = f"{suite}: {program}" if program else suite
    print(f"Running {label}.", file=sys.stderr)
    eager, fault = run(suite, "eager", job, arguments)
    passed = [case for case, outcome in eager.items() if not outcome.error]
    if fault or not passed:
        errors = [outcome.error for outcome in eager.values()]
        show(f"BROKEN IN EAGER {label}", fault or (errors[0] if errors else "No case ran."))
        return 1
    if program:
        job = job | {"steps": len(eager[program].steps), "seconds": math.inf}
    extent = f"{job['steps']} steps" if program else f"{len(passed)} of {len(eager)}"
    faults, tolerance = 0, SUITES[suite].tolerance
    for mode in [arguments.mode] if arguments.mode else ["default", "always"]:
        ours, fault = run(suite, mode, job, arguments)
        worse = {
            case: why
            for case in passed
            if (why := outcomes.regression(ours.get(case), eager[case], tolerance))
        }
        for case, why in worse.items():
            if case in ours or not fault:
                show(f"REGRESSION {suite}, {mode}: {case}", why)
        if fault:
            show(f"REGRESSION {label}, {mode}", fault)
        faults += len(worse) or bool(fault)
        pairs = [(ours.get(case), eager[case]) for case in eager]
        table.add_row(label, mode, extent, str(len(worse)), *figures(pairs))
        if arguments.why and program in ours:
            show(f"The steps of {label}, {mode}", "\n".join(ours[program].reasons))
    return faults


def main():
    arguments = parse()
    work = [(suite, job) for suite in arguments.suites for job in jobs(suite, arguments)]
    if not work:
        sys.exit(f"No program has {arguments.keyword!r} in its name.")
    arguments.logs.mkdir(parents=True, exist_ok=True)
    lines = box.MARKDOWN if arguments.markdown else box.SIMPLE_HEAD
    table = Table("Suite", "Options", box=lines, caption=_CAPTION, caption_justify="left")
    for heading in ["Pass in eager", "Regressions", *_FIGURES]:
        table.add_column(heading, justify="right")
    faults = sum(compare(suite, job, arguments, table) for suite, job in work)
    Console(width=None if sys.stdout.isatty() and not arguments.markdown else 160).print(table)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
