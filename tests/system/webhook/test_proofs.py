"""In a large cluster admission judges from its caches, but only once markers have shown them to be current."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.support.api import Refused, refused
from tests.support.kinds import (
    ANCHOR,
    CLUSTER_ROLE,
    CONFIG_MAP,
    HIERARCHY,
    NAMESPACE,
    ROLE,
    ROLE_BINDING,
    SECRET,
    SUBNAMESPACE_OF,
)
from tests.support.markers import HOME, MARKER, MARKS, crowd, markers
from tests.support.monitoring import ask_doctor
from tests.support.node import Node
from tests.support.policies import NAMESPACE_POLICY
from tests.support.proxy import Proxy
from tests.support.waiting import eventually, stays

BOUND = {"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"}}


def test_a_write_that_the_watch_has_yet_to_report_is_seen(private_cluster):
    cluster = private_cluster
    names = crowd(cluster)
    with Proxy(cluster.plane) as proxy:
        cluster.hedgerow.restart(through=proxy)
        check_cost(cluster, proxy, *names[:3])
        check_late_sources(cluster, proxy)
        check_late_members(cluster, proxy)
        check_late_anchor(cluster, proxy)
        check_late_policy(cluster, proxy, names)
        check_leftovers(cluster, proxy)
        check_brief_review(cluster, proxy)


def check_cost(cluster, proxy, top, middle, bottom):
    cluster.set_parent(middle, top)
    proxy.requests.clear()
    cluster.set_parent(bottom, middle)
    assert proxy.count(f"PATCH .*/{MARKER}")
    assert not proxy.count(r"GET /api/v1/namespaces(\?|/crowd|/t[^/]*$)|GET .*/roles\?")

    def searches_for_a_new_name():
        proxy.requests.clear()
        cluster.create(ANCHOR, cluster.name("new"), top, dry_run=True)
        return proxy.count(r"GET /api/v1/namespaces\?labelSelector")

    eventually(searches_for_a_new_name, equals=0)


def refused_after_waiting(proxy, kind, write, request, code, *words):
    """The watch holds the write back until the marker is queued behind it."""
    with ThreadPoolExecutor() as pool:
        with proxy.holding(rf"WATCH .*/{kind.plural}\?") as held:
            write()
            eventually(lambda: held.hits)
            proxy.requests.clear()
            answer = pool.submit(request)
            eventually(lambda: answer.done() or proxy.count(f"PATCH .*/{MARKER}"))
            stays(lambda: not answer.done() or answer.exception(), seconds=0.3)
        with refused(code, *words):
            answer.result()


def check_late_sources(cluster, proxy):
    for kind, fields in ((CONFIG_MAP, {}), (SECRET, {}), (ROLE, {}), (ROLE_BINDING, BOUND)):
        top, mover = cluster.namespace(f"over-{kind.plural}"), cluster.namespace(f"with-{kind.plural}")
        cluster.create(kind, "clash", top, **fields)
        write = partial(cluster.create, kind, "clash", mover, **fields)
        refused_after_waiting(proxy, kind, write, partial(cluster.set_hierarchy, mover, parent=top), 409, "clash")


def check_late_members(cluster, proxy):
    top, mover, child = map(cluster.namespace, ("top", "mover", "child"))
    for each in (top, child):
        cluster.create(CONFIG_MAP, "clash", each)
    move = partial(cluster.create, HIERARCHY, "hierarchy", mover, spec={"parent": top}, dry_run=True)
    # Unchecked, so that the ledger of moves gives no hint.
    write = partial(cluster.unchecked.create, HIERARCHY, "hierarchy", child, spec={"parent": mover})
    refused_after_waiting(proxy, HIERARCHY, write, move, 409, "clash", child)

    lower = cluster.namespace("lower")
    write = partial(cluster.unchecked.patch, NAMESPACE, lower, annotations={SUBNAMESPACE_OF: child})
    refused_after_waiting(proxy, NAMESPACE, write, partial(cluster.set_hierarchy, mover, parent=lower), 409, "cycle")


def check_late_anchor(cluster, proxy):
    capped = cluster.namespace("capped")
    cluster.create(NAMESPACE_POLICY, "policy", capped, spec={"limits": {"maxNamespaces": 1}})
    write = partial(cluster.unchecked.create, ANCHOR, cluster.name("first"), capped)
    request = partial(cluster.create, ANCHOR, cluster.name("second"), capped)
    refused_after_waiting(proxy, ANCHOR, write, request, 403, "maxNamespaces")


def check_late_policy(cluster, proxy, names):
    for name in names:
        cluster.create(NAMESPACE_POLICY, "policy", name, spec={})
    ruled = cluster.namespace("ruled")
    # Unchecked, or its own review would wait for the held watch in vain, and the next would then read live.
    spec = {"limits": {"namePattern": "only"}}
    write = partial(cluster.unchecked.create, NAMESPACE_POLICY, "policy", ruled, spec=spec)
    request = partial(cluster.create, ANCHOR, cluster.name("misnamed"), ruled)
    refused_after_waiting(proxy, NAMESPACE_POLICY, write, request, 403, "namePattern")


def check_leftovers(cluster, proxy):
    """A controller that is killed leaves its markers to the next, which spares another object of the same name."""
    eventually(lambda: markers(cluster), equals=set())
    cluster.unchecked.create(ROLE, MARKER, HOME)
    a, b = cluster.namespace("a"), cluster.namespace("b")
    with proxy.holding("DELETE .*/hnc-system/") as deleting:
        cluster.set_parent(a, b)
        eventually(lambda: deleting.hits)
        assert NAMESPACE_POLICY.plural in markers(cluster)
        assert f"{HOME}/policy" not in [each.get("subject") for each in ask_doctor(cluster)]
        cluster.hedgerow.kill()
    assert markers(cluster)
    cluster.hedgerow.start(through=proxy)
    eventually(lambda: markers(cluster), equals=set())
    assert cluster.find(ROLE, MARKER, HOME)


def check_brief_review(cluster, proxy):
    """The check of a new root fails open, so it must stop waiting for a marker before the API server stops."""
    lost = cluster.namespace("lost")
    cluster.namespace("orphan", lost)
    cluster.delete(NAMESPACE, lost)
    cluster.wait_until_gone(NAMESPACE, lost)
    cluster.create(CLUSTER_ROLE, "maker", rules=[{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["create"]}])
    maker = cluster.tenant("maker", role="maker")
    with proxy.holding(rf"PATCH /api/v1/namespaces/{HOME}(\?|$)") as marking:
        with refused(403, "waiting for a parent"):
            maker.create(NAMESPACE, lost)
        eventually(lambda: marking.hits)


def test_replicas_that_may_write_no_marker_use_the_controllers_and_stay_exact(bare_cluster):
    cluster = bare_cluster
    with Node(cluster) as node:
        node.hedgerow("install", *node.settings)
        names, audit = crowd(cluster), cluster.audit()
        capped, ring, movers = names[0], names[1:4], names[4:10]
        cluster.create(NAMESPACE_POLICY, "policy", capped, spec={"limits": {"maxNamespaces": 5}})
        cycle = [partial(cluster.set_hierarchy, name, parent=ring[place - 1]) for place, name in enumerate(ring)]
        assert sorted(race(cycle)) == [200, 200, 409]
        arrivals = [partial(cluster.set_hierarchy, name, parent=capped) for name in movers]
        arrivals += [partial(cluster.create, ANCHOR, f"{name}-sub", capped) for name in movers]
        assert sorted(race(arrivals)) == [200] * 5 + [403] * 7

        marked = {each.resource for each in audit.writes(about=HOME) if each.code < 300 and each.verb != "delete"}
        assert marked >= {kind.plural for kind in (NAMESPACE, HIERARCHY, ANCHOR, ROLE, ROLE_BINDING)}
        assert "forbidden" not in node.log
        eventually(lambda: markers(cluster), equals=set())

        # As an export may bring them back, or a controller leaves them if it is stopped just after a move.
        with refused(403, HOME):
            cluster.create(HIERARCHY, "hierarchy", HOME, annotations={MARKS: "left"}, spec={"parent": capped})
        for kind, name in ((HIERARCHY, "hierarchy"), (ANCHOR, MARKER), (NAMESPACE_POLICY, "policy")):
            cluster.create(kind, name, HOME, annotations={MARKS: "left"})
        assert "  No children" in cluster.hns("describe", HOME).stdout.splitlines()
        cluster.patch(NAMESPACE, HOME, annotations={MARKS: "left"})
        cluster.create(SECRET, MARKER, HOME, annotations={MARKS: "left"})
        cluster.create(ROLE, MARKER, HOME)
        node.hedgerow("uninstall")
        assert not markers(cluster)
        assert cluster.find(ROLE, MARKER, HOME)


def race(requests):
    def attempt(request):
        try:
            request()
        except Refused as error:
            return error.code
        return 200

    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(attempt, requests))
