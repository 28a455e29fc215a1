"""Collects the states of namespaces, quotas and policies as the watches report them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from shared.api.resource import NAMESPACES, Json
from shared.forest.features.history.notes import Note
from shared.forest.features.history.states import PARENT, Sighting, State, sight_namespace, sight_object
from shared.forest.tree import Forest
from shared.kube.client import Client
from shared.kube.clock import clock
from shared.kube.runtime.informer import Informer
from shared.kube.runtime.pacing import paced

_BACKLOG = 20_000

Place = tuple[str, str, str]  # A kind, a namespace and a name.


class Observer:
    def __init__(
        self, forest: Forest, client: Client, caches: Iterable[Informer[Any]], wake: Callable[[bool], None]
    ) -> None:
        """`wake` is told whether the news is only of a new namespace."""
        self.caches = list(caches)
        self.pending: list[Sighting] = []
        self.is_complete = False  # Until a sweep, changes may have gone unseen.
        self._has_swept = False
        self._forest = forest
        self._client = client
        self._wake = wake
        self._latest: dict[Place, Sighting] = {}

    def on_namespace(self, name: str, *, live: bool) -> None:
        seen = sight_namespace(self._forest, name, clock.now(), live=live) if self._forest.exists(name) else None
        self._see((NAMESPACES.kind, name, name), seen, live=live)

    def on_object(self, cache: Informer[Any], namespace: str, name: str, item: Json | None) -> None:
        kind, live = cache.resource.kind, cache.current
        if not namespace or self._forest.scope.manages(namespace):
            seen = sight_object(kind, item, clock.now(), live=live) if item else None
            self._see((kind, namespace, name), seen, live=live)

    def _see(self, place: Place, seen: Sighting | None, *, live: bool) -> None:
        last = self._latest.get(place)
        if last and seen and last.state.gist == seen.state.gist:
            return
        if last and not (seen and seen.state.uid == last.state.uid):
            del self._latest[place]
            home = self._forest.namespaces.get(place[1])
            doomed = home.terminating if home else bool(place[1])
            self.pending.append(replace(last, at=clock.now(), live=live, gone=True, doomed=doomed))
        if seen:
            self._latest[place] = seen
            # With nothing to compare it with, it may show a change from before this controller started.
            self.pending.append(seen if last or self._has_swept else replace(seen, live=False))
        if len(self.pending) > _BACKLOG:
            self.pending, self.is_complete = [], False
        if last or seen:
            self._wake(not last and place[0] == NAMESPACES.kind)

    def forget(self) -> None:
        self.pending, self._latest, self.is_complete, self._has_swept = [], {}, False, False

    async def _read_all(self) -> list[Sighting]:
        """Give the quotas and policies, which are listed as their caches keep too little, and then the namespaces."""
        forest, found = self._forest, list[tuple[int, Sighting]]()

        def add(depth: int, seen: Sighting) -> None:
            self._latest.setdefault((seen.state.kind, seen.state.namespace, seen.state.name), seen)
            found.append((depth, seen))

        for cache in self.caches:
            async for item in paced(await self._client.find_all(cache.resource) if cache.items else ()):
                home = item["metadata"].get("namespace", "")
                if cache.get(home, item["metadata"]["name"]) and (not home or forest.scope.manages(home)):
                    add(0, sight_object(cache.resource.kind, item, clock.now(), live=False))
        reported = {seen.state.uid for seen in self.pending}
        async for name in paced(list(forest.namespaces)):
            if not forest.exists(name):
                continue
            if forest.namespaces[name].uid in reported and (last := self._latest.get((NAMESPACES.kind, name, name))):
                add(len(forest.last_known_lineage(name)), last)  # As all are after a start, so none is held twice.
            else:
                add(len(forest.last_known_lineage(name)), sight_namespace(forest, name, clock.now(), live=False))
        self._has_swept = True
        return [seen for _, seen in sorted(found, key=lambda pair: pair[0])]

    async def sweep(self, known: Mapping[str, State], notes: Iterable[Note]) -> list[Sighting]:
        """Give all that exists and all that has gone, in an order in which each is placed where it last was."""
        living, now = await self._read_all(), clock.now()
        reported = {seen.state.uid for seen in self.pending}  # The watches have told their whole story.
        present = reported | {seen.state.uid for seen in living}
        # The old object of a note shows what came and went unseen.
        passing = {note.old.uid: note.old for note in notes if note.old and note.old.uid not in known}
        gone, passed = [
            [Sighting(state, now, live=False, gone=True) for state in await self._gone(states, present)]
            for states in (known, passing)
        ]
        states = (*known.values(), *passing.values(), *(each.state for each in living))
        uids = {state.name: state.uid for state in states if state.is_namespace}
        passed = [_below(seen, uids) for seen in passed]
        return [*gone, *(seen for seen in living if seen.state.uid not in reported), *passed]

    async def _gone(self, states: Mapping[str, State], present: set[str]) -> list[State]:
        """Confirm each with a live read, since a new leader's cache may be behind what the last one recorded."""
        kinds = {kind.kind: kind for kind in (NAMESPACES, *(cache.resource for cache in self.caches))}
        gone = []
        for state in states.values():
            if state.uid not in present and (kind := kinds.get(state.kind)):
                item = await self._client.find(kind, state.name, state.namespace, metadata_only=True)
                if not item or item["metadata"]["uid"] != state.uid:
                    gone.append(state)
        return gone


def _below(seen: Sighting, uids: Mapping[str, str]) -> Sighting:
    if not seen.state.is_namespace:
        return seen
    return replace(seen, state=replace(seen.state, above=uids.get(seen.state.fields.get(PARENT, ""), "")))
