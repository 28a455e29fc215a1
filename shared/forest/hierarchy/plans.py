"""What must be written to bring a Namespace and its HierarchyConfiguration in line with the forest."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shared.api import keys
from shared.api.names import is_dns_label
from shared.api.resource import ANCHORS, HIERARCHIES, NAMESPACES, Json, Resource
from shared.forest.conditions import Problem, as_conditions, namespace_problems
from shared.forest.hierarchy.departures import former_parent
from shared.forest.metadata.inheritance import patched_keys
from shared.forest.metadata.wanted import changes, overridden, wanted_metadata
from shared.forest.records import Hierarchy, Namespace
from shared.forest.tree import Forest, Halt, Lineage


class Absence(NamedTuple):
    """An object that seems not to exist. Watches are not ordered against each other, so it may only be late."""

    resource: Resource
    name: str
    namespace: str = ""


class Plan(NamedTuple):
    namespace: Namespace
    stored: Hierarchy | None
    problems: list[Problem]
    absences: list[Absence]  # What the plan takes to be missing.
    overridden: list[str]
    labels: dict[str, str | None]  # This and the next two are merge patches.
    annotations: dict[str, str | None]
    hierarchy: Json

    @property
    def writes(self) -> bool:
        return bool(self.labels or self.annotations or self.hierarchy)

    @property
    def lets_hierarchy_go(self) -> bool:
        """Say whether a deleted HierarchyConfiguration is released on the ground that its namespace lives on."""
        deleted = self.stored is not None and self.stored.terminating
        return deleted and "metadata" in self.hierarchy and not self.namespace.terminating


def plan_namespace(forest: Forest, name: str, now: str) -> Plan:
    namespace, lineage, managed = forest.namespaces[name], forest.lineage(name), forest.scope.manages(name)
    problems = namespace_problems(forest, lineage) if managed else []
    wanted = wanted_metadata(forest, namespace, lineage)
    return Plan(
        namespace,
        forest.hierarchies.get(name),
        problems,
        list(_absences(forest, lineage)),
        overridden(forest, namespace, wanted) if managed and not forest.frozen(lineage) else [],
        {} if namespace.terminating else changes(namespace.labels, wanted.labels),
        _annotation_patch(forest, namespace, wanted.annotations),
        hierarchy_patch(forest, name, problems, now),
    )


def _annotation_patch(forest: Forest, namespace: Namespace, wanted: dict[str, str]) -> dict[str, str | None]:
    """A namespace that is being deleted counts towards its limits to the end, so its record is kept up to date."""
    patch = changes(namespace.annotations, wanted)
    if not namespace.terminating:
        former = former_parent(forest, namespace, loses_ancestry=patch.get(keys.ANCESTRY, "") is None)
        if former != namespace.annotations.get(keys.FORMER_PARENT):
            patch[keys.FORMER_PARENT] = former
        if keys.PENDING_PARENT in namespace.annotations and namespace.name in forest.hierarchies:
            patch[keys.PENDING_PARENT] = None
        return patch
    renewed = keys.ANCESTRY in namespace.annotations and patch.get(keys.ANCESTRY)
    return {keys.ANCESTRY: renewed} if renewed else {}


def in_parts(forest: Forest, plan: Plan) -> list[Json]:
    """Split a Namespace's patch by the level that asks for each change, with structure first and then from the top.

    What the cluster refuses of one level must not keep out what another has set.
    """
    depths: dict[tuple[str, str], int] = {}
    for depth, name in enumerate(forest.lineage(plan.namespace.name).names):
        if level := forest.namespaces.get(name):
            declared = forest.declared(level)._asdict()
            depths |= {(field, key): depth for field, pairs in declared.items() for key, _ in pairs}
    # What the tree's rules hand down goes together with its record, or it would pass for the namespace's own.
    inherited = {("annotations", keys.INHERITED_METADATA)}.union(*patched_keys(plan.namespace, plan.annotations))
    parts: dict[tuple[float, str], Json] = {}
    for field, patch in (("labels", plan.labels), ("annotations", plan.annotations)):
        for key, value in patch.items():
            rank = -math.inf if value is None else -depths.get((field, key), math.inf)
            place = (math.inf, "labels") if (field, key) in inherited else (rank, field)
            # These go with the tree labels: the first bears them out, and its arrival is when the others begin.
            if key in (keys.ANCESTRY, keys.FORMER_PARENT, keys.METADATA_ORIGINS, keys.POD_SECURITY_WAIVED):
                place = (-math.inf, "labels")
            parts.setdefault(place, {}).setdefault(field, {})[key] = value
    return [parts[place] for place in sorted(parts, key=lambda place: (place[1] != "labels", place[0]))]


def _absences(forest: Forest, lineage: Lineage) -> Iterator[Absence]:
    name = lineage.names[0]
    if lineage.halt is Halt.PARENT_MISSING and is_dns_label(parent := forest.parent(lineage.top)):
        yield Absence(NAMESPACES, parent)
    if lineage.halt is Halt.HIERARCHY_LOST:
        yield Absence(HIERARCHIES, keys.HIERARCHY_NAME, lineage.top)
    if is_dns_label(owner := forest.owner(name)) and not forest.anchor(owner, name):
        yield Absence(ANCHORS, name, owner)


def is_guarded(forest: Forest, name: str) -> bool:
    """Say whether a parent has its label, and the finalizer that its anchors call for, as far as it can have them."""
    if not forest.exists(name) or forest.namespaces[name].terminating:
        return True
    if hierarchy := forest.hierarchies.get(name):
        held = hierarchy.terminating or keys.HIERARCHY_FINALIZER in hierarchy.finalizers
    else:
        held = forest.lacks_hierarchy(name) or not forest.hierarchies_served
    return keys.HAS_CHILDREN in forest.namespaces[name].labels and (held or name not in forest.anchors)


def hierarchy_patch(forest: Forest, name: str, problems: Sequence[Problem], now: str) -> Json:
    """Give the merge patch that is due, or nothing. Where there is no object yet, it is the content for one."""
    namespace = forest.namespaces[name]
    stored = forest.hierarchies.get(name)
    if not stored and (namespace.terminating or forest.lacks_hierarchy(name) or not forest.hierarchies_served):
        return {}
    stored = stored or Hierarchy()
    # In a terminating namespace the finalizer keeps the parent and the cascade setting in force for its anchors.
    needed = forest.scope.manages(name) and name in forest.anchors
    if stored.terminating:
        needed = needed and namespace.terminating and forest.hierarchies_served
    parts = {
        "metadata": finalizer_patch(stored.finalizers, keys.HIERARCHY_FINALIZER, needed, stored.terminating),
        "spec": _spec_patch(forest, namespace, stored),
        "status": _status_patch(forest, name, stored, as_conditions(problems, stored.conditions, now)),
    }
    return {part: value for part, value in parts.items() if value}


def _spec_patch(forest: Forest, namespace: Namespace, stored: Hierarchy) -> Json:
    """A subnamespace's spec follows its anchor."""
    spec: Json = {}
    if namespace.pending_parent and forest.exists(namespace.name) and namespace.name not in forest.hierarchies:
        spec["parent"] = namespace.pending_parent
    if owner := forest.owner(namespace.name):
        if stored.parent != owner:
            spec["parent"] = owner
        declared = forest.declared(namespace)
        for field, wanted, held in zip(declared._fields, declared, stored.declared, strict=True):
            if wanted != held:
                spec[field] = [{"key": key, "value": value} for key, value in wanted] or None
    return spec


def _status_patch(forest: Forest, name: str, stored: Hierarchy, conditions: list[Json]) -> Json:
    status: Json = {}
    # As in HNC, a child that is being deleted is listed for as long as it has a HierarchyConfiguration.
    listed = (
        each for each in forest.children(name) if each in forest.hierarchies or not forest.namespaces[each].terminating
    )
    children = sorted(listed) if forest.scope.manages(name) else []
    if tuple(children) != stored.children:
        status["children"] = children or None
    if tuple(conditions) != stored.conditions:
        status["conditions"] = conditions or None
    return status


def finalizer_patch(finalizers: Sequence[str], ours: str, needed: bool, terminating: bool) -> Json:
    """Give the change to an object's metadata. Once it terminates, a finalizer can only be removed."""
    if ours in finalizers and not needed:
        return {"finalizers": [other for other in finalizers if other != ours] or None}
    if ours not in finalizers and needed and not terminating:
        return {"finalizers": [*finalizers, ours]}
    return {}
