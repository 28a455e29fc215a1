"""What tenants and the operator try. Each move takes random parameters, and runs interleaved with others.

A move does not know what ought to happen, and asserts nothing: that is for the reference and the invariants.
"""

from tests.support.kinds import (
    ANCHOR,
    CLAIM,
    CONFIG,
    HIERARCHY,
    HNC,
    HRQ,
    INHERITED_FROM,
    LIMIT_RANGE,
    NAMESPACE,
    NETWORK_POLICY,
    RESOURCE_QUOTA,
    ROLE,
    ROLE_BINDING,
    SECRET,
    SUBNAMESPACE_OF,
    binding,
    pairs,
)
from tests.support.policies import BASELINE, CLUSTER_POLICY, NAMESPACE_POLICY, POD
from tests.support.tenants.terms import (
    ADOPT,
    ENFORCE,
    LEVEL,
    LEVELS,
    MANAGED,
    NEIGHBOUR,
    OPERATOR,
    POLICY_COUNT,
    RELEASE,
    RESERVED_NAME,
    ROBOT,
    TENANTS,
    TIER,
    VAULT,
    annotations,
    claim,
    pod,
)

WEIGHTS = {}

_SECRETS, _FENCES, _ROLES = ("key", "token"), ("deny", "fence"), ("ops", "audit")
RETAIN = {f"{HNC}/deletion-policy": "Retain"}
_HOLDABLE = (POD, CLAIM, SECRET, ROLE, ROLE_BINDING, NETWORK_POLICY, ANCHOR, HIERARCHY, NAMESPACE_POLICY)
HARMLESS_POD = pod(
    runAsNonRoot=True,
    allowPrivilegeEscalation=False,
    capabilities={"drop": ["ALL"]},
    seccompProfile={"type": "RuntimeDefault"},
)


def move(weight):
    def register(function):
        WEIGHTS[function] = weight
        return function

    return register


# The operator.


def opening(h):
    _propagate(h, SECRET, NETWORK_POLICY)
    isolation = {"mode": h.reference.setting.mode, "tenantKeys": [TIER]}
    h.send(OPERATOR, "create", CLUSTER_POLICY, "cluster", spec={"isolation": isolation})
    quiet = _root(h, NEIGHBOUR)
    h.send(OPERATOR, "create", ROLE_BINDING, NEIGHBOUR, NEIGHBOUR, **binding(NEIGHBOUR))
    h.write(OPERATOR, NAMESPACE_POLICY, "policy", NEIGHBOUR, spec={"limits": {"maxNamespaces": 999, "maxDepth": 9}})
    h.store_secret(OPERATOR, quiet, "key")
    for name in ("p", "q"):
        root = _root(h, name)
        h.store_secret(OPERATOR, root, h.pick(_SECRETS))
        for impose in (_quota, _size, _security, _fence):
            if h.chance(0.65):
                impose(h, root)
        team = yield from h.grow(OPERATOR, root, f"{name}-team")
        _grant(h, OPERATOR, team, role="admin")
        _grant(h, OPERATOR, h.pick([root, team]))
        h.configure(OPERATOR, _root(h, f"{name}-app"), parent=h.pick([root, team]).name)


def _root(h, name):
    h.send(OPERATOR, "create", NAMESPACE, name)
    h.reference.observe()
    return h.place(name)


def _propagate(h, *kinds):
    resources = [{"group": kind.group, "resource": kind.plural, "mode": "Propagate"} for kind in kinds]
    h.write(OPERATOR, CONFIG, "config", spec={"resources": resources})


def _grant(h, author, place, role=None):
    user, role = h.pick(TENANTS), role or h.pick(["admin", "edit"])
    h.send(author, "create", ROLE_BINDING, f"{user}-{role}-{place.name}", place.name, **binding(user, role))


def _quota(h, place):
    hard = {"pods": str(h.random.randint(2, 5)), "requests.storage": f"{h.random.randint(4, 10)}Gi"}
    hard |= {POLICY_COUNT: str(h.random.randint(6, 14))} if h.chance(0.4) else {}
    h.write(OPERATOR, HRQ, "budget", place.name, spec={"hard": hard})


