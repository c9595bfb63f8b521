"""Lowers one op, by the first tier that takes it, and a region, op by op."""

import contextlib
import contextvars
import functools
import inspect
from collections.abc import Callable, Container, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from eager_hooks.ir import kernels
from eager_hooks.ir.region import Literal, Node, Op, Region, TensorType, literal
from eager_hooks.ir.schemas import schema
from tfr_expand.composites.definitions import is_static
from tfr_expand.composites.nesting import CycleError
from tfr_expand.composites.registry import Body, decompositions
from tfr_expand.lowering import (
    barriers,
    checks,
    constant_ops,
    primitives,
    structured,
    tf2xla,
    underflow,
)
from tfr_expand.lowering.markers import marked
from tfr_expand.lowering.tiers import Tier, load_rules, tiers_of
from tfr_expand.lowering.ties import Ties
from tfr_expand.lowering.values import Value, Variable, array_of, as_inputs, type_of_value
from tfr_expand.passes import guards, support
from tfr_expand.passes.bodies import input_annotations, trace_body
from tfr_expand.passes.support import LoweringError

Observer = Callable[[Node, list[Value], list[Value]], None]
Scope = Callable[[Node], contextlib.AbstractContextManager[Any]]

_expanding: contextvars.ContextVar[tuple[Op, ...]] = contextvars.ContextVar("ops", default=())
# Each level takes dozens of JAX's frames, and a cycle must be named before Python's stack runs out.
_MAX_NESTING = 16


def lower_region(
    region: Region,
    inputs: Sequence[Value],
    observe: Observer | None = None,
    scope: Scope = contextlib.nullcontext,
    stored: Container[int] = (),
) -> list[Value]:
    """The region's outputs. `observe` sees each node with its operands and results.

    Each node is lowered inside `scope(node)`. The results numbered in `stored` get a barrier.
    """
    load_rules()
    values: list[Value] = [*inputs, *(constant.value for constant in region.constants)]
    constants, ties = underflow.Constants(), Ties()
    for node, numbers in region.numbered():
        operands = [values[number] for number in node.operands]
        with scope(node):
            if name := support.structured_rule(node.op):
                results = _lower_structured(structured.rules[name].rule, node.op, operands)
            else:
                if not (results := constant_ops.fold(node.op, operands)):
                    _, results = lower_op(node.op, operands)
                    results = constants.flush(node, numbers, operands, results)
                _check_guard(node.op, operands, results)
                ties.check(node, numbers, operands)
        if observe:
            observe(node, operands, results)
        for result in results:
            is_stored = len(values) in stored and isinstance(result, jax.Array)
            values.append(barriers.store(result) if is_stored else result)
    return [values[number] for number in region.outputs]


def lower_op(op: Op, operands: Sequence[Value]) -> tuple[Tier, list[Value]]:
    """The tier that took the op, and its results."""
    reasons = []
    tiers = tiers_of(op.name)
    if Tier.TF2XLA in tiers and op.name in (outer.name for outer in _expanding.get()[-1:]):
        tiers = [Tier.TF2XLA]  # A composite may wrap tf2xla's kernel of its own op.
    for tier in tiers:
        try:
            results = _LOWERINGS[tier](op, operands)
        except NotImplementedError as reason:
            reasons.append(f"{tier.value}: {reason}")
        except CycleError:
            raise
        except Exception as error:
            outer = [each.name for each in _expanding.get()]
            if isinstance(error, RecursionError) and op.name in outer:  # JAX's frames are many
                raise CycleError.of(outer, op.name) from None
            raise LoweringError(op, f"{tier.value}: {type(error).__name__}: {error}") from error
        else:
            _check_results(op, tier, results)
            return tier, results
    raise LoweringError(op, "; ".join(reasons) or "it is a host op")


def _lower_structured(rule: structured.Rule, op: Op, operands: list[Value]) -> list[Value]:
    try:
        results = list(rule(lower_region, *operands, **dict(op.attrs)))
    except CycleError:
        raise
    except Exception as error:
        raise LoweringError(op, str(error)) from error
    if None not in op.results:
        _check_results(op, Tier.PRIMITIVE, results)
    return results


def _check_guard(op: Op, operands: list[Value], results: list[Value]) -> None:
    guard = guards.guard_of(op)
    if guard and checks.are_wanted():
        checks.require(guard.holds(op, list(map(array_of, operands)), results))


