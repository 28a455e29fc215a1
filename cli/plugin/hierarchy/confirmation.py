"""On a terminal, `delete` shows what would go, and asks."""

import os
import sys
from collections import Counter
from functools import partial

import click

from cli.plugin.hierarchy.anchors import deleting
from cli.plugin.hierarchy.removal import mark_for_haste
from cli.plugin.render.terminal import warn
from cli.plugin.runtime.command import connected
from cli.plugin.runtime.session import Session, attempting, for_each, if_allowed
from shared.api import keys, unpropagated
from shared.api.names import first_few, quote
from shared.api.resource import ANCHORS, PODS, SERVICE_ACCOUNTS, Json, Resource
from shared.kube.client import Client, Query
from shared.kube.errors import KubeError

_MOST_NAMESPACES = 10
_MOST_KINDS = 8
# These only describe other objects, or the tree itself.
_DERIVED = {"events", "endpoints", "endpointslices", "hierarchyconfigurations", "namespacehistories", ANCHORS.plural}


def is_attended() -> bool:
    """Some pipelines give their jobs a terminal, and all the common ones set CI."""
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr)) and not os.getenv("CI")


def confirm(child: str, *, cascade: bool, now: bool) -> None:
    """Ask between two sessions, where Ctrl-C is not the event loop's."""
    lines: list[str] = []
    connected(_survey, child, lines, cascade=cascade, now=now)
    if lines:
        warn(*lines)
        if not click.confirm(f"Delete {quote(child)}?", err=True):
            raise click.ClickException("nothing was deleted")


async def _survey(session: Session, child: str, lines: list[str], *, cascade: bool, now: bool) -> None:
    """Fail as the deletion would, or else add what it would take, if that is more than an empty namespace."""
    from cli.plugin.hierarchy.deletion import choose_way
    from shared.forest.records import Anchor
    from shared.kube.discovery import Discovery

    client, parent = session
    with attempting(deleting(child, parent)):
        if now:
            await mark_for_haste(session, child, dry_run=True)
        elif cascade:
            await choose_way(client, child, parent)
        else:
            await client.delete(ANCHORS, child, parent, dry_run=True)
        stored = await client.find(ANCHORS, child, parent)
        if stored and ((own := Anchor.read(stored)).keeps or own.terminating or own.state == "Conflict"):
            return
        names = [child]
        for name in names:
            held, _ = await if_allowed(client.list(ANCHORS, Query(name)))
            below = (each for each in map(Anchor.read, held or ()) if not each.keeps and each.state != "Conflict")
            names += [each.name for each in below if each.name not in names]
        served = (await Discovery(client).read()).served
        kinds = [each.resource for each in served if each.resource.namespaced and {"list", "delete"} <= each.verbs]
        kinds = [kind for kind in kinds if kind.plural not in _DERIVED]
        contents = [await _contents(client, name, kinds) for name in names[:_MOST_NAMESPACES]]
    if names[1:] or contents[0]:
        lines.append(f"This deletes {f'{len(names)} namespaces' if names[1:] else 'a namespace'}:")
        lines += [f"  {name}: {held or 'empty'}" for name, held in zip(names, contents, strict=False)]
        lines += [f"  and {len(names) - len(contents)} more"] if len(names) > len(contents) else []


async def _contents(client: Client, name: str, kinds: list[Resource]) -> str:
    """Count what a namespace holds of its own. If not even its Pods can be listed, it does not pass for empty."""
    counts = dict(zip(kinds, await for_each(partial(_count, client, name), kinds), strict=True))
    found = Counter({kind.kind: count for kind, count in counts.items() if count})
    listed = [f"{kind} ({count})" for kind, count in found.most_common()]
    is_hidden = any(count is None for kind, count in counts.items() if kind.name == PODS.name)
    return first_few(listed + ["what you may not list"] * is_hidden, _MOST_KINDS)


async def _count(client: Client, name: str, kind: Resource) -> int | None:
    try:
        items = await client.list(kind, Query(name, labels=f"!{keys.INHERITED_FROM}", metadata_only=True))
    except KubeError:
        return None
    return sum(not _is_furnished(kind, item["metadata"]) for item in items)


def _is_furnished(kind: Resource, metadata: Json) -> bool:
    """Say whether Kubernetes, a platform or Hedgerow would give this to any new namespace."""
    labels = metadata.get("labels") or {}
    if keys.GENERATED_QUOTA in labels or labels.get(keys.APP_MANAGED_BY) == keys.GENERATOR:
        return True
    is_default_account = (kind.name, metadata["name"]) == (SERVICE_ACCOUNTS.name, "default")
    return is_default_account or metadata["name"] in unpropagated.NAMES.get(kind.name, ())
