import json

from tests.support import third_party
from tests.support.api import refused
from tests.support.kinds import CLUSTER_ROLE, CONFIG_MAP, NAMESPACE, ROLE_BINDING, SECRET, binding
from tests.support.policies import NAMESPACE_POLICY, POLICY, conditions
from tests.support.purge import Etcd
from tests.support.shares import DELIVERED, SHARE, TRUSTED, accept, await_status, content, encoded, share_spec
from tests.support.waiting import eventually, stays

TLS = {"type": "kubernetes.io/tls", "data": encoded({"ca.crt": "ca-1", "tls.crt": "crt", "tls.key": "very-private"})}


def test_a_certificate_reaches_those_who_accept_it_and_follows_its_source(cluster):
    certs, team, gateway = map(cluster.namespace, ("certs", "team", "gateway"))
    prod = cluster.subnamespace("prod", team)
    author, tenant = cluster.tenant("author", certs), cluster.tenant("tenant", team)
    cluster.create(SECRET, "company-ca", gateway, data=encoded({"own": "data"}))
    author.create(
        SHARE,
        "ca",
        certs,
        spec=share_spec("wildcard", keys=["ca.crt"], name="company-ca", subtrees=[team], namespaces=[gateway]),
    )
    await_status(cluster, "ca", certs, "SourceMissing", refused=3)
    cluster.create(SECRET, "wildcard", certs, finalizers=["operator.test/keep"], **TLS)
    await_status(cluster, "ca", certs, "NotAccepted", refused=3)

    accept(tenant, team, certs)
    accept(cluster, gateway, certs)
    await_status(cluster, "ca", certs, "Clash", delivered=2, clashing=1)
    assert cluster.get(SECRET, "company-ca", prod)["type"] == "Opaque"
    assert [content(cluster, "company-ca", each) for each in (prod, gateway)] == [{"ca.crt": "ca-1"}, {"own": "data"}]
    assert prod not in json.dumps(author.get(SHARE, "ca", certs))
    eventually(lambda: [each["reason"] for each in cluster.events(gateway)], equals=["ShareClash"])
    cluster.delete(SECRET, "company-ca", gateway)
    await_status(cluster, "ca", certs, "Delivered", delivered=3)
    assert content(cluster, "company-ca", tenant.subnamespace("new", team)) == {"ca.crt": "ca-1"}

    with refused(403, "kept by Share"):
        tenant.patch(SECRET, "company-ca", prod, data=encoded({"ca.crt": "forged"}))
    with refused(403, "kept by Share"):
        tenant.delete(SECRET, "company-ca", prod)
    with refused(422, "shared from elsewhere"):
        tenant.create(SHARE, "onward", team, spec=share_spec("company-ca", namespaces=[gateway]))
    assert f'Secret "company-ca", from Share "{certs}/ca"' in cluster.hns("explain", prod).stdout
    assert f'kept by the Share "{certs}/ca"' in cluster.hns("explain", "secret/company-ca", "-n", prod).stdout
    outside = cluster.namespace("outside")
    moved = json.loads(cluster.hns("set", outside, "--parent", team, "--dry-run", "-o", "json").stdout)
    assert [(each["gained"], each["namespace"], each["name"]) for each in moved["shared"]] == [
        (True, outside, "company-ca")
    ]

    uid = cluster.get(SECRET, "company-ca", prod)["metadata"]["uid"]
    cluster.patch(SECRET, "wildcard", certs, data=encoded({"ca.crt": "ca-2"}))
    eventually(lambda: content(cluster, "company-ca", prod), equals={"ca.crt": "ca-2"})
    assert cluster.get(SECRET, "company-ca", prod)["metadata"]["uid"] == uid
    author.patch(SHARE, "ca", certs, spec={"keys": None})
    eventually(lambda: cluster.get(SECRET, "company-ca", gateway)["type"], equals=TLS["type"])
    await_status(cluster, "ca", certs, "Delivered", delivered=4)

    tenant.patch(SECRET, "company-ca", prod, finalizers=["tenant.test/keep"])
    accept(tenant, team)
    eventually(lambda: content(cluster, "company-ca", prod), equals={"tls.crt": "", "tls.key": ""})
    cluster.wait_until_gone(SECRET, "company-ca", team)
    cluster.delete(SECRET, "wildcard", certs)  # Its finalizer keeps it, and delays nothing.
    cluster.wait_until_gone(SECRET, "company-ca", gateway)
    said = json.dumps([cluster.hedgerow.log, cluster.list(SHARE, certs), *map(cluster.events, (certs, prod, gateway))])
    assert "very-private" not in said
    assert TLS["data"]["tls.key"] not in said


