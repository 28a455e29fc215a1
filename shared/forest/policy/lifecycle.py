"""What the lifecycle rules at and above a parent say of its subnamespaces. They add up, so none can loosen another."""

from typing import Literal, NamedTuple

from shared.api.lifetimes import span_in
from shared.forest.policy.tree_rules import LIFECYCLE, TreeRules, name_pattern
from shared.forest.tree import Forest


class Term(NamedTuple):
    seconds: int
    origin: str


def lifecycle_rules(forest: Forest, parent: str) -> list[TreeRules]:
    """Give them from the cluster's down, with those that are invalid or lost."""
    levels = forest.rules_over(forest.last_known_lineage(parent)) if parent and forest.has_tree_rules else ()
    return [level for level in levels if level.lifecycle or LIFECYCLE in level.unknown]


def terms(forest: Forest, parent: str, field: Literal["default_ttl", "max_ttl", "undo_for"]) -> list[Term]:
    stated = ((getattr(level.lifecycle, field, None), level.origin) for level in lifecycle_rules(forest, parent))
    return [Term(span_in(text), origin) for text, origin in stated if text]


def max_ttl(forest: Forest, parent: str) -> Term | None:
    return min(terms(forest, parent, "max_ttl"), default=None)


def undo_for(forest: Forest, parent: str) -> Term | None:
    return max(terms(forest, parent, "undo_for"), default=None)


def default_ttl(forest: Forest, name: str, parent: str) -> Term | None:
    """Give the lifetime of a new subnamespace that asks for none."""
    for level in lifecycle_rules(forest, parent):
        if _protects(forest, level, name, parent):
            return None
        if level.lifecycle and level.lifecycle.max_ttl:
            break  # Protection from further down is no way out of this.
    return min([*terms(forest, parent, "default_ttl"), *terms(forest, parent, "max_ttl")], default=None)


def protector(forest: Forest, name: str) -> TreeRules | None:
    """Give the rule that keeps a subnamespace from being deleted. One that cannot be read might, and so it does."""
    parent = forest.owner(name)
    levels = lifecycle_rules(forest, parent)
    return next((level for level in levels if not level.lifecycle or _protects(forest, level, name, parent)), None)


def _protects(forest: Forest, level: TreeRules, name: str, parent: str) -> bool:
    if not (level.lifecycle and (pattern := level.lifecycle.protect)):
        return False
    try:
        return name_pattern(pattern, parent, level.origin or forest.last_known_lineage(parent)[-1]).match(name)
    except ValueError:  # With these names in it, it is too large for RE2.
        return True
