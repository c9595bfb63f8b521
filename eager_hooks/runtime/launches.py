"""Regions that were launched on the device and whose guards no one has looked at yet."""

import collections
import time
import weakref
from typing import NamedTuple

import tensorflow as tf

from eager_hooks.backend import Array, Backend, Program
from eager_hooks.base.times import times
from eager_hooks.core.cursor import Cursor
from eager_hooks.core.lazy import LazyTensor
from eager_hooks.core.operands import as_variable, on_device
from eager_hooks.core.variables import VariableState
from eager_hooks.runtime.exits import Specialisation
from eager_hooks.runtime.metrics import counts
from eager_hooks.runtime.on_tensorflow import KernelRun


class Launch(NamedTuple):
    ok: Array
    backend: Backend
    program: Program
    written: list[VariableState]
    #: If a guard in it or before it can trip: its cursor and its results, kept for a replay.
    cursor: Cursor | None = None
    results: list[LazyTensor] | None = None


class Launches:
    def __init__(self) -> None:
        self.queue: collections.deque[Launch] = collections.deque()
        #: The regions that may yet have to be replayed, in order.
        self.unsettled: list[Cursor] = []

    def launch(self, cursor: Cursor, how: Specialisation, held: dict[int, LazyTensor]) -> bool:
        """Starts the region's executable, or says that it cannot run."""
        backend, sources = cursor.trie.backend, cursor.sources
        ok = self.queue[-1].ok if self.unsettled else backend.ok
        written = [as_variable(sources[slot]) for slot in how.written]
        start = time.perf_counter()
        try:
            results = how.program(ok, [on_device(sources[slot], backend) for slot in how.inputs])
        except tf.errors.OpError as error:
            for state in written:
                state.lose(error)
            raise
        times.xla += time.perf_counter() - start
        if results is None:
            return False
        values = iter(results)
        ok = next(values)
        for slot, array in zip(how.outputs, values, strict=False):
            if slot in held:
                held[slot]._array = array
        for state, array in zip(written, values, strict=True):
            state.update(array)
        counts.executions += 1
        counts.ops_on_xla += cursor.node.size
        # Even a guard that held on the host is worked out again, and has the last word.
        if how.has_guards or self.unsettled:
            twins = [tensor._twin() for tensor in held.values()]
            cursor.results = dict(zip(held, map(weakref.ref, twins), strict=True))
            self.unsettled.append(cursor)
            self.queue.append(Launch(ok, backend, how.program, written, cursor, twins))
        else:
            self.queue.append(Launch(ok, backend, how.program, written))
        return True

    def all_held(self, keep: int = 0) -> bool:
        """Waits for all but the last `keep` regions, and says whether their guards held."""
        while len(self.queue) > keep:
            launch, start = self.queue[0], time.perf_counter()
            try:
                has_held = launch.backend.wait(launch.ok)
            except tf.errors.OpError as error:
                self._lose_all(error)
                raise
            times.xla += time.perf_counter() - start
            if not has_held:
                return False
            # A signal's handler may have settled it meanwhile.
            if self.queue and self.queue[0] is launch:
                if launch.cursor in self.unsettled:
                    self.unsettled.remove(launch.cursor)
                self.queue.popleft()
                if launch.cursor:
                    launch.cursor.release()
        return True

    def _lose_all(self, error: tf.errors.OpError) -> None:
        """The device has failed, after the old values of the variables were donated."""
        for launch in self.queue:
            for state in launch.written:
                state.lose(error)
        self.queue.clear()
        self.unsettled.clear()

    def recover(self) -> None:
        """Replays the tripped region, and those after it, on TensorFlow's kernels.

        Their writes were masked, so the variables are as they were before it. The kernels raise
        eager's exception at eager's op, unless the guard was too cautious.
        """
        launches, cursors, self.unsettled = list(self.queue), self.unsettled, []
        self.queue.clear()
        counts.ops_on_xla -= sum(cursor.node.size for cursor in cursors)
        try:
            for cursor in cursors:
                KernelRun(cursor)()
        except BaseException as error:
            for cursor in cursors:
                cursor.fail(error)
            raise
        finally:
            for cursor in cursors:
                cursor.release()
        launches[0].program.tripped()
