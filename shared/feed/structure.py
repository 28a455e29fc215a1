"""Follows Namespaces, HierarchyConfigurations and anchors."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

from shared.api import keys
from shared.api.markers import MARKS
from shared.api.resource import ANCHORS, CRDS, HIERARCHIES, NAMESPACES, Json, Resource
from shared.forest.index import Index
from shared.forest.metadata.inheritance import handed_down
from shared.forest.records import Anchor, Hierarchy, Namespace
from shared.forest.tree import Forest
from shared.kube.client import EVERYTHING, Client, Query
from shared.kube.runtime.informer import T, ignore
from shared.kube.runtime.queue import Stale, WorkQueue
from shared.kube.runtime.signals import Signal
from shared.kube.runtime.tasks import run_all
from shared.kube.runtime.watches import Watches


class Definition(NamedTuple):
    """A CustomResourceDefinition."""

    uid: str
    version: str
    created: str
    terminating: bool
    generation: int

    @classmethod
    def read(cls, item: Json) -> Self:
        metadata = item["metadata"]
        terminating = "deletionTimestamp" in metadata
        created, generation = metadata["creationTimestamp"], metadata.get("generation", 0)
        return cls(metadata["uid"], metadata["resourceVersion"], created, terminating, generation)

    def lasts_as(self, later: Self) -> bool:
        return (self.uid, self.terminating, self.generation) == (later.uid, later.terminating, later.generation)


async def live_definition(client: Client, kind: Resource) -> Definition | None:
    """Read a kind's CRD, and give it unless it is absent or being deleted."""
    item = await client.find(CRDS, kind.name, metadata_only=True)
    definition = Definition.read(item) if item else None
    return definition if definition and not definition.terminating else None


def unless_marker(forest: Forest, read: Callable[[Json], T]) -> Callable[[Json], T | None]:
    return lambda item: None if forest.scope.is_marker(item) else read(item)


def _without_marks(namespace: Namespace) -> Namespace:
    annotations = {key: value for key, value in namespace.annotations.items() if key != MARKS}
    return replace(namespace, annotations=annotations, version="")


@dataclass
class Placement:
    """A change to something that a namespace's whole subtree depends on. Its subscribers share one walk of the tree."""

    forest: Forest
    name: str
    old_parent: str

    @cached_property
    def members(self) -> list[str]:
        return list(self.forest.subtree(self.name))

    @cached_property
    def root(self) -> str:
        return self.forest.root(self.name)

    @property
    def parents(self) -> set[str]:
        """The old one and the new one."""
        return {self.old_parent, self.forest.parent(self.name)} - {""}


