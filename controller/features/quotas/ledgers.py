"""Keeps a ledger for each topmost quota, and has Kubernetes count again when admission asks for that."""

from contextlib import suppress
from typing import NamedTuple, Self

from controller.features.quotas.reconciler import NamespaceQuotaReconciler
from controller.ledgers.keeper import LedgerKeeper
from controller.runtime.reconciler import Context
from shared.api import keys
from shared.api.resource import CONFIG_MAPS, RESOURCE_QUOTAS, Json
from shared.forest.features.quotas.model import Generated
from shared.forest.features.quotas.usage import ROW_SECONDS, Place
from shared.kube.client import Query
from shared.kube.clock import clock
from shared.kube.errors import KubeError
from shared.kube.runtime.informer import Stamp
from shared.kube.runtime.pacing import for_each
from shared.kube.runtime.queue import Stale
from shared.kube.runtime.tasks import Locks
from shared.live.features.quotas.ledgers import QUOTA_LEDGERS, QuotaLedgers, ledger_name, recount_asked

# Kubernetes counts a ResourceQuota again only when its limits change. This one limits nothing, and is removed at once.
RECOUNT = {f"count/recounts.{keys.GROUP}": "0"}
_QUIET_SECONDS = 10
_QUIET_SECONDS_IN_DOUBT = 1


class _Ledger(NamedTuple):
    uid: str
    version: str
    top: str
    recount_asked: float

    @classmethod
    def read(cls, item: Json) -> Self:
        return cls(*Stamp.read(item), item["metadata"]["labels"][keys.LEDGER_OF], recount_asked(item))


class LedgerReconciler(NamespaceQuotaReconciler):
    name = "quota ledger of"
    workers = 2

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._needs = []
        self._recounts = self._side_queue("recount below", self._recount, 2)
        self._ledgers = QuotaLedgers(self._client, context.settings.namespace)
        query = Query(self._ledgers.namespace, labels=keys.LEDGER_OF, metadata_only=True)
        self._stored = self._watches.watch(CONFIG_MAPS, query, _Ledger.read, self._on_change)
        self._keeper = context.get(LedgerKeeper)
        self._keeper.kinds.append(QUOTA_LEDGERS)
        self._locks = Locks()
        self._recounted: dict[str, dict[Place, float]] = {}
        self._charged: dict[Place, float] = {}  # A charge within an allowance is in no ledger.
        self._started = 0.0
        self._subscribe(self._quotas.usage_changed, self._on_usage)
        self._subscribe(self._quotas.holds_changed, lambda _, origins: for_each(origins, self.queue.add))

    async def start(self) -> None:
        self._started = clock.now()
        await super().start()

    def check(self, namespace: str, root: str | None = None) -> None:
        if namespace in self._model.quotas:
            self.queue.add(namespace)

    def _on_quota(self, namespace: str, name: str, limits_changed: bool) -> None:
        super()._on_quota(namespace, name, limits_changed)
        if limits_changed:
            self.queue.add(namespace)

    def _on_usage(self, place: Place, old: Generated | None, new: Generated | None) -> None:
        if not new:
            self._charged.pop(place, None)
        elif old and any(amount > old.used.get(resource, amount) for resource, amount in new.used.items()):
            self._charged[place] = clock.now()

    async def provide(self, top: str) -> None:
        """Create a ledger ahead of the first charge. Without one nothing is admitted, so a failure stops nothing."""
        if not self._stored.get(self._ledgers.namespace, ledger_name(top)):
            with suppress(KubeError):
                await self.reconcile(top)

    def _on_change(self, _: str, __: str, old: _Ledger | None, new: _Ledger | None) -> None:
        if (ledger := new or old) and not (old and new):
            self.queue.add(ledger.top)
        if old and new and old.recount_asked != new.recount_asked:
            self._recounts.add_after(new.top, _QUIET_SECONDS_IN_DOUBT)

    async def reconcile(self, top: str) -> None:
        await self._stored.synced.wait()
        async with self._locks[top]:
            namespace, name = self._ledgers.namespace, ledger_name(top)
            stored = self._stored.get(namespace, name)
            above = self._model.top(top)
            needed = (above == top or bool(self._model.covered_by(top))) and self._forest.scope.manages(top)
            if needed:
                await self._keeper.provide(name)
                return
            if stored and above not in ("", top) and not self._stored.get(namespace, ledger_name(above)):
                raise Stale("it serves until there is one above it")
            self._recounted.pop(top, None)
            await self._keeper.discard(name)

    async def _recount(self, top: str) -> None:
        """Release what Kubernetes has charged for objects that were never stored. By itself it takes minutes."""
        if not (page := await self._ledgers.read(top)):
            return
        rows, before = page.rows or {}, self._recounted.get(top, {})
        self._charged = {place: at for place, at in self._charged.items() if clock.now() - at < ROW_SECONDS}
        charged = {place: row.at for place, row in rows.items() if row.at < self._started}
        charged |= {place: at for place, at in self._charged.items() if top in self._model.tops(place[0])}
        done = self._recounted[top] = {place: at for place, at in before.items() if place in charged}
        for place, at in charged.items():
            age, stored = clock.now() - at, self._quotas.generated.get(*place)
            if done.get(place, 0) >= at or age > ROW_SECONDS or not (stored and any(stored.used.values())):
                continue
            # A recount misses an object that is charged and not yet stored, so it waits for a quiet moment.
            is_doubted = place in rows and rows[place].doubted > done.get(place, 0)
            quiet = _QUIET_SECONDS_IN_DOUBT if is_doubted else _QUIET_SECONDS
            if age < quiet:
                self._recounts.add_after(top, max(quiet - age, _QUIET_SECONDS_IN_DOUBT))
            else:
                await self._client.patch(RESOURCE_QUOTAS, place[1], place[0], {"spec": {"hard": RECOUNT}})
                done[place] = clock.now()
