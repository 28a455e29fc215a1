"""From a CertInjection, through the real DaemonSet controller and the Pod's own command to real pulls."""

import asyncio
import json
import re
import subprocess
import tomllib
from base64 import b64decode
from contextlib import suppress

import pytest

from bench.harness.programs import from_debian
from certs.node_agent.command import main
from certs.node_agent.containerd import read_config
from cli.dev.processes.children import Children
from cli.install.features.trust import TRUST_FEATURE
from cli.install.objects import objects
from cli.install.values import Rights, Values
from shared.kube.auth.connection import connect
from shared.kube.client import Client
from tests.support.api import Refused, refused
from tests.support.kinds import ANCHOR, CLUSTER_ROLE, CONFIG, CONFIG_MAP, CRD, HEDGEROW_USER, NAMESPACE, SECRET
from tests.support.kubelet import NODE, Kubelet
from tests.support.meddlers import mutating
from tests.support.policies import CLUSTER_POLICY, CONTAINER, POD, conditions
from tests.support.registry import Pullers, Registry
from tests.support.trust import (
    AGENT,
    BAD_HOSTS,
    CA_FILE,
    CERT_INJECTION,
    DAEMON_SET,
    GOOD_HOSTS,
    HARBOR_CLUSTER,
    NEW_SECTION,
    NODES,
    OLD_SECTION,
    RECORD,
    SWEEPER,
    AgentRun,
    Authority,
    ca_data,
    inject,
    injection_spec,
    union,
)
from tests.support.waiting import eventually, stays

READY = {"Ready": ("True", "Ready"), "Injector Ready": ("True", "RolledOut"), "CA Secret Ready": ("True", "Valid")}
NEITHER, BOTH = ({"skopeo": works, "containerd": works} for works in (False, True))
CONTAINERD, DOCKER, CRIO = "etc/containerd/certs.d", "etc/docker/certs.d", "etc/containers/certs.d"
ACCOUNTS = "hedgerow", "hedgerow-webhook"
ENABLED = {"goharbor.io/cert-injection": "enabled"}
URI = "registry.goharbor.io/uri"


@pytest.fixture
def children(cluster):
    """Also switches registry trust off afterwards. With the nodes gone, the last sweep has nothing to wait for."""
    with Children() as children:
        yield children
    with suppress(Refused):
        cluster.delete(CLUSTER_POLICY, "cluster")
    if not cluster.hedgerow.running:
        cluster.hedgerow.start()
    eventually(lambda: deployed(cluster), equals=[])


@pytest.fixture
def node(cluster, children):
    with Kubelet(cluster, "node", NODES, children) as node:
        yield node


@pytest.fixture
def shipped_rights(cluster):
    """Cut the account down to the chart's rights. It serves admission here too, and so gets those of both."""
    shipped = objects(Values(rbac=Rights(tokens=False)))
    roles = [item for item in shipped if item["kind"] == CLUSTER_ROLE.kind]
    rules = [rule for item in roles if item["metadata"]["name"] in ACCOUNTS for rule in item["rules"]]
    own = json.dumps({"apiVersion": "v1", "kind": "List", "items": [x for x in shipped if namespace_of(x) == NODES]})
    usual = cluster.get(CLUSTER_ROLE, ACCOUNTS[0])["rules"]
    cluster.kubectl("apply", "-f", "-", stdin=own)
    cluster.patch(CLUSTER_ROLE, ACCOUNTS[0], rules=rules)
    eventually(lambda: not cluster.as_user(HEDGEROW_USER).can("create", DAEMON_SET, "default"))
    yield
    cluster.patch(CLUSTER_ROLE, ACCOUNTS[0], rules=usual)


def namespace_of(item):
    return item["metadata"].get("namespace")


def set_trust(cluster, grants=None, **settings):
    settings |= {"grants": [{"subtree": name, "hosts": hosts} for name, hosts in grants.items()]} if grants else {}
    write = cluster.patch if cluster.find(CLUSTER_POLICY, "cluster") else cluster.create
    write(CLUSTER_POLICY, "cluster", spec={"registryTrust": settings})


def bundles(cluster):
    return cluster.names(CONFIG_MAP, NODES, labels="app.kubernetes.io/managed-by=hedgerow")


