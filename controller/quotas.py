"""Gives each namespace the ResourceQuotas that its hierarchical quotas call for."""

from collections.abc import Callable

from controller.failures import is_passing
from controller.quota_ledgers import RECOUNT, LedgerReconciler
from shared.api.names import quote
from shared.api.quantity import show_all
from shared.api.resource import QUOTAS, RESOURCE_QUOTAS, Json
from shared.feed import Feed
from shared.feed.quotas import QuotaFeed
from shared.forest.anchors import Gap
from shared.forest.quotas import Generated, Wanted
from shared.forest.tree import Halt
from shared.kube.client import Client
from shared.kube.errors import ApiError, KubeError
from shared.kube.events import Recorder, Subject
from shared.kube.queue import Stale, WorkQueue


class QuotaReconciler:
    def __init__(
        self,
        feed: Feed,
        quotas: QuotaFeed,
        client: Client,
        events: Recorder,
        ledgers: LedgerReconciler,
        on_done: Callable[[str], None],
    ) -> None:
        self.queue: WorkQueue[str] = WorkQueue("quotas in", self._reconcile, feed.forest.root)
        self._feed = feed
        self._quotas = quotas
        self._client = client
        self._events = events
        self._ledgers = ledgers
        self._on_done = on_done
        self._failures: dict[str, str] = {}
        self._awaited: set[str] = set()

    def gap(self, namespace: str) -> Gap | None:
        """Say why a namespace is not yet under all its limits, and have `on_done` called when that may have changed."""
        if self._quotas.current.is_set() and self._quotas.model.plan(namespace).settled:
            return None
        self._awaited.add(namespace)
        if not self._quotas.current.is_set():
            self.queue.add(namespace)
        return Gap(self._failures.get(namespace, ""))

    async def _reconcile(self, namespace: str) -> None:
        await self._feed.structure.current.wait()
        await self._quotas.current.wait()
        try:
            await self._converge(namespace)
        except KubeError as error:
            if not is_passing(error):
                self._report(namespace, error)
            raise
        else:
            self._failures.pop(namespace, None)
        finally:
            if namespace in self._awaited or namespace in self._failures:
                self._awaited.discard(namespace)
                self._on_done(namespace)

    async def _converge(self, namespace: str) -> None:
        record = self._feed.forest.namespaces.get(namespace)
        plan = self._quotas.model.plan(namespace)
        if not record or record.terminating or not (plan.write or plan.delete):
            return
        self._check_certain(namespace)
        if plan.write:
            await self._ledgers.provide(self._quotas.model.top(namespace))
        errors = []
        for name, wanted in plan.write.items():
            try:
                await self._write(namespace, name, wanted)
            except ApiError as error:  # One quota that the cluster refuses must not hold up the others.
                errors.append(error)
        if errors:
            raise errors[0]
        if plan.delete and self._quotas.model.plan(namespace) == plan:
            for name, old in plan.delete.items():
                await self._client.delete(RESOURCE_QUOTAS, name, namespace, uid=old.uid)

    def _check_certain(self, namespace: str) -> None:
        """Refuse to lift a limit because of something that only seems to be missing."""
        forest = self._feed.forest
        if not self._quotas.quotas.served and self._feed.structure.defines(QUOTAS):
            raise Stale("the quotas cannot be listed")
        lineage = forest.lineage(namespace)
        if lineage.halt is Halt.PARENT_MISSING:
            hierarchy = forest.hierarchies.get(lineage.top)
            if hierarchy and not any(each.get("reason") == Halt.PARENT_MISSING for each in hierarchy.conditions):
                raise Stale("its parent may exist")

    async def _write(self, namespace: str, name: str, wanted: Wanted) -> None:
        informer = self._quotas.generated
        spec: Json = {"hard": show_all(wanted.hard), "scopeSelector": wanted.scope}
        metadata: Json = {"labels": wanted.labels, "annotations": wanted.annotations}
        stored = informer.get(namespace, name)
        if not stored:
            body = {"metadata": metadata | {"name": name, "namespace": namespace}, "spec": spec}
            try:
                await informer.write(namespace, name, self._client.create(RESOURCE_QUOTAS, body))
                return
            except ApiError as error:
                if error.reason != "AlreadyExists":
                    raise
            # The name is reserved, so this is ours with its label taken off.
            item = await self._client.get(RESOURCE_QUOTAS, name, namespace)
            item["metadata"]["labels"] = wanted.labels
            stored = Generated.read(item)
        if stored:
            # A change of scope is made in place, which leaves no gap, and is then counted afresh.
            recount = RECOUNT if stored.scope != wanted.scope else {}
            spec["hard"] = dict.fromkeys(stored.hard) | spec["hard"] | recount
            # Usage changes too often for a version to hold, and these fields are ours alone.
            patch = {"metadata": metadata | {"uid": stored.uid}, "spec": spec}
            await informer.write(namespace, name, self._client.patch(RESOURCE_QUOTAS, name, namespace, patch))

    def _report(self, namespace: str, error: KubeError) -> None:
        message = self._failures[namespace] = f"Could not write a ResourceQuota in {quote(namespace)}: {error}"
        for quota in self._quotas.model.binding(namespace):
            subject = Subject(QUOTAS, quota.namespace, quota.name, quota.uid)
            self._events.warn(subject, "CannotWriteResourceQuota", message, topic=namespace)
