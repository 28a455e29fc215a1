"""Keeps each Namespace's metadata and its HierarchyConfiguration as the forest says."""

import asyncio
from collections.abc import Callable, Iterable
from weakref import WeakValueDictionary

from controller import metrics
from controller.failures import Failure, is_passing
from shared.api import keys
from shared.api.names import is_dns_label, quote, quote_all
from shared.api.resource import ANCHORS, HIERARCHIES, NAMESPACES, Json
from shared.feed import Feed
from shared.forest.conditions import ANCHOR_MISSING, Problem, namespace_problems
from shared.forest.hierarchy import hierarchy_patch
from shared.forest.metadata import changes, is_structural, overridden, wanted_metadata
from shared.forest.records import Namespace
from shared.forest.tree import Halt, Lineage
from shared.kube.client import Client
from shared.kube.errors import ApiError, KubeError
from shared.kube.events import Recorder, Subject, timestamp
from shared.kube.queue import Stale, WorkQueue


class HierarchyReconciler:
    def __init__(
        self,
        feed: Feed,
        client: Client,
        events: Recorder,
        on_done: Callable[[Iterable[str]], None],
        on_problems: Callable[[], None],
    ) -> None:
        self.queue: WorkQueue[str] = WorkQueue("namespace", self._reconcile, feed.forest.root)
        self.problems: dict[str, list[Problem]] = {}
        self.failures: dict[str, Failure] = {}
        self._feed = feed
        self._forest = feed.forest
        self._client = client
        self._events = events
        self._on_done = on_done
        self._on_problems = on_problems
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def review(self, name: str) -> None:
        """Bring `problems` up to date for one namespace."""
        problems = namespace_problems(self._forest, self._forest.lineage(name)) if self._forest.exists(name) else []
        if problems != self.problems.pop(name, []):
            self._on_problems()
        if problems:
            self.problems[name] = problems

    async def prepare_parent(self, name: str) -> None:
        """See that a namespace is guarded as a parent before anything depends on it.

        If that cannot be written, the failure is its own, and does not hold up its descendants.
        """
        namespace, hierarchy = self._forest.namespaces.get(name), self._forest.hierarchies.get(name)
        held = name not in self._forest.anchors or (hierarchy and keys.HIERARCHY_FINALIZER in hierarchy.finalizers)
        if namespace and not (held and keys.HAS_CHILDREN in namespace.labels) and name not in self.failures:
            try:
                await self._reconcile(name)
            except KubeError as error:
                if is_passing(error):
                    raise

    async def _reconcile(self, name: str) -> None:
        async with self._locks.setdefault(name, asyncio.Lock()):
            await self._feed.structure.current.wait()
            metrics.HIERARCHY_RECONCILES.inc()
            try:
                await self._converge(name)
            except KubeError as error:
                if not is_passing(error):
                    self.failures.setdefault(name, Failure()).repeat(f"Could not update {quote(name)}: {error}")
                    self._warn(name, "CannotUpdateNamespace", self.failures[name].message)
                raise
            else:
                self.failures.pop(name, None)
            finally:
                self._on_done([name])

    async def _converge(self, name: str) -> None:
        if self._forest.exists(name):
            await self._confirm_absences(name)
        self.review(name)
        # Neither write may hold up the other.
        results = await asyncio.gather(self._write_namespace(name), self._write_hierarchy(name), return_exceptions=True)
        for result in results:
            if result:
                raise result

    async def _confirm_absences(self, name: str) -> None:
        """Watches are not ordered against each other, so whatever seems to be missing is first looked for live."""
        forest, find = self._forest, self._client.find
        lineage, owner = forest.lineage(name), forest.owner(name)
        if lineage.halt is Halt.PARENT_MISSING and not self._is_reported(lineage.top, Halt.PARENT_MISSING):
            parent = forest.parent(lineage.top)
            if is_dns_label(parent) and await find(NAMESPACES, parent, metadata_only=True):
                raise Stale("its parent exists")
        if lineage.halt is Halt.HIERARCHY_LOST and await find(HIERARCHIES, keys.HIERARCHY_NAME, lineage.top):
            raise Stale("its HierarchyConfiguration exists")
        unanchored = is_dns_label(owner) and not forest.anchor(owner, name)
        if unanchored and not self._is_reported(name, ANCHOR_MISSING) and await find(ANCHORS, name, owner):
            raise Stale("its anchor exists")
        hierarchy = forest.hierarchies.get(name)
        if hierarchy and hierarchy.terminating and forest.exists(name) and not forest.namespaces[name].terminating:
            live = await find(NAMESPACES, name, metadata_only=True)
            if not live or "deletionTimestamp" in live["metadata"]:
                raise Stale("it is being deleted")

    def _is_reported(self, name: str, reason: str) -> bool:
        hierarchy = self._forest.hierarchies.get(name)
        return hierarchy is not None and any(each.get("reason") == reason for each in hierarchy.conditions)

    async def _write_namespace(self, name: str) -> None:
        namespace = self._forest.namespaces.get(name)
        if not namespace or namespace.terminating:
            return
        lineage = self._forest.lineage(name)
        wanted = wanted_metadata(self._forest, namespace, lineage)
        if not self._forest.rules.manages(name):
            self._report_leftovers(namespace)
        elif lineage == Lineage([name], Halt.HIERARCHY_LOST):
            self._warn(name, Halt.HIERARCHY_LOST, self.problems[name][0].message, standing=True)
        elif not self._forest.frozen(lineage) and (vain := overridden(self._forest, namespace, wanted)):
            message = f"The values set here for {quote_all(vain)} have no effect, since a higher level sets others"
            self._warn(name, "ManagedMetadataOverridden", message, standing=True)

        labels, annotations = (
            changes(namespace.labels, wanted.labels),
            changes(namespace.annotations, wanted.annotations),
        )
        if not labels and not annotations:
            return
        try:
            await self._patch_namespace(namespace, {"labels": labels, "annotations": annotations})
        except ApiError as error:
            # A managed value that the cluster refuses must not keep a namespace out of its tree's policies.
            structural = {key: value for key, value in labels.items() if is_structural(key)}
            if structural and not error.stale and (annotations or structural != labels):
                await self._patch_namespace(namespace, {"labels": structural})
            raise
        if removed := [
            key for key, value in (labels | annotations).items() if value is None and not is_structural(key)
        ]:
            message = f"Removed {quote_all(removed)}: these keys are managed, and no level of the tree sets them"
            self._warn(name, "ManagedMetadataRemoved", message)

    async def _patch_namespace(self, namespace: Namespace, metadata: Json) -> None:
        patch = {"metadata": metadata | {"resourceVersion": namespace.version}}
        call = self._client.patch(NAMESPACES, namespace.name, "", patch)
        await self._feed.structure.namespaces.write("", namespace.name, call)
        metrics.NAMESPACE_WRITES.inc()

    async def _write_hierarchy(self, name: str) -> None:
        if name not in self._forest.namespaces:
            return
        patch = hierarchy_patch(self._forest, name, self.problems.get(name, []), timestamp())
        if not patch:
            return
        stored = self._forest.hierarchies.get(name)
        metadata = patch.get("metadata", {})
        if stored:
            patch["metadata"] = metadata | {"resourceVersion": stored.version}
            call = self._client.patch(HIERARCHIES, keys.HIERARCHY_NAME, name, patch)
        else:
            patch["metadata"] = metadata | {"name": keys.HIERARCHY_NAME, "namespace": name}
            blank = {"apiVersion": HIERARCHIES.api_version, "kind": HIERARCHIES.kind, "spec": {}, "status": {}}
            call = self._client.create(HIERARCHIES, blank | patch)
        await self._feed.structure.hierarchies.write(name, keys.HIERARCHY_NAME, call)
        metrics.HIERARCHY_WRITES.inc()
        if children := patch.get("status", {}).get("children"):
            self._on_done(set(children).difference(stored.children if stored else ()))

    def _report_leftovers(self, namespace: Namespace) -> None:
        labels = sum(map(keys.is_tree_label, namespace.labels))
        copies = sum(len(kind.copies_in(namespace.name)) for kind in self._feed.kinds.tracked.values())
        if labels or copies:
            message = (
                f"{quote(namespace.name)} is not managed, but still has {labels} tree label(s) and {copies} inherited "
                f"object(s), labelled {keys.INHERITED_FROM}. They are no longer updated, and can be removed"
            )
            self._warn(namespace.name, "UnmanagedLeftovers", message, standing=True)

    def _warn(self, name: str, reason: str, message: str, *, standing: bool = False) -> None:
        if namespace := self._forest.namespaces.get(name):
            self._events.warn(Subject(NAMESPACES, name, name, namespace.uid), reason, message, standing=standing)
