"""A forest read live, for decisions that must see every write acknowledged before them."""

import asyncio
from collections.abc import Collection, Iterable, Sequence
from itertools import islice

from shared.api import keys
from shared.api.names import is_dns_label
from shared.api.resource import (
    ANCHORS,
    HIERARCHIES,
    NAMESPACE_POLICIES,
    NAMESPACES,
    RESOURCE_QUOTAS,
    SECRETS,
    SERVICE_ACCOUNTS,
    Json,
    Resource,
)
from shared.api.rights import how_to_grant, is_missing_right
from shared.feed.structure import StructureFeed, live_definition
from shared.feed.tracked import SOURCES
from shared.forest.copies.content import content_of
from shared.forest.copies.kinds import Kind
from shared.forest.copies.sources import Source, Sources
from shared.forest.feature_list import kept_by
from shared.forest.hierarchy.moves import Intent
from shared.forest.policy.limits import capped_above
from shared.forest.policy.losses import Trace, is_lost, marked_namespace
from shared.forest.policy.policies import Policy, policy_address
from shared.forest.policy.tree_rules import CLUSTER, LIFECYCLE, TreeRules
from shared.forest.records import Anchor, Hierarchy, Namespace
from shared.forest.tree import Forest
from shared.kube.client import EVERYTHING, Client, Query, named
from shared.kube.errors import ApiError
from shared.kube.runtime.pacing import paced
from shared.live.caches import FEW, ProvenCaches
from shared.live.ledger import MoveLedger
from shared.live.policies import list_policies, read_cluster_rules, read_policies, rules_of


