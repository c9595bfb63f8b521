"""Each size rule against its kernel, on the table's samples with other sizes."""

import itertools
import random

import numpy as np
import pytest
import tensorflow as tf

from eager_hooks.base import tf_private
from eager_hooks.ir import kernels, shape_arithmetic
from eager_hooks.ir.region import Literal, formula, tensor_type, type_of
from eager_hooks.ir.size_rules import RULES, shapes_of_results
from eager_hooks.ir.sizes import Sample, Untraceable, evaluator, settled
from eager_hooks.ir.specs import OpSpec, Signature
from tests.ops import table
from tests.ops.arrays import array, i32
from tests.ops.calls import SAMPLES, run_kernel, value
from tfr_expand.passes.support import OLDER_KERNELS, support_for

_SPARSE = {"a_indices": np.int64([[0, 1], [1, 0], [1, 1]]), "a_values": array((3,))}
# The table has only ops with a lowering, and its indices of `SparseToDense` have other ranks.
MORE = {
    "SparseToDense": {
        "sparse_indices": _SPARSE["a_indices"],
        "output_shape": np.int64([4, 5]),
        "sparse_values": _SPARSE["a_values"],
        "default_value": np.float32(0),
    },
    "SparseTensorDenseMatMul": {**_SPARSE, "a_shape": np.int64([4, 5]), "b": array((5, 6))},
}
ROWS, TRIALS = 6, 40


def rows(op):
    """The largest samples that differ in more than their dtypes and data."""
    samples = [table.Sample(op, MORE[op])] if op in MORE else SAMPLES[op]
    found = {}
    for sample in samples:
        leaves = [getattr(x, "value", x) for x in tf.nest.flatten(sample.arguments)]
        shapes = [
            x.shape if np.size(x) > 8 or x.dtype.kind != "i" else x.tolist()
            for x in leaves
            if isinstance(x, np.ndarray)
        ]
        plain = [x for x in leaves if not isinstance(x, np.ndarray | tf.DType)]
        if not sample.raises and sample.tier != "host":
            found.setdefault(repr((shapes, plain)), (sum(map(np.size, leaves)), sample))
    return [sample for _, sample in sorted(found.values(), key=lambda pair: -pair[0])[:ROWS]]


def generalised(spec, operands, sample, *, by_value):
    """Kinds in which each number above 1 is a symbol: of its own, or one for each value."""
    symbols = {}

    def dim(number):
        key = number if by_value else object()
        if 1 < number < 1000 and key not in symbols:
            symbols[key] = sample.new_symbol(number)
        return settled(symbols[key]) if key in symbols else number

    kinds = []
    for position, operand in enumerate(operands):
        x, is_variable = value(operand), isinstance(operand, table.Var)
        dtype, is_sizing = tf.as_dtype(x.dtype), position in (*spec.static, *spec.bounds)
        is_sizing |= spec.name == "Roll" and position > 0
        if dtype.is_integer and (is_sizing or (not spec.is_lowered and x.ndim == 1)):
            kinds.append(formula(dtype, x.shape, tuple(map(dim, x.ravel().tolist()))))
        else:
            shape = x.shape if is_variable else tuple(map(dim, x.shape))
            kinds.append(tensor_type(dtype.as_datatype_enum, shape, is_variable))
    return tuple(kinds)


def tensor_for(kind, operand):
    if isinstance(kind, Literal):
        return kind.tensor
    old = value(operand)
    x = np.resize(old, kind.shape) if old.size else np.zeros(kind.shape, old.dtype)
    tensor = tf.constant(x)
    return kernels.scratch_variable(tensor) if kind.is_variable else tensor


def is_refused_by_guard(signature, tensors):
    spec = signature.spec
    if not spec.is_predictable:
        return spec.may_raise
    return not signature.accepts([np.asarray(tensors[n]) for n in spec.checked])


