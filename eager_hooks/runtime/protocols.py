"""What a thread knows of the objects that the layers above hang on it."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import tensorflow as tf

from eager_hooks.core.lazy import LazyTensor
from eager_hooks.core.operands import Operand
from eager_hooks.core.templates import Label
from eager_hooks.core.trie import Trie
from eager_hooks.ir.specs import OpSpec, Signature


class Recording(Protocol):
    """Watches a call that runs for real, to make a template of it."""

    function: Callable[..., Any]
    observer: Any
    #: Its part of the counters by these names, to which other threads add as well.
    nodes: int
    calls_saved: int

    def add(
        self, label: Label, operands: Sequence[Operand], made: Sequence[LazyTensor], is_taped: bool
    ) -> None: ...

    def add_measured(self, made: Sequence[LazyTensor]) -> None: ...

    def inherit(self, assumptions: Any, *, is_untaped: bool) -> None: ...

    def made(self, tensors: Sequence[tf.Tensor]) -> bool: ...

    def note_effect(self) -> None: ...

    def rule_out(self) -> None: ...

    def speak_to_tapes(self) -> None: ...


class Tracer(Protocol):
    """A recording of a call with dynamic sizes, whose ops go to no region."""

    def takes(self, given: Sequence[Operand]) -> bool: ...

    def add_op(self, spec: OpSpec, given: Sequence[Operand]) -> list[tf.Tensor]: ...

    def emit(self, signature: Signature, operands: Sequence[Operand]) -> list[LazyTensor]: ...


class Block(Protocol):
    #: None for a block of plain eager.
    trie: Trie | None
