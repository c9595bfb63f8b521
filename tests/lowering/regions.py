"""Lowers and runs a region with no hooks in between, so that every result is XLA's."""

import jax
import numpy as np
import tensorflow as tf

from eager_hooks.base import tf_private
from eager_hooks.ir.region import tensor_type
from tfr_expand.compiler import platforms
from tfr_expand.lowering import programs, xla_options
from tfr_expand.passes.graphs import graph_to_region


def traced(function, *arrays, variable=False):
    """The region of `function`, which gives a list. With `variable`, its first input is one."""
    types = [
        tensor_type(tf.as_dtype(x.dtype).as_datatype_enum, x.shape, variable and number == 0)
        for number, x in enumerate(arrays)
    ]
    graph = tf_private.FuncGraph("region")
    with graph.as_default():
        inputs = [
            tf.raw_ops.Placeholder(dtype=tf.resource)
            if type_.is_variable
            else tf.raw_ops.Placeholder(dtype=type_.dtype, shape=type_.shape)
            for type_ in types
        ]
        outputs = function(*inputs)
    return graph_to_region(graph, inputs, types, outputs)


def lowered(region):
    with programs.jax_settings():
        return programs.trace_program(region).lower()


def compiled(region):
    return lowered(region).compile(platforms.options_for(jax.default_backend(), xla_options.EXACT))


def run(executable, *arrays, ok=True):
    """Whether no guard has tripped, and the outputs followed by the written variables."""
    with programs.jax_settings():
        # Copies, since the executable writes into the buffers of variables.
        ok, *outputs = executable(np.array(ok), *map(np.array, arrays))
    return bool(ok), list(map(np.asarray, outputs))


def assert_as_eager(function, *arrays, tolerance=0.0):
    """`function` gives a list of tensors. Zeros must agree in sign."""
    _, results = run(compiled(traced(function, *arrays)), *arrays)
    for index, pair in enumerate(zip(results, function(*map(tf.constant, arrays)), strict=True)):
        got, want = (np.asarray(x).astype(np.float64) for x in pair)
        np.testing.assert_allclose(got, want, tolerance, err_msg=f"result {index}")
        assert (np.signbit(got) == np.signbit(want))[want == 0].all(), f"result {index}"
