"""What the controller remembers of each generated ResourceQuota, to decide how much to grant it and how soon."""

import time
from dataclasses import dataclass, field
from typing import NamedTuple

from shared.api.quantity import Amounts
from shared.forest.features.quotas.model import Generated, larger
from shared.forest.features.quotas.usage import Place

_PEAK_SECONDS = 60  # Time enough for a controller to replace its Pods.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 1, 30
_CALM_SECONDS = 120
_SLOWEST_TAKE_BACK = 0.05  # In seconds for each ResourceQuota.


class _Peak(NamedTuple):
    used: Amounts
    until: float


@dataclass
class _Sweep:
    """A run of take-backs in one tree. To grant their room again before the last would make it start over."""

    ended: float
    places: set[Place] = field(default_factory=set)

    def add(self, place: Place, now: float) -> None:
        """Only further ResourceQuotas prolong it, so a tenant cannot keep one going."""
        if place not in self.places:
            self.places.add(place)
            self.ended = min(now, self.ended + _SLOWEST_TAKE_BACK)


class _Pause(NamedTuple):
    seconds: float
    began: float
    is_pinned: bool = False
    sweep: _Sweep | None = None

    @property
    def until(self) -> float:
        return max(self.began, self.sweep.ended if self.sweep else 0) + self.seconds


class Demand:
    def __init__(self) -> None:
        self._peaks: dict[Place, _Peak] = {}
        self._pauses: dict[Place, _Pause] = {}
        self._sweeps: dict[str, _Sweep] = {}  # The latest in each tree.

    def observe(self, top: str, place: Place, old: Generated, new: Generated | None, *, is_own_write: bool) -> None:
        now = time.monotonic()
        if not new:
            self._peaks.pop(place, None)
        elif _is_anywhere_below(new.used, old.used):
            # A lower peak does not prolong a higher one, or a namespace with any churn would keep it for ever.
            peak = self._peaks.get(place)
            if not peak or peak.until <= now or not _is_anywhere_below(old.used, peak.used):
                self._peaks[place] = _Peak(old.used, now + _PEAK_SECONDS)
            else:
                self._peaks[place] = peak._replace(used=larger(peak.used, old.used))
        if not is_own_write and _is_anywhere_below(new.allowance if new else {}, old.allowance):
            self.pause(place)
            if not (sweep := self._sweeps.get(top)) or sweep.ended + _SHORTEST_PAUSE < now:
                sweep = self._sweeps[top] = _Sweep(now)
            sweep.add(place, now)
            self._pauses[place] = self._pauses[place]._replace(sweep=sweep)

    def pause(self, place: Place) -> None:
        """Grant it nothing for a while, so that whoever needed its room gets that, and nobody can cause a loop."""
        now, last = time.monotonic(), self._pauses.get(place)
        if not last or last.until <= now:
            seconds = min(2 * last.seconds, _LONGEST_PAUSE) if last else _SHORTEST_PAUSE
            self._pauses[place] = _Pause(seconds, now)

    def pin(self, place: Place) -> None:
        """Plan around an allowance that could not be lowered, and try again after a pause."""
        self.pause(place)
        self._pauses[place] = self._pauses[place]._replace(is_pinned=True)

    def is_pinned(self, place: Place) -> bool:
        return bool(self.paused_for(place)) and self._pauses[place].is_pinned

    def peak(self, place: Place, used: Amounts) -> tuple[Amounts, float]:
        """Give its recent usage, and for how many more seconds that is above the present one."""
        peak = self._peaks.get(place)
        left = peak.until - time.monotonic() if peak else 0
        return (larger(peak.used, used), left) if peak and left > 0 else (used, 0)

    def paused_for(self, place: Place) -> float:
        pause = self._pauses.get(place)
        return max(0, pause.until - time.monotonic()) if pause else 0

    def forget_old(self) -> None:
        now = time.monotonic()
        self._peaks = {place: each for place, each in self._peaks.items() if each.until > now}
        self._pauses = {place: each for place, each in self._pauses.items() if each.until + _CALM_SECONDS > now}
        self._sweeps = {top: each for top, each in self._sweeps.items() if each.ended + _SHORTEST_PAUSE >= now}


def _is_anywhere_below(one: Amounts, other: Amounts) -> bool:
    return any(one.get(resource, 0) < amount for resource, amount in other.items())
