"""Installs a library's adapter once the program has imported it. None of them is a dependency."""

import importlib
import sys

import wrapt
from absl import logging

from eager_hooks.base.atomic import lock, no_gc
from eager_hooks.base.tf_private import UnsupportedVersionError

#: Each library's adapter, and a class that tells it from an older one or a namesake.
_ADAPTERS = {
    "keras": ("keras_calls", "Layer"),
    "sonnet": ("sonnet_calls", "Optimizer"),
    "tf_keras": ("tf_keras_calls", "Model"),
}

_adapted: set[str] = set()


def install() -> None:
    for name in _ADAPTERS.keys() - sys.modules.keys():
        wrapt.register_post_import_hook(lambda library: _try_to_adapt(library.__name__), name)


def adapt_imported() -> None:
    """Raises if Keras 3 is of a version that we cannot adapt. The others only warn."""
    for name in _imported():
        (_adapt if name == "keras" else _try_to_adapt)(name)


def try_imported() -> None:
    for name in _imported():
        _try_to_adapt(name)


def _imported() -> list[str]:
    """A library imports TensorFlow, so with `TFR_EXPAND=1` it may be only half there."""
    specs = {name: getattr(sys.modules.get(name), "__spec__", None) for name in _ADAPTERS}
    return [k for k, spec in specs.items() if spec and not getattr(spec, "_initializing", False)]


def _adapt(name: str) -> None:
    if name in _adapted or name not in _ADAPTERS or f"{name}.src" not in sys.modules:
        return
    library, (module, mark) = sys.modules.get(name), _ADAPTERS[name]
    if not hasattr(library, mark):
        return
    adapter = importlib.import_module(f"{__package__}.{module}")
    with no_gc, lock:
        if name not in _adapted:
            _adapted.add(name)  # first, since a second try would divert some functions twice
            adapter.install(library)


def _try_to_adapt(name: str) -> None:
    """Nothing may go wrong in the program's own `import`."""
    try:
        _adapt(name)
    except (UnsupportedVersionError, AttributeError) as error:
        _adapted.add(name)
        logging.warning("The Python of %s will run in full: %s", name, error)