def deployed(cluster):
    return (
        cluster.names(DAEMON_SET, NODES) + bundles(cluster) + [RECORD] * bool(cluster.find(CONFIG_MAP, RECORD, NODES))
    )


def state(cluster, name, namespace):
    item = cluster.get(CERT_INJECTION, name, namespace)
    return conditions(item) if "observedGeneration" in str(item.get("status")) else {}


def wait_for(cluster, name, namespace, reason):
    eventually(lambda: state(cluster, name, namespace)["Ready"][1], equals=reason, timeout=60)
    return cluster.get(CERT_INJECTION, name, namespace)["status"]


def trusted(node, directory=DOCKER):
    return {path.parent.name: path.read_text() for path in (node.disk / directory).glob(f"*/{CA_FILE}")}


def rerun_agent(cluster, node):
    runs = node.runs
    cluster.kubectl("delete", "pods", "--all", "--wait=false", "-n", NODES)
    eventually(lambda: node.runs > runs)


async def uninstall_notes(cluster):
    async with Client(await connect(cluster.plane.kubeconfig, prefer_in_cluster=False)) as client:
        return await TRUST_FEATURE.leftovers(client)


def reasons(cluster, namespace):
    return {event["reason"] for event in cluster.events(namespace)}


def test_pulls_fail_succeed_follow_a_rotation_and_fail_again_after_deletion(cluster, children, node):
    old, new, registry = Authority(), Authority(), Registry(children)
    registry.serve(old)
    host, pull = registry.host, Pullers(children, registry, node.disk)
    p = cluster.namespace("p")
    c = cluster.subnamespace("c", p)
    set_trust(cluster, {p: [host]})
    assert pull.both() == NEITHER

    # As an editor on Windows might save it, and inherited from the parent.
    untidy = f"\ufeff# Our CA\n{old.pem}subject=ours\n".replace("\n", "\r\n")
    cluster.create(SECRET, "ca", p, data=ca_data(untidy, "ca-cert"))
    cluster.create(CERT_INJECTION, "harbor", c, spec=injection_spec(host))

    status = wait_for(cluster, "harbor", c, "Ready")
    assert pull.both() == BOTH
    assert state(cluster, "harbor", c) == READY
    assert [trusted(node, each) for each in (CONTAINERD, DOCKER, CRIO)] == [{host: old.pem}] * 3
    assert [each["fingerprint"] for each in status["certificates"]] == [old.fingerprint]
    assert status["nodes"] == {"desired": 1, "ready": 1, "failing": 0}
    assert (status["injector"]["namespace"], status["injector"]["name"]) == (NODES, AGENT)
    (pod,) = cluster.list(POD, NODES)
    assert not re.search(f"registry.test|harbor|{c}|serviceaccount/", json.dumps(pod["spec"]))
    assert cluster.names(DAEMON_SET, c) == []

    registry.serve(new)
    assert pull.both() == NEITHER
    cluster.patch(SECRET, "ca", p, data=ca_data(new.pem))
    eventually(lambda: trusted(node, CRIO), equals={host: new.pem})
    assert pull.both() == BOTH

    # containerd prefers this spelling, and with a hosts.toml reads no loose file.
    (preferred := node.disk / CONTAINERD / f"{host.replace(':', '_')}_").mkdir()
    (preferred / "hosts.toml").write_text(toml := f'[host."https://{host}"]\ncapabilities = ["pull", "resolve"]\n')
    cluster.kubectl("rollout", "restart", f"daemonset/{AGENT}", "-n", NODES)
    status = wait_for(cluster, "harbor", c, "HostsTomlShadows")
    assert (status["nodes"]["failing"], trusted(node, CONTAINERD)) == (1, {preferred.name: new.pem})
    assert not pull.containerd()
    (preferred / "hosts.toml").write_text(f'{toml}ca = "{CA_FILE}"\n')
    rerun_agent(cluster, node)
    wait_for(cluster, "harbor", c, "Ready")
    assert pull.containerd()

    (preferred / CA_FILE).unlink()
    default = preferred.rename(preferred.with_name("_default"))
    (default / "hosts.toml").write_text(toml)
    rerun_agent(cluster, node)
    wait_for(cluster, "harbor", c, "DefaultHostConfigured")
    assert pull.both() == {"skopeo": True, "containerd": False}
    set_trust(cluster, overrideDefaultHost=True)
    wait_for(cluster, "harbor", c, "Ready")
    assert pull.containerd()

    node.paused = True
    cluster.delete(CERT_INJECTION, "harbor", c)
    eventually(lambda: len(bundles(cluster)) > 1 and cluster.list(POD, NODES)[0]["metadata"]["deletionTimestamp"])
    stays(lambda: cluster.find(DAEMON_SET, AGENT, NODES))
    node.paused = False
    eventually(lambda: deployed(cluster), equals=[])
    assert pull.both() == NEITHER
    assert [path for each in (CONTAINERD, DOCKER, CRIO) for path in (node.disk / each).iterdir()] == [default]


