"""Whether a tree keeps to the names, depth and size that its rules allow."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from shared.api.names import quote
from shared.api.resource import ANCHORS
from shared.forest.hierarchy.moves import Intent
from shared.forest.policy.policies import describe_origin
from shared.forest.policy.tree_rules import CLUSTER, LIMITS, TreeRules, name_pattern, path_of, spell_pattern
from shared.forest.tree import Forest


class Misnomer(NamedTuple):
    name: str
    pattern: str  # With the names put in.
    origin: str

    def __str__(self) -> str:
        where = _field(self.origin, "namePattern")
        return f"the name {quote(self.name)} does not match {quote(self.pattern)}, as {where} requires"


def _field(origin: str, name: str) -> str:
    return f"{path_of(origin, LIMITS)}.{name} of {describe_origin(origin)}"


def misnomers(forest: Forest, name: str, parent: str) -> Iterator[Misnomer]:
    """Find the patterns that a subnamespace of this name and parent fails."""
    above = forest.last_known_lineage(parent)
    for level in forest.rules_over(above):
        if level.limits and (pattern := level.limits.name_pattern):
            holder = level.origin or above[-1]
            try:
                fits = name_pattern(pattern, parent, holder).match(name)
            except ValueError:  # With these names in it, it is too large for RE2.
                fits = False
            if not fits:
                yield Misnomer(name, spell_pattern(pattern, parent, holder), level.origin)


def has_patterns(forest: Forest) -> bool:
    return any(level.limits and level.limits.name_pattern for level in forest.tree_rules.values())


def misnamed(forest: Forest, name: str) -> Iterable[Misnomer]:
    """Find the patterns that an existing namespace fails. Only subnamespaces are held to them."""
    return misnomers(forest, name, owner) if (owner := forest.owner(name)) else ()


def occupants(forest: Forest, top: str, intents: Iterable[Intent] = (), *, unanchored: str = "") -> dict[str, int]:
    """Give every name that is below `top`, or could be once anchors and pending writes take effect, with its depth."""
    moving: dict[str, set[str]] = {}
    anchored: dict[str, set[str]] = {}
    for intent in intents:
        if not intent.settled:
            arrivals = anchored if intent.through == ANCHORS.plural else moving
            arrivals.setdefault(intent.parent, set()).add(intent.namespace)
    depths: dict[str, int] = {}
    level, depth = {top}, 0
    # Only a cycle can make a path longer than the number of names, so the walk ends there.
    while level and depth <= len(depths):
        depth += 1
        below = _found_by(forest.children, level) | _found_by(moving.get, level)
        if forest.may_have_wards:
            below |= _found_by(forest.wards, level)
        anchors = _found_by(forest.anchors.get, level) | _found_by(anchored.get, level)
        anchors.discard(unanchored)
        depths |= dict.fromkeys((below | anchors) - {top}, depth)
        # An anchor whose name is taken elsewhere holds a place, but brings nothing with it.
        level = (below | {name for name in anchors - below if name not in forest.namespaces}) - {top}
    return depths


def _found_by(look_up: Callable[[str], Iterable[str] | None], names: Iterable[str]) -> set[str]:
    return set[str]().union(*filter(None, map(look_up, names)))


def capped_above(forest: Forest, parent: str, intents: Sequence[Intent]) -> list[tuple[str, TreeRules]]:
    """Give the limits on size, each with the namespace that it counts from, that `parent` is or could come under."""
    found = [parent]
    for member in found:
        pending = (each.parent for each in intents if each.namespace == member and not each.settled)
        found += {forest.above(member) or forest.last_known_parent(member), *pending} - {"", *found}
    places = [(name, name) for name in found]
    places += [(name, CLUSTER) for name in found if not forest.above(name)]
    return [(name, level) for name, origin in places if (level := forest.rules_at(origin)) and level.caps_size]


def excess(forest: Forest, intent: Intent, pending: Sequence[Intent]) -> str:
    """Say which limit a write could break, whichever pending ones are stored. One that adds no excess breaks none."""
    # An anchor that waits to adopt a namespace holds a place against others, but is no pass for the move itself.
    moved = intent.namespace if intent.through != ANCHORS.plural and intent.namespace in forest.namespaces else ""
    for top, level in capped_above(forest, intent.parent, pending):
        after = occupants(forest, top, [*pending, intent])
        if level.limits and not overrun(level, top, depth=max(after.values(), default=0), size=len(after)):
            continue
        before = occupants(forest, top, pending, unanchored=moved)
        deepest = max((depth for name, depth in after.items() if depth > before.get(name, 0)), default=0)
        if not level.limits and deepest:
            return f"{path_of(level.origin, LIMITS)} of {describe_origin(level.origin)} is invalid; have it mended"
        size = len(after) if len(after) > len(before) else 0
        if overrun(level, top, depth=deepest, size=size):
            racing = len(before) - len(occupants(forest, top, unanchored=moved))
            return overrun(level, top, depth=deepest, size=size, racing=racing)
    return ""


def overrun(level: TreeRules, top: str, *, depth: int, size: int, racing: int = 0) -> str:
    """Say which of a policy's limits would be broken by this depth, or this number of namespaces, below `top`."""
    if not (limits := level.limits):
        return ""
    if limits.max_depth is not None and depth > limits.max_depth:
        return (
            f"the tree would reach depth {depth} below {quote(top)}, and {_field(level.origin, 'maxDepth')} "
            f"allows {limits.max_depth}; choose a higher parent, or have the limit raised"
        )
    if limits.max_namespaces is not None and size > limits.max_namespaces:
        return (
            f"there would be {size} namespaces below {quote(top)}"
            f"{f', with {racing} under way' if racing else ''}, and {_field(level.origin, 'maxNamespaces')} "
            f"allows {limits.max_namespaces}; delete one, or have the limit raised"
        )
    return ""


def breaches(forest: Forest, level: TreeRules, wrong_names: Iterable[Misnomer]) -> list[str]:
    """Say where what exists goes beyond one policy's limits, given what `misnamed` finds in its scope."""
    if not (limits := level.limits):
        return []
    parents = (
        name for name in forest.namespaces if forest.children(name) or name in forest.anchors or forest.wards(name)
    )
    roots = (name for name in parents if forest.exists(name) and not forest.parent(name))
    found = []
    for top in [level.origin] if level.origin else sorted(roots):
        below = occupants(forest, top)
        for name, unit, limit, actual in (
            ("maxNamespaces", "namespaces", limits.max_namespaces, len(below)),
            ("maxDepth", "levels", limits.max_depth, max(below.values(), default=0)),
        ):
            if limit is not None and actual > limit:
                found.append(f"{quote(top)} has {actual} {unit} below it, and {name} is {limit}")
    wrong = sorted(each for each in wrong_names if each.origin == level.origin)
    return found + [f"the name {quote(each.name)} does not match {quote(each.pattern)}" for each in wrong]
