"""A namespace stays with its limits and its living ancestors, whatever becomes of the ones in between."""

import pytest

from tests.support.api import refused
from tests.support.kinds import (
    ANCHOR,
    CONFIG_MAP,
    HIERARCHY,
    HNC,
    NAMESPACE,
    ROLE_BINDING,
    SECRET,
    SUBNAMESPACE_OF,
)
from tests.support.quotas import POD, create_pod
from tests.support.trees import PARENT_MISSING, said, uid, verdict
from tests.support.waiting import eventually, stays

ANCESTRY, DETACHED = f"{HNC}/ancestry", f"{HNC}/detached"
RETAIN = {f"{HNC}/deletion-policy": "Retain"}
HELD = ("ActivitiesHalted", "AncestorTerminating")
DAMAGED = ("BadConfiguration", "AncestryDamaged")


@pytest.fixture
def stick(cluster):
    """Keep a namespace from being emptied, by a Pod with a finalizer."""
    stuck = []

    def put(client, namespace):
        stuck.append((eventually(lambda: create_pod(client, namespace)), namespace))
        client.patch(POD, *stuck[-1], finalizers=["example.test/hold"])

    yield put
    for address in stuck:
        cluster.patch(POD, *address, finalizers=None)


def test_a_stuck_pod_neither_stops_a_cascade_nor_lets_it_leave(cluster, stick):
    p = cluster.namespace("p")
    t = cluster.subnamespace("t", p)
    tenant = cluster.tenant("tenant", t)
    x = tenant.subnamespace("x", t)
    a = tenant.subnamespace("a", x)
    b = tenant.subnamespace("b", a)
    c = tenant.subnamespace("c", b)
    tenant.set_hierarchy(x, allowCascadingDeletion=True)
    stick(tenant, a)

    audit = cluster.audit()
    tenant.delete(ANCHOR, a, x)
    eventually(lambda: cluster.is_going(a))
    assert [cluster.is_going(b), cluster.is_going(c)] == [True, True]
    with refused(403, "being deleted"):
        tenant.set_hierarchy(a, parent=t)
    with refused(403, "finalizer", "operator"):
        tenant.patch(ANCHOR, a, x, finalizers=None)
    cluster.wait_until_gone(NAMESPACE, b)
    stays(lambda: cluster.find(NAMESPACE, b) or cluster.find(NAMESPACE, c), equals=None)
    assert not [write for write in audit.writes("namespaces", about=cluster.prefix) if write.verb == "create"]


def test_below_a_stuck_namespace_subnamespaces_go_and_a_full_child_is_held(cluster, hedgerow, stick):
    p = cluster.namespace("p")
    tenant = cluster.tenant("tenant", p)
    cluster.create(SECRET, "key", p)
    a = cluster.namespace("a", p)
    cluster.create(CONFIG_MAP, "theirs", a)
    cluster.set_hierarchy(a, allowCascadingDeletion=True)
    sub, full = cluster.subnamespace("sub", a), cluster.namespace("full", a)
    cluster.wait_for_copy(CONFIG_MAP, "theirs", full)
    stick(cluster, a)

    cluster.delete(NAMESPACE, a)
    assert any(full in warning and p in warning for warning in cluster.warnings)
    eventually(lambda: cluster.is_going(sub))
    eventually(lambda: cluster.conditions(full), equals={HELD})
    assert "AncestorTerminating" in cluster.hns("tree", p).stdout
    assert "AncestorTerminating" in cluster.hns("describe", full).stdout
    eventually(lambda: "hedgerow_held_namespaces 0.0" not in hedgerow.metrics())
    with refused(403, a, "being deleted", "operator"):
        tenant.create(ANCHOR, cluster.name("new"), full)
    with refused(403, p, "being deleted"):
        tenant.set_hierarchy(full, parent=None)

    cluster.delete(SECRET, "key", p)
    cluster.wait_until_gone(SECRET, "key", full)
    assert cluster.inherited_from(CONFIG_MAP, "theirs", full) == a
    tenant.set_parent(full, p)
    cluster.wait_until_gone(CONFIG_MAP, "theirs", full)
    eventually(lambda: cluster.conditions(full), equals=set())


