import pathlib

from tests.support import run_python


def test_the_runtime_on_a_stand_in_for_a_card():
    """TensorFlow settles its devices once, so this takes a process of its own."""
    tests = pathlib.Path(__file__).with_name("on_a_stand_in.py")
    flags = "--tf_xla_enable_xla_devices"
    done = run_python("-m", "pytest", "-q", tests, check=False, TF_XLA_FLAGS=flags)
    assert done.returncode == 0, done.stdout + done.stderr
