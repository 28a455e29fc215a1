"""The three ways from HNC to Hedgerow, and the way back, on a cluster that HNC has left converged."""

import asyncio
from contextlib import suppress

import pytest
import yaml

from cli.migrate import command
from shared.kube.auth.connection import connect
from shared.kube.client import Client
from tests.support.api import refused
from tests.support.helm import CHART, Helm
from tests.support.history import story
from tests.support.hnc import HncNode
from tests.support.hnc_manifests import CHART_MANAGER, HOME, IMAGE, MANAGER, OLD_IMAGE, WEBHOOK_SERVICE, Variant
from tests.support.hnc_state import SINGLETON
from tests.support.kinds import (
    ANCHOR,
    CLUSTER_ROLE,
    CONFIG,
    CONFIG_MAP,
    CRD,
    DEPLOYMENT,
    HEDGEROW_USER,
    HIERARCHY,
    HNC,
    HRQ,
    NAMESPACE,
    NOTES,
    RESOURCE_QUOTA,
    ROLE_BINDING,
    SECRET,
    SERVICE,
    SERVICE_ACCOUNT,
    WEBHOOK_CONFIGURATIONS,
    Kind,
    binding,
)
from tests.support.node import POD
from tests.support.waiting import eventually, stays

NEW_IMAGE = "registry.example.test/successor:1"
DEFAULT_USER = f"system:serviceaccount:{HOME}:default"
HAS_CHILDREN = f"{HNC}/has-children"
ANCESTRY = f"{HNC}/ancestry"
SMALL = ("--set", "manager.replicas=1,webhook.replicas=1,webhook.shutdownDelaySeconds=0")
API_SERVICE = Kind("apiregistration.k8s.io/v1", "APIService", "apiservices")
HISTORY_MAPS = "hedgerow-requests", "hedgerow-history-"
SUBTREE_API = f"v1alpha2.resources.{HNC}"

pytestmark = pytest.mark.timeout(600)


@pytest.fixture
def cluster(bare_cluster):
    return bare_cluster


@pytest.fixture
def node(cluster):
    with HncNode(cluster) as node:
        yield node


def hooks(cluster):
    return [cluster.get(kind, name)["webhooks"] for kind, name in WEBHOOK_CONFIGURATIONS.items()]


def assert_hedgerow_works(cluster, short):
    eventually(cluster.webhooks_in_force, equals=True)
    eventually(lambda: HAS_CHILDREN in cluster.labels("shop"), timeout=90)
    top = eventually(lambda: cluster.namespace(short))
    cluster.create(CONFIG_MAP, "key", top)
    child = cluster.subnamespace(f"{short}-child", top)
    cluster.wait_for_copy(CONFIG_MAP, "key", child)
    with refused(403, "inherited"):
        cluster.delete(CONFIG_MAP, "marked", "shop-ci")
    assert cluster.anchor_state("taken", "shop") == "Conflict"
    assert cluster.conditions("stray") == {("ActivitiesHalted", "ParentMissing")}
    return top, child


def test_only_the_image_changes(cluster, node):
    def swap(variant):
        for name in variant.deployments:
            cluster.kubectl("set", "image", "-n", HOME, f"deployment/{name}", f"manager={NEW_IMAGE}")

    # The rollout is held up, so that the old Pod stays ready beside the new.
    node.install(variant := Variant(quotas=True))
    registered, audit = hooks(cluster), cluster.audit()
    cluster.patch(DEPLOYMENT, MANAGER, HOME, spec={"minReadySeconds": 500, "progressDeadlineSeconds": 900})
    swap(variant)
    eventually(lambda: sorted(node.images()), equals=[IMAGE, NEW_IMAGE], timeout=120)
    stays(lambda: audit.writes(user=DEFAULT_USER, history=True), equals=[])
    assert "writing nothing, while HNC has ready replicas" in node.log
    cluster.patch(DEPLOYMENT, MANAGER, HOME, spec={"minReadySeconds": 0})
    eventually(node.images, equals=[NEW_IMAGE])

    top, child = assert_hedgerow_works(cluster, "quota")
    cluster.create(HRQ, "budget", top, spec={"hard": {"secrets": "1"}})
    eventually(lambda: all(cluster.get(RESOURCE_QUOTA, SINGLETON, name)["status"]["used"] for name in (top, child)))
    eventually(lambda: cluster.create(SECRET, "first", top))
    with refused(403, "hierarchical quota"):
        cluster.create(SECRET, "second", child)
    cluster.delete(ANCHOR, child, top)  # Kubernetes' own deletes reach the webhook here.
    cluster.wait_until_gone(ANCHOR, child, top)
    assert hooks(cluster) == registered
    # The fields that HNC's CRDs prune are never sent.
    assert audit.writes(ANCHOR.plural, HRQ.plural, about="shop", user=DEFAULT_USER) == []

    for short, variant, image in (
        ("plain", Variant(release=False), IMAGE),
        ("issued", Variant(cert_manager=True, names_rancher=False), OLD_IMAGE),
    ):
        node.install(variant, image=image)
        swap(variant)
        eventually(node.images, equals=[NEW_IMAGE], timeout=120)
        assert_hedgerow_works(cluster, short)
        assert cluster.find(CONFIG_MAP, "rancher", "shop-web") is None

    # At the very first start of the HA variant, the mounted Secret is still empty.
    node.install(Variant(ha=True), image=NEW_IMAGE, certified=False)
    eventually(lambda: "waiting for a certificate in /" in node.log, timeout=120)
    eventually(lambda: cluster.get(SECRET, "hnc-webhook-server-cert", HOME)["data"], timeout=120)
    node.remount()
    eventually(node.images, equals=[NEW_IMAGE] * 2, timeout=120)
    assert_hedgerow_works(cluster, "ha")
    node.assert_nothing_was_touched()


