"""Tensor lists of a fixed length, as behind `tf.TensorArray`, `tf.map_fn` and Keras's RNNs."""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import tensorflow as tf
from jax import Array, lax

from tfr_expand.lowering import checks
from tfr_expand.lowering.structured import Lower, structured
from tfr_expand.lowering.structured.stacks import Stack


class TensorList(NamedTuple):
    #: The elements, stacked, with zeros for those not set. None until one shows their shape.
    rows: Array | None
    length: np.ndarray
    #: Whether TensorFlow knows that shape by now. It fails to read the list until it does.
    is_shaped: Any


def _constant(operand: Any, name: str) -> Any:
    if not isinstance(operand, np.ndarray):
        raise NotImplementedError(f"its {name} is not a constant")
    return operand.tolist()


def _length(tensors: Any) -> int:
    if not isinstance(tensors, TensorList):
        raise NotImplementedError("its list has no fixed length")
    return _constant(tensors.length, "length")


def _of(rows: Any) -> TensorList:
    return TensorList(jnp.asarray(rows), np.array(len(rows), np.int32), np.array(True))


def _full_shape(element_shape: Any) -> list[int] | None:
    is_full = isinstance(element_shape, np.ndarray) and (element_shape >= 0).all()
    return element_shape.tolist() if is_full else None


def _to_read(tensors: TensorList, element_shape: Any, dtype: tf.DType) -> Array:
    shape = _full_shape(element_shape)
    if shape is not None:
        return _to_write(tensors, shape, dtype)
    if not _length(tensors) or tensors.rows is None:
        raise NotImplementedError("the shape of its elements is not known")
    checks.require(tensors.is_shaped)
    return tensors.rows


def _to_write(tensors: TensorList, shape: Any, dtype: tf.DType) -> Array:
    full = _length(tensors), *shape
    if tensors.rows is None:
        return jnp.zeros(full, dtype.as_numpy_dtype)
    if tensors.rows.shape != full:
        raise NotImplementedError("its elements differ in shape")
    return tensors.rows


def _check_indices(indices: Any, tensors: TensorList) -> None:
    checks.require(((indices >= 0) & (indices < _length(tensors))).all())


@structured("TensorListReserve", static=(1,))
def reserve(
    lower: Lower, element_shape: Any, length: Any, *, element_dtype: tf.DType, **attrs: Any
) -> list[TensorList]:
    if _constant(length, "length") < 0:
        raise NotImplementedError("its length is negative")
    unset, shape = TensorList(None, length, np.array(False)), _full_shape(element_shape)
    return [unset if shape is None else _of(_to_write(unset, shape, element_dtype))]


@structured("TensorListFromTensor")
def from_tensor(lower: Lower, tensor: Any, element_shape: Any, **attrs: Any) -> list[TensorList]:
    return [_of(tensor)]


@structured("TensorListStack", checks=True)
def stack(
    lower: Lower,
    tensors: TensorList,
    element_shape: Any,
    *,
    element_dtype: tf.DType,
    num_elements: int,
    **attrs: Any,
) -> list[Array]:
    checks.require(num_elements in (-1, _length(tensors)))
    return [_to_read(tensors, element_shape, element_dtype)]


@structured("TensorListGetItem", "TensorListGather", checks=True)
def gather(
    lower: Lower,
    tensors: TensorList,
    indices: Any,
    element_shape: Any,
    *,
    element_dtype: tf.DType,
    **attrs: Any,
) -> list[Array]:
    _check_indices(indices, tensors)
    rows = _to_read(tensors, element_shape, element_dtype)
    if indices.shape:
        return [jnp.take(rows, indices, axis=0, mode="clip")]
    return [lax.dynamic_index_in_dim(rows, indices, keepdims=False)]


@structured("TensorListSetItem", checks=True)
def set_item(
    lower: Lower,
    tensors: TensorList,
    index: Any,
    item: Any,
    *,
    element_dtype: tf.DType,
    resize_if_index_out_of_bounds: bool = False,
) -> list[TensorList]:
    # A guard would not do here: the replay must give results of the same shapes, or fail.
    if resize_if_index_out_of_bounds and _constant(index, "index") >= _length(tensors):
        raise NotImplementedError("its list grows")
    if not isinstance(item, Array | np.ndarray):
        raise NotImplementedError("its elements are not tensors")
    _check_indices(index, tensors)
    rows = _to_write(tensors, item.shape, element_dtype)
    return [_of(lax.dynamic_update_index_in_dim(rows, item, index, 0))]


@structured("TensorListScatterIntoExistingList", static=(2,))
def scatter(
    lower: Lower, tensors: TensorList, items: Any, indices: Any, *, element_dtype: tf.DType
) -> list[TensorList]:
    places = _constant(indices, "list of indices")
    if not places or len(set(places) & set(range(_length(tensors)))) != len(items):
        raise NotImplementedError("its indices repeat, or its list grows")
    return [_of(_to_write(tensors, items.shape[1:], element_dtype).at[indices].set(items))]


@structured("TensorListLength")
def length(lower: Lower, tensors: TensorList | Stack) -> list[Any]:
    return [tensors.length]


@structured("TensorListElementShape")
def element_shape(lower: Lower, tensors: Any, *, shape_type: tf.DType) -> list[np.ndarray]:
    """Only gradients ask, to make a list like this one, so it may know more than TensorFlow's."""
    rows = tensors.rows if isinstance(tensors, TensorList) else None
    return [np.array(-1 if rows is None else rows.shape[1:], shape_type.as_numpy_dtype)]


@structured("ZerosLike:variant")
def zeros_like(lower: Lower, tensors: TensorList, **attrs: Any) -> list[TensorList]:
    _length(tensors)
    return [
        tensors if tensors.rows is None else tensors._replace(rows=jnp.zeros_like(tensors.rows))
    ]


@structured("AddN:variant")
def add(lower: Lower, *terms: TensorList, **attrs: Any) -> list[TensorList]:
    if len(set(map(_length, terms))) > 1:
        raise NotImplementedError("its lists differ in length")
    rows = [term.rows for term in terms if term.rows is not None]
    is_shaped = functools.reduce(jnp.logical_or, (term.is_shaped for term in terms))
    total = functools.reduce(lax.add, rows) if rows else None
    return [TensorList(total, terms[0].length, is_shaped)]
