"""Traces the body of one node, and puts its nodes in that node's place."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from eager_hooks import tf_private
from eager_hooks.tf_private import graph_of_function
from tfr_expand.composites import attributes
from tfr_expand.composites.definitions import Call, Definition
from tfr_expand.composites.nodes import (
    INPUT_SHAPES,
    OUTPUT_SHAPES,
    all_nodes,
    shapes_attr,
    small_value,
    stand_in,
)
from tfr_expand.decomposition.node_lists import NodeList, data_inputs

# These speak of the node itself, or of Python functions that another process would lack.
_NOT_INHERITED = frozenset(
    {INPUT_SHAPES, OUTPUT_SHAPES, "_gradient_op_type", "_read_only_resource_inputs"}
)


class Body(NamedTuple):
    graph: Any
    graph_def: Any
    inputs: list[tf.Tensor]
    outputs: list[tf.Tensor]

    @property
    def ops(self) -> set[str]:
        inputs = {tensor.op.name for tensor in self.inputs}
        return {node.op for node in all_nodes(self.graph_def) if node.name not in inputs}


def trace(definition: Definition, node: Any, like: Sequence[tf.Tensor]) -> Body:
    call = _call_of(definition, node)
    expected = len(definition.schema.names(dict(call.attrs)))
    if len(like) != expected:
        raise ValueError(f"it was expected to have {expected} inputs, but has {len(like)}")
    values = [
        tf.get_static_value(tensor) if position in call.static else small_value(tensor)
        for position, tensor in enumerate(like)
    ]
    inputs: list[tf.Tensor] = []
    outputs: list[tf.Tensor] = []

    def body() -> None:
        inputs[:] = map(stand_in, like, values)
        for tensor, source in zip(inputs, like, strict=True):
            if source.dtype == tf.resource and (data := source._handle_data):
                tf_private.set_handle_data(tensor, data)
        outputs[:] = tf.nest.flatten(call.outputs(inputs))

    # This, unlike a bare graph, orders the body's effects by control edges.
    graph = graph_of_function("body", body, (), {})
    graph_def = graph.as_graph_def(add_shapes=True)
    _bake_captures(graph, graph_def)
    suffix = hashlib.sha256(graph_def.library.SerializeToString(deterministic=True)).hexdigest()
    rename_functions(graph_def, f"_{suffix[:8]}")
    for each in all_nodes(graph_def):
        each.attr.pop("_gradient_op_type", None)
    return Body(graph, graph_def, inputs, outputs)


def _call_of(definition: Definition, node: Any) -> Call:
    attrs = dict(definition.defaults)
    for name, attr in definition.attr_defs.items():
        if name in node.attr:
            attrs[name] = attributes.from_proto(attr, node.attr[name])
            attributes.check(definition.name, attr, attrs[name])
        elif name not in attrs:
            raise ValueError(f"it lacks the attribute {name!r}")
    for name in node.attr:
        if name not in attrs and not name.startswith("_"):
            raise ValueError(f"it has the attribute {name!r}, which its definition lacks")
    return Call.of(definition, attrs)


def _bake_captures(graph: Any, graph_def: Any) -> None:
    """A tensor that the body has taken from around it becomes a constant."""
    nodes = {node.name: node for node in graph_def.node}
    for outer, inner in graph.captures:
        if outer.dtype == tf.resource or tf.is_symbolic_tensor(outer):
            raise ValueError("its body uses a variable or a tensor that is not among its inputs")
        node = nodes[inner.op.name]
        node.op = "Const"
        node.attr.pop("shape", None)
        node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(outer.numpy(), outer.dtype))


def rename_functions(graph_def: Any, suffix: str) -> None:
    """Names are numbered by process, so those of two graphs may clash."""
    names = {function.signature.name for function in graph_def.library.function}
    for function in graph_def.library.function:
        function.signature.name += suffix
    for node in all_nodes(graph_def):
        if node.op in names:
            node.op += suffix
        for reference in function_references(node):
            if reference.name in names:
                reference.name += suffix


def function_references(node: Any) -> Iterable[Any]:
    for attr in node.attr.values():
        yield from [attr.func] if attr.HasField("func") else attr.list.func


def splice(nodes: NodeList, node: Any, body: Body) -> tuple[list[Any], dict[str, str]]:
    """The nodes that replace `node`, and the new name of each of its outputs.

    The last of them has the node's own name, so that fetches, signatures and control edges hold.
    """
    prefix, given = nodes.unique_prefix(node.name), data_inputs(node)
    names = {tensor.name: name for tensor, name in zip(body.inputs, given, strict=True)}
    inputs = {tensor.op.name for tensor in body.inputs}
    added = [_copy(each) for each in body.graph_def.node if each.name not in inputs]
    for each in added:
        own, each.name = each.name, prefix + each.name
        names.update((f"{own}:{n}", name) for n, (name, _) in enumerate(nodes.outputs(each)))

    waits = [name for name in node.input if name.startswith("^")]
    if given and not nodes.is_function and nodes.has_frames:
        # In a loop of TensorFlow 1, only an edge puts a constant in the loop's frame.
        waits.append(f"^{given[0].partition(':')[0]}")
    for each in added:
        sources = [name.lstrip("^").partition(":")[0] for name in each.input]
        edges = [names[name if ":" in name else f"{name}:0"] for name in data_inputs(each)]
        edges += [f"^{prefix}{x[1:]}" for x in each.input if x[0] == "^" and x[1:] not in inputs]
        each.input[:] = [*edges, *(waits if inputs.issuperset(sources) else ())]
        each.attr.pop("_class", None)

    last = _joining(node.name, body.outputs)
    effects = sorted(f"^{prefix}{op.name}" for op in body.graph.control_outputs)
    last.input[:] = [*(names[tensor.name] for tensor in body.outputs), *waits, *effects]
    for each in (*added, last):
        each.device = each.device or node.device
        for name, value in node.attr.items():
            if name.startswith("_") and name not in _NOT_INHERITED and name not in each.attr:
                each.attr[name].CopyFrom(value)
    if nodes.is_function and effects:
        _keep_effects(nodes.proto, node.name)
    pairs = zip(nodes.outputs(node), nodes.outputs(last), strict=True)
    return [*added, last], {old: new for (old, _), (new, _) in pairs}


def _copy(node: Any) -> Any:
    copy = tf.compat.v1.NodeDef()
    copy.CopyFrom(node)
    return copy


def _joining(name: str, outputs: Sequence[tf.Tensor]) -> Any:
    dtypes = [tensor.dtype.as_datatype_enum for tensor in outputs]
    if not outputs:
        return tf.compat.v1.NodeDef(name=name, op="NoOp")
    op, dtype = (
        ("IdentityN", {"list": {"type": dtypes}})
        if dtypes[1:]
        else ("Identity", {"type": dtypes[0]})
    )
    attrs: Mapping[str, Any] = {
        "T": tf.compat.v1.AttrValue(**dtype),
        OUTPUT_SHAPES: shapes_attr(outputs),
    }
    return tf.compat.v1.NodeDef(name=name, op=op, attr=attrs)


def _keep_effects(function: Any, name: str) -> None:
    """A function runs only the nodes that its results need, and those that it lists."""
    function.signature.is_stateful = True
    if name not in function.control_ret.values():
        function.signature.control_output.append(name)
        function.control_ret[name] = name
