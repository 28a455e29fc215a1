"""The image that the Dockerfile builds, under a real kubelet, containerd and kube-proxy. `make test-node` runs this.

The tests share one node. Those in the class also share an installation, and the others start from an empty cluster.
"""

import os
import re
import subprocess
import sys
from base64 import b64encode
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import pytest

from bench.harness.programs import from_conda, from_debian
from cli.install.values import VERSION
from tests.support import ROOT
from tests.support.api import refused
from tests.support.helm import CHART, Helm
from tests.support.kinds import ANCHOR, DEPLOYMENT, EVENT, LEASE, MUTATING, SECRET, SERVICE, VALIDATING
from tests.support.load import steadily
from tests.support.mesh import SERVICE_ENTRY, SIDECAR, define, set_mesh
from tests.support.policies import CLUSTER_POLICY, POD
from tests.support.quotas import limit, used
from tests.support.real_node.images import Source, version_of_checkout
from tests.support.real_node.installation import hedgerow, wipe
from tests.support.real_node.node import CERTS_D, RealNode
from tests.support.real_node.operators import operators
from tests.support.real_node.pods import (
    PATIENCE,
    container_of,
    deploy,
    execute,
    image_of,
    name_of,
    pod_spec,
    ready_pods,
    send_signal,
    settled_pods,
)
from tests.support.real_node.private_registry import PrivateRegistry
from tests.support.real_node.programs import fetch_programs, fetch_wheels
from tests.support.real_node.streams import check_streams
from tests.support.releases import HOME, RELEASED, export
from tests.support.trust import AGENT, DAEMON_SET, NODES, Authority
from tests.support.waiting import eventually

IMAGE, EARLIER_IMAGE = f"hedgerow:{VERSION}", "hedgerow:earlier"
ON = {"enabled": True}
OWN_PARTS = {"resourceList": ON, "mesh": {"receiver": ON}, "networkPolicy": ON}
EVERYTHING = OWN_PARTS | {"certManager": ON, "serviceMonitor": ON, "prometheusRule": ON}
# One node has each port only once.
ON_HOST_NETWORK = {"hostNetwork": True, "replicas": 1}
LISTS = "/apis/resources.hnc.x-k8s.io/v1alpha2"

pytestmark = pytest.mark.timeout(1200)


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return export(RELEASED, tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="module")
def node(released):
    # Root in an ordinary container may not make namespaces either.
    if os.geteuid() or subprocess.run(["unshare", "--mount", "--net", "true"]).returncode:
        stop = pytest.fail if os.environ.get("REQUIRE_NODE") else pytest.skip
        stop("a real node needs root, outside any unprivileged container: run `sudo make test-node`")
    # Nothing can be downloaded once the node is up.
    from_debian("docker-registry", "docker-registry")
    for major in (3, 4):
        from_conda(f"kubernetes-helm={major}", "helm")
    programs = fetch_programs()
    current = Source(IMAGE, ROOT, fetch_wheels(programs, ROOT), version_of_checkout())
    earlier = Source(EARLIER_IMAGE, released, fetch_wheels(programs, released), RELEASED)
    with RealNode(programs, current, earlier) as node:
        yield node


@contextmanager
def explained(node):
    try:
        yield
    except BaseException:
        print(node.describe())
        raise


@pytest.fixture
def cluster(node):
    """The admin. What the node has to say is shown if the test fails, as it does if a Pod logs a traceback."""
    with node.admin() as cluster:
        yield cluster
    print(node.describe())
    logs = node.pod_logs()
    node.forget_pod_logs()
    assert {name: text for name, text in logs.items() if re.search("Traceback|Read-only file system", text)} == {}


@pytest.fixture
def empty_cluster(node, cluster):
    with explained(node):
        wipe(node, cluster)
    return cluster


def wait(check, **expected):
    __tracebackhide__ = True
    return eventually(check, timeout=PATIENCE, **expected)


def secret(text):
    return {"data": {"key": b64encode(text.encode()).decode()}}


