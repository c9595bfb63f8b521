"""Times a graph whose kernels return before they have done their work, as a GPU's do."""

import math
import time
from collections.abc import Sequence

import tensorflow as tf

from eager_hooks.base import tuning
from eager_hooks.ir import kernels
from eager_hooks.ir.specs import Kernel


class Stopwatch:
    """It waits only for the first few runs, since a wait keeps Python from running ahead."""

    def __init__(self, run: Kernel) -> None:
        self._run, self._runs_left = run, tuning.AWAITED_RUNS
        #: The best time of a run, from an idle device to an idle device.
        self.seconds = math.inf

    def __call__(self, inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        if not self._runs_left:
            return self._run(inputs)
        self._runs_left -= 1
        kernels.wait()
        start = time.perf_counter()
        results = self._run(inputs)
        kernels.wait()
        self.seconds = min(self.seconds, time.perf_counter() - start)
        return results
