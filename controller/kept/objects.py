"""The caches of the objects that one kind of claimant keeps, with a watch for each kind while that is needed."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from controller.config.installation import InstallationReconciler
from controller.copies.propagation import PropagationReconciler
from controller.kept.writer import KeptWriter
from controller.runtime.reconciler import Context
from shared.api import keys
from shared.api.resource import Resource
from shared.feed import Feed
from shared.forest.copies.sources import Destination
from shared.forest.kept import Kept, Wanted, plan_kept
from shared.forest.ownership import Rank
from shared.kube.client import Query
from shared.kube.runtime.informer import Informer
from shared.kube.runtime.queue import Stale
from shared.kube.runtime.watches import Watches


def copy_origin(feed: Feed, resource: Resource, namespace: str, name: str) -> str:
    """Name the ancestor whose copy of this name is due in a namespace, or give nothing."""
    if not (kind := feed.kinds.tracked.get(resource.name)) or not kind.sources.holders(name):
        return ""
    winner = kind.sources.winner(Destination.of(feed.forest, feed.forest.lineage(namespace)), name)
    return winner[0] if winner else ""


class KeptObjects:
    def __init__(
        self,
        context: Context,
        watches: Watches,
        rank: Rank,
        on_change: Callable[[str], None],
        on_state: Callable[[], None],
        kinds: Callable[[], Iterable[Resource]] = tuple,
    ) -> None:
        """`kinds` gives the kinds that admission must guard, also before their watches have started."""
        self.caches: dict[str, Informer[Kept]] = {}
        self._context = context
        self._watches = watches
        self._rank = rank
        self._query = Query(labels=f"{keys.KEPT_BY}={rank.word}")
        self._on_change = on_change
        self._on_state = on_state
        self._propagation = context.get(PropagationReconciler)
        self._installation = context.get(InstallationReconciler)
        self._installation.kept_kinds += [kinds, lambda: (cache.resource for cache in self.caches.values())]

    def follow(self, resources: Iterable[Resource]) -> None:
        """Watch these kinds, and any other for as long as it has objects left."""
        wanted = {resource.name: resource for resource in resources}
        before = dict(self.caches)
        for name, cache in before.items():
            is_done = not cache.items and (cache.synced.is_set() or cache.failure)
            if wanted[name] != cache.resource if name in wanted else is_done:
                self._watches.stop(self.caches.pop(name))
        for name in wanted.keys() - self.caches.keys():
            read, changed = partial(Kept.read, wanted[name]), partial(self._changed, wanted[name])
            self.caches[name] = Informer(
                self._context.feed.client,
                wanted[name],
                self._query,
                read,
                changed,
                on_state=self._on_state,
                optional=True,
            )
            self._watches.start(self.caches[name])
        if self.caches != before:
            self._installation.check()

    def is_listed(self, resource: Resource) -> bool:
        cache = self.caches.get(resource.name)
        return cache is not None and cache.synced.is_set()

    def get(self, resource: Resource, namespace: str, name: str) -> Kept | None:
        cache = self.caches.get(resource.name)
        return cache.get(namespace, name) if cache else None

    def copy_origin(self, resource: Resource, namespace: str, name: str) -> str:
        return copy_origin(self._context.feed, resource, namespace, name)

    async def write(
        self,
        resource: Resource,
        namespace: str,
        name: str,
        wanted: Wanted | None,
        *,
        confirm: Callable[[], Awaitable[None]],
        look_first: bool = False,
    ) -> None:
        """Take the step that is due. `confirm` is awaited before a deletion."""
        if not self.is_listed(resource):
            raise Stale(f"{resource.name} are not listed yet")
        cache = self.caches[resource.name]
        if not plan_kept(wanted, cache.get(namespace, name)):
            return
        writer = KeptWriter(self._context, cache, self._rank, (namespace, name), confirm)
        await (writer.put(wanted, look_first=look_first) if wanted else writer.remove())

    def _changed(self, resource: Resource, namespace: str, name: str, old: Kept | None, new: Kept | None) -> None:
        if old and new and (old.uid, old.digest, old.stamp) == (new.uid, new.digest, new.stamp):
            new.verified = old.verified
        if not new and (kind := self._context.feed.kinds.tracked.get(resource.name)) and kind.sources.holders(name):
            self._propagation.check(namespace, (resource.name, name))  # A copy may have been waiting for the name.
        self._on_change(namespace)
