"""Size rules for Fourier transforms, and for ops that move blocks or colours of images."""

import math

from eager_hooks.ir.size_rules._table import Attrs, Operand, Shape, fix, replaced, rule
from eager_hooks.ir.sizes import Dim, need, same


def _divided(dim: Dim, by: Dim) -> Dim:
    same(dim % by, 0)
    return dim // by


def _halved(lengths: Shape) -> Shape:
    """The spectrum of a real signal leaves out its mirror image."""
    need(all(length > 0 for length in lengths))
    return *lengths[:-1], lengths[-1] // 2 + 1


def _transformed(x: Shape, taken: Shape, given: Shape) -> Shape:
    """The kernel crops an input that is too long, and refuses one that is too short."""
    need(all(dim >= least for dim, least in zip(x[-len(taken) :], taken, strict=True)))
    return *x[: -len(taken)], *given


@rule("RFFT RFFT2D RFFT3D")
def _of_real_signal(attrs: Attrs, x: Operand, lengths: Operand) -> Shape:
    return _transformed(x.shape, lengths.values, _halved(lengths.values))


@rule("IRFFT IRFFT2D IRFFT3D")
def _to_real_signal(attrs: Attrs, x: Operand, lengths: Operand) -> Shape:
    return _transformed(x.shape, _halved(lengths.values), lengths.values)


def _margins(shape: Shape, block: Operand, margins: Operand) -> list[tuple[Dim, int, Dim]]:
    """For each axis that has blocks: its size, their size, and its two margins together."""
    need(all(margin >= 0 for margin in margins.values))
    sums = map(sum, zip(margins.values[::2], margins.values[1::2], strict=True))
    return list(zip(shape[1:], map(int, block.values), sums, strict=False))


@rule("SpaceToBatchND")
def _space_to_batch(attrs: Attrs, x: Operand, block: Operand, paddings: Operand) -> Shape:
    axes = _margins(x.shape, block, paddings)
    sizes = (_divided(dim + padding, step) for dim, step, padding in axes)
    return x.shape[0] * math.prod(block.values), *sizes, *x.shape[1 + len(axes) :]


@rule("BatchToSpaceND")
def _batch_to_space(attrs: Attrs, x: Operand, block: Operand, crops: Operand) -> Shape:
    axes = _margins(x.shape, block, crops)
    sizes = [dim * step - crop for dim, step, crop in axes]
    need(all(size >= 0 for size in sizes))
    return _divided(x.shape[0], math.prod(block.values)), *sizes, *x.shape[1 + len(axes) :]


@rule("SpaceToDepth")
def _space_to_depth(attrs: Attrs, x: Operand) -> Shape:
    need(attrs["data_format"] == "NHWC")
    (batch, height, width, depth), block = x.shape, attrs["block_size"]
    return batch, _divided(height, block), _divided(width, block), depth * block * block


@rule("DepthToSpace")
def _depth_to_space(attrs: Attrs, x: Operand) -> Shape:
    need(attrs["data_format"] == "NHWC")
    (batch, height, width, depth), block = x.shape, attrs["block_size"]
    return batch, height * block, width * block, _divided(depth, block * block)


@rule("AdjustHue AdjustSaturation HSVToRGB RGBToHSV")
def _of_colours(attrs: Attrs, images: Operand, *amount: Operand) -> Shape:
    fix(*amount)
    return replaced(images.shape, -1, same(images.shape[-1], 3))


@rule("AdjustContrastv2")
def _contrast(attrs: Attrs, images: Operand, factor: Operand) -> Shape:
    fix(factor)
    return images.shape