def test_real_pulls_keep_what_a_node_had_before_the_agent_came_and_after_it_left(tmp_path):
    theirs, ours, disk = Authority(), Authority(), tmp_path / "disk"
    with Children() as children:
        registry = Registry(children)
        registry.serve(theirs)
        pull, agent = Pullers(children, registry, disk), AgentRun(disk)
        agent.put(f"{CONTAINERD}/_default/company.crt", theirs.pem)
        assert pull.containerd()
        assert agent.sync(registry.host, ca=ours).problems == ()
        assert pull.containerd()
        registry.serve(ours)
        assert pull.containerd()

        agent.put(f"{CONTAINERD}/{registry.host}/hosts.toml", f'ca = ["{CA_FILE}", "../_default/company.crt"]')
        assert main([*agent.flags, "--withdraw"]) == 0
        assert not pull.containerd()
        registry.serve(theirs)
        assert pull.containerd()


@pytest.mark.parametrize(
    ("root", "imported"),
    [
        pytest.param(f"version = 2\n{OLD_SECTION}\nconfig_path = '/a'", "", id="plain"),
        pytest.param(f"{OLD_SECTION}\nconfig_path = '/a'", "", id="no-version"),
        pytest.param("[plugins.cri.registry]\nconfig_path = '/a'", "", id="short-name"),
        pytest.param(f"version = 2\n{NEW_SECTION}\nconfig_path = '/a'", "", id="section-of-2"),
        pytest.param("version = 2", f"{OLD_SECTION}\nconfig_path = '/b'", id="imported"),
        pytest.param(f"version = 2\n{OLD_SECTION}\nconfig_path = '/a'", f"{OLD_SECTION[:-10]}.cni]", id="replaced"),
    ],
)
def test_the_agent_reads_a_configuration_as_the_real_containerd_does(tmp_path, root, imported):
    (file := tmp_path / "config.toml").write_text(f"imports = ['{tmp_path}/*.part']\n{root}")
    (tmp_path / "a.part").write_text(imported)
    dump = subprocess.check_output([from_debian("containerd", "containerd"), "--config", file, "config", "dump"])
    real = tomllib.loads(dump.decode())["plugins"]["io.containerd.grpc.v1.cri"]["registry"]["config_path"]
    assert (read_config(file, str(file)).v1.config_path or "") == real


