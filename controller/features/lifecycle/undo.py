"""Labels what is set aside, restores it when its anchor returns, and deletes it when its time is up."""

import math

from controller.features.lifecycle.timed import TimedReconciler
from controller.runtime.reconciler import Context
from shared.api import keys
from shared.api.lifetimes import SetAside
from shared.api.names import quote
from shared.api.resource import ANCHORS, NAMESPACES, Json
from shared.feed.structure import Placement, live_definition
from shared.forest.features.lifecycle.expiry import Obstacle, protection, renewed
from shared.forest.hierarchy.cascades import doomed, is_spent, set_aside_with
from shared.forest.records import Anchor, Namespace
from shared.kube.clock import clock
from shared.kube.runtime.pacing import for_each
from shared.kube.runtime.queue import Stale


class UndoReconciler(TimedReconciler):
    name = "undo of"
    cause = "set-aside"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._subscribe(self._feed.structure.placement_changed, self._on_placement)

    def _on_placement(self, placement: Placement) -> None:
        if (namespace := self._forest.namespaces.get(placement.name)) and namespace.terminating:
            for_each(list(self._forest.children(placement.name)), self._check)

    def _concerns(self, namespace: Namespace) -> bool:
        parent = self._forest.namespaces.get(namespace.owner)
        is_marked = keys.SET_ASIDE in namespace.annotations or keys.SET_ASIDE in namespace.labels
        return is_marked or bool(parent and keys.SET_ASIDE in parent.labels)

    async def _tend(self, namespace: Namespace) -> bool:
        forest, name, record = self._forest, namespace.name, namespace.set_aside
        anchor = forest.anchor(namespace.owner, name)
        # Without the finalizer, deleting the new anchor would leave the namespace for good.
        is_back = anchor and not anchor.terminating and keys.ANCHOR_FINALIZER in anchor.finalizers
        if keys.SET_ASIDE in namespace.annotations and (is_back or not record):
            await self._mark(namespace, "", {keys.SET_ASIDE: None})
            return True
        if (top := set_aside_with(forest, name)) != namespace.labels.get(keys.SET_ASIDE, ""):
            await self._mark(namespace, top, {})
            return True
        for child in forest.children(name):
            if set_aside_with(forest, child) != forest.namespaces[child].labels.get(keys.SET_ASIDE, ""):
                self.queue.add(child)
        if record and is_spent(anchor):
            await self._count_down(namespace, record)
        return record is not None

    async def _mark(self, namespace: Namespace, top: str, annotations: Json) -> None:
        if not top and (lifetime := namespace.lifetime):
            later = renewed(self._forest, namespace.name, lifetime, math.ceil(clock.now()))
            annotations |= {keys.LIFETIME: str(later)} if later != lifetime else {}
        await self._patch(namespace, {"labels": {keys.SET_ASIDE: top or None}, "annotations": annotations})

    async def _count_down(self, namespace: Namespace, record: SetAside) -> None:
        name, parent = namespace.name, self._forest.namespaces.get(record.parent)
        left = self._deadlines.left(name, namespace.uid, record.until, record.until - record.at)
        if left > 0 and not (parent and parent.terminating):
            self.queue.add_after(name, left)
        elif found := protection(self._forest, name):
            self._block(namespace, found)
        elif not self._backs_off(name):

            async def report_failure(message: str) -> None:
                self._warn(namespace, "DeletionFailed", message)

            async with self._attempt(name, f"Namespace {quote(name)} could not be deleted: ", report_failure):
                await self._delete(namespace, record)

    def _block(self, namespace: Namespace, found: Obstacle) -> None:
        self._blocked.add(namespace.name)
        self._warn(namespace, "DeletionBlocked", f"Namespace {quote(namespace.name)} stays set aside: {found.message}")

    async def _delete(self, namespace: Namespace, record: SetAside) -> None:
        """The top goes first, so that a restoration which races with this gets everything back or nothing."""
        name, live = namespace.name, self._context.live_forest()
        await live.read_subtree(name)
        await live.read_lifecycle(name)
        forest = live.forest
        if not forest.exists(name) or forest.namespaces[name].version != namespace.version:
            raise Stale("it has changed")
        if found := protection(forest, name):
            self._block(namespace, found)
            return
        if not await live_definition(self._client, ANCHORS):
            raise Stale("the anchors are going with their CRD")
        if (item := await self._client.find(ANCHORS, name, record.parent)) and not is_spent(Anchor.read(item)):
            raise Stale("it is being restored")
        for member in (forest.namespaces[each] for each in doomed(forest, name)):
            if not member.terminating:
                # The deletion of the top changes the conditions, though not the fate, of those below it.
                version = member.version if member.name == name else ""
                await self._client.delete(NAMESPACES, member.name, uid=member.uid, version=version)
