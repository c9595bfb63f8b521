"""Size rules for the ops of neural networks: biases, losses, windows and normalisation."""

import math

from eager_hooks.ir import kernels
from eager_hooks.ir.size_rules._table import (
    Attrs,
    Operand,
    Shape,
    broadcast,
    common,
    replaced,
    rule,
)
from eager_hooks.ir.sizes import Dim, need, same


def _channels(attrs: Attrs) -> int:
    return 1 if attrs["data_format"].startswith("NC") else -1


@rule("BiasAdd")
def _bias_add(attrs: Attrs, x: Operand, bias: Operand) -> Shape:
    return replaced(x.shape, _channels(attrs), same(x.shape[_channels(attrs)], *bias.shape))


@rule("BiasAddGrad")
def _bias_add_grad(attrs: Attrs, gradient: Operand) -> Shape:
    return (gradient.shape[_channels(attrs)],)


@rule("SoftmaxCrossEntropyWithLogits")
def _cross_entropy(attrs: Attrs, logits: Operand, labels: Operand) -> list[Shape]:
    shape = broadcast(logits.shape, labels.shape)
    return [shape[:1], shape]


@rule("SparseSoftmaxCrossEntropyWithLogits")
def _sparse_cross_entropy(attrs: Attrs, logits: Operand, labels: Operand) -> list[Shape]:
    need(logits.shape[1] > 0)
    return [common(logits.shape[:1], labels.shape), logits.shape]


@rule("InTopKV2")
def _in_top_k(attrs: Attrs, predictions: Operand, targets: Operand, k: Operand) -> Shape:
    return common(predictions.shape[:1], targets.shape)


def _normalised(attrs: Attrs, x: Shape, *vectors: Operand) -> Shape:
    """The shape of what batch normalisation keeps for each channel. Some may be left empty."""
    return common((x[_channels(attrs)],), *(each.shape for each in vectors if all(each.shape)))


@rule("FusedBatchNormV3")
def _batch_norm(attrs: Attrs, x: Operand, *vectors: Operand) -> list[Shape | None]:
    need(not kernels.are_on_a_card())  # where the last result is cuDNN's workspace
    return [x.shape, *[_normalised(attrs, x.shape, *vectors)] * 4, None]


@rule("FusedBatchNormGradV3")
def _batch_norm_grad(
    attrs: Attrs, gradient: Operand, x: Operand, *rest: Operand
) -> list[Shape | None]:
    vector = _normalised(attrs, common(gradient.shape, x.shape), *rest[:3])
    return [x.shape, vector, vector, None, None]


def _slid(attrs: Attrs, shape: Shape, window: Shape) -> Shape:
    """How many places a window has along each axis. None of its axes may be longer."""
    places = []
    for axis, (dim, width) in enumerate(zip(shape, window, strict=True)):
        stride = attrs["strides"][axis]
        reach = (width - 1) * attrs.get("dilations", [1] * len(shape))[axis] + 1
        if attrs["padding"] == "EXPLICIT":
            dim += sum(attrs["explicit_paddings"][2 * axis : 2 * axis + 2])
        need(dim > 0 if attrs["padding"] == "SAME" else dim >= reach)
        places.append((dim - (1 if attrs["padding"] == "SAME" else reach)) // stride + 1)
    return tuple(places)


def _convolved(attrs: Attrs, x: Shape, filters: Shape, *, is_depthwise: bool) -> Shape:
    """A dynamic number of channels is refused, since kernels have rules of their own for groups."""
    axis, (*window, inputs, outputs) = _channels(attrs), filters
    same(x[axis], int(inputs) * (1 if is_depthwise else int(x[axis]) // int(inputs)))
    whole = (1, 1, *window) if axis == 1 else (1, *window, 1)
    channels: Dim = int(outputs) * (inputs if is_depthwise else 1)
    return replaced(_slid(attrs, x, whole), axis, channels)


def _convolution(forward: str, of_input: str, of_filters: str, *, is_depthwise: bool) -> None:
    @rule(forward)
    def _forward(attrs: Attrs, x: Operand, filters: Operand) -> Shape:
        return _convolved(attrs, x.shape, filters.shape, is_depthwise=is_depthwise)

    @rule(of_input)
    def _of_input(attrs: Attrs, shape: Operand, filters: Operand, gradient: Operand) -> Shape:
        need(len(shape.values) == len(gradient.shape))
        result = _convolved(attrs, shape.values, filters.shape, is_depthwise=is_depthwise)
        common(result, gradient.shape)
        return shape.values

    @rule(of_filters)
    def _of_filters(attrs: Attrs, x: Operand, shape: Operand, gradient: Operand) -> Shape:
        common(_convolved(attrs, x.shape, shape.values, is_depthwise=is_depthwise), gradient.shape)
        return shape.values


_convolution(
    "Conv2D Conv3D",
    "Conv2DBackpropInput Conv3DBackpropInputV2",
    "Conv2DBackpropFilter Conv3DBackpropFilterV2",
    is_depthwise=False,
)
_convolution(
    "DepthwiseConv2dNative",
    "DepthwiseConv2dNativeBackpropInput",
    "DepthwiseConv2dNativeBackpropFilter",
    is_depthwise=True,
)


def _pooled(attrs: Attrs, shape: Shape) -> Shape:
    need(attrs["ksize"][_channels(attrs)] == 1)
    return _slid(attrs, shape, attrs["ksize"])


@rule("AvgPool AvgPool3D MaxPool MaxPool3D")
def _pool(attrs: Attrs, x: Operand) -> Shape:
    return _pooled(attrs, x.shape)


@rule("MaxPool3DGrad MaxPoolGrad")
def _max_pool_grad(attrs: Attrs, x: Operand, pooled: Operand, gradient: Operand) -> Shape:
    common(_pooled(attrs, x.shape), pooled.shape, gradient.shape)
    return x.shape


@rule("AvgPool3DGrad AvgPoolGrad")
def _average_pool_grad(attrs: Attrs, shape: Operand, gradient: Operand) -> Shape:
    common(_pooled(attrs, shape.values), gradient.shape)
    return shape.values


def _resized(images: Shape, size: Shape) -> Shape:
    need(all(dim > 0 for dim in (*images, *size)) and math.prod(size) < 1 << 24)
    return images[0], *size, images[3]


@rule("ResizeBilinear ResizeNearestNeighbor ResizeNearestNeighborGrad")
def _resize(attrs: Attrs, images: Operand, size: Operand) -> Shape:
    return _resized(images.shape, size.values)


@rule("ResizeBilinearGrad")
def _resize_grad(attrs: Attrs, gradient: Operand, images: Operand) -> Shape:
    return common(images.shape, _resized(gradient.shape, images.shape[1:3]))