def test_status_says_why_a_node_lacks_the_ca_and_a_deselected_node_is_cleaned(cluster, hedgerow, children):
    p, ca, level = cluster.namespace("p"), Authority(), "pod-security.kubernetes.io/enforce"

    def says(reason):
        return next(each for each in wait_for(cluster, "ca", p, reason)["conditions"] if each["type"] == "Ready")

    with Kubelet(cluster, "node", NODES, children, labels={"pool": "a"}, runtime="containerd://1.7.27") as node:
        node.read_only = [f"/{CRIO}"]
        set_trust(cluster, {p: ["a.test"]}, nodeSelector={"pool": "a"})
        cluster.patch(NAMESPACE, NODES, labels={level: "baseline"})
        try:
            inject(cluster, "ca", p, "a.test", ca.pem)
            assert "violates PodSecurity" in says("FailedCreate")["message"]
        finally:
            cluster.patch(NAMESPACE, NODES, labels={level: "privileged"})
        cluster.kubectl("rollout", "restart", f"daemonset/{AGENT}", "-n", NODES)
        assert f"/{CRIO}: read-only file system" in says("FailedMount")["message"]
        node.waiting = {"reason": "ImagePullBackOff", "message": "Back-off pulling image"}
        assert node.name in says("ImagePullBackOff")["message"]
        node.waiting = None
        set_trust(cluster, directories={"crio": ""})
        assert f"config_path to /{CONTAINERD}" in says("DirectoryNotRead")["message"]
        (node.disk / "etc/containerd/config.toml").write_text(
            f"version = 2\n{OLD_SECTION}\nconfig_path = '/{CONTAINERD}'"
        )
        rerun_agent(cluster, node)
        says("Ready")

        # The agent has run by now, but never with this directory.
        set_trust(cluster, directories={"crio": f"/{CRIO}"})
        says("FailedMount")
        set_trust(cluster, directories={"crio": ""})
        says("Ready")

        # Its Pod goes while nobody watches.
        (theirs := node.disk / DOCKER / "a.test/ca.crt").write_text("theirs")
        eventually(lambda: cluster.find(CONFIG_MAP, RECORD, NODES))
        hedgerow.stop()
        cluster.patch(NODE, node.name, labels={"pool": "b"})
        eventually(lambda: cluster.names(POD, NODES), equals=[])
        hedgerow.start()
        eventually(lambda: list(node.disk.rglob(CA_FILE)), equals=[], timeout=60)
        eventually(lambda: deployed(cluster), equals=[AGENT, *bundles(cluster)])
        assert theirs.read_text() == "theirs"

        set_trust(cluster, nodeSelector={"pool": "b"})
        says("Ready")
        hedgerow.stop()  # The manual's way, for after an uninstall.
        assert f"DaemonSet {NODES}/{AGENT} stays" in asyncio.run(uninstall_notes(cluster))[0]
        added = [{"op": "add", "path": "/spec/template/spec/initContainers/0/args/-", "value": "--withdraw"}]
        cluster.kubectl("patch", f"daemonset/{AGENT}", "-n", NODES, "--type=json", "-p", json.dumps(added))
        eventually(lambda: list(node.disk.rglob(CA_FILE)), equals=[])
        hedgerow.start()
        eventually(lambda: trusted(node) and cluster.find(CONFIG_MAP, RECORD, NODES))

        node.waiting = {"reason": "ErrImagePull"}
        set_trust(cluster, nodeSelector={"pool": "c"})
        eventually(lambda: any("ErrImagePull" in each["message"] for each in cluster.events(NODES)), timeout=60)
        cluster.delete(CLUSTER_POLICY, "cluster")
        eventually(lambda: deployed(cluster), equals=[SWEEPER, RECORD])
        cluster.patch(DAEMON_SET, SWEEPER, NODES, annotations={"policy.hedgerow.dev/skip-sweep": "true"})
        eventually(lambda: deployed(cluster), equals=[])


def test_an_agent_that_could_never_mount_its_directories_goes_with_the_last_ca(cluster, node):
    p, node.read_only = cluster.namespace("p"), [f"/{CRIO}"]
    set_trust(cluster, {p: ["a.test"]})
    inject(cluster, "ca", p, "a.test", Authority().pem)
    wait_for(cluster, "ca", p, "FailedMount")
    cluster.delete(CERT_INJECTION, "ca", p)
    eventually(lambda: deployed(cluster), equals=[], timeout=60)


