"""Makes a call of a user's composite one op of the region, where its body can be lowered whole.

The op is named `tfr.<Op>` and carries its body, traced for its operands. So it needs no place in
TensorFlow's registry, and what was compiled for an earlier definition can never be taken for it.
Any other call runs its body inline, where the hooks catch the ops one by one.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf
from absl import logging

from eager_hooks import api as hooks
from eager_hooks.base import tf_private
from eager_hooks.base.atomic import once
from eager_hooks.ir import folding, kernels, schemas
from eager_hooks.ir.region import Attrs, Function, Literal, Op, Region
from eager_hooks.ir.specs import Kinds
from tfr_expand.composites import gradients, registry, specs
from tfr_expand.composites.definitions import Call
from tfr_expand.composites.gradients import OpView, Pullback
from tfr_expand.composites.nesting import aside, running
from tfr_expand.composites.nodes import all_nodes
from tfr_expand.passes import constants, support
from tfr_expand.passes.graphs import graph_to_region

# Tracing costs far more than one run of a body. Past this many sets of shapes, an op is traced
# only for those that come up again.
_TRACES_AT_FIRST_SIGHT = 16


@dataclass(frozen=True, eq=False)
class Traced:
    """The attribute that says which call an op stands for."""

    call: Call | Pullback
    #: The outputs as the body arranges them, with True for each tensor.
    structure: list[Any]

    def __repr__(self) -> str:
        return self.call.name

    @property
    def shown(self) -> dict[str, Any]:
        """The attributes that `stablehlo.composite` shows."""
        if not isinstance(self.call, Call):
            return {}
        return {k: v for k, v in self.call.attrs if k in self.call.definition.parameters}

    @property
    def replaced(self) -> Op | None:
        """TensorFlow's own op, if a user's body stands in for it."""
        call = self.call
        if isinstance(call, Call) and call.definition.overrides:
            return Op(call.name, call.attrs, (None,) * len(tf.nest.flatten(self.structure)))
        return None

    def spread(self, results: Sequence[Any]) -> list[Any]:
        """The op's results, with None for each gradient that does not exist."""
        rest = iter(results)
        return [mark and next(rest) for mark in tf.nest.flatten(self.structure)]

    def kernel(self, tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """Runs the body in plain eager, on tensors that no tape of the user's knows."""
        with aside():
            results = self.call.run(list(map(kernels.alias, tensors)))
        return [kernels.alias(x) for x in results if x is not None]


def add(call: Call | Pullback, tensors: Sequence[tf.Tensor]) -> list[Any] | None:
    """The outputs of the call as one op, or None if it has to run inline."""
    if not hooks.is_catching():
        return None
    trie, chosen = hooks.wanted_trie(), list[Attrs]()
    assert trie

    def choose(given: Sequence[hooks.Known]) -> tuple[str, Attrs] | None:
        for kinds in _ways_to_see(call, given):
            if not (trie.always or _is_worth_tracing(call, kinds, registry.version)):
                break
            if attrs := _traced(call, kinds, registry.version):
                chosen.append(attrs)
                return _declared(call.name), attrs
        return None

    results = hooks.add_op(tensors, choose)
    if results is None:
        return None
    traced = dict(chosen[0])["traced"]
    return tf.nest.pack_sequence_as(traced.structure, traced.spread(results))


def _ways_to_see(call: Call | Pullback, given: Sequence[hooks.Known]) -> Iterator[Kinds]:
    """The operands by their types, and then with the values of those that could be shapes."""
    kinds: list[Any] = [x.value if n in call.static else x.type for n, x in enumerate(given)]
    if None in kinds or any(x.type.is_variable for x in given):
        return
    yield tuple(kinds)
    valued: list[Any] = [
        x.value if x.is_constant else kind for x, kind in zip(given, kinds, strict=True)
    ]
    if valued != kinds:
        yield tuple(valued)


@functools.lru_cache(maxsize=4096)
def _sightings(*key: Any) -> list[int]:
    """A counter for each key. The cache bounds how many there are."""
    return [0]


def _is_worth_tracing(call: Call | Pullback, kinds: Kinds, version: int) -> bool:
    seen = _sightings(call, kinds, version)
    seen[0] += 1
    if seen[0] > 1:
        return True
    variety = _sightings(call.name, version)
    variety[0] += 1
    return variety[0] <= _TRACES_AT_FIRST_SIGHT


@functools.lru_cache(maxsize=4096)
def _traced(call: Call | Pullback, kinds: Kinds, version: int) -> Attrs | None:
    """The attributes of the op. `version` changes with any body that this one might call."""
    try:
        with aside():
            # Autograph is slow and changes what `float` does. Only control flow needs it.
            with (
                contextlib.suppress(tf.errors.OperatorNotAllowedInGraphError),
                running.converting(False),
            ):
                return _trace(call, kinds)
            return _trace(call, kinds)
    except Exception as error:  # if it is the body's own, the body raises it again inline
        logging.vlog(1, "tfr_expand: the body of %s runs op by op: %s", call.name, error)
        return None


def _trace(call: Call | Pullback, kinds: Kinds) -> Attrs:
    types = [kind.type if isinstance(kind, Literal) else kind for kind in kinds]
    graph = tf_private.FuncGraph("body")
    with graph.as_default():
        inputs = [tf.raw_ops.Placeholder(dtype=type_.dtype, shape=type_.shape) for type_ in types]
        tensors = [
            tf.constant(kind.value) if isinstance(kind, Literal) else placeholder
            for kind, placeholder in zip(kinds, inputs, strict=True)
        ]
        results = call.outputs(tensors) if isinstance(call, Call) else call.run(tensors)
    outputs = [x for x in tf.nest.flatten(results) if x is not None]
    if graph.external_captures:
        raise NotImplementedError("it uses a tensor or a variable that is not among its inputs")
    if not outputs or not all(
        isinstance(x, tf.Tensor) and kernels.is_numeric(x.dtype.as_datatype_enum) for x in outputs
    ):
        raise NotImplementedError("its outputs are not all dense numbers")
    overridden = {name for name, each in registry.definitions.items() if each.overrides}
    if overridden and not overridden.isdisjoint(
        node.op for node in all_nodes(graph.as_graph_def())
    ):
        raise NotImplementedError("it uses an op that has a user's decomposition")
    region = graph_to_region(graph, inputs, types, outputs)
    _check_shapes_follow_from_types(region)
    return (
        ("Tin", tuple(type_.dtype for type_ in types)),
        ("Tout", tuple(output.dtype for output in outputs)),
        ("body", Function(region)),
        ("traced", Traced(call, tf.nest.map_structure(lambda x: x is not None or None, results))),
    )


def _check_shapes_follow_from_types(region: Region) -> None:
    """They do if every op is covered and has its constants. Control flow needs a trial."""
    if any(map(support.structured_rule, region.ops())):
        from tfr_expand.lowering import programs  # Most bodies need no JAX until they are hot.

        programs.try_lowering(region)
        return
    for op in region.ops():
        if not (support.covers(op.name) or op.name in folding.SHAPE_OPS | folding.INDEX_OPS):
            raise NotImplementedError(f"{op.name} is a host op")
    if constants.static_inputs(region):
        raise NotImplementedError("the value of an input decides a shape")


@once
def _declared(op: str) -> str:
    """The name of the op in a region, once the hooks and tapes know of it."""
    name = f"{registry.PREFIX}{op}"
    attrs = ["Tin: list(type) >= 0", "Tout: list(type)", "traced: func"]
    op_def = specs.parse("Whole", ["operands: Tin"], attrs, ["results: Tout"])
    op_def.name = name
    schemas.declared[name] = op_def
    gradients.take_over(name, _gradient_of_op)
    return name


def _gradient_of_op(op: Any, *upstream: Any) -> list[Any]:
    traced = op.attrs[-1]
    return gradient(traced.call, op, traced.spread(op.outputs), traced.spread(upstream))


# It is all ops unless it meets a user's function, so a backward pass through it is remembered.
_gradient_of_op.rules_itself_out = True  # type: ignore[attr-defined]


def _is_differentiable(tensor: Any) -> bool:
    return tensor is not None and (tensor.dtype.is_floating or tensor.dtype.is_complex)


def gradient(
    call: Call | Pullback, op: Any, outputs: list[Any], upstream: Sequence[Any]
) -> list[Any]:
    """By the function that is registered, or else by the body, as one more whole op."""
    inputs, skipped = list(op.inputs), getattr(op, "skip_input_indices", None) or ()
    if isinstance(call, Call) and (function := gradients.registered(call)):
        hooks.rule_out_recording()
        return OpView(call, inputs, outputs, skipped).gradients(function, upstream)
    wanted = [n for n, x in enumerate(inputs) if _is_differentiable(x) and n not in skipped]
    given = [n for n, y in enumerate(outputs) if _is_differentiable(y) and upstream[n] is not None]
    found: dict[int, Any] = {}
    if wanted and given:
        pullback = Pullback(call, tuple(wanted), tuple(given))
        tensors = [*inputs, *(tf.convert_to_tensor(upstream[n]) for n in given)]
        found.update(zip(wanted, add(pullback, tensors) or pullback.run(tensors), strict=True))
    return [found.get(n) for n in range(len(inputs))]
