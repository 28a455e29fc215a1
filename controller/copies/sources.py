"""Fetches the bodies of sources that have descendants, and tells those descendants when one has really changed."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field

from controller.copies.clashes import find_endangered
from controller.runtime.failures import Obstacle
from controller.runtime.reconciler import Context, Reconciler
from shared.api import keys
from shared.api.names import quote_all
from shared.api.resource import ROLE_BINDINGS
from shared.feed.tracked import Tracked
from shared.forest.copies.bodies import Body, BodyCache
from shared.forest.copies.content import Content, content_of
from shared.forest.copies.finalized import could_spread, has_copies, was_propagating
from shared.forest.copies.planner import ObjectKey
from shared.forest.copies.plans import Action, Step
from shared.forest.copies.sources import Source
from shared.forest.policy.tree_rules import CLUSTER
from shared.kube.runtime.budget import Budget
from shared.kube.runtime.events import Subject
from shared.kube.runtime.pacing import for_each, paced
from shared.kube.runtime.queue import Stale
from shared.kube.runtime.signals import Signal
from shared.kube.runtime.tasks import Locks

Key = tuple[Tracked, str, str]

_CACHED_BYTES = 24 << 20
_IN_FLIGHT_BYTES = 32 << 20
_SMALL_WRITE_BYTES = 256 << 10  # The number of workers is limit enough for these, and they never wait for large ones.
_READS_AT_ONCE = 8
# A write in flight takes about five times its size in memory.
LARGE_WRITES_AT_ONCE = 4
_LARGE_BYTES = 128 << 10
_NO_WAIT = nullcontext()


@dataclass(slots=True)
class _History:
    digests: list[bytes] = field(default_factory=list)  # The latest few, with the newest last.
    announced: bool = False


class SourceReconciler(Reconciler[Key]):
    name = "source"
    workers = 8

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.copy_outdated = Signal[str, ObjectKey, str]()  # Its namespace, its kind and name, and its tree's root.
        self._needs = []
        self._news = self._side_queue("news of", self._wake_descendants, 2, self._group_of)
        self._stopped = self._side_queue("stopped source", self._report, 2, self._group_of)
        self._histories: dict[Key, _History] = {}
        self._locks = Locks()
        self.bodies = BodyCache(_CACHED_BYTES)  # For all that copies a tenant's objects, so that one bound holds.
        self._in_flight = Budget(_IN_FLIGHT_BYTES)
        self._large_writes = asyncio.Semaphore(LARGE_WRITES_AT_ONCE)
        self._reads = asyncio.Semaphore(_READS_AT_ONCE)
        self._subscribe(self._feed.kinds.events.source_changed, self._on_source)
        self._subscribe(self._feed.kinds.events.kind_changed, self._on_kind)
        self._subscribe(self._feed.structure.namespace_changed, self._on_namespace)
        self._subscribe(self._feed.policies.policy_changed, self._on_policy)

    def check_all(self) -> None:
        for kind in self._feed.kinds.tracked.values():
            self._on_kind(kind)

    def _group_of(self, key: Key) -> str:
        return self._forest.root(key[1])

    def _on_kind(self, kind: Tracked) -> None:
        if self._feed.kinds.tracked.get(kind.resource.name) is kind:
            places = ((namespace, name) for namespace, sources in kind.sources.by_namespace.items() for name in sources)
            for_each(places, lambda place: self._check_stopped((kind, *place)))
        else:
            for namespace, sources in kind.sources.by_namespace.items():
                for name in sources:
                    self.bodies.forget((kind, namespace, name))
            self._histories = {key: history for key, history in self._histories.items() if key[0] is not kind}

    def _on_namespace(self, name: str, _: bool) -> None:
        if name == self._forest.scope.home:  # It bears the ClusterPolicy's mark.
            self._on_policy(CLUSTER, True)

    def _on_policy(self, origin: str, _: bool) -> None:
        """The isolation mode decides whose ServiceAccount the copies of some bindings name."""
        if origin == CLUSTER:
            kind = self._feed.kinds.tracked[ROLE_BINDINGS.name]
            for namespace, sources in kind.sources.by_namespace.items():
                for name, source in sources.items():
                    if source.content and source.content.pinned:
                        self._news.add((kind, namespace, name))

    def _on_source(self, kind: Tracked, namespace: str, name: str, reach_changed: bool) -> None:
        key = kind, namespace, name
        self._check_stopped(key)
        # A binding's bind check is no part of its content, yet shapes its copies.
        if kind.resource.name == ROLE_BINDINGS.name and not reach_changed:
            self._news.add(key)
        source = kind.sources.get(namespace, name)
        if not (source and source.content):
            self.bodies.forget(key)
        if not self._has_descendants(namespace):
            self._histories.pop(key, None)
        elif source and self._may_spread(kind, namespace, name, source):
            if reach_changed and key in self._histories:
                self._histories[key].announced = False
            self.queue.add(key)
        elif reach_changed:
            self._histories.pop(key, None)
            self._news.add(key)

    def _has_descendants(self, namespace: str) -> bool:
        return bool(self._forest.children(namespace) or self._forest.wards(namespace))

    def _may_spread(self, kind: Tracked, namespace: str, name: str, source: Source) -> bool:
        stopped = source.reach.finalizers and not has_copies(self._forest, kind.copies_in, namespace, name)
        return not stopped and could_spread(self._forest, kind.sources, namespace, source)

    async def _wake_descendants(self, source: Key) -> None:
        kind, origin, name = source
        root, key = self._forest.root(origin), (kind.resource.name, name)
        async for member in paced(list(self._forest.subtree(origin))):
            if member != origin:
                self.copy_outdated.emit(member, key, root)

    def _check_stopped(self, key: Key) -> None:
        if _if_stopped(*key):
            self._stopped.add(key)

    async def _report(self, key: Key) -> None:
        """Say on a source why it goes nowhere, where its owner would not expect that, or have it go on."""
        kind, namespace, name = key
        if self._feed.kinds.tracked.get(kind.resource.name) is not kind or not (source := _if_stopped(*key)):
            return
        subject = Subject(kind.resource, namespace, name, source.uid)
        if await self._needs_mark(key, source):
            self.queue.add(key)
        elif source.reach.finalizers:
            message = (
                f"Objects with finalizers are not propagated, and this has {quote_all([*source.reach.finalizers])}. "
                f'If copies of it are safe, give it the annotation {keys.KEEP_PROPAGATING}: "true"'
            )
            self._events.warn(subject, "CannotPropagateObject", message, standing=True)
        if source.reach.error:
            message = f"This object is not propagated, since its {source.reach.error}"
            self._events.warn(subject, "CannotParseSelector", message, standing=True)

    def has_outgrown(self, kind: Tracked, namespace: str, name: str, digest: bytes) -> bool:
        """Say whether a source had this content a short while ago."""
        history = self._histories.get((kind, namespace, name))
        return history is not None and digest in history.digests[:-1]

    async def fetch(self, kind: Tracked, namespace: str, name: str) -> None:
        """Give a source its content, with one read however many namespaces are waiting for it."""
        key = kind, namespace, name
        async with self._locks[key]:
            source = kind.sources.get(namespace, name)
            if source and not (source.content and source.content.can_be_planned):
                await self._load(key, source)

    def room_for(self, body: Body) -> AbstractAsyncContextManager[None]:
        """Wait until there is memory for writing a body."""
        cost = body.weight + 3 * body.size  # The request and the answer are in memory as text too.
        return self._in_flight.spending(cost) if cost > _SMALL_WRITE_BYTES else _NO_WAIT

    async def with_body(self, step: Step, work: Callable[[], Awaitable[bool]]) -> bool:
        """Wait until there is memory for a step's write, and keep its source's body at hand while `work` runs."""
        kind, source = self._feed.kinds.tracked.get(step.resource.name), step.source
        if step.action is Action.FETCH or not (kind and source and (content := source.content)):
            return await work()
        key = kind, step.origin, step.name
        async with self._large_writes if content.body.size > _LARGE_BYTES else _NO_WAIT, self.room_for(content.body):
            await kind.source_watch.await_renewal()
            with self.bodies.holding(key):
                # While the watch is down the source may have gone, even with a restore of etcd.
                if not kind.source_watch.current:
                    await self._load(key, source)
                elif not content.is_whole:
                    async with self._locks[key]:
                        if source.content is content and not content.is_whole:
                            await self._load(key, source)
                if source.content is not content:
                    raise Stale("the source has changed")
                return await work()

    async def _load(self, key: Key, source: Source) -> None:
        kind, namespace, name = key
        content, version = await self._read(key, source)
        if source.content and source.content == content:  # Plans refer to the one that it has.
            source.content.refill(content)
        else:
            source.content = content
        if (latest := kind.sources.get(namespace, name)) and latest.version == version and not latest.content:
            latest.content = source.content
        if latest:
            if latest.content is source.content:
                self.bodies.keep(key, source.content.bodies)
            self._record(key, content.digest)

    async def _read(self, key: Key, source: Source) -> tuple[Content, str]:
        (kind, namespace, name), scope = key, self._forest.scope
        async with self._reads:
            item = await self._client.get(kind.resource, name, namespace)
        live = Source.read(kind.resource, item, scope)
        # Newer content must not travel under an older selector.
        rerouted = live.reach != source.reach and not live.terminating
        if rerouted or live.uid != source.uid or keys.INHERITED_FROM in (item["metadata"].get("labels") or ()):
            raise Stale("the source has changed")
        content = content_of(kind.resource, item, scope)
        if not content.digest and not content.barred:
            raise Obstacle("it is nested more than 250 levels deep")
        return content, live.version

    def _record(self, key: Key, digest: bytes) -> None:
        history = self._histories.setdefault(key, _History())
        changed = history.digests[-1:] != [digest]
        if changed:
            history.digests = [*history.digests[-7:], digest]
        if changed or not history.announced:
            history.announced = True
            self._news.add(key)

    async def reconcile(self, key: Key) -> None:
        kind, namespace, _ = key
        if self._feed.kinds.tracked.get(kind.resource.name) is not kind:
            return
        if self._has_descendants(namespace):
            try:
                await self.fetch(*key)
            except Obstacle:
                self._news.add(key)  # Each destination will meet it in turn, and report it.
        await self._mark(*key)

    async def _mark(self, kind: Tracked, namespace: str, name: str) -> None:
        source = kind.sources.get(namespace, name)
        if source and await self._needs_mark((kind, namespace, name), source):
            patch = {"metadata": {"resourceVersion": source.version, "annotations": {keys.KEEP_PROPAGATING: "true"}}}
            await self._writes.patch(kind.source_watch, namespace, name, patch)

    async def _needs_mark(self, key: Key, source: Source) -> bool:
        """As `needs_mark` decides, but without holding up admission."""
        (kind, namespace, name), forest = key, self._forest
        if not was_propagating(forest, kind.sources, kind.copies_in, namespace, name):
            return False
        return not await find_endangered(forest, kind.sources, namespace, name, source, source.despite_finalizers())


def _if_stopped(kind: Tracked, namespace: str, name: str) -> Source | None:
    source = kind.sources.get(namespace, name)
    return source if source and not source.terminating and (source.reach.finalizers or source.reach.error) else None
