"""The option `verify`: runs a region on both sides, and names the first op that differs."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import tensorflow as tf
from absl import logging

from eager_hooks import scopes, tf_private
from eager_hooks.entries.function_calls import CALL
from eager_hooks.errors import VerificationError
from eager_hooks.ops import evaluation, kernels
from eager_hooks.region import Node, Op, Region
from eager_hooks.sites import Line
from tfr_expand.compilation.devices import Target
from tfr_expand.compilation.partitioned import builder_for
from tfr_expand.compilation.tolerances import tolerance
from tfr_expand.composites import registry
from tfr_expand.expansion.support import support_for
from tfr_expand.lowering.programs import jax_settings
from tfr_expand.options import Options


class Verifier:
    def __init__(
        self, region: Region, lines: Sequence[Line], options: Options, target: Target
    ) -> None:
        self._region, self._lines, self._options, self._target = region, lines, options, target
        self._difference = functools.partial(_difference, platform=target.device.platform)

    def check(
        self, executable: Any, ok: jax.Array, inputs: Sequence[jax.Array]
    ) -> Exception | None:
        """The error for a run on these inputs, if any. The inputs are left as they are."""
        region = self._region
        with scopes.stepping_aside():
            found = self._on_xla(executable, ok, inputs)
            if found is None:  # a guard has tripped, so the kernels will run it anyway
                return None
            tensors = [self._target.to_tensor(array) for array in inputs]
            values = evaluation.sources(region, tensors)
            for node, line in zip(region.nodes, self._lines, strict=True):
                try:
                    values += _on_kernel(node.op, [values[n] for n in node.operands])
                except (tf.errors.OpError, tf_private.KernelError) as error:
                    return VerificationError(
                        f"{node.op.name}, run by {line}, fails in eager but not on XLA: {error}"
                    )
            wanted = evaluation.results(region, values)
            if not any(map(self._difference, found, wanted)):
                return None
            return self._blame(self._on_xla(self._showing_all, ok, inputs) or [], tensors)

    def _on_xla(self, executable: Any, ok: jax.Array, inputs: Sequence[jax.Array]) -> Any:
        with jax_settings():
            ok, *results = executable(ok, [array.copy() for array in inputs])
            return list(map(self._target.to_tensor, results)) if ok else None

    @functools.cached_property
    def _showing_all(self) -> Any:
        """The region's executable, with the result of every op as an output."""
        outputs = tuple(number for _, results in self._region.numbered() for number in results)
        region = dataclasses.replace(self._region, outputs=outputs)
        options = dataclasses.replace(self._options, cache_dir=None, dump_dir=None)
        return builder_for(region, self._lines, options, self._target).build(race=False)[0]

    def _blame(self, found: list[tf.Tensor], inputs: list[tf.Tensor]) -> Exception | None:
        """Gives each kernel the operands that XLA had, so that only the guilty op differs."""
        region, values = self._region, evaluation.sources(self._region, inputs)
        first = len(values)
        values += found
        last_write: dict[int, tuple[Node, Line]] = {}
        for (node, results), line in zip(region.numbered(), self._lines, strict=True):
            wanted = _on_kernel(node.op, [values[n] for n in node.operands])
            for number, want in zip(results, wanted, strict=True):
                if size := self._difference(values[number], want):
                    # A read that differs only shows what the op that wrote it has done.
                    culprit = next((last_write[n] for n in node.operands if n in last_write), None)
                    return _error(*(culprit or (node, line)), size)
            last_write.update(dict.fromkeys(region.written_by(node), (node, line)))
        finals = values[first + len(found) - len(region.written) :]
        for number, final in zip(region.written, finals, strict=True):
            if size := self._difference(
                final, evaluation.value_of_variable(region, values, number)
            ):
                return _error(*last_write[number], size)
        logging.log_first_n(
            logging.WARNING,
            "tfr_expand: no op of the region at %s differs from eager beyond rounding, but its "
            "results do: the computation amplifies rounding.",
            10,
            self._lines[0],
        )
        return None


def _on_kernel(op: Op, operands: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """TensorFlow's own kernel, even for an op whose decomposition a user has replaced."""
    op = getattr(dict(op.attrs).get("traced"), "replaced", None) or op
    stand_in = support_for(op.name, op.attrs).kernel
    if stand_in and (op.name == CALL or not hasattr(tf.raw_ops, op.name)):
        return stand_in(operands)
    return kernels.run(op, operands) or []


def _error(node: Node, line: Line, size: str) -> VerificationError:
    name = node.op.name.removeprefix(registry.PREFIX)
    return VerificationError(
        f"{name}, run by {line}, is the first op that differs from eager: {size}. "
        f"skip=[{name!r}] leaves it to TensorFlow."
    )


def _difference(found: tf.Tensor, wanted: tf.Tensor, platform: str) -> str | None:
    """How large the difference is, if it is more than rounding."""
    exact = wanted.dtype.is_integer or wanted.dtype.is_bool
    got, want = np.ravel(found._numpy()), np.ravel(wanted._numpy())
    wide = np.complex128 if wanted.dtype.is_complex else np.float64
    with np.errstate(all="ignore"):
        gaps = np.abs(got.astype(wide) - want.astype(wide))
        scale = np.abs(want.astype(wide))
    allowed = tolerance(wanted.dtype.name, platform) * scale[np.isfinite(scale)].max(initial=0)
    same = (
        (got == want)
        if exact
        else (got == want) | (gaps <= allowed) | ((got != got) & (want != want))
    )
    if same.all():
        return None
    worst = np.argmax(np.where(same, -1, np.nan_to_num(gaps, nan=np.inf)))
    return (
        f"{np.count_nonzero(~same)} of {same.size} elements differ, by up to {gaps[worst]:.3g} "
        f"(XLA gives {got[worst]} where eager gives {want[worst]})"
    )
