"""Namespaces through `kubectl hns proxy`, for a tenant who has only `edit` in one namespace."""

import json

import pytest

from bench.harness.process import SCRIPTS
from tests.support.api import refused
from tests.support.kinds import ANCHOR, CONFIG_MAP, DEPLOYMENT, HNC, NAMESPACE, ROLE_BINDING, SECRET, TREE_SUFFIX, pairs
from tests.support.policies import NAMESPACE_POLICY
from tests.support.tenant_proxy import as_tenant, proxied
from tests.support.trees import forbidding, ready
from tests.support.waiting import eventually

TIER, TEAM, NOTE = "managed.test/tier", "managed.test/team", "managed.test/note"


@pytest.fixture
def p(cluster):
    return cluster.namespace("p")


@pytest.fixture
def tenant(cluster, p):
    with as_tenant(cluster, p) as tenant:
        yield tenant


def manifest(name, **metadata):
    return json.dumps({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, **metadata}})


def test_kubectl_creates_applies_gets_and_deletes(cluster, p, tenant):
    a, b = cluster.name("a"), cluster.name("b")
    cluster.set_hierarchy(p, labels={TEAM: "payments"})
    eventually(lambda: TEAM in cluster.labels(p))

    tenant.kubectl("create", "namespace", a, "--dry-run=server")
    assert cluster.names(ANCHOR, p) == []
    assert tenant.kubectl("create", "namespace", a).stdout == f"namespace/{a} created\n"  # This sends protobuf.
    assert cluster.anchor_state(a, p) == "Ok"
    assert "(AlreadyExists)" in tenant.kubectl("create", "namespace", a, check=False).stderr

    def apply(**metadata):
        inside = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "first", "namespace": b}}
        return tenant.kubectl("apply", "-f-", stdin=manifest(b, **metadata) + json.dumps(inside)).stdout.split()[1::2]

    given = {"labels": {TIER: "gold"}, "annotations": {NOTE: "x", f"{HNC}/deletion-policy": "Delete"}}
    assert apply(**given) == ["created", "created"]
    anchor = cluster.get(ANCHOR, b, p)
    assert anchor["spec"] == {"labels": pairs({TIER: "gold"}), "annotations": pairs({NOTE: "x"})}
    assert anchor["metadata"]["annotations"][f"{HNC}/deletion-policy"] == "Delete"
    assert apply(**given) == ["unchanged", "unchanged"]
    assert apply(labels={TIER: "silver"}) == ["configured", "unchanged"]
    assert (cluster.labels(b)[TIER], NOTE in cluster.annotations(b)) == ("silver", False)
    assert "kubectl.kubernetes.io/last-applied-configuration" not in cluster.annotations(b)

    rows = [line.split() for line in tenant.kubectl("get", "ns", "-L", TIER).stdout.splitlines()]
    assert rows[0] == ["NAME", "STATUS", "AGE", "TIER"]
    assert [row[:2] + row[3:] for row in rows[1:]] == [[a, "Active"], [b, "Active", "silver"], [p, "Active"]]
    said = tenant.kubectl("label", "ns", b, "own=x", check=False).stderr
    assert '"own" is not a managed label' in said

    tenant.kubectl("delete", "namespace", a, "--dry-run=server")
    assert "deletionTimestamp" not in cluster.get(ANCHOR, a, p)["metadata"]
    tenant.kubectl("delete", "namespace", a)
    assert cluster.is_going(a)
    tenant.create(NAMESPACE, a)  # It waits for the name.
    assert not cluster.is_going(a)
    assert not cluster.as_user(cluster.name("tenant")).can("list", NAMESPACE)


