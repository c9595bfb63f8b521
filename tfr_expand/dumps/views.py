"""A region for people to read: its ops, its StableHLO and its picture, with the user's lines."""

import copy
import dataclasses
import os
import re
from collections.abc import Sequence
from typing import Any

import jax
from jax.extend.mlir import ir

from eager_hooks.base.sites import Line
from eager_hooks.ir.region import Literal, Node, Region
from tfr_expand.lowering.programs import trace_program

_MARK = re.compile(r"tfr_node_(\d+)/")


def as_text(region: Region, lines: Sequence[Line]) -> str:
    """The region before expansion."""
    rows = str(region).split("\n")
    starts = [row for row, text in enumerate(rows) if text.startswith(("%", "_"))]
    for row, line in zip(starts[len(region.inputs) + len(region.constants) :], lines, strict=True):
        rows[row] += f"  # {_printable(str(line))}"
    return "\n".join(rows) + "\n"


class Locations:
    """Marks what each node is lowered to, and then puts the node's line in place of the mark.

    JAX takes locations from the Python stack, where the user's code no longer is.
    """

    def __init__(self, region: Region, lines: Sequence[Line]) -> None:
        # Pruning renumbers the nodes but keeps their ops, so each gets an op of its own.
        nodes = tuple(Node(copy.copy(node.op), node.operands) for node in region.nodes)
        self._region, self._lines = dataclasses.replace(region, nodes=nodes), lines

    def trace(self) -> Any:
        marks = {id(node.op): f"tfr_node_{n}" for n, node in enumerate(self._region.nodes)}
        return trace_program(self._region, scope=lambda node: jax.named_scope(marks[id(node.op)]))

    def apply(self, lowered: Any) -> ir.Module:
        module = lowered.compiler_ir()

        def relocate(op: Any) -> Any:
            mark = _MARK.search(str(op.location))
            op.location = self._location(int(mark[1])) if mark else ir.Location.unknown()
            for block in (block for region in op.regions for block in region.blocks):
                for argument in block.arguments:
                    argument.set_location(op.location)
            return ir.WalkResult.ADVANCE

        with module.context:
            module.operation.walk(relocate)
        return module

    def _location(self, index: int) -> ir.Location:
        file, number, _ = self._lines[index]
        place = ir.Location.file(_printable(file), number, 0)
        return ir.Location.name(self._region.nodes[index].op.name, place)


def as_dot(region: Region, lines: Sequence[Line]) -> str:
    """For Graphviz: ops are boxes, inputs are ellipses, and variables are cylinders."""
    rows = ["node [shape=box, fontname=monospace]", "edge [fontname=monospace, fontsize=10]"]
    makers: dict[int, str] = {}
    types = region.types()
    for number, type_ in enumerate(region.inputs):
        makers[number] = f"input{number}"
        shape = "cylinder" if type_.is_variable else "ellipse"
        rows.append(f"input{number} [shape={shape}, label={_label(f'%{number}', type_)}]")

    def connect(number: int, user: str) -> None:
        if number in makers:
            rows.append(f"{makers[number]} -> {user} [label={_label(types[number])}]")

    for index, ((node, results), line) in enumerate(zip(region.numbered(), lines, strict=True)):
        name, place = f"op{index}", f"{os.path.basename(line.file)}:{line.number}"
        rows.append(f"{name} [label={_label(node.op.name, *_constants(region, node), place)}]")
        for number in node.operands:
            connect(number, name)
        rows += [f"{name} -> input{number} [style=dashed]" for number in region.written_by(node)]
        makers.update(dict.fromkeys(results, name))
    rows.append("outputs [shape=doubleoctagon]")
    for number in region.outputs:
        connect(number, "outputs")
    return "digraph region {\n" + "".join(f"  {row};\n" for row in rows) + "}\n"


def _constants(region: Region, node: Node) -> list[str]:
    """A constant is written in each box that uses it, which saves many long edges."""
    numbered = dict(enumerate(region.constants, len(region.inputs)))
    return [_brief(numbered[number]) for number in node.operands if number in numbered]


def _brief(constant: Literal) -> str:
    return str(constant.value).replace("\n", "") if constant.value.size <= 8 else str(constant.type)


def _label(*rows: Any) -> str:
    escaped = (_printable(str(row)).replace("\\", "\\\\").replace('"', '\\"') for row in rows)
    return '"' + "\\n".join(escaped).replace("&", "&amp;") + '"'


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
