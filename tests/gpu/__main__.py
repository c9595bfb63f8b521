"""Tries everything on whatever accelerator is present, or else on the CPU.

The parts are: `samples`, each op against TensorFlow's kernel; `large`, the same on large inputs;
`cases`, small programs in every tier; and `workloads`, raced against eager and against `jax.jit`.
The exit status is 1 if any result differs. Speed is shown, and fails nothing.
"""

import argparse
import os
import subprocess
import sys

# Several processes share the card, and each would take most of it at once.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

PARTS = ("samples", "large", "cases", "workloads")


def python(*arguments):
    """The tolerances of the tests are those of float32, so TensorFloat-32 is off."""
    environment = {**os.environ, "NVIDIA_TF32_OVERRIDE": "0"}
    return subprocess.run([sys.executable, "-m", *arguments], env=environment).returncode == 0


def passes(part, arguments):
    pytest = "pytest", "-q", f"-n={arguments.processes}", f"--every={arguments.every}"
    if part == "samples":
        return python(*pytest, "tests/ops/test_samples.py")
    if part == "large":
        return python(*pytest, "-m", "long", "tests/ops/test_large_inputs.py")
    if part == "cases":
        return python(*pytest, "tests/cases")
    from tests.gpu import races

    return races.show(arguments.workload, arguments.data)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.gpu", description=__doc__)
    add = parser.add_argument
    add("-p", "--part", nargs="+", choices=PARTS, default=PARTS)
    add("-w", "--workload", nargs="+", metavar="NAME", help="(default: all)")
    add("--data", nargs="+", type=int, default=[1, 10, 100], metavar="N", help="times the data")
    add("--every", type=int, default=1, metavar="N", help="run one test in N")
    add("-n", "--processes", type=int, default=min(os.cpu_count() or 1, 8), metavar="N")
    arguments = parser.parse_args()
    failed = [] if python("tfr_expand", "doctor") else ["doctor"]
    failed += [part for part in arguments.part if not passes(part, arguments)]
    return f"Failed: {', '.join(failed)}." if failed else 0


if __name__ == "__main__":
    sys.exit(main())
