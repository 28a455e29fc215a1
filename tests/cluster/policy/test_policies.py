"""What the policies share: inheritance and locks, rights, `explain`, metrics, and what they cost."""

import re

import httpx

from tests.support.api import refused
from tests.support.kinds import CONFIG, ROLE_BINDING, SECRET
from tests.support.policies import (
    BASELINE,
    CLUSTER_POLICY,
    CONSIDER,
    NAMESPACE_POLICY,
    PLACEHOLDER,
    POLICY,
    conditions,
    set_tokens,
    static_token,
    stored_token,
)
from tests.support.waiting import eventually, stays

IN_FORCE = {"Ready": ("True", "InForce")}
OVERRIDDEN = {"Ready": ("False", "Overridden"), "Overridden": ("True", "Overridden")}
DISABLED = {"tokens": {"mode": "Disabled"}}


def state(cluster, namespace):
    return conditions(cluster.get(NAMESPACE_POLICY, "policy", namespace))


def test_a_descendant_may_opt_out_until_an_ancestor_locks(cluster):
    p = cluster.namespace("p")
    c = cluster.namespace("c", p)
    tenant = cluster.tenant("tenant", c)
    g = tenant.subnamespace("g", c)
    token = static_token(cluster, "robot", g)
    static_token(cluster, "robot", p)
    set_tokens(tenant, c, "Disabled")
    set_tokens(cluster, p, "Invalidate")
    eventually(lambda: stored_token(cluster, "robot", p), equals=PLACEHOLDER)
    assert (state(cluster, c), stored_token(cluster, "robot", g)) == (IN_FORCE, token)

    cluster.patch(NAMESPACE_POLICY, "policy", p, spec={"tokens": {"locked": True}})

    with refused(403, f'NamespacePolicy in "{p}" locks it'):
        tenant.create(NAMESPACE_POLICY, "policy", g, spec=DISABLED)
    with refused(403, f'NamespacePolicy in "{p}" locks it'):
        tenant.patch(NAMESPACE_POLICY, "policy", c, spec={"tokens": {"mode": "Audit"}})
    with refused(403, p):
        tenant.set_hierarchy(c, parent=None)
    eventually(lambda: state(cluster, c), equals=OVERRIDDEN)
    eventually(lambda: stored_token(cluster, "robot", g), equals=PLACEHOLDER)
    inherited, _, policies = cluster.hns("explain", g).stdout.partition("Policies:\n")
    assert inherited.startswith(f"Namespace {g}\n  Ancestry: {p} > {c} > {g}\n")
    lines = policies.splitlines()
    assert lines[:6] == [
        "  Tokens: Invalidate",
        "    select: AutomountDisabled",
        "    unusedFor: 0s",
        "    allowSkip: true",
        f'    From: the NamespacePolicy in "{p}", locked',
        f'    Overrides: the NamespacePolicy in "{c}"',
    ]
    unset = ["  Mesh: Disabled, since no policy sets it", "  No baseline bindings"]
    assert [line for line in lines[6:] if line in unset] == unset  # A new feature may add a line of its own.
    assert not any(line.startswith("    ") for line in lines[6:])
    partial = cluster.hns("explain", g, "--as", cluster.name("tenant"))
    assert f"Ancestry: {p} > {c} > {g}" in partial.stdout
    assert f'Overridden: spec.tokens has no effect, since the NamespacePolicy in "{p}" locks it' in partial.stdout
    assert f'you may not read the ClusterPolicy "cluster", the NamespacePolicy in "{p}"' in partial.stderr

    cluster.set_parent(c, None)
    eventually(lambda: state(cluster, c), equals=IN_FORCE)
    cluster.set_parent(c, p)
    tenant.patch(NAMESPACE_POLICY, "policy", c, spec={"tokens": None})


def test_the_cluster_defaults_reach_every_managed_tree_and_tenants_write_only_their_own_policy(cluster):
    p = cluster.namespace("p")
    tenant, editor = cluster.tenant("tenant", p), cluster.tenant("editor", p, "edit")
    everywhere = cluster.tenant("everywhere")
    name = cluster.name("robot")
    token = static_token(cluster, name, "kube-public")
    static_token(cluster, name, p)
    defaults = {"tokens": {"mode": "Invalidate", "unusedFor": "0s", "locked": True}}
    try:
        cluster.create(CLUSTER_POLICY, "cluster", spec={"defaults": defaults})

        eventually(lambda: stored_token(cluster, name, p), equals=PLACEHOLDER)
        eventually(lambda: conditions(cluster.get(CLUSTER_POLICY, "cluster")), equals=IN_FORCE)
        with refused(403, 'ClusterPolicy "cluster" locks it'):
            tenant.create(NAMESPACE_POLICY, "policy", p, spec=DISABLED)
        assert cluster.patch(SECRET, name, "kube-public", labels={CONSIDER: "true"})["data"]["token"] == token
        assert "not managed" in cluster.hns("explain", "kube-public").stdout
        assert stored_token(cluster, name, "kube-public") == token
    finally:
        cluster.delete(SECRET, name, "kube-public")
        cluster.kubectl("delete", "serviceaccount", name, "-n", "kube-public")
        cluster.delete(CLUSTER_POLICY, "cluster")
    assert not editor.can("get", NAMESPACE_POLICY, p)
    assert not any(everywhere.can(verb, kind) for verb in ("get", "create") for kind in (CLUSTER_POLICY, BASELINE))
    tenant.create(NAMESPACE_POLICY, "policy", p, spec=DISABLED)
    with refused(403):
        tenant.patch(NAMESPACE_POLICY, "policy", p, subresource="status", status={"conditions": []})