def test_an_author_must_be_able_to_read_the_source_and_bad_input_is_named(cluster):
    certs, other = cluster.namespace("certs"), cluster.namespace("other")
    child = cluster.subnamespace("child", certs)
    writer = cluster.as_user(user := cluster.name("writer"))
    rules = [
        {"apiGroups": [POLICY], "resources": ["shares"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["public"], "verbs": ["get"]},
    ]
    cluster.create(CLUSTER_ROLE, user, rules=rules)
    cluster.create(ROLE_BINDING, "writer", certs, **binding(user, user))
    eventually(lambda: writer.can("create", SHARE, certs))
    writer.create(SHARE, "public", certs, spec=share_spec("public", namespaces=[other]))
    cluster.create(SHARE, "private", certs, spec=share_spec("private", namespaces=[other]))
    with refused(403, "may not get"):
        writer.create(SHARE, "early", certs, spec=share_spec("not-there-yet", namespaces=[other]))
    with refused(403, "may not get"):
        writer.patch(SHARE, "public", certs, spec={"source": {"name": "private"}})
    with refused(403, "may not get"):
        writer.patch(SHARE, "private", certs, spec={"to": {"namespaces": [child]}})
    pins = cluster.get(SHARE, "private", certs)["metadata"]["annotations"]
    assert writer.patch(SHARE, "private", certs, annotations={TRUSTED: f"{other}=0"})["metadata"]["annotations"] == pins

    cluster.create(SECRET, "key", certs, data=encoded({"a": "1"}))
    cluster.wait_for_copy(SECRET, "key", child)
    for home, spec, words in [
        (certs, share_spec("key", "Pod", namespaces=[other]), '"Pod" cannot be shared'),
        (certs, share_spec("key", keys=["b"], namespaces=[other]), 'has no key "b"'),
        (certs, share_spec("key"), "at least one of"),
        (
            certs,
            share_spec("key", selector={"matchLabels": {"a": "b"}}),
            "spec.to.selector in body must be of type string",
        ),
        (certs, share_spec("key", selector="managed.test/env=prod"), "tenants can set"),
        (certs, share_spec("ca", "ConfigMap", name="kube-root-ca.crt", namespaces=[other]), "spec.as"),
        (child, share_spec("key", namespaces=[other]), "is inherited from"),
    ]:
        with refused(422, words):
            cluster.create(SHARE, "bad", home, spec=spec)
    accept(cluster, other, certs)
    cluster.create(SECRET, "private", certs, type="helm.sh/release.v1", data=encoded({"release": "x"}))
    await_status(cluster, "private", certs, "NeverShared")
    assert not cluster.find(SECRET, "private", other)


def replace_namespace(cluster, name, parent):
    """Delete a namespace without Kubernetes' wait, and have its name taken as a subnamespace."""
    cluster.delete(NAMESPACE, name)
    with Etcd(cluster.plane) as etcd:
        etcd.purge({name})
    cluster.wait_until_gone(NAMESPACE, name)
    cluster.subnamespace(name, parent)


def test_a_name_that_was_taken_afterwards_is_trusted_by_neither_side(cluster):
    certs, gateway, hostile, team = map(cluster.namespace, ("certs", "gateway", "hostile", "team"))
    late = cluster.name("late")
    cluster.create(SECRET, "key", certs, data=encoded({"a": "1"}))
    accept(cluster, hostile, certs)
    accept(cluster, team, gateway)
    spec = share_spec("key", namespaces=[gateway, late])
    cluster.create(SHARE, "key", certs, spec=spec)
    assert late in cluster.warnings[-1]
    cluster.subnamespace(late, hostile)
    replace_namespace(cluster, gateway, hostile)
    stored = cluster.get(SHARE, "key", certs)
    manifest = {"apiVersion": SHARE.api_version, "kind": "Share", "metadata": {"name": "key"}, "spec": spec}
    eventually(
        lambda: (
            not cluster.kubectl("replace", "-n", certs, "-f", "-", stdin=json.dumps(manifest), check=False).returncode
        )
    )
    assert cluster.get(SHARE, "key", certs)["metadata"]["annotations"] == stored["metadata"]["annotations"]
    await_status(cluster, "key", certs, "NamespaceNotTrusted", refused=2)
    assert not any(cluster.find(SECRET, "key", each) for each in (gateway, late))

    cluster.create(CONFIG_MAP, "forged", gateway, data={"a": "1"})
    cluster.create(SHARE, "forged", gateway, spec=share_spec("forged", "ConfigMap", namespaces=[team]))
    await_status(cluster, "forged", gateway, "NotAccepted", refused=1)
    eventually(lambda: "NamespaceNotTrusted" in conditions(cluster.get(NAMESPACE_POLICY, "policy", team)))

    cluster.patch(SHARE, "key", certs, annotations={TRUSTED: "renew"})
    cluster.patch(NAMESPACE_POLICY, "policy", team, annotations={TRUSTED: "renew"})
    await_status(cluster, "key", certs, "Delivered", delivered=2)
    await_status(cluster, "forged", gateway, "Delivered", delivered=1)


def test_an_ancestors_copy_comes_first_whatever_finalizer_is_in_its_way(cluster):
    certs, root = cluster.namespace("certs"), cluster.namespace("root")
    leaf = cluster.subnamespace("leaf", root)
    accept(cluster, leaf, certs)
    cluster.create(SECRET, "key", certs, data=encoded({"from": "share"}))
    cluster.create(SHARE, "key", certs, spec=share_spec("key", namespaces=[leaf]))
    eventually(lambda: cluster.patch(SECRET, "key", leaf, finalizers=["tenant.test/keep"]))
    cluster.create(SECRET, "key", root, data=encoded({"from": "root"}))
    eventually(lambda: content(cluster, "key", leaf), equals={"from": "root"})
    await_status(cluster, "key", certs, "Clash", clashing=1)
    cluster.delete(SECRET, "key", root)
    eventually(lambda: content(cluster, "key", leaf), equals={"from": "share"})


def test_a_restart_writes_nothing_and_what_ended_during_an_outage_goes(cluster, hedgerow):
    certs, team, leaving = map(cluster.namespace, ("certs", "team", "leaving"))
    names = [f"key-{number}" for number in range(36)]  # More names than get a watch each.
    accept(cluster, team, certs)
    accept(cluster, leaving, certs)
    cluster.create(SECRET, names[-1], team)
    for name in names:
        cluster.create(SECRET, name, certs, data=encoded({"a": name}))
        cluster.create(SHARE, name, certs, spec=share_spec(name, namespaces=[team, leaving]))
    cluster.create(CONFIG_MAP, "last", certs, data={"a": "1"})
    cluster.create(SHARE, "last", certs, spec=share_spec("last", "ConfigMap", namespaces=[team]))
    for name in names[:-1]:
        await_status(cluster, name, certs, "Delivered", delivered=2)
    await_status(cluster, names[-1], certs, "Clash", delivered=1, clashing=1)
    await_status(cluster, "last", certs, "Delivered", delivered=1)

    audit = cluster.audit()
    hedgerow.restart()
    cluster.patch(SECRET, names[0], certs, data=encoded({"a": "rotated"}))
    for name in (team, leaving):
        eventually(lambda name=name: content(cluster, names[0], name), equals={"a": "rotated"})
    stays(lambda: {each.name for each in audit.writes(about=cluster.prefix)}, equals={names[0]}, seconds=3)

    hedgerow.kill()
    cluster.delete(SECRET, names[1], certs)
    cluster.delete(SHARE, names[2], certs)
    cluster.delete(SHARE, "last", certs)
    cluster.delete(NAMESPACE_POLICY, "policy", leaving)
    hedgerow.restart()
    eventually(lambda: cluster.names(SECRET, leaving), equals=[])
    eventually(lambda: cluster.names(SECRET, team), equals=sorted({*names} - {*names[1:3]}))
    cluster.wait_until_gone(CONFIG_MAP, "last", team)
    cluster.delete(SECRET, names[-1], team)
    eventually(lambda: content(cluster, names[-1], team), equals={"a": names[-1]})


def test_a_fan_out_ends_with_its_source_and_new_content_never_follows_an_old_share(cluster, hedgerow, proxy):
    certs, team, dropped, blocked = map(cluster.namespace, ("certs", "team", "dropped", "blocked"))
    for name in (team, dropped, blocked):
        accept(cluster, name, certs)
    hedgerow.restart(through=proxy)
    cluster.create(SECRET, "key", certs, data=encoded({"a": "very-private"}))
    with third_party.webhook(cluster, SECRET, blocked, lambda request: third_party.denial(str(request["object"]))):
        cluster.create(SHARE, "key", certs, spec=share_spec("key", namespaces=[team, dropped, blocked]))
        await_status(cluster, "key", certs, "WriteFailed", delivered=2)
        eventually(lambda: "withheld" in cluster.events(blocked)[0]["message"])
        assert encoded({"a": "very-private"})["a"] not in hedgerow.log + str(cluster.events(blocked))
        # It watches no Secret but by the name that is shared, or by the label of what it has delivered.
        watches = [line for line in proxy.requests if line.startswith("WATCH /api/v1/secrets") and DELIVERED in line]
        assert {("metadata.name=key" in line, f"!{DELIVERED}" in line) for line in watches} == {
            (True,) * 2,
            (False,) * 2,
        }

        with proxy.holding("WATCH .*/shares"):
            cluster.patch(SHARE, "key", certs, spec={"to": {"namespaces": [team, blocked]}})
            reads = proxy.count(f"GET .*/{certs}/secrets/key")
            cluster.patch(SECRET, "key", certs, data=encoded({"a": "rotated"}))
            eventually(lambda: proxy.count(f"GET .*/{certs}/secrets/key") > reads + 1)
            assert content(cluster, "key", dropped) == {"a": "very-private"}
        cluster.wait_until_gone(SECRET, "key", dropped)
        cluster.delete(SECRET, "key", certs)
        await_status(cluster, "key", certs, "SourceMissing")
    cluster.wait_until_gone(SECRET, "key", team)
    stays(lambda: cluster.find(SECRET, "key", blocked), equals=None)
