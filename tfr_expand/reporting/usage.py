"""How much each program has been used since the counters were last reset."""

import operator
import weakref
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from eager_hooks.api import GraphForAllSizes, graphs_for_all_sizes
from eager_hooks.base.atomic import lock, no_gc
from eager_hooks.ir.region import TensorType
from tfr_expand.compiler.programs import Program, programs

AnyProgram = Program | GraphForAllSizes


class Use(NamedTuple):
    xla_runs: int = 0
    graph_runs: int = 0
    kernel_runs: int = 0
    compile_seconds: float = 0.0

    @property
    def fused_runs(self) -> int:
        return self.xla_runs + self.graph_runs


Uses = Mapping[AnyProgram, Use]

_at_reset: weakref.WeakKeyDictionary[AnyProgram, Use] = weakref.WeakKeyDictionary()


def reset() -> None:
    with no_gc, lock:
        for program in _all():
            _at_reset[program] = _ever(program)


def of(program: AnyProgram) -> Use:
    return Use(*map(operator.sub, _ever(program), _at_reset.get(program, Use())))


def of_all() -> Uses:
    """Those that have been used."""
    return {program: use for program in _all() if any(use := of(program))}


def bytes_of(program: AnyProgram, types: Iterable[TensorType | None]) -> int:
    """Dynamic sizes count as they were when the program was made."""
    sizes = program.first_sizes if isinstance(program, GraphForAllSizes) else ()
    return sum(type_.at(sizes).bytes for type_ in types if type_)


def _all() -> list[AnyProgram]:
    return [*programs.values(), *graphs_for_all_sizes]


def _ever(program: AnyProgram) -> Use:
    return Use(*(getattr(program, name) for name in Use._fields))
