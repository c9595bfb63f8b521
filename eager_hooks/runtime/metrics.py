"""The counters, and the tallies behind the report."""

import collections
import dataclasses
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from eager_hooks.base import tf_private, tuning
from eager_hooks.base.sites import Line
from eager_hooks.base.times import times
from eager_hooks.core import variables
from eager_hooks.core.trie import TrieNode
from eager_hooks.ir.region import Shape, TensorType
from eager_hooks.ir.specs import Signature
from eager_hooks.runtime.pace import pace


@dataclass(slots=True)
class Counts:
    nodes: int = field(default=0, metadata={"help": "Ops caught and not skipped"})
    graphs: int = field(default=0, metadata={"help": "Graphs expanded"})
    skipped: int = field(default=0, metadata={"help": "Ops left alone because of a prefix"})
    ops_on_xla: int = field(default=0, metadata={"help": "Ops run inside an XLA executable"})
    ops_on_tf: int = field(default=0, metadata={"help": "Ops run by a TensorFlow kernel"})
    ops_in_graphs: int = field(default=0, metadata={"help": "Those of them run inside a graph"})
    compiles: int = field(default=0, metadata={"help": "XLA compilations"})
    disk_hits: int = field(default=0, metadata={"help": "Executables loaded from disk"})
    executions: int = field(default=0, metadata={"help": "Calls of an XLA executable"})
    cuts: int = field(default=0, metadata={"help": "Regions ended, compiled or not"})
    calls_saved: int = field(default=0, metadata={"help": "Python calls that were not made"})
    bytes_to_device: int = field(default=0, metadata={"help": "Bytes given to the device"})
    bytes_to_host: int = field(default=0, metadata={"help": "Bytes taken from the device"})


class Cut(NamedTuple):
    reason: str
    line: Line


class HostOp(NamedTuple):
    name: str
    reason: str
    line: Line


class Aside(NamedTuple):
    """Why a thread runs plain eager, and where an early op ran once it had begun to."""

    reason: str
    line: Line


@dataclass(slots=True)
class Cost:
    """Of something that recurs. Its longest time is set aside, as mostly that of setting up."""

    count: int = 0
    ops: int = 0
    _total: float = 0.0
    _longest: float = 0.0

    def add(self, ops: int, seconds: float) -> None:
        self.count += 1
        self.ops += ops
        self._total += seconds
        if seconds > self._longest:
            self._longest = seconds

    @property
    def seconds(self) -> float:
        return max(self._total - self._longest, 0.0)


@dataclass(slots=True)
class Regions:
    """The regions that were cut at one line for one reason."""

    count: int = 0
    #: Those that were seen for the first time, though each of their ops was known.
    new: Cost = field(default_factory=Cost)
    #: Those that were known and wrote no variable. One that writes would end with its step anyway.
    split: Cost = field(default_factory=Cost)
    #: How many have written one.
    steps: int = 0
    #: The Python since the cut before. The other two hold the time of our bookkeeping.
    python: Cost = field(default_factory=Cost)


@dataclass
class NewShapes(Cost):
    """The regions in which one op was the first of its line to meet new operand types."""

    #: For each operand, its least and its greatest sizes so far.
    least: list[Shape] = field(default_factory=list)
    greatest: list[Shape] = field(default_factory=list)

    def widen(self, shapes: list[Shape]) -> None:
        if list(map(len, shapes)) != list(map(len, self.least)):
            self.least = self.greatest = shapes
        self.least = [tuple(map(min, a, b)) for a, b in zip(self.least, shapes, strict=True)]
        self.greatest = [tuple(map(max, a, b)) for a, b in zip(self.greatest, shapes, strict=True)]