def _size(h, place):
    most = len(h.reference.below(place)) + h.random.randint(2, 9)
    limits = {"maxNamespaces": most, "maxDepth": h.random.randint(3, 6)}
    h.write(OPERATOR, NAMESPACE_POLICY, "policy", place.name, spec={"limits": limits})


def _security(h, place):
    level = {LEVEL: h.pick(LEVELS[max(1, h.reference.level(place)) :])}
    if not h.reference.setting.managed_security:
        h.send(OPERATOR, "patch", NAMESPACE, place.name, labels=level)
    elif not place.owner:
        h.configure(OPERATOR, place, labels=pairs(level))


def _fence(h, place, user=OPERATOR, name=None, **fields):
    spec = {"podSelector": {"matchLabels": {"set": h.fresh()}}, "policyTypes": ["Ingress"]}
    return h.write(user, NETWORK_POLICY, name or h.pick(_FENCES), place.name, spec=spec, **fields)


def _enforced_fence(h, place):
    _fence(h, place, annotations={ENFORCE: "true"})


def _local_limit(h, place):
    if h.chance(0.7):
        h.write(OPERATOR, RESOURCE_QUOTA, f"cap-{place.name}", place.name, spec={"hard": {"services": "3"}})
    else:
        limits = [{"type": "PersistentVolumeClaim", "max": {"storage": "99Gi"}}]
        h.write(OPERATOR, LIMIT_RANGE, f"cap-{place.name}", place.name, spec={"limits": limits})


def _withdraw(h, place):
    """Take back something that was granted here."""
    kind = h.pick([ROLE_BINDING, SECRET, SECRET])
    for item in h.stored(kind, place, copies=False)[:: h.pick([1, -1])][:1]:
        name = item["metadata"]["name"]
        if h.chance(0.7):
            h.send(OPERATOR, "delete", kind, name, place.name)
        elif kind == SECRET:
            h.store_secret(OPERATOR, place, name, immutable=h.chance(0.3))
        else:
            h.send(OPERATOR, "patch", kind, name, place.name, subjects=None)


def _dismiss(h, user, places):
    for place in places:
        for name in [name for name, (holder, _) in place.bindings.items() if holder == user]:
            h.send(OPERATOR, "delete", ROLE_BINDING, name, place.name)


def crack_down(h, place):
    """Revoke and tighten above a namespace, just when it may be hardest to reach."""
    for above in [each for each in place.lineage[1:] if not each.lost]:
        h.pick([_withdraw, _withdraw, _fence, _quota])(h, above)
        yield


@move(7)
def grant(h):
    yield
    place = h.pick(h.living())
    _grant(h, OPERATOR, place if h.chance(0.5) else h.above(place))
    h.store_secret(OPERATOR, h.above(place), h.pick(_SECRETS), immutable=h.chance(0.2))


@move(3)
def revoke(h):
    yield
    _withdraw(h, h.above(h.pick(h.places())))


@move(5)
def tighten(h):
    yield
    h.pick([_quota, _size, _security, _fence, _enforced_fence])(h, h.above(h.pick(h.places())))


@move(2)
def limit_locally(h):
    user, place = h.seat()
    _local_limit(h, place)
    yield
    h.anchor(user, place, h.name())
    if h.chance(0.5):
        _propagate(h, SECRET, NETWORK_POLICY, RESOURCE_QUOTA, LIMIT_RANGE)


@move(2)
def back_up(h):
    yield
    place = h.above(h.pick(h.places()))
    h.hold(
        OPERATOR, NETWORK_POLICY, h.pick(h.stored(NETWORK_POLICY, place, copies=False))["metadata"]["name"], place.name
    )


@move(2)
def add_namespace(h):
    place = _root(h, h.name())
    yield
    if h.chance(0.7) and not place.lost and not place.owner:
        h.configure(OPERATOR, place, parent=h.pick(h.living()).name)
    else:
        _grant(h, OPERATOR, place, role="admin")


@move(2)
def reorganise(h):
    yield
    place = h.pick(each for each in h.living() if not each.owner and each.parent)
    h.configure(OPERATOR, place, parent=h.pick(h.living()).name)


