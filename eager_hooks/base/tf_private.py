"""Every private TensorFlow name that the project needs, looked up once at start."""

import importlib
from typing import Any

import tensorflow as tf

SUPPORTED = "TensorFlow 2.20 to 2.22"


class UnsupportedVersionError(ImportError):
    """The installed TensorFlow or Keras lacks a private name that the hooks need."""


def find(module: str, path: str = "") -> Any:
    """The object at the dotted `path` in `module`, or an error that says what is supported."""
    try:
        found: Any = importlib.import_module(module)
        for name in filter(None, path.split(".")):
            found = getattr(found, name)
    except (ImportError, AttributeError) as error:
        missing = f"{module}.{path}".rstrip(".")
        raise UnsupportedVersionError(
            f"tfr_expand needs {missing}, which is missing beside TensorFlow {tf.__version__}. "
            f"It supports {SUPPORTED}, with Keras 3."
        ) from error
    return found


def _python(module: str, path: str = "") -> Any:
    return find(f"tensorflow.python.{module}", path)


def _native(name: str) -> Any:
    return _python("pywrap_tfe", name)


def _hooked(module: str, path: str, *names: str) -> Any:
    """An owner of attributes that hooks replace. To miss one half-way would be too late."""
    for name in names:
        _python(module, f"{path}.{name}".lstrip("."))
    return _python(module, path)


pywrap_tfe = _hooked(
    "pywrap_tfe",
    "",
    *("TF_GetCompilerIr", "TFE_ContextRemoveFunction", "TFE_DlpackDevice"),
    "TFE_ContextClearCaches",
    *("TFE_Py_ExecuteCancelable", "TFE_Py_PackEagerTensors", "TFE_Py_TensorShapeSlice"),
    *("TFE_Py_ForwardAccumulatorSetAdd", "TFE_Py_ForwardAccumulatorSetRemove"),
    *("TFE_Py_TapeSetPossibleGradientTypes", "TFE_Py_TapeSetShouldRecordBackprop"),
    *("TFE_Py_TapeSetRecordOperation", "TFE_Py_TapeSetRecordOperationBackprop"),
    *("TFE_Py_VariableWatcherNew", "TFE_Py_VariableWatcherRemove"),
)
array_ops = _hooked("ops.array_ops", "", "size_internal")
check_ops = _hooked("ops.check_ops", "", "_binary_assert")
constant_op = _hooked("framework.constant_op", "", "convert_to_eager_tensor")
imperative_grad = _hooked("eager.imperative_grad", "", "imperative_grad")
tape = _hooked(
    "eager.tape", "", "pop_tape", "push_new_tape", "push_tape", "watch", "watch_variable"
)
Context = _hooked(
    "eager.context",
    "Context",
    "_handle",
    "_internal_operation_seed",
    "add_op_callback",
    "remove_op_callback",
)
ThreadModes = _hooked(
    "pywrap_tfe", "EagerContextThreadLocalData", "device_name", "is_eager", "op_callbacks"
)
ApiDispatcher = _hooked(
    "framework._pywrap_python_api_dispatcher", "PythonAPIDispatcher", "Register", "Unregister"
)

profiler = _python("profiler.trace")
EagerTensorBase = _python("framework.ops", "_EagerTensorBase")
Tape = _python("eager.tape", "Tape")
FuncRegistry = _python("ops.script_ops", "FuncRegistry")
ReplicaThread = _python("distribute.mirrored_run", "_MirroredReplicaThread")
BaseResourceVariable = _python("ops.resource_variable_ops", "BaseResourceVariable")
EagerTensor = _python("framework.ops", "EagerTensor")
ResourceVariable = _python("ops.resource_variable_ops", "ResourceVariable")
UnreadVariable = _python("ops.resource_variable_ops", "_UnreadVariable")
DatasetFunction = _python("data.ops.structured_function", "StructuredFunctionWrapper")
ListWrapper = _python("trackable.data_structures", "ListWrapper")
TupleWrapper = _python("trackable.data_structures", "_TupleWrapper")
DictWrapper = _python("trackable.data_structures", "_DictWrapper")
FuncGraph = _python("framework.func_graph", "FuncGraph")
FallbackException = _python("eager.core", "_FallbackException")
KernelError = _python("eager.core", "_NotOkStatusException")
MonitoringCounter = _python("eager.monitoring", "Counter")

ANONYMOUS = _python("eager.context", "anonymous_name")()

