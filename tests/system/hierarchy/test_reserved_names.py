"""A name gives a tenant nothing: not at admission, and not after its anchor has waited."""

import json
import time
from contextlib import contextmanager

from tests.support.api import refused
from tests.support.kinds import (
    ANCHOR,
    CLUSTER_ROLE_BINDING,
    CONFIG_MAP,
    HNC,
    NAMESPACE,
    ROLE_BINDING,
    SECRET,
    binding,
)
from tests.support.policies import BASELINE, CLUSTER_POLICY, NAMESPACE_POLICY
from tests.support.trees import forbidding
from tests.support.waiting import eventually

HOME = "hnc-system"
LEDGER = (CONFIG_MAP, "hedgerow-moves", HOME)
TREE_SELECT = f"propagate.{HNC}/treeSelect"


def for_accounts_of(namespace):
    return binding("", "view") | {"subjects": [{"kind": "ServiceAccount", "name": "robot", "namespace": namespace}]}


def is_refused(tenant, name, parent, *words):
    def attempt():
        with refused(403, name, *words) as caught:
            tenant.create(ANCHOR, name, parent, dry_run=True)
        return caught.error.message

    return eventually(attempt)


def waits(cluster, name, parent, words):
    def says():
        return cluster.get(ANCHOR, name, parent)["status"]["conditions"][0]["message"]

    eventually(lambda: "status" in cluster.get(ANCHOR, name, parent) and words in says(), timeout=60)
    assert not cluster.find(NAMESPACE, name)


@contextmanager
def strict(cluster):
    cluster.create(CLUSTER_POLICY, "cluster", spec={"isolation": {"mode": "Strict"}})
    try:
        yield
    finally:
        cluster.delete(CLUSTER_POLICY, "cluster")


def test_a_reference_reserves_a_name_against_those_who_could_not_change_it(cluster):
    p, other = cluster.namespace("p"), cluster.namespace("other")
    t = cluster.subnamespace("t", p)
    editor, admin = cluster.tenant("editor", t, "edit"), cluster.tenant("admin", p)
    based, wide, bound, picked, foreign = map(cluster.name, ("based", "wide", "bound", "picked", "foreign"))
    subjects = [{"kind": "Group", "name": f"system:serviceaccounts:{based}"}]
    cluster.create(BASELINE, based, spec={"clusterRole": "view", "subjects": subjects, "subtrees": [other]})
    cluster.create(CLUSTER_ROLE_BINDING, wide, **for_accounts_of(wide))
    cluster.create(ROLE_BINDING, "robots", other, **for_accounts_of(foreign))
    cluster.create(ROLE_BINDING, "robots", p, **for_accounts_of(bound))
    cluster.create(SECRET, "key", p, annotations={TREE_SELECT: picked})

    assert other not in is_refused(admin, based, t, "BaselineBinding")
    is_refused(admin, wide, t, "ClusterRoleBinding")
    is_refused(editor, bound, t, "robots", "update rolebindings")
    is_refused(editor, picked, t, "selector", "update secrets")
    editor.subnamespace(foreign, t)

    admin.subnamespace(bound, t)
    cluster.subnamespace(based, t)
    eventually(lambda: cluster.prefix not in cluster.get(*LEDGER)["data"]["waivers"])
    cluster.delete(SECRET, "key", p)
    editor.create(ANCHOR, picked, t, dry_run=True)


def test_a_selected_name_cannot_be_taken_in_another_tree_and_moved_in(cluster):
    p, own = cluster.namespace("p"), cluster.namespace("own")
    t, carrier = cluster.subnamespace("t", p), cluster.namespace("carrier", own)
    cluster.tenant("tenant", t)
    tenant, picked = cluster.tenant("tenant", own), cluster.name("picked")
    cluster.create(SECRET, "key", p, annotations={TREE_SELECT: picked})
    cluster.wait_for_copy(ROLE_BINDING, cluster.name("tenant-admin"), carrier)
    tenant.subnamespace(picked, carrier)
    with refused(403, "selector", picked):
        tenant.set_hierarchy(carrier, parent=t)


def test_one_manifest_may_hold_an_anchor_and_then_a_reference_to_it(cluster):
    p, names = cluster.namespace("p"), [cluster.name(f"ci{number}") for number in range(5)]
    for name in names:
        cluster.create(ANCHOR, name, p)
        cluster.unchecked.create(ROLE_BINDING, name, p, **for_accounts_of(name))
    eventually(lambda: {cluster.anchor_state(name, p) for name in names}, equals={"Ok"})


def test_while_no_controller_runs_only_a_reference_beside_an_anchor_may_follow_it(cluster, hedgerow):
    p = cluster.namespace("p")
    t = cluster.subnamespace("t", p)
    beside, above = cluster.name("beside"), cluster.name("above")
    with hedgerow.stopped():
        for name, home in ((beside, t), (above, p)):
            cluster.unchecked.create(ANCHOR, name, t)
            cluster.unchecked.create(ROLE_BINDING, name, home, **for_accounts_of(name))
    eventually(lambda: cluster.anchor_state(beside, t), equals="Ok")
    waits(cluster, above, t, "RoleBinding")


