"""`hedgerow doctor` on real installations: break one, see the finding, do as it says, and see it clear."""

import json
import shlex

import pytest

from bench.harness.process import SCRIPTS
from tests.support import third_party
from tests.support.copies import HOLD, NONE, rules
from tests.support.hnc import HncNode
from tests.support.hnc_manifests import HOME, MANAGER, Variant, deployment
from tests.support.kinds import (
    ANCHOR,
    CLUSTER_ROLE,
    CONFIG_MAP,
    CRD,
    DEPLOYMENT,
    HEDGEROW_USER,
    HNC,
    NETWORK_POLICY,
    ROLE,
    ROLE_BINDING,
    SECRET,
    SERVICE,
    VALIDATING,
    WEBHOOK_CONFIGURATIONS,
    Kind,
    binding,
)
from tests.support.policies import CLUSTER_POLICY, NAMESPACE_POLICY, POLICY
from tests.support.quotas import limit
from tests.support.waiting import eventually, passes
from tests.support.warm import processes

API_SERVICE = Kind("apiregistration.k8s.io/v1", "APIService", "apiservices")

pytestmark = pytest.mark.timeout(600)


class Doctor:
    def __init__(self, cluster):
        self._cluster = cluster

    def run(self, *arguments, kubeconfig=None):
        line = [SCRIPTS / "hedgerow", "doctor", "--kubeconfig", kubeconfig or self._cluster.plane.kubeconfig]
        result = processes.run([*line, "--timeout=20s", *arguments], timeout=120)
        assert result.stderr == ""
        return result

    def findings(self, *arguments):
        result = self.run("-o", "json", *arguments)
        self.report = json.loads(result.stdout)
        found = [finding for check in self.report["checks"] for finding in check["findings"]]
        assert (result.returncode == 1) == bool(found)
        return found

    def expect(self, *reasons):
        """Wait for exactly these reasons, and give the findings."""

        found = []

        def check():
            found[:] = self.findings()
            assert {each["reason"] for each in found} == set(reasons), json.dumps(found)

        eventually(passes(check), timeout=90)
        return found

    def obey(self, findings):
        for line in filter(None, (finding.get("command") for finding in findings)):
            for command in line.split(" && "):
                program, *arguments = shlex.split(command)
                assert program == "kubectl"
                self._cluster.kubectl(*arguments)


