"""BaselineBindings, judged by what a member of the platform group can really do."""

import pytest

from shared.forest.copies.bindings import NOT_ALLOWED
from tests.support.api import refused
from tests.support.kinds import (
    ANCHOR,
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    CONFIG_MAP,
    HIERARCHY,
    NAMESPACE,
    RBAC,
    ROLE,
    ROLE_BINDING,
    SUBNAMESPACE_OF,
    binding,
)
from tests.support.policies import BASELINE, BASELINE_LABEL, POLICY, conditions
from tests.support.quotas import limit
from tests.support.waiting import eventually, stays

NONE = "propagate.hnc.x-k8s.io/none"
READY = {"Ready": ("True", "Ready")}


class Platform:
    """One BaselineBinding, and a member of the group that it names."""

    def __init__(self, cluster):
        self.name = cluster.name("platform")
        self.subjects = [{"apiGroup": RBAC, "kind": "Group", "name": self.name}]
        self.member = cluster.as_user(cluster.name("engineer"), self.name)
        self._cluster = cluster

    def spec(self, **spec):
        return {"clusterRole": "admin", "subjects": [{"kind": "Group", "name": self.name}], **spec}

    def cover(self, *subtrees, **spec):
        self._cluster.create(BASELINE, self.name, spec=self.spec(subtrees=subtrees, **spec))

    def change(self, **spec):
        self._cluster.patch(BASELINE, self.name, spec=spec)

    def conditions(self):
        return conditions(self._cluster.get(BASELINE, self.name))

    def status(self):
        return self._cluster.get(BASELINE, self.name)["status"]

    def binding(self, namespace):
        return self._cluster.find(ROLE_BINDING, self.name, namespace)

    def uid(self, namespace):
        return eventually(lambda: self.binding(namespace))["metadata"]["uid"]

    def gains(self, *namespaces):
        for namespace in namespaces:
            eventually(lambda namespace=namespace: self.member.create(CONFIG_MAP, "proof", namespace, dry_run=True))

    def lacks(self, *namespaces):
        for namespace in namespaces:
            eventually(lambda namespace=namespace: not self.member.can("create", CONFIG_MAP, namespace))
            with refused(403):
                self.member.create(CONFIG_MAP, "proof", namespace, dry_run=True)


@pytest.fixture
def platform(cluster):
    return Platform(cluster)


def messages(cluster, namespace, reason):
    return [event["message"] for event in cluster.events(namespace) if event["reason"] == reason]


def test_access_follows_the_tree(cluster, platform):
    p, outside = cluster.namespace("p"), cluster.namespace("outside")
    left, right, private = (cluster.namespace(short, p) for short in ("left", "right", "private"))
    opted_out = {"labels": {BASELINE_LABEL: "false"}, "annotations": {NONE: "true"}}
    moved = cluster.namespace("moved", left, **opted_out)
    tenant, audit = cluster.tenant("tenant", p), cluster.audit()
    platform.cover(p, excludeSubtrees=[private], excludeRoots=[cluster.name("kube-*")])

    platform.gains(p, moved)
    made = tenant.subnamespace("kube-x", p)
    assert platform.binding(made)  # As soon as its anchor says Ok.
    hidden = cluster.subnamespace("hidden", private)

    platform.gains(made)
    eventually(lambda: (platform.status()["desired"], platform.status()["ready"]), equals=(5, 5))
    assert platform.conditions() == READY
    platform.lacks(private, hidden, outside)
    metadata = platform.binding(made)["metadata"]
    assert metadata["labels"] == {BASELINE_LABEL: "true", "app.kubernetes.io/managed-by": "hedgerow"}
    assert metadata["annotations"] == {NONE: "true"}
    (owner,) = metadata["ownerReferences"]
    assert (owner["uid"], owner["controller"]) == (cluster.get(BASELINE, platform.name)["metadata"]["uid"], True)
    assert "finalizers" not in metadata | cluster.get(BASELINE, platform.name)["metadata"]

    below, before = cluster.subnamespace("below", moved), platform.binding(moved)
    cluster.set_parent(moved, right)
    stays(lambda: platform.binding(moved), equals=before, seconds=0.5)
    cluster.set_parent(moved, outside)
    platform.lacks(moved, below)
    cluster.set_parent(moved, p)
    platform.gains(moved, below)
    platform.change(excludeSubtrees=[left])
    platform.lacks(left)
    platform.gains(private, hidden)

    cluster.delete(BASELINE, platform.name)
    eventually(lambda: cluster.list(ROLE_BINDING, fields=f"metadata.name={platform.name}"), equals=[])
    assert audit.writes("clusterrolebindings") == []


