"""What `who-can` and `access` say of origins, of ways to take a right, and of what the caller cannot see."""

import json
import re

import pytest

from tests.support.api import refused
from tests.support.kinds import CLUSTER_ROLE, CLUSTER_ROLE_BINDING, HNC, RBAC, ROLE, ROLE_BINDING, SECRET, binding
from tests.support.policies import BASELINE, PROFILE
from tests.support.profiles import grant, set_profile
from tests.support.waiting import eventually

STAYS = {"propagate.hnc.x-k8s.io/none": "true"}
READ = {"verbs": ["get"], "apiGroups": [""], "resources": ["secrets"]}


def rule(verbs, resource, *names, group=RBAC):
    return {"verbs": verbs.split(), "apiGroups": [group], "resources": [resource], "resourceNames": names}


def rows(cluster, *arguments):
    printed = cluster.hns(*arguments).stdout.replace(f"{cluster.prefix}-", "")
    return [re.split(r" {2,}", line.strip()) for line in printed.splitlines()]


@pytest.fixture
def family(cluster):
    root = cluster.namespace("root")
    team = cluster.subnamespace("team", root)
    return root, team, cluster.subnamespace("prod", team)


def test_each_grant_is_traced_to_its_origin_and_a_tenant_is_told_what_is_hidden(cluster, family):
    root, team, prod = family
    lead, platform = cluster.name("lead"), cluster.name("platform")
    cluster.tenant(lead, team)
    cluster.tenant("viewer", team, "view")
    cluster.create(ROLE, "one", prod, rules=[READ | {"resourceNames": ["db"]}])
    cluster.create(ROLE_BINDING, "one", prod, **binding("\x1b[31mred", "one", "Role"))
    cluster.create(ROLE_BINDING, "dangling", prod, **binding(lead, "absent", "Role"))
    subjects = [{"kind": "Group", "name": platform}]
    cluster.create(BASELINE, platform, spec={"clusterRole": "edit", "subjects": subjects, "subtrees": [root]})
    for name in (platform, f"{lead}-admin"):
        eventually(lambda name=name: cluster.find(ROLE_BINDING, name, prod))
    local = [
        ["User/red", "Role/one", "RoleBinding/one", "here", "db"],
        ["User/lead", "ClusterRole/admin", "RoleBinding/lead-admin", "ancestor team"],
        ["Group/platform", "ClusterRole/edit", "RoleBinding/platform", "baseline platform"],
        ["Group/system:masters", "<every right>", "<built in>", "cluster"],
    ]

    whole = rows(cluster, "who-can", " GET ", "secret", "-n", prod)
    assert (whole[0], whole[2:6]) == (['Who can get secrets in "prod":'], local)
    assert ["Group/system:masters", "ClusterRole/cluster-admin", "ClusterRoleBinding/cluster-admin", "cluster"] in whole
    assert ["Not seen:"] not in whole
    assert "Other authorisers" in whole[-1][0]

    partial = eventually(
        lambda: (seen := rows(cluster, "who-can", "get", "secrets", "-n", prod, "--as", lead))[2:6] == local and seen
    )
    assert partial[7:10] == [["Not seen:"], ["You may not list ClusterRoleBindings"], ["You may not list ClusterRoles"]]
    assert ['You may not list RoleBindings in "root"'] in partial
    blind = rows(cluster, "who-can", "get", "secrets", "-n", prod, "--as", "nobody")
    assert ['You may not read namespace "prod", so its ancestors are unknown'] in blind
    assert blind[-1] == ["You do not have this right."]
    viewed = rows(cluster, "who-can", "get", "pods", "-n", team, "--as", cluster.name("viewer"))
    assert viewed[-1][0].startswith('You have this right. RBAC: allowed by RoleBinding "viewer-view/team"')

    reverse = rows(cluster, "access", lead, "--group", platform)
    assert ["team", "ClusterRole/admin", "RoleBinding/lead-admin", "here", "User/lead"] in reverse
    assert ["prod", "ClusterRole/admin", "RoleBinding/lead-admin", "ancestor team", "User/lead"] in reverse
    assert [
        "prod, root, team",
        "ClusterRole/edit",
        "RoleBinding/platform",
        "baseline platform",
        "Group/platform",
    ] in reverse
    assert reverse[reverse.index(['Role "absent" allows:']) + 1] == ["nothing: it is empty or missing"]
    assert "Other authorisers" in reverse[-1][0]
    own = json.loads(cluster.hns("access", f"group/{platform}", "-n", team, "--as", lead, "-o", "json").stdout)
    assert [(each["namespaces"], each["rules"]) for each in own["grants"]] == [([prod, team], None)]
    assert own["unseen"] == ["You may not list ClusterRoleBindings", "You may not list ClusterRoles"]

    for arguments, cause in (
        (("who-can", "get", "secerts", "-n", prod), 'did you mean "secrets"?'),
        (("who-can", "delte", "secrets", "-n", prod), 'did you mean "delete"?'),
        (("who-can", "get", "secrets", "-n", "absent"), '"absent" not found'),
        (("access", lead, "-n", "absent"), '"absent" not found'),
    ):
        failed = cluster.hns(*arguments, check=False)
        assert (failed.returncode, cause in failed.stderr) == (1, True), failed.stderr


