"""Reads the organisation that a cluster has: in one request for each kind. A tenant needs the list API for that."""

import asyncio
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import click

from cli.plugin.features.organisation.model import Address, Node, Organisation
from cli.plugin.objects.overview import list_own
from cli.plugin.parts.feature_list import HIDDEN_LABELS, PARTS, SETTINGS
from cli.plugin.runtime.session import NOT_INSTALLED, attempting, or_refusal
from shared.api import keys, marks, ownership_marks
from shared.api.catalogue import Catalogue
from shared.api.resource import ANCHORS, HIERARCHIES, NAMESPACES, Json, Resource
from shared.forest.features.organisation import is_movable
from shared.forest.metadata.inheritance import own_value
from shared.forest.records import Namespace
from shared.kube.client import Client, Query
from shared.kube.errors import ApiError
from shared.preview.planning import patched
from shared.preview.reading import list_at_once, read_trees
from shared.preview.snapshot import Snapshot, place_of
from shared.preview.subtrees import Subtrees

_TREE = (NAMESPACES, HIERARCHIES, ANCHORS)
_IN_NAMESPACES = [part.resource for part in PARTS if part.resource.namespaced]
_CLUSTER_WIDE = [part.resource for part in PARTS if not part.resource.namespaced]


@dataclass
class Cluster:
    snapshot: Snapshot
    subtrees: Subtrees | None = None  # For a tenant.

    @cached_property
    def organisation(self) -> Organisation:
        snapshot = self.snapshot
        members = (item["metadata"] for item in snapshot.items(NAMESPACES) if _takes_part(item["metadata"]))
        found = Organisation({each["name"]: self._node(each) for each in members}, is_whole=snapshot.scope is None)
        for name, node in found.nodes.items():
            if node.is_full:
                found.nodes[name] = node._replace(own_labels=self._own_labels(found, name))
        for part in PARTS:
            for (namespace, name), item in snapshot.objects.get(part.resource.name, {}).items():
                is_there = (not namespace or namespace in found.nodes) and "deletionTimestamp" not in item["metadata"]
                if is_there and not part.keeper(item):
                    found.objects[Address(part, namespace, name)] = part.entry_of(item)
        return found

    def metadata(self, name: str) -> Json:
        """Give a Namespace's metadata, which is empty if it was not found."""
        return (self.snapshot.get(NAMESPACES, name) or {}).get("metadata") or {}

    def anchor(self, name: str, parent: str) -> Json | None:
        anchor = self.snapshot.get(ANCHORS, name, parent)
        return anchor if anchor and "deletionTimestamp" not in anchor["metadata"] else None

    def is_set_aside(self, name: str) -> bool:
        return keys.SET_ASIDE in (self.metadata(name).get("labels") or {})

    def is_always_retained(self, name: str, parent: str) -> bool:
        """`render` has every subnamespace retained, whatever the file says."""
        annotations = _annotations(self.anchor(name, parent))
        return is_movable(annotations) and marks.RETAIN.holds(annotations)

    def _node(self, metadata: Json) -> Node:
        name, own = metadata["name"], metadata.get("annotations") or {}
        owner = Namespace(name, {}, own).owner
        spec = (self.snapshot.get(HIERARCHIES, keys.HIERARCHY_NAME, name) or {}).get("spec") or {}
        anchor = self.anchor(name, owner) if owner else None
        declared = ((anchor or {}).get("spec") or {}) if owner else spec
        asked = {key.lower(): text for key, text in (_annotations(anchor) if owner else own).items()}
        settings = (each for each in SETTINGS if asked.get(each.annotation) and (owner or each.on_full))
        node = Node(
            name,
            owner or spec.get("parent", ""),
            not owner,
            anchor is not None,
            pairs_in(declared, "labels"),
            pairs_in(declared, "annotations"),
            cascade=spec.get("allowCascadingDeletion", False),
            settings={each.key: asked[each.annotation] for each in settings},
        )
        # Every rendered anchor retains, which is worth saying only where it defeats a lifetime.
        return node._replace(
            retain=bool(owner) and marks.RETAIN.holds(asked) and (node.expires or not is_movable(asked))
        )

    def labels_beneath(self, name: str) -> dict[str, str]:
        """Give a Namespace's labels as they would be without those that a policy or a feature has put there."""
        metadata = self.metadata(name)
        labels, annotations = metadata["labels"], metadata.get("annotations") or {}
        for hidden in HIDDEN_LABELS:
            labels = patched(labels, hidden(annotations))
        namespace = Namespace(name, labels, annotations)
        return patched({}, {key: own_value(namespace, ("labels", key)) for key in filter(keys.is_inheritable, labels)})

    def _own_labels(self, found: Organisation, name: str) -> dict[str, str]:
        """Leave out the managed labels too, and the marks by which a tool knows its objects."""
        lineage = found.lineage(name)
        # Above the highest namespace in sight, anything might be declared.
        if not self.snapshot.knows(HIERARCHIES, lineage) or not self.snapshot.knows(ANCHORS, lineage):
            return {}
        declared = {key for level in lineage if level in found.nodes for key in found.nodes[level].labels}
        return ownership_marks.without(self.labels_beneath(name), {*ownership_marks.LABELS, *declared})


