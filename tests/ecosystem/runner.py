"""Runs one program, or a suite of tests, in whichever mode the environment has set."""

import contextlib
import importlib
import json
import os
import resource
import sys
import time
import traceback

import numpy as np
import tensorflow as tf

import tfr_expand
from tests.ecosystem import outcomes
from tests.ecosystem.outcomes import Outcome

IS_EXPANDING = os.environ.get("TFR_EXPAND") == "1"
_REASONS = 8


class Runner:
    def __init__(self, path, keyword="", every=1):
        self._path, self._keyword, self._every = path, keyword, every

    def select(self, cases):
        return [case for case in cases if self._keyword in case][:: self._every]

    @contextlib.contextmanager
    def case(self, name):
        """Records the block as one case, which fails if it raises or sets `error`."""
        outcomes.append(self._path, name, Outcome(error="The process died or hung in this case."))
        outcome, start = Outcome(), time.perf_counter()
        if IS_EXPANDING:
            tfr_expand.reset_counters()
        try:
            yield outcome
            if IS_EXPANDING:
                tfr_expand.sync()  # a deferred error belongs to this case
        except Exception:
            outcome.error = traceback.format_exc()
        outcome.seconds = time.perf_counter() - start
        unit = 1 if sys.platform == "darwin" else 1024
        outcome.peak_bytes = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        if IS_EXPANDING:
            _count(outcome)
        outcomes.append(self._path, name, outcome)

    def program(self, name, build, steps, seconds):
        """Runs as a script would: nothing waits for a compile, and each step's result is read."""
        with self.case(name) as outcome:
            step, clock = build(), outcome.clock
            clock.append(time.perf_counter())
            while len(outcome.steps) < steps and clock[-1] - clock[0] < seconds:
                outcome.steps.append([np.array(result) for result in tf.nest.flatten(step())])
                clock.append(time.perf_counter())


def _count(outcome):
    from eager_hooks.runtime.metrics import metrics

    counters = tfr_expand.counters()
    outcome.on_xla, outcome.on_tf = counters["ops_on_xla"], counters["ops_on_tf"]
    outcome.reasons = [
        *(
            f"{n} cuts: {cut.reason}, at {cut.line}"
            for cut, n in metrics.cuts.most_common(_REASONS)
        ),
        *(
            f"{n} host ops: {op.name}, {op.reason}, at {op.line}"
            for op, n in metrics.host_ops.most_common(_REASONS)
        ),
    ]


def main(suite, path, program=None, **job):
    module = importlib.import_module(f"tests.ecosystem.suites.{suite}")
    if program:
        Runner(path).program(program, getattr(module, program), **job)
    else:
        module.run(Runner(path, **job))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
