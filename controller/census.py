"""Counts what has gone wrong and would otherwise go unseen, for the alerts.

It reads only the caches and keeps nothing, so a new leader's figures are as good as the last one's. No label comes
from a tenant. `hedgerow doctor` names the objects.
"""

import time
from collections import Counter
from collections.abc import Iterable

from prometheus_client import Gauge

from controller.ledgers.keeper import LedgerKeeper
from controller.runtime.gates import Gate
from controller.runtime.reconciler import Context, Reconciler
from shared.api import keys
from shared.api.resource import MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS
from shared.forest.copies.unmatched import Miss, judge_selectors
from shared.forest.hierarchy.anchors import is_unready
from shared.forest.hierarchy.departures import Exit, departures
from shared.kube.client import Query, named
from shared.kube.clock import clock
from shared.kube.runtime.informer import Stamp
from shared.kube.runtime.pacing import paced

_STUCK = Gauge("hedgerow_stuck_copies", "Copies that cannot be written or removed", ["reason"])
_ALTERED = Gauge("hedgerow_altered_copies", "Copies whose data or labels another webhook changes")
_UNMATCHED = Gauge("hedgerow_unmatched_sources", "Sources whose selectors send them nowhere", ["reason"])
_DEPARTED = Gauge("hedgerow_departed_namespaces", "Namespaces that have dropped out of their trees", ["reason"])
_BROKEN = Gauge("hedgerow_broken_ledgers", "Ledgers that cannot be created or repaired", ["ledger"])
_UNREADY = Gauge("hedgerow_unready_objects", "Anchors, policies and configured kinds that have no effect", ["reason"])
_UNREGISTERED = Gauge("hedgerow_webhooks_missing", "Whether a webhook configuration is missing", ["configuration"])

_CONFIGURATIONS = {VALIDATING_WEBHOOKS: keys.VALIDATING_CONFIGURATION, MUTATING_WEBHOOKS: keys.MUTATING_CONFIGURATION}
_SHORTEST_REST, _LONGEST_REST = 2, 60
_REST_PER_NAMESPACE = 0.005


class Census(Reconciler[str]):
    name = "census of"
    workers = 1

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._needs = []
        self._keeper = context.get(LedgerKeeper)
        self._configurations = {
            name: self._watches.watch(kind, Query(fields=named(name), metadata_only=True), Stamp.read)
            for kind, name in _CONFIGURATIONS.items()
        }

    def check_all(self) -> None:
        self.queue.add("the cluster")

    async def reconcile(self, key: str) -> None:
        started = time.monotonic()
        for kind in self._keeper.kinds:
            _BROKEN.labels(kind.name).set(self._keeper.broken(kind))
        for name, watch in self._configurations.items():
            _UNREGISTERED.labels(name).set(watch.synced.is_set() and not watch.get("", name))
        found = departures(self._forest, self._feed.names.deleted.values(), clock.now())
        _export(_DEPARTED, Exit, Counter(each.exit for each in found))
        await self._count_copies()
        await self._count_selectors()
        await self._count_unready()
        # The first term alone would let a large cluster's count take a whole per cent of a core.
        rest = max(100 * (time.monotonic() - started), _REST_PER_NAMESPACE * len(self._forest.namespaces))
        self.queue.add_after(key, min(max(rest, _SHORTEST_REST), _LONGEST_REST))

    async def _count_copies(self) -> None:
        failing = terminating = altered = 0
        async for name, namespace in paced(list(self._forest.namespaces.items())):
            if namespace.terminating or not self._forest.exists(name):
                continue
            if pending := self._gates.lacks(name, Gate.CONTENT):
                failing += len(pending.failures)
            for kind in self._feed.kinds.tracked.values():
                for copy in kind.copies_in(name).values():
                    terminating += copy.terminating
                    altered += copy.altered
        _STUCK.labels("CopyFailing").set(failing)
        _STUCK.labels("CopyTerminating").set(terminating)
        _ALTERED.set(altered)

    async def _count_selectors(self) -> None:
        misses = Counter[str]()
        for kind in list(self._feed.kinds.tracked.values()):
            misses.update([each.miss async for each in paced(judge_selectors(self._forest, kind.sources)) if each.miss])
        _export(_UNMATCHED, Miss, misses)

    async def _count_unready(self) -> None:
        forest = self._forest
        anchors = [anchor for held in forest.anchors.values() for anchor in held.values()]
        _UNREADY.labels("AnchorNotReady").set(sum([is_unready(forest, each) async for each in paced(anchors)]))
        statuses = (each.status.get("conditions") or () for each in self._feed.policies.by_origin.values())
        ready = (any((each.get("type"), each.get("status")) == ("Ready", "True") for each in own) for own in statuses)
        _UNREADY.labels("PolicyNotReady").set(sum(not each for each in ready))
        _UNREADY.labels("KindMisconfigured").set(len(self._feed.kinds.resolution.problems))


def _export(gauge: Gauge, reasons: Iterable[str], counts: Counter[str]) -> None:
    for reason in reasons:
        gauge.labels(str(reason)).set(counts[reason])
