"""What is withdrawn above stops working below, whatever a tenant has done to the copies."""

import base64
import bisect

from tests.support.api import Refused, refused
from tests.support.copies import HOLD, family, rules, uid
from tests.support.kinds import (
    CONFIG_MAP,
    DEPLOYMENT,
    HNC,
    INHERITED_FROM,
    NAMESPACE,
    NETWORK_POLICY,
    RESOURCE_QUOTA,
    ROLE,
    ROLE_BINDING,
    SECRET,
    binding,
)
from tests.support.quotas import SINGLETON, limit, used
from tests.support.waiting import eventually, passes

PLAIN = '{"password": "swordfish"}'
ENCODED = base64.b64encode(PLAIN.encode()).decode()
SECRET_KEYS = {
    "Opaque": ["k"],
    "kubernetes.io/basic-auth": ["password"],
    "kubernetes.io/dockercfg": [".dockercfg"],
    "kubernetes.io/dockerconfigjson": [".dockerconfigjson"],
    "kubernetes.io/ssh-auth": ["ssh-privatekey"],
    "kubernetes.io/tls": ["tls.crt", "tls.key", "ca.crt"],
}
DENY = {"podSelector": {}, "policyTypes": ["Ingress"]}


def hold(cluster, tenant, kind, name, namespace):
    cluster.wait_for_copy(kind, name, namespace)
    tenant.patch(kind, name, namespace, finalizers=[HOLD])


def test_a_copy_that_a_finalizer_keeps_is_emptied(cluster):
    cluster.set_mode(NETWORK_POLICY, "Propagate")
    p = cluster.namespace("p")
    c = cluster.namespace("c", p)
    tenant = cluster.tenant("tenant", c)
    sources = [
        (SECRET, f"s{number}", {"type": kind, "data": dict.fromkeys(keys, ENCODED)}, ENCODED)
        for number, (kind, keys) in enumerate(SECRET_KEYS.items())
    ]
    sources += [
        (CONFIG_MAP, "x", {"data": {"a": ENCODED}, "binaryData": {"b": ENCODED}}, ENCODED),
        (CONFIG_MAP, "applied", {"data": {"a": ENCODED}, "annotations": {"example.test/original": ENCODED}}, ENCODED),
        (ROLE, "x", rules("watch"), "watch"),
        (NETWORK_POLICY, "x", {"spec": DENY | {"ingress": [{"ports": [{"port": "telnet"}]}]}}, "telnet"),
    ]
    for kind, name, fields, _ in sources:
        cluster.create(kind, name, p, **fields)
        hold(cluster, tenant, kind, name, c)

    def still_giving():
        return [name for kind, name, _, telltale in sources if telltale in str(cluster.get(kind, name, c))]

    assert len(still_giving()) == len(sources)
    cluster.set_parent(c, None)
    eventually(still_giving, equals=[])
    cluster.set_parent(c, p)
    eventually(lambda: len(still_giving()), equals=len(sources))
    assert cluster.get(NETWORK_POLICY, "x", c)["spec"] == cluster.get(NETWORK_POLICY, "x", p)["spec"]
    for kind, name, *_ in sources:
        tenant.patch(kind, name, c, finalizers=None)


