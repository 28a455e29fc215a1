"""Makes a record of each change that the API server has stored, with the user that the webhook noted for it.

Records are written first, then what was seen, and the notes are removed last. After a crash at any point, the next
leader finds the same changes, gives them the same ids, and so adds none twice.
"""

import logging
import math
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from functools import partial

from prometheus_client import Counter

from controller.features.history.observer import Observer
from controller.features.history.publisher import HistoryPublisher
from controller.features.history.store import LastSeen, Requests, Trees
from controller.runtime.reconciler import Context, Reconciler
from shared.api.feature_list import RECORDED_KINDS
from shared.api.features.history import EVENT_SOURCE, REQUESTS, UNKNOWN, Entry
from shared.api.names import quote
from shared.api.resource import CONFIG_MAPS, EVENTS, NAMESPACES
from shared.feed.structure import Placement
from shared.forest.features.history.attribution import NOTE_SECONDS, Evidence
from shared.forest.features.history.records import Record, mark, published
from shared.forest.features.history.states import Sighting
from shared.forest.features.history.timeline import Change, Timeline
from shared.kube.client import Query, large_answers
from shared.kube.clock import clock
from shared.kube.errors import KubeError
from shared.kube.runtime.events import Subject, new_event
from shared.kube.runtime.informer import Stamp
from shared.kube.runtime.pacing import paced

log = logging.getLogger(__name__)

_RECORDS = Counter("hedgerow_history_records", "Changes that were recorded, by whether they name a user", ["user"])
_NAMED, _UNNAMED = map(_RECORDS.labels, ("known", "unknown"))

_KEY = "changes"
_GATHER_SECONDS = 1.0  # A new subnamespace is ready by then, and a burst of changes shares its writes.
# While namespaces keep being created, people wait for those and not for their records. Each has its creation time and
# its note, so a crash meanwhile loses nothing.
_LONGEST_YIELD_SECONDS = 5.0
_MOST_YIELDING = 256
_FORGET_SECONDS = 600
_EVENT_BACKLOG = 1024  # For each tree.
_KINDS = {kind.kind: kind for kind in (NAMESPACES, *RECORDED_KINDS)}


