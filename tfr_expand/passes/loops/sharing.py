"""Common subexpressions. Without them, each turn of a loop has its own reads of the weights."""

from eager_hooks.ir.region import Node, Region


def shared(region: Region) -> Region:
    """The region without the nodes that repeat an earlier one, with no write in between."""
    writes = {number: 0 for number, type_ in enumerate(region.inputs) if type_.is_variable}
    renumbered = list(range(len(region.inputs) + len(region.constants)))
    made: dict[tuple[Node, tuple[int, ...]], range] = {}
    nodes, count = [], len(renumbered)
    for op, operands in region.nodes:
        node = Node(op, tuple(renumbered[number] for number in operands))
        key = node, tuple(writes[number] for number in operands if number in writes)
        if key not in made:
            made[key] = range(count, count := count + len(op.results))
            nodes.append(node)
        renumbered += made[key]
        for number in region.written_by(node):
            writes[number] += 1
    outputs = tuple(renumbered[number] for number in region.outputs)
    return Region(region.inputs, region.constants, tuple(nodes), outputs)
