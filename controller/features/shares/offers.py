"""The offers in force, by the names that they want, and what each has read of its source."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from controller.copies.sources import SourceReconciler
from controller.features.shares.caches import KindCaches
from shared.api.features.shares import SHAREABLE, SHARES
from shared.feed.structure import live_definition
from shared.forest.features.shares.held import Held
from shared.forest.features.shares.offers import Offer, Ref
from shared.forest.features.shares.supplies import Supply, supply_of
from shared.forest.scope import Scope
from shared.kube.client import Client
from shared.kube.runtime.queue import Stale
from shared.kube.runtime.tasks import Locks
from shared.live.features.shares import read_offer

_READS_AT_ONCE = 8
_CONFIRMED_SECONDS = 10.0  # One reading serves a whole fan-out, for as long as the cache keeps saying the same.


@dataclass(slots=True, eq=False)
class _Entry:
    """A change to the offer or its source makes a new entry, so a read that was under way fills only the old one."""

    offer: Offer
    supply: Supply | None = field(default=None, repr=False)


class Offers:
    def __init__(self, client: Client, scope: Scope, memory: SourceReconciler) -> None:
        self.names = {kind: Counter[str]() for kind in SHAREABLE}  # Of the sources, and of what they become.
        self._client = client
        self._scope = scope
        self._memory = memory
        self._entries: dict[Ref, _Entry] = {}
        self._by_home: dict[str, dict[tuple[str, str], dict[Ref, Offer]]] = {}  # Then by the kind and name.
        self._by_source: dict[Ref, set[Ref]] = {}
        self._confirmed: dict[Ref, float] = {}
        self._locks = Locks()
        self._reads = asyncio.Semaphore(_READS_AT_ONCE)

    def __iter__(self) -> Iterator[Offer]:
        return (entry.offer for entry in self._entries.values())

    def get(self, ref: Ref) -> Offer | None:
        return entry.offer if (entry := self._entries.get(ref)) else None

    def of_source(self, source: Ref) -> Collection[Ref]:
        return self._by_source.get(source, ())

    def made_in(self, homes: Iterable[str]) -> list[Offer]:
        return [offer for home in homes for named in self._by_home.get(home, {}).values() for offer in named.values()]

    def at(self, place: Ref, homes: Iterable[str], *others: Ref | None) -> Collection[Offer]:
        """Give those of these namespaces that want a name, and these others."""
        found = {ref: entry.offer for ref in others if ref and (entry := self._entries.get(ref))}
        for home in homes:
            found |= self._by_home.get(home, {}).get((place.kind, place.name), {})
        return found.values()

    def put(self, ref: Ref, offer: Offer | None) -> None:
        """Replace or remove an offer. Its source will be read again."""
        self._confirmed.pop(ref, None)
        if old := self._entries.pop(ref, None):
            self._memory.bodies.forget(old)
            self._unindex(old.offer)
        if offer:
            self._entries[ref] = _Entry(offer)
            self._by_home.setdefault(ref.namespace, {}).setdefault((offer.source.kind, offer.name), {})[ref] = offer
            self._by_source.setdefault(offer.source, set()).add(ref)
            self.names[offer.source.kind].update({offer.name, offer.source.name})

    def _unindex(self, offer: Offer) -> None:
        key, names = (offer.source.kind, offer.name), self.names[offer.source.kind]
        held = self._by_home[offer.ref.namespace]
        del held[key][offer.ref]
        if not held[key]:
            del held[key]
        if not held:
            del self._by_home[offer.ref.namespace]
        self._by_source[offer.source].remove(offer.ref)
        if not self._by_source[offer.source]:
            del self._by_source[offer.source]
        for name in {offer.name, offer.source.name}:
            names[name] -= 1
            if not names[name]:
                del names[name]

    def supply(self, offer: Offer) -> Supply | None:
        return entry.supply if (entry := self._entries.get(offer.ref)) else None

    async def fetch(self, offer: Offer, caches: KindCaches) -> None:
        """Give an offer its supply, with one read however many namespaces are waiting for it."""
        async with self._locks[offer.ref]:
            if (entry := self._entries.get(offer.ref)) and not entry.supply:
                entry.supply = await self._read(entry.offer, caches)
                self._keep(entry)

    @asynccontextmanager
    async def holding(self, offer: Offer, caches: KindCaches) -> AsyncIterator[Supply]:
        """Wait until there is memory for a write, and keep the body at hand for the block."""
        entry = self._entries.get(offer.ref)
        if not (entry and (supply := entry.supply) and (body := supply.body)):
            raise Stale("the source has changed")
        async with self._memory.room_for(body):
            with self._memory.bodies.holding(entry):
                if body.text is None:
                    async with self._locks[offer.ref]:
                        if body.text is None:
                            again = await self._read(offer, caches)
                            body.text = again.body.text if again.body and again.digest == supply.digest else None
                            self._keep(entry)
                is_current = await caches.is_current(offer.source.name)
                if not is_current or body.text is None or self._entries.get(offer.ref) is not entry:
                    raise Stale("the source has changed")
                yield supply

    def _keep(self, entry: _Entry) -> None:
        if entry.supply and entry.supply.body and self._entries.get(entry.offer.ref) is entry:
            self._memory.bodies.keep(entry, [entry.supply.body])

    async def _read(self, offer: Offer, caches: KindCaches) -> Supply:
        if not await caches.is_current(offer.source.name):
            raise Stale("the source is not being watched yet")
        async with self._reads:
            item = await caches.read(offer.source.namespace, offer.source.name, metadata_only=False)
            supply = supply_of(offer, item, self._scope)
            stated = Held.read(offer.resource, item).offer if item else None
        # Whoever narrows an offer and then rotates its source means the new content for the narrower one.
        if supply.body and offer != (await read_offer(self._client, offer.ref) if offer.is_share else stated):
            raise Stale("the offer has changed")
        return supply

    async def confirm(self, ref: Ref) -> None:
        """Raise Stale unless the cluster agrees with what the cache says of an offer, or of its absence."""
        async with self._locks[ref]:
            now, entry = time.monotonic(), self._entries.get(ref)
            while self._confirmed and self._confirmed[oldest := next(iter(self._confirmed))] < now:
                del self._confirmed[oldest]
            if ref in self._confirmed:
                return
            if await read_offer(self._client, ref) != (entry.offer if entry else None):
                raise Stale("the offer has changed")
            # Deleting the CRD deletes every Share, and nobody means every delivery to go for that.
            if ref.kind == SHARES.kind and not await live_definition(self._client, SHARES):
                raise Stale("the Share CRD is gone, or is being deleted")
            if self._entries.get(ref) is entry:
                self._confirmed[ref] = time.monotonic() + _CONFIRMED_SECONDS
