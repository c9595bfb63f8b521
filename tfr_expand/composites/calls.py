"""Runs a call of a user's composite: as one op of a region, as one node of a graph, or inline."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from eager_hooks import tf_private
from eager_hooks.recorder import threads
from eager_hooks.tf_private import FuncGraph
from tfr_expand.composites import arguments, attributes, gradients, registration
from tfr_expand.composites.definitions import Call, Definition, derived, running
from tfr_expand.composites.gradients import OpView, Pullback, is_differentiable
from tfr_expand.composites.nodes import (
    INPUT_SHAPES,
    OUTPUT_SHAPES,
    all_nodes,
    shapes_attr,
    small_value,
    stand_in,
)
from tfr_expand.composites.registry import definitions


class _Keeping(threading.local):
    depth = 0


_keeping = _Keeping()


@contextlib.contextmanager
def keep_composites() -> Iterator[None]:
    """A graph that the thread traces inside keeps each new op as one node.

    Such a graph runs under expansion, or once it is decomposed. Stock TensorFlow cannot run it.
    """
    _keeping.depth += 1
    try:
        yield
    finally:
        _keeping.depth -= 1


@functools.lru_cache(maxsize=1024)
def function_of(definition: Definition) -> Callable[..., Any]:
    """`ops.<Name>`. It finds the op by name, so one that was imported follows a new definition."""

    @tf.autograph.experimental.do_not_convert
    def op(*args: Any, **kwargs: Any) -> Any:
        return _call_by_name(definition.name, args, kwargs)

    op.__name__ = op.__qualname__ = definition.name
    op.__doc__, op.__signature__ = definition.body.__doc__, arguments.signature(definition)
    return op


def _call_by_name(op: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """What `ops.<op>(*args, **kwargs)` gives: one output, a tuple of several, or None."""
    definition = definitions[op]
    call, tensors = arguments.bind(definition, args, kwargs)
    is_argument = "name" in definition.attr_defs or "name" in definition.schema.input_names
    label = None if is_argument else kwargs.get("name")
    if tf.executing_eagerly():
        outputs = as_one_op(call, tensors)
        outputs = _inline(call, tensors) if outputs is None else outputs
    elif _keeping.depth and not running.names:
        outputs = _as_node(call, tensors, label)
    else:
        with tf.name_scope(label or op.replace(">", "_")):
            outputs = _inline(call, tensors)
    return definition.pack(outputs)


def as_one_op(call: Call | Pullback, tensors: Sequence[tf.Tensor]) -> list[Any] | None:
    """The outputs of the call as an op of the thread's region, or None if it cannot be one."""
    recorder = threads.recorder
    if not recorder.catches():
        return None
    from tfr_expand.expansion import whole_ops  # plain eager needs no JAX

    return whole_ops.add(recorder, call, tensors, _gradient_of_whole_op)


def _inline(call: Call, tensors: Sequence[tf.Tensor]) -> list[Any]:
    outputs, function = call.outputs(tensors), gradients.registered(call)
    view = OpView(call, list(tensors), tf.nest.flatten(outputs))
    if function is None or not view.outputs:
        return outputs

    def backward(*upstream: Any, variables: Sequence[Any] | None = None) -> Any:
        found = view.gradients(function, upstream)
        return (found, [None] * len(variables)) if variables else found

    # A forward accumulator keeps the first tangent that it learns of a tensor, so the results must
    # be new to it. A graph, and so a SavedModel, knows only what `custom_gradient` puts in it.
    with tf_private.stop_recording():
        if tf.executing_eagerly():
            results = tf.identity_n(view.outputs)
        else:
            results = tf.custom_gradient(lambda *_: (view.outputs, backward))(*tensors)
    tf_private.record_operation(call.name, results, view.inputs, backward)
    view.outputs = results  # a second gradient that goes through them must meet `function` again
    return tf.nest.pack_sequence_as(outputs, results)


