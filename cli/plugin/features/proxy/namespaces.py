"""Reads, creates, changes and deletes a Namespace by way of its anchor, with only the caller's rights."""

import asyncio
import time
from collections.abc import AsyncIterator
from enum import Enum, auto
from typing import NamedTuple

from cli.plugin.dry_run.visibility import ask_settings
from cli.plugin.features.proxy.edits import Changes, Wanted, declared, forbidden, sketch
from cli.plugin.features.proxy.messages import not_found, warn_caller, warnings
from cli.plugin.hierarchy.anchors import new_anchor, readiness
from cli.plugin.hierarchy.removal import saved_anchor
from cli.plugin.runtime.session import find_if_allowed, or_refusal
from resourcelist.options import refusal
from shared.api import keys
from shared.api.lifetimes import SetAside
from shared.api.models import AnchorState
from shared.api.names import is_dns_label, quote
from shared.api.resource import ANCHORS, NAMESPACES, Json
from shared.forest.metadata.pod_security import KEYS as POD_SECURITY
from shared.kube.client import Client
from shared.kube.errors import ApiError

# How long an API server's authoriser may take to see a RoleBinding that is stored.
_RIGHTS_SECONDS = 5
_CONTROLLER_SECONDS = 10
_HOPELESS = ("Conflict", "Forbidden", "Deleted", "Detached")


class Found(NamedTuple):
    namespace: Json
    anchor: Json | None  # None for a full namespace, and where the caller may not read it.


class _Name(Enum):
    FREE = auto()
    GOING = auto()
    TAKEN = auto()  # Or the caller has no way to tell.


async def polls(seconds: float) -> AsyncIterator[None]:
    """Yield at once, and then less and less often until the time is up."""
    deadline, pause = time.monotonic() + seconds, 0.02
    yield
    while time.monotonic() < deadline:
        await asyncio.sleep(pause := min(1.3 * pause, 0.5))
        yield


def _is_terminating(item: Json) -> bool:
    return "deletionTimestamp" in item["metadata"]


def _state(anchor: Json) -> str:
    return (anchor.get("status") or {}).get("status") or AnchorState.MISSING


def is_set_aside(namespace: Json) -> bool:
    return keys.SET_ASIDE in (namespace["metadata"].get("labels") or {})