def _check_results(op: Op, tier: Tier, results: list[Value]) -> None:
    types = [type_of_value(result) for result in results]
    if len(types) != len(op.results) or any(
        expected not in (None, found) for expected, found in zip(op.results, types, strict=True)
    ):
        raise LoweringError(op, f"{tier.value}: expected {list(op.results)}, received {types}")


def _lower_composite(op: Op, operands: Sequence[Value]) -> list[Value]:
    stack = _expanding.get()
    if len(stack) > _MAX_NESTING:
        raise CycleError.of([outer.name for outer in stack], op.name)
    variables = [id(operand) for operand in operands if isinstance(operand, Variable)]
    if len(set(variables)) < len(variables):
        raise NotImplementedError("it takes one variable twice")
    token = _expanding.set((*stack, op))
    try:
        kinds = tuple(_kind(operand) for operand in operands)
        region, call = _composite(decompositions[op.name], op, kinds)
        inputs = [x for x in operands if not isinstance(x, np.ndarray)]
        if _is_transparent(region):
            with checks.gathering(None):
                return lower_region(region, inputs)
        results = call(*map(array_of, inputs))
    finally:
        _expanding.reset(token)
    count = len(region.outputs)
    for number, value in zip(region.written, results[count:], strict=True):
        variable = inputs[number]
        assert isinstance(variable, Variable)
        variable.assign(value)
    return list(results[:count])


def _is_transparent(body: Region) -> bool:
    """Whether a body is lowered in place, with no `stablehlo.composite` round it.

    An empty one has nothing to show. One that scatters must do so on the caller's own variable,
    or the update would count as an assignment and cost the whole table.
    """
    return not body.nodes or any(n.op.name.startswith("ResourceScatter") for n in body.nodes)


def _kind(operand: Value) -> TensorType | Literal:
    if isinstance(operand, np.ndarray):
        return literal(kernels.constant(operand))
    return type_of_value(operand)


@functools.lru_cache(maxsize=4096)
def _composite(
    body: Body, op: Op, kinds: tuple[TensorType | Literal, ...]
) -> tuple[Region, Callable[..., Any]]:
    """The body's region, and a function from its inputs to its outputs and written values."""
    region = trace_body(body, op, kinds)

    def decomposition(*arrays: jax.Array) -> list[jax.Array]:
        inputs = as_inputs(region, arrays)
        with checks.gathering(None):  # the guard of its op speaks for a standard body
            outputs = [*lower_region(region, inputs), *(inputs[n].value for n in region.written)]
        return [jnp.asarray(output) for output in outputs]

    attrs = dict(op.attrs)
    shown = {name: attrs[name] for name in schema(op.name).explicit}
    return region, jax.jit(marked(decomposition, op.name, shown), inline=True)


def _lower_primitive(op: Op, operands: Sequence[Value]) -> list[Value]:
    rule, op_schema, attrs = primitives.rules[op.name], schema(op.name), dict(op.attrs)
    annotations, keywords = input_annotations(op.name, rule), _keywords(rule)
    for name in set(op_schema.explicit) - keywords - primitives.HINTS:
        if name not in op_schema.defaults or attrs[name] != op_schema.defaults[name]:
            raise NotImplementedError(f"it does not know {name}={attrs[name]!r}")

    def argument(input_name: str, operand: Value) -> Value:
        annotation = annotations.get(input_name)
        if not isinstance(operand, np.ndarray):
            if is_static(annotation):
                raise NotImplementedError(f"its input {input_name!r} is not a constant")
            return operand
        wanted = is_static(annotation) or annotation == jax.Array | np.ndarray
        return operand if wanted else jnp.asarray(operand)

    arguments = op_schema.group(list(map(argument, op_schema.names(attrs), operands)), attrs)
    return jax.tree.leaves(rule(*arguments, **{k: v for k, v in attrs.items() if k in keywords}))


@functools.cache
def _keywords(rule: primitives.Rule) -> frozenset[str]:
    parameters = inspect.signature(rule).parameters.values()
    return frozenset(p.name for p in parameters if p.kind is p.KEYWORD_ONLY)


_LOWERINGS: dict[Tier, Callable[[Op, Sequence[Value]], Any]] = {
    Tier.COMPOSITE: _lower_composite,
    Tier.PRIMITIVE: _lower_primitive,
    Tier.TF2XLA: tf2xla.lower,
}
