"""Who may write a profile, and who may make a namespace gain or shed one."""

import pytest

from tests.support.api import refused
from tests.support.kinds import (
    ANCHOR,
    CONFIG_MAP,
    HNC,
    HRQ,
    NAMESPACE,
    NETWORK_POLICY,
    RBAC,
    ROLE,
    Kind,
    pairs,
)
from tests.support.policies import CLUSTER_POLICY, NAMESPACE_POLICY, POLICY, PROFILE
from tests.support.profiles import CHOICE, ENFORCE, STATE, allow, entry, grant, rule, set_profile
from tests.support.waiting import eventually, passes

ENV = "managed.test/env"


def test_writing_a_profile_takes_the_rights_to_make_what_it_makes(cluster):
    author = allow(
        cluster,
        "author",
        rule("create", POLICY, "namespaceprofiles"),
        rule("create update delete", "", "configmaps"),
        rule("create update delete", RBAC, "rolebindings", "roles"),
        rule("create update delete", POLICY, "namespacepolicies"),
        rule("bind", RBAC, "clusterroles", names=["view"]),
    )

    def write(*objects, **spec):
        author.create(PROFILE, cluster.name("p"), spec={"objects": list(objects), **spec}, dry_run=True)

    write(entry(CONFIG_MAP, "a"), grant("b", "view", "${annotations[owner]}"))
    for words, template in (
        ("create networkpolicies", entry(NETWORK_POLICY, "n")),
        ('bind ClusterRole "admin"', grant("b", "admin", "g")),
        ("bind clusterroles", grant("b", "${namespace}", "g")),
        ("escalate", entry(ROLE, "r", rules=[])),
        ("update clusterpolicies", entry(NAMESPACE_POLICY, "policy", spec={})),
    ):
        with refused(403, words, "spec.objects[0]"):
            write(template)
    with refused(403, "update namespaces"):
        write(labels={ENFORCE: "privileged"})


def test_what_is_unknown_is_refused_by_name(cluster):
    def one(*arguments, **fields):
        return {"objects": [entry(*arguments, **fields)]}

    for words, spec in (
        (["${team}", "data.k"], one(CONFIG_MAP, "a", data={"k": "${team}"})),
        (["ConfigMapp", "did you mean ConfigMap"], one(Kind("v1", "ConfigMapp", ""), "a")),
        (["not namespaced"], one(CLUSTER_POLICY, "cluster")),
        (['no version "v9"'], one(Kind("networking.k8s.io/v9", "NetworkPolicy", ""), "a")),
        (["object.datta", "not a field"], one(CONFIG_MAP, "a", datta={})),
        (["data.port", "type string"], one(CONFIG_MAP, "a", data={"port": 80})),
        (["spec.ingress[0].form"], one(NETWORK_POLICY, "a", spec={"ingress": [{"form": []}]})),
        (["namePattern"], one(NAMESPACE_POLICY, "policy", spec={"limits": {"namePattern": "("}})),
        (["spec.match.subtree", "not known"], {"match": {"subtree": ["x"]}}),
        (["spec.match.selector", "not a label selector"], {"match": {"selector": "env in prod"}}),
        (["spec.match.selector", "string"], {"match": {"selector": {"matchLabels": {"env": "prod"}}}}),
    ):
        with refused(422, *words):
            cluster.create(PROFILE, cluster.name("p"), spec=spec, dry_run=True)


def test_a_choice_takes_the_verb_use_and_a_tenant_cannot_undo_it(cluster):
    root = cluster.namespace("root")
    tenant, user, child = cluster.tenant("tenant", root), cluster.name("tenant"), cluster.name("child")
    name = set_profile(cluster, "extra", entry(CONFIG_MAP, "extra"), labels={"extra": "yes"})
    with refused(403, "may not use"):
        tenant.create(ANCHOR, child, root, annotations={CHOICE: name})
    with refused(422, "there is no NamespaceProfile"):
        cluster.create(ANCHOR, child, root, annotations={CHOICE: "absent"})
    allow(
        cluster,
        "tenant",
        rule("use", POLICY, "namespaceprofiles", names=[name]),
        rule("patch", "", "namespaces", names=[child]),
    )
    cluster.hns("create", child, "-n", root, "--profile", name, "--as", user)
    eventually(lambda: cluster.anchor_state(child, root), equals="Ok")
    assert cluster.get(CONFIG_MAP, "extra", child)

    tenant.patch(ANCHOR, child, root, annotations={CHOICE: None})
    assert "stays chosen" in tenant.warnings[-1]
    with refused(403, "would shed"):
        tenant.patch(NAMESPACE, child, annotations={CHOICE: ""})
    with refused(403, "is Hedgerow's"):
        tenant.patch(NAMESPACE, child, annotations={STATE: "{}"})
    assert cluster.labels(child)["extra"] == "yes"
    cluster.patch(NAMESPACE, child, annotations={CHOICE: None})
    cluster.wait_until_gone(CONFIG_MAP, "extra", child)

    direct = cluster.create(NAMESPACE, cluster.name("direct"), labels={"extra": "no"}, annotations={CHOICE: name})
    assert direct["metadata"]["labels"]["extra"] == "yes"


