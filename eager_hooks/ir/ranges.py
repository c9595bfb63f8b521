"""Bounds on the values that an op can give, from bounds on its operands.

They prove that an index is in range without computing it. Floats have bounds only on their way from
the host through ops that move or convert them, since Keras casts labels to floats and back.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from eager_hooks.ir.region import Literal, Op, TensorType


class Range(NamedTuple):
    """The least and the greatest value, as Python numbers. No value is NaN."""

    low: Any
    high: Any

    def contains(self, other: Range) -> bool:
        return self.low <= other.low and other.high <= self.high


class Operands(NamedTuple):
    """What a rule can ask of an op's operands. It asks only for the ranges that it needs."""

    kinds: Sequence[Any]  # types, or literals for those that must be constants
    range_of: Callable[[int], Range | None]


class _Unknown(Exception):
    """An operand that a rule needs is a float that could be anything."""


Rule = Callable[[Callable[[int], Range], Sequence[Any]], Range]


@functools.cache
def of_dtype(dtype: tf.DType) -> Range | None:
    if dtype.is_bool:
        return Range(0, 1)
    return Range(int(dtype.min), int(dtype.max)) if dtype.is_integer else None


def of_array(array: np.ndarray) -> Range | None:
    if array.dtype.kind not in "biuf" or not array.size:
        return None
    low, high = array.min().item(), array.max().item()
    return Range(low, high) if math.isfinite(low) and math.isfinite(high) else None


def of_result(op: Op, position: int, operands: Operands) -> Range | None:
    """The range of the op's result at `position`. None for floats that could be anything."""
    type_ = op.results[position]
    assert type_
    widest = of_dtype(type_.dtype)
    rule = _MOVES.get(op.name) or (widest and _ARITHMETIC.get(op.name))
    if op.name == "TopKV2" and position == 1:
        rule = _places_in_a_row
    if ("Truncate", True) in op.attrs:  # such a cast does not round as NumPy's does
        return widest

    def known(operand: int) -> Range:
        found = operands.range_of(operand)
        if found is None:
            raise _Unknown
        return found

    try:
        found = rule(known, operands.kinds) if rule and type_.size else None
    except _Unknown:
        found = None
    return _converted(found, type_.dtype, widest) if found else widest


def _converted(exact: Range, dtype: tf.DType, widest: Range | None) -> Range | None:
    """Rounding keeps the order of values. Integers that overflow wrap, and could be anything."""
    if widest:
        whole = Range(int(exact.low), int(exact.high))
        return whole if widest.contains(whole) and not dtype.is_bool else widest
    if dtype not in (tf.float32, tf.float64):
        return None
    with np.errstate(over="ignore"):
        rounded = of_array(np.array(exact, np.float64).astype(dtype.as_numpy_dtype))
    # A kernel may round a huge integer once, where NumPy has just rounded it twice.
    return rounded if rounded and max(map(abs, rounded)) < 2**53 else None


def _shape(kind: TensorType | Literal) -> tuple[int, ...]:
    return kind.type.shape if isinstance(kind, Literal) else kind.shape


def _around(values: Iterable[Any]) -> Range:
    values = list(values)
    if not values:
        raise _Unknown
    return Range(min(values), max(values))


def _among(positions: slice, *extra: int) -> Rule:
    """For an op whose results are made of elements of the operands at `positions`, or `extra`."""

    def rule(x: Callable[[int], Range], kinds: Sequence[Any]) -> Range:
        filled = (n for n in range(len(kinds))[positions] if 0 not in _shape(kinds[n]))
        return _around([*(end for n in filled for end in x(n)), *extra])

    return rule


def _corners(combine: Callable[[Any, Any], Any]) -> Rule:
    """For an op that is monotonic in each of two operands."""
    return lambda x, kinds: _around(combine(a, b) for a in x(0) for b in x(1))


def _positive(divisors: Range) -> Range:
    if divisors.low <= 0:
        raise _Unknown
    return divisors


def _floor_mod(x: Callable[[int], Range], kinds: Sequence[Any]) -> Range:
    return Range(0, _positive(x(1)).high - 1)


