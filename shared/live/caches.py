"""The feed's caches, for a decision that may use them only once they have every write acknowledged before it."""

from collections.abc import Collection
from typing import Any, Protocol

from shared.api.resource import ANCHORS, HIERARCHIES, NAMESPACE_POLICIES, NAMESPACES, Resource
from shared.feed import Feed
from shared.forest.copies.kinds import Kind
from shared.forest.copies.sources import Source, Sources
from shared.kube.runtime.informer import Informer
from shared.kube.runtime.pacing import paced

FEW = 100  # Listing so many objects costs no more than the markers do.


class Prover(Protocol):
    def covers(self, cache: Informer[Any], since: float) -> bool:
        """Say whether a cache is known to have every write that was acknowledged before a monotonic time."""

    async def obtain(self, caches: Collection[Informer[Any]], since: float) -> None:
        """Try to cover these caches. It may fail for any of them, but raises nothing."""


class ProvenCaches:
    """Only a proof that began after `since` counts."""

    def __init__(self, feed: Feed, prover: Prover, since: float) -> None:
        self.feed = feed
        self._prover = prover
        self._since = since
        self._has_failed = False

    async def sources(self, kind: Kind, namespaces: Collection[str] | None, name: str) -> Sources:
        """Give what a list of a proven kind's metadata would, without what the controller has added to its records."""
        sources, cache = Sources(kind.resource, kind.mode), self.feed.kinds.tracked[kind.resource.name].source_watch
        async for place in paced(list(cache.items if namespaces is None else namespaces)):
            held = cache.within(place)
            for key in held.keys() & {name} if name else held:
                each = held[key]
                sources.put(place, key, Source(each.uid, each.version, each.reach, each.terminating))
        return sources

    @property
    def is_worthwhile(self) -> bool:
        forest = self.feed.forest
        return forest.scope.has_markers and len(forest.namespaces) > FEW and not self._has_failed

    def has(self, *kinds: Resource) -> bool:
        return all(cache and self._prover.covers(cache, self._since) for cache in map(self.cache_of, kinds))

    async def prove(self, *kinds: Resource) -> bool:
        """Try to prove the caches of these kinds current, and say whether all are."""
        if self.is_worthwhile:
            await self._prover.obtain(list(filter(None, map(self.cache_of, kinds))), self._since)
            # What is left of the request's time is needed for the live reads.
            self._has_failed = NAMESPACES in kinds and not self.has(NAMESPACES)
        return self.has(*kinds)

    def cache_of(self, kind: Resource) -> Informer[Any] | None:
        """For a kind that propagates, give the cache of its sources."""
        structure, tracked = self.feed.structure, self.feed.kinds.tracked.get(kind.name)
        own: dict[Resource, Informer[Any]] = {
            NAMESPACES: structure.namespaces,
            HIERARCHIES: structure.hierarchies,
            ANCHORS: structure.anchors,
            NAMESPACE_POLICIES: self.feed.policies.of_namespaces,
        }
        return own.get(kind) or (tracked.source_watch if tracked and tracked.resource == kind else None)