def tree_with_a_copy(cluster):
    """The first calls may come before kube-proxy and the API server know of the Pods."""
    wait(lambda: cluster.set_mode(SECRET, "Propagate") or True)
    p = cluster.namespace("p")
    cluster.create(SECRET, "key", p, **secret("first"))
    c = cluster.subnamespace("c", p)
    cluster.wait_for_copy(SECRET, "key", c)
    return p, c


def admitted_requests(cluster, p, c):
    """Each needs an answer from the webhook: the first is allowed, and the second is refused."""

    def delete_the_copy():
        with refused(403, p):
            cluster.delete(SECRET, "key", c, dry_run=True)

    return lambda: cluster.create(ANCHOR, cluster.name("new"), p, dry_run=True), delete_the_copy


def follows_a_change(cluster, p, c, text):
    cluster.patch(SECRET, "key", p, **secret(text))
    wait(lambda: cluster.get(SECRET, "key", c)["data"], equals=secret(text)["data"])


def component(pod):
    return pod["metadata"]["labels"]["app.kubernetes.io/component"]


def restarts(pods):
    return {name_of(pod): container_of(pod)["restartCount"] for pod in pods}


def test_the_image_adds_at_most_140_mb_to_its_base(node):
    added, earlier = (node.images.bytes_over_base(image) / 1e6 for image in (IMAGE, EARLIER_IMAGE))
    print(f"It adds {added:.0f} MB, and the last release added {earlier:.0f} MB")
    assert added <= 140 < earlier


def test_the_node_has_no_way_out(node):
    routes = node.machine.run("ip", "route", "show", "table", "all").splitlines()
    assert {re.search(r" dev (\S+)", route)[1].rstrip("0123456789abcdef") for route in routes} <= {"lo", "pods", "veth"}
    assert not [route for route in routes if "default" in route]


def test_nothing_is_left_of_a_machine_whose_tests_were_killed(node):
    script = """
from tests.support.real_node.machine import Machine
from tests.support.real_node.programs import fetch_programs
with Machine(fetch_programs().tools, {}) as machine:
    machine.run("sh", "-c", "setsid sleep infinity >/dev/null 2>&1 &")
    print(machine.folder, *machine.cgroups.roots.values(), flush=True)
    input()
"""

    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, stdin=pipe, stdout=pipe, text=True) as tests:
        folder, *cgroups = map(Path, tests.stdout.readline().split())
        assert cgroups[0].exists()
        assert str(folder) not in Path("/proc/self/mountinfo").read_text()
        tests.kill()
    wait(lambda: [path for path in (folder, *cgroups) if path.exists()], equals=[])  # Only an empty cgroup can go.


@pytest.mark.parametrize(
    ("helm", "values"),
    [
        pytest.param(None, {}, id="installer-defaults"),
        pytest.param(None, EVERYTHING, id="installer-everything"),
        pytest.param(3, {}, id="helm3-defaults"),
        pytest.param(
            4, EVERYTHING | {"webhook": ON_HOST_NETWORK, "resourceList": ON | ON_HOST_NETWORK}, id="helm4-everything"
        ),
    ],
)
def test_an_installation_comes_up_works_and_goes(empty_cluster, tmp_path, helm, values):
    cluster, helm = empty_cluster, helm and Helm(helm, tmp_path, empty_cluster.plane.kubeconfig)
    with operators(cluster) if values else nullcontext():
        if helm:
            helm("install", "hedgerow", CHART, f"--namespace={HOME}", "--create-namespace", "--wait", values=values)
        else:
            hedgerow(cluster, "install", values=values)
        pods = settled_pods(cluster, HOME)
        optional = {"resource-list", "mesh-receiver"} if values else set()
        assert set(map(component, pods)) == {"controller", "webhook", *optional}

        p, c = tree_with_a_copy(cluster)
        for request in admitted_requests(cluster, p, c):
            request()
        if values:
            listed = wait(lambda: cluster.request("GET", f"{LISTS}/namespaces/{p}/secrets"))
            assert [each["metadata"]["namespace"] for each in listed["items"]] == [c, p]
        wait(lambda: hedgerow(cluster, "doctor"))
        assert restarts(cluster.list(POD, HOME)) == dict.fromkeys(map(name_of, pods), 0)

    if helm:
        helm("uninstall", "hedgerow", f"--namespace={HOME}")
    else:
        hedgerow(cluster, "uninstall")
    assert cluster.names(VALIDATING) + cluster.names(MUTATING) + cluster.names(DEPLOYMENT, HOME) == []
    assert cluster.inherited_from(SECRET, "key", c) == p


