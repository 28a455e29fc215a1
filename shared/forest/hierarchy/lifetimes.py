"""The lifetime that a subnamespace starts with, and the end that its anchor shows."""

from shared.api.lifetimes import FOREVER, Lifetime, time_in, ttl_in
from shared.forest.policy.lifecycle import Term, default_ttl, max_ttl
from shared.forest.records import Anchor
from shared.forest.tree import Forest

EXPIRING = "Expiring"  # The type of an anchor's second condition.


def asked_by(anchor: Anchor) -> int | None:
    """Give the seconds that an anchor asks for, or FOREVER. None if it does not ask, or cannot be understood."""
    try:
        return None if anchor.ttl is None else ttl_in(anchor.ttl)
    except ValueError:
        return None


def is_unreadable(anchor: Anchor) -> bool:
    return anchor.ttl is not None and asked_by(anchor) is None


def bound_by(forest: Forest, name: str) -> Term | None:
    """Give the maxTTL that a subnamespace cannot leave. One that is older than the rules need not expire."""
    lifetime = forest.namespaces[name].lifetime if forest.owner(name) else None
    return max_ttl(forest, forest.owner(name)) if lifetime and lifetime.ruled else None


def ceilings(forest: Forest, parent: str) -> list[int]:
    """Say when a maxTTL ends a parent or an ancestor at the latest. A child that lived longer would hold that up."""
    return [
        max(lifetime.start + cap.seconds, lifetime.expires)
        for upper in filter(forest.exists, forest.last_known_lineage(parent))
        if (cap := bound_by(forest, upper)) and (lifetime := forest.namespaces[upper].lifetime)
    ]


def first_lifetime(forest: Forest, anchor: Anchor, now: int = 0) -> Lifetime | None:
    """Give a new subnamespace's. This is the only time that a rule starts a clock."""
    asked, given = asked_by(anchor), default_ttl(forest, anchor.name, anchor.parent)
    cap = max_ttl(forest, anchor.parent)
    if given and (asked is None or (asked == FOREVER and cap)):
        asked = given.seconds
    if not asked:
        return None
    spans = [asked, cap.seconds] if cap else [asked]
    if cap and given and (asked_at := time_in(anchor.created) if anchor.created else now):
        # Only those who could change the rule may create one below a namespace that is already past its ceiling.
        spans += [end - max(now, asked_at) for end in ceilings(forest, anchor.parent) if end >= asked_at]
    return Lifetime(asked, max(1, min(spans)), ruled=bool(given))


def expiry_of(forest: Forest, anchor: Anchor) -> int:
    """Say when an anchor's own subnamespace expires, or 0 if it does not."""
    if forest.owner(anchor.name) != anchor.parent or is_unreadable(anchor):
        return 0
    lifetime = forest.namespaces[anchor.name].lifetime
    return lifetime.expires if lifetime else 0
