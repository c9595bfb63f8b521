"""Small programs where a lazy XLA runtime tends to differ from eager. Plain eager is the oracle."""

import importlib
import sys

import numpy as np
import pytest
import tensorflow as tf

import tfr_expand
from tests.support import counting, without_tensor_float_32

without_tensor_float_32()

FAMILIES = ("defaults", "errors", "hot", "numerics", "python", "state")
CASES = {
    name: (family, case)
    for family in FAMILIES
    for name, case in vars(importlib.import_module(f"tests.cases.cases_{family}")).items()
    if name.startswith("case_")
}
# docs/differences.md gives the reason for each.
DIFFERENT = {
    "case_exact_type",
    "case_half_precision_accumulation",
    "case_subnormal_numbers",
    *["case_buffer_protocol"] * (sys.version_info < (3, 12)),
}
# These leave XLA nothing to do: their ops fold, or another thread has them run under an open tape.
ALL_ON_THE_HOST = {
    "case_long_chain_without_reads",
    "case_metadata_attributes",
    "case_threads_share_results",
}
TOLERANCES = {"float16": 2e-3, "bfloat16": 1.6e-2, "float64": 1e-9, "complex128": 1e-9}


def leaves(value, path=""):
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{path}/{key}")
    elif tf.is_tensor(value):
        yield path, np.array(value.numpy())
    else:
        yield path, np.array(value) if isinstance(value, np.ndarray | np.generic | float) else value


def assert_same(got, want, path):
    if not isinstance(want, np.ndarray):
        assert repr(got) == repr(want), path
        return
    assert (got.dtype, got.shape) == (want.dtype, want.shape), path
    if want.dtype.kind in "iubOSU":
        np.testing.assert_array_equal(got, want, path)
        return
    rtol = TOLERANCES.get(want.dtype.name, 1e-4)
    got, want = got.astype(np.complex128), want.astype(np.complex128)
    if want.ndim == 0 and np.complex64(want) == want:  # a Python float may come from a float32
        rtol = max(rtol, 1e-4)
    finite = np.abs(want[np.isfinite(want)])
    atol = 0.05 * rtol * min(np.median(finite), 1.0) if finite.size else 0.0
    assert np.allclose(got, want, rtol, atol, equal_nan=True), f"{path}: {got} against {want}"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", sorted(CASES.keys() - DIFFERENT))
def test_case_gives_eagers_results_in_every_tier(name):
    family, case = CASES[name]
    want = dict(leaves(case()))
    # The third run of a tier is the first to use remembered calls throughout.
    runs = [("never", "immediate")] * 4 + [("always", "immediate")] * 3
    runs += [("always", "deferred")] * (family not in ("defaults", "errors"))
    for mode, errors in runs:
        with counting() as grown, tfr_expand.op_expansion(compile=mode, errors=errors):
            result = case()
        got = dict(leaves(result))
        assert got.keys() == want.keys()
        for path in want:
            assert_same(got[path], want[path], f"{mode} {path}")
    assert bool(grown.executions) != (name in ALL_ON_THE_HOST)
