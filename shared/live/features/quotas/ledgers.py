"""The ConfigMaps in which admission books quota charges: one for each topmost namespace with a quota.

Charges are booked by compare-and-swap, which a slower writer would always lose to a busy one. So grants and
tightenings are *notes*: each is added under a key of its own, and is checked against the ledger that comes back.
"""

import logging
import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress
from http import HTTPStatus
from types import MappingProxyType
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from shared.api import keys
from shared.api.resource import CONFIG_MAPS, Json
from shared.forest.features.quotas.horizons import Horizon, furthest, showing_place
from shared.forest.features.quotas.model import Quotas
from shared.forest.features.quotas.room import CROWDED, LONG, stand_in
from shared.forest.features.quotas.tightenings import TIGHTENING_SECONDS, Tightening
from shared.forest.features.quotas.usage import PENDING_SECONDS, ROW_SECONDS, Place, Row, merged_rows
from shared.kube.client import Client
from shared.kube.clock import clock
from shared.kube.errors import ApiError
from shared.live.ledger_faults import LedgerKind, recover

log = logging.getLogger(__name__)

_FIELD = "rows"
_ROWS = TypeAdapter(list[tuple[Place, Row]])
_GRANTS, _TIGHTENING = "grants.", "tightening."
_CHANGE = TypeAdapter(Tightening)
_LOWERED, _TIME = "lowered", TypeAdapter(float)
# The horizon is the furthest of the one that was stored with the rows, and of the notes that have raised it since.
_FOLDED, _RAISED = "horizon", "horizon."
_HORIZON = TypeAdapter(Horizon)


class LedgerState(NamedTuple):
    version: str
    rows: dict[Place, Row] | None  # None in a ledger that is new, or damaged beyond recovery.
    recount_asked: float = 0  # When a refusal last made it worth having Kubernetes count again.
    # An update without them would delete a terminating ledger, and the charge that it books.
    finalizers: tuple[str, ...] = ()
    tightenings: Mapping[str, Tightening] = MappingProxyType({})  # By key.
    grant_notes: int = 0  # They are among the rows, and are stored there by the next `write`.
    size: int = 0  # Of the rows and the grant notes. Tightenings have room of their own.
    lowered: float = 0  # The latest note of a new or lower limit. The note goes before every replica has seen that.
    horizon: Horizon = Horizon()  # The rows are complete only beside caches that have reached this.
    horizon_notes: tuple[str, ...] = ()

    def pending(self, model: Quotas) -> list[Tightening]:
        return [each for each in self.tightenings.values() if each.is_pending(model, clock.now())]

    @property
    def expired(self) -> list[str]:
        return [key for key, each in self.tightenings.items() if not _is_recent(each)]

    @property
    def is_long(self) -> bool:
        return self.size >= LONG

    @property
    def is_crowded(self) -> bool:
        return self.size >= CROWDED

    @property
    def was_just_lowered(self) -> bool:
        return abs(clock.now() - self.lowered) < TIGHTENING_SECONDS


def _decode(text: str) -> dict[Place, Row]:
    """A row that is dated far ahead would never expire, so it counts as new."""
    now = clock.now()
    rows = _ROWS.validate_json(text)
    return {place: row._replace(at=now) if row.at > now + PENDING_SECONDS else row for place, row in rows}


def _encode(rows: Mapping[Place, Row]) -> str:
    return _ROWS.dump_json(sorted(rows.items(), key=lambda item: -item[1].at)).decode()


def _is_recent(change: Tightening) -> bool:
    return abs(clock.now() - change.at) < TIGHTENING_SECONDS


def _is_horizon(key: str) -> bool:
    return key == _FOLDED or key.startswith(_RAISED)


def _raised(page: LedgerState, horizons: Iterable[Horizon]) -> dict[str, str | None]:
    """The note replaces only those that it includes, so it needs no compare-and-swap."""
    text = _HORIZON.dump_json(furthest([page.horizon, *horizons])).decode()
    return dict.fromkeys(page.horizon_notes) | {_RAISED + secrets.token_hex(8): text}


def _tidy(key: str, text: str) -> str | None:
    if key.startswith(_TIGHTENING):
        return text if _is_recent(_CHANGE.validate_json(text)) else None
    if key == _LOWERED:
        return text if _TIME.validate_json(text) > 0 else None
    if _is_horizon(key):
        return text if _HORIZON.validate_json(text).lasts(clock.now()) else None
    if key != _FIELD and not key.startswith(_GRANTS):
        return None
    return _encode({place: row for place, row in _decode(text).items() if clock.now() - row.at < ROW_SECONDS})


QUOTA_LEDGERS = LedgerKind(
    "quota", "hedgerow-quota", _tidy, keys.LEDGER_OF, on_demand=True, goes_with={_FIELD: _FOLDED}
)


def ledger_name(top: str) -> str:
    return f"{QUOTA_LEDGERS.stem}-{top}"


def recount_asked(item: Json) -> float:
    text = (item["metadata"].get("annotations") or {}).get(keys.RECOUNT_ASKED, "")
    return int(text) / 1000 if text.isdecimal() and len(text) < 20 else 0