def test_all_namespaces_means_the_managed_ones_less_the_excluded_roots(cluster, platform):
    p, system = cluster.namespace("p"), cluster.namespace("kube-x")
    below = cluster.subnamespace("below", system)
    spec = platform.spec(allNamespaces=True, excludeRoots=["default", cluster.name("kube-*")])

    cluster.create(BASELINE, platform.name, spec=spec)

    platform.gains(p)
    eventually(platform.conditions, equals=READY)
    platform.lacks(system, below, "default", "kube-system", "hnc-system")


def test_a_tenant_cannot_remove_the_access_with_the_webhook_up_or_down(cluster, hedgerow, platform):
    p, outside = cluster.namespace("p"), cluster.namespace("outside")
    tenant, name = cluster.tenant("tenant", p), platform.name
    doomed = tenant.subnamespace("doomed", p)
    platform.cover(p)
    platform.gains(p, doomed)
    owners = platform.binding(p)["metadata"]["ownerReferences"]
    another = {"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "gone"}
    attempts = [
        lambda: tenant.patch(ROLE_BINDING, name, p, ownerReferences=[*owners, another]),
        lambda: tenant.delete(ROLE_BINDING, name, p),
        lambda: tenant.patch(ROLE_BINDING, name, p, subjects=None),
        lambda: tenant.patch(ROLE_BINDING, name, p, labels={BASELINE_LABEL: None}),
        lambda: tenant.patch(ROLE_BINDING, name, p, annotations={NONE: None}),
        lambda: tenant.patch(ROLE_BINDING, name, p, ownerReferences=None),
        lambda: tenant.patch(ROLE_BINDING, name, p, finalizers=["example.test/hold"]),
    ]

    for attempt in attempts:
        with refused(403, "BaselineBinding", name):
            attempt()
    with refused(403, "choose another"):
        tenant.create(ROLE_BINDING, name, p, **binding("someone", "view"))
    with refused(403, BASELINE_LABEL):
        tenant.create(ROLE_BINDING, "forged", p, labels={BASELINE_LABEL: "true"}, **binding("someone", "view"))
    with refused(403):
        tenant.delete(BASELINE, name)
    tenant.patch(ROLE_BINDING, name, p, labels={"theirs": "kept"})
    cluster.create(ROLE_BINDING, name, outside, **binding("someone", "view"))
    tenant.delete(ANCHOR, doomed, p)
    eventually(lambda: cluster.is_going(doomed))

    with hedgerow.stopped():
        for attempt in attempts:
            with refused(500, "failed calling webhook"):
                attempt()
        with refused(500, "failed calling webhook"):
            platform.change(clusterRole="view")
        assert platform.member.list(CONFIG_MAP, p)
        eventually(lambda: platform.binding(doomed), equals=None, timeout=60)


def test_without_webhooks_tampering_is_repaired_and_others_metadata_is_kept(cluster, platform):
    p = cluster.namespace("p")
    tenant, name = cluster.tenant("tenant", p), platform.name
    platform.cover(p)
    first = platform.uid(p)

    with cluster.webhooks_off():
        tenant.delete(ROLE_BINDING, name, p)
        eventually(lambda: platform.uid(p) != first)
        second, theirs = (
            platform.uid(p),
            {"labels": {"theirs": "1", BASELINE_LABEL: None}, "annotations": {"note": "2"}},
        )
        tenant.patch(ROLE_BINDING, name, p, subjects=binding("someone")["subjects"], **theirs)
        eventually(lambda: platform.binding(p)["subjects"], equals=platform.subjects)
        assert platform.uid(p) == second

    platform.change(clusterRole="view")
    platform.lacks(p)
    eventually(lambda: platform.member.list(CONFIG_MAP, p))
    metadata = platform.binding(p)["metadata"]
    assert metadata["uid"] != second
    assert (metadata["labels"]["theirs"], metadata["annotations"]["note"]) == ("1", "2")

    cluster.unchecked.patch(ROLE_BINDING, name, p, finalizers=["example.test/hold"])
    platform.change(excludeSubtrees=[p])
    eventually(lambda: "subjects" not in platform.binding(p))
    cluster.unchecked.patch(ROLE_BINDING, name, p, finalizers=None)


def test_a_predecessors_bindings_are_adopted_in_place_and_others_reported_or_replaced(cluster, platform):
    same, other, name = cluster.namespace("same"), cluster.namespace("other"), platform.name
    child = cluster.subnamespace("child", same)
    cluster.create(ROLE_BINDING, name, same, **binding("") | {"subjects": platform.subjects})
    theirs = cluster.create(ROLE_BINDING, name, other, **binding("auditor", "view"))
    uids, audit = [platform.uid(same), platform.uid(child)], cluster.audit()

    platform.cover(same, other)

    eventually(lambda: (platform.status()["desired"], platform.status()["ready"]), equals=(3, 2))
    assert platform.conditions() == {"Ready": ("False", "Conflict")}
    assert platform.status()["conflicts"] == [
        {"namespace": other, "message": 'It binds ClusterRole "view" for User "auditor"'}
    ]
    assert [platform.uid(same), platform.uid(child)] == uids
    assert cluster.inherited_from(ROLE_BINDING, name, child) is None
    assert {write.verb for write in audit.writes("rolebindings", about=name)} == {"patch"}
    assert platform.binding(other) == theirs
    assert f'{name}: ClusterRole "admin" for Group "{name}", since spec.subtrees lists "{other}"; in conflict' in (
        cluster.hns("explain", other).stdout
    )

    platform.change(onConflict="Replace")
    platform.gains(other)
    (record,) = eventually(lambda: messages(cluster, other, "BindingReplaced"))
    assert 'ClusterRole "view" for User "auditor"' in record
    eventually(platform.conditions, equals=READY)
    assert "conflicts" not in platform.status()

    cluster.delete(BASELINE, name, cascade="Orphan")
    cluster.wait_until_gone(BASELINE, name)
    stays(lambda: platform.binding(same), seconds=0.5)
    cluster.delete(ROLE_BINDING, name, same)


def test_a_baseline_beats_a_propagated_binding_without_a_fight(cluster, platform):
    p, name = cluster.namespace("p"), platform.name
    c, sibling = cluster.subnamespace("c", p), cluster.subnamespace("sibling", p)
    cluster.create(ROLE_BINDING, name, p, **binding("auditor", "view"))
    cluster.wait_for_copy(ROLE_BINDING, name, c)

    platform.cover(c)

    platform.gains(c, cluster.subnamespace("g", c))
    eventually(lambda: any(c in message for message in messages(cluster, p, "CannotPropagateObject")))
    audit = cluster.audit()
    cluster.patch(ROLE_BINDING, name, p, labels={"edited": "yes"})
    eventually(lambda: platform.binding(sibling)["metadata"]["labels"]["edited"])
    stays(lambda: audit.writes("rolebindings", about=c), equals=[], seconds=1)

    platform.change(subtrees=[sibling])
    eventually(lambda: cluster.inherited_from(ROLE_BINDING, name, c), equals=p)


def test_status_names_what_is_missing_and_one_failure_holds_up_nothing_else(cluster, platform, proxy):
    p, role, coming = cluster.namespace("p"), cluster.name("role"), cluster.name("coming")
    stuck, orphan = cluster.subnamespace("stuck", p), cluster.namespace("orphan", p)
    cluster.hedgerow.restart(through=proxy)

    with proxy.failing(f"POST .*/{stuck}/rolebindings", 500):
        platform.cover(p, coming, clusterRole=role)
        eventually(lambda: platform.conditions()["Ready"], equals=("False", "WriteFailed"))
        assert platform.conditions().keys() == {"Ready", "RoleMissing", "SubtreeMissing"}
        eventually(lambda: messages(cluster, stuck, "CannotUpdateBaseline"))
        kept = platform.uid(orphan)
    eventually(lambda: platform.binding(stuck))
    cluster.create(CLUSTER_ROLE, role, rules=[{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create"]}])
    platform.gains(stuck, cluster.namespace("coming"))
    eventually(platform.conditions, equals=READY)

    cluster.unchecked.patch(HIERARCHY, "hierarchy", orphan, spec={"parent": cluster.name("gone")})
    eventually(lambda: "ActivitiesHalted" in platform.conditions())
    assert platform.uid(orphan) == kept

    # The move is seen before the edit that made its destination part of the scope.
    outside = cluster.namespace("outside")
    with proxy.holding("WATCH .*/baselinebindings"):
        platform.change(subtrees=[p, outside])
        cluster.set_parent(orphan, outside)
        stays(lambda: platform.uid(orphan), equals=kept, seconds=1)
    platform.gains(outside)


def test_writing_the_kind_is_not_enough_to_grant_a_role_or_take_an_excluded_name(cluster, platform):
    p, role, name = cluster.namespace("p"), cluster.name("writer"), platform.name
    rules = [
        {"apiGroups": [POLICY], "resources": [BASELINE.plural], "verbs": ["*"]},
        {"apiGroups": [RBAC], "resources": ["clusterroles"], "verbs": ["bind"], "resourceNames": ["view"]},
    ]
    cluster.create(CLUSTER_ROLE, role, rules=rules)
    writer, tenant, reserved = (
        cluster.tenant("writer", role=role),
        cluster.tenant("tenant", p),
        cluster.name("reserved"),
    )

    with refused(403, "bind", "cluster-admin"):
        writer.create(BASELINE, name, spec=platform.spec(subtrees=[p], clusterRole="cluster-admin"))
    writer.create(BASELINE, name, spec=platform.spec(subtrees=[p], clusterRole="view", excludeSubtrees=[reserved]))
    with refused(403, "bind", "admin"):
        writer.patch(BASELINE, name, spec={"clusterRole": "admin"})
    platform.change(clusterRole="edit")
    with refused(403, "bind", "edit"):
        writer.patch(BASELINE, name, spec={"subjects": binding(role)["subjects"]})
    writer.patch(BASELINE, name, labels={"harmless": "yes"})
    eventually(lambda: "SubtreeMissing" in platform.conditions())
    assert not writer.can("list", CONFIG_MAP, p)

    with refused(403, name, "excludes that name"):
        tenant.create(ANCHOR, reserved, p)
    creator = cluster.name("creator")
    cluster.create(CLUSTER_ROLE, creator, rules=[{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["create"]}])
    cluster.create(CLUSTER_ROLE_BINDING, creator, **binding(cluster.name("tenant"), creator))
    eventually(lambda: tenant.can("create", NAMESPACE))
    with refused(403, name, "excludes that name"):
        tenant.create(NAMESPACE, reserved, annotations={SUBNAMESPACE_OF: p})
    cluster.subnamespace("reserved", p)


def test_an_invalid_policy_is_refused_and_one_stored_anyway_changes_nothing(cluster, platform):
    p, q = cluster.namespace("p"), cluster.namespace("q")
    homeless = [{"kind": "ServiceAccount", "name": "robot"}]
    for spec, words in [
        ({"subtrees": [p], "subjects": homeless}, ("spec.subjects[0].namespace", "must state")),
        ({"subtrees": [p], "subjects": []}, ("spec.subjects", "at least 1")),
        ({"subtrees": [p], "allNamespaces": True}, ("spec", "exactly one")),
        ({"subtrees": [p], "excludeRoots": ["*x"]}, ("spec.excludeRoots[0]", "final")),
    ]:
        with refused(422, *words):
            cluster.create(BASELINE, platform.name, spec=platform.spec(**spec))
    everybody = [{"kind": "Group", "name": "system:authenticated"}]
    cluster.create(BASELINE, platform.name, spec=platform.spec(subtrees=[p], subjects=everybody), dry_run=True)
    assert "system:authenticated stands for nearly anybody" in cluster.warnings[-1]
    platform.cover(p)
    before = eventually(lambda: platform.binding(p))

    cluster.unchecked.patch(BASELINE, platform.name, spec={"subtrees": [q], "subjects": homeless})

    eventually(platform.conditions, equals={"Ready": ("False", "Invalid"), "Invalid": ("True", "Invalid")})
    assert "spec.subjects[0].namespace" in platform.status()["conditions"][0]["message"]
    assert (platform.binding(p), platform.binding(q)) == (before, None)


def test_it_waits_for_quotas_and_does_not_fight_the_collector_while_watches_lag(cluster, hedgerow, proxy):
    platform, p = Platform(cluster), cluster.namespace("p")
    limit(cluster, p, {"pods": 1})
    hedgerow.restart(through=proxy)
    platform.cover(p)
    before = platform.uid(p)
    with proxy.failing("POST .*/resourcequotas", 500) as fault:
        c = cluster.subnamespace("c", p, wait=False)
        eventually(lambda: fault.hits)
        stays(lambda: platform.binding(c), equals=None)
    eventually(lambda: cluster.anchor_state(c, p), equals="Ok")
    assert platform.binding(c)

    audit = cluster.audit()
    with proxy.holding("WATCH .*/baselinebindings"):
        cluster.delete(BASELINE, platform.name, cascade="Orphan")
        cluster.wait_until_gone(BASELINE, platform.name)
        stays(lambda: audit.writes("rolebindings", about=cluster.prefix), equals=[])
    stays(lambda: platform.binding(p)["metadata"]["uid"], equals=before)


def test_the_label_is_no_way_round_the_check_of_the_right_to_bind(cluster):
    p, check = cluster.namespace("p"), "hnc.x-k8s.io/bind-check"
    tenant, mine = cluster.tenant("tenant", p), binding(cluster.name("tenant"), "ops", "Role")
    tenant.create(ROLE, "ops", p, rules=[{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}])
    with refused(403, BASELINE_LABEL):
        tenant.create(ROLE_BINDING, "ops", p, labels={BASELINE_LABEL: "true"}, **mine)

    cluster.unchecked.create(ROLE_BINDING, "ops", p, labels={BASELINE_LABEL: "true"}, **mine)
    stored = tenant.patch(ROLE_BINDING, "ops", p, annotations={check: "yes"})
    assert stored["metadata"]["annotations"][check] == NOT_ALLOWED
