"""Keeps XLA from computing one long chain of cheap ops over and over.

XLA's CPU backend copies an elementwise op into every fusion that uses its result. In an unrolled
recurrence, each step's fusions then hold all the steps before it: the program grows with the square
of its length, and so do the times to compile it and to run it. A barrier on the results that are
both shared and long in the making cuts such chains. Elsewhere it would only split fusions.
"""

import collections

from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import mlir

from eager_hooks.ir.region import Region

#: The pass that would take the barriers out before fusion.
EXPANDER = "cse_barrier_expander"

# How many ops a shared result may stand for. Storing a large one costs more than it saves.
_MAX_CHAIN, _MAX_CHAIN_OF_LARGE, _LARGE = 12, 64, 1 << 16
_NEVER_COPIED = ("BatchMatMul", "Conv", "Einsum", "MatMul", "ReadVariableOp")

_barrier = Primitive("barrier_on_a_cpu")
_barrier.def_abstract_eval(lambda x: x)
mlir.register_lowering(_barrier, lambda context, x: [x])
mlir.register_lowering(_barrier, mlir.lower_fun(lax.optimization_barrier, False), platform="cpu")
store = _barrier.bind


def results_to_store(region: Region) -> set[int]:
    users = collections.Counter(n for node in region.nodes for n in set(node.operands))
    chains: collections.Counter[int] = collections.Counter()
    stored = set()
    for (op, operands), results in region.numbered():
        is_copied = not op.name.startswith(_NEVER_COPIED)
        chain = 1 + sum(chains[number] for number in set(operands)) if is_copied else 0
        for number, type_ in zip(results, op.results, strict=True):
            limit = _MAX_CHAIN if type_ and type_.size <= _LARGE else _MAX_CHAIN_OF_LARGE
            if users[number] > 1 and chain > limit:
                stored.add(number)
            else:
                chains[number] = chain
    return stored
