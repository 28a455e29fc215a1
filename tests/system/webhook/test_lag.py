"""Admission sees every write acknowledged before it, however far behind Hedgerow's watches are."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

from tests.support.api import refused
from tests.support.kinds import (
    ANCHOR,
    CONFIG,
    CONFIG_MAP,
    HIERARCHY,
    HNC,
    NAMESPACE,
    SECRET,
    SUBNAMESPACE_OF,
    TREE_SUFFIX,
)
from tests.support.markers import MARKER, crowd
from tests.support.proxy import Proxy
from tests.support.waiting import eventually, stays


def test_admission_never_judges_from_a_picture_that_is_incomplete_or_behind(cluster, hedgerow, proxy):
    p = cluster.namespace("p")
    cluster.create(SECRET, "key", p)
    c = cluster.subnamespace("c", p)
    cluster.subnamespace("g", c)
    single = cluster.namespace("single")

    with proxy.holding("GET .*/subnamespaceanchors") as listing:
        hedgerow.restart(through=proxy, wait=False)
        eventually(lambda: listing.hits, timeout=120)
        stays(lambda: refuses_everything(cluster, p, c), seconds=1)
    hedgerow.wait_until_ready()

    with proxy.holding("WATCH"):
        check_structure(cluster)
        check_sources(cluster, p, c, single)
        check_configuration(cluster, c)

    check_broken_watch(cluster, proxy, p, c)
    check_failed_lookups(cluster, proxy, p, c)
    check_lost_race_for_the_ledger(cluster, proxy)


def test_a_large_cluster_is_read_live_while_its_markers_are_held_back_too(private_cluster):
    cluster = private_cluster
    crowd(cluster)
    p, single = cluster.namespace("p"), cluster.namespace("single")
    c = cluster.subnamespace("c", p)
    with Proxy(cluster.plane) as proxy:
        cluster.hedgerow.restart(through=proxy)
        with proxy.holding("WATCH"):
            check_structure(cluster)
            check_sources(cluster, p, c, single)
        assert proxy.count(f"PATCH .*/{MARKER}")


def refuses_everything(cluster, p, c):
    for kind, name, namespace in ((SECRET, "key", c), (ANCHOR, c, p), (NAMESPACE, p, "")):
        with refused(500, "failed calling webhook"):
            cluster.delete(kind, name, namespace)
    return not cluster.hedgerow.ready


def check_structure(cluster):
    top, middle = cluster.namespace("top"), cluster.namespace("middle")
    bottom = cluster.namespace("bottom", middle, wait=False)
    below = cluster.namespace("below", annotations={SUBNAMESPACE_OF: bottom})
    with refused(409, "cycle"):
        cluster.set_parent(middle, below)
    for namespace in (top, below):
        cluster.create(CONFIG_MAP, "clash", namespace)
    with refused(409, "clash", below):
        cluster.set_parent(middle, top)
    with refused(409, middle):
        cluster.create(ANCHOR, middle, top)
    with refused(403, below, "allowCascadingDeletion"):
        cluster.delete(NAMESPACE, bottom)

    sub = cluster.namespace("sub", annotations={SUBNAMESPACE_OF: top})
    cluster.create(ANCHOR, sub, top)
    with refused(403, "anchor"):
        cluster.delete(NAMESPACE, sub)
    cluster.delete(ANCHOR, sub, top, dry_run=True)
    child = cluster.namespace("child", sub, wait=False)
    with refused(403, child):
        cluster.delete(ANCHOR, sub, top)
    cluster.set_hierarchy(top, allowCascadingDeletion=True)
    cluster.delete(ANCHOR, sub, top, dry_run=True)

    promising = cluster.namespace("promising")
    coming = cluster.subnamespace("coming", promising, wait=False, labels={"managed.test/tier": "gold"})
    with refused(403, coming):
        cluster.delete(NAMESPACE, promising)
    cluster.namespace(coming, annotations={SUBNAMESPACE_OF: promising})
    assert cluster.labels(coming)["managed.test/tier"] == "gold"

    folder = cluster.name("folder")
    cluster.namespace("external", annotations={f"{HNC}/managed-by": "cloud"}, labels={folder + TREE_SUFFIX: "1"})
    with refused(409, "cloud"):
        cluster.create(ANCHOR, folder, top)


def check_sources(cluster, p, c, single):
    cluster.create(CONFIG_MAP, "just-created", c)
    with refused(409, c):
        cluster.create(CONFIG_MAP, "just-created", p)
    cluster.delete(CONFIG_MAP, "just-created", c)
    cluster.create(CONFIG_MAP, "just-created", p)

    cluster.create(CONFIG_MAP, "moved-in", single)
    cluster.set_parent(single, c, wait=False)
    with refused(409, single):
        cluster.create(CONFIG_MAP, "moved-in", p)


def check_configuration(cluster, c):
    usual = cluster.get(CONFIG, "config")["spec"]
    cluster.set_mode(SECRET, "Ignore", wait=False)
    cluster.delete(SECRET, "key", c, dry_run=True)
    cluster.patch(CONFIG, "config", spec=usual)


def check_broken_watch(cluster, proxy, p, c):
    with proxy.failing(r"(WATCH|GET) /api/v1/configmaps\?(?!.*fieldSelector)", 500) as failing:
        proxy.cut_watches(r"/api/v1/configmaps\?")
        eventually(lambda: failing.hits >= 6)
        cluster.unchecked.create(CONFIG_MAP, "unseen", c)
        with refused(409, c):
            cluster.create(CONFIG_MAP, "unseen", p)


def check_failed_lookups(cluster, proxy, p, c):
    single = cluster.namespace("another")
    with proxy.failing("POST .*/subjectaccessreviews", 500), refused(500, "could not check") as caught:
        cluster.set_parent(single, p)
    assert caught.error.reason == "InternalError"
    with proxy.failing(f"GET /api/v1/namespaces/{c}$", 500), refused(500, "could not check"):
        cluster.delete(SECRET, "key", c)


def check_lost_race_for_the_ledger(cluster, proxy):
    """Another replica reserves the opposite move between this one's reading the ledger and writing it."""
    a, b = cluster.namespace("a"), cluster.namespace("b")
    base = "{uid}/{resourceVersion}".format_map(cluster.set_hierarchy(a)["metadata"])
    opposite = {"namespace": a, "parent": b, "through": HIERARCHY.plural, "base": base, "at": time.time()}
    with ThreadPoolExecutor() as pool:
        with proxy.holding("PATCH .*/hedgerow-moves") as writing:
            move = pool.submit(cluster.set_hierarchy, b, parent=a)
            eventually(lambda: writing.hits)
            cluster.patch(CONFIG_MAP, "hedgerow-moves", "hnc-system", data={"intents": json.dumps([opposite])})
        with refused(409, "another move"):
            move.result()
