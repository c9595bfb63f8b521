"""How much each program has been used since the counters were last reset."""

import operator
import weakref
from typing import NamedTuple

from eager_hooks.base.atomic import lock, no_gc
from tfr_expand.compiler.programs import Program, programs


class Use(NamedTuple):
    xla_runs: int = 0
    graph_runs: int = 0
    kernel_runs: int = 0
    compile_seconds: float = 0.0

    @property
    def fused_runs(self) -> int:
        return self.xla_runs + self.graph_runs


_at_reset: weakref.WeakKeyDictionary[Program, Use] = weakref.WeakKeyDictionary()


def reset() -> None:
    with no_gc, lock:
        for program in programs.values():
            _at_reset[program] = _ever(program)


def of(program: Program) -> Use:
    return Use(*map(operator.sub, _ever(program), _at_reset.get(program, Use())))


def _ever(program: Program) -> Use:
    return Use(*(getattr(program, name) for name in Use._fields))
