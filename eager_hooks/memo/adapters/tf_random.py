"""TensorFlow's common stateful draws and its dropout, with little Python and eager's numbers.

Each is a draw that runs at once, and then some arithmetic, which is a remembered call.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from eager_hooks.base import tf_private
from eager_hooks.base.patching import Handler, divert
from eager_hooks.memo.adapters import floats, seeds, streams
from eager_hooks.memo.adapters.tf_functions import stock_functions
from eager_hooks.memo.calls import call
from eager_hooks.runtime.process import current

_FLOATS = (tf.float32, tf.float64, tf.float16, tf.bfloat16)
_INT32 = range(-(1 << 31), 1 << 31)
_NO_KEYWORDS: dict[str, Any] = {}


class _Draw(NamedTuple):
    kernel: streams.Kernel
    shape: tf.Tensor
    dtype: tf.DType
    seed: int | None
    #: The bounds of integers, which their kernel takes, or the operands of `scale`.
    parameters: tuple[Any, ...] = ()
    scale: Callable[..., tf.Tensor] | None = None


def install() -> None:
    parsers: dict[Any, Callable[..., _Draw | None]] = {
        tf.random.normal: functools.partial(_normal, streams.NORMAL),
        tf.random.truncated_normal: functools.partial(_normal, streams.TRUNCATED),
        tf.random.uniform: _uniform,
        tf.nn.dropout: _dropout,
    }
    for function in stock_functions(parsers):
        divert(function, functools.partial(_drawing, parsers[function]))
    seeds.install()
    streams.install()


def _drawing(parse: Callable[..., _Draw | None], stock: Callable[..., tf.Tensor]) -> Handler:
    def handler(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tf.Tensor:
        thread, draw = current.thread, None
        if thread.catches() and not thread.recording and not tf_private.promotes_dtypes():
            try:
                draw = parse(*args, **kwargs)
            except TypeError:
                draw = None  # and TensorFlow says what is wrong with the arguments
        if draw is None or _is_patched(draw.kernel.stateful):
            return stock(*args, **kwargs)
        numbers = _numbers(draw)
        if draw.scale is None:
            return numbers
        return call(draw.scale, (numbers, *draw.parameters), _NO_KEYWORDS)

    return handler


def _is_patched(op: Callable[..., tf.Tensor]) -> bool:
    return getattr(tf_private.gen_random_ops, op.__name__, None) is not op


def _numbers(draw: _Draw) -> tf.Tensor:
    kernel, shape, dtype, op_seed, parameters, _ = draw
    seed, seed2 = tf_private.random_seed.get_seed(op_seed)
    bounds = parameters if kernel is streams.INTEGERS else ()
    # The kernel of a seed that the user gave is built once, and eager code shares its stream.
    if op_seed is not None or type(seed) is not int:
        return kernel.stateful(shape, *(bounds or [dtype]), seed=seed, seed2=seed2)
    return streams.draw(kernel, shape, dtype, seed, seed2, bounds)


# The next three have the parameters of TensorFlow's functions. They give None for a call that may
# fail or is unusual, which is left to those.


def _normal(
    kernel: streams.Kernel,
    /,
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = tf.float32,
    seed: Any = None,
    name: Any = None,
) -> _Draw | None:
    sizes = _sizes(shape, dtype, seed, name)
    if sizes is None or dtype not in _FLOATS or not (_fits(mean, dtype) and _fits(stddev, dtype)):
        return None
    return _Draw(kernel, sizes, dtype, seed, _operands(dtype, mean, stddev), _with_moments)


def _uniform(
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = tf.float32,
    seed: Any = None,
    name: Any = None,
) -> _Draw | None:
    sizes = _sizes(shape, dtype, seed, name)
    if sizes is None:
        return None
    if dtype is tf.int32 or dtype is tf.int64:
        if not (_is_int32(minval) and _is_int32(maxval) and minval < maxval):
            return None
        bounds = streams.constant(minval, dtype), streams.constant(maxval, dtype)
        return _Draw(streams.INTEGERS, sizes, dtype, seed, bounds)
    maxval = 1 if maxval is None else maxval
    if dtype not in _FLOATS or not (_fits(minval, dtype) and _fits(maxval, dtype)):
        return None
    if _is_int(minval, 0) and _is_int(maxval, 1):
        return _Draw(streams.UNIFORM, sizes, dtype, seed)
    return _Draw(streams.UNIFORM, sizes, dtype, seed, _operands(dtype, minval, maxval), _between)


def _dropout(
    x: Any, rate: Any, noise_shape: Any = None, seed: Any = None, name: Any = None
) -> _Draw | None:
    if not (isinstance(x, tf_private.EagerTensor) and x.dtype in _FLOATS and noise_shape is None):
        return None
    sizes = _sizes(x._shape_tuple(), x.dtype, seed, name)
    if sizes is None or type(rate) is not float or not 0 < rate < 1:
        return None
    return _Draw(streams.UNIFORM, sizes, x.dtype, seed, (x, rate), _dropping)


def _operands(dtype: tf.DType, *values: Any) -> tuple[Any, ...]:
    is_new = (type(x) is float and x not in floats.steady for x in values)
    return tuple([floats.as_operand(x, dtype) for x in values]) if any(is_new) else values


def _dropping(numbers: tf.Tensor, x: tf.Tensor, rate: float) -> tf.Tensor:
    return tf.nn.experimental.general_dropout(x, rate, lambda shape, dtype: numbers)


def _with_moments(numbers: tf.Tensor, mean: Any, stddev: Any) -> tf.Tensor:
    mean, stddev = (tf.convert_to_tensor(each, numbers.dtype) for each in (mean, stddev))
    return tf.add(numbers * stddev, mean)


def _between(numbers: tf.Tensor, minval: Any, maxval: Any) -> tf.Tensor:
    low, high = (tf.convert_to_tensor(each, numbers.dtype) for each in (minval, maxval))
    if _is_int(minval, 0):
        return tf.multiply(numbers, high)
    return tf.add(numbers * (high - low), low)


def _sizes(shape: Any, dtype: Any, seed: Any, name: Any) -> tf.Tensor | None:
    """The shape as a real tensor, if it and the other common arguments are plain."""
    if type(dtype) is not tf.DType or name is not None or not (seed is None or type(seed) is int):
        return None
    if type(shape) is tf_private.EagerTensor and shape.dtype is tf.int32 and shape._rank() == 1:
        shape = shape._numpy().tolist()
    elif type(shape) is tf.TensorShape and shape.rank is not None:
        shape = shape.as_list()
    if type(shape) not in (list, tuple) or not all(_is_int32(n) and n >= 0 for n in shape):
        return None
    return streams.constant(tuple(shape), tf.int32)


def _fits(value: Any, dtype: tf.DType) -> bool:
    is_tensor = isinstance(value, tf_private.EagerTensor)
    return value.dtype is dtype if is_tensor else type(value) is float or _is_int32(value)


def _is_int(value: Any, wanted: int) -> bool:
    return type(value) is int and value == wanted


def _is_int32(value: Any) -> bool:
    return type(value) is int and value in _INT32
