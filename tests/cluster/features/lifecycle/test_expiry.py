"""Lifetimes on the real control plane."""

import json
from datetime import datetime

from shared.api.lifetimes import spell_time
from tests.support.api import refused
from tests.support.kinds import ANCHOR, HNC, NAMESPACE, ROLE, ROLE_BINDING, binding
from tests.support.lifecycle import EXTEND_UNTIL, LIFETIME, TTL, expires_at, expiring, set_lifecycle
from tests.support.policies import NAMESPACE_POLICY
from tests.support.waiting import eventually, stays

DAY = 86400


def test_a_lifetime_is_shown_extended_and_kept_through_reapplying_and_a_restart(cluster, hedgerow):
    p, c = cluster.namespace("p"), cluster.name("c")
    editor, as_editor = cluster.tenant("editor", p, "edit"), ("-n", p, "--as", cluster.name("editor"))
    assert f'"{c}" expires after 3d' in cluster.hns("create", c, "--ttl", "3d", "--dry-run", "-n", p).stdout
    cluster.hns("create", c, "--ttl", "3d", "--wait", *as_editor)
    born = datetime.fromisoformat(cluster.get(NAMESPACE, c)["metadata"]["creationTimestamp"]).timestamp()
    assert expires_at(cluster, c, p) == born + 3 * DAY
    assert "expires in 2d23h" in cluster.hns("tree", p, *as_editor).stdout
    assert "now expires at" in cluster.hns("extend", c, "2d", *as_editor).stdout
    assert expires_at(cluster, c, p) == born + 5 * DAY
    assert "Lifetime: expires in 4d23h" in cluster.hns("describe", c, *as_editor).stdout

    # A replacement drops the extension's annotation and the status, and forges another.
    metadata = cluster.get(ANCHOR, c, p)["metadata"] | {"annotations": {TTL: " 72H "}}
    forged = {"apiVersion": ANCHOR.api_version, "kind": ANCHOR.kind, "status": {"expiresAt": "2001-01-01T00:00:00Z"}}
    editor.replace(ANCHOR, forged | {"metadata": metadata})
    eventually(lambda: expires_at(cluster, c, p), equals=born + 5 * DAY)
    with refused(403, LIFETIME, "Hedgerow keeps it"):
        cluster.tenant("owner", c, "cluster-admin").patch(NAMESPACE, c, annotations={LIFETIME: None})

    audit = cluster.audit()
    hedgerow.restart()
    cluster.subnamespace("other", cluster.namespace("elsewhere"))  # By now the controller has had its first turns.
    assert (audit.writes(about=c), expires_at(cluster, c, p)) == ([], born + 5 * DAY)
    editor.patch(ANCHOR, c, p, annotations={TTL: None})
    eventually(lambda: expires_at(cluster, c, p), equals=None)


def test_expiry_warns_obeys_what_a_deletion_obeys_and_does_not_loop(cluster):
    p = cluster.namespace("p")
    plain, parent, guarded, kept, junk = (cluster.subnamespace(name, p) for name in ("a", "b", "c", "d", "e"))
    below = cluster.subnamespace("below", parent)
    cluster.patch(NAMESPACE, guarded, annotations={f"{HNC}/protect": "true"})
    cluster.patch(ANCHOR, kept, p, annotations={f"{HNC}/deletion-policy": "Retain"})
    with refused(422, TTL, '"soon" is not a duration'):
        cluster.patch(ANCHOR, junk, p, annotations={TTL: "soon"})
    with refused(422, "as a label"):
        cluster.patch(ANCHOR, junk, p, labels={TTL: "3d"})
    cluster.patch(ANCHOR, junk, p, annotations={TTL: "1h"})
    eventually(lambda: expires_at(cluster, junk, p))
    cluster.unchecked.patch(ANCHOR, junk, p, annotations={TTL: "0"})
    for name in (plain, parent, guarded, kept):
        cluster.patch(ANCHOR, name, p, annotations={TTL: "1s"})

    eventually(lambda: cluster.is_going(plain))
    cluster.wait_until_gone(ANCHOR, kept, p)
    held = (parent, guarded, junk)
    eventually(lambda: [expiring(cluster, name, p) for name in held], equals=["HasChildren", "Protected", "Unreadable"])
    eventually(lambda: (plain, "Expiring") in {(e["involvedObject"]["name"], e["reason"]) for e in cluster.events(p)})
    eventually(lambda: (expires_at(cluster, junk, p), LIFETIME in cluster.annotations(kept)), equals=(None, False))
    audit = cluster.audit()
    stays(lambda: [w for name in held for w in audit.writes("namespaces", ANCHOR.plural, about=name)], equals=[])
    assert not any(map(cluster.is_going, (*held, kept)))

    cluster.set_hierarchy(p, allowCascadingDeletion=True)
    cluster.patch(NAMESPACE, guarded, annotations={f"{HNC}/protect": None})
    eventually(lambda: all(map(cluster.is_going, (parent, below, guarded))))