def test_an_upgrade_from_the_last_release_fails_no_request_and_disturbs_no_workload(node, empty_cluster, released):
    cluster = empty_cluster
    hedgerow(cluster, "install", "--set=image.tag=earlier", source=released)
    earlier = settled_pods(cluster, HOME)
    assert set(map(image_of, earlier)) == {EARLIER_IMAGE}
    p, c = tree_with_a_copy(cluster)
    limit(cluster, p, {"pods": "2"}, c)
    deploy(cluster, "app", c, 1, pod_spec())
    workload, copy = restarts(settled_pods(cluster, c)), cluster.get(SECRET, "key", c)
    registry = PrivateRegistry(node, cluster, p)
    registry.inject()
    registry.wait_for("Ready")

    with steadily(*admitted_requests(cluster, p, c)):
        hedgerow(cluster, "install")
        assert set(map(image_of, settled_pods(cluster, HOME))) == {IMAGE}

    wait(lambda: "hnc.x-k8s.io/ancestry" in cluster.annotations(c))  # Only this release writes it.
    assert cluster.get(SECRET, "key", c) == copy
    assert restarts(cluster.list(POD, c)) == workload
    follows_a_change(cluster, p, c, "upgraded")
    wait(lambda: list(map(image_of, cluster.list(POD, NODES))), equals=[IMAGE])
    registry.wait_for("Ready")
    assert registry.is_pulled()
    wait(lambda: hedgerow(cluster, "doctor"))
    for pod in earlier:  # A traceback of theirs is past fixing.
        node.forget_pod_logs(name_of(pod))


