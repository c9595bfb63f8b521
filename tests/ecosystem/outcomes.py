"""What became of a case, and whether that is a regression against eager."""

import pickle
from dataclasses import dataclass, field

import numpy as np


@dataclass
class Outcome:
    error: str | None = None
    values: list = field(default_factory=list)  # NumPy arrays, to be compared with eager's
    tolerance: float = 0.0  # for floats, as a share of the array's largest magnitude
    cold_seconds: float = 0.0  # of a whole test, or of the first steps of a program
    hot_seconds: float | None = None  # of a program: its lower-quartile step after compiles
    on_xla: int = 0
    on_tf: int = 0
    reasons: list = field(default_factory=list)  # the commonest cuts and host ops


def append(path, case, outcome):
    """Each goes to disk at once, so that a crash loses none. A case's last outcome stands."""
    with open(path, "ab") as file:
        pickle.dump((case, outcome), file)


def read(path):
    outcomes = {}
    with open(path, "rb") as file:
        while file.peek(1):
            case, outcomes[case] = pickle.load(file)
    return outcomes


def regression(ours, eager):
    """Why `ours` is worse than `eager`, or None."""
    if eager.error:
        return None
    if ours is None:
        return "It did not run."
    if ours.error:
        return ours.error
    if len(ours.values) != len(eager.values):
        return f"It gave {len(ours.values)} values, and eager {len(eager.values)}."
    for index, (got, want) in enumerate(zip(ours.values, eager.values, strict=True)):
        inexact = np.issubdtype(want.dtype, np.inexact)
        try:
            if inexact:
                scale = np.abs(want[np.isfinite(want)]).max(initial=0)
                np.testing.assert_allclose(got, want, 0, eager.tolerance * scale, strict=True)
            else:
                np.testing.assert_array_equal(got, want, strict=True)
        except AssertionError as error:
            return f"Value {index} differs from eager's.{error}"
    return None
