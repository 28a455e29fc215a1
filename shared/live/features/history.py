"""Reads the history with the caller's own rights, and writes the notes of requests."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import replace
from http import HTTPStatus

from shared.api.features.history import FIELDS, HISTORIES, Entry
from shared.api.resource import CONFIG_MAPS, Json
from shared.kube.client import Client, path_of
from shared.kube.errors import ApiError

_AT_ONCE = 16


async def patch_notes(client: Client, home: str, page: str, lines: Mapping[str, str | None]) -> dict[str, str]:
    """Give what the page then holds. Tracking who owns each key would cost the API server more than all the rest."""
    patch: Json = {"metadata": {"managedFields": [{}]}, "data": lines}
    return (await client.patch(CONFIG_MAPS, page, home, patch)).get("data") or {}


async def read_history(client: Client, namespaces: Iterable[str] = (), *, below: str = "") -> list[Entry] | None:
    """Give the entries, the oldest first, or None if the caller may read none. `below` keeps to one subtree.

    That is one request for whoever may list across the cluster. For others it is one more for each of `namespaces`.
    """
    turns = asyncio.Semaphore(_AT_ONCE)

    async def read(namespace: str) -> list[Json] | None:
        try:
            async with turns:
                return (await client.request("GET", path_of(HISTORIES, namespace))).get("items") or []
        except ApiError as error:
            if error.code not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
                raise
            return None if error.code == HTTPStatus.FORBIDDEN else []

    if (items := await read("")) is None:
        lists = [each for each in await asyncio.gather(*map(read, filter(None, namespaces))) if each is not None]
        if not lists:
            return None
        items = [item for each in lists for item in each]
    return merged(items, below)


def merged(items: Iterable[Json], below: str = "") -> list[Entry]:
    """Join the parts of each entry. A move is published as two, so a reader may have either side or both."""
    entries: dict[str, Entry] = {}
    wanted = set()
    for record in (record for item in items for record in item.get("records") or ()):
        lists: Json = {key: tuple(record.get(key, ())) for key in ("path", "candidates")}
        part = Entry(**{key: value for key, value in record.items() if key in FIELDS} | lists)
        if not below or below in part.path:
            wanted.add(part.id)
        if other := entries.get(part.id):
            fuller = max(other, part, key=lambda each: (len(each.after), len(each.before)))
            part = replace(fuller, before=other.before | part.before, after=other.after | part.after)
        entries[part.id] = part
    return sorted((entries[key] for key in wanted), key=lambda each: (each.time, len(each.path), each.id))
