"""What the kernels of arithmetic, losses and optimizers check."""

from collections.abc import Mapping
from typing import Any

from tfr_expand.lowering.guards import guard
from tfr_expand.lowering.guards._floats import is_finite


def _on_integers(attrs: Mapping[str, Any]) -> bool:
    return attrs["T"].is_integer


@guard(
    "Div",
    "FloorDiv",
    "FloorMod",
    "Mod",
    "TruncateDiv",
    "TruncateMod",
    checks="y",
    when=_on_integers,
)
def divisors_are_not_zero(x: Any, y: Any) -> Any:
    return 0 in x.shape or (y != 0).all()


@guard("Pow", checks="y", when=_on_integers)
def exponents_are_not_negative(x: Any, y: Any) -> Any:
    return 0 in x.shape or (y >= 0).all()


@guard("CheckNumerics", "CheckNumericsV2", checks="tensor")
def values_are_finite(tensor: Any) -> Any:
    return is_finite(tensor)


@guard("SparseSoftmaxCrossEntropyWithLogits", checks="labels")
def labels_are_classes(features: Any, labels: Any) -> Any:
    return ((labels >= 0) & (labels < features.shape[1])).all()


@guard("ResourceApplyProximalAdagrad", checks="lr l1 l2")
def proximal_rates_are_valid(lr: Any, l1: Any, l2: Any) -> Any:
    return (lr > 0) & (l1 >= 0) & (l2 >= 0)
