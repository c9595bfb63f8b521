"""Helpers that the runtime's tests share."""

import contextlib
import os
import pathlib
import subprocess
import sys
import textwrap
import types

import keras
import numpy as np
import tensorflow as tf

import tfr_expand
from eager_hooks import api as hooks
from eager_hooks.ir import inline_calls
from tfr_expand import api
from tfr_expand.compiler.scheduler import scheduler

ROOT = pathlib.Path(__file__).parents[1]


def without_tensor_float_32():
    """Under `make test-accelerator`, since the tolerances are those of float32."""
    if os.environ.get("NVIDIA_TF32_OVERRIDE") == "0":  # which XLA's own kernels do not heed
        tf.config.experimental.enable_tensor_float_32_execution(False)


@contextlib.contextmanager
def counting():
    """Gives an object that holds, after the block, how much each counter grew."""
    grown, before = types.SimpleNamespace(), tfr_expand.counters()
    try:
        yield grown
    finally:
        vars(grown).update({k: v - before[k] for k, v in tfr_expand.counters().items()})


@contextlib.contextmanager
def on_xla(**options):
    """Expansion in which every region is compiled. It fails if XLA has run nothing."""
    with counting() as grown, tfr_expand.op_expansion(**{"compile": "always", **options}):
        yield grown
    assert grown.ops_on_xla, "XLA has not run"


def reset():
    """Forgets every region, template, program and bid. Each test ends with this."""
    scheduler.reset()
    hooks.reset()
    inline_calls.budget.spent = 0
    api._trie_for.cache_clear()


def fresh(**options):
    """Expansion that has seen nothing of what the test has run so far."""
    api._trie_for.cache_clear()
    return tfr_expand.op_expansion(**options)


@contextlib.contextmanager
def in_graphs(**options):
    """Fresh expansion that stops at graphs. It fails if no graph has run."""
    with counting() as grown, fresh(compile="never", **options):
        yield grown
    assert grown.ops_in_graphs and not grown.ops_on_xla, "no graph has run"


def computed(values, dtype=tf.float32):
    """A tensor that comes out of an op, so that under expansion it is pending."""
    return tf.cast(tf.constant(values, tf.float64) * 1.0, dtype)


def to_numpy(structure):
    def convert(leaf):
        if isinstance(leaf, tf.IndexedSlices):
            return ["rows", np.array(leaf.values), np.array(leaf.indices)]
        return np.array(leaf.numpy()) if hasattr(leaf, "numpy") else leaf

    return tf.nest.map_structure(convert, structure)


def assert_close(got, want, rtol=1e-4):
    got, want = tf.nest.flatten(to_numpy(got)), tf.nest.flatten(to_numpy(want))
    assert len(got) == len(want)
    for ours, theirs in zip(got, want, strict=True):
        if isinstance(theirs, np.ndarray | np.generic | float):
            ours, theirs = np.asarray(ours), np.asarray(theirs)
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            wide = np.result_type(np.float64, np.complex64 if theirs.dtype.kind == "c" else bool)
            np.testing.assert_allclose(ours.astype(wide), theirs.astype(wide), rtol, rtol / 10)
        else:
            assert ours == theirs


def assert_same_bits(got, want):
    got, want = tf.nest.flatten(to_numpy(got)), tf.nest.flatten(to_numpy(want))
    for ours, theirs in zip(map(np.asarray, got), map(np.asarray, want), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if theirs.dtype.hasobject:
            assert (ours == theirs).all()
        else:
            assert ours.tobytes() == theirs.tobytes(), f"{ours} against {theirs}"


def assert_like_eager(program, rtol=1e-4, **options):
    """Runs `program` in plain eager, cold and on XLA, and compares what it returns."""

    def seeded():
        keras.utils.set_random_seed(0)
        return program()

    want = to_numpy(seeded())
    with tfr_expand.op_expansion(**options):
        assert_close(seeded(), want, rtol)
    with on_xla(**options) as grown:
        assert_close(seeded(), want, rtol)
    return grown


def run_python(*arguments, check=True, cwd=None, **environment):
    """Runs a fresh interpreter."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, **environment},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def run_code(code, **settings):
    return run_python("-c", textwrap.dedent(code), **settings)
