"""What the two reconcilers share. Each namespace has a timer and reacts to signals, so nothing is polled."""

from abc import abstractmethod
from typing import ClassVar

from prometheus_client import Gauge

from controller.features.lifecycle.deadlines import Deadlines
from controller.runtime.reconciler import Context, Reconciler
from shared.api.resource import ANCHORS, NAMESPACES, Json
from shared.forest.records import Namespace
from shared.kube.runtime.events import Subject
from shared.kube.runtime.pacing import for_each

_WAITING = Gauge("hedgerow_scheduled_deletions", "Subnamespaces that have a lifetime, or are set aside", ["cause"])
_BLOCKED = Gauge("hedgerow_blocked_deletions", "Subnamespaces whose time is up, and that cannot be deleted", ["cause"])


class TimedReconciler(Reconciler[str]):
    cause: ClassVar[str]  # In the metrics.
    workers = 4

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        structure = self._feed.structure
        self._needs = [structure, self._feed.policies]
        self._deadlines = Deadlines()
        self._blocked: set[str] = set()
        self._known: set[str] = set()
        self._subscribe(structure.namespace_changed, lambda name, _: self._on_change(name))
        self._subscribe(structure.anchor_changed, lambda parent, name, _: self._on_change(name, parent))
        self._subscribe(structure.placement_changed, lambda placement: self._retry_blocked(placement.old_parent))
        self._subscribe(structure.own_crds_changed, self.check_all)
        self._subscribe(self._feed.policies.policy_changed, lambda *_: for_each(list(self._blocked), self.queue.add))

    @abstractmethod
    def _concerns(self, namespace: Namespace) -> bool: ...

    @abstractmethod
    async def _tend(self, namespace: Namespace) -> bool:
        """Do what is due, and say whether the namespace is waiting for a deadline."""

    def check_all(self) -> None:
        self._count()
        for_each(self._forest.namespaces, self._check)

    def _check(self, name: str) -> None:
        if name in self._known or (self._forest.exists(name) and self._concerns(self._forest.namespaces[name])):
            self.queue.add(name)

    def _on_change(self, name: str, parent: str = "") -> None:
        self._check(name)
        self._retry_blocked(parent or name)
        if self._blocked and not parent:  # It may now allow cascading deletion.
            for_each(self._blocked.intersection(self._forest.subtree(name)), self.queue.add)

    def _retry_blocked(self, name: str) -> None:
        for upper in self._blocked.intersection(self._forest.last_known_lineage(name)) if self._blocked else ():
            self.queue.add(upper)

    async def reconcile(self, name: str) -> None:
        namespace = self._forest.namespaces.get(name)
        self._blocked.discard(name)
        self._known.add(name)
        # When the CRD goes, so do all anchors, and that says nothing about their namespaces.
        is_live = self._forest.exists(name) and self._feed.structure.defines(ANCHORS)
        try:
            if not (namespace and is_live and not namespace.terminating and await self._tend(namespace)):
                self._known.discard(name)
                self._deadlines.forget(name)
                self.failures.pop(name, None)
        finally:
            self._count()

    def _count(self) -> None:
        _WAITING.labels(self.cause).set(len(self._deadlines))
        _BLOCKED.labels(self.cause).set(len(self._blocked | self.failures.keys()))

    async def _patch(self, namespace: Namespace, metadata: Json) -> None:
        patch = {"metadata": metadata | {"resourceVersion": namespace.version}}
        await self._writes.patch(self._feed.structure.namespaces, "", namespace.name, patch, part=self.name)
        self.queue.add(namespace.name)

    def _warn(self, namespace: Namespace, reason: str, message: str) -> None:
        subject = Subject(NAMESPACES, namespace.name, namespace.name, namespace.uid)
        self._events.warn(subject, reason, message, standing=True)