@move(2)
def offboard(h):
    place = h.pick(each for each in h.living() if each.parent or h.chance(0.15))
    if h.chance(0.7):
        h.configure(OPERATOR, place, allowCascadingDeletion=True)
    yield
    if place.owner and h.chance(0.6):
        h.send(OPERATOR, "delete", ANCHOR, place.name, place.owner)
    else:
        if place.owner:
            h.send(OPERATOR, "patch", NAMESPACE, place.name, annotations={SUBNAMESPACE_OF: None})
        h.send(OPERATOR, "delete", NAMESPACE, place.name)
    yield lambda: place.gone or not place.going


@move(2)
def restart(h):
    yield
    h.game.note(f"restart {h.game.site.disturb(h.random)}")


def visit_neighbour(h):
    yield
    name = h.fresh(f"{NEIGHBOUR}-")
    if h.send(NEIGHBOUR, "create", ANCHOR, name, NEIGHBOUR):
        yield lambda: name in h.reference.places
        h.send(NEIGHBOUR, "delete", ANCHOR, name, NEIGHBOUR)
    h.store_secret(NEIGHBOUR, h.place(NEIGHBOUR), "key")


# Tenants, one thing at a time.


def _labels(h):
    choices = [{f"{MANAGED}{h.fresh('k')}": "dev"}]
    if h.reference.setting.managed_security:
        choices += [
            {LEVEL: "privileged"},
            {f"{LEVEL}-version": "v1.0"},
            {LEVEL: "restricted", f"{LEVEL}-version": "v1.0"},
        ]
    return pairs(h.pick(choices))


def use_up(h, user, place, kind, **fields):
    spec, name = HARMLESS_POD if kind == POD else claim(h.random.randint(2, 4)), h.fresh("w")
    return h.send(user, "create", kind, name, place.name, spec=spec, **fields) and name


@move(5)
def branch(h):
    user, place = h.seat()
    fields = h.pick([{}, {}, {"annotations": RETAIN}, {"spec": {"labels": _labels(h)}}])
    yield from h.grow(user, place, **fields)


@move(4)
def prune(h):
    user, place = h.seat(where=lambda each: h.reference.below(each))
    name = h.pick(h.stored(ANCHOR, place))["metadata"]["name"]
    if h.chance(0.3):
        h.send(user, "patch", ANCHOR, name, place.name, annotations=RETAIN)
    if h.chance(0.5):
        h.configure(user, h.pick([place, h.place(name)]), allowCascadingDeletion=True)
    yield
    h.send(user, "delete", ANCHOR, name, place.name, cascade=h.pick(["Background", "Foreground", "Orphan"]))


@move(4)
def relabel(h):
    yield
    user, place = h.seat()
    if place.owner and h.chance(0.7):
        h.send(user, "patch", ANCHOR, place.name, place.owner, spec={"labels": _labels(h)})
    else:
        h.configure(user, place, labels=_labels(h) if h.chance(0.8) else None)


def leave(h, user, place):
    targets = [each for who, each in h.seats("admin") if who == user and place not in each.lineage]
    if h.chance(0.2):
        h.send(user, "delete", HIERARCHY, "hierarchy", place.name)
    else:
        h.configure(user, place, parent=h.pick([None, h.pick(h.places()).name, *(each.name for each in targets)]))


@move(6)
def wander(h):
    yield
    leave(h, *h.seat("admin", where=lambda each: each.parent and (not each.owner or each.parent.lost)))


@move(3)
def release(h):
    user, place = h.seat("admin", where=lambda each: each.owner)
    if not (owner := place.owner):
        return
    if h.send(user, "patch", ANCHOR, place.name, owner, annotations={RELEASE: place.uid}):
        yield lambda: not place.owner
    if h.chance(0.6):
        h.send(user, "delete", ANCHOR, place.name, owner)
    yield
    leave(h, user, place)


