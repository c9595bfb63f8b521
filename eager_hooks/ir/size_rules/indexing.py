"""Size rules for slices, gathers and scatters. Whether an index is in range is left to guards."""

from eager_hooks.ir import slices
from eager_hooks.ir.size_rules._table import Attrs, Operand, Shape, broadcast, common, rule
from eager_hooks.ir.sizes import Dim, need


@rule("Slice")
def _slice(attrs: Attrs, x: Operand, begin: Operand, size: Operand) -> Shape:
    shape = []
    for axis, (dim, wanted) in enumerate(zip(x.shape, size.values, strict=True)):
        shape.append(dim - begin.values[axis] if wanted == -1 else wanted)
        need(0 <= shape[-1] <= dim)
    return tuple(shape)


def _extent(length: Dim, start: Dim | None, stop: Dim | None, step: int) -> Dim:
    """`len(range(length)[start:stop:step])`."""
    low, high = (0, length) if step > 0 else (-1, length - 1)

    def place(index: Dim | None, default: Dim) -> Dim:
        if index is None:
            return default
        return max(index + length, low) if index < 0 else min(index, high)

    if step > 0:
        span = place(stop, high) - place(start, low)
    else:
        span = place(start, high) - place(stop, low)
    return (span + abs(step) - 1) // abs(step) if span > 0 else 0


def _sliced(attrs: Attrs, shape: Shape, begin: Operand, end: Operand, strides: Operand) -> Shape:
    result: list[Dim] = []
    dims = iter(shape)
    for axis in slices.layout(attrs, len(strides.values), len(shape)):
        dim = next(dims) if axis else 1
        if axis is None or axis.entry is None:
            result.append(dim)
        elif axis.shrinks:
            need(dim > 0)
        else:
            start = None if axis.open_begin else begin.values[axis.entry]
            stop = None if axis.open_end else end.values[axis.entry]
            result.append(_extent(dim, start, stop, int(strides.values[axis.entry])))
    return tuple(result)


@rule("StridedSlice")
def _strided_slice(attrs: Attrs, x: Operand, *bounds: Operand) -> Shape:
    return _sliced(attrs, x.shape, *bounds)


@rule("StridedSliceGrad")
def _strided_slice_grad(attrs: Attrs, shape: Operand, *rest: Operand) -> Shape:
    need(all(dim >= 0 for dim in shape.values))
    common(_sliced(attrs, shape.values, *rest[:3]), rest[3].shape)
    return shape.values


@rule("TensorStridedSliceUpdate")
def _slice_update(attrs: Attrs, x: Operand, *rest: Operand) -> Shape:
    common(shape := _sliced(attrs, x.shape, *rest[:3]), broadcast(shape, rest[3].shape))
    return x.shape


@rule("ResourceStridedSliceAssign")
def _variable_slice_update(attrs: Attrs, *operands: Operand) -> list[Shape]:
    _slice_update(attrs, *operands)
    return []


def _gathered(params: Shape, indices: Shape, axis: int, batch_dims: int) -> Shape:
    axis, batch_dims = (
        range(len(params))[axis],
        batch_dims % (len(indices) or 1) if batch_dims < 0 else batch_dims,
    )
    batch = common(params[:batch_dims], indices[:batch_dims])
    need(params[axis] > 0)
    return *batch, *params[batch_dims:axis], *indices[batch_dims:], *params[axis + 1 :]


@rule("GatherV2")
def _gather(attrs: Attrs, params: Operand, indices: Operand, axis: Operand) -> Shape:
    return _gathered(params.shape, indices.shape, axis.value, attrs["batch_dims"])


@rule("Gather ResourceGather")
def _gather_rows(attrs: Attrs, params: Operand, indices: Operand) -> Shape:
    batch_dims = attrs.get("batch_dims", 0)
    return _gathered(params.shape, indices.shape, batch_dims, batch_dims)


@rule("GatherNd ResourceGatherNd")
def _gather_nd(attrs: Attrs, params: Operand, indices: Operand) -> Shape:
    return _at_indices(params.shape, indices.shape)


def _at_indices(shape: Shape, indices: Shape) -> Shape:
    need(all(dim > 0 for dim in shape))
    return *indices[:-1], *shape[int(indices[-1]) :]


@rule("ScatterNd")
def _scatter_nd(attrs: Attrs, indices: Operand, updates: Operand, shape: Operand) -> Shape:
    need(len(indices.shape) > 1)
    common(updates.shape, _at_indices(shape.values, indices.shape))
    return shape.values


@rule("TensorScatterAdd TensorScatterMax TensorScatterMin TensorScatterSub TensorScatterUpdate")
def _tensor_scatter(attrs: Attrs, x: Operand, indices: Operand, updates: Operand) -> Shape:
    need(len(indices.shape) > 1)
    common(updates.shape, _at_indices(x.shape, indices.shape))
    return x.shape


@rule("ResourceScatterNdAdd ResourceScatterNdSub ResourceScatterNdUpdate")
def _variable_scatter_nd(attrs: Attrs, *operands: Operand) -> list[Shape]:
    _tensor_scatter(attrs, *operands)
    return []


@rule(
    "ResourceScatterAdd ResourceScatterDiv ResourceScatterMax ResourceScatterMin "
    "ResourceScatterMul ResourceScatterSub ResourceScatterUpdate"
)
def _variable_scatter(attrs: Attrs, x: Operand, indices: Operand, updates: Operand) -> list[Shape]:
    if updates.shape:
        common(updates.shape, (*indices.shape, *x.shape[1:]))
    return []


@rule("UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd UnsortedSegmentSum")
def _segments(attrs: Attrs, data: Operand, ids: Operand, count: Operand) -> Shape:
    common(data.shape[: len(ids.shape)], ids.shape)
    need(count.value > 0)
    return count.value, *data.shape[len(ids.shape) :]


@rule("Bincount DenseBincount")
def _bincount(attrs: Attrs, x: Operand, size: Operand, weights: Operand) -> Shape:
    need(size.value >= 0)
    if all(weights.shape):
        common(x.shape, weights.shape)
    is_by_rows = "binary_output" in attrs and len(x.shape) == 2
    return *x.shape[: int(is_by_rows)], size.value


@rule("LowerBound UpperBound")
def _search_sorted(attrs: Attrs, rows: Operand, values: Operand) -> Shape:
    common(rows.shape[:1], values.shape[:1])
    return values.shape


@rule("SparseToDense")
def _to_dense(attrs: Attrs, indices: Operand, shape: Operand, *values: Operand) -> Shape:
    common(indices.shape, (*(values[0].shape or indices.shape[:1]), len(shape.values)))
    need(all(dim >= 0 for dim in shape.values))
    return shape.values