def test_every_kind_of_change_goes_to_the_anchor_or_is_refused(cluster, p, tenant):
    cluster.set_hierarchy(p, labels={TEAM: "payments"})
    eventually(lambda: TEAM in cluster.labels(p))
    name = tenant.create(NAMESPACE, "", generateName=cluster.name("gen-"))["metadata"]["name"]
    assert name.startswith(cluster.name("gen-"))

    def patch(form, body, name=name, **params):
        headers = {"Content-Type": f"application/{form}"}
        return tenant.request("PATCH", f"/api/v1/namespaces/{name}", body, params=params, headers=headers)["metadata"]

    def apply(manager, labels, name=name, **params):
        body = json.loads(manifest(name, labels=labels))
        return patch("apply-patch+yaml", body, name, fieldManager=manager, **params)["labels"].get(TIER)

    assert (apply("one", {TIER: "a"}), apply("one", {TIER: "b"}), apply("one", {TIER: "c"}, dryRun="All")) == tuple(
        "abc"
    )
    with refused(409, TIER):
        apply("two", {TIER: "c"})
    assert (apply("two", {}), apply("two", {TIER: "c"}, force="true"), apply("two", {})) == ("b", "c", None)
    assert apply("one", {TIER: "new"}, cluster.name("applied")) == "new"

    patch("json-patch+json", [{"op": "add", "path": "/metadata/labels/managed.test~1tier", "value": "json"}])
    stale = tenant.get(NAMESPACE, name)
    assert cluster.labels(name)[TIER] == "json"
    patch("strategic-merge-patch+json", {"metadata": {"labels": {TIER: "merged"}}})
    with refused(409, "has been modified"):
        tenant.replace(NAMESPACE, stale)
    tenant.replace(NAMESPACE, json.loads(manifest(name, annotations={NOTE: "replaced"})))
    assert cluster.get(ANCHOR, name, p)["spec"] == {"annotations": pairs({NOTE: "replaced"})}

    before = cluster.get(ANCHOR, name, p)
    for code, words, fields in (
        (403, "inherits the value", {"labels": {TEAM: "search"}}),
        (403, "it is inherited", {"labels": {TEAM: None}}),
        (403, "only Hedgerow", {"labels": {p + TREE_SUFFIX: "7"}}),
        (403, "update the Namespace itself", {"annotations": {f"{HNC}/protect": "true"}}),
        (403, f"nearest known key is {HNC}/ttl", {"annotations": {f"{HNC}/tttl": "1h"}}),
        (403, "its parent is", {"annotations": {f"{HNC}/parent": "other"}}),
        (403, "metadata.finalizers", {"finalizers": ["example.test/keep"]}),
        (422, "is not a managed annotation", {"annotations": {"own": "x"}}),
        (400, "cannot read the Namespace", {"labels": {TIER: 7}}),
    ):
        with refused(code, words):
            tenant.patch(NAMESPACE, name, **fields)
    assert cluster.get(ANCHOR, name, p) == before
    with refused(403, "cannot patch resource"):  # A full namespace has no anchor.
        tenant.patch(NAMESPACE, p, labels={TIER: "x"})
    with refused(409, "has been modified"):
        tenant.request("DELETE", f"/api/v1/namespaces/{name}", {"preconditions": {"uid": "another"}})


def test_only_a_free_name_gives_404(cluster, p, tenant):
    absent, foreign = cluster.name("absent"), cluster.subnamespace("foreign", cluster.namespace("other"))
    for limits in ({"maxDepth": 5}, {"maxNamespaces": 0}):  # Whether or not it could be created.
        (cluster.patch if "maxNamespaces" in limits else cluster.create)(
            NAMESPACE_POLICY, "policy", p, spec={"limits": limits}
        )
        assert (tenant.find(NAMESPACE, absent), tenant.find(DEPLOYMENT, "web", absent)) == (None, None)
    assert tenant.request("GET", f"/apis/apps/v1/namespaces/{absent}/deployments")["kind"] == "DeploymentList"
    assert tenant.list(SECRET, absent) == []
    with refused(404, f'namespaces "{absent}" not found'):
        tenant.create(CONFIG_MAP, "x", absent)
    with refused(403, "maxNamespaces"):
        tenant.create(NAMESPACE, absent)

    for name in (foreign, "kube-system", "excluded"):
        with refused(403, "cannot get resource"):
            tenant.get(NAMESPACE, name)
        with refused(403, "cannot list resource"):
            tenant.list(SECRET, name)
    with refused(409, "already exists") as caught:
        tenant.create(NAMESPACE, foreign)
    assert (caught.error.reason, cluster.name("other") in caught.error.message) == ("AlreadyExists", False)
    with refused(403, "cannot create resource"):
        tenant.create(ROLE_BINDING, "x", p)
    assert cluster.names(ANCHOR, p) == []


