"""The history's ConfigMaps, in Hedgerow's own namespace. Each write is conditional, so an old leader's cannot land."""

import gzip
import logging
import time
import zlib
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from itertools import count

from shared.api import keys
from shared.api.features.history import HISTORY_OF, LAST_SEEN, LINES, REQUEST_PAGES, REQUESTS
from shared.api.resource import CONFIG_MAPS, Json
from shared.forest.features.history.notes import Note, read_notes
from shared.forest.features.history.records import CLUSTER, RECORDS, EndedTree, Record, concerning, forgotten, kept
from shared.forest.features.history.states import seconds
from shared.forest.features.history.timeline import KNOWN, Known
from shared.kube.client import Client, Query
from shared.kube.clock import clock
from shared.kube.runtime.pacing import paced
from shared.kube.runtime.writes import Writes
from shared.live.features.history import patch_notes

log = logging.getLogger(__name__)

_LAST_AT = f"{keys.GROUP}/last-record"
_HAD_CHILDREN = f"{keys.GROUP}/had-children"
_FIRST_PAGE = "hedgerow-history-seen-0"
_PAGE_BYTES = 96 << 10
_LIST_SECONDS = 60


class _ConfigMaps:
    def __init__(self, client: Client, writes: Writes, home: str) -> None:
        self._client = client
        self._writes = writes
        self._home = home

    async def _put(self, name: str, version: str, content: Json, labels: Json, notes: Json | None = None) -> Json:
        annotations = {keys.NONE: "true"} | (notes or {})
        metadata = {"name": name, "namespace": self._home, "labels": labels, "annotations": annotations}
        body = CONFIG_MAPS.type_meta | {"metadata": metadata | ({"resourceVersion": version} if version else {})}
        return await self._writes.put(CONFIG_MAPS, body | content, content)


def _text(item: Json | None) -> str:
    return str(((item or {}).get("data") or {}).get(LINES, ""))


def _packed(lines: Iterable[str]) -> Json:
    """Records shrink to about a tenth, and etcd keeps every version that is written for some minutes."""
    return {"binaryData": {LINES: b64encode(gzip.compress("\n".join(lines).encode(), 1, mtime=0)).decode()}}


def _unpacked(item: Json | None) -> list[str]:
    packed = ((item or {}).get("binaryData") or {}).get(LINES, "")
    try:
        return [line for line in gzip.decompress(b64decode(packed)).decode().split("\n") if line]
    except (OSError, EOFError, ValueError, zlib.error) as error:
        log.warning("skipped the damaged records of a tree: %s", error)
        return []


class Requests(_ConfigMaps):
    """The webhook's notes."""

    def __init__(self, client: Client, writes: Writes, home: str) -> None:
        super().__init__(client, writes, home)
        self._held: dict[str, set[str]] = {}

    async def read(self) -> dict[str, Note]:
        """One by one, since a list could make the API server decode every tree's records."""
        notes: dict[str, Note] = {}
        for name in REQUEST_PAGES:
            item = await self._client.find(CONFIG_MAPS, name, self._home)
            lines = (item or await self._put(name, "", {}, {REQUESTS: "true"})).get("data") or {}
            self._held[name] = set(lines)
            notes |= read_notes(lines)
        return notes

    async def remove(self, spent: Collection[str]) -> None:
        for name, held in self._held.items():
            if due := held.intersection(spent):
                await patch_notes(self._client, self._home, name, dict.fromkeys(due))


