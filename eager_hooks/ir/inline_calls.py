"""Calls a small graph on the caller's own thread.

TensorFlow hands each call of a function to its thread pool and waits, which can take longer than a
small graph does, and ten times as long on a busy machine. It runs a single op in place, as a
function that it wraps around the op. If that op is a call, the callee is inlined into the wrapper.
"""

import math
from typing import Any

from eager_hooks.base import tf_private, tuning
from eager_hooks.ir.function_defs import holds_functions
from eager_hooks.ir.region import Region, TensorType

OP = "StatefulPartitionedCall"


class Budget:
    """TensorFlow keeps an op's kernel, and so the inlined copy, after the function is removed."""

    spent = 0

    def admits(self, region: Region) -> bool:
        """Whether the region is to be called inline. If so, it is paid for."""
        size = len(region.nodes) + len(region.inputs) + len(region.outputs)
        fits = size <= min(tuning.INLINE_VALUES, tuning.MAX_INLINED_VALUES - self.spent)
        if not (fits and _is_light(region) and len(tf_private.context().devices()) == 1):
            return False
        self.spent += size
        return True


budget = Budget()


def attrs_for(signature: Any) -> tuple[Any, ...]:
    inputs = [arg.type for arg in signature.input_arg]
    outputs = [arg.type for arg in signature.output_arg]
    return "f", signature.name, "Tin", inputs, "Tout", outputs


def _is_light(region: Region) -> bool:
    """Whether its ops are too small to gain from running side by side. A read copies nothing."""
    ops = [node.op for node in region.nodes if node.op.name != "ReadVariableOp"]
    size = sum(_typical_bytes(type_) for op in ops for type_ in op.results if type_)
    return size <= tuning.INLINE_BYTES * len(ops) and not any(map(holds_functions, ops))


def _typical_bytes(type_: TensorType) -> int:
    dims = (tuning.TYPICAL_SIZE if dim is None else dim for dim in type_.give_shape())
    return type_.dtype.size * math.prod(dims)