class HistoryRecorder(Reconciler[str]):
    """It comes last in the list, so that it finds the watches of the other reconcilers."""

    name = "history"
    workers = 1

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._home = context.settings.namespace
        self._publisher = context.get(HistoryPublisher)
        self._requests = Requests(self._client, self._writes, self._home)
        self._last_seen = LastSeen(self._client, self._writes, self._home)
        self._trees = Trees(self._client, self._writes, self._home)
        caches = filter(None, map(context.cache_of, RECORDED_KINDS))
        self._observer = Observer(self._forest, self._client, caches, self._wake)
        self._unannounced: set[str] = set()
        self._events_due: dict[str, deque[Record]] = {}
        self._event_queue = self._side_queue("history events of", self._send_events, 2, lambda tree: tree)
        self._forgot_at = -float(_FORGET_SECONDS)
        self._started = 0.0
        self._has_failed = False
        self._quiet_at, self._due_at = 0.0, math.inf
        ledger = Query(self._home, REQUESTS, metadata_only=True)
        self._watches.watch(CONFIG_MAPS, ledger, Stamp.read, self._on_requests)
        self._subscribe(self._feed.structure.namespace_changed, lambda name, _: self._on_namespace(name))
        self._subscribe(self._feed.structure.placement_changed, self._on_placement)
        for cache in self._observer.caches:
            self._subscribe(cache.received, partial(self._observer.on_object, cache))

    def check_all(self) -> None:
        self._started = time.monotonic()
        self.queue.add(_KEY)

    def _wake(self, is_creation: bool) -> None:
        now = time.monotonic()
        self._quiet_at = now + _GATHER_SECONDS
        self._due_at = min(self._due_at, now + _LONGEST_YIELD_SECONDS if is_creation else self._quiet_at)
        self.queue.add_after(_KEY, _GATHER_SECONDS)

    def _on_requests(self, _namespace: str, _name: str, _old: Stamp | None, new: Stamp | None) -> None:
        self.queue.add_after(_KEY, NOTE_SECONDS + 1 if new else 0)

    def _on_namespace(self, name: str) -> None:
        self._observer.on_namespace(name, live=self._feed.structure.current)

    def _on_placement(self, placement: Placement) -> None:
        self._on_namespace(placement.name)

    async def reconcile(self, _: str) -> None:
        wait = min(self._quiet_at, self._due_at) - time.monotonic()
        if wait > 0 and self._last_seen.began and len(self._observer.pending) < _MOST_YIELDING:
            self.queue.add_after(_KEY, wait)
            return
        self._due_at = math.inf
        with large_answers():
            await self._catch_up()

    async def _catch_up(self) -> None:
        observer = self._observer
        is_current = await self._last_seen.is_current()
        if not is_current:
            if self._last_seen.known and not self._has_failed:
                observer.forget()  # etcd may have been restored, and versions would then no longer compare.
            await self._requests.read()  # So that it exists before anything is taken as it is.
            await self._last_seen.load()
        self._has_failed = True
        swept: list[Sighting] = []
        if not (is_current and observer.is_complete):
            observer.is_complete = True
            known = {uid: each.state for uid, each in self._last_seen.known.items()}
            try:
                swept = await observer.sweep(known, (await self._requests.read()).values())
            except BaseException:
                observer.is_complete = False
                raise
        batch, observer.pending = observer.pending, []
        try:
            waiting = await self._record([*swept, *batch])
        except BaseException:
            observer.pending[:0] = batch
            observer.is_complete &= not swept
            raise
        observer.pending[:0] = [seen for seen in waiting if clock.now() - seen.at < NOTE_SECONDS]
        self._has_failed = False

    async def _record(self, sightings: Sequence[Sighting]) -> list[Sighting]:
        """The notes are read after the sightings were taken, so every note that led to one is among them."""
        now, evidence = clock.now(), Evidence(await self._requests.read(), self._forest)
        timeline = Timeline(self._last_seen.known, self._last_seen.began, evidence)
        async for _ in paced(timeline.steps(sightings)):
            pass
        await self._store(timeline.changes)
        await self._last_seen.save(timeline.updates, timeline.gone)
        # An old note may still be needed while a watch is behind, or the controller is catching up after an outage.
        is_behind = self._observer.pending or not all(cache.current for cache in self._observer.caches)
        horizon = 0 if is_behind or time.monotonic() - self._started < NOTE_SECONDS else now - NOTE_SECONDS
        await self._requests.remove(spent := evidence.spent(horizon))
        if any(note.at >= horizon for key, note in evidence.notes.items() if key not in spent):
            self.queue.add_after(_KEY, NOTE_SECONDS + 1)
        if timeline.gone and time.monotonic() - self._forgot_at > _FORGET_SECONDS:
            self._forgot_at = time.monotonic()
            for tree in await self._trees.forget_ended({mark(each.uid) for each in self._forest.namespaces.values()}):
                self._publisher.check(tree)
        return timeline.waiting

    async def _store(self, changes: Sequence[Change]) -> None:
        records, arrivals = defaultdict(list), defaultdict(list)
        for change in changes:
            arrivals[change.records[0].tree].append(change)
            for record in change.records:
                records[record.tree].append(record)
        for tree, added in records.items():
            try:
                displaced = await self._trees.add(tree, added, self._unannounced)
            except KubeError:
                self._publisher.check(tree)  # It may have landed, and displaced some.
                raise
            self._publisher.update(tree, added, displaced)
            async for entry, (record, *_) in paced(arrivals[tree]):
                if entry.id in self._unannounced:
                    self._unannounced.remove(entry.id)
                    (_NAMED if entry.user or entry.candidates else _UNNAMED).inc()
                    log.info("%s", _sentence(entry), extra={"fields": {"history": entry.document()}})
                    self._events_due.setdefault(tree, deque(maxlen=_EVENT_BACKLOG)).append(record)
                    self._event_queue.add(tree)

    async def _send_events(self, tree: str) -> None:
        """Send one, so that trees take turns. Like every Event, it is best effort."""
        if not (due := self._events_due.get(tree)):
            self._events_due.pop(tree, None)
            return
        self._event_queue.add(tree)
        namespace, (entry,) = published([due.popleft()], self._forest).popitem()
        subject = Subject(_KINDS[entry.kind], namespace, entry.name, entry.uid)
        event = new_event(f"history.{entry.id}", subject, entry.action, _sentence(entry), EVENT_SOURCE, "Normal")
        try:
            await self._client.create(EVENTS, event)
        except KubeError as error:
            log.debug("dropped a %s event: %s", entry.action, error)


def _sentence(entry: Entry) -> str:
    """More people may read Events than policies, so a policy's values are left out."""
    place = f" in {quote(entry.namespace)}" if entry.namespace and entry.kind != NAMESPACES.kind else ""
    users = entry.candidates or [entry.user or UNKNOWN]
    who = " or ".join("an unknown user" if each == UNKNOWN else quote(each) for each in users)
    what = entry.change if entry.kind == NAMESPACES.kind else ""
    details = "; ".join(filter(None, (what, entry.cause)))
    return f"{entry.kind} {quote(entry.name)}{place}: {entry.action}, by {who}" + (f" ({details})" if details else "")
