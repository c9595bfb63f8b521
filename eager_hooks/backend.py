"""What the hooks ask of a compiler. They know nothing else about it."""

from collections.abc import Sequence
from typing import Any, Protocol

import tensorflow as tf

from eager_hooks.base.sites import Line
from eager_hooks.ir.graphs import Graph
from eager_hooks.ir.region import Attrs, Literal, Op, Region, TensorType
from eager_hooks.ir.registered import RegisteredFunction
from eager_hooks.ir.specs import Guard, Kernel, Support

#: A value on the backend's device.
Array = Any


class Program(Protocol):
    """A region as the backend sees it, compiled or not."""

    #: The op that turned out not to be lowerable, if any.
    refused: Op | None

    #: Whether it has an executable that is better than its graph.
    is_compiled: bool

    #: Whether it looks into the runs of its graph, so that no other graph can stand in for that.
    needs_own_graph: bool

    @property
    def graph(self) -> Graph | None:
        """Made when it is first asked for."""

    def ran_on_kernels(self, seconds: float) -> None: ...

    def ran_as_graph(self, seconds: float) -> None: ...

    def drop_graph(self, error: Exception) -> None:
        """Says that its graph has failed where the kernels have not."""

    def tripped(self) -> None:
        """Says that a run of its executable was thrown away, though the kernels raised nothing."""

    def __call__(self, ok: Array, inputs: Sequence[Array]) -> Sequence[Array] | None:
        """`ok`, the outputs and the written variables, whose old values it consumes.

        It does not wait for them. None means that it could not run and has touched nothing.
        """


class Callee(Protocol):
    """A function whose calls the backend may be able to take as ops."""

    #: Whether no call ever will be one.
    refused: bool
    #: Whether `expect` has been called.
    is_expecting: bool
    #: None until the backend has studied the function. The next three are set with it.
    attrs: Attrs | None
    guard: Guard | None
    #: The positions of the inputs that it needs as compile-time constants.
    static: list[int]
    #: The outputs that only hand back a variable, each with its input. The op leaves them out.
    handles: list[tuple[int, int]]

    def expect(self, kinds: tuple[TensorType | Literal, ...]) -> None:
        """Tells of a call, before it is studied, with the value of each operand that is small."""

    def constant_results(
        self, kinds: tuple[TensorType | Literal, ...]
    ) -> dict[int, Literal] | None:
        """Those that only shapes decide, by position. None while it cannot take such a call."""

    def ran_on_tensorflow(self, seconds: float) -> None:
        """Tells what the call that it was last asked about has taken."""


class Backend(Protocol):
    @property
    def ok(self) -> Array:
        """The `ok` flag while no guard has tripped."""

    def covers(self, name: str) -> bool: ...

    def support(self, name: str, attrs: Attrs) -> Support: ...

    def callee(self, registered: RegisteredFunction, kernel: Kernel) -> Callee:
        """`kernel` runs the function on TensorFlow."""

    def program(self, region: Region, lines: Sequence[Line]) -> Program:
        """The program of a region, given the line of the user's code behind each node."""

    def to_array(self, tensor: tf.Tensor) -> Array: ...

    def to_tensor(self, array: Array) -> tf.Tensor: ...

    def wait(self, ok: Array) -> bool:
        """The value of an `ok` flag, once its region has run."""
