"""Gives each namespace the ResourceQuotas that its hierarchical quotas call for."""

import asyncio
from collections.abc import Mapping
from functools import partial

from controller.features.quotas.ledgers import RECOUNT, LedgerReconciler
from controller.features.quotas.reconciler import NamespaceQuotaReconciler
from controller.runtime.failures import gravest
from controller.runtime.gates import Gate
from controller.runtime.reconciler import Context
from shared.api import keys
from shared.api.names import quote, quote_all
from shared.api.quantity import show_all
from shared.api.resource import NAMESPACES, QUOTAS, RESOURCE_QUOTAS, Json
from shared.feed.structure import live_definition
from shared.forest.features.quotas.model import Generated, Quota, Wanted
from shared.forest.hierarchy.anchors import Pending, is_provisioning
from shared.forest.records import Namespace
from shared.forest.tree import Halt
from shared.kube.client import Query
from shared.kube.differences import fingerprint
from shared.kube.errors import ApiError
from shared.kube.runtime.events import Subject
from shared.kube.runtime.queue import Postponed, Stale
from shared.kube.runtime.writes import Write, create, merge

_FEW_QUOTAS = 8  # One request costs about as much as listing this many.


class LimitReconciler(NamespaceQuotaReconciler):
    name = "quotas in"
    urgent_workers = 8

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._ledgers = context.get(LedgerReconciler)
        self._awaited: set[str] = set()
        self._confirmed: set[str] = set()  # New subnamespaces for which the cache has been checked.
        self._doubts: dict[str, object] = {}  # A token for each namespace where nobody knows yet why a quota went.
        self._gates.add(Gate.LIMITS, self._lacks)
        self._subscribe(self._quotas.quota_deleted, self._doubt)

    def check(self, namespace: str, root: str | None = None) -> None:
        self.queue.add(namespace, urgent=is_provisioning(self._forest, namespace), group=root)

    def _doubt(self, namespace: str) -> None:
        self._doubts[namespace] = object()

    def _lacks(self, namespace: str) -> Pending | None:
        """Say why a namespace is not yet under all its limits, and see that a signal follows its next turn."""
        unsure = not self._quotas.current or self._is_unconfirmed(namespace)
        if not unsure and self._model.plan(namespace).settled:
            return None
        self._awaited.add(namespace)
        if unsure and namespace not in self.queue:
            self.queue.add(namespace, urgent=True)
        failure = self.failures.get(namespace)
        return Pending(failures=[failure.message] if failure else [], reason="QuotaFailed")

    async def reconcile(self, namespace: str) -> None:
        prefix = f"Could not write a ResourceQuota in {quote(namespace)}: "
        try:
            async with self._attempt(namespace, prefix, partial(self._report_failure, namespace)):
                await self._converge(namespace)
        finally:
            if namespace in self._awaited or namespace in self.failures:
                self._awaited.discard(namespace)
                self._gates.limits_changed.emit(namespace)

    def _is_unconfirmed(self, namespace: str) -> bool:
        if not is_provisioning(self._forest, namespace):
            self._confirmed.discard(namespace)
            return False
        return namespace not in self._confirmed

    async def _confirm_cache(self, namespace: str) -> None:
        if self._is_unconfirmed(namespace):
            await self._confirm_creations(namespace)
        while self._doubts and (doubted := self._doubts.keys() & self._forest.last_known_lineage(namespace)):
            await asyncio.gather(*(self._confirm_deletion(level, self._doubts[level]) for level in doubted))

    async def _confirm_creations(self, namespace: str) -> None:
        """See that the cache has every quota that was made before a new subnamespace was."""
        levels = self._forest.last_known_lineage(namespace)[1:]
        cached = self._model.quotas
        if self._quotas.quotas.served:
            places = levels if len(cached) > _FEW_QUOTAS * len(levels) else [""]
            lists = await asyncio.gather(*(self._client.list(QUOTAS, Query(place)) for place in places))
            for live in (Quota.read(item) for items in lists for item in items):
                known = cached.get(live.namespace, {}).get(live.name)
                if live.namespace in levels and not (known and (known.hard, known.scope) == (live.hard, live.scope)):
                    raise Stale("a quota above it has changed")
        self._confirmed.add(namespace)

    async def _confirm_deletion(self, level: str, doubt: object) -> None:
        """A quota that went with its namespace or its CRD is held, and the cache may hear of those later."""
        item, definition = await asyncio.gather(
            self._client.find(NAMESPACES, level, metadata_only=True), live_definition(self._client, QUOTAS)
        )
        cached = self._forest.namespaces.get(level)
        if cached and not cached.terminating and (not item or "deletionTimestamp" in item["metadata"]):
            raise Stale("a quota's namespace is being deleted")
        known = self._feed.structure.definition(QUOTAS)
        if known and not known.terminating and not (definition and definition.uid == known.uid):
            raise Stale("the quotas' CRD is being deleted")
        if self._doubts.get(level) is doubt:
            del self._doubts[level]

    async def _converge(self, namespace: str) -> None:
        await self._confirm_cache(namespace)
        record = self._forest.namespaces.get(namespace)
        plan = self._model.plan(namespace)
        if not record or record.terminating or not (plan.write or plan.delete):
            return
        self._check_certain(namespace)
        if plan.write and (top := self._model.top(namespace)):
            await self._ledgers.provide(top)
        errors = await self._write_all(record, plan.write)
        if plan.delete and self._model.plan(namespace) == plan:
            for name, old in plan.delete.items():
                await self._client.delete(RESOURCE_QUOTAS, name, namespace, uid=old.uid)
                self._writes.forget(Subject(RESOURCE_QUOTAS, namespace, name))
        if errors:
            raise gravest(errors)

    async def _write_all(self, namespace: Namespace, due: Mapping[str, Wanted]) -> list[Exception]:
        errors: list[Exception] = []
        for name, wanted in due.items():
            try:
                await self._write(namespace.name, name, wanted)
                if origins := wanted.held.origins:
                    self._report_hold(Subject(NAMESPACES, namespace.name, namespace.name, namespace.uid), name, origins)
            except (ApiError, Postponed) as error:  # One quota that cannot be written must not hold up the others.
                errors.append(error)
        return errors

    def _check_certain(self, namespace: str) -> None:
        """Refuse to lift a limit because of something that only seems to be missing."""
        forest = self._forest
        if not self._quotas.quotas.served and self._feed.structure.defines(QUOTAS):
            raise Stale("the quotas cannot be listed")
        lineage = forest.lineage(namespace)
        if lineage.halt is Halt.PARENT_MISSING:
            hierarchy = forest.hierarchies.get(lineage.top)
            if hierarchy and not any(each.get("reason") == Halt.PARENT_MISSING for each in hierarchy.conditions):
                raise Stale("its parent may exist")

    async def _write(self, namespace: str, name: str, wanted: Wanted) -> None:
        stored = self._quotas.generated.get(namespace, name)
        subject = Subject(RESOURCE_QUOTAS, namespace, name, stored.uid if stored else "")
        desired = fingerprint({"hard": show_all(wanted.hard), "scope": wanted.scope, "held": str(wanted.held)})
        write = Write(subject, desired, _state(stored), protects=not wanted.is_counted_by(stored))
        if stored and RECOUNT.keys() <= stored.hard.keys():
            self._writes.forget(subject)  # It was Hedgerow that changed it.
        with self._writes.attempt(write) as attempt:
            if stored and stored.narrowed:
                await self._client.delete(RESOURCE_QUOTAS, name, namespace, uid=stored.uid)
                stored = None
            elif attempt.probing:
                attempt.probed(wanted.unmet_in(await self._put(subject, wanted, stored, dry_run=True)))
            result = await self._put(subject, wanted, stored, dry_run=False)
            # After a change of scope, the next write is due to take the request for a recount off again.
            rescoped = stored and result and stored.scope != wanted.scope == result.scope
            attempt.stored([] if rescoped else wanted.unmet_in(result), _state(result))

    async def _put(
        self, subject: Subject, wanted: Wanted, stored: Generated | None, *, dry_run: bool
    ) -> Generated | None:
        informer, (_, namespace, name, _) = self._quotas.generated, subject
        spec: Json = {"hard": show_all(wanted.hard), "scopeSelector": wanted.scope}
        annotations: Json = wanted.annotations | ({keys.HELD_LIMITS: str(wanted.held)} if str(wanted.held) else {})
        # It may have lost its label since it was cached, and must not get that back with whatever allowance it has.
        labels: Json = {key: value for key, value in wanted.labels.items() if key != keys.GENERATED_QUOTA}
        if not stored:
            metadata: Json = {"name": name, "namespace": namespace, "labels": wanted.labels, "annotations": annotations}
            body = {"metadata": metadata, "spec": spec}
            try:
                return Generated.read(await create(self._client, informer, body, dry_run))
            except ApiError as error:
                if error.reason != "AlreadyExists":
                    raise
            # The name is reserved, so this is ours with its label taken off.
            item = await self._client.get(RESOURCE_QUOTAS, name, namespace)
            item["metadata"]["labels"] = wanted.labels
            labels = wanted.labels | {keys.INHERITED_FROM: None}
            annotations |= {keys.ALLOWANCE: None}  # Anyone could have written it, and nobody has counted it.
            if not (stored := Generated.read(item)):
                return None
        # A change of scope is made in place, which leaves no gap, and is then counted afresh.
        recount = RECOUNT if stored.scope != wanted.scope else {}
        spec["hard"] = dict.fromkeys(stored.hard) | spec["hard"] | recount
        # Usage changes too often for a version to hold, and these fields are ours alone.
        annotations = {keys.HELD_LIMITS: None} | annotations
        metadata = {"uid": stored.uid, "labels": labels, "annotations": annotations}
        body = {"metadata": metadata, "spec": spec}
        return Generated.read(await merge(self._client, informer, (namespace, name), body, dry_run))

    def _report_hold(self, subject: Subject, name: str, origins: list[str]) -> None:
        message = (
            f"The hierarchical quotas of {quote_all(origins)} are lost with their namespace or CRD, and their last "
            f"limits are held. Restore them or repair the tree, or have a cluster admin delete ResourceQuota {name}"
        )
        self._events.warn(subject, "QuotaLost", message, topic=name, standing=True)

    async def _report_failure(self, namespace: str, message: str) -> None:
        for quota in (each for each in self._model.binding(namespace) if not each.held_in):
            subject = Subject(QUOTAS, quota.namespace, quota.name, quota.uid)
            self._events.warn(subject, "CannotWriteResourceQuota", message, topic=namespace)


def _state(stored: Generated | None) -> object:
    """Gather what a write could change. Its version would not do, as that changes with usage."""
    return stored and (stored.uid, stored.hard, stored.scope, stored.narrowed, stored.held)
