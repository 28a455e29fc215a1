"""`delete`: picks the way, and with --now marks the anchor first."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress

import click

from cli.plugin.hierarchy import anchors
from cli.plugin.render.terminal import warn
from cli.plugin.runtime.interruption import deferring_signals
from cli.plugin.runtime.session import Session, attempting, find_if_allowed
from shared.api import keys
from shared.api.lifetimes import SetAside
from shared.api.names import quote
from shared.api.resource import ANCHORS, NAMESPACES, Json
from shared.kube.client import Client, path_of
from shared.kube.errors import KubeError

_POLL_SECONDS = 0.1
_PATIENCE_SECONDS = 30


async def remove(session: Session, child: str, *, cascade: bool, now: bool, timeout: float) -> None:
    async with _hastened(session, child) if now else nullcontext():
        if cascade:
            from cli.plugin.hierarchy.deletion import delete_subtree

            await delete_subtree(session, child, timeout=timeout)
        else:
            await anchors.delete(session, child)


async def read_set_aside(client: Client, name: str) -> SetAside | None:
    metadata = (await find_if_allowed(client, NAMESPACES, name) or {}).get("metadata")
    is_live = metadata and "deletionTimestamp" not in metadata
    return SetAside.read(metadata.get("annotations") or {}, metadata["uid"]) if metadata and is_live else None


def saved_anchor(name: str, record: SetAside) -> Json:
    return anchors.new_anchor(name, record.parent, record.anchor)


async def mark_for_haste(session: Session, child: str, *, dry_run: bool = False) -> Json | None:
    """Ask that the deletion does not wait. A namespace that is set aside gets an anchor for this, which is returned."""
    client, parent = session
    mark = {keys.DELETE_NOW: "true"}
    with attempting(anchors.deleting(child, parent)):
        record = None if await client.find(ANCHORS, child, parent) else await read_set_aside(client, child)
        if record and record.parent == parent:
            anchor = saved_anchor(child, record)
            anchor["metadata"]["annotations"] = mark
            return await client.create(ANCHORS, anchor, dry_run=dry_run)
        await client.request(
            "PATCH",
            path_of(ANCHORS, parent, child),
            params={"dryRun": "All"} if dry_run else None,
            body={"metadata": {"annotations": mark}},
            content_type="application/merge-patch+json",
        )
    return None


@asynccontextmanager
async def _hastened(session: Session, child: str) -> AsyncIterator[None]:
    """If the deletion fails, take the mark off again, or a later one would skip the wait unasked."""
    client, parent = session
    revived = await mark_for_haste(session, child)
    try:
        if revived:
            await _await_finalizer(client, child, parent)
        yield
    except BaseException:
        with deferring_signals(), suppress(KubeError):
            if "deletionTimestamp" not in (await client.get(ANCHORS, child, parent))["metadata"]:
                await client.patch(ANCHORS, child, parent, {"metadata": {"annotations": {keys.DELETE_NOW: None}}})
                if revived:
                    warn(f"Warning: {quote(child)} has its anchor again, and is no longer set aside")
        raise


async def _await_finalizer(client: Client, child: str, parent: str) -> None:
    """An anchor takes its namespace along only once the controller has seen it."""
    with attempting(anchors.deleting(child, parent)):
        for _ in range(int(_PATIENCE_SECONDS / _POLL_SECONDS)):
            if keys.ANCHOR_FINALIZER in (await client.get(ANCHORS, child, parent))["metadata"].get("finalizers", ()):
                return
            await asyncio.sleep(_POLL_SECONDS)
    raise click.ClickException(f"cannot {anchors.deleting(child, parent)}: no controller answers; check that it runs")
