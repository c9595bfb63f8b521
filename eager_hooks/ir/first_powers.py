"""Takes `x ** 1` out of products. The gradient of every square has one.

The kernel of `Pow` takes thirty times as long as a product, whatever the exponent. For this one it
gives `x` back, except that it flushes some subnormal numbers to zero. A product flushes them all,
so its bits stay eager's. No other exponent is so: `x ** 2` is not always `x * x`.
"""

import dataclasses

import tensorflow as tf

from eager_hooks.ir.region import Node, Region


def bypassed(region: Region) -> Region:
    """The same region, in which no product takes a first power. Pruning then drops those."""
    scalars = {
        number: constant.value.item()
        for number, constant in enumerate(region.constants, len(region.inputs))
        if not constant.type.shape and constant.type.dtype in (tf.float32, tf.float64)
    }
    bases: dict[int, int] = {}
    nodes = []
    for node, results in region.numbered():
        op, operands = node
        if op.name == "Sub" and scalars.keys() >= {*operands}:
            if scalars[operands[0]] - scalars[operands[1]] == 1:
                scalars[results[0]] = 1
        elif op.name == "Pow" and scalars.get(operands[1]) == 1:
            bases[results[0]] = operands[0]
        elif op.name == "Mul" and bases:
            node = Node(op, tuple([bases.get(number, number) for number in operands]))
        nodes.append(node)
    return dataclasses.replace(region, nodes=tuple(nodes)) if bases else region