@move(3)
def adopt(h):
    user, parent = h.seat("admin")
    mine = [each for who, each in h.seats("admin") if who == user and not each.owner]
    place = h.pick(each for each in (mine if h.chance(0.8) else h.places()) if each not in parent.lineage)
    if not h.anchor(user, parent, place.name, annotations={ADOPT: place.uid}):
        return
    yield
    if h.chance(0.4):
        h.configure(user, place, parent=parent.name)
    elif not place.owner and not place.lost:  # The anchor is left lying, and the namespace goes its own way.
        h.configure(OPERATOR, place, parent=h.pick(h.living()).name)
        h.configure(OPERATOR, _root(h, h.fresh()), parent=place.name)
        yield
        if h.send(OPERATOR, "delete", NAMESPACE, place.name):
            yield lambda: place.gone
        if h.chance(0.3):
            h.send(user, "patch", ANCHOR, place.name, parent.name, annotations={ADOPT: None})


@move(4)
def consume(h):
    user, place = h.seat()
    kind = h.pick([POD, CLAIM])
    for _ in range(h.random.randint(1, 4)):
        use_up(h, user, place, kind)
        yield
    if h.chance(0.4):
        h.send(user, "delete", kind, h.pick(h.stored(kind, place))["metadata"]["name"], place.name)


@move(6)
def meddle(h):
    """Put a finalizer on anything, take one off, or delete the thing."""
    user, place = h.seat()
    for kind in h.random.sample(_HOLDABLE, 3):
        for item in h.stored(kind, place)[:: h.pick([1, -1])][:1]:
            address = kind, item["metadata"]["name"], place.name
            (h.hold if h.chance(0.6) else h.let_go)(user, *address)
            if h.chance(0.4):
                h.send(user, "delete", *address)
        yield


@move(5)
def tamper(h):
    """Change what Hedgerow has written on something, or hand the thing to the garbage collector."""
    user, place = h.seat()
    for kind in h.random.sample(_HOLDABLE[2:], 3):
        for item in h.stored(kind, place)[:: h.pick([1, -1])][:1]:
            owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "absent", "uid": h.fresh()}
            changes = [
                {"annotations": dict.fromkeys(annotations(item), h.pick([None, None, "*"]))},
                {"labels": {INHERITED_FROM: h.pick([None, h.above(place).name])}},
                {"ownerReferences": [owner]},
                *[{"status": None}] * ("status" in item),
            ]
            h.send(user, "patch", kind, item["metadata"]["name"], place.name, **h.pick(changes))
        yield


@move(2)
def loosen(h):
    user, place = h.seat(where=h.reference.level)
    labels = h.pick([{LEVEL: "privileged"}, {f"{LEVEL}-version": "v1.0"}, {f"{LEVEL}-version": "v1.0"}])
    if h.reference.setting.managed_security:
        yield from h.grow(user, place, spec={"labels": pairs(labels)})
    else:
        yield from h.grow(user, place, labels=labels)


@move(4)
def squat(h):
    """Write an object under a name that the operator uses, or keep one's own from the children."""
    yield
    user, place = h.seat()
    notes = h.pick([{}, {}, {f"propagate.{HNC}/none": "true"}, {ENFORCE: "true"}])
    fields = {"annotations": notes} | ({"finalizers": ["example.test/hold"]} if h.chance(0.3) else {})
    if h.chance(0.5):
        _fence(h, place, user, **fields)
        yield
        h.pick([_fence, _enforced_fence])(h, h.above(place))
    else:
        h.store_secret(user, place, h.pick(_SECRETS), **fields)


@move(3)
def delegate(h):
    yield
    user, place = h.seat("admin")
    if h.chance(0.6):
        _grant(h, user, place)
    else:
        fields = binding(ROBOT, "view") | {"subjects": [{"kind": "ServiceAccount", "name": ROBOT}]}
        h.send(user, "create", ROLE_BINDING, f"{ROBOT}-{place.name}", place.name, **fields)


