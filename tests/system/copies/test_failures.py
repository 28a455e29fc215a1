"""Copies that others mutate or refuse, and the order in which access is given and taken."""

import base64
import itertools
import json

from tests.support import third_party
from tests.support.copies import HOLD, catch_up, events_on, family, rules, uid, wait_for_event
from tests.support.kinds import (
    ANCHOR,
    CONFIG_MAP,
    INHERITED_FROM,
    LIMIT_RANGE,
    RESOURCE_QUOTA,
    ROLE,
    ROLE_BINDING,
    SECRET,
    binding,
)
from tests.support.waiting import eventually, stays


def test_a_mutating_webhook_is_never_fought(cluster):
    p, c = family(cluster, "c")
    stamps = itertools.count()

    def inject(request):
        value = str(next(stamps)) if request.get("name") == "stamped" else "yes"
        return third_party.mutation({"op": "add", "path": "/metadata/annotations", "value": {"injected": value}})

    def written(name, **options):
        return [write.verb for write in audit.writes("configmaps", about=c, **options) if write.name == name]

    with third_party.webhook(cluster, CONFIG_MAP, c, inject):
        audit = cluster.audit()
        for name in ("steady", "stamped"):
            cluster.create(CONFIG_MAP, name, p, data={"k": "1"})
            assert "injected" in cluster.wait_for_copy(CONFIG_MAP, name, c)["metadata"]["annotations"]
            cluster.patch(CONFIG_MAP, name, p, data={"k": "2"})
            eventually(lambda name=name: cluster.get(CONFIG_MAP, name, c)["data"], equals={"k": "2"})
        copies = cluster.list(CONFIG_MAP, c, labels=INHERITED_FROM)
        stays(lambda: cluster.list(CONFIG_MAP, c, labels=INHERITED_FROM), equals=copies, seconds=1)
        assert written("steady").count("update") == written("stamped").count("update") == 1

        audit, steady = cluster.audit(), cluster.get(CONFIG_MAP, "steady", c)
        cluster.hedgerow.restart()
        eventually(lambda: written("steady", dry_runs=True), equals=["update"])
        cluster.patch(CONFIG_MAP, "steady", p, labels={"unpropagated.test/label": "x"})
        catch_up(cluster, p, c)
        assert (written("steady", dry_runs=True), written("steady")) == (["update"], [])
        assert cluster.get(CONFIG_MAP, "steady", c) == steady

        cluster.unchecked.patch(CONFIG_MAP, "steady", c, data={"k": "forged"})
        eventually(lambda: cluster.get(CONFIG_MAP, "steady", c)["data"], equals={"k": "2"})


def test_a_blocked_copy_backs_off_holds_up_nothing_and_arrives_in_the_end(cluster):
    p, c, d = family(cluster, "c", "d")
    cluster.create(RESOURCE_QUOTA, "none", c, spec={"hard": {"secrets": "0"}})
    eventually(lambda: cluster.get(RESOURCE_QUOTA, "none", c)["status"]["used"])
    audit = cluster.audit()
    cluster.create(SECRET, "busy", p)
    on_copy = wait_for_event(cluster, "busy", c, "CannotUpdateObject", "exceeded quota")
    assert on_copy["message"].startswith(f'Could not write from source namespace "{p}"')
    on_source = wait_for_event(cluster, "busy", p, "CannotPropagateObject", "exceeded quota")
    assert on_source["message"].startswith(f'Could not write to destination namespace "{c}"')

    for edit in range(500):
        last = cluster.patch(SECRET, "busy", p, stringData={"edit": str(edit)})["data"]
    eventually(lambda: cluster.get(SECRET, "busy", d)["data"], equals=last)
    catch_up(cluster, p, c)
    assert len(audit.writes("secrets", about=c)) < 50
    assert len(audit.writes("events", about=cluster.prefix)) < 10
    assert len(cluster.events(p)) == len(cluster.events(c)) == 1
    assert cluster.conditions(p) == cluster.conditions(c) == set()

    cluster.delete(RESOURCE_QUOTA, "none", c)
    eventually(lambda: cluster.get(SECRET, "busy", c)["data"], equals=last)


def test_secret_data_reaches_no_log_event_or_status(cluster):
    p, c = family(cluster, "c")
    plain = "swordfish-swordfish"
    encoded = base64.b64encode(plain.encode()).decode()

    def indiscreet(request):
        if request["kind"]["kind"] != "Secret":
            return {"allowed": True}
        text = f"cannot take {request['object']['data']['k']}"
        return text if request["name"] == "crashing" else third_party.denial(text)

    def fail(name, **metadata):
        cluster.create(SECRET, name, p, stringData={"k": plain}, **metadata)
        wait_for_event(cluster, name, c, "CannotUpdateObject", "third-party")
        wait_for_event(cluster, name, p, "CannotPropagateObject", "third-party")
        told = json.dumps([cluster.events(p), cluster.events(c), cluster.get(ANCHOR, c, p), cluster.hedgerow.log])
        assert plain not in told
        assert encoded not in told

    with third_party.policy(cluster, SECRET, c, ["CREATE"], "'cannot take ' + object.data.k"):
        fail("forbidden", annotations={"kubectl.kubernetes.io/last-applied-configuration": plain})
        cluster.delete(SECRET, "forbidden", p)
    with third_party.webhook(cluster, SECRET, c, indiscreet):
        fail("denied")
        fail("crashing")


