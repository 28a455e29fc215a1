"""Restoring a backup as Velero does: plain creates, in which only AlreadyExists is no error."""

from itertools import permutations

import pytest

from tests.support.api import Refused, refused
from tests.support.kinds import (
    ANCHOR,
    CLUSTER_ROLE,
    CONFIG_MAP,
    HIERARCHY,
    HNC,
    INHERITED_FROM,
    NAMESPACE,
    RESOURCE_QUOTA,
    ROLE_BINDING,
    SECRET,
    SUBNAMESPACE_OF,
    TREE_SUFFIX,
    binding,
    pairs,
)
from tests.support.policies import BASELINE, BASELINE_LABEL
from tests.support.trees import TIER, ZONE, managed
from tests.support.waiting import eventually, passes

RESTORED = {"velero.io/restore-name": "nightly"}
CONTENTS = (SECRET, CONFIG_MAP, RESOURCE_QUOTA, ROLE_BINDING)


def back_up(cluster, names):
    found = [(NAMESPACE, cluster.get(NAMESPACE, name)) for name in names]
    return found + [
        (kind, item) for kind in (*CONTENTS, HIERARCHY, ANCHOR) for name in names for item in cluster.list(kind, name)
    ]


def renamed(value, names):
    """Give a backup other names, which is as good as deleting what it came from, and quicker."""
    if isinstance(value, dict):
        return {renamed(key, names): renamed(each, names) for key, each in value.items()}
    if isinstance(value, list):
        return [renamed(each, names) for each in value]
    for old, new in names.items() if isinstance(value, str) else ():
        value = value.replace(old, new)
    return value


def restore(api, kind, item):
    metadata = item["metadata"]
    kept = {field: metadata[field] for field in ("annotations", "finalizers") if field in metadata}
    kept["labels"] = metadata.get("labels", {}) | ({} if kind is NAMESPACE else RESTORED)
    body = {field: value for field, value in item.items() if field not in ("metadata", "status")}
    try:
        stored = api.create(kind, metadata["name"], metadata.get("namespace", ""), metadata=kept, **body)
    except Refused as error:
        if error.reason != "AlreadyExists":
            raise
    else:
        assert INHERITED_FROM not in stored["metadata"]["labels"]


@pytest.fixture
def velero(cluster):
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
    cluster.create(CLUSTER_ROLE, cluster.name("backup"), rules=rules)
    return cluster.tenant("velero", role=cluster.name("backup"))


def test_a_subnamespace_comes_back_in_every_order(cluster, velero):
    p = cluster.namespace("p")
    tenant = cluster.tenant("tenant", p)
    cluster.create(SECRET, "key", p, data={"k": "b2xk"})
    c = cluster.subnamespace("original", p, labels={TIER: "gold"})
    cluster.set_hierarchy(c, allowCascadingDeletion=True)
    cluster.create(CONFIG_MAP, "own", c)
    backup = [*back_up(cluster, [c]), (ANCHOR, cluster.get(ANCHOR, c, p))]
    cluster.patch(SECRET, "key", p, data={"k": "bmV3"})

    groups = ((NAMESPACE,), (ANCHOR,), (HIERARCHY,), CONTENTS)
    runs = [(velero, order) for order in permutations(groups) if order[0] in groups[:2]]
    # A tenant cannot create a Namespace, so the anchor comes first.
    runs += [(tenant, (groups[1], *order)) for order in permutations(groups[2:])]
    for number, (api, order) in enumerate(runs):
        name = cluster.name(f"c{number}")
        for kinds in order:
            for kind, item in backup:
                if kind in kinds:
                    restore(api, kind, renamed(item, {c: name}))
            eventually(lambda api=api, name=name: api.get(NAMESPACE, name))
        eventually(lambda name=name: cluster.anchor_state(name, p), equals="Ok")
        assert (cluster.ancestors(name), managed(cluster.labels(name))) == ([p], {TIER: "gold"})
        assert cluster.hierarchy(name)["spec"]["allowCascadingDeletion"]
        assert cluster.get(SECRET, "key", name)["data"] == {"k": "bmV3"}
        assert cluster.find(CONFIG_MAP, "own", name)