aggregate = _python("eager.backprop", "_aggregate_grads")
context = _python("eager.context", "context")
constant_value = _python("framework.tensor_util", "constant_value")
eager_mode = _python("eager.context", "eager_mode")
find_op_def = _python("framework.op_def_registry", "get")
find_gradient = _python("framework.ops", "_gradient_registry.lookup")
gradient_function = _python("eager.backprop", "_gradient_function")
is_deterministic = _python("framework.config", "is_op_determinism_enabled")
is_trainable = _python("eager.backprop_util", "IsTrainable")
to_op_error = _python("eager.core", "_status_to_exception")
create_handle_data = _python("ops.handle_data_util", "create_handle_data")
set_handle_data = _python("ops.handle_data_util", "set_handle_data")
xla_sharding = find("tensorflow.compiler.tf2xla.python.xla", "sharding")

# For the adapters.
conversions_of = _python("framework.tensor_conversion_registry", "get")
default_graphs = _python("framework.ops", "_default_graph_stack")
gen_random_ops = _python("ops.gen_random_ops")
promotes_as_numpy = _python("framework.ops", "is_numpy_style_type_promotion")
promotes_dtypes = _python("framework.ops", "is_auto_dtype_conversion_enabled")
random_seed = _hooked("framework.random_seed", "", "get_seed")

#: Functions that change, for the whole process, what the other functions do.
MODE_SWITCHES = (
    _python("framework.ops", "set_dtype_conversion_mode"),
    _python("framework.ops", "enable_numpy_style_slicing"),
    _python("framework.tensor", "enable_tensor_equality"),
    _python("framework.tensor", "disable_tensor_equality"),
    _python("framework.tensor_conversion_registry", "register_tensor_conversion_function_internal"),
    _python("util.dispatch", "OpDispatcher.register"),
    _python("util.dispatch", "GlobalOpDispatcher.register"),
    tf.config.experimental.enable_op_determinism,
    _python("framework.config", "disable_op_determinism"),
    tf.config.experimental.enable_tensor_float_32_execution,
)

# The stock entry points, as they were before any hook.
execute = _native("TFE_Py_Execute")
fast_path_execute = _native("TFE_Py_FastPathExecute")
to_dlpack = _native("TFE_ToDlpackCapsule")
from_dlpack = _native("TFE_FromDlpackCapsule")
new_id = _native("TFE_Py_UID")
record_gradient = _native("TFE_Py_RecordGradient")
register_gradient_function = _native("TFE_Py_RegisterGradientFunction")
tape_new = _native("TFE_Py_TapeSetNew")
tape_add = _native("TFE_Py_TapeSetAdd")
tape_remove = _native("TFE_Py_TapeSetRemove")
tape_watch = _native("TFE_Py_TapeWatch")
tape_watch_variable = _native("TFE_Py_TapeWatchVariable")
tape_watched_variables = _native("TFE_Py_TapeWatchedVariables")
tape_variable_accessed = _native("TFE_Py_TapeVariableAccessed")
tapes_idle = _native("TFE_Py_TapeSetIsEmpty")
tapes_stopped = _native("TFE_Py_TapeSetIsStopped")
tapes_stop = _native("TFE_Py_TapeSetStopOnThread")
tapes_restart = _native("TFE_Py_TapeSetRestartOnThread")
watcher_variable_accessed = _native("TFE_Py_VariableWatcherVariableAccessed")

# Modules and classes whose attributes are replaced once a user defines a composite.
AtomicFunction = _hooked(
    "eager.polymorphic_function.atomic_function", "AtomicFunction", "call_flat"
)
Registry = _hooked("framework.registry", "Registry", "register")
function_deserialization = _hooked(
    "saved_model.function_deserialization", "", "load_function_def_library"
)
gen_array_ops = _python("ops.gen_array_ops")
importer = _hooked("framework.importer", "", "_import_graph_def_internal")
op_def_library = _hooked("framework.op_def_library", "", "_apply_op_helper")

FunctionDef = find("tensorflow.core.framework.function_pb2", "FunctionDef")
OpDef = find("tensorflow.core.framework.op_def_pb2", "OpDef")
SavedModel = find("tensorflow.core.protobuf.saved_model_pb2", "SavedModel")

autograph = _python("autograph.impl.api", "convert")
autograph_context = _python("autograph.core.ag_ctx")
gradient_registry = _python("framework.ops", "_gradient_registry")
graph_of_function = _python("framework.func_graph", "func_graph_from_py_func")
kernels_of = _python("framework.kernels", "get_registered_kernels_for_op")
record_in_scope = _python("eager.backprop", "record_gradient")
record_operation = _python("eager.record", "record_operation")
stop_recording = _python("eager.record", "stop_recording")
stripped_op_list = _python("framework.meta_graph", "stripped_op_list_for_graph")
write_fingerprint = _python("saved_model.fingerprinting_utils", "write_fingerprint")
