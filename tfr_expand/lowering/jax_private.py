"""The private names of JAX and jaxlib that the project needs."""

import contextlib

import jax
from jaxlib.xla_client import Client, CompileOptions, Device, LoadedExecutable

from eager_hooks.base.tf_private import find

__all__ = ["Client", "CompileOptions", "Device", "LoadedExecutable"]

#: A context that sets from how many bytes a constant becomes one more argument of the executable.
#: JAX 0.10.0 has no such setting.
embedding_constants = getattr(
    find("jax._src.config"), "embedded_constants_max_bytes", contextlib.nullcontext
)
# The public way across DLPack costs 120 µs a tensor, and these cost 3.
from_dlpack = find("jaxlib._jax", "dlpack_managed_tensor_to_buffer")
to_dlpack = find("jaxlib._jax", "buffer_to_dlpack_managed_tensor")
_result_handler = find("jaxlib._jax", "array_result_handler")
make_cpu_client = find("jaxlib.xla_client", "make_cpu_client")


def result_handler(like: jax.Array) -> object:
    """What makes an executable's result into an array of this one's type, on its device."""
    try:  # The checks fail on any result, and JAX itself skips them. Newer versions have none.
        return _result_handler(like.aval, like.sharding, committed=True, _skip_checks=True)
    except TypeError:
        return _result_handler(like.aval, like.sharding, committed=True)
