"""Run unchanged eager TensorFlow programs as fused XLA executables.

Each name is imported at its first use, so that importing this package loads neither TensorFlow
nor JAX.
"""

import contextlib
import importlib
import time
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfr_expand import ops
    from tfr_expand.api import (
        counters,
        disable,
        enable,
        lower,
        op_expansion,
        paused,
        report,
        reset_counters,
        sync,
        wait_for_compiles,
    )
    from tfr_expand.frontend.calls import keep_composites
    from tfr_expand.frontend.decorator import Composite
    from tfr_expand.frontend.files import decompose_graph, decompose_saved_model
    from tfr_expand.frontend.libraries import load_library
    from tfr_expand.sharding import shard

__all__ = [
    "Composite",
    "counters",
    "decompose_graph",
    "decompose_saved_model",
    "disable",
    "enable",
    "keep_composites",
    "load_library",
    "lower",
    "op_expansion",
    "ops",
    "paused",
    "report",
    "reset_counters",
    "shard",
    "sync",
    "wait_for_compiles",
]

_HOMES = {
    "Composite": "frontend.decorator",
    "decompose_graph": "frontend.files",
    "decompose_saved_model": "frontend.files",
    "keep_composites": "frontend.calls",
    "load_library": "frontend.libraries",
    "ops": "ops",
    "shard": "sharding",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Under TFR_EXPAND=1 this import starts expansion, which cannot be done from inside our modules.
    importlib.import_module("tensorflow")
    start = time.perf_counter()
    home = importlib.import_module(f"{__name__}.{_HOMES.get(name, 'api')}")
    if name in ("enable", "op_expansion") and not home.times.elapsed():
        home.times.starting += time.perf_counter() - start
    found = globals()[name] = home if name == "ops" else getattr(home, name)
    return found


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def load_ipython_extension(shell: Any) -> None:
    """For `%load_ext tfr_expand`."""
    __getattr__("enable")()
    importlib.import_module(f"{__name__}.notebook").load(shell)


def unload_ipython_extension(shell: Any) -> None:
    importlib.import_module(f"{__name__}.notebook").unload(shell)
    __getattr__("disable")()


def _watch_shared_memory(tensorflow: object) -> None:
    with contextlib.suppress(ImportError):  # `op_expansion` will say what is missing
        importlib.import_module("eager_hooks.core.sharing").install()


# A program may share a tensor's memory before its first block, and nothing shows it afterwards.
with contextlib.suppress(ImportError):  # `replay` needs only JAX
    importlib.import_module("wrapt").register_post_import_hook(_watch_shared_memory, "tensorflow")
