"""`tree`: reads as much of the hierarchy as is needed, in as few requests as the caller's rights allow."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from itertools import count

import click

from cli.plugin.hierarchy.copy_failures import failing_copies
from cli.plugin.objects.overview import list_if_allowed, list_own, list_visible
from cli.plugin.render import tree
from cli.plugin.render.drawing import FORMATS
from cli.plugin.render.terminal import warn
from cli.plugin.render.tree import Node, Overlay
from cli.plugin.runtime.output import report
from cli.plugin.runtime.session import NOT_INSTALLED, Session, attempting, find_if_allowed, for_each
from shared.api.keys import HAS_CHILDREN, HIERARCHY_NAME
from shared.api.names import is_dns_label, quote
from shared.api.resource import HIERARCHIES, NAMESPACES, Json
from shared.kube.client import Client
from shared.kube.errors import ApiError

ReadOverlay = Callable[[Client, Mapping[str, Node], Sequence[str]], Awaitable[Overlay]]


async def show(
    session: Session, names: Sequence[str], output: str, *, depth: int | None, overlays: Sequence[ReadOverlay]
) -> None:
    nodes = await read_nodes(session.client, names, depth)
    tops = names or tree.roots(nodes)
    if depth is not None:
        nodes = tree.to_depth(nodes, tops, depth)
    inheriting = [name for name in tree.members(nodes, tops) if nodes[name].parent]
    for name, failures in (await failing_copies(session.client, inheriting)).items():
        nodes[name] = tree.with_failures(nodes[name], failures)
    data, beside, notes = tree.document(nodes, tops), dict[str, list[str]](), list[str]()
    for read in overlays:
        overlay = await read(session.client, nodes, tops)
        for entry in data["namespaces"]:
            entry |= overlay.fields[entry["name"]]
            beside.setdefault(entry["name"], []).extend(overlay.beside.get(entry["name"], ()))
        data["notes"] = notes = [*notes, *overlay.notes]
    text = [*tree.draw(nodes, tops, beside), *([""] if notes else []), *notes]
    report(output, data, tree.graph(output, nodes, tops, beside) if output in FORMATS else text)


async def read_nodes(
    client: Client, names: Sequence[str] = (), depth: int | None = None, *, skips_hidden: bool = False
) -> dict[str, Node]:
    """Read at least the subtrees of `names`, down to `depth`, or else all that the caller may see.

    That takes two requests for whoever may list across the cluster, and four for a tenant with the list API.
    Otherwise a descendant that the caller may not read is an error, unless it `skips_hidden`.
    """
    with attempting("list namespaces"):
        listed = await list_visible(client, NAMESPACES, metadata_only=True)
    if listed is None:
        if names:
            return await _read_each(client, names, depth, required=names, skips_hidden=skips_hidden)
        raise click.ClickException(
            "cannot list namespaces (Forbidden): drawing every tree takes the right to list them, or Hedgerow's "
            "optional list API. Without either, name your own"
        )
    namespaces = {item["metadata"]["name"]: item for item in listed}
    with attempting("list the hierarchy"):
        hierarchies = await _hierarchies(client, namespaces)
    if hierarchies is None:
        return await _read_each(client, names or list(namespaces), depth, required=names, skips_hidden=skips_hidden)
    nodes = {name: tree.node_of(namespace, hierarchies.get(name)) for name, namespace in namespaces.items()}
    if names:  # With every tree on show, an orphan is drawn as a top of its own.
        nodes = tree.with_wards(nodes, namespaces)
    # Read each name that was not listed, so that the server's error says why.
    unlisted = [name for name in names if name not in nodes]
    return nodes | await _read_each(client, unlisted, depth, required=unlisted)


async def _hierarchies(client: Client, namespaces: Mapping[str, Json]) -> dict[str, Json] | None:
    """Give them by namespace, or None if they must be read one by one."""
    try:
        if (items := await list_if_allowed(client, HIERARCHIES)) is not None:
            return {item["metadata"]["namespace"]: item for item in items}
    except ApiError as error:
        if error.code != 404:
            raise
        warn(f"Warning: {NOT_INSTALLED}")
        return {}
    if (items := await list_own(client, HIERARCHIES)) is None:
        return None
    found = {item["metadata"]["namespace"]: item for item in items}
    # Whoever may get a parent's hierarchy but not list it would otherwise see it without children.
    for name, namespace in namespaces.items():
        if name not in found and HAS_CHILDREN in (namespace["metadata"].get("labels") or {}):
            found[name] = await find_if_allowed(client, HIERARCHIES, HIERARCHY_NAME, name) or {}
    return found


async def _read_each(
    client: Client, tops: Sequence[str], depth: int | None, *, required: Sequence[str], skips_hidden: bool = False
) -> dict[str, Node]:
    """Walk down from `tops`, for a tenant whose rights end at its own namespaces."""
    nodes: dict[str, Node] = {}
    level, seen = list(dict.fromkeys(tops)), set(tops)
    for _ in count() if depth is None else range(depth + 1):
        found = await for_each(
            lambda name: _read_one(client, name, required=name in required, skips_hidden=skips_hidden), level
        )
        nodes |= {name: node for name, node in zip(level, found, strict=True) if node}
        level = sorted({child for node in filter(None, found) for child in node.children if is_dns_label(child)} - seen)
        if not level:
            break
        seen.update(level)
    return nodes


async def _read_one(client: Client, name: str, *, required: bool, skips_hidden: bool) -> Node | None:
    with attempting(f"read namespace {quote(name)}"):
        if skips_hidden and not required:
            namespace = await find_if_allowed(client, NAMESPACES, name)
            hierarchy = namespace and await find_if_allowed(client, HIERARCHIES, HIERARCHY_NAME, name)
            return tree.node_of(namespace, hierarchy) if namespace else None
        # A child may be deleted between its parent's status and this read.
        namespace = await (client.get if required else client.find)(NAMESPACES, name, metadata_only=True)
        if namespace is None:
            return None
        return tree.node_of(namespace, await client.find(HIERARCHIES, HIERARCHY_NAME, name))
