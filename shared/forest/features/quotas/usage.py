"""Whether a charge fits, given the charges that any replica has admitted and that may not be visible yet.

Kubernetes charges an object to its namespace's ResourceQuota before storing it, by a versioned update that passes
through admission. A ledger keeps, for each such ResourceQuota, a figure that its usage cannot be above.

A charge within an allowance does not pass through admission. So a grant is entered like a charge, and a ResourceQuota
counts as the largest of its usage, its allowance and its row.
"""

import copy
import hashlib
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import NamedTuple, Self

from shared.api.quantity import ONE, Amounts
from shared.forest.features.quotas.estimates import counted_kind
from shared.forest.features.quotas.model import Generated, Quota, Quotas, larger, total

# The API server gives up on a write after 34 seconds.
PENDING_SECONDS = 40
# A watch that silently stops is noticed in about two minutes, so by now every replica's cache has the figure.
ROW_SECONDS = 600
NEEDED_SECONDS = 240  # The same with less of a margin, for a ledger that is short of room.
# One API server has one update of a ResourceQuota under way at a time, so only the latest few can be pending.
_BASES = 8
_MARK = "g"  # Starts an entry among the bases that is not a version.
_DOUBT_SECONDS = 0.5
_OBJECT_COUNTS = ("configmaps", "persistentvolumeclaims", "pods", "replicationcontrollers", "secrets", "services")

Place = tuple[str, str]  # A namespace, and a ResourceQuota's name.


class Row(NamedTuple):
    ceiling: Amounts
    at: float  # The latest charge or grant.
    bases: tuple[str, ...] = ()  # The versions on which admitted updates may yet be stored, and grants' marks.
    doubted: float = 0  # The latest charge that was probably for an object which another quota then refused.

    def is_pending(self, live: Generated | None, now: float) -> bool:
        if live is None or not self.bases or now - self.at >= PENDING_SECONDS:
            return False
        return live.version in self.bases or _mark(live) in self.bases

    def merged(self, later: "Row") -> "Row":
        bases = dict.fromkeys((*later.bases, *(self.bases if later.at - self.at < PENDING_SECONDS else ())))
        # Counted apart, so that a run of charges cannot push out a grant that is still under way.
        marks, versions = ([base for base in bases if base.startswith(_MARK) == each] for each in (True, False))
        times = max(self.at, later.at), max(self.doubted, later.doubted)
        return Row(larger(self.ceiling, later.ceiling), times[0], (*versions[:_BASES], *marks[:_BASES]), times[1])


def _mark(found: Generated) -> str:
    """Stand for the allowance that a grant replaces. The grant cannot be stored once that has changed."""
    return _MARK + hashlib.sha256(f"{found.uid} {found.allowance_text}".encode()).hexdigest()[:8]


def grant_row(found: Generated, allowance: Amounts, now: float) -> Row:
    return Row(larger(found.used, allowance), now, (_mark(found),))


def merged_rows(rows: Mapping[Place, Row], later: Mapping[Place, Row]) -> dict[Place, Row]:
    return {**rows, **{place: rows[place].merged(row) if place in rows else row for place, row in later.items()}}


class Charge(NamedTuple):
    namespace: str
    name: str
    old: Generated
    used: Amounts

    @property
    def increase(self) -> Amounts:
        differences = ((resource, amount - self.old.used.get(resource, 0)) for resource, amount in self.used.items())
        return {resource: difference for resource, difference in differences if difference > 0}


class Excess(NamedTuple):
    quota: Quota
    requested: Amounts  # Only the resources that are exceeded.
    used: Amounts

    @property
    def leaves_room(self) -> bool:
        return all(used < self.quota.hard[resource] for resource, used in self.used.items())


