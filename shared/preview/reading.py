"""Reads a snapshot with the client's permissions. A refused read is recorded, and never treated as empty."""

import asyncio
from collections.abc import Awaitable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace

from shared.api import keys
from shared.api.models import Mode
from shared.api.resource import (
    ANCHORS,
    CLUSTER_POLICIES,
    CONFIGS,
    HIERARCHIES,
    NAMESPACE_POLICIES,
    NAMESPACES,
    ROLE_BINDINGS,
    ROLES,
    Json,
    Resource,
)
from shared.feed.structure import live_definition
from shared.forest.feature_list import CLAIMANTS
from shared.forest.records import Hierarchy, Namespace
from shared.kube.client import JSON, METADATA_LIST, Client, Query, path_of
from shared.kube.discovery import Discovery
from shared.kube.errors import ApiError
from shared.preview.feature_list import FEATURES
from shared.preview.snapshot import Snapshot, place_of
from shared.preview.subtrees import Subtrees

_AT_ONCE = 16


async def read_cluster(client: Client, *, only: Collection[Resource] | None = None) -> Snapshot:
    """Read everything that the controller follows. `only` stands in place of the kinds that the configuration lists."""
    reader = _Reader(client, only)
    await asyncio.gather(*(reader.list_in(kind, "") for kind in (NAMESPACES, HIERARCHIES, ANCHORS)))
    snapshot = await reader.finish([""], ())
    definition = await live_definition(client, HIERARCHIES)
    return replace(
        snapshot, hierarchies_served=bool(definition), hierarchies_since=definition.created if definition else ""
    )


async def read_trees(
    client: Client,
    names: Iterable[str],
    *,
    above: Iterable[str] = (),
    also: Collection[Resource] = (),
    only: Collection[Resource] | None = None,
    named: str = "",
    subtrees: Subtrees | None = None,
) -> Snapshot:
    """Read these namespaces, their descendants and their ancestors one by one, as a tenant can.

    Those `above`, such as a new parent, are read without their descendants. To try a new anchor, name the
    subnamespace too. With `named`, just the objects of that name are read of the kinds in `only`.
    `also` names kinds that a change is about to make propagate. What `subtrees` has takes no request of its own.
    """
    reader = _Reader(client, only, named, subtrees=subtrees)
    scope: set[str] = set()
    level = set(names)
    while level:
        scope |= level
        await asyncio.gather(*map(reader.read_namespace, level))
        level = {child for name in level for child in reader.children(name)} - scope
    seen, level = set(scope), {*above, *(ancestor for name in scope for ancestor in reader.above(name))}
    while level := level - seen - {""}:
        seen |= level
        await asyncio.gather(*map(reader.read_namespace, level))
        level = {ancestor for name in level for ancestor in reader.above(name)}
    return replace(await reader.finish(sorted(seen), also), scope=frozenset(scope))


async def read_contents(
    client: Client, known: Snapshot, places: list[str], also: Collection[Resource], subtrees: Subtrees | None = None
) -> Snapshot:
    """Add to a hierarchy that has been read what a plan needs of these namespaces, in one request for each kind.

    An empty name stands for the whole cluster.
    """
    reader = _Reader(client, known=known, subtrees=subtrees)
    return await reader.finish(places, also)


async def list_at_once(client: Client, resource: Resource, query: Query) -> list[Json]:
    """List in one request, which the API server can answer from its cache. A kind that is not served has nothing."""
    path, accept = path_of(resource, query.namespace), METADATA_LIST if query.metadata_only else JSON
    try:
        return (await client.request("GET", path, params=query.params(), accept=accept)).get("items") or []
    except ApiError as error:
        if error.code != 404:
            raise
        return []


