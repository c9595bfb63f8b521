"""Eager's random numbers, without a kernel for each seed.

Under a global seed, eager gives each draw a new op seed, and so builds a kernel for it that it
keeps. That kernel is a Philox stream from a known key and counter, which the stateless kernel takes
as inputs.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from eager_hooks.base import tf_private, tuning
from eager_hooks.base.caches import BoundedCache
from eager_hooks.base.patching import Stock, wrap
from eager_hooks.runtime import reasons
from eager_hooks.runtime.process import current

#: What tells one stateful kernel from another, besides its seeds.
Kind = tuple[str, int, int]

PHILOX = 1
#: The blocks of its stream that a stateful kernel sets aside for each number.
_BLOCKS_PER_NUMBER = 256


class Kernel(NamedTuple):
    name: str
    stateful: Any
    stateless: str

    def kind(self, shape: tf.Tensor, dtype: tf.DType) -> Kind:
        return self.name, dtype._type_enum, shape._datatype_enum()


_ops = tf_private.gen_random_ops
NORMAL = Kernel("RandomStandardNormal", _ops.random_standard_normal, "StatelessRandomNormalV2")
TRUNCATED = Kernel("TruncatedNormal", _ops.truncated_normal, "StatelessTruncatedNormalV2")
UNIFORM = Kernel("RandomUniform", _ops.random_uniform, "StatelessRandomUniformV2")
INTEGERS = Kernel("RandomUniformInt", _ops.random_uniform_int, "StatelessRandomUniformIntV2")

#: How far each kernel that eager would have built has gone in its stream. An op seed has only 31
#: bits, so a long run meets one again, and eager then goes on where that kernel stopped.
_places = BoundedCache[tuple[Kind, int], int](tuning.MAX_RANDOM_STREAMS)
_kinds: set[Kind] = set()


def install() -> None:
    wrap(tf_private.pywrap_tfe, "TFE_ContextClearCaches", _clear_kernels)


def _clear_kernels(stock: Stock, *args: Any) -> None:
    _places.clear()
    stock(*args)


def draw(
    kernel: Kernel,
    shape: tf.Tensor,
    dtype: tf.DType,
    seed: int,
    op_seed: int,
    bounds: Sequence[tf.Tensor] = (),
) -> tf.Tensor:
    """Runs at once. Only a draw of integers has `bounds`."""
    kind, context = kernel.kind(shape, dtype), tf_private.context()
    words = np.array([_places.get((kind, op_seed), 0), op_seed], np.uint64)
    counter = tf_private.EagerTensor(words, context.device_name)
    inputs = shape, constant((seed,), tf.uint64), counter, constant(PHILOX, tf.int32)
    rest = bounds or ("dtype", dtype)
    try:
        numbers = tf_private.fast_path_execute(context, kernel.stateless, None, *inputs, *rest)
    except tf_private.KernelError as error:
        raise tf_private.to_op_error(error) from None
    advance(kind, op_seed, numbers._num_elements())
    current.thread.outside.count_host_op(kernel.name, reasons.STATEFUL)
    return numbers


def advance(kind: Kind, op_seed: int, numbers: int) -> None:
    _kinds.add(kind)
    _places[kind, op_seed] = _places.get((kind, op_seed), 0) + _BLOCKS_PER_NUMBER * numbers


def have_begun(op_seed: int) -> bool:
    return any((kind, op_seed) in _places for kind in tuple(_kinds))


@functools.lru_cache(maxsize=256)
def constant(value: int | tuple[int, ...], dtype: tf.DType) -> tf.Tensor:
    return tf.constant(value, dtype)