class QuotaUsage:
    """One reading of a ledger, beside the cache and whatever has been read live since."""

    def __init__(self, quotas: Quotas, rows: Mapping[Place, Row], now: float) -> None:
        self._quotas = quotas
        self._now = now
        self._live: dict[Place, Generated | None] = {}
        self.pinned: set[Place] = set()  # Something refuses or undoes a change to their allowances.
        self.rows = {
            place: row if now - row.at < PENDING_SECONDS else row._replace(bases=())
            for place, row in rows.items()
            if now - row.at < ROW_SECONDS
        }

    def with_rows(self, later: Mapping[Place, Row]) -> Self:
        other = copy.copy(self)
        other.rows = merged_rows(self.rows, later)
        return other

    def excess(self, charge: Charge, *, stored_only: bool = False) -> Excess | None:
        """Give the highest quota that a charge would break, if pending charges are stored too or, on request, not."""
        increase = charge.increase
        quotas = self._quotas.binding(charge.namespace, charge.name)
        usage: Callable[[Place], Amounts] = self._stored if stored_only else self.ceiling
        if len(quotas) > 1:
            usage = cache(usage)  # Nested quotas count the same places.
        for quota in quotas:
            if resources := increase.keys() & quota.hard.keys():
                # Of all updates on one base only one is stored, so the charge's own namespace needs no ceiling.
                others = self.rivals(quota, charge, known_only=stored_only)
                used = total([charge.old.used, *map(usage, others)], resources)
                if over := sorted(each for each in resources if used[each] + increase[each] > quota.hard[each]):
                    return Excess(quota, {each: increase[each] for each in over}, {each: used[each] for each in over})
        return None

    def rivals(self, quota: Quota, charge: Charge, *, known_only: bool = False) -> list[Place]:
        """Give the other ResourceQuotas that count against a quota. One in an unheard-of namespace may."""
        places = [(member, charge.name) for member in self._quotas.limited_by(quota)]
        if not known_only:
            known = self._quotas.forest.namespaces
            places += [place for place in self.rows if place[1] == charge.name and place[0] not in known]
        return [place for place in places if place[0] != charge.namespace]

    def promised_beyond(self, hard: Amounts, places: Iterable[Place]) -> Amounts:
        """Say by how much these ResourceQuotas could come to pass a limit."""
        promised = total(map(self.ceiling, places), hard)
        return {resource: promised[resource] - most for resource, most in hard.items() if promised[resource] > most}

    def record(self, place: Place) -> Generated | None:
        return self._live[place] if place in self._live else self._quotas.generated.get(place[0], {}).get(place[1])

    def awaits_grant(self, place: Place) -> bool:
        row, record = self.rows.get(place), self.record(place)
        return bool(row and row.bases and record and _mark(record) in row.bases)

    def is_unread(self, place: Place) -> bool:
        """Say whether it has a row, so that the cache may be behind, and nobody has looked yet."""
        return place in self.rows and place not in self._live

    def is_doubtful(self, place: Place) -> bool:
        """Say whether it is unread, and the ledger and the cache disagree."""
        return self.is_unread(place) and self.rows[place].ceiling != self._promised(place)

    def settle(self, place: Place, live: Generated | None) -> None:
        """Take in a ResourceQuota that was read after the ledger. This is the only way that a row falls."""
        self._live[place] = live
        if (row := self.rows.get(place)) and not row.is_pending(live, self._now):
            self.rows[place] = row._replace(ceiling=self._promised(place), bases=())

    def settled(self) -> list[tuple[Place, Generated]]:
        """Give the ResourceQuotas that have been read live, and whose rows wait for no update."""
        read = ((place, live) for place, live in self._live.items() if live and place in self.rows)
        return [(place, live) for place, live in read if not self.rows[place].bases]

    def row_with(self, place: Place, later: Row) -> Row:
        return self.rows[place].merged(later) if place in self.rows else later

    def row_for(self, charge: Charge) -> Row:
        return self.row_with((charge.namespace, charge.name), Row(charge.used, self._now, (charge.old.version,)))

    def book(self, charge: Charge) -> None:
        self.rows[charge.namespace, charge.name] = self.row_for(charge)

    def seed(self, place: Place, live: Generated) -> None:
        """Start a new ledger from live figures, since the last one's entries may not have reached every cache."""
        self._live[place] = live
        if any(live.promised.values()):
            self.rows[place] = Row(live.promised, self._now)

    def doubt_others(self, refused: Charge) -> bool:
        """Mark the namespace's other ResourceQuotas, which Kubernetes charges even so. Say whether that is news."""
        news = {}
        for name, other in self._quotas.generated.get(refused.namespace, {}).items():
            row = self.rows.get(place := (refused.namespace, name))
            if name == refused.name:
                continue
            if other.allowance and not (row and self._now - row.doubted < _DOUBT_SECONDS):
                news[place] = (row or Row(other.promised, self._now))._replace(doubted=self._now)
            elif row and row.doubted < row.at:
                news[place] = row._replace(doubted=row.at)
        self.rows |= news
        return bool(news)

    def ceiling(self, place: Place) -> Amounts:
        row, promised = self.rows.get(place), self._promised(place) or self._quotas.most_in(*place)
        return larger(row.ceiling, promised) if row and row.ceiling != promised else promised

    def _stored(self, place: Place) -> Amounts:
        record = self.record(place)
        return self._quotas.with_remains(*place, record.used if record else {})

    def _promised(self, place: Place) -> Amounts:
        record = self.record(place)
        return self._quotas.with_remains(*place, record.promised if record else {})


def may_fit_apart(charge: Charge, excess: Excess) -> bool:
    """Say whether the API server has clearly merged several requests into this charge, and some could fit."""
    if set(map(counted_kind, charge.increase)) - set(map(counted_kind, excess.requested)):
        return True
    counts = (amount for name, amount in charge.increase.items() if _counts_objects(name))
    return max(counts, default=ONE) > ONE and excess.leaves_room


def may_be_merged(charge: Charge, excess: Excess) -> bool:
    """Say whether there is room for less, and no count to show whether this is one request or several."""
    return excess.leaves_room and not any(map(_counts_objects, charge.increase))


def _counts_objects(resource: str) -> bool:
    return resource in _OBJECT_COUNTS or resource.startswith("count/")
