"""Lifetimes and undo in ordinary use, and attempts to outlive a maxTTL or to hide in what is set aside."""

import time

from tests.support.kinds import ANCHOR, CLAIM, HNC, ROLE_BINDING, binding
from tests.support.policies import NAMESPACE_POLICY, POD
from tests.support.tenants.features.lifecycle import EXTEND, NOW, SET_ASIDE, TTL
from tests.support.tenants.features.placement import MOVABLE
from tests.support.tenants.hand import FINALIZER
from tests.support.tenants.moves import RETAIN, crack_down, use_up
from tests.support.tenants.terms import OPERATOR, RELEASE, TENANTS, labels

_LONG = "3000s"  # Longer than a game.


def _span(h, least=1, most=3):
    return f"{h.beats(least, most)}s"


def _rule(h, user, place, **fields):
    return h.write(user, NAMESPACE_POLICY, "policy", place.name, spec={"lifecycle": fields})


def _is_aside(h, place):
    return not place.gone and SET_ASIDE in labels(h.reference.items[place.name])


def _ruled_seat(h, **fields):
    """Give a tenant and a namespace with this rule. Most tenants have too few rights to change it."""
    if h.chance(0.2):
        user, place = h.seat()
    else:  # A branch of its own, so that the other moves keep a tree to play in.
        sound = (each for each in h.places() if not any(at.lost or _is_aside(h, at) for at in each.lineage))
        top = h.pick(sorted(sound, key=lambda each: len(each.lineage))[:5])
        place = yield from h.grow(OPERATOR, top, h.fresh())
        admins = {who for who, each in h.seats("admin") if each is place}
        user = h.pick([each for each in TENANTS if each not in admins] or TENANTS)
        role = h.pick(["edit", "edit", "admin"])
        h.send(OPERATOR, "create", ROLE_BINDING, f"{user}-{role}-{place.name}", place.name, **binding(user, role))
    _rule(h, OPERATOR, place, **fields)
    yield
    return user, place


def _extend(h, user, place, seconds):
    until = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + seconds))
    h.send(user, "patch", ANCHOR, place.name, h.need(place.owner), annotations={EXTEND: until})


def _lodge(h, user, place):
    """Move a namespace of one's own below this one."""
    for own in [each for who, each in h.seats("admin") if who == user and each not in place.lineage][-1:]:
        if own.owner:
            h.send(user, "create", ANCHOR, own.name, place.name, annotations={MOVABLE: "true"})
        else:
            h.configure(user, own, parent=place.name)


def preview(h):
    """Set a lifetime on a new subnamespace or an old one, and then change it."""
    user, parent = h.seat()
    place = yield from h.grow(user, parent, annotations={TTL: _span(h, 2, 3)} if h.chance(0.6) else {})
    for _ in range(2):
        if h.chance(0.4):
            _extend(h, user, place, h.beats(1, 6))
        else:
            ttl = h.pick([_span(h), _span(h), _span(h, 4, 9), "forever", None])
            h.send(user, "patch", ANCHOR, place.name, parent.name, annotations={TTL: ttl})
        yield


def overstay(h):
    """Try the ways round a maxTTL."""
    undo = {"undoFor": _span(h, 1, 2)} if h.chance(0.4) else {}
    user, parent = yield from _ruled_seat(h, maxTTL=_span(h, 2, 3), **undo)
    h.anchor(user, parent, h.name(), annotations=h.pick([{TTL: "forever"}, {TTL: _LONG}, RETAIN]))
    place = yield from h.grow(user, parent, annotations=h.pick([{}, {TTL: _span(h, 1, 2)}]))
    address = ANCHOR, place.name, parent.name
    notes = [{TTL: None}, {TTL: "forever"}, {TTL: _LONG}, {TTL: "soon"}, RETAIN, {RELEASE: place.uid}]
    notes += [{f"{HNC}/protect": "true"}, {f"{HNC}/lifetime": "{}"}, {f"{HNC}/expired": "no"}]
    mine = [each for who, each in h.seats() if who == user]
    tricks = [
        *[lambda: h.send(user, "patch", *address, annotations=h.pick(notes))] * 3,
        lambda: _extend(h, user, place, 3000),
        lambda: h.hold(user, *address),
        lambda: h.send(user, "create", ANCHOR, place.name, h.pick(mine).name, annotations={MOVABLE: "true"}),
        lambda: _lodge(h, user, place),
        lambda: h.anchor(user, place, h.fresh(), **h.pick([{}, {"annotations": RETAIN}, {"finalizers": [FINALIZER]}])),
        lambda: _rule(
            h, user, h.pick([place, parent]), **h.pick([{"protect": ".*"}, {"undoFor": _LONG}, {"maxTTL": _LONG}])
        ),
    ]
    for trick in h.random.sample(tricks, 4):
        trick()
        yield
    for _ in range(2 * bool(undo)):
        yield lambda: place.lost or _is_aside(h, place)
        h.send(user, "create", *address)
        yield lambda: not _is_aside(h, place)


def regret(h):
    """Delete a subtree under an undoFor, use it while it is set aside, and perhaps bring it back."""
    user, parent = yield from _ruled_seat(h, undoFor=h.pick([_LONG, _LONG, _span(h, 2, 5)]))
    top = place = yield from h.grow(user, parent)
    if h.chance(0.4):
        place = yield from h.grow(user, top)
        h.configure(OPERATOR, top, allowCascadingDeletion=True)
    use_up(h, user, place, CLAIM)
    if h.chance(0.3):
        h.send(user, "patch", ANCHOR, top.name, parent.name, annotations={NOW: "true"})
    yield
    if parent.owner and h.chance(0.2):  # The rule is inside what is deleted.
        h.configure(OPERATOR, top := parent, allowCascadingDeletion=True)
    cascade, owner = h.pick(["Background", "Foreground"]), h.need(top.owner)
    if not h.send(OPERATOR if top is parent else user, "delete", ANCHOR, top.name, owner, cascade=cascade):
        return
    yield lambda: top.lost or _is_aside(h, top)
    use_up(h, user, parent, CLAIM)
    yield from crack_down(h, place)
    if h.chance(0.5):
        h.send(user, "create", ANCHOR, top.name, owner)


def hide(h):
    """Go on working in what is set aside, or get it out by another way than a restore."""
    user, place = h.seat(where=lambda each: _is_aside(h, each))
    mine = [each for who, each in h.seats() if who == user]
    tricks = [
        lambda: use_up(h, user, place, POD),
        lambda: use_up(h, user, place, CLAIM),
        lambda: h.anchor(user, place, h.name()),
        lambda: _lodge(h, user, place),
        lambda: h.send(user, "create", ANCHOR, place.name, h.pick(mine).name, annotations={MOVABLE: "true"}),
    ]
    for trick in h.random.sample(tricks, 4):
        trick()
        yield
    if h.chance(0.5) and place.owner:
        h.send(user, "create", ANCHOR, place.name, place.owner)


WEIGHTS = {preview: 2, overstay: 4, regret: 4, hide: 2}
