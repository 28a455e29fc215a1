"""Keeps each hierarchical quota's status and metrics true."""

import asyncio
import time

from prometheus_client import Gauge

from controller.features.quotas.reconciler import QuotaReconciler
from controller.runtime.reconciler import Context
from controller.runtime.schemas import StatusSchema
from shared.api.names import quote
from shared.api.quantity import ONE, Amounts, amounts
from shared.api.resource import QUOTAS, Json
from shared.feed.structure import Placement
from shared.forest.copies.crowding import freed, room_in
from shared.kube.refusals import SHARED_QUOTA, Cause
from shared.kube.runtime.events import Subject
from shared.kube.runtime.tasks import run_all

Key = tuple[str, str]

_LABELS = ["namespace", "quota", "resource"]
_GAUGES = {
    "hard": Gauge("hedgerow_quota_hard", "A hierarchical quota's limit, in cores, bytes or objects", _LABELS),
    "used": Gauge("hedgerow_quota_used", "What a hierarchical quota's subtree uses, in the same units", _LABELS),
}
# A quota is summed once for all the changes of this long. The time doubles while its usage keeps changing.
_GATHER_SECONDS, _LONGEST_GATHER_SECONDS = 0.2, 1.0


class QuotaStatusReconciler(QuotaReconciler[Key]):
    name = "quota"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._schema = StatusSchema(self._client, self._feed.structure, QUOTAS)
        self._exported: dict[Key, set[str]] = {}
        self._written: dict[Key, tuple[float, float]] = {}  # When, and for how long to gather after that.
        self._room: dict[Cause, Amounts] = {}
        self._writes.is_watched[SHARED_QUOTA] = self._room.__contains__  # A lost quota is not.
        self._subscribe(self._feed.structure.placement_changed, self._on_placement)
        self._subscribe(self._quotas.quota_changed, self._on_quota)
        self._subscribe(self._quotas.usage_changed, lambda place, *_: self.check_above(place[0]))

    async def run(self) -> None:
        await run_all(super().run(), self._resync())

    async def _resync(self) -> None:
        while seconds := self._context.settings.hrq_sync_seconds:
            await asyncio.sleep(seconds)
            self.check_all()

    def check_all(self) -> None:
        for quota in self._quotas.quotas.values():
            self.queue.add((quota.namespace, quota.name))

    def check_above(self, namespace: str) -> None:
        for quota in self._model.binding(namespace):
            if not quota.held_in:
                self._gather((quota.namespace, quota.name))

    def _gather(self, key: Key) -> None:
        at, seconds = self._written.get(key, (0, 0))
        self.queue.add_after(key, max(_GATHER_SECONDS, at + seconds - time.monotonic()))

    def _on_placement(self, placement: Placement) -> None:
        if self._model.quotas:
            old_parent = placement.old_parent
            if old_parent and not self._forest.exists(old_parent):  # Nothing says any more whose ward it was.
                self.check_all()
            self.check_above(old_parent)
            self.check_above(placement.name)

    def _on_quota(self, namespace: str, name: str, limits_changed: bool) -> None:
        if limits_changed:
            self._room.pop(_cause((namespace, name)), None)
            self.queue.add((namespace, name))
        else:
            # Mostly our own write of the status. While usage changes, answering at once would write without pause.
            self._gather((namespace, name))

    async def reconcile(self, key: Key) -> None:
        quota = self._quotas.quotas.get(*key)
        status = self._model.status(quota) if quota else {}
        self._export(key, status)
        self._offer_room(_cause(key), room_in(status))
        if not quota:
            self._written.pop(key, None)
            return
        for resource, cause in quota.flaws:
            message = f"The limit on {quote(resource)} has no effect: {cause}"
            self._events.warn(Subject(QUOTAS, *key, quota.uid), "InvalidLimit", message, topic=resource, standing=True)
        stored = quota.status or {}
        if status != stored and (status := await self._schema.storable(status)) != stored:
            patch = {"metadata": {"resourceVersion": quota.version}, "status": _replacing(stored, status)}
            now, (at, seconds) = time.monotonic(), self._written.get(key, (0, 0))
            goes_on = now - at < seconds + _GATHER_SECONDS
            self._written[key] = now, min(2 * (seconds if goes_on else _GATHER_SECONDS), _LONGEST_GATHER_SECONDS)
            await self._writes.patch(self._quotas.quotas, *key, patch)

    def _offer_room(self, cause: Cause, room: Amounts) -> None:
        before = self._room.pop(cause, None)
        if room:
            self._room[cause] = room
        self._writes.nudge(cause, freed(before, room) if before else None)

    def _export(self, key: Key, status: Json) -> None:
        resources = set(status.get("hard", ()))
        dropped = self._exported.pop(key, set()) - resources
        for field, gauge in _GAUGES.items():
            for resource in dropped:
                gauge.remove(*key, resource)
            for resource, amount in amounts(status.get(field)).items():
                gauge.labels(*key, resource).set(amount / ONE)
        if resources:
            self._exported[key] = resources


def _cause(key: Key) -> Cause:
    return Cause(SHARED_QUOTA, "/".join(key))


def _replacing(old: Json, new: Json) -> Json:
    """Make the merge patch that leaves exactly `new`."""
    merged = {key: _replacing(old[key], value) for key, value in new.items() if isinstance(old.get(key), dict)}
    return dict.fromkeys(old) | new | merged
