"""What became of a case, and whether that is a regression against eager."""

import pickle
from dataclasses import dataclass, field

import numpy as np

# Training amplifies rounding, so the steps after these have ten times the tolerance.
_EARLY_STEPS = 30


@dataclass
class Outcome:
    error: str | None = None
    steps: list = field(default_factory=list)  # each one's arrays, to be compared with eager's
    clock: list = field(default_factory=list)  # of a program: when each step started, and the end
    seconds: float = 0.0  # of a whole test, or of a program's process from start to exit
    peak_bytes: int = 0  # resident, of the process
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


def regression(ours, eager, tolerance):
    """Why `ours` is worse than `eager`, or None."""
    if eager.error:
        return None
    if ours is None:
        return "It did not run."
    if ours.error:
        return ours.error
    if len(ours.steps) != len(eager.steps):
        return f"It ran {len(ours.steps)} steps, and eager {len(eager.steps)}."
    for number, (got, want) in enumerate(zip(ours.steps, eager.steps, strict=True)):
        if why := _difference(got, want, tolerance * (1 if number < _EARLY_STEPS else 10)):
            return f"Step {number} differs from eager's. {why}"
    return None


def _difference(ours, eager, tolerance):
    if len(ours) != len(eager):
        return f"It gave {len(ours)} values, and eager {len(eager)}."
    for index, (got, want) in enumerate(zip(ours, eager, strict=True)):
        try:
            if np.issubdtype(want.dtype, np.inexact):
                scale = np.abs(want[np.isfinite(want)]).max(initial=0)
                np.testing.assert_allclose(got, want, 0, tolerance * scale, strict=True)
            else:
                np.testing.assert_array_equal(got, want, strict=True)
        except AssertionError as error:
            return f"Value {index}:{error}"
    return None
