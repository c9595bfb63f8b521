"""The micro benchmarks: the cost of one op, of chains, of each family, of cuts and compiles."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import tensorflow as tf

from benchmarks import families
from benchmarks.contenders import Build, Contender, Way
from benchmarks.patterns import PATTERNS as PROGRAMS
from benchmarks.race import Record, Schedule, agrees, line_up, race
from benchmarks.section import CHECK, ON_XLA, SPEED_UP, Section, Settings, verdict
from benchmarks.tables import Column, Row, Table
from benchmarks.workloads import Step

_ADDS = 200


def _additions(is_raw: bool, read_each: bool = False) -> Step:
    start, y = tf.constant([0.0, 1.0]), tf.constant([0.5, 0.25])

    def step() -> tf.Tensor:
        x = start
        for _ in range(_ADDS):
            x = tf.raw_ops.AddV2(x=x, y=y) if is_raw else x + y
            if read_each:
                x.numpy()
        return x

    return step


def _chain(length: int, size: int) -> Step:
    rng = np.random.default_rng(0)
    start, scale, shift = (tf.constant(rng.random(size), tf.float32) for _ in range(3))
    links = [lambda x: x * scale, lambda x: x + shift, tf.tanh, tf.square]

    def step() -> tf.Tensor:
        x = start
        for link in itertools.islice(itertools.cycle(links), length):
            x = link(x)
        return x

    return step


def _race(contenders: Mapping[str, Contender], build: Build, quick: bool) -> dict[str, Record]:
    schedule = Schedule(4, 1, 2, 2) if quick else Schedule(6, 2, 12, 4)
    return race(contenders, dict.fromkeys(contenders, build), schedule)


def _against_eager(records: Mapping[str, Record], ops: int = 1) -> Row:
    eager, ours = records["eager"], records["ours"]
    return {
        "Eager µs": 1e6 * eager.seconds / ops,
        "Ours µs": 1e6 * ours.seconds / ops,
        "Speed-up": eager.seconds / ours.seconds,
        "On XLA": ours.share_on_xla,
        "Results": verdict(agrees(ours, eager)),
    }


def _tabulator(name: str, title: str, *labels: str) -> Callable[[list[Row]], list[Table]]:
    times = Column("Eager µs", "{:,.1f}"), Column("Ours µs", "{:,.1f}")
    columns = (*(Column(label, "{}") for label in labels), *times, SPEED_UP, ON_XLA, CHECK)
    return lambda rows: [Table(name, title, columns, rows)]


def _measure_ops(cases: Sequence[str], settings: Settings) -> Iterator[Row]:
    for case in cases:
        spelling, treatment = case.split(", ")
        way = {
            "caught": settings.ours(),
            "skipped": settings.ours(skip=["Add"]),
            "paused": Way(expansion=settings.ours().expansion, paused=True),
            "cut": settings.ours(),
        }[treatment]
        build = functools.partial(_additions, spelling != "x + y", treatment == "cut")
        with line_up({"eager": Way(), "ours": way}) as contenders:
            yield {"Op": case, **_against_eager(_race(contenders, build, settings.quick), _ADDS)}


OPS = Section(
    cases=lambda settings: [
        *(
            f"{spelling}, {treatment}"
            for spelling in ["x + y", "tf.raw_ops.AddV2"][: 1 if settings.quick else 2]
            for treatment in ["caught", "skipped", "paused"]
        ),
        "x + y, cut",
    ],
    measure=_measure_ops,
    tabulate=_tabulator("ops", "One tiny op in a hot loop; a cut reads each result", "Op"),
)


def _measure_chains(cases: Sequence[tuple[int, int]], settings: Settings) -> Iterator[Row]:
    for length, size in cases:
        # A fresh process, as a chain that has come in many shapes is slow to be compiled again.
        with line_up({"eager": Way(), "ours": settings.ours()}) as contenders:
            records = _race(contenders, functools.partial(_chain, length, size), settings.quick)
        yield {"Chain": f"{length} ops on {size:,}", **_against_eager(records)}


CHAINS = Section(
    cases=lambda settings: (
        [(16, 1000)] if settings.quick else list(itertools.product([2, 16, 128], [1, 10**4, 10**6]))
    ),
    measure=_measure_chains,
    tabulate=_tabulator("chains", "Elementwise chains, by length and elements", "Chain"),
)


def _measure_families(cases: Sequence[str], settings: Settings) -> Iterator[Row]:
    # With default options a decomposition that loses would be left to its kernel.
    with line_up({"eager": Way(), "ours": settings.ours(compile="always")}) as contenders:
        for family in cases:
            records = _race(contenders, functools.partial(families.build, family), settings.quick)
            yield {"Family": family, "Op": families.OPS[family][0], **_against_eager(records)}


FAMILIES = Section(
    cases=lambda settings: list(families.OPS)[:: 8 if settings.quick else 1],
    measure=_measure_families,
    tabulate=_tabulator("families", "A decomposition, alone, against its kernel", "Family", "Op"),
)


def _measure_patterns(cases: Sequence[str], settings: Settings) -> Iterator[Row]:
    for name in cases:
        with line_up({"eager": Way(), "ours": settings.ours()}) as contenders:
            yield {
                "Pattern": name,
                **_against_eager(_race(contenders, PROGRAMS[name], settings.quick)),
            }


PATTERNS = Section(
    cases=lambda settings: list(PROGRAMS)[: 1 if settings.quick else None],
    measure=_measure_patterns,
    tabulate=_tabulator("patterns", "Small programs that each need one rule of cutting", "Pattern"),
)


def _measure_latency(cases: Sequence[int], settings: Settings) -> Iterator[Row]:
    way = settings.ours(compile="always")
    for length in cases:
        row: Row = {"Region": f"{length} ops"}
        # The second process finds what the first one left on disk.
        for heading, counter in [("Compiling ms", "compiles"), ("From disk ms", "disk_hits")]:
            with Contender(way) as contender:
                contender.load(functools.partial(_chain, 4, 7))
                contender.run(1)  # starts JAX, which is no cost of the region
                contender.load(functools.partial(_chain, length, 1000))
                first, hot = contender.run(1), contender.run(20)
            row[heading] = 1e3 * first.seconds[0] if first.counters[counter] else None
            row["Hot ms"] = 1e3 * float(np.quantile(hot.seconds, 0.25))
        yield row


LATENCY = Section(
    cases=lambda settings: [10] if settings.quick else [10, 100, 1000],
    measure=_measure_latency,
    tabulate=lambda rows: [
        Table(
            "latency",
            'The first run of a chain under compile="always", and a later one',
            (
                Column("Region", "{}"),
                Column("Compiling ms", "{:,.0f}", plotted=True),
                Column("From disk ms", "{:,.0f}", plotted=True),
                Column("Hot ms"),
            ),
            rows,
        )
    ],
)
