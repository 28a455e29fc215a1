"""The parent annotation on a new Namespace, `requireParent`, and warnings of keys that do nothing."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

from cli.install.values import Values
from tests.support.api import Refused, refused
from tests.support.kinds import (
    ANCHOR,
    CLUSTER_ROLE,
    CONFIG_MAP,
    HIERARCHY,
    HNC,
    MUTATING,
    NAMESPACE,
    SUBNAMESPACE_OF,
    TREE_SUFFIX,
    VALIDATING,
    WEBHOOK_CONFIGURATIONS,
)
from tests.support.policies import CLUSTER_POLICY, NAMESPACE_POLICY
from tests.support.waiting import eventually

PARENT, PENDING = f"{HNC}/parent", f"{HNC}/pending-parent"
TIER, ENFORCE = "managed.test/tier", "pod-security.kubernetes.io/enforce"


def place(api, name, parent, **fields):
    return api.create(NAMESPACE, name, annotations={PARENT: parent} | fields.pop("annotations", {}), **fields)


def is_settled(cluster, name):
    return PENDING not in cluster.annotations(name)


def namespace_creator(cluster):
    rules = [{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["create", "get", "patch"]}]
    cluster.create(CLUSTER_ROLE, role := cluster.name("creator"), rules=rules)
    return cluster.tenant("argo", role=role)


def test_a_new_namespace_is_in_its_tree_from_its_first_version(cluster):
    root = cluster.namespace("root")
    cluster.set_hierarchy(root, labels={TIER: "gold"})
    p, name = cluster.namespace("p", root, labels={ENFORCE: "baseline"}), cluster.name("app")
    cluster.create(CONFIG_MAP, "settings", root)

    first = place(cluster, name, f" {p.upper()}\n")
    due = {root + TREE_SUFFIX: "2", p + TREE_SUFFIX: "1", TIER: "gold", ENFORCE: "baseline"}
    cluster.wait_for_copy(CONFIG_MAP, "settings", name)
    eventually(lambda: is_settled(cluster, name))
    for version in (first, *cluster.history(NAMESPACE, name, first["metadata"]["resourceVersion"])):
        assert version["metadata"]["labels"].items() >= due.items()
    assert (cluster.hierarchy(name)["spec"], cluster.conditions(name)) == ({"parent": p}, set())
    assert cluster.names(ANCHOR, p) == []

    generated = place(cluster, "", p, generateName=cluster.name("gen-"))["metadata"]
    assert generated["labels"].items() >= due.items()
    eventually(lambda: cluster.children(p), equals=[name, generated["name"]])


def test_it_is_checked_as_a_move(cluster):
    p, other, name = cluster.namespace("p"), cluster.namespace("other"), cluster.name("app")
    argo = namespace_creator(cluster)
    with refused(403, "does not administer", p):
        place(argo, name, p)
    with refused(403, "does not exist"):
        place(cluster, name, cluster.name("absent"))
    with refused(403, "is not managed"):
        place(cluster, name, "excluded")
    with refused(422, "cannot be the name"):
        place(cluster, name, "a/b")
    with refused(409, "another place"):
        place(cluster, name, p, annotations={SUBNAMESPACE_OF: other})
    assert PENDING not in argo.create(NAMESPACE, name, annotations={PENDING: p})["metadata"].get("annotations", {})
    with refused(403, "it is Hedgerow's"):
        argo.patch(NAMESPACE, name, annotations={PENDING: p})

    cluster.tenant("argo", p)
    cluster.create(NAMESPACE_POLICY, "policy", p, spec={"limits": {"maxNamespaces": 2}})

    def attempt(number):
        try:
            return bool(place(argo, cluster.name(f"n{number}"), p))
        except Refused as error:
            return "maxNamespaces" not in error.message and error.message

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(attempt, range(6)), key=str) == [False] * 4 + [True] * 2


def test_afterwards_the_annotation_moves_nothing(cluster):
    p, q, name = cluster.namespace("p"), cluster.namespace("q"), cluster.name("app")
    place(cluster, name, p)
    eventually(lambda: is_settled(cluster, name))
    with refused(403, "only places a new namespace", "kubectl hns move"):
        cluster.patch(NAMESPACE, name, annotations={PARENT: q})

    cluster.set_parent(name, q)
    cluster.patch(NAMESPACE, name, annotations={PARENT: p, "example.test/synced": "again"})
    backup = cluster.get(NAMESPACE, name)["metadata"]
    restored = cluster.create(
        NAMESPACE, cluster.name("restored"), labels={q + TREE_SUFFIX: "1"}, annotations={PARENT: p}, dry_run=True
    )
    assert backup["labels"][q + TREE_SUFFIX] == "1"
    assert p + TREE_SUFFIX not in restored["metadata"]["labels"]
    cluster.patch(NAMESPACE, name, annotations={PARENT: q})
    cluster.patch(NAMESPACE, name, annotations={PARENT: p, f"{HNC}/movable": "true"})
    assert (cluster.ancestors(name), [each for each in cluster.warnings if "movable" in each]) == ([q], [])

    cluster.delete(HIERARCHY, "hierarchy", name)
    eventually(lambda: cluster.ancestors(name), equals=[])


def test_it_fails_closed_if_only_the_mutating_webhook_is_missed(cluster):
    p, configuration = cluster.namespace("p"), WEBHOOK_CONFIGURATIONS[MUTATING]
    webhooks = cluster.get(MUTATING, configuration)["webhooks"]
    cluster.patch(MUTATING, configuration, webhooks=webhooks[1:])
    try:
        name = cluster.name("app")
        eventually(
            lambda: name + TREE_SUFFIX not in cluster.create(NAMESPACE, name, dry_run=True)["metadata"]["labels"]
        )
        with refused(503, "has not labelled it"):
            place(cluster, name, p)
    finally:
        cluster.patch(MUTATING, configuration, webhooks=webhooks)
    eventually(lambda: place(cluster, name, p, dry_run=True))


@pytest.fixture
def requiring(cluster):
    def is_registered():
        webhooks = cluster.get(VALIDATING, WEBHOOK_CONFIGURATIONS[VALIDATING])["webhooks"]
        return any(each.get("rules") for each in webhooks if each["name"] == f"new-roots.{HNC}")

    assert not is_registered()
    cluster.create(CLUSTER_POLICY, "cluster", spec={"isolation": {"requireParent": {"roots": [cluster.name("r-*")]}}})
    try:
        eventually(is_registered)
        yield
    finally:
        cluster.unchecked.delete(CLUSTER_POLICY, "cluster")
    eventually(lambda: not is_registered())


def test_require_parent_admits_only_listed_roots_even_in_an_outage(cluster, hedgerow, requiring):
    root, stray = cluster.namespace("r-acme"), cluster.name("stray")
    restored = {"velero.io/restore-name": "monday"}
    with refused(403, "requireParent", PARENT):
        cluster.create(NAMESPACE, stray)
    argo = namespace_creator(cluster)
    for disguise in ({"labels": restored}, {"annotations": {f"{HNC}/managed-by": "x"}}, {"annotations": {PARENT: ""}}):
        with refused(403, "requireParent"):
            argo.create(NAMESPACE, stray, **disguise)
    cluster.create(NAMESPACE, stray, labels=restored, dry_run=True)
    cluster.create(NAMESPACE, "excluded", dry_run=True)
    cluster.subnamespace("sub", root)
    with refused(409, "already exists") as caught:  # After this one answer, `helm --create-namespace` goes on.
        argo.create(NAMESPACE, place(cluster, cluster.name("full"), root)["metadata"]["name"])
    assert caught.error.reason == "AlreadyExists"

    with hedgerow.stopped():
        for annotations in ({}, {PARENT: root}, {PENDING: root}):
            with refused(500, "failed calling webhook"):
                cluster.create(NAMESPACE, stray, annotations=annotations)
        cluster.create(NAMESPACE, "excluded", dry_run=True)
        for installed in (Values().namespace, Values().node_agent.namespace):
            with refused(409, "already exists") if cluster.find(NAMESPACE, installed) else nullcontext():
                argo.create(NAMESPACE, installed, dry_run=True)
        insisting = {f"{HNC}/standalone": "true"}
        cluster.create(NAMESPACE, stray, annotations=insisting, dry_run=True)
        with refused(500, "failed calling webhook"):
            argo.create(NAMESPACE, stray, annotations=insisting)


def test_a_key_that_does_nothing_gets_a_warning_once(cluster):
    p = cluster.namespace("p", annotations={f"{HNC}/parnet": "x"}, labels={PARENT: "x"})
    cluster.subnamespace("c", p)
    cluster.patch(ANCHOR, cluster.name("c"), p, annotations={PARENT: "x"})
    cluster.create(CONFIG_MAP, "settings", p, annotations={f"{HNC}/treeSelect": "x"})
    cluster.patch(NAMESPACE, p, annotations={"example.test/other": "x"})
    assert [each.replace('\\"', "").split('"')[1] for each in cluster.warnings] == [
        f"label {PARENT} has no effect here; set it as an annotation on the Namespace",
        f"annotation {HNC}/parnet is not known, and has no effect; the nearest known key is {PARENT}",
        f"annotation {PARENT} has no effect here; set it as an annotation on the Namespace",
        f"annotation {HNC}/treeSelect is not known, and has no effect; "
        f"the nearest known key is propagate.{HNC}/treeSelect",
    ]