def test_a_tenant_cannot_outlast_max_ttl(cluster):
    root = cluster.namespace("root")
    p = cluster.subnamespace("p", root)
    old, admin = cluster.subnamespace("old", p), cluster.tenant("admin", p, "cluster-admin")
    set_lifecycle(cluster, root, defaultTTL="3d", maxTTL="1w")
    c = admin.subnamespace("c", p)
    end = expires_at(cluster, c, p)
    assert end
    assert "expires after 3d" in admin.warnings[-1]
    assert (expires_at(cluster, old, p), expires_at(cluster, p, root)) == (None, None)
    retain = {f"{HNC}/deletion-policy": "Retain"}
    release = {f"{HNC}/release": cluster.get(NAMESPACE, c)["metadata"]["uid"]}
    for annotations in ({TTL: "8d"}, {TTL: "forever"}, retain, release, {EXTEND_UNTIL: "2999-01-01T00:00:00Z"}):
        with refused(403, "spec.lifecycle.maxTTL", root):
            admin.patch(ANCHOR, c, p, annotations=annotations)
    for annotations in ({TTL: "8d"}, {TTL: "forever"}, retain):
        with refused(403, "spec.lifecycle.maxTTL"):
            admin.create(ANCHOR, cluster.name("new"), p, annotations=annotations)
    for lifecycle in ({"protect": ".*"}, {"undoFor": "99w"}):
        with refused(403, "outlive their limit"):
            admin.create(NAMESPACE_POLICY, "policy", p, spec={"lifecycle": lifecycle})
    with refused(403, "from expiring"):
        admin.set_parent(cluster.namespace("lodger", p), c)
    set_lifecycle(admin, p, maxTTL="9w")
    assert "has no effect" in admin.warnings[-1]
    admin.patch(ANCHOR, c, p, annotations={TTL: "7d"})
    eventually(lambda: expires_at(cluster, c, p), equals=end + 4 * DAY)
    assert "ends by" in cluster.hns("extend", c, "1h", "--as", cluster.name("admin"), check=False).stderr
    late = admin.subnamespace("late", c)
    with refused(403, "ends by"):  # Within its own maxTTL, but not within its parent's.
        admin.patch(ANCHOR, late, c, annotations={EXTEND_UNTIL: spell_time(end + 4 * DAY + 1)})
    explained = json.loads(cluster.hns("explain", c, "-o", "json").stdout)
    assert explained["lifecycle"]["expiresAt"] == cluster.get(ANCHOR, c, p)["status"]["expiresAt"]
    assert any(rule.startswith("New subnamespaces live for at most 7d") for rule in explained["tree"]["rules"])


def test_a_child_that_races_the_deletion_goes_with_its_parent(cluster):
    p = cluster.namespace("p")
    set_lifecycle(cluster, p, maxTTL="1h", protect="prod-*")
    assert "is a regular expression" in cluster.warnings[-1]
    c = cluster.subnamespace("c", p)
    late = cluster.subnamespace("late", c)
    cluster.unchecked.delete(ANCHOR, c, p)  # As if admission had looked just before the child came.
    eventually(lambda: cluster.is_going(c) and cluster.is_going(late))


def test_a_lifetime_takes_the_right_to_delete(cluster):
    p, user = cluster.namespace("p"), cluster.name("labeller")
    c, labeller = cluster.subnamespace("c", p), cluster.as_user(user)
    cluster.create(ROLE, "r", p, rules=[{"apiGroups": [HNC], "resources": [ANCHOR.plural], "verbs": ["patch"]}])
    cluster.create(ROLE_BINDING, "r", p, **binding(user, "r", "Role"))
    eventually(lambda: labeller.patch(ANCHOR, c, p, labels={"a": "b"}))
    with refused(403, "may not delete its anchor"):
        labeller.patch(ANCHOR, c, p, annotations={TTL: "1s"})
    set_lifecycle(cluster, p, defaultTTL="1h")
    labeller.patch(ANCHOR, cluster.subnamespace("timed", p), p, annotations={TTL: "60m"})  # That changes nothing.
