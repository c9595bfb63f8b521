"""Shape arithmetic on dynamic sizes. Its results are formulas, and no op of a region."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from eager_hooks.ir import folding, kernels
from eager_hooks.ir.region import Formula, Literal, TensorType, formula, literal, type_of
from eager_hooks.ir.size_rules._table import broadcast
from eager_hooks.ir.sizes import Dim, Sizes, equal, need
from eager_hooks.ir.specs import OpSpec

Value = Literal | Formula

_ELEMENTWISE: dict[str, Callable[..., Dim]] = {
    "Add": operator.add,
    "AddV2": operator.add,
    "Sub": operator.sub,
    "Neg": operator.neg,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "FloorMod": operator.mod,
    "Less": operator.lt,
    "LessEqual": operator.le,
    "Greater": operator.gt,
    "GreaterEqual": operator.ge,
    "Equal": equal,
    "NotEqual": lambda a, b: not equal(a, b),
    "Maximum": max,
    "Minimum": min,
    "Cast": lambda a: a,
    "Abs": lambda a: max(a, -a),
    "OnesLike": lambda a: 1,
    "ZerosLike": lambda a: 0,
}
_REDUCTIONS: dict[str, Callable[[Any], Dim]] = {
    "Max": max,
    "Min": min,
    "Prod": math.prod,
    "Sum": sum,
}
#: Ops that only move elements, with the operands that those come from.
_MOVES = {
    **dict.fromkeys(
        [
            "BroadcastTo",
            "EnsureShape",
            "ExpandDims",
            "GatherV2",
            "Identity",
            "Pad",
            "Reshape",
            "ReverseV2",
            "Slice",
            "SplitV",
            "Squeeze",
            "StopGradient",
            "StridedSlice",
            "Tile",
            "Transpose",
            "Unpack",
        ],
        slice(1),
    ),
    "ConcatV2": slice(-1),
    "Pack": slice(None),
    "Fill": slice(1, 2),
    "Split": slice(1, 2),
    "Select": slice(1, 3),
    "SelectV2": slice(1, 3),
    "TensorScatterUpdate": slice(0, 3, 2),
}


def of_shapes(spec: OpSpec, types: Sequence[TensorType]) -> list[Value]:
    """The results of one of `folding.SHAPE_OPS`."""
    dtype = spec.by_name.get("out_type", tf.int32)
    measure: Any = {"Rank": len, "Size": math.prod}.get(spec.name, list)
    return [_value(dtype, np.array(measure(type_.shape), object)) for type_ in types]


def of_values(spec: OpSpec, operands: Sequence[Value], sample: Sizes) -> list[Value] | None:
    """None if the op is more than shape arithmetic, and has to be part of the region."""
    name = spec.name
    if not (spec.may_fold and all(folding.is_shape_like(each.type) for each in operands)):
        return None
    moved = slice(len(operands) // 2, None) if name == "DynamicStitch" else _MOVES.get(name)
    if moved:
        return _moved(spec, operands, range(len(operands))[moved])
    if name not in {*_ELEMENTWISE, *_REDUCTIONS, *folding.INDEX_OPS}:
        return None
    results = spec.run([each.at(sample).tensor for each in operands])
    if not folding.is_shape_like(type_of(results[0])):
        return None
    arrays, dtype = list(map(_array, operands)), results[0].dtype
    if name in _ELEMENTWISE:
        found = [np.frompyfunc(_ELEMENTWISE[name], len(arrays), 1)(*arrays)]
    elif name in _REDUCTIONS:
        need(isinstance(operands[1], Literal) and results[0]._num_elements() == 1)
        found = [np.full(results[0].shape, _REDUCTIONS[name](operands[0].elements), object)]
    elif name == "ConcatOffset":
        found = _offsets(int(operands[0].elements[0]), arrays[1:])
    else:
        shape = broadcast(*(each.elements for each in operands))
        if name == "BroadcastGradientArgs":  # which only the comparisons just made decide
            return list(map(literal, results))
        found = [shape]
    return [_value(dtype, np.array(each, object)) for each in found]


def _array(value: Value) -> np.ndarray:
    return np.array(value.elements, object).reshape(value.type.shape)


def _value(dtype: tf.DType, array: np.ndarray) -> Value:
    if dtype.is_bool:
        return literal(kernels.constant(array.astype(bool)))
    need(all(dtype.min <= element <= dtype.max for element in array.flat))
    return formula(dtype, array.shape, tuple(array.flat))


def _offsets(axis: int, shapes: Sequence[np.ndarray]) -> list[np.ndarray]:
    offsets = [shape * 0 for shape in shapes]
    starts = itertools.accumulate((shape[axis] for shape in shapes), initial=0)
    for offset, start in zip(offsets, starts, strict=False):
        offset[axis] = start
    return offsets


def _moved(spec: OpSpec, operands: Sequence[Value], moved: range) -> list[Value] | None:
    """The kernel moves a number for each element, which shows where each one goes."""
    elements: list[Dim] = [0]
    tensors = []
    for position, operand in enumerate(operands):
        if position in moved:
            numbers = len(elements) + np.arange(operand.type.size).reshape(operand.type.shape)
            tensors.append(kernels.constant(numbers.astype(operand.type.dtype.as_numpy_dtype)))
            elements += operand.elements
        elif isinstance(operand, Literal):
            tensors.append(operand.tensor)
        else:
            return None
    results = spec.run(tensors)
    if not all(folding.is_shape_like(type_of(each)) for each in results):
        return None
    table = np.array(elements, object)
    return [_value(each.dtype, np.array(table[each._numpy()], object)) for each in results]