def test_a_whole_tree_comes_back_whichever_level_or_kind_is_first(cluster, velero):
    root = cluster.namespace("old-root")
    team = cluster.namespace("old-team", root)
    cluster.set_hierarchy(root, labels={ZONE: "east"})
    cluster.set_hierarchy(team, labels={TIER: "gold"}, allowCascadingDeletion=True)
    cluster.create(SECRET, "key", root)
    cluster.create(ROLE_BINDING, "admins", team, **binding("someone"))
    leaf = cluster.subnamespace("old-leaf", team)
    cluster.wait_for_copy(SECRET, "key", team)

    runs = [[[name] for name in order] for order in permutations((root, team, leaf))]
    runs += [[[leaf, root, team]], [[root, team, leaf]]]
    for number, batches in enumerate(runs):
        names = {cluster.name("old"): cluster.name(f"new{number}")}
        for batch in batches:
            for kind, item in back_up(cluster, batch):
                item = renamed(item, names)
                restore(velero, kind, item)
        top, middle, low = renamed([root, team, leaf], names)

        def check(top=top, middle=middle, low=low):
            assert cluster.ancestors(low) == [middle, top]
            assert managed(cluster.labels(low)) == {ZONE: "east", TIER: "gold"}
            assert cluster.hierarchy(middle)["spec"]["allowCascadingDeletion"]
            assert cluster.inherited_from(SECRET, "key", low) == top
            assert cluster.inherited_from(ROLE_BINDING, "admins", low) == middle
            assert cluster.anchor_state(low, middle) == "Ok"
            assert not any(map(cluster.conditions, (top, middle, low)))

        eventually(passes(check))


def test_a_made_up_backup_forges_nothing(cluster, velero):
    p, other, absent = cluster.namespace("p"), cluster.namespace("other"), cluster.name("absent")
    cluster.create(SECRET, "key", p)
    c = cluster.subnamespace("c", p)
    tenant = cluster.tenant("tenant", c)
    cluster.tenant("tenant", other)

    def copy(origin):
        return {"labels": RESTORED | {INHERITED_FROM: origin}, "data": {"k": "Zm9yZ2Vk"}}

    for name, origin in (("key", p), ("mine", other)):
        with refused(409, "not stored") as caught:
            tenant.create(SECRET, name, c, **copy(origin))
        assert caught.error.reason == "AlreadyExists"
    for origin in (p, absent, ""):
        with refused(403, INHERITED_FROM):
            tenant.create(SECRET, "forged", c, **copy(origin))
    assert cluster.names(SECRET, c) == ["key"]
    assert "data" not in cluster.get(SECRET, "key", c)

    baseline = {"labels": RESTORED | {BASELINE_LABEL: "true"}, **binding("someone", "view")}
    name = cluster.name("platform")
    with refused(403, BASELINE_LABEL):
        tenant.create(ROLE_BINDING, name, c, **baseline)
    with refused(409, "not stored"):
        velero.create(ROLE_BINDING, name, c, **baseline)
    subjects = [{"kind": "Group", "name": "platform"}]
    cluster.create(BASELINE, name, spec={"clusterRole": "view", "subjects": subjects, "subtrees": [p]})
    with refused(409, "not stored"):
        tenant.create(ROLE_BINDING, name, c, **baseline)

    cluster.subnamespace("below", other)
    for parent in (p, absent):
        with refused(403, "does not administer", parent):
            tenant.create(HIERARCHY, "hierarchy", other, labels=RESTORED, spec={"parent": parent})
    with refused(409, "subnamespace"):
        tenant.create(HIERARCHY, "hierarchy", c, labels=RESTORED, spec={"parent": other})
    with refused(409):
        tenant.create(HIERARCHY, "hierarchy", other, labels=RESTORED, spec={"parent": c}, dry_run=True)
    assert cluster.hierarchy(other)["spec"] == {}
    tenant.set_hierarchy(other, labels={TIER: "gold"})
    with refused(409, "left as it is"):
        velero.create(HIERARCHY, "hierarchy", other, labels=RESTORED, spec={"parent": p})
    assert cluster.hierarchy(other)["spec"] == {"labels": pairs({TIER: "gold"})}

    rules = [{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["create"]}]
    cluster.create(CLUSTER_ROLE, cluster.name("creator"), rules=rules)
    cluster.tenant("tenant", role=cluster.name("creator"))
    for parent in (p, absent):
        with refused(403, "does not administer", parent):
            tenant.namespace("new", labels={parent + TREE_SUFFIX: "1"}, annotations={SUBNAMESPACE_OF: parent})
    assert cluster.ancestors(tenant.namespace("new", labels={p + TREE_SUFFIX: "1"})) == []

    # Nor can the name that a restored namespace is waiting for be taken.
    waiting = velero.namespace("waiting", labels={absent + TREE_SUFFIX: "1"}, annotations={SUBNAMESPACE_OF: absent})
    eventually(lambda: cluster.conditions(waiting))
    assert f"{absent}.tree.{HNC}/depth" not in cluster.labels(waiting)
    with refused(403, waiting):
        tenant.create(ANCHOR, absent, c)