def test_only_a_granted_subtree_may_vouch_and_only_for_its_hosts(cluster, children):
    p, other, reserved = cluster.namespace("p"), cluster.namespace("other"), cluster.name("reserved")
    c = cluster.subnamespace("c", p)
    tenant = cluster.tenant("tenant", p)
    assert not tenant.can("create", CERT_INJECTION, p)
    cluster.tenant("tenant", p, "hnc-registry-trust")
    blind = cluster.tenant("blind", c, "hnc-registry-trust")
    for host in BAD_HOSTS:
        with refused(422, "spec.externalDNS"):
            cluster.create(CERT_INJECTION, "bad", p, spec=injection_spec(host))
    for host in GOOD_HOSTS:
        cluster.create(CERT_INJECTION, "good", p, spec=injection_spec(host), dry_run=True)
    with refused(422, "cannot propagate"):
        cluster.patch(CONFIG, "config", spec={"resources": [{"resource": CERT_INJECTION.plural}]})
    with refused(403, "not managed"):
        cluster.create(ANCHOR, cluster.name("below"), NODES)
    stored = inject(cluster, "stored", other, "a.team.test", Authority().pem)
    stays(lambda: (cluster.get(CERT_INJECTION, "stored", other), deployed(cluster)), equals=(stored, []))
    with refused(422, "spec.registryTrust.grants[0].hosts[0]"):
        set_trust(cluster, {p: ["team.*"]})

    set_trust(cluster, {p: ["*.team.test"], reserved: ["*"]})

    assert "any registry" in cluster.warnings[-1]
    wait_for(cluster, "stored", other, "NotGranted")
    assert deployed(cluster) == []
    for api, namespace, host in ((cluster, other, "a.team.test"), (tenant, c, "team.test"), (tenant, c, "docker.io")):
        with refused(403, "NotGranted", host):
            api.create(CERT_INJECTION, "no", namespace, spec=injection_spec(host))
    with refused(403, 'may not get Secret "ca"'):
        blind.create(CERT_INJECTION, "no", c, spec=injection_spec("a.team.test"))
    with refused(403, "registry grant"):
        tenant.create(ANCHOR, reserved, p)
    eventually(lambda: "SubtreeMissing" in conditions(cluster.get(CLUSTER_POLICY, "cluster")))
    cluster.subnamespace(reserved, other)
    eventually(lambda: conditions(cluster.get(CLUSTER_POLICY, "cluster")), equals={"Ready": ("True", "InForce")})

    tenant.create(CERT_INJECTION, "ours", c, spec=injection_spec("a.b.team.test"))
    wait_for(cluster, "ours", c, "SecretMissing")
    certificate, key = Authority().issue("a.b.team.test")
    tenant.create(SECRET, "ca", c, data=ca_data(certificate + key))
    status = wait_for(cluster, "ours", c, "SecretInvalid")
    assert "private key" in str(status)
    assert key.splitlines()[1] not in str(status) + cluster.hedgerow.log
    tenant.patch(SECRET, "ca", c, data=ca_data(Authority(days=20).pem))
    wait_for(cluster, "ours", c, "NoNodes")
    assert state(cluster, "ours", c)["Expiring"] == ("True", "ExpiresSoon")
    eventually(lambda: "CertificateExpiresSoon" in reasons(cluster, c))
    with refused(403, "NotGranted"):
        tenant.patch(CERT_INJECTION, "ours", c, spec={"externalDNS": "docker.io"})
    assert cluster.hns("explain", c).stdout.splitlines()[-3:] == [
        "  Registry trust: Granted",
        f'    *.team.test: from the grant to "{p}"',
        '    CertInjection ours for "a.b.team.test": NoNodes: No Linux node matches registryTrust.nodeSelector',
    ]
    assert 'hedgerow_policy_managed_objects{policy="trust"} 1.0' in cluster.hedgerow.metrics()

    cluster.patch(CLUSTER_POLICY, "cluster", spec={"registryTrust": None})
    wait_for(cluster, "ours", c, "NotGranted")


