"""Keeps our first objects from setting off a full collection, which takes a third of a second.

CPython makes one when the heap has grown by a quarter since the last, and TensorFlow's import
leaves that overdue. Only that one is put off: the program's dead models wait for the later ones.
"""

import gc
import weakref

from eager_hooks.base import tuning


class _Cycle:
    def __init__(self) -> None:
        self.itself = self


def put_off_full_collection() -> None:
    young, middle, old = theirs = gc.get_threshold()
    if not (young and middle and gc.isenabled()):
        return
    ours = young, middle, max(old, gc.get_count()[2] + tuning.WARM_UP_OBJECTS // (young * middle))

    def restore() -> None:
        if gc.get_threshold() == ours:
            gc.set_threshold(*theirs)

    gc.set_threshold(*ours)
    # A cycle in the oldest generation is freed by the next full collection, and by no other.
    cycle = _Cycle()
    weakref.finalize(cycle, restore)
    gc.collect(1)
