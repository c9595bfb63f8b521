"""Finds the ops to blame where XLA has run a region far more slowly than its graph."""

import collections
import dataclasses
import time
from collections.abc import Callable

import jax
import numpy as np
import tensorflow as tf

from eager_hooks import api as hooks
from eager_hooks.base import tf_private, tuning
from eager_hooks.ir import kernels, stretches
from eager_hooks.ir.graphs import Graph
from eager_hooks.ir.region import Node, TensorType
from tfr_expand.compiler import costs
from tfr_expand.compiler.executables import Builder
from tfr_expand.compiler.staged import Staged
from tfr_expand.passes.support import support_for


def find(builder: Builder, xla_seconds: float) -> tuple[str, ...]:
    """The names of the ops. The largest op of each name is timed alone, on both sides."""
    region = builder.region
    types, candidates = region.types(), Staged.candidates(region)

    def size(node: Node) -> int:
        return sum(
            each.bytes for each in (*(types[n] for n in node.operands), *node.op.results) if each
        )

    by_name = collections.defaultdict(list)
    for place, node in enumerate(region.nodes):
        if node.op in candidates and costs.computes(node.op):
            by_name[node.op.name].append((size(node), place))
    guilty, largest_first = [], sorted(by_name, key=lambda name: max(by_name[name]), reverse=True)
    for name in largest_first[: tuning.MAX_PROBES]:
        largest, place = max(uses := by_name[name])
        lost = _seconds_lost(builder, place)
        if lost * sum(size for size, _ in uses) > tuning.GUILTY_SHARE * xla_seconds * largest:
            guilty.append(name)
    return tuple(sorted(guilty))


def _seconds_lost(builder: Builder, place: int) -> float:
    """How much longer XLA takes than the kernel for one op, on made-up inputs."""
    parts = stretches.split(builder.region, lambda n, _: n == place)
    [alone] = [part.region for part in parts if part.kind]
    [(_, results)] = alone.numbered()
    region = dataclasses.replace(alone, outputs=tuple(results))
    try:
        executable = builder.on_trial(region, [builder.lines[place]])
        with hooks.stepping_aside():
            graph, tensors = Graph(region, support_for), list(map(_made_up, region.inputs))
            ok, *arrays = map(builder.target.upload, [kernels.constant(True), *tensors])

            def as_a_graph() -> None:
                graph.run(tensors)
                kernels.wait()

            return _best(lambda: jax.block_until_ready(executable(ok, arrays))) - _best(as_a_graph)
    except (RuntimeError, tf_private.KernelError):  # it cannot be judged on such inputs
        return 0.0


def _made_up(type_: TensorType) -> tf.Tensor:
    """Floats that are all different, since a sort is quick on ties. An index may always be 0."""
    values = np.random.default_rng(0).uniform(0.5, 1.0, type_.shape)
    return kernels.constant(np.asarray(values, type_.dtype.as_numpy_dtype))


def _best(run: Callable[[], object]) -> float:
    """It does not use `timeit`, which would turn the program's garbage collector off."""
    times = []
    for _ in range(tuning.RUNS_TO_WIN):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)
