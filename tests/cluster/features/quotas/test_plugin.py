"""`kubectl hns hrq` and `tree --quota` against the real control plane."""

import re

import pytest
import yaml

from tests.support.kinds import CLAIM, CLUSTER_ROLE, HRQ, RESOURCE_QUOTA
from tests.support.waiting import eventually

CLAIMS, STORAGE = "persistentvolumeclaims", "requests.storage"
SINGLETON = "hrq.hnc.x-k8s.io"


def output(cluster, *arguments):
    result = cluster.hns(*arguments)
    assert result.stderr == ""
    return result.stdout.replace(f"{cluster.prefix}-", "").splitlines()


def cells(cluster, *arguments):
    return [re.split(r" {2,}", line) for line in output(cluster, *arguments)]


def failure(cluster, *arguments):
    result = cluster.hns(*arguments, check=False)
    assert result.returncode == 1
    return result


@pytest.fixture
def family(cluster):
    """`p` holds `dept` and has the children `c` and `f`. `c` holds `team` and has `g`. `f` and `g` use storage."""
    p = cluster.namespace("p")
    cluster.create(HRQ, "dept", p, labels={"tier": "a"}, spec={"hard": {CLAIMS: 5, STORAGE: "8Gi"}})
    c, f = cluster.subnamespace("c", p), cluster.namespace("f", p)
    cluster.create(HRQ, "team", c, spec={"hard": {STORAGE: "4Gi"}})
    g = cluster.subnamespace("g", c)
    for namespace, size in ((f, "6Gi"), (g, "1Gi")):
        eventually(lambda name=namespace: cluster.get(RESOURCE_QUOTA, SINGLETON, name)["status"]["used"][STORAGE])
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
        cluster.create(CLAIM, "data", namespace, spec=claim)
    for name, namespace, used in (("dept", p, "7Gi"), ("team", c, "1Gi")):
        eventually(lambda at=(name, namespace): cluster.get(HRQ, *at)["status"]["used"][STORAGE], equals=used)
    eventually(lambda: (cluster.children(p), cluster.children(c)), equals=([c, f], [g]))
    return p, c, f, g


def test_hrq_lists_a_namespaces_own_quotas(cluster, family, tmp_path):
    p, c, _, g = family
    header, row = cells(cluster, "hrq", "-n", p, "--show-labels")
    assert header == ["NAME", "AGE", "REQUEST", "LIMIT", "LABELS"]
    assert [row[0], *row[2:]] == ["dept", f"{CLAIMS}: 2/5, {STORAGE}: 7Gi/8Gi", "tier=a"]
    everywhere = [row[:2] for row in cells(cluster, "hrq", "ignored", "-A")]
    assert [row for row in everywhere if row[0] in ("NAMESPACE", "c", "p")] == [
        ["NAMESPACE", "NAME"],
        ["c", "team"],
        ["p", "dept"],
    ]

    document = yaml.safe_load(cluster.plane.kubeconfig.read_text())
    document["contexts"][0]["context"]["namespace"] = c
    (tmp_path / "config").write_text(yaml.safe_dump(document))
    partly = failure(cluster, "hrq", "dept", "team", "--kubeconfig", tmp_path / "config")
    assert [line.split()[0] for line in partly.stdout.splitlines()] == ["NAME", "team"]
    assert f'cannot read quota "dept" in namespace "{c}" (NotFound)' in partly.stderr
    assert f'no hierarchical quotas in namespace "{g}"' in failure(cluster, "hrq", "-n", g).stderr
    assert "(Forbidden)" in failure(cluster, "hrq", "-n", p, "--as", "nobody").stderr


def test_inherited_shows_every_limit_and_tells_a_tenant_what_it_cannot_see(cluster, family):
    _, c, f, g = family
    assert cells(cluster, "hrq", "--inherited", "-n", g)[1:-2] == [
        ["dept", "p", "<none>", CLAIMS, "2", "5", "3", "*"],
        ["dept", "p", "<none>", STORAGE, "7Gi", "8Gi", "1Gi", "*"],
        ["team", "c", "<none>", STORAGE, "1Gi", "4Gi", "3Gi"],
    ]
    assert [row[0] for row in cells(cluster, "hrq", "--inherited", "-n", f)[1:-2]] == ["dept", "dept"]

    *limits, _, allowance = output(cluster, "hrq", "--inherited", "-n", g)
    assert allowance.startswith("Allowed even while Hedgerow is down: ")
    eventually(lambda: f"{STORAGE}: " in output(cluster, "hrq", "--inherited", "-n", g)[-1])
    assert "\n  ".join(["Quotas:", *limits]) + "\nInherited labels:" in "\n".join(output(cluster, "explain", g))

    tenant = cluster.tenant("tenant", c)
    eventually(lambda: tenant.can("list", HRQ, g))
    assert cells(cluster, "hrq", "--inherited", "-n", g, "--as", cluster.name("tenant"))[1:5] == [
        ["<unknown>", "<unknown>", "<none>", CLAIMS, ">=1", "5", "<=4", "*"],
        ["team", "c", "<none>", STORAGE, "1Gi", "4Gi", "3Gi", "*"],
        [""],
        ["You may not read the quotas of: p. They may leave less than is shown here."],
    ]
    cluster.tenant("leaf", g)
    assert "quotas of: p, c." in "".join(output(cluster, "hrq", "--inherited", "-n", g, "--as", cluster.name("leaf")))
    assert output(cluster, "hrq", "--inherited", "-n", "default") == ["No quota limits namespace default"]
    assert "(NotFound)" in failure(cluster, "hrq", "--inherited", "-n", cluster.name("absent")).stderr


def test_tree_draws_bars_in_four_requests_and_a_tenant_sees_its_own(cluster, proxy, family):
    p, c, _, g = family
    cluster.patch(HRQ, "dept", p, spec={"hard": {STORAGE: "5Gi"}})
    assert cells(cluster, "tree", p, "--quota", "--kubeconfig", proxy.kubeconfig)[:5] == [
        ["p", "dept", CLAIMS, "██████░░░░░░░░░░", "2/5", "3 left"],
        ["│", STORAGE, "████████████████", "7Gi/5Gi", "OVER by 2Gi"],
        ["├── [s] c", "team", STORAGE, "████░░░░░░░░░░░░", "1Gi/4Gi", "3Gi left"],
        ["│", "└── [s] g", f"uses {CLAIMS}: 1, {STORAGE}: 1Gi"],
        ["└── f", f"uses {CLAIMS}: 1, {STORAGE}: 6Gi"],
    ]
    assert len(proxy.requests) == 5
    assert output(cluster, "tree", p)[:4] == ["p", "├── [s] c", "│   └── [s] g", "└── f"]

    tenant = cluster.tenant("tenant", c)
    eventually(lambda: tenant.can("list", HRQ, g))
    seen = output(cluster, "tree", c, "--quota", "--as", cluster.name("tenant"))
    assert seen == output(cluster, "tree", c, "--quota")
    assert seen[-1].endswith("kubectl hns hrq --inherited -n c")


def test_tree_says_whose_quotas_it_may_not_read(cluster):
    p = cluster.namespace("p")
    rules = [{"apiGroups": ["", HRQ.group], "resources": ["namespaces", "hierarchyconfigurations"], "verbs": ["get"]}]
    cluster.create(CLUSTER_ROLE, cluster.name("reader"), rules=rules)
    cluster.tenant("tenant", p, cluster.name("reader"))
    assert output(cluster, "tree", p, "--quota", "--as", cluster.name("tenant")) == [
        "p",
        "",
        "You may not read the quotas of: p",
        "You may not read the usage of: p",
    ]
