"""Follows the objects that profiles merge into, by name and by metadata alone, and writes the merges."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

from controller.runtime.reconciler import Context
from shared.api import keys
from shared.api.features.profiles import MOST_CHOSEN
from shared.api.resource import Json, Resource
from shared.forest.copies.content import project
from shared.forest.copies.sources import is_default_account
from shared.forest.features.profiles.merging import plan_merge
from shared.forest.features.profiles.metadata import Reason, Trouble
from shared.forest.features.profiles.objects import Furnishing, Item
from shared.forest.kept import rank_of
from shared.forest.ownership import ANY_NAME, Rank
from shared.kube.client import Query, named
from shared.kube.differences import fingerprint
from shared.kube.runtime.informer import Informer
from shared.kube.runtime.queue import Stale
from shared.kube.runtime.watches import Watches
from shared.kube.runtime.writes import merge

Key = tuple[Resource, str]  # A kind, with a name or with ANY_NAME.


@dataclass(slots=True)
class Target:
    uid: str
    version: str
    merged: bool
    checked: int | None = None  # Stands for the parts that this version is known to have, apart from `troubles`.
    troubles: Sequence[Trouble] = ()

    @classmethod
    def read(cls, item: Json) -> Self:
        metadata = item["metadata"]
        return cls(metadata["uid"], metadata["resourceVersion"], keys.MERGED in (metadata.get("annotations") or ()))


class Merges:
    def __init__(
        self, context: Context, watches: Watches, on_change: Callable[[str], None], on_state: Callable[[], None]
    ) -> None:
        self.caches: dict[Key, Informer[Target]] = {}
        self._context = context
        self._watches = watches
        self._on_change = on_change
        self._on_state = on_state

    def follow(self, targets: Collection[Key]) -> None:
        wanted = {(resource, ANY_NAME if (resource, ANY_NAME) in targets else name) for resource, name in targets}
        for key in self.caches.keys() - wanted:
            self._watches.stop(self.caches.pop(key))
        for resource, name in wanted - self.caches.keys():
            query, client = Query(fields=name and named(name), metadata_only=True), self._context.feed.client
            cache = Informer(
                client, resource, query, Target.read, self._changed, on_state=self._on_state, optional=True
            )
            self.caches[resource, name] = cache
            self._watches.start(cache)

    def cache(self, resource: Resource, name: str) -> Informer[Target] | None:
        return self.caches.get((resource, name)) or self.caches.get((resource, ANY_NAME))

    def merged_in(self, namespace: str) -> set[Key]:
        found = ((key[0], cache.within(namespace)) for key, cache in self.caches.items())
        return {(resource, name) for resource, held in found for name, target in held.items() if target.merged}

    def _changed(self, namespace: str, *_: object) -> None:
        self._on_change(namespace)

    async def write(
        self, plan: Furnishing, key: Key, items: list[Item], confirm: Callable[[Collection[str]], Awaitable[None]]
    ) -> Sequence[Trouble]:
        """Bring one object to have the parts of `items`, and of no other profile. Give what stands in the way."""
        (resource, name), namespace = key, plan.site.name
        if not (cache := self.cache(*key)):
            raise Stale("it is not followed yet")
        if not (target := cache.get(namespace, name)):
            return await self._await_target(cache, namespace, items)
        parts = [{"of": item.profile, "body": item.body, "replaces": item.template.replaces} for item in items]
        wanted = fingerprint({"parts": parts, "left": [*plan.held, *sorted(plan.failed)]})
        if target.checked == wanted:
            return target.troubles
        stored = await self._context.client.get(resource, name, namespace)
        due = plan_merge(stored, items, lambda profile: plan.leaves(profile, resource, name))
        troubles = [
            item.trouble(Reason.CONFLICT, f"{field} has another value, or no room for more")
            for item, field in due.clashes
        ]
        if due.patch and rank_of(stored["metadata"]) is not Rank.OWN:
            troubles = [item.trouble(Reason.CONFLICT, "it is a copy, or is kept by Hedgerow") for item in items]
        elif due.patch:
            due.patch.setdefault("metadata", {})["resourceVersion"] = stored["metadata"]["resourceVersion"]
            if gone := due.owners.difference(item.profile for item in items):
                await confirm(sorted(gone)[:MOST_CHOSEN])  # The names come from an annotation that a tenant can write.
            trial = partial(merge, self._context.client, cache, (namespace, name), due.patch, dry_run=True)
            if not (due.is_repeat and project(resource, await trial()) == project(resource, stored)):
                stored = await self._context.writes.patch(cache, namespace, name, due.patch, part="merge")
        if (target := cache.get(namespace, name)) and target.version == stored["metadata"]["resourceVersion"]:
            target.checked, target.troubles = wanted, troubles
        return troubles

    async def _await_target(self, cache: Informer[Target], namespace: str, items: list[Item]) -> list[Trouble]:
        """Kubernetes makes the default account in a moment, but a Pod that came first would lack the merged fields."""
        if not (items and is_default_account(cache.resource, name := items[0].name)):
            return [item.trouble(Reason.TARGET_MISSING, "there is no such object to merge into") for item in items]
        blank = {"metadata": {"name": name, "namespace": namespace}}
        patch = plan_merge(blank, items, lambda _: False).patch
        await self._context.writes.create(cache, patch | {"metadata": patch.get("metadata", {}) | blank["metadata"]})
        return []
