"""The base of every reconciler, and what the reconcilers of one controller share."""

import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import AbstractContextManager, asynccontextmanager
from itertools import chain
from typing import Any, ClassVar, Generic, TypeVar

from controller.runtime.failures import Failure, is_transient
from controller.runtime.gates import Gates
from controller.runtime.overrides import Overrides
from shared.api import keys
from shared.api.resource import Json, Resource
from shared.feed import Feed
from shared.forest.conditions import WRITE_OVERRIDDEN
from shared.kube.client import Client
from shared.kube.errors import KubeError
from shared.kube.runtime.events import Recorder, Subject
from shared.kube.runtime.informer import Informer
from shared.kube.runtime.queue import K, Postponed, WorkQueue
from shared.kube.runtime.signals import Signal, Ts
from shared.kube.runtime.tasks import run_all
from shared.kube.runtime.watches import Watches, all_current
from shared.kube.runtime.writes import Overridden, Writes, namespace_of
from shared.live.forest import LiveForest
from shared.live.ledger import MoveLedger
from shared.settings import Settings

R = TypeVar("R", bound="Reconciler[Any]")
Q = TypeVar("Q", bound=Hashable)


class Context:
    def __init__(self, feed: Feed, client: Client, settings: Settings) -> None:
        self.feed = feed
        self.client = client
        self.settings = settings
        self.events = Recorder(client, keys.EVENT_COMPONENT)
        self.ledger = MoveLedger(client, settings.namespace)
        self.gates = Gates(feed)
        self.writes = Writes(client, self._report_override, self._uid_of, lambda name: feed.forest.lineage(name).names)
        self.overrides = Overrides()
        # By kind: what admission would have done before a user's write. Each takes the stored and the new object.
        self.preparations: dict[str, Callable[[Json | None, Json], Awaitable[None]]] = {}
        self.reconcilers: list[Reconciler[Any]] = []
        self.subscriptions: list[AbstractContextManager[None]] = []

    def get(self, kind: type[R]) -> R:
        """Give a reconciler that comes earlier in the list."""
        return next(each for each in self.reconcilers if isinstance(each, kind))

    def cache_of(self, resource: Resource) -> Informer[Any] | None:
        """Find the watch that the feed or an earlier reconciler always has on a kind."""
        caches = chain(self.feed.informers, *(each._watches.informers for each in self.reconcilers))
        return next((cache for cache in caches if cache.resource == resource), None)

    def live_forest(self) -> LiveForest:
        return LiveForest(self.client, self.feed.forest, self.ledger)

    def _uid_of(self, name: str) -> str:
        namespace = self.feed.forest.namespaces.get(name)
        return namespace.uid if namespace else ""

    def _report_override(self, subject: Subject, message: str) -> None:
        subject = subject._replace(namespace=namespace_of(subject) or self.settings.namespace)
        self.events.warn(subject, WRITE_OVERRIDDEN, message[0].upper() + message[1:])


class Reconciler(ABC, Generic[K]):
    """A subclass subscribes to signals in its constructor, adds keys to `queue`, and implements `reconcile`.

    A key that raises is retried with back-off.
    """

    name: ClassVar[str]  # Of its queue, in logs and metrics.
    workers = 2
    urgent_workers = 0  # For keys that a new subnamespace is waiting for.
    runs_before_load = False  # Otherwise it starts once the feed has listed everything.

    def __init__(self, context: Context) -> None:
        self.queue: WorkQueue[K] = WorkQueue(self.name, self.take_turn, self._group_of)
        self.failures: dict[K, Failure] = {}
        self._context = context
        self._feed = context.feed
        self._forest = context.feed.forest
        self._client = context.client
        self._events = context.events
        self._gates = context.gates
        self._writes = context.writes
        self._watches = Watches(context.feed.client, self._on_watch_state)  # Its own, which run while it does.
        self._needs: list[Watches] = [context.feed.structure]  # All are current when `reconcile` is called.
        self._side_queues: list[tuple[WorkQueue[Any], int]] = []

    @classmethod
    def is_enabled(cls, feed: Feed) -> bool:
        return True

    @abstractmethod
    async def reconcile(self, key: K) -> None: ...

    def check_all(self) -> None:
        """Queue whatever may have changed while no controller ran."""

    async def start(self) -> None:
        """Every reconciler starts before any of them runs."""
        self.check_all()

    async def run(self) -> None:
        side_queues = (queue.run(workers) for queue, workers in self._side_queues)
        await run_all(self._watches.run(), self.queue.run(self.workers, self.urgent_workers), *side_queues)

    async def take_turn(self, key: K) -> None:
        await all_current(self._needs)
        try:
            await self.reconcile(key)
        except Overridden as error:
            self._context.overrides.note((self.name, key), error)
            raise
        self._context.overrides.note((self.name, key), None)

    def _subscribe(self, signal: Signal[*Ts], handler: Callable[[*Ts], object]) -> None:
        self._context.subscriptions.append(signal.subscription(handler))

    def _side_queue(
        self, name: str, work: Callable[[Q], Awaitable[None]], workers: int, group_of: Callable[[Q], str] = lambda _: ""
    ) -> WorkQueue[Q]:
        """Add a queue for a second sort of work, which waits for no cache."""
        queue = WorkQueue(name, work, group_of)
        self._side_queues.append((queue, workers))
        return queue

    def _group_of(self, key: K) -> str:
        """Trees take turns. By default a key is a namespace, or starts with one."""
        return self._forest.root(key[0] if isinstance(key, tuple) else str(key))

    def _on_watch_state(self) -> None:
        """One of its own watches has caught up, fallen behind or failed."""

    @asynccontextmanager
    async def _attempt(
        self, key: K, prefix: str = "", report: Callable[[str], Awaitable[None]] | None = None
    ) -> AsyncIterator[None]:
        """Keep `failures` up to date with the outcome of some writes. Losing a race is no failure."""
        try:
            yield
        except KubeError as error:
            if not is_transient(error):
                message = f"{prefix}{error}"
                if isinstance(error, Postponed):  # It has a wait of its own, which a new desired state ends.
                    self.failures[key] = Failure(message)
                else:
                    self._fail(key, message)
                if report:
                    await report(message)
            raise
        self.failures.pop(key, None)

    def _fail(self, key: K, message: str) -> None:
        self.failures.setdefault(key, Failure()).repeat(message)

    def _backs_off(self, key: K) -> bool:
        """Postpone a key that has just failed. Reporting a failure can wake it, and it would then never pause."""
        wait = self.failures[key].due - time.monotonic() if key in self.failures else 0
        if wait > 0:
            self.queue.add_after(key, wait)
        return wait > 0
