"""The quotas that a change would exceed, by the namespaces that it brings under them and the copies that it adds."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from shared.api.quantity import Amounts, amounts
from shared.api.resource import QUOTAS, RESOURCE_QUOTAS, Json, Resource
from shared.forest.features.quotas.estimates import counted_kind, least_usage
from shared.forest.features.quotas.model import Generated, Quota
from shared.preview.changes import Verb
from shared.preview.effects import Effects
from shared.preview.features.quotas.plan import quotas_of
from shared.preview.snapshot import PROPOSED, Snapshot

# What a namespace holds of a group and plural, for each that Kubernetes has not counted.
Holdings = Mapping[tuple[str, str, str], list[Json]]


class Excess(NamedTuple):
    kind: Resource
    namespace: str
    name: str
    resource: str
    hard: int
    used: int


class Budget:
    def __init__(self, snapshot: Snapshot, effects: Effects, *, hierarchical: bool) -> None:
        self._snapshot = snapshot
        self._before, self._after = (quotas_of(snapshot, forest) for forest in (effects.before, effects.after))
        self._added = _added_by_copies(snapshot, effects)
        # Each quota that has been counted, with the namespaces that would come under it.
        self.joining: list[tuple[Quota, list[str]]] = []
        for quota in map(Quota.read, snapshot.items(QUOTAS) if hierarchical else ()):
            if (quota.status or quota.uid == PROPOSED) and effects.after.exists(quota.namespace):
                counted = self._before.members(quota.namespace) if quota.status else ()
                new = set(self._after.members(quota.namespace)).difference(counted)
                self.joining.append((quota, sorted(filter(effects.before.exists, new))))

    def uncounted(self) -> set[tuple[str, str, str]]:
        """Give the keys of the holdings that `excesses` needs."""
        return {
            (name, *counted_kind(resource))
            for quota, names in self.joining
            for name in names
            for resource in quota.hard
            if not quota.scope and resource not in self._before.used_in(name, quota.generated_name)
        }

    def excesses(self, holdings: Holdings) -> Iterator[Excess]:
        for quota, names in self.joining:
            if not quota.scope:
                members = self._after.members(quota.namespace)
                more = {
                    resource: sum(self._usage(quota, name, resource, holdings) for name in names)
                    + sum(self._added[name][resource] for name in members)
                    for resource in quota.hard
                }
                yield from _over(QUOTAS, quota, more)
        for item in self._snapshot.items(RESOURCE_QUOTAS):
            quota = Quota.read(item)
            if not (Generated.read(item) or quota.scope or item["spec"].get("scopes")):
                yield from _over(RESOURCE_QUOTAS, quota, self._added[quota.namespace])

    def _usage(self, quota: Quota, namespace: str, resource: str, holdings: Holdings) -> int:
        counted = self._before.used_in(namespace, quota.generated_name)
        if resource in counted:
            return counted[resource]
        kind = counted_kind(resource)
        return sum(least_usage(*kind, item).get(resource, 0) for item in holdings.get((namespace, *kind), ()))


def _over(kind: Resource, quota: Quota, more: Amounts) -> Iterator[Excess]:
    used, in_force = (amounts((quota.status or {}).get(field)) for field in ("used", "hard"))
    for resource, hard in sorted(quota.hard.items()):
        extra, is_lowered = more.get(resource, 0), hard < in_force.get(resource, 0)
        if (extra > 0 or is_lowered) and (total := used.get(resource, 0) + extra) > hard:
            yield Excess(kind, quota.namespace, quota.name, resource, hard, total)


def _added_by_copies(snapshot: Snapshot, effects: Effects) -> dict[str, Counter[str]]:
    added: dict[str, Counter[str]] = defaultdict(Counter)
    for change in effects.changes:
        if change.origin and change.verb is not Verb.UPDATE:
            home = change.origin if change.verb is Verb.CREATE else change.namespace
            item = snapshot.get(change.resource, change.name, home) or {}
            count = added[change.namespace].update if change.verb is Verb.CREATE else added[change.namespace].subtract
            count(least_usage(change.resource.group, change.resource.plural, item))
    return added
