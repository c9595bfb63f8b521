"""Runs rows of the table on TensorFlow's kernels, and makes regions of them."""

import dataclasses

import jax
import numpy as np
import tensorflow as tf

from eager_hooks.ir import kernels, slices
from eager_hooks.ir.region import READERS, Node, Op, Region, literal, tensor_type, type_of
from eager_hooks.ir.schemas import schema
from tests.ops import table
from tests.support import without_tensor_float_32
from tfr_expand.lowering import ops, programs
from tfr_expand.lowering.values import Variable, abstract
from tfr_expand.passes import support

without_tensor_float_32()
SAMPLES = table.load()
# `tf.raw_ops` lacks these, so tests/lowering/test_collectives.py has them.
COLLECTIVES = {"XlaAllReduce", "XlaSharding"}


@dataclasses.dataclass
class Call:
    """A sample as the kernel ran it."""

    sample: table.Sample
    op: Op
    operands: list  # NumPy arrays, and `Var`s
    static: list
    expected: list | None  # the results, then the variables; None if the kernel raised

    def inputs(self):
        return [x for x, static in zip(self.operands, self.static, strict=True) if not static]


def run_kernel(sample):
    """The table says what the CPU's kernels refuse. A card's may refuse more, or less."""
    op_schema = schema(sample.op)
    graph = tf.Graph()
    operands, arguments, variables = [], dict(sample.arguments), []
    with graph.as_default():
        symbolic = dict(arguments)
        for name in op_schema.input_names:
            key = name if name in arguments else raw_name(sample.op, name)
            operands += tf.nest.flatten(arguments[key])
            symbolic[key] = tf.nest.map_structure(placeholder, arguments[key])
            if name == "block_shape":  # shape inference insists on its length
                symbolic[key].set_shape(arguments[key].shape)
        getattr(tf.raw_ops, sample.op)(**symbolic)
    operation = graph.get_operations()[-1]
    attrs = op_schema.parse({name: operation.get_attr(name) for name in op_schema.kinds})

    def real(x):
        if isinstance(x, table.Var):
            variables.append(tf.Variable(x.value))
            return variables[-1].handle
        # As an array, since TensorFlow's cache of scalars takes -0.0 for 0.0.
        return tf.constant(np.asarray(x)) if isinstance(x, np.ndarray | np.generic) else x

    ordered = {key: tf.nest.map_structure(real, arguments[key]) for key in symbolic}
    try:
        results = getattr(tf.raw_ops, sample.op)(**ordered)
    except tf.errors.OpError:
        assert sample.raises or kernels.are_on_a_card(), f"the kernel refuses {sample}"
        expected, types = None, (None,) * len(operation.outputs)
    else:
        assert not sample.raises or kernels.are_on_a_card(), f"the kernel accepts {sample}"
        results = tf.nest.flatten(results) if operation.outputs else []
        expected, types = [x.numpy() for x in results], tuple(map(type_of, results))
        if sample.op not in READERS:
            held = {id(x): v for x, v in zip(given_variables(arguments), variables, strict=True)}
            expected += [held[id(x)].numpy() for x in operands if isinstance(x, table.Var)]
    static = [name in support.static_inputs(sample.op) for name in op_schema.names(dict(attrs))]
    if sample.op in slices.BOUNDS:
        attrs += (("extents", slices.extents(sample.op, dict(attrs), list(map(value, operands)))),)
    return Call(sample, Op(sample.op, attrs, types), operands, static, expected)


def given_variables(arguments):
    return [
        x for key in arguments for x in tf.nest.flatten(arguments[key]) if isinstance(x, table.Var)
    ]


def raw_name(op, name):
    """`tf.raw_ops` renames some inputs, but keeps their order."""
    parameters = getattr(tf.raw_ops, op).__signature__.parameters
    return list(parameters)[schema(op).input_names.index(name)]


def placeholder(x):
    dtype = tf.resource if isinstance(x, table.Var) else tf.as_dtype(x.dtype)
    return tf.raw_ops.Placeholder(dtype=dtype)


def value(x):
    return np.asarray(x.value if isinstance(x, table.Var) else x)


def input_type(x):
    dtype = tf.as_dtype(value(x).dtype).as_datatype_enum
    return tensor_type(dtype, value(x).shape, isinstance(x, table.Var))


def tier_that_takes(call):
    taken = []

    def lower(*arrays):
        traced = iter(arrays)
        operands = [
            value(x)
            if static
            else (Variable if isinstance(x, table.Var) else lambda a: a)(next(traced))
            for x, static in zip(call.operands, call.static, strict=True)
        ]
        taken.append(ops.lower_op(call.op, operands)[0].value)

    try:
        with programs.jax_settings():
            jax.eval_shape(lower, *(abstract(input_type(x)) for x in call.inputs()))
    except ops.LoweringError as error:
        if error.__cause__:
            raise
        return "host"
    return taken[0]


def region_of(calls):
    """One region that makes all the calls, since one compile costs far less than many."""
    inputs = [input_type(x) for call in calls for x in call.inputs()]
    constants, nodes, next_input = [], [], iter(range(len(inputs)))
    for call in calls:
        numbers = []
        for x, static in zip(call.operands, call.static, strict=True):
            numbers.append(len(inputs) + len(constants) if static else next(next_input))
            if static:
                constants.append(literal(tf.constant(x)))
        nodes.append(Node(call.op, tuple(numbers)))
    region = Region(tuple(inputs), tuple(constants), tuple(nodes), ())
    outputs = tuple(number for _, results in region.numbered() for number in results)
    return dataclasses.replace(region, outputs=outputs)
