"""What an exit needs if its path has dynamic sizes."""

import functools
import math
import weakref

from eager_hooks.base import mishaps, tuning
from eager_hooks.base.sites import Line
from eager_hooks.base.times import QuietTimes
from eager_hooks.core.cursor import Cursor
from eager_hooks.core.trie import TrieNode
from eager_hooks.ir.graphs import Graph
from eager_hooks.ir.region import Formula, Region, TensorType
from eager_hooks.ir.sizes import Dim, Sizes, evaluator


class GraphForAllSizes:
    """The program of a region with dynamic sizes. XLA has to know them, and a graph does not."""

    is_compiled, refused, xla_runs, compile_seconds = False, None, 0, 0.0

    def __init__(self, region: Region, lines: list[Line], cursor: Cursor) -> None:
        self.region, self._backend, self._strict = region, cursor.backend, cursor.trie.strict
        # The rest is for the report, since no compile depends on it.
        self.lines, self.first_sizes = lines, tuple(cursor.sizes)
        self.kernel_runs = self.graph_runs = 0
        self.graph_times, self.tensorflow_seconds = QuietTimes(), math.inf
        graphs_for_all_sizes.add(self)

    @functools.cached_property
    def graph(self) -> Graph | None:
        try:
            return Graph(self.region, self._backend.support)
        except Exception as error:
            mishaps.survive(error, strict=self._strict)
            return None

    def drop_graph(self, error: Exception) -> None:
        self.graph = None

    def ran_on_kernels(self, seconds: float) -> None:
        self.kernel_runs += 1

    def ran_as_graph(self, seconds: float) -> None:
        self.graph_runs += 1
        self.graph_times.add(seconds)
        if seconds < self.tensorflow_seconds:
            self.tensorflow_seconds = seconds


#: Those that are still in use.
graphs_for_all_sizes: weakref.WeakSet[GraphForAllSizes] = weakref.WeakSet()


class Frequencies:
    """How often each set of sizes has come of late."""

    def __init__(self, end: TrieNode) -> None:
        """A formula that XLA need not know, such as an index, does not tell sets apart."""
        dims: list[Dim] = []
        for node in end.ops():
            for position, kind in enumerate((*node.op.kinds, *node.op.results)):
                if isinstance(kind, TensorType):
                    dims += kind.shape
                elif isinstance(kind, Formula) and position in node.op.spec.static:
                    dims += kind.elements
        #: Gives the sizes that matter, from those of the path's symbols.
        self.key = evaluator({dim: None for dim in dims if not isinstance(dim, int)})
        self._counts: dict[Sizes, int] = {}
        self._runs = 0

    def is_often(self, key: Sizes) -> bool:
        """Counts a run."""
        self._runs += 1
        if self._runs % tuning.OFTEN_WINDOW == 0:
            self._counts.clear()
        count = self._counts[key] = self._counts.get(key, 0) + 1
        return count >= tuning.OFTEN_RUNS
