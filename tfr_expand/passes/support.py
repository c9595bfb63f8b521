"""What is known of an op that a region may hold. The catalogue answers in place of the rules."""

from collections.abc import Callable, Iterable

import tensorflow as tf

from eager_hooks.ir import interpreter, kernels, unlowered
from eager_hooks.ir.region import Attrs, Op, Region
from eager_hooks.ir.specs import Support
from tfr_expand.composites.registry import PREFIX
from tfr_expand.passes import all_reduce, catalogue
from tfr_expand.passes.guards import guard_of

#: Before TensorFlow 2.22 the kernels of these ops treat NaN, or the edge of their domain,
#: otherwise than the rules do, and some differ between vector lanes. There they are host ops.
OLDER_KERNELS = frozenset(
    {"Betainc", "CumulativeLogsumexp", "SeluGrad", "UnravelIndex"}
    | {"SegmentMax", "SegmentMin", "UnsortedSegmentMax", "UnsortedSegmentMin"}
    if tf.__version__.startswith(("2.20.", "2.21."))
    else ()
)
#: The rules give the answers of the CPU's kernels, and a GPU's kernels of these ops give others.
#: cuDNN saves the inverse deviation for batch norm's gradient, and not the variance. It gives a
#: window's gradient to one element, and not to all that tie. A multinomial is drawn by Gumbel's
#: trick. So where TensorFlow runs on a card, they keep their kernels in every tier.
OTHERWISE_ON_A_CARD = frozenset(
    {f"FusedBatchNorm{grad}{version}" for grad in ("", "Grad") for version in ("", "V2", "V3")}
    | {"MaxPool3DGrad", "StatelessMultinomial"}
)


class LoweringError(NotImplementedError):
    """No tier could lower `op`."""

    def __init__(self, op: Op, reason: str) -> None:
        super().__init__(f"{op.name} cannot be lowered: {reason}")
        self.op = op


def covers(name: str) -> bool:
    """Whether a region that goes to XLA may hold the op. It is asked of each op."""
    if name in OTHERWISE_ON_A_CARD:
        return not kernels.are_on_a_card()
    return name in catalogue.STATIC_INPUTS and name not in OLDER_KERNELS


def static_inputs(name: str) -> frozenset[str]:
    """The inputs of the op `name` that some tier needs as compile-time constants."""
    return frozenset(catalogue.STATIC_INPUTS.get(name, ()))


def structured_rule(op: Op) -> str | None:
    """The name under which the op's rule is found, or None if the op is not structured.

    Users' composites share one rule. That of an op such as `AddN` is for containers only.
    """
    if op.name.startswith(PREFIX):
        return PREFIX
    on_containers = dict(op.attrs).get("T") is tf.variant
    names = (op.name, f"{op.name}:variant") if on_containers else (op.name,)
    return next((name for name in names if name in catalogue.STRUCTURED), None)


def support_for(name: str, attrs: Attrs) -> Support:
    by_name = dict(attrs)
    held = by_name.get("traced") or by_name.get("f")  # by a user's composite, or by a call
    kernel = held.kernel if held else all_reduce.kernel_for(name, attrs)
    guard = guard_of(Op(name, attrs, ()))
    if covers(name) or not unlowered.is_pure(name):
        return Support(static_inputs(name), guard, kernel)
    return Support(frozenset(), guard or unlowered.guard(name, attrs), None, is_lowered=False)


def on_kernels(
    region: Region,
    inputs: Iterable[tf.Tensor],
    support: Callable[[str, Attrs], Support] = support_for,
) -> list[tf.Tensor]:
    """What eager gives for the outputs and the written variables. It leaves the inputs alone."""
    values = interpreter.sources(region, inputs)
    interpreter.interpret(interpreter.program_of(region, support), values)
    return interpreter.results(region, values)
