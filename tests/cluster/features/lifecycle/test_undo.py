"""Setting aside, restoring and protecting by rule, on the real control plane."""

import json

from tests.support.api import refused
from tests.support.kinds import ANCHOR, CONFIG_MAP, HNC, NAMESPACE, ROLE_BINDING, SECRET, Kind, binding, pairs
from tests.support.lifecycle import DELETE_NOW, SET_ASIDE, TTL, expires_at, set_lifecycle
from tests.support.policies import CONTAINER, NAMESPACE_POLICY, POD
from tests.support.quotas import create_pod, limit, used
from tests.support.waiting import eventually

REPLICA_SET = Kind("apps/v1", "ReplicaSet", "replicasets")


def pod(api, name, namespace, **options):
    return api.create(POD, name, namespace, spec={"containers": [CONTAINER]}, **options)


def is_closed(cluster, namespace):
    try:
        with refused(403, "is set aside"):
            pod(cluster, "late", namespace, dry_run=True)
    except AssertionError:
        return False
    return True


def uid(cluster, kind, *address):
    return cluster.get(kind, *address)["metadata"]["uid"]


def test_a_deleted_subtree_is_closed_stays_under_its_tree_and_comes_back_whole(cluster, hedgerow):
    p, elsewhere, c = cluster.namespace("p"), cluster.namespace("elsewhere"), cluster.name("c")
    admin, as_admin = cluster.tenant("admin", p), ("--as", cluster.name("admin"))
    set_lifecycle(cluster, p, limits={"maxNamespaces": 3}, undoFor="72h")
    settings = {"labels": {"pr": "7"}, "annotations": {TTL: "3d"}, "spec": {"labels": pairs({"managed.test/a": "b"})}}
    cluster.create(ANCHOR, c, p, **settings)
    end = eventually(lambda: expires_at(cluster, c, p))
    g, sibling = cluster.subnamespace("g", c), cluster.subnamespace("sibling", p)
    cluster.create(ROLE_BINDING, "leaver", p, **binding("leaver"))
    cluster.wait_for_copy(ROLE_BINDING, "leaver", g)
    cluster.create(CONFIG_MAP, "data", g)
    eventually(lambda: pod(cluster, "running", g))
    addresses = [(NAMESPACE, c), (NAMESPACE, g), (CONFIG_MAP, "data", g), (POD, "running", g), (ANCHOR, g, c)]
    before = [uid(cluster, *each) for each in addresses]

    assert json.loads(cluster.hns("delete", c, "-a", "-n", p, "--dry-run", "-o", "json").stdout)["setAside"] == [c, g]
    assert f"kubectl hns restore {c}" in cluster.hns("delete", c, "-a", "-n", p, *as_admin).stderr
    cluster.wait_until_gone(ANCHOR, c, p)
    eventually(lambda: is_closed(cluster, c) and is_closed(cluster, g))
    drawn = cluster.hns("tree", p, *as_admin).stdout
    assert ("left" in drawn, f"set aside with {c}" in drawn, cluster.conditions(c)) == (True, True, set())
    cluster.delete(ROLE_BINDING, "leaver", p)
    cluster.wait_until_gone(ROLE_BINDING, "leaver", g)
    with refused(403, "maxNamespaces"):
        admin.subnamespace("fourth", p)
    with refused(403, "is set aside"):
        admin.subnamespace("inner", g)
    with refused(403, "is set aside"):
        cluster.set_parent(elsewhere, c)
    with refused(409, "already exists"):
        cluster.create(ANCHOR, c, elsewhere)
    with refused(403, "is set aside"):
        admin.create(ANCHOR, c, sibling, annotations={f"{HNC}/adopt": before[0]})
    owner = cluster.tenant("owner", c, "cluster-admin")
    with refused(403, SET_ASIDE):
        owner.patch(NAMESPACE, c, labels={SET_ASIDE: None})
    with refused(403, "cannot keep", "does not administer"):
        owner.create(NAMESPACE_POLICY, "policy", c, spec={"lifecycle": {"protect": ".*"}})
    cluster.patch(NAMESPACE_POLICY, "policy", p, spec={"lifecycle": None})

    hedgerow.kill()
    with refused(500, "set-aside"):
        pod(cluster, "late", g)
    pod(cluster, "unaffected", sibling, dry_run=True)
    hedgerow.restart()

    assert "restore that instead" in cluster.hns("restore", g, check=False).stderr
    assert cluster.hns("restore", c, "--as", "stranger", check=False).returncode == 1
    cluster.hns("restore", c, *as_admin)
    assert [uid(cluster, *each) for each in addresses] == before
    anchor = cluster.get(ANCHOR, c, p)
    assert (anchor["metadata"]["labels"], anchor["spec"]) == (settings["labels"], settings["spec"])
    assert (anchor["metadata"]["annotations"][TTL], expires_at(cluster, c, p)) == ("3d", end)
    eventually(lambda: pod(cluster, "late", g))


