"""Tells the core's checks which limits hierarchical quotas impose."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterable

from shared.api.resource import QUOTAS, RESOURCE_QUOTAS, Resource
from shared.feed.features.quotas import GENERATED, QuotaFeed
from shared.forest.features.quotas.model import Generated, Quota
from shared.forest.features.quotas.restrictions import QuotaLimits, without_shared_room
from shared.forest.tree import Forest
from shared.kube.client import Query
from webhook.runtime import Context

_FEW_QUOTAS = 12


def has_quotas(context: Context) -> bool:
    return context.feed.feature(QuotaFeed) is not None


def find_full_namespaces(context: Context, resource: Resource, namespaces: Collection[str]) -> Iterable[str]:
    return without_shared_room(feed.model, resource, namespaces) if (feed := context.feed.feature(QuotaFeed)) else ()


async def read_quota_limits(
    context: Context, forest: Forest, left: Collection[str], held: Collection[str]
) -> QuotaLimits:
    if not (feed := context.feed.feature(QuotaFeed)):
        return QuotaLimits({}, {})
    client, cached = context.client, feed.model.generated
    holders = {upper for name in held for upper in forest.last_known_lineage(name)}
    # Generated ResourceQuotas also hold the limits of quotas that were deleted with their CRD.
    holders.update(name for name in left if any(each.held.origins for each in cached.get(name, {}).values()))
    wanted = {*left, *holders}
    # Concurrent reviews share one list of the whole cluster's.
    places = [""] if wanted and sum(map(len, feed.model.quotas.values())) <= _FEW_QUOTAS else wanted
    quotas, generated = await asyncio.gather(
        asyncio.gather(*(client.find_all(QUOTAS, Query(name)) for name in places)),
        asyncio.gather(*(client.find_all(RESOURCE_QUOTAS, GENERATED._replace(namespace=name)) for name in holders)),
    )
    stated: dict[str, dict[str, Quota]] = defaultdict(dict)
    for quota in (Quota.read(item) for items in quotas for item in items if item["metadata"]["namespace"] in wanted):
        stated[quota.namespace][quota.name] = quota
    stored = {
        name: {item["metadata"]["name"]: own for item in items if (own := Generated.read(item))}
        for name, items in zip(holders, generated, strict=True)
    }
    return QuotaLimits(stated, stored)
