import numpy as np

from tests.ops.arrays import array, dtypes, f32, i32
from tests.ops.elementwise_rows import binary, unary, values
from tests.ops.table import add


def is_divisor(y):
    return (y != 0) | (y.dtype.kind not in "iu")


for op in ["Add", "AddV2", "Sub", "Mul", "Maximum", "Minimum", "SquaredDifference", "MulNoNan"]:
    binary(op, exact=True)
for op in ["Abs", "Neg", "Square", "Sign"]:
    unary(op, exact=True)
for op in ["Floor", "Ceil", "Rint", "Round"]:
    floats = [dtype for dtype in dtypes(op) if np.dtype(dtype).kind != "i"]
    unary(op, only=floats, more=[1.5, 2.5, -0.5, -0.25, 0.49999997, 8388609], exact=True)
add("Round", x=i32([1, -5]), tier="host")
for op in ["Reciprocal", "Inv", "Rsqrt"]:
    unary(op, more=[1e-30, 1e30])
for op in ["Maximum", "Minimum"]:
    add(op, x=f32([0.0, -0.0]), y=f32([-0.0, 0.0]), exact=True)

for op in ["RealDiv", "DivNoNan"]:
    binary(op, exact=True)
for op in ["Xdivy", "Xlogy", "Xlog1py"]:
    binary(op)
for op in ["ReciprocalGrad", "InvGrad", "SqrtGrad", "RsqrtGrad"]:
    binary(op, broadcasts=False)

for op in ["Div", "FloorDiv", "FloorMod", "Mod", "TruncateDiv", "TruncateMod"]:
    binary(op, keep=is_divisor, exact=True)
    add(op, x=i32([7, 7]), y=i32([2, 0]), raises=True)
    add(op, x=i32([]), y=i32(0))

for dtype in dtypes("AddN"):
    add("AddN", inputs=[values(dtype), values(dtype, seed=1)[::-1], values(dtype)], exact=True)
add("AddN", inputs=[array(())], exact=True)
add("AddN", inputs=[array((0, 2))] * 2)
for count in [9, 10, 17]:
    add("AddN", inputs=[array((6,), seed=n) for n in range(count)], exact=True)