def check(call, rng, *, by_value):
    """How many other sizes the rule has served."""
    spec = OpSpec(
        call.op.name,
        attrs := tuple(a for a in call.op.attrs if a[0] != "extents"),
        support_for(call.op.name, attrs),
    )
    sample, seen = Sample(), [type_.shape for type_ in call.op.results]
    with sample:
        kinds = generalised(spec, call.operands, sample, by_value=by_value)
        try:
            shapes = shapes_of_results(spec.name, spec.by_name, kinds, seen)
        except Untraceable:
            return 0
    assert [evaluator(s)(sample.values) for s in shapes] == seen
    pairs = zip(call.op.results, shapes, strict=True)
    signature = Signature.by_rule(
        spec, kinds, tuple(tensor_type(t.give_enum(), s) for t, s in pairs)
    )
    holds, served = sample.conditions(), set()
    for _ in range(TRIALS):
        factor = rng.choice([1, 1, 2])
        sizes = tuple(
            factor * n if rng.random() < 0.7 else rng.randint(2, 7) for n in sample.values
        )
        if len(served) > 5 or sizes in served or list(sizes) == sample.values or not holds(sizes):
            continue
        fixed = signature.at(sizes)
        tensors = list(map(tensor_for, fixed.kinds, call.operands))
        try:
            results = spec.run(tensors)
        except tf_private.KernelError as error:
            assert is_refused_by_guard(fixed, tensors), f"{fixed.kinds}: {error.message}"
        else:
            assert tuple(map(type_of, results)) == fixed.results, fixed.kinds
        served.add(sizes)
    return len(served)


@pytest.mark.parametrize("op", sorted(RULES.keys() - OLDER_KERNELS))
def test_where_a_rules_conditions_hold_the_kernel_gives_its_shapes(op):
    rng, calls = random.Random(0), list(map(run_kernel, rows(op)))
    served = [check(call, rng, by_value=way) for call in calls for way in (True, False)]
    is_all_variables = op.startswith("Assign")
    assert sum(served) or is_all_variables, "no sample has been tried with other sizes"


def spec_of(name, **attrs):
    attrs = tuple(attrs.items())
    return OpSpec(name, attrs, support_for(name, attrs))


_T = {"T": tf.int32}
ARITHMETIC = [
    *((spec_of(name, **_T), [(2,), (2,)]) for name in ["AddV2", "Sub", "Mul", "FloorDiv"]),
    *((spec_of(name, **_T), [(2,), ()]) for name in ["FloorMod", "Maximum", "Less", "Equal"]),
    *((spec_of(name, **_T), [(3,), (2,)]) for name in ["BroadcastArgs", "BroadcastGradientArgs"]),
    *(
        (spec_of(name, keep_dims=False, Tidx=tf.int32, **_T), [(3,), i32(0)])
        for name in ["Prod", "Min"]
    ),
    (spec_of("Pack", N=2, axis=1, **_T), [(2,), (2,)]),
    (spec_of("ConcatV2", N=2, Tidx=tf.int32, **_T), [(2,), (1,), i32(0)]),
    (spec_of("ConcatOffset", N=2, shape_type=tf.int32), [i32(0), (1,), (1,)]),
    (spec_of("DynamicStitch", N=2, **_T), [i32([0, 1]), i32([1]), (2,), (1,)]),
]


@pytest.mark.parametrize(("spec", "operands"), ARITHMETIC, ids=[s.name for s, _ in ARITHMETIC])
def test_shape_arithmetic_gives_the_kernels_values(spec, operands):
    count = sum(int(np.prod(each)) for each in operands if type(each) is tuple)
    candidates = list(itertools.product([1, 2, 5], repeat=count))
    served = 0
    for values in random.Random(0).sample(candidates, min(12, len(candidates))):
        sample = Sample()
        symbols = iter([sample.new_symbol(each) for each in values])
        given = [
            formula(tf.int32, x, tuple(itertools.islice(symbols, int(np.prod(x)))))
            if type(x) is tuple
            else formula(tf.int32, np.shape(x), tuple(np.ravel(x).tolist()))
            for x in operands
        ]
        try:
            with sample:
                results = shape_arithmetic.of_values(spec, given, sample.values)
        except tf_private.KernelError:
            continue
        for sizes in filter(sample.conditions(), candidates):
            want = spec.run([each.at(sizes).tensor for each in given])
            got = [each.at(sizes).value.tolist() for each in results]
            assert got == [each.numpy().tolist() for each in want]
            served += sizes != values
    assert served
