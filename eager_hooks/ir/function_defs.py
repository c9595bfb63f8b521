"""Writes a region as a `FunctionDef` that gives, bit for bit, what its ops give one by one."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from eager_hooks.base import tf_private
from eager_hooks.ir.region import Function, Literal, Op, Region
from eager_hooks.ir.schemas import schema

_ALIASES = frozenset({"Identity", "StopGradient"})
_BOOL = tf.bool.as_datatype_enum


def body_of(op: Op) -> Region | None:
    """What a graph holds in place of a user's composite, if that is all TensorFlow's own ops."""
    attrs = dict(op.attrs)
    if "traced" not in attrs:
        return None
    body = attrs["body"].region
    is_plain = all(inner.name != "Assert" and not holds_functions(inner) for inner in body.ops())
    return body if is_plain else None


def holds_functions(op: Op) -> bool:
    return any(Function.among(op.attrs))


def function_def(name: str, region: Region, may_raise: Callable[[Op], bool]) -> Any:
    """Variables go in as handles, and are written in place.

    No write begins before every earlier op for which `may_raise` holds has succeeded. After the
    region's outputs comes one more, which means nothing.
    """
    writer = _Writer(name, may_raise)
    signature, inputs = writer.function.signature, []
    for number, type_ in enumerate(region.inputs):
        dtype = tf.resource if type_.is_variable else type_.dtype
        inputs.append(signature.input_arg.add(name=f"x{number}", type=dtype.as_datatype_enum).name)
    types = region.types()
    for place, value in enumerate(writer.add_region(region, inputs)):
        result = types[region.outputs[place]]
        assert result
        signature.output_arg.add(name=f"y{place}", type=result.dtype.as_datatype_enum)
        writer.function.ret[f"y{place}"] = value
    writer.finish()
    return writer.function


class _Writer:
    """Values are the names of tensors in the function. A name after `^` is a node to wait for."""

    def __init__(self, name: str, may_raise: Callable[[Op], bool]) -> None:
        self.function = tf_private.FunctionDef()
        self.function.signature.name = name
        self._may_raise = may_raise
        self._nodes = self.function.node_def
        # For each variable: its last write, and its reads since.
        self._last_write: dict[str, list[str]] = {}
        self._reads: dict[str, list[str]] = {}
        # The nodes that may raise, and those that must run though nothing needs their results.
        self._checks: list[str] = []
        self._needed: list[str] = []

    def add_region(self, region: Region, inputs: Sequence[str]) -> list[str]:
        values = [*inputs, *map(self._add_constant, region.constants)]
        variables = {n for n, type_ in enumerate(region.inputs) if type_.is_variable}
        for node in region.nodes:
            op, operands = node.op, [values[number] for number in node.operands]
            if op.name in _ALIASES:
                values += operands
            elif body := body_of(op):
                values += self.add_region(body, operands)
            elif variables.isdisjoint(node.operands):
                values += self._add_op(op, operands)[1]
            else:
                written = {values[number] for number in region.written_by(node)}
                read = {values[n] for n in variables.intersection(node.operands)} - written
                values += self._add_access(op, operands, read, written)
        return [values[number] for number in region.outputs]

    def finish(self) -> None:
        """Ends with a result that waits for all else. Inlining drops what only a control output
        needs, such as the check of an op whose value is unused."""
        writes = (node for nodes in self._last_write.values() for node in nodes)
        done = self._add_node("Const", list({*self._needed, *self._checks, *writes}))
        done.attr["dtype"].type = done.attr["value"].tensor.dtype = _BOOL
        self.function.signature.output_arg.add(name="done", type=_BOOL)
        self.function.signature.is_stateful = True
        self.function.ret["done"] = f"{done.name}:output:0"

    def _add_access(self, op: Op, operands: list[str], read: set[str], written: set[str]) -> Any:
        """An op on variables, which keeps its place among the other uses of each."""
        waits = [node for each in read | written for node in self._last_write.get(each, ())]
        waits += [node for each in written for node in self._reads.pop(each, ())]
        if written and len(self._checks) > 1:
            self._checks = [f"^{self._add_node('NoOp', self._checks).name}"]
        done, results = self._add_op(op, operands, [*waits, *(self._checks if written else ())])
        self._last_write.update(dict.fromkeys(written, (done,)))  # type: ignore[arg-type]
        for each in read:
            self._reads.setdefault(each, []).append(done)
        return results

    def _add_op(
        self, op: Op, operands: list[str], waits: Sequence[str] = ()
    ) -> tuple[str, list[str]]:
        prototype, suffixes = _prototype(op)
        node = self._add_node(op.name, [*operands, *dict.fromkeys(waits)])
        node.MergeFromString(prototype)
        name = node.name
        if self._may_raise(op):
            self._checks.append(f"^{name}")
        if op.name == "AddN":
            self._hold(operands[1:], dict(op.attrs)["T"], until=f"^{name}")
        return f"^{name}", [name + suffix for suffix in suffixes]

    def _hold(self, values: list[str], dtype: tf.DType, until: str) -> None:
        """`AddN` starts its sum from any operand whose buffer is free. In eager, none is."""
        if values:
            node = self._add_node("IdentityN", [*values, until])
            node.attr["T"].list.type.extend([dtype.as_datatype_enum] * len(values))
            self._needed.append(f"^{node.name}")

    def _add_constant(self, constant: Literal) -> str:
        node, dtype = self._add_node("Const", []), constant.type.dtype.as_datatype_enum
        node.attr["dtype"].type = dtype
        tensor = node.attr["value"].tensor
        tensor.dtype, tensor.tensor_content = dtype, constant.value.tobytes()
        for size in constant.type.shape:
            tensor.tensor_shape.dim.add(size=size)
        return f"{node.name}:output:0"

    def _add_node(self, op: str, inputs: list[str]) -> Any:
        return self._nodes.add(name=f"n{len(self._nodes)}", op=op, input=inputs)


@functools.lru_cache(maxsize=4096)
def _prototype(op: Op) -> tuple[bytes, tuple[str, ...]]:
    """The op's attributes as a serialised `NodeDef`, and how the names of its results end."""
    op_schema, attrs = schema(op.name), dict(op.attrs)
    suffixes = (f":{arg.name}:{n}" for arg in op_schema.outputs for n in range(arg.count(attrs)))
    return op_schema.node_def(op.attrs).SerializeToString(), tuple(suffixes)
