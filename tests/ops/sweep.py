"""Checks ops and patterns on large inputs: `python -m tests.ops.sweep Sum layer_norm`.

It prints each name first, as XLA may hang or kill the process, and then the outcome.
"""

import faulthandler
import sys

import jax
import numpy as np
import tensorflow as tf

from tests.lowering.regions import lowered, run, traced
from tests.ops.calls import region_of, value
from tests.ops.enlarging import in_float32, large_calls
from tests.ops.patterns import PATTERNS
from tfr_expand.compiler.platforms import options_for
from tfr_expand.lowering.xla_options import CPU_SETS, EXACT

HANG_SECONDS = 600
# Long sums round more than the rows of the table do.
TOLERANCES = {"float16": 1e-2, "bfloat16": 6e-2, "float64": 1e-10, "complex128": 1e-10}
# These add the same few rows over and over, so their rounding errors do not cancel.
ADDS_COPIES = "SparseSegment"


def differs(got, want, slack=1):
    """How `got` differs from `want`, or None."""
    want = np.asarray(want)
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"{got.dtype}{got.shape} for {want.dtype}{want.shape}"
    if want.dtype.kind in "iub":
        same = got == want
    else:
        tolerance = slack * TOLERANCES.get(want.dtype.name, 2e-4)
        got, want = got.astype(np.complex128), want.astype(np.complex128)
        finite = abs(want[np.isfinite(want)])
        scale = np.quantile(finite, 0.75) if finite.size else 0
        with np.errstate(all="ignore"):
            same = np.isclose(got, want, tolerance, tolerance * scale, equal_nan=True)
    if same.all():
        return None
    return f"{(~same).sum()} of {same.size} differ, as {got[~same][0]} for {want[~same][0]}"


def runs(region, arrays):
    """The region's outputs under each set of options."""
    program, platform = lowered(region), jax.default_backend()
    for options in CPU_SETS if platform == "cpu" else [EXACT]:
        ok, outputs = run(program.compile(options_for(platform, options)), *arrays)
        assert ok, "a guard trips"
        yield outputs


def faults_of_op(op):
    calls = large_calls(op)
    assert calls, "no row grows into a large call"
    count = sum(len(call.op.results) for call in calls)
    for outputs in runs(region_of(calls), [value(x) for call in calls for x in call.inputs()]):
        results, variables = iter(outputs[:count]), iter(outputs[count:])
        for call in calls:
            slack = 0 if call.sample.exact else 5 if op.startswith(ADDS_COPIES) else 1
            for index, want in enumerate(call.expected):
                got = next(results if index < len(call.op.results) else variables)
                fault = index not in call.sample.unchecked and differs(got, want, slack)
                if fault and got.dtype.itemsize == 2 and got.dtype.kind not in "iu":
                    # Some kernels round after each addition of half floats, and we do not.
                    wide = in_float32(call).expected[index]
                    fault = differs(got, wide.astype(got.dtype), slack)
                if fault:
                    types = " ".join(f"{x.dtype}{list(x.shape)}" for x in map(value, call.operands))
                    yield f"result {index} of {types}: {fault}"


def faults_of_pattern(function, make):
    def flat(*tensors):
        return tf.nest.flatten(function(*tensors))

    arrays = make()
    expected = flat(*map(tf.constant, arrays))
    for outputs in runs(traced(flat, *arrays), arrays):
        for index, pair in enumerate(zip(outputs, expected, strict=True)):
            if fault := differs(*pair):
                yield f"result {index}: {fault}"


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(name, end="\t", flush=True)
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        try:
            faults = faults_of_pattern(*PATTERNS[name]) if name in PATTERNS else faults_of_op(name)
            outcome = "; ".join(dict.fromkeys(faults))
        except Exception as error:
            outcome = repr(error)
        print(outcome or "ok", flush=True)
