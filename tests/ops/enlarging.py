"""Makes large calls out of the rows of the table, since XLA takes other paths for large inputs.

A row grows along all the axes that have one length, so operands that agreed still do. Whether the
result is a valid call is for the kernel to say.
"""

import dataclasses
import math

import numpy as np
import tensorflow as tf

from eager_hooks.ir.schemas import schema
from tests.ops import table
from tests.ops.arrays import BF16
from tests.ops.calls import SAMPLES, raw_name, run_kernel, tier_that_takes, value
from tfr_expand.passes import support

#: Past the sizes at which XLA calls libraries, reduces in trees and splits loops among threads.
SIZE = 70_001
_MAX_SIZE = 16 * SIZE
_MAX_ROWS_OF_A_DTYPE = 6

# Inputs that hold lengths, and grow with the axes.
_LENGTHS = {"depth", "dims", "fft_length", "filter_sizes", "input_sizes", "multiples", "num"}
_LENGTHS |= {"num_samples", "orig_input_shape", "output_shape", "shape", "limit"}
# Inputs that are computed, but whose own length means something else than an amount of data.
_FIXED = {"begin", "counter", "end", "key", "seed", "shift"}
# Rows drawn from a small matrix would make a singular one.
_ON_MATRICES = {"Cholesky", "LogMatrixDeterminant", "Lu", "MatrixDeterminant", "MatrixInverse"}
_ON_MATRICES |= {"MatrixSolve", "MatrixSolveLs", "MatrixTriangularSolve", "TridiagonalSolve"}
# Whether a long product overflows on the way depends on its order, unless its factors are near 1.
_PRODUCTS = ("Prod", "Cumprod", "ScatterMul", "ScatterDiv")


def large_calls(op):
    """Calls with a large operand or result, which the op's kernel and some tier take."""
    calls = []
    for sample in _rows(op):
        lengths = _lengths(sample)
        # Single precision has the most paths, so it grows in each way. Others grow in one.
        ways = [lengths] * (len(lengths) > 1) + [[length] for length in lengths]
        grown = filter(None, (_large_call(sample, way) for way in ways))
        calls += grown if "float32" in _dtypes(sample) else filter(None, [next(grown, None)])
    return calls


def in_float32(call):
    """The same call with float32 for its half floats."""

    def widened(x):
        if isinstance(x, table.Var):
            return table.Var(widened(x.value))
        return x.astype(np.float32) if getattr(x, "dtype", None) in (np.float16, BF16) else x

    arguments = tf.nest.map_structure(widened, call.sample.arguments)
    return run_kernel(dataclasses.replace(call.sample, arguments=arguments))


def _arrays(sample):
    """The inputs that may grow, by their names as arguments."""
    found = {}
    for name in schema(sample.op).input_names:
        key = name if name in sample.arguments else raw_name(sample.op, name)
        is_fixed = name in _FIXED or name in support.static_inputs(sample.op)
        if not is_fixed or name in _LENGTHS or name == "segment_ids":
            found[key] = list(map(value, tf.nest.flatten(sample.arguments[key])))
    return found


def _holds_lengths(key, x):
    return key in _LENGTHS and value(x).dtype.kind == "i"


def _dtypes(sample):
    names = [x.dtype.name for arrays in _arrays(sample).values() for x in arrays]
    return (*names[:1], *(x.name for x in sample.arguments.values() if isinstance(x, tf.DType)))


def _rows(op):
    """A few rows of each dtype, spread over the table."""
    by_dtypes = {}
    for sample in SAMPLES[op]:
        is_empty = any(not x.size for arrays in _arrays(sample).values() for x in arrays[:1])
        # This kernel counts rows in the data's dtype, and dies where the count wraps round to zero.
        dies = op == "SegmentMean" and _dtypes(sample)[0].endswith("int8")
        if not (sample.raises or sample.replays or sample.tier == "host" or is_empty or dies):
            by_dtypes.setdefault(_dtypes(sample), []).append(sample)
    for rows in by_dtypes.values():
        yield from rows[:: math.ceil(len(rows) / _MAX_ROWS_OF_A_DTYPE)]


def _shapes(sample):
    return [
        tuple(x.ravel().tolist()) if _holds_lengths(key, x) else x.shape
        for key, arrays in _arrays(sample).items()
        for x in arrays
    ]


def _lengths(sample):
    shapes = _shapes(sample)
    lengths = {length for shape in shapes if all(shape) for length in shape if 0 < length < SIZE}
    if sample.op in _ON_MATRICES:
        lengths -= set(shapes[0][-2:])
    return sorted(lengths)


def _large_call(sample, lengths, size=SIZE):
    factor = min(
        (size / math.prod(map(abs, shape))) ** (1 / count)
        for shape in _shapes(sample)
        if all(shape) and (count := sum(length in lengths for length in shape))
    )
    rng = np.random.default_rng(0)
    picks = {n: rng.integers(n, size=math.ceil(n * max(factor, 1))) for n in lengths}
    if "segment_ids" in sample.arguments:
        picks = {length: np.sort(each) for length, each in picks.items()}
    arguments = dict(sample.arguments)
    for key in _arrays(sample):
        arguments[key] = tf.nest.map_structure(
            lambda x, key=key: _grown(sample.op, key, x, picks, rng), arguments[key]
        )
    try:
        if _result_size(sample, arguments) > _MAX_SIZE:
            return _large_call(sample, lengths, size // 16) if size > 16 else None
        call = run_kernel(dataclasses.replace(sample, arguments=arguments))
    except (AssertionError, ValueError, tf.errors.OpError):
        return None
    return None if call.expected is None or tier_that_takes(call) == "host" else call


def _result_size(sample, arguments):
    """By shape inference, which also refuses most bad calls before a kernel can abort on them."""

    def symbolic(x):
        if isinstance(x, table.Var):
            return tf.raw_ops.VarHandleOp(dtype=x.value.dtype, shape=x.value.shape)
        if not isinstance(x, np.ndarray | np.generic):
            return x
        is_shape = x.size < 99 and x.dtype in (np.int32, np.int64)
        return tf.constant(x) if is_shape else tf.raw_ops.Placeholder(dtype=x.dtype, shape=x.shape)

    with tf.Graph().as_default() as graph:
        getattr(tf.raw_ops, sample.op)(**tf.nest.map_structure(symbolic, arguments))
    return sum(x.shape.num_elements() or 0 for x in graph.get_operations()[-1].outputs)


def _grown(op, key, x, picks, rng):
    if isinstance(x, table.Var):
        return table.Var(_grown(op, key, x.value, picks, rng))
    x = np.asarray(x)
    if _holds_lengths(key, x):
        lengths = [len(picks[n]) if n in picks else n for n in x.ravel().tolist()]
        return np.array(lengths).astype(x.dtype).reshape(x.shape)
    shape = x.shape
    for axis, length in enumerate(shape):
        x = x.take(picks[length], axis) if length in picks else x
    if x.shape == shape or x.dtype.kind in "iub":
        return x
    # Copies of a few values would hide a result that comes from the wrong place.
    if op.endswith(_PRODUCTS):
        return rng.uniform(0.999, 1.001, x.shape).astype(x.dtype)
    with np.errstate(invalid="ignore"):
        return (x * rng.choice(np.linspace(0.9, 1, 101), x.shape)).astype(x.dtype)
