"""Marks a decomposed op in the StableHLO, as a `stablehlo.composite` named `tfr.<Op>`."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import tensorflow as tf


def marked(body: Callable[..., Any], name: str, attrs: Mapping[str, Any]) -> Callable[..., Any]:
    """`body`, a function of arrays, under the marker of the op `name`. That shows `attrs`."""

    def decomposition(*arrays: jax.Array, **shown: Any) -> Any:
        return body(*arrays)

    composite = jax.lax.composite(decomposition, name=f"tfr.{name}")
    return functools.partial(composite, **{key: _shown(value) for key, value in attrs.items()})


def _shown(value: Any) -> Any:
    if isinstance(value, tf.DType):
        return value.name
    if callable(value):  # its `repr` holds an address, which would change the key on disk
        return getattr(value, "__name__", "function")
    return value if isinstance(value, bool | int | float | str) else repr(value)
