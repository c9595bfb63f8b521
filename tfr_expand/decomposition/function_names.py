"""The names by which the nodes of a `GraphDef` call the functions of its library."""

from collections.abc import Iterator
from typing import Any

from tfr_expand.composites.nodes import all_nodes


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


def function_references(node: Any) -> Iterator[Any]:
    for attr in node.attr.values():
        yield from [attr.func] if attr.HasField("func") else attr.list.func
