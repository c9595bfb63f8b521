"""The subcommand `compare`, and what it takes for the same output."""

import re
import textwrap

import pytest

from tests.support import run_code
from tfr_expand import cli
from tfr_expand.cli import compare, outputs


@pytest.fixture
def compared(tmp_path, capsys, monkeypatch):
    """These scripts need no TensorFlow, so none waits for it to be read from the disk."""
    monkeypatch.setattr(compare, "_WARM_UP", "pass")

    def compared(code, *arguments):
        script = tmp_path / "script.py"
        head = "import os, random, sys\nis_on = os.environ['TFR_EXPAND'] == '1'\n"
        script.write_text(head + textwrap.dedent(code))
        return cli.main(["compare", str(script), *arguments]), capsys.readouterr().out

    return compared


def test_a_script_runs_both_ways_with_its_arguments(compared, tmp_path):
    code = """
        print("loss", 0.5 + 1e-6 * is_on)
        print("tfr_expand.autostart" in sys.modules and is_on, file=open(sys.argv[2], "a"))
    """
    status, shown = compared(code, "--tolerance", str(tmp_path / "log"))
    assert (tmp_path / "log").read_text().split() == ["False", "True"]
    assert status == 0 and "The outputs agree" in shown and "times as fast" in shown
    assert shown.count("B at the peak") == 2


def test_each_run_has_a_peak_of_its_own(tmp_path):
    """In a fresh process, since Linux starts a child's peak at the size of its parent."""
    script = tmp_path / "script.py"
    script.write_text("import os; b'x' * (300_000_000 * (os.environ['TFR_EXPAND'] == '0'))")
    code = f"""
        from tfr_expand.cli import compare, main
        compare._WARM_UP = "pass"
        main(["compare", {str(script)!r}])
    """
    eager, ours = map(float, re.findall(r"([\d.]+) MB", run_code(code).stdout))
    assert ours < 100 and eager > 300


def test_a_difference_is_shown_and_what_varies_anyway_is_not(compared):
    status, shown = compared("print(random.getrandbits(99)); print('loss', 0.5 + is_on)")
    assert status == 1 and "differ, in 1 of 2 lines" in shown
    assert "plain eager: loss 0.5" in shown and "tfr_expand:  loss 1.5" in shown
    assert "vary in plain eager too: 1" in shown


def test_output_that_is_all_random_is_not_said_to_agree(compared):
    status, shown = compared("print(random.getrandbits(99))")
    assert status == 0 and "no output to compare" in shown and "Set the seeds" in shown


@pytest.mark.parametrize(("when", "words"), [("is_on", "only with"), ("True", "in plain eager")])
def test_a_script_that_fails_is_not_timed_against_the_other(compared, when, words):
    status, shown = compared(f"assert not {when}, 'broken'")
    assert status == 1 and f"fails {words}" in shown and "broken" in shown
    assert "as fast" not in shown


@pytest.mark.parametrize(
    ("eager", "ours", "agree"),
    [
        ("loss 0.123456", "loss 0.123461", True),
        ("loss 0.12", "loss 0.13", True),
        ("loss 0.12", "loss 0.14", False),
        ("[ 1.5   -2.25 ]", "[1.5001 -2.25]", True),
        ("[1. 2.]", "[1. 3.]", False),
        ("token 10000", "token 10001", False),
        ("loss 1.0", "loss nan", False),
        ("3s 12ms/step - loss: 0.5", "1s 900us/step - loss: 0.5", True),
        ("3s 12ms/step - loss: 0.5", "1s 900us/step - loss: 0.9", False),
        ("took 3.1 seconds, 12 it/s", "took 0.9 seconds, 40 it/s", True),
        ("1/9\r9/9 done\r\n", "1/9\r5/9\r9/9 done\n", True),
        ("one\n", "one\ntwo\n", False),
    ],
)
def test_outputs_agree_to_rounding_and_apart_from_times(eager, ours, agree):
    comparison = outputs.compare(outputs.lines(eager), outputs.lines(ours), 1e-3)
    assert (not comparison.differences) == agree


@pytest.mark.parametrize("tolerance", ["-1", "nan"])
def test_a_bad_tolerance_is_refused_before_anything_runs(tolerance, capsys):
    with pytest.raises(SystemExit):
        cli.main(["compare", f"--tolerance={tolerance}", "missing.py"])
    shown = capsys.readouterr()
    assert "--tolerance must be" in shown.err and not shown.out