def test_setting_aside_is_no_way_round_a_quota_or_a_revocation_and_stops_controllers_too(cluster):
    p = cluster.namespace("p")
    set_lifecycle(cluster, p, undoFor="1h")
    c, sibling = cluster.subnamespace("c", p, labels={"managed.test/a": "b"}), cluster.subnamespace("sibling", p)
    limit(cluster, p, {"pods": 2, "count/secrets": 0}, c, sibling)
    leaver = cluster.tenant("leaver", p, "edit")
    eventually(lambda: leaver.can("create", CONFIG_MAP, c))
    create_pod(cluster, c)
    cluster.delete(ANCHOR, c, p)
    cluster.wait_until_gone(ANCHOR, c, p)
    eventually(lambda: is_closed(cluster, c))

    template = {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [CONTAINER]}}
    leaver.create(REPLICA_SET, "web", c, spec={"selector": {"matchLabels": {"app": "a"}}, "template": template})
    eventually(lambda: "is set aside" in cluster.get(REPLICA_SET, "web", c)["status"]["conditions"][0]["message"])
    assert (cluster.names(POD, c, labels="app"), cluster.labels(c)["managed.test/a"]) == ([], "b")
    with refused(403, "quota"):
        leaver.create(SECRET, "more", c)
    eventually(lambda: create_pod(cluster, sibling))
    with refused(403, "used: pods=2"):
        create_pod(cluster, sibling)
    eventually(lambda: used(cluster, p)["pods"], equals="2")
    cluster.delete(ROLE_BINDING, f"{cluster.name('leaver')}-edit", p)
    eventually(lambda: not leaver.can("create", CONFIG_MAP, c))


def test_what_expires_is_set_aside_comes_back_with_its_anchor_and_goes_when_its_time_is_up(cluster):
    p = cluster.namespace("p")
    set_lifecycle(cluster, p, undoFor="1h")
    c = cluster.subnamespace("c", p)
    g, before = cluster.subnamespace("g", c), uid(cluster, NAMESPACE, c)
    cluster.set_hierarchy(c, allowCascadingDeletion=True)
    cluster.patch(ANCHOR, c, p, annotations={TTL: "1s"})
    cluster.wait_until_gone(ANCHOR, c, p)
    assert json.loads(cluster.annotations(c)[SET_ASIDE])["expired"]
    cluster.create(ANCHOR, c, p, annotations={TTL: "1h"})  # As a GitOps tool would.
    eventually(lambda: cluster.anchor_state(c, p) == "Ok" and SET_ASIDE not in cluster.labels(g))
    assert uid(cluster, NAMESPACE, c) == before

    set_lifecycle(cluster, p, undoFor="1s")
    cluster.patch(ANCHOR, c, p, finalizers=[HNC, "example.test/never-removed"])
    cluster.delete(ANCHOR, c, p)
    eventually(lambda: cluster.is_going(c) and cluster.is_going(g))
    assert SET_ASIDE in cluster.annotations(c)


def test_what_is_set_aside_goes_with_its_parent_unless_it_is_protected(cluster):
    p = cluster.namespace("p")
    set_lifecycle(cluster, p, undoFor="1h")
    c = cluster.subnamespace("c", p)
    cluster.delete(ANCHOR, c, p)
    cluster.wait_until_gone(ANCHOR, c, p)
    cluster.patch(NAMESPACE, c, annotations={f"{HNC}/protect": "true"})
    with refused(403, "the protected", c):
        cluster.delete(NAMESPACE, p)
    cluster.patch(NAMESPACE, c, annotations={f"{HNC}/protect": None})
    cluster.delete(NAMESPACE, p)
    assert "cannot be undone" in cluster.warnings[-1]
    eventually(lambda: cluster.is_going(c))


def test_a_rule_that_is_lost_protects_everything_below_it(cluster):
    p = cluster.namespace("p")
    c = cluster.subnamespace("c", p)
    # As the deletion of the policies' CRD leaves it.
    cluster.unchecked.patch(NAMESPACE, p, annotations={f"{HNC}/has-rules": "lifecycle@old-crd/uid"})
    with refused(403, "is lost, and may protect it"):
        cluster.delete(ANCHOR, c, p)


def test_only_those_who_could_change_the_rule_skip_the_wait(cluster):
    root = cluster.namespace("root")
    p = cluster.subnamespace("p", root)
    editor, as_editor = cluster.tenant("editor", p, "edit"), ("-n", p, "--as", cluster.name("editor"))
    set_lifecycle(cluster, root, undoFor="1h", protect=".*-prod")
    c, other, prod = (cluster.subnamespace(name, p) for name in ("c", "other", "prod"))
    g = cluster.subnamespace("g", c)
    with refused(403, "protected by spec.lifecycle.protect", root):
        cluster.delete(ANCHOR, prod, p)
    assert "may not change that" in cluster.hns("delete", other, "--now", *as_editor, check=False).stderr
    cluster.patch(ANCHOR, other, p, annotations={DELETE_NOW: "true"})
    with refused(403, "undoFor"):
        editor.delete(ANCHOR, other, p)
    cluster.hns("delete", other, "--now", "-n", p)
    eventually(lambda: cluster.is_going(other))
    assert cluster.hns("delete", c, "--now", "-n", p, check=False).returncode == 1  # It has a child.
    assert DELETE_NOW not in cluster.get(ANCHOR, c, p)["metadata"].get("annotations", {})

    # An editor may not cascade, so these are two deletions, which one command undoes.
    cluster.hns("delete", c, "-a", *as_editor)
    cluster.wait_until_gone(ANCHOR, c, p)
    assert cluster.hns("restore", c, *as_editor).stdout.count("Restored") == 2
    editor.delete(ANCHOR, g, c)
    cluster.wait_until_gone(ANCHOR, g, c)
    editor.delete(ANCHOR, c, p)
    cluster.wait_until_gone(ANCHOR, c, p)
    with refused(403, "could not be undone"):
        cluster.tenant("owner", c, "cluster-admin").delete(NAMESPACE, c)
    assert not any(map(cluster.is_going, (c, g)))
    cluster.hns("delete", c, "--now", "-n", p)
    eventually(lambda: cluster.is_going(c) and cluster.is_going(g))
