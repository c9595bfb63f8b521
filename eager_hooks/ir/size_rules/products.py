"""Size rules for products of matrices."""

import collections

from eager_hooks.ir.size_rules._table import Attrs, Operand, Shape, broadcast, common, rule
from eager_hooks.ir.sizes import Dim, need, same


def _product(a: Shape, b: Shape, flips_a: bool, flips_b: bool) -> Shape:
    rows, inner = a[:-3:-1] if flips_a else a[-2:]
    other, columns = b[:-3:-1] if flips_b else b[-2:]
    same(inner, other)
    return *broadcast(a[:-2], b[:-2]), rows, columns


@rule("MatMul")
def _matmul(attrs: Attrs, a: Operand, b: Operand) -> Shape:
    return _product(a.shape, b.shape, attrs["transpose_a"], attrs["transpose_b"])


@rule("BatchMatMulV2 BatchMatMulV3")
def _batch_matmul(attrs: Attrs, a: Operand, b: Operand) -> Shape:
    return _product(a.shape, b.shape, attrs["adj_x"], attrs["adj_y"])


@rule("SparseTensorDenseMatMul")
def _sparse_matmul(
    attrs: Attrs, indices: Operand, values: Operand, shape: Operand, b: Operand
) -> Shape:
    common(indices.shape, (*values.shape, 2))
    need(all(dim >= 0 for dim in shape.values))
    return _product(shape.values, b.shape, attrs["adjoint_a"], attrs["adjoint_b"])


@rule("Einsum")
def _einsum(attrs: Attrs, *operands: Operand) -> Shape:
    inputs, output = attrs["equation"].replace("...", ".").split("->")
    dims: dict[str, list[Dim]] = collections.defaultdict(list)
    batches = []
    for labels, operand in zip(inputs.split(","), operands, strict=True):
        before, _, after = labels.partition(".")
        shape, end = operand.shape, len(operand.shape) - len(after)
        batches.append(shape[len(before) : end])
        for label, dim in zip(before + after, shape[: len(before)] + shape[end:], strict=True):
            dims[label].append(dim)
    shapes = {label: (same(*each),) for label, each in dims.items()} | {".": broadcast(*batches)}
    return tuple(dim for label in output for dim in shapes[label])
