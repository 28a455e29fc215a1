"""Quotas under races, lag, kills and outages."""

import os
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.support.api import refused
from tests.support.kinds import CONFIG_MAP, HRQ, RESOURCE_QUOTA, SECRET
from tests.support.quotas import POD, SINGLETON, create_pod, generated, limit, outcome, used
from tests.support.waiting import eventually, stays


def storm(cluster, namespaces, each, midway=lambda: None):
    """Create so many Pods in each namespace at once, and give the outcomes."""
    requests = [partial(create_pod, cluster, namespace) for _ in range(each) for namespace in namespaces]
    with ThreadPoolExecutor(len(requests)) as pool:
        outcomes = pool.map(outcome, requests)
        midway()
        return list(outcomes)


def pods_in(cluster, namespaces):
    counts = Counter(pod["metadata"]["namespace"] for pod in cluster.list(POD))
    return sum(counts[namespace] for namespace in namespaces)


def fill(cluster, namespaces):
    """Add Pods one at a time until each namespace is told that its quota is exceeded."""
    for namespace in namespaces:
        eventually(lambda ns=namespace: outcome(partial(create_pod, cluster, ns))[0], equals=403, timeout=90)


def test_three_replicas_are_never_over_and_reach_the_limit_even_when_killed(cluster, hedgerow):
    root = cluster.namespace("root")
    teams = [cluster.subnamespace(f"team{n}", root) for n in range(2)]
    below = [[team, *(cluster.subnamespace(f"t{n}-{m}", team) for m in range(9))] for n, team in enumerate(teams)]
    everywhere = below[0] + below[1]
    limit(cluster, root, {"pods": 70}, *everywhere)
    limit(cluster, teams[0], {"pods": 20}, *below[0])
    limit(cluster, teams[1], {"pods": 60}, *below[1])
    p = cluster.namespace("p")
    pair = [cluster.subnamespace(name, p) for name in "cd"]
    limit(cluster, p, {"pods": 10}, *pair)
    hedgerow.restart("--replicas=3")

    outcomes = storm(cluster, pair, 20)
    assert pods_in(cluster, pair) == sum(code == 201 for code, _ in outcomes) <= 10
    for code, message in outcomes:
        # A refusal is either true or says to try again.
        assert code == 201 or "used: pods=10," in message or (code, "try again" in message) == (409, True), message
    fill(cluster, pair)
    assert pods_in(cluster, pair) == 10

    def kill_two():
        eventually(lambda: pods_in(cluster, everywhere) >= 10)
        for name in ("webhook 1", "controller"):
            os.kill(hedgerow.pids()[name], signal.SIGKILL)

    storm(cluster, everywhere, 10, kill_two)
    assert pods_in(cluster, below[0]) <= 20
    assert pods_in(cluster, everywhere) <= 70

    def is_full():
        fill(cluster, everywhere)
        return pods_in(cluster, everywhere)

    eventually(is_full, equals=70, timeout=120)
    assert pods_in(cluster, below[0]) <= 20
    assert pods_in(cluster, below[1]) <= 60
    eventually(lambda: used(cluster, root), equals={"pods": "70"}, timeout=60)


def test_a_lagging_cache_neither_lets_more_through_nor_refuses_what_fits(cluster, hedgerow, proxy):
    p = cluster.namespace("p")
    c = cluster.subnamespace("c", p)
    limit(cluster, p, {"secrets": 2}, c)
    hedgerow.restart(through=proxy)
    with proxy.holding("WATCH /api/v1/resourcequotas"):
        for name in ("one", "two"):
            cluster.create(SECRET, name, c, annotations={"propagate.hnc.x-k8s.io/none": "true"})
        with refused(403, "used: secrets=2"):
            cluster.create(SECRET, "three", p, annotations={"propagate.hnc.x-k8s.io/none": "true"})
    eventually(lambda: used(cluster, p), equals={"secrets": "2"})
    with proxy.holding("WATCH /api/v1/resourcequotas"):
        cluster.delete(SECRET, "one", c)
        eventually(lambda: cluster.list(RESOURCE_QUOTA, c)[0]["status"]["used"], equals={"secrets": "1"})
        cluster.create(SECRET, "three", p, annotations={"propagate.hnc.x-k8s.io/none": "true"})

    ledger = f"hedgerow-quota-{p}"
    cluster.patch(CONFIG_MAP, ledger, "hnc-system", data={"rows": "damaged"})
    with refused(403, "used: secrets=2"):
        cluster.create(SECRET, "four", c)
    cluster.delete(CONFIG_MAP, ledger, "hnc-system")
    eventually(lambda: cluster.find(CONFIG_MAP, ledger, "hnc-system"))


def test_a_new_quota_counts_at_once_and_forgets_nothing_while_watches_lag(cluster, hedgerow, proxy):
    root = cluster.namespace("root")
    p = cluster.subnamespace("p", root)
    hedgerow.restart(through=proxy)
    with proxy.holding("WATCH .*/hierarchicalresourcequotas"):
        cluster.create(HRQ, "budget", p, spec={"hard": {"pods": 2}})
        c = cluster.subnamespace("c", p, wait=False)
        eventually(lambda: cluster.ancestors(c))
        stays(lambda: cluster.anchor_state(c, p), equals="Missing")
    eventually(lambda: cluster.anchor_state(c, p), equals="Ok")
    eventually(lambda: used(cluster, p) and generated(cluster, p)[SINGLETON]["status"]["used"])

    with proxy.holding("WATCH /api/v1/resourcequotas"):
        create_pod(cluster, c)
        with proxy.failing("POST .*/hnc-system/configmaps", 500) as fault:
            cluster.create(HRQ, "budget", root, spec={"hard": {"pods": 9}})
            eventually(lambda: fault.hits)
            create_pod(cluster, c)  # The old ledger serves until there is a new one.
        eventually(lambda: cluster.find(CONFIG_MAP, f"hedgerow-quota-{root}", "hnc-system"))
        with refused(403, "used: pods=2"):
            create_pod(cluster, p)


def test_an_outage_stops_only_what_a_hierarchical_quota_counts(cluster, hedgerow):
    p, other = cluster.namespace("p"), cluster.namespace("other")
    limit(cluster, p, {"pods": 1})  # Too little to share out, so it has no allowance.
    cluster.create(RESOURCE_QUOTA, "own", other, spec={"hard": {"pods": "5"}})
    eventually(lambda: cluster.get(RESOURCE_QUOTA, "own", other)["status"]["used"])
    hedgerow.kill()
    with refused(500, "failed calling webhook"):
        create_pod(cluster, p)
    cluster.create(CONFIG_MAP, "uncounted", p)
    create_pod(cluster, other)

    hedgerow.start("--hrq-failure-policy=Ignore")
    hedgerow.kill()
    create_pod(cluster, p)
    with refused(403, "exceeded quota"):
        create_pod(cluster, p)