def test_trust_outlasts_faults_and_restarts_and_goes_with_its_grant(cluster, hedgerow, node, proxy):
    first, second, third = Authority(), Authority(), Authority()
    p = cluster.namespace("p")
    c, m = cluster.namespace("c", p), cluster.namespace("m", p)
    g = cluster.namespace("g", m)
    set_trust(cluster, {p: ["*.test"]})
    inject(cluster, "first", c, "shared.test", first.pem)
    inject(cluster, "second", g, "shared.test", second.pem + first.pem)
    for name, namespace in (("first", c), ("second", g)):
        wait_for(cluster, name, namespace, "Ready")
    shared = {"shared.test": union(first, second)}
    eventually(lambda: trusted(node), equals=shared)
    cluster.delete(SECRET, "second", g)
    wait_for(cluster, "second", g, "SecretMissing")
    eventually(lambda: state(cluster, "second", g)["Injector Ready"][0], equals="True")
    eventually(lambda: len(bundles(cluster)), equals=1)

    hedgerow.kill()
    audit, runs = cluster.audit(), node.runs
    with proxy.holding("GET .*/certinjections[?]"):
        hedgerow.start(through=proxy)
        stays(lambda: trusted(node), equals=shared, seconds=1)
    eventually(lambda: 'hedgerow_policy_managed_objects{policy="trust"} 2.0' in hedgerow.metrics())
    stays(lambda: audit.writes(about=NODES) + audit.writes("certinjections", "clusterpolicies"), equals=[])
    assert node.runs == runs

    (bundle,), wanted = bundles(cluster), cluster.get(DAEMON_SET, AGENT, NODES)["spec"]
    assert cluster.get(CONFIG_MAP, bundle, NODES)["immutable"]
    with proxy.failing("PUT .*/daemonsets", 500):
        cluster.patch(DAEMON_SET, AGENT, NODES, spec={"minReadySeconds": 7})
        wait_for(cluster, "first", c, "RolloutFailed")
        eventually(lambda: conditions(cluster.get(CLUSTER_POLICY, "cluster"))["Ready"][1], equals="OutOfSync")
    eventually(lambda: cluster.get(DAEMON_SET, AGENT, NODES)["spec"], equals=wanted)
    cluster.delete(DAEMON_SET, AGENT, NODES)
    cluster.delete(CONFIG_MAP, bundle, NODES)
    eventually(lambda: (cluster.get(DAEMON_SET, AGENT, NODES)["spec"], bundles(cluster)), equals=(wanted, [bundle]))

    # A halted subtree gains and loses nothing, and holds up nobody else.
    cluster.unchecked.set_hierarchy(m, parent=cluster.name("missing"))
    wait_for(cluster, "second", g, "ActivitiesHalted")
    cluster.create(SECRET, "second", g, data=ca_data(third.pem))
    set_trust(cluster, directories={"docker": "", "containerd": "/var/lib/k3s/certs.d"})
    eventually(lambda: trusted(node, "var/lib/k3s/certs.d"), equals=shared)
    assert (trusted(node, DOCKER), trusted(node, CONTAINERD)) == ({}, {})
    eventually(lambda: "/etc/docker" not in str(cluster.get(DAEMON_SET, AGENT, NODES)["spec"]))

    cluster.set_parent(m, None)
    wait_for(cluster, "second", g, "NotGranted")
    eventually(lambda: trusted(node, CRIO), equals={"shared.test": first.pem})

    hedgerow.kill()
    cluster.delete(CLUSTER_POLICY, "cluster")
    hedgerow.start()
    eventually(lambda: deployed(cluster), equals=[])
    assert list(node.disk.rglob(CA_FILE)) == []


