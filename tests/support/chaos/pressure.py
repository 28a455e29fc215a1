"""A tree whose tenants keep asking for more Pods and subnamespaces than it allows."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

from tests.support.chaos.patience import PATIENCE_SECONDS, attempt, insist
from tests.support.kinds import ANCHOR, HRQ, NAMESPACE, RESOURCE_QUOTA
from tests.support.markers import markers, proofs
from tests.support.policies import CONTAINER, NAMESPACE_POLICY, POD
from tests.support.quotas import SINGLETON, allowed_pods, limit
from tests.support.waiting import eventually

_ROOT = "crowded"
_MEMBERS = ("crowded-left", "crowded-right")
_PODS_PER_ROUND, _NAMESPACES_PER_ROUND = 16, 4


class Pressure:
    """Its names lack the test's prefix, so the reference does not see them. Nothing in it is ever deleted."""

    def __init__(self, cluster):
        self._cluster = cluster
        self._numbers = itertools.count()
        cluster.create(NAMESPACE, _ROOT)
        for name in _MEMBERS:
            cluster.create(ANCHOR, name, _ROOT)
            eventually(lambda name=name: cluster.anchor_state(name, _ROOT), equals="Ok")
        limit(cluster, _ROOT, {"pods": "0"}, *_MEMBERS)
        cluster.create(NAMESPACE_POLICY, "policy", _ROOT, spec={"limits": {"maxNamespaces": len(_MEMBERS)}})

    def make_room(self):
        """Return once Kubernetes has recounted for the new limit, since a recount can erase a charge in flight."""
        pods, namespaces = self._limits()
        hard, limits = {"pods": str(pods + _PODS_PER_ROUND)}, {"maxNamespaces": namespaces + _NAMESPACES_PER_ROUND}
        insist(lambda: self._cluster.patch(HRQ, "budget", _ROOT, spec={"hard": hard}))
        insist(lambda: self._cluster.patch(NAMESPACE_POLICY, "policy", _ROOT, spec={"limits": limits}))

        def counted():
            return [self._cluster.get(RESOURCE_QUOTA, SINGLETON, name)["status"]["hard"] for name in _MEMBERS]

        eventually(counted, equals=[hard] * len(_MEMBERS), timeout=PATIENCE_SECONDS)

    def push_until(self, done):
        while not done():
            self._push()
            time.sleep(0.5)

    def fill(self):
        """Check that no limit was passed, and that none of the room was lost."""
        limits, deadline = self._limits(), time.monotonic() + PATIENCE_SECONDS

        def is_full():
            used = self._used()
            assert all(have <= most for have, most in zip(used, limits, strict=True)), f"{used} passes {limits}"
            assert time.monotonic() < deadline, f"only {used} of {limits} could be used"
            return used == limits

        while not is_full():
            self._push()
            time.sleep(2)
        self._push()
        assert is_full()
        eventually(self._is_covered, timeout=PATIENCE_SECONDS)

    def check_markers(self):
        """In a large cluster at rest no marker is left, and some replica proves its caches with new ones."""
        cluster = self._cluster
        eventually(lambda: markers(cluster), equals=set(), timeout=PATIENCE_SECONDS)
        before = proofs(cluster.hedgerow)

        def proves():
            attempt(lambda: cluster.create(ANCHOR, f"{_ROOT}-trial", _ROOT, dry_run=True))
            return any(count > before.get(pid, 0) for pid, count in proofs(cluster.hedgerow).items())

        print("PROOFS", before)
        eventually(proves, timeout=PATIENCE_SECONDS)

    def _is_covered(self):
        """In a full quota, each namespace is allowed exactly what it uses."""
        names = (name for name in self._cluster.names(NAMESPACE) if name.startswith(_ROOT))
        return all(allowed_pods(self._cluster, name) == len(self._cluster.list(POD, name)) for name in names)

    def _push(self):
        """The requests race, so that different replicas decide about the same room."""

        def pod(namespace):
            return lambda: self._cluster.create(
                POD, f"pod-{next(self._numbers)}", namespace, spec={"containers": [CONTAINER]}
            )

        def anchor(namespace):
            return lambda: self._cluster.create(ANCHOR, f"{_ROOT}-{next(self._numbers)}", namespace)

        requests = [make(namespace) for make in (pod, anchor) for namespace in _MEMBERS]
        with ThreadPoolExecutor(len(requests)) as pool:
            list(pool.map(attempt, requests))

    def _limits(self):
        pods = self._cluster.get(HRQ, "budget", _ROOT)["spec"]["hard"]["pods"]
        return int(pods), self._cluster.get(NAMESPACE_POLICY, "policy", _ROOT)["spec"]["limits"]["maxNamespaces"]

    def _used(self):
        return tuple(
            sum(item["metadata"]["namespace"].startswith(_ROOT) for item in self._cluster.list(kind))
            for kind in (POD, ANCHOR)
        )
