"""Remembers the calls of Keras's own layers, losses, metrics, optimizers and functions."""

from __future__ import annotations

import functools
import types
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from eager_hooks.base.patching import Handler, divert
from eager_hooks.memo import keys
from eager_hooks.memo.adapters import keras_private, keras_wrapper
from eager_hooks.memo.adapters.libraries import (
    Args,
    Function,
    Kwargs,
    Library,
    has_strategy,
    mark_unmasked,
)
from eager_hooks.memo.adapters.snapshots import Anatomy, Snapshot, snapshot_of
from eager_hooks.memo.adapters.tf_functions import functions_of
from eager_hooks.runtime.process import current

_NOT_OPS = ("convert_to_", "deserialize", "get", "is_tensor", "ndim", "serialize", "shape")
# A slice is left out, for the closure that TensorFlow hangs on it.
_OPERATORS = tf.Tensor.OVERLOADABLE_OPERATORS - {"__getitem__"}
_OF_VARIABLES = ("assign", "assign_add", "assign_sub", *_OPERATORS)
# The loops in an optimizer's step, each with the place of its variables among its arguments.
_LOOPS = {
    "_backend_update_step": 2,
    "_backend_increment_gradient_accumulators": 2,
    "_update_model_variables_moving_average": 1,
}
_ATTENTION = keras_private.MultiHeadAttention
_global_state = keras_private.global_state


class Keras(Library):
    # Unread is how an object is tracked, saved and trained, and where else it is used.
    anatomy = Anatomy(
        "keras",
        unread=r"_self_.*|_tracke[dr]|_(in|out)bound_nodes|_auto_config|_build_shapes_dict|"
        r"_?compiled?_.*|history|loss|optimizer|(predict|test|train)_function",
        keeper="_tracker",
        callback="_learning_rate",
    )

    def state(self) -> Hashable | None:
        """This is on the hot path."""
        get = _global_state.GLOBAL_STATE_TRACKER.__dict__.get
        # Under these, Keras's objects do something else altogether.
        if get("stateless_scope") or get("symbolic_scope") or get("remat_scope_stack"):
            return None
        if get("distribution") or has_strategy():
            return None
        context, autocast = get("current_call_ctx"), get("autocast_scope")
        state: Args = get("flash_attention"), autocast and (autocast.dtype,), context and True
        if context:  # which holds what the outer layers pass down
            for name, value in context.__dict__.items():
                if type(value) is bool:
                    state += name, value
                elif value is not None and name != "entry_layer":
                    return None
        return state

    def snapshot(self, owner: object) -> Snapshot | None:
        """An object that is about to be built is not worth one."""
        return None if owner.__dict__.get("built") is False else snapshot_of(owner, self.anatomy)

    def reads_of_step(self, args: Args, kwargs: Kwargs, place: int = 2) -> Sequence[Any] | None:
        """For a method of an optimizer that takes a list of variables as `args[place]`.

        An optimizer looks them up by identity. Those it knows are in its snapshot.
        """
        if len(args) <= place or not isinstance(args[place], list | tuple):
            return self.reads(args, kwargs)
        inner = [getattr(variable, "_value", variable) for variable in args[place]]
        names = keys.Plain([getattr(variable, "_unique_id", None) for variable in inner])
        given = *args[:place], names, *args[place + 1 :]
        return self.reads(given, kwargs) if all(names) else None

    def reads_of_loop(self, args: Args, kwargs: Kwargs, place: int) -> Sequence[Any] | None:
        """Only once the step cannot be remembered whole: its schedule is the user's, say, or it
        branches on its count. To record both would slow the first steps of every other program."""
        thread = current.thread
        may_be_whole = thread.keeps_sizes or thread.recording
        return None if may_be_whole else self.reads_of_step(args, kwargs, place)

    def remembered_layer(self, method: Function) -> Handler:
        """For `Layer.__call__`.

        A layer that is given `training` leaves it in the call's context, where the layers after it
        find it. That effect is remembered as one more result.
        """

        def giving_training(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
            context = _global_state.GLOBAL_STATE_TRACKER.current_call_ctx
            before = getattr(context, "training", None)
            result = method(*args, **kwargs)
            after, context.training = getattr(context, "training", None), before
            return result, after

        plain = self.remembered_method(method, otherwise=keras_wrapper.shortened(method, self))
        with_effect = self.remembered_method(giving_training)

        def handler(args: Args, kwargs: Kwargs) -> Any:
            layer = args[0] if args else None
            if not (kwargs or getattr(layer, "_call_has_training_arg", False)):
                return plain(args, kwargs)
            if not (self.anatomy.owns(type(layer)) and current.thread.catches()):
                return plain(args, kwargs)
            if isinstance(layer, _ATTENTION):
                mark_unmasked([*args[1:4], *map(kwargs.get, ("query", "value", "key"))])
            context = getattr(_global_state.GLOBAL_STATE_TRACKER, "current_call_ctx", None)
            if context is None:
                return plain(args, kwargs)
            result, context.training = with_effect(args, kwargs)
            return result

        return handler

    def remembered_loss(self, method: Function) -> Handler:
        """For `Loss.__call__`, which converts its labels first. No key can hold them as arrays."""
        plain = self.remembered_method(method)

        def handler(args: Args, kwargs: Kwargs) -> Any:
            if len(args) > 2 and type(args[1]) is np.ndarray and current.thread.catches():
                args = args[0], keras_private.convert_to_tensor(args[1], args[0].dtype), *args[2:]
            return plain(args, kwargs)

        return handler


def install(keras: types.ModuleType) -> None:
    if keras.backend.backend() != "tensorflow":
        return
    keys.describers[keras_private.Variable] = _variable
    library = Keras()
    for method in library.methods(keras.Layer, "__call__"):
        is_base = method is keras.Layer.__call__
        divert(method, library.remembered_layer if is_base else library.remembered_method)
    for method in library.methods(keras.Loss, "__call__"):
        is_base = method is keras.Loss.__call__
        divert(method, library.remembered_loss if is_base else library.remembered_method)
    library.remember_methods(keras.Metric, "__call__", "reset_state", "result", "update_state")
    optimizer = keras_private.BaseOptimizer
    library.remember_methods(optimizer, "apply", reads=library.reads_of_step)
    for name, place in _LOOPS.items():
        reads = functools.partial(library.reads_of_loop, place=place)
        library.remember_methods(optimizer, name, reads=reads)
    library.remember_functions(library.methods(keras_private.BaseVariable, *_OF_VARIABLES))
    modules = keras.activations, keras.losses, keras.metrics, keras.ops, keras.ops.image
    functions = functions_of(modules)
    library.remember_functions(f for f in functions if not f.__name__.startswith(_NOT_OPS))


def _variable(variable: Any) -> tuple[Any, int]:
    """A method that is patched on the variable itself is one more attribute."""
    get = _global_state.GLOBAL_STATE_TRACKER.__dict__.get
    if variable._value is None or get("stateless_scope") or get("autocast_scope"):
        raise keys.Unkeyable
    return variable._value, len(variable.__dict__)
