"""`restore`: creates again, with the caller's rights, the anchors that Hedgerow has saved."""

import asyncio
import math

import click

from cli.plugin.hierarchy.anchors import existing, wait_until_ready
from cli.plugin.hierarchy.forest import read_nodes
from cli.plugin.hierarchy.removal import read_set_aside, saved_anchor
from cli.plugin.render.terminal import say, warn
from cli.plugin.render.tree import members
from cli.plugin.runtime.session import Session, attempting, find_if_allowed
from shared.api import keys
from shared.api.lifetimes import SetAside
from shared.api.names import quote, quote_all
from shared.api.resource import ANCHORS, NAMESPACES
from shared.kube.client import Client

# Without the right to cascade, `delete -a` deletes one anchor after another. Nothing else ties those together.
_TOGETHER_SECONDS = 600


async def restore(session: Session, name: str, *, timeout: float) -> None:
    client = session.client
    with attempting(f"restore {quote(name)}"):
        if not (top := await read_set_aside(client, name)):
            raise click.ClickException(f"cannot restore {quote(name)}: {await _why_not(client, name)}")
    await _bring_back(client, name, top, timeout)
    nodes, restored, left = await read_nodes(client, [name]), {name}, []
    for member in members(nodes, [name])[1:]:
        with attempting(f"restore {quote(member)}"):
            record = await read_set_aside(client, member) if "setAsideUntil" in (nodes[member].fate or ()) else None
        is_reached = nodes[member].parent in restored
        if record and is_reached and not record.expired and top.at - record.at <= _TOGETHER_SECONDS:
            await _bring_back(client, member, record, timeout)
        elif record or not is_reached:
            left.append(member)
            continue
        restored.add(member)
    if left:
        warn(f"Warning: still set aside, by an earlier deletion or expiry: {quote_all(left)}")


async def _bring_back(client: Client, name: str, record: SetAside, timeout: float) -> None:
    deadline = asyncio.get_running_loop().time() + timeout if timeout else math.inf
    with attempting(f"restore {quote(name)}"):
        anchor = await existing(client, name, record.parent) or await client.create(ANCHORS, saved_anchor(name, record))
        await wait_until_ready(client, anchor, timeout, deadline)
        namespace = await client.get(NAMESPACES, name, metadata_only=True)
    if namespace["metadata"]["uid"] != record.uid:
        raise click.ClickException(f"cannot restore {quote(name)}: its time ran out, and it is now a new, empty one")
    say(f"Restored subnamespace {quote(name)} in {quote(record.parent)}")


async def _why_not(client: Client, name: str) -> str:
    if not (item := await find_if_allowed(client, NAMESPACES, name)):
        return "there is no such namespace, or you may not read it"
    if "deletionTimestamp" in item["metadata"]:
        return "it is already being deleted for good"
    if top := (item["metadata"].get("labels") or {}).get(keys.SET_ASIDE):
        return f"it is set aside with {quote(top)}; restore that instead"
    return "it is not set aside"
