"""The table of sample calls that drives the op tests. Each module in `samples` adds a family."""

import importlib
import pathlib
from dataclasses import dataclass, fields

import numpy as np


@dataclass
class Var:
    """An input that is a variable holding `value`. Its final value is compared too."""

    value: np.ndarray


@dataclass
class Sample:
    """One call of `tf.raw_ops.<op>`, with NumPy arrays (or lists of them) for its inputs."""

    op: str
    arguments: dict
    tier: str | None = None  # None: the first tier that knows the op; "host": no tier takes it
    raises: bool = False  # the kernel refuses these values, so the guard must trip
    exact: bool = False  # floats agree bit for bit, signs of zero included
    tolerance: float = 1.0  # a multiple of the usual tolerance of the dtype
    unchecked: tuple = ()  # results that the kernel leaves undefined
    replays: bool = False  # the kernel accepts these values, but the guard must leave them to it


SAMPLES: dict[str, list[Sample]] = {}


def add(op, **arguments):
    """Adds a row. The keywords are the op's arguments and the options of `Sample`."""
    names = [option.name for option in fields(Sample)[2:]]
    options = {name: arguments.pop(name) for name in names if name in arguments}
    sample = Sample(op, arguments, **options)
    SAMPLES.setdefault(op, []).append(sample)


def load():
    for path in sorted(pathlib.Path(__file__).with_name("samples").glob("*.py")):
        importlib.import_module(f"tests.ops.samples.{path.stem}")
    return SAMPLES
