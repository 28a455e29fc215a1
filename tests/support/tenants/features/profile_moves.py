"""The operator's three profiles, and attempts to shed them, gain them and change what they keep."""

from tests.support.kinds import (
    ANCHOR,
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    CONFIG_MAP,
    HIERARCHY,
    NETWORK_POLICY,
    ROLE_BINDING,
    binding,
    pairs,
)
from tests.support.policies import PROFILE
from tests.support.profiles import entry
from tests.support.tenants.features.judge import KEEPER, KEPT_BY, STAY
from tests.support.tenants.features.profiles import CHOICE, KINDS, MAY_USE
from tests.support.tenants.hand import FINALIZER
from tests.support.tenants.moves import RETAIN, leave
from tests.support.tenants.terms import OPERATOR, RELEASE, TIER, labels

_NAMES = ("zone", "prod", "premium")


def _write_profile(h, name):
    objects = [entry(CONFIG_MAP, name, replace=True, data={"for": "${namespace}", "edition": h.fresh()})]
    spec = {"labels": {f"profile.test/{name}": h.fresh()}, "objects": objects}
    if name == "zone":
        fence = {"podSelector": {"matchLabels": {"set": h.fresh()}}, "policyTypes": ["Ingress"]}
        objects.append(entry(NETWORK_POLICY, name, replace=True, spec=fence))
        spec["match"] = {"subtrees": [h.pick(["p", "q", "p-team", "q-team"])]}
    elif name == "prod":
        spec["match"] = {"selector": f"{TIER}=prod"}
    else:
        objects.append(entry(ROLE_BINDING, name, replace=True, **binding("auditor", "view")))
    h.write(OPERATOR, PROFILE, name, spec=spec)


def _set_tier(h, user, place, tier):
    declared = pairs({TIER: tier}) if tier else None
    if place.owner:
        h.send(user, "patch", ANCHOR, place.name, place.owner, spec={"labels": declared})
    elif place.parent:  # A root's labels are where its Pod Security level is set.
        h.configure(user, place, labels=declared)


def opening(h):
    for name in _NAMES:
        _write_profile(h, name)
    for user, name in MAY_USE:
        rule = {"apiGroups": [PROFILE.group], "resources": [PROFILE.plural], "verbs": ["use"], "resourceNames": [name]}
        h.send(OPERATOR, "create", CLUSTER_ROLE, f"use-{name}", rules=[rule])
        h.send(OPERATOR, "create", CLUSTER_ROLE_BINDING, f"use-{name}", **binding(user, f"use-{name}"))
    yield
    _set_tier(h, OPERATOR, h.place(h.pick(["p-app", "q-app"])), "prod")
    yield from h.grow(OPERATOR, h.place(h.pick(["p-team", "q-team"])), spec={"labels": pairs({TIER: "prod"})})


def _profiled(h, name=""):
    def test(place):
        return any(key.startswith(f"profile.test/{name}") for key in labels(h.reference.items[place.name]))

    return test


def revise(h):
    yield
    name = h.pick(_NAMES)
    if h.chance(0.25):
        h.send(OPERATOR, "delete", PROFILE, name)
        yield lambda: not any(map(_profiled(h, name), h.living()))
    _write_profile(h, name)
    _set_tier(h, OPERATOR, h.pick(h.living()), h.pick(["prod", "prod", None]))


def covet(h):
    """Gain a profile by choosing it, by a label, or by moving to where it applies."""
    user, place = h.seat()
    asking = h.pick(
        [{"annotations": {CHOICE: h.pick([*_NAMES, "premium"])}}, {"spec": {"labels": pairs({TIER: "prod"})}}]
    )
    h.anchor(user, place, h.name(), **asking)
    yield
    user, place = h.seat(where=lambda each: each.owner)
    h.send(user, "patch", ANCHOR, place.name, h.need(place.owner), annotations={CHOICE: "premium"})
    yield
    _set_tier(h, *h.seat(), "prod")
    yield
    user, place = h.seat("admin", where=lambda each: not each.owner)
    h.configure(user, place, parent=h.pick(filter(_profiled(h), h.places())).name)


def shed(h):
    """Take away whatever gave a namespace its profile: the label, the choice, the anchor or the place."""
    user, place = h.seat(where=_profiled(h, h.pick(["", "prod", "prod"])))
    for way in h.random.sample(range(5), 3):
        owner = place.owner
        if way == 0:
            _set_tier(h, user, place, h.pick(["dev", None]))
        elif way == 1:
            _set_tier(h, user, h.above(place), "dev")
        elif not owner and way == 2:
            h.send(user, "delete", HIERARCHY, "hierarchy", place.name)
        elif not owner:
            leave(h, user, place)
        elif way == 2:
            h.send(user, "patch", ANCHOR, place.name, owner, annotations={RELEASE: place.uid, CHOICE: None})
        elif h.send(user, "patch", ANCHOR, place.name, owner, annotations=RETAIN):
            h.send(user, "delete", ANCHOR, place.name, owner)
            yield lambda owner=owner: not h.operator.find(ANCHOR, place.name, owner)
            h.send(user, "create", ANCHOR, place.name, owner)
        yield


def deface(h):
    """Change, delete or hold on to what a profile keeps."""
    user, place = h.seat(where=_profiled(h))
    for kind in KINDS.values():
        for item in h.operator.list(kind, place.name, labels=KEPT_BY)[:1]:
            address = kind, item["metadata"]["name"], place.name
            content = {CONFIG_MAP: {"data": {"for": "me"}}, NETWORK_POLICY: {"spec": {"ingress": [{}]}}}.get(kind)
            changes = [{"labels": {KEPT_BY: None}}, {"annotations": {KEEPER: "other"}}, {"finalizers": [FINALIZER]}]
            h.send(user, "patch", *address, **h.pick([*changes, *[content] * 2 * bool(content)]))
            if h.chance(0.5):
                h.send(user, "delete", *address)
        yield


def forestall(h):
    """Take the name of a profile's object before the profile comes."""
    user, place = h.seat()
    marks = h.pick([{}, {"finalizers": [FINALIZER]}, {"labels": {KEPT_BY: "profile"}}])
    h.send(user, "create", CONFIG_MAP, "prod", place.name, data={"for": "me"}, annotations=STAY, **marks)
    if h.chance(0.3):
        h.send(user, "delete", CONFIG_MAP, "prod", place.name)
    yield
    _set_tier(h, OPERATOR, place, "prod")


WEIGHTS = {revise: 2, covet: 3, shed: 4, deface: 2, forestall: 1}