def test_a_copy_that_must_be_replaced_gives_nothing_meanwhile(cluster, hedgerow):
    p, c = family(cluster, "c")
    tenant = cluster.tenant("tenant", c)
    cluster.create(SECRET, "retyped", p, data={"k": ENCODED})
    cluster.create(ROLE_BINDING, "rebound", p, **binding("x", "edit"))
    hold(cluster, tenant, SECRET, "retyped", c)
    hold(cluster, tenant, ROLE_BINDING, "rebound", c)
    with hedgerow.stopped():
        cluster.unchecked.delete(SECRET, "retyped", p)
        cluster.unchecked.create(SECRET, "retyped", p, type="example.test/other", data={"k": "bmV3"})
        cluster.unchecked.delete(ROLE_BINDING, "rebound", p)
        cluster.unchecked.create(ROLE_BINDING, "rebound", p, **binding("x", "view"))
    eventually(lambda: cluster.get(SECRET, "retyped", c).get("data"), equals=None)
    eventually(lambda: cluster.get(ROLE_BINDING, "rebound", c).get("subjects"), equals=None)
    tenant.patch(SECRET, "retyped", c, finalizers=None)
    tenant.patch(ROLE_BINDING, "rebound", c, finalizers=None)
    eventually(lambda: cluster.get(SECRET, "retyped", c)["data"], equals={"k": "bmV3"})
    eventually(lambda: cluster.get(ROLE_BINDING, "rebound", c)["roleRef"]["name"], equals="view")


def test_no_finalizer_keeps_what_cannot_be_emptied(cluster):
    widget = cluster.custom_kind()
    cluster.set_mode(widget, "Propagate")
    p, c = family(cluster, "c")
    cluster.create(ROLE, "widgets", c, rules=[{"apiGroups": [widget.group], "resources": ["*"], "verbs": ["*"]}])
    cluster.create(ROLE_BINDING, "widgets", c, **binding(cluster.name("tenant"), "widgets", "Role"))
    tenant = cluster.tenant("tenant", c)
    cluster.create(SECRET, "sealed", p, immutable=True, data={"k": ENCODED})
    cluster.create(widget, "w", p)
    for kind, name in ((SECRET, "sealed"), (widget, "w")):
        cluster.wait_for_copy(kind, name, c)
        with refused(403, HOLD, p, "in all namespaces"):
            tenant.patch(kind, name, c, finalizers=[HOLD])
        cluster.patch(kind, name, c, finalizers=[HOLD], dry_run=True)

    cluster.create(SECRET, "sealed-later", p, data={"k": ENCODED})
    hold(cluster, tenant, SECRET, "sealed-later", c)
    cluster.patch(SECRET, "sealed-later", p, immutable=True)
    eventually(lambda: cluster.get(SECRET, "sealed-later", c)["immutable"])
    cluster.delete(SECRET, "sealed-later", p)
    cluster.wait_until_gone(SECRET, "sealed-later", c)

    for kind, fields in ((SECRET, {"immutable": True, "data": {"k": "b3du"}}), (widget, {})):
        tenant.create(kind, "squatted", c, finalizers=[HOLD, "kubernetes.io/pvc-protection"], **fields)
        tenant.delete(kind, "squatted", c)
        cluster.unchecked.create(kind, "squatted", p)
        eventually(lambda kind=kind: cluster.inherited_from(kind, "squatted", c), equals=p)
        cluster.delete(kind, "squatted", p)
        cluster.wait_until_gone(kind, "squatted", c)
    cluster.set_mode(widget, None)


def test_a_root_still_reaches_what_lies_below_a_dying_or_lost_namespace(cluster):
    cluster.set_mode(NETWORK_POLICY, "Propagate")
    p = cluster.namespace("p")
    middle = cluster.namespace("middle", p)
    leaf = cluster.namespace("leaf", middle)
    tenant = cluster.tenant("tenant", leaf)
    cluster.create(NETWORK_POLICY, "held", middle, spec=DENY)
    for name in ("dying", "lost", "stuck"):
        cluster.create(SECRET, name, p, data={"k": ENCODED})
        cluster.create(ROLE_BINDING, name, p, **binding("x", "view"))
        cluster.wait_for_copy(SECRET, name, leaf)
        cluster.wait_for_copy(ROLE_BINDING, name, leaf)
    held = cluster.wait_for_copy(NETWORK_POLICY, "held", leaf)
    hold(cluster, cluster, SECRET, "stuck", middle)

    def revoke_and_restrict(name):
        cluster.create(NETWORK_POLICY, name, p, spec=DENY)
        cluster.wait_for_copy(NETWORK_POLICY, name, leaf)
        for kind in (SECRET, ROLE_BINDING):
            cluster.delete(kind, name, p)
            cluster.wait_until_gone(kind, name, leaf)

    cluster.delete(NAMESPACE, middle)
    cluster.wait_until_gone(NETWORK_POLICY, "held", middle)
    revoke_and_restrict("dying")
    cluster.delete(SECRET, "stuck", p)
    eventually(lambda: cluster.get(SECRET, "stuck", middle).get("data"), equals=None)
    cluster.patch(SECRET, "stuck", middle, finalizers=None)
    cluster.wait_until_gone(NAMESPACE, middle)
    revoke_and_restrict("lost")

    assert uid(cluster.get(NETWORK_POLICY, "held", leaf)) == uid(held)
    collector = cluster.as_user("system:kube-controller-manager", "system:masters")
    for client in (tenant, collector):
        with refused(403, middle, "may create namespaces"):
            client.delete(NETWORK_POLICY, "held", leaf)
    with refused(403, p):
        cluster.delete(NETWORK_POLICY, "lost", leaf)
    cluster.delete(NETWORK_POLICY, "held", leaf)


