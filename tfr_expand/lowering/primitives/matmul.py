"""Matrix products. Transposes become dimension numbers, so that no operand is copied."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from tfr_expand.lowering.primitives import primitive


@primitive("MatMul")
def matmul(a: Array, b: Array, *, transpose_a: bool, transpose_b: bool) -> Array:
    contracted = (0 if transpose_a else 1,), (1 if transpose_b else 0,)
    return lax.dot_general(a, b, (contracted, ((), ())))


@primitive("Einsum")
def einsum(inputs: list[Array], *, equation: str) -> Array:
    operands, output = equation.split("->")
    labels = list(output.replace("...", "."))
    distinct = list(dict.fromkeys(labels))
    plain = f"{operands}->{''.join(distinct).replace('.', '...')}"
    result = jnp.einsum(plain, *inputs, preferred_element_type=inputs[0].dtype, _dot_general=_dot)
    return result if labels == distinct else _on_diagonals(result, distinct, labels)


def _dot(a: Array, b: Array, numbers: Any, *args: Any, **kwargs: Any) -> Array:
    """`lax.dot_general` on one free and one contracted axis a side.

    XLA brings any other product into that form by transposing both operands. Without its algebraic
    simplifier, even a transpose that moves no axis stays, as a copy of the weights.
    """
    (a_contracted, b_contracted), (a_batch, b_batch) = numbers
    left, left_axis, rows = _as_matrices(a, a_batch, a_contracted)
    right, right_axis, columns = _as_matrices(b, b_batch, b_contracted)
    batch = tuple(range(len(a_batch)))
    flat_numbers = ((left_axis,), (right_axis,)), (batch, batch)
    product = lax.dot_general(left, right, flat_numbers, *args, **kwargs)
    return product.reshape((*left.shape[:-2], *rows, *columns))


def _as_matrices(
    x: Array, batch: Sequence[int], contracted: Sequence[int]
) -> tuple[Array, int, list[int]]:
    """A batch of matrices, its contracted axis, and the lengths of the axes that were free."""
    free = [axis for axis in range(x.ndim) if axis not in (*batch, *contracted)]
    is_last = x.ndim - 1 in contracted
    first, second = (free, contracted) if is_last else (contracted, free)
    groups = *([axis] for axis in batch), first, second
    shape = [math.prod(x.shape[axis] for axis in group) for group in groups]
    matrices = lax.transpose(x, (*batch, *first, *second)).reshape(shape)
    return matrices, len(batch) + is_last, [x.shape[axis] for axis in free]


def _on_diagonals(x: Array, distinct: list[str], labels: list[str]) -> Array:
    """Spreads `x` over the labels that an output repeats, as "i->ii" does. "." is the ellipsis."""
    batch = [f".{axis}" for axis in range(x.ndim - len(distinct) + 1)]
    source, target = (
        [name for label in names for name in (batch if label == "." else [label])]
        for names in (distinct, labels)
    )
    shape = [x.shape[source.index(name)] for name in target]
    result = lax.broadcast_in_dim(x, shape, [target.index(name) for name in source])
    for axis, name in enumerate(target):
        if (first := target.index(name)) != axis:
            row, column = (lax.broadcasted_iota(jnp.int32, shape, n) for n in (first, axis))
            result = jnp.where(row == column, result, 0)
    return result