class Interruption(Exception):  # noqa: N818
    pass


def finishes(cluster, arguments, steps):
    """Run the command, and interrupt it after so many steps."""

    def say(line):
        if line.startswith(f"[{steps + 1}/"):
            raise Interruption

    async def run():
        async with Client(await connect(cluster.plane.kubeconfig)) as client:
            await command.migrate(client, command.parser().parse_args(arguments), say)

    with suppress(Interruption):
        asyncio.run(run())
        return True
    return False


def hedgerows_pods(cluster):
    return [name for name in cluster.names(POD, HOME) if name.startswith("hedgerow")]


def interrupt_at_each_step(cluster, arguments, after_each):
    """Let the command take one step more each time, and count the steps that it needs."""
    steps = 1
    while not finishes(cluster, arguments, steps):
        after_each()
        steps += 1
    return steps


def test_migrate_plans_switches_and_goes_back(cluster, node):
    def history():
        return {name for name in cluster.names(CONFIG_MAP, HOME) if name.startswith(HISTORY_MAPS)}

    def installation():
        kinds = (DEPLOYMENT, SERVICE, SERVICE_ACCOUNT, CONFIG_MAP, SECRET)
        held = [(kind, HOME) for kind in kinds] + [(CLUSTER_ROLE, "")]
        specs = {
            (kind, item["metadata"]["name"]): item.get("spec") for kind, at in held for item in cluster.list(kind, at)
        }
        for name in history():  # It outlasts a rollback, as it does an uninstall.
            specs.pop((CONFIG_MAP, name), None)
        return specs, hooks(cluster), cluster.get(API_SERVICE, SUBTREE_API)["spec"]

    def admission_answers():
        eventually(lambda: cluster.create(HIERARCHY, "hierarchy", "taken", spec={}, dry_run=True))

    node.install(Variant(quotas=True, ha=True, release=False))
    subtree = {"group": f"resources.{HNC}", "version": "v1alpha2", "groupPriorityMinimum": 10, "versionPriority": 10}
    service = {"name": "hnc-resourcelist", "namespace": HOME}
    cluster.create(API_SERVICE, SUBTREE_API, spec=subtree | {"service": service, "insecureSkipTLSVerify": True})
    eventually(lambda: cluster.find(CONFIG_MAP, "kube-root-ca.crt", HOME))
    before, edit_role = installation(), cluster.get(CLUSTER_ROLE, "hnc-edit")
    definition, audit = cluster.get(CRD, f"{ANCHOR.plural}.{HNC}"), cluster.audit()

    plan = node.hedgerow("migrate", *SMALL).stdout
    for line in (
        "No copy, generated quota, tree label or managed label changes",
        f"update CustomResourceDefinition {ANCHOR.plural}.{HNC}",
        f"update Deployment {HOME}/{MANAGER}-ha: scale to 0",
        f"delete APIService {SUBTREE_API}",
        f'update Namespace "shop": set label "{HAS_CHILDREN}=true"',
        'update Namespace "shop-ci": record its ancestry',
        "CPU limit of 100m",
    ):
        assert line in plan
    refusal = node.hedgerow("migrate", "--apply", "--set", "stripOwnershipMarks=true", check=False)
    assert (refusal.returncode, "4 change(s) need consent" in refusal.stderr) == (1, True)
    assert 'update ConfigMap "shop-ci/marked": differs from the source in "shop"' in refusal.stdout
    assert [write for write in audit.writes(user="admin") if not write.resource.startswith("pods/")] == []

    assert not finishes(cluster, ["--apply", *SMALL], steps=3)
    assert finishes(cluster, ["--rollback"], steps=7)
    assert installation() == before

    def between_steps():
        admission_answers()
        if cluster.get(DEPLOYMENT, MANAGER, HOME)["spec"]["replicas"]:
            assert audit.writes(user=HEDGEROW_USER, history=True) == []

    assert interrupt_at_each_step(cluster, ["--apply", *SMALL], between_steps) == 8
    _, child = assert_hedgerow_works(cluster, "after")
    eventually(lambda: ANCESTRY in cluster.annotations("shop-ci"))
    node.assert_nothing_was_touched()
    eventually(lambda: cluster.get(ANCHOR, "shop-ci", "shop-web")["status"]["conditions"][0]["reason"], equals="Ready")
    assert cluster.get(CRD, definition["metadata"]["name"])["metadata"]["uid"] == definition["metadata"]["uid"]
    assert cluster.get(CLUSTER_ROLE, "hnc-edit") == edit_role
    assert (node.images(), cluster.find(API_SERVICE, SUBTREE_API)) == ([], None)

    eventually(lambda: story(cluster, child))
    recorded = history()
    assert interrupt_at_each_step(cluster, ["--rollback"], admission_answers) == 7
    assert (installation(), recorded - history()) == (before, set())
    assert (node.images(), hedgerows_pods(cluster)) == ([IMAGE] * 2, [])
    assert cluster.names(NAMESPACE, labels=HAS_CHILDREN) == []
    assert [name for name in cluster.names(NAMESPACE) if cluster.annotations(name).keys() & NOTES] == []
    assert "nothing to roll back" in node.hedgerow("migrate", "--rollback").stdout
    node.assert_nothing_was_touched()


