"""Warning Events: best effort, folded, and never in the way of other work."""

import asyncio
import hashlib
import logging
import time
from collections import OrderedDict
from typing import NamedTuple

from shared.api.resource import EVENTS, Json, Resource
from shared.kube.client import Client
from shared.kube.clock import clock
from shared.kube.errors import KubeError

log = logging.getLogger(__name__)

_MESSAGE_LIMIT = 1024
_BACKLOG = 4096
_REMEMBERED = 16384
_QUIET_SECONDS = 300


def timestamp() -> str:
    return clock.moment().strftime("%Y-%m-%dT%H:%M:%SZ")


def _shorten(message: str) -> str:
    """Cut out the middle: the API server quotes an invalid value in full, and only then says what is wrong with it."""
    half = (_MESSAGE_LIMIT - 5) // 2
    return message if len(message) <= _MESSAGE_LIMIT else f"{message[:half]} ... {message[-half:]}"


class Subject(NamedTuple):
    resource: Resource
    namespace: str  # Where the Event goes. For a Namespace, its own name, so that its tenants can read it.
    name: str
    uid: str = ""


class _Notice(NamedTuple):
    subject: Subject
    reason: str
    message: str
    standing: bool


class Recorder:
    """Keeps one Event per object, reason and topic, so that a failure which repeats cannot fill a namespace."""

    def __init__(self, client: Client, component: str) -> None:
        self._client = client
        self._component = component
        self._waiting: OrderedDict[str, _Notice] = OrderedDict()
        self._sent: OrderedDict[str, tuple[int, float]] = OrderedDict()
        self._count = asyncio.Semaphore(0)

    def warn(self, subject: Subject, reason: str, message: str, *, topic: str = "", standing: bool = False) -> None:
        """Record an Event. A `standing` one states a lasting fact, which a restart need not state again."""
        identity = "\0".join((subject.resource.name, *subject[1:], reason, topic))
        name = "hnc." + hashlib.blake2b(identity.encode(), digest_size=12).hexdigest()
        message = _shorten(message)
        said, when = self._sent.get(name, (0, 0.0))
        if said == hash(message) and time.monotonic() - when < _QUIET_SECONDS:
            return
        if name not in self._waiting:
            if len(self._waiting) >= _BACKLOG:
                return
            self._count.release()
        self._waiting[name] = _Notice(subject, reason, message, standing)
        self._sent[name] = hash(message), time.monotonic()
        self._sent.move_to_end(name)
        if len(self._sent) > _REMEMBERED:
            self._sent.popitem(last=False)

    async def run(self) -> None:
        while True:
            await self._count.acquire()
            name, notice = self._waiting.popitem(last=False)
            try:
                await self._send(name, notice)
            except KubeError as error:
                self._sent.pop(name, None)
                log.debug("dropped a %s event: %s", notice.reason, error)

    async def _send(self, name: str, notice: _Notice) -> None:
        subject, now = notice.subject, timestamp()
        stored = await self._client.find(EVENTS, name, subject.namespace)
        if stored:
            if not (notice.standing and stored.get("message") == notice.message):
                repeat = {"message": notice.message, "count": stored.get("count", 1) + 1, "lastTimestamp": now}
                await self._client.patch(EVENTS, name, subject.namespace, repeat)
            return
        event = new_event(name, subject, notice.reason, notice.message, self._component, "Warning")
        await self._client.create(EVENTS, event)


def new_event(name: str, subject: Subject, reason: str, message: str, component: str, kind: str) -> Json:
    now = timestamp()
    return {
        "metadata": {"name": name, "namespace": subject.namespace},
        "involvedObject": {
            **subject.resource.type_meta,
            "namespace": subject.namespace,
            "name": subject.name,
            "uid": subject.uid,
        },
        "type": kind,
        "reason": reason,
        "message": _shorten(message),
        "source": {"component": component},
        "count": 1,
        "firstTimestamp": now,
        "lastTimestamp": now,
    }
