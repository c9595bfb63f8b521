"""When the compile of a hot region is worth starting.

Lowering is Python, and takes the interpreter from the user's program. So a region rents
TensorFlow's kernels until they have cost more than buying an executable would, or soon will have.
Time that the executable would take as well is no rent.
"""

import collections

# The kernels have taken so many times the compile's cost.
_PAID_OFF = 2.0
# Or the region has been running for so many times that cost, and at the pace of its last runs the
# kernels will take as long as the compile within so many seconds.
_LASTING, _RECENT_RUNS, _HORIZON_SECONDS = 4.0, 16, 120.0
# A run's unavoidable time is a guess, so this share of the run is always rent.
_LEAST_SHARE = 0.25


class Rent:
    def __init__(self, compile_seconds: float, unavoidable_seconds: float = 0.0) -> None:
        self._price, self._unavoidable = compile_seconds, unavoidable_seconds
        self._paid = 0.0
        self._since = 0.0
        #: For each of the last runs: when it ended, and what had been paid by then.
        self._recent: collections.deque[tuple[float, float]] = collections.deque(
            maxlen=_RECENT_RUNS
        )

    def pay(self, seconds: float, now: float) -> None:
        if not self._recent:
            self._since = now
        self._paid += max(seconds - self._unavoidable, _LEAST_SHARE * seconds)
        self._recent.append((now, self._paid))

    @property
    def has_paid_off(self) -> bool:
        return self._paid >= _PAID_OFF * self._price

    @property
    def will_pay_off(self) -> bool:
        if len(self._recent) < _RECENT_RUNS:
            return False
        (then, paid_then), (now, _) = self._recent[0], self._recent[-1]
        is_lasting = now - self._since > _LASTING * self._price
        is_busy = (self._paid - paid_then) * _HORIZON_SECONDS >= self._price * (now - then)
        return is_lasting and is_busy
