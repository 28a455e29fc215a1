"""The watches of one kind that can be shared. None keeps anything of an object that no offer is concerned with."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

from shared.api.resource import Json, Resource
from shared.forest.features.shares.held import Held, way_of
from shared.forest.features.shares.offers import Ref
from shared.kube.client import Client, Query, named
from shared.kube.runtime.informer import Informer
from shared.kube.runtime.watches import Watches, failure_of
from shared.live.features.shares import DELIVERIES, NOT_DELIVERED

_MOST_NAMED_WATCHES = 32  # Each is a connection, and tenants decide how many names there are.
_UNREAD = Held("", "")


class KindCaches:
    """Follows the delivered objects, and the metadata of the sources and of whatever has a name that is wanted.

    The API server picks those out by name. For many names, or to find Reflector's annotations, one watch sees them all.
    """

    def __init__(
        self,
        client: Client,
        watches: Watches,
        resource: Resource,
        on_change: Callable[[Ref, Held | None, Held | None], None],
        on_state: Callable[[], None],
    ) -> None:
        self.resource = resource
        self._client = client
        self._watches = watches
        self._on_change = on_change
        self._on_state = on_state
        self._names: Collection[str] = ()
        self._reflects = False
        self._by_name: dict[str, Informer[Held]] = {}  # The empty name is for the watch that sees all.
        self.delivered = self._watch(DELIVERIES, partial(Held.read, resource))

    def follow(self, names: Collection[str], *, reflects: bool) -> bool:
        """Say whether it has changed its way of watching, and so may have missed a deletion."""
        before = self.sees_all, self._reflects
        is_wide = reflects or len(names) > _MOST_NAMED_WATCHES // (2 if self.sees_all else 1)
        wanted = {""} if is_wide else set(names)
        for name in self._by_name.keys() - (wanted if reflects == self._reflects else set()):
            self._watches.stop(self._by_name.pop(name))
        self._names, self._reflects = names, reflects
        for name in wanted - self._by_name.keys():
            self._by_name[name] = self._watch(NOT_DELIVERED._replace(fields=name and named(name)), self._reduce)
        return before != (self.sees_all, reflects)

    def stop(self) -> None:
        self._watches.stop(self.delivered, *self._by_name.values())

    @property
    def sees_all(self) -> bool:
        return "" in self._by_name

    @property
    def failure(self) -> str:
        return failure_of(self.delivered, *self._by_name.values())

    def is_listed(self, name: str) -> bool:
        return all(each.synced.is_set() for each in self._informers(name))

    async def is_current(self, name: str) -> bool:
        for each in self._informers(name) if self.is_listed(name) else ():
            await each.await_renewal()
        return all(each.current for each in self._informers(name))

    def get(self, namespace: str, name: str) -> Held | None:
        found = next(filter(None, (each.get(namespace, name) for each in self._informers(name))), None)
        return None if found is _UNREAD else found

    def mirrors_in(self, namespace: str) -> list[str]:
        """Name what is delivered there, or asks to be."""
        held = self._by_name[""].within(namespace) if self._reflects else {}
        return [*self.delivered.within(namespace), *(name for name, each in held.items() if each.origin)]

    def undelivered_mirrors(self) -> Iterator[tuple[Ref, Held]]:
        for namespace, held in self._by_name[""].items.items() if self._reflects else ():
            yield from ((Ref(self.resource.kind, namespace, name), each) for name, each in held.items() if each.origin)

    async def read(self, namespace: str, name: str, *, metadata_only: bool) -> Json | None:
        """Read an object live, and see to it that its deletion is heard of.

        The watch that sees all has dropped it if its name was not wanted then, and reports no deletion of such a one.
        """
        wide = self._by_name.get("")
        if not wide or wide.get(namespace, name) not in (None, _UNREAD):
            return await self._client.find(self.resource, name, namespace, metadata_only=metadata_only)
        wide.items.setdefault(namespace, {})[name] = _UNREAD
        item = None
        try:
            item = await self._client.find(self.resource, name, namespace, metadata_only=metadata_only)
        finally:
            if wide.get(namespace, name) is _UNREAD:  # Otherwise the watch has spoken meanwhile.
                del wide.items[namespace][name]
                if item and not way_of(item):
                    held = wide.items[namespace][name] = Held.read(self.resource, item)
                    self._report(namespace, name, None, held)
                elif not wide.items[namespace]:
                    del wide.items[namespace]
        return item

    def _informers(self, name: str) -> list[Informer[Held]]:
        others = self._by_name.get("") or self._by_name.get(name)
        return [self.delivered, others] if others else [self.delivered]

    def _watch(self, query: Query, reduce: Callable[[Json], Held | None]) -> Informer[Held]:
        informer = Informer(self._client, self.resource, query, reduce, self._report, on_state=self._on_state)
        self._watches.start(informer)
        return informer

    def _reduce(self, item: Json) -> Held | None:
        held = Held.read(self.resource, item)
        return (
            held
            if item["metadata"]["name"] in self._names or (self._reflects and (held.offer or held.origin))
            else None
        )

    def _report(self, namespace: str, name: str, old: Held | None, new: Held | None) -> None:
        self._on_change(Ref(self.resource.kind, namespace, name), None if old is _UNREAD else old, new)
