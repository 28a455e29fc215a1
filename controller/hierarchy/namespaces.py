"""Keeps each Namespace's metadata and its HierarchyConfiguration as the forest says."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from controller.hierarchy.placeholders import PlaceholderReconciler
from controller.policy.marks import MarkReconciler
from controller.runtime import metrics
from controller.runtime.failures import is_transient
from controller.runtime.reconciler import Context, Reconciler
from shared.api import keys
from shared.api.names import quote, quote_all
from shared.api.resource import NAMESPACES, Json
from shared.feed.structure import Placement
from shared.forest.conditions import Problem, namespace_problems
from shared.forest.hierarchy.anchors import is_provisioning
from shared.forest.hierarchy.membership import is_tampered
from shared.forest.hierarchy.plans import Plan, hierarchy_patch, in_parts, is_guarded, plan_namespace
from shared.forest.metadata.inheritance import patched_keys
from shared.forest.records import Namespace
from shared.forest.tree import Halt
from shared.kube.errors import ApiError, KubeError
from shared.kube.runtime.events import Subject, timestamp
from shared.kube.runtime.pacing import for_each, paced
from shared.kube.runtime.queue import Postponed, Stale
from shared.kube.runtime.signals import Signal
from shared.kube.runtime.tasks import Locks
from shared.kube.runtime.watches import all_current
from shared.kube.runtime.writes import Overridden
from shared.live.policies import confirm_rules


def _disinherited(plan: Plan) -> set[str]:
    """Give the keys that a namespace is to stop inheriting by its tree's rules."""
    before, after = patched_keys(plan.namespace, plan.annotations)
    return {key for _, key in before - after}


