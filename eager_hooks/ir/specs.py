"""What is known of an op before its operands' values are: its spec, and its signatures."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol

import tensorflow as tf

from eager_hooks.base import tf_private
from eager_hooks.base.errors import HostOpError
from eager_hooks.ir import folding, kernels, slices
from eager_hooks.ir.region import Attrs, Formula, Literal, Op, TensorType, type_of, writes
from eager_hooks.ir.schemas import schema
from eager_hooks.ir.sizes import Dim, Size, Sizes

Kinds = tuple[TensorType | Literal, ...]
DynamicKinds = tuple[TensorType | Literal | Formula, ...]

# The length of each result is known only once it has run. None of them has a gradient.
_SIZED_BY_VALUES = frozenset(
    {"NonMaxSuppressionV2", "NonMaxSuppressionV3", "Unique", "UniqueWithCounts", "Where"}
)

Kernel = Callable[[Sequence[tf.Tensor]], list[tf.Tensor]]


class Guard(Protocol):
    """The check that an op's kernel makes on values."""

    @property
    def checks(self) -> tuple[str, ...]:
        """The inputs whose values decide. It is empty if that is not known."""

    @property
    def host_inputs(self) -> tuple[str, ...] | None:
        """The same if `holds` can tell from them, or None if only running the op can."""

    @property
    def raises(self) -> bool:
        """False if the kernel never refuses, so that no one has to wait for the guard."""

    def holds(self, op: Op, operands: Sequence[Any]) -> Any:
        """Takes NumPy arrays for those inputs and for constants, and types for the others."""


class Support(NamedTuple):
    """How the backend takes an op with certain attributes."""

    static: frozenset[str]  # the inputs that it needs as compile-time constants
    guard: Guard | None
    kernel: Kernel | None  # what runs in place of TensorFlow's kernel, if a user has replaced it
    is_lowered: bool = True  # or else only a graph can hold it


class FlatAttrs(tuple[Any, ...]):
    """A spec's attributes as a tape takes them and gives them back. As a key, it is its spec."""

    __slots__ = ()
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other


class OpSpec:
    """An op with all of its attributes, on operands of any shape."""

    def __init__(self, name: str, attrs: Attrs, support: Support) -> None:
        self.name = name
        self.attrs = attrs
        self.by_name = dict(attrs)
        self.flat_attrs = FlatAttrs(kernels.flat_attrs(name, attrs))
        self.result_count = schema(name).result_count(self.by_name)
        self.kernel = support.kernel
        self._is_identity = name in ("Identity", "StopGradient") and support.kernel is None
        self.guard = support.guard
        #: Whether its kernel may refuse the values that it is given.
        self.may_raise = bool(support.guard and support.guard.raises)
        self.may_fold = not schema(name).op_def.is_stateful and support.kernel is None
        is_unique_floats = name.startswith("Unique") and not self.by_name["T"].is_integer
        #: Whether it runs at once, on a look at its operands, and leaves the region whole.
        self.has_sizes_by_values = name in _SIZED_BY_VALUES and not (
            support.kernel or is_unique_floats
        )
        self.bounds = slices.BOUNDS.get(name, ())
        names = schema(name).names(self.by_name)
        self.static = tuple(i for i, each in enumerate(names) if each in support.static)
        self.is_lowered = support.is_lowered
        checks = support.guard.checks if support.guard else ()
        #: The operands whose values decide the guard, if they are known.
        self.checked = tuple(i for i, each in enumerate(names) if each in checks)
        #: Whether `Signature.accepts` can tell from them, without running the op.
        self.is_predictable = bool(self.checked and support.guard and support.guard.host_inputs)

    def run(self, tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """The kernel's results.

        It fails with `KernelError`, as the stock fast path does. That sets an op's own error apart
        from the deferred error of an earlier one, which is an `OpError`.
        """
        if self._is_identity:
            return list(tensors)
        try:
            if self.kernel:
                return self.kernel(tensors)
            return kernels.execute(self.name, tensors, self.flat_attrs, self.result_count) or []
        except tf.errors.OpError as error:
            failure = tf_private.KernelError(
                error.message, error.error_code, error.experimental_payloads
            )
        raise failure

    def is_shape_arithmetic(self, given: Sequence[object]) -> bool:
        return self.may_fold and all(
            type(operand) is Literal and folding.is_shape_like(operand.type) for operand in given
        )


class Signature:
    """A spec on operands of certain types, with the values of those that must be constants."""

    #: Its dynamic sizes, if it has any.
    dims: tuple[Dim, ...] = ()

    def __init__(self, spec: OpSpec, kinds: DynamicKinds, attrs: Attrs) -> None:
        self.spec = spec
        self.kinds = kinds
        self.types = tuple(kind if isinstance(kind, TensorType) else kind.type for kind in kinds)
        #: None until a kernel has shown the types of the results.
        self.op: Op | None = None
        self.results: tuple[TensorType, ...] = ()
        #: How often it has run at once, with its results checked against those types.
        self.runs = 0
        #: Whether it has turned out to be a host op after all.
        self.refused = False
        #: The positions of the variables that it writes.
        self.written = tuple(
            position
            for position, type_ in enumerate(self.types)
            if type_.is_variable and writes(spec.name, attrs, position)
        )
        self._attrs = attrs

    @staticmethod
    def by_rule(spec: OpSpec, kinds: DynamicKinds, results: tuple[TensorType, ...]) -> Signature:
        """For results whose types a size rule has given."""
        found = _by_rule.get(key := (spec, kinds, results))
        if found is None:
            numbers = (
                k.shape if isinstance(k, TensorType) else k.elements for k in kinds + results
            )
            dims = tuple({dim: None for each in numbers for dim in each if type(dim) is Size})
            attrs = spec.attrs
            if spec.bounds and not dims:
                values = [k.value if isinstance(k, Literal) else k for k in kinds]
                attrs += (("extents", slices.extents(spec.name, spec.by_name, values)),)
            found = Signature(spec, kinds, attrs)
            found.dims, found.results, found.op = dims, results, Op(spec.name, attrs, results)
            found = _by_rule.setdefault(key, found)
        return found

    def at(self, sizes: Sizes) -> Signature:
        if not self.dims:
            return self
        kinds = tuple([kind.at(sizes) for kind in self.kinds])
        return Signature.by_rule(self.spec, kinds, tuple([t.at(sizes) for t in self.results]))

    def learn(self, results: Sequence[tf.Tensor]) -> None:
        """Takes the types of a kernel's results, which must be the same at every run."""
        types = tuple(map(type_of, results))
        self.runs += 1
        if self.op is None:
            self.results, self.op = types, Op(self.spec.name, self._attrs, types)
        elif types != self.results:
            self.refused = True
            raise HostOpError("the shapes of its results depend on values")

    def accepts(self, checked: Sequence[Any]) -> bool:
        """Whether the guard holds for these arrays, given in the order of `spec.checked`."""
        assert self.spec.guard and self.op
        values: list[Any] = [k.value if isinstance(k, Literal) else k for k in self.kinds]
        for position, value in zip(self.spec.checked, checked, strict=True):
            values[position] = value
        return bool(self.spec.guard.holds(self.op, values))


_by_rule = weakref.WeakValueDictionary[Hashable, Signature]()