def pairs_in(spec: Json, field: str) -> dict[str, str]:
    return {each["key"]: each["value"] for each in spec.get(field) or ()}


def _annotations(item: Json | None) -> Mapping[str, str]:
    return (item["metadata"].get("annotations") or {}) if item else {}


def _takes_part(metadata: Json) -> bool:
    labels = metadata.get("labels") or {}
    return keys.INCLUDED in labels and keys.SET_ASIDE not in labels and "deletionTimestamp" not in metadata


async def read(
    client: Client, tops: Collection[str] = (), names: Collection[str] = (), above: Collection[str] = ()
) -> Cluster:
    """Read the subtrees of `tops` and `names`, and the namespaces `above`, or else all that the caller may see."""
    with attempting("read the organisation"):
        kinds = [*_TREE, *_IN_NAMESPACES, *_CLUSTER_WIDE]
        lists = dict(zip(kinds, await asyncio.gather(*(_list(client, kind) for kind in kinds)), strict=True))
        snapshot, subtrees = Snapshot(Catalogue(()), {}), None
        # Whoever may list every tree, but not some kind, is not made to ask for that in every namespace.
        if any(isinstance(lists[kind], ApiError) for kind in (*_TREE, *(_IN_NAMESPACES if tops else ()))):
            if not tops:
                names = parents = await _visible_parents(client, lists[NAMESPACES])
                tops = [name for name, parent in parents.items() if parent not in parents]
            subtrees = Subtrees(client, tops)
            snapshot = await read_trees(client, {*tops, *names}, above=above, only=_IN_NAMESPACES, subtrees=subtrees)
            lists = {kind: lists[kind] for kind in _CLUSTER_WIDE}
        elif not lists[HIERARCHIES]:
            await _require_crds(client)
    objects, unread = dict(snapshot.objects), dict(snapshot.unread)
    for kind, items in lists.items():
        if isinstance(items, ApiError):
            objects[kind.name], unread[kind.name, ""] = {}, items.message
        else:
            objects[kind.name] = {place_of(item): item for item in items}
    return Cluster(replace(snapshot, objects=objects, unread=unread), subtrees)


async def _list(client: Client, kind: Resource) -> list[Json] | ApiError:
    labels = f"!{keys.INHERITED_FROM}" if kind in _IN_NAMESPACES else ""
    return await or_refusal(list_at_once(client, kind, Query(labels=labels, metadata_only=kind == NAMESPACES)))


async def _visible_parents(client: Client, listed: list[Json] | ApiError) -> dict[str, str]:
    if (items := await list_own(client, NAMESPACES) if isinstance(listed, ApiError) else listed) is None:
        raise click.ClickException("cannot list namespaces (Forbidden): name the top of your own subtree")
    return {each.name: each.labelled_parent for each in map(Namespace.read, items)}


async def _require_crds(client: Client) -> None:
    try:
        await client.latest_version(HIERARCHIES, Query())
    except ApiError as error:
        if error.code != 404:
            raise
        raise click.ClickException(NOT_INSTALLED) from None
