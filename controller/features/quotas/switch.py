"""Turns allowances on, by standing down the webhook that makes every charge ask.

That webhook is in force whenever the configuration is new to allowances: after an upgrade, a takeover, a rollback and
another upgrade, or the emergency switch. Until then nothing guarded the annotations or counted them. It comes back
into force if a replica of an earlier release appears, which counts only usage and would give the same room away.
"""

from typing import NamedTuple, Self

from controller.features.quotas.reconciler import QuotaReconciler
from controller.runtime.reconciler import Context
from shared.admission.features.quotas import ALL_CHARGES, allowances_are_on
from shared.admission.spec import STOOD_DOWN
from shared.api import keys
from shared.api.resource import PODS, RESOURCE_QUOTAS, VALIDATING_WEBHOOKS, Json
from shared.feed.features.quotas import GENERATED
from shared.kube.client import Query, named
from shared.kube.runtime.informer import Informer, Stamp
from shared.kube.runtime.signals import Signal
from shared.live.features.quotas.allowances import Allowances, each_of

_KEY = "allowances"
_LAST_GRANT_SECONDS = 6  # Grants that were under way have been written by then.
_EARLIER_REPLICAS = Query(
    labels=f"app.kubernetes.io/name=hedgerow,app.kubernetes.io/component=webhook,!{keys.COUNTS_ALLOWANCES}",
    fields="status.phase!=Failed,status.phase!=Succeeded",
    metadata_only=True,
)


class _Configuration(NamedTuple):
    uid: str
    version: str
    is_on: bool

    @classmethod
    def read(cls, item: Json) -> Self:
        return cls(*Stamp.read(item), allowances_are_on(item))


class AllowanceSwitch(QuotaReconciler[str]):
    name = "switch for"
    workers = 1

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.turned_on = Signal[()]()
        self._home = context.settings.namespace
        self._allowances = Allowances(self._client, self._home, self._quotas)
        self._earlier = _EARLIER_REPLICAS._replace(namespace=self._home)
        self._pods: Informer[Stamp] | None = None
        query = Query(fields=named(keys.VALIDATING_CONFIGURATION))
        self._stored = self._watches.watch(VALIDATING_WEBHOOKS, query, _Configuration.read, self._on_change)

    @property
    def is_on(self) -> bool:
        stored = self._stored.get("", keys.VALIDATING_CONFIGURATION)
        return stored is not None and stored.is_on

    def _on_change(self, _: str, __: str, old: _Configuration | None, new: _Configuration | None) -> None:
        self.queue.add(_KEY)
        if new and new.is_on and not (old and old.is_on):
            self.turned_on.emit()

    async def reconcile(self, _: str) -> None:
        item = await self._client.find(VALIDATING_WEBHOOKS, keys.VALIDATING_CONFIGURATION)
        if not item:
            return
        hook = next((each for each in item.get("webhooks") or () if each["name"] == ALL_CHARGES), None)
        if hook and not self._pods:  # The manifests that lack this webhook may lack the permission too.
            self._pods = self._watches.watch(PODS, self._earlier, Stamp.read, lambda *_: self.queue.add(_KEY))
        may_be_on = hook is not None and not await self._client.list(PODS, self._earlier)
        if not allowances_are_on(item):  # While any is left, ledgers drop rows that an earlier replica needs.
            await self._remove_all()
        if hook and may_be_on != allowances_are_on(item):
            hook["objectSelector"] = STOOD_DOWN if may_be_on else {}
            await self._writes.put(VALIDATING_WEBHOOKS, item, {"webhooks": item["webhooks"]}, urgent=not may_be_on)
            if not may_be_on:
                self.queue.add_after(_KEY, _LAST_GRANT_SECONDS)

    async def _remove_all(self) -> None:
        stored = await self._client.list(RESOURCE_QUOTAS, GENERATED._replace(metadata_only=True))
        untrusted = (each["metadata"] for each in stored if keys.ALLOWANCE in each["metadata"].get("annotations", ()))
        await each_of(((each["namespace"], each["name"]) for each in untrusted), self._allowances.remove)
