"""Installations as shipped: real Helm and `hedgerow install`, with the Pods' own arguments, accounts and Service."""

import shutil
import subprocess
from base64 import b64encode
from datetime import UTC, datetime

import pytest

from bench.harness.process import SCRIPTS
from certs.serving import rotation
from certs.serving.material import Material
from tests.support.api import refused
from tests.support.helm import CHART, Helm
from tests.support.kinds import (
    ANCHOR,
    CLUSTER_ROLE,
    CONFIG,
    CONFIG_MAP,
    CRD,
    DEPLOYMENT,
    HEDGEROW_USER,
    HIERARCHY,
    HRQ,
    MUTATING,
    NAMESPACE,
    NETWORK_POLICY,
    ROLE_BINDING,
    SECRET,
    SERVICE_ACCOUNT,
    VALIDATING,
    WEBHOOK_CONFIGURATIONS,
    Kind,
    binding,
)
from tests.support.node import POD, Node
from tests.support.policies import BASELINE, PLACEHOLDER, PROFILE, conditions, set_tokens, static_token, stored_token
from tests.support.profiles import entry, set_profile
from tests.support.quotas import create_pod, limit
from tests.support.waiting import eventually

HOME = "hnc-system"
ONE_EACH = ("--set", "manager.replicas=1,webhook.replicas=1")
BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
FLOW_SCHEMA = Kind("flowcontrol.apiserver.k8s.io/v1", "FlowSchema", "flowschemas")

pytestmark = pytest.mark.timeout(600)


def tree_with_a_copy(cluster):
    eventually(lambda: cluster.find(CONFIG, "config"))
    eventually(lambda: cluster.set_mode(SECRET, "Propagate") or True)
    p = cluster.namespace("p")
    cluster.create(SECRET, "key", p)
    c = cluster.subnamespace("c", p)
    return p, c, cluster.wait_for_copy(SECRET, "key", c)


def configurations(cluster):
    return [cluster.find(kind, name) for kind, name in WEBHOOK_CONFIGURATIONS.items()]


def maintained(cluster):
    """What the controller keeps in the webhook configurations."""
    hooks = [hook for each in configurations(cluster) for hook in each["webhooks"]]
    return {hook["name"]: (hook["clientConfig"].get("caBundle"), hook.get("rules")) for hook in hooks}


def problems(cluster):
    return " ".join(each["message"] for each in cluster.get(CONFIG, "config")["status"].get("conditions", []))


@pytest.mark.parametrize(("major", "release_namespace"), [(3, "default"), (4, HOME)], ids=["helm3", "helm4"])
def test_helm_installs_upgrades_rolls_back_and_uninstalls(bare_cluster, tmp_path, major, release_namespace):
    cluster, run = bare_cluster, Helm(major, tmp_path, bare_cluster.plane.kubeconfig)

    def helm(*arguments):
        run(*arguments, "--namespace", release_namespace)
        node.settle()

    with Node(cluster) as node:
        chart = ("hedgerow", CHART, *node.settings, *ONE_EACH, "--wait")
        helm("install", *chart, "--create-namespace")
        p, c, copy = tree_with_a_copy(cluster)
        with refused(403, p):
            cluster.delete(SECRET, "key", c)
        before, certificate = maintained(cluster), cluster.get(SECRET, "hnc-webhook-server-cert", HOME)["data"]
        assert all(bundle for bundle, _ in before.values())
        assert "Helm manages" in node.hedgerow("uninstall", check=False).stderr

        # Helm must upgrade a CRD, which it would not from a chart's crds fnewer.
        newer = shutil.copytree(CHART, tmp_path / "newer")
        crds = newer / "templates" / "crds.yaml"
        crds.write_text(crds.read_text().replace("- subns\n", "- subns\n    - anchor\n"))
        audit = cluster.audit()
        helm("upgrade", "hedgerow", newer, *chart[2:], "--set", r"managedNamespaceLabels={team|x\\.test/.*}")
        assert "anchor" in cluster.get(CRD, "subnamespaceanchors.hnc.x-k8s.io")["spec"]["names"]["shortNames"]
        cluster.set_hierarchy(p, labels={"x.test/tier": "gold"})
        eventually(lambda: cluster.labels(c).get("x.test/tier"), equals="gold")
        cluster.set_hierarchy(p, labels={})

        helm("rollback", "hedgerow", "1", "--wait")
        with refused(422, "x.test/tier"):
            cluster.set_hierarchy(p, labels={"x.test/tier": "gold"})
        # The controller had nothing to put back, so no kind was unguarded for an instant.
        assert not audit.writes(VALIDATING.plural, MUTATING.plural)
        assert maintained(cluster) == before
        assert cluster.get(SECRET, "hnc-webhook-server-cert", HOME)["data"] == certificate

        assert "forbidden" not in node.log

        helm("uninstall", "hedgerow", "--wait")
        assert configurations(cluster) == [None, None]
        assert cluster.names(DEPLOYMENT, HOME) == []
        assert not any(map(cluster.is_going, (p, c, HOME)))
        assert cluster.get(SECRET, "key", c) == copy
        assert cluster.anchor_state(c, p) == "Ok"

        helm("install", *chart)
        assert cluster.wait_for_copy(SECRET, "key", eventually(lambda: cluster.subnamespace("d", p)))
        assert cluster.get(SECRET, "key", c) == copy

        # A webhook goes whole, although the controller owns its CA bundle.
        run("upgrade", *chart[:-1], "--set", "hrq.enabled=false", "--namespace", release_namespace)
        assert "hrq.hnc.x-k8s.io" in before.keys() - maintained(cluster).keys()


