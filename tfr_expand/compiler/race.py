"""Times a region's executables on its first real runs, against each other and its graph."""

import math
from collections.abc import Hashable, Sequence
from typing import Generic, TypeVar

from eager_hooks.base import tuning

E = TypeVar("E", bound=Hashable)


class Race(Generic[E]):
    def __init__(self, executables: Sequence[E], *, is_a_step: bool) -> None:
        """A step writes variables, and Python may run ahead of it. Most else is waited for."""
        self._is_a_step = is_a_step
        self._best = dict.fromkeys(executables, math.inf)
        self._runs = dict.fromkeys(executables, 0)

    def next(self) -> E:
        return min(self._runs, key=self._runs.__getitem__)

    def note(self, executable: E, seconds: float) -> None:
        self._best[executable] = min(self._best[executable], seconds)
        self._runs[executable] += 1

    @property
    def seconds(self) -> float:
        """The best time of the best executable."""
        return min(self._best.values())

    def is_over(self, graph_seconds: float) -> bool:
        needed = tuning.RUNS_TO_WIN if self.winner(graph_seconds) else tuning.RUNS_TO_LOSE
        return min(self._runs.values()) >= needed

    def winner(self, graph_seconds: float) -> E | None:
        """None if the graph is ahead."""
        limit = graph_seconds
        if self._is_a_step:
            limit = tuning.RACE_MARGIN * limit + tuning.RACE_MARGIN_SECONDS
        return min(self._best, key=self._best.__getitem__) if self.seconds <= limit else None
