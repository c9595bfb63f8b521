"""Every covered op at sizes past XLA's thresholds, under each set of options that we race."""

import pathlib
import subprocess
import sys

import pytest

from tests.ops.calls import COLLECTIVES
from tests.ops.patterns import PATTERNS
from tfr_expand.lowering import tiers
from tfr_expand.passes import support

#: The ops that have no large call, and why.
ALWAYS_SMALL = {
    **dict.fromkeys(COLLECTIVES, "TensorFlow has no kernel to compare with"),
    **dict.fromkeys(
        ["DynamicStitch", "InvertPermutation", "ParallelDynamicStitch"],
        "a permutation does not grow by drawing from it, so a pattern has them",
    ),
    "DataFormatVecPermute": "it takes a shape",
    "RngReadAndSkip": "it takes a generator's state",
    "StatelessRandomGetKeyCounter": "it takes a seed",
    "StatelessRandomGetKeyCounterAlg": "it takes a seed",
}
#: Each share of the ops has a process of its own, so that they can run side by side.
SHARES = 16
QUICK = ["ArgMax", "ArgMin", "Max", "Sum", "MatMul", *PATTERNS]


def faults(names):
    """What is wrong with each. A process that dies is followed by another, for the rest."""
    outcomes = {}
    while rest := [name for name in names if name not in outcomes]:
        done = subprocess.run(
            [sys.executable, "-m", "tests.ops.sweep", *rest],
            cwd=pathlib.Path(__file__).parents[2],
            capture_output=True,
            text=True,
        )
        lines = [line.split("\t") for line in done.stdout.splitlines() if "\t" in line]
        assert lines, done.stderr
        death = f"the process died with status {done.returncode}: {done.stderr[-300:]}"
        outcomes.update((name, outcome or death) for name, outcome in lines)
    return {name: outcome for name, outcome in outcomes.items() if outcome != "ok"}


def test_reductions_products_and_fusions_give_the_kernels_results():
    assert faults(QUICK) == {}


@pytest.mark.long
@pytest.mark.parametrize("share", range(SHARES))
def test_every_op_gives_the_kernels_results(share):
    ops = filter(support.covers, tiers.covered_ops()[share::SHARES])
    assert faults([op for op in ops if op not in ALWAYS_SMALL]) == {}
