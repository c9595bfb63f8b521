"""`tfr-expand run`: Python itself, with `TFR_EXPAND=1` set."""

import argparse
import os
import sys


def python_command(arguments: argparse.Namespace) -> list[str]:
    if not arguments.argv:
        raise ValueError("name a script to run, or a module after -m")
    return [sys.executable, *["-m"] * arguments.is_module, *arguments.argv]


def main(arguments: argparse.Namespace) -> None:
    environment = {**os.environ, "TFR_EXPAND": "1"}
    if arguments.report:
        environment["TFR_EXPAND_REPORT"] = "1"
    os.execve(sys.executable, python_command(arguments), environment)
