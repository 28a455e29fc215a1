"""Hierarchical quotas with one Hedgerow process."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

from tests.support.api import refused
from tests.support.kinds import (
    ANCHOR,
    CLAIM,
    CONFIG_MAP,
    HNC,
    HRQ,
    INHERITED_FROM,
    LIMIT_RANGE,
    RESOURCE_QUOTA,
    ROLE_BINDING,
    SECRET,
    SERVICE,
)
from tests.support.quotas import ALLOWANCE, POD, SINGLETON, create_pod, generated, hard_in, limit, outcome, scope, used
from tests.support.trees import forbidding, ready, said, uid
from tests.support.waiting import eventually, stays

ENDING, LASTING = scope("Terminating"), scope("NotTerminating")


def test_nested_limits_hold_over_pods_claims_and_counts(cluster, hedgerow):
    p = cluster.namespace("p")
    c, d = cluster.subnamespace("c", p), cluster.subnamespace("d", p)
    g = cluster.subnamespace("g", c)
    limit(cluster, p, {"cpu": "1.5", "requests.storage": "1Gi", "count/configmaps": 6, "limits.memory": "1e3"}, c, d, g)
    cluster.patch(HRQ, "budget", p, spec={"hard": {"limits.memory": None}})
    limit(cluster, c, {"cpu": 1}, g, name="team")
    whole = {"count/configmaps": "6", "cpu": "1500m", "requests.storage": "1Gi"}
    eventually(lambda: generated(cluster, d)[SINGLETON]["status"]["hard"], equals=whole)
    eventually(lambda: generated(cluster, g)[SINGLETON]["status"]["hard"], equals=whole | {"cpu": "1"})
    metadata = generated(cluster, g)[SINGLETON]["metadata"]
    metadata["annotations"].pop(ALLOWANCE, None)
    assert (metadata["labels"], metadata["annotations"]) == ({f"{HNC}/hrq": "true"}, {f"propagate.{HNC}/none": "true"})
    assert not {"ownerReferences", "finalizers"} & metadata.keys()

    first = create_pod(cluster, g, "700m")
    with refused(
        403, f'hierarchical quota "team" in namespace "{c}"', "requested: cpu=400m, used: cpu=700m, limited: cpu=1"
    ):
        create_pod(cluster, c, "0.4")
    create_pod(cluster, d, "0.8", dry_run=True)
    create_pod(cluster, d, "0.8")
    with refused(403, f'"budget" in namespace "{p}"', "used: cpu=1500m, limited: cpu=1500m"):
        create_pod(cluster, c, "1m")

    def claim(name, namespace, size):
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
        cluster.create(CLAIM, name, namespace, spec=spec)

    claim("data", c, "768Mi")
    with refused(403, "requested: requests.storage=257Mi"):
        claim("data", d, "257Mi")
    claim("data", d, "256Mi")
    eventually(lambda: used(cluster, p)["count/configmaps"], equals="4")  # Each has Kubernetes' root certificate.
    cluster.create(CONFIG_MAP, "one", d)
    cluster.create(CONFIG_MAP, "two", g)
    with refused(403, "count/configmaps=6"):
        cluster.create(CONFIG_MAP, "three", d)

    summary = "count/configmaps: 6/6, cpu: 1500m/1500m, requests.storage: 1Gi/1Gi"
    eventually(
        lambda: cluster.get(HRQ, "budget", p)["status"],
        equals={"hard": whole, "used": whole, "requestsSummary": summary},
    )
    assert summary in cluster.kubectl("get", "hrq", "-n", p).stdout
    cluster.delete(POD, first, g)
    eventually(lambda: used(cluster, c, "team"), equals={"cpu": "0"})
    create_pod(cluster, d, "700m")

    def gauges():
        text = hedgerow.metrics()
        return dict(re.findall(rf'hedgerow_quota_(\w+){{namespace="{c}",quota="team",resource="cpu"}} (\S+)', text))

    assert gauges() == {"hard": "1.0", "used": "0.0"}
    cluster.delete(HRQ, "team", c)
    eventually(gauges, equals={})


def test_totals_and_limits_follow_moves_edits_and_deletions(cluster, hedgerow):
    p, q = cluster.namespace("p"), cluster.namespace("q")
    c = cluster.namespace("c", p)
    g = cluster.subnamespace("g", c)
    limit(cluster, p, {"pods": 5}, c, g)
    limit(cluster, q, {"pods": 1, "secrets": 1})
    for namespace in (c, g, g):
        create_pod(cluster, namespace)
    eventually(lambda: used(cluster, p), equals={"pods": "3"})

    cluster.set_parent(c, q)
    eventually(lambda: (used(cluster, p)["pods"], used(cluster, q)["pods"]), equals=("0", "3"))
    with refused(403, "used: pods=3, limited: pods=1"):
        create_pod(cluster, q)
    assert len(cluster.list(POD, g)) == 2

    due = {"pods": "1", "secrets": "1"}
    eventually(lambda: hard_in(cluster, g), equals=due)
    cluster.patch(RESOURCE_QUOTA, SINGLETON, g, spec={"hard": {"pods": "99", "cpu": "1"}})
    eventually(lambda: hard_in(cluster, g), equals=due)
    cluster.patch(RESOURCE_QUOTA, SINGLETON, g, labels={f"{HNC}/hrq": None})
    eventually(lambda: hard_in(cluster, g), equals=due)
    cluster.patch(RESOURCE_QUOTA, SINGLETON, g, labels={INHERITED_FROM: q})
    eventually(lambda: not cluster.inherited_from(RESOURCE_QUOTA, SINGLETON, g))
    with hedgerow.frozen():
        cluster.delete(RESOURCE_QUOTA, SINGLETON, g)
        narrowed = {"hard": {"pods": "1"}, "scopes": ["Terminating"]}
        cluster.create(RESOURCE_QUOTA, SINGLETON, g, labels={f"{HNC}/hrq": "true"}, spec=narrowed)
    eventually(lambda: generated(cluster, g)[SINGLETON]["spec"], equals={"hard": due})
    cluster.delete(RESOURCE_QUOTA, SINGLETON, c)
    eventually(lambda: hard_in(cluster, c), equals=due)
    cluster.patch(HRQ, "budget", q, status={"used": {"pods": "0", "cpu": "1"}})
    eventually(lambda: used(cluster, q), equals={"pods": "3", "secrets": "0"})

    before, audit = uid(generated(cluster, g)[SINGLETON]), cluster.audit()
    hedgerow.restart()
    stays(lambda: [write for write in audit.writes(about=cluster.prefix) if write.verb != "patch"], equals=[])
    assert not audit.writes("hierarchicalresourcequotas", about=cluster.prefix)
    assert uid(generated(cluster, g)[SINGLETON]) == before

    cluster.delete(ANCHOR, g, c)
    eventually(lambda: used(cluster, q)["pods"], equals="1")
    assert cluster.find(CONFIG_MAP, f"hedgerow-quota-{q}", "hnc-system")
    cluster.delete(HRQ, "budget", q)
    eventually(lambda: (hard_in(cluster, q), hard_in(cluster, c)), equals=(None, None))
    cluster.wait_until_gone(CONFIG_MAP, f"hedgerow-quota-{q}", "hnc-system")


def test_a_new_subnamespace_is_limited_before_anyone_has_access(cluster):
    p = cluster.namespace("p")
    tenant = cluster.tenant("tenant", p)
    limit(cluster, p, {"count/secrets": 0, "cpu": "334m"})
    cluster.patch(HRQ, "budget", p, spec={"hard": {"cpu": "0.3333"}})
    with refused(403, "cannot patch"):
        tenant.patch(HRQ, "budget", p, spec={"hard": {"count/secrets": 9}})
    audit = cluster.audit()
    for number in range(10):
        c = tenant.subnamespace(f"c{number}", p)
        assert generated(cluster, c)[SINGLETON]["status"]["hard"] == {"count/secrets": "0", "cpu": "334m"}
        written = [write.resource for write in audit.writes("resourcequotas", "rolebindings", about=c)]
        assert written[:2] == ["resourcequotas", "rolebindings"]  # Its allowance comes last.

    def probe():
        cluster.create(RESOURCE_QUOTA, "probe", p, dry_run=True)

    with forbidding(cluster, RESOURCE_QUOTA, "CREATE", f"!request.namespace.startsWith('{cluster.prefix}')", probe):
        late = tenant.subnamespace("late", p, wait=False)
        eventually(lambda: "not on this cluster" in ready(cluster, late, p)["message"])
        assert late in eventually(lambda: said(cluster, p, "CannotWriteResourceQuota"))
        stays(
            lambda: (cluster.anchor_state(late, p), cluster.list(ROLE_BINDING, late)), equals=("Missing", []), seconds=4
        )
    eventually(lambda: cluster.anchor_state(late, p), equals="Ok")
    assert cluster.list(ROLE_BINDING, late)


def test_scoped_quotas_of_one_name_both_hold_and_follow_edits(cluster):
    p = cluster.namespace("p")
    c = cluster.subnamespace("c", p)
    g, h = cluster.subnamespace("g", c), cluster.subnamespace("h", c)
    name = "q" * 253
    foreign = cluster.create(RESOURCE_QUOTA, f"my-{SINGLETON}", c, spec={"hard": {"secrets": "9"}})
    limit(cluster, c, {"pods": 2}, g, h, name=name, selector=ENDING)
    limit(cluster, g, {"pods": 1}, name=name, selector=ENDING)
    assert [len(generated(cluster, each)) for each in (p, c, g, h)] == [0, 1, 2, 1]

    create_pod(cluster, g, activeDeadlineSeconds=600)
    with refused(403, "limited: pods=1"):
        create_pod(cluster, g, activeDeadlineSeconds=600)
    create_pod(cluster, h, activeDeadlineSeconds=600)
    with refused(403, f'in namespace "{c}"', "limited: pods=2"):
        create_pod(cluster, c, activeDeadlineSeconds=600)
    create_pod(cluster, h)
    create_pod(cluster, p, activeDeadlineSeconds=600)
    eventually(lambda: used(cluster, c, name), equals={"pods": "2"})

    cluster.patch(HRQ, name, c, spec={"scopeSelector": LASTING})
    eventually(lambda: used(cluster, c, name), equals={"pods": "1"})
    wanted = [{"hard": {"pods": "2"}, "scopeSelector": LASTING}]
    eventually(lambda: [each["spec"] for each in generated(cluster, h).values()], equals=wanted)
    cluster.patch(HRQ, name, c, spec={"scopeSelector": None})
    eventually(lambda: list(generated(cluster, h)), equals=[SINGLETON])
    eventually(lambda: used(cluster, c, name), equals={"pods": "3"})
    assert uid(cluster.get(RESOURCE_QUOTA, f"my-{SINGLETON}", c)) == uid(foreign)


def test_quotas_of_the_older_naming_are_replaced_and_nothing_happens_without_the_flag(cluster, hedgerow):
    p = cluster.namespace("p")
    hedgerow.restart("--enable-hrq=false")
    spec, marks = {"hard": {"pods": "2"}, "scopeSelector": ENDING}, {f"{HNC}/hrq": "true"}
    cluster.create(HRQ, "batch", p, spec=spec)
    for name in ("batch", "abandoned"):
        cluster.create(RESOURCE_QUOTA, f"{SINGLETON}-{name}", p, labels=marks, spec=spec)
    stays(lambda: (len(generated(cluster, p)), cluster.get(HRQ, "batch", p).get("status")), equals=(2, None))

    audit = cluster.audit()
    hedgerow.restart()
    eventually(lambda: len(generated(cluster, p)), equals=1)
    [metadata] = [each["metadata"] for each in generated(cluster, p).values()]
    assert re.fullmatch(rf"{SINGLETON}-{p}-batch-[0-9a-f]{{32}}", metadata["name"])
    assert metadata["labels"] == marks | {f"{HNC}/hrq-name": "batch", f"{HNC}/hrq-namespace": p}
    assert metadata["annotations"][f"{HNC}/new-scoped-rq"] == "true"
    assert [write.verb for write in audit.writes("resourcequotas", about=p)][:2] == ["create", "delete"]


def test_a_bad_quota_is_refused_and_a_doubtful_one_is_warned_about(cluster):
    p = cluster.namespace("p")
    c = cluster.subnamespace("c", p)
    for spec, cause in [
        ({"hard": {"cpu": 1.5}}, 'put in quotes, as "1.5"'),
        ({"hard": {"cpu": "1e999999999"}}, "larger than"),
        ({"hard": {"cpu": "2 cores"}}, "not a quantity"),
        ({"hard": {"cpu": "-1"}}, "negative"),
        ({"hard": {"bananas": "1"}}, "standard resource"),
        ({"hard": {"pods": "1"}, "scopeSelector": scope("Nonsense")}, "unsupported scope"),
    ]:
        with refused(422, cause) as caught:
            cluster.create(HRQ, "bad", p, spec=spec)
        assert [each["field"] for each in caught.error.causes] == [".spec.hard"]
        assert "validating-rq" not in caught.error.message

    with refused(422, "spec.scopeSelector"):
        cluster.create(HRQ, "bad", p, spec={"scopeSelector": "x"})

    for namespace in (p, c, c):
        create_pod(cluster, namespace, "1")
    limit(cluster, p, {"pods": 2, "cpu": "2500m", "secrets": 5}, c)
    limit(cluster, c, {"pods": 4})
    eventually(lambda: used(cluster, c), equals={"pods": "2"})
    cluster.patch(HRQ, "budget", c, spec={"hard": {"pods": 1}})
    expected = [
        "cpu: 2500m is below the current usage of 3",
        "pods: 2 is below the current usage of 3",
        "pods: 4 is above the 2 of quota",
        "pods: 1 is below the current usage of 2",
    ]
    assert len(cluster.warnings) == len(expected)
    for warning, text in zip(cluster.warnings, expected, strict=True):
        assert text in warning

    cluster.unchecked.create(HRQ, "stored", c, spec={"hard": {"services": "1e999999999", "secrets": 1}})
    eventually(lambda: hard_in(cluster, c), equals={"cpu": "2500m", "pods": "1", "secrets": "1"})
    assert "larger than" in eventually(lambda: said(cluster, c, "InvalidLimit"))


def test_recounts_pass_and_a_charge_for_a_failed_write_is_released(cluster):
    p = cluster.namespace("p")
    c = cluster.subnamespace("c", p)
    limit(cluster, p, {"count/services": 2}, c)

    def create(name, namespace):
        return outcome(lambda: cluster.create(SERVICE, name, namespace, spec={"ports": [{"port": 80}]}))[0]

    # Kubernetes charges before it finds that the name is taken, and gives nothing back.
    assert [create("web", c), create("web", c), create("api", p)] == [201, 409, 403]
    eventually(lambda: create("api", p), equals=201, timeout=90)
    assert create("third", p) == 403
    eventually(lambda: hard_in(cluster, c), equals={"count/services": "2"})
    cluster.patch(RESOURCE_QUOTA, SINGLETON, c, subresource="status", status={"used": {"count/services": "7"}})
    eventually(lambda: used(cluster, p), equals={"count/services": "8"})


def test_what_a_scoped_quota_refuses_does_not_stay_charged_to_another(cluster):
    p = cluster.namespace("p")
    c = cluster.subnamespace("c", p)
    limit(cluster, p, {"pods": 10}, c)
    limit(cluster, p, {"pods": 1}, c, name="batch", selector=ENDING)
    create_pod(cluster, p, activeDeadlineSeconds=600)
    audit = cluster.audit()
    for _ in range(3):
        with refused(403, '"batch"'):
            create_pod(cluster, c, activeDeadlineSeconds=600)
    eventually(lambda: audit.writes("resourcequotas", about=c))
    eventually(lambda: generated(cluster, c)[SINGLETON]["status"]["used"], equals={"pods": "0"})
    eventually(lambda: used(cluster, p), equals={"pods": "1"})


def test_a_quota_in_an_unmanaged_namespace_limits_that_namespace(cluster):
    name = cluster.name("budget")
    limit(cluster, "kube-public", {"count/limitranges": 0}, name=name)
    with refused(403, "exceeded quota"):
        cluster.create(LIMIT_RANGE, name, "kube-public")
    cluster.delete(HRQ, name, "kube-public")
    eventually(lambda: hard_in(cluster, "kube-public"), equals=None)


def test_a_status_is_written_at_most_five_times_a_second_while_usage_changes(cluster, hedgerow):
    p = cluster.namespace("p")
    children = [cluster.subnamespace(f"c{number}", p) for number in range(16)]
    limit(cluster, p, {"count/secrets": 999}, *children)

    def writes():
        return cluster.get(HRQ, "budget", p)["metadata"]["generation"]  # It has no status subresource.

    def fill(child):
        for number in range(20):
            outcome(lambda number=number: cluster.create(SECRET, f"s{number}", child))

    started, before = time.monotonic(), writes()
    with ThreadPoolExecutor(len(children)) as pool:
        list(pool.map(fill, children))
    eventually(lambda: int(used(cluster, p)["count/secrets"]) > 100)
    # A slower machine only raises the bound.
    assert 0 < writes() - before <= 5 * (time.monotonic() - started) + 3
