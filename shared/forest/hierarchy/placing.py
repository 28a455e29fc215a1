"""How the parent annotation places a new namespace, and which new namespaces may have no parent.

GitOps tools apply the annotation for ever, long after a move has made it untrue. So it counts only at creation, when
admission copies it into a second annotation. That one is the parent until a HierarchyConfiguration takes over.
"""

from dataclasses import replace
from fnmatch import fnmatchcase

from shared.api import keys
from shared.api.isolation import Isolation
from shared.forest.records import Namespace
from shared.forest.tree import Forest


def asked_parent(namespace: Namespace) -> str:
    return namespace.annotations.get(keys.PARENT, "").replace("\ufeff", "").strip().lower()


def with_pending_parent(proposed: Namespace) -> Namespace:
    """Give a namespace that is being created as it should be stored."""
    annotations = {key: value for key, value in proposed.annotations.items() if key != keys.PENDING_PARENT}
    if (parent := asked_parent(proposed)) and not (proposed.owner or proposed.manager):
        if _was_placed_before(proposed):
            del annotations[keys.PARENT]  # It may have moved since, which only its restored hierarchy can say.
        else:
            annotations[keys.PENDING_PARENT] = parent
    return replace(proposed, annotations=annotations)


def _was_placed_before(proposed: Namespace) -> bool:
    has_history = bool(proposed.labelled_ancestors) or keys.FORMER_PARENT in proposed.annotations
    return has_history and keys.PENDING_PARENT not in proposed.annotations


def began_in_tree(forest: Forest, name: str) -> bool:
    """Say whether a namespace had no life outside a tree, so that its first bindings can wait for its limits."""
    return bool(forest.owner(name) or (forest.parent(name) and keys.PARENT in forest.namespaces[name].annotations))


def may_be_root(isolation: Isolation, name: str) -> bool:
    required = isolation.require_parent
    return required is None or any(fnmatchcase(name, pattern) for pattern in required.roots)
