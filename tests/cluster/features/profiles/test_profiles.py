"""What profiles make in a namespace, and how that follows changes."""

import json
from base64 import b64encode

import yaml

from tests.support.api import refused
from tests.support.kinds import (
    ANCHOR,
    CONFIG_MAP,
    CRD,
    HNC,
    HRQ,
    LIMIT_RANGE,
    NAMESPACE,
    NETWORK_POLICY,
    RESOURCE_QUOTA,
    ROLE_BINDING,
    SECRET,
    SERVICE,
    SERVICE_ACCOUNT,
)
from tests.support.monitoring import total
from tests.support.policies import PROFILE
from tests.support.profiles import ENFORCE, KEPT_BY, READY, STATE, entry, grant, problems, readiness, set_profile
from tests.support.waiting import eventually, passes, stays

DENY = {"podSelector": {}}


def version(item):
    return int(item["metadata"]["resourceVersion"])


def pull_secrets(cluster, namespace):
    return [each["name"] for each in cluster.get(SERVICE_ACCOUNT, "default", namespace).get("imagePullSecrets", ())]


def test_a_new_namespace_is_furnished_in_order_and_guarded_and_it_all_goes_with_the_profile(cluster):
    corp = cluster.namespace("corp")
    team = cluster.subnamespace("team", corp)
    tenant = cluster.tenant("tenant", team)
    name = set_profile(
        cluster,
        "prod",
        grant("on-call", "view", "${path[1]}-on-call"),
        entry(CONFIG_MAP, "about", data={"team": "${path[1]}", "${namespace}": "$${root} is ${root}"}),
        entry(SERVICE_ACCOUNT, "default", "Merge", imagePullSecrets=[{"name": "regcred"}]),
        entry(CONFIG_MAP, "starter", "CreateOnce", data={"k": "v"}),
        entry(NETWORK_POLICY, "deny", spec=DENY),
        entry(SECRET, "fixed", immutable=True),
        entry(HRQ, "budget", spec={"hard": {"pods": 3}}),
        match={"subtrees": [corp], "namePattern": ".*-prod"},
        labels={ENFORCE: "restricted"},
        annotations={"example.test/team": "${parent}"},
    )
    since = cluster.get(PROFILE, name)["metadata"]["resourceVersion"]
    prod = tenant.subnamespace("prod", team)

    about = cluster.get(CONFIG_MAP, "about", prod)
    assert about["data"] == {"team": team, prod: f"${{root}} is {corp}"}
    assert pull_secrets(cluster, prod) == ["regcred"]
    assert cluster.get(CONFIG_MAP, "starter", prod)["data"] == {"k": "v"}
    first = cluster.history(NAMESPACE, prod, since)[0]["metadata"]
    assert (first["labels"][ENFORCE], first["annotations"]["example.test/team"]) == ("restricted", team)
    limits = [cluster.get(NETWORK_POLICY, "deny", prod), cluster.history(RESOURCE_QUOTA, "", since, prod)[0]]
    bindings = cluster.list(ROLE_BINDING, prod)
    assert len(bindings) == 2
    assert max(map(version, limits)) < min(map(version, bindings))
    assert not cluster.find(CONFIG_MAP, "about", team)

    eventually(lambda: tenant.can("delete", CONFIG_MAP, prod))
    with refused(403, "kept by NamespaceProfile", name):
        tenant.patch(CONFIG_MAP, "about", prod, data={"team": "other"})
    with refused(403, "kept by NamespaceProfile"):
        tenant.delete(NETWORK_POLICY, "deny", prod)
    with refused(403, KEPT_BY):
        tenant.patch(CONFIG_MAP, "about", prod, labels={KEPT_BY: None})
    with refused(403, KEPT_BY):
        tenant.create(CONFIG_MAP, "forged", prod, labels={KEPT_BY: "profile"})
    with refused(403, "kept by NamespaceProfile"):
        cluster.patch(HRQ, "budget", prod, spec={"hard": {"pods": 30}})
    with refused(403, "add the finalizer"):
        tenant.patch(SECRET, "fixed", prod, finalizers=["example.test/hold"])
    with refused(409, "restore what it is made from"):
        cluster.create(CONFIG_MAP, "restored", prod, labels=about["metadata"]["labels"])
    with refused(403, "is set by NamespaceProfile"):
        cluster.patch(NAMESPACE, prod, labels={ENFORCE: "privileged"})

    # What is made once is the tenant's, and a merge leaves room for the tenant's own.
    tenant.delete(CONFIG_MAP, "starter", prod)
    tenant.patch(SERVICE_ACCOUNT, "default", prod, annotations={"mine": "yes"}, imagePullSecrets=[{"name": "own"}])
    eventually(lambda: pull_secrets(cluster, prod), equals=["own", "regcred"])
    child = tenant.subnamespace("child", prod)
    assert cluster.names(CONFIG_MAP, child, labels=f"{HNC}/inherited-from") == []
    assert not cluster.find(CONFIG_MAP, "starter", prod)
    eventually(lambda: [cluster.get(PROFILE, name)["status"][key] for key in ("matched", "ready")], equals=[1, 1])
    assert f"- {name}: it matches" in cluster.hns("explain", prod).stdout

    tenant.patch(CONFIG_MAP, "about", prod, finalizers=["example.test/hold"])
    cluster.delete(PROFILE, name)
    eventually(lambda: "data" not in cluster.get(CONFIG_MAP, "about", prod))
    tenant.patch(CONFIG_MAP, "about", prod, finalizers=None)
    eventually(lambda: STATE not in cluster.annotations(prod))
    for kind in (CONFIG_MAP, NETWORK_POLICY, ROLE_BINDING, HRQ):
        assert cluster.names(kind, prod, labels=KEPT_BY) == []
    assert ENFORCE not in cluster.labels(prod)
    assert pull_secrets(cluster, prod) == ["own"]
    assert cluster.get(SERVICE_ACCOUNT, "default", prod)["metadata"]["annotations"] == {"mine": "yes"}


