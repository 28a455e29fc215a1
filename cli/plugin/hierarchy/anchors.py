"""`create`, and `delete` of a single anchor."""

import asyncio
import math
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from typing import NamedTuple

import click

from cli.plugin.render.terminal import say, warn
from cli.plugin.runtime.session import NOT_INSTALLED, Session, attempting, find_if_allowed
from shared.api.keys import CAUSE_NAME_TERMINATING
from shared.api.names import quote
from shared.api.resource import ANCHORS, NAMESPACES, Json
from shared.kube.client import Client, Query, named
from shared.kube.errors import ApiError

_HOPELESS = ("Conflict", "Forbidden", "Deleted")
_POLL_SECONDS = 0.25
_WATCH_SECONDS = 300


class Readiness(NamedTuple):
    ready: bool
    reason: str
    message: str


def readiness(anchor: Json | None) -> Readiness:
    if anchor is None:
        return Readiness(False, "Deleted", "its anchor was deleted in the meantime")
    for condition in (anchor.get("status") or {}).get("conditions") or []:
        if condition["type"] == "Ready":
            return Readiness(condition["status"] == "True", condition["reason"], condition["message"])
    return Readiness(False, "Pending", "no controller has reported on its anchor; check that Hedgerow is running")


def new_anchor(child: str, parent: str, content: Json | None = None) -> Json:
    """`content` may hold a `spec`, and more `metadata`."""
    content = content or {}
    metadata = content.get("metadata", {}) | {"name": child, "namespace": parent}
    return ANCHORS.type_meta | {"metadata": metadata, "spec": content.get("spec", {})}


async def create(
    session: Session, child: str, content: Json, *, wait: bool, timeout: float, if_absent: bool = False
) -> None:
    client, parent = session
    deadline = asyncio.get_running_loop().time() + timeout if timeout else math.inf
    body = new_anchor(child, parent, content)
    with attempting(f"create subnamespace {quote(child)} in {quote(parent)}"):
        try:
            anchor = await (
                _create_once_free(client, body, timeout, deadline) if wait else client.create(ANCHORS, body)
            )
            say(f"Created the anchor for subnamespace {quote(child)} in {quote(parent)}")
        except ApiError:
            # Admission comes first, so an anchor that exists may be refused for any reason.
            if not (if_absent and (stored := await existing(client, child, parent))):
                raise
            anchor = stored
            say(already_exists(child, parent))
    if wait:
        with attempting(f"wait for subnamespace {quote(child)}"):
            await wait_until_ready(client, anchor, timeout, deadline)
        say(f"Subnamespace {quote(child)} is ready")


async def existing(client: Client, child: str, parent: str) -> Json | None:
    """Give the anchor, unless it is being deleted or has no claim to its name."""
    stored = await find_if_allowed(client, ANCHORS, child, parent)
    is_vain = not stored or "deletionTimestamp" in stored["metadata"] or readiness(stored).reason in _HOPELESS
    return None if is_vain else stored


def already_exists(child: str, parent: str) -> str:
    return f"Subnamespace {quote(child)} already exists in {quote(parent)}, and was left as it is"


async def _create_once_free(client: Client, body: Json, timeout: float, deadline: float) -> Json:
    """Create the anchor. If the name is taken, wait only while its holder is being deleted."""
    child, parent = body["metadata"]["name"], body["metadata"]["namespace"]
    told, going = False, True
    while True:
        try:
            return await client.create(ANCHORS, body)
        except ApiError as error:
            if error.code != 409:
                raise
            # Try once more even if the holder is not terminating, since it may just have gone.
            was_going, going = going, await _is_going(client, child, parent, error, seen_going=told)
            if not (going or was_going):
                raise
        if going:
            if asyncio.get_running_loop().time() > deadline:
                raise click.ClickException(
                    f"cannot create subnamespace {quote(child)}: the last one of that name is still being deleted "
                    f"after {timeout:g}s; `kubectl describe namespace {child}` says what holds it up"
                )
            if not told:
                warn(f"Waiting for the last {quote(child)} to be deleted")
            told = True
            await asyncio.sleep(_POLL_SECONDS)


async def _is_going(client: Client, name: str, parent: str, refusal: ApiError, *, seen_going: bool) -> bool:
    from shared.forest.records import Anchor, Namespace  # These take longer to import than a creation takes.

    if refusal.has_cause(CAUSE_NAME_TERMINATING):
        return True
    if (old := await find_if_allowed(client, ANCHORS, name, parent)) and Anchor.read(old).terminating:
        return True
    seen = set()
    while name not in seen and (item := await find_if_allowed(client, NAMESPACES, name)):
        seen.add(name)
        if (namespace := Namespace.read(item)).terminating:
            return True
        stored = await find_if_allowed(client, ANCHORS, name, namespace.owner) if namespace.owner else None
        if not stored or (anchor := Anchor.read(stored)).keeps:
            break
        if anchor.terminating:
            return True
        name = namespace.owner
    # A tenant loses its rights in a namespace some time before that has gone.
    return seen_going and not seen


async def wait_until_ready(client: Client, anchor: Json, timeout: float, deadline: float) -> None:
    name, state, waited = anchor["metadata"]["name"], readiness(anchor), ""
    if state.ready:
        return
    try:
        async with asyncio.timeout_at(deadline if timeout else None), aclosing(_versions(client, anchor)) as versions:
            async for version in versions:
                state = readiness(version)
                if state.ready:
                    return
                # If the anchor is not being deleted, the terminating namespace is an earlier one of that name.
                leaving = version and "deletionTimestamp" in version["metadata"]
                if state.reason in _HOPELESS or (state.reason == "Terminating" and leaving):
                    break
    except TimeoutError:
        waited = f" after {timeout:g}s"
    raise click.ClickException(f"subnamespace {quote(name)} is not ready{waited} ({state.reason}): {state.message}")


async def _versions(client: Client, anchor: Json) -> AsyncGenerator[Json | None]:
    """Give each later state of an anchor, and None if it goes."""
    name, parent, version = (anchor["metadata"][key] for key in ("name", "namespace", "resourceVersion"))
    while True:
        try:
            async with client.watch(ANCHORS, Query(parent, fields=named(name)), version, _WATCH_SECONDS) as events:
                async for event in events:
                    if event["type"] != "BOOKMARK":
                        yield None if event["type"] == "DELETED" else event["object"]
        except ApiError as error:
            # A caller who may read the anchor but not watch it ends up polling.
            if error.code not in (403, 410, 429):
                raise
        await asyncio.sleep(_POLL_SECONDS)
        yield await client.find(ANCHORS, name, parent)
        version = ""


def deleting(child: str, parent: str) -> str:
    return f"delete subnamespace {quote(child)} of {quote(parent)}"


async def delete(session: Session, child: str, *, uid: str = "") -> None:
    client, parent = session
    with attempting(deleting(child, parent)):
        await client.delete(ANCHORS, child, parent, uid=uid)
    say_deleted(child, parent)


@contextmanager
def ignoring_absence(wanted: bool) -> Iterator[None]:
    """As with kubectl's --ignore-not-found, say nothing if the anchor is not there."""
    try:
        yield
    except click.ClickException as error:
        cause = error.__cause__
        if not (wanted and isinstance(cause, ApiError) and cause.code == 404 and NOT_INSTALLED not in error.message):
            raise


def say_deleted(child: str, parent: str) -> None:
    say(f"Deleted the anchor for subnamespace {quote(child)} in {quote(parent)}")
