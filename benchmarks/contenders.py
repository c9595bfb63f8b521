"""A contender is one way to run a step, in a process of its own."""

import contextlib
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf

import tfr_expand
from benchmarks.workloads import Step

#: Makes a step. It is sent to another process, so it is a module's function, or a partial of one.
Build = Callable[[], Step]

# How many elements of each result come back to be compared.
_SAMPLE = 4096

# Importing TensorFlow takes longer than most races, so the processes fork from one that has.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload([__name__, "keras"])


@dataclass(frozen=True)
class Way:
    """With no field set, stock TensorFlow."""

    expansion: Mapping[str, Any] | None = None  # the options of `op_expansion`
    paused: bool = False


class Result(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    sample: np.ndarray


@dataclass
class Turn:
    seconds: list[float] = field(default_factory=list)  # for each step
    results: list[list[Result]] = field(default_factory=list)  # for each step that was read
    waited: float = 0.0  # for the compiles that the turn left behind
    counters: dict[str, int] = field(default_factory=dict)  # of this turn alone
    peak_bytes: int = 0


class Contender:
    """The near end. The process ends with the block."""

    def __init__(self, way: Way) -> None:
        self.way = way
        self._process = ProcessPoolExecutor(max_workers=1, mp_context=_PROCESSES)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._process.shutdown(cancel_futures=True)

    def load(self, build: Build) -> None:
        self._process.submit(_load, self.way, build).result()

    def run(self, steps: int, read_every: int = 1) -> Turn:
        return self._process.submit(_run, self.way, steps, read_every).result()


# The far end.
_step: Step


def _load(way: Way, build: Build) -> None:
    global _step
    _step = build()
    if way.expansion is not None:
        tfr_expand.reset_counters()  # imports the runtime, which is no part of the first step


def _run(way: Way, steps: int, read_every: int) -> Turn:
    turn = Turn()
    with contextlib.ExitStack() as scopes:
        start = time.perf_counter()
        if way.expansion is not None:
            scopes.enter_context(tfr_expand.op_expansion(**way.expansion))
        if way.paused:
            scopes.enter_context(tfr_expand.paused())
        for number in range(1, steps + 1):
            tensors = tf.nest.flatten(_step())
            is_read = number % read_every == 0 or number == steps
            arrays = [np.asarray(tensor) for tensor in tensors] if is_read else []
            turn.seconds.append(time.perf_counter() - start)
            if is_read:
                turn.results.append(
                    [Result(str(a.dtype), a.shape, a.flat[:_SAMPLE]) for a in arrays]
                )
            del tensors, arrays
            start = time.perf_counter()
    turn.seconds[-1] += time.perf_counter() - start
    if way.expansion is not None:
        # A compile that ran on would take a core from the next contender.
        start = time.perf_counter()
        tfr_expand.wait_for_compiles()
        turn.waited = time.perf_counter() - start
        turn.counters = tfr_expand.counters()
        tfr_expand.reset_counters()
    unit = 1 if sys.platform == "darwin" else 1024
    turn.peak_bytes = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return turn