def test_those_named_as_able_to_take_a_right_can_and_the_others_cannot(cluster, family):
    root, _, prod = family
    reader, writes = cluster.name("reader"), rule("create", "rolebindings")
    cluster.create(CLUSTER_ROLE, reader, rules=[READ])
    cluster.create(ROLE, "shared", root, rules=[rule("get", "pods", group="")])

    def appoint(short, *rules):
        """Give rights in the root alone."""
        name = cluster.name(short)
        cluster.create(ROLE, name, root, annotations=STAYS, rules=rules)
        cluster.create(ROLE_BINDING, name, root, annotations=STAYS, **binding(name, name, "Role"))
        return name

    def bind(user):
        return cluster.as_user(user).create(ROLE_BINDING, f"{user}-takes", root, **binding(user, reader))

    def widen(user):
        return cluster.as_user(user).patch(ROLE, "shared", root, rules=[READ])

    def keep(user):
        spec = {"clusterRole": reader, "subjects": [{"kind": "User", "name": user}], "subtrees": [root]}
        return cluster.as_user(user).create(BASELINE, f"{user}-takes", spec=spec)

    edits, baselines = rule("patch", "roles", "shared"), rule("create", "baselinebindings", group=BASELINE.group)
    able = {
        appoint("binder", writes, rule("bind", "clusterroles", reader)): bind,
        appoint("holder", writes, READ): bind,
        appoint("escalator", edits, rule("escalate", "roles", "shared")): widen,
        cluster.name("keeper"): keep,
    }
    unable = {
        appoint("writer", writes, rule("bind", "clusterroles", "view")): bind,
        appoint("onlooker", READ, rule("bind", "clusterroles")): bind,
        appoint("editor", edits): widen,
        cluster.name("clerk"): keep,
    }
    for short, rules in (("keeper", [baselines, rule("bind", "clusterroles", reader)]), ("clerk", [baselines])):
        cluster.create(CLUSTER_ROLE, name := cluster.name(short), rules=rules)
        cluster.create(CLUSTER_ROLE_BINDING, name, **binding(name, name))
    bound = [{"kind": "User", "name": cluster.name(short)} for short in ("escalator", "editor")]
    cluster.create(ROLE_BINDING, "shared", root, **binding("", "shared", "Role") | {"subjects": bound})
    eventually(lambda: (cluster.find(ROLE_BINDING, "shared", prod) or {}).get("subjects"))
    eventually(lambda: cluster.as_user(cluster.name("clerk")).can("create", BASELINE))

    answer = json.loads(cluster.hns("who-can", "get", "secrets", "-n", prod, "-o", "json").stdout)
    ways = {each["subject"]["name"]: each["where"] for each in answer["couldGrantThemselves"]}
    assert {name: where for name, where in ways.items() if cluster.prefix in name} == {
        name: {"kind": "baseline", "name": ""} if take is keep else {"kind": "ancestor", "name": root}
        for name, take in able.items()
    }
    for user, take in unable.items():
        with refused(403):
            take(user)
    for user, take in able.items():
        assert not cluster.as_user(user).can("get", SECRET, prod)
        take(user)
        eventually(lambda user=user: cluster.as_user(user).can("get", SECRET, prod))


