"""Races expansion against stock TensorFlow.

Each contender has its own process. A whole run is timed from start to exit. For hot steps, the
contenders take short turns, and each is given its lower-quartile turn. A speed-up above 1 means
that expansion is faster. Results are compared with eager's, and the exit status is 1 if any differ.
"""

import argparse
import json
import math
import os
import pathlib
import sys
import tempfile
from collections.abc import Sequence

import rich.console

from benchmarks import workloads

# The keys of `suite.SECTIONS`, which `--help` would have to import TensorFlow to see.
SECTIONS = ("runs", "ops", "chains", "families", "patterns", "latency", "workloads", "scale")
FORMAT_VERSION = 2
_QUICK_WORKLOADS = ("hmc_sampler", "mlp_sgd")


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("-s", "--section", nargs="+", choices=SECTIONS, metavar="NAME", help="of %(choices)s")
    add(
        "-w",
        "--workload",
        nargs="+",
        choices=workloads.NAMES,
        metavar="NAME",
        help="of %(choices)s. Without --section, this runs the sections 'runs' and 'workloads'",
    )
    add("--readme", action="store_true", help="only the whole runs of the README's plot, runs.svg")
    add("--quick", action="store_true", help="few cases and turns: a check, not a measurement")
    add("--read-every", type=int, default=1, metavar="N", help="a workload's steps for each read")
    add("--seconds", type=float, metavar="S", help="of plain eager in a whole run (default: 10)")
    add("--markdown", action="store_true", help="print the tables as Markdown")
    add(
        "--output",
        type=pathlib.Path,
        default="build/benchmarks",
        metavar="DIR",
        help="where results.json, results.md and the plots go (default: %(default)s)",
    )
    arguments = parser.parse_args(argv)
    if arguments.readme:
        if arguments.section or arguments.workload:
            parser.error("--readme chooses its own section and workloads")
        arguments.section, arguments.workload = ["runs"], list(workloads.HEADLINES)
    if arguments.read_every < 1:
        parser.error(f"--read-every must be 1 or more, but is {arguments.read_every}")
    if arguments.seconds is None:
        arguments.seconds = 1.0 if arguments.quick else 10.0
    if not 0 < arguments.seconds < math.inf:
        parser.error(f"--seconds must be more than 0, but is {arguments.seconds}")
    try:
        arguments.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"--output must be a folder: {error}")
    return arguments


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(argv)
    # Before TensorFlow is imported: each contender must run with the options that it is given.
    for name in [name for name in os.environ if name.startswith("TFR_EXPAND")]:
        del os.environ[name]
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    from benchmarks import hot_steps, plot, suite
    from benchmarks.section import CHECK, SAME, Settings

    sections = arguments.section or (["runs", "workloads"] if arguments.workload else SECTIONS)
    names = arguments.workload or (_QUICK_WORKLOADS if arguments.quick else workloads.NAMES)
    console = rich.console.Console(width=None if sys.stdout.isatty() else 140)
    machine, tables = suite.machine(), []
    heading = ", ".join(f"{key}: {value}" for key, value in machine.items()) + "\n"
    about = {"format_version": FORMAT_VERSION, "machine": machine}
    about |= {"quick": arguments.quick, "read_every": arguments.read_every}
    print(heading)
    with tempfile.TemporaryDirectory() as scratch:
        settings = Settings(
            arguments.quick, names, arguments.read_every, arguments.seconds, scratch
        )
        for table in suite.run(list(dict.fromkeys(sections)), settings):
            if arguments.markdown:
                print(table.markdown(), flush=True)
            else:
                console.print(table)
            # Written each time, so that a run that is cut short keeps what it has.
            tables.append(table)
            results = about | {"tables": {each.name: each.json() for each in tables}}
            markdown = "\n".join([heading, *(each.markdown() for each in tables)])
            (arguments.output / "results.json").write_text(json.dumps(results, indent=1))
            (arguments.output / "results.md").write_text(markdown, encoding="utf-8")
    if not tables:
        sys.exit(f"Nothing to run: 'scale' needs one of {', '.join(hot_steps.SCALABLE)}.")
    plot.save(tables, arguments.output / "results.png")
    for table in tables:
        if table.curves:
            plot.save_curves(table, arguments.output / f"{table.name}.svg")
    print(f"The results are in {arguments.output}.", file=sys.stderr)
    return any(row.get(CHECK.heading, SAME) != SAME for table in tables for row in table.rows)


if __name__ == "__main__":
    sys.exit(main())
