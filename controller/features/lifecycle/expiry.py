"""Keeps each subnamespace's lifetime on its Namespace, warns before it ends, and then deletes the anchor."""

import math
from functools import partial

from controller.features.lifecycle.timed import TimedReconciler
from controller.runtime.reconciler import Context
from controller.runtime.schemas import StatusSchema
from shared.api import keys
from shared.api.lifetimes import Lifetime, spell_time
from shared.api.names import quote
from shared.api.resource import ANCHORS, Json
from shared.forest.conditions import condition
from shared.forest.features.lifecycle.expiry import Obstacle, obstacle, unreadable, wanted_lifetime, warns_at
from shared.forest.hierarchy.cascades import is_doomed, set_aside_with
from shared.forest.hierarchy.lifetimes import EXPIRING
from shared.forest.records import Anchor, Namespace
from shared.kube.clock import clock
from shared.kube.runtime.events import Subject, timestamp
from shared.kube.runtime.queue import Stale

_FAILED = "ExpiryFailed"


class ExpiryReconciler(TimedReconciler):
    name = "lifetime of"
    cause = "expiry"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._schema = StatusSchema(self._client, self._feed.structure, ANCHORS)

    def _concerns(self, namespace: Namespace) -> bool:
        anchor = self._forest.anchor(namespace.owner, namespace.name)
        asks = anchor is not None and (anchor.ttl is not None or anchor.expired or len(anchor.conditions) > 1)
        return asks or keys.LIFETIME in namespace.annotations

    async def _tend(self, namespace: Namespace) -> bool:
        forest, name = self._forest, namespace.name
        lifetime = wanted_lifetime(forest, name, math.ceil(clock.now()))
        if lifetime != namespace.lifetime or (not lifetime and keys.LIFETIME in namespace.annotations):
            await self._patch(namespace, {"annotations": {keys.LIFETIME: lifetime and str(lifetime)}})
            return True
        anchor = forest.anchor(namespace.owner, name)
        if keys.SET_ASIDE in namespace.labels or set_aside_with(forest, name) or (anchor and anchor.terminating):
            return False
        if anchor and (fault := unreadable(anchor)):
            await self._say(anchor, _held(name, fault, "will not expire"))
            return False
        if not lifetime:
            await self._say(anchor, None)
            return False
        await self._count_down(namespace, anchor, lifetime)
        return True

    async def _count_down(self, namespace: Namespace, anchor: Anchor | None, lifetime: Lifetime) -> None:
        name, now = namespace.name, clock.now()
        left = self._deadlines.left(name, namespace.uid, lifetime.expires, lifetime.span)
        if now < lifetime.expires:
            self.failures.pop(name, None)
        if now < warns_at(lifetime):
            self.queue.add_after(name, warns_at(lifetime) - now)
            await self._say(anchor, None)
        elif now >= lifetime.expires and (found := obstacle(self._forest, name)):
            self._blocked.add(name)
            await self._say(anchor, _held(name, found, "has expired, but is not deleted"))
        elif left > 0:
            self.queue.add_after(name, left)
            if not (anchor and anchor.says(_FAILED) and now >= lifetime.expires):
                await self._say(anchor, _soon(namespace, lifetime))
        elif anchor and not self._backs_off(name):
            prefix = f"Subnamespace {quote(name)} has expired, but its anchor could not be deleted: "
            async with self._attempt(name, prefix, partial(self._report_failure, anchor)):
                await self._expire(namespace, anchor, lifetime)

    async def _expire(self, namespace: Namespace, anchor: Anchor, lifetime: Lifetime) -> None:
        name, parent, live = anchor.name, anchor.parent, self._context.live_forest()
        await live.read_children(name)
        await live.read_lifecycle(name)
        if live.forest.children(name):
            await live.read_subtree(name)
            await live.read_anchors_in(list(filter(live.forest.children, live.forest.subtree(name))))
        live.forest.put_anchor(parent, name, anchor)  # Its version is a condition of both writes.
        if not live.forest.exists(name) or live.forest.namespaces[name].version != namespace.version:
            raise Stale("its namespace has changed")
        if is_doomed(live.forest, parent) or set_aside_with(live.forest, parent):
            raise Stale("its parent is being deleted")
        if found := obstacle(live.forest, name):  # A rule that is lost shows only here.
            self._blocked.add(name)
            await self._say(anchor, _held(name, found, "has expired, but is not deleted"))
            return
        await self._client.delete(ANCHORS, name, parent, uid=anchor.uid, version=anchor.version, dry_run=True)
        # Whoever once asked to skip the wait did not ask it of this deletion.
        marks = {keys.EXPIRED: spell_time(lifetime.expires), keys.DELETE_NOW: None}
        patch = {"metadata": {"annotations": marks, "resourceVersion": anchor.version}}
        marked = await self._writes.patch(self._feed.structure.anchors, parent, name, patch, part=self.name)
        await self._client.delete(ANCHORS, name, parent, uid=anchor.uid, version=marked["metadata"]["resourceVersion"])

    async def _report_failure(self, anchor: Anchor, message: str) -> None:
        await self._say(self._forest.anchor(anchor.parent, anchor.name), ("False", _FAILED, message))

    async def _say(self, anchor: Anchor | None, news: tuple[str, str, str] | None) -> None:
        """Set or remove the anchor's condition. The Events go with a change of it, so a restart repeats none."""
        if not anchor:
            return
        conditions = [each for each in anchor.conditions if each.get("type") != EXPIRING]
        conditions += [condition(EXPIRING, *news, anchor.conditions, timestamp())] if news else []
        patch: Json = {}
        if tuple(conditions) != anchor.conditions:
            if status := await self._schema.storable({"conditions": conditions}):
                patch["status"] = status
            if news:
                self._announce(anchor, "Expiring" if news[0] == "True" else "ExpiryBlocked", news[2])
        if patch or anchor.expired:
            unmarked = {"annotations": {keys.EXPIRED: None}} if anchor.expired else {}
            patch["metadata"] = unmarked | {"resourceVersion": anchor.version}
            await self._writes.patch(self._feed.structure.anchors, anchor.parent, anchor.name, patch, part=self.name)

    def _announce(self, anchor: Anchor, reason: str, message: str) -> None:
        self._events.warn(Subject(ANCHORS, anchor.parent, anchor.name, anchor.uid), reason, message, standing=True)
        if namespace := self._forest.namespaces.get(anchor.name):
            self._warn(namespace, reason, message)


def _soon(namespace: Namespace, lifetime: Lifetime) -> tuple[str, str, str]:
    advice = f"`kubectl hns extend {namespace.name} -n {namespace.owner}` keeps it longer"
    return "True", "Soon", f"Subnamespace {quote(namespace.name)} expires at {spell_time(lifetime.expires)}; {advice}"


def _held(name: str, found: Obstacle, outcome: str) -> tuple[str, str, str]:
    return "False", found.reason, f"Subnamespace {quote(name)} {outcome}: {found.message}"