def test_a_profile_is_named_as_an_origin_and_as_a_way_to_take_a_right(cluster):
    root = cluster.namespace("root")
    writes, binds = rule("create", "namespaceprofiles", group=PROFILE.group), rule("bind", "clusterroles", "edit")
    for short, rules in (("author", [writes, binds, rule("create", "rolebindings")]), ("clerk", [writes, binds])):
        cluster.create(CLUSTER_ROLE, name := cluster.name(short), rules=rules)
        cluster.create(CLUSTER_ROLE_BINDING, name, **binding(name, name))
    set_profile(cluster, "zone", grant("editors", "edit", "editors"), match={"subtrees": [root]})

    printed = rows(cluster, "who-can", "get", "secrets", "-n", root)
    assert printed[2] == ["Group/editors", "ClusterRole/edit", "RoleBinding/editors", "profile zone"]
    assert ["User/author", "profile", 'writes NamespaceProfiles, and may bind ClusterRole "edit"'] in printed
    assert [row for row in printed if row[0] == "User/clerk"] == []
    spec = {"match": {"subtrees": [root]}, "objects": [grant("takes", "edit", "clerks", mode="CreateOnce")]}
    eventually(lambda: cluster.as_user(cluster.name("clerk")).can("create", PROFILE))
    cluster.as_user(cluster.name("author")).create(PROFILE, cluster.name("takes"), spec=spec, dry_run=True)
    with refused(403, "create rolebindings"):
        cluster.as_user(cluster.name("clerk")).create(PROFILE, cluster.name("takes"), spec=spec, dry_run=True)


def test_a_right_can_be_taken_by_a_move_or_by_letting_a_binding_propagate(cluster):
    root = cluster.namespace("root")
    team, sandbox = cluster.namespace("team", root), cluster.namespace("sandbox", root)
    reader, moves, mover, keeper = map(cluster.name, ("reader", "moves", "mover", "keeper"))
    cluster.create(CLUSTER_ROLE, reader, rules=[READ])
    cluster.create(CLUSTER_ROLE, moves, rules=[rule("get update patch", "hierarchyconfigurations", group=HNC)])
    cluster.create(CLUSTER_ROLE, keeper, rules=[rule("patch", "rolebindings", "stays")])
    for name, namespace, user, role in (("moves", root, mover, moves), ("reads", sandbox, mover, reader)):
        cluster.create(ROLE_BINDING, name, namespace, **binding(user, role))
    cluster.create(ROLE_BINDING, "too-low", team, **binding(cluster.name("lead"), moves))
    for name, role in (("stays", reader), ("edits", keeper)):
        cluster.create(ROLE_BINDING, name, root, annotations=STAYS, **binding(keeper, role))
    eventually(lambda: cluster.find(ROLE_BINDING, "moves", team))

    def ways(namespace):
        answer = json.loads(cluster.hns("who-can", "get", "secrets", "-n", namespace, "-o", "json").stdout)
        return {each["subject"]["name"]: each for each in answer["couldGrantThemselves"]}

    found = {name: each["where"]["name"] for name, each in ways(team).items() if cluster.prefix in name}
    assert found == {mover: root, keeper: root}
    cluster.create(CLUSTER_ROLE_BINDING, moves, **binding(moves, moves))
    assert (moves in ways(root), moves in ways("kube-system")) == (True, False)
    cluster.as_user(mover).set_hierarchy(team, parent=sandbox)
    cluster.as_user(keeper).patch(ROLE_BINDING, "stays", root, metadata={"annotations": dict.fromkeys(STAYS)})
    for user in (mover, keeper):
        eventually(lambda user=user: cluster.as_user(user).can("get", SECRET, team))
