"""Dynamic sizes: integer expressions of symbols, and the conditions under which they are right.

Code that works with sizes is ordinary Python. It runs once, inside a `Sample` that gives each
symbol a value. Each comparison is answered for the sample, and is noted as a condition that other
values must meet.
"""

from __future__ import annotations

import collections
import contextvars
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

#: A product of symbols and quotients, each as Python code, in sorted order.
Product = tuple[str, ...]


class Untraceable(BaseException):
    """What is being done holds only for the sample. No library's `except Exception` may stop it."""


class Size:
    """A polynomial that is no constant. `==` tells whether two are the same; see also `equal`."""

    __slots__ = ("code", "terms")

    def __init__(self, terms: Mapping[Product, int]) -> None:
        self.terms = dict(sorted(terms.items(), reverse=True))
        factors = ((*[str(n)] * (n != 1 or not p), *p) for p, n in self.terms.items())
        #: Python, in which `s` is the sequence of the symbols' values.
        self.code = " + ".join(map("*".join, factors))

    def __repr__(self) -> str:
        return self.code

    def __hash__(self) -> int:
        return hash(self.code)

    def __eq__(self, other: object) -> bool:
        return type(other) is Size and self.code == other.code

    def __add__(self, other: Dim) -> Dim:
        return _sum([*self.terms.items(), *_terms(other).items()])

    def __mul__(self, other: Dim) -> Dim:
        pairs = itertools.product(self.terms.items(), _terms(other).items())
        return _sum((tuple(sorted(p + q)), m * n) for (p, m), (q, n) in pairs)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _quotient(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _quotient(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other

    def __rmod__(self, other: Dim) -> Dim:
        return other - other // self * self

    def __lt__(self, other: Dim) -> bool:
        return _is_negative(self - other)

    def __gt__(self, other: Dim) -> bool:
        return _is_negative(other - self)

    def __le__(self, other: Dim) -> bool:
        return not self > other

    def __ge__(self, other: Dim) -> bool:
        return not self < other

    def __bool__(self) -> bool:
        return not equal(self, 0)

    def __index__(self) -> int:
        """Its value in the sample, which it then has to keep."""
        [value] = evaluator([self])(_sample.get().values)
        same(self, value)
        return value


Dim: TypeAlias = int | Size
#: A value for each symbol. To rename symbols, the values are sizes themselves.
Sizes: TypeAlias = Sequence[Any]
#: What some numbers have always been, with None for those that have changed.
Steady: TypeAlias = tuple[int | None, ...]


def where_equal(some: Sequence[int | None], others: Sequence[int | None]) -> Steady:
    return tuple([a if a == b else None for a, b in zip(some, others, strict=True)])


def symbol(index: int) -> Size:
    return Size({(f"s[{index}]",): 1})


def symbols_in(dims: Iterable[Dim]) -> int:
    """How many symbols must have values, for these to have."""
    return 1 + max(map(int, re.findall(r"s\[(\d+)]", repr(list(dims)))), default=-1)


def evaluator(dims: Iterable[Dim]) -> Callable[[Sizes], tuple[Any, ...]]:
    return _compiled(repr(tuple(dims)))


@functools.lru_cache(maxsize=4096)
def _compiled(code: str) -> Callable[[Sizes], Any]:
    """The code is ours alone: integers, operators and `s`."""
    return eval(f"lambda s: {code}", {})


def _terms(dim: Dim) -> Mapping[Product, int]:
    return dim.terms if isinstance(dim, Size) else {(): int(dim)}


def _sum(terms: Iterable[tuple[Product, int]]) -> Dim:
    total: dict[Product, int] = collections.defaultdict(int)
    for product, factor in terms:
        total[product] += factor
    kept = {product: factor for product, factor in total.items() if factor}
    return Size(kept) if any(kept) else kept.get((), 0)


def _quotient(dividend: Dim, divisor: Dim) -> Dim:
    """A polynomial again if long division leaves no remainder, as with most reshapes."""
    if isinstance(divisor, Size) and _sample.get(None) is not None:
        need(bool(divisor))
    leading, by = max(_terms(divisor).items(), key=_degree)
    quotient: Dim = 0
    while dividend != quotient * divisor:
        product, factor = max(_terms(dividend - quotient * divisor).items(), key=_degree)
        rest = collections.Counter(product)
        rest.subtract(leading)
        if factor % by or min(rest.values(), default=0) < 0:
            return Size({(f"(({dividend})//({divisor}))",): 1})
        quotient += _sum([(tuple(sorted(rest.elements())), factor // by)])
    return quotient


def _degree(term: tuple[Product, int]) -> tuple[int, Product]:
    return len(term[0]), term[0]


class Sample:
    """Values for the symbols, and the conditions that the code inside `with` has relied on."""

    def __init__(self, values: Iterable[int] = ()) -> None:
        self.values = list(values)
        self._conditions: dict[str, None] = {}

    def __enter__(self) -> None:
        self._token = _sample.set(self)

    def __exit__(self, *error: object) -> None:
        _sample.reset(self._token)

    def new_symbol(self, value: int) -> Size:
        self.values.append(value)
        return symbol(len(self.values) - 1)

    def decide(self, condition: str, opposite: str) -> bool:
        holds = _compiled(condition)(self.values)
        self._conditions[condition if holds else opposite] = None
        return holds

    def conditions(self) -> Callable[[Sizes], bool]:
        """In the order in which they came, so that none divides by zero."""
        return _compiled(" and ".join(self._conditions) or "True")


_sample = contextvars.ContextVar[Sample]("sample")


def _is_negative(dim: Dim) -> bool:
    return dim < 0 if isinstance(dim, int) else _sample.get().decide(f"{dim} < 0", f"{dim} >= 0")


def equal(a: Dim, b: Dim) -> bool:
    gap = a - b
    return not gap if isinstance(gap, int) else _sample.get().decide(f"{gap} == 0", f"{gap} != 0")


def need(condition: bool) -> None:
    """For a check that a kernel makes. It holds for a sample that the kernel has accepted."""
    if not condition:
        raise Untraceable("a size rule does not cover these operands")


def same(*dims: Dim) -> Dim:
    """The simplest of some sizes that have to be equal."""
    need(all(equal(dims[0], dim) for dim in dims[1:]))
    return min(dims, key=lambda dim: len(dim.code) if isinstance(dim, Size) else 0)


def settled(dim: Dim) -> Dim:
    """Sizes 0 and 1 are static, since libraries and broadcasting treat them apart."""
    return dim if dim >= 2 else same(dim, int(dim >= 1))