class _Reader:
    def __init__(
        self,
        client: Client,
        only: Collection[Resource] | None = None,
        named: str = "",
        known: Snapshot | None = None,
        subtrees: Subtrees | None = None,
    ) -> None:
        self._subtrees = subtrees
        self._in_pages = not known
        self._only = only
        self._named = named
        self._client = client
        self._objects = {kind: dict(held) for kind, held in known.objects.items()} if known else {}
        self._unread = dict(known.unread) if known else {}
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def list_in(self, resource: Resource, namespace: str) -> None:
        if self._named and resource in (self._only or ()):
            await self._keep(resource, namespace, self._one(resource, self._named, namespace))
        else:
            await self._keep(resource, namespace, self._all(resource, namespace))

    async def read_namespace(self, name: str) -> None:
        await asyncio.gather(
            self._keep(NAMESPACES, name, self._one(NAMESPACES, name)),
            self._keep(HIERARCHIES, name, self._one(HIERARCHIES, keys.HIERARCHY_NAME, name)),
            self.list_in(ANCHORS, name),
        )

    def children(self, name: str) -> set[str]:
        anchored = {child for parent, child in self._objects[ANCHORS.name] if parent == name}
        return anchored.union(self._hierarchy(name).children)

    def above(self, name: str) -> set[str]:
        """Name its parent, and the ancestors in its labels, which lead on past one that cannot be read."""
        item = self._objects[NAMESPACES.name].get(("", name))
        namespace = Namespace.read(item) if item else Namespace(name, {}, {})
        return {namespace.owner or self._hierarchy(name).parent, *namespace.labelled_ancestors}

    async def finish(self, namespaces: list[str], also: Collection[Resource]) -> Snapshot:
        """Read the configuration, and then every kind that it calls for."""
        catalogue, *_ = await asyncio.gather(
            Discovery(self._client).read(),
            self._keep(CONFIGS, "", self._one(CONFIGS, keys.CONFIG_NAME)),
            asyncio.gather(*(self.list_in(each.kind, "") for each in CLAIMANTS)),
            self._keep(CLUSTER_POLICIES, "", self._one(CLUSTER_POLICIES, keys.CLUSTER_POLICY_NAME)),
        )
        snapshot = Snapshot(catalogue, self._objects, self._unread)
        tracked = (kind.resource for kind in snapshot.resolution.kinds.values() if kind.mode is not Mode.IGNORE)
        kinds = {NAMESPACE_POLICIES, *(tracked if self._only is None else self._only), *also}
        kinds.update(*(each.reads for each in FEATURES))
        if self._only is None:
            kinds.update(*(each.reads_for(replace(snapshot)) for each in FEATURES))
        if ROLE_BINDINGS in kinds:  # What the copy of a binding holds depends on the Roles.
            kinds.add(ROLES)
        await asyncio.gather(*(self.list_in(kind, namespace) for kind in kinds for namespace in namespaces))
        return snapshot

    def _hierarchy(self, name: str) -> Hierarchy:
        item = self._objects[HIERARCHIES.name].get((name, keys.HIERARCHY_NAME))
        return Hierarchy.read(item) if item else Hierarchy()

    async def _all(self, resource: Resource, namespace: str) -> list[Json]:
        if self._subtrees and (items := await self._subtrees.list_in(resource, namespace)) is not None:
            return items
        if self._in_pages:
            return await self._client.find_all(resource, Query(namespace))
        return await list_at_once(self._client, resource, Query(namespace))

    async def _one(self, resource: Resource, name: str, namespace: str = "") -> list[Json]:
        if self._subtrees and resource == NAMESPACES and (item := await self._subtrees.namespace(name)):
            return [item]
        with suppress(ApiError):  # Whoever may not list may still get.
            if self._subtrees and (items := await self._subtrees.list_in(resource, namespace)) is not None:
                return [item for item in items if item["metadata"]["name"] == name]
        item = await self._client.find(resource, name, namespace)
        return [item] if item else []

    async def _keep(self, resource: Resource, namespace: str, call: Awaitable[list[Json]]) -> None:
        held = self._objects.setdefault(resource.name, {})
        try:
            async with self._turns:
                items = await call
        except ApiError as error:
            self._unread[resource.name, namespace] = error.message
            return
        for item in items:
            item["metadata"].pop("managedFields", None)
            held[place_of(item)] = item
