"""`tree`: reads as much of the hierarchy as is needed, in as few requests as the caller's rights allow."""

import asyncio
from collections.abc import Sequence

from cli.plugin.session import NOT_INSTALLED, Session, attempting
from cli.plugin.terminal import say, warn
from cli.plugin.tree import Node, draw, node_of, roots
from shared.api.keys import HIERARCHY_NAME
from shared.api.names import is_dns_label, quote
from shared.api.resource import HIERARCHIES, NAMESPACES, Json, Resource
from shared.kube.client import JSON, METADATA_LIST, Client, path_of
from shared.kube.errors import ApiError

AT_ONCE = 16


async def show(session: Session, names: Sequence[str]) -> None:
    nodes = await read_nodes(session.client, names)
    say(*draw(nodes, names or roots(nodes)))


async def read_nodes(client: Client, names: Sequence[str] = ()) -> dict[str, Node]:
    """Read at least the subtrees of `names`, or with none the whole cluster. Two requests, for whoever may list."""
    with attempting("list namespaces"):
        try:
            namespaces = {item["metadata"]["name"]: item for item in await _list(client, NAMESPACES, METADATA_LIST)}
        except ApiError as error:
            if error.code != 403:
                raise
            if not names:
                warn("Drawing every tree takes the right to list namespaces. Without it, name your own.")
                raise
            return await _read_each(client, names, required=names)
    with attempting("list the hierarchy"):
        try:
            hierarchies = {item["metadata"]["namespace"]: item for item in await _list(client, HIERARCHIES, JSON)}
        except ApiError as error:
            if error.code == 403:
                return await _read_each(client, names or list(namespaces), required=names)
            if error.code != 404:
                raise
            warn(f"Warning: {NOT_INSTALLED}")
            hierarchies = {}
    nodes = {name: node_of(namespace, hierarchies.get(name)) for name, namespace in namespaces.items()}
    # Asking for a name that was not listed gets the server's own word on why.
    unlisted = [name for name in names if name not in nodes]
    return nodes | await _read_each(client, unlisted, required=unlisted)


async def _list(client: Client, resource: Resource, accept: str) -> list[Json]:
    # Unpaged, which the API server answers from its cache.
    return (await client.request("GET", path_of(resource), accept=accept)).get("items") or []


async def _read_each(client: Client, tops: Sequence[str], *, required: Sequence[str]) -> dict[str, Node]:
    """Walk down from `tops`, for a tenant whose rights end at its own namespaces."""
    nodes: dict[str, Node] = {}
    pending = list(dict.fromkeys(tops))
    seen = set(pending)
    while pending:
        batch, pending = pending[:AT_ONCE], pending[AT_ONCE:]
        reads = (_read_one(client, name, required=name in required) for name in batch)
        for name, node in zip(batch, await asyncio.gather(*reads, return_exceptions=True), strict=True):
            if isinstance(node, BaseException):
                raise node
            if node is not None:
                nodes[name] = node
                pending += [child for child in node.children if child not in seen and is_dns_label(child)]
                seen.update(node.children)
    return nodes


async def _read_one(client: Client, name: str, *, required: bool) -> Node | None:
    with attempting(f"read namespace {quote(name)}"):
        # A child may be deleted between its parent's status and this read.
        namespace = await (client.get if required else client.find)(NAMESPACES, name, metadata_only=True)
        if namespace is None:
            return None
        return node_of(namespace, await client.find(HIERARCHIES, HIERARCHY_NAME, name))
