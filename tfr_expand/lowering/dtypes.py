"""What lowering needs to know of the dtype of an array."""

import jax.numpy as jnp
import numpy as np
from jax import Array


def is_float(x: Array | np.ndarray) -> bool:
    """Whether `x` holds real floats. NumPy does not count bfloat16 among them."""
    return jnp.issubdtype(x.dtype, jnp.floating)


def lowest(x: Array) -> np.ndarray:
    """The least finite value of the dtype of `x`."""
    return np.array(jnp.finfo(x.dtype).min if is_float(x) else jnp.iinfo(x.dtype).min, x.dtype)


def widened(x: Array) -> Array:
    """`x` in float32 if it holds half floats."""
    return x.astype(np.float32) if is_float(x) and x.dtype.itemsize < 4 else x
