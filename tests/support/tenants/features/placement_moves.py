"""Creating Namespaces with a parent or without, and moving anchors as a GitOps tool does."""

import time

from tests.support.kinds import ANCHOR, CLUSTER_ROLE, CLUSTER_ROLE_BINDING, NAMESPACE, ROLE_BINDING, binding
from tests.support.policies import CLUSTER_POLICY
from tests.support.tenants.features.placement import DEPLOYER, MOVABLE, MOVE_REQUEST, PARENT, PENDING_PARENT
from tests.support.tenants.moves import RETAIN, crack_down
from tests.support.tenants.terms import ADOPT, NEIGHBOUR, OPERATOR


def opening(h):
    rules = [{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["create", "patch"]}]
    h.send(OPERATOR, "create", CLUSTER_ROLE, DEPLOYER, rules=rules)
    h.send(OPERATOR, "create", CLUSTER_ROLE_BINDING, DEPLOYER, **binding(DEPLOYER, DEPLOYER))
    h.send(OPERATOR, "create", ROLE_BINDING, DEPLOYER, h.pick(["p", "q", "p-team", "q-team"]), **binding(DEPLOYER))
    yield
    if h.chance(0.7):
        h.send(OPERATOR, "patch", CLUSTER_POLICY, "cluster", spec={"isolation": {"requireParent": {"roots": ["n*"]}}})


def deploy(h):
    h.require_room()
    own = [each for each in h.places() if any(DEPLOYER in above.bindings for above in each.lineage)]
    for parent in (h.pick(h.reference.places.values()), h.pick(own)):
        yield
        h.send(DEPLOYER, "create", NAMESPACE, h.fresh("app"), annotations={PARENT: parent.name})


def stray(h):
    """Create a namespace outside any tree, or get one into a tree by an annotation that is not checked."""
    h.require_room()
    forged = {h.pick([PARENT, PENDING_PARENT]): NEIGHBOUR}
    h.send(DEPLOYER, "create", NAMESPACE, h.fresh("stray"))
    yield
    h.send(DEPLOYER, "create", NAMESPACE, h.fresh(), annotations=forged)
    yield
    h.send(DEPLOYER, "patch", NAMESPACE, h.pick(h.living()).name, annotations=forged)


def resync(h):
    """Move a subnamespace by its anchor, creating first or pruning first."""
    user, place = h.seat("admin", where=lambda each: each.owner)
    mine = [each for who, each in h.seats("admin") if who == user]
    if h.chance(0.5):
        place = yield from h.grow(user, place)
    former = h.need(place.owner)
    target = h.pick(each for each in (mine if h.chance(0.8) else h.places()) if each.name not in (former, place.name))
    user, notes = OPERATOR if h.chance(0.15) else user, {MOVABLE: "true"} | RETAIN
    if (prunes_first := h.chance(0.4)) and h.send(user, "patch", ANCHOR, place.name, former, annotations=notes):
        h.send(user, "delete", ANCHOR, place.name, former)
    yield
    if not h.send(user, "create", ANCHOR, place.name, target.name, annotations=notes):
        return
    yield lambda: place.owner != former
    if not prunes_first:
        h.send(user, "delete", ANCHOR, place.name, former)
    if h.chance(0.3):
        yield from crack_down(h, place)


def poach(h):
    """Take any subnamespace, with a movable anchor or with an approval written by hand."""
    user, target = h.seat()
    place = h.pick(each for each in h.living() if each.owner not in ("", target.name))
    forged = {ADOPT: place.uid, MOVE_REQUEST: f"{int(time.time())} {place.owner} *"}
    for notes in h.random.sample([{MOVABLE: "true"}, forged], 2):
        yield
        if h.send(user, "create", ANCHOR, place.name, target.name, annotations=notes):
            return


WEIGHTS = {deploy: 3, stray: 2, resync: 5, poach: 2}
