"""What a namespace's HierarchyConfiguration should hold."""

from collections.abc import Sequence

from shared.api import keys
from shared.api.resource import Json
from shared.forest.conditions import Problem, as_conditions
from shared.forest.records import Hierarchy, Pairs
from shared.forest.tree import Forest


def hierarchy_patch(forest: Forest, name: str, problems: Sequence[Problem], now: str) -> Json:
    """Give the merge patch that is due, or nothing. Where there is no object yet, it is the content for one."""
    namespace = forest.namespaces[name]
    stored = forest.hierarchies.get(name)
    if not stored and (namespace.terminating or forest.lacks_hierarchy(name) or not forest.hierarchies_served):
        return {}
    stored = stored or Hierarchy()
    managed = forest.rules.manages(name)

    spec: Json = {}
    if owner := forest.owner(name):
        if stored.parent != owner:
            spec["parent"] = owner
        if anchor := forest.anchor(owner, name):
            for field, wanted, held in zip(anchor.declared._fields, anchor.declared, stored.declared, strict=True):
                if wanted != held:
                    spec[field] = _as_pairs(wanted) or None

    status: Json = {}
    children = sorted(forest.children(name)) if managed else []
    if tuple(children) != stored.children:
        status["children"] = children or None
    conditions = as_conditions(problems, stored.conditions, now)
    if tuple(conditions) != stored.conditions:
        status["conditions"] = conditions or None

    # In a terminating namespace the finalizer keeps the parent and the cascade setting in force for its anchors.
    needed = managed and name in forest.anchors
    if stored.terminating:
        needed = needed and namespace.terminating and forest.hierarchies_served
    metadata = finalizer_patch(stored.finalizers, keys.HIERARCHY_FINALIZER, needed, stored.terminating)

    return {part: value for part, value in (("metadata", metadata), ("spec", spec), ("status", status)) if value}


def finalizer_patch(finalizers: Sequence[str], ours: str, needed: bool, terminating: bool) -> Json:
    """Give the change to an object's metadata. Once it terminates, a finalizer can only be removed."""
    if ours in finalizers and not needed:
        return {"finalizers": [other for other in finalizers if other != ours] or None}
    if ours not in finalizers and needed and not terminating:
        return {"finalizers": [*finalizers, ours]}
    return {}


def _as_pairs(pairs: Pairs) -> list[Json]:
    return [{"key": key, "value": value} for key, value in pairs]