class QuotaLedgers:
    def __init__(self, client: Client, namespace: str) -> None:
        self._client = client
        self.namespace = namespace

    def blank(self, top: str) -> Json:
        return QUOTA_LEDGERS.blank(ledger_name(top), self.namespace)

    async def read(self, top: str) -> LedgerState | None:
        """Give a ledger, or None if the controller has yet to create it."""
        item = await self._client.find(CONFIG_MAPS, ledger_name(top), self.namespace)
        return await self._state(item) if item else None

    async def note_grants(self, top: str, rows: Mapping[Place, Row]) -> LedgerState | None:
        """Give the ledger as it was just before, since a row that has merged with a pending one cannot be settled."""
        key = _GRANTS + secrets.token_hex(8)
        return await self._note(top, {key: _encode(rows)}, ignored=key)

    async def note_tightening(self, model: Quotas, top: str, change: Tightening) -> LedgerState | None:
        if not (page := await self.read(top)):
            return None
        # A request that is sent again replaces its earlier note. The key is new, as the controller may drop the old.
        same = [key for key, each in page.tightenings.items() if change.repeats(each)]
        key = _TIGHTENING + secrets.token_hex(8)
        data: dict[str, str | None] = dict.fromkeys((*page.expired, *same))
        if change.quota:
            data[_LOWERED] = str(change.at)
        others = [each for other, each in page.tightenings.items() if other not in data]
        if short := stand_in(model, top, others, change):
            key, change = f"{_TIGHTENING}all.{short.namespace}", short
        return await self._note(top, data | {key: _CHANGE.dump_json(change).decode()})

    async def drop_notes(self, model: Quotas, top: str, page: LedgerState, notes: list[str]) -> LedgerState | None:
        """Drop tightenings. The moves among them pass to the horizon, since other caches may not show them yet."""
        data: dict[str, str | None] = dict.fromkeys(notes)
        if moved := [each.namespace for key in notes if (each := page.tightenings[key]).is_move]:
            data |= _raised(page, (showing_place(model.forest, name, clock.now()) for name in moved))
        return await self._note(top, data)

    async def note_horizon(self, top: str, page: LedgerState, horizon: Horizon) -> None:
        await self._note(top, _raised(page, [horizon]))

    async def _note(self, top: str, data: Mapping[str, str | None], ignored: str = "") -> LedgerState | None:
        try:
            with QUOTA_LEDGERS.writing():
                item = await self._client.patch(CONFIG_MAPS, ledger_name(top), self.namespace, {"data": data})
        except ApiError as error:
            if error.code != HTTPStatus.NOT_FOUND:
                raise
            return None
        (item.get("data") or {}).pop(ignored, None)
        return await self._state(item)

    async def _state(self, item: Json) -> LedgerState:
        metadata, data = item["metadata"], item.get("data") or {}
        text = data.get(_FIELD, "")
        rows: dict[Place, Row] | None
        earlier: dict[str, str] = {}
        try:
            rows = _decode(text)
        except ValidationError:
            if text:
                log.warning("ConfigMap %s/%s is damaged, and is read as it was", self.namespace, metadata["name"])
            earlier = await recover(self._client, QUOTA_LEDGERS, item, [_FIELD, _FOLDED])
            rows = _decode(earlier[_FIELD]) if _FIELD in earlier else None
        asked = recount_asked(item)
        asked = 0 if asked > clock.now() + PENDING_SECONDS else asked
        tightenings, lowered, grants = {}, 0.0, [key for key in data if key.startswith(_GRANTS)]
        for key, note in data.items():
            with suppress(ValidationError):  # The controller repairs a damaged note.
                if key.startswith(_TIGHTENING):
                    tightenings[key] = _CHANGE.validate_json(note)
                elif key == _LOWERED:
                    lowered = _TIME.validate_json(note)
                elif key in grants and rows is not None:
                    rows = merged_rows(rows, _decode(note))
        version, finalizers = metadata["resourceVersion"], tuple(metadata.get("finalizers") or ())
        size = len(text) + sum(len(data[key]) for key in grants)
        horizon, notes = await self._horizon(item, earlier), tuple(key for key in data if key.startswith(_RAISED))
        return LedgerState(version, rows, asked, finalizers, tightenings, len(grants), size, lowered, horizon, notes)

    async def _horizon(self, item: Json, earlier: Mapping[str, str]) -> Horizon:
        """The rows are not complete without it, so a damaged one is read as it was, like them."""
        stored = {key: text for key, text in (item.get("data") or {}).items() if _is_horizon(key)}
        sound, damaged = QUOTA_LEDGERS.sift({"data": stored})
        sound |= await recover(self._client, QUOTA_LEDGERS, item, damaged)
        texts = [*sound.values(), *filter(None, [earlier.get(_FOLDED)])]
        return furthest(map(_HORIZON.validate_json, texts))

    async def write(self, top: str, page: LedgerState) -> LedgerState:
        """Store a page, or fail with a conflict if anyone else has written since it was read."""
        text = _encode(rows := page.rows or {})
        body = self.blank(top)
        kept = {key: each for key, each in page.tightenings.items() if _is_recent(each)}
        body["data"] = {_FIELD: text} | {key: _CHANGE.dump_json(each).decode() for key, each in kept.items()}
        if page.was_just_lowered:
            body["data"][_LOWERED] = str(page.lowered)
        if page.horizon.lasts(clock.now()):
            body["data"][_FOLDED] = _HORIZON.dump_json(page.horizon).decode()
        body["metadata"] |= {"resourceVersion": page.version, "finalizers": page.finalizers}
        body["metadata"]["annotations"][keys.RECOUNT_ASKED] = str(round(page.recount_asked * 1000))
        with QUOTA_LEDGERS.writing():
            written = (await self._client.replace(CONFIG_MAPS, body))["metadata"]
        page = page._replace(rows=rows, tightenings=kept, grant_notes=0, size=len(text), horizon_notes=())
        return page._replace(version=written["resourceVersion"], finalizers=tuple(written.get("finalizers") or ()))
