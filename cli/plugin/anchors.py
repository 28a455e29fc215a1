"""`create` and `delete`."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import NamedTuple

import click

from cli.plugin.hierarchy import update
from cli.plugin.session import Session, attempting
from cli.plugin.terminal import say, warn
from shared.api.names import quote
from shared.api.resource import ANCHORS, Json
from shared.kube.client import Client, Query, named
from shared.kube.errors import ApiError

_HOPELESS = ("Conflict", "Forbidden", "Terminating", "Deleted")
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


def new_anchor(child: str, parent: str) -> Json:
    metadata = {"name": child, "namespace": parent}
    return {"apiVersion": ANCHORS.api_version, "kind": ANCHORS.kind, "metadata": metadata, "spec": {}}


async def create(session: Session, child: str, *, wait: bool, timeout: float) -> None:
    client, parent = session
    with attempting(f"create subnamespace {quote(child)} in {quote(parent)}"):
        anchor = await client.create(ANCHORS, new_anchor(child, parent))
    say(f"Created the anchor for subnamespace {quote(child)} in {quote(parent)}")
    if wait:
        with attempting(f"wait for subnamespace {quote(child)}"):
            await _wait(client, anchor, timeout)
        say(f"Subnamespace {quote(child)} is ready")


async def _wait(client: Client, anchor: Json, timeout: float) -> None:
    name, state, waited = anchor["metadata"]["name"], readiness(anchor), ""
    try:
        async with asyncio.timeout(timeout or None), aclosing(_versions(client, anchor)) as versions:
            async for version in versions:
                state = readiness(version)
                if state.ready:
                    return
                if state.reason in _HOPELESS:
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
        await asyncio.sleep(0.25)
        yield await client.find(ANCHORS, name, parent)
        version = ""


async def delete(session: Session, child: str, *, cascade: bool) -> None:
    client, parent = session
    if cascade:
        await update(client, child, parent=None, cascade=True)
    try:
        with attempting(f"delete subnamespace {quote(child)} of {quote(parent)}"):
            await client.delete(ANCHORS, child, parent)
    except click.ClickException:
        if cascade:
            warn(f"Warning: {quote(child)} still allows cascading deletion; undo that with: kubectl hns set {child} -f")
        raise
    say(f"Deleted the anchor for subnamespace {quote(child)} in {quote(parent)}")
