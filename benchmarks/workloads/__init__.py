"""Whole eager programs, written as their users would, with no thought of this project.

Each has `build()`, which returns its step, and `TRACEABLE`: whether `tf.function` can run that
step. Where it can run only parts, `build` takes a `rewrite` and marks those parts with it. Some
take `ops` and `data`, which multiply the number of ops and the size of the tensors.
"""

import importlib
import pkgutil
from collections.abc import Callable
from types import ModuleType
from typing import Any

#: One step of a program. It returns a nest of tensors, which the caller reads.
Step = Callable[[], Any]
#: Takes a function, and a `tf.TensorSpec` for each of its arguments if their sizes change.
Rewrite = Callable[..., Callable[..., Any]]

NAMES = tuple(module.name for module in pkgutil.iter_modules(__path__))

#: The workloads of the README's plot, as it describes them.
HEADLINES = {
    "keras_cnn": "A Keras convnet",
    "two_tapes": "A GAN with two tapes",
    "agent_loop": "An agent that reads each action",
    "varying_lengths": "Attention on changing lengths",
}


def load(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")


def as_it_is(function: Callable[..., Any], *signature: object) -> Callable[..., Any]:
    return function
