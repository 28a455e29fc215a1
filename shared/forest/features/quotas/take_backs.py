"""Which allowances to lower when their room is needed, by a charge or by a change that tightens a quota."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from shared.api.quantity import Amounts
from shared.forest.features.quotas.model import Generated, Quota, Quotas
from shared.forest.features.quotas.tightenings import Limit, Tightening, shared_by
from shared.forest.features.quotas.usage import Charge, Place, QuotaUsage


class TakeBack(NamedTuple):
    place: Place
    found: Generated
    allowance: Amounts  # Nowhere above the one that was found. Writing it also cancels any grant that is under way.


class Shortage(NamedTuple):
    places: Collection[Place]
    amounts: Amounts
    is_final: bool = False  # It stands whatever is done, so where it cannot be made up no allowance may stay.


def shortage_for(usage: QuotaUsage, charge: Charge) -> Shortage | None:
    if not (excess := usage.excess(charge)):
        return None
    lacking = {each: excess.used[each] + more - excess.quota.hard[each] for each, more in excess.requested.items()}
    return Shortage(usage.rivals(excess.quota, charge), lacking)


def shortage_after(usage: QuotaUsage, model: Quotas, limit: Limit, pending: Sequence[Tightening]) -> Shortage | None:
    """Give what would be promised beyond a limit if these changes were stored."""
    places = [(member, limit.generated_name) for member in shared_by(model, limit, pending)]
    return Shortage(places, over, is_final=True) if (over := usage.promised_beyond(limit.hard, places)) else None


def overdrawn(usage: QuotaUsage, model: Quotas, quota: Quota) -> Shortage | None:
    places = [(member, quota.generated_name) for member in model.limited_by(quota)]
    return Shortage(places, over) if (over := usage.promised_beyond(quota.hard, places)) else None


def plan_take_backs(usage: QuotaUsage, shortage: Shortage) -> list[TakeBack]:
    """Take from as few as possible, and leave room for a rolling update if that will do. Take nothing in vain."""
    places = (place for place in shortage.places if place not in usage.pinned)
    found = {place: record for place in places if (record := usage.record(place))}
    donors = {place: record for place, record in found.items() if record.allowance or usage.awaits_grant(place)}
    lowered: dict[Place, Amounts] = {}
    for resource, lacking in shortage.amounts.items():
        levels = _levels(usage, donors, resource, lacking)
        if levels is None and not shortage.is_final:
            return []
        if levels is None:
            levels = {
                place: 0 for place, own in donors.items() if resource in own.allowance or usage.awaits_grant(place)
            }
        for place, level in levels.items():
            allowance = lowered.setdefault(place, dict(donors[place].allowance))
            allowance[resource] = min(level, allowance.get(resource, 0))
    return [TakeBack(place, donors[place], allowance) for place, allowance in lowered.items()]


def _levels(usage: QuotaUsage, donors: dict[Place, Generated], resource: str, lacking: int) -> dict[Place, int] | None:
    held = {
        place: usage.ceiling(place).get(resource, 0) if usage.awaits_grant(place) else own.allowance.get(resource, 0)
        for place, own in donors.items()
    }
    levels: dict[Place, int] = {}
    for times in (2, 1):
        kept = {place: times * own.used.get(resource, 0) for place, own in donors.items()}
        for spare, place in sorted(((held[place] - kept[place], place) for place in donors), reverse=True):
            if spare > 0 and lacking > 0:
                held[place] = levels[place] = kept[place]
                lacking -= spare
    return levels if lacking <= 0 else None