def test_bad_input_is_refused_and_what_was_stored_anyway_changes_nothing(cluster):
    p = cluster.namespace("p")
    c = cluster.subnamespace("c", p)
    broken = {"tokens": {"mode": "Invalidate", "unusedFor": "30d"}}
    with refused(422, "spec.tokens.unusedFor", "not a duration"):
        cluster.create(NAMESPACE_POLICY, "policy", p, spec=broken)
    with refused(422, "spec.defaults.tokens.unusedFor"):
        cluster.create(CLUSTER_POLICY, "cluster", spec={"defaults": broken})
    with refused(422, "spec.tokens.mode"):
        cluster.create(NAMESPACE_POLICY, "policy", p, spec={"tokens": {"locked": True}})
    for kind, namespace in ((NAMESPACE_POLICY, p), (CLUSTER_POLICY, "")):
        with refused(422, "metadata.name"):
            cluster.create(kind, "other", namespace)
    with refused(403, "not managed"):
        cluster.create(NAMESPACE_POLICY, "policy", "kube-system", spec=DISABLED)
    with refused(422, "cannot propagate"):
        cluster.patch(CONFIG, "config", spec={"resources": [{"group": POLICY, "resource": NAMESPACE_POLICY.plural}]})
    token = static_token(cluster, "robot", c)
    static_token(cluster, "robot", p)

    cluster.unchecked.create(NAMESPACE_POLICY, "policy", c, spec=broken)
    set_tokens(cluster, p, "Invalidate")

    eventually(lambda: state(cluster, c), equals={"Ready": ("False", "Invalid"), "Invalid": ("True", "Invalid")})
    eventually(lambda: stored_token(cluster, "robot", p), equals=PLACEHOLDER)
    assert "spec.tokens.unusedFor" in cluster.hns("explain", c).stdout
    assert stored_token(cluster, "robot", c) == token


def metrics(hedgerow):
    url = re.findall(r"Metrics: (\S+)", hedgerow.log)[-1]
    lines = httpx.get(url, trust_env=False).text.splitlines()
    samples = (re.fullmatch(r'hedgerow_policy_(\w+)\{policy="(\w+)"\} (\S+)', line) for line in lines)
    return {(each[2], each[1]): float(each[3]) for each in samples if each and not each[1].endswith("_created")}


def test_nothing_is_watched_until_a_policy_needs_it_and_a_restart_writes_nothing(cluster, hedgerow, proxy):
    p, name = cluster.namespace("p"), cluster.name("platform")
    c, auditing = cluster.subnamespace("c", p), cluster.subnamespace("auditing", p)
    for namespace in (c, auditing):
        static_token(cluster, "robot", namespace)
    on_demand = "/v1/(pods|services)[?]|/(certinjections|daemonsets|learnedegresses|serviceaccounts|clusterroles)[?]"
    on_demand += "|service-account-token|/rolebindings.*fieldSelector|/delivered|kept-by.*profile"
    hedgerow.restart(through=proxy)
    assert cluster.patch(SECRET, "robot", c, labels={CONSIDER: "true"})["data"]["token"] != PLACEHOLDER
    stays(lambda: proxy.count(f"WATCH .*({on_demand})"), equals=0, seconds=1)
    names = ["reconciles_total", "errors_total", "reconciles_in_flight", "last_success_timestamp_seconds"]
    names += ["reconcile_duration_seconds_count", "reconcile_duration_seconds_sum", "managed_objects"]
    policies = "baseline", "mesh", "profile", "share", "tokens", "trust"
    assert metrics(hedgerow) == {(policy, name): 0 for policy in policies for name in names}

    set_tokens(cluster, auditing, "Audit")
    spec = {"clusterRole": "view", "subjects": [{"kind": "User", "name": name}], "subtrees": [p]}
    with proxy.failing(f"POST .*/{c}/rolebindings|PATCH .*/{c}/secrets", 500):
        set_tokens(cluster, p, "Invalidate")
        cluster.create(BASELINE, name, spec=spec)
        eventually(lambda: all(metrics(hedgerow)[policy, "errors_total"] for policy in ("baseline", "tokens")))
    eventually(lambda: [metrics(hedgerow)[policy, "managed_objects"] for policy in ("baseline", "tokens")] == [3, 1])
    eventually(lambda: conditions(cluster.get(BASELINE, name))["Ready"], equals=("True", "Ready"))
    for namespace, reason in ((c, "TokenInvalidated"), (auditing, "TokenEligible")):
        eventually(lambda namespace=namespace, reason=reason: reason in str(cluster.events(namespace)))

    hedgerow.kill()
    audit = cluster.audit()
    with proxy.holding("GET .*/baselinebindings"):
        hedgerow.start(through=proxy, wait=False)
        stays(lambda: cluster.find(ROLE_BINDING, name, c), seconds=2)
    hedgerow.wait_until_ready()
    eventually(lambda: [metrics(hedgerow)[policy, "managed_objects"] for policy in ("baseline", "tokens")] == [3, 1])
    stays(lambda: audit.writes(about=cluster.prefix), equals=[])

    cluster.delete(BASELINE, name)
    for namespace in (p, auditing):
        cluster.delete(NAMESPACE_POLICY, "policy", namespace)
    eventually(lambda: not any(metrics(hedgerow)[policy, "managed_objects"] for policy in ("baseline", "tokens")))
    proxy.requests.clear()
    proxy.cut_watches()
    eventually(lambda: proxy.count("WATCH /api/v1/namespaces[?]"))
    stays(lambda: proxy.count(f"WATCH .*({on_demand})"), equals=0, seconds=1)
