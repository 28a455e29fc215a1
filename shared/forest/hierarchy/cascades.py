"""How far a deletion reaches, what stands in its way, and in what order Hedgerow deletes the namespaces.

Kubernetes deletes a namespace's anchors only after its Pods, so one stuck Pod would stop a cascade that waited for it.
"""

from shared.api import keys
from shared.forest.policy.lifecycle import protector
from shared.forest.records import Anchor
from shared.forest.tree import Forest


def is_called_off(forest: Forest, anchor: Anchor) -> bool:
    """Say whether an anchor is being deleted, or is as good as that because the namespace that holds it is."""
    if anchor.terminating:
        return True
    if not (parent := forest.namespaces.get(anchor.parent)) or not parent.terminating:
        return False
    # A member with no record was already going when Hedgerow began to keep them, and an upgrade deletes nothing.
    return bool(forest.recorded(parent.name) or not parent.labelled_ancestors)


def follows_anchor(forest: Forest, name: str) -> Anchor | None:
    """Give the anchor whose deletion would take this namespace along."""
    anchor = forest.anchor(forest.owner(name), name)
    return anchor if anchor and not anchor.keeps and keys.ANCHOR_FINALIZER in anchor.finalizers else None


def is_spent(anchor: Anchor | None) -> bool:
    """Say whether an anchor is gone, or is kept only by others' finalizers, and so has no say over its namespace."""
    return not anchor or (anchor.terminating and keys.ANCHOR_FINALIZER not in anchor.finalizers)


def is_doomed(forest: Forest, name: str) -> bool:
    """Say whether a namespace is being deleted, or lies in the path of a cascade that has begun."""
    for member in forest.lineage(name).unbroken:
        if forest.namespaces[member].terminating:
            return True
        if not (anchor := follows_anchor(forest, member)):
            return False
        if anchor.terminating:
            return True
    return False


def leaves_first(forest: Forest, name: str) -> list[list[Anchor]]:
    """Give the anchors of the living subnamespaces that go with this one, level by level from the deepest."""
    levels: list[list[Anchor]] = []
    parents = [name]
    while parents:
        children = (child for parent in parents for child in forest.children(parent) if child != name)
        levels.append([anchor for child in children if (anchor := follows_anchor(forest, child))])
        parents = [anchor.name for anchor in levels[-1]]
    return list(filter(None, reversed(levels)))


def doomed(forest: Forest, name: str) -> list[str]:
    """Give a namespace, and the subnamespaces that would go with it: by their anchors, or as they are set aside."""
    found = [name]
    for member in found:
        for child in forest.children(member):
            anchor = forest.anchor(forest.owner(child), child)
            if child != name and (not anchor.keeps if anchor else forest.namespaces[child].set_aside):
                found.append(child)
    return found


def protected_within(forest: Forest, name: str) -> list[str]:
    """Give the protected namespaces that deleting this one would reach."""
    members = filter(forest.exists, doomed(forest, name))
    return sorted(each for each in members if forest.namespaces[each].protected or protector(forest, each))


def set_aside_with(forest: Forest, name: str) -> str:
    """Name the top of the subtree with which a namespace is set aside, or nothing."""
    for member in filter(forest.exists, forest.lineage(name).unbroken):
        if forest.namespaces[member].set_aside:
            return member
        if not (anchor := forest.anchor(forest.owner(member), member)) or anchor.keeps:
            break
    return ""


def is_going(forest: Forest, name: str) -> bool:
    """Say whether a namespace or one of its ancestors is being deleted, is about to be, or is set aside."""
    for member in filter(forest.exists, forest.last_known_lineage(name)):
        namespace, anchor = forest.namespaces[member], forest.anchor(forest.owner(member), member)
        if namespace.terminating or namespace.set_aside or (anchor and anchor.terminating and not anchor.keeps):
            return True
    return False