class LiveForest:
    """Reads only the namespaces that a decision touches. The cache suggests which, so they are read at once.

    With `caches`, a read whose cost would grow with the cluster is replaced by a proof that the cache is current.
    """

    def __init__(self, client: Client, cached: Forest, ledger: MoveLedger, caches: ProvenCaches | None = None) -> None:
        self.forest = Forest(cached.scope)
        self.forest.overlays, self.forest.offers_label = cached.overlays, cached.offers_label
        self._client = client
        self._cached = cached
        self._caches = caches
        self.ledger = ledger
        self._visited: set[str] = set()
        self._subtrees: set[str] = set()
        self._complete = False
        self._has_rules = False
        self._policies: dict[str, Json] | None = None  # By origin.

    async def catch_up(self) -> None:
        """Before a change to a subtree is judged, prove in one round all the caches that its reads can use."""
        if self._caches:
            await self._prove(*self._structure, *(each.resource for each in self._caches.feed.kinds.tracked.values()))

    async def borrow_cache(self, *, with_anchors: bool) -> Forest | None:
        """Give the cached forest itself, if it is proven to be all that could be read. It changes at each `await`."""
        if not (self._caches and self._caches.is_worthwhile):
            return None

        def kinds() -> tuple[Resource, ...]:
            return (*self._structure, ANCHORS) if with_anchors or self._cached.caps_size else self._structure

        await asyncio.gather(self._prove(*kinds()), self.read_rules())
        is_settled = (caches := self._proven(*kinds())) and not caches.feed.structure.undecided()
        return self._cached if is_settled and self.forest.tree_rules == self._cached.tree_rules else None

    async def _prove(self, *kinds: Resource) -> ProvenCaches | None:
        return self._caches if self._caches and await self._caches.prove(*kinds) else None

    def _proven(self, *kinds: Resource) -> ProvenCaches | None:
        return self._caches if self._caches and self._caches.has(*kinds) else None

    @property
    def _structure(self) -> tuple[Resource, ...]:
        return (NAMESPACES, HIERARCHIES, ANCHORS) if self._anchors_matter else (NAMESPACES, HIERARCHIES)

    async def read(self, *names: str) -> None:
        """Read these namespaces and all their ancestors."""
        wanted: set[str] = set()
        for name in names:
            while name and name not in wanted:
                wanted.add(name)
                name = self._cached.above(name)
        while not self._complete and (wanted := set(filter(is_dns_label, wanted - self._visited))):
            if self._cheaper_to_list(self._visited | wanted):
                await self._read_everything()
                return
            self._visited |= wanted
            if caches := self._proven(*self._structure):
                async for name in paced(wanted):
                    self._recall_one(caches.feed.structure, name)
            else:
                await asyncio.gather(*map(self._read_one, wanted))
            wanted = {upper for name in self._visited for upper in self._possibly_above(name)}

    def _possibly_above(self, name: str) -> list[str]:
        """Name a namespace's parent and, where that leads nowhere, all the ancestors in its record."""
        forest = self.forest
        parent, recorded = forest.last_known_parent(name), forest.recorded(name)
        if recorded and parent in self._visited and not (forest.exists(parent) and parent == recorded[-1].name):
            return [each.name for each in recorded]
        return [parent]

    async def read_rules(self) -> None:
        """Read the rules of every tree, in two requests whatever the depth."""
        if self._has_rules:
            return
        if self._caches and len(self._caches.feed.policies.by_origin) > FEW and await self._prove(NAMESPACE_POLICIES):
            found = await read_cluster_rules(self._client)
            found |= {origin: rules for origin, rules in self._cached.tree_rules.items() if origin != CLUSTER}
        else:
            self._policies = await list_policies(self._client)
            found = rules_of(self._policies.values())
        for origin, rules in found.items():
            self.forest.put_rules(origin, rules)
        if mark := self._cached.rule_marks.get(CLUSTER):
            self.forest.rule_marks[CLUSTER] = mark
        self._has_rules = True

    async def read_policies(self, names: Iterable[str]) -> dict[str, Policy]:
        """Read the policies of these namespaces and the cluster's, unless `read_rules` has just listed them."""
        if self._policies is None:
            return await read_policies(self._client, names)
        return {origin: Policy.read(self._policies[origin]) for origin in (CLUSTER, *names) if origin in self._policies}

    async def read_occupants(self, pending: Sequence[Intent], wanted: Sequence[Intent]) -> None:
        """Read all that counts towards the limits on size which the wanted writes come under."""
        intents, forest = [*pending, *wanted], self.forest
        tops = {top for each in wanted if forest.caps_size for top, _ in capped_above(forest, each.parent, intents)}
        if tops:
            # An anchor brings a subtree only if orphans are waiting for its name.
            bringing = (
                each for each in intents if each.through != ANCHORS.plural or self._cached.children(each.namespace)
            )
            tops.update(each.namespace for each in bringing if not each.settled)
            for top in tops:
                await self.read_subtree(top)
        holders = {member for top in tops for member in forest.subtree(top)}
        holders.update(each.parent for each in pending if each.through == ANCHORS.plural)
        await self.read_anchors_in(holders)

    async def read_children(self, name: str) -> None:
        """Read a namespace's children and its anchors."""
        anchors = await self._client.find_all(ANCHORS, Query(namespace=name))
        await self._put_anchors(anchors)
        caches, label = await self._prove(*self._structure), keys.tree_label(name)
        # A move is in the ledger until the tree labels show it, so reading in this order misses none.
        known = {child for child, parent in await self._arrivals(caches) if parent == name}
        known.update(self._cached.children(name), (anchor["metadata"]["name"] for anchor in anchors))
        if caches:
            below = caches.feed.structure.labelled_below[name]
            known.update(each for each in below if self._cached.namespaces[each].labels.get(label) == "1")
        else:
            known.update(await self._labelled(f"{label}=1"))
        await self.read(name, *known)

    async def read_subtree(self, name: str) -> None:
        """Read a namespace's descendants, with those that a move has brought and that have yet to be labelled."""
        if name in self._subtrees or self._complete:
            return
        self._subtrees.add(name)
        caches = await self._prove(*self._structure)
        if self._cheaper_to_list(list(islice(self._cached.subtree(name), self._most_read_singly + 1))):
            await self._read_everything()
            return
        arrivals = await self._arrivals(caches)
        known: set[str] = set()
        searched: set[str] = set()
        tops = {name}
        while tops:
            searched |= tops
            known.update(await self._labelled_below(tops, caches), *map(self._cached.subtree, tops))
            tops = {child for child, parent in arrivals if parent in known} - searched
        await self.read(*known)

    async def read_cascade(self, name: str) -> None:
        """Read as much as it takes to tell whether deleting a namespace would reach a protected one."""
        await self.read_subtree(name)
        members = list(filter(self.forest.exists, self.forest.subtree(name)))
        if any(self.forest.namespaces[member].protected for member in members):
            await self.read_anchors_in(list(filter(self.forest.children, members)))

    async def read_lifecycle(self, name: str) -> None:
        """Read the lifecycle rules that bear on deleting a namespace and, if there are any, its subtree."""
        await asyncio.gather(self.read(name), self.read_rules())
        forest, cached = self.forest, self._cached
        known = {CLUSTER: marked_namespace(cached, CLUSTER)}
        known |= {each: cached.namespaces.get(each) for each in cached.subtree(name)}
        known |= {each: forest.namespaces.get(each) for each in forest.last_known_lineage(name)}
        for origin, namespace in known.items():
            if namespace and origin not in forest.tree_rules and LIFECYCLE in Trace.of(namespace).sections:
                await self._note_loss(origin, namespace)
        levels = filter(None, map(forest.tree_rules.get, known))
        is_ruled = any(level.lifecycle or LIFECYCLE in level.unknown for level in levels)
        if is_ruled or any(each and each.set_aside for each in known.values()):
            await self.read_subtree(name)
            await self.read_anchors_in(list(filter(forest.children, forest.subtree(name))))

    async def _note_loss(self, origin: str, marked: Namespace) -> None:
        definition = await live_definition(self._client, policy_address(origin)[0])
        if is_lost(marked, None, definition.uid if definition else ""):
            self.forest.put_rules(origin, TreeRules(origin, {}, frozenset({LIFECYCLE})))

    async def read_anchors_in(self, names: Collection[str]) -> None:
        places = [""] if self._cheaper_to_list(names) else names
        if await self._prove(ANCHORS) if places == [""] else self._proven(ANCHORS):
            await self._recall_anchors(names)
            return
        for items in await asyncio.gather(*(self._client.find_all(ANCHORS, Query(place)) for place in places)):
            await self._put_anchors(items)

    async def read_anchor(self, parent: str, name: str) -> None:
        """Read the anchor that declares a subnamespace's managed metadata, if any key is managed."""
        if self._anchors_matter and is_dns_label(parent) and is_dns_label(name):
            await self._put_anchors(filter(None, [await self._client.find(ANCHORS, name, parent)]))

    async def _labelled(self, selector: str) -> list[str]:
        """Name the namespaces that a label selector matches."""
        return [namespace.name for namespace in await self._list_namespaces(selector)]

    async def _labelled_below(self, tops: Collection[str], caches: ProvenCaches | None) -> list[str]:
        """Each pending anchor is one of the `tops`, and a tenant can have hundreds."""
        if caches:
            return [name for top in tops for name in caches.feed.structure.labelled_below[top]]
        labels = {keys.tree_label(top) for top in tops if is_dns_label(top)}
        if self._cheaper_to_list(labels):
            return [each.name for each in await self._list_namespaces() if not labels.isdisjoint(each.labels)]
        return [name for names in await asyncio.gather(*map(self._labelled, labels)) for name in names]

    async def read_sources(self, kind: Kind, namespaces: Collection[str] | None = None, name: str = "") -> Sources:
        """Read the sources of a kind: in some namespaces or all, and of one name or all."""
        resource, scope = kind.resource, self.forest.scope
        # Whether a default account has been edited shows only in its body.
        whole = resource.name == SERVICE_ACCOUNTS.name
        query = SOURCES._replace(fields=named(name) if name else "", metadata_only=not whole)
        places = [""] if namespaces is None or self._cheaper_to_list(namespaces) else namespaces
        if caches := await self._prove(resource) if places == [""] else self._proven(resource):
            return await caches.sources(kind, namespaces, name)
        sources = Sources(resource, kind.mode)

        def put(items: list[Json]) -> None:
            for item in items:
                metadata = item["metadata"]
                if kept_by(resource, metadata):
                    continue
                if scope.manages(metadata["namespace"]) and (namespaces is None or metadata["namespace"] in namespaces):
                    source = Source.read(resource, item, scope)
                    source.content = content_of(resource, item, scope) if whole else None
                    sources.put(metadata["namespace"], metadata["name"], source)

        async def read_in(place: str) -> None:
            # Each page is reduced before anything else runs, since a tenant decides how large its objects are.
            async for page in self._client.pages(resource, query._replace(namespace=place)):
                put(page.pop("items"))

        try:
            await asyncio.gather(*map(read_in, places))
        except ApiError as error:
            if is_missing_right(error.message, resource):
                raise ApiError({"code": error.code, "message": f"{error}; {how_to_grant(resource)}"}) from None
            if error.code != 404:  # The kind is gone, and its objects with it.
                raise
        return sources

    async def read_plain_quotas(self, namespaces: Collection[str]) -> list[Json]:
        """Read the ResourceQuotas that Hedgerow did not generate, in these namespaces at least."""
        places = [""] if self._cheaper_to_list(namespaces) else namespaces
        queries = (Query(place, labels=f"!{keys.GENERATED_QUOTA}") for place in places)
        lists = await asyncio.gather(*(self._client.find_all(RESOURCE_QUOTAS, query) for query in queries))
        return [item for items in lists for item in items]

    async def read_secret_types(self, sources: Sources, places: Iterable[tuple[str, str]]) -> None:
        """Find out which of these sources, by namespace and name, are Secrets of a type that never propagates."""

        async def read_type(namespace: str, name: str) -> None:
            if item := await self._client.find(SECRETS, name, namespace):
                sources.by_namespace[namespace][name].content = content_of(SECRETS, item, self.forest.scope)

        if sources.resource.name == SECRETS.name:
            await asyncio.gather(*(read_type(*place) for place in places))

    def living(self, names: Iterable[str]) -> list[str]:
        """Leave out the namespaces that are being deleted, in which nothing is ever overwritten."""
        found = self.forest.namespaces
        return [name for name in names if name in found and not found[name].terminating]

    def _cheaper_to_list(self, names: Collection[str]) -> bool:
        return len(names) > self._most_read_singly

    @property
    def _most_read_singly(self) -> int:
        return max(12, len(self._cached.namespaces) // 32)

    async def _arrivals(self, caches: ProvenCaches | None) -> list[tuple[str, str]]:
        """Give the namespaces, with their new parents, that neither the tree labels nor the cached forest may show."""
        if caches:
            return [(name, each.parent) for name, each in caches.feed.structure.undecided().items() if each]
        page = await self.ledger.read()
        return [(each.namespace, each.parent) for each in page.intents] if page else []

    def _recall_one(self, structure: StructureFeed, name: str) -> None:
        if namespace := structure.namespaces.get("", name):
            self._put_namespace(namespace, structure.hierarchies.get(name, keys.HIERARCHY_NAME))
            if self._anchors_matter and (anchor := structure.anchors.get(self.forest.owner(name), name)):
                self.forest.put_anchor(anchor.parent, name, anchor)

    def _recall_everything(self, structure: StructureFeed) -> None:
        """What has been read already stays as it is, since checks have relied on it."""
        forest, marks = self.forest, self.forest.rule_marks
        earlier = {name: (forest.namespaces.get(name), forest.hierarchies.get(name)) for name in self._visited}
        undecided = {name: (structure.namespaces.get("", name), each) for name, each in structure.undecided().items()}
        forest.take_structure(self._cached)
        for name, (namespace, hierarchy) in (undecided | earlier).items():
            if namespace:
                self._put_namespace(namespace, hierarchy)
            else:
                forest.put_namespace(name, None)
        forest.rule_marks |= marks

    async def _recall_anchors(self, holders: Iterable[str]) -> None:
        found = [anchor for holder in holders for anchor in self._cached.anchors.get(holder, {}).values()]
        async for anchor in paced(found):
            self.forest.put_anchor(anchor.parent, anchor.name, anchor)

    async def _read_one(self, name: str) -> None:
        namespace, hierarchy = await asyncio.gather(
            self._client.find(NAMESPACES, name, metadata_only=True),
            self._client.find(HIERARCHIES, keys.HIERARCHY_NAME, name),
        )
        if not namespace:
            return
        self._put_namespace(self._reduce(namespace), Hierarchy.read(hierarchy) if hierarchy else None)
        await self.read_anchor(self.forest.owner(name), name)

    async def _read_everything(self) -> None:
        if caches := await self._prove(*self._structure):
            self._recall_everything(caches.feed.structure)
            await self._recall_anchors(self._cached.anchors if self._anchors_matter else ())
        else:
            await self._list_everything()
        self._complete = True

    async def _list_everything(self) -> None:
        namespaces, hierarchies = await asyncio.gather(
            self._list_namespaces(), self._client.find_all(HIERARCHIES, EVERYTHING)
        )
        by_namespace = {item["metadata"]["namespace"]: item for item in hierarchies}
        async for namespace in paced(namespaces):
            hierarchy = by_namespace.get(namespace.name)
            self._put_namespace(namespace, Hierarchy.read(hierarchy) if hierarchy else None)
        if self._anchors_matter:
            await self._put_anchors(await self._client.find_all(ANCHORS, EVERYTHING))

    @property
    def _anchors_matter(self) -> bool:
        return bool(self.forest.scope.managed_labels or self.forest.scope.managed_annotations)

    async def _list_namespaces(self, selector: str = "") -> list[Namespace]:
        # Reduced page by page: in a deep tree each has hundreds of labels.
        pages = self._client.pages(NAMESPACES, Query(labels=selector, metadata_only=True))
        return [self._reduce(item) async for page in pages for item in page["items"]]

    def _reduce(self, item: Json) -> Namespace:
        cached = self._cached.namespaces.get(item["metadata"]["name"])
        return cached if cached and cached.version == item["metadata"]["resourceVersion"] else Namespace.read(item)

    def _put_namespace(self, namespace: Namespace, hierarchy: Hierarchy | None) -> None:
        self.forest.put_namespace(namespace.name, namespace)
        self.forest.recall_ancestry(namespace.name, self._cached)
        self.forest.put_hierarchy(namespace.name, hierarchy)
        if not hierarchy and namespace.name in self._cached.released:
            self.forest.released.add(namespace.name)

    async def _put_anchors(self, items: Iterable[Json]) -> None:
        async for anchor in paced(map(Anchor.read, items)):
            self.forest.put_anchor(anchor.parent, anchor.name, anchor)
