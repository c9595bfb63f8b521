"""The graph tier: a region as one TensorFlow function, on the kernels that eager would use."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from eager_hooks.base import tf_private
from eager_hooks.ir import first_powers, function_defs, inline_calls, stretches
from eager_hooks.ir.region import Attrs, Node, Op, Region
from eager_hooks.ir.specs import Kernel, Support


@functools.cache
def _call_attrs() -> tuple[Any, ...]:
    """Grappler and the graph optimiser are off. They take long, and they change results."""
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    config.graph_options.optimizer_options.global_jit_level = tf.compat.v1.OptimizerOptions.OFF
    return "config_proto", config.SerializeToString()


class Graph:
    """Takes a region's inputs, with handles for its variables, and gives its outputs.

    An op that TensorFlow has no kernel for, such as the call of a function, runs by its stand-in
    between the functions for the ops on either side.
    """

    def __init__(self, region: Region, support: Callable[[str, Attrs], Support]) -> None:
        self._support = functools.cache(lambda op: support(op.name, op.attrs))
        self.region = region = first_powers.bypassed(region).pruned(
            region.outputs, lambda node: region.written_by(node) or self._may_raise(node.op)
        )
        self.has_run = False
        self.function_names: list[str] = []
        last_check = max(
            (n for n, (op, _) in enumerate(region.nodes) if self._may_raise(op)), default=-1
        )
        early = (n for node in region.nodes[: last_check + 1] for n in region.written_by(node))
        #: The variables, among the inputs, that it may have written by the time that an op raises.
        self.written_early = frozenset(early)
        self.written = frozenset(region.written)
        #: Whether it is all TensorFlow's own code, which never needs our lock.
        self.is_native = not any(self._stand_in(node.op) for node in region.nodes)
        self.run: Kernel = self._function(region) if self.is_native else self._in_stretches()

    def _may_raise(self, op: Op) -> bool:
        guard = self._support(op).guard
        return bool(guard and guard.raises)

    def _stand_in(self, op: Op) -> Kernel | None:
        return None if function_defs.body_of(op) else self._support(op).kernel

    def _function(self, region: Region) -> Kernel:
        context, name = tf_private.context(), f"tfr_expand_graph_{tf_private.new_id()}"
        definition = function_defs.function_def(name, region, self._may_raise)
        context.add_function_def(definition)
        self.function_names.append(name)
        weakref.finalize(self, context.remove_function, name).atexit = False
        attrs, count = _call_attrs(), len(definition.signature.output_arg)
        if inline_calls.budget.admits(region):
            name, attrs = inline_calls.OP, attrs + inline_calls.attrs_for(definition.signature)
        execute, handle = tf_private.execute, context._handle
        return lambda inputs: execute(handle, "", name, inputs, attrs, count)[:-1]

    def _in_stretches(self) -> Kernel:
        def alone(place: int, node: Node) -> int | None:
            return place if self._stand_in(node.op) else None

        parts = stretches.split(self.region, alone)
        kernels = [
            self._function(part.region) if part.kind is None else self._on_stand_in(part.region)
            for part in parts
        ]
        return functools.partial(_run_in_turn, self.region, parts, kernels)

    def _on_stand_in(self, region: Region) -> Kernel:
        [(op, operands)], constants = region.nodes, [each.tensor for each in region.constants]
        kernel = self._stand_in(op)
        assert kernel

        def run(inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
            values = [*inputs, *constants]
            values += kernel([values[number] for number in operands])
            return [values[number] for number in region.outputs]

        return run


def _run_in_turn(
    region: Region,
    parts: Sequence[stretches.Stretch],
    kernels: Sequence[Kernel],
    inputs: Sequence[tf.Tensor],
) -> list[tf.Tensor]:
    values = dict(enumerate(inputs))
    for part, kernel in zip(parts, kernels, strict=True):
        values.update(zip(part.outputs, kernel([values[n] for n in part.inputs]), strict=True))
        for number in part.dead:
            del values[number]
    return [values[number] for number in region.outputs]
