"""`tfr-expand ops`: the ops that run in regions, by tier, from the registry itself."""

import argparse
import collections
import pathlib
import textwrap
from collections.abc import Iterable

import tensorflow as tf

from eager_hooks.ir import folding
from tfr_expand.lowering import tiers
from tfr_expand.passes import guards

_HEADINGS = {
    "composite": "Written in other ops, in `decomposition_library/`.",
    "primitive": "Lowered by a `jax.lax` rule, in `tfr_expand/lowering/primitives/`.",
    "tf2xla": "Lowered by TensorFlow's own XLA kernel.",
    "folded": "Shape arithmetic, worked out on the host.",
}
_PAGE = """\
# Ops

These ops have a lowering, and so can run on XLA. Other pure ops on numbers run in graphs, if their
operands' shapes fix those of their results. TensorFlow's kernel runs any other op at once, which
may cut the region if it needs a pending value. So does a listed op on strings. An op marked †
has a *guard*: values that its kernel refuses, or for which its answer is an accident, are left to
that kernel. `tfr-expand ops --markdown` prints this page.
"""


def tier_names() -> dict[str, str]:
    """For each op that TensorFlow has and we cover, the tier that is tried first."""
    found = {name: tiers.tiers_of(name)[0].value for name in tiers.covered_ops()}
    found.update(dict.fromkeys(folding.SHAPE_OPS | folding.INDEX_OPS, "folded"))
    return {name: tier for name, tier in sorted(found.items()) if hasattr(tf.raw_ops, name)}


def page() -> str:
    sections, covered = [_PAGE], tier_names()
    for tier, meaning in _HEADINGS.items():
        names = [n + "†" * guards.is_guarded(n) for n, each in covered.items() if each == tier]
        listing = textwrap.fill(", ".join(names), 100)
        sections.append(f"## {tier.capitalize()} ({len(names)})\n\n{meaning}\n\n{listing}\n")
    return "\n".join(sections)


def _summary(names: Iterable[str]) -> str:
    covered = tier_names()
    by_tier = collections.Counter(covered.get(name, "host") for name in names)
    parts = ", ".join(f"{by_tier[tier]} {tier}" for tier in _HEADINGS)
    return f"{by_tier.total() - by_tier['host']} of {by_tier.total()} ops are covered: {parts}"


def main(arguments: argparse.Namespace) -> None:
    if arguments.markdown:
        print(page(), end="")
    elif arguments.coverage:
        rows = pathlib.Path(arguments.coverage).read_text().splitlines()[1:]
        names = [row.split("\t")[0] for row in rows if row]
        print(_summary(names))
        print("Host ops:", ", ".join(sorted(set(names) - set(tier_names()))))
    else:
        for name, tier in tier_names().items():
            print(f"{name:48}{tier}")
        print(_summary(tier_names()))
