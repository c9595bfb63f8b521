"""A workload's step, as it is or as someone would rewrite it by hand."""

import inspect
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from benchmarks import workloads

FUNCTION, JIT = NAMES = "tf.function", "jit"


def offered_by(name: str) -> tuple[str, ...]:
    """Parts get no `jit_compile=True`, which would compile again for each size."""
    workload = workloads.load(name)
    if workload.TRACEABLE:
        return NAMES
    return (FUNCTION,) if "rewrite" in inspect.signature(workload.build).parameters else ()


def build(name: str, contender: str, **scale: int) -> workloads.Step:
    workload = workloads.load(name)
    if contender not in NAMES:
        return workload.build(**scale)
    if workload.TRACEABLE:
        return tf.function(workload.build(**scale), jit_compile=contender == JIT)
    return workload.build(rewrite=_function, **scale)


def _function(part: Callable[..., Any], *signature: tf.TensorSpec) -> Callable[..., Any]:
    return tf.function(part, input_signature=signature or None)
