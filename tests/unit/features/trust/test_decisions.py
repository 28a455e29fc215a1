"""Who may vouch, what goes into the bundle, what the Pod may do, and what status says."""

import asyncio
import json

import pytest

from controller.features.trust.caches import TrustCaches
from shared.api.features.trust.bundle import Bundle, Certificate, HostProblem, Report, Share
from shared.api.features.trust.models import RegistryTrust
from shared.api.resource import SECRETS
from shared.forest.conditions import Problem
from shared.forest.features.trust.grants import (
    Injection,
    Standing,
    faults_of,
    judge,
    only_where_written,
    plan_bundle,
    standing_of,
)
from shared.forest.features.trust.node_agent import NodeAgent, daemon_set, placement_in, written_by
from shared.forest.features.trust.rollout import AgentPod, Rollout
from shared.forest.features.trust.sources import generated_injection, generated_secret, read_registry, revised
from shared.forest.features.trust.status import injection_status
from tests.support.forests import grow
from webhook.features.trust import warnings_for

NOW = "2030-01-01T00:00:00Z"
MISSING = Problem("", "SecretMissing", "It is missing")
AGENT = NodeAgent("image", "nodes", ("pull",), (("type", "spc_t"),))


def certificate(name, not_after="2040-01-01T00:00:00Z", lines=1):
    return Certificate(
        name, not_after, f"-----BEGIN CERTIFICATE-----\n{(name + chr(10)) * lines}-----END CERTIFICATE-----\n"
    )


A, B = certificate("a"), certificate("b")


def trust(subtree="p", host="*.test", **settings):
    return RegistryTrust.model_validate({"grants": [{"subtree": subtree, "hosts": [host]}], **settings})


def injection(name="one", host="a.test", **fields):
    return Injection("c", name, host, name, uid=name)._replace(**fields)


def decide(secrets, *injections, shipped=None, swept=True, settings=None, tree="p > c"):
    settings = settings or trust()
    verdicts = judge(settings, grow(tree), injections or [injection()], lambda each: secrets[each.secret], shipped)
    return verdicts, plan_bundle(settings, verdicts, shipped, swept=swept)


SHIPPED = decide({"one": (A,)})[1]
EMPTY = Bundle(SHIPPED.placement)


@pytest.mark.parametrize(
    ("tree", "settings", "fields", "expected"),
    [
        pytest.param("p > m => c", trust(), {}, Standing.GRANTED, id="inherited"),
        pytest.param("c > p", trust(), {}, Standing.REFUSED, id="not-upwards"),
        pytest.param("p; c", trust("*", "*"), {}, Standing.GRANTED, id="everybody"),
        pytest.param("excluded", trust("*"), {"namespace": "excluded"}, Standing.REFUSED, id="unmanaged"),
        pytest.param("p > c", trust(), {"host": "docker.io"}, Standing.REFUSED, id="other-host"),
        pytest.param("p > c", trust("p", "*"), {"host": "../etc"}, Standing.REFUSED, id="stored-bad-host"),
        pytest.param("p > c", None, {}, Standing.REFUSED, id="off"),
        pytest.param("p > c~", trust(), {}, Standing.REFUSED, id="namespace-going"),
        pytest.param("p > c", trust(), {"terminating": True}, Standing.REFUSED, id="held-by-a-finalizer"),
        pytest.param("p? > c", trust(), {}, Standing.FROZEN, id="parent-missing"),
        pytest.param("p > c > p", trust(), {}, Standing.FROZEN, id="cycle"),
        pytest.param("p? > c", trust("c"), {}, Standing.GRANTED, id="own-grant-needs-no-ancestry"),
        pytest.param("p? > c", trust("p", "b.test"), {}, Standing.REFUSED, id="a-halt-keeps-no-withdrawn-grant"),
    ],
)
def test_standing(tree, settings, fields, expected):
    assert standing_of(settings, grow(tree), injection(**fields))[0] is expected


@pytest.mark.parametrize(
    ("secret", "fields", "tree", "expected"),
    [
        pytest.param((B,), {}, "p > c", {"a.test": B.pem}, id="rotates"),
        pytest.param(MISSING, {}, "p > c", {"a.test": A.pem}, id="keeps-the-last-good"),
        pytest.param(MISSING, {"host": "b.test"}, "p > c", {}, id="not-for-another-host"),
        pytest.param(MISSING, {"uid": "new"}, "p > c", {}, id="not-for-another-object"),
        pytest.param((B,), {}, "p? > c", {"a.test": A.pem}, id="frozen"),
        pytest.param((B,), {"uid": "new"}, "p? > c", {}, id="frozen-adds-nothing"),
        pytest.param((A,), {}, "p; c", {}, id="moved-out"),
    ],
)
def test_what_becomes_of_a_shipped_certificate(secret, fields, tree, expected):
    assert decide({"one": secret}, injection(**fields), shipped=SHIPPED, tree=tree)[1].files() == expected


