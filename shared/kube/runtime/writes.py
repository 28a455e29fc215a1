"""Backs off from writes that do not last: those that another webhook alters or refuses, or that someone undoes."""

import logging
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

from shared.api.names import quote
from shared.api.resource import NAMESPACES, Json, Resource
from shared.kube.client import Client, path_of
from shared.kube.differences import differences, fingerprint
from shared.kube.errors import ApiError
from shared.kube.refusals import SHARED_QUOTA, Cause, Refusal, lasting_refusal, resources_in
from shared.kube.runtime.events import Subject
from shared.kube.runtime.informer import Informer, ignore
from shared.kube.runtime.probes import Waiter, WaitingLine
from shared.kube.runtime.queue import Postponed, come_back
from shared.kube.runtime.signals import Signal

log = logging.getLogger(__name__)

_FREE_REPEATS = 5
_LONGEST_PAUSE_SECONDS = 15.0
_LONGEST_URGENT_PAUSE_SECONDS = 2.0
_CALM_SECONDS = 30.0  # A write that has lasted this long was no part of a fight.
_REMINDER_SECONDS = 600.0
_REMEMBERED = 8192
_NAMED_FIELDS = 5

V = TypeVar("V")


class Overridden(Postponed):
    """What is stored is not what was written, and writing it again now would only feed a loop."""

    def __init__(self, subject: Subject, message: str) -> None:
        super().__init__(message)
        self.subject = subject


class Write(NamedTuple):
    """A change to either `wanted` or `found` ends the wait for another webhook, and one to `wanted` ends any wait."""

    subject: Subject
    wanted: Hashable  # Stands for the desired state.
    found: object = None  # Stands for what is stored now, such as its version. None if nothing is.
    part: Hashable = ""  # Tells apart the writers of one object.
    protects: bool = False  # It restores a limit that a tenant could lift, so undoing it buys only a moment.
    urgent: bool = False  # It takes access away, or admission needs it. The same holds, and a refusal is just retried.


class _Done(NamedTuple):
    """Thousands are kept, so each holds only hashes. A collision could at worst delay a write."""

    wanted: int
    repeats: int
    at: float
    altered: tuple[str, ...]


@dataclass(slots=True)
class _Parked:
    write: Write
    refusal: Refusal
    message: str
    altered: tuple[str, ...] = ()
    tree: str = ""


class Attempt:
    """If `probing`, send the write as a dry run first and pass the outcome to `probed`. Then call `stored`."""

    def __init__(self, parked: _Parked | None, stored: Callable[[list[str], object], None]) -> None:
        # A dry run charges no quota, so it would tell nothing about a hierarchical one.
        self.probing = parked is not None and parked.refusal.cause.reason != SHARED_QUOTA
        self.stored = stored  # Takes the fields that came back changed, and the new value for `Write.found`.
        self._parked = parked

    def probed(self, altered: list[str]) -> None:
        if self._parked and altered and tuple(altered) == self._parked.altered:
            raise Overridden(self._parked.write.subject, self._parked.message)


def version_of(item: Json) -> object:
    return item["metadata"]["resourceVersion"]


def pause_after(repeats: int, *, briefly: bool) -> float:
    """Say how long to wait before making the same write once more."""
    longest = _LONGEST_URGENT_PAUSE_SECONDS if briefly else _LONGEST_PAUSE_SECONDS
    return 0 if repeats < _FREE_REPEATS else min(longest, 2.0 ** min(repeats - _FREE_REPEATS, 8) / 2)


