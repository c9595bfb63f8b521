"""Which tiers can take an op, and which of its inputs they need as constants."""

import enum
import functools
import inspect
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from eager_hooks.ops.schemas import schema
from tfr_expand.composites import libraries
from tfr_expand.composites.definitions import is_static
from tfr_expand.composites.registry import decompositions
from tfr_expand.lowering import guards, primitives, structured, tf2xla

#: Before TensorFlow 2.22 the kernels of these ops treat NaN, or the edge of their domain,
#: otherwise than the rules do, and some differ between vector lanes. There they are host ops.
OLDER_KERNELS = frozenset(
    {"Betainc", "CumulativeLogsumexp", "SeluGrad", "UnravelIndex"}
    | {"SegmentMax", "SegmentMin", "UnsortedSegmentMax", "UnsortedSegmentMin"}
    if tf.__version__.startswith(("2.20.", "2.21."))
    else ()
)


class Tier(enum.Enum):
    """The ways to lower an op, in the order in which they are tried."""

    COMPOSITE = "composite"
    PRIMITIVE = "primitive"
    TF2XLA = "tf2xla"


@functools.cache
def load_installed() -> None:
    libraries.import_submodules(primitives)
    libraries.import_submodules(guards)
    libraries.import_submodules(structured)
    libraries.load_installed()


@functools.cache
def load_rules() -> None:
    """Those of the installed packages, and of the library that the environment names."""
    load_installed()
    libraries.load_all()


def _tables() -> dict[Tier, dict[str, Any]]:
    load_rules()
    return {
        Tier.COMPOSITE: decompositions,
        Tier.PRIMITIVE: primitives.rules,
        Tier.TF2XLA: tf2xla.TAIL,
    }


def tiers_of(name: str) -> list[Tier]:
    """The tiers that know the op `name`. With none, it is a host op."""
    return [tier for tier, table in _tables().items() if name in table]


def covers(name: str) -> bool:
    """Whether a region may hold the op, once the rules are loaded. It is asked of each op."""
    is_known = name in decompositions or name in primitives.rules or name in tf2xla.TAIL
    return is_known and name not in OLDER_KERNELS


def covered_ops() -> list[str]:
    return sorted({name for table in _tables().values() for name in table})


@functools.cache
def input_annotations(name: str, rule: Callable[..., Any]) -> dict[str, Any]:
    """How a composite or primitive annotates each input of the op `name`."""
    parameters = inspect.signature(rule, eval_str=True).parameters.values()
    return {
        input_name: parameter.annotation
        for input_name, parameter in zip(schema(name).input_names, parameters, strict=False)
    }


def static_inputs(name: str) -> frozenset[str]:
    """The inputs of the op `name` that some tier needs as compile-time constants."""
    load_rules()
    rules = [table[name] for table in (decompositions, primitives.rules) if name in table]
    annotated = [
        input_name
        for rule in rules
        for input_name, annotation in input_annotations(name, rule).items()
        if is_static(annotation)
    ]
    return frozenset([*annotated, *tf2xla.TAIL.get(name, ())])