def test_an_installation_is_broken_in_every_way_and_mended(bare_cluster, tmp_path):
    cluster, doctor = bare_cluster, Doctor(bare_cluster)
    assert {"NotInstalled", "CrdMissing"} <= {each["reason"] for each in doctor.findings()}
    with HncNode(cluster) as node:
        install = ("install", *node.settings, "--set=manager.replicas=1,webhook.replicas=1")
        node.hedgerow(*install)
        doctor.expect()
        assert {check["status"] for check in doctor.report["checks"]} == {"ok"}

        # What tenants and a careless admin can leave behind, all at once.
        cluster.set_mode(CONFIG_MAP, "Propagate")
        p = cluster.namespace("p")
        full, adrift = cluster.namespace("full", p), cluster.namespace("adrift")
        cluster.namespace("unanchored", annotations={f"{HNC}/subnamespace-of": p})
        cluster.unchecked.set_hierarchy(adrift, parent=cluster.name("gone"))
        cluster.unchecked.set_mode(SERVICE, "Propagate", wait=False)
        cluster.unchecked.create(NAMESPACE_POLICY, "policy", "kube-public", spec={"tokens": {"mode": "Audit"}})
        group = {"group": f"resources.{HNC}", "version": "v1alpha2", "groupPriorityMinimum": 10, "versionPriority": 10}
        service = {"service": {"name": "hnc-resourcelist", "namespace": HOME}, "insecureSkipTLSVerify": True}
        cluster.create(API_SERVICE, f"v1alpha2.resources.{HNC}", spec=group | service)
        with third_party.policy(cluster, CONFIG_MAP, full, ["CREATE"], "'not here'"):
            cluster.create(CONFIG_MAP, "settings", p)
            found = doctor.expect(
                "ApiServiceUnavailable",
                "CopyFailing",
                "KindNotGranted",
                "ParentMissing",
                "PolicyNotReady",
                "SubnamespaceAnchorMissing",
            )
            audit = cluster.audit()
            text = doctor.run().stdout
            assert audit.writes(user="admin") == []
        assert all(each["problem"] in text and each.get("command", "") in text for each in found)
        assert not any(
            data[:40] in text for data in cluster.get(SECRET, "hnc-webhook-server-cert", HOME)["data"].values()
        )
        doctor.obey(found)
        cluster.set_parent(adrift, p)
        cluster.delete(NAMESPACE_POLICY, "policy", "kube-public")
        doctor.expect()

        # Someone who may read nothing is told so, and gets no clean bill.
        kubeconfig = tmp_path / "nobody"
        kubeconfig.write_text(cluster.kubectl("config", "view", "--raw", "--flatten", "-o", "json").stdout)
        config = json.loads(kubeconfig.read_text())
        config["users"][0]["user"]["as"] = "nobody"
        kubeconfig.write_text(json.dumps(config))
        result = doctor.run("-o", "json", kubeconfig=kubeconfig)
        version, *others = json.loads(result.stdout)["checks"]
        assert (result.returncode, version["status"]) == (3, "ok")
        assert all(check["status"] == "unchecked" and "forbidden" in check["unchecked"] for check in others)

        # HNC comes back beside a controller that has stopped, and the installation's own objects are damaged.
        cluster.patch(DEPLOYMENT, "hedgerow-controller", HOME, spec={"replicas": 0})
        eventually(lambda: not node.pids("hedgerow-controller"))
        cluster.create(DEPLOYMENT, MANAGER, HOME, **deployment(Variant())[1])
        name = WEBHOOK_CONFIGURATIONS[VALIDATING]
        hooks = [hook for hook in cluster.get(VALIDATING, name)["webhooks"] if hook["name"] != f"hrq.{HNC}"]
        for hook in hooks:
            hook["clientConfig"]["caBundle"] = ""
            hook.update({"rules": [], "failurePolicy": "Ignore"} if hook["name"] == f"objects.{HNC}" else {})
        cluster.patch(VALIDATING, name, webhooks=hooks)
        rules = cluster.get(CLUSTER_ROLE, "hedgerow")["rules"]
        cluster.patch(CLUSTER_ROLE, "hedgerow", rules=[rule for rule in rules if "events" not in rule["resources"]])
        cluster.delete(CRD, f"learnedegresses.{POLICY}")
        lasting = ("CrdMissing", "RightMissing", "WebhookFailsOpen", "WebhookMissing")
        stopped = ("BundleMismatch", "HncRunning", "KindUnguarded", "NoLeader", "ScaledToZero", "WebhookUnreachable")
        doctor.obey(doctor.expect(*lasting, *stopped))
        doctor.expect(*lasting)
        cluster.delete(VALIDATING, name)
        doctor.expect("ConfigurationMissing", "NotInForce", "CrdMissing", "RightMissing")
        node.hedgerow(*install)
        doctor.expect()
        assert cluster.as_user(HEDGEROW_USER).can("create", SERVICE, p)
        assert cluster.find(ANCHOR, cluster.name("unanchored"), p)


def test_hncs_deployment_before_and_after_its_image_changes(bare_cluster):
    cluster, doctor = bare_cluster, Doctor(bare_cluster)
    with HncNode(cluster) as node:
        node.install(Variant(cert_manager=True))
        eventually(lambda: {"HncAdmits", "NotInForce"} & {each["reason"] for each in doctor.findings()})
        cluster.kubectl("set", "image", "-n", HOME, f"deployment/{MANAGER}", "manager=registry.example.test/new:1")
        doctor.expect("InCycle", "KindMisconfigured", "ParentMissing")  # The state that HNC left has these faults.
        assert doctor.report["installation"] == "image"
        assert not any("unchecked" in check for check in doctor.report["checks"])


