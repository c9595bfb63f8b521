"""Size rules for ops that make arrays or rearrange them."""

import math

from eager_hooks.ir.size_rules._table import (
    Attrs,
    Operand,
    Shape,
    broadcast,
    common,
    fix,
    inserted,
    replaced,
    rule,
)
from eager_hooks.ir.sizes import Dim, equal, need, same


@rule("Fill")
def _given_shape(attrs: Attrs, shape: Operand, *rest: Operand) -> Shape:
    need(all(dim >= 0 for dim in shape.values))
    fix(*rest)
    return shape.values


@rule("StatelessRandomNormalV2 StatelessRandomUniformV2 StatelessTruncatedNormalV2")
def _draw(attrs: Attrs, shape: Operand, key: Operand, counter: Operand, alg: Operand) -> Shape:
    same(alg.value, int(alg.value))
    return _given_shape(attrs, shape, key, counter, alg)


@rule("StatelessRandomUniformIntV2")
def _draw_integers(attrs: Attrs, shape: Operand, *rest: Operand) -> Shape:
    fix(*rest)
    return _draw(attrs, shape, *rest[:3])


@rule("Range")
def _range(attrs: Attrs, start: Operand, limit: Operand, delta: Operand) -> Shape:
    need(attrs["Tidx"].is_integer and bool(delta.value))
    sign = 1 if delta.value > 0 else -1
    span, step = sign * (limit.value - start.value), sign * delta.value
    need(span >= 0)
    return ((span + step - 1) // step,)


def _filled_in(sizes: Shape, rest: Dim) -> Shape:
    return tuple(rest if size == -1 else size for size in sizes)


@rule("Reshape")
def _reshape(attrs: Attrs, x: Operand, shape: Operand) -> Shape:
    given = [dim for dim in shape.values if dim != -1]
    need(all(dim > 0 for dim in given))
    result = _filled_in(shape.values, math.prod(x.shape) // math.prod(given))
    same(math.prod(result), math.prod(x.shape))
    return result


@rule("ExpandDims")
def _expand_dims(attrs: Attrs, x: Operand, axis: Operand) -> Shape:
    return inserted(x.shape, axis.value, 1)


@rule("Squeeze")
def _squeeze(attrs: Attrs, x: Operand) -> Shape:
    ones = {axis for axis, dim in enumerate(x.shape) if equal(dim, 1)}
    gone = {axis % len(x.shape) for axis in attrs["squeeze_dims"]} or ones
    need(gone <= ones)
    return tuple(dim for axis, dim in enumerate(x.shape) if axis not in gone)


@rule("ConjugateTranspose Transpose")
def _transpose(attrs: Attrs, x: Operand, order: Operand) -> Shape:
    return tuple(x.shape[axis] for axis in order.values)


@rule("BroadcastTo")
def _broadcast_to(attrs: Attrs, x: Operand, shape: Operand) -> Shape:
    need(all(dim >= 0 for dim in shape.values) and len(shape.values) <= 5)
    return common(shape.values, broadcast(x.shape, shape.values))


@rule("Tile")
def _tile(attrs: Attrs, x: Operand, multiples: Operand) -> Shape:
    need(all(count >= 0 for count in multiples.values))
    return tuple(dim * count for dim, count in zip(x.shape, multiples.values, strict=True))


def _padded(attrs: Attrs, shape: Shape, paddings: Operand) -> Shape:
    axes = list(zip(shape, paddings.values[::2], paddings.values[1::2], strict=True))
    for dim, *margins in axes:
        need(all(margin >= 0 for margin in margins))
        if "mode" in attrs:
            need(all(margin <= dim - (attrs["mode"] == "REFLECT") for margin in margins))
    return tuple(map(sum, axes))


@rule("MirrorPad Pad PadV2")
def _pad(attrs: Attrs, x: Operand, paddings: Operand, *value: Operand) -> Shape:
    return _padded(attrs, x.shape, paddings)


@rule("MirrorPadGrad")
def _mirror_pad_grad(attrs: Attrs, gradient: Operand, paddings: Operand) -> Shape:
    axes = zip(gradient.shape, paddings.values[::2], paddings.values[1::2], strict=True)
    shape = tuple(dim - before - after for dim, before, after in axes)
    _padded(attrs, shape, paddings)
    return shape


@rule("ConcatV2")
def _concat(attrs: Attrs, *operands: Operand) -> Shape:
    shapes, axis = [each.shape for each in operands[:-1]], operands[-1].value
    others = common(*(replaced(shape, axis, 0) for shape in shapes))
    return replaced(others, axis, sum(shape[axis] for shape in shapes))


@rule("Pack")
def _pack(attrs: Attrs, *operands: Operand) -> Shape:
    return inserted(common(*(each.shape for each in operands)), attrs["axis"], len(operands))


@rule("Unpack")
def _unpack(attrs: Attrs, x: Operand) -> list[Shape]:
    same(x.shape[attrs["axis"]], attrs["num"])
    return [replaced(x.shape, attrs["axis"])] * attrs["num"]


@rule("Split")
def _split(attrs: Attrs, axis: Operand, x: Operand) -> list[Shape]:
    dim, count = x.shape[axis.value], attrs["num_split"]
    same(dim % count, 0)
    return [replaced(x.shape, axis.value, dim // count)] * count


@rule("SplitV")
def _split_by_sizes(attrs: Attrs, x: Operand, sizes: Operand, axis: Operand) -> list[Shape]:
    dim = x.shape[axis.value]
    parts = _filled_in(sizes.values, dim - sum(size for size in sizes.values if size != -1))
    need(all(part >= 0 for part in parts) and equal(sum(parts), dim))
    return [replaced(x.shape, axis.value, part) for part in parts]


@rule("OneHot")
def _one_hot(attrs: Attrs, indices: Operand, depth: Operand, *values: Operand) -> Shape:
    need(depth.value >= 0)
    return inserted(indices.shape, attrs["axis"], depth.value)


@rule("ReverseSequence")
def _reverse_sequence(attrs: Attrs, x: Operand, lengths: Operand) -> Shape:
    same(x.shape[attrs["batch_dim"]], *lengths.shape)
    return x.shape
