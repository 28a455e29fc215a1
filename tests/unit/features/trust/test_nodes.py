"""Whether a node's runtime reads the CA, why a Pod does not run, and which nodes have to be cleaned."""

from itertools import pairwise

import pytest

from shared.api.features.trust.bundle import Bundle, Certificate, HostProblem, Placement, Report, Share
from shared.api.features.trust.models import RegistryTrust
from shared.api.policies import parse
from shared.forest.conditions import Problem
from shared.forest.features.trust.node_agent import NodeAgent, bundle_name, daemon_set, sweeper
from shared.forest.features.trust.nodes import Complaint, Node, why_not_read
from shared.forest.features.trust.rollout import AgentPod, Rollout, Surroundings
from shared.forest.features.trust.sweeps import departure, holders_now, read_holders, write_holders
from tests.support.trust import DIRECTORIES, NEW_SECTION, OLD_SECTION, AgentRun, Authority

CA = Authority()
USUAL = Placement(DIRECTORIES, (), {}, False)
BUNDLE, EMPTY = Bundle(USUAL, {"uid": Share("a.test", (Certificate("a", "", ""),))}), Bundle(USUAL)
OURS, BOTH = "'/etc/containerd/certs.d'", "'/etc/containerd/certs.d:/etc/docker/certs.d'"
V2, V3 = f"version = 2\n{OLD_SECTION}\nconfig_path = ", f"version = 3\n{NEW_SECTION}\nconfig_path = "
LOCAL = "\n[plugins.'io.containerd.grpc.v1.cri'.containerd]\ndiscard_unpacked_layers = true"
IMPORTS = "imports = ['conf.d/*.toml']\n"
K3S = "/var/lib/rancher/k3s/agent/etc/containerd"


def node(runtime="", ready=True):
    return Node("", "", {"kubernetes.io/os": "linux"}, runtime, ready)


def verdict(tmp_path, runtime, files, placement=USUAL):
    agent = AgentRun(tmp_path / "disk", placement)
    for path, text in files.items():
        agent.put(path, text)
    report = agent.sync("a.test", ca=CA)
    assert "hunter2" not in report.write()
    return why_not_read(node(runtime), placement, report.containerd)


@pytest.mark.parametrize(
    ("release", "config", "expected"),
    [
        pytest.param("1.7.27", V2 + OURS, "", id="set"),
        pytest.param("1.6.20~ds1", f"\ufeff{V2}{OURS[:-1]}/' \n".replace("\n", "\r\n"), "", id="untidy"),
        pytest.param("1.7.27", V2 + "'/other:/etc/docker/certs.d'", "", id="dockers-directory"),
        pytest.param("1.7.27", V2 + "''", "no config_path", id="empty"),
        pytest.param("1.7.27", V2 + "'/a/b'", '"/a/b"; set registryTrust.directories.containerd', id="elsewhere"),
        pytest.param("1.7.27", V2 + "''\nmirrors.a = {}", "move registry.mirrors", id="old-mirrors"),
        pytest.param("1.7.27", None, "No such file", id="no-file"),
        pytest.param("1.7.27", V2 + "hunter2", "not a valid configuration", id="damaged"),
        pytest.param("1.7.27", "imports = 1\nplugins = 2", "not a valid configuration", id="wrong-types"),
        pytest.param("1.7.27", "imports = ['/run/*.toml']", "outside its folder", id="import-out-of-sight"),
        pytest.param("1.7.27", f"imports = ['config.toml']\n{V2}{OURS}", "", id="imports-itself"),
        pytest.param("1.7.27", f"{V2}{OURS}\nconfigs.a.auth.password = 'hunter2'", "", id="password"),
        pytest.param("2.0.5", V2 + BOTH, "", id="migrated"),
        pytest.param("2.0.5", (V2 + OURS).replace("= 2", "= 3"), "no config_path", id="old-section-in-version-3"),
        pytest.param("2.1.4", "version = 2" + LOCAL, "no config_path", id="no-default-yet"),
        pytest.param("2.1.4", V3 + OURS, "", id="transfer-service"),
        pytest.param("2.1.4", V3 + BOTH, "is a list", id="transfer-service-and-a-list"),
        pytest.param("2.1.4", V2 + BOTH + LOCAL, "", id="local-pulls-and-a-list"),
        pytest.param("2.2.1", "version = 3", "is a list", id="default-list"),
        pytest.param("2.2.1", "version = 2" + LOCAL, "", id="default-list-and-local-pulls"),
        pytest.param("2.2.3", V2 + "''\nmirrors.a = {}", "no config_path", id="mirrors-rule-out-the-default"),
        pytest.param("1.7.23-k3s2", V2 + OURS, f"{K3S}/certs.d", id="k3s-beside-another-containerd"),
    ],
)
def test_whether_containerd_reads_the_usual_directories(tmp_path, release, config, expected):
    why = verdict(tmp_path, f"containerd://{release}", {"/etc/containerd/config.toml": config} if config else {})
    assert expected in why if expected else not why


