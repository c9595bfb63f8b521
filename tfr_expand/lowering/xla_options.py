"""The options with which XLA compiles what we lower."""

from collections.abc import Mapping
from typing import Any

from tfr_expand.lowering import barriers

#: XLA must not change a result beyond rounding. Its algebraic simplifier turns `log(exp(x))` into
#: `x` and `x / c` into `x * (1 / c)`, and excess precision skips the rounding of half floats.
EXACT: Mapping[str, Any] = {
    "xla_disable_hlo_passes": "algsimp",
    "xla_allow_excess_precision": False,
    # Without these, a table that is both gathered from and scattered into is copied whole.
    "xla_cpu_copy_insertion_use_region_analysis": True,
    "xla_gpu_copy_insertion_use_region_analysis": True,
    # YNNPACK gets single matrix products only. Its fusions of a reduction with the ops before it
    # skip NaN, give wrong sums after a transpose, and crash on an iota or at a high rank.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}
#: Under `enable_op_determinism()`. Otherwise a GPU scatters and sums in any order.
DETERMINISTIC: Mapping[str, Any] = {
    **EXACT,
    "xla_gpu_deterministic_ops": True,
    # Without the simplifier, what that pass makes does not compile. A loop takes its place.
    "xla_disable_hlo_passes": f"{EXACT['xla_disable_hlo_passes']},scatter_determinism_expander",
}
ON_A_CPU: Mapping[str, Any] = {
    **EXACT,
    "xla_disable_hlo_passes": f"{EXACT['xla_disable_hlo_passes']},{barriers.EXPANDER}",
}
#: Without YNNPACK, XLA's CPU backend is much faster on some products, and slower on others.
WITHOUT_YNNPACK: Mapping[str, Any] = {**ON_A_CPU, "xla_cpu_experimental_ynn_fusion_type": ""}
#: Every set that a region may be compiled with on a CPU.
CPU_SETS: tuple[Mapping[str, Any], ...] = (ON_A_CPU, WITHOUT_YNNPACK)