def test_a_host_gets_the_sorted_union_in_whatever_order_its_objects_come():
    secrets, both = {"one": (B,), "two": (A, B)}, [injection(), injection("two")]
    bundle = decide(secrets, *both)[1]
    assert bundle.files() == {"a.test": A.pem + B.pem}
    assert bundle.digest == decide(secrets, *both[::-1])[1].digest == Bundle.read(bundle.text).digest
    assert decide(secrets, both[0], shipped=bundle)[1].files() == {"a.test": B.pem}


def test_a_full_bundle_leaves_out_the_newest():
    injections = [injection(f"n{n}", f"h{n}.test", created=f"{1000 - n}".zfill(4)) for n in range(900)]
    secrets = {each.secret: (certificate(each.name.zfill(64), lines=16),) for each in injections}
    verdicts, bundle = decide(secrets, *injections)
    left_out = [each.uid for each in injections if verdicts[each.uid].obstacle]
    assert 890 << 10 < len(bundle.text.encode()) <= 900 << 10
    assert left_out == [f"n{n}" for n in range(900 - len(bundle.shares))]
    assert verdicts["n0"].obstacle.reason == "BundleFull"


def test_the_agent_goes_only_after_an_empty_bundle_has_reached_every_node():
    assert plan_bundle(trust(), {}, None, swept=False) is None
    assert plan_bundle(None, {}, SHIPPED, swept=True) == EMPTY
    assert plan_bundle(None, {}, EMPTY, swept=False) == EMPTY
    assert plan_bundle(None, {}, EMPTY, swept=True) is None


def test_a_dropped_directory_is_mounted_until_it_has_been_swept():
    bundle, settings = SHIPPED, trust(directories={"docker": ""})
    for swept, retired in ((True, ("/etc/docker/certs.d",)), (False, ("/etc/docker/certs.d",)), (True, ())):
        bundle = decide({"one": (A,)}, shipped=bundle, swept=swept, settings=settings)[1]
        pod = daemon_set(bundle, AGENT)["spec"]["template"]["spec"]
        assert placement_in(pod)[:2] == bundle.placement[:2] == (settings.directories.by_runtime, retired)


@pytest.mark.parametrize("is_withdrawn", [False, True])
def test_a_directory_that_no_node_could_ever_mount_is_not_swept(is_withdrawn):
    written = sorted(SHIPPED.placement.directories.values())
    mistaken = decide({"one": (A,)}, shipped=SHIPPED, settings=trust(directories={"crio": "/usr/certs.d"}))[1]
    left = only_where_written(mistaken, written)
    bundle = plan_bundle(None, {}, left, swept=False) if is_withdrawn else decide({"one": (A,)}, shipped=left)[1]
    assert list(written_by(daemon_set(bundle, AGENT)["spec"]["template"]["spec"])) == written


@pytest.mark.parametrize(
    ("directories", "warned"),
    [({}, False), ({"docker": ""}, True), ({"docker": "", "crio": "", "containerd": "/etc/cri/conf.d/hosts"}, False)],
)
def test_skipping_a_directory_that_could_then_be_hidden_is_warned_of(directories, warned):
    assert bool(warnings_for(trust(directories=directories))) is warned


@pytest.mark.parametrize("name", ["", "100%", "a b", "../ca", "a" * 254])
def test_a_name_that_no_secret_can_have_is_refused_and_never_asked_for(name):
    assert [field for field, _ in faults_of(injection(secret=name))] == ["spec.certSecret.name"]
    caches = TrustCaches(None, None, "nodes", None, None)
    assert asyncio.run(caches.authorities("c", name)).reason == "SecretMissing"


def test_the_pod_has_no_more_power_than_it_needs():
    spec = daemon_set(decide({"one": (A,)}, settings=trust(nodeSelector={"a": "b"}))[1], AGENT)["spec"]
    pod = spec["template"]["spec"]
    (sync,), (idle,) = pod["initContainers"], pod["containers"]
    confined = {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}}
    assert sync["securityContext"] == confined | {"runAsUser": 0, "runAsGroup": 0, "seLinuxOptions": {"type": "spc_t"}}
    assert idle["securityContext"] == confined | {"runAsNonRoot": True, "runAsUser": 65532, "runAsGroup": 65532}
    assert (sync["command"], idle.get("volumeMounts")) == (["hedgerow", "node-agent"], None)
    assert not [key for key in pod if key.startswith("host")]
    read_only = {each["name"]: each.get("readOnly", False) for each in sync["volumeMounts"]}
    assert {each["hostPath"]["path"]: read_only[each["name"]] for each in pod["volumes"] if "hostPath" in each} == {
        "/etc/containerd": True,
        **{f"/etc/{each}/certs.d": False for each in ("containerd", "docker", "containers")},
    }
    assert (pod["automountServiceAccountToken"], pod["imagePullSecrets"]) == (False, [{"name": "pull"}])
    assert (pod["nodeSelector"], pod["tolerations"]) == (
        {"a": "b", "kubernetes.io/os": "linux"},
        [{"operator": "Exists"}],
    )
    assert spec["updateStrategy"]["rollingUpdate"] == {"maxUnavailable": "100%"}
    assert "a.test" not in json.dumps(spec)