@pytest.mark.parametrize(("release", "read"), [("1.7.27", False), ("2.0.5", True)])
def test_only_containerd_2_merges_an_import_into_a_section(tmp_path, release, read):
    files = {"/etc/containerd/config.toml": IMPORTS + V2 + OURS, "/etc/containerd/conf.d/gpu.toml": LOCAL}
    assert (not verdict(tmp_path, f"containerd://{release}", files)) is read


@pytest.mark.parametrize(
    ("target", "read"), [("/etc/containerd/real", True), ("/nix/a", False), ("config.toml", False)]
)
def test_a_link_is_followed_within_the_folder(tmp_path, target, read):
    (folder := tmp_path / "disk/etc/containerd").mkdir(parents=True)
    (folder / "config.toml").symlink_to(target)
    assert (not verdict(tmp_path, "containerd://1.7.27", {"/etc/containerd/real": V2 + OURS})) is read


@pytest.mark.parametrize(
    ("directory", "file", "stated"),
    [
        (f"{K3S}/certs.d", f"{K3S}/config.toml", None),
        ("/etc/cri/conf.d/hosts", "/etc/cri/conf.d/cri.toml", None),
        ("/var/snap/microk8s/current/args/certs.d", "/var/snap/microk8s/current/args/containerd.toml", None),
        ("/etc/certs.d", "/etc/containerd/config.toml", None),
        ("/etc/k0s/certs.d", "/etc/k0s/containerd.toml", "/etc/k0s/containerd.toml"),
    ],
)
def test_each_distributions_configuration_is_found(tmp_path, directory, file, stated):
    placement = Placement({"containerd": directory}, (), {}, False, stated)
    config = f"{V2}'{directory.replace('current', '8148')}'"
    assert not verdict(tmp_path, "containerd://1.7.27" + "-k3s1" * (K3S in file), {file: config}, placement)


@pytest.mark.parametrize(
    ("runtime", "directories", "config", "read"),
    [
        ("cri-o://1.31.0", DIRECTORIES, None, True),
        ("cri-o://1.31.0", {"docker": DIRECTORIES["docker"]}, None, True),
        ("cri-o://1.31.0", {"crio": "/a/b"}, None, False),
        ("docker://27.0.1", {"crio": DIRECTORIES["crio"]}, None, False),
        ("containerd://1.7.27", {"docker": DIRECTORIES["docker"]}, None, False),
        ("containerd://1.7.27", DIRECTORIES, "", True),
    ],
)
def test_a_runtime_needs_one_of_its_own_directories(tmp_path, runtime, directories, config, read):
    assert (not verdict(tmp_path, runtime, {}, Placement(directories, (), {}, False, config))) is read


@pytest.mark.parametrize("path", ["config.toml", "/etc/config.toml", "/etc/a/", "/run/containerd/a", "/a/b/../c"])
def test_no_broad_folder_can_be_mounted_for_a_configuration(path):
    assert [fault.field for fault in parse(RegistryTrust, {"containerdConfig": path}, "")[1]] == [".containerdConfig"]


