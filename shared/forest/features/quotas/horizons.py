"""What a ledger leaves to the caches, and how far they must have come for that.

A row or a note outlasts its write only because some replica's cache may lag. A watch reports writes in order, so one
version can stand for any number of them. Whoever reads the ledger decides nothing until its watches have reached that.
"""

from collections.abc import Iterable
from typing import NamedTuple

from shared.forest.features.quotas.model import Quotas, version_number
from shared.forest.features.quotas.usage import NEEDED_SECONDS, Place, QuotaUsage
from shared.forest.tree import Forest


class Horizon(NamedTuple):
    """For each kind, the version of a write that its watch reports, or 0."""

    generated: int = 0
    namespaces: int = 0
    hierarchies: int = 0
    at: float = 0

    def lasts(self, now: float) -> bool:
        return abs(now - self.at) < NEEDED_SECONDS


def furthest(horizons: Iterable[Horizon]) -> Horizon:
    return Horizon(*map(max, zip(Horizon(), *horizons, strict=True)))


def showing_place(forest: Forest, name: str, now: float) -> Horizon:
    """Give the horizon at which a cache has a namespace where this forest has it."""
    records = forest.namespaces.get(name), forest.hierarchies.get(name)
    namespace, hierarchy = (version_number(each.version) if each else 0 for each in records)
    return Horizon(0, namespace, hierarchy, now)


def worth_folding(usage: QuotaUsage, model: Quotas, now: float) -> list[Place]:
    """Give the rows that the cache takes to be settled, oldest first. Only a live read can prove it."""
    rows = sorted(usage.rows.items(), key=lambda each: max(each[1].at, each[1].doubted))
    return [place for place, row in rows if _is_cached(model, place) and not row.is_pending(usage.record(place), now)]


def fold(usage: QuotaUsage, model: Quotas, now: float) -> Horizon:
    """Drop the rows that live reads have settled, and give the horizon that takes their place.

    A row stays until this cache has its figure, so that other replicas seldom have to wait for theirs.
    """
    horizons = []
    for place, live in usage.settled():
        version = version_number(live.version)
        if _is_cached(model, place) and 0 < version <= version_number(model.generated[place[0]][place[1]].version):
            # A row counts even where its namespace is unheard of, which a cached ResourceQuota does not.
            horizons.append(showing_place(model.forest, place[0], now)._replace(generated=version))
            del usage.rows[place]
    return furthest(horizons)


def _is_cached(model: Quotas, place: Place) -> bool:
    """What a terminating namespace uses is not all in its ResourceQuota."""
    namespace = model.forest.namespaces.get(place[0])
    return namespace is not None and not namespace.terminating and place[1] in model.generated.get(place[0], ())
