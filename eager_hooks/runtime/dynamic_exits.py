"""What an exit needs if its path has dynamic sizes."""

import functools

from eager_hooks.backend import Backend
from eager_hooks.base import mishaps, tuning
from eager_hooks.core.trie import TrieNode
from eager_hooks.ir.graphs import Graph
from eager_hooks.ir.region import Formula, Region, TensorType
from eager_hooks.ir.sizes import Dim, Sizes, evaluator


class GraphForAllSizes:
    """The program of a region with dynamic sizes. XLA has to know them, and a graph does not."""

    is_compiled, refused = False, None

    def __init__(self, region: Region, backend: Backend, *, strict: bool) -> None:
        self._region, self._backend, self._strict = region, backend, strict

    @functools.cached_property
    def graph(self) -> Graph | None:
        try:
            return Graph(self._region, self._backend.support)
        except Exception as error:
            mishaps.survive(error, strict=self._strict)
            return None

    def drop_graph(self, error: Exception) -> None:
        self.graph = None

    def ran_on_kernels(self, seconds: float) -> None:
        """No compile depends on it."""

    ran_as_graph = ran_on_kernels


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
