"""Reads HierarchicalResourceQuotas live."""

import asyncio
from collections.abc import Iterable

from shared.api.resource import QUOTAS
from shared.forest.features.quotas.model import Quota
from shared.kube.client import Client, Query


async def read_quotas(client: Client, namespaces: Iterable[str]) -> list[Quota]:
    lists = await asyncio.gather(*(client.find_all(QUOTAS, Query(namespace)) for namespace in namespaces))
    return [Quota.read(item) for items in lists for item in items]