class Writes:
    """A write that must wait raises `Postponed`, and the caller's key is queued again when it may go on.

    A changed field counts only if the caller then asks for the same write again, so defaults and additions are no harm.
    """

    def __init__(
        self,
        client: Client,
        report: Callable[[Subject, str], None] = ignore,
        uid_of: Callable[[str], str] = lambda _: "",
        lineage_of: Callable[[str], Sequence[str]] = lambda name: [name],
    ) -> None:
        """`lineage_of` gives a namespace and its ancestors. Trees wait apart, so that none can hold up another."""
        self.is_watched: dict[str, Callable[[Cause], bool]] = {}  # By reason: whether somebody calls `nudge`.
        self.began_waiting = Signal[Cause]()
        self._client = client
        self._report = report
        self._uid_of = uid_of
        self._lineage_of = lineage_of
        self._done: OrderedDict[int, _Done] = OrderedDict()  # By the hash of the key.
        self._left: OrderedDict[Hashable, object] = OrderedDict()  # What the last altered write left of an object.
        self._said: OrderedDict[Subject, tuple[str, float]] = OrderedDict()
        self._parked: dict[Hashable, _Parked] = {}
        self._lines: dict[tuple[Cause, str], WaitingLine] = {}
        self._full: dict[str, dict[tuple[Cause, str], _Parked]] = {}  # By a quota's namespace, then by it and a kind.

    @property
    def causes(self) -> list[Cause]:
        return [cause for cause, _ in self._lines]

    def nudge(self, cause: Cause, resources: Collection[str] | None = None) -> None:
        """Say that a quota has more room: for these resources, or perhaps for any."""
        line = self._lines.get((cause, ""))
        if line and (resources is None or any(resources_in(each).intersection(resources) for each in line.demands)):
            self._forget_fullness(cause)
            line.nudge()

    def forget(self, subject: Subject, part: Hashable = "") -> None:
        """Say that there is a good reason for writing an object again, such as having deleted it."""
        self._done.pop(hash(self._key(Write(subject, None, part=part))), None)

    async def patch(
        self,
        cache: Informer[Any],
        namespace: str,
        name: str,
        patch: Json,
        *,
        part: str = "",
        subresource: str = "",
        urgent: bool = False,
    ) -> Json:
        """Send a merge patch for an object in `cache`. The patch itself stands for what is wanted."""
        stored = cache.get(namespace, name)
        subject = Subject(cache.resource, namespace, name, stored.uid if stored else "")
        wanted, found = (subject.uid, fingerprint(patch)), stored and stored.version
        write = Write(subject, wanted, found, (part, subresource), urgent=urgent)
        call = partial(merge, self._client, cache, (namespace, name), patch, subresource=subresource)
        return await self.send(write, call, partial(differences, patch))

    async def create(self, cache: Informer[Any], body: Json, *, part: str = "") -> Json:
        place = body["metadata"].get("namespace", ""), body["metadata"]["name"]
        write = Write(Subject(cache.resource, *place), fingerprint(body), None, (part, ""))
        with self.attempt(write) as attempt:
            if attempt.probing:  # If this passes, the object is missing, and an altered one is better than none.
                await create(self._client, cache, body, dry_run=True)
            written = await create(self._client, cache, body, dry_run=False)
            attempt.stored(differences(body, written), cache.get(*place) and version_of(written))
        return written

    async def put(self, resource: Resource, body: Json, wanted: Json, *, urgent: bool = False) -> Json:
        """Create an object, or replace it if `body` has a version. `wanted` is the part of it that is ours."""
        metadata = body["metadata"]
        subject = Subject(resource, metadata.get("namespace", ""), metadata["name"], metadata.get("uid", ""))
        write = Write(subject, fingerprint(wanted), metadata.get("resourceVersion"), urgent=urgent)
        call = self._client.replace if write.found else self._client.create
        return await self.send(write, lambda dry: call(resource, body, dry_run=dry), partial(differences, wanted))

    async def send(
        self,
        write: Write,
        call: Callable[[bool], Awaitable[Json]],
        altered_in: Callable[[Json], list[str]],
    ) -> Json:
        """`call` is told whether to make a dry run. `altered_in` names what is wrong with its result."""
        with self.attempt(write) as attempt:
            if attempt.probing:
                attempt.probed(altered_in(await call(True)))
            written = await call(False)
            attempt.stored(altered_in(written), version_of(written))
        return written

    @contextmanager
    def attempt(self, write: Write) -> Iterator[Attempt]:
        """For a write that takes several calls."""
        key = self._key(write)
        if postponed := self._check(key, write):
            raise postponed
        line = self._line(parked) if (parked := self._parked.get(key)) else None
        try:
            with line.probe(key, _waiter(parked)) if parked and line else nullcontext():
                yield Attempt(parked, partial(self._stored, key, write))
        except Exception as error:
            if parked and line:
                line.failed(parked.refusal.demand if _refusal(error, write) == parked.refusal else "")
            if not write.urgent and (refusal := _refusal(error, write)):
                self._park(key, refused := _Parked(write, refusal, str(error)))
                if refusal.bars_all(kind := write.subject.resource):
                    self._full.setdefault(refusal.cause.namespace, {})[refusal.cause, kind.name] = refused
            raise
        if parked and line and self._parked.get(key) is parked:
            self._forget_fullness(parked.refusal.cause)
            line.passed(key)
            self._release(key)

    def check(self, write: Write) -> Postponed | None:
        """Say why a write must wait, if it must, for a caller that would spare itself the preparations."""
        return self._check(self._key(write), write)

    def _check(self, key: Hashable, write: Write) -> Postponed | None:
        done = self._done_before(key, write)
        if key in self._parked:
            self._review(key, write)
        elif done and done.altered and self._is_as_left(write):
            message = describe_alteration(write.subject, done.altered)
            refusal = Refusal(Cause("Altered", write.subject.resource.name))
            self._park(key, _Parked(write, refusal, message, done.altered))
            self.say(write.subject, message)
        elif self._full and write.found is None and not write.urgent and (earlier := self._barred_like(write.subject)):
            self._park(key, _Parked(write, earlier.refusal, earlier.message.rpartition(" is forbidden: ")[2]))
        if parked := self._parked.get(key):
            if (line := self._line(parked)).is_turn_of(key):
                return None
            line.join(key, _waiter(parked))
            return Overridden(write.subject, parked.message) if parked.altered else Postponed(parked.message)
        briefly = write.protects or write.urgent
        if done and (wait := done.at + pause_after(done.repeats, briefly=briefly) - time.monotonic()) > 0:
            come_back.get()(wait)
            self.say(
                write.subject, message := f"something keeps undoing what Hedgerow writes to {_named(write.subject)}"
            )
            return Overridden(write.subject, message)
        return None

    def _done_before(self, key: Hashable, write: Write) -> _Done | None:
        done = self._done.get(hash(key))
        return done if done and done.wanted == hash(write.wanted) else None

    def _barred_like(self, subject: Subject) -> _Parked | None:
        """Find a refusal that this object would get too. Each real one occupies one of the API server's few workers."""
        for level in self._lineage_of(subject.namespace):
            for (cause, kind), refused in self._full.get(level, {}).items():
                if kind == subject.resource.name and (cause.reason == SHARED_QUOTA or level == subject.namespace):
                    return refused
        return None

    def _forget_fullness(self, cause: Cause) -> None:
        if others := {key: each for key, each in self._full.pop(cause.namespace, {}).items() if key[0] != cause}:
            self._full[cause.namespace] = others

    def _review(self, key: Hashable, write: Write) -> None:
        """End a wait whose grounds have changed."""
        parked = self._parked[key]
        same_object = self._is_as_left(write) if parked.altered else write.found == parked.write.found
        if same_object and write.wanted == parked.write.wanted:
            return
        if parked.refusal.cause.is_quota and same_object and write.found is None:
            parked.write = write  # Other content seldom makes a new object fit.
            self._line(parked).nudge()
        else:
            self._release(key)

    def _stored(self, key: Hashable, write: Write, altered: list[str], state: object) -> None:
        now, last = time.monotonic(), self._done_before(key, write)
        repeats = last.repeats if last and now - last.at < _CALM_SECONDS else 0
        _remember(self._done, hash(key), _Done(hash(write.wanted), repeats + 1, now, tuple(altered)))
        if altered:
            _remember(self._left, write.subject[:3], state)
            come_back.get()(0)  # If nothing was changed at all, no watch will bring it up again.

    def _is_as_left(self, write: Write) -> bool:
        return self._left.get(write.subject[:3], self) == write.found

    def say(self, subject: Subject, message: str) -> None:
        """Report that a write has not lasted, in the log and on the object."""
        said, when = self._said.get(subject, ("", 0.0))
        if said != message or time.monotonic() - when > _REMINDER_SECONDS:
            _remember(self._said, subject, (message, time.monotonic()))
            log.warning("%s%s", f"in namespace {subject.namespace}: " if subject.namespace else "", message)
            self._report(subject, message)

    def _key(self, write: Write) -> Hashable:
        """A namespace that takes another's name starts with a clean record."""
        resource, namespace, name, _ = write.subject
        return resource.name, namespace, name, write.part, self._uid_of(namespace)

    def _park(self, key: Hashable, parked: _Parked) -> None:
        cause = parked.refusal.cause
        parked.tree = "" if cause.is_quota else self._lineage_of(namespace_of(parked.write.subject))[-1]
        if (old := self._parked.get(key)) and (old.refusal.cause, old.tree) != (cause, parked.tree):
            self._release(key)
        self._parked[key] = parked
        if (cause, parked.tree) not in self._lines:
            is_watched = self.is_watched.get(cause.reason, lambda _: False)
            self._lines[cause, parked.tree] = WaitingLine(self._release, partial(is_watched, cause))
            self.began_waiting.emit(cause)
        self._line(parked).join(key, _waiter(parked))

    def _release(self, key: Hashable) -> None:
        if parked := self._parked.pop(key, None):
            (line := self._line(parked)).leave(key)
            if not line:
                self._lines.pop((parked.refusal.cause, parked.tree)).close()
                self._forget_fullness(parked.refusal.cause)

    def _line(self, parked: _Parked) -> WaitingLine:
        return self._lines[parked.refusal.cause, parked.tree]


