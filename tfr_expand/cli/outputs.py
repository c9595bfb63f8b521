"""Whether two runs of a script have printed the same, to rounding."""

import itertools
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)")
# Times and speeds, progress bars and addresses, which differ even when all is well.
_INCIDENTAL = re.compile(
    r"[\d.]+ ?(?:[mµun]?s|secs?|seconds)(?:/\w+)?\b|[\d.]+ ?\w*/s\b|\b0x[0-9a-f]+|\x1b\[[\d;]*m"
)
_SHOWN = 3


class Difference(NamedTuple):
    number: int
    eager: str | None
    ours: str | None


class Comparison(NamedTuple):
    agreeing: int
    #: The lines on which two runs of plain eager do not agree either.
    varying: int
    differences: list[Difference]

    def __str__(self) -> str:
        if self.differences:
            total = self.agreeing + self.varying + len(self.differences)
            lines = [f"The outputs differ, in {len(self.differences):,} of {total:,} lines."]
            for number, *texts in self.differences[:_SHOWN]:
                eager, ours = ("(no such line)" if text is None else text for text in texts)
                lines += f"Line {number}", f"  plain eager: {eager}", f"  tfr_expand:  {ours}"
        elif self.agreeing:
            lines = [f"The outputs agree. Lines compared: {self.agreeing:,}."]
        else:
            lines = ["There is no output to compare."]
        if self.varying:
            lines.append(
                f"Lines left out, as they vary in plain eager too: {self.varying:,}. "
                "Set the seeds to have them compared."
            )
        return "\n".join(lines)


def lines(text: str) -> list[str]:
    """As a terminal would be left with them: a progress bar redraws its line at its own pace."""
    drawn = text.removesuffix("\n").split("\n") if text else []
    return [line.rstrip("\r").rpartition("\r")[2] for line in drawn]


def compare(
    eager: Sequence[str], ours: Sequence[str], tolerance: float, again: Sequence[str] | None = None
) -> Comparison:
    """`again` is from a second run of plain eager."""
    agreeing, varying, differences = 0, 0, []
    rows = itertools.zip_longest(eager, ours, eager if again is None else again)
    for number, (first, line, second) in enumerate(rows, 1):
        if _agree(first, line, tolerance):
            agreeing += line is not None
        elif not _agree(first, second, 0.0):
            varying += 1
        else:
            differences.append(Difference(number, first, line))
    return Comparison(agreeing, varying, differences)


def _agree(a: str | None, b: str | None, tolerance: float) -> bool:
    if a is None or b is None:
        return a is b
    ours, theirs = _parts(a), _parts(b)
    words_agree = ours[::2] == theirs[::2]
    return words_agree and all(
        map(_is_close, ours[1::2], theirs[1::2], itertools.repeat(tolerance))
    )


def _parts(line: str) -> list[str]:
    """Words and numbers in turn. NumPy pads numbers to one width, so spaces do not count."""
    return ["".join(part.split()) for part in _NUMBER.split(_INCIDENTAL.sub("", line))]


def _is_close(a: str, b: str, tolerance: float) -> bool:
    """Integers must be equal. Other numbers may also have been rounded to different last digits."""
    x, y = Decimal(a), Decimal(b)
    if x == y or not tolerance or (a + b).replace("-", "").isdecimal():
        return x == y
    last_digit = Decimal(1).scaleb(min(int(each.as_tuple().exponent) for each in (x, y)))
    rounding = last_digit if last_digit < 1 else 0
    return abs(x - y) <= max(Decimal(tolerance) * max(abs(x), abs(y)), rounding)