def _floor_div(x: Callable[[int], Range], kinds: Sequence[Any]) -> Range:
    return _around(a // b for a in x(0) for b in _positive(x(1)))


def _clip(x: Callable[[int], Range], kinds: Sequence[Any]) -> Range:
    if x(1).high > x(2).low:  # kernels differ on which bound wins
        raise _Unknown
    return Range(*(max(min(*ends[::2]), ends[1]) for ends in zip(x(0), x(1), x(2), strict=True)))


def _sum(x: Callable[[int], Range], kinds: Sequence[Any]) -> Range:
    shape = _shape(kinds[0])
    terms = math.prod(shape[axis] for axis in {n % len(shape) for n in kinds[1].value.flat})
    return _around([0, *(terms * end for end in x(0))])


def _places_in_a_row(x: Callable[[int], Range], kinds: Sequence[Any]) -> Range:
    return Range(0, _shape(kinds[0])[-1] - 1)


def _steps(x: Callable[[int], Range], kinds: Sequence[Any]) -> Range:
    steps = range(*(kind.value.item() for kind in kinds))
    return _around([steps[0], steps[-1]])


def _each(names: str, rule: Rule) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), rule)


#: Ops that move or convert values, of any dtype. Their work is no more than their results' size.
_MOVES: dict[str, Rule] = {
    **_each(
        "BroadcastTo Cast CheckNumerics EnsureShape ExpandDims Gather GatherV2 Identity MirrorPad "
        "Reshape ReverseV2 Roll Slice Snapshot SplitV Squeeze StopGradient StridedSlice Tile "
        "Transpose Unpack",
        _among(slice(1)),
    ),
    **_each("GatherNd Pad", _among(slice(1), 0)),  # a gather may be told to give 0 for a bad index
    **_each("Fill Split", _among(slice(1, 2))),
    **_each("Select SelectV2", _among(slice(1, 3))),
    "ConcatV2": _among(slice(-1)),
    "Pack": _among(slice(None)),
    "PadV2": _among(slice(0, 3, 2)),
}

#: Ops on integers.
_ARITHMETIC: dict[str, Rule] = {
    **_each("Add AddV2", _corners(lambda a, b: a + b)),
    **_each("ArgMax ArgMin", lambda x, k: Range(0, _shape(k[0])[k[1].value.item()] - 1)),
    **_each("LowerBound UpperBound", lambda x, kinds: Range(0, _shape(kinds[0])[1])),
    **_each("Max Min TopKV2", _among(slice(1))),
    **_each(
        "StatelessRandomUniformInt StatelessRandomUniformIntV2",
        lambda x, kinds: _around([x(len(kinds) - 2).low, x(len(kinds) - 1).high - 1]),
    ),
    "Abs": lambda x, kinds: Range(max(x(0).low, 0), max(map(abs, x(0)))),
    "ClipByValue": _clip,
    "FloorDiv": _floor_div,
    "FloorMod": _floor_mod,
    "Maximum": _corners(max),
    "Minimum": _corners(min),
    "Mul": _corners(lambda a, b: a * b),
    "Neg": lambda x, kinds: _around(-end for end in x(0)),
    "OnesLike": lambda x, kinds: Range(1, 1),
    "Range": _steps,
    "Sub": _corners(lambda a, b: a - b),
    "Sum": _sum,
    "ZerosLike": lambda x, kinds: Range(0, 0),
}


def only_moves(name: str) -> bool:
    return name in _MOVES


class Bounded:
    """Stands for an array in a guard. A comparison is true only where it is sure to be.

    Whatever else a guard might do with an array raises `AttributeError` or `TypeError`.
    """

    __array_ufunc__ = None  # so that NumPy leaves `array < bounded` to us

    def __init__(self, type_: TensorType, low: Any, high: Any) -> None:
        """`low` and `high` are numbers, or lists with one for each place along the last axis."""
        self.shape, self.ndim, self.size = type_.shape, len(type_.shape), type_.size
        self.dtype = np.dtype(type_.dtype.as_numpy_dtype)
        self.low, self.high = np.array(low, self.dtype), np.array(high, self.dtype)

    def __lt__(self, other: Any) -> Any:
        return self.high < getattr(other, "low", other)

    def __le__(self, other: Any) -> Any:
        return self.high <= getattr(other, "low", other)

    def __gt__(self, other: Any) -> Any:
        return self.low > getattr(other, "high", other)

    def __ge__(self, other: Any) -> Any:
        return self.low >= getattr(other, "high", other)

    def __ne__(self, other: Any) -> Any:
        return (self < other) | (self > other)
