"""The backend that the hooks hand their regions to. It imports JAX only when a region needs it."""

import functools
import time
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from eager_hooks.backend import Array
from eager_hooks.base import tuning
from eager_hooks.base.caches import BoundedCache
from eager_hooks.base.sites import Line
from eager_hooks.base.times import times
from eager_hooks.ir import kernels
from eager_hooks.ir.region import Region
from eager_hooks.ir.registered import RegisteredFunction
from eager_hooks.ir.specs import Kernel
from tfr_expand.compiler.callees import Callee
from tfr_expand.compiler.context import Context
from tfr_expand.compiler.programs import Program, State
from tfr_expand.compiler.settings import Settings
from tfr_expand.options import Options
from tfr_expand.passes.support import covers, support_for


class XlaBackend:
    covers = staticmethod(covers)
    support = staticmethod(support_for)

    def __init__(self, options: Options) -> None:
        self.options, self._context = options, Context(options)
        self._programs = BoundedCache[tuple[Region, Settings], Program](tuning.MAX_PROGRAMS)

    @functools.cached_property
    def ok(self) -> Array:
        return self.to_array(kernels.constant(True))

    def callee(self, registered: RegisteredFunction, kernel: Kernel) -> Callee:
        return Callee(registered, kernel, self.options)

    def program(self, region: Region, lines: Sequence[Line]) -> Program:
        key = region, Settings.current()
        # It is inserted anew, so that the cache drops those that were asked for longest ago.
        program = self._programs.pop(key, None) or Program(region, lines, self._context, key[1])
        self._programs[key] = program
        if self.options.compile == "always" and program.state is State.GRAPH:
            program.compile()
            times.compiles += program.compile_seconds
        return program

    def to_array(self, tensor: tf.Tensor) -> Array:
        return self._context.target.to_array(tensor)

    def to_tensor(self, array: Array) -> tf.Tensor:
        start = time.perf_counter()
        tensor = self._context.target.to_tensor(array)  # which waits for its region
        times.xla += time.perf_counter() - start
        return tensor

    def wait(self, ok: Array) -> bool:
        return self._context.target.is_true(ok)


class _Uncompiled:
    is_compiled, refused, graph = False, None, None

    def ran_on_kernels(self, seconds: float) -> None:
        """It always does."""


class ListingBackend(XlaBackend):
    """Keeps the regions, to show their StableHLO, and leaves them to TensorFlow's kernels."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._regions: list[Region] = []

    def program(self, region: Region, lines: Sequence[Line]) -> Any:
        self._regions.append(region)
        return _Uncompiled()

    def listings(self) -> list[str]:
        from tfr_expand.lowering.programs import trace_program

        with self._context.target.settings():
            return [trace_program(region).lower().as_text() for region in self._regions]