def test_changes_arrive_also_after_an_outage_and_a_restart_writes_nothing(cluster, hedgerow):
    root = cluster.namespace("root", labels={"tier": "gold"})
    cluster.create(CONFIG_MAP, "mine", root, data={"k": "own"})
    match = {"subtrees": [root], "selector": "tier=gold"}
    merged = entry(SERVICE_ACCOUNT, "default", "Merge", imagePullSecrets=[{"name": "regcred"}])
    defaulted = [
        entry(SERVICE, "web", spec={"ports": [{"port": 80}]}),
        entry(LIMIT_RANGE, "small", spec={"limits": [{"type": "Container", "max": {"cpu": "1000m"}}]}),
        entry(CONFIG_MAP, "mine", data={"k": "profile's"}),
    ]

    def fixed(text):
        return entry(SECRET, "fixed", immutable=True, stringData={"k": text})

    clash = ("False", "Conflict")
    old = entry(NETWORK_POLICY, "old", spec=DENY)
    name = set_profile(
        cluster, "p", *defaulted, merged, fixed("one"), grant("b", "view", "g"), old, match=match, until=clash
    )
    assert problems(cluster, name) == {(root, "Conflict")}
    assert cluster.get(CONFIG_MAP, "mine", root)["data"] == {"k": "own"}

    # A merge returns with its object.
    uid = cluster.delete(SERVICE_ACCOUNT, "default", root)["metadata"]["uid"]
    eventually(lambda: cluster.get(SERVICE_ACCOUNT, "default", root)["metadata"]["uid"] != uid)
    eventually(lambda: pull_secrets(cluster, root), equals=["regcred"])

    def at_rest():
        audit = cluster.audit()
        stays(lambda: audit.writes(about=cluster.prefix), equals=[])

    eventually(passes(at_rest))
    audit = cluster.audit()
    hedgerow.restart()
    stays(lambda: audit.writes(about=cluster.prefix), equals=[], seconds=3)
    eventually(lambda: total(hedgerow.metrics(), "hedgerow_profile_namespaces", state="Conflict"), equals=1)

    hedgerow.kill()
    with refused(500, "failed calling webhook"):
        cluster.patch(NAMESPACE, root, labels={"tier": "free"})
    with refused(500, "failed calling webhook"):
        cluster.delete(NETWORK_POLICY, "old", root)
    cluster.patch(NAMESPACE, root, labels={"unrelated": "yes"})
    cluster.unchecked.patch(SERVICE, "web", root, spec={"selector": {"app": "intruder"}})
    cluster.delete(CONFIG_MAP, "mine", root)
    set_profile(cluster.unchecked, "p", *defaulted, fixed("two"), grant("b", "edit", "g"), match=match, until=None)
    hedgerow.restart()

    eventually(lambda: readiness(cluster, name), equals=READY)
    assert cluster.get(SECRET, "fixed", root)["data"] == {"k": b64encode(b"two").decode()}
    assert cluster.get(ROLE_BINDING, "b", root)["roleRef"]["name"] == "edit"
    assert cluster.get(CONFIG_MAP, "mine", root)["data"] == {"k": "profile's"}
    assert "selector" not in cluster.get(SERVICE, "web", root)["spec"]
    assert not cluster.find(NETWORK_POLICY, "old", root)
    assert pull_secrets(cluster, root) == []


