"""For each op, the shapes of its results from operands whose sizes are dynamic.

A rule takes the op's attributes and operands, and gives a shape, or a list if there are several
results or none. It must also make every check of sizes that the kernel does: a template is used
only where the comparisons in its rules come out as they did.
"""

from eager_hooks.ir.size_rules import (
    arrays,
    elementwise,
    indexing,
    matrices,
    networks,
    products,
    signals,
)
from eager_hooks.ir.size_rules._table import RULES, Operand, shapes_of_results

__all__ = [
    "RULES",
    "Operand",
    "arrays",
    "elementwise",
    "indexing",
    "matrices",
    "networks",
    "products",
    "shapes_of_results",
    "signals",
]
