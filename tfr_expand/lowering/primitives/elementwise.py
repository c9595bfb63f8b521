"""Elementwise arithmetic, comparisons and logic."""

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tfr_expand.lowering.dtypes import is_float
from tfr_expand.lowering.primitives import Rule, primitive

#: The width of the kernels' vector instructions. Shorter tensors go through other code.
VECTOR_BYTES = 32

_ONE_TO_ONE: dict[str, Callable[..., Array]] = {
    "Abs": lax.abs,
    "BitwiseAnd": lax.bitwise_and,
    "BitwiseXor": lax.bitwise_xor,
    "Complex": lax.complex,
    "Div": lax.div,
    "Floor": lax.floor,
    "Imag": lax.imag,
    "Less": lax.lt,
    "LessEqual": lax.le,
    "LogicalAnd": lax.bitwise_and,
    "LogicalNot": lax.bitwise_not,
    "Neg": lax.neg,
    "RealDiv": lax.div,
    "Rint": lambda x: lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN),
    "SelectV2": lax.select,
    "TruncateMod": lax.rem,
}


def broadcast(*operands: Array | np.ndarray) -> list[Array]:
    """The operands in their common shape, by one HLO op each where `jax.numpy` spends two."""
    shape = np.broadcast_shapes(*(x.shape for x in operands))
    return [jnp.broadcast_to(x, shape) for x in operands]


def one_to_one(function: Callable[..., Array]) -> Rule:
    """The rule that applies `function` to the op's inputs, broadcast."""
    return lambda *operands, Tout=None: function(*broadcast(*operands))


for _name, _function in _ONE_TO_ONE.items():
    primitive(_name)(one_to_one(_function))


def rounded(product: Array) -> Array:
    """A real product that is rounded before anything is added to it.

    LLVM contracts a product and a sum into one fused multiply-add, after which `a * a - b * b` is
    not zero at `a == b`. No option turns that off, and it sees through optimisation barriers,
    bitcasts, `reduce_precision` and adding zero. It cannot see through this select.
    """
    return lax.select(lax.ne(product, product), lax.full_like(product, np.nan), product)


@primitive("Mul")
def multiply(x: Array, y: Array) -> Array:
    x, y = broadcast(x, y)
    if jnp.issubdtype(x.dtype, jnp.integer):
        return lax.mul(x, y)
    if jnp.iscomplexobj(x):
        a, b, c, d = x.real, x.imag, y.real, y.imag
        return lax.complex(rounded(a * c) - rounded(b * d), rounded(a * d) + rounded(b * c))
    return rounded(lax.mul(x, y))


@primitive("AddV2")
def add(x: Array | np.ndarray, y: Array | np.ndarray) -> Array:
    if _is_zero(x, negative=False):
        return _plus_zero(broadcast(x, y)[1])
    if _is_zero(y, negative=False):
        return _plus_zero(broadcast(x, y)[0])
    return lax.add(*broadcast(x, y))


@primitive("Sub")
def subtract(x: Array, y: Array | np.ndarray) -> Array:
    if _is_zero(y, negative=True):
        return _plus_zero(broadcast(x, y)[0])
    return lax.sub(*broadcast(x, y))


def _is_zero(x: Array | np.ndarray, *, negative: bool) -> bool:
    if not isinstance(x, np.ndarray) or not is_float(x):
        return False
    return not x.any() and bool((np.signbit(x) == negative).all())


def _plus_zero(x: Array) -> Array:
    """`x + 0.0`, which clears the sign of a zero. XLA drops that sum as it reads StableHLO."""
    zero = lax.full_like(x, 0)
    return lax.select(lax.eq(x, zero), zero, x)


@primitive("Maximum")
def maximum(x: Array, y: Array | np.ndarray) -> Array:
    return _extremum(lax.ge if _second_wins_ties(x, y) else lax.gt, x, y)


@primitive("Minimum")
def minimum(x: Array, y: Array | np.ndarray) -> Array:
    return _extremum(lax.le if _second_wins_ties(x, y) else lax.lt, x, y)


def _second_wins_ties(x: Array, y: Array | np.ndarray) -> bool:
    """Of 0.0 and -0.0, the kernels' vector instructions give the second, their loops the first."""
    size = math.prod(np.broadcast_shapes(x.shape, y.shape))
    return x.dtype in (np.float32, np.float64) and size * x.dtype.itemsize >= VECTOR_BYTES


def _extremum(beats: Callable[[Array, Array], Array], x: Array, y: Array | np.ndarray) -> Array:
    """NaN wins. `lax.max` agrees on that, but always puts -0.0 below 0.0."""
    constant = isinstance(y, np.ndarray)
    may_be_nan = np.isnan(y).any() if constant else is_float(y)
    x, y = broadcast(x, y)
    return lax.select(beats(y, x) | lax.ne(y, y) if may_be_nan else beats(y, x), y, x)


@primitive("Equal")
def equal(x: Array, y: Array, *, incompatible_shape_error: bool) -> Array:
    try:
        x, y = broadcast(x, y)
    except ValueError:
        if incompatible_shape_error:
            raise
        return jnp.asarray(False)
    return lax.eq(x, y)


@primitive("LeftShift")
def left_shift(x: Array, y: Array | np.ndarray) -> Array:
    return lax.shift_left(*broadcast(x, _within_width(y)))


@primitive("RightShift")
def right_shift(x: Array, y: Array | np.ndarray) -> Array:
    shift = lax.shift_right_arithmetic if x.dtype.kind == "i" else lax.shift_right_logical
    return shift(*broadcast(x, _within_width(y)))


def _within_width(count: Array | np.ndarray) -> Array | np.ndarray:
    """The kernels clamp the count of a shift, where XLA would shift every bit out."""
    return count.clip(0, 8 * count.dtype.itemsize - 1)
