"""A loop that Python had unrolled, as `passes/loops` has put it together again."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from eager_hooks.base import tuning
from tfr_expand.lowering import checks, constant_ops
from tfr_expand.lowering.structured import Lower, structured
from tfr_expand.lowering.values import abstract
from tfr_expand.passes.loops import rerolling

Arrays = dict[int, Array]  # by the number of a value of the body


class _State(NamedTuple):
    ok: Array
    carried: Arrays
    sums: Arrays
    stacks: Arrays


@structured(rerolling.OP, checks=True)
def rerolled(lower: Lower, *operands: Any, loop: rerolling.Loop, **attrs: Any) -> list[Array]:
    invariants = dict(enumerate(map(_opaque, operands)))

    def turn(state: _State, rows: Any) -> tuple[_State, None]:
        read, written = rows
        scanned = {number: _read(operands[number], row) for number, row in read.items()}
        with checks.gathering(guards := checks.Checks(state.ok)):
            values = lower(loop.body, list((invariants | state.carried | scanned).values()))
        carried = {number: values[following] for number, following in loop.carried.items()}
        sums = {number: total + values[number] for number, total in state.sums.items()}
        stacks = {n: _write(stack, written[n], values[n]) for n, stack in state.stacks.items()}
        return _State(guards.ok, carried, sums, stacks), None

    types = {n: abstract(type_) for n, type_ in enumerate(loop.body.types()) if type_}
    first = _State(
        checks.so_far(),
        {number: operands[number] for number in loop.carried},
        # A positive zero would change the sign of a sum of negative ones.
        {n: jnp.full(types[n].shape, -0.0, types[n].dtype) for n in loop.summed},
        {
            n: lax.empty((rows[-1] + 1, *types[n].shape), types[n].dtype)
            for n, rows in loop.stacked.items()
        },
    )
    rows = [{n: np.array(each[n], np.int32) for n in each} for each in (loop.rows, loop.stacked)]
    unroll = max(tuning.TURN_OPS // len(loop.body.nodes), 1)
    last, _ = lax.scan(turn, first, rows, loop.turns, unroll=unroll)
    checks.require(last.ok)
    return [*(last.sums[n] for n in loop.summed), *(last.stacks[n] for n in loop.stacked)]


def _read(stack: Array, row: Array) -> Array:
    return lax.dynamic_index_in_dim(stack, row, keepdims=False, allow_negative_indices=False)


def _write(stack: Array, row: Array, value: Array) -> Array:
    return lax.dynamic_update_index_in_dim(stack, value, row, 0, allow_negative_indices=False)


def _opaque(operand: Any) -> Any:
    """XLA would fold what comes of constants into the body, where `underflow` cannot follow."""
    is_small = isinstance(operand, Array) and operand.size <= constant_ops.MAX_SIZE
    return lax.optimization_barrier(operand) if is_small else operand
