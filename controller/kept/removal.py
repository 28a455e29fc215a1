"""Removes a kept object, or makes it harmless if a finalizer holds it. Each function says whether the name is free."""

from shared.api.resource import Json, Resource
from shared.forest.copies.revocation import revocation
from shared.kube.client import Client
from shared.kube.errors import ApiError


async def delete(client: Client, resource: Resource, namespace: str, name: str, uid: str, version: str) -> bool:
    try:
        left = await client.delete(resource, name, namespace, uid=uid, version=version)
        return not (left.get("metadata") or {}).get("finalizers") or await revoke(client, resource, left)
    except ApiError as error:
        if error.reason != "NotFound":
            raise
    return True


async def revoke(client: Client, resource: Resource, stored: Json) -> bool:
    if not (patch := revocation(resource, stored)):
        return False
    metadata = stored["metadata"]
    patch["metadata"] = patch.get("metadata", {}) | {"resourceVersion": metadata["resourceVersion"]}
    await client.patch(resource, metadata["name"], metadata["namespace"], patch)
    return "finalizers" in patch["metadata"]
