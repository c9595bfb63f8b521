"""The two ends of a run of a region on kernels that leaves the user's variables alone."""

from collections.abc import Iterable, Sequence

import tensorflow as tf

from eager_hooks.region import Region
from eager_hooks.values import variables


def sources(region: Region, inputs: Iterable[tf.Tensor]) -> list[tf.Tensor]:
    """The values that come before the first node's, given those of the inputs."""
    pairs = zip(inputs, region.inputs, strict=True)
    given = [variables.scratch_variable(x) if type_.is_variable else x for x, type_ in pairs]
    return given + [constant.tensor for constant in region.constants]


def results(region: Region, values: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """The outputs and then the written variables, as an executable gives them."""
    written = (value_of_variable(region, values, number) for number in region.written)
    return [*(values[number] for number in region.outputs), *written]


def value_of_variable(region: Region, values: Sequence[tf.Tensor], number: int) -> tf.Tensor:
    return variables.read(values[number], region.inputs[number].dtype)
