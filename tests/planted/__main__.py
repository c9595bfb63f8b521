"""Checks the report's estimate against a measured eager run, and its first finding and remedy.

    python -m tests.planted [--seconds S] [--repeats N] [--show] [NAME ...]

It runs the workloads and the planted scripts, and is best run on an idle machine. Each run is a
fork of this process, which has imported TensorFlow and has not started it.
"""

import argparse
import concurrent.futures
import gc
import importlib
import multiprocessing
import sys
import tempfile
import time

import keras  # noqa: F401, since a script's own imports are no part of its run
import numpy as np
import tensorflow as tf

from benchmarks import workloads
from tests.planted.scripts import SCRIPTS

TOLERANCE = 0.3
#: Words of the remedies that are followed by running again, with what the disk cache then has.
BY_THE_CACHE = "disk cache"


def run(name, steps, seconds=float("inf"), fixed=False):
    """How many steps it took, and how long."""
    start, taken = time.perf_counter(), 0
    if name in SCRIPTS:
        SCRIPTS[name].run(taken := SCRIPTS[name].steps, fixed)
    else:
        step = importlib.import_module(f"benchmarks.workloads.{name}").build()
        while taken < steps and time.perf_counter() - start < seconds:
            [np.array(each) for each in tf.nest.flatten(step())]
            taken += 1
    return taken, time.perf_counter() - start


def run_expanded(name, steps, cache, fixed=False):
    import tfr_expand
    from tfr_expand.compiler.worker import worker

    with tfr_expand.op_expansion(cache_dir=cache):
        run(name, steps, fixed=fixed)
    report = tfr_expand.report()
    if report.findings and "wait_for_compiles" in (report.findings[0].remedy or ""):
        tfr_expand.wait_for_compiles()
    worker.stop()  # a fork runs no exit handlers
    return report.to_dict(), str(report)


def in_a_fork(function, *args):
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *args).result()


def trial(name, seconds):
    """The estimate's error, whether the first finding and its remedy are right, and the text."""
    steps, eager = in_a_fork(run, name, sys.maxsize, seconds)
    with tempfile.TemporaryDirectory() as cache:
        report, text = in_a_fork(run_expanded, name, steps, cache)
        verdict, first = report["verdict"], next(iter(report["findings"]), {"problem": "-"})
        is_right = name not in SCRIPTS or (SCRIPTS[name].problem or "-") in first["problem"]
        remedy, followed = first.get("remedy") or "", ""
        if BY_THE_CACHE in remedy or (remedy and name in SCRIPTS and name != "too_short"):
            after = in_a_fork(run_expanded, name, steps, cache, True)[0]["verdict"]["seconds"]
            is_right &= after < verdict["seconds"]
            followed = f"{after:.2f}"
    error = verdict["eager_seconds"] / eager - 1
    is_right &= abs(error) <= TOLERANCE
    row = (
        f"{name:28}{eager:6.2f}{verdict['eager_seconds']:9.2f}{error:+7.0%}"
        f"{verdict['seconds']:6.2f}{followed:>9}  {'ok   ' if is_right else 'WRONG'}"
        f"  {first['problem'][:60]}"
    )
    return error, is_right, row, text


def check(name, arguments):
    """Shows the trial whose error is the median."""
    trials = sorted(trial(name, arguments.seconds) for _ in range(arguments.repeats))
    _, is_right, row, text = trials[len(trials) // 2]
    print(row + f"\n{text}\n" * arguments.show, flush=True)
    return is_right


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.planted")
    parser.add_argument("names", nargs="*", default=[*workloads.NAMES, *SCRIPTS])
    parser.add_argument("--seconds", type=float, default=3.0, help="for each workload in eager")
    parser.add_argument("--repeats", type=int, default=1, help="more, on a busy machine")
    parser.add_argument("--show", action="store_true", help="print each report")
    arguments = parser.parse_args()
    gc.freeze()  # or each fork would copy the heap in its first full collection
    print(f"{'Seconds':28} eager estimate  error  ours remedied         first finding")
    results = [check(name, arguments) for name in arguments.names]
    print(f"{sum(results)} of {len(results)} are right.")
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
