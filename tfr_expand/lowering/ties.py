"""Leaves a region to the kernels where the last bit of a logarithm or the like decides an integer.

XLA has its own `log` and `exp`. That is harmless until `floor(log(8) / log(2))` comes out as 2 on
one side and 3 on the other.
"""

import itertools
from collections.abc import Sequence

import jax.numpy as jnp

from eager_hooks.ir.region import Node, Region
from tfr_expand.lowering import checks
from tfr_expand.lowering.values import Value, array_of

_INEXACT = frozenset({"Acos", "Asin", "Atan", "Exp", "Expm1", "Log", "Log1p", "Pow", "Tan"})
# Ops through which a formula carries such a result. After a product or a sum of many terms, a tie
# is an accident of rounding in eager too.
_CARRIERS = frozenset(
    {"AddV2", "Identity", "Maximum", "Minimum", "Mul", "Neg", "RealDiv", "Reshape", "Sub"}
)
# Where the result of each op jumps: at integers, or halfway between them.
_JUMPS = {"Cast": 0.0, "Ceil": 0.0, "Floor": 0.0, "Rint": 0.5, "Round": 0.5}
_UNITS_IN_THE_LAST_PLACE = 8


class Ties:
    """Follows the nodes of one region, in order."""

    def __init__(self) -> None:
        self._inexact: set[int] = set()

    def follow(self, node: Node, numbers: range) -> bool:
        """Whether this node makes an integer of an inexact result."""
        op, is_inexact = node.op, not self._inexact.isdisjoint(node.operands)
        if op.name in _INEXACT or (is_inexact and op.name in _CARRIERS):
            self._inexact.update(numbers)
        if not is_inexact or op.name not in _JUMPS:
            return False
        wanted = dict(op.attrs).get("DstT")
        return wanted is None or wanted.is_integer

    def check(self, node: Node, numbers: range, operands: Sequence[Value]) -> None:
        if self.follow(node, numbers) and checks.are_wanted():
            x = jnp.asarray(array_of(operands[0]))
            if jnp.issubdtype(x.dtype, jnp.floating):
                shifted = x + _JUMPS[node.op.name]
                margin = _UNITS_IN_THE_LAST_PLACE * jnp.finfo(x.dtype).eps * abs(x)
                checks.require(~(abs(shifted - jnp.round(shifted)) < margin).any())


def may_arise(region: Region) -> bool:
    return any(itertools.starmap(Ties().follow, region.numbered()))
