"""Turns a whole region into the function that XLA compiles: pure, guarded, all or nothing."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import tensorflow as tf

from eager_hooks.ir.region import Node, Region
from tfr_expand.lowering import barriers, checks, jax_private, ties
from tfr_expand.lowering.ops import Scope, lower_region
from tfr_expand.lowering.values import abstract, as_inputs
from tfr_expand.passes import loops
from tfr_expand.passes.guards import can_raise


@contextlib.contextmanager
def jax_settings() -> Iterator[None]:
    """What lowering assumes of JAX, on this thread only, whatever the user has set."""
    # Only accelerators heed the precision of products. JAX's default is plain bfloat16 on a TPU.
    tensor_float_32 = tf.config.experimental.tensor_float_32_execution_enabled()
    with (
        jax.enable_x64(True),
        jax.disable_jit(False),
        jax.debug_nans(False),
        jax.debug_infs(False),
        jax.transfer_guard("allow"),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.default_matmul_precision("tensorfloat32" if tensor_float_32 else "float32"),
        # We call executables ourselves, and dumps replay them, with the region's inputs alone.
        jax_private.embedding_constants(sys.maxsize),
    ):
        yield


def _prune(region: Region) -> Region:
    """The region without the nodes that no output, variable or error depends on."""
    return region.pruned(region.outputs, lambda node: region.written_by(node) or can_raise(node.op))


def try_lowering(region: Region) -> None:
    """Raises unless a region without variables can be lowered from the types of its inputs."""

    def lowered(*arrays: jax.Array) -> list[jax.Array]:
        with checks.gathering(checks.Checks(jnp.asarray(True))):
            return list(map(jnp.asarray, lower_region(region, arrays)))

    with jax_settings():
        jax.eval_shape(lowered, *map(abstract, region.inputs))


def trace_program(
    region: Region,
    sharding: jax.sharding.Sharding | None = None,
    after_each_op: Callable[[], None] = lambda: None,
    scope: Scope = contextlib.nullcontext,
) -> Any:
    """Traces `(ok, *inputs) -> (ok, *outputs, *written variables)`, under `jax_settings`.

    `ok` says that no guard has tripped, here or in an earlier region. Once it is false the
    variables keep their old values, which is what makes it safe to donate them.
    """
    region = _prune(region)
    given = {id(node.op) for node in region.nodes}
    if not ties.may_arise(region):  # They are not followed into a loop, or out of it.
        region = loops.rerolled(region)
    written, stored = region.written, barriers.results_to_store(region)

    def scope_of(node: Node) -> contextlib.AbstractContextManager[Any]:
        return scope(node) if id(node.op) in given else contextlib.nullcontext()

    def program(ok: jax.Array, *arrays: jax.Array) -> tuple[jax.Array, ...]:
        inputs = as_inputs(region, arrays)
        with checks.gathering(guards := checks.Checks(ok)):
            results = lower_region(region, inputs, lambda *_: after_each_op(), scope_of, stored)
        ok, outputs = guards.ok, map(jnp.asarray, results)
        return ok, *outputs, *(inputs[number].final(ok) for number in written)

    placed: dict[str, Any] = {"in_shardings": sharding, "out_shardings": sharding}
    donated = [1 + number for number in written]
    jitted = jax.jit(
        program, donate_argnums=donated, keep_unused=True, **placed if sharding else {}
    )
    return jitted.trace(jax.ShapeDtypeStruct((), bool), *map(abstract, region.inputs))