@pytest.fixture
def tree(cluster):
    root = cluster.namespace("root")
    return root, cluster.tenant("tenant", root)


def test_a_tenant_neither_sheds_nor_gains_a_profile_by_a_label(cluster, tree):
    root, tenant = tree
    prod = cluster.subnamespace("prod", root, labels={ENV: "prod"})
    names = {}
    for env in ("prod", "dev"):
        match = {"subtrees": [root], "depth": 1, "selector": f"{ENV}={env}"}
        names[env] = set_profile(cluster, env, entry(NETWORK_POLICY, env, spec={"podSelector": {}}), match=match)

    with refused(403, "would shed", names["prod"]):
        tenant.patch(ANCHOR, prod, root, spec={"labels": None})
    with refused(403, "would shed", names["prod"]):
        tenant.set_hierarchy(root, labels={ENV: "other"})
    with refused(403, "would gain", names["dev"]):
        tenant.subnamespace("dev", root, labels={ENV: "dev"})
    allow(cluster, "tenant", rule("use", POLICY, "namespaceprofiles", names=[names["dev"]]))
    assert cluster.names(NETWORK_POLICY, tenant.subnamespace("dev", root, labels={ENV: "dev"})) == ["dev"]
    with refused(403, "would shed", names["prod"]):
        tenant.patch(ANCHOR, prod, root, spec={"labels": pairs({ENV: "dev"})})
    cluster.patch(ANCHOR, prod, root, spec={"labels": pairs({ENV: "dev"})})
    eventually(lambda: cluster.names(NETWORK_POLICY, prod), equals=["dev"])


def test_a_tenant_neither_sheds_nor_gains_a_profile_by_a_move_and_an_orphan_keeps_its_own(cluster, tree):
    root, tenant = tree
    locked, free, rich = (cluster.namespace(each, root) for each in ("locked", "free", "rich"))
    app, other = cluster.namespace("app", locked), cluster.namespace("other", free)
    deny = entry(NETWORK_POLICY, "deny", spec={"podSelector": {}}, metadata={"labels": {"team": "${path[1]}"}})
    limit = set_profile(cluster, "limit", deny, match={"subtrees": [locked]})
    gift = set_profile(cluster, "gift", entry(CONFIG_MAP, "gift"), match={"subtrees": [rich]})
    quota = set_profile(cluster, "quota", entry(HRQ, "q", spec={"hard": {"pods": 1}}), match={"namePattern": free})

    def is_refused():
        with refused(403, "would shed", limit):
            tenant.set_hierarchy(app, parent=free)

    eventually(passes(is_refused))
    with refused(403, "would shed", limit):
        tenant.set_hierarchy(app, parent=None)
    with refused(403, "would gain", gift):
        tenant.set_hierarchy(free, parent=rich)
    with refused(403, "would leave the limits", quota):
        tenant.set_hierarchy(other, parent=root)
    with refused(403, "would shed", limit):
        tenant.create(ANCHOR, app, free, annotations={f"{HNC}/adopt": cluster.get(NAMESPACE, app)["metadata"]["uid"]})

    uid = cluster.get(NETWORK_POLICY, "deny", app)["metadata"]["uid"]
    cluster.unchecked.delete(NAMESPACE, locked)
    eventually(lambda: ("ActivitiesHalted", "ParentMissing") in cluster.conditions(app), timeout=90)
    deny["object"]["spec"]["policyTypes"] = ["Egress"]
    set_profile(cluster, "limit", deny, match={"subtrees": [locked]})
    kept = cluster.get(NETWORK_POLICY, "deny", app)
    assert (kept["metadata"]["uid"], kept["metadata"]["labels"]["team"], kept["spec"]["policyTypes"]) == (
        uid,
        locked,
        ["Egress"],
    )