def test_labelled_objects_yield_injections_and_old_daemon_sets_go(cluster, shipped_rights, node):
    ca, rotated = Authority(), Authority()
    p, other = cluster.namespace("p"), cluster.namespace("other")
    c = cluster.subnamespace("c", p)
    old = inject(cluster, "old", c, "old.test", ca.pem)
    status = {"conditions": [{"type": "Injector Ready", "status": "False"}], "injector": {"resourceVersion": "7"}}
    cluster.patch(CERT_INJECTION, "old", c, subresource="status", status=status)
    owner = {key: old[key] for key in ("apiVersion", "kind")} | {"name": "old", "uid": old["metadata"]["uid"]}
    template = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [CONTAINER]}}
    spec = {"selector": {"matchLabels": {"a": "b"}}, "template": template}
    cluster.create(DAEMON_SET, "cert-injection-ds-old", c, ownerReferences=[owner], spec=spec)
    cluster.create(DAEMON_SET, "cert-injection-ds-ca-injection-ca", p, spec=spec)
    certificate, key = ca.issue("a.test")
    data = ca_data(ca.pem) | ca_data(key, "tls.key") | ca_data(certificate, "tls.crt")
    for namespace in (p, other):
        cluster.create(SECRET, "ca", namespace, labels=ENABLED, annotations={URI: "https://a.test/"}, data=data)
    cluster.create(SECRET, "bad", other, labels=ENABLED, annotations={URI: "a;b"}, data=data)

    set_trust(cluster, {p: ["*.test", "*.test:8443"]})

    wait_for(cluster, "ca-injection-ca", p, "Ready")
    wait_for(cluster, "ca-injection-ca", other, "NotGranted")
    cluster.wait_until_gone(DAEMON_SET, "cert-injection-ds-old", c)
    assert trusted(node) == {"a.test": ca.pem, "old.test": ca.pem}
    generated = cluster.get(SECRET, "ca-secret-ca-injection-ca", p)
    assert {key: b64decode(value).decode() for key, value in generated["data"].items()} == {"ca.crt": ca.pem}
    assert generated["metadata"]["annotations"] == {URI: "a.test", "propagate.hnc.x-k8s.io/none": "true"}
    metadata = cluster.get(CERT_INJECTION, "ca-injection-ca", p)["metadata"]
    assert metadata["labels"]["owner.goharbor.io/name"] == metadata["ownerReferences"][0]["name"] == "ca"
    assert (cluster.names(CERT_INJECTION, c), cluster.names(SECRET, c)) == (["old"], ["ca", "old"])
    eventually(lambda: "CannotInjectCertificate" in reasons(cluster, other))
    assert cluster.names(CERT_INJECTION, other) == ["ca-injection-ca"]

    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    names = {"kind": HARBOR_CLUSTER.kind, "plural": HARBOR_CLUSTER.plural}
    versions = [{"name": "v1beta1", "served": True, "storage": True, "schema": schema}]
    crd = "harborclusters.goharbor.io"
    cluster.create(CRD, crd, spec={"group": "goharbor.io", "scope": "Namespaced", "names": names, "versions": versions})
    try:
        spec = {"externalURL": "https://harbor.test:8443", "expose": {"core": {"tls": {"certificateRef": "old"}}}}
        eventually(lambda: cluster.create(HARBOR_CLUSTER, "harbor", c, labels=ENABLED, spec=spec))
        cluster.create(HARBOR_CLUSTER, "plain", c, labels=ENABLED, spec={"externalURL": "http://plain.test"})
        cluster.patch(SECRET, "ca", p, annotations={URI: "b.test"}, data=ca_data(rotated.pem))
        eventually(
            lambda: trusted(node), equals={"b.test": rotated.pem, "old.test": ca.pem, "harbor.test:8443": ca.pem}
        )
        assert cluster.names(CERT_INJECTION, c) == ["ca-injection-harbor", "old"]

        cluster.patch(SECRET, "ca", p, labels=dict.fromkeys(ENABLED))
        cluster.delete(HARBOR_CLUSTER, "harbor", c)
        eventually(lambda: trusted(node), equals={"old.test": ca.pem})
    finally:
        cluster.delete(CRD, crd)
    eventually(lambda: (cluster.names(CERT_INJECTION, p), cluster.names(SECRET, p)), equals=([], ["ca"]))
    assert cluster.find(DAEMON_SET, "cert-injection-ds-ca-injection-ca", p)

    # What cannot be removed keeps the DaemonSet, until an operator gives up on it.
    (node.disk / CRIO / "stuck.test" / CA_FILE).mkdir(parents=True)
    cluster.delete(ANCHOR, c, p)
    eventually(lambda: trusted(node), equals={})
    eventually(lambda: any("stuck.test" in event["message"] for event in cluster.events(NODES)))
    stays(lambda: cluster.find(DAEMON_SET, AGENT, NODES))
    cluster.patch(DAEMON_SET, AGENT, NODES, annotations={"policy.hedgerow.dev/skip-sweep": "true"})
    eventually(lambda: deployed(cluster), equals=[])


def test_a_webhook_that_changes_the_agent_is_reported_and_not_fought(cluster, children):
    p, host = cluster.namespace("p"), "registry.test"
    with mutating(cluster, {DAEMON_SET: {"metadata": {"labels": {"app.kubernetes.io/managed-by": "other"}}}}):
        set_trust(cluster, {p: [host]})
        inject(cluster, "ca", p, host, Authority().pem)
        eventually(lambda: "WriteOverridden" in reasons(cluster, NODES))
        eventually(lambda: "metadata.labels" in json.dumps(cluster.get(CERT_INJECTION, "ca", p)["status"]))
    labels = "app.kubernetes.io/managed-by=hedgerow"
    eventually(lambda: cluster.names(DAEMON_SET, NODES, labels=labels), equals=[AGENT], timeout=60)