def test_an_anchor_that_waited_passes_every_check_again(cluster):
    p, other = cluster.namespace("p"), cluster.namespace("other")
    bound, parent, misnamed = held = [cluster.namespace(short, other) for short in ("bound", "parent", "bad")]
    orphan = cluster.namespace("orphan", parent)
    for name in held:
        cluster.unchecked.create(ANCHOR, name, p)
    eventually(lambda: {cluster.anchor_state(name, p) for name in held}, equals={"Conflict"})
    cluster.create(CLUSTER_ROLE_BINDING, bound, **for_accounts_of(bound))
    cluster.create(NAMESPACE_POLICY, "policy", p, spec={"limits": {"namePattern": ".*(bound|parent)"}})
    for name in held:
        cluster.delete(NAMESPACE, name)

    waits(cluster, bound, p, "ClusterRoleBinding")
    waits(cluster, parent, p, "waiting for a parent")
    assert orphan not in json.dumps(cluster.get(ANCHOR, parent, p))
    waits(cluster, misnamed, p, "does not match")
    cluster.delete(CLUSTER_ROLE_BINDING, bound)
    eventually(lambda: cluster.anchor_state(bound, p), equals="Ok", timeout=60)


def test_a_right_shown_at_admission_counts_later_only_while_its_holder_has_it(cluster):
    p = cluster.namespace("p")
    stays, leaves = cluster.tenant("stays", p), cluster.tenant("leaves", p)
    kept, revoked, late = map(cluster.name, ("kept", "revoked", "late"))
    for name in (kept, revoked):
        cluster.create(ROLE_BINDING, name, p, **for_accounts_of(name))
    allowed = f"!object.metadata.name.startsWith('{cluster.prefix}')"
    with forbidding(cluster, NAMESPACE, "CREATE", allowed, lambda: cluster.create(NAMESPACE, late, dry_run=True)):
        stays.create(ANCHOR, kept, p)
        leaves.create(ANCHOR, revoked, p)
        stays.create(ANCHOR, late, p)
        for name in (kept, revoked, late):
            waits(cluster, name, p, "not on this cluster")
        cluster.create(CLUSTER_ROLE_BINDING, late, **for_accounts_of(late))
        cluster.delete(ROLE_BINDING, cluster.name("leaves-admin"), p)
        waits(cluster, revoked, p, "RoleBinding")
        waits(cluster, late, p, "ClusterRoleBinding")
    eventually(lambda: cluster.anchor_state(kept, p), equals="Ok", timeout=60)
    assert not cluster.find(NAMESPACE, revoked)


def test_a_namesake_takes_no_orphan_out_of_its_tree_without_that_trees_consent(cluster):
    p, own = cluster.namespace("p"), cluster.namespace("own")
    middle = cluster.namespace("middle", p)
    orphan = cluster.namespace("orphan", middle)
    tenant = cluster.tenant("tenant", own)
    cluster.delete(NAMESPACE, middle)
    cluster.wait_until_gone(NAMESPACE, middle)
    assert orphan not in is_refused(tenant, middle, own, "waiting for a parent")
    cluster.create(ROLE_BINDING, "local", orphan, **binding(cluster.name("tenant")))
    is_refused(tenant, middle, own, f'would leave "{p}"')
    cluster.subnamespace(middle, p)
    eventually(lambda: cluster.ancestors(orphan), equals=[middle, p])


def test_strict_keeps_well_known_names_for_operators_and_a_deleted_one_for_its_tree(cluster, hedgerow):
    p, other = cluster.namespace("p"), cluster.namespace("other")
    owner, stranger = cluster.tenant("owner", p, "edit"), cluster.tenant("stranger", other, "edit")
    deleted, well_known = owner.subnamespace("deleted", p), cluster.name("mesh-system")
    owner.delete(ANCHOR, deleted, p)
    cluster.wait_until_gone(NAMESPACE, deleted)
    audit = cluster.audit()
    hedgerow.restart()

    for name in (deleted, well_known):
        stranger.create(ANCHOR, name, other, dry_run=True)
    assert sum("Strict isolation would refuse" in warning for warning in stranger.warnings) >= 2
    assert not audit.writes(about=f"deleted-names-{p}")
    with strict(cluster):
        assert p not in is_refused(stranger, deleted, other, "stays with its tree")
        is_refused(stranger, well_known, other, "reservedNames", "create namespaces")
        owner.create(ANCHOR, deleted, p, dry_run=True)
        cluster.subnamespace(deleted, other)
        cluster.subnamespace(well_known, other)


def test_anchors_that_are_never_stored_hold_up_only_their_own_tree(cluster):
    p, other = cluster.namespace("p"), cluster.namespace("other")
    cluster.create(NAMESPACE_POLICY, "policy", p, spec={"limits": {"maxDepth": 5}})
    try:
        cluster.patch(*LEDGER, data={"intents": json.dumps([pending_anchor(f"{p}-{n}", p) for n in range(256)])})
        with refused(429, "other namespaces are being created"):
            cluster.create(ANCHOR, cluster.name("own"), p)
        cluster.subnamespace("neighbour", other)
    finally:
        cluster.patch(*LEDGER, data=None)


def pending_anchor(name, parent):
    return {"namespace": name, "parent": parent, "through": ANCHOR.plural, "base": "", "at": time.time()}