def rollout(*reports, bundle=SHIPPED, **status):
    stored = daemon_set(bundle, AGENT)
    stored["metadata"] |= {"uid": "ds", "generation": 2}
    counts = dict.fromkeys(("desiredNumberScheduled", "updatedNumberScheduled", "numberReady"), len(reports))
    stored["status"] = {"observedGeneration": 2} | counts | status
    return Rollout(stored, SHIPPED, [AgentPod("", "", "", f"node-{n}", each) for n, each in enumerate(reports)])


def report(*hosts, cut=False):
    return Report(SHIPPED.digest, tuple(HostProblem(host, "WriteFailed", "docker") for host in hosts), cut)


@pytest.mark.parametrize(
    ("nodes", "ready", "injector"),
    [
        pytest.param(rollout(report(), report("b.test")), "Ready", "True", id="another-host-has-a-problem"),
        pytest.param(rollout(report(), report("a.test")), "WriteFailed", "True", id="this-host-has"),
        pytest.param(rollout(report("0.test", cut=True)), "ReportCut", "True", id="cut-before-this-host"),
        pytest.param(rollout(report("b.test", cut=True)), "Ready", "True", id="cut-after-it"),
        pytest.param(rollout(), "NoNodes", "False", id="no-nodes"),
        pytest.param(rollout(report(), observedGeneration=1), "Progressing", "False", id="not-observed"),
        pytest.param(rollout(report(), updatedNumberScheduled=0), "Progressing", "False", id="not-updated"),
        pytest.param(rollout(report(), numberReady=0), "Progressing", "False", id="not-ready"),
        pytest.param(rollout(report(), Report("older")), "Progressing", "False", id="report-of-another-bundle"),
        pytest.param(rollout(report(), bundle=EMPTY), "Progressing", "False", id="template-of-another-bundle"),
    ],
)
def test_ready_needs_every_node(nodes, ready, injector):
    status = injection_status(decide({"one": (A,)})[0]["one"], nodes, NOW)
    found = {each["type"]: each for each in status["conditions"]}
    assert (found["Ready"]["reason"], found["Injector Ready"]["status"]) == (ready, injector)
    later = decide({"one": (A,)}, injection(status=status))[0]["one"]
    assert injection_status(later, nodes, "2030-06-01T00:00:00Z") == status


@pytest.mark.parametrize(
    ("day", "expected"), [("2030-02-01", []), ("2030-01-31", ["ExpiresSoon"]), ("2029-12-31", ["Expired"])]
)
def test_expiry_warns_even_of_the_last_good_certificate(day, expected):
    shipped = Bundle(SHIPPED.placement, {"one": Share("a.test", (A, certificate("c", f"{day}T00:00:00Z")))})
    status = injection_status(decide({"one": MISSING}, shipped=shipped)[0]["one"], rollout(), NOW)
    assert [each["reason"] for each in status["conditions"] if each["type"] == "Expiring"] == expected


def labelled(uri, name="ca"):
    metadata = {"namespace": "c", "name": name, "uid": "u", "resourceVersion": "1"}
    metadata |= {"labels": {"goharbor.io/cert-injection": "enabled"}, "annotations": {"registry.goharbor.io/uri": uri}}
    return read_registry(SECRETS, {"metadata": metadata})


def test_a_source_gives_a_host_or_a_fault():
    assert {labelled(uri).host for uri in ("a.test:1", " HTTPS://a.test:1/x\r\n", "a.test:1/")} == {"a.test:1"}
    assert all(labelled(uri).fault for uri in ("", "http://a.test", "https://me@a.test", "https://../x", "a.test?x"))
    assert "too long" in labelled("a.test", "n" * 240).fault


def test_generated_objects_are_rewritten_only_where_they_differ():
    source = labelled("a.test")
    stored = generated_injection(source)
    stored["metadata"]["labels"]["theirs"] = "kept"
    assert revised(stored, generated_injection(source)) is None
    changed = revised(stored, generated_injection(labelled("b.test")))
    assert (changed["spec"]["externalDNS"], changed["metadata"]["labels"]["theirs"]) == ("b.test", "kept")
    emptied = revised(generated_secret(source, [A]), generated_secret(source, []))
    assert "data" not in emptied
    assert revised(emptied, generated_secret(source, [])) is None
