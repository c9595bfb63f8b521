"""Ops that move elements about and never look at them."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tfr_expand.lowering.primitives import primitive
from tfr_expand.lowering.values import Value


@primitive("Identity")
def identity(operand: Value) -> Value:
    return operand


@primitive("Reshape")
def reshape(tensor: Array, shape: np.ndarray) -> Array:
    sizes = shape.ravel().tolist()
    if -1 in sizes:
        # A zero among the sizes would leave -1 open, so the kernel then skips zeros on both sides.
        lengths = [length for length in tensor.shape if length or 0 not in sizes]
        sizes[sizes.index(-1)] = math.prod(lengths) // math.prod(n for n in sizes if n > 0)
    return lax.reshape(tensor, sizes)


@primitive("Transpose")
def transpose(x: Array, perm: np.ndarray) -> Array:
    return lax.transpose(x, [axis % x.ndim for axis in perm.tolist()])


@primitive("BroadcastTo")
def broadcast_to(tensor: Array, shape: np.ndarray) -> Array:
    return jnp.broadcast_to(tensor, shape.ravel().tolist())


@primitive("ConcatV2")
def concat(values: list[Array], axis: np.ndarray) -> Array:
    return lax.concatenate(values, axis.item() % values[0].ndim)


@primitive("PadV2")
def pad(tensor: Array, paddings: np.ndarray, constant_values: Array) -> Array:
    if not paddings.any():
        return tensor
    return lax.pad(tensor, constant_values, [(low, high, 0) for low, high in paddings.tolist()])


@primitive("ReverseV2")
def reverse(tensor: Array, axis: np.ndarray) -> Array:
    # The kernel returns a scalar or an empty tensor before it looks at the axes.
    if tensor.size <= 1 or not axis.size:
        return tensor
    return lax.rev(tensor, [index % tensor.ndim for index in axis.tolist()])