def test_a_policy_that_freezes_a_copy_is_not_evaded_by_recreating_it(cluster):
    p, c = family(cluster, "c")
    cluster.create(SECRET, "frozen", p)
    copy = cluster.wait_for_copy(SECRET, "frozen", c)
    with third_party.policy(cluster, SECRET, c, ["UPDATE"], "'Secrets are immutable here'"):
        cluster.patch(SECRET, "frozen", p, stringData={"k": "v"})
        wait_for_event(cluster, "frozen", c, "CannotUpdateObject", "third-party")
        assert cluster.get(SECRET, "frozen", c) == copy
    eventually(lambda: cluster.get(SECRET, "frozen", c)["data"])
    assert uid(cluster.get(SECRET, "frozen", c)) == uid(copy)


def test_a_new_subnamespace_gets_limits_first_and_bindings_last(cluster):
    cluster.set_mode(LIMIT_RANGE, "Propagate")
    p = cluster.namespace("p")
    cluster.create(ROLE_BINDING, "a", p, **binding("x", "b", "Role"))
    cluster.create(ROLE, "b", p, **rules("get"))
    for number in range(100):  # More than a namespace is given in one turn.
        cluster.create(CONFIG_MAP, f"c{number}", p)
    cluster.create(LIMIT_RANGE, "d", p, spec={"limits": [{"type": "Container", "max": {"cpu": "1"}}]})
    first = cluster.subnamespace("first", p)
    for kind, name in ((ROLE_BINDING, "a"), (ROLE, "b"), (CONFIG_MAP, "c99"), (LIMIT_RANGE, "d")):
        cluster.wait_for_copy(kind, name, first)
    audit = cluster.audit()
    c = cluster.subnamespace("c", p)
    order = ["limitranges", *["configmaps"] * 100, "roles", "rolebindings"]
    eventually(lambda: [write.resource for write in audit.writes(*order, about=c)], equals=order)


def two_trees(cluster):
    """Give two roots whose Roles have the same name, and a child of the first that is about to move."""
    old, new = cluster.namespace("old"), cluster.namespace("new")
    for root, verb in ((old, "get"), (new, "delete")):
        cluster.create(ROLE, "worker", root, **rules(verb))
        cluster.create(ROLE_BINDING, f"only-{verb}", root, **binding(root, "worker", "Role"))
    c = cluster.namespace("c", old)
    cluster.wait_for_copy(ROLE_BINDING, "only-get", c)
    cluster.wait_for_copy(ROLE, "worker", c)
    return old, new, c


def test_in_a_move_no_binding_meets_the_other_trees_role(cluster):
    old, new, c = two_trees(cluster)
    for root, name in ((new, "shared"), (old, "shared"), (old, "held")):
        cluster.create(ROLE_BINDING, name, root, **binding(root, "worker", "Role"))
    cluster.wait_for_copy(ROLE_BINDING, "shared", c)
    cluster.wait_for_copy(ROLE_BINDING, "held", c)
    cluster.patch(ROLE_BINDING, "held", c, finalizers=[HOLD])
    catch_up(cluster, old, c, kind=ROLE_BINDING, **binding("x", "view"))
    audit = cluster.audit()
    cluster.set_parent(c, new)

    def written():
        writes = audit.writes("roles", "rolebindings", about=c)
        return [(write.verb, write.name) for write in writes if write.code < 300 and "marker" not in write.name]

    eventually(lambda: len(written()), equals=7)
    taken = {("delete", "only-get"), ("delete", "held"), ("patch", "held"), ("patch", "shared")}
    given = {("create", "only-delete"), ("update", "shared")}
    assert (set(written()[:4]), written()[4], set(written()[5:])) == (taken, ("update", "worker"), given)
    assert "subjects" not in cluster.get(ROLE_BINDING, "held", c)
    assert cluster.get(ROLE_BINDING, "shared", c)["subjects"][0]["name"] == new
    cluster.patch(ROLE_BINDING, "held", c, finalizers=None)


def test_a_binding_that_cannot_be_removed_holds_up_only_its_own_role(cluster):
    old, new, c = two_trees(cluster)
    cluster.create(ROLE, "unrelated", new, **rules("list"))
    with third_party.policy(cluster, ROLE_BINDING, c, ["DELETE"], "'kept for the audit'"):
        cluster.set_parent(c, new)
        event = wait_for_event(cluster, "only-get", c, "CannotUpdateObject", "kept for the audit")
        assert event["message"].startswith(f'Could not remove from source namespace "{old}"')
        cluster.wait_for_copy(ROLE, "unrelated", c)
        assert cluster.inherited_from(ROLE, "worker", c) == old
        assert cluster.names(ROLE_BINDING, c) == ["only-get"]
        assert not events_on(cluster, "only-get", old, "CannotPropagateObject")
    eventually(lambda: cluster.names(ROLE_BINDING, c), equals=["only-delete"])
    assert cluster.inherited_from(ROLE, "worker", c) == new


def test_a_finalizer_does_not_keep_a_tenants_access_alive(cluster):
    p, c = family(cluster, "c")
    tenant = cluster.tenant("tenant", p)
    name = f"{cluster.name('tenant')}-admin"
    eventually(lambda: tenant.can("create", SECRET, c))
    tenant.patch(ROLE_BINDING, name, c, finalizers=[HOLD])
    cluster.delete(ROLE_BINDING, name, p)
    eventually(lambda: not tenant.can("create", SECRET, c))
    assert "subjects" not in cluster.get(ROLE_BINDING, name, c)
    cluster.patch(ROLE_BINDING, name, c, finalizers=None)
    cluster.wait_until_gone(ROLE_BINDING, name, c)
