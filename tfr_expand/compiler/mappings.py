"""Linux allows a process only so many memory mappings, and XLA crashes when they run out.

On a CPU, each kernel of an executable takes about three, so a few hundred regions can do that.
"""

import pathlib

from eager_hooks.base import tuning

_IN_USE, _LIMIT = pathlib.Path("/proc/self/maps"), pathlib.Path("/proc/sys/vm/max_map_count")


class NoRoom(RuntimeError):
    def __init__(self) -> None:
        super().__init__("The process has too few memory mappings left (vm.max_map_count).")


def in_use() -> int:
    return _IN_USE.read_bytes().count(b"\n")


def limit() -> float:
    """What we let the process have. The rest is for the program itself."""
    return tuning.MAPPINGS_SHARE * int(_LIMIT.read_text())


def have_room_for(ops: int) -> bool:
    return not _LIMIT.exists() or in_use() + tuning.MAPPINGS_PER_OP * ops <= limit()
