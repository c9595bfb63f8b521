"""Puts a new op in TensorFlow's own registry, which only a graph that holds it as a node needs.

That is put off for as long as possible, because a signature there can never change.
"""

import ctypes
import functools
import os
import sys
from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from eager_hooks.base import tf_private
from eager_hooks.base.atomic import Lock
from eager_hooks.base.patching import wrap
from eager_hooks.base.tf_private import find_op_def
from tfr_expand.composites import specs
from tfr_expand.composites.nodes import all_nodes
from tfr_expand.composites.registry import definitions

_lock = Lock()


def install() -> None:
    """Lets TensorFlow load a SavedModel or import a graph that holds composite nodes."""
    wrap(tf_private.function_deserialization, "load_function_def_library", _load_functions)
    wrap(tf_private.importer, "_import_graph_def_internal", _import_graph)


def _load_functions(stock: Any, library: Any, *args: Any, **kwargs: Any) -> Any:
    _register_among(node for function in library.function for node in function.node_def)
    return stock(library, *args, **kwargs)


def _import_graph(stock: Any, graph_def: Any, *args: Any, **kwargs: Any) -> Any:
    if isinstance(graph_def, tf.compat.v1.GraphDef):
        _register_among(all_nodes(graph_def))
    return stock(graph_def, *args, **kwargs)


def _register_among(nodes: Iterable[Any]) -> None:
    for name in {node.op for node in nodes} & definitions.keys():
        register(definitions[name].schema.op_def)


def register(op_def: Any) -> None:
    """Does nothing if TensorFlow has the op: a second registration would abort the process."""
    with _lock:
        if find_op_def(op_def.name) is not None:
            return
        builder = _call("TF_NewOpDefinitionBuilder", op_def.name.encode())
        for attr in op_def.attr:
            _call("TF_OpDefinitionBuilderAddAttr", builder, specs.attr_spec(attr).encode())
        for arg in op_def.input_arg:
            _call("TF_OpDefinitionBuilderAddInput", builder, specs.arg_spec(arg).encode())
        for arg in op_def.output_arg:
            _call("TF_OpDefinitionBuilderAddOutput", builder, specs.arg_spec(arg).encode())
        unknown_shapes = _framework().TF_ShapeInferenceContextSetUnknownShape
        _call("TF_OpDefinitionBuilderSetShapeInferenceFunction", builder, unknown_shapes)
        status = _call("TF_NewStatus")
        _call("TF_RegisterOpDefinition", builder, status)
        _call("TF_DeleteStatus", status)


@functools.cache
def _framework() -> ctypes.CDLL:
    name = "2.dylib" if sys.platform == "darwin" else "so.2"
    return ctypes.CDLL(os.path.join(tf.sysconfig.get_lib(), f"libtensorflow_framework.{name}"))


def _call(name: str, *args: Any) -> ctypes.c_void_p:
    function = getattr(_framework(), name)
    function.restype = ctypes.c_void_p
    return ctypes.c_void_p(function(*args))
