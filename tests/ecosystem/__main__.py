"""Runs other people's code in plain eager, with default options and with compile="always".

Nothing that passes in eager may fail or give other values; if something does, the exit status is 1.
Cold is a whole test, or the first steps of a program. Hot is a step once its compiles have ended.
It needs the packages of tests/ecosystem/requirements.txt, and downloads two pretrained models.
"""

import argparse
import importlib.util
import os
import pathlib
import subprocess
import sys
import tempfile
import textwrap

from rich import box
from rich.console import Console
from rich.table import Table

from tests.ecosystem import outcomes

ROOT = pathlib.Path(__file__).resolve().parents[2]
MODES = {
    "eager": {},
    "default": {"TFR_EXPAND": "1"},
    "always": {"TFR_EXPAND": "1", "TFR_EXPAND_COMPILE": "always"},
}
#: Each suite, and the packages that it needs. Those with `tf_keras` get it as `tf.keras`.
SUITES = {
    "docstrings": [],
    "einops": ["einops", "pytest"],
    "sonnet": ["sonnet", "pytest", "tf_keras"],
    "sonnet_conformance": ["sonnet", "pytest", "tf_keras"],
    "probability": ["tensorflow_probability", "tf_keras"],
    "distilgpt2": ["transformers", "tf_keras"],
    "resnet": ["transformers", "tf_keras"],
    "keras": [],
}
_ERROR_LINES = 25


def parse():
    parser = argparse.ArgumentParser(prog="python -m tests.ecosystem", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)} (default: all)")
    add("-k", dest="keyword", default="", help="only the cases whose name contains this")
    add("--every", type=int, default=1, metavar="N", help="only every Nth case")
    add("--mode", choices=["default", "always"], help="compare only this mode with eager")
    add("--why", action="store_true", help="show what cuts each program and keeps its ops off XLA")
    add("--markdown", action="store_true", help="print the table as Markdown")
    add("--timeout", type=float, metavar="SECONDS", help="for a suite in one mode")
    add("--logs", type=pathlib.Path, default=ROOT / "build/ecosystem", metavar="DIR")
    arguments = parser.parse_args()
    arguments.suites = arguments.suites or list(SUITES)
    if arguments.every < 1:
        parser.error(f"--every must be 1 or more, but is {arguments.every}")
    for suite in arguments.suites:
        if suite not in SUITES:
            parser.error(f"there is no suite {suite!r}; the suites are {', '.join(SUITES)}")
        if missing := [name for name in SUITES[suite] if not importlib.util.find_spec(name)]:
            parser.error(
                f"{suite} needs {', '.join(missing)}: see tests/ecosystem/requirements.txt"
            )
    return arguments


def run(suite, mode, arguments):
    """The outcomes of a fresh process with an empty cache, and its fault if it ended badly."""
    log_path = arguments.logs / f"{suite}.{mode}.log"
    with tempfile.TemporaryDirectory() as scratch, open(log_path, "w") as log:
        path = pathlib.Path(scratch, "outcomes")
        path.touch()
        environment = {k: v for k, v in os.environ.items() if not k.startswith("TFR_EXPAND")}
        environment |= MODES[mode] | {
            "PYTHONFAULTHANDLER": "1",
            "PYTHONHASHSEED": "0",  # some tests take their names from the order of a set
            "PYTHONPATH": str(ROOT),
            "TF_USE_LEGACY_KERAS": str(int("tf_keras" in SUITES[suite])),
            "TFR_EXPAND_CACHE_DIR": os.path.join(scratch, "cache"),
            "TMPDIR": scratch,
        }
        command = [sys.executable, "-m", "tests.ecosystem.runner", suite, path]
        try:
            status = subprocess.call(
                [*command, arguments.keyword, str(arguments.every)],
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
        return outcomes.read(path), fault


def show(heading, text):
    lines = text.strip().splitlines()[-_ERROR_LINES:]
    print(heading, textwrap.indent("\n".join(lines), "    "), sep="\n", file=sys.stderr)


def figures(pairs):
    """The cold and the hot speed-up and the share on XLA, over pairs (ours, eager)."""
    pairs = [(ours, eager) for ours, eager in pairs if ours and not (ours.error or eager.error)]
    if not pairs:
        return ["-"] * 3
    ours, eager = zip(*pairs, strict=True)
    cold = sum(each.cold_seconds for each in eager) / sum(each.cold_seconds for each in ours)
    hot = f"{eager[0].hot_seconds / ours[0].hot_seconds:.2f}" if ours[0].hot_seconds else "-"
    on_xla, on_tf = sum(each.on_xla for each in ours), sum(each.on_tf for each in ours)
    return [f"{cold:.2f}", hot, f"{on_xla / max(on_xla + on_tf, 1):.0%}"]


def compare(suite, arguments, table):
    """Adds a row for each program, or one for a whole set of tests, and counts the faults."""
    eager, fault = run(suite, "eager", arguments)
    passed = [case for case, outcome in eager.items() if not outcome.error]
    has_programs = any(outcome.hot_seconds for outcome in eager.values())
    if fault or not passed or (has_programs and len(passed) < len(eager)):
        errors = [outcome.error for outcome in eager.values() if outcome.error]
        show(f"BROKEN IN EAGER {suite}", fault or (errors[0] if errors else "No case ran."))
        return 1
    faults = 0
    groups = {f"{suite}: {case}": [case] for case in eager} if has_programs else {suite: eager}
    for mode in [arguments.mode] if arguments.mode else ["default", "always"]:
        ours, fault = run(suite, mode, arguments)
        worse = {
            case: why
            for case in passed
            if (why := outcomes.regression(ours.get(case), eager[case]))
        }
        for case, why in worse.items():
            if case in ours or not fault:
                show(f"REGRESSION {suite}, {mode}: {case}", why)
        if fault:
            show(f"REGRESSION {suite}, {mode}", fault)
        faults += len(worse) or bool(fault)
        for label, cases in groups.items():
            passes = f"{len(set(passed) & set(cases))} of {len(cases)}"
            pairs = [(ours.get(case), eager[case]) for case in cases]
            table.add_row(label, mode, passes, str(len(worse.keys() & cases)), *figures(pairs))
        for case in ours if arguments.why and has_programs else ():
            show(f"The hot steps of {suite}, {mode}: {case}", "\n".join(ours[case].reasons))
    return faults


def main():
    arguments = parse()
    arguments.logs.mkdir(parents=True, exist_ok=True)
    table = Table("Suite", "Options", box=box.MARKDOWN if arguments.markdown else box.SIMPLE_HEAD)
    for heading in ["Pass in eager", "Regressions", "Cold speed-up", "Hot speed-up", "On XLA"]:
        table.add_column(heading, justify="right")
    faults = 0
    for suite in arguments.suites:
        print(f"Running {suite}.", file=sys.stderr)
        faults += compare(suite, arguments, table)
    Console(width=None if sys.stdout.isatty() and not arguments.markdown else 160).print(table)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
