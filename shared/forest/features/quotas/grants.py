"""Which allowance each namespace under a quota should have.

Room goes first to what a namespace used a moment ago, then to a rolling update's surge, and then to as much again as
it uses, since a Pod counts until it has stopped. Half of all that is unused is shared equally, for growth. What a
namespace has beyond that stays until the room is needed, so that little is written.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from shared.api.quantity import Amounts
from shared.forest.features.quotas.allowances import rounded_down, with_surge


class Member(NamedTuple):
    """One namespace's generated ResourceQuota."""

    used: Amounts
    allowance: Amounts
    peak: Amounts  # Its recent usage, which is at least `used`.
    may_gain: bool = True
    is_counted: bool = True  # Otherwise it may be using anything, as it may of a resource that `used` lacks.
    is_empty: bool = False  # It is taken to use no more than `used`, counted or not.


class Pool(NamedTuple):
    """A quota's limits, and the namespaces that share them."""

    hard: Amounts
    members: Collection[str]


def plan_allowances(pools: Sequence[Pool], members: Mapping[str, Member], resource: str) -> dict[str, int]:
    """Give each member's allowance of one resource. Members that are left out get none."""
    return _Division([pool for pool in pools if resource in pool.hard], members, resource).plan()


class _Division:
    def __init__(self, pools: Sequence[Pool], members: Mapping[str, Member], resource: str) -> None:
        self._members, self._resource = members, resource
        self._levels = {name: members[name].used.get(resource, 0) for pool in pools for name in pool.members}
        self._had = {name: members[name].allowance.get(resource, 0) for name in self._levels}
        self._pools: dict[str, list[int]] = {name: [] for name in self._levels}
        self._unused = [pool.hard[resource] - sum(map(self._levels.__getitem__, pool.members)) for pool in pools]
        self._room = list(self._unused)
        self._shares: dict[str, int] = {}
        self._capped = {name for name in self._levels if not self._may_gain(members[name])}
        for number, pool in enumerate(pools):
            share = rounded_down(self._unused[number] // (2 * len(pool.members) or 1), resource)
            for name in pool.members:
                self._pools[name].append(number)
                self._shares[name] = min(share, self._shares.get(name, share))
            if not all(self._is_known(members[name]) for name in pool.members):
                self._capped.update(pool.members)

    def _may_gain(self, member: Member) -> bool:
        return member.may_gain and self._resource in member.used

    def _is_known(self, member: Member) -> bool:
        return member.is_empty or (member.is_counted and self._resource in member.used)

    def plan(self) -> dict[str, int]:
        # Over a limit, even a replacement has to be refused.
        names = [name for name, pools in self._pools.items() if all(self._unused[each] >= 0 for each in pools)]
        peaks = {name: self._members[name].peak.get(self._resource, 0) for name in names}
        busy = [name for name in names if peaks[name]]
        surges = {name: with_surge(self._members[name].peak, self._resource) for name in busy}
        for demands in ({name: peaks[name] for name in busy}, surges, {name: 2 * peaks[name] for name in busy}):
            # Each keeps what it has before any gets more, or scarce room would go back and forth.
            self._serve({name: min(most, self._had[name]) for name, most in demands.items()})
            self._serve(demands)

        def with_share(name: str) -> int:
            had, peak, share = self._had[name], peaks[name], self._shares[name]
            is_enough = had >= max(2 * peak, peak + share // 2, min(share, 1))
            return min(had, 2 * peak + share) if is_enough or name in self._capped else 2 * peak + share

        # A quarter stays free, so that most requests which do ask need nothing taken back.
        self._room = [room - unused // 4 for room, unused in zip(self._room, self._unused, strict=True)]
        self._serve({name: with_share(name) for name in names}, in_part=False)
        self._serve({name: self._had[name] for name in names}, in_part=False)
        return {
            name: min(self._levels[name], self._had[name]) if name in self._capped else self._levels[name]
            for name in names
        }

    def _serve(self, demands: Mapping[str, int], *, in_part: bool = True) -> None:
        """Raise members to their demands. Those who have that much go first, and then the smallest demands."""
        levels, had, room = self._levels, self._had, self._room
        due = ((name, min(most, had[name]) if name in self._capped else most) for name, most in demands.items())
        unmet = [(max(0, most - had[name]), most - levels[name], name) for name, most in due if most > levels[name]]
        for _, more, name in sorted(unmet):
            left = min(room[each] for each in self._pools[name])
            given = more if more <= left else max(0, rounded_down(left, self._resource)) if in_part else 0
            levels[name] += given
            for each in self._pools[name]:
                room[each] -= given