def test_a_bundle_of_the_last_release_keeps_its_name():
    placement = '{"directories":{"crio":"/a/b"},"node_selector":{},"override_default_host":false,"retired":[]}'
    text = f'{{"certificates":{{}},"format":1,"placement":{placement},"shares":{{}}}}'
    assert Bundle.read(text).text == text


def pod(status=None, bundle=BUNDLE, created="5"):
    owner = daemon_set(bundle, NodeAgent()) if bundle else sweeper(["n"], DIRECTORIES.values(), NodeAgent())
    spec = owner["spec"]["template"]["spec"] | {
        "affinity": sweeper(["n"], (), NodeAgent())["spec"]["template"]["spec"]["affinity"]
    }
    metadata = {"uid": "pod", "resourceVersion": "1", "creationTimestamp": created}
    return AgentPod.read({"metadata": metadata, "spec": spec, "status": status})


def init(last=None, **state):
    return {"initContainerStatuses": [{"name": "sync", "state": state, "lastState": last or {}}]}


def done(bundle, *problems):
    message = Report(bundle.digest if bundle else "", problems).write()
    ready = {"conditions": [{"type": "Ready", "status": "True"}]}
    return pod(ready | init(terminated={"exitCode": 0, "message": message}), bundle)


def rollout(pods, nodes=None, about="", time="6", desired=1):
    stored = daemon_set(BUNDLE, NodeAgent()) | {"status": {"desiredNumberScheduled": desired}}
    stored["metadata"] |= {"uid": "set", "generation": 1}
    complaints = {about: Complaint("", "", about, time, Problem("", "Event", "its message"))}
    return Rollout(stored, BUNDLE, pods, around=Surroundings(nodes or {"n": node()}, complaints))


CRASH = {"terminated": {"exitCode": 1, "reason": "Error", "message": "Traceback\n  ...\nOSError: \x1b[2J\n"}}
UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "Too many pods"}
STARTING = pod(init(waiting={"reason": "PodInitializing"}))


@pytest.mark.parametrize(
    ("state", "reason", "words"),
    [
        (rollout([pod(init(waiting={"reason": "ErrImagePull", "message": "x509"}))]), "ErrImagePull", "x509"),
        (rollout([pod(init(CRASH, waiting={"reason": "CrashLoopBackOff"}))]), "CrashLoopBackOff", r"OSError: \x1b"),
        (rollout([pod(init(terminated={"exitCode": 137, "reason": "OOMKilled"}))]), "OOMKilled", "exit code 137"),
        (rollout([pod({"conditions": [UNSCHEDULABLE]})]), "Unschedulable", 'node "n"'),
        (rollout([pod({"phase": "Failed", "reason": "Evicted", "message": "low on disk"})]), "Evicted", "on disk"),
        (rollout([STARTING], about="pod"), "Event", "its message"),
        (rollout([], about="set"), "Event", "cannot be created"),
        (rollout([STARTING], about="set", desired=2), "Event", "cannot be created"),
        (rollout([STARTING], {"n": node(ready=False)}), "NodeNotReady", 'node "n"'),
    ],
)
def test_a_pod_that_cannot_run_gives_its_reason(state, reason, words):
    assert state.hindrance.reason == reason
    assert words in state.hindrance.message


@pytest.mark.parametrize(
    "state",
    [
        pytest.param(rollout([STARTING]), id="starting"),
        pytest.param(rollout([pod(init(running={}))], about="pod"), id="mounted-since"),
        pytest.param(rollout([STARTING], about="set"), id="created-since"),
        pytest.param(rollout([STARTING], about="set", time="4", desired=2), id="admitted-since"),
        pytest.param(rollout([pod(init(**CRASH), EMPTY)]), id="about-to-be-replaced"),
    ],
)
def test_trouble_that_is_over_is_not_reported(state):
    assert state.hindrance is None


@pytest.mark.parametrize(("runtime", "counts"), [("cri-o://1", True), ("docker://1", False), ("other://1", True)])
def test_only_a_problem_of_the_nodes_own_runtime_counts(runtime, counts):
    report = done(BUNDLE, HostProblem("a.test", "WriteFailed", "containerd, crio: docker"))
    assert bool(rollout([report], {"n": node(runtime)}).problems["a.test"]) is counts


