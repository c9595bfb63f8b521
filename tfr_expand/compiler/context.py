"""What the programs of one backend share. It imports JAX only when one asks for the target."""

from __future__ import annotations

import functools
import importlib.util
import os
from typing import TYPE_CHECKING

from eager_hooks.base.errors import StrictError
from eager_hooks.base.sites import Line
from eager_hooks.ir import kernels
from tfr_expand.compiler.settings import Settings
from tfr_expand.compiler.verdicts import Verdicts
from tfr_expand.options import Options

if TYPE_CHECKING:
    from tfr_expand.compiler.devices import Target


class Context:
    def __init__(self, options: Options) -> None:
        self.options, self.verdicts, self._compiles = options, Verdicts(options.cache_dir), 0
        if options.device is not None or options.mesh is not None:
            self.target  # noqa: B018, for the error if there is no such device

    @functools.cached_property
    def target(self) -> Target:
        from tfr_expand.compiler.devices import Target
        from tfr_expand.compiler.meshes import MeshTarget

        options = self.options
        return Target(options.device) if options.mesh is None else MeshTarget(options.mesh)

    @property
    def is_remote(self) -> bool:
        """Whether tensors reach XLA only by a copy, as on any card. Until JAX can say, a guess."""
        if "target" in vars(self):
            return not self.target.is_host
        return _has_plugin() or kernels.are_on_a_card()

    def seconds_to_move(self, size: int) -> float:
        return self.target.seconds_to_move(size) if "target" in vars(self) else 0.0

    def count_compile(self, line: Line) -> None:
        """Counts on the user's thread, whether or not the compile will start or be on disk."""
        self._compiles += 1
        if (limit := self.options.max_compiles) is not None and self._compiles > limit:
            raise StrictError(
                f"The region at {line} would be compile number {self._compiles}, but "
                f"max_compiles={limit}. tfr_expand.report() says what keeps changing."
            )


def may_compile_later(options: Options, settings: Settings) -> bool:
    """Whether a region that starts as a graph may go over to XLA."""
    # Unless someone asks for it, XLA on the host is no match for graphs on a card.
    is_outdone = options.device is None and kernels.are_on_a_card() and not _has_plugin()
    return options.compile == "auto" and not (settings.is_deterministic or is_outdone)


@functools.cache
def _has_plugin() -> bool:
    is_installed = any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))
    return is_installed and os.environ.get("JAX_PLATFORMS") != "cpu"
