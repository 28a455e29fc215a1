"""Carries out one step for a delivered object, with writes that fail rather than act on anything but what was seen."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from controller.copies.reports import cause_of
from controller.copies.writer import HELD
from controller.features.shares.caches import KindCaches
from controller.kept.removal import delete, revoke
from controller.runtime.failures import Obstacle
from shared.api.resource import Json, Resource
from shared.forest.features.shares.held import Held
from shared.forest.features.shares.offers import Offer, Ref
from shared.forest.features.shares.plans import Action, delivered_object, release_patch
from shared.forest.features.shares.supplies import DATA_FIELDS, Supply
from shared.kube.client import Client
from shared.kube.errors import ApiError, KubeError
from shared.kube.runtime.events import Subject, timestamp
from shared.kube.runtime.queue import Stale
from shared.kube.runtime.writes import Write, Writes


@asynccontextmanager
async def withholding(resource: Resource) -> AsyncIterator[None]:
    """Keep what other webhooks say about a Secret out of Events and the log."""
    try:
        yield
    except KubeError as error:
        error.args = (cause_of(resource, error),)
        raise


class DeliveryWriter:
    def __init__(self, client: Client, writes: Writes, caches: KindCaches, place: Ref, found: Held | None) -> None:
        self.subject = Subject(caches.resource, place.namespace, place.name, found.uid if found else "")
        self._client = client
        self._writes = writes
        self._caches = caches
        self._resource = caches.resource
        self._place = place
        self._found = found

    async def deliver(self, action: Action, offer: Offer, supply: Supply) -> None:
        found, place, stored = self._found, self._place, dict[str, Json]()
        if found and action is Action.RECREATE:
            if not await self._delete(found):
                raise Obstacle(HELD)
            found = None
        elif found and found.plain and not found.pulls:
            stored = {"metadata": {"uid": found.uid, "resourceVersion": found.version, "annotations": found.marks}}
        elif found:
            stored = await self._stored(found)
        body = delivered_object(offer, supply, place, stored, timestamp(), pulls=bool(found and found.pulls))

        async def call(dry_run: bool) -> Json:
            sent = (self._client.replace if found else self._client.create)(self._resource, body, dry_run=dry_run)
            return await (sent if dry_run else self._caches.delivered.write(place.namespace, place.name, sent))

        # Whoever rotates a source may be taking the old content away, so an update does not wait long.
        wanted = offer.ref, supply.digest, supply.version
        write = Write(self.subject, wanted, found.version if found else None, urgent=found is not None)
        try:
            await self._writes.send(write, call, lambda written: _altered(body, written))
        except ApiError as error:
            if error.reason == "AlreadyExists":
                await self._caches.read(place.namespace, place.name, metadata_only=True)
            raise

    async def remove(self, action: Action, found: Held) -> None:
        if action is Action.DELETE:
            await self._delete(found)
        elif action is Action.REVOKE:
            await revoke(self._client, self._resource, await self._stored(found))
        elif action is Action.EVICT:
            patch: Json = {"metadata": {"resourceVersion": found.version, "finalizers": None}}
            await self._client.patch(self._resource, self._place.name, self._place.namespace, patch)
        else:
            await self._client.patch(self._resource, self._place.name, self._place.namespace, release_patch(found))
        self._writes.forget(self.subject)

    async def _stored(self, found: Held) -> Json:
        stored = await self._client.get(self._resource, self._place.name, self._place.namespace)
        if (stored["metadata"]["uid"], stored["metadata"]["resourceVersion"]) != (found.uid, found.version):
            raise Stale("the object has changed")
        return stored

    async def _delete(self, found: Held) -> bool:
        return await delete(self._client, self._resource, *self._place[1:], found.uid, found.version)


def _altered(sent: Json, written: Json) -> list[str]:
    """Name fields, and never a key of the data."""
    fields = [field for field in DATA_FIELDS if (sent.get(field) or {}) != (written.get(field) or {})]
    labels, annotations = (written["metadata"].get(field) or {} for field in ("labels", "annotations"))
    fields += ["metadata.labels"] if not sent["metadata"]["labels"].items() <= labels.items() else []
    return fields + ([] if sent["metadata"]["annotations"].items() <= annotations.items() else ["metadata.annotations"])
