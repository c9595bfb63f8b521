"""Puts every hook in place, for good: lazy tensors outlive the block that made them."""

from typing import Any

from eager_hooks.base import tf_private
from eager_hooks.base.atomic import lock, no_gc, once, uninterrupted
from eager_hooks.base.patching import Stock, wrap
from eager_hooks.core import operands, variables
from eager_hooks.core.lazy import all_real
from eager_hooks.hooks import asserts, collector, executor, host, lifetime, natives, tapes
from eager_hooks.memo import gradients
from eager_hooks.memo.adapters import imports, tf_arrays, tf_functions, tf_operators, tf_random
from eager_hooks.memo.dynamic import tracers
from eager_hooks.runtime import modes, scopes
from eager_hooks.runtime.process import current
from eager_hooks.runtime.threads import Thread

_HOOKS = (
    operands,
    executor,
    natives,
    tapes,
    tf_operators,
    tf_functions,
    tf_arrays,
    tf_random,
    imports,
    gradients,
    tracers,
    asserts,
    lifetime,
)


def install() -> None:
    """May be called again, and then adds the libraries that the program has imported since."""
    _hook_tensorflow()
    imports.adapt_imported()


@once
def _hook_tensorflow() -> None:
    collector.put_off_full_collection()
    with no_gc, lock, uninterrupted():
        for module in _HOOKS:
            module.install()
        wrap(tf_private.FuncRegistry, "__call__", _call_back)
        modes.watch(lambda: current.thread.reconsider())
        Thread.before_switch = imports.try_imported
        # Looking takes a pass over the whole heap. A dataset captures tensors only by a function.
        if _has_functions():
            for tensor in variables.captured_by_datasets():
                host.escape(tensor)


def _has_functions() -> bool:
    """Asking a context that has not started would start it, and so fix its devices."""
    context = tf_private.context()
    return context._context_handle is not None and bool(context.list_function_names())


def _call_back(stock: Stock, *args: Any) -> Any:
    """`py_function` runs its Python on TensorFlow's threads, and C++ takes the results."""
    with scopes.scope(None):
        result = stock(*args)
    return all_real(result)
