"""Finds and follows a tenant's namespaces where there is no list API, by walking the tree as far as its rights go."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from contextlib import suppress

from cli.plugin.runtime.session import find_if_allowed, for_each
from shared.api import keys
from shared.api.resource import HIERARCHIES, NAMESPACES, Json
from shared.kube.client import Client, path_of
from shared.kube.errors import KubeError
from shared.kube.transport import Transport

MOST_WATCHED = 50  # Each takes two connections, and macOS allows a process 256 files. Any others are polled.
_POLL_SECONDS = 5
_WATCH_SECONDS = 30  # A revoked right causes no event, so it shows when the watch ends.


class Walk:
    def __init__(self, client: Client, start: str, *, alone: bool) -> None:
        """With `alone`, only `start` is wanted."""
        self.found: dict[str, Json] = {}
        self._client = client
        self._start = start
        self._alone = alone
        self._links: dict[str, set[str]] = {}  # The ancestors and children of each name that has been tried.

    async def read(self, names: Iterable[str] = ()) -> None:
        """Read these namespaces again, and any that they newly lead to."""
        level = set(names) or {self._start}
        while level:
            await for_each(self._read_one, level)
            level = set().union(*(self._links[name] for name in level)) - self._links.keys()
        wanted = {self._start, *self.found}.union(*self._links.values())
        self._links = {name: links for name, links in self._links.items() if name in wanted}

    async def _read_one(self, name: str) -> None:
        self._links[name] = set()
        if not (item := await find_if_allowed(self._client, NAMESPACES, name)):
            self.found.pop(name, None)
            return
        self.found[name] = item
        if not self._alone:
            hierarchy = await find_if_allowed(self._client, HIERARCHIES, keys.HIERARCHY_NAME, name) or {}
            labels = filter(keys.is_tree_label, item["metadata"].get("labels") or ())
            above = {key.removesuffix(keys.TREE_SUFFIX) for key in labels} - {name}
            self._links[name] = above.union((hierarchy.get("status") or {}).get("children") or ())

    async def changes(self, transport: Transport) -> AsyncGenerator[None]:
        """Yield after each reading. An event only says what to read again, so each is authorised afresh."""
        stale = asyncio.Queue[str]()
        tasks: dict[str, list[asyncio.Task[None]]] = {}
        try:
            while True:
                for task in [task for name in tasks.keys() - self._links.keys() for task in tasks.pop(name)]:
                    task.cancel()
                for name in [name for name in self._links if name not in tasks]:
                    paths = self._paths(name) if len(tasks) < MOST_WATCHED else [""]
                    tasks[name] = [asyncio.create_task(_follow(transport, path, name, stale)) for path in paths]
                await self.read({await stale.get(), *(stale.get_nowait() for _ in range(stale.qsize()))})
                yield
        finally:
            for task in (task for each in tasks.values() for task in each):
                task.cancel()

    def _paths(self, name: str) -> list[str]:
        # Only by this older path does a RoleBinding in a namespace allow a watch of the Namespace itself.
        own = path_of(NAMESPACES, name=name).replace("/v1/", "/v1/watch/", 1)
        return [own] if self._alone else [own, path_of(HIERARCHIES, name)]


async def _follow(transport: Transport, path: str, name: str, stale: asyncio.Queue[str]) -> None:
    """A new watch starts with the present state, so no change is missed between two."""
    pause, target = 0.1, f"{path}?watch=true&timeoutSeconds={_WATCH_SECONDS}"
    while True:
        with suppress(KubeError):
            if path:
                async with await transport.open("GET", target, {}, None, _WATCH_SECONDS + 5) as answer:
                    while answer.status == 200 and await transport.read(answer, whole=False):
                        stale.put_nowait(name)
                        pause = 0.1
        await asyncio.sleep(pause := min(2 * pause, _POLL_SECONDS) if path else _POLL_SECONDS)
        stale.put_nowait(name)
