"""Reads a tenant's subtrees through the list API, so that the number of requests does not grow with their size."""

import asyncio
from collections.abc import Iterable
from http import HTTPStatus

from shared.api.names import quote
from shared.api.resource import NAMESPACES, Json, Resource
from shared.api.subtree import COVERED, view_of
from shared.kube.client import Client, Query, path_of
from shared.kube.errors import ApiError

_Covered = dict[str, list[Json]]


class Subtrees:
    """Nothing is read until it is asked for. An answer of None means that the caller must ask the API server itself."""

    def __init__(self, client: Client, tops: Iterable[str]) -> None:
        self._client = client
        self._tops = list(tops)
        self._members: asyncio.Task[dict[str, tuple[str, Json]]] | None = None
        self._lists: dict[tuple[Resource, str, str], asyncio.Task[_Covered | None]] = {}

    async def namespace(self, name: str) -> Json | None:
        found = await self._member(name)
        return found[1] if found else None

    async def list_in(self, resource: Resource, namespace: str, labels: str = "") -> list[Json] | None:
        """Raise where the caller may not list, as the API server would."""
        if not (found := await self._member(namespace)):
            return None
        if (key := (resource, found[0], labels)) not in self._lists:
            self._lists[key] = asyncio.create_task(self._read(*key))
        if (covered := await self._lists[key]) is None:
            return None
        if namespace not in covered:
            message = f"{resource.name} is forbidden: you may not list it in the namespace {quote(namespace)}"
            raise ApiError({"code": HTTPStatus.FORBIDDEN.value, "reason": "Forbidden", "message": message})
        return covered[namespace]

    async def _member(self, name: str) -> tuple[str, Json] | None:
        if not name:
            return None
        self._members = self._members or asyncio.create_task(self._read_members())
        return (await self._members).get(name)

    async def _read_members(self) -> dict[str, tuple[str, Json]]:
        members: dict[str, tuple[str, Json]] = {}
        for top in self._tops:
            if (covered := await self._read(NAMESPACES, top, "")) is None:
                break
            members |= {name: (top, items[0]) for name, items in covered.items() if items}
        return members

    async def _read(self, resource: Resource, top: str, labels: str) -> _Covered | None:
        """The list API may be absent, down or too old to say what it covered, or the list too long for it."""
        params = Query(labels=labels).params() | {COVERED: "true"}
        try:
            reply = await self._client.request("GET", path_of(view_of(resource), top), params=params)
        except ApiError:
            return None
        if COVERED not in reply:
            return None
        covered: _Covered = {name: [] for name in reply[COVERED]}
        for item in reply["items"]:
            covered[item["metadata"].get("namespace") or item["metadata"]["name"]].append(resource.type_meta | item)
        return covered
