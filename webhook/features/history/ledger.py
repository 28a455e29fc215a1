"""Writes the notes. Each is a key of its own, so replicas need not take turns, and each page has its own writer."""

import asyncio
import time
from collections import ChainMap
from collections.abc import Mapping

from prometheus_client import Counter

from shared.api.features.history import REQUEST_PAGES
from shared.api.resource import CONFIG_MAPS
from shared.forest.features.history.notes import NOTES, Note
from shared.forest.features.history.pages import busy_page, has_share, is_full, room_made
from shared.kube.client import Client, large_answers
from shared.kube.clock import clock
from shared.kube.errors import KubeError
from shared.live.features.history import patch_notes
from webhook.runtime.batcher import Batcher

RESULTS = Counter("hedgerow_history_requests", "Requests whose user the history was to note", ["result"])
_NOTED, _DROPPED = map(RESULTS.labels, ("noted", "dropped"))

_REREAD_SECONDS = 1
_BEAT_SECONDS = 0.05  # The checks of a burst take longer than this, and the API server waits for those anyway.

_Write = tuple[Note, str | None]  # A note and its line, or None to remove it.


class Page:
    def __init__(self, client: Client, home: str, name: str) -> None:
        self._client = client
        self._home = home
        self._name = name
        self._stored: dict[str, str] = {}
        self._coming: dict[str, str] = {}
        self._read_at = -float(_REREAD_SECONDS)
        self._writers = Batcher[_Write, KubeError | None](self._try, lambda write: write[0].branch[0])

    @property
    def lines(self) -> Mapping[str, str]:
        """What it held when this replica last saw it, and what this replica is about to add."""
        return ChainMap(self._coming, self._stored)

    async def refresh(self) -> None:
        """The controller may have cleared it since."""
        if time.monotonic() - self._read_at > _REREAD_SECONDS:
            self._read_at = time.monotonic()
            await self._read()

    async def add(self, note: Note, line: str) -> None:
        self._coming[key := note.key] = line
        try:
            if self._name != REQUEST_PAGES[0] and len(self._coming) > 1:  # Each write sends the whole page to etcd.
                await asyncio.sleep(-time.monotonic() % _BEAT_SECONDS)
            await self._submit(note, line)
        finally:
            self._coming.pop(key, None)
        _NOTED.inc()

    async def withdraw(self, note: Note) -> None:
        await self._submit(note, None)

    async def _submit(self, note: Note, line: str | None) -> None:
        if error := await self._writers.submit((note, line)):
            raise error

    async def _read(self) -> None:
        with large_answers():
            self._stored = (await self._client.get(CONFIG_MAPS, self._name, self._home)).get("data") or {}

    async def _try(self, writes: list[_Write]) -> list[KubeError | None]:
        """The batcher would take a missing page for a lost race, and ask again without end."""
        try:
            await self._write(writes)
        except KubeError as error:
            return [error] * len(writes)
        return [None] * len(writes)

    async def _write(self, writes: list[_Write]) -> None:
        patch = {note.key: line for note, line in writes}
        fresh = {key: line for key, line in patch.items() if line}
        if is_full(self._stored | fresh):
            await self._read()
            if is_full(self._stored | fresh):
                patch |= (made := room_made(self._stored | fresh, clock.now()))
                _DROPPED.inc(sum(line is None for line in made.values()))
        with large_answers():
            self._stored = await patch_notes(self._client, self._home, self._name, patch)
        self._read_at = time.monotonic()


class Ledger:
    def __init__(self, client: Client, home: str) -> None:
        self._pages = {name: Page(client, home, name) for name in REQUEST_PAGES}
        self._common = self._pages[REQUEST_PAGES[0]]

    async def add(self, note: Note) -> Page:
        line = NOTES.spell(note)
        if not (fits := has_share(self._common.lines, note, line)):
            await self._common.refresh()
            fits = has_share(self._common.lines, note, line)
        await (page := self._common if fits else self._pages[busy_page(note)]).add(note, line)
        return page
