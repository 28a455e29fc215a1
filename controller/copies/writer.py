"""Carries out one step of a plan, with writes that fail rather than act on anything but what was seen."""

from collections.abc import Awaitable
from dataclasses import replace

from controller.runtime.failures import Obstacle
from shared.api import keys
from shared.api.resource import CONFIG_MAPS, RESOURCE_QUOTAS, ROLE_BINDINGS, SECRETS, Json
from shared.feed.tracked import Tracked
from shared.forest.copies.content import Content, new_copy, overlay, project
from shared.forest.copies.generated_fields import needs_new_address
from shared.forest.copies.plans import Action, Copy, Phase, Step
from shared.forest.copies.revocation import MOST_ADDED_BYTES, added_bytes, needed_finalizers, revocation, taken_over
from shared.kube.client import Client
from shared.kube.differences import differences
from shared.kube.errors import ApiError
from shared.kube.runtime.queue import Stale
from shared.kube.runtime.writes import Attempt, version_of

# Recreating a claim could lose its data, and recreating a Job would run it again.
SAFE_TO_RECREATE = (CONFIG_MAPS.name, SECRETS.name, "services", RESOURCE_QUOTAS.name, ROLE_BINDINGS.name)
_IMMUTABILITY = ("immutable", "cannot change", "may not change")
HELD = "an outdated object of that name is being deleted, and its finalizers keep it there"


