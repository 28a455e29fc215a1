"""The organisation's file on a real control plane, for an operator, for a tenant, and through `render`."""

import json

import yaml

from tests.support.kinds import ANCHOR, CONFIG_MAP, HRQ, NAMESPACE, RESOURCE_QUOTA, ROLE_BINDING, SECRET
from tests.support.organisation import parsed, text_of
from tests.support.quotas import create_pod, used
from tests.support.trees import TIER
from tests.support.waiting import eventually

KINDS = (ROLE_BINDING, RESOURCE_QUOTA, SECRET, CONFIG_MAP)


def contents(cluster, names):
    found = {}
    for name in filter(lambda each: cluster.find(NAMESPACE, each), names):
        found["Namespace", "", name] = {k: v for k, v in cluster.labels(name).items() if "has-children" not in k}
        for kind, item in ((each, one) for each in KINDS for one in cluster.list(each, name)):
            if (own := item["metadata"]["name"]) != "kube-root-ca.crt":
                found[kind.kind, name, own] = [item.get(key) for key in ("spec", "data", "roleRef", "subjects")]
    return found


def test_the_diff_is_what_then_happens_and_a_tenant_keeps_its_own_subtree(cluster, tmp_path):
    top, a, b, app, new, leaf = names = [cluster.name(each) for each in ("top", "a", "b", "app", "new", "leaf")]
    lead, path = cluster.name("lead"), tmp_path / "org.yaml"

    def hns(verb, text, *flags):
        path.write_text(text)
        return cluster.hns(verb, "-f", str(path), *flags, check=verb == "apply")

    def organisation(in_a, in_b, role):
        team = {"access": {"leads": {"clusterRole": "admin", "users": [lead]}}, "children": in_a}
        other = {"full": True, "labels": {TIER: "gold"}, "children": in_b}
        other |= {"access": {"staff": {"clusterRole": role, "groups": ["b"]}}}
        other |= {"quotas": {"budget": {"hard": {"requests.cpu": "1000m"}}}}
        return text_of({top: {"children": {a: team, b: other}}})

    hns("apply", organisation({app: {}}, {}, "view"))
    cluster.create(SECRET, "key", b, stringData={"k": "classified"})
    create_pod(cluster, app, "1500m")
    eventually(lambda: used(cluster, b), equals={"requests.cpu": "0"})
    cluster.wait_for_copy(ROLE_BINDING, "leads", app)
    before, uid = contents(cluster, names), cluster.get(NAMESPACE, app)["metadata"]["uid"]

    wanted = organisation({}, {new: {"children": {app: {}}}}, "edit")
    result = hns("diff", wanted, "-o", "json")
    plan = json.loads(result.stdout)
    assert result.returncode == 1
    assert [(each["verb"], each["name"]) for each in plan["steps"]] == [
        ("create", new),
        ("move", app),
        ("change", "staff"),
    ]
    assert [(each["resource"], each["used"], each["hard"]) for each in plan["exceeded"]] == [
        ("requests.cpu", "1500m", "1")
    ]
    assert ("loses", lead, [app]) in [
        (each["change"], each["subject"]["name"], each["namespaces"]) for each in plan["access"]
    ]
    foretold = {(each["kind"], each["namespace"], each["name"]) for each in plan["changes"]}
    foretold = {each for each in foretold if each[0] in ("Namespace", *(kind.kind for kind in KINDS))}
    hns("apply", wanted)

    def changed():
        after = contents(cluster, names)
        return {key for key in before | after if before.get(key) != after.get(key)}

    eventually(changed, equals=foretold | {("RoleBinding", b, "staff")})
    assert cluster.get(NAMESPACE, app)["metadata"]["uid"] == uid
    exported, audit = cluster.hns("export", top).stdout, cluster.audit()
    assert parsed(exported).nodes == parsed(wanted).nodes
    assert hns("apply", exported, "--prune").stdout == "No changes.\n"
    assert audit.writes(user="admin") == []

    as_lead = "--as", lead
    own = yaml.safe_load(cluster.hns("export", a, *as_lead).stdout)["namespaces"]
    assert (own[a]["parent"], own[a]["anchor"]) == (top, False)
    assert hns("diff", text_of(own), *as_lead).returncode == 0
    own[a]["children"] = {
        leaf: {"access": {"ci": {"clusterRole": "edit", "users": ["ci"]}}, "labels": {"managed.tset/x": "z"}}
    }
    refused = hns("diff", text_of(own), *as_lead)
    assert (refused.returncode, "is not a managed label" in refused.stderr) == (2, True)
    del own[a]["children"][leaf]["labels"]
    assert (
        f'User "ci" gains ClusterRole "edit" in "{leaf}"'
        in hns("diff", text_of(own), "-o", "markdown", *as_lead).stdout
    )
    hns("apply", text_of(own), *as_lead)
    assert cluster.find(ROLE_BINDING, "ci", leaf)
    own[a]["children"] = {app: {}}
    taking = hns("diff", text_of(own), *as_lead)
    assert (taking.returncode, "already exists" in taking.stdout) == (2, True)


def test_rendered_manifests_apply_wave_by_wave_and_then_match_the_file(cluster, tmp_path):
    top, a, b, app = (cluster.name(each) for each in ("top", "a", "b", "app"))
    path = tmp_path / "org.yaml"

    def sync(home):
        children = {a: {}, b: {"full": True, "quotas": {"q": {"hard": {"pods": 3}}}}}
        children[home]["children"] = {app: {"labels": {TIER: "no"}, "cascade": True}}
        path.write_text(text_of({top: {"children": children}}))
        waves = {}
        for item in yaml.safe_load_all(cluster.hns("render", "-f", str(path)).stdout):
            waves.setdefault(item["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"], []).append(item)
        for items in waves.values():
            cluster.kubectl("apply", "--server-side", "--force-conflicts", "-f", "-", stdin=yaml.safe_dump_all(items))
            for anchor in (each["metadata"] for each in items if each["kind"] == ANCHOR.kind):
                eventually(lambda each=anchor: cluster.anchor_state(each["name"], each["namespace"]), equals="Ok")

    sync(a)
    uid = cluster.get(NAMESPACE, app)["metadata"]["uid"]
    sync(b)
    cluster.delete(ANCHOR, app, a)
    assert (cluster.get(NAMESPACE, app)["metadata"]["uid"], cluster.ancestors(app)) == (uid, [b, top])
    assert cluster.find(HRQ, "q", b)
    assert cluster.hns("diff", "-f", str(path)).stdout == "No differences.\n"
