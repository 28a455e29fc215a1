"""The watches of one kind that propagates, or whose copies are being removed."""

from collections.abc import Callable, Mapping
from functools import partial

from shared.api import keys
from shared.api.resource import Json, Resource
from shared.forest.copies.kinds import Kind
from shared.forest.copies.plans import Copy, Objects
from shared.forest.copies.sources import Source, Sources
from shared.forest.feature_list import kept_by
from shared.forest.scope import Scope
from shared.kube.client import Client, Query
from shared.kube.runtime.informer import Informer
from shared.kube.runtime.signals import Signal

SOURCES = Query(labels=f"!{keys.INHERITED_FROM}", metadata_only=True)
_COPIES = Query(labels=keys.INHERITED_FROM)


class KindEvents:
    def __init__(self) -> None:
        self.config_changed = Signal[()]()  # The HNCConfiguration, what it resolves to, or a watch's health.
        self.catalogue_changed = Signal[()]()  # The cluster serves other kinds than before.
        self.kind_changed = Signal[Tracked]()  # It has been listed in full, has another mode, or is tracked no more.
        self.source_changed = Signal[Tracked, str, str, bool]()  # With its place, and whether its reach changed.
        self.copy_changed = Signal[Tracked, str, str]()


class Tracked:
    def __init__(
        self,
        client: Client,
        kind: Kind,
        scope: Scope,
        events: KindEvents,
        on_state: Callable[[], None],
        *,
        with_copies: bool,
    ) -> None:
        resource = self.resource = kind.resource
        self.sources = Sources(resource, kind.mode)
        self.loaded = False  # Until then, a copy with no source proves nothing.
        self._events = events
        self._on_state = on_state
        review, read_source = self._review_state, partial(_read_source, resource, scope)
        self.source_watch = Informer(client, resource, SOURCES, read_source, self._on_source, on_state=review)
        self.copies = Informer(client, resource, _COPIES, partial(Copy.read, resource), self._on_copy, on_state=review)
        self.objects = Objects(self.sources, self.copies.items)
        self.informers = (self.source_watch, self.copies) if with_copies else (self.source_watch,)

    @property
    def current(self) -> bool:
        return all(informer.current for informer in self.informers)

    @property
    def failure(self) -> str:
        return next((informer.failure for informer in self.informers if informer.failure), "")

    def copies_in(self, namespace: str) -> Mapping[str, Copy]:
        return self.copies.within(namespace)

    def _review_state(self) -> None:
        if not self.loaded and self.current:
            self.loaded = True
            self._events.kind_changed.emit(self)
        self._on_state()

    def _on_source(self, namespace: str, name: str, old: Source | None, new: Source | None) -> None:
        self.sources.put(namespace, name, new)
        if self.loaded:
            same_reach = old and new and old.reach == new.reach
            self._events.source_changed.emit(self, namespace, name, not same_reach)

    def _on_copy(self, namespace: str, name: str, old: Copy | None, new: Copy | None) -> None:
        if old and new and old.digest == new.digest:
            new.accepted, new.altered = old.accepted, old.altered
        if self.loaded:
            self._events.copy_changed.emit(self, namespace, name)


def _read_source(resource: Resource, scope: Scope, item: Json) -> Source | None:
    counts = scope.manages(item["metadata"]["namespace"]) and not kept_by(resource, item["metadata"])
    return Source.read(resource, item, scope) if counts else None
