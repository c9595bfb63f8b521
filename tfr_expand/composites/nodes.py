"""Helpers on the nodes and tensors of graphs, for keeping, decomposing and expanding composites."""

from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

#: The attribute in which a composite node keeps the shapes that its inputs were traced with.
INPUT_SHAPES = "_tfr_input_shapes"
OUTPUT_SHAPES = "_output_shapes"

_MAX_SHAPE_SIZE = 64


def all_nodes(graph_def: Any) -> Iterator[Any]:
    yield from graph_def.node
    for function in graph_def.library.function:
        yield from function.node_def


def data_inputs(node: Any) -> list[str]:
    """The tensors that a node takes, without its control edges."""
    return [name for name in node.input if not name.startswith("^")]


def producer(edge: str) -> str:
    """The node, or the function's argument, that a tensor or a control edge comes from."""
    return edge.removeprefix("^").partition(":")[0]


def has_live_captures(graph: Any) -> bool:
    """Whether a traced body took from around it what cannot become a constant."""
    return any(x.dtype == tf.resource or tf.is_symbolic_tensor(x) for x in graph.external_captures)


def shapes_attr(tensors: Sequence[tf.Tensor]) -> Any:
    return tf.compat.v1.AttrValue(list={"shape": [x.shape.as_proto() for x in tensors]})


def small_value(tensor: tf.Tensor) -> Any:
    """The value of a tensor that could be a shape or an axis, if the graph knows it."""
    count = tensor.shape.num_elements()
    is_small = tensor.dtype.is_integer and count is not None and count <= _MAX_SHAPE_SIZE
    return tf.get_static_value(tensor) if is_small else None


def stand_in(like: Any, value: Any = None) -> tf.Tensor:
    """A tensor in the default graph with the dtype and shape of another, and perhaps its value."""
    if value is not None:
        return tf.constant(value, like.dtype.base_dtype)
    return tf.raw_ops.Placeholder(dtype=like.dtype.base_dtype, shape=like.shape)
