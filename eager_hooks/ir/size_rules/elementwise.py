"""Size rules for ops that work on each element, and for reductions."""

from eager_hooks.ir.size_rules._table import (
    Attrs,
    Operand,
    Shape,
    broadcast,
    common,
    fix,
    replaced,
    rule,
)
from eager_hooks.ir.sizes import need, same


@rule(
    "Abs Acos Acosh Angle Asin Asinh Atan Atanh Bucketize Cast Ceil CheckNumerics ComplexAbs Conj "
    "Cos Cosh Digamma Elu Erf Erfc Erfinv Exp Expm1 Floor Identity Imag Inv Invert IsFinite IsInf "
    "IsNan LeakyRelu Lgamma Log Log1p LogSoftmax LogicalNot Ndtri Neg OnesLike PreventGradient "
    "Real Reciprocal Relu Relu6 Rint Round Rsqrt Selu Sigmoid Sign Sin Sinh Snapshot Softmax "
    "Softplus Softsign Sqrt Square StopGradient Tan Tanh ZerosLike "
    "BesselI0 BesselI0e BesselI1 BesselI1e DeepCopy InvertPermutation PopulationCount "
    "FFT FFT2D FFT3D IFFT IFFT2D IFFT3D "
    "Cumprod Cumsum CumulativeLogsumexp ReverseV2 Roll"
)
def _like_the_first(attrs: Attrs, x: Operand, *rest: Operand) -> Shape:
    """Any other operands are small, and the last is the axes."""
    rank = len(x.shape)
    need(all(-rank <= int(axis) < rank for each in rest[-1:] for axis in each.values))
    fix(*rest)
    return x.shape


@rule(
    "AddN ApproximateEqual EluGrad InvGrad LeakyReluGrad ReciprocalGrad Relu6Grad ReluGrad "
    "RsqrtGrad SeluGrad SigmoidGrad SoftplusGrad SoftsignGrad SqrtGrad TanhGrad"
)
def _all_alike(attrs: Attrs, *operands: Operand) -> Shape:
    return common(*(each.shape for each in operands))


@rule(
    "Add AddV2 Atan2 BitwiseAnd BitwiseOr BitwiseXor Complex Div DivNoNan Equal FloorDiv FloorMod "
    "Greater GreaterEqual Igamma Igammac LeftShift Less LessEqual LogicalAnd LogicalOr Maximum "
    "Minimum Mod Mul MulNoNan NotEqual Pow RealDiv RightShift SelectV2 SquaredDifference Sub "
    "NextAfter Polygamma TruncateDiv TruncateMod Xdivy Xlog1py Xlogy "
    "IgammaGradA RandomGammaGrad Zeta"
)
def _broadcasting(attrs: Attrs, *operands: Operand) -> Shape:
    shape = broadcast(*(each.shape for each in operands))
    # Kernels merge neighbouring axes that broadcast alike, and refuse to go on with more than five.
    need(len(shape) <= 5)
    return shape


@rule("Select")
def _select(attrs: Attrs, condition: Operand, x: Operand, y: Operand) -> Shape:
    shape = common(x.shape, y.shape)
    common(condition.shape, shape[: len(condition.shape)])
    return shape


@rule("ClipByValue")
def _clip(attrs: Attrs, x: Operand, *bounds: Operand) -> Shape:
    return common(x.shape, *(bound.shape for bound in bounds if bound.shape))


@rule("IdentityN")
def _identities(attrs: Attrs, *operands: Operand) -> list[Shape]:
    return [each.shape for each in operands]


@rule("EnsureShape")
def _ensure_shape(attrs: Attrs, x: Operand) -> Shape:
    wanted = attrs["shape"] or [None] * len(x.shape)
    return tuple(d if w is None else same(d, w) for d, w in zip(x.shape, wanted, strict=True))


@rule("AssignAddVariableOp AssignSubVariableOp AssignVariableOp")
def _assign(attrs: Attrs, variable: Operand, value: Operand) -> list[Shape]:
    common(variable.shape, value.shape)
    return []


@rule("All Any EuclideanNorm Max Mean Min Prod Sum")
def _reduction(attrs: Attrs, x: Operand, axes: Operand) -> Shape:
    reduced = {range(len(x.shape))[axis] for axis in axes.values}
    if attrs["keep_dims"]:
        return tuple(1 if axis in reduced else dim for axis, dim in enumerate(x.shape))
    return tuple(dim for axis, dim in enumerate(x.shape) if axis not in reduced)


@rule("ArgMax ArgMin")
def _place_of_extreme(attrs: Attrs, x: Operand, axis: Operand) -> Shape:
    need(0 < x.shape[axis.value] <= attrs["output_type"].max)
    return replaced(x.shape, axis.value)


@rule("L2Loss")
def _scalar(attrs: Attrs, x: Operand) -> Shape:
    return ()


@rule("TopKV2")
def _top_k(attrs: Attrs, x: Operand, k: Operand) -> list[Shape]:
    need(0 <= k.value <= x.shape[-1] <= attrs["index_type"].max)
    return [replaced(x.shape, -1, k.value)] * 2
