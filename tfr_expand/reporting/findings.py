"""The head of the report: what costs time, and what to do about it."""

import collections
from collections.abc import Iterator, Mapping, Sequence

from eager_hooks.api import Cut, HostOp, metrics, reasons
from eager_hooks.base.sites import Line
from eager_hooks.ir import kernels
from eager_hooks.ir.schemas import schema
from tfr_expand.compiler.programs import Program, State
from tfr_expand.reporting.reports import Finding, RecompileRow

# Rough costs, which only put the findings in order.
_CUT_SECONDS, _HOST_OP_SECONDS, _COLD_OP_SECONDS = 150e-6, 30e-6, 30e-6
# What has happened less often than this is warming up, not a problem.
_OFTEN = 4

_CUT_ADVICE = {
    reasons.READ: (
        "A tensor's value is read here (.numpy(), float(), if, print), which cuts the region",
        "Move the read out of the inner loop: keep the tensors, and read them once a step or less.",
    ),
    reasons.AS_CONSTANT: (
        "A computed tensor is used as a size, an axis or a slice's bound, which cuts the region",
        "Use a Python number or tf.shape, or index with tf.gather or tf.slice of a fixed size.",
    ),
    reasons.IMMEDIATE_ERROR: (
        "An op's check is waited for here, which cuts the region",
        'Run the check less often, or set errors="deferred" if nothing catches its error.',
    ),
    reasons.THREADS_VARIABLE: (
        "Threads take turns at a variable here, which cuts their regions",
        "Give each thread its own variables, or exchange values less often.",
    ),
}
_SHAPE_REMEDY = "Pad the inputs to one shape, or to a few bucket sizes, and mask the padding."
#: The host ops that cost nothing unless they cut a region.
_HARMLESS_REMEDIES = {
    reasons.CONSTANT: "Join tensors with tf.stack, and make constants before the loop.",
    reasons.NOT_NUMERIC: "Handle strings and datasets before or after the step's arithmetic.",
    reasons.SKIPPED: "Take its prefix out of the option skip, or TFR_EXPAND_SKIP.",
    reasons.STATEFUL: "Run it before or after the step's arithmetic, or less often.",
    reasons.FUNCTION: "Call its plain Python instead of the tf.function, or keep it as it is.",
}
_HOST_REMEDIES = {
    **_HARMLESS_REMEDIES,
    reasons.OTHER_DEVICE: "Take the tf.device scope away, and choose with the option device.",
    reasons.SHARED_VARIABLE: (
        "Give the variable a fixed shape, and pass a dataset its value, not the variable itself."
    ),
}
_HOST_REMEDY = (
    "Use ops of fixed shape that `tfr-expand ops` lists (a mask with tf.where(c, x, y) in place of "
    "a selection), give the op a @Composite decomposition, or move it out of the loop."
)


def findings(recompiles: Sequence[RecompileRow], runs: Mapping[Program, int]) -> list[Finding]:
    """The most costly first. `runs` counts those on TensorFlow."""
    found = [
        *_from_cuts(),
        *_from_host_ops(),
        *_from_new_shapes(),
        *_from_recompiles(recompiles),
        *_from_failures(runs),
    ]
    return [*sorted(found, key=lambda finding: -finding.seconds), *_from_waiting(runs)]


def _from_cuts() -> Iterator[Finding]:
    for cut, count in metrics.cuts.items():
        if cut.reason in _CUT_ADVICE and count >= _OFTEN:
            problem, remedy = _CUT_ADVICE[cut.reason]
            problem = f"{problem} ({count:,} times)."
            yield Finding(str(cut.line), problem, remedy, count, count * _CUT_SECONDS)


def _from_host_ops() -> Iterator[Finding]:
    for op, count in metrics.host_ops.items():
        cuts = metrics.cuts[Cut(reasons.host_op(op.name), op.line)]
        reason = reasons.NOT_NUMERIC if _is_never_numeric(op) else op.reason
        harmless = reason in _HARMLESS_REMEDIES
        if reason != reasons.NEW_VARIABLE and (min(cuts, count) if harmless else count) >= _OFTEN:
            problem = f"{op.name} is left to TensorFlow ({count:,} times): {reason}."
            problem += " It cuts the region." if cuts else ""
            # An op with no lowering costs a call into the device on either side of it.
            seconds = count * _HOST_OP_SECONDS + (cuts if harmless else 2 * count) * _CUT_SECONDS
            remedy = _HOST_REMEDIES.get(reason, _HOST_REMEDY)
            yield Finding(str(op.line), problem, remedy, count, seconds)


