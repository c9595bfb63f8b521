"""The ops that speak of several devices. The mesh is the one that JAX has while it lowers them."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import tensorflow as tf
from jax import Array
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir
from jax.sharding import NamedSharding, PartitionSpec

from eager_hooks.backend import Kernel
from eager_hooks.ops import kernels
from eager_hooks.region import Attrs
from tfr_expand.lowering import layouts
from tfr_expand.lowering.primitives import primitive

# For each `reduce_op`: the method of an array, and the op of StableHLO.
_REDUCTIONS = {
    "Add": ("sum", stablehlo.add),
    "Mean": ("sum", stablehlo.add),
    "Min": ("min", stablehlo.minimum),
    "Max": ("max", stablehlo.maximum),
    "Mul": ("prod", stablehlo.multiply),
}
_DEVICE_TO_DEVICE = 1


@primitive("XlaSharding")
def constrain(x: Array, *, sharding: str | bytes, unspecified_dims: tuple[int, ...]) -> Array:
    mesh = jax.sharding.get_abstract_mesh()
    if mesh.empty:
        return x
    layout = layouts.decode(tf.compat.as_bytes(sharding), x.ndim, mesh)
    if layout is None:
        return x
    parts = enumerate(layouts.sharding(layout, x.shape, mesh).spec)
    spec = [PartitionSpec.UNCONSTRAINED if d in unspecified_dims else part for d, part in parts]
    return jax.lax.with_sharding_constraint(x, NamedSharding(mesh, PartitionSpec(*spec)))


@primitive("XlaAllReduce")
def all_reduce(x: Array, group_assignment: np.ndarray, *, reduce_op: str, mode: str) -> Array:
    """Each participant has a block of rows, and gets the reduction of its group's blocks.

    A region is one replica, whose partitions take part, so `mode` makes no difference.
    """
    mesh, groups = jax.sharding.get_abstract_mesh(), group_assignment
    if groups.size != (1 if mesh.empty else mesh.size):
        return _average(_reduce_blocks(x, groups, reduce_op), groups, reduce_op)

    def collective(block: Array) -> Array:
        hashable = tuple(map(tuple, groups.tolist()))
        return _all_reduce.bind(block, groups=hashable, reduce_op=reduce_op)

    if groups.size > 1:
        rows = PartitionSpec(mesh.axis_names)
        collective = jax.shard_map(collective, in_specs=rows, out_specs=rows, check_vma=False)
    return _average(collective(x), groups, reduce_op)


def kernel_for(name: str, attrs: Attrs) -> Kernel | None:
    """What stands in for the eager kernel of `XlaAllReduce`, which TensorFlow does not have."""
    if name != "XlaAllReduce":
        return None
    return functools.partial(_all_reduce_kernel, reduce_op=dict(attrs)["reduce_op"])


def _all_reduce_kernel(tensors: Sequence[tf.Tensor], *, reduce_op: str) -> list[tf.Tensor]:
    x, groups = (np.asarray(tensor._numpy()) for tensor in tensors)
    if x.dtype.name not in ("float16", "bfloat16", "float32", "int32", "uint32"):
        problem = f"takes half, bfloat16, float32, int32 or uint32, not {x.dtype}"
    elif reduce_op not in _REDUCTIONS:
        problem = f"takes a reduce_op among {', '.join(_REDUCTIONS)}, not {reduce_op!r}"
    elif groups.ndim != 2 or sorted(groups.flat) != list(range(groups.size or 1)):
        problem = f"needs a matrix that has each participant from 0 once, not {groups.tolist()}"
    elif groups.size > 1 and (x.ndim == 0 or len(x) % groups.size):
        problem = f"cannot divide the rows of shape {x.shape} among {groups.size} participants"
    else:
        result = _average(_reduce_blocks(x, groups, reduce_op), groups, reduce_op)
        return [kernels.constant(np.asarray(result))]
    raise tf.errors.InvalidArgumentError(None, None, f"XlaAllReduce {problem}.")


def _reduce_blocks(x: Any, groups: np.ndarray, reduce_op: str) -> Any:
    """The same result with no collective, from NumPy's array or JAX's."""
    grouped = x.reshape(groups.size, x.size // groups.size)[groups]
    reduced = getattr(grouped, _REDUCTIONS[reduce_op][0])(axis=1).astype(x.dtype)
    return reduced[np.argsort(groups, axis=None) // groups.shape[1]].reshape(x.shape)


def _average(total: Any, groups: np.ndarray, reduce_op: str) -> Any:
    if reduce_op != "Mean":
        return total
    count = total.dtype.type(groups.shape[1])
    if not jnp.issubdtype(total.dtype, jnp.integer):
        return total / count
    return total // count + ((total < 0) & (total % count != 0))  # XLA rounds towards zero


def _lower_all_reduce(context: Any, x: Any, *, groups: Any, reduce_op: str) -> Any:
    """`jax.lax` has no all-reduce that multiplies, and none outside a mesh."""
    members: Any = np.array(groups, np.int64)
    across: dict[str, Any] = {}
    if members.size > 1:
        channel = stablehlo.ChannelHandle.get(1, _DEVICE_TO_DEVICE)
        across = {"channel_handle": channel, "use_global_device_ids": ir.BoolAttr.get(True)}
    op = stablehlo.AllReduceOp([x.type], [x], ir.DenseIntElementsAttr.get(members), **across)
    scalar = ir.RankedTensorType.get([], x.type.element_type)
    body = op.regions[0].blocks.append(scalar, scalar)
    with ir.InsertionPoint(body):
        stablehlo.return_([_REDUCTIONS[reduce_op][1](*body.arguments)])
    return op.results


_all_reduce = Primitive("xla_all_reduce")
_all_reduce.def_abstract_eval(lambda x, **attributes: x)
mlir.register_lowering(_all_reduce, _lower_all_reduce)
