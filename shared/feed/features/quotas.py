"""Follows HierarchicalResourceQuotas, and the ResourceQuotas that are generated for them."""

import asyncio
import time

from shared.api import keys
from shared.api.resource import QUOTAS, RESOURCE_QUOTAS
from shared.feed import Feed
from shared.forest.features.quotas.held_limits import NO_CRD
from shared.forest.features.quotas.horizons import Horizon
from shared.forest.features.quotas.model import Generated, Quota, Quotas
from shared.forest.features.quotas.usage import Place
from shared.kube.client import EVERYTHING, Query
from shared.kube.runtime.signals import Signal
from shared.kube.runtime.watches import Watches

GENERATED = Query(labels=f"{keys.GENERATED_QUOTA}=true")


class QuotaFeed(Watches):
    def __init__(self, feed: Feed) -> None:
        super().__init__(feed.client)
        self.quota_changed = Signal[str, str, bool]()  # Its namespace and name, and whether its limits changed.
        self.quota_deleted = Signal[str]()  # One has gone from this namespace, for whatever reason.
        self.holds_changed = Signal[str, set[str]]()  # A namespace has begun or ceased to keep the limits of these.
        self.generated_changed = Signal[str]()  # A ResourceQuota in this namespace has changed in more than usage.
        self.usage_changed = Signal[Place, Generated | None, Generated | None]()  # Or anything else: before and after.
        self._structure = feed.structure
        self.quotas = self.watch(QUOTAS, EVERYTHING, Quota.read, self._on_quota, optional=True)
        self.generated = self.watch(RESOURCE_QUOTAS, GENERATED, Generated.read, self._on_generated)
        self.model = Quotas(feed.forest, self.quotas.items, self.generated.items, self._crd_created)

    async def reaches(self, horizon: Horizon, patience: float) -> bool:
        """Say whether the watches come as far as a horizon within so many seconds."""
        until, structure = time.monotonic() + patience, self._structure
        for cache, version in (
            (self.generated, horizon.generated),
            (structure.namespaces, horizon.namespaces),
            (structure.hierarchies, horizon.hierarchies),
        ):
            while version and cache.served and not await cache.reaches(str(version)):
                if time.monotonic() >= until:
                    return False
                await asyncio.sleep(0.01)
        return True

    def _crd_created(self) -> str:
        definition = self._structure.definition(QUOTAS)
        return definition.created if definition and not definition.terminating else NO_CRD

    def _on_quota(self, namespace: str, name: str, old: Quota | None, new: Quota | None) -> None:
        if not new:
            self.quota_deleted.emit(namespace)
        same = old and new and (old.hard, old.scope) == (new.hard, new.scope)
        self.quota_changed.emit(namespace, name, not same)

    def _on_generated(self, namespace: str, name: str, old: Generated | None, new: Generated | None) -> None:
        before, after = (each.held.origins if each else [] for each in (old, new))
        if before != after:
            self.model.note_generated(namespace)
            self.holds_changed.emit(namespace, {*before, *after})
        if not (old and new and old.limits == new.limits):
            self.generated_changed.emit(namespace)
        self.usage_changed.emit((namespace, name), old, new)
