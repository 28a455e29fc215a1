"""Helpers for clusters that are large enough for admission to prove its caches current."""

from concurrent.futures import ThreadPoolExecutor

from shared.live.caches import FEW
from tests.support.kinds import ANCHOR, CONFIG_MAP, HIERARCHY, HNC, NAMESPACE, ROLE, ROLE_BINDING, SECRET
from tests.support.policies import NAMESPACE_POLICY

HOME = "hnc-system"
MARKER = "hedgerow.marker"
MARKS = f"{HNC}/marks"


def crowd(cluster):
    """Add namespaces until markers are cheaper than lists, and give their names. They are slow to delete."""
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda number: cluster.namespace(f"crowd-{number}"), range(FEW + 1)))


def markers(cluster):
    """Name the kinds of the markers that exist."""
    kinds = (CONFIG_MAP, HIERARCHY, ANCHOR, NAMESPACE_POLICY, ROLE, ROLE_BINDING, SECRET)
    found = {kind: cluster.list(kind, HOME) for kind in kinds} | {NAMESPACE: [cluster.get(NAMESPACE, HOME)]}
    return {
        kind.plural
        for kind, items in found.items()
        if any(MARKS in item["metadata"].get("annotations", {}) for item in items)
    }