def test_lists_and_watches_give_the_callers_own_without_the_list_api(cluster):
    root = cluster.namespace("root")
    p = cluster.namespace("p", root)
    a, b = cluster.subnamespace("a", p, labels={TIER: "gold"}), cluster.subnamespace("b", p)
    cluster.subnamespace("sibling", root)
    with as_tenant(cluster, p) as tenant:
        eventually(lambda: tenant.names(NAMESPACE), equals=[a, b, p])
        assert tenant.names(NAMESPACE, labels=f"{TIER} in (gold)") == [a]
        assert [each["metadata"]["name"] for each in tenant.list(NAMESPACE, fields=f"metadata.name!={a}")] == [b, p]
        with refused(400, "fieldSelector"):
            tenant.list(NAMESPACE, fields="spec.x=y")
        first = tenant.request("GET", "/api/v1/namespaces", params={"limit": 2})
        c = cluster.subnamespace("c", a)
        rest = tenant.request("GET", "/api/v1/namespaces", params={"continue": first["metadata"]["continue"]})
        assert [each["metadata"]["name"] for each in first["items"] + rest["items"]] == [a, b, p]
        with refused(410):
            tenant.request("GET", "/api/v1/namespaces", params={"watch": "true", "resourceVersion": "12"})

        with (
            tenant.watching(resourceVersion=first["metadata"]["resourceVersion"]) as until,
            tenant.watching(sendInitialEvents="true", labelSelector=TIER) as selected_until,
        ):
            until("ADDED", c)
            assert "k8s.io/initial-events-end" in selected_until("BOOKMARK", None)["object"]["metadata"]["annotations"]
            tenant.patch(NAMESPACE, b, labels={TIER: "silver"})
            assert until("MODIFIED", b)["object"]["metadata"]["labels"][TIER] == "silver"
            selected_until("ADDED", b)
            until("ADDED", tenant.create(NAMESPACE, cluster.name("d"))["metadata"]["name"])
            tenant.delete(NAMESPACE, c)
            until("DELETED", c)

        assert [tenant.can(verb, NAMESPACE) for verb in ("list", "watch", "create", "delete")] == [True] * 4
        assert tenant.kubectl("auth", "can-i", "list", "namespaces", "-A").stdout == "yes\n"
        assert not tenant.can("list", SECRET)


def test_a_namespace_that_its_anchor_keeps_is_gone_for_the_tool_and_comes_back(cluster, p, tenant):
    name = cluster.name("kept")
    uid = tenant.create(NAMESPACE, name, annotations={f"{HNC}/deletion-policy": "Retain"})["metadata"]["uid"]
    assert "is kept" in tenant.kubectl("delete", "namespace", name).stderr
    assert (tenant.find(NAMESPACE, name), cluster.is_going(name)) == (None, False)
    assert tenant.create(NAMESPACE, name)["metadata"]["uid"] == uid