async def create(client: Client, cache: Informer[Any], body: Json, dry_run: bool) -> Json:
    if dry_run:
        return await client.create(cache.resource, cache.resource.type_meta | body, dry_run=True)
    return await cache.create(client, body)


async def merge(
    client: Client, cache: Informer[Any], place: tuple[str, str], patch: Json, dry_run: bool, subresource: str = ""
) -> Json:
    """Send a merge patch to this namespace and name, and cache the result unless it is a dry run."""
    if not (dry_run or subresource):
        return await cache.patch(client, *place, patch)
    path, params = path_of(cache.resource, *place, subresource), {"dryRun": "All"} if dry_run else None
    call = client.request("PATCH", path, params=params, body=patch, content_type="application/merge-patch+json")
    return await (call if dry_run else cache.write(*place, call))


def describe_alteration(subject: Subject, fields: Sequence[str]) -> str:
    listed = ", ".join(fields[:_NAMED_FIELDS]) + (" and more" if fields[_NAMED_FIELDS:] else "")
    return f"another admission webhook or policy changes {listed} when Hedgerow writes {_named(subject)}"


def namespace_of(subject: Subject) -> str:
    return subject.name if subject.resource.name == NAMESPACES.name else subject.namespace


def _refusal(error: Exception, write: Write) -> Refusal | None:
    return lasting_refusal(error, write.subject.namespace) if isinstance(error, ApiError) else None


def _waiter(parked: _Parked) -> Waiter:
    return Waiter(partial(come_back.get(), 0), parked.refusal.demand)


def _named(subject: Subject) -> str:
    return f"{subject.resource.kind} {quote(subject.name)}"


def _remember(table: OrderedDict[Any, V], key: Hashable, value: V) -> None:
    table[key] = value
    table.move_to_end(key)
    if len(table) > _REMEMBERED:
        table.popitem(last=False)
