"""Writes one kept object, with writes that fail rather than act on anything but what was seen."""

from collections.abc import Awaitable, Callable

from controller.copies.writer import HELD, SAFE_TO_RECREATE, is_immutable, lacks_room_for_both
from controller.kept.removal import delete, revoke
from controller.runtime.failures import Obstacle
from controller.runtime.reconciler import Context
from shared.api import keys
from shared.api.names import quote
from shared.api.resource import ROLE_BINDINGS, ROLES, Json
from shared.forest.copies.content import overlay, project
from shared.forest.copies.generated_fields import needs_new_address
from shared.forest.copies.revocation import MOST_ADDED_BYTES, added_bytes, needed_finalizers, taken_over
from shared.forest.kept import Action, Kept, Wanted, has_other_writers, plan_kept, rank_of
from shared.forest.ownership import Rank
from shared.kube.differences import differences
from shared.kube.errors import ApiError
from shared.kube.runtime.events import Subject
from shared.kube.runtime.informer import Informer
from shared.kube.runtime.queue import Stale
from shared.kube.runtime.writes import Attempt, Write, version_of


class NameTaken(Obstacle):
    def __init__(self, holder: Rank) -> None:
        whose = "an object of the namespace's own" if holder is Rank.OWN else f"a {holder.word}'s object"
        super().__init__(f"{'a copy' if holder is Rank.COPY else whose} has that name")
        self.holder = holder


class KeptWriter:
    def __init__(
        self,
        context: Context,
        cache: Informer[Kept],
        rank: Rank,
        place: tuple[str, str],
        confirm: Callable[[], Awaitable[None]],
    ) -> None:
        self._context = context
        self._client = context.client
        self._cache = cache
        self._resource = cache.resource
        self._rank = rank
        self._namespace, self._name = place
        self._confirm = confirm
        self._kept = cache.get(*place)
        self._subject = Subject(cache.resource, *place, self._kept.uid if self._kept else "")

    async def put(self, wanted: Wanted, *, look_first: bool) -> None:
        """Create, update or take over the object."""
        if not (self._kept or look_first):
            try:
                return await self._store(wanted, None)
            except ApiError as error:
                if error.reason != "AlreadyExists":
                    raise
        stored = await self._client.find(self._resource, self._name, self._namespace)
        if self._kept and not (stored and stored["metadata"]["resourceVersion"] == self._kept.version):
            raise Stale("the object has changed")
        if stored and not self._kept:
            self._require_right_of_way(wanted, stored)
        elif stored and plan_kept(wanted, self._kept) is Action.VERIFY and await self._is_as_sent(wanted, stored):
            return self._accept(stored)
        return await self._store(wanted, stored)

    async def remove(self) -> None:
        if not (kept := self._kept):
            return
        await self._confirm()
        if not kept.terminating:
            await self._delete(kept.uid, kept.version)
        elif (stored := await self._client.find(self._resource, self._name, self._namespace)) and (
            stored["metadata"]["uid"] == kept.uid
        ):
            await revoke(self._client, self._resource, stored)
        self._context.writes.forget(self._subject)

    def _require_right_of_way(self, wanted: Wanted, stored: Json) -> None:
        holder = rank_of(stored["metadata"])
        if holder is self._rank:
            raise Stale("the cache has yet to show the object")
        if holder < self._rank and not (holder is Rank.OWN and wanted.replaces and wanted.replaces(stored)):
            raise NameTaken(holder)

    async def _is_as_sent(self, wanted: Wanted, stored: Json) -> bool:
        """Tell defaults from drift. Mostly the object itself shows that, and a restart then costs only a read."""
        sent, found = project(self._resource, wanted.body), project(self._resource, stored)
        if not differences(sent, found) and not has_other_writers(self._resource, stored):
            return not differences(wanted.body["metadata"], stored["metadata"])
        try:
            body = overlay(self._resource, wanted.within(self._namespace), stored)
            trial = await self._client.replace(self._resource, body, dry_run=True)
        except ApiError as error:
            if is_immutable(error):
                return False
            raise
        return Kept.read(self._resource, trial).digest == Kept.read(self._resource, stored).digest

    async def _store(self, wanted: Wanted, stored: Json | None) -> None:
        narrows = stored is not None and self._resource.name in (ROLE_BINDINGS.name, ROLES.name)
        write = Write(self._subject, wanted.stamp, stored and version_of(stored), protects=True, urgent=narrows)
        with self._context.writes.attempt(write) as attempt:
            if prepare := self._context.preparations.get(self._resource.name):
                await prepare(stored, wanted.within(self._namespace))
            if stored:
                written = await self._replace(wanted, stored, attempt)
            else:
                written = await self._send(self._client.create, wanted.within(self._namespace), attempt)
            attempt.stored(lost := self._lost_marks(written), version_of(written))
        if lost:
            raise Obstacle(f"another webhook changes its {keys.KEPT_BY} label")
        self._accept(written)
        if stored and rank_of(stored["metadata"]) is Rank.OWN:
            message = f"This object was taken over by the {self._rank.word} {quote(wanted.keeper)}"
            self._context.events.warn(
                self._subject._replace(uid=stored["metadata"]["uid"]), "ObjectOverwritten", message
            )

    async def _replace(self, wanted: Wanted, stored: Json, attempt: Attempt) -> Json:
        body = overlay(self._resource, wanted.within(self._namespace), stored)
        if rank_of(stored["metadata"]) is Rank.OWN:
            # Its owners would have it deleted, and with enough of those etcd has no room for an update.
            body = taken_over(self._resource, body)
            body["metadata"].pop("ownerReferences", None)
            if added_bytes(body) > MOST_ADDED_BYTES:
                body["metadata"]["finalizers"] = needed_finalizers(self._resource, stored)
        if not needs_new_address(self._resource, body, stored):
            try:
                return await self._send(self._client.replace, body, attempt)
            except ApiError as error:
                if not (is_immutable(error) and self._resource.name in SAFE_TO_RECREATE):
                    raise
        await self._make_way(wanted, stored)
        return await self._send(self._client.create, wanted.within(self._namespace), attempt)

    async def _make_way(self, wanted: Wanted, stored: Json) -> None:
        """An outdated object is better than none, except where it grants access."""
        metadata = stored["metadata"]
        if self._resource.name != ROLE_BINDINGS.name and "deletionTimestamp" not in metadata:
            try:
                await self._client.create(self._resource, wanted.within(self._namespace), dry_run=True)
            except ApiError as error:
                if error.reason != "AlreadyExists" and not lacks_room_for_both(error):
                    raise
        await self._confirm()
        if "deletionTimestamp" in metadata:
            gone = await revoke(self._client, self._resource, stored)
        else:
            gone = await self._delete(metadata["uid"], metadata["resourceVersion"])
        if not gone:
            raise Obstacle(HELD)

    async def _send(self, call: Callable[..., Awaitable[Json]], body: Json, attempt: Attempt) -> Json:
        if attempt.probing:
            attempt.probed(self._lost_marks(await call(self._resource, body, dry_run=True)))
        written = call(self._resource, body)
        return await self._cache.write(self._namespace, self._name, written)

    async def _delete(self, uid: str, version: str) -> bool:
        return await delete(self._client, self._resource, self._namespace, self._name, uid, version)

    def _lost_marks(self, written: Json) -> list[str]:
        return [] if rank_of(written["metadata"]) is self._rank else [f"metadata.labels[{keys.KEPT_BY}]"]

    def _accept(self, stored: Json) -> None:
        cached = self._cache.get(self._namespace, self._name)
        if cached and cached.version == stored["metadata"]["resourceVersion"]:
            cached.verified = True
