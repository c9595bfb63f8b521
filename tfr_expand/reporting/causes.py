"""What the program does that keeps its ops out of hot regions, with the seconds that it costs."""

import dataclasses
import math
from collections.abc import Container, Iterable, Iterator

from eager_hooks.api import Cut, HostOp, NewShapes, metrics, reasons
from eager_hooks.base import tuning
from eager_hooks.base.sites import Line
from eager_hooks.base.times import times
from eager_hooks.ir import kernels
from eager_hooks.ir.schemas import schema
from tfr_expand.reporting import advice
from tfr_expand.reporting.reports import Finding, Spent

_SHOWN_OPERANDS = 3
#: The reasons for which an op that a region could hold is a host op.
_AVOIDABLE = reasons.SKIPPED, reasons.SHARED_VARIABLE, reasons.SHARED_MEMORY, reasons.OTHER_DEVICE
_OF_PATH = {reasons.LOOP, reasons.DIVERGENCE}


class Causes:
    def __init__(self, spent: Spent, in_regions: float, us: float) -> None:
        """`in_regions` is the time that the kernels of the fused regions take."""
        self._arithmetic = spent.kernels + in_regions
        #: What a graph takes beside its kernels. It is much more where threads wait for a core.
        measured = (spent.graphs - in_regions) / max(metrics.cuts.total(), 1)
        self._call_seconds = max(measured, us * tuning.GRAPH_CALL_US)
        #: What is saved on a typical op in a hot region.
        self._op_seconds = us * tuning.TYPICAL_OP_US
        self._at_most = spent.python + spent.kernels
        self._plain_ops = dict(metrics.plain_ops)  # other threads add to it without the lock

    def __iter__(self) -> Iterator[Finding]:
        losses = [*self._cuts(advice.CUTS.keys() - _OF_PATH), *self._host_ops(), *self._changes()]
        yield from self._with_back_off([each for each in losses if each.count >= tuning.OFTEN])
        for (reason, line), ops in self._plain_ops.items():
            if reason != reasons.BACKED_OFF and ops > 2 * tuning.OFTEN:
                problem = f"About {ops:,} ops here ran as plain eager, since {reason}."
                # A callback runs inside each op, and goes when it is turned off.
                seconds = self._unsaved(ops) + times.plain_ops * (reason == reasons.CALLBACK)
                yield Finding.at(
                    line, problem, advice.ASIDE[reason], ops, min(seconds, self._at_most)
                )

    def _changes(self) -> list[Finding]:
        """A change of shape or of path shows at many cuts. Its cause is charged with them all."""
        effects = _by_seconds([*self._cuts(_OF_PATH), *self._new_paths()])
        seconds = sum(each.seconds for each in effects)
        return list(self._new_shapes(seconds)) or [
            dataclasses.replace(each, seconds=seconds) for each in effects[:1]
        ]

    def _unsaved(self, ops: int) -> float:
        return min(ops * self._op_seconds, self._at_most)

    def _with_back_off(self, losses: list[Finding]) -> Iterator[Finding]:
        """The greatest loss is the reason for backing off, and so is charged with the pauses."""
        pauses = {
            line: ops for (why, line), ops in self._plain_ops.items() if why == reasons.BACKED_OFF
        }
        if ops := sum(pauses.values()):
            outcome = f"Expansion backed off, and ran about {ops:,} ops as plain eager."
            unknown = Finding.at(next(iter(pauses)), "Few ops repeat.", None, ops, 0.0)
            worst, *losses = _by_seconds(losses or [unknown])
            seconds = worst.seconds + self._unsaved(ops)
            yield dataclasses.replace(worst, problem=f"{worst.problem} {outcome}", seconds=seconds)
        yield from losses

    def _cost_of_cuts(self, cut: Cut) -> float:
        if cut not in metrics.regions:
            return 0.0
        split = metrics.regions[cut].split
        return split.seconds + split.count * self._call_seconds

    def _cuts(self, for_reasons: Container[str]) -> Iterator[Finding]:
        steps = max((each.steps for each in metrics.regions.values()), default=0)
        for cut, regions in metrics.regions.items():
            count = regions.split.count
            if cut.reason not in for_reasons or count < tuning.OFTEN:
                continue
            if steps >= tuning.OFTEN and count >= 2 * steps:
                how_often = f"{count / steps:,.0f} times a step"
            elif cut.reason != reasons.READ or regions.split.ops < tuning.FEW_OPS * count:
                ops = round(regions.split.ops / count)
                how_often = f"{count:,} times, " + (
                    f"every {ops:,} ops" if ops > 1 else "at each op"
                )
            else:
                continue  # a read that may well be the step's only one
            problem, remedy = advice.CUTS[cut.reason]
            problem = f"{problem}, which cuts the region {how_often}."
            yield Finding.at(cut.line, problem, remedy, count, self._cost_of_cuts(cut))

    def _host_ops(self) -> Iterator[Finding]:
        for op, count in metrics.host_ops.items():
            reason = reasons.NOT_NUMERIC if _is_never_numeric(op) else op.reason
            cuts = self._cost_of_cuts(Cut(reasons.host_op(op.name), op.line))
            could_join = reason in _AVOIDABLE
            if reason != reasons.NEW_VARIABLE and (cuts or could_join):
                problem = f"{op.name} is left to TensorFlow ({count:,} times): {reason}."
                problem += " It cuts the region." * bool(cuts)
                seconds = cuts + could_join * self._unsaved(count)
                remedy = advice.HOST_OPS.get(reason, advice.FIXED_SHAPES)
                yield Finding.at(op.line, problem, remedy, count, seconds)

    def _new_shapes(self, of_effects: float) -> Iterator[Finding]:
        """Of lines whose shapes change about as often, the first to run has the others follow."""
        left = {
            key: each for key, each in metrics.new_shapes.items() if each.least != each.greatest
        }
        rank = {
            line: n for n, line in enumerate(dict.fromkeys(line for _, line in metrics.new_shapes))
        }
        while left:
            most = max(each.count for each in left.values())
            together = {key: left.pop(key) for key in list(left) if 2 * left[key].count >= most}
            name, line = min(together, key=lambda key: rank[key[1]])
            first = together[name, line]
            seconds = max(each.seconds + self._unsaved(each.ops) for each in together.values())
            problem = (
                f"No one graph serves all sizes of {name}, which has met {first.count:,} new "
                f"shapes here: {_ranges(first)}."
            )
            if most >= tuning.MANY_SHAPES:
                seconds, of_effects = seconds + of_effects, 0.0
                yield Finding.at(line, problem, self._padding(line, first, seconds), most, seconds)

    def _padding(self, line: Line, shapes: NewShapes, seconds: float) -> str | None:
        """None if the arithmetic on the padding would cost more than it saves."""
        least, greatest = (sum(map(math.prod, each)) for each in (shapes.least, shapes.greatest))
        waste = (greatest - least) / max(greatest + least, 1)
        if waste * self._arithmetic > seconds:
            return None
        selects = any(op.line == line and op.reason == reasons.UNCOVERED for op in metrics.host_ops)
        return advice.FIXED_SHAPES if selects else advice.PAD

    def _new_paths(self) -> Iterator[Finding]:
        """One change of path shows at many cuts, so they make one finding."""
        new = {cut: regions.new for cut, regions in metrics.regions.items()}
        if often := {cut: cost for cut, cost in new.items() if cost.count >= tuning.OFTEN}:
            count = sum(cost.count for cost in often.values())
            seconds = sum(cost.seconds + self._unsaved(cost.ops) for cost in often.values())
            line = max(often, key=lambda cut: often[cut].ops).line
            problem = f"The ops that lead here keep changing, so {count:,} regions were new."
            yield Finding.at(line, problem, None, count, seconds)


def _by_seconds(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda each: -each.seconds)


def _ranges(shapes: NewShapes) -> str:
    """However many shapes there were, as in `[8, 3 to 70]`."""
    shown = [
        ", ".join(str(a) if a == b else f"{a} to {b}" for a, b in zip(least, greatest, strict=True))
        for least, greatest in zip(shapes.least, shapes.greatest, strict=True)
        if least != greatest
    ]
    return " and ".join(f"[{each}]" for each in list(dict.fromkeys(shown))[:_SHOWN_OPERANDS])


def _is_never_numeric(op: HostOp) -> bool:
    if op.reason != reasons.UNCOVERED:
        return False
    arguments = *schema(op.name).inputs, *schema(op.name).outputs
    return not all(kernels.is_numeric(arg.type.as_datatype_enum) for arg in arguments if arg.type)