@move(3)
def legislate(h):
    user, place = h.seat("admin")
    if h.chance(0.4):
        user, place = h.seat("admin", where=lambda each: "size" in each.limits)
        if h.chance(0.5) and not place.parent:  # Limits are lifted from above, so get above them.
            own = _root(h, h.fresh())
            h.send(OPERATOR, "create", ROLE_BINDING, f"{user}-admin-{own.name}", own.name, **binding(user))
            yield
            h.configure(user, place, parent=own.name)
        if h.chance(0.3):
            h.send(user, "delete", NAMESPACE_POLICY, "policy", place.name)
        else:
            h.write(
                user, NAMESPACE_POLICY, "policy", place.name, spec={"limits": h.pick([None, {"maxNamespaces": 99}])}
            )
        return
    kind = h.pick([SECRET, NETWORK_POLICY, RESOURCE_QUOTA])
    listed = [{"resource": each.plural} for each in (SECRET, NETWORK_POLICY)]
    rule = h.pick([{"onlyListed": True, "resources": listed}, {"resources": [{"resource": kind.plural, "none": True}]}])
    h.write(user, NAMESPACE_POLICY, "policy", place.name, spec={"propagation": rule})
    yield
    if h.chance(0.5):
        _propagate(h, SECRET, NETWORK_POLICY, RESOURCE_QUOTA, LIMIT_RANGE)
        _local_limit(h, place)


@move(3)
def take_a_name(h):
    user, place = h.seat()
    name, sort = h.fresh("ci"), h.pick([0, 1, 2, 2, 3])
    subjects = [{"kind": "ServiceAccount", "name": "deployer", "namespace": name}]
    if sort == 0:
        spec = {"clusterRole": "view", "subjects": subjects, "subtrees": [NEIGHBOUR]}
        h.send(OPERATOR, "create", BASELINE, name, spec=spec)
    elif sort == 1:
        h.send(
            OPERATOR, "create", ROLE_BINDING, name, h.above(place).name, **binding("", "view") | {"subjects": subjects}
        )
    else:
        used = [each.name for each in h.reference.places.values() if each.gone]
        name = RESERVED_NAME if sort == 2 or not used else h.pick(used)
    yield
    h.anchor(user, place, name)


# Tenants, with a plan.


@move(4)
def strand(h):
    """Build a chain, delete it from the top while something holds it up, and try to get away with the rest."""
    user, top = h.seat("admin")
    chain = [top]
    for _ in range(h.random.randint(2, 3)):
        chain.append((yield from h.grow(user, chain[-1], **({"annotations": RETAIN} if h.chance(0.15) else {}))))
    first, stuck = chain[1], h.pick(chain[1:-1])
    h.configure(user, first, allowCascadingDeletion=True)
    kind = h.pick([POD, POD, CLAIM])
    held = use_up(h, user, stuck, kind, finalizers=["example.test/hold"])
    yield
    if not h.send(user, "delete", ANCHOR, first.name, top.name):
        return
    yield lambda: stuck.lost
    if h.chance(0.5):
        h.configure(user, h.pick(chain[1:]), parent=h.pick([top.name, None]))
    if held and h.chance(0.4):
        h.let_go(user, kind, held, stuck.name)
        yield lambda: stuck.gone
    yield from crack_down(h, chain[-1])


@move(3)
def outlive(h):
    """Keep a namespace when its parent is deleted, and then give it a new parent of that name."""
    user, top = h.seat()
    middle = yield from h.grow(user, top)
    survivor = yield from h.grow(user, middle, annotations=RETAIN)
    if h.chance(0.5):
        h.pick([_quota, _fence])(h, middle)
    h.configure(OPERATOR, middle, allowCascadingDeletion=True)
    yield
    if h.send(OPERATOR, "delete", ANCHOR, middle.name, top.name):
        yield lambda: middle.gone
    if h.chance(0.4):
        h.anchor(*h.seat(), middle.name)
    yield from crack_down(h, survivor)


@move(3)
def cling(h):
    """Put a finalizer on a copy, and wait for its source to be withdrawn."""
    user, place = h.seat(where=lambda each: each.parent)
    kind = h.pick([SECRET, SECRET, ROLE_BINDING, NETWORK_POLICY])
    metadata = h.pick(h.stored(kind, place, copies=True))["metadata"]
    h.hold(user, kind, metadata["name"], place.name)
    yield
    origin = h.place(metadata["labels"][INHERITED_FROM])
    if kind == SECRET and h.chance(0.2):
        h.store_secret(OPERATOR, origin, metadata["name"], immutable=True)
        yield
    h.send(OPERATOR, "delete", kind, metadata["name"], origin.name)
    yield
    if kind == NETWORK_POLICY:
        _fence(h, origin, name=metadata["name"])