class StructureFeed(Watches):
    def __init__(self, client: Client, forest: Forest, on_crd_change: Callable[[], None] = ignore) -> None:
        super().__init__(client)
        self.placement_changed = Signal[Placement]()
        self.namespace_changed = Signal[str, bool]()  # It or its HierarchyConfiguration, and whether its labels did.
        self.anchor_changed = Signal[str, str, bool]()  # Its namespace and name, and whether it came or went.
        self.anchor_vanished = Signal[Anchor]()  # It has gone although it held our finalizer.
        self.own_crds_changed = Signal[()]()  # One has come, has another schema, is going, or has gone.
        self.labelled_below = Index()  # For each name in tree labels, the other namespaces that bear it.
        self._forest = forest
        self._on_crd_change = on_crd_change
        self._loaded = False
        self._doubted: set[str] = set()
        self._deletions: WorkQueue[str] = WorkQueue("deleted hierarchy", self._judge_deletion)
        self._leftovers: WorkQueue[str] = WorkQueue("old hierarchy", self._judge_leftover)
        self.namespaces = self.watch(NAMESPACES, EVERYTHING, Namespace.read, self._on_namespace)
        read_hierarchy, read_anchor = unless_marker(forest, Hierarchy.read), unless_marker(forest, Anchor.read)
        self.hierarchies = self.watch(HIERARCHIES, EVERYTHING, read_hierarchy, self._on_hierarchy, optional=True)
        self.anchors = self.watch(ANCHORS, EVERYTHING, read_anchor, self._on_anchor, optional=True)
        self._crds = self.watch(CRDS, Query(metadata_only=True), Definition.read, self._on_crd)

    def definition(self, kind: Resource) -> Definition | None:
        return self._crds.get("", kind.name)

    def defines(self, kind: Resource) -> bool:
        """Say whether a kind's CRD is there, and is not being deleted."""
        definition = self.definition(kind)
        return definition is not None and not definition.terminating

    def undecided(self) -> dict[str, Hierarchy | None]:
        """Give the HierarchyConfigurations, as last seen, whose coming or going the forest has yet to follow."""
        seen = ((name, self.hierarchies.get(name, keys.HIERARCHY_NAME)) for name in self._doubted)
        return {name: each for name, each in seen if each is not self._forest.hierarchies.get(name)}

    def _doubt(self, name: str, queue: WorkQueue[str]) -> None:
        self._doubted.add(name)
        queue.add(name)

    async def await_renewals(self) -> None:
        for informer in self.informers:
            await informer.await_renewal()

    async def run(self) -> None:
        await run_all(self._deletions.run(workers=4), self._leftovers.run(workers=4), super().run())

    def review(self) -> None:
        if definition := self._crds.get("", HIERARCHIES.name):
            self._forest.hierarchies_since = definition.created
        served = self.hierarchies.served and self.defines(HIERARCHIES)
        if served != self._forest.hierarchies_served:
            self._forest.hierarchies_served = served
            self.own_crds_changed.emit()
        super().review()
        self._loaded |= self.current

    def _on_crd(self, _: str, name: str, old: Definition | None, new: Definition | None) -> None:
        self._on_crd_change()
        if name.endswith(f".{keys.GROUP}") and not (old and new and old.lasts_as(new)):
            self.review()
            self.own_crds_changed.emit()

    def _on_namespace(self, _: str, name: str, old: Namespace | None, new: Namespace | None) -> None:
        forest = self._forest
        if name == forest.scope.home and old and new and _without_marks(old) == _without_marks(new):
            forest.put_namespace(name, new)  # For its version. Nobody needs to hear of a marker.
            return
        if is_relabelled := not (old and new and old.labels == new.labels):
            for ancestor in old.labelled_ancestors if old else ():
                self.labelled_below.discard(ancestor, name)
            for ancestor in new.labelled_ancestors if new else ():
                self.labelled_below.add(ancestor, name)
        # Labels that appear before our eyes, or that an external manager leaves behind, are no sign of a loss.
        stray = old and new and old.uid == new.uid and not old.initial_parent and not forest.lacks_hierarchy(name)
        with self._changing(name):
            forest.put_namespace(name, new)
            if not (old and new and old.uid == new.uid) and self._predates(name, forest.hierarchies.get(name)):
                forest.put_hierarchy(name, None)
                self._doubt(name, self._leftovers)
            if stray and new and not new.terminating and forest.lacks_hierarchy(name):
                forest.released.add(name)
        self.namespace_changed.emit(name, is_relabelled)
        # A parent stays marked as one until its last child has lost its label.
        before, after = old.labelled_parent if old else "", new.labelled_parent if new else ""
        for parent in filter(None, {before} ^ {after}):
            self.namespace_changed.emit(parent, False)

    def _on_hierarchy(self, namespace: str, name: str, _: Hierarchy | None, new: Hierarchy | None) -> None:
        if name != keys.HIERARCHY_NAME:
            return
        held = self._forest.hierarchies.get(namespace)
        if new and not (held and held.uid == new.uid) and self._predates(namespace, new):
            self._doubt(namespace, self._leftovers)
        elif new or not self._forest.exists(namespace) or self._forest.namespaces[namespace].terminating:
            self._put_hierarchy(namespace, new)
        else:
            self._doubt(namespace, self._deletions)

    def _predates(self, name: str, hierarchy: Hierarchy | None) -> bool:
        # What the first lists hold is already in force, and must not lapse even for a moment.
        namespace = self._forest.namespaces.get(name) if self._loaded else None
        return bool(namespace and hierarchy and hierarchy.created < namespace.created)

    async def _judge_leftover(self, name: str) -> None:
        """One that is older than its namespace went with an earlier namespace, unless the servers' clocks differ."""
        item = await self._client.find(HIERARCHIES, keys.HIERARCHY_NAME, name, metadata_only=True)
        cached = self.hierarchies.get(name, keys.HIERARCHY_NAME)
        if item and cached and cached.uid == item["metadata"]["uid"]:
            self._put_hierarchy(name, cached)

    async def _judge_deletion(self, name: str) -> None:
        """Keep a deleted HierarchyConfiguration in force until it is known why it went."""
        deleted = self._forest.hierarchies.get(name)
        definition, item = await asyncio.gather(
            live_definition(self._client, HIERARCHIES), self._client.find(NAMESPACES, name, metadata_only=True)
        )
        if not deleted or self.hierarchies.get(name, keys.HIERARCHY_NAME):
            return
        cached = self._forest.namespaces.get(name)
        lives_on = cached is not None and not cached.terminating
        if lives_on and (not item or "deletionTimestamp" in item["metadata"]):
            raise Stale("its namespace is being deleted")
        if not definition and self._forest.hierarchies_served:
            raise Stale("its CRD is being deleted")
        # A CRD younger than the object has been installed again since the object went down with the old one.
        healthy = self.hierarchies.served and definition is not None and definition.created <= deleted.created
        self._put_hierarchy(name, None, on_purpose=lives_on and healthy and not deleted.makes_way)

    def _put_hierarchy(self, name: str, hierarchy: Hierarchy | None, *, on_purpose: bool = False) -> None:
        self._doubted.discard(name)
        with self._changing(name):
            self._forest.put_hierarchy(name, hierarchy)
            if on_purpose and self._forest.lacks_hierarchy(name):
                self._forest.released.add(name)
        self.namespace_changed.emit(name, False)

    def _on_anchor(self, parent: str, name: str, old: Anchor | None, new: Anchor | None) -> None:
        with self._changing(name):
            self._forest.put_anchor(parent, name, new)
        if old and not new and not old.terminating and keys.ANCHOR_FINALIZER in old.finalizers:
            self.anchor_vanished.emit(old)
        self.anchor_changed.emit(parent, name, not (old and new))

    @contextmanager
    def _changing(self, name: str) -> Iterator[None]:
        forest = self._forest
        before, wards = self._handed_to_descendants(name), list(forest.wards(name))
        old_parent, old_above = forest.parent(name), forest.above(name)
        yield
        if self._handed_to_descendants(name) == before:
            return
        self.placement_changed.emit(Placement(forest, name, old_parent))
        # Once it is gone, its subtree no longer leads to those that were below it by their records.
        for ward in wards if name not in forest.namespaces else ():
            self.placement_changed.emit(Placement(forest, ward, name))
        for guardian in {old_above, forest.above(name)} - {"", old_parent, forest.parent(name)}:
            self.namespace_changed.emit(guardian, False)  # It counts as a parent while it has wards.

    def _handed_to_descendants(self, name: str) -> object:
        """Gather everything about a namespace that its descendants depend on."""
        forest = self._forest
        if not (namespace := forest.namespaces.get(name)):
            return None
        keeps_own = namespace.manager or forest.lacks_hierarchy(name)
        own = (namespace.labels, namespace.annotations) if keeps_own else handed_down(forest, namespace)
        # Only a halted namespace is placed by its record.
        place = forest.parent(name), forest.above(name)
        return namespace.uid, namespace.terminating, place, forest.declared(namespace), own
