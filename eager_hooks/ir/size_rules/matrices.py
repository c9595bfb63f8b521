"""Size rules for diagonals and linear algebra. Whether a matrix is singular is left to guards."""

from eager_hooks.ir.size_rules._table import Attrs, Operand, Shape, broadcast, common, fix, rule
from eager_hooks.ir.sizes import Dim, need, same


def _square(x: Operand) -> Dim:
    return same(*x.shape[-2:])


def _diagonal(x: Shape, k: Operand) -> Shape:
    """Only the main diagonal is covered."""
    same(0, *k.values)
    return *x[:-2], min(x[-2:])


@rule("Diag")
def _diag(attrs: Attrs, x: Operand) -> Shape:
    return x.shape * 2


@rule("DiagPart")
def _diag_part(attrs: Attrs, x: Operand) -> Shape:
    return common(x.shape[: len(x.shape) // 2], x.shape[len(x.shape) // 2 :])


@rule("MatrixDiagV3")
def _matrix_diag(
    attrs: Attrs, x: Operand, k: Operand, rows: Operand, columns: Operand, padding: Operand
) -> Shape:
    fix(padding)
    sides = (x.shape[-1] if side.value == -1 else side.value for side in (rows, columns))
    common(_diagonal(shape := (*x.shape[:-1], *sides), k), x.shape)
    return shape


@rule("MatrixDiagPartV3")
def _matrix_diag_part(attrs: Attrs, x: Operand, k: Operand, padding: Operand) -> Shape:
    fix(padding)
    return _diagonal(x.shape, k)


@rule("MatrixSetDiagV3")
def _matrix_set_diag(attrs: Attrs, x: Operand, diagonal: Operand, k: Operand) -> Shape:
    common(_diagonal(x.shape, k), diagonal.shape)
    return x.shape


@rule("MatrixBandPart")
def _band_part(attrs: Attrs, x: Operand, lower: Operand, upper: Operand) -> Shape:
    need(lower.value <= x.shape[-2] and upper.value <= x.shape[-1])
    return x.shape


@rule("Cholesky MatrixInverse")
def _like_a_square(attrs: Attrs, x: Operand) -> Shape:
    _square(x)
    return x.shape


@rule("MatrixDeterminant")
def _determinant(attrs: Attrs, x: Operand) -> Shape:
    _square(x)
    return x.shape[:-2]


@rule("LogMatrixDeterminant")
def _log_determinant(attrs: Attrs, x: Operand) -> list[Shape]:
    return [_determinant(attrs, x)] * 2


@rule("MatrixSolve")
def _solve(attrs: Attrs, matrix: Operand, sides: Operand) -> Shape:
    common((*matrix.shape[:-2], _square(matrix)), sides.shape[:-1])
    return sides.shape


@rule("MatrixTriangularSolve")
def _triangular_solve(attrs: Attrs, matrix: Operand, sides: Operand) -> Shape:
    rows = same(_square(matrix), sides.shape[-2])
    return *broadcast(matrix.shape[:-2], sides.shape[:-2]), rows, sides.shape[-1]


@rule("Cross")
def _cross(attrs: Attrs, a: Operand, b: Operand) -> Shape:
    return common(a.shape, b.shape, (*a.shape[:-1], 3))
