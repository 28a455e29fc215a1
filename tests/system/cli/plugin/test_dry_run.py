"""`--dry-run` writes nothing, and its plan is what then happens."""

import json

import pytest
import yaml

from tests.support.kinds import (
    ANCHOR,
    CONFIG,
    CONFIG_MAP,
    HIERARCHY,
    HNC,
    HRQ,
    LIMIT_RANGE,
    NAMESPACE,
    NOTES,
    RESOURCE_QUOTA,
    ROLE_BINDING,
    SECRET,
    binding,
)
from tests.support.policies import BASELINE
from tests.support.quotas import ALLOWANCE, create_pod, hard_in, limit, used
from tests.support.trees import TIER, ZONE
from tests.support.waiting import eventually

KINDS = (NAMESPACE, ANCHOR, HIERARCHY, CONFIG, RESOURCE_QUOTA, LIMIT_RANGE, CONFIG_MAP, SECRET, ROLE_BINDING)


def contents(cluster):
    """Give this test's objects, without bookkeeping, what Kubernetes adds, or anything in a namespace that is going."""
    found = {}
    for kind in KINDS:
        for item in cluster.list(kind):
            metadata = item.pop("metadata")
            namespace, name = metadata.get("namespace", ""), metadata["name"]
            ours = kind is CONFIG or cluster.prefix in (namespace or name)
            living = not namespace or ("Namespace", "", namespace) in found
            if ours and living and name != "kube-root-ca.crt" and "deletionTimestamp" not in metadata:
                labels = {key: value for key, value in metadata.get("labels", {}).items() if "has-children" not in key}
                labels.pop("kubernetes.io/metadata.name", None)
                annotations = {key: value for key, value in metadata.get("annotations", {}).items() if key not in NOTES}
                annotations.pop(ALLOWANCE, None)
                marks = {"labels": labels, "annotations": annotations}
                found[kind.kind, namespace, name] = item | {"status": None} | (marks if kind is not ANCHOR else {})
    return found


def grants(state):
    bindings = ((key[1], item) for key, item in state.items() if key[0] == "RoleBinding")
    return {(who["name"], item["roleRef"]["name"], place) for place, item in bindings for who in item["subjects"]}


def difference(before, after):
    """Put what happened in the terms of a plan."""
    changes, metadata = set(), {}
    for key in before.keys() | after.keys():
        kind, namespace, name = key
        home = "Namespace", "", namespace
        went_along = namespace and home not in after
        # The controller keeps a HierarchyConfiguration for a newborn, and for the status of a parent.
        bookkeeping = kind == "HierarchyConfiguration" and (
            home not in before or before.get(key, {}).get("spec", {}) == after.get(key, {}).get("spec", {})
        )
        if before.get(key) != after.get(key) and not went_along and not bookkeeping:
            changes.add(("create" if key not in before else "delete" if key not in after else "update", *key))
            if kind == "Namespace" and key in after:
                sides = [(before.get(key, {}).get(field, {}), after[key][field]) for field in ("labels", "annotations")]
                metadata[name] = [{k: new.get(k) for k in old | new if old.get(k) != new.get(k)} for old, new in sides]
    had, has = grants(before), grants(after)
    return changes, metadata, {("gains" if each in has else "loses", *each) for each in had ^ has}


def rehearse(cluster, *command):
    """Check a command's plan against the real thing, and give the plan."""
    before, audit = contents(cluster), cluster.audit()
    plan = json.loads(cluster.hns(*command, "--dry-run", "-o", "json").stdout)
    assert audit.writes(user="admin") == []
    assert contents(cluster) == before
    changes = plan["changes"]
    expected = (
        {(each["verb"], each["kind"], each["namespace"], each["name"]) for each in changes},
        {each["name"]: [each["labels"], each["annotations"]] for each in changes if "labels" in each},
        {
            (each["change"], each["subject"]["name"], each["role"]["name"], namespace)
            for each in plan["access"]
            for namespace in each["namespaces"]
        },
    )
    assert plan["admitted"]
    assert changes
    cluster.hns(*command)
    eventually(lambda: difference(before, contents(cluster)), equals=expected, timeout=60)
    return plan