def test_hedgerow_dev_when_well_and_when_it_hangs(cluster, hedgerow):
    doctor = Doctor(cluster)

    def failed(*arguments):
        doctor.findings(*arguments)
        # Other tests' namespaces may still be on their way out.
        contents = ("namespaces", "copies", "policies", "holds")
        checks = (check for check in doctor.report["checks"] if check["name"] not in contents)
        return [each["reason"] for check in checks for each in check["findings"]]

    eventually(failed, equals=[])
    assert doctor.report["installation"] == "dev"
    assert not any("unchecked" in check for check in doctor.report["checks"])
    with hedgerow.frozen():
        assert failed("--timeout=3s") == ["WebhookHangs"]


def test_what_weakens_isolation_is_warned_of_without_failing(private_cluster):
    cluster, doctor = private_cluster, Doctor(private_cluster)

    def expect(*reasons):
        def check():
            assert doctor.findings() == []
            assert not any("unchecked" in check for check in doctor.report["checks"])
            found = [each for check in doctor.report["checks"] for each in check.get("warnings", ())]
            assert {each["reason"] for each in found} == set(reasons), json.dumps(found)

        eventually(passes(check), timeout=90)

    for kind, mode in ((SECRET, "Propagate"), (NETWORK_POLICY, None)):
        cluster.set_mode(kind, mode)
    p = cluster.namespace("p", labels={"pod-security.kubernetes.io/enforce": "baseline"})
    full, going = cluster.namespace("full", p), cluster.subnamespace("going", p)
    survivor = cluster.namespace("survivor", going)
    cluster.subnamespace("x-system", p)
    limit(cluster, p, {"pods": "2"}, going)
    cluster.create(NETWORK_POLICY, "deny", p, spec={"podSelector": {}})

    data = "never-to-be-shown"
    cluster.create(
        SECRET, "stopped", p, finalizers=[HOLD], annotations={"example.test/x": data}, stringData={"k": data}
    )
    cluster.create(SECRET, "release", p, finalizers=[HOLD], type="helm.sh/release.v1")
    author = cluster.tenant("author", p)
    cluster.create(ROLE, "ops", full, **rules("delete"))
    author.create(ROLE, "ops", p, annotations={NONE: "true"})
    author.create(ROLE_BINDING, "ops", p, **binding("somebody", "ops", "Role"))
    robots = binding("", "view") | {"subjects": [{"kind": "ServiceAccount", "name": "default"}]}
    cluster.create(ROLE_BINDING, "robots", p, **robots)

    cluster.create(ROLE_BINDING, "guest", going, **binding("lingering", "view"))
    cluster.wait_for_copy(ROLE_BINDING, "guest", survivor)
    cluster.create(CONFIG_MAP, "stuck", going, finalizers=[HOLD], annotations={NONE: "true"})
    cluster.set_hierarchy(going, allowCascadingDeletion=True)
    cluster.delete(ANCHOR, going, p)

    always = (
        "AncestorTerminating",
        "BindingSubjectsWithheld",
        "PodSecurityLooser",
        "SourceStoppedByFinalizer",
        "TerminatingStillCounts",
    )
    closable = ("BareServiceAccounts", "LimitsDroppable", "ManagedKeysOpen", "ReservedNamesTaken")
    expect(*always, *closable, "RestrictionsLeftBehind")
    assert doctor.report["isolation"] == "Compatible"
    audit = cluster.audit()
    result = doctor.run()
    assert (result.returncode, audit.writes(user="admin")) == (0, [])
    assert 'keep access for "User lingering"' in result.stdout
    assert not any(text in result.stdout for text in (data, '"release"'))

    cluster.create(CLUSTER_POLICY, "cluster", spec={"isolation": {"mode": "Strict"}})
    expect(*always)
    assert doctor.report["isolation"] == "Strict"
