"""A region in stretches: some of its ops run as graphs, and those between them on XLA."""

import dataclasses
from collections.abc import Collection, Sequence

import jax
import numpy as np

from eager_hooks.api import counts
from eager_hooks.base import tf_private
from eager_hooks.ir import stretches
from eager_hooks.ir.graphs import Graph
from eager_hooks.ir.region import Op, Region
from tfr_expand.compiler.devices import copy_of
from tfr_expand.compiler.executables import Builder, Executable
from tfr_expand.passes.support import support_for


class Staged(Executable):
    """To its caller it is one executable: it consumes the variables, and is all or nothing."""

    def __init__(self, builder: Builder, apart: Collection[Op]) -> None:
        def runner(part: stretches.Stretch) -> Graph | Executable:
            if part.kind:
                return Graph(part.region, support_for)
            lines = builder.lines[part.places.start : part.places.stop]
            return dataclasses.replace(builder, region=part.region, lines=lines).build()[0]

        super().__init__(None)
        self._region, self._target = builder.region, builder.target
        self._parts = stretches.split(builder.region, lambda place, node: node.op in apart)
        self._runners = list(map(runner, self._parts))
        self._writes = [[part.inputs[n] for n in part.region.written] for part in self._parts]
        self._written = builder.region.written
        #: The variables that a stretch writes before a later one may trip.
        self._written_early = {number for numbers in self._writes[:-1] for number in numbers}
        self._ops_apart = sum(len(part.places) for part in self._parts if part.kind)

    @staticmethod
    def candidates(region: Region) -> set[Op]:
        """The ops that can be set apart, which are those that take no variable."""
        variables = {number for number, type_ in enumerate(region.inputs) if type_.is_variable}
        taking = {op for op, operands in region.nodes if variables.intersection(operands)}
        return {op for op, _ in region.nodes} - taking

    def __call__(self, ok: jax.Array, inputs: Sequence[jax.Array]) -> list[jax.Array]:
        values, self.transfer_seconds = dict(enumerate(inputs)), 0.0
        with self._target.settings():
            values.update({n: copy_of(values[n]) for n in self._written_early})
        for part, runner, writes in zip(self._parts, self._runners, self._writes, strict=True):
            given = [values[number] for number in part.inputs]
            if isinstance(runner, Executable):
                ok, *results = runner(ok, given)
                self.transfer_seconds += runner.transfer_seconds
            elif (outputs := self._as_graph(runner, ok, given)) is not None:
                results = outputs
            else:
                return self._tripped(inputs)
            values.update(zip([*part.outputs, *writes], results, strict=True))
            for number in part.dead:
                del values[number]
        if self._written_early and not self._target.to_numpy(ok):
            values.update({number: inputs[number] for number in self._written_early})
        counts.ops_on_xla -= self._ops_apart
        counts.ops_on_tf += self._ops_apart
        counts.ops_in_graphs += self._ops_apart
        return [ok, *(values[number] for number in (*self._region.outputs, *self._written))]

    def _as_graph(
        self, graph: Graph, ok: jax.Array, inputs: Sequence[jax.Array]
    ) -> list[jax.Array] | None:
        """None if a guard has tripped, before it or in it."""
        if not self._target.to_numpy(ok):
            return None
        try:
            results = graph.run(list(map(self._target.download, inputs)))
        except tf_private.KernelError:
            return None
        return list(map(self._target.upload, results))

    def _tripped(self, inputs: Sequence[jax.Array]) -> list[jax.Array]:
        """No one will look at these outputs, but the next region may be launched on them."""
        types = map(self._region.types().__getitem__, self._region.outputs)
        blanks = (np.zeros(each.shape, each.dtype.as_numpy_dtype) for each in types if each)
        with self._target.settings():
            placed = jax.device_put([np.False_, *blanks], self._target.device)
        return [*placed, *(inputs[number] for number in self._written)]
