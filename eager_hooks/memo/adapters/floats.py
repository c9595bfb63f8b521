"""Python floats that change, such as a reward or a decaying rate.

A key holds a float by its value, so these would miss at every step. Where it is known which tensor
TensorFlow would make of one, it goes as that tensor until it has come again at the same place.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from eager_hooks.base import tf_private, tuning
from eager_hooks.base.caches import BoundedCache
from eager_hooks.runtime.process import current

KINDS = frozenset({float, np.float32, np.float64})

#: Those that go by their values.
steady = BoundedCache[float, None](tuning.MAX_ENTRIES)
#: The others, each with the id of a trie node. One step may use its rate at many.
_seen = BoundedCache[tuple[float, int], None](tuning.MAX_ENTRIES)


def as_operand(value: Any, dtype: tf.DType) -> Any:
    """For a value that is about to be converted to `dtype`. An array goes as a tensor too."""
    thread, kind = current.thread, type(value)
    if not thread.catches() or thread.recording:
        return value
    is_new = kind in KINDS and value not in steady and not _comes_again(value, thread.cursor.node)
    is_plain = not (tf_private.promotes_dtypes() or tf_private.promotes_as_numpy())
    if is_plain and (dtype is tf.float32 or dtype is tf.float64):
        if is_new:
            return tf_private.EagerTensor(value, tf_private.context().device_name, dtype._type_enum)
        if kind is np.ndarray and value.dtype.type in KINDS:
            return tf.convert_to_tensor(value, dtype)
    return value


def _comes_again(value: float, node: object) -> bool:
    if (value, id(node)) in _seen:
        steady[value] = None
        return True
    _seen[value, id(node)] = None
    return False
