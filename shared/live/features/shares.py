"""Live reads of what is offered, and of what has been delivered."""

from shared.api.features.shares import DELIVERED, SHAREABLE, SHARES
from shared.forest.features.shares.held import Held
from shared.forest.features.shares.offers import Offer, Ref, StoredShare
from shared.kube.client import Client, Query

DELIVERIES = Query(labels=DELIVERED)
NOT_DELIVERED = Query(labels=f"!{DELIVERED}", metadata_only=True)


async def read_offer(client: Client, ref: Ref) -> Offer | None:
    if ref.kind == SHARES.kind:
        item = await client.find(SHARES, ref.name, ref.namespace)
        return StoredShare.read(item).in_force if item else None
    item = (
        await client.find(SHAREABLE[ref.kind], ref.name, ref.namespace, metadata_only=True) if ref.namespace else None
    )
    return Held.read(SHAREABLE[ref.kind], item).offer if item else None


async def read_shares(client: Client, namespace: str = "") -> list[StoredShare]:
    return list(map(StoredShare.read, await client.find_all(SHARES, Query(namespace))))


async def read_deliveries(client: Client, namespace: str) -> dict[Ref, Held]:
    """Read what is delivered in a namespace, without its data."""
    query = DELIVERIES._replace(namespace=namespace, metadata_only=True)
    return {
        Ref(kind, item["metadata"]["namespace"], item["metadata"]["name"]): Held.read(resource, item)
        for kind, resource in SHAREABLE.items()
        for item in await client.list(resource, query)
    }