def test_install_runs_every_feature_on_narrow_rights_and_uninstall_loses_nothing(bare_cluster):
    cluster = bare_cluster
    with Node(cluster) as node:
        node.hedgerow("install", *node.settings, "--set=networkPolicy.enabled=true")
        assert (len(node.pids("hedgerow-webhook")), len(node.pids("hedgerow-controller"))) == (2, 2)
        assert cluster.labels(HOME)["pod-security.kubernetes.io/enforce"] == "restricted"
        assert cluster.guarded() == {"roles", "rolebindings"}
        for name in ("hedgerow-lease", "hedgerow-webhook"):
            eventually(lambda name=name: cluster.get(FLOW_SCHEMA, name)["status"]["conditions"][0]["reason"] == "Found")

        p, c, copy = tree_with_a_copy(cluster)
        tenant = cluster.tenant("tenant", p)
        other = cluster.namespace("other")
        with refused(403, other):
            tenant.set_hierarchy(p, parent=other)
        cluster.set_parent(other, c)
        cluster.wait_for_copy(ROLE_BINDING, f"{cluster.name('tenant')}-admin", other)

        limit(cluster, p, {"pods": "1"}, c, other)
        eventually(lambda: create_pod(cluster, c))
        with refused(403, "budget"):
            create_pod(cluster, other)
        cluster.delete(HRQ, "budget", p)

        spec = {"clusterRole": "view", "subjects": binding("support")["subjects"], "allNamespaces": True}
        cluster.create(BASELINE, "support", spec=spec)
        eventually(lambda: conditions(cluster.get(BASELINE, "support"))["Ready"][0], equals="True")
        eventually(lambda: cluster.as_user("support").can("list", CONFIG_MAP, c))

        secrets = [{"name": "registry"}]
        budget, account = entry(HRQ, "zone", spec={"hard": {"pods": "9"}}), entry(SERVICE_ACCOUNT, "default", "Merge")
        account["object"]["imagePullSecrets"] = secrets
        profile = set_profile(cluster, "zone", budget, account, match={"namePattern": c})
        assert cluster.names(HRQ, c) == ["zone"]
        assert cluster.get(SERVICE_ACCOUNT, "default", c)["imagePullSecrets"] == secrets
        cluster.delete(PROFILE, profile)
        eventually(lambda: cluster.names(HRQ, c), equals=[])

        static_token(cluster, "robot", c)
        set_tokens(cluster, p, "Invalidate")
        eventually(lambda: stored_token(cluster, "robot", c), equals=PLACEHOLDER)
        assert "forbidden" not in node.log

        webhook = cluster.as_user(f"{HEDGEROW_USER}-webhook")
        assert not any(webhook.can("create", kind, c) for kind in (NAMESPACE, ROLE_BINDING, SECRET, CONFIG_MAP))
        assert not any(webhook.can("patch", kind, c) for kind in (HIERARCHY, ANCHOR))
        assert not cluster.as_user(HEDGEROW_USER).can("create", DEPLOYMENT, c)
        assert not cluster.as_user(f"system:serviceaccount:{HOME}:default").can("list", NAMESPACE)

        # A kind without rights is refused. If it is listed all the same, it is reported, and can still be written.
        with refused(403, BUDGET.plural, "rbac.kinds"):
            cluster.set_mode(BUDGET, "Propagate")
        cluster.unchecked.set_mode(BUDGET, "Propagate", wait=False)
        eventually(lambda: BUDGET.plural in cluster.guarded())
        eventually(
            lambda: f'cannot list resource "{BUDGET.plural}"' in problems(cluster) and "rbac.kinds" in problems(cluster)
        )
        for namespace in (p, other):
            cluster.create(BUDGET, f"in-{namespace}", namespace, spec={"maxUnavailable": 1})

        pids = node.pids()
        node.hedgerow("install", *node.settings, "--set=rbac.allKinds=true")
        assert node.pids() == pids
        assert cluster.names(NETWORK_POLICY, HOME) == []
        assert cluster.guarded() >= {"secrets", BUDGET.plural}
        cluster.wait_for_copy(BUDGET, f"in-{p}", c)
        eventually(lambda: problems(cluster), equals="")

        before = configurations(cluster)
        dev = node.hedgerow("dev", "--empty", check=False)
        assert (dev.returncode, configurations(cluster)) == (1, before)
        assert "hedgerow migrate" in dev.stderr

        doomed = cluster.namespace("doomed")
        cluster.subnamespace("below-doomed", doomed)
        node.hedgerow("uninstall")
        assert configurations(cluster) == [None, None]
        assert not [name for name in cluster.names(CLUSTER_ROLE) if name.startswith(("hedgerow", "hnc"))]
        assert cluster.names(SERVICE_ACCOUNT, HOME) == ["default"]
        assert not any(map(cluster.is_going, (p, c, other, HOME)))
        assert not cluster.get(HIERARCHY, "hierarchy", doomed)["metadata"].get("finalizers")
        cluster.delete(NAMESPACE, doomed)
        cluster.wait_until_gone(NAMESPACE, doomed)

        node.settle()
        node.hedgerow("install", *node.settings, *ONE_EACH, "--set=rbac.allKinds=true")
        eventually(lambda: cluster.get(ANCHOR, c, p)["metadata"].get("finalizers"))
        assert cluster.ancestors(other) == [c, p]
        assert cluster.get(SECRET, "key", c) == copy
        assert not cluster.is_going(cluster.name("below-doomed"))