def test_clashes_follow_one_order_and_a_failure_stays_in_its_namespace(cluster):
    root = cluster.namespace("root")
    cluster.create(CONFIG_MAP, "settings", root, data={"from": "ancestor"})
    good = cluster.subnamespace("good", root, labels={"managed.test/zone": "a"})
    own = cluster.create(SECRET, "taken", good, stringData={"k": "own"})
    match = {"subtrees": [root], "depth": 1}
    first = set_profile(
        cluster,
        "a",
        entry(CONFIG_MAP, "settings", data={"from": "a"}),
        entry(SECRET, "taken", replace=True),
        entry(CONFIG_MAP, "handed-down", metadata={"annotations": {f"propagate.{HNC}/all": "true"}}),
        entry(NETWORK_POLICY, "zone", spec={"podSelector": {"matchLabels": {"zone": "${labels[managed.test/zone]}"}}}),
        match=match,
    )
    second = set_profile(
        cluster, "b", entry(CONFIG_MAP, "settings", data={"from": "b"}), match=match, until=("False", "Conflict")
    )
    assert cluster.get(CONFIG_MAP, "settings", good)["data"] == {"from": "a"}
    taken = cluster.get(SECRET, "taken", good)
    assert (taken["metadata"]["uid"], taken.get("data")) == (own["metadata"]["uid"], None)
    below = cluster.subnamespace("below", good)
    assert cluster.inherited_from(CONFIG_MAP, "handed-down", below) == good
    assert not cluster.find(SECRET, "taken", below)

    cluster.tenant("tenant", root)
    bad = cluster.subnamespace("bad", root, wait=False)
    eventually(lambda: problems(cluster, first), equals={(bad, "RenderFailed")})
    eventually(lambda: "managed.test/zone" in cluster.get(ANCHOR, bad, root)["status"]["conditions"][0]["message"])
    eventually(lambda: any(each["reason"] == "ProfileRenderFailed" for each in cluster.events(bad)))
    assert (cluster.anchor_state(bad, root), cluster.names(ROLE_BINDING, bad)) == ("Missing", [])
    cluster.patch(ANCHOR, bad, root, spec={"labels": [{"key": "managed.test/zone", "value": "b"}]})
    eventually(lambda: cluster.anchor_state(bad, root), equals="Ok")
    assert cluster.names(ROLE_BINDING, bad)

    for name, source in ((first, "b"), (second, "ancestor")):
        cluster.delete(PROFILE, name)
        eventually(lambda: cluster.get(CONFIG_MAP, "settings", good)["data"], equals={"from": source})
    cluster.wait_until_gone(CONFIG_MAP, "handed-down", below)


def test_a_kind_may_vanish_and_return_and_anchors_do_not_recurse(cluster):
    widget, root = cluster.custom_kind(subresources={"status": {}}), cluster.namespace("root")
    objects = entry(widget, "w", spec={"size": 1}), entry(ANCHOR, "${namespace}-dev", "CreateOnce")
    name = eventually(lambda: set_profile(cluster, "p", *objects, match={"subtrees": [root], "depth": 0}, until=None))
    eventually(lambda: cluster.anchor_state(f"{root}-dev", root), equals="Ok")
    assert cluster.names(ANCHOR, f"{root}-dev") == []
    eventually(lambda: cluster.patch(widget, "w", root, subresource="status", status={"seen": True}))

    def is_guarded():
        with refused(403, "kept by"):
            cluster.patch(widget, "w", root, spec={"size": 2}, dry_run=True)

    eventually(passes(is_guarded))
    cluster.delete(CRD, f"{widget.plural}.{widget.group}")
    eventually(lambda: readiness(cluster, name), equals=("False", "KindMissing"))
    cluster.wait_until_gone(CRD, f"{widget.plural}.{widget.group}")
    cluster.custom_kind(subresources={"status": {}})
    eventually(lambda: cluster.get(widget, "w", root)["spec"], equals={"size": 1})


def test_render_and_dry_runs_show_what_would_be_made(cluster, tmp_path):
    root, file = cluster.namespace("root"), tmp_path / "profile.yaml"
    objects = [entry(CONFIG_MAP, "about", data={"root": "${root}"}), grant("readers", "view", "${namespace}")]
    spec = {"match": {"subtrees": [root]}, "labels": {"stage": "x"}, "objects": objects}
    document = {"apiVersion": PROFILE.api_version, "kind": PROFILE.kind, "metadata": {"name": "p"}, "spec": spec}
    file.write_bytes(b"\xef\xbb\xbf" + yaml.safe_dump(document).replace("\n", "\r\n").encode())
    shown = list(yaml.safe_load_all(cluster.hns("profile", "render", file, "-n", root).stdout))
    assert [each["kind"] for each in shown] == ["Namespace", "ConfigMap", "RoleBinding"]
    assert (shown[0]["metadata"]["labels"], shown[1]["data"]) == ({"stage": "x"}, {"root": root})
    assert not cluster.find(CONFIG_MAP, "about", root)
    file.write_text(yaml.safe_dump(document).replace("${root}", "${labels[absent]}"))
    failed = cluster.hns("profile", "render", file, "-n", root, check=False)
    assert (failed.returncode, 'no label "absent"' in failed.stderr) == (1, True)

    name, new = set_profile(cluster, "p", *objects, labels={"stage": "x"}), cluster.name("new")
    report = json.loads(cluster.hns("create", new, "-n", root, "--profile", name, "--dry-run", "-o", "json").stdout)
    changes = {(each["kind"], each["name"]): each for each in report["changes"]}
    assert changes["Namespace", new]["labels"]["stage"] == "x"
    assert name in changes["ConfigMap", "about"]["detail"]
    assert [(each["subject"]["name"], each["namespaces"]) for each in report["access"]] == [(new, [new])]
