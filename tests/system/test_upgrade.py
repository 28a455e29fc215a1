"""An upgrade from the last release, with its own manifests, changes only what it is meant to."""

from pprint import pformat

import pytest

from shared.api.features.history import REQUEST_PAGES
from tests.support import scenes
from tests.support.census import Place, census, differences
from tests.support.kinds import HEDGEROW_USER, HNC, LEASE, NAMESPACE, NOTES
from tests.support.policies import POLICY
from tests.support.quotas import ALLOWANCE, SINGLETON
from tests.support.releases import HOME, RELEASED, UpgradeNode, export
from tests.support.waiting import eventually, passes, stays

ANCESTRY = f"metadata.annotations.{HNC}/ancestry"
SMALL = "--set=manager.replicas=1,webhook.replicas=1"

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return export(RELEASED, tmp_path_factory.mktemp("released"))


@pytest.fixture
def cluster(bare_cluster):
    return bare_cluster


@pytest.fixture
def node(cluster, released):
    with UpgradeNode(cluster, released) as node:
        yield node


def writes(audit):
    """Give all that Hedgerow has written but for its Lease."""
    found = [*audit.writes(history=True), *audit.writes(user=f"{HEDGEROW_USER}-webhook", history=True)]
    return [each for each in found if each.resource != LEASE.plural]


def at_rest(cluster, node):
    """Wait until the present controller leads and has no more to write, and take a census."""
    eventually(node.has_leader, equals=True, timeout=90)

    def is_quiet():
        audit = cluster.audit()
        stays(lambda: writes(audit), equals=[], seconds=3)

    eventually(passes(is_quiet), timeout=90)
    return census(cluster)


def upgrade(cluster, node, built, *values, removed=()):
    """Build scenes on the last release, upgrade and restart. Give what differs, but for Hedgerow's notes."""
    node.install_earlier(SMALL, *values)
    for scene in built:
        scene(cluster)
    before, audit = at_rest(cluster, node), cluster.audit()
    assert not any(ANCESTRY in fields for fields in before.values()), "the earlier code was not what ran"

    node.upgrade(SMALL, *values)
    after = at_rest(cluster, node)
    of_history = set(audit.writes(history=True)) - set(audit.writes())
    assert {each.name for each in of_history} == {*REQUEST_PAGES, "hedgerow-history-seen-0"}
    deletions = [each for each in writes(audit) if each.verb.startswith("delete") and each.namespace != HOME]
    assert {(each.namespace, each.name) for each in deletions} == {(place.namespace, place.name) for place in removed}
    for place in removed:
        del before[place]
    assert {place: after.get(place, {}).get("metadata.uid") for place in before} == {
        place: fields["metadata.uid"] for place, fields in before.items()
    }
    assert pod_security(after) == pod_security(before)
    generated = [fields for place, fields in after.items() if place.name == SINGLETON]
    assert not generated or any(f"metadata.annotations.{ALLOWANCE}" in fields for fields in generated)
    for name in cluster.names(NAMESPACE):
        if (parent := cluster.hierarchy(name)["spec"].get("parent")) and cluster.find(NAMESPACE, parent):
            assert f"{parent}=" in after[Place("Namespace", "", name)][ANCESTRY]

    audit = cluster.audit()
    node.restart()
    assert at_rest(cluster, node) == after
    assert writes(audit) == []
    assert "forbidden" not in node.log
    notes = {f"metadata.annotations.{key}" for key in (*NOTES, ALLOWANCE)}
    return {key: values for key, values in differences(before, after).items() if key[1] not in notes}


def pod_security(counted):
    prefix = f"metadata.labels.{scenes.POD_SECURITY}"
    return {(at.name, path): value for at in counted for path, value in counted[at].items() if path.startswith(prefix)}


def test_a_varied_cluster_is_upgraded_in_place(cluster, node):
    managed = r"--set=managedNamespaceLabels={managed\\.test/.*},managedNamespaceAnnotations={managed\\.test/.*}"
    name, rules = cluster.name, f"metadata.annotations.{HNC}/has-rules"
    token = Place("Secret", name("project-child"), "default-dockercfg-x7k2p")
    changed = upgrade(cluster, node, scenes.VARIED, managed, removed=[token])
    revoked = Place("Secret", name("backup-child"), "revoked"), "data.k"
    assert changed.keys() == {
        # Locks and limits are marked, so that their loss is noticed.
        (Place("Namespace", "", name("fleet")), rules),
        (Place("Namespace", "", name("ruled")), rules),
        # A rule whose author is not known keeps its say over every kind.
        (Place("NamespacePolicy", name("ruled"), "policy"), f"metadata.annotations.{POLICY}/ruled-kinds"),
        revoked,
        (Place("Secret", name("project-child"), "deployed"), "metadata.labels.kapp.k14s.io/app"),
        (Place("HNCConfiguration", "", "config"), "status.resources"),  # It counts one copy fewer.
    }, pformat(changed)
    assert changed[revoked] == ("dg==", None)


def test_managed_pod_security_is_not_tightened(cluster, node):
    managed = r"--set=managedNamespaceLabels={pod-security\\.kubernetes\\.io/.*}"
    assert upgrade(cluster, node, [scenes.managed_pod_security], managed) == {}