def test_hnc_1_0_from_a_chart_with_other_names_is_taken_over_and_given_back(cluster, node):
    def registered():
        return {
            (kind, each["metadata"]["name"]): each["webhooks"]
            for kind in WEBHOOK_CONFIGURATIONS
            for each in cluster.list(kind)
        }

    def between_steps():
        eventually(lambda: cluster.create(HIERARCHY, "hierarchy", "taken", spec={}, dry_run=True))
        if cluster.get(DEPLOYMENT, CHART_MANAGER, HOME)["spec"]["replicas"]:
            assert {write.resource for write in audit.writes(user=HEDGEROW_USER)} <= {SECRET.plural}  # Its certificate.

    node.install(Variant(quotas=True, ha=True), chart=True)
    ranchers = {"cattle.io/creator": "norman"}
    for namespace in ("shop", "shop-web"):
        eventually(lambda at=namespace: cluster.create(ROLE_BINDING, "rb", at, labels=ranchers, **binding(at)))
    own, before, audit = cluster.get(ROLE_BINDING, "rb", "shop-web"), registered(), cluster.audit()

    assert f"HNC runs here as Deployment {HOME}/{CHART_MANAGER}" in node.hedgerow("install", check=False).stderr
    plan = node.hedgerow("migrate", *SMALL).stdout
    assert "No copy, generated quota, tree label or managed label changes" in plan
    assert "delete ValidatingWebhookConfiguration hnc-controller-validating-webhook-configuration" in plan

    for steps in (4, 6):
        assert not finishes(cluster, ["--apply", *SMALL], steps)
        between_steps()
    assert finishes(cluster, ["--apply", *SMALL], steps=8)
    assert (registered().keys(), node.images()) == (WEBHOOK_CONFIGURATIONS.items(), [])
    assert_hedgerow_works(cluster, "chart")
    assert cluster.get(ROLE_BINDING, "rb", "shop-web") == own

    assert finishes(cluster, ["--rollback"], steps=7)
    assert (registered(), node.images(), hedgerows_pods(cluster)) == (before, [OLD_IMAGE] * 2, [])


@pytest.mark.parametrize(("major", "forcing"), [(3, []), (4, ["--force-conflicts"])], ids=["helm3", "helm4"])
def test_the_chart_adopts_hnc_and_waits_for_it(cluster, node, tmp_path, major, forcing):
    node.install(Variant(quotas=True))
    adopted = [(SERVICE, WEBHOOK_SERVICE, HOME), (CRD, f"{CONFIG.plural}.{HNC}"), *WEBHOOK_CONFIGURATIONS.items()]
    uids = [cluster.get(*address)["metadata"]["uid"] for address in adopted]
    certificate, audit = cluster.get(SECRET, "hnc-webhook-server-cert", HOME)["data"], cluster.audit()

    values = yaml.safe_load(node.hedgerow("migrate", "--values", *SMALL).stdout)
    helm = Helm(major, tmp_path, cluster.plane.kubeconfig)
    helm("install", "hedgerow", CHART, "-n", HOME, "--take-ownership", *forcing, values=values)
    eventually(lambda: len(node.pids("hedgerow")), equals=2, timeout=120)
    stays(lambda: audit.writes(user=HEDGEROW_USER, history=True), equals=[])

    cluster.patch(DEPLOYMENT, MANAGER, HOME, spec={"replicas": 0})
    eventually(lambda: cluster.list(POD, HOME, labels="control-plane=controller-manager"), equals=[])
    assert_hedgerow_works(cluster, "helm")
    node.assert_nothing_was_touched()
    assert [cluster.get(*address)["metadata"]["uid"] for address in adopted] == uids
    assert cluster.get(SECRET, "hnc-webhook-server-cert", HOME)["data"] == certificate
    for mode in ("--apply", "--rollback"):
        assert node.hedgerow("migrate", mode, check=False).returncode == 1
    assert cluster.find(SECRET, "hedgerow-migration", HOME) is None
