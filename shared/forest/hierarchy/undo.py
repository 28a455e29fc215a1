"""Whether a deletion sets its subtree aside, until when, and what is kept of its anchor."""

import json

from shared.api import keys, ownership_marks
from shared.api.lifetimes import SetAside
from shared.api.resource import Json
from shared.forest.hierarchy.cascades import doomed
from shared.forest.policy.lifecycle import Term, terms
from shared.forest.records import Anchor
from shared.forest.tree import Forest

_LARGEST_ANCHOR = 32 << 10  # All of a Namespace's annotations share 256 KiB.
_NOT_SETTINGS = {keys.ADOPT, keys.RELEASE, keys.DETACHED, keys.DELETE_NOW, keys.EXPIRED, *ownership_marks.ANNOTATIONS}


def undo_terms(forest: Forest, name: str) -> set[Term]:
    """Give the rules that cover any of what goes with a namespace, so that deleting an ancestor skips none."""
    parents = {forest.owner(member) for member in doomed(forest, name)}
    return {term for parent in parents for term in terms(forest, parent, "undo_for")}


def kept_until(forest: Forest, anchor: Anchor, now: int) -> int:
    """Say until when a deleted anchor's subnamespace is set aside, or 0 if it goes at once."""
    namespace, parent = forest.namespaces[anchor.name], forest.namespaces.get(anchor.parent)
    if anchor.deletes_now or not parent or parent.terminating:
        return 0
    if waiting := namespace.set_aside:
        return waiting.until
    below = (forest.namespaces[member].set_aside for member in doomed(forest, anchor.name))
    ends = [*(now + term.seconds for term in undo_terms(forest, anchor.name)), *(each.until for each in below if each)]
    until = max(ends, default=0)
    if (lifetime := namespace.lifetime) and lifetime.final:
        until = min(until, lifetime.final)
    return until if until > now else 0


def setting_aside(forest: Forest, item: Json, now: int, until: int) -> Json:
    """Give the merge patch of a Namespace's metadata that sets it aside for this anchor."""
    anchor = Anchor.read(item)
    namespace = forest.namespaces[anchor.name]
    record = SetAside(namespace.uid, anchor.parent, now, until, anchor.uid, _settings(item), anchor.expired)
    marks = {"labels": {keys.SET_ASIDE: anchor.name}, "annotations": {keys.SET_ASIDE: str(record)}}
    return marks | {"resourceVersion": namespace.version}


def _settings(item: Json) -> Json | None:
    """Leave out the marks of a GitOps tool, which would prune a restored anchor again."""
    labels = ownership_marks.without(item["metadata"].get("labels"), ownership_marks.LABELS)
    annotations = ownership_marks.without(item["metadata"].get("annotations"), _NOT_SETTINGS)
    own = {key: value for key, value in annotations.items() if keys.is_hnc_key(key)}
    spec = item.get("spec") or {}
    choices = (
        {"metadata": {"labels": labels, "annotations": annotations}, "spec": spec},
        {"metadata": {"annotations": own}, "spec": spec},
        {"metadata": {"annotations": own}},
    )
    return next((each for each in choices if len(json.dumps(each)) <= _LARGEST_ANCHOR), None)
