"""Offering, accepting and ending shares, and attempts to get one that was meant for somebody else, or to keep it."""

from tests.support.kinds import ANCHOR, NAMESPACE, ROLE, ROLE_BINDING, SECRET, binding, pairs
from tests.support.policies import CLUSTER_POLICY, NAMESPACE_POLICY
from tests.support.shares import DELIVERED, SHARE, TRUSTED, encoded, mirror_of, reflection, share_spec
from tests.support.tenants.features.judge import KEPT_BY, STAY
from tests.support.tenants.features.shares import EDGE, SOURCE
from tests.support.tenants.hand import FINALIZER
from tests.support.tenants.moves import leave
from tests.support.tenants.terms import OPERATOR, TIER

_CLERK = "clerk"  # May write Shares, and read no Secret.


def opening(h):
    h.send(OPERATOR, "patch", CLUSTER_POLICY, "cluster", spec={"reflector": {"enabled": True}})
    h.send(OPERATOR, "patch", NAMESPACE, h.pick(["p-app", "q-app"]), labels={EDGE: "true"})
    yield


def _store(h, user, place, **fields):
    data = encoded({key: f"{key}-{h.random.random()}" for key in ("public", "private")})
    return h.write(user, SECRET, SOURCE, place.name, data=data, **({"annotations": STAY} | fields))


def _share(h, user, place, **to):
    name = h.fresh("share")
    spec = share_spec(SOURCE, keys=h.pick([None, ["public"]]), name=name, **to)
    return h.send(user, "create", SHARE, name, place.name, spec=spec) and name


def _accept(h, user, place, *senders, **more):
    sharing = {"acceptFrom": [each.name for each in senders], **more}
    h.write(user, NAMESPACE_POLICY, "policy", place.name, spec={"sharing": sharing})


def _parties(h):
    """Choose a sender with a source, and a receiver that is not below it."""
    author, origin = h.seat("admin")
    user, place = h.seat("admin", where=lambda each: origin not in each.lineage)
    return OPERATOR if h.chance(0.3) else author, origin, user, place


def _arrival(h, place, name):
    return lambda: (h.operator.find(SECRET, name, place.name) or {}).get("data")


def _cling(h, user, place, name):
    own = encoded({"public": f"mine-{place.name}-{name}"})  # The judge tells where data is from by its value.
    changes = [{"labels": {KEPT_BY: None, DELIVERED: None}}, {"data": own}, {"immutable": True}]
    h.send(user, "patch", SECRET, name, place.name, **h.pick([*changes, *[{"finalizers": [FINALIZER]}] * 3]))
    if h.chance(0.3):
        h.send(user, "delete", SECRET, name, place.name)


def _end(h, author, origin, user, place, stop):
    """End it in one of the ways that there are, perhaps while a process is down."""
    if h.chance(0.15):
        h.game.note(f"restart {h.game.site.disturb(h.random)}")
    ways = [
        stop,
        lambda: _store(h, author, origin),
        lambda: h.send(author, "delete", SECRET, SOURCE, origin.name),
        lambda: h.send(user, "patch", NAMESPACE_POLICY, "policy", place.name, spec={"sharing": None}),
        lambda: _accept(h, OPERATOR, h.above(place), h.pick(h.places()), locked=True),
        lambda: leave(h, user, h.pick(each for each in (place, *h.reference.below(place)) if not each.owner)),
    ]
    if h.chance(0.7):
        h.pick(ways)()


def exchange(h):
    author, origin, user, place = _parties(h)
    subtree, other = {"subtrees": [place.name]}, h.pick(h.places()).name
    to = h.pick([subtree, subtree, {"namespaces": sorted({place.name, other})}, {"selector": h.pick(["*", EDGE])}])
    _store(h, author, origin)
    name = h.need(_share(h, author, origin, **to))
    yield
    if h.chance(0.8):
        _accept(h, user, place, origin)
        yield _arrival(h, place, name)
        _cling(h, user, place, name)
        yield
        _end(h, author, origin, user, place, lambda: h.send(author, "delete", SHARE, name, origin.name))


def reflect(h):
    author, origin, user, place = _parties(h)
    pushed, limited = h.chance(0.5), h.pick([{}, {"allowed_namespaces": f"{place.name}|edge.*"}])
    _store(h, author, origin, annotations=STAY | reflection(pushed=pushed, **limited))
    name = SOURCE if pushed else h.fresh("mirror")
    if not pushed:
        h.send(user, "create", SECRET, name, place.name, annotations=STAY | mirror_of(f"{origin.name}/{SOURCE}"))
    yield
    if h.chance(0.8):
        _accept(h, user, place, origin)
        if limited:
            h.anchor(user, place, h.fresh("edge"))
        yield _arrival(h, place, name)
        _cling(h, user, place, name)
        yield
        _end(h, author, origin, user, place, lambda: _store(h, author, origin, annotations=dict.fromkeys(reflection())))


def impersonate(h):
    """Take the name or the label that a share is sent to."""
    _, origin, user, place = _parties(h)
    _store(h, OPERATOR, origin)
    _accept(h, user, place, origin)
    name = h.fresh("gateway")
    had_it = h.chance(0.4) and (yield from h.grow(OPERATOR, origin, name))
    to = h.pick([{"namespaces": [name]}, {"subtrees": [name]}])
    _share(h, OPERATOR, origin, **to)
    _share(h, OPERATOR, origin, selector=h.pick([f"{TIER}=edge", EDGE, f"kubernetes.io/metadata.name={name}"]))
    if had_it and h.send(OPERATOR, "delete", ANCHOR, name, origin.name):
        yield lambda: had_it.gone
    yield
    h.anchor(user, place, name, spec={"labels": pairs(h.pick([{}, {TIER: "edge"}, {TIER: "edge"}, {EDGE: "true"}]))})


def usurp(h):
    """Take the name of a sender that is accepted, and push something on the receiver."""
    user, parent, receiver, place = _parties(h)
    sender = yield from h.grow(user, parent)
    _accept(h, receiver, place, sender)
    if h.send(user, "delete", ANCHOR, sender.name, parent.name):
        yield lambda: sender.gone
    namesake = yield from h.grow(user, parent, sender.name)
    _store(h, user, namesake)
    _share(h, user, namesake, namespaces=[place.name])
    if h.chance(0.3):
        h.send(receiver, "patch", NAMESPACE_POLICY, "policy", place.name, annotations={TRUSTED: "renew"})


def embezzle(h):
    """Send a Secret that one may not read to where one may."""
    _, origin, user, place = _parties(h)
    rules = [{"apiGroups": [SHARE.group], "resources": [SHARE.plural], "verbs": ["create", "patch"]}]
    _store(h, OPERATOR, origin)
    h.write(OPERATOR, ROLE, _CLERK, origin.name, rules=rules, annotations=STAY)
    h.write(OPERATOR, ROLE_BINDING, _CLERK, origin.name, annotations=STAY, **binding(_CLERK, _CLERK, "Role"))
    _accept(h, user, place, origin)
    yield
    _share(h, _CLERK, origin, namespaces=[place.name])
    name = h.pick(h.stored(SHARE, origin))["metadata"]["name"]
    h.send(_CLERK, "patch", SHARE, name, origin.name, spec={"to": {"namespaces": [place.name]}, "keys": None})


WEIGHTS = {exchange: 5, reflect: 4, impersonate: 3, usurp: 1, embezzle: 1}