def test_a_retained_namespace_is_named_at_the_offboarding_and_follows_the_root(cluster, hedgerow):
    p = cluster.namespace("p")
    cluster.create(SECRET, "key", p)
    t = cluster.subnamespace("t", p)
    editor = cluster.tenant("editor", t, "edit")
    kept = editor.subnamespace("kept", t)
    editor.patch(ANCHOR, kept, t, annotations=RETAIN)
    cluster.set_hierarchy(t, allowCascadingDeletion=True)

    cluster.delete(ANCHOR, t, p)
    (warning,) = [each for each in cluster.warnings if kept in each]
    assert p in warning
    assert cluster.name("editor") in warning
    eventually(lambda: PARENT_MISSING in cluster.conditions(kept), timeout=60)
    assert kept in cluster.hns("tree", p).stdout

    hedgerow.restart()
    cluster.delete(SECRET, "key", p)
    cluster.wait_until_gone(SECRET, "key", kept)
    with refused(403, kept, "operator"):
        editor.create(ANCHOR, cluster.name("more"), kept)
    with refused(409, SUBNAMESPACE_OF):
        cluster.set_parent(kept, p)
    cluster.patch(NAMESPACE, kept, annotations={SUBNAMESPACE_OF: p})
    eventually(lambda: cluster.ancestors(kept), equals=[p])


def test_no_edit_of_the_record_frees_an_orphan_and_an_operator_repairs_it(cluster, hedgerow):
    p, other = cluster.namespace("p"), cluster.namespace("other")
    cluster.tenant("owner", p)
    orphan = cluster.namespace("orphan", p)
    child = cluster.namespace("child", orphan)
    tenant = cluster.tenant("tenant", orphan, "cluster-admin")
    held = cluster.name("owner") + "-admin"
    cluster.wait_for_copy(ROLE_BINDING, held, orphan)
    record = cluster.annotations(orphan)[ANCESTRY]
    assert uid(cluster.get(NAMESPACE, p)) in record
    cluster.delete(NAMESPACE, p)
    eventually(lambda: cluster.conditions(orphan), equals={PARENT_MISSING}, timeout=60)

    def cannot_leave():
        with refused(403, "last limits", "operator"):
            tenant.set_hierarchy(orphan, parent=None)
        with refused(403, "last limits"):
            tenant.delete(HIERARCHY, "hierarchy", orphan)
        with refused(403):
            tenant.set_hierarchy(child, parent=None)
        assert cluster.inherited_from(ROLE_BINDING, held, orphan) == p

    cannot_leave()
    for value in (None, "", record.replace(p, other)):
        with refused(403, ANCESTRY):
            tenant.patch(NAMESPACE, orphan, annotations={ANCESTRY: value})
        cluster.patch(NAMESPACE, orphan, annotations={ANCESTRY: value})
        eventually(lambda: cluster.annotations(orphan)[ANCESTRY], equals=record)
    eventually(lambda: ANCESTRY in said(cluster, orphan, "AncestryRestored"))

    with hedgerow.stopped():
        cluster.unchecked.patch(NAMESPACE, orphan, annotations={ANCESTRY: "\N{DECIDUOUS TREE};=,"})
    eventually(lambda: cluster.conditions(orphan), equals={PARENT_MISSING, DAMAGED})
    cannot_leave()
    with hedgerow.stopped():
        cluster.unchecked.patch(NAMESPACE, orphan, annotations={ANCESTRY: None})
    cannot_leave()

    cluster.set_parent(orphan, other)
    eventually(lambda: cluster.conditions(orphan), equals=set())
    assert other in cluster.annotations(child)[ANCESTRY]
    cluster.wait_until_gone(ROLE_BINDING, held, orphan)


def test_an_anchor_that_adopts_or_has_lost_its_namespace_creates_none(cluster, hedgerow):
    p, elsewhere = cluster.namespace("p"), cluster.namespace("elsewhere")
    tenant = cluster.tenant("tenant", p)
    c, app = tenant.subnamespace("c", p), cluster.namespace("app", elsewhere)
    cluster.create(ANCHOR, app, p, annotations={f"{HNC}/adopt": uid(cluster.get(NAMESPACE, app))})

    cluster.patch(NAMESPACE, c, annotations={SUBNAMESPACE_OF: None})
    for name in (c, app):
        cluster.delete(NAMESPACE, name)
    eventually(lambda: verdict(cluster, c, p), equals=("Conflict", "False", "Detached"), timeout=60)
    eventually(lambda: verdict(cluster, app, p), equals=("Conflict", "False", "NamespaceGone"), timeout=60)
    with refused(403, DETACHED):
        tenant.patch(ANCHOR, c, p, annotations={DETACHED: None})
    tenant.patch(ANCHOR, c, p, status={"status": "Missing"})
    hedgerow.restart()
    stays(lambda: cluster.find(NAMESPACE, c) or cluster.find(NAMESPACE, app), equals=None)
    cluster.delete(NAMESPACE, p, dry_run=True)

    tenant.delete(ANCHOR, c, p)
    cluster.wait_until_gone(ANCHOR, c, p)
    tenant.subnamespace(c, p)
