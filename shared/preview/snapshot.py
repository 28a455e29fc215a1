"""A cluster's objects as they were read, and what could not be read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from shared.api import keys
from shared.api.catalogue import Catalogue
from shared.api.resource import (
    ANCHORS,
    CLUSTER_POLICIES,
    CONFIGS,
    HIERARCHIES,
    NAMESPACE_POLICIES,
    NAMESPACES,
    Json,
    Resource,
)
from shared.forest.copies.kinds import Resolution, resolve
from shared.forest.feature_list import CLAIMANTS, overlays
from shared.forest.ownership import Claimant, Claims
from shared.forest.policy.tree_rules import CLUSTER, INHERIT, read_rules
from shared.forest.records import Anchor, Config, Hierarchy, Namespace
from shared.forest.scope import Scope
from shared.forest.tree import Forest

Place = tuple[str, str]  # A namespace, which is empty for a cluster-wide object, and a name.
PROPOSED = "proposed"  # The UID of an object that does not exist yet.
_LATER = "9999-01-01T00:00:00Z"  # A proposed deletion comes after all that was read, and races with none of it.


def place_of(item: Json) -> Place:
    return item["metadata"].get("namespace", ""), item["metadata"]["name"]


@dataclass(frozen=True)
class Snapshot:
    catalogue: Catalogue
    objects: Mapping[str, Mapping[Place, Json]]  # By the resource's name. A kind that is not here was not read.
    # Why a resource could not be read in a namespace, or, where that is empty, anywhere. Unread is not absent.
    unread: Mapping[tuple[str, str], str] = field(default_factory=dict)
    scope: frozenset[str] | None = None  # The namespaces that were read with their whole subtrees. None is all.
    released: frozenset[str] = frozenset()  # Their HierarchyConfigurations were deleted, rather than lost.
    hierarchies_served: bool = True
    hierarchies_since: str = ""
    repealed: frozenset[str] = frozenset()  # The origins whose policies were deleted, rather than lost.

    def items(self, resource: Resource) -> Iterable[Json]:
        return self.objects.get(resource.name, {}).values()

    def get(self, resource: Resource, name: str, namespace: str = "") -> Json | None:
        return self.objects.get(resource.name, {}).get((namespace, name))

    def knows(self, resource: Resource, namespaces: Iterable[str] = ()) -> bool:
        """Say whether an object of this kind that is missing from these namespaces really does not exist."""
        gaps = ((resource.name, namespace) in self.unread for namespace in ("", *namespaces))
        return resource.name in self.objects and not any(gaps)

    def knows_children(self, namespace: str) -> bool:
        stored = self.get(HIERARCHIES, keys.HIERARCHY_NAME, namespace)
        children = Hierarchy.read(stored).children if stored else ()
        return self.knows(NAMESPACES, children) and self.knows(HIERARCHIES, children)

    def with_object(self, resource: Resource, item: Json) -> Self:
        """Give the snapshot as it would be once this object had been created or replaced."""
        held = {**self.objects.get(resource.name, {}), place_of(item): item}
        return replace(self, objects={**self.objects, resource.name: held})

    def without_object(self, resource: Resource, name: str, namespace: str = "") -> Self:
        """Give the snapshot as it would be just after this deletion, which finalizers may hold up."""
        item = self.get(resource, name, namespace)
        if not item:
            return self
        if resource == NAMESPACES or (item["metadata"].get("finalizers") and resource != HIERARCHIES):
            return self.with_object(resource, item | {"metadata": item["metadata"] | {"deletionTimestamp": _LATER}})
        held = {place: other for place, other in self.objects[resource.name].items() if other is not item}
        released = self.released | {namespace} if resource == HIERARCHIES else self.released
        repealed = self.repealed | {namespace} if resource in (NAMESPACE_POLICIES, CLUSTER_POLICIES) else self.repealed
        return replace(self, objects={**self.objects, resource.name: held}, released=released, repealed=repealed)

    @cached_property
    def config(self) -> Config | None:
        item = self.get(CONFIGS, keys.CONFIG_NAME)
        return Config.read(item) if item else None

    @cached_property
    def resolution(self) -> Resolution:
        return resolve(self.config.entries if self.config else (), self.catalogue, {})

    @cached_property
    def claimants(self) -> list[Claimant]:
        return [each.read(item) for each in CLAIMANTS for item in self.items(each.kind)]

    @cached_property
    def claims(self) -> Claims:
        return Claims(self.claimants, lambda kind: None if self.knows(kind) else "")

    def forest(self, scope: Scope) -> Forest:
        """Build a new forest, which the caller may change."""
        forest = Forest(scope)
        forest.overlays, forest.offers_label = overlays(self.claims), self.claims.offers_label
        forest.hierarchies_served, forest.hierarchies_since = self.hierarchies_served, self.hierarchies_since
        for namespace in map(Namespace.read, self.items(NAMESPACES)):
            forest.put_namespace(namespace.name, namespace)
        for item in self.items(HIERARCHIES):
            if item["metadata"]["name"] == keys.HIERARCHY_NAME:
                forest.put_hierarchy(item["metadata"]["namespace"], Hierarchy.read(item))
        for anchor in map(Anchor.read, self.items(ANCHORS)):
            forest.put_anchor(anchor.parent, anchor.name, anchor)
        forest.released = set(self.released)
        self._put_rules(forest)
        return forest

    def _put_rules(self, forest: Forest) -> None:
        """An unreadable policy keeps its marker, so the plan leaves alone whatever depends on it."""
        policies = {
            place_of(item)[0]: item for kind in (NAMESPACE_POLICIES, CLUSTER_POLICIES) for item in self.items(kind)
        }
        for origin in (*policies, *self.repealed):
            forest.drop_mark(origin)
            forest.put_rules(origin, read_rules(policies[origin]) if origin in policies else None)
        if (CLUSTER_POLICIES.name, "") in self.unread:  # Without its allow-list, inherited keys would seem to go.
            forest.rule_marks.setdefault(CLUSTER, frozenset({INHERIT}))
