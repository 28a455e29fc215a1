"""Which keys and sources a change of one policy's rules could affect, so that a large tree's others go unexamined."""

from collections.abc import Callable
from functools import cache

from shared.forest.copies.sources import Source, Sources
from shared.forest.metadata import pod_security
from shared.forest.metadata.inheritance import asked_by
from shared.forest.metadata.origins import Key
from shared.forest.policy.tree_rules import INHERIT, Ruling, TreeRules, ruling
from shared.forest.tree import Forest

_POD_SECURITY = frozenset(("labels", key) for key in pod_security.KEYS)  # Each of these bears on the others.


def labelling(rules: TreeRules | None) -> tuple[object, ...]:
    """Reduce a policy to what it says of labels."""
    allowed = rules.inheritable.get("labels") if rules else None
    asked = {key for field, key in asked_by(rules) if field == "labels"}
    return asked, allowed.texts if allowed else (), bool(rules and INHERIT in rules.unknown)


def rekeying(old: TreeRules | None, new: TreeRules | None) -> Callable[[Key], bool]:
    """Give a test of whether the tree could hand down another value for a key."""
    if labelling(old)[1:] != labelling(new)[1:]:
        return lambda _: True
    changed = set(asked_by(old)).symmetric_difference(asked_by(new))
    return (changed | _POD_SECURITY if changed & _POD_SECURITY else changed).__contains__


def relabelling(forest: Forest, old: TreeRules | None, new: TreeRules | None) -> Callable[[str], bool]:
    """Give a test of whether a label could change in some namespace, even through an overlay that reads other keys."""
    if asked_by(old) == asked_by(new) and labelling(old) == labelling(new):
        return lambda _: False
    rekeys = rekeying(old, new)

    @cache
    def relabels(key: str) -> bool:
        linked = pod_security.KEYS if key in pod_security.KEYS else [key]
        return rekeys(("labels", key)) or any(map(forest.offers_label, linked))

    return relabels


def swayed(sources: Sources, old: TreeRules | None, new: TreeRules | None, relabels: Callable[[str], bool]) -> Sources:
    """Give the sources that could go elsewhere, with all their namesakes."""

    def is_swayed(source: Source) -> bool:
        # A finalizer takes no copy away, so rules can still do that.
        reach = source.despite_finalizers().reach
        if not reach.possible(sources.mode, Ruling.OPTED_IN):
            return False
        was, now = (ruling(filter(None, [rules]), sources.resource, reach.labels) for rules in (old, new))
        is_reselected = any(relabels(each.key) for each in reach.selection.requirements)
        return is_reselected or (was is not now and not reach.enforced)

    found = Sources(sources.resource, sources.mode)
    for name in {name for held in sources.by_namespace.values() for name, each in held.items() if is_swayed(each)}:
        for holder in sources.holders(name):
            found.put(holder, name, sources.get(holder, name))
    return found
