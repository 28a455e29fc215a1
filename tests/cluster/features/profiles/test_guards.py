"""The indirect ways to change what a profile makes, and profiles together with Strict, undo and moves."""

import pytest

from tests.support.api import refused
from tests.support.kinds import ANCHOR, CONFIG_MAP, HNC, HRQ, NAMESPACE, NETWORK_POLICY, SECRET
from tests.support.lifecycle import SET_ASIDE, set_lifecycle
from tests.support.policies import CLUSTER_POLICY, NAMESPACE_POLICY, PROFILE
from tests.support.profiles import CHOICE, ENFORCE, READY, allow, entry, readiness, rule, set_profile
from tests.support.waiting import eventually, passes

BUDGET = "profiles.test/pods"
EVERYWHERE = {"annotations": {f"propagate.{HNC}/all": "true"}}


@pytest.fixture
def cluster_policy(cluster):
    yield lambda **spec: cluster.create(CLUSTER_POLICY, "cluster", spec=spec)
    cluster.unchecked.delete(CLUSTER_POLICY, "cluster")
    eventually(lambda: f"{HNC}/has-rules" not in cluster.annotations("hnc-system"))


def test_scale_is_no_way_round_and_an_outage_stops_no_autoscaler(cluster, hedgerow):
    paths = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}
    widget, root = cluster.custom_kind(subresources={"scale": paths}), cluster.namespace("root")
    kept = entry(widget, "kept", spec={"replicas": 1})
    name = eventually(lambda: set_profile(cluster, "p", kept, match={"subtrees": [root]}, until=None))
    eventually(lambda: readiness(cluster, name), equals=READY)
    cluster.create(widget, "own", root, spec={"replicas": 1})

    def is_guarded():
        with refused(403, "cannot scale", name):
            cluster.patch(widget, "kept", root, subresource="scale", spec={"replicas": 0}, dry_run=True)

    eventually(passes(is_guarded))
    cluster.patch(widget, "own", root, subresource="scale", spec={"replicas": 2})
    with hedgerow.stopped():
        for each in ("own", "kept"):
            cluster.patch(widget, each, root, subresource="scale", spec={"replicas": 3})
    eventually(lambda: [each["spec"]["replicas"] for each in cluster.list(widget, root)], equals=[1, 3])


def test_an_annotation_that_is_handed_down_cannot_raise_a_descendants_limit(cluster, cluster_policy):
    cluster_policy(inheritable={"annotations": [BUDGET]})
    root = cluster.namespace("root", annotations={BUDGET: "2"})
    cluster.create(NAMESPACE_POLICY, "policy", root, spec={"inherit": {"annotations": [BUDGET]}})
    quota = entry(HRQ, "budget", spec={"hard": {"pods": f"${{annotations[{BUDGET}]}}"}})
    name = set_profile(cluster, "p", quota, match={"subtrees": [root], "depth": 1})
    tenant = allow(cluster, "tenant", rule("patch", "", "namespaces", names=[root]))

    def is_refused():
        with refused(403, name, "may not update"):
            tenant.patch(NAMESPACE, root, annotations={BUDGET: "200"}, dry_run=True)

    eventually(passes(is_refused))  # Also before there is a descendant.
    child = cluster.subnamespace("child", root)
    is_refused()
    tenant.patch(NAMESPACE, root, annotations={"unrelated": "yes"})
    cluster.patch(NAMESPACE, root, annotations={BUDGET: "3"})
    eventually(lambda: cluster.get(HRQ, "budget", child)["spec"]["hard"], equals={"pods": "3"})


def test_a_descendants_own_object_keeps_out_a_propagating_one_only_without_replace(cluster):
    root = cluster.namespace("root")
    child = cluster.subnamespace("child", root)
    cluster.create(CONFIG_MAP, "rules", child, data={"from": "tenant"})
    match, fields = {"subtrees": [root], "depth": 0}, {"metadata": EVERYWHERE, "data": {"from": "profile"}}
    set_profile(cluster, "p", entry(CONFIG_MAP, "rules", **fields), match=match, until=("False", "Conflict"))
    assert cluster.get(CONFIG_MAP, "rules", child)["data"] == {"from": "tenant"}
    set_profile(cluster, "p", entry(CONFIG_MAP, "rules", replace=True, **fields), match=match)
    eventually(lambda: cluster.get(CONFIG_MAP, "rules", child)["data"], equals={"from": "profile"})


def test_creating_a_profile_warns_of_a_choice_that_admission_never_saw(cluster):
    root, name = cluster.namespace("root"), cluster.name("gift")
    child = cluster.subnamespace("child", root)
    cluster.unchecked.patch(ANCHOR, child, root, annotations={CHOICE: name})

    def warns():
        cluster.create(PROFILE, name, spec={"objects": [entry(SECRET, "gift")]}, dry_run=True)
        return any(child in each and "before the profile existed" in each for each in cluster.warnings)

    eventually(warns)


def test_profiles_hold_under_strict_through_a_deletion_that_is_undone_and_follow_a_move(cluster, cluster_policy):
    cluster_policy(isolation={"mode": "Strict"})
    corp = cluster.namespace("corp")
    set_lifecycle(cluster, corp, undoFor="1h")
    one, two = (cluster.subnamespace(each, corp) for each in ("one", "two"))
    set_profile(
        cluster, "team", entry(HRQ, "budget", spec={"hard": {"pods": 3}}), match={"subtrees": [corp], "depth": 1}
    )
    set_profile(
        cluster,
        "prod",
        entry(CONFIG_MAP, "about", data={"team": "${path[1]}"}),
        entry(NETWORK_POLICY, "deny", spec={"podSelector": {}}),
        match={"subtrees": [corp], "namePattern": ".*-prod"},
        labels={ENFORCE: "restricted"},
    )
    tenant = cluster.tenant("tenant", one)
    prod = tenant.subnamespace("prod", one)
    uid = cluster.get(NETWORK_POLICY, "deny", prod)["metadata"]["uid"]
    with refused(403, "NetworkPolicy", "deny"):
        tenant.subnamespace("loose", prod)

    tenant.delete(ANCHOR, prod, one)
    cluster.wait_until_gone(ANCHOR, prod, one)
    assert (cluster.labels(prod)[SET_ASIDE], cluster.labels(prod)[ENFORCE]) == (prod, "restricted")
    tenant.subnamespace("prod", one)
    eventually(lambda: SET_ASIDE not in cluster.labels(prod))

    cluster.hns("move", prod, "--parent", two)
    eventually(lambda: cluster.get(CONFIG_MAP, "about", prod)["data"], equals={"team": two})
    assert cluster.get(NETWORK_POLICY, "deny", prod)["metadata"]["uid"] == uid
