"""The command `tfr-expand`. Each subcommand is a module here, with a `main(arguments)`.

A subcommand is imported only when it runs, so that `--help` answers at once.
"""

import argparse
import importlib
from collections.abc import Sequence

from absl.flags import argparse_flags


def _parser() -> argparse.ArgumentParser:
    parser = argparse_flags.ArgumentParser(
        prog="tfr-expand",
        description="Run eager TensorFlow programs as fused XLA executables.",
        inherited_absl_flags=None,
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=summary, description=summary, inherited_absl_flags=None
        )

    run = command("run", "Run a script or module, as python does, with expansion on")
    run.add_argument("--report", action="store_true", help="print the report at exit")
    compare = command("compare", "Run a script both ways, and compare time, memory and output")
    compare.add_argument(
        "--tolerance",
        type=float,
        default=1e-3,
        help="the share by which printed floats may differ (default: %(default)s)",
    )
    for each in run, compare:
        each.add_argument("-m", dest="is_module", action="store_true", help="SCRIPT names a module")
        each.add_argument("argv", metavar="SCRIPT [ARGS]", nargs=argparse.REMAINDER)

    decompose = command("decompose", "Replace the composite nodes of a SavedModel or GraphDef")
    decompose.add_argument("source", metavar="SRC")
    decompose.add_argument("destination", metavar="DST")
    decompose.add_argument("--ops", default="", help="standard ops to decompose too, with commas")
    decompose.add_argument(
        "--library", action="append", default=[], help="a file or folder of composites to load"
    )

    replay = command("replay", "Compile, run, check and time dumped regions, with JAX alone")
    replay.add_argument("dump", metavar="DUMP", help="a dumped region, or a folder of them")
    replay.add_argument("--device", help="cpu, gpu, gpu:1 or tpu (default: JAX's)")
    replay.add_argument("--runs", type=int, default=20, help="how many runs to time")

    ops = command("ops", "List the ops that run in regions, and how")
    ops.add_argument("--markdown", action="store_true", help="print the page docs/ops.md")
    ops.add_argument("--coverage", metavar="TSV", help="count the ops in a table's first column")

    cache = command("cache", "Show or clear the cache of compiled regions")
    cache.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    cache.add_argument("--clear", dest="clear", action="store_true", help="the same as clear")

    command("doctor", "Show versions, devices, libraries and the cache, and run a self-test")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    arguments = parser.parse_args(argv)
    subcommand = importlib.import_module(f"{__name__}.{arguments.command}")
    try:
        return subcommand.main(arguments) or 0
    except (OSError, ValueError) as error:
        parser.exit(1, f"tfr-expand {arguments.command}: {error}\n")