def _as_node(call: Call, tensors: Sequence[tf.Tensor], label: str | None) -> list[Any]:
    definition, attrs = call.definition, dict(call.attrs)
    expected, _ = _rehearse(call, tensors)
    for arg, output in zip(definition.schema.outputs, expected, strict=True):
        attrs.update(derived(arg, tf.nest.flatten(output)))
    protos = {
        name: attributes.to_proto(call.name, definition.attr_defs[name], value)
        for name, value in attrs.items()
    }
    protos[INPUT_SHAPES] = shapes_attr(tensors)
    protos[OUTPUT_SHAPES] = shapes_attr(tf.nest.flatten(expected))
    registration.register(definition.schema.op_def)
    node = tf.compat.v1.get_default_graph().create_op(call.name, tensors, attrs=protos, name=label)
    for output, like in zip(node.outputs, tf.nest.flatten(expected), strict=True):
        output.set_shape(like.shape)
    complete = Call.of(definition, attrs)
    tf_private.record_in_scope(call.name, list(node.inputs), _flat(complete), node.outputs)
    return tf.nest.pack_sequence_as(expected, node.outputs)


def _flat(call: Call) -> tuple[Any, ...]:
    """Attributes as a tape keeps them: name, value, name, value."""
    return tuple(item for pair in call.attrs for item in pair)


def _rehearse(call: Call, tensors: Sequence[tf.Tensor]) -> tuple[list[Any], tf.Graph]:
    """The body's outputs in a graph of its own, for their types and shapes."""
    values = list(map(small_value, tensors))
    graph = FuncGraph("rehearsal")
    with graph.as_default():
        outputs = call.outputs(list(map(stand_in, tensors, values)))
    if any(x.dtype == tf.resource or tf.is_symbolic_tensor(x) for x in graph.external_captures):
        raise ValueError(
            f"{call.name} cannot be kept as a node, since its body uses a variable or a tensor "
            "that is not among its inputs. Pass that as an input."
        )
    return outputs, graph


def gradient_of_node(op: Any, *upstream: Any) -> list[Any]:
    """What TensorFlow calls for a composite node, from a graph or from a tape."""
    definition = definitions[op.type]
    if isinstance(op, tf.Operation):
        protos = op.node_def.attr
        attrs = {n: attributes.from_proto(a, protos[n]) for n, a in definition.attr_defs.items()}
    else:
        attrs = dict(zip(op.attrs[::2], op.attrs[1::2], strict=True))
    call = Call.of(definition, attrs)
    if not gradients.registered(call) and _draws_random_numbers(_rehearse(call, op.inputs)[1]):
        raise LookupError(
            f"{call.name} draws random numbers, so a node of it has no automatic gradient. "
            "Register one, or trace it outside keep_composites()."
        )
    return _gradient(call, op, list(op.outputs), upstream)


def _draws_random_numbers(graph: tf.Graph) -> bool:
    return any("seed2" in node.attr for node in all_nodes(graph.as_graph_def()))


def _gradient_of_whole_op(op: Any, *upstream: Any) -> list[Any]:
    traced = op.attrs[-1]
    return _gradient(traced.call, op, traced.spread(op.outputs), traced.spread(upstream))


# It is all ops unless it meets a user's function, so a backward pass through it is remembered.
_gradient_of_whole_op.rules_itself_out = True  # type: ignore[attr-defined]


def _gradient(
    call: Call | Pullback, op: Any, outputs: list[Any], upstream: Sequence[Any]
) -> list[Any]:
    inputs, skipped = list(op.inputs), getattr(op, "skip_input_indices", None) or ()
    if isinstance(call, Call) and (function := gradients.registered(call)):
        if recording := threads.recorder.recording:
            recording.rule_out()
        return OpView(call, inputs, outputs, skipped).gradients(function, upstream)
    wanted = [n for n, x in enumerate(inputs) if is_differentiable(x) and n not in skipped]
    given = [n for n, y in enumerate(outputs) if is_differentiable(y) and upstream[n] is not None]
    found: dict[int, Any] = {}
    if wanted and given:
        pullback = Pullback(call, tuple(wanted), tuple(given))
        tensors = [*inputs, *(tf.convert_to_tensor(upstream[n]) for n in given)]
        found.update(
            zip(wanted, as_one_op(pullback, tensors) or pullback.run(tensors), strict=True)
        )
    return [found.get(n) for n in range(len(inputs))]