class CopyWriter:
    def __init__(self, client: Client, kind: Tracked, namespace: str, step: Step, attempt: Attempt | None) -> None:
        """A step that only removes something needs no `attempt`."""
        self.altered: list[str] = []  # What another webhook has changed of the content, which is accepted.
        self._attempt = attempt
        self._client = client
        self._kind = kind
        self._resource = kind.resource
        self._namespace = namespace
        self._step = step

    async def write(self, *, source_changed: bool) -> bool:
        """Take the step, and say whether it needed a write."""
        try:
            return await self._write(source_changed=source_changed)
        except ApiError as error:
            if not (error.too_large and (existing := self._step.existing)):
                raise
            stored = await self._client.get(self._resource, self._step.name, self._namespace, metadata_only=True)
            if self._step.source and added_bytes(stored) <= MOST_ADDED_BYTES:  # The content is what does not fit.
                raise
        # A tenant can add finalizers and owners until etcd has no room for an update, or even a deletion timestamp.
        kept = needed_finalizers(self._resource, stored)
        patch = {"metadata": {"resourceVersion": existing.version, "finalizers": kept, "ownerReferences": None}}
        call = self._client.patch(self._resource, self._step.name, self._namespace, patch)
        written = await self._kind.copies.write(self._namespace, self._step.name, call)
        self._step = self._step._replace(existing=replace(existing, version=written["metadata"]["resourceVersion"]))
        return await self._write(source_changed=source_changed)

    async def _write(self, *, source_changed: bool) -> bool:
        step, existing = self._step, self._step.existing
        content = step.content
        if step.action is Action.CREATE and content:
            if self._attempt and self._attempt.probing:
                trial = await self._client.create(self._resource, self._body(content), dry_run=True)
                self._attempt.probed(self._lost_label(trial))
            await self._store(self._client.create(self._resource, self._body(content)), content)
        elif step.action in (Action.UPDATE, Action.OVERWRITE) and content:
            return await self._update(content, source_changed=source_changed)
        elif step.action is Action.DELETE and existing:
            await self._delete(existing.uid, existing.version)
        elif step.action is Action.REVOKE and existing:
            stored = await self._client.get(self._resource, step.name, self._namespace)
            if stored["metadata"]["resourceVersion"] != existing.version:
                raise Stale("the object has changed")
            await self._revoke(stored)
        else:
            raise Obstacle(HELD)
        return True

    def _body(self, content: Content) -> Json:
        return new_copy(self._resource, content, self._step.origin, self._namespace, self._step.name)

    async def _update(self, content: Content, *, source_changed: bool) -> bool:
        existing = self._step.existing
        copy = existing if isinstance(existing, Copy) else None
        unexplained = copy is not None and copy.origin == self._step.origin and not source_changed
        if copy and copy.plain and not unexplained:
            stored: Json = {"metadata": {"uid": copy.uid, "resourceVersion": copy.version}}
        else:
            stored = await self._client.get(self._resource, self._step.name, self._namespace)
            if not existing or stored["metadata"]["uid"] != existing.uid:
                raise Stale("the object has been replaced")
        body = overlay(self._resource, self._body(content), stored)
        if not copy:
            body = taken_over(self._resource, body)
        if needs_new_address(self._resource, body, stored):
            await self._recreate(content, stored)
            return True
        try:
            # Another webhook may be mutating the copy, and writing again would only start a fight.
            if unexplained or (self._attempt and self._attempt.probing):
                trial = await self._client.replace(self._resource, body, dry_run=True)
                if self._attempt:
                    self._attempt.probed(self._lost_label(trial))
                result = Copy.read(self._resource, trial) if unexplained else None
                if copy and result and (result.origin, result.digest) == (copy.origin, copy.digest):
                    self._accept(trial, result.digest, content)
                    return False
            await self._store(self._client.replace(self._resource, body), content)
        except ApiError as error:
            if not (is_immutable(error) and self._resource.name in SAFE_TO_RECREATE):
                raise
            await self._recreate(content, stored)
        return True

    async def _recreate(self, content: Content, stored: Json) -> None:
        metadata = stored["metadata"]
        if "deletionTimestamp" in metadata:
            wanted, gone = True, await self._revoke(stored)
        else:
            # An outdated copy is better than none, except where it grants access.
            wanted = self._resource.name == ROLE_BINDINGS.name or await self._try_creating(content)
            gone = await self._delete(metadata["uid"], metadata["resourceVersion"])
        if not (gone or await self._evict(stored)):
            raise Obstacle(HELD)
        if wanted:
            await self._store(self._client.create(self._resource, self._body(content)), content)

    async def _evict(self, stored: Json) -> bool:
        """Let no finalizer keep an enforced source's name from it, and say whether that has freed the name."""
        source, kept = self._step.source, needed_finalizers(self._resource, stored)
        if not (source and source.reach.enforced) or kept == stored["metadata"].get("finalizers", []):
            return False
        patch = {"metadata": {"uid": stored["metadata"]["uid"], "finalizers": kept}}
        await self._store(self._client.patch(self._resource, self._step.name, self._namespace, patch), None)
        return not kept

    async def _try_creating(self, content: Content) -> bool:
        """Raise if the replacement would be refused. A namespace that is going takes none, but must lose the old."""
        try:
            await self._client.create(self._resource, self._body(content), dry_run=True)
        except ApiError as error:
            if error.namespace_terminating and self._step.phase is not Phase.LIMITS:
                return False
            if error.reason != "AlreadyExists" and not lacks_room_for_both(error) and not self._must_go(error):
                raise
        return True

    def _must_go(self, refusal: ApiError) -> bool:
        """Data does not outlast its own source, nor stay because a tenant has filled the subtree's quota."""
        copy = self._step.existing
        if self._resource.name not in (SECRETS.name, CONFIG_MAPS.name) or not isinstance(copy, Copy):
            return False
        return copy.origin != self._step.origin or "hierarchical quota" in refusal.message

    async def _delete(self, uid: str, version: str) -> bool:
        """Say whether the name is free."""
        try:
            left = await self._client.delete(self._resource, self._step.name, self._namespace, uid=uid, version=version)
            # A finalizer keeps the object in force, and the steps after this one count on its being gone.
            return not (left.get("metadata") or {}).get("finalizers") or await self._revoke(left)
        except ApiError as error:
            if error.reason != "NotFound":
                raise
        return True

    async def _revoke(self, stored: Json) -> bool:
        """Make an object harmless, and say whether that has removed it."""
        if not (patch := revocation(self._resource, stored)):
            return False
        patch["metadata"] = patch.get("metadata", {}) | {"resourceVersion": stored["metadata"]["resourceVersion"]}
        await self._store(self._client.patch(self._resource, self._step.name, self._namespace, patch), None)
        return "finalizers" in patch["metadata"]

    async def _store(self, call: Awaitable[Json], content: Content | None) -> None:
        written = await self._kind.copies.write(self._namespace, self._step.name, call)
        if not content:
            return
        lost = self._lost_label(written)
        if self._attempt:
            self._attempt.stored(lost, version_of(written))
        if lost:
            raise Obstacle(f"another webhook changes its {keys.INHERITED_FROM} label")
        cached = self._kind.copies.get(self._namespace, self._step.name)
        if (not cached or cached.digest != content.digest) and (result := Copy.read(self._resource, written)):
            self.altered = self._accept(written, result.digest, content)

    def _lost_label(self, written: Json) -> list[str]:
        origin = (written["metadata"].get("labels") or {}).get(keys.INHERITED_FROM)
        return [] if origin == self._step.origin else [f"metadata.labels[{keys.INHERITED_FROM}]"]

    def _accept(self, stored: Json, stored_digest: bytes, content: Content) -> list[str]:
        """Take a copy that another webhook mutates as up to date, and name the fields that it has changed."""
        # A webhook that stamps every object has stamped the source too, so annotations are left out.
        sent = content.projection | {"metadata": {"labels": content.projection["metadata"]["labels"]}}
        altered = differences(sent, project(self._resource, stored))
        cached = self._kind.copies.get(self._namespace, self._step.name)
        if cached and cached.digest == stored_digest:
            cached.accepted, cached.altered = content.digest, bool(altered)
        return altered


def is_immutable(error: ApiError) -> bool:
    """Tell the API server's own verdict from that of a webhook or a policy, which may use the same code and words."""
    if error.code != 422 or error.message.startswith("admission "):
        return False
    complaints = [cause.get("message", "") for cause in error.causes if cause.get("field")]
    return any(word in complaint for complaint in complaints for word in _IMMUTABILITY)


def lacks_room_for_both(error: ApiError) -> bool:
    """A full quota refuses the trial, but the old copy is about to make room."""
    used, _, limit = error.message.rpartition("used: ")[2].partition(", limited: ")
    return "exceeded quota" in error.message and used == limit and "=0," not in f"{used},"
