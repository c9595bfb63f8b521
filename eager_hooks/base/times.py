"""Where the time goes while expansion is on, for the report.

Nothing on the hot path reads a clock. All the rest of our work is done under the lock, which keeps
its own time. So our share is that time less the runs of regions, and Python's is what is left.
"""

import contextlib
import time
from collections.abc import Iterator

from eager_hooks.base.atomic import no_gc


class Times:
    """In seconds since the last reset, and summed over threads."""

    def __init__(self) -> None:
        #: The blocks that are open, and whatever else has expansion on.
        self._holders: set[object] = set()
        #: Since when the compiler's thread has been at work, if it is.
        self.compiling_since: float | None = None
        self.reset()

    def reset(self) -> None:
        #: What has run, or been waited for, under the lock.
        self.kernels = self.graphs = self.xla = self.compiles = 0.0
        #: The same outside it. Plain ops are those that a thread does not catch.
        self.host_ops = self.plain_ops = self.awaited_compiles = 0.0
        #: When the last plain op ended.
        self.plain_until = 0.0
        #: Importing our modules, which comes before expansion is on.
        self.starting = 0.0
        self._lowering = 0.0
        self._elapsed, self._since = 0.0, time.perf_counter()
        self._locked = no_gc.seconds(self._since)
        self._lap = 0.0, 0.0, 0.0

    def start(self, holder: object) -> None:
        self._elapsed, self._since = self.elapsed(), time.perf_counter()
        self._holders.add(holder)

    def stop(self, holder: object) -> bool:
        """Whether it had started."""
        self._elapsed, self._since = self.elapsed(), time.perf_counter()
        had_started = holder in self._holders
        self._holders.discard(holder)
        return had_started

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        """For the compiler's thread."""
        self.compiling_since, start = time.perf_counter(), time.thread_time()
        try:
            yield
        finally:
            self.compiling_since = None
            self._lowering += time.thread_time() - start

    def lowering(self) -> float:
        """What that thread has computed. It is taken to have half of the time while it works."""
        since = self.compiling_since
        return self._lowering + (0.0 if since is None else (time.perf_counter() - since) / 2)

    def elapsed(self) -> float:
        """For how long expansion has been on, in any thread."""
        return self._elapsed + (time.perf_counter() - self._since if self._holders else 0.0)

    def bookkeeping(self) -> float:
        ran = self.kernels + self.graphs + self.xla + self.compiles
        return no_gc.seconds(time.perf_counter()) - self._locked - ran

    def python(self) -> float:
        """The program's, its libraries' and that of our hot path."""
        waits = self.host_ops + self.plain_ops + self.awaited_compiles
        return self.elapsed() - (no_gc.seconds(time.perf_counter()) - self._locked) - waits

    def lap(self, now: float) -> tuple[float, float]:
        """Our time, with compiles, and Python's since the last lap. The caller has the lock.

        Python's is 0 if ops have run uncaught meanwhile, since it is then theirs.
        """
        locked = no_gc.seconds(now) - self._locked
        ours = locked - self.kernels - self.graphs - self.xla
        elapsed = self._elapsed + (now - self._since if self._holders else 0.0)
        python = elapsed - locked - self.host_ops - self.plain_ops - self.awaited_compiles
        ours_before, python_before, plain_until = self._lap
        self._lap = ours, python, self.plain_until
        all_caught = plain_until == self.plain_until
        return ours - ours_before, python - python_before if all_caught else 0.0


class QuietTimes:
    """The runs of one graph but the first, which prepares it, and those beside a compile."""

    _total, _runs = 0.0, -1

    def add(self, seconds: float) -> None:
        if self._runs < 0:
            self._runs = 0
        elif times.compiling_since is None:
            self._total, self._runs = self._total + seconds, self._runs + 1

    @property
    def mean(self) -> float:
        return self._total / max(self._runs, 1)


def unclaimed_clock() -> float:
    """For timing an op without the cut before it, or the ops that a callback runs inside it."""
    now = time.perf_counter()
    return now - no_gc.seconds(now) - times.host_ops - times.plain_ops


times = Times()