class Namespaces:
    def __init__(self, client: Client, parent: str, timeout: float) -> None:
        self.client = client
        self.parent = parent
        self._timeout = timeout
        self._fresh_until: dict[str, float] = {}
        self._deleted: set[str] = set()  # By UID. An anchor may keep its namespace, and tools wait for that to go.

    def is_fresh(self, name: str) -> bool:
        """Say whether a namespace has only just become ready, so that a refusal may not last."""
        return time.monotonic() < self._fresh_until.get(name, 0)

    async def find(self, name: str, *, unready: bool = False) -> Found:
        """Raise 404 only for a name that is known to be free. With `unready`, an anchor alone will do."""
        if not is_dns_label(name):
            raise not_found(name)
        item, anchor = await asyncio.gather(
            or_refusal(self.client.find(NAMESPACES, name)), find_if_allowed(self.client, ANCHORS, name, self.parent)
        )
        if isinstance(item, dict):
            owner = (item["metadata"].get("annotations") or {}).get(keys.SUBNAMESPACE_OF)
            if owner != self.parent:
                anchor = await find_if_allowed(self.client, ANCHORS, name, owner) if owner else None
            if is_set_aside(item) or (
                item["metadata"]["uid"] in self._deleted and not (anchor or _is_terminating(item))
            ):
                raise not_found(name)
            return Found(item, anchor)
        # A tenant loses its rights in a namespace some time before that has gone.
        if anchor and (_is_terminating(anchor) or (unready and _state(anchor) == AnchorState.MISSING)):
            return Found(sketch(anchor), anchor)
        if item is None or (anchor and _state(anchor) == AnchorState.MISSING):
            raise not_found(name)
        match _Name.TAKEN if anchor else await self._try_name(name):
            case _Name.FREE:
                raise not_found(name)
            case _Name.GOING:
                return Found(sketch(new_anchor(name, self.parent)) | {"status": {"phase": "Terminating"}}, None)
        raise item

    async def _try_name(self, name: str) -> _Name:
        """Ask by a dry run, so the answer tells the caller no more than an attempt to take the name would."""
        muted = warnings.set([])
        try:
            await self.client.create(ANCHORS, new_anchor(name, self.parent), dry_run=True)
        except ApiError as error:
            if error.has_cause(keys.CAUSE_NAME_TERMINATING):
                return _Name.GOING
            if error.code != 403 or f'"{ANCHORS.name}" denied the request' not in error.message:
                return _Name.TAKEN
            # Our webhook looks at a tree's rules only for a free name, but does not look up an unmanaged one.
            told = await ask_settings(self.client, [self.parent])
            return _Name.FREE if told and told.scope.manages(name) and told.scope.manages(self.parent) else _Name.TAKEN
        finally:
            warnings.reset(muted)
        return _Name.FREE

    async def create(self, anchor: Json, *, dry_run: bool) -> Found:
        name = anchor["metadata"]["name"]
        await self._check_not_overridden(anchor, dict(declared(anchor)), is_new=True)
        async for _ in polls(self._timeout):
            try:
                stored = await self.client.create(ANCHORS, anchor, dry_run=dry_run)
                return Found(sketch(stored), stored) if dry_run else await self._await_namespace(stored)
            except ApiError as error:
                await self._check_is_going(name, error, dry_run=dry_run)
        raise refusal(409, "AlreadyExists", f"object is being deleted: namespaces {quote(name)} already exists")

    async def restore_if_set_aside(self, name: str) -> None:
        """Raise if it stays set aside, since what is deployed there would never run, and would be deleted with it."""
        if not (item := await find_if_allowed(self.client, NAMESPACES, name)) or not is_set_aside(item):
            return
        metadata, why = item["metadata"], ""
        record = SetAside.read(metadata.get("annotations") or {}, metadata["uid"])
        if record and record.parent == self.parent and not _is_terminating(item):
            try:
                await self.create(saved_anchor(name, record), dry_run=False)
            except ApiError as error:
                why = f" ({error.message})"
            if not is_set_aside(await self.client.get(NAMESPACES, name)):
                warn_caller(f"namespace {quote(name)} was set aside, and this release has restored it")
                return
        remedy = f"first run `kubectl hns restore {metadata['labels'][keys.SET_ASIDE]}`"
        raise refusal(403, "Forbidden", f"cannot deploy into {quote(name)}: it is set aside{why}; {remedy}")

    async def _check_is_going(self, name: str, error: ApiError, *, dry_run: bool) -> None:
        """Return only if the name is about to be free. Tools go on after AlreadyExists, so that waits for Ready too."""
        taken = refusal(409, "AlreadyExists", f"namespaces {quote(name)} already exists")
        if error.code == 403 and (item := await find_if_allowed(self.client, NAMESPACES, name)):
            raise error if is_set_aside(item) else taken
        if error.code != 409 or "already exists" not in error.message:
            raise error
        if dry_run:
            raise taken
        if error.has_cause(keys.CAUSE_NAME_TERMINATING):
            return
        if error.reason != "AlreadyExists":
            raise refusal(409, "AlreadyExists", f"{taken.message}, and names are unique across the cluster")
        anchor = await self.client.find(ANCHORS, name, self.parent)
        if anchor and not _is_terminating(anchor):
            if _state(anchor) == AnchorState.MISSING:
                await self._await_namespace(anchor)
            raise taken

    async def _await_namespace(self, anchor: Json) -> Found:
        name = anchor["metadata"]["name"]
        async for _ in polls(self._timeout):
            state = readiness(latest := await self.client.find(ANCHORS, name, self.parent))
            if state.ready or state.reason in _HOPELESS:
                break
        if not (latest and state.ready):
            code, reason = (409, "Conflict") if state.reason in _HOPELESS else (504, "Timeout")
            raise refusal(code, reason, f"subnamespace {quote(name)} is not ready ({state.reason}): {state.message}")
        now = time.monotonic()
        self._fresh_until = {other: until for other, until in self._fresh_until.items() if until > now}
        self._fresh_until[name] = now + _RIGHTS_SECONDS
        async for _ in polls(_RIGHTS_SECONDS):
            if (item := await find_if_allowed(self.client, NAMESPACES, name)) and not is_set_aside(item):
                if item["metadata"]["creationTimestamp"] < anchor["metadata"]["creationTimestamp"]:
                    warn_caller(f"namespace {quote(name)} had been kept, and is back with all that it held")
                return Found(item, latest)
        warn_caller(f"you may not read namespace {quote(name)}: no binding of yours propagates to it")
        return Found(sketch(latest), latest)

    async def update(self, found: Found, anchor: Json, changes: Changes, *, dry_run: bool) -> Found:
        """Store the anchor, and wait until the Namespace shows it, since tools read that back at once."""
        name, asked = anchor["metadata"]["name"], declared(anchor).keys() | declared(found.anchor or anchor).keys()
        due = await self._check_not_overridden(anchor, {key: changes[key] for key in changes.keys() & asked})
        stored = await self.client.replace(ANCHORS, anchor, dry_run=dry_run)
        if dry_run or not due:
            return Found(found.namespace, stored)
        async for _ in polls(_CONTROLLER_SECONDS):
            pairs = Wanted.read(item := await self.client.get(NAMESPACES, name)).pairs
            if all(pairs.get(key) == value for key, value in due.items()):
                return Found(item, stored)
        warn_caller(f"the anchor of {quote(name)} is changed, but its namespace does not show that yet")
        return Found(item, stored)

    async def _check_not_overridden(self, anchor: Json, changes: Changes, *, is_new: bool = False) -> Changes:
        """Give the values that the Namespace will have. An ancestor's wins, so a tool would set its own for ever."""
        name, parent = anchor["metadata"]["name"], anchor["metadata"]["namespace"]
        item = await find_if_allowed(self.client, NAMESPACES, parent) if changes else None
        above = Wanted.read(item).pairs if item else {}
        for key, value in changes.items():
            if value is not None and above.get(key, value) != value and key[1] not in POD_SECURITY:
                # If the key is not managed at all, admission has the better explanation.
                await (self.client.create if is_new else self.client.replace)(ANCHORS, anchor, dry_run=True)
                raise forbidden(name, key, f"it inherits the value {quote(above[key], 80)} from {quote(parent)}")
        return {key: above.get(key) if value is None else value for key, value in changes.items()}

    async def delete(self, namespace: Json, anchor: Json, *, dry_run: bool) -> None:
        """Wait until the namespace is terminating or is known to stay, so that a tool's next read is not misled."""
        name, parent, uid = (anchor["metadata"][key] for key in ("name", "namespace", "uid"))
        await self.client.delete(ANCHORS, name, parent, uid=uid, dry_run=dry_run)
        if dry_run:
            return
        self._fresh_until.pop(name, None)
        self._deleted.add(namespace["metadata"].get("uid", ""))
        async for _ in polls(_CONTROLLER_SECONDS):
            remains = await find_if_allowed(self.client, ANCHORS, name, parent)
            if not (item := await find_if_allowed(self.client, NAMESPACES, name)) or _is_terminating(item):
                return
            if not remains:
                fate = "set aside for a while" if is_set_aside(item) else "kept"
                warn_caller(f"the anchor is deleted, and namespace {quote(name)} is {fate}; creating it brings it back")
                return