HELD = {"n": tuple(sorted(DIRECTORIES.values()))}
RAN, CALLED_OFF = done(BUNDLE), pod(init(terminated={"exitCode": 137, "reason": "ContainerStatusUnknown"}))


def going(pod):
    return pod._replace(leaving=True, report=None)


@pytest.mark.parametrize(
    ("states", "times"),
    [
        pytest.param([STARTING, RAN], 0, id="stays"),
        pytest.param([RAN, going(RAN), going(RAN), None], 1, id="goes-slowly"),
        pytest.param([RAN, None], 1, id="goes-at-once"),
        pytest.param([RAN, STARTING._replace(uid="namesake")], 1, id="is-replaced-unseen"),
        pytest.param([STARTING, going(STARTING), going(RAN), None], 1, id="is-reported-late"),
        pytest.param([STARTING, going(STARTING), going(CALLED_OFF), None], 0, id="could-not-mount"),
        pytest.param([None, going(RAN), None], 0, id="is-left-from-before"),
    ],
)
def test_a_pod_that_ran_puts_its_node_on_record_once_as_it_goes(states, times):
    departed = [found for change in pairwise(states) if (found := departure(*change))]
    assert len(departed) == times
    assert holders_now({}, departed, [], ["n"], BUNDLE) == (HELD if times else {})


@pytest.mark.parametrize(
    ("recorded", "pods", "shipped", "expected"),
    [
        pytest.param({}, [done(BUNDLE)], BUNDLE, HELD, id="ran"),
        pytest.param({}, [pod(init(**CRASH))], BUNDLE, HELD, id="may-have-written-some"),
        pytest.param({}, [STARTING], BUNDLE, {}, id="never-ran"),
        pytest.param({}, [going(done(EMPTY))], BUNDLE, {}, id="emptied-by-a-pod-that-lingers"),
        pytest.param({}, [going(done(BUNDLE))], BUNDLE, {}, id="given-up-on-while-its-pod-lingers"),
        pytest.param(HELD, [], BUNDLE, HELD, id="pod-gone"),
        pytest.param({"gone": ("/a/b",)}, [], BUNDLE, {}, id="node-gone"),
        pytest.param(HELD, [done(EMPTY)], EMPTY, {}, id="emptied"),
        pytest.param(HELD, [done(None)], BUNDLE, {}, id="swept"),
        pytest.param(HELD, [done(None, HostProblem("", "RemoveFailed", "x"))], BUNDLE, HELD, id="not-removed"),
        pytest.param(HELD, [done(None), done(BUNDLE)], BUNDLE, HELD, id="agent-still-there"),
        pytest.param({"n": ("/a/b",)}, [done(None)], None, {"n": ("/a/b",)}, id="other-directories-swept"),
    ],
)
def test_a_node_is_on_record_until_it_is_known_to_be_clean(recorded, pods, shipped, expected):
    assert holders_now(read_holders(write_holders(recorded)), [], pods, ["n"], shipped) == expected


@pytest.mark.parametrize(
    "text", ["", "{}", "[1]", '[{"nodes":[1],"directories":[]}]', '[{"nodes":["n"],"directories":["/"]}]']
)
def test_a_damaged_record_mounts_nothing(text):
    assert read_holders(text) == {}


def test_the_sweeper_never_runs_beside_the_agent():
    apart = sweeper(["n"], ["/a/b"], NodeAgent())["spec"]["template"]["spec"]["affinity"]["podAntiAffinity"]
    (term,) = apart["requiredDuringSchedulingIgnoredDuringExecution"]
    agent = daemon_set(BUNDLE, NodeAgent())["spec"]["template"]["metadata"]["labels"]
    assert term["labelSelector"]["matchLabels"].items() <= agent.items()
    assert (pod(bundle=None).bundle, pod().bundle) == ("", bundle_name(BUNDLE))
