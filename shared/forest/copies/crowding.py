"""Where a quota on the number of objects would keep out the copies of a source."""

from collections.abc import Collection, Iterable

from shared.api.quantity import ONE, Amounts, amounts
from shared.api.resource import Json, Resource
from shared.forest.copies.sources import Destination, Source, Sources
from shared.forest.tree import Forest


def newly_reaches(
    forest: Forest, sources: Sources, origin: str, name: str, old: Source | None, new: Source, member: str
) -> bool:
    """Say whether a namespace would hold one more object if the source in `origin` became `new`."""
    if not forest.exists(member) or sources.get(member, name):
        return False
    to = Destination.of(forest, forest.lineage(member))
    if origin not in to.ancestors:
        return False
    did, would = (each and not sources.stop(to, origin, each) for each in (old, new))
    return bool(would and not did)


def overflows(resource: Resource, hard: Amounts, used: Amounts, more: int) -> bool:
    counts = hard.keys() & {resource.name, f"count/{resource.name}"}
    return any(used.get(key, 0) + more * ONE > hard[key] for key in counts)


def room_in(status: Json) -> Amounts:
    """Say how much is left of each resource, by a quota's status."""
    used = amounts(status.get("used"))
    return {resource: limit - used.get(resource, 0) for resource, limit in amounts(status.get("hard")).items()}


def freed(before: Amounts, after: Amounts) -> set[str]:
    """Name the resources for which a quota has more room than it had, or no limit any more."""
    return {resource for resource, left in before.items() if resource not in after or after[resource] > left}


def without_room(
    resource: Resource, namespaces: Collection[str], quotas: Iterable[Json], also_full: Iterable[str] = ()
) -> list[str]:
    """Name those of the namespaces whose ResourceQuotas cannot take one more object, or that are `also_full`."""
    full = set(also_full)
    for item in quotas:
        status = item.get("status") or {}
        if overflows(resource, amounts(status.get("hard")), amounts(status.get("used")), 1):
            full.add(item["metadata"]["namespace"])
    return sorted(full.intersection(namespaces))
