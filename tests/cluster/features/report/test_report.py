"""`report` on the real control plane."""

import csv
import io
import json
import re
from base64 import b64encode

from tests.support.kinds import (
    ANCHOR,
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    CONFIG_MAP,
    DEPLOYMENT,
    HRQ,
    NAMESPACE,
    RBAC,
    RESOURCE_QUOTA,
    ROLE_BINDING,
    SECRET,
    binding,
)
from tests.support.policies import BASELINE, CONTAINER, NAMESPACE_POLICY
from tests.support.profiles import entry, grant, problems, set_profile
from tests.support.quotas import create_pod, limit, used
from tests.support.waiting import eventually

PASSWORD = "a-password-that-must-not-show"


def report(cluster, *arguments):
    return json.loads(cluster.hns("report", *arguments, "-o", "json").stdout)


def by_name(facts):
    return {row["name"]: row for row in facts["namespaces"]}


def kinds(row):
    return [each["kind"] for each in row["attention"]]


def test_every_format_gives_the_same_facts_and_no_secret(cluster):
    root = cluster.namespace("root")
    team = cluster.subnamespace("team", root)
    prod, lead, platform = cluster.subnamespace("prod", team), cluster.name("lead"), cluster.name("platform")
    cluster.tenant(lead, team)
    cluster.tenant("viewer", prod, "view")
    cluster.create(ROLE_BINDING, "top", root, **binding("=cmd|<b>"))
    subjects = [{"kind": "Group", "name": platform}]
    cluster.create(BASELINE, platform, spec={"clusterRole": "admin", "subjects": subjects, "subtrees": [root]})
    encoded = b64encode(PASSWORD.encode()).decode()
    cluster.create(SECRET, "db", root, data={"password": encoded}, annotations={"note": PASSWORD})
    limit(cluster, team, {"pods": "2"}, prod)
    for _ in range(2):
        create_pod(cluster, prod)
    cluster.patch(HRQ, "budget", team, spec={"hard": {"pods": "1"}})
    cluster.create(RESOURCE_QUOTA, "own", prod, spec={"hard": {"services": "4"}})
    lost = cluster.namespace("lost")
    cluster.unchecked.set_hierarchy(lost, parent=cluster.name("gone"))
    pods = {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [CONTAINER]}}
    spec = {"replicas": 0, "selector": {"matchLabels": {"app": "web"}}, "template": pods}
    deployed = cluster.create(DEPLOYMENT, "web", prod, spec=spec, annotations={"note": PASSWORD})["metadata"]
    forged = [each | {"manager": "forger", "time": "2999-01-01T00:00:00Z"} for each in deployed["managedFields"]]
    assert "2999" in str(cluster.patch(DEPLOYMENT, "web", prod, metadata={"managedFields": forged}))
    eventually(lambda: used(cluster, team), equals={"pods": "2"})
    eventually(lambda: cluster.conditions(lost) and cluster.find(ROLE_BINDING, platform, prod))
    eventually(lambda: cluster.get(RESOURCE_QUOTA, "own", prod)["status"].get("used"))

    rows = by_name(facts := report(cluster, root))
    assert (list(rows), facts["unseen"]) == ([root, team, prod], [])
    assert rows[root]["owners"] == [{"kind": "User", "name": "=cmd|<b>", "from": root}]
    assert rows[team]["owners"] == rows[prod]["owners"] == [{"kind": "User", "name": lead, "from": team}]
    assert rows[team]["attention"] == [{"kind": "overBudget", "detail": "pods: 2 of 1"}]
    assert [(each["covers"], each["percent"]) for name in rows for each in rows[name]["budgets"]] == [
        ("subtree", 200),
        ("namespace", 0),
    ]
    assert rows[prod]["uses"] == {"pods": "2"}
    assert deployed["creationTimestamp"] <= rows[prod]["lastActivity"] < "2999"
    assert kinds(by_name(report(cluster, "--idle-days", "0"))[lost]) == ["halted", "idle"]

    page, sheet, text = (cluster.hns("report", root, *flags).stdout for flags in (["-ohtml"], ["-ocsv"], []))
    embedded = by_name(json.loads(re.search(r'type="application/json">(.*)</script>', page)[1]))
    cells = {row["name"]: row for row in csv.DictReader(io.StringIO(sheet))}
    for field in ("owners", "budgets", "uses"):
        assert [row[field] for row in embedded.values()] == [row[field] for row in rows.values()]
    assert cells[team]["budgets"] == "pods: 2 of 1 (budget, subtree)"
    assert cells[root]["owners"] == f"User/=cmd|<b> (from {root})"
    assert f"Over budget:\n  {team}: pods: 2 of 1\n" in text
    assert [each for each in (page, sheet, text, json.dumps(facts)) if PASSWORD in each or encoded in each] == []

    own = by_name(report(cluster, prod, "--as", lead))[prod]
    assert [own[field] for field in ("owners", "budgets")] == [rows[prod][field] for field in ("owners", "budgets")]
    viewed = report(cluster, prod, "--as", cluster.name("viewer"))
    assert by_name(viewed)[prod]["owners"] is None
    assert f'You may not list rolebindings.rbac.authorization.k8s.io in "{prod}"' in viewed["unseen"]
    assert '"absent" not found' in cluster.hns("report", "absent", check=False).stderr


