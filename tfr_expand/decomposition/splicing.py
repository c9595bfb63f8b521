"""Wires the nodes of a traced body into the place of the node that it was traced for."""

import copy
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfr_expand.composites.nodes import (
    INPUT_SHAPES,
    OUTPUT_SHAPES,
    data_inputs,
    producer,
    shapes_attr,
)
from tfr_expand.decomposition.bodies import TracedBody
from tfr_expand.decomposition.node_lists import NodeList

# These speak of the node itself, or of Python functions that another process would lack.
_NOT_INHERITED = frozenset(
    {INPUT_SHAPES, OUTPUT_SHAPES, "_gradient_op_type", "_read_only_resource_inputs"}
)


def splice(nodes: NodeList, node: Any, body: TracedBody) -> tuple[list[Any], dict[str, str]]:
    """The nodes that replace `node`, and the new name of each of its outputs.

    The last of them has the node's own name, so that fetches, signatures and control edges hold.
    """
    prefix, given = nodes.unique_prefix(node.name), data_inputs(node)
    names = {tensor.name: name for tensor, name in zip(body.inputs, given, strict=True)}
    inputs = {tensor.op.name for tensor in body.inputs}
    added = [copy.deepcopy(each) for each in body.graph_def.node if each.name not in inputs]
    for each in added:
        own, each.name = each.name, prefix + each.name
        names.update((f"{own}:{n}", name) for n, (name, _) in enumerate(nodes.outputs(each)))

    waits = [name for name in node.input if name.startswith("^")]
    if given and not nodes.is_function and nodes.has_frames:
        # In a loop of TensorFlow 1, only an edge puts a constant in the loop's frame.
        waits.append(f"^{producer(given[0])}")
    for each in added:
        sources = list(map(producer, each.input))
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


def _joining(name: str, outputs: Sequence[tf.Tensor]) -> Any:
    """A node that passes the outputs on."""
    if not outputs:
        return tf.compat.v1.NodeDef(name=name, op="NoOp")
    dtypes = [tensor.dtype.as_datatype_enum for tensor in outputs]
    if len(dtypes) == 1:
        op, types = "Identity", tf.compat.v1.AttrValue(type=dtypes[0])
    else:
        op, types = "IdentityN", tf.compat.v1.AttrValue(list={"type": dtypes})
    attrs = {"T": types, OUTPUT_SHAPES: shapes_attr(outputs)}
    return tf.compat.v1.NodeDef(name=name, op=op, attr=attrs)


def _keep_effects(function: Any, name: str) -> None:
    """A function runs only the nodes that its results need, and those that it lists."""
    function.signature.is_stateful = True
    if name not in function.control_ret.values():
        function.signature.control_output.append(name)
        function.control_ret[name] = name
