"""`shard`, which lays a tensor or a variable out over the mesh."""

import functools
from typing import Any

import tensorflow as tf
from absl import logging
from jax.sharding import PartitionSpec

from eager_hooks import api as hooks
from eager_hooks.base import tf_private
from eager_hooks.base.atomic import once
from eager_hooks.base.patching import divert
from eager_hooks.ir.region import Layout
from tfr_expand import options
from tfr_expand.lowering import layouts


def shard(x: Any, spec: Any) -> Any:
    """Lays `x` out over the option `mesh`. Its value, and its gradient, stay as they are.

    `spec` is a `PartitionSpec`, or a tuple like one: for each leading dimension the axis or axes
    of the mesh to split it over, or None. A tensor gives a new tensor. A variable keeps the layout
    from now on, and is returned. In a tuple, list or dict, each of them is laid out.
    """
    trie: Any = hooks.current_trie()
    mesh = trie and trie.backend.options.mesh
    if trie and mesh is None:
        logging.log_first_n(
            logging.WARNING, "tfr_expand: shard() has no effect without the option 'mesh'.", 1
        )
    return tf.nest.map_structure(lambda leaf: _shard(leaf, spec, mesh), x)


def _shard(x: Any, spec: Any, mesh: Any) -> Any:
    variable = x if isinstance(x, tf.Variable) else getattr(x, "value", None)  # Keras wraps one
    if isinstance(variable, tf.Variable):
        _shard_variable(variable, _layout(spec, variable.shape, mesh))
        return x
    tensor = tf.convert_to_tensor(x)
    if not tf.executing_eagerly():
        return tensor
    layout = _layout(spec, tensor.shape, mesh)
    if mesh is None or not (tensor.dtype.is_numeric or tensor.dtype.is_bool):
        return tensor
    _mend_gradient()
    return tf_private.xla_sharding(tensor, sharding=_encoded(layout, mesh))


def _shard_variable(variable: tf.Variable, layout: Layout) -> None:
    """Takes effect under any mesh with those axes, so it may come before the block."""
    if not tf.executing_eagerly() or options.switch_from_environment("TFR_EXPAND") is False:
        return
    hooks.install()
    if not hooks.lay_out(variable, layout):
        raise ValueError(
            f"shard() cannot lay out {variable.name!r}, since no region can hold it: it is not a "
            "plain tf.Variable on the default device, or a dataset has captured it."
        )


def _layout(spec: Any, shape: tf.TensorShape, mesh: Any) -> Layout:
    parts = [spec] if isinstance(spec, str) else spec
    if not isinstance(parts, PartitionSpec | tuple | list):
        raise TypeError(f"shard() takes a PartitionSpec, or a tuple like one, not {spec!r}.")
    if not shape.is_fully_defined():
        raise ValueError(f"shard() needs a fixed shape, but the variable's is {shape}.")
    if len(parts) > shape.rank:
        raise ValueError(f"shard() was given {spec!r}, which has more dimensions than {shape}.")
    layout = [
        () if part is None else tuple(part) if isinstance(part, tuple | list) else (part,)
        for part in parts
    ]
    used = [axis for axes in layout for axis in axes]
    for axis in used:
        if not isinstance(axis, str) or (mesh is not None and axis not in mesh.axis_names):
            known = "" if mesh is None else f" Its axes are {mesh.axis_names}."
            raise ValueError(f"shard() was given {axis!r}, which is no axis of the mesh.{known}")
        if used.count(axis) > 1:
            raise ValueError(f"shard() was given {spec!r}, which uses the axis {axis!r} twice.")
    return (*layout, *[()] * (shape.rank - len(layout)))


_encoded = functools.lru_cache(maxsize=256)(layouts.encode)


@once
def _mend_gradient() -> None:
    """TensorFlow's gradient of `XlaSharding` marks a node of the graph, so it fails in eager."""

    def mended(stock: Any) -> Any:
        def gradient(op: Any, grad: Any) -> Any:
            if not tf.executing_eagerly():
                return stock(op, grad)
            attrs = {name: op.get_attr(name) for name in ("sharding", "unspecified_dims")}
            return [tf_private.xla_sharding(tf.convert_to_tensor(grad), **attrs)]

        return lambda args, kwargs: gradient(*args, **kwargs)

    divert(tf_private.find_gradient("XlaSharding"), mended)
