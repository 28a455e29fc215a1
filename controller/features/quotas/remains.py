"""Records on each terminating namespace what it still uses of its quotas, for every replica and past any restart."""

import asyncio
from collections import Counter

from controller.features.quotas.reconciler import NamespaceQuotaReconciler
from controller.features.quotas.status import QuotaStatusReconciler
from controller.runtime.reconciler import Context
from shared.api import keys
from shared.api.quantity import Amounts
from shared.api.resource import PODS, Resource
from shared.forest.features.quotas.estimates import READ_WHOLE, counted_kind, least_usage
from shared.forest.features.quotas.remains import remaining, remains_of, write_remains
from shared.kube.client import Query
from shared.kube.errors import ApiError

_GATHER_SECONDS = 1
# The objects are not watched, so one that goes while others stay is noticed only by counting again.
_RECOUNT_SECONDS = 10
_USUAL = {
    (kind.group, kind.plural): kind
    for kind in (PODS, Resource("", "v1", "persistentvolumeclaims", "PersistentVolumeClaim"))
}


class RemainsReconciler(NamespaceQuotaReconciler):
    name = "remains of"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._subscribe(self._quotas.usage_changed, lambda place, *_: self.check(place[0]))

    def check(self, name: str, root: str | None = None) -> None:
        if (namespace := self._forest.namespaces.get(name)) and namespace.terminating:
            self.queue.add_after(name, 0 if remains_of(namespace) is None else _GATHER_SECONDS)

    async def reconcile(self, name: str) -> None:
        model, namespace = self._model, self._forest.namespaces.get(name)
        if not (namespace and namespace.terminating and (wanted := model.wanted(name))):
            return
        stored = remains_of(namespace)
        last = {**(stored or {}), **{key: own.used for key, own in model.generated.get(name, {}).items()}}
        kinds = list({counted_kind(resource) for due in wanted.values() for resource in due.hard})
        counts = await asyncio.gather(*(self._count(name, *kind) for kind in kinds))
        counted = {kind: count for kind, count in zip(kinds, counts, strict=True) if count is not None}
        remains = {
            key: remaining(due.hard, counted, last.get(key, {}), scoped=bool(due.scope)) for key, due in wanted.items()
        }
        if remains != stored:
            metadata = {"uid": namespace.uid, "annotations": {keys.REMAINING_USAGE: write_remains(remains)}}
            await self._writes.patch(self._feed.structure.namespaces, "", name, {"metadata": metadata}, part=self.name)
            self._context.get(QuotaStatusReconciler).check_above(name)
        if any(any(used.values()) for used in remains.values()):
            self.queue.add_after(name, _RECOUNT_SECONDS)

    async def _count(self, namespace: str, group: str, plural: str) -> Amounts | None:
        """Add up the objects of one kind, or give None if Hedgerow may not list them."""
        if not (kind := _USUAL.get((group, plural))):
            served = (await self._feed.kinds.read_catalogue()).find(group, plural)
            if not (served and served.resource.namespaced):
                return None
            kind = served.resource
        count: Counter[str] = Counter()
        try:
            async for page in self._client.pages(kind, Query(namespace, metadata_only=kind.name not in READ_WHOLE)):
                for item in page["items"]:
                    count.update(least_usage(group, plural, item))
        except ApiError as error:
            if error.code not in (403, 404, 405):
                raise
            return None
        return count
