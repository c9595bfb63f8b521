"""What the kernels of fake quantisation check."""

from typing import Any

from tfr_expand.lowering.guards import guard
from tfr_expand.lowering.guards._floats import has_no_nan


@guard(
    "QuantizeAndDequantizeV2",
    "QuantizeAndDequantizeV3",
    "QuantizeAndDequantizeV4",
    checks="input input_min input_max",
)
def range_is_ordered(input: Any, input_min: Any, input_max: Any, range_given: bool) -> Any:
    """Whether NaN spoils a measured range depends on its place, so the kernel decides that too."""
    return (input_min <= input_max).all() if range_given else has_no_nan(input)
