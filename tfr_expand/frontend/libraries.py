"""Finds libraries of composites: installed ones, ours among them, and users' files and folders."""

import contextlib
import functools
import hashlib
import importlib
import importlib.metadata
import linecache
import os
import pathlib
import sys
from collections.abc import Iterator, Sequence
from types import ModuleType

from absl import logging

from eager_hooks.base.atomic import Lock
from tfr_expand.composites import registry
from tfr_expand.frontend import tfr_compat

ENTRY_POINT_GROUP = "tfr_expand.libraries"
FOLDER_VARIABLE = "TF_MLIR_TFR_LIB_DIR"

#: The values of that variable that have been loaded, or are being.
_seen: set[str] = set()
#: Keeps other threads from running ops that a library is about to replace.
_loading = Lock()


class NoSourceError(ValueError):
    """A library holds only what TFR's build makes of its Python source."""


def load_users() -> None:
    """Loads the other installed libraries and the one that the environment names, once each."""
    with _loading:
        _load_installed()
        if (path := os.environ.get(FOLDER_VARIABLE)) and path not in _seen:
            _load_named(path)


def _load_named(path: str) -> None:
    _seen.add(path)
    try:
        with _yielding_to_the_program():
            _run_all(_files_if_any(path))
    except BaseException:
        _seen.discard(path)
        raise


def _files_if_any(path: str) -> list[pathlib.Path]:
    """The variable is TensorFlow's, so it may be set for a build that reads `.mlir` files."""
    try:
        return _files_at(path)
    except (NoSourceError, FileNotFoundError) as error:
        logging.warning("tfr_expand: %s is ignored. %s", FOLDER_VARIABLE, error)
        return []


@functools.cache
def _load_installed() -> None:
    with _yielding_to_the_program():
        for entry_point in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP):
            if entry_point.module != registry.STANDARD:
                registry.import_submodules(entry_point.load())


@contextlib.contextmanager
def _yielding_to_the_program() -> Iterator[None]:
    """These libraries load late, but must not replace what the program has defined by then."""
    definitions, gradients = dict(registry.definitions), dict(registry.gradients)
    try:
        yield
    finally:
        for name, definition in definitions.items():
            if registry.definitions[name] is not definition:
                registry.definitions[name] = definition
                registry.gradients.pop(name, None)  # it is that of the library's body
        registry.gradients.update(
            {name: gradients[name] for name in definitions.keys() & gradients}
        )


def load_library(path: str | os.PathLike[str]) -> None:
    """Runs a Python file that defines composites, or each such file in a folder.

    Loading a file again runs it again, which replaces its ops.
    """
    _run_all(_files_at(path))


def _files_at(path: str | os.PathLike[str]) -> list[pathlib.Path]:
    source = pathlib.Path(path).expanduser().absolute()
    if not source.exists():
        raise FileNotFoundError(f"There is no library of composites at {source}.")
    files = (
        sorted(filter(_defines_composites, source.glob("*.py"))) if source.is_dir() else [source]
    )
    if source.suffix == ".mlir" or (not files and any(source.glob("*.mlir"))):
        raise NoSourceError(
            f"{source} has only built .mlir files, which tfr_expand does not read. Point at the "
            "Python source that they were generated from, such as ops_defs.py."
        )
    if not files:
        _log_once(f"tfr_expand: no Python file in {source} defines a composite.")
    return files


@functools.cache
def _log_once(text: str) -> None:
    logging.warning("%s", text)


def _defines_composites(file: pathlib.Path) -> bool:
    """TFR keeps tests and training scripts beside a library, and those must not run."""
    is_test = file.stem.startswith("test_") or file.stem.endswith("_test")
    return not is_test and file.is_file() and b"Composite(" in file.read_bytes()


def _run_all(files: Sequence[pathlib.Path]) -> None:
    from tfr_expand.frontend.decorator import Composite  # Most programs have no library.

    for file in files:
        tfr_compat.install(Composite)
        with _importing_from(str(file.parent)), tfr_compat.template_flags_aside():
            _run(file)


@contextlib.contextmanager
def _importing_from(folder: str) -> Iterator[None]:
    """Lets a file import the modules beside it."""
    if folder in sys.path:
        yield
        return
    sys.path.append(folder)
    try:
        yield
    finally:
        sys.path.remove(folder)


def _run(file: pathlib.Path) -> None:
    """From its source, since cached bytecode misses an edit made within the same second."""
    name = f"tfr_library_{file.stem}_{hashlib.sha256(bytes(file)).hexdigest()[:8]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file)
    linecache.checkcache(str(file))  # autograph reads the source from there
    try:
        exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    except Exception as error:
        error.add_note(f"tfr_expand: this was raised while loading the library {file}.")
        raise
