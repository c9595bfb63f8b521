"""What TFR's `ops_defs.py` files count on and TensorFlow's wheel lacks."""

import contextlib
import functools
import importlib.machinery
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from absl import flags

from eager_hooks.base import tf_private
from eager_hooks.base.atomic import once
from eager_hooks.base.patching import wrap
from eager_hooks.base.tf_private import find
from eager_hooks.ir.schemas import schema
from tfr_expand.composites.nesting import running

_PACKAGE = "tensorflow.compiler.mlir.tfr"
# Every file made from TFR's template defines these, and absl refuses a flag defined twice.
_TEMPLATE_FLAGS = ("output", "gen_register_op")


@once
def install(composite: type) -> None:
    """`composite` is the decorator that those files import."""
    _add_module(_PACKAGE)
    _add_module(f"{_PACKAGE}.python")
    _add_module(f"{_PACKAGE}.python.composite", Composite=composite)
    _add_module(f"{_PACKAGE}.python.op_reg_gen", gen_register_op=_no_build, op_reg_gen=_no_build)
    _add_module(f"{_PACKAGE}.python.tfr_gen", tfr_gen_from_module=_no_build, tfr_gen=_no_build)
    for name, module in list(sys.modules.items()):
        if re.fullmatch(r"tensorflow\.python\.ops\.gen_\w+_ops?", name):
            _allow_positions(vars(module))
    tf_private.gen_array_ops.Const = _const
    wrap(tf_private.op_def_library, "_apply_op_helper", _add_node)


def _add_module(name: str, **members: Any) -> None:
    module = importlib.util.module_from_spec(
        importlib.machinery.ModuleSpec(name, None, is_package=not members)
    )
    vars(module).update(members)
    parent, _, child = name.rpartition(".")
    setattr(find(parent), child, sys.modules.setdefault(name, module))


def _no_build(*args: Any, **kwargs: Any) -> str:
    raise NotImplementedError(
        "tfr_expand needs no generated C++ or MLIR. Load the Python file itself, with "
        "tfr_expand.load_library(path) or TF_MLIR_TFR_LIB_DIR."
    )


def _allow_positions(members: dict[str, Any]) -> None:
    """TFR calls `gen_math_ops.Add(x, y)`, but in Python that name takes only keywords."""
    for name, raw_op in list(members.items()):
        if name[0].isupper() and inspect.isfunction(raw_op) and hasattr(tf.raw_ops, name):
            members[name] = _by_position(raw_op)


def _by_position(raw_op: Callable[..., Any]) -> Callable[..., Any]:
    @tf.autograph.experimental.do_not_convert
    def call(*args: Any, **kwargs: Any) -> Any:
        return raw_op(**inspect.signature(raw_op).bind(*args, **kwargs).arguments)

    return functools.update_wrapper(call, raw_op)


def _const(value: Any, dtype: tf.DType, name: str | None = None) -> tf.Tensor:
    """TFR's `Const` takes a Python value, where TensorFlow's wants a proto."""
    return tf.constant(tf.make_ndarray(value) if hasattr(value, "tensor_content") else value, dtype)


def _add_node(stock: Any, op_type_name: str, name: str | None = None, **given: Any) -> Any:
    """In a body, a Python number takes its dtype from a later input too, as it does in eager."""
    if running.names:
        inputs = [arg for arg in schema(op_type_name).inputs if arg.type_attr and not arg.is_list]
        values: dict[Any, Any] = {arg: given.get(arg.name) for arg in inputs}
        dtypes = {arg.type_attr: x.dtype.base_dtype for arg, x in values.items() if tf.is_tensor(x)}
        for arg, value in values.items():
            if arg.type_attr in dtypes and value is not None and not tf.is_tensor(value):
                given[arg.name] = tf.convert_to_tensor(value, dtype_hint=dtypes[arg.type_attr])
    return stock(op_type_name, name, **given)


@contextlib.contextmanager
def template_flags_aside() -> Iterator[None]:
    """The flags of a library's build step neither clash with the program's nor outlive the load."""
    table = flags.FLAGS
    theirs = {name: table[name] for name in _TEMPLATE_FLAGS if name in table}
    for name in theirs:
        delattr(table, name)
    try:
        yield
    finally:
        for name in _TEMPLATE_FLAGS:
            if name in table:
                delattr(table, name)
            if name in theirs:
                table[name] = theirs[name]