def test_a_namespace_that_is_set_aside_is_gone_until_it_is_created_again(cluster, p, tenant):
    cluster.create(NAMESPACE_POLICY, "policy", p, spec={"lifecycle": {"undoFor": "1h"}})
    name = cluster.name("undone")
    uid = tenant.create(NAMESPACE, name, annotations={f"{HNC}/ttl": "3d"})["metadata"]["uid"]
    eventually(lambda: cluster.get(ANCHOR, name, p)["status"].get("expiresAt"))
    tenant.create(CONFIG_MAP, "data", name)
    assert "set aside" in tenant.kubectl("delete", "namespace", name).stderr
    assert (tenant.find(NAMESPACE, name), tenant.names(NAMESPACE), cluster.is_going(name)) == (None, [p], False)
    assert tenant.names(NAMESPACE, labels=f"{HNC}/set-aside") == [name]
    with as_tenant(cluster, p, short="colleague") as colleague:
        assert colleague.find(NAMESPACE, name) is None
        assert colleague.create(NAMESPACE, name)["metadata"]["uid"] == uid
    assert (tenant.names(NAMESPACE), bool(tenant.find(CONFIG_MAP, "data", name))) == ([p, name], True)


def test_a_new_helm_revision_or_the_plugin_restores_a_namespace_that_is_set_aside(cluster, p, tenant):
    cluster.create(NAMESPACE_POLICY, "policy", p, spec={"lifecycle": {"undoFor": "1h"}})
    name, record = cluster.name("app"), "sh.helm.release.v1.web.v2"
    uid = tenant.create(NAMESPACE, name, labels={TIER: "gold"})["metadata"]["uid"]

    def set_aside():
        tenant.delete(NAMESPACE, name)
        cluster.wait_until_gone(ANCHOR, name, p)

    set_aside()
    tenant.create(CONFIG_MAP, "notes", name, data={"about": record})
    tenant.create(SECRET, record, name, dry_run=True)
    with as_tenant(cluster, name, short="deployer") as deployer, refused(403, f"kubectl hns restore {name}"):
        deployer.create(SECRET, record, name)
    assert cluster.names(ANCHOR, p) == []

    tenant.create(SECRET, record, name)
    assert "has restored it" in tenant.warnings[-1]
    assert cluster.get(ANCHOR, name, p)["spec"] == {"labels": pairs({TIER: "gold"})}

    set_aside()
    tenant.run(SCRIPTS / "kubectl-hns", "restore", name)  # As in a shell that the proxy has started.
    assert tenant.get(NAMESPACE, name)["metadata"]["uid"] == uid


def test_the_first_write_outlasts_an_api_server_that_is_late_to_see_the_binding(cluster, p, proxy):
    name, late = cluster.name("new"), 'configmaps is forbidden: User "tenant" cannot create resource "configmaps"'
    with proxied(proxy.kubeconfig, f"--namespace={p}") as caller:
        with proxy.failing("POST .*/configmaps", 403, times=1, message=late):
            caller.create(NAMESPACE, name)
            caller.create(CONFIG_MAP, "first", name)
        with proxy.failing("POST .*/configmaps", 403, message="exceeded quota"), refused(403, "exceeded quota"):
            caller.create(CONFIG_MAP, "second", name)
    assert proxy.count("POST .*/configmaps") == 3


def test_a_creation_that_does_not_become_ready_says_why(cluster, p):
    name = cluster.name("late")
    with (
        as_tenant(cluster, p, "--timeout=1s") as tenant,
        forbidding(cluster, NAMESPACE, "CREATE", f"object.metadata.name != '{name}'", lambda: _try(cluster, name)),
    ):
        with refused(504, "is not ready"):
            tenant.create(NAMESPACE, name)
        eventually(lambda: ready(cluster, name, p) and "not on this cluster" in str(ready(cluster, name, p)))
        with refused(504, "CreationFailed", "not on this cluster"):  # Not AlreadyExists, after which Helm would go on.
            tenant.create(NAMESPACE, name)
        assert tenant.find(NAMESPACE, name) is None
        tenant.delete(NAMESPACE, name)
        cluster.wait_until_gone(ANCHOR, name, p)


def _try(cluster, name):
    cluster.create(NAMESPACE, name, dry_run=True)
