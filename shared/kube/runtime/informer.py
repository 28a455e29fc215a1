"""A cache of one kind, kept current by listing and then watching."""

import asyncio
import logging
import random
import sys
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

from shared.api.markers import marks_on
from shared.api.resource import SECRETS, Json, Resource
from shared.kube import health
from shared.kube.client import Client, Query
from shared.kube.errors import ApiError, KubeError
from shared.kube.runtime.continuity import Continuity, went_back
from shared.kube.runtime.pacing import paced
from shared.kube.runtime.signals import Signal
from shared.logs import withheld

log = logging.getLogger(__name__)

_LONGEST_PAUSE = 2.0
_ECHO_PATIENCE = 30.0
_RENEWAL_SECONDS = 1.0
_CATCH_UP_SECONDS = 0.025
_RELIST_SECONDS = 30.0  # Between lists, while those succeed and no watch opens.
_SILENCE_SECONDS = 15.0  # A healthy stream ends with a bookmark, and a dead connection is noticed no sooner.


class Versioned(Protocol):
    @property
    def uid(self) -> str: ...
    @property
    def version(self) -> str: ...


T = TypeVar("T", bound=Versioned)


class Stamp(NamedTuple):
    """The record of an object of which only the existence and the version matter."""

    uid: str
    version: str

    @classmethod
    def read(cls, item: Json) -> Self:
        return cls(*_identity(item))


def ignore(*_: object) -> None:
    """The callback for news that nobody acts on."""


class _Echo(NamedTuple):
    """A write of ours that is in the cache already, and that the watch has yet to report."""

    uid: str
    version: str
    since: float


class _Listed(NamedTuple):
    version: str
    at: float


