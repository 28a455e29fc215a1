"""The ConfigMap in which admission records the moves that it has let through, and the kinds that it is about to.

It also holds the waivers of the few anchors that take a reserved name.
"""

import logging
import re
from typing import NamedTuple, TypeVar

import orjson
from pydantic import TypeAdapter, ValidationError

from shared.api import keys
from shared.api.names import is_dns_label
from shared.api.resource import CONFIG_MAPS, Json, Resource
from shared.forest.hierarchy.deleted_names import ROOTS, Deletion, ledger_name
from shared.forest.hierarchy.moves import INTENT_ROOM, Intent
from shared.forest.hierarchy.waivers import ROOM, Waiver
from shared.kube.client import Client
from shared.kube.clock import clock
from shared.live.ledger_faults import LedgerKind, recover

log = logging.getLogger(__name__)

# The API server gives up on a write after 34 seconds, so an older intent can no longer be stored.
INTENT_SECONDS = 40
_FIELD = "intents"
_INTENTS = TypeAdapter(list[Intent])
_WAIVERS_FIELD = "waivers"
_WAIVERS = TypeAdapter(list[Waiver])
_LARGEST_ENTRY = 1024
_DELETION = re.compile(r"([0-9]{1,11}) \S{0,64}")


class LedgerState(NamedTuple):
    version: str
    intents: list[Intent]


class WaiverState(NamedTuple):
    version: str
    waivers: list[Waiver]


class Announcement(NamedTuple):
    """Kinds that will propagate if a change of the HNCConfiguration is stored."""

    kinds: list[Resource]
    base: str  # The version that the change replaces.
    at: float

    def seconds_left(self, config_version: str) -> float:
        age = clock.now() - self.at
        return INTENT_SECONDS - age if self.base == config_version and abs(age) < INTENT_SECONDS else 0


class ReplaceRequest(NamedTuple):
    """A blank HierarchyConfiguration that is in the way of a restored one."""

    namespace: str
    uid: str
    at: float


_ANNOUNCEMENT, _WAY_ASKED = TypeAdapter(Announcement), TypeAdapter(ReplaceRequest)
_Note = TypeVar("_Note")


def announcement_in(ledger: Json) -> Announcement | None:
    return _note_in(ledger, keys.KINDS_ANNOUNCED, _ANNOUNCEMENT)


def way_asked_in(ledger: Json) -> ReplaceRequest | None:
    return _note_in(ledger, keys.WAY_ASKED, _WAY_ASKED)


def _note_in(ledger: Json, key: str, form: TypeAdapter[_Note]) -> _Note | None:
    try:
        return form.validate_json((ledger["metadata"].get("annotations") or {}).get(key, ""))
    except ValidationError:
        return None


def _fresh(intents: list[Intent]) -> list[Intent]:
    # One that is dated far ahead would otherwise never expire.
    return [each for each in intents if abs(clock.now() - each.at) < INTENT_SECONDS]


def _tidy_moves(key: str, text: str) -> str | None:
    entries: list[object]
    if key == _FIELD:
        entries = [each._asdict() for each in _fresh(_INTENTS.validate_json(text))[-INTENT_ROOM.size :]]
    elif key == _WAIVERS_FIELD:
        entries = [tuple(each) for each in _WAIVERS.validate_json(text)[-ROOM.size :]]
    else:
        return None
    return orjson.dumps([each for each in entries if len(orjson.dumps(each)) <= _LARGEST_ENTRY]).decode()


def _tidy_names(name: str, text: str) -> str | None:
    if not is_dns_label(name):
        return None
    if not (found := _DELETION.fullmatch(text)):
        raise ValueError(name)
    return text if Deletion(int(found[1]), "").lasts(clock.now()) else None


MOVES = LedgerKind("moves", keys.MOVES_LEDGER, _tidy_moves)
# Damage must not free a name. Its week starts again instead.
NAMES = LedgerKind(
    "names", ledger_name(ROOTS), _tidy_names, keys.DELETED_NAMES_OF, stand_in=lambda _: f"{int(clock.now())} "
)


class MoveLedger:
    def __init__(self, client: Client, namespace: str) -> None:
        self._client = client
        self.namespace = namespace

    def blank(self) -> Json:
        return MOVES.blank(keys.MOVES_LEDGER, self.namespace)

    async def read(self) -> LedgerState | None:
        """Give the intents that have not expired, or None if the controller has yet to create the ledger."""
        if not (item := await self._client.find(CONFIG_MAPS, keys.MOVES_LEDGER, self.namespace)):
            return None
        return LedgerState(item["metadata"]["resourceVersion"], _fresh(await self._entries(item, _FIELD, _INTENTS)))

    async def write(self, page: LedgerState) -> str:
        """Store a page and give its version, or fail with a conflict if anyone else has written since it was read."""
        return await self._store(page.version, _FIELD, orjson.dumps([intent._asdict() for intent in page.intents]))

    async def read_waivers(self) -> WaiverState | None:
        if not (item := await self._client.find(CONFIG_MAPS, keys.MOVES_LEDGER, self.namespace)):
            return None
        return WaiverState(item["metadata"]["resourceVersion"], await self._entries(item, _WAIVERS_FIELD, _WAIVERS))

    async def write_waivers(self, page: WaiverState) -> None:
        await self._store(page.version, _WAIVERS_FIELD, _WAIVERS.dump_json(page.waivers))

    async def _entries(self, item: Json, field: str, form: TypeAdapter[list[_Note]]) -> list[_Note]:
        try:
            return form.validate_json((item.get("data") or {}).get(field, "[]"))
        except ValidationError:
            log.warning("ConfigMap %s/%s is damaged, and is read as it was", self.namespace, keys.MOVES_LEDGER)
        return form.validate_json((await recover(self._client, MOVES, item, [field])).get(field, "[]"))

    async def _store(self, version: str, field: str, text: bytes) -> str:
        written = await self._patch({"metadata": {"resourceVersion": version}, "data": {field: text.decode()}})
        return str(written["metadata"]["resourceVersion"])

    async def announce(self, announcement: Announcement) -> None:
        await self._note(keys.KINDS_ANNOUNCED, _ANNOUNCEMENT.dump_json(announcement))

    async def ask_way(self, asked: ReplaceRequest) -> None:
        """There is room for one request, so whoever waits for an answer repeats it."""
        await self._note(keys.WAY_ASKED, _WAY_ASKED.dump_json(asked))

    async def _note(self, key: str, text: bytes) -> None:
        await self._patch({"metadata": {"annotations": {key: text.decode()}}})

    async def _patch(self, patch: Json) -> Json:
        with MOVES.writing():
            return await self._client.patch(CONFIG_MAPS, keys.MOVES_LEDGER, self.namespace, patch)
