"""The examples do what their docstrings say."""

import re
import runpy

import numpy as np
import pytest
import tensorflow as tf

import tfr_expand
from tests.defining import forget_definitions  # noqa: F401
from tests.support import ROOT, counting, on_xla


def example(name, run_name=None):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name=run_name)


def test_the_demo_reaches_eagers_loss_on_xla(capsys):
    with counting() as grown:
        example("demo", "__main__")
    plain, expanded = map(float, re.findall(r"loss (\S+)", capsys.readouterr().out))
    assert expanded == pytest.approx(plain, abs=1e-3) and plain < 1
    assert grown.ops_on_xla


def test_the_classifier_learns_the_digits_eagerly_in_a_function_and_on_xla():
    train = example("digits_classifier")["train"]
    assert train() > 0.9
    assert train(tf.function) > 0.9
    with on_xla() as grown:
        assert train() > 0.9
    assert grown.executions <= 200  # about one for each of its 180 steps


def test_the_mirror_pad_agrees_for_all_widths():
    check = example("mirror_pad")["check"]
    assert check() == 2**2 * 3**2 + 3**2 * 4**2
    with on_xla():
        assert check((2,)) == 2**2 + 3**2


def test_the_while_loop_is_a_stablehlo_loop(capsys):
    example("while_loop", "__main__")
    printed = capsys.readouterr().out
    assert 'stablehlo.composite "tfr.NewtonSqrt"' in printed and "stablehlo.while" in printed
    with on_xla() as grown:
        root, turns = tfr_expand.ops.NewtonSqrt([4.0, 1e4])
    assert (grown.executions, grown.ops_on_tf) == (1, 0)
    np.testing.assert_allclose(root, [2, 100], 1e-6)
    assert turns == 10


def test_the_override_applies_only_under_expansion(capsys):
    example("override", "__main__")
    plain, expanded = (line.split("[")[1][:-1] for line in capsys.readouterr().out.splitlines())
    assert float(plain.split()[1]) == pytest.approx(np.tanh(1))
    assert float(expanded.split()[1]) == pytest.approx(28 / 36)


def test_stock_tensorflow_runs_the_saved_model_only_once_it_is_decomposed(tmp_path):
    before, after = example("saved_model")["run"](tmp_path)
    assert before.startswith("fails") and "GatedDense" in before
    assert after == "[[1.0, -4.0]]"