def _is_never_numeric(op: HostOp) -> bool:
    if op.reason != reasons.UNCOVERED:
        return False
    arguments = *schema(op.name).inputs, *schema(op.name).outputs
    return not all(kernels.is_numeric(arg.type.as_datatype_enum) for arg in arguments if arg.type)


def _from_new_shapes() -> Iterator[Finding]:
    """Of lines whose shapes change about as often, the first to run has the others follow it."""
    changes = _changes_of_shape()
    while changes:
        most = max(changes.values())
        together = [key for key, count in changes.items() if 2 * count >= most]
        changes = {key: count for key, count in changes.items() if key not in together}
        (name, line), tally = together[0], metrics.new_shapes[together[0]]
        problem = (
            f"The shapes that {name} takes keep changing ({tally.regions:,} so far), so no "
            f"compiled region fits. Lately: {'; '.join(tally.latest)}."
        )
        if later := len({other for _, other in together} - {line}):
            problem += f" Later lines that change with it: {later}."
        ops = max(metrics.new_shapes[key].ops for key in together)
        seconds = most * 2 * _CUT_SECONDS + ops * _COLD_OP_SECONDS
        yield Finding(str(line), problem, _SHAPE_REMEDY, tally.regions, seconds)


def _changes_of_shape() -> dict[tuple[str, Line], int]:
    """For ops and their lines, in the order in which the lines first ran."""
    # A line that builds a model meets new shapes with each variable, but only once.
    built: collections.Counter[Line] = collections.Counter()
    for op, count in metrics.host_ops.items():
        built[op.line] += count * (op.reason == reasons.NEW_VARIABLE)
    rank = {line: n for n, line in enumerate(dict.fromkeys(key[1] for key in metrics.new_shapes))}
    keys = sorted(metrics.new_shapes, key=lambda key: rank[key[1]])
    changes = {key: metrics.new_shapes[key].regions - built[key[1]] for key in keys}
    return {key: count for key, count in changes.items() if count >= _OFTEN}


def _from_recompiles(rows: Sequence[RecompileRow]) -> Iterator[Finding]:
    for line in dict.fromkeys(row.line for row in rows):
        here = [row for row in rows if row.line == line]
        if len(here) > 1:
            problem = f"The region was compiled {len(here)} more times; once, {here[0].change}."
            seconds = sum(row.compile_seconds for row in here)
            yield Finding(line, problem, _SHAPE_REMEDY, len(here), seconds)


def _from_failures(runs: Mapping[Program, int]) -> Iterator[Finding]:
    for program, count in runs.items():
        if program.state is State.FAILED and not program.refused:
            problem = f"The region stays on TensorFlow: {program.failure}"
            remedy = "Set MLIR_CRASH_REPRODUCER_DIRECTORY, run again, and report the reproducer."
            seconds = count * len(program.region.nodes) * _COLD_OP_SECONDS
            yield Finding(str(program.lines[0]), problem, remedy, count, seconds)


def _from_waiting(runs: Mapping[Program, int]) -> Iterator[Finding]:
    """No fault of the program's, so it comes last. It is left out where XLA would gain nothing."""
    waiting = {
        program: count * program.saved_seconds()
        for program, count in runs.items()
        if program.state in (State.HOT, State.COMPILING) and count >= _OFTEN
    }
    if any(waiting.values()):
        largest = max(waiting, key=waiting.__getitem__)
        problem = (
            "The region runs as a graph and is waiting to compile: it has not yet run long enough "
            "to pay for that."
        )
        remedy = "Run more steps, or call tfr_expand.wait_for_compiles() after the first few."
        yield Finding(str(largest.lines[0]), problem, remedy, runs[largest], waiting[largest])
