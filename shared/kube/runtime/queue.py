"""A work queue that is fair between groups of keys, and owns every retry."""

import asyncio
import logging
import re
import time
from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable, Hashable
from contextlib import nullcontext
from contextvars import ContextVar
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from shared.kube import health
from shared.kube.errors import ApiError, KubeError

log = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)

_REVIEW_SECONDS = 30  # A postponed write may have cut other work of its key short.
# So many go on to another key in one turn of the event loop. After a restart every key is checked, which needs no I/O,
# and each call of an urgent key or of admission would otherwise wait behind all the workers several times.
_WORKERS_PER_TURN = 2


class Stale(Exception):  # noqa: N818
    """The cache is behind the cluster, so the work must wait for it. This is routine, and is not logged."""


class Postponed(KubeError):  # noqa: N818
    """A write has to wait. Whoever raises this has reported it, and uses `come_back` to end the wait."""


# Gives the work that is under way another turn, after so many seconds.
come_back: ContextVar[Callable[[float], object]] = ContextVar("come_back", default=lambda _: None)


def backoff(failures: int) -> float:
    """Say how long to wait after so many failures in a row: from a quarter of a second up to ten."""
    return min(10.0, 0.25 * 2.0 ** min(failures - 1, 6))


class QueueState(NamedTuple):
    waiting: int
    running: int
    retrying: int
    age: float


class _Lane(Generic[K]):
    """Waiting keys, taken round-robin by group."""

    def __init__(self) -> None:
        self._groups: OrderedDict[str, deque[K]] = OrderedDict()
        self._count = asyncio.Semaphore(0)

    def put(self, key: K, group: str) -> None:
        self._groups.setdefault(group, deque()).append(key)
        self._count.release()

    async def take(self) -> K:
        await self._count.acquire()
        group, keys = self._groups.popitem(last=False)
        key = keys.popleft()
        if keys:
            self._groups[group] = keys
        return key


class WorkQueue(Generic[K]):
    """A key waits at most once, runs on one worker at a time, and runs again if it was added while running.

    Urgent keys have workers of their own, so neither sort of work can starve the other.
    """

    def __init__(
        self, name: str, work: Callable[[K], Awaitable[None]], group_of: Callable[[K], str] = lambda _: ""
    ) -> None:
        # The name leads up to a key in the log, as in "copies in".
        self.label = re.sub(r" (in|of|for|below)$", "", name).replace(" ", "_")
        self.pulse = health.Pulse()
        self._name = name
        self._work = work
        self._group_of = group_of
        self._lanes: dict[bool, _Lane[K]] = {False: _Lane(), True: _Lane()}
        self._turnstile = asyncio.Semaphore(_WORKERS_PER_TURN)
        self._waiting: dict[K, bool] = {}
        self._added_at: dict[K, float] = {}
        self._running: dict[K, float] = {}
        self._failures: dict[K, int] = {}
        self._timers: dict[K, tuple[float, asyncio.TimerHandle]] = {}

    def __len__(self) -> int:
        return len(self._waiting) + len(self._running)

    def __contains__(self, key: K) -> bool:
        """Say whether a key is waiting, running or due for a retry."""
        return key in self._waiting or key in self._running or key in self._failures

    def state(self) -> QueueState:
        now = time.monotonic()
        oldest = min([*self._added_at.values(), *self._running.values()], default=now)
        return QueueState(len(self._waiting), len(self._running), len(self._failures), now - oldest)

    def add(self, key: K, *, urgent: bool = False, group: str | None = None) -> None:
        if key in self._waiting and self._waiting[key] >= urgent:
            return
        self._waiting[key] = urgent
        self._added_at.setdefault(key, time.monotonic())
        if key not in self._running:
            self._lanes[urgent].put(key, self._group_of(key) if group is None else group)

    def add_after(self, key: K, seconds: float) -> None:
        """Add `key` later. Only its earliest such appointment is kept."""
        loop = asyncio.get_running_loop()
        due = loop.time() + seconds
        if booked := self._timers.get(key):
            if booked[0] <= due:
                return
            booked[1].cancel()
        self._timers[key] = due, loop.call_later(seconds, self._ring, key)

    async def run(self, workers: int, urgent_workers: int = 0) -> None:
        try:
            with health.enrolled(running_queues, self):
                async with asyncio.TaskGroup() as tasks:
                    for urgent in [False] * workers + [True] * urgent_workers:
                        tasks.create_task(self._serve(urgent))
        finally:
            for _, timer in self._timers.values():
                timer.cancel()

    def _ring(self, key: K) -> None:
        del self._timers[key]
        self.add(key)

    async def _serve(self, urgent: bool) -> None:
        health.pulse.set(self.pulse)
        while True:
            key = await self._lanes[urgent].take()
            # A key that was made urgent while it waited has left an entry behind in the other lane.
            if self._waiting.get(key) != urgent or key in self._running:
                continue
            del self._waiting[key]
            self._running[key] = self._added_at.pop(key)
            await self._attempt(key)
            del self._running[key]
            self.pulse.beats += 1
            if key in self._waiting:
                self._lanes[self._waiting[key]].put(key, self._group_of(key))
            # Work that needed no I/O never yielded, and admission shares this event loop.
            async with nullcontext() if urgent else self._turnstile:
                await asyncio.sleep(0)

    def _come_back(self, key: K, seconds: float) -> None:
        if seconds:
            self.add_after(key, seconds)
        else:
            self.add(key)

    async def _attempt(self, key: K) -> None:
        come_back.set(partial(self._come_back, key))
        try:
            await self._work(key)
        except Postponed:
            self._failures.setdefault(key, 0)
            self.add_after(key, _REVIEW_SECONDS)
        except Exception as error:
            failures = self._failures[key] = self._failures.get(key, 0) + 1
            if isinstance(error, Stale) or (isinstance(error, ApiError) and error.stale):
                log.debug("%s %s waits for fresher state: %s", self._name, key, error)
            elif isinstance(error, KubeError):
                log.warning("%s %s will be retried: %s", self._name, key, error)
            else:
                log.exception("%s %s failed unexpectedly, and will be retried", self._name, key)
            self.add_after(key, backoff(failures))
        else:
            self._failures.pop(key, None)


running_queues: set[WorkQueue[Any]] = set()
