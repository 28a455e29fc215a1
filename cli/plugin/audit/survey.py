"""The facts of a report. Each reporter fills in its own fields, and all run at once."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from cli.plugin.render.grouping import some
from cli.plugin.render.tree import Node, members
from cli.plugin.runtime.session import attempting, for_each, if_allowed
from shared.api.resource import Json, Resource
from shared.kube.client import EVERYTHING, JSON, METADATA_LIST, Client, Query, path_of
from shared.kube.errors import ApiError
from shared.preview.subtrees import Subtrees

_PAGE_ITEMS = 10_000

Reduce = Callable[[Json], Json]


@dataclass(slots=True)
class Entry:
    """One namespace. Times are RFC 3339 in UTC, so they compare as text. None in a list's place means unread."""

    last_activity: str
    owners: list[Json] | None = None
    budgets: list[Json] | None = None
    uses: Mapping[str, str] = field(default_factory=dict)
    profiles: Sequence[str] = ()
    expires_at: str | None = None
    set_aside_until: str | None = None
    problems: list[Json] = field(default_factory=list)
    history: list[Json] | None = None  # The newest first.
    has_unread_activity: bool = False

    def saw_activity(self, time: str) -> None:
        # These times are compared as text, here and in the page, so the history's fractions of a second are dropped.
        self.last_activity = max(self.last_activity, re.sub(r"\.\d+", "", time))

    def add_problem(self, kind: str, reason: str, message: str) -> None:
        self.problems.append({"type": kind, "reason": reason, "message": message})


class Survey:
    def __init__(self, client: Client, nodes: Mapping[str, Node], tops: Sequence[str]) -> None:
        self.client = client
        self.nodes = nodes
        self.tops = tops
        # In the order in which `tree` draws them.
        self.entries = {name: Entry(nodes[name].metadata.get("creationTimestamp", "")) for name in members(nodes, tops)}
        self.unseen: list[str] = []
        self._subtrees = Subtrees(client, tops)

    async def read(
        self, resource: Resource, query: Query = EVERYTHING, reduce: Reduce | None = None
    ) -> dict[str, list[Json]]:
        """List a kind by namespace, in one request if the caller may. Where they may not list, it is left out."""
        if (everywhere := await self.list_in("", resource, query, reduce)) is not None:
            found: dict[str, list[Json]] = {name: [] for name in self.entries}
            for item in everywhere:
                found.get(item["metadata"]["namespace"], []).append(item)
            return found
        lists = await for_each(lambda name: self._list_own(name, resource, query, reduce), self.entries, at_once=4)
        found = {name: items for name, items in zip(self.entries, lists, strict=True) if items is not None}
        if hidden := [name for name in self.entries if name not in found]:
            self.unseen.append(f"You may not list {resource.name} in {some(hidden)}")
        return found

    async def _list_own(self, name: str, resource: Resource, query: Query, reduce: Reduce | None) -> list[Json] | None:
        with attempting(f"list {resource.name}"):
            items, is_allowed = await if_allowed(self._subtrees.list_in(resource, name, query.labels))
        if items is None:
            return await self.list_in(name, resource, query, reduce) if is_allowed else None
        return list(map(reduce, items)) if reduce else items

    async def list_in(
        self, namespace: str, resource: Resource, query: Query = EVERYTHING, reduce: Reduce | None = None
    ) -> list[Json] | None:
        """Make one request, which the API server can answer from its cache.

        With `reduce`, a kind that may be very numerous is read in large pages, and only a part of each item is kept.
        """
        path, accept = path_of(resource, namespace), METADATA_LIST if query.metadata_only else JSON
        params, items = query.params() | ({"limit": str(_PAGE_ITEMS)} if reduce else {}), list[Json]()
        with attempting(f"list {resource.name}"):
            while True:
                try:
                    page, _ = await if_allowed(self.client.request("GET", path, params=params, accept=accept))
                except ApiError as error:
                    if error.code != 404:
                        raise
                    return []  # Its CRD is not installed.
                if page is None:
                    return None
                items += map(reduce, page.pop("items", None) or ()) if reduce else page.get("items") or ()
                if not (token := (page.get("metadata") or {}).get("continue")):
                    return items
                params["continue"] = token


Reporter = Callable[[Survey], Awaitable[None]]
