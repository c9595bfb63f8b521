"""Runs a region on the two tiers that are TensorFlow's: op by op on kernels, or as a graph.

Each run is made under the lock, which fetches its operands. Calling it needs none.
"""

import time
from collections.abc import Container, Hashable, Sequence
from typing import TypeVar

import tensorflow as tf

from eager_hooks.base import tf_private
from eager_hooks.base.atomic import unlocked
from eager_hooks.base.errors import in_eagers_words, late_error
from eager_hooks.base.times import times
from eager_hooks.core.cursor import Cursor
from eager_hooks.core.lazy import LazyTensor
from eager_hooks.core.operands import Operand, as_variable, on_host
from eager_hooks.core.templates import Template
from eager_hooks.ir import kernels
from eager_hooks.ir.graphs import Graph
from eager_hooks.ir.interpreter import Runnable, interpret
from eager_hooks.ir.sizes import Sizes
from eager_hooks.runtime.exits import Specialisation
from eager_hooks.runtime.metrics import counts

N = TypeVar("N", bound=Hashable)


def run_at_once(
    cursor: Cursor,
    template: Template,
    operands: Sequence[Operand],
    sizes: Sizes,
    *,
    keeps_all: bool,
) -> dict[Hashable, tf.Tensor]:
    """The values of a template that is to join a cold region. Other threads go on meanwhile."""
    values: dict[Hashable, tf.Tensor] = {
        n: on_host(operands[n], writing=n in template.written) for n in template.inputs
    }
    constants = [each.at(sizes).tensor for each in template.constants]
    values.update(enumerate(constants, -len(constants)))
    keep = None if keeps_all or len(template.program) == 1 else set(template.outputs)
    claimed = []
    try:
        for position in template.written:  # or another thread could take it to the device
            claimed.append(state := as_variable(operands[position]))
            state.foreign += 1
        unlocked(_timed, cursor, template.program, values, keep)
    finally:
        for state in claimed:
            state.foreign -= 1
    return values


def _timed(
    cursor: Cursor,
    program: Sequence[Runnable[N]],
    values: dict[N, tf.Tensor],
    keep: Container[N] | None,
) -> None:
    start = time.perf_counter()
    interpret(program, values, keep)
    cursor.kernel_seconds += (seconds := time.perf_counter() - start)
    times.kernels += seconds
    counts.ops_on_tf += len(program)


class KernelRun:
    """Runs the pending ops one by one, and raises what eager does for the first that fails."""

    def __init__(self, cursor: Cursor) -> None:
        self._cursor, self._nodes, sources = cursor, cursor.node.ops(), cursor.sources
        written = {slot for node in self._nodes for slot in node.written}
        used = {slot for node in self._nodes for slot in node.operands if slot in sources}
        self._values = {slot: on_host(sources[slot], writing=slot in written) for slot in used}
        #: Whether it is all TensorFlow's own code, which never needs our lock.
        self.is_native = not any(node.op.spec.kernel for node in self._nodes)

    def __call__(self) -> None:
        cursor, held, failure = self._cursor, self._cursor.held(), None
        try:
            _timed(cursor, self._nodes, self._values, held)
        except tf_private.KernelError as error:
            failure = error
        for slot, tensor in held.items():
            tensor._real, tensor._array = self._values.get(slot), None
        if failure:
            counts.ops_on_tf += failure.place
            node = self._nodes[failure.place]
            line, node.proof = cursor.lines.get(node), None
            if line:
                cursor.trie.failed_lines.add(line)
            raised = late_error(failure, node.op.spec.name, line)
            raised.node = node
            cursor.fail(raised)
            raise raised


class GraphRun:
    """A graph that fails says nothing of its other results. So the variables are put back and the
    kernels run the region, which gives eager's exception and leaves eager's state."""

    def __init__(
        self, cursor: Cursor, graph: Graph, how: Specialisation, held: dict[int, LazyTensor]
    ) -> None:
        self._cursor, self._graph, self._outputs, self._held = cursor, graph, how.outputs, held
        self.is_native = graph.is_native
        self.seconds = 0.0
        #: The graph's error, if the kernels have taken over.
        self.failure: Exception | None = None
        sources, written = cursor.sources, graph.written
        self._inputs = [on_host(sources[s], writing=n in written) for n, s in enumerate(how.inputs)]
        # Holding a variable's old value makes its next write a copy, so we hold only those at risk.
        at_risk = graph.written_early if cursor.guarded else frozenset()
        self._old_values = {
            number: kernels.read(self._inputs[number], graph.region.inputs[number].dtype)
            for number in (at_risk if graph.has_run else written)
        }

    def __call__(self) -> None:
        start = time.perf_counter()
        try:
            results = self._graph.run(self._inputs)
        except tf_private.KernelError as error:
            self.failure = in_eagers_words(error)
        except tf.errors.OpError as error:
            self.failure = error
        else:
            self.seconds, self._graph.has_run = time.perf_counter() - start, True
            times.graphs += self.seconds
            for slot, tensor in zip(self._outputs, results, strict=True):
                if slot in self._held:
                    self._held[slot]._real = tensor
            return
        self._leave_to_kernels(self.failure)

    def _leave_to_kernels(self, failure: Exception) -> None:
        cursor = self._cursor
        is_a_check = cursor.guarded and not isinstance(failure, tf.errors.ResourceExhaustedError)
        if not (is_a_check or self._old_values.keys() == self._graph.written):
            failure.add_note(
                "tfr_expand: this is raised late, by a graph of several ops. Its results are lost, "
                "and some of its updates of variables may have been applied."
            )
            raise failure
        for number, value in self._old_values.items():
            kernels.assign(self._inputs[number], value)
        KernelRun(cursor)()
