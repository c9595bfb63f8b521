"""Rerolls the loops that Python has unrolled, so that XLA compiles one turn and not hundreds.

`repeats` finds the runs of nodes that are turns of a loop, and `rerolling` makes each one node.
What a loop makes at each turn is kept in a *stack*, with a row for each turn, from which a later
loop reads: that is how a backward pass gets the values of its forward pass.
"""

from eager_hooks.base import tuning
from eager_hooks.ir.region import Region
from tfr_expand.passes.loops import repeats, rerolling
from tfr_expand.passes.loops.sharing import shared


def rerolled(region: Region) -> Region:
    """A region with the same results, or this very one if it has no loops that are worth it."""
    found = _repeats(region)
    return rerolling.with_loops(found[0].region, found) if found else region


def ops_to_compile(region: Region) -> int:
    """How many ops are left of a region once it is rerolled."""
    found = _repeats(region)
    saved = sum(len(repeat.nodes) - len(repeat.first_turn) for repeat in found)
    return len(list((found[0].region if found else region).ops())) - saved


def _repeats(region: Region) -> list[repeats.Repeat]:
    # The ops named "Xla..." speak of devices, and lay out or exchange the values of one turn.
    speaks_of_devices = any(op.name.startswith("Xla") for op in region.ops())
    if speaks_of_devices or len(region.nodes) < tuning.REROLLED_OPS:
        return []
    found = repeats.worth_rerolling(shared(region))
    in_long_loops = sum(len(each.nodes) for each in found if each.turns >= tuning.LONG_TURNS)
    return found if in_long_loops >= tuning.REROLLED_OPS else []
