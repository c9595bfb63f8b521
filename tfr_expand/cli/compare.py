"""`tfr-expand compare`: runs a script in plain eager and with expansion, and compares the two."""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

from rich.filesize import decimal

from tfr_expand.cli import outputs
from tfr_expand.cli.run import python_command

_SHOWN_LINES = 5
# Or the first run alone would pay for reading TensorFlow from the disk.
_WARM_UP = "import tensorflow"


class _Run(NamedTuple):
    seconds: float
    #: None where the system does not tell.
    peak_bytes: int | None
    status: int
    lines: list[str]
    errors: list[str]


def main(arguments: argparse.Namespace) -> int:
    command = python_command(arguments)
    if not 0 <= arguments.tolerance < math.inf:
        raise ValueError(f"--tolerance must be 0 or more, but is {arguments.tolerance}")
    _run([sys.executable, "-c", _WARM_UP], expanded=False)
    eager = _run(command, expanded=False)
    _show("plain eager", eager)
    if eager.status:
        return _failed("The script fails in plain eager", eager)
    ours = _run(command, expanded=True)
    _show("tfr_expand", ours)
    if ours.status:
        return _failed("The script fails only with expansion on", ours)
    saved = eager.seconds - ours.seconds
    print(
        f"\ntfr_expand {'saved' if saved >= 0 else 'lost'} {abs(saved):.1f} s, and ran "
        f"{eager.seconds / ours.seconds:.2f} times as fast, from start to exit."
    )
    comparison = outputs.compare(eager.lines, ours.lines, arguments.tolerance)
    if comparison.differences:
        print("Some output differs. Plain eager runs again, to see what varies anyway.", flush=True)
        again = _run(command, expanded=False)
        comparison = outputs.compare(eager.lines, ours.lines, arguments.tolerance, again.lines)
    print(comparison)
    return bool(comparison.differences)


def _run(command: list[str], *, expanded: bool) -> _Run:
    """`TFR_EXPAND=0` also turns off the blocks that the script has itself."""
    environment = {**os.environ, "TFR_EXPAND": str(int(expanded))}
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        start = time.perf_counter()
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=out, stderr=err, env=environment
        ) as process:
            peak = _wait(process)
        seconds = time.perf_counter() - start
        out.seek(0)
        err.seek(0)
        lines, errors = (outputs.lines(each.read().decode(errors="replace")) for each in (out, err))
    return _Run(seconds, peak, process.returncode, lines, errors)


def _wait(process: subprocess.Popen[bytes]) -> int | None:
    """Gives the peak memory of the process, or of its largest child if that is more."""
    if not hasattr(os, "wait4"):
        process.wait()
        return None
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _show(name: str, run: _Run) -> None:
    memory = f", {decimal(run.peak_bytes)} at the peak" if run.peak_bytes else ""
    print(f"{name:12}{run.seconds:7.1f} s{memory}", flush=True)


def _failed(problem: str, run: _Run) -> int:
    print(f"\n{problem}, with status {run.status}:", *run.errors[-_SHOWN_LINES:], sep="\n")
    return 1