class Informer(Generic[T]):
    """Keeps what `reduce` makes of each object, by namespace and name, and reports each change.

    `reduce` may return None to leave an object out. `on_change` and `on_state` must not block.
    With `optional`, a kind that the server does not serve counts as an empty list rather than a failure.
    """

    def __init__(
        self,
        client: Client,
        resource: Resource,
        query: Query,
        reduce: Callable[[Json], T | None],
        on_change: Callable[[str, str, T | None, T | None], None],
        *,
        on_state: Callable[[], None] = ignore,
        optional: bool = False,
    ) -> None:
        self.resource = resource
        self.items: dict[str, dict[str, T]] = {}
        self.received = Signal[str, str, Json | None]()  # A namespace, a name, and the whole object unless it is gone.
        self.synced = asyncio.Event()
        self.current = False  # Whether `items` is following the cluster at this moment.
        self.served = True
        self.failure = ""
        self._client = client
        self._query = query
        self._reduce = reduce
        self._on_change = on_change
        self._on_state = on_state
        self._optional = optional
        self._version = ""
        self._continuity = Continuity()
        self._unverified = False  # Whether the API server has yet to show that it has reached `_version`.
        self._same_history = True  # After a restore, a UID and a version may stand for other content than before.
        self._lists = 0
        self._unwatched: _Listed | None = None  # The last list, until a watch has opened.
        self._swapping = False
        self._heard_at = self._current_at = time.monotonic()
        self._echoes: dict[tuple[str, str], _Echo] = {}
        self._seen_during_write: dict[tuple[str, str], set[str]] = {}
        self._expected: dict[str, asyncio.Event] = {}

    @property
    def silent_for(self) -> float:
        return time.monotonic() - self._heard_at

    @property
    def behind_for(self) -> float:
        return 0 if self.current else time.monotonic() - self._current_at

    @property
    def is_following(self) -> bool:
        """Say whether a stream is open, or the watch is only between two, as it is every minute or two."""
        return self.served and not self.failure and self.behind_for < _RENEWAL_SECONDS

    async def await_renewal(self) -> None:
        """Wait a moment if the watch is only between two streams."""
        while not self.current and not self.failure and self.behind_for < _RENEWAL_SECONDS:  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    async def reaches(self, version: str) -> bool:
        """Say whether the watch has come as far as a version. One that is busy gets a moment to do so."""
        until = time.monotonic() + (_CATCH_UP_SECONDS if self.silent_for < _RENEWAL_SECONDS else 0)
        while went_back(version, self._version) and time.monotonic() < until:  # noqa: ASYNC110
            await asyncio.sleep(0.005)
        comparable = version.isdecimal() and self._version.isdecimal()
        return self.current and comparable and not went_back(version, self._version)

    @contextmanager
    def expecting(self, mark: str) -> Iterator[asyncio.Event]:
        """Give an event that is set once the watch reports an object with this mark, and so all earlier writes."""
        try:
            yield self._expected.setdefault(mark, asyncio.Event())
        finally:
            del self._expected[mark]

    def get(self, namespace: str, name: str) -> T | None:
        names = self.items.get(namespace)
        return names.get(name) if names else None

    def within(self, namespace: str) -> Mapping[str, T]:
        return self.items.get(namespace, {})

    def values(self) -> list[T]:
        return [record for names in self.items.values() for record in names.values()]

    async def patch(self, writer: Client, namespace: str, name: str, patch: Json) -> Json:
        return await self.write(namespace, name, writer.patch(self.resource, name, namespace, patch))

    async def create(self, writer: Client, body: Json) -> Json:
        return await self.write(*_key(body), writer.create(self.resource, self.resource.type_meta | body))

    async def write(self, namespace: str, name: str, call: Awaitable[Json]) -> Json:
        """Await a write and cache its result at once, so that the next decision does not repeat it.

        Versions cannot be ordered, but a watch is: until it reports this very version, all it says is older.
        """
        key = (namespace, name)
        if key in self._seen_during_write:
            return await call
        before, lists = self.get(namespace, name), self._lists
        seen = self._seen_during_write[key] = {before.version} if before else set()
        try:
            written = await call
        finally:
            del self._seen_during_write[key]
        metadata = written["metadata"]
        gone = "deletionTimestamp" in metadata and not metadata.get("finalizers")
        overlaps_a_list = self._swapping or lists != self._lists  # Nobody can tell which of the two is newer.
        if gone or overlaps_a_list or metadata["resourceVersion"] in seen:
            return written
        if record := self._read(written):
            self._echoes[key] = _Echo(record.uid, record.version, time.monotonic())
            self._store(namespace, name, record)
        return written

    async def run(self) -> None:
        self._heard_at = self._current_at = time.monotonic()
        with health.enrolled(running_informers, self), self._continuity.timing_pauses():
            await self._follow()

    def disconnect(self) -> None:
        """Report nothing from now on. `items` stays, since work under way would take an empty cache for deletions.

        An owner and its callbacks form a cycle, and the collector does not look for those among long-lived objects.
        """
        self._on_change = self._on_state = ignore

    async def _follow(self) -> None:
        pause = 0.0
        while True:
            started, told = time.monotonic(), 0.0
            try:
                await self._check_history()
                lapsed = not self._same_history
                if not self._version:
                    await self._check_watchable()
                    await self._list()
                await self._watch(after_lapse=lapsed)
            except KubeError as error:
                told = error.retry_after if isinstance(error, ApiError) else 0
                await self._fail(error, started)
            quick = time.monotonic() - started < 1
            pause = min(_LONGEST_PAUSE, pause * 2 + 0.02) if quick or self.failure else 0
            await asyncio.sleep(max(pause * random.uniform(0.5, 1), told * random.uniform(1, 1.25)))

    async def _check_history(self) -> None:
        """Give up the version if etcd has been restored, or may have been."""
        lapsed = self._continuity.take_lapse()
        if self._version and self._unverified and not lapsed:
            latest = await self._client.latest_version(self.resource, self._query)
            if lapsed := went_back(self._version, latest):
                log.warning("listing %s again, since etcd has gone back to version %s", self.resource.name, latest)
        self._unverified = False
        if lapsed:
            self._forget_history()

    async def _check_watchable(self) -> None:
        """Raise while watches go on failing, since another list so soon would be of no more use than the last."""
        if (last := self._unwatched) and time.monotonic() - last.at < _RELIST_SECONDS:
            async with self._client.watch(self.resource, self._query, last.version, 1):
                self._unwatched = None

    def _forget_history(self) -> None:
        self._version, self._same_history = "", False

    async def _list(self) -> None:
        # Built aside until it is whole, since a half-finished list would read as deletions.
        listed: dict[str, dict[str, T]] = {}
        version = ""
        async for page in self._client.pages(self.resource, self._query):
            self._continuity.note_answered()
            version = version or page["metadata"]["resourceVersion"]  # Later pages are newer if the list has expired.
            self._read_page(page.pop("items"), listed)
        self._version, self._same_history, self.served = version, True, True
        self._unwatched = _Listed(version, time.monotonic())
        await self._swap(listed)

    def _read_page(self, items: list[Json], listed: dict[str, dict[str, T]]) -> None:
        for item in items:
            namespace, name = _key(item)
            known = self.get(namespace, name)
            unchanged = self._same_history and known and (known.uid, known.version) == _identity(item)
            if record := known if unchanged else self._read(item):
                listed.setdefault(namespace, {})[name] = known if known and known == record else record

    async def _swap(self, listed: dict[str, dict[str, T]]) -> None:
        self._swapping = True
        self._echoes.clear()
        gone = [key async for key in paced(_keys(self.items)) if key[1] not in listed.get(key[0], ())]
        async for namespace, name in paced(gone):
            self.received.emit(namespace, name, None)
            self._store(namespace, name, None)
        async for namespace, name in paced(_keys(listed)):
            self._store(namespace, name, listed[namespace][name])
        self._swapping = False
        self._lists += 1
        self.synced.set()

    async def _watch(self, *, after_lapse: bool) -> None:
        async with self._client.watch(self.resource, self._query, self._version, random.randint(60, 120)) as events:
            lapsed, self._unwatched = self._continuity.take_lapse(), None
            self._continuity.note_answered()
            if lapsed and not after_lapse:  # Never twice in a row, or a process that is starved would only list.
                self._forget_history()
                return
            self._set_state(current=True)
            async for event in events:
                self._apply(event["type"], event.pop("object"))  # Or it would stay in memory until the next event.
        self._set_state(current=False)
        if any(time.monotonic() - echo.since > _ECHO_PATIENCE for echo in self._echoes.values()):
            self._version = ""

    def _apply(self, change: str, item: Json) -> None:
        uid, self._version = _identity(item)
        self._heard_at = time.monotonic()
        if change == "BOOKMARK":
            return
        key = _key(item)
        if self._expected and (marks := marks_on(item)):
            self._note_marks(marks)
        if (seen := self._seen_during_write.get(key)) is not None:
            seen.add(self._version)
        if echo := self._echoes.get(key):
            deleted = change == "DELETED" and uid == echo.uid
            if deleted or self._version == echo.version:
                del self._echoes[key]
            if not deleted:
                return
        if change == "DELETED":
            self.received.emit(*key, None)
        self._store(*key, None if change == "DELETED" else self._read(item))

    def _note_marks(self, marks: str) -> None:
        # An older write of ours that the watch has passed over would still be hiding that object's later events.
        if not any(went_back(self._version, echo.version) for echo in self._echoes.values()):
            for mark, seen in self._expected.items():
                if mark in marks:
                    seen.set()

    async def _fail(self, error: KubeError, started: float) -> None:
        code = error.code if isinstance(error, ApiError) else 0
        if code == 429:
            if self._continuity.take_lapse():
                self._forget_history()
            self._continuity.note_answered()
        elif code == 410:
            self._version, self._unwatched = "", None
        elif isinstance(error, ApiError) and not error.asks_to_wait:
            self._forget_history()
        else:
            self._continuity.note_unanswered(time.monotonic() if self.current else started)
        if code == 404 and self._optional:
            self.served = False
            await self._swap({})
            self._set_state(current=True)
            return
        routine = code == 410 or self.current
        if not routine and str(error) != self.failure:
            log.warning("cannot follow %s, and will keep trying: %s", self.resource.name, error)
        self._set_state(current=False, failure="" if routine else str(error))

    def _set_state(self, *, current: bool, failure: str = "") -> None:
        if current:
            self._heard_at = time.monotonic()
        elif self.current:
            self._current_at = time.monotonic()
            self._unverified = self.silent_for > _SILENCE_SECONDS
        self.current, self.failure = current, failure
        self._on_state()

    def _read(self, item: Json) -> T | None:
        try:
            self.received.emit(*_key(item), item)
            return self._reduce(item)
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            # One bad object must neither stop the watch nor read as a deletion.
            shown = withheld(error) if self.resource.name == SECRETS.name else error
            # A bad value can be stored. The schema rules out a bad shape, so anything else is a bug.
            trace = None if isinstance(error, ValueError) else shown
            name = "/".join(filter(None, _key(item)))
            log.error("cannot read %s %s: %s", self.resource.kind, name, shown, exc_info=trace)
            return self.get(*_key(item))

    def _store(self, namespace: str, name: str, record: T | None) -> None:
        old = self.get(namespace, name)
        if record is old:
            return
        if record is None:
            del self.items[namespace][name]
            if not self.items[namespace]:
                del self.items[namespace]
        else:
            self.items.setdefault(namespace, {})[name] = record
        self._on_change(namespace, name, old, record)


running_informers: set[Informer[Any]] = set()


def _key(item: Json) -> tuple[str, str]:
    metadata = item["metadata"]
    return sys.intern(metadata.get("namespace", "")), sys.intern(metadata["name"])


def _identity(item: Json) -> tuple[str, str]:
    return item["metadata"].get("uid", ""), item["metadata"]["resourceVersion"]


def _keys(items: dict[str, dict[str, T]]) -> Iterator[tuple[str, str]]:
    return ((namespace, name) for namespace, names in items.items() for name in names)
