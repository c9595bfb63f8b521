"""Decides which regions go to XLA, and when. Until then, and for ever if none pays, graphs run.

A hot region makes a *bid* for a compile. A bid has a price, and each run on TensorFlow adds to what
it would have saved. No one knows how long a script will go on, so we assume a few times as long as
it has so far.
"""

import weakref
from collections.abc import Hashable
from dataclasses import dataclass

from eager_hooks.base import tuning
from eager_hooks.base.caches import BoundedCache
from tfr_expand.compiler.worker import Job, worker


@dataclass(eq=False)
class Bid:
    job: Job
    price: float
    saved: float = 0.0

    @property
    def surplus(self) -> float:
        return tuning.HORIZON * self.saved - self.price


@dataclass
class _RecompileGroup:
    """The regions with the same ops at the same line, whatever their shapes."""

    hot: int = 0
    last_member: int = 0
    in_a_row: int = 0


class Scheduler:
    """One serves all backends, since they share the compiler's thread and the price of starting."""

    def __init__(self) -> None:
        self._groups: BoundedCache[Hashable, _RecompileGroup] = BoundedCache(tuning.MAX_GROUPS)
        #: In the order in which they came. A bid lasts only as long as whoever made it.
        self._waiting: weakref.WeakKeyDictionary[Bid, None] = weakref.WeakKeyDictionary()
        self._has_started = False
        #: An item for each thread in `wait`. Such a thread wants the best code, not the soonest.
        self.waiters: list[None] = []

    def reset(self) -> None:
        """Drops the bids, lets the compiles that have started end, and forgets all it has seen."""
        worker.wait()
        self._waiting.clear()
        self._groups.clear()
        self._has_started = False

    def is_hot(self, group_key: Hashable, member: int, runs: int) -> bool:
        """To be asked at each run of a region, until it says so.

        The more of a group are hot, the more runs the next one needs, so that shapes which keep
        changing stop being compiled.
        """
        group = self._groups.setdefault(group_key, _RecompileGroup())
        group.in_a_row = group.in_a_row + 1 if group.last_member == member else 1
        group.last_member = member
        needed = next(needed for limit, needed in tuning.HOT_RUNS if group.hot < limit)
        is_settled = group.hot < tuning.SETTLED_MEMBERS and group.in_a_row >= tuning.SETTLED_RUNS
        group.hot += (is_hot := is_settled or runs >= needed)
        return is_hot

    def bid(self, job: Job, price: float) -> Bid:
        self._waiting[bid := Bid(job, price)] = None
        return bid

    def credit(self, bid: Bid, seconds: float) -> None:
        """Adds what one more run would have saved, and starts the bid if it will now pay."""
        bid.saved += seconds
        if seconds and bid.surplus > 0 and bid in self._waiting and self._pays_to_start():
            self.start(bid)

    def start(self, bid: Bid) -> None:
        if self._waiting.pop(bid, bid) is None:
            self._has_started = True
            worker.submit(bid.job)

    def wait(self) -> None:
        """Starts every bid, whether or not it would pay, and waits for them and those they make."""
        try:
            self.waiters.append(None)
            worker.wait()
            while bids := self._bids():
                for bid in bids:
                    self.start(bid)
                worker.wait()
        finally:
            self.waiters.pop()

    def _pays_to_start(self) -> bool:
        """The first compile imports the lowering rules. All bids share the price of that."""
        surplus = (max(bid.surplus, 0.0) for bid in self._bids())
        return self._has_started or sum(surplus) > tuning.IMPORT_SECONDS

    def _bids(self) -> list[Bid]:
        """`keyrefs` copies at once, while the compiler's thread may be adding one."""
        return [bid for reference in self._waiting.keyrefs() if (bid := reference())]


scheduler = Scheduler()