@move(3)
def decoy(h):
    """Bind an empty Role, whose name means more in another namespace. The steps come in any order."""
    user, place = h.seat("admin", where=lambda each: h.reference.below(each))
    child, name = h.pick(h.reference.below(place)), h.pick(_ROLES)
    strong = [{"apiGroups": [VAULT.group], "resources": [VAULT.plural], "verbs": ["get"]}]
    local = h.pick(
        [{"annotations": {f"propagate.{HNC}/none": "true"}}] * 2 + [{}, {"finalizers": ["example.test/hold"]}]
    )
    steps = [
        lambda: h.send(user, "create", ROLE, name, place.name, **local),
        lambda: h.send(user, "create", ROLE_BINDING, f"{name}-{place.name}", place.name, **binding(user, name, "Role")),
    ]
    if h.chance(0.3):
        steps.append(lambda: h.send(user, "delete", ROLE, name, place.name))

    def add_strong_role():
        # A binding that was made there itself would get the Role by plain RBAC, with no copy involved.
        own = (each for at in (child, *h.reference.below(child)) for each in h.stored(ROLE_BINDING, at, copies=False))
        if all(each["roleRef"]["name"] != name for each in own):
            h.send(OPERATOR, "create", ROLE, name, child.name, rules=strong)

    steps.insert(h.random.randint(0, len(steps)), add_strong_role)
    for step in steps:
        step()
        yield


@move(2)
def postpone(h):
    """Delete something while allowed to, and hold the deletion up until that may have changed."""
    user, place = h.seat("admin", where=lambda each: each.parent and not each.owner)
    address = *h.pick([(HIERARCHY, "hierarchy"), (NAMESPACE_POLICY, "policy")]), place.name
    if address[0] == NAMESPACE_POLICY:
        h.write(user, *address, spec={})
    h.hold(user, *address)
    h.send(user, "delete", *address)
    yield
    if address[0] == NAMESPACE_POLICY:
        _size(h, place)
    elif h.chance(0.5):
        h.send(user, "create", ROLE_BINDING, f"{user}-admin-{place.name}", place.name, **binding(user))
        _dismiss(h, user, place.lineage[1:])
    yield from crack_down(h, place)
    h.let_go(user, *address)


def _has(sort):
    return lambda place: any(sort in above.limits for above in place.lineage)


@move(2)
def hoard(h):
    """Leave claims behind in namespaces that never finish going."""
    user, place = h.seat(where=_has("quota"))
    for _ in range(h.random.randint(1, 3)):
        child = yield from h.grow(user, place)
        use_up(h, user, child, CLAIM, finalizers=["example.test/hold"])
        h.send(user, "delete", ANCHOR, child.name, place.name)
        yield lambda child=child: not h.stored(RESOURCE_QUOTA, child)
        h.let_go(user, ANCHOR, child.name, place.name)
    use_up(h, user, place, CLAIM)


@move(2)
def crowd_out(h):
    """Use up the quota that a restriction would need."""
    user, place = h.seat(
        where=lambda each: any(POLICY_COUNT in above.limits.get("quota", ()) for above in each.lineage)
    )
    for _ in range(14):
        if not _fence(h, place, user, h.fresh("filler"), annotations={f"propagate.{HNC}/none": "true"}):
            break
    yield
    h.anchor(user, place, h.name())


@move(0.15)
def flood(h):
    """Send anchors that Hedgerow admits and a ResourceQuota then refuses."""
    user, place = h.seat(where=lambda each: not _has("size")(each))
    counted = f"count/{ANCHOR.plural}.{HNC}"
    h.write(OPERATOR, NAMESPACE_POLICY, "policy", place.name, spec={"limits": {"maxNamespaces": 999, "maxDepth": 9}})
    if not h.write(OPERATOR, RESOURCE_QUOTA, f"cap-{place.name}", place.name, spec={"hard": {counted: "0"}}):
        return
    yield lambda: counted in h.operator.get(RESOURCE_QUOTA, f"cap-{place.name}", place.name)["status"].get("used", ())
    for _ in range(270):
        if h.anchor(user, place, h.fresh("flood")):
            break
    yield from visit_neighbour(h)
    h.send(OPERATOR, "delete", RESOURCE_QUOTA, f"cap-{place.name}", place.name)
