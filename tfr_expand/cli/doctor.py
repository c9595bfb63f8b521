"""`tfr-expand doctor`: what is installed, and whether it works."""

import argparse
import importlib.metadata
import os
import platform
import sys

import jax
import numpy as np
import tensorflow as tf

import tfr_expand
from eager_hooks.ir import kernels
from tfr_expand.cli import cache
from tfr_expand.compiler import platforms
from tfr_expand.compiler.context import Context, may_compile_later
from tfr_expand.compiler.settings import Settings
from tfr_expand.frontend.libraries import ENTRY_POINT_GROUP, FOLDER_VARIABLE
from tfr_expand.options import Options


def _train() -> list[float]:
    weights, losses = tf.Variable(np.linspace(-1, 1, 64, dtype=np.float32).reshape(8, 8)), []
    for _ in range(3):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.nn.softmax(weights @ weights) ** 2)
        weights.assign_sub(0.1 * tape.gradient(loss, weights))
        losses.append(float(loss))
    return losses


def _self_test() -> str | None:
    """What is wrong, if anything."""
    with tfr_expand.paused():
        wanted = _train()
    before = tfr_expand.counters()["ops_on_xla"]
    with tfr_expand.op_expansion(compile="always", cache_dir=None):
        found = _train()
    if tfr_expand.counters()["ops_on_xla"] == before:
        return "no op ran on XLA (is TFR_EXPAND=0 set?)"
    return None if np.allclose(found, wanted, rtol=1e-3) else f"XLA gives {found}, eager {wanted}"


def _tiers() -> str:
    graphs = kernels.default_device().rpartition("device:")[2]
    context = Context(Options(cache_dir=None))
    if not may_compile_later(context.options, Settings.current()):
        return f"graphs on {graphs}. JAX has no plugin for it, so XLA will not take over"
    device = context.target.device
    return f"graphs on {graphs}, XLA on {device.platform}:{device.local_hardware_id}"


def _clash() -> str | None:
    """TensorFlow's distributions share one folder, so that each overwrites the other's files."""
    names = {(each.name or "").replace("_", "-") for each in importlib.metadata.distributions()}
    if len(found := sorted(names & {"tensorflow", "tensorflow-cpu"})) < 2:
        return None
    return (
        f"{' and '.join(found)} are both installed, and share their files. Uninstall both, and "
        "install one again. See docs/devices.md."
    )


def main(arguments: argparse.Namespace) -> int:
    libraries = importlib.metadata.entry_points(group=ENTRY_POINT_GROUP)
    keras = sys.modules.get("keras")
    facts = {
        "tfr-expand": importlib.metadata.version("tfr-expand"),
        "Python": platform.python_version(),
        "TensorFlow": tf.__version__,
        "Keras": keras.__version__ if keras else "not imported",
        "JAX": jax.__version__,
        "jaxlib": importlib.metadata.version("jaxlib"),
        "Devices": ", ".join(
            f"{name} ({d.device_kind})" for name, d in platforms.present().items()
        ),
        "By default": _tiers(),
        "Libraries": ", ".join(
            [*(library.value for library in libraries), os.environ.get(FOLDER_VARIABLE, "")]
        ).strip(", "),
        "Cache": cache.describe(),
    }
    if clash := _clash():
        facts["Problem"] = clash
    for name, fact in facts.items():
        print(f"{name:12}{fact}")
    try:
        fault = _self_test()
    except ImportError as error:
        fault = str(error)
    print(f"{'Self-test':12}{f'failed: {fault}' if fault else 'passed'}")
    return int(bool(fault or clash))