class LastSeen(_ConfigMaps):
    """Each object as it was last recorded, on as many pages as that takes."""

    def __init__(self, client: Client, writes: Writes, home: str) -> None:
        super().__init__(client, writes, home)
        self.known: dict[str, Known] = {}
        self.began = 0.0
        self._pages: dict[str, set[str]] = {}
        self._versions: dict[str, str] = {}
        self._sizes: Counter[str] = Counter()
        self._latest = ""  # The page that this process wrote last.
        self._listed_at = 0.0

    async def is_current(self) -> bool:
        """It is not at first, after a write has failed, or once etcd has been restored.

        A list makes the API server decode every tree's records. A restore undoes the latest write if it undoes any.
        """
        if self._latest in self._versions and time.monotonic() - self._listed_at < _LIST_SECONDS:
            item = await self._client.find(CONFIG_MAPS, self._latest, self._home, metadata_only=True)
            return item is not None and item["metadata"]["resourceVersion"] == self._versions[self._latest]
        items = await self._client.list(CONFIG_MAPS, Query(self._home, LAST_SEEN, metadata_only=True))
        stored = {item["metadata"]["name"]: item["metadata"]["resourceVersion"] for item in items}
        if is_current := bool(stored) and stored == self._versions:
            self._listed_at = time.monotonic()
        return is_current

    async def load(self) -> None:
        items = await self._client.list(CONFIG_MAPS, Query(self._home, LAST_SEEN))
        if not any(item["metadata"]["name"] == _FIRST_PAGE for item in items):
            items.append(await self._put(_FIRST_PAGE, "", {}, {LAST_SEEN: "true"}))
        self.known, self._pages, self._sizes, self._latest, versions = {}, {}, Counter(), "", {}
        async for item in paced(items):
            name, held = item["metadata"]["name"], {each.state.uid: each for each in KNOWN.read_all(_text(item))}
            self._pages[name], self._sizes[name] = held.keys() - self.known.keys(), len(_text(item).encode())
            self.known = held | self.known
            versions[name] = item["metadata"]["resourceVersion"]
            if name == _FIRST_PAGE:
                self.began = seconds(item["metadata"]["creationTimestamp"])
        self._versions = versions

    async def save(self, updates: Mapping[str, Known], gone: Collection[str]) -> None:
        """An object stays on its page, so that it is never on two or none, unless that page outgrows a ConfigMap."""
        changed = {
            uid: each for uid, each in updates.items() if uid not in gone and _differs(self.known.get(uid), each)
        }
        versions, self._versions = self._versions, {}
        touched = {name for name, held in self._pages.items() if not held.isdisjoint([*changed, *gone])}
        homeless = [uid for uid in changed if uid not in self.known]
        self.known |= changed
        for uid in gone:
            self.known.pop(uid, None)
        for name in touched:
            self._pages[name] &= self.known.keys()
            if len(self._spell(name).encode()) > 8 * _PAGE_BYTES:
                homeless += self._pages[name]
                self._pages[name], self._sizes[name] = set(), 0
        touched |= self._house(homeless)
        for name in sorted(touched, key=lambda each: each in versions):
            self._sizes[name] = len((text := self._spell(name)).encode())
            content = {"data": {LINES: text}} if text else {}
            written = await self._put(name, versions.get(name, ""), content, {LAST_SEEN: "true"})
            versions[name], self._latest = written["metadata"]["resourceVersion"], name
        self._versions = versions

    def _house(self, uids: Iterable[str]) -> set[str]:
        names, touched = (f"{_FIRST_PAGE[:-1]}{number}" for number in count()), set()
        name = next(names)
        for uid in uids:
            while self._sizes[name] > _PAGE_BYTES:
                name = next(names)
            self._pages.setdefault(name, set()).add(uid)
            self._sizes[name] += len(KNOWN.spell(self.known[uid]).encode())
            touched.add(name)
        return touched

    def _spell(self, name: str) -> str:
        return KNOWN.spell_all(self.known[uid] for uid in sorted(self._pages[name]))


def _differs(old: Known | None, new: Known) -> bool:
    return not old or (old.state.gist, old.serial) != (new.state.gist, new.serial)


class Trees(_ConfigMaps):
    """The records, one ConfigMap for each tree."""

    async def _find(self, tree: str) -> Json | None:
        return await self._client.find(CONFIG_MAPS, f"hedgerow-history-{tree}", self._home)

    async def read(self, tree: str) -> list[str]:
        return _unpacked(await self._find(tree))

    async def read_all(self) -> AsyncIterator[tuple[str, list[str]]]:
        async for page in self._client.pages(CONFIG_MAPS, Query(self._home, HISTORY_OF)):
            async for item in paced(page["items"]):
                yield item["metadata"]["labels"][HISTORY_OF], _unpacked(item)

    async def add(self, tree: str, records: Sequence[Record], unannounced: set[str]) -> list[Record]:
        """Add those that are not there yet, and note their ids first: a write that fails may still have landed.

        Give the records that had to make way.
        """
        lines = _unpacked(item := await self._find(tree))
        present = {each.key for each in concerning(lines, {each.entry.id for each in records})}
        if not (fresh := [each for each in records if each.key not in present]):
            return []
        unannounced.update(each.entry.id for each in fresh if not each.departs)
        metadata = item["metadata"] if item else {}
        had_children = (metadata.get("annotations") or {}).get(_HAD_CHILDREN) == "true"
        had_children |= any(each.marks[1:] for each in fresh)
        notes = {_LAST_AT: str(int(clock.now())), _HAD_CHILDREN: str(had_children).lower()}
        held, version = kept([*lines, *map(RECORDS.spell, fresh)]), metadata.get("resourceVersion", "")
        await self._put(f"hedgerow-history-{tree}", version, _packed(held), {HISTORY_OF: tree}, notes)
        return RECORDS.read_all("\n".join(set(lines).difference(held)))

    async def forget_ended(self, living: Collection[str]) -> set[str]:
        """Delete the records of trees that ended long ago, and name those trees."""
        items = await self._client.list(CONFIG_MAPS, Query(self._home, HISTORY_OF, metadata_only=True))
        found = {item["metadata"]["labels"][HISTORY_OF]: item["metadata"] for item in items}
        ended = []
        for tree in found.keys() - {CLUSTER, *living}:
            notes = found[tree].get("annotations") or {}
            if (at := notes.get(_LAST_AT, "")).isdecimal():
                ended.append(EndedTree(notes.get(_HAD_CHILDREN) == "true", int(at), tree))
        for tree in (trees := forgotten(ended, clock.now())):
            await self._client.delete(CONFIG_MAPS, found[tree]["name"], self._home, uid=found[tree]["uid"])
        return trees
