"""From a region to executables: from the disk cache if it has them, or else through XLA."""

import atexit
import contextlib
import dataclasses
import functools
import io
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from absl import logging
from jax.extend.backend import get_compile_options
from jax.stages import Traced

from eager_hooks import api as hooks
from eager_hooks.api import counts
from eager_hooks.base import tuning
from eager_hooks.base.sites import Line
from eager_hooks.ir.region import Region
from tfr_expand.compiler import compiler_process, costs, platforms
from tfr_expand.compiler.devices import Target
from tfr_expand.compiler.disk_cache import DiskCache
from tfr_expand.compiler.settings import Settings, key_of, thread_limits
from tfr_expand.compiler.worker import worker
from tfr_expand.dumps.writing import Dump
from tfr_expand.lowering import jax_private
from tfr_expand.lowering.jax_private import CompileOptions, LoadedExecutable
from tfr_expand.lowering.programs import trace_program
from tfr_expand.lowering.xla_options import CPU_SETS, DETERMINISTIC, EXACT
from tfr_expand.options import Options

T = TypeVar("T")

# Past so many parameters, a TPU takes them only as one tuple.
_MAX_TPU_PARAMETERS = 2000

# The last handler to be registered runs first, and JAX's takes its backends away.
atexit.register(worker.stop)


class Executable:
    """Called below `jax.jit`, so that none of the user's JAX settings has a say."""

    #: What the copies between host and device took, from the run before to the latest run.
    transfer_seconds = 0.0
    #: The index of its set of options in `Builder.option_sets`.
    variant = 0

    def __init__(self, loaded: Any) -> None:
        self.loaded = loaded
        self._handlers: list[object] = []

    def __call__(self, ok: jax.Array, inputs: Sequence[jax.Array]) -> list[jax.Array]:
        results = self.loaded.execute_sharded([ok, *inputs])
        if self._handlers:
            return results.consume_with_handlers(self._handlers)
        # This way jaxlib works out the type of each array again, so only the first run takes it.
        arrays = [shards[0] for shards in results.disassemble_into_single_device_arrays()]
        self._handlers = list(map(jax_private.result_handler, arrays))
        return arrays


class _Remote(Executable):
    """Where tensors cross by a copy. The race charges it for those since any region last ran."""

    def __init__(self, loaded: LoadedExecutable, target: Target) -> None:
        super().__init__(loaded)
        self._target = target

    def __call__(self, ok: jax.Array, inputs: Sequence[jax.Array]) -> list[jax.Array]:
        self.transfer_seconds, self._target.transfer_seconds = self._target.transfer_seconds, 0.0
        return super().__call__(ok, inputs)


class _Sampled(Executable):
    """Adds the inputs of its first run to the region's dump."""

    def __init__(self, inner: Executable, target: Target, dump: Dump) -> None:
        super().__init__(inner.loaded)
        self._inner, self._target = inner, target
        self._dump: Dump | None = dump

    def __call__(self, ok: jax.Array, inputs: Sequence[jax.Array]) -> list[jax.Array]:
        if dump := self._dump:
            self._dump = None
            with hooks.stepping_aside():
                dump.write_values([np.array(self._target.to_numpy(array)) for array in inputs])
        results = self._inner(ok, inputs)
        self.transfer_seconds = self._inner.transfer_seconds
        return results


