"""Helpers for clusters that are large enough for admission to prove its caches current."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil

from shared.live.caches import FEW
from tests.support.kinds import ANCHOR, CONFIG_MAP, HIERARCHY, HNC, NAMESPACE, ROLE, ROLE_BINDING, SECRET
from tests.support.monitoring import total
from tests.support.policies import NAMESPACE_POLICY

HOME = "hnc-system"
MARKER = "hedgerow.marker"
MARKS = f"{HNC}/marks"


def crowd(cluster, stem=None):
    """Add namespaces until markers are cheaper than lists, and give their names. They are slow to delete."""
    names = [f"{stem or cluster.name('crowd')}-{number}" for number in range(FEW + 1)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: cluster.create(NAMESPACE, name), names))
    return names


def proofs(hedgerow):
    """Count the caches that each running webhook replica has proven current, by process id."""
    return {pid: _proofs_by(pid) for name, pid in hedgerow.pids(ready=True).items() if name != "controller"}


def _proofs_by(pid):
    flags = dict(each.partition("=")[::2] for each in psutil.Process(pid).cmdline())
    metrics = httpx.get(f"http://{flags['--metrics-addr']}/metrics", trust_env=False, timeout=30).text
    return total(metrics, "hedgerow_admission_cache_proofs_total", result="proven")


def markers(cluster):
    """Name the kinds of the markers that exist."""
    kinds = (CONFIG_MAP, HIERARCHY, ANCHOR, NAMESPACE_POLICY, ROLE, ROLE_BINDING, SECRET)
    found = {kind: cluster.list(kind, HOME) for kind in kinds} | {NAMESPACE: [cluster.get(NAMESPACE, HOME)]}
    return {
        kind.plural
        for kind, items in found.items()
        if any(MARKS in item["metadata"].get("annotations", {}) for item in items)
    }