def test_an_installation_that_cannot_work_never_locks_the_cluster(bare_cluster):
    cluster = bare_cluster
    issued = ("--set", "certManager.enabled=true,webhook.hostNetwork=true,webhook.ports.admission=10260", *ONE_EACH)
    with Node(cluster) as node:
        assert "does not serve Issuer" in node.hedgerow("install", *issued, check=False).stderr
        assert not cluster.find(NAMESPACE, HOME)

        # The test plays cert-manager, and at first issues nothing.
        for kind in ("Issuer", "Certificate"):
            schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
            names = {"kind": kind, "plural": f"{kind.lower()}s"}
            versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
            spec = {"group": "cert-manager.io", "scope": "Namespaced", "names": names, "versions": versions}
            cluster.create(CRD, f"{names['plural']}.cert-manager.io", spec=spec)
        eventually(lambda: len(cluster.request("GET", "/apis/cert-manager.io/v1")["resources"]), equals=2)
        assert "was not ready" in node.hedgerow("install", *node.settings, *issued, "--timeout=2s", check=False).stderr

        asked = cluster.get(Kind("cert-manager.io/v1", "Certificate", "certificates"), "hnc-serving-cert", HOME)["spec"]
        material = rotation.renew(Material.from_data({}), frozenset(asked["dnsNames"]), datetime.now(UTC))
        node.routing = False
        cluster.create(SECRET, asked["secretName"], HOME, data=material.to_data())
        eventually(lambda: len(node.pids()), equals=2, timeout=90)
        cut_off = node.hedgerow("install", *node.settings, *issued, "--timeout=3s", check=False)
        assert "cannot call Service" in cut_off.stderr
        assert cluster.names(VALIDATING) + cluster.names(MUTATING) == []

        node.routing = True
        node.hedgerow("install", *node.settings, *issued)
        assert cluster.webhooks_in_force()
        node.hedgerow("uninstall")

    # Plain YAML registers the webhooks at once, and here no Pod ever starts.
    printed = subprocess.run([SCRIPTS / "hedgerow", "manifests"], capture_output=True, text=True, check=True).stdout
    assert "Warning: would violate" not in cluster.kubectl("apply", "--filename=-", stdin=printed).stderr
    eventually(cluster.webhooks_in_force)
    eventually(lambda: len(cluster.list(POD, HOME)), equals=4)
    for namespace in (cluster.namespace("unrelated"), "kube-system", HOME):
        cluster.create(ROLE_BINDING, "b", namespace, **binding("someone"))
        cluster.create(SECRET, "s", namespace, data={"k": b64encode(b"v").decode()})
    cluster.delete(NAMESPACE, cluster.name("unrelated"))
    cluster.kubectl("apply", "--server-side", "--filename=-", stdin=printed)


def test_uninstall_leaves_alone_what_it_did_not_install(cluster):
    p = cluster.namespace("p")
    c = cluster.subnamespace("c", p)
    command = [SCRIPTS / "hedgerow", "uninstall", "--kubeconfig", cluster.plane.kubeconfig]
    assert "nothing was changed" in subprocess.run(command, capture_output=True, text=True).stderr
    assert cluster.get(ANCHOR, c, p)["metadata"]["finalizers"]
    assert cluster.find(CONFIG_MAP, "hedgerow-moves", HOME)