def test_a_tenant_deletes_no_copy_even_in_a_terminating_namespace_and_is_told_how_to_spare_them(cluster):
    p = cluster.namespace("p")
    tenant = cluster.tenant("tenant", p)
    c = cluster.namespace("c", p)
    cluster.create(SECRET, "a", p)
    hold(cluster, cluster, ROLE_BINDING, f"{cluster.name('tenant')}-admin", c)
    hold(cluster, cluster, SECRET, "a", c)
    eventually(lambda: tenant.create(SECRET, "own", c))
    with refused(403, f"kubectl delete secrets -n {c} -l '!{INHERITED_FROM},!hnc.x-k8s.io/kept-by'"):
        tenant.delete(SECRET, "", c)
    cluster.kubectl("delete", "secrets", "-n", c, "-l", f"!{INHERITED_FROM}", "--as", cluster.name("tenant"))
    assert cluster.names(SECRET, c) == ["a"]

    cluster.delete(NAMESPACE, c)
    with refused(403, p):
        tenant.delete(SECRET, "a", c)
    with refused(403, p):
        tenant.patch(SECRET, "a", c, data={"k": ENCODED})
    cluster.patch(SECRET, "a", c, finalizers=None)
    cluster.patch(ROLE_BINDING, f"{cluster.name('tenant')}-admin", c, finalizers=None)


def test_the_status_is_no_way_to_change_a_copy_and_can_be_written_in_an_outage(cluster, hedgerow):
    cluster.set_mode(DEPLOYMENT, "Propagate")
    p, c = family(cluster, "c")
    labels = {"app": "x"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "x", "image": "x"}]}}
    cluster.create(DEPLOYMENT, "d", p, spec={"replicas": 0, "selector": {"matchLabels": labels}, "template": template})
    cluster.wait_for_copy(DEPLOYMENT, "d", c)

    def write(namespace, **fields):
        return cluster.patch(DEPLOYMENT, "d", namespace, subresource="status", **fields)

    def is_guarded():
        with refused(403, p):
            write(c, annotations={"note": "x"}, dry_run=True)

    eventually(passes(is_guarded))
    with refused(400, "select"):
        write(p, annotations={"propagate.hnc.x-k8s.io/select": "a in b"})
    with hedgerow.stopped():
        written = write(c, annotations={"deployment.kubernetes.io/revision": "7"}, status={"collisionCount": 3})
        assert written["status"]["collisionCount"] == 3
        write(p, annotations={"note": "x"})
        for change in ({"annotations": {"note": "x"}}, {"finalizers": [HOLD]}):
            with refused(500, "failed calling webhook"):
                write(c, **change)