@pytest.fixture
def org(cluster):
    """`lead` administers `team` and its children `a` and `b`, but may not read `top`, which hands much down."""
    top = cluster.namespace("top")
    cluster.set_hierarchy(top, labels={ZONE: "north"})
    team = cluster.namespace("team", top)
    a, b = cluster.namespace("a", team), cluster.namespace("b", team)
    lead = cluster.tenant("lead", team)
    cluster.set_hierarchy(b, labels={TIER: "gold"})
    cluster.create(SECRET, "from-top", top, stringData={"k": "classified"})
    cluster.create(SECRET, "for-gold", team, annotations={f"propagate.{HNC}/select": f"{TIER}=gold"})
    for home in (a, b):
        cluster.create(CONFIG_MAP, "shared", home, data={"from": home}, labels={"unpropagated.test/label": "x"})
        cluster.create(ROLE_BINDING, f"staff-{home}", home, **binding(f"{home}-staff", "view"))
    limit(cluster, top, {"pods": "9"}, team, a, b)
    cluster.wait_for_copy(SECRET, "for-gold", b)
    eventually(lambda: all(lead.can("create", ANCHOR, each) for each in (a, b)))
    return top, team, a, b, ("--as", cluster.name("lead"))


def test_a_tenant_is_told_what_each_command_then_does(cluster, org):
    top, _, a, b, as_lead = org
    limit(cluster, b, {"pods": "5", "requests.cpu": "1", "secrets": "3"})
    c = cluster.name("c")
    born = rehearse(cluster, "create", c, "-n", a, "--wait", *as_lead)
    assert ("from-top", top) in {(each["name"], each["origin"]) for each in born["changes"]}
    assert born["unseen"][0] == f'anything in "{top}"'
    assert not any("flags" in gap for gap in born["unseen"])

    create_pod(cluster, c, "1500m")
    eventually(lambda: used(cluster, b)["secrets"], equals="2")
    text = cluster.hns("move", c, "-p", b, "--dry-run", *as_lead).stdout
    assert f'  User "{a}-staff" loses ClusterRole "view" in "{c}"\n' in text
    assert f'  + Secret "{c}/for-gold": inherited from' in text
    assert f'"{b}/budget": requests.cpu would need 1500m of 1\n' in text
    assert f'"{b}/budget": secrets would need 4 of 3\n' in text  # The fourth is the copy that it would gain.
    cluster.patch(HRQ, "budget", b, spec={"hard": {"secrets": "9"}})
    eventually(lambda: hard_in(cluster, b)["secrets"], equals="9")
    (excess,) = rehearse(cluster, "move", c, "-p", b, *as_lead)["exceeded"]
    eventually(lambda: used(cluster, b)["requests.cpu"], equals=excess["used"])

    rehearse(cluster, "release", c, *as_lead)
    rehearse(cluster, "set", c, "--parent", a, *as_lead)
    rehearse(cluster, "adopt", c, *as_lead)

    below = cluster.subnamespace("below", c)
    refusal = cluster.hns("delete", c, "-n", a, "--dry-run", "-o", "yaml", *as_lead, check=False)
    assert (refusal.returncode, yaml.safe_load(refusal.stdout)["admitted"]) == (1, False)
    assert refusal.stderr == cluster.hns("delete", c, "-n", a, *as_lead, check=False).stderr
    gone = rehearse(cluster, "delete", c, "-n", a, "-a", *as_lead)
    assert {each["name"] for each in gone["changes"] if each["kind"] == "Namespace"} == {c, below}
    assert "classified" not in json.dumps([born, gone]) + text


def test_an_operator_also_sees_baselines_modes_and_orphans(cluster, org):
    top, team, a, b, as_lead = org
    platform, other = cluster.name("platform"), cluster.namespace("other")
    spec = {"clusterRole": "edit", "subjects": [{"kind": "Group", "name": platform}], "subtrees": [other]}
    cluster.create(BASELINE, platform, spec=spec)
    eventually(lambda: cluster.find(ROLE_BINDING, platform, other))
    refusal = cluster.hns("set", a, "-p", other, "--dry-run", *as_lead, check=False)
    assert (refusal.returncode, refusal.stdout) == (1, "Dry run: this would be refused.\n")
    assert f'does not administer "{top}"' in refusal.stderr

    plan = rehearse(cluster, "set", a, "-p", other)
    assert [each["subject"]["name"] for each in plan["access"] if each["change"] == "gains"] == [platform]
    assert plan["unseen"] == []

    cluster.create(LIMIT_RANGE, "defaults", top, spec={"limits": []})
    assert len(rehearse(cluster, "config", "set-resource", "limitranges")["changes"]) == 3
    assert len(rehearse(cluster, "config", "set-resource", "limitranges", "--mode", "remove")["changes"]) == 3

    doomed = cluster.subnamespace("doomed", team)
    cluster.set_parent(b, doomed)
    plan = rehearse(cluster, "delete", doomed, "-n", team, "-a")
    assert plan["halted"] == [{"namespace": b, "reason": "ParentMissing"}]
