"""What the API server serves, from aggregated discovery."""

import asyncio

import orjson

from shared.api import subtree
from shared.api.catalogue import Catalogue, Served
from shared.api.resource import Json, Resource
from shared.kube.client import Client
from shared.kube.errors import Unreachable

_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class Discovery:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._known: dict[str, tuple[str, Catalogue]] = {}

    async def read(self) -> Catalogue:
        """Read the live catalogue. While nothing changes, this costs two empty replies."""
        core, named = await asyncio.gather(self._read("/api"), self._read("/apis"))
        return Catalogue(core.served + named.served, core.stale_groups | named.stale_groups)

    async def _read(self, path: str) -> Catalogue:
        known = self._known.get(path)
        headers = {"Accept": _AGGREGATED} | ({"If-None-Match": known[0]} if known else {})
        reply = await self._client.send("GET", path, None, headers)
        if known and reply.code == 304:
            return known[1]
        try:
            catalogue = _parse(orjson.loads(reply.body)["items"] or [])
        except (ValueError, LookupError, TypeError):
            raise Unreachable(f"{path} did not answer with aggregated discovery; Kubernetes 1.30 has it") from None
        if tag := reply.headers.get("etag"):
            self._known[path] = tag, catalogue
        return catalogue


def _parse(groups: list[Json]) -> Catalogue:
    served: dict[str, Served] = {}
    stale = set()
    for group in groups:
        name = group.get("metadata", {}).get("name", "")
        if name == subtree.GROUP:
            continue  # It only mirrors the other groups.
        # Versions come in order of preference.
        for version in group.get("versions") or []:
            if version.get("freshness") == "Stale":
                stale.add(name)
            for entry in version.get("resources") or []:
                if kind := (entry.get("responseKind") or {}).get("kind"):
                    namespaced = entry["scope"] == "Namespaced"
                    resource = Resource(name, version["version"], entry["resource"], kind, namespaced)
                    singular = entry.get("singularResource") or kind.lower()
                    parts = tuple(sub["subresource"] for sub in entry.get("subresources") or [])
                    verbs = frozenset(entry.get("verbs") or [])
                    short_names = tuple(entry.get("shortNames") or ())
                    found = Served(resource, singular, verbs, "scale" in parts, short_names, parts)
                    served.setdefault(resource.name, found)
    return Catalogue(tuple(served.values()), frozenset(stale))
