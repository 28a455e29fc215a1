"""Which sources a change of one policy's rules could send elsewhere, so that a large tree's others go unexamined."""

from shared.forest.copies.sources import Source, Sources
from shared.forest.metadata.inheritance import asked_by
from shared.forest.policy.tree_rules import INHERIT, Ruling, TreeRules, ruling


def labelling(rules: TreeRules | None) -> object:
    """Reduce a policy to what it says of labels."""
    allowed = rules.inheritable.get("labels") if rules else None
    asked = {key for field, key in asked_by(rules) if field == "labels"}
    return asked, allowed.texts if allowed else (), bool(rules and INHERIT in rules.unknown)


def swayed(sources: Sources, old: TreeRules | None, new: TreeRules | None, *, relabels: bool) -> Sources:
    """Give those sources, with all their namesakes. With `relabels`, the change may alter what selectors match."""

    def is_swayed(source: Source) -> bool:
        # A finalizer takes no copy away, so rules can still do that.
        reach = source.despite_finalizers().reach
        if not reach.possible(sources.mode, Ruling.OPTED_IN):
            return False
        was, now = (ruling(filter(None, [rules]), sources.resource, reach.labels) for rules in (old, new))
        return (relabels and bool(reach.selection.requirements)) or (was is not now and not reach.enforced)

    found = Sources(sources.resource, sources.mode)
    for name in {name for held in sources.by_namespace.values() for name, each in held.items() if is_swayed(each)}:
        for holder in sources.holders(name):
            found.put(holder, name, sources.get(holder, name))
    return found
