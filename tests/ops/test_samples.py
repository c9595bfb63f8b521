"""Every covered op, on every row of the table, against TensorFlow's own kernel."""

import numpy as np
import pytest

from eager_hooks.ir.schemas import schema
from tests.lowering.regions import compiled, run
from tests.ops.calls import (
    COLLECTIVES,
    SAMPLES,
    input_type,
    region_of,
    run_kernel,
    tier_that_takes,
    value,
)
from tfr_expand.lowering import tiers
from tfr_expand.passes import support
from tfr_expand.passes.guards import can_raise, guard_of

TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float64": 1e-11, "complex128": 1e-11}


def run_on_xla(calls):
    inputs = [value(x) for call in calls for x in call.inputs()]
    return run(compiled(region_of(calls)), *inputs)


def assert_same(got, want, sample):
    want, message = np.asarray(want), str(sample)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), message
    if want.dtype.kind in "iub":
        np.testing.assert_array_equal(got, want, message)
        return
    tolerance = 0 if sample.exact else sample.tolerance * TOLERANCES.get(want.dtype.name, 1e-5)
    wide = np.complex128 if want.dtype.kind == "c" else np.float64
    got, want = got.astype(wide), want.astype(wide)
    finite = np.abs(want[np.isfinite(want)])
    scale = min(np.median(finite), 1.0) if finite.size else 0.0
    np.testing.assert_allclose(got, want, tolerance, tolerance * scale, err_msg=message)
    if sample.exact and wide is np.float64:
        np.testing.assert_array_equal(
            np.signbit(got[got == 0]), np.signbit(want[want == 0]), message
        )


def assert_host_check_agrees(call):
    guard = guard_of(call.op)
    if guard and guard.host_inputs is not None:
        names = schema(call.op.name).names(dict(call.op.attrs))
        operands = [
            value(x) if static or name in guard.host_inputs else input_type(x)
            for x, static, name in zip(call.operands, call.static, names, strict=True)
        ]
        trips = call.sample.raises or call.sample.replays
        assert bool(guard.holds(call.op, operands)) != trips, str(call.sample)


def assert_guards_raise_as_kernels_do(calls):
    """An error comes late if its guard is said not to raise, and the opposite costs a cut."""
    raising = {guard_of(call.op) for call in calls if can_raise(call.op)}
    assert raising == {guard_of(call.op) for call in calls if call.sample.raises}


@pytest.mark.parametrize(
    "op", sorted({*tiers.covered_ops(), *SAMPLES} - COLLECTIVES - support.OLDER_KERNELS)
)
def test_op_gives_the_kernels_results(op):
    assert op in SAMPLES, f"{op} is covered, so it needs a row in tests/ops/samples"
    assert tiers.tiers_of(op), f"no tier knows {op}"
    if op in support.OTHERWISE_ON_A_CARD and not support.covers(op):
        pytest.skip("it keeps the card's kernel")
    calls = [run_kernel(sample) for sample in SAMPLES[op]]
    calls = [call for call in calls if call.expected is not None or call.sample.raises]
    for call in calls:
        expected_tier = call.sample.tier or tiers.tiers_of(op)[0].value
        assert tier_that_takes(call) == expected_tier, str(call.sample)
    calls = [call for call in calls if call.sample.tier != "host"]
    assert_guards_raise_as_kernels_do(calls)
    for call in calls:
        assert_host_check_agrees(call)
        if call.sample.raises or call.sample.replays:
            assert not run_on_xla([call])[0], f"no guard trips on {call.sample}"

    calls = [call for call in calls if not (call.sample.raises or call.sample.replays)]
    assert calls, f"no row of {op} runs on XLA"
    ok, outputs = run_on_xla(calls)
    assert ok, "a guard trips on values that the kernel accepts"
    count = sum(len(call.op.results) for call in calls)
    results, variables = iter(outputs[:count]), iter(outputs[count:])
    for call in calls:
        for index, want in enumerate(call.expected):
            got = next(results if index < len(call.op.results) else variables)
            if index not in call.sample.unchecked:
                assert_same(got, want, call.sample)
