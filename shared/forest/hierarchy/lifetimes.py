"""The lifetime that a subnamespace starts with, and the end that its anchor shows."""

from shared.api.lifetimes import FOREVER, Lifetime, ttl_in
from shared.forest.policy.lifecycle import default_ttl, max_ttl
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


def first_lifetime(forest: Forest, anchor: Anchor) -> Lifetime | None:
    """Give a new subnamespace's. This is the only time that a rule starts a clock."""
    asked, given = asked_by(anchor), default_ttl(forest, anchor.name, anchor.parent)
    cap = max_ttl(forest, anchor.parent)
    if given and (asked is None or (asked == FOREVER and cap)):
        asked = given.seconds
    return Lifetime(asked, min(asked, cap.seconds) if cap else asked, ruled=bool(given)) if asked else None


def expiry_of(forest: Forest, anchor: Anchor) -> int:
    """Say when an anchor's own subnamespace expires, or 0 if it does not."""
    if forest.owner(anchor.name) != anchor.parent or is_unreadable(anchor):
        return 0
    lifetime = forest.namespaces[anchor.name].lifetime
    return lifetime.expires if lifetime else 0