class TestInService:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def _installed(node):
        with node.admin() as cluster, explained(node):
            wipe(node, cluster)
            hedgerow(cluster, "install", values=OWN_PARTS)

    @pytest.fixture
    def pods(self, cluster):
        return settled_pods(cluster, HOME)

    @pytest.fixture
    def tree(self, cluster, pods):
        return tree_with_a_copy(cluster)

    def test_each_container_is_confined_as_shipped(self, node, cluster, pods):
        for pod in {component(pod): pod for pod in pods}.values():
            script = (
                "cat /proc/1/status; touch /tmp/x && echo Scratch: writable; head -n 1 /proc/mounts; cd /sys/fs/cgroup"
            )
            script += "; echo Limit: $(cat memory.max || cat memory/memory.limit_in_bytes)"
            said = execute(cluster, name_of(pod), HOME, "sh", "-c", script).stdout
            facts = dict(re.findall(r"^(\w+):\s+(\S+)", said, re.M))
            assert re.search(r"^overlay / overlay ro,", said, re.M)
            assert facts["Scratch"] == "writable"
            assert (facts["Uid"], int(facts["CapBnd"], 16), facts["NoNewPrivs"]) == ("65532", 0, "1")
            assert facts["Seccomp"] == "2"
            assert int(facts["Limit"]) == 512 * 2**20
            # On a small cluster it stays within its request, so that it is not among the first to be evicted.
            print(component(pod), "has peaked at", facts["VmHWM"], "KiB")
            assert int(facts["VmHWM"]) <= 150 * 1024, component(pod)

    def test_hncs_own_command_line_runs_the_image(self, cluster, pods):
        assert execute(cluster, name_of(pods[0]), HOME, "/manager", "-help").stdout.startswith("usage: hedgerow run")

    def test_the_image_has_the_libraries_that_its_commands_need_and_not_the_kubernetes_client(self, cluster, pods):
        inside = cluster, name_of(pods[0]), HOME
        modules = "grpc, cli.serve.process, cli.dev.compose, webhook.app, shared.kube.auth.oidc, shared.kube.transport"
        execute(*inside, "python", "-c", f"import {modules}")
        search = "import importlib.util; print(importlib.util.find_spec('kubernetes'))"
        assert execute(*inside, "python", "-c", search).stdout == "None\n"
        assert "kind: CustomResourceDefinition" in execute(*inside, "hedgerow", "manifests").stdout
        # Only a number satisfies runAsNonRoot.
        assert re.search(r"^USER [1-9][0-9]*:", (ROOT / "Dockerfile").read_text(), re.M)

    def test_the_proxy_carries_logs_exec_attach_and_port_forwarding(self, cluster, pods):
        check_streams(cluster)

    def test_a_deployment_grows_only_as_far_as_the_quota_above_it(self, cluster, tree):
        p, c = tree
        limit(cluster, p, {"requests.cpu": "30m"}, c)
        spec = pod_spec(resources={"requests": {"cpu": "10m"}})
        deploy(cluster, "first", p, 2, spec)
        settled_pods(cluster, p)

        deploy(cluster, "second", c, 3, spec)
        wait(lambda: any("budget" in each["message"] for each in cluster.list(EVENT, c, fields="reason=FailedCreate")))
        wait(lambda: len(ready_pods(cluster, c)), equals=1)
        wait(lambda: used(cluster, p), equals={"requests.cpu": "30m"})
        assert len(cluster.list(POD, c)) == 1

        cluster.delete(DEPLOYMENT, "first", p)
        assert len(settled_pods(cluster, c)) == 3

    def test_a_pod_sees_an_inherited_secret_rotate(self, cluster, tree):
        p, c = tree
        volume, mount = {"name": "key", "secret": {"secretName": "key"}}, {"name": "key", "mountPath": "/secret"}
        deploy(cluster, "app", c, 1, pod_spec(volumes=[volume], volumeMounts=[mount]))
        [pod] = settled_pods(cluster, c)

        def mounted():
            return execute(cluster, name_of(pod), c, "cat", "/secret/key").stdout

        assert mounted() == "first"
        cluster.patch(SECRET, "key", p, **secret("second"))
        wait(mounted, equals="second")
        assert restarts(cluster.list(POD, c)) == {name_of(pod): 0}

    def test_the_mesh_receiver_speaks_grpc_through_its_service(self, cluster, pods):
        for kind in (SIDECAR, SERVICE_ENTRY):
            define(cluster, kind, "v1beta1")
        address = cluster.get(SERVICE, "hedgerow-mesh-receiver", HOME)["spec"]["clusterIP"]
        # In a new process, since gRPC's threads in this one may be older than the node, and so not on its network.
        script = f"from bench.harness.access_logs import stream; print(stream('{address}:8082', []))"

        def status():
            return subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).strip()

        assert status() == "UNAVAILABLE"
        set_mesh(cluster, cluster.namespace("meshed"), "Observe")
        wait(status, equals="PERMISSION_DENIED")  # It hears only the Pods of an observed namespace.

    @pytest.fixture
    def registry(self, node, cluster, tree):
        yield PrivateRegistry(node, cluster, tree[0])
        cluster.delete(CLUSTER_POLICY, "cluster")
        # A Pod outlasts its DaemonSet, and the next test must not meet it.
        wait(lambda: cluster.names(DAEMON_SET, NODES) + cluster.names(POD, NODES), equals=[])

    def test_containerd_pulls_from_a_private_registry_only_while_a_cert_injection_is_ready(self, registry):
        assert not registry.is_pulled()
        registry.inject()
        registry.wait_for("Ready")
        assert registry.is_pulled()
        registry.withdraw()
        assert not registry.is_pulled()

    def test_a_node_that_is_deselected_loses_the_ca(self, node, cluster, registry):
        registry.inject()
        registry.wait_for("Ready")
        folder = node.machine.path(f"{CERTS_D}/{registry.host}")
        assert folder.exists()
        registry.configure(nodeSelector={"pool": "other"})
        wait(lambda: not folder.exists())
        wait(lambda: cluster.names(DAEMON_SET, NODES), equals=[AGENT])
        assert not registry.is_pulled()

    def test_a_cert_injection_is_not_ready_until_containerd_reads_the_directory(self, node, cluster, registry):
        with node.containerd_reading(""):
            registry.inject()
            assert "config_path" in registry.wait_for("DirectoryNotRead")
            assert not registry.is_pulled()
        cluster.kubectl("rollout", "restart", f"daemonset/{AGENT}", f"--namespace={NODES}")
        registry.wait_for("Ready")
        assert registry.is_pulled()

    def test_the_agent_does_not_hide_a_ca_that_the_node_already_has(self, node, registry):
        with node.containerd_reading(f"{CERTS_D}:/etc/docker/certs.d"):
            node.machine.write(f"/etc/docker/certs.d/{registry.host}/ca.crt", registry.authority.pem)
            assert registry.is_pulled()
            registry.inject(Authority())
            registry.wait_for("Ready")
            assert registry.is_pulled()

    def test_a_cert_injection_says_why_the_agent_cannot_start(self, registry):
        registry.configure(directories={"crio": "/usr/share/certs.d"})  # The node's /usr is read-only.
        registry.inject()
        assert "read-only" in registry.wait_for("FailedMount")
        registry.configure(directories=None)
        registry.wait_for("Ready")

    def test_a_rolling_restart_under_load_fails_no_request(self, cluster, pods, tree):
        p, c = tree

        def list_the_tree():
            assert len(cluster.request("GET", f"{LISTS}/namespaces/{p}/secrets")["items"]) == 2

        wait(lambda: list_the_tree() or True)
        with steadily(*admitted_requests(cluster, p, c), list_the_tree) as load:
            cluster.kubectl("rollout", "restart", "deployment", f"--namespace={HOME}")
            replaced = settled_pods(cluster, HOME)
        print(len(load.done), "requests")
        assert set(map(name_of, replaced)).isdisjoint(map(name_of, pods))
        assert set(restarts(replaced).values()) == {0}
        follows_a_change(cluster, p, c, "restarted")

    def test_work_goes_on_when_the_leader_is_killed(self, node, cluster, pods, tree):
        p, c = tree

        def leader():
            return cluster.get(LEASE, "controller-leader-election-helper", HOME)["spec"]["holderIdentity"]

        killed = wait(leader)
        [pod] = (pod for pod in pods if killed.startswith(f"{name_of(pod)}_"))
        with steadily(*admitted_requests(cluster, p, c)):
            send_signal(node, pod, "KILL")  # So that it cannot hand over its Lease.
            cluster.delete(POD, name_of(pod), HOME)
            follows_a_change(cluster, p, c, "taken over")
        assert not leader().startswith(name_of(pod))
        assert cluster.subnamespace("later", p)

    def test_the_probes_take_a_hung_webhook_out_of_service_and_restart_it(self, node, cluster, pods, tree):
        pod = next(pod for pod in pods if component(pod) == "webhook")
        send_signal(node, pod, "STOP")
        wait(lambda: name_of(pod) not in ready_pods(cluster, HOME))
        for request in admitted_requests(cluster, *tree):
            wait(lambda request=request: request() or True)

        def killed_for_liveness():
            events = cluster.list(EVENT, HOME, fields=f"reason=Killing,involvedObject.name={name_of(pod)}")
            return any("failed liveness probe" in each["message"] for each in events)

        wait(killed_for_liveness)
        with suppress(KeyError, AssertionError):  # The kubelet does this itself, half a minute after its SIGTERM.
            send_signal(node, pod, "KILL")
        wait(lambda: restarts(settled_pods(cluster, HOME)), equals=restarts(pods) | {name_of(pod): 1})
