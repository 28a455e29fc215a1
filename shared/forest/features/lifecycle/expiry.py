"""How a lifetime follows its anchor, and what stands in the way when it ends."""

from contextlib import suppress
from typing import NamedTuple

from shared.api import keys
from shared.api.lifetimes import FOREVER, Lifetime, spell_time, time_in
from shared.api.names import quote, quote_all
from shared.forest.hierarchy.anchors import blocked_by
from shared.forest.hierarchy.cascades import protected_within
from shared.forest.hierarchy.lifetimes import asked_by, bound_by, ceilings, is_unreadable
from shared.forest.hierarchy.membership import survivors
from shared.forest.policy.lifecycle import Term, max_ttl, undo_for
from shared.forest.records import Anchor
from shared.forest.tree import Forest

_LONGEST_NOTICE = 86400


class Obstacle(NamedTuple):
    reason: str
    message: str


def _ceiling(forest: Forest, parent: str, lifetime: Lifetime, cap: Term) -> int:
    return min([lifetime.start + cap.seconds, *(ceilings(forest, parent) if lifetime.ruled else ())])


def latest_end(forest: Forest, parent: str, lifetime: Lifetime, cap: Term) -> int:
    """A rule that has been tightened takes back nothing that was granted."""
    return max(_ceiling(forest, parent, lifetime, cap), lifetime.expires)


def warns_at(lifetime: Lifetime) -> int:
    return lifetime.expires - min(_LONGEST_NOTICE, lifetime.ttl // 3 + 1)


def wanted_lifetime(forest: Forest, name: str, now: int) -> Lifetime | None:
    """Give the record that a namespace should have. It changes only when its anchor asks for something new."""
    namespace, parent = forest.namespaces[name], forest.owner(name)
    stored = namespace.lifetime
    if namespace.set_aside:
        return stored
    if not (anchor := forest.anchor(parent, name)):
        is_moving = any(forest.anchors[each][name].adopts == namespace.uid for each in forest.anchor_holders(name))
        awaits_anchor = parent and stored and (stored.expires > now or bound_by(forest, name))
        return stored if is_moving or awaits_anchor else None
    if anchor.terminating or is_unreadable(anchor):
        return stored
    asked, cap = asked_by(anchor), max_ttl(forest, parent)
    if asked == FOREVER and not bound_by(forest, name):
        return None
    if not stored:
        first = Lifetime(asked, min(asked, cap.seconds) if cap else asked, now) if asked else None
        return first and _extended(forest, first, anchor)
    if asked is None and not stored.ruled:
        return None
    if asked and asked != stored.ttl:
        stored = _ending(forest, parent, stored._replace(ttl=asked), now + asked)
    elif anchor.created >= spell_time(stored.expires):  # An anchor's arrival must not be what deletes its namespace.
        stored = renewed(forest, name, stored, now)
    return _extended(forest, stored, anchor)


def _extended(forest: Forest, lifetime: Lifetime, anchor: Anchor) -> Lifetime:
    with suppress(ValueError):
        if anchor.extend_until and (until := time_in(anchor.extend_until)) != lifetime.extended:
            return _ending(forest, anchor.parent, lifetime._replace(extended=until), max(until, lifetime.expires))
    return lifetime


def _ending(forest: Forest, parent: str, lifetime: Lifetime, end: int) -> Lifetime:
    if cap := max_ttl(forest, parent):
        end = min(end, latest_end(forest, parent, lifetime, cap))
    return lifetime.ending(end)._replace(final=lifetime.final if end <= lifetime.final else 0)


def renewed(forest: Forest, name: str, lifetime: Lifetime, now: int) -> Lifetime:
    """Give the lifetime of a namespace that is being restored. One that has run out counts anew.

    Past maxTTL there is one last stretch, in which to save what it holds. Deleting it again does not lengthen that.
    """
    if lifetime.expires > now:
        return lifetime
    if not (cap := bound_by(forest, name)):
        return Lifetime(lifetime.ttl, lifetime.ttl, now, lifetime.ruled, lifetime.extended)
    undo = undo_for(forest, forest.owner(name))
    last_stretch = min(lifetime.ttl, cap.seconds, undo.seconds if undo else lifetime.ttl)
    if (ceiling := _ceiling(forest, forest.owner(name), lifetime, cap)) > now:
        return lifetime.ending(min(now + lifetime.ttl, ceiling))._replace(final=0)
    final = lifetime.final or now + last_stretch
    return lifetime.ending(final)._replace(final=final)


def obstacle(forest: Forest, name: str) -> Obstacle | None:
    """Say what would refuse the deletion of an expired subnamespace's anchor. Admission does not see Hedgerow's."""
    if not (anchor := forest.anchor(forest.owner(name), name)):
        return Obstacle("AnchorMissing", "it has no anchor; create one, or delete the namespace")
    if anchor.adopts or anchor.releases:
        return Obstacle("ChangingHands", "it is being moved, adopted or released; finish that")
    if anchor.retains:
        return None
    if found := protection(forest, name):
        return found
    if children := blocked_by(forest, anchor):
        advice = f"remove them, or allow cascading deletion with `kubectl hns set {name} -a`"
        return Obstacle("HasChildren", f"it has the children {quote_all(children)}; {advice}")
    if left := survivors(forest, name):  # That takes the consent of the root, and nobody is there to give it.
        return Obstacle("WouldOrphan", f"{quote_all(left)} would be left without a parent; move or delete them")
    return None


def protection(forest: Forest, name: str) -> Obstacle | None:
    if not (protected := protected_within(forest, name)):
        return None
    how = f"the annotation {keys.PROTECT} or spec.lifecycle.protect of a policy"
    return Obstacle("Protected", f"{quote_all(protected)} {'are' if protected[1:] else 'is'} protected, by {how}")


def unreadable(anchor: Anchor) -> Obstacle | None:
    if not is_unreadable(anchor):
        return None
    return Obstacle("Unreadable", f"its {keys.TTL} is {quote(anchor.ttl or '', 80)}; write a duration such as 3d")