class Metrics:
    def __init__(self) -> None:
        #: Since the process began. They only grow, as TensorFlow's monitoring counters must.
        self.counts = Counts()
        self.reset()
        # TensorFlow's own names for TFR's two counters.
        names = {"nodes": "node_counter", "graphs": "graph_counter"}
        self._monitors = {
            counter.name: tf_private.MonitoringCounter(
                f"/tensorflow/core/op_expansion/{names.get(counter.name, counter.name)}",
                counter.metadata["help"],
            )
            for counter in dataclasses.fields(Counts)
        }

    def since_reset(self) -> dict[str, int]:
        self.export()
        return {name: getattr(self.counts, name) - zero for name, zero in self._zero.items()}

    def reset(self) -> None:
        self._zero = dataclasses.asdict(self.counts)
        self.regions: dict[Cut, Regions] = {}
        self.host_times: dict[HostOp, Cost] = {}
        self.new_shapes: dict[tuple[str, Line], NewShapes] = collections.defaultdict(NewShapes)
        #: The ops that ran as in plain eager though expansion was on.
        self.plain_ops: collections.Counter[Aside] = collections.Counter()
        #: The seconds of bookkeeping for the first few sights of regions.
        self.warm_up = 0.0
        times.reset()
        pace.reset()

    def export(self) -> None:
        """Brings TensorFlow's monitoring counters up to date."""
        for name, monitor in self._monitors.items():
            state = monitor.get_cell()
            state.increase_by(max(getattr(self.counts, name) - state.value(), 0))

    def count_cut(
        self, cut: Cut, end: TrieNode, new_signatures: Mapping[Line, Signature], sights: int
    ) -> None:
        """Charges the region that ends here with the time since the last cut.

        Every cut comes here, so this is flat: it reads the clock once, and looks one tally up.
        """
        self.counts.cuts += 1
        if self.counts.cuts % 64 == 0:
            self.export()
        now = time.perf_counter()
        if now >= pace.due:
            pace.sample_in_passing(now)
        ours, python = times.lap(now)
        if sights <= tuning.GRAPH_CUTS + 1:  # a graph is built after its cut is counted
            self.warm_up += ours
        if new_signatures:
            self._count_shapes(new_signatures, end.size, ours)
        if (regions := self.regions.get(cut)) is None:
            if len(self.regions) >= tuning.MAX_TALLIES:
                return
            regions = self.regions[cut] = Regions()
        regions.count += 1
        if python:
            regions.python.add(end.size, python)
        if end.writes:
            regions.steps += 1
        elif sights > 1:
            regions.split.add(end.size, ours)
        if sights == 1 and not new_signatures:
            regions.new.add(end.size, ours)

    @property
    def cuts(self) -> collections.Counter[Cut]:
        return collections.Counter({cut: each.count for cut, each in self.regions.items()})

    def _count_shapes(self, signatures: Mapping[Line, Signature], ops: int, seconds: float) -> None:
        """A loop over variables meets new shapes too, but nothing could pad those."""
        of_variables = {(), *(kind.shape for kind in _types_of_variables())}
        for line, signature in signatures.items():
            key, shapes = (signature.spec.name, line), _shapes(signature)
            if _has_room(self.new_shapes, key):
                tally = self.new_shapes[key]  # their order is that in which the lines first ran
                if not of_variables.issuperset(shapes):
                    tally.add(ops, seconds)
                    tally.widen(shapes)

    def count_host_op(self, op: HostOp, seconds: float = 0.0) -> None:
        times.host_ops += seconds
        if (cost := self.host_times.get(op)) is None:
            if len(self.host_times) >= tuning.MAX_TALLIES:
                return
            cost = self.host_times[op] = Cost()
        cost.add(1, seconds)

    @property
    def host_ops(self) -> collections.Counter[HostOp]:
        costs = self.host_times.copy()  # other threads add to it without the lock
        return collections.Counter({op: cost.count for op, cost in costs.items()})

    def count_plain_ops(self, aside: Aside, count: int) -> None:
        if _has_room(self.plain_ops, aside):
            self.plain_ops[aside] += count


def _shapes(signature: Signature) -> list[Shape]:
    """Those of its operands that are not constants. With none, as for `Fill`, of its results."""
    types = [kind for kind in signature.kinds if isinstance(kind, TensorType)]
    return [kind.shape for kind in types if kind.shape] or [x.shape for x in signature.results]


def _types_of_variables() -> list[TensorType]:
    states = [reference() for reference in variables.states.valuerefs()]
    return [state._kind for state in states if state and hasattr(state, "_kind")]


def _has_room(tally: Collection[object], key: object) -> bool:
    return len(tally) < tuning.MAX_TALLIES or key in tally


metrics = Metrics()
counts = metrics.counts