def test_whoever_writes_a_restriction_is_told_where_a_full_quota_keeps_it_out(cluster):
    cluster.set_mode(NETWORK_POLICY, "Propagate")
    p, plain, shared, _ = family(cluster, "plain", "shared", "roomy")
    none = {"count/networkpolicies.networking.k8s.io": "0"}
    cluster.create(RESOURCE_QUOTA, "full", plain, spec={"hard": none})
    limit(cluster, shared, none)

    def is_warned():
        cluster.create(NETWORK_POLICY, "deny", p, spec=DENY, dry_run=True)
        return any(f'may not reach "{plain}", "{shared}": a quota' in w.replace("\\", "") for w in cluster.warnings)

    eventually(is_warned)


def test_a_full_quota_keeps_no_replaced_secret_alive_and_its_status_is_no_way_to_its_labels(cluster):
    p, c = family(cluster, "c")
    cluster.create(SECRET, "sealed", p, immutable=True, data={"k": ENCODED})
    cluster.wait_for_copy(SECRET, "sealed", c)
    g = cluster.subnamespace("g", c)
    limit(cluster, c, {"secrets": 2}, g)
    eventually(lambda: used(cluster, c), equals={"secrets": "2"})
    with refused(403, "Hedgerow generates"):
        cluster.patch(RESOURCE_QUOTA, SINGLETON, g, subresource="status", labels={f"{HNC}/hrq": None})
    with cluster.hedgerow.stopped():
        cluster.delete(SECRET, "sealed", p)
        cluster.unchecked.create(SECRET, "sealed", p, immutable=True, data={"k": "bmV3"})
    for namespace in (c, g):
        eventually(lambda at=namespace: cluster.get(SECRET, "sealed", at)["data"], equals={"k": "bmV3"})


def fill_with_finalizers(tenant, kind, name, namespace):
    """Make an object as large as etcd will store it."""

    def fits(size):
        domain = ".".join(["a" * 60] * 4)
        whole = [f"{domain}/{number:056d}" for number in range(size // 300)]
        rest = [f"example.test/{number}" + "x" * max(0, min(60, size % 300 - 60 * number)) for number in range(5)]
        try:
            return tenant.patch(kind, name, namespace, metadata={"managedFields": [{}]}, finalizers=whole + rest)
        except Refused as error:
            if "too large" not in error.message:
                raise
            return False

    sizes = range(1_540_000, 1_572_864)
    assert 0 < bisect.bisect(sizes, False, key=lambda size: not fits(size)) < len(sizes)


def test_a_copy_that_is_too_large_to_write_is_still_revoked(cluster):
    p, c = family(cluster, "c")
    tenant = cluster.tenant("tenant", c, "edit")
    cluster.create(SECRET, "x", p, data={"k": ENCODED})
    cluster.wait_for_copy(SECRET, "x", c)
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "x" * 9000, "uid": "u"}
    for filling in ({"finalizers": [f"{HOLD}-{number}" for number in range(500)]}, {"ownerReferences": [owner]}):
        with refused(403, "at most 8 KiB"):
            tenant.patch(SECRET, "x", c, **filling)
    fill_with_finalizers(cluster.unchecked, SECRET, "x", c)  # As an earlier release let a tenant do.
    cluster.delete(SECRET, "x", p)
    eventually(lambda: not (cluster.find(SECRET, "x", c) or {}).get("data"))


def test_an_object_that_is_too_large_to_write_keeps_no_enforced_source_out(cluster):
    cluster.set_mode(NETWORK_POLICY, "Propagate")
    p, c = family(cluster, "c")
    tenant = cluster.tenant("tenant", c, "edit")
    tenant.create(NETWORK_POLICY, "x", c, spec=DENY)
    fill_with_finalizers(tenant, NETWORK_POLICY, "x", c)
    spec = DENY | {"policyTypes": ["Ingress", "Egress"]}
    cluster.create(NETWORK_POLICY, "x", p, annotations={f"{HNC}/enforce": "true"}, spec=spec)
    eventually(lambda: cluster.get(NETWORK_POLICY, "x", c)["spec"], equals=spec)
