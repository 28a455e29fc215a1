"""A copied binding comes after the restrictions, and means what its source meant."""

import json

from tests.support.api import refused
from tests.support.copies import NONE, family, rules, wait_for_event
from tests.support.kinds import (
    ANCHOR,
    HNC,
    NAMESPACE,
    NETWORK_POLICY,
    RBAC,
    RESOURCE_QUOTA,
    ROLE,
    ROLE_BINDING,
    Kind,
    binding,
)
from tests.support.waiting import eventually, stays

BIND_CHECK = f"{HNC}/bind-check"
BASELINE = Kind("policy.hedgerow.dev/v1alpha1", "BaselineBinding", "baselinebindings")
CLUSTER_POLICY = Kind("policy.hedgerow.dev/v1alpha1", "ClusterPolicy", "clusterpolicies")
STRONG = {"rules": [{"apiGroups": [""], "resources": ["resourcequotas"], "verbs": ["delete"]}]}


def subjects(cluster, name, namespace):
    return cluster.get(ROLE_BINDING, name, namespace).get("subjects")


def test_no_binding_enters_a_new_subnamespace_until_its_restrictions_stand(cluster, hedgerow):
    for kind in (NETWORK_POLICY, RESOURCE_QUOTA):
        cluster.set_mode(kind, "Propagate")
    p = cluster.namespace("p")
    tenant = cluster.tenant("tenant", p)
    cluster.create(NETWORK_POLICY, "deny", p, spec={"podSelector": {}})
    old = cluster.subnamespace("old", p)
    spec = {"clusterRole": "view", "subjects": binding("auditor")["subjects"], "subtrees": [p]}
    cluster.create(BASELINE, cluster.name("audit"), spec=spec)
    eventually(lambda: len(cluster.names(ROLE_BINDING, old)), equals=2)
    both = cluster.names(ROLE_BINDING, old)

    cluster.delete(NETWORK_POLICY, "deny", p)
    cluster.wait_until_gone(NETWORK_POLICY, "deny", old)
    c = cluster.name("c")
    with hedgerow.stopped():
        cluster.unchecked.create(NETWORK_POLICY, "deny", p, spec={"podSelector": {}})
        cluster.unchecked.create(ANCHOR, c, p, status={"status": "Ok"})
        cluster.unchecked.create(NAMESPACE, c, annotations={f"{HNC}/subnamespace-of": p})
        for namespace in (old, c):
            hard = {"count/networkpolicies.networking.k8s.io": "0"}
            cluster.unchecked.create(RESOURCE_QUOTA, "full", namespace, spec={"hard": hard})
            eventually(lambda namespace=namespace: cluster.get(RESOURCE_QUOTA, "full", namespace)["status"]["used"])

    def said():
        return cluster.get(ANCHOR, c, p)["status"]["conditions"][0]["message"]

    eventually(lambda: said().startswith(f'Nobody gets access until NetworkPolicy "deny" from "{p}" stands'))
    assert "exceeded quota" in said()
    tenant.patch(ANCHOR, c, p, status={"status": "Missing"})
    stays(lambda: (cluster.names(ROLE_BINDING, c), cluster.anchor_state(c, p)), equals=([], "Missing"), seconds=4)
    assert cluster.names(ROLE_BINDING, old) == both

    cluster.delete(RESOURCE_QUOTA, "full", c)
    eventually(lambda: cluster.names(ROLE_BINDING, c), equals=both)
    eventually(lambda: cluster.anchor_state(c, p), equals="Ok")
    cluster.create(RESOURCE_QUOTA, "inherited", p, spec={"hard": {"pods": "1"}})
    d = cluster.subnamespace("d", p)
    assert cluster.get(RESOURCE_QUOTA, "inherited", d)["status"]["hard"] == {"pods": "1"}
    assert cluster.names(ROLE_BINDING, d) == both
    with refused(403, "BaselineBinding", f"-l '!{HNC}/inherited-from,!policy.hedgerow.dev/baseline,!{HNC}/kept-by'"):
        tenant.delete(ROLE_BINDING, "", d)


