"""The subcommands `run`, `doctor` and `ops`."""

import tensorflow as tf

from tests.support import ROOT, run_python
from tfr_expand import cli


def test_run_behaves_as_python_does(tmp_path):
    (tmp_path / "script.py").write_text(
        "import sys, tensorflow as tf\n"
        "print(__name__, sys.argv[1:], float(tf.ones([]) * 2.0))\n"
        "raise SystemExit(7)\n"
    )
    command = "-m", "tfr_expand", "run", "--report", "-m", "script", "--report", "x"
    done = run_python(*command, cwd=tmp_path, check=False, TFR_EXPAND_COMPILE="always")
    assert (done.returncode, done.stdout) == (7, "__main__ ['--report', 'x'] 2.0\n")
    assert "100% of ops ran on XLA" in done.stderr


def test_doctor_shows_the_installation_and_tests_it(capsys):
    assert cli.main(["doctor"]) == 0
    shown = capsys.readouterr().out
    assert "graphs on CPU:0, XLA on cpu:0" in shown
    assert all(
        part in shown for part in (tf.__version__, "cpu:0", "decomposition_library", "passed")
    )


def test_doctor_notices_two_distributions_of_tensorflow(tmp_path, monkeypatch, capsys):
    for name in ("tensorflow", "tensorflow_cpu"):
        (tmp_path / f"{name}-2.22.0.dist-info").mkdir()
        (tmp_path / f"{name}-2.22.0.dist-info/METADATA").write_text(f"Name: {name}\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert cli.main(["doctor"]) == 1
    assert "tensorflow and tensorflow-cpu are both installed" in capsys.readouterr().out


def test_the_page_of_ops_and_the_coverage_come_from_the_registry():
    def ops(*arguments):  # in a fresh process, where no test has registered a decomposition
        return run_python("-m", "tfr_expand", "ops", *arguments).stdout

    assert ops("--markdown") == (ROOT / "docs/ops.md").read_text()
    covered, _, total = ops("--coverage", ROOT / "tests/ops/common_ops.tsv").split()[:3]
    assert int(covered) >= 350 and total == "378"