@dataclasses.dataclass(eq=False)
class Builder:
    region: Region
    lines: Sequence[Line]
    options: Options
    target: Target
    settings: Settings

    def option_sets(self) -> list[platforms.XlaOptions]:
        """The sets of XLA's options that are worth racing against each other."""
        platform = self.target.device.platform
        if platform == "cpu":
            sets = CPU_SETS if costs.flops(self.region) >= tuning.HEAVY_FLOPS else CPU_SETS[:1]
        else:
            sets = (DETERMINISTIC if self.settings.is_deterministic else EXACT,)
        return [platforms.options_for(platform, options) for options in sets]

    def on_trial(self, region: Region, lines: Sequence[Line]) -> Executable:
        """The executable of another region, which is neither cached nor dumped."""
        options = dataclasses.replace(self.options, cache_dir=None, dump_dir=None)
        return dataclasses.replace(self, region=region, lines=lines, options=options).build()[0]

    def build(self, *, race: bool = False, only: int | None = None) -> list[Executable]:
        """An executable for each set of options that is worth a try, or `only` for that one."""
        try:
            with hooks.stepping_aside(), self._settings():
                built = self._build(race=race, only=only)
        except Exception:
            worker.check()  # what stopping the worker has broken is no failure of the region
            raise
        counts.graphs += 1
        return built

    @property
    def _cache(self) -> DiskCache | None:
        return DiskCache(self.options.cache_dir) if self.options.cache_dir else None

    @contextlib.contextmanager
    def _settings(self) -> Iterator[None]:
        precision = "tensorfloat32" if self.settings.tensor_float_32 else "float32"
        with self.target.settings(), jax.default_matmul_precision(precision):
            yield

    def _build(self, *, race: bool, only: int | None) -> list[Executable]:
        sets = self.option_sets()
        first, *others = range(len(sets) if race else 1) if only is None else [only]
        lowered, dump = functools.cache(self._lower), self._dump()
        dump.write()
        with dump.reproducing():
            built = {first: self._dumped(self._executable(lowered, sets[first]), dump)}
        for index in others:
            try:
                built[index] = self._executable(lowered, sets[index])
            except (jax.errors.JaxRuntimeError, compiler_process.CompileError) as error:
                # Options come and go between versions.
                logging.info("tfr_expand: no second set of options: %s", error)
        for index, executable in built.items():
            executable.variant = index
        return list(built.values())

    @functools.cached_property
    def _compiles_apart(self) -> bool:
        """Where the user's thread waits anyway, a child only helps to keep to a thread limit."""
        wanted = self.options.compile != "always" or thread_limits().within_an_op
        is_cpu = self.target.device.platform == "cpu"
        return bool(wanted) and is_cpu and compiler_process.is_possible()

    def _lower(self) -> bytes:
        """The region as MLIR bytecode."""
        if self._compiles_apart:
            compiler_process.start()  # it gets ready meanwhile
        sharding, file = platforms.sharding_on(self.target.device), io.BytesIO()
        module: Any = trace_program(self.region, sharding, worker.check).lower().compiler_ir()
        module.operation.write_bytecode(file)
        return file.getvalue()

    def _executable(
        self, lowered: Callable[[], bytes], overrides: platforms.XlaOptions
    ) -> Executable:
        """It goes below `Lowered.compile`: what JAX's own cache gives cannot be stored again."""
        device, options = self.target.device, self._compile_options(overrides)
        client, key = device.client, self._key(str(self.region), options)

        def deserialize(data: bytes) -> LoadedExecutable:
            return client.deserialize_executable(data, [device], options)

        loaded = self._load(key, deserialize)
        if not loaded:
            module, data = lowered(), None
            worker.check()
            if self._compiles_apart:
                on_its_device = self._compile_options(overrides, device_id=0)
                threads = thread_limits().within_an_op
                loaded = deserialize(
                    data := compiler_process.compile(module, on_its_device, threads)
                )
            else:
                loaded = client.compile_and_load(module, [device], options)
            counts.compiles += 1
            if self._cache:
                self._cache.put(key, lambda: data or client.serialize_executable(loaded))
        return Executable(loaded) if self.target.is_host else _Remote(loaded, self.target)

    def _compile_options(
        self, overrides: platforms.XlaOptions, device_id: int | None = None
    ) -> CompileOptions:
        """Ours, on top of those that follow from JAX's settings and XLA's flags."""
        device = self.target.device
        options = get_compile_options(
            num_replicas=1,
            num_partitions=1,
            device_assignment=[device.id if device_id is None else device_id],
            env_options_overrides=dict(overrides),
            detailed_logging=False,
            backend=device.client,
        )
        is_long = 1 + len(self.region.inputs) > _MAX_TPU_PARAMETERS
        options.parameter_is_tupled_arguments = is_long and device.platform == "tpu"
        return options

    def _load(self, key: str, deserialize: Callable[[bytes], T]) -> T | None:
        data = self._cache and self._cache.get(key)
        if not data:
            return None
        platforms.prepare_for(data)
        try:
            loaded = deserialize(data)
        except jax.errors.JaxRuntimeError as error:
            logging.info("tfr_expand: a cached executable does not load: %s", error)
            return None
        counts.disk_hits += 1
        return loaded

    def _key(self, text: str, options: CompileOptions) -> str:
        device = self.target.device
        hardware = device.platform, device.device_kind, device.client.platform_version
        return key_of(hardware, self.settings.tensor_float_32, options.SerializeAsString(), text)

    def _dump(self, partition: Callable[[Traced], Traced] | None = None, variant: str = "") -> Dump:
        device, folder = self.target.device, self.options.dump_dir
        return Dump(self.region, self.lines, device, folder, partition, variant)

    def _dumped(self, executable: Executable, dump: Dump) -> Executable:
        dump.write_hlo(executable.loaded)
        sampled = self.options.dump_dir and self.options.dump_values
        return _Sampled(executable, self.target, dump) if sampled else executable