def test_the_number_of_requests_does_not_grow(cluster, proxy):
    def requests():
        proxy.requests.clear()
        return len(report(cluster, root, "--kubeconfig", proxy.kubeconfig)["namespaces"]), proxy.count(".")

    root = cluster.namespace("root")
    for name in "ab":
        cluster.subnamespace(name, root)
    eventually(lambda: len(cluster.children(root)), equals=2)
    _, few = requests()
    for number in range(10):
        cluster.create(ANCHOR, cluster.name(f"more-{number}"), root)
    eventually(lambda: len(cluster.children(root)), equals=12)
    assert requests() == (13, few)


def test_it_shows_what_is_about_to_expire_and_what_can_be_restored(cluster):
    root = cluster.namespace("root")
    cluster.create(NAMESPACE_POLICY, "policy", root, spec={"lifecycle": {"undoFor": "72h"}})
    soon, later, old = map(cluster.name, ("soon", "later", "old"))
    for name, ttl in ((soon, "2d"), (later, "2w")):
        cluster.create(ANCHOR, name, root, annotations={"hnc.x-k8s.io/ttl": ttl})
    below = cluster.subnamespace("below", cluster.subnamespace(old, root))
    cluster.hns("delete", old, "-n", root, "-a")

    expected = {root: [], soon: ["expiring"], later: [], old: ["setAside"], below: ["setAside"]}
    eventually(lambda: {name: kinds(row) for name, row in by_name(report(cluster, root)).items()}, equals=expected)
    rows = by_name(report(cluster, root))
    for name in (soon, later):
        eventually(
            lambda name=name: cluster.get(ANCHOR, name, root)["status"].get("expiresAt"), equals=rows[name]["expiresAt"]
        )
    assert (
        rows[soon]["expiresAt"] < rows[old]["setAsideUntil"] == rows[below]["setAsideUntil"] < rows[later]["expiresAt"]
    )


def test_an_auditor_sees_everything_and_the_history_of_what_is_gone(cluster):
    root = cluster.namespace("root")
    lead, auditor, reads = cluster.tenant("lead", root), cluster.name("auditor"), cluster.name("read-rbac")
    rbac = ["roles", "rolebindings", "clusterroles", "clusterrolebindings"]
    cluster.create(CLUSTER_ROLE, reads, rules=[{"verbs": ["list"], "apiGroups": [RBAC], "resources": rbac}])
    for role in (reads, "view", "hnc-history-reader"):
        cluster.create(CLUSTER_ROLE_BINDING, f"{auditor}-{role}", **binding(auditor, role))

    def history():
        found = by_name(report(cluster, root))[root]["history"]
        return [(each["action"], each["who"]) for each in found if each["name"] == gone]

    gone = lead.subnamespace("gone", root)
    lead.delete(ANCHOR, gone, root)
    cluster.wait_until_gone(NAMESPACE, gone)
    eventually(lambda: history()[:1], equals=[("Deleted", cluster.name("lead"))])
    facts = report(cluster, root, "--as", auditor)
    (row,) = facts["namespaces"]
    assert (facts["unseen"], row["lastActivity"]) == ([], row["history"][0]["time"][:19] + "Z")
    assert f"Deleted Namespace {gone} by {cluster.name('lead')}" in cluster.hns("report", root, "-ocsv").stdout


def test_it_shows_profiles_with_the_owners_that_they_appoint_and_their_problems(cluster):
    root = cluster.namespace("root")
    team = cluster.subnamespace("team", root)
    below = cluster.subnamespace("below", team)
    cluster.create(CONFIG_MAP, "about", team, data={"own": "yes"})
    objects = grant("admins", "admin", "${namespace}-admins"), entry(CONFIG_MAP, "about")
    zone = set_profile(cluster, "zone", *objects, until=None, match={"subtrees": [root], "depth": 1})
    eventually(lambda: problems(cluster, zone) and cluster.find(ROLE_BINDING, "admins", team))

    rows = by_name(report(cluster, root))
    assert [row["profiles"] for row in rows.values()] == [[], [zone], []]
    assert rows[below]["owners"] == []  # A profile's binding propagates only if it asks to.
    assert rows[team]["owners"] == [{"kind": "Group", "name": f"{team}-admins", "from": team}]
    assert [each["type"] for each in rows[team]["problems"]] == ["Profile"]
