"""Shares in the organisation's file."""

from collections.abc import Iterable

from cli.plugin.parts.part import Part
from shared.api.features.shares import SHARES, ShareSpec
from shared.api.resource import Json


class _SharePart(Part):
    def reach(self, entry: Json) -> Iterable[str]:
        to = entry.get("to") or {}
        return [""] if "selector" in to else [*to.get("namespaces", ()), *to.get("subtrees", ())]


SHARE_PART = _SharePart("shares", SHARES, ShareSpec, "The specs of its Shares, by name.", grants=True)
