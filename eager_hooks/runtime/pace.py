"""How fast this machine runs Python, which prices the Python that plain eager would have run.

A shared core changes its speed by a factor of two from one second to the next. So a few
microseconds of TensorFlow's own Python are timed now and then, all through the run.
"""

import os
import time

import tensorflow as tf

from eager_hooks.base import tuning
from eager_hooks.base.times import times

_Shape = tf.TensorShape


class Pace:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._total, self._samples, self.due = 0.0, 0, 0.0
        self._ran, self._waited = _scheduled()

    def sample_in_passing(self, now: float) -> None:
        """Not beside a compile, which slows Python as nothing would in plain eager."""
        self.due = now + tuning.PACE_INTERVAL_SECONDS
        if times.compiling_since is None:
            self._sample()

    def slowness(self) -> float:
        """The time that Python has taken here, over what it takes where `tuning` was measured."""
        while self._samples < tuning.PACE_SAMPLES:
            self._sample()
        return self._crowding() * self._total / self._samples / (tuning.YARDSTICK_US * 1e-6)

    def _crowding(self) -> float:
        """How much the waits for a core add. Those on an idle machine are for our own kernels."""
        ran, waited = _scheduled()
        if ran <= self._ran:
            return 1.0
        load = os.getloadavg()[0] / (os.cpu_count() or 1)
        ran, waited = ran - self._ran, waited - self._waited
        # The thread also waits after each graph, for which it has slept. In eager it would not.
        awake = times.elapsed() + times.starting - times.graphs - times.xla
        return max(min(1 + waited / ran, awake / ran, load), 1.0)

    def _sample(self) -> None:
        """The first try fills the caches, and any may be interrupted."""
        self._total += min(_yardstick(), _yardstick(), _yardstick())
        self._samples += 1


def _yardstick() -> float:
    start = time.perf_counter()
    for size in range(4):
        _Shape((2, size)).is_compatible_with(_Shape((2, None)))
    return time.perf_counter() - start


def _scheduled() -> tuple[float, float]:
    """The seconds for which the main thread has run, and has waited for a core. Linux tells."""
    try:
        with open("/proc/self/schedstat") as file:
            ran, waited, *_ = map(int, file.read().split())
    except (OSError, ValueError):
        return 0, 0
    return 1e-9 * ran, 1e-9 * waited


pace = Pace()