class HierarchyReconciler(Reconciler[str]):
    name = "namespace"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.workers = self.urgent_workers = context.settings.max_reconciles or 8
        self.problems: dict[str, list[Problem]] = {}
        self.problems_changed = Signal[()]()
        self.confirmations: list[Callable[[Plan], Awaitable[None]]] = []  # Each raises if a plan's grounds are gone.
        self._placeholders = context.get(PlaceholderReconciler)
        self._locks = Locks()
        structure = self._feed.structure
        self._subscribe(self._placeholders.away_for, self.queue.add_after)
        self._subscribe(context.overrides.changed, self._check)
        self._subscribe(context.get(MarkReconciler).rules_changed, self._on_rules)
        self._subscribe(structure.placement_changed, self._on_placement)
        self._subscribe(structure.namespace_changed, self._on_namespace)
        self._subscribe(structure.anchor_changed, self._on_anchor)
        self._subscribe(structure.own_crds_changed, self.check_all)

    async def start(self) -> None:
        # All are queued before any anchor has a turn, since a namespace that is not queued passes for settled.
        async for name in paced(list(self._forest.namespaces | self._forest.anchors)):
            self.queue.add(name)

    def check_all(self) -> None:
        for_each(self._forest.namespaces | self._forest.anchors, self.queue.add)

    def _check(self, name: str, group: str | None = None) -> None:
        self.queue.add(name, urgent=is_provisioning(self._forest, name), group=group)

    def _on_rules(self, origin: str) -> None:
        for_each(self._forest.governed_by(origin), self.queue.add)

    def _on_placement(self, placement: Placement) -> None:
        for_each(placement.members, partial(self._check, group=placement.root))
        for parent in placement.parents:
            self.queue.add(parent, urgent=is_provisioning(self._forest, placement.name))

    def _on_namespace(self, name: str, _: bool) -> None:
        self._check(name)
        if (parent := self._forest.parent(name)) and self._forest.namespaces[name].terminating:
            self.queue.add(parent)  # It leaves the list of children with its HierarchyConfiguration.

    def _on_anchor(self, parent: str, name: str, came_or_went: bool) -> None:
        if came_or_went:
            self.queue.add(parent)
            self.queue.add(name)

    async def take_stock(self) -> None:
        """Fill `problems` after a start, without waiting for each namespace to have its turn."""
        forest = self._forest
        async for name in paced(list(forest.namespaces)):
            if forest.exists(name) and namespace_problems(forest, forest.lineage(name)):
                async with self._locks[name]:
                    with suppress(Stale, KubeError):  # Its turn will come, and be retried.
                        await self._plan(name)

    async def prepare_parent(self, name: str) -> None:
        """See that a namespace is guarded as a parent before anything depends on it.

        If that cannot be written, the failure is its own, and does not hold up its descendants.
        """
        if not is_guarded(self._forest, name) and name not in self.failures:
            try:
                await self._update(name)
            except KubeError as error:
                if is_transient(error):
                    raise

    async def reconcile(self, name: str) -> None:
        await self.prepare_parent(self._forest.parent(name))
        await self._update(name)

    async def _update(self, name: str) -> None:
        async def report_failure(message: str) -> None:
            self._warn(name, "CannotUpdateNamespace", message)

        async with self._locks[name]:
            await all_current(self._needs)  # Other reconcilers get here too, and the lock can take a while.
            metrics.HIERARCHY_RECONCILES.inc()
            try:
                async with self._attempt(name, f"Could not update {quote(name)}: ", report_failure):
                    with metrics.HIERARCHY_PEAK:
                        await self._converge(name)
            finally:
                self._gates.progressed.emit(name)

    async def _converge(self, name: str) -> None:
        if not (plan := await self._plan(name)):
            return
        self._report(plan)
        if plan.writes:
            # Neither write may hold up the other.
            writes = self._write_namespace(plan), self._write_hierarchy(plan)
            for error in filter(None, await asyncio.gather(*writes, return_exceptions=True)):
                raise error

    async def _plan(self, name: str) -> Plan | None:
        """Give a plan whose grounds have been confirmed, and note its problems."""
        plan = plan_namespace(self._forest, name, timestamp()) if name in self._forest.namespaces else None
        if plan and self._forest.exists(name) and (overridden := self._context.overrides.problems(name)):
            own = [*plan.problems, *overridden]
            plan = plan._replace(problems=own, hierarchy=hierarchy_patch(self._forest, name, own, timestamp()))
        problems = plan.problems if plan else []
        news = problems != self.problems.get(name, [])
        if plan and (news or plan.writes):
            await self._confirm(plan)
        if news:
            self.problems.pop(name, None)
            if problems:
                self.problems[name] = problems
            self.problems_changed.emit()
        return plan

    async def _confirm(self, plan: Plan) -> None:
        for resource, name, namespace in plan.absences:
            if await self._client.find(resource, name, namespace, metadata_only=True):
                raise Stale(f"{resource.kind} {name} exists")
        for confirm in self.confirmations:
            await confirm(plan)
        if _disinherited(plan):
            await confirm_rules(self._client, self._forest, self._forest.lineage(plan.namespace.name).names[1:])
        if plan.lets_hierarchy_go:
            live = await self._client.find(NAMESPACES, plan.namespace.name, metadata_only=True)
            if not live or "deletionTimestamp" in live["metadata"]:
                raise Stale("it is being deleted")

    def _report(self, plan: Plan) -> None:
        name = plan.namespace.name
        if plan.namespace.terminating:
            return
        if not self._forest.scope.manages(name):
            self._report_leftovers(plan.namespace)
        for problem in plan.problems:
            if problem.reason == Halt.HIERARCHY_LOST:  # There is no object to hold the condition.
                self._warn(name, problem.reason, problem.message, standing=True)
        if plan.annotations.get(keys.ANCESTRY) and is_tampered(self._forest, name):
            self._warn(name, "AncestryRestored", f"Annotation {keys.ANCESTRY} was damaged or removed, and is put back")
        if vain := plan.overridden:
            message = f"The values set here for {quote_all(vain)} have no effect, since a higher level sets others"
            self._warn(name, "ManagedMetadataOverridden", message, standing=True)

    async def _write_namespace(self, plan: Plan) -> None:
        namespace, labels, annotations = plan.namespace, plan.labels, plan.annotations
        if not labels and not annotations:
            return
        try:
            await self._patch_namespace(namespace, {"labels": labels, "annotations": annotations})
        except (ApiError, Postponed) as error:
            refused = not (isinstance(error, Overridden) or (isinstance(error, ApiError) and error.stale))
            if refused and len(parts := in_parts(self._forest, plan)) > 1:
                for part in parts:
                    with suppress(ApiError, Postponed):
                        namespace = await self._patch_namespace(namespace, part, str(part))
            raise
        gone = {key for patch in (labels, annotations) for key, value in patch.items() if value is None}
        gone -= {*_disinherited(plan), *plan.namespace.profile_keys}
        if removed := sorted(key for key in gone if not keys.is_hnc_key(key)):
            message = f"Removed {quote_all(removed)}: these keys are managed, and no level of the tree sets them"
            self._warn(namespace.name, "ManagedMetadataRemoved", message)

    async def _patch_namespace(self, namespace: Namespace, metadata: Json, part: str = "") -> Namespace:
        patch = {"metadata": metadata | {"resourceVersion": namespace.version}}
        written = await self._writes.patch(self._feed.structure.namespaces, "", namespace.name, patch, part=part)
        metrics.NAMESPACE_WRITES.inc()
        return Namespace.read(written)

    async def _write_hierarchy(self, plan: Plan) -> None:
        name, stored, patch = plan.namespace.name, plan.stored, dict(plan.hierarchy)
        if self._placeholders.keeps_way_clear(name) or not patch:
            return
        metadata, cache = patch.get("metadata", {}), self._feed.structure.hierarchies
        if stored:
            patch["metadata"] = metadata | {"resourceVersion": stored.version}
            await self._writes.patch(cache, name, keys.HIERARCHY_NAME, patch)
        else:
            patch["metadata"] = metadata | {"name": keys.HIERARCHY_NAME, "namespace": name}
            await self._writes.create(cache, {"spec": {}, "status": {}} | patch)
        metrics.HIERARCHY_WRITES.inc()
        for child in set(patch.get("status", {}).get("children") or ()).difference(stored.children if stored else ()):
            self._gates.progressed.emit(child)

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