def test_a_tenants_binding_never_grants_a_descendants_own_role(cluster):
    t, c, d = family(cluster, "c", "d")
    tenant, me = cluster.tenant("tenant", t), cluster.name("tenant")
    mine = binding(me, "ops", "Role")
    cluster.create(ROLE, "ops", c, **STRONG)
    tenant.create(ROLE, "ops", t, annotations={"propagate.hnc.x-k8s.io/treeSelect": d}, **rules("get"))
    tenant.create(ROLE_BINDING, "ops", t, annotations={BIND_CHECK: "yes"}, **mine)
    assert "subjects" not in cluster.wait_for_copy(ROLE_BINDING, "ops", c)
    eventually(lambda: subjects(cluster, "ops", d), equals=mine["subjects"])
    wait_for_event(cluster, "ops", t, "SubjectsWithheld", BIND_CHECK)
    for namespace, withheld in ((c, True), (d, False)):
        explained = cluster.hns("explain", "rolebinding/ops", "-n", namespace).stdout
        assert ("has no subjects" in explained, "Pending" in explained) == (withheld, False)

    tenant.patch(ROLE, "ops", t, annotations={"propagate.hnc.x-k8s.io/treeSelect": None, NONE: "true"})
    cluster.wait_until_gone(ROLE, "ops", d)
    assert not subjects(cluster, "ops", d)
    cluster.create(ROLE, "ops", d, **STRONG)
    cluster.patch(ROLE_BINDING, "ops", t, labels={"seen-by": "a-backup-tool"})
    for namespace in (c, d):
        eventually(
            lambda namespace=namespace: cluster.get(ROLE_BINDING, "ops", namespace)["metadata"]["labels"]["seen-by"]
        )
        assert not tenant.can("delete", RESOURCE_QUOTA, namespace)

    vouched = cluster.patch(ROLE_BINDING, "ops", t, annotations={BIND_CHECK: "yes"})
    eventually(lambda: tenant.can("delete", RESOURCE_QUOTA, c))
    tenant.patch(ROLE_BINDING, "ops", t, subjects=binding("friend")["subjects"])
    eventually(lambda: subjects(cluster, "ops", c), equals=None)
    cluster.create(ROLE_BINDING, "local", t, annotations={NONE: "true"}, **mine)
    tenant.patch(ROLE_BINDING, "local", t, annotations={NONE: None})
    assert "subjects" not in cluster.wait_for_copy(ROLE_BINDING, "local", c)
    with cluster.hedgerow.stopped(), refused(500, "failed calling webhook"):
        tenant.create(ROLE_BINDING, "forged", d, annotations=vouched["metadata"]["annotations"], **binding(me, "view"))


def test_an_author_who_may_bind_the_name_reaches_each_namespaces_own_role(cluster):
    t, c = family(cluster, "c")
    cluster.create(ROLE, "ops", c, **STRONG)
    right = {"apiGroups": [RBAC], "resources": ["roles"], "verbs": ["bind"], "resourceNames": ["ops"]}
    cluster.create(ROLE, "binder", t, rules=[right])
    cluster.create(ROLE_BINDING, "binder", t, **binding(cluster.name("tenant"), "binder", "Role"))
    cluster.tenant("tenant", t).create(ROLE_BINDING, "ops", t, **binding("x", "ops", "Role"))
    assert cluster.wait_for_copy(ROLE_BINDING, "ops", c)["subjects"] == binding("x")["subjects"]


def test_under_strict_a_bare_account_is_the_sources(cluster):
    p, c = family(cluster, "c")
    arguments = ("create", "-n", p, "-f", "-")
    source = binding("x", "view") | {"subjects": [{"kind": "ServiceAccount", "name": "builder"}]}
    manifest = {"apiVersion": f"{RBAC}/v1", "kind": "RoleBinding", "metadata": {"name": "b"}} | source
    assert '"builder" has no namespace' in cluster.kubectl(*arguments, stdin=json.dumps(manifest)).stderr
    assert cluster.wait_for_copy(ROLE_BINDING, "b", c)["subjects"] == source["subjects"]
    cluster.create(CLUSTER_POLICY, "cluster", spec={"isolation": {"mode": "Strict"}})
    try:
        eventually(lambda: subjects(cluster, "b", c)[0]["namespace"], equals=p)
    finally:
        cluster.delete(CLUSTER_POLICY, "cluster")
    eventually(lambda: subjects(cluster, "b", c), equals=source["subjects"])
