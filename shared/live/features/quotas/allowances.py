"""Writes allowances. The controller and the webhook both take them back, and only the controller grants them."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence, Sized
from functools import partial
from http import HTTPStatus
from typing import TypeVar

from prometheus_client import Counter

from shared.api import keys
from shared.api.quantity import Amounts
from shared.api.resource import HIERARCHIES, NAMESPACES, RESOURCE_QUOTAS, Json, Resource
from shared.feed.features.quotas import GENERATED, QuotaFeed
from shared.forest.features.quotas.allowances import write_allowance
from shared.forest.features.quotas.horizons import Horizon, fold, furthest, showing_place, worth_folding
from shared.forest.features.quotas.model import Generated, version_number
from shared.forest.features.quotas.room import Room
from shared.forest.features.quotas.take_backs import Shortage, TakeBack, plan_take_backs, shortage_after
from shared.forest.features.quotas.tightenings import Tightening, tops_concerned
from shared.forest.features.quotas.usage import NEEDED_SECONDS, PENDING_SECONDS, Place, QuotaUsage, Row, merged_rows
from shared.forest.records import Hierarchy
from shared.kube.client import Client, Query, named, path_of
from shared.kube.clock import clock
from shared.kube.errors import ApiError
from shared.kube.runtime.events import timestamp
from shared.kube.runtime.queue import Stale
from shared.live.features.quotas.ledgers import LedgerState, QuotaLedgers

log = logging.getLogger(__name__)

T = TypeVar("T")

WRITES = Counter("hedgerow_quota_allowance_writes", "Allowances that were granted or taken back", ["action"])

_AT_ONCE = 16
_ROUNDS = 16  # A round may show that more is in use than the cache said, or that a lower quota is short too.
_STRAYS_AT_ONCE = 64
_FOLDED_AT_ONCE = 128  # No fewer than one write adds.
_MOST_MOVES_READ = 16  # A real move is pending for a moment, and a tenant can make up hundreds.
_PATIENCE_SECONDS = 3
_POINTER = f"/metadata/annotations/{keys.ALLOWANCE.replace('/', '~1')}"


async def each_of(items: Iterable[T], action: Callable[[T], Awaitable[object]]) -> None:
    """Act on several at a time. One failure does not stop the others, and is raised at the end."""
    waiting, errors = iter(items), list[Exception]()

    async def work() -> None:
        for item in waiting:
            try:
                await action(item)
            except ApiError as error:
                errors.append(error)

    await asyncio.gather(*(work() for _ in range(_AT_ONCE)))
    if errors:
        raise errors[0]


class Allowances:
    def __init__(self, client: Client, namespace: str, feed: QuotaFeed) -> None:
        self.ledgers = QuotaLedgers(client, namespace)
        self._client = client
        self._feed = feed
        self._cache = feed.generated
        self._model = feed.model
        self._started = timestamp()

    async def write(
        self, place: Place, found: Generated, allowance: Amounts, *, dry_run: bool = False
    ) -> Generated | None:
        """Replace the allowance that was found, or give None if another has taken its place.

        The condition is on the annotation, since a busy ResourceQuota's version would never hold. The write still
        changes that version, so a charge that the old allowance let through can no longer be stored.
        """
        text = write_allowance(allowance, found.uid, secrets.token_hex(4))
        path, value = (_POINTER, text) if found.is_annotated else ("/metadata/annotations", {keys.ALLOWANCE: text})
        operations: list[Json] = [
            {"op": "test", "path": "/metadata/uid", "value": found.uid},
            {"op": "test", "path": path, "value": found.allowance_text},  # Null stands for a missing key.
            {"op": "add", "path": path, "value": value},
        ]
        # An upgrade or a takeover adds the annotation and changes nothing else.
        if found.allowance_text is not None or found.created >= self._started:
            # Once this is cleared, the API server no longer works out who owns each field on every charge.
            operations.append({"op": "add", "path": "/metadata/managedFields", "value": [{}]})
        call = self._client.request(
            "PATCH",
            path_of(RESOURCE_QUOTAS, *place),
            params={"dryRun": "All"} if dry_run else None,
            body=operations,
            content_type="application/json-patch+json",
        )
        try:
            return Generated.read(await (call if dry_run else self._cache.write(*place, call)))
        except ApiError as error:
            # A test that fails has no cause, unlike an object that is invalid.
            if error.stale or (error.code == HTTPStatus.UNPROCESSABLE_ENTITY and not error.causes):
                return None
            raise

    async def remove(self, place: Place) -> Generated | None:
        """This needs no condition, and works on an object that has no room for a longer annotation."""
        patch = {"metadata": {"annotations": {keys.ALLOWANCE: None}}}
        try:
            return Generated.read(await self._cache.patch(self._client, *place, patch))
        except ApiError as error:
            if error.code != HTTPStatus.NOT_FOUND:
                raise
            return None

    async def take_back(self, usage: QuotaUsage, due: Iterable[TakeBack]) -> None:
        """Lower allowances, and tell `usage` what is there afterwards, and which of them cannot be changed."""

        async def lower(each: TakeBack) -> None:
            place, found, why = each.place, each.found, "another webhook undoes the change"
            try:
                live = await self._lower(each)
            except ApiError as error:
                if not _is_refusal(error):
                    raise
                live, why = None, error.message
            if live:
                usage.settle(place, live)
            else:
                await self.settle(usage, [place])
            if (after := usage.record(place)) and (after.uid, after.allowance_text) == (
                found.uid,
                found.allowance_text,
            ):
                log.warning("cannot take back the allowance of ResourceQuota %s/%s: %s", *place, why)
                usage.pinned.add(place)
            elif live:
                WRITES.labels("take_back").inc()

        await each_of(due, lower)

    async def _lower(self, due: TakeBack) -> Generated | None:
        try:
            return await self.write(*due)
        except ApiError as error:
            if error.code != HTTPStatus.UNPROCESSABLE_ENTITY and not error.too_large:
                raise
        return await self.remove(due.place)

    async def make_up(self, usage: QuotaUsage, find: Callable[[], Shortage | None]) -> bool:
        """Take back allowances until there is no shortage, or that cannot help. Say whether it came to either."""
        for _ in range(_ROUNDS):
            if not (shortage := find()):
                return True
            # An allowance that is no higher than the usage does not show in a row, yet may have to go.
            if doubtful := list(filter(usage.is_unread if shortage.is_final else usage.is_doubtful, shortage.places)):
                await self.settle(usage, doubtful)
            elif due := plan_take_backs(usage, shortage):
                await self.take_back(usage, due)
            else:
                return True
        return False

    async def fit(self, usage: QuotaUsage, pending: Sequence[Tightening]) -> bool:
        """See that the allowances would still fit after these changes."""
        for limit in {repr(limit): limit for change in pending for limit in change.limits}.values():
            if not await self.make_up(usage, partial(shortage_after, usage, self._model, limit, pending)):
                return False
        return True

    async def prepare_for(self, change: Tightening) -> bool:
        """Call this before a change is stored. Raises Stale if the allowances keep changing.

        Gives False if a pinned allowance is left beyond a limit. To refuse the change would only leave it more.
        """
        change, pages = change._replace(at=clock.now()), dict[str, LedgerState]()

        async def note(top: str) -> None:
            if page := await self.ledgers.note_tightening(self._model, top, change):
                pages[top] = page

        await each_of(tops_concerned(self._model, change), note)
        # Any grant is either in these pages, or is checked against this note before it is written.
        rows: dict[Place, Row] = {}
        for page in pages.values():
            if not await self.is_current(page):
                raise Stale("the caches are behind the ledger")
            rows = merged_rows(rows, page.rows or {})
        others = (each for page in pages.values() for each in page.pending(self._model) if not each.is_like(change))
        usage, pending = QuotaUsage(self._model, rows, clock.now()), [change, *others]
        if not await self.fit(usage, pending):
            raise Stale("allowances are changing")
        if change.is_move and len(pages) > 1:
            await self._carry_over(usage, change, pages)
        left = (shortage_after(usage, self._model, limit, pending) for limit in change.limits if usage.pinned)
        return all(usage.pinned.isdisjoint(each.places) for each in left if each)

    async def _carry_over(self, usage: QuotaUsage, move: Tightening, pages: Mapping[str, LedgerState]) -> None:
        """A subtree leaves its rows behind, so the ledgers that it joins get a horizon that stands for them."""
        movers = set(self._model.members(move.namespace))
        places = {place for place in usage.rows if place[0] in movers}
        await self.settle(usage, list(filter(usage.is_unread, places)))
        places.update((name, each) for name in movers for each in self._model.generated.get(name, ()))
        if versions := [version_number(each.version) for each in map(usage.record, places) if each]:
            placed = furthest(showing_place(self._model.forest, name, clock.now()) for name in movers)
            horizon, left = placed._replace(generated=max(versions)), self._model.top(move.namespace)
            await each_of(pages.keys() - {left}, lambda top: self.ledgers.note_horizon(top, pages[top], horizon))

    async def settle(self, usage: QuotaUsage, places: Collection[Place]) -> None:
        """Read ResourceQuotas live, and tell `usage`."""
        names = {name for _, name in places}
        if self._are_few(places, lists=len(names)):
            items = await asyncio.gather(*(self._client.find(RESOURCE_QUOTAS, name, home) for home, name in places))
        else:
            queries = (GENERATED._replace(fields=named(name)) for name in names)
            items = [item for query in queries for item in await self._client.list(RESOURCE_QUOTAS, query)]
        live = {_place(item): item for item in items if item}
        for place in places:
            usage.settle(place, Generated.read(live[place]) if place in live else None)

    async def is_current(self, page: LedgerState, patience: float = _PATIENCE_SECONDS) -> bool:
        """Say whether the caches have all that a page leaves to them. Nothing may be decided by it otherwise."""
        return await self._feed.reaches(page.horizon, patience)

    async def has_stored_moves(self, page: LedgerState, patience: float) -> bool:
        """Say whether the caches show each of a page's moves that has been stored by now."""

        async def version_of(resource: Resource, name: str, namespace: str = "") -> int:
            item = await self._client.find(resource, name, namespace)
            return version_number(item["metadata"]["resourceVersion"]) if item else 0

        async def stored(name: str) -> Horizon:
            reads = version_of(NAMESPACES, name), version_of(HIERARCHIES, keys.HIERARCHY_NAME, name)
            return Horizon(0, *await asyncio.gather(*reads))

        moves = sorted((each for each in page.pending(self._model) if each.is_move), key=lambda each: each.at)
        moving = {each.namespace for each in moves[-_MOST_MOVES_READ:]}
        return not moving or await self._feed.reaches(furthest(await asyncio.gather(*map(stored, moving))), patience)

    async def thinned_out(self, page: LedgerState) -> LedgerState:
        """Give a page without some of the rows that it can do without, if it is long."""
        if not ((rows := page.rows) and page.is_long):
            return page
        usage = QuotaUsage(self._model, rows, clock.now())
        if page.is_crowded:
            await self._drop_old_and_stray(usage)
        if self._may_fold:
            await self.settle(usage, worth_folding(usage, self._model, clock.now())[:_FOLDED_AT_ONCE])
            page = self._folded(page, usage)
        # Settling can lengthen a row, and there may be no room for that.
        return page._replace(rows={place: rows[place] for place in usage.rows})

    def _folded(self, page: LedgerState, usage: QuotaUsage) -> LedgerState:
        """Drop the settled rows from `usage`, and give the page with a horizon that covers them."""
        return page._replace(horizon=furthest([page.horizon, fold(usage, self._model, clock.now())]))

    @property
    def _may_fold(self) -> bool:
        """A replica of an earlier release knows no horizon. Allowances exist only while there is none."""
        return any(each.allowance for own in self._model.generated.values() for each in own.values())

    async def _drop_old_and_stray(self, usage: QuotaUsage) -> None:
        """Drop the rows that every cache has by now, and those of deleted namespaces, which are in nobody's share."""
        usage.rows = {place: row for place, row in usage.rows.items() if clock.now() - row.at < NEEDED_SECONDS}
        strays = [place for place in usage.rows if place[0] not in self._model.forest.namespaces]
        strays = sorted(strays, key=lambda place: -len(usage.rows[place].ceiling))[:_STRAYS_AT_ONCE]
        await self.settle(live := QuotaUsage(self._model, {}, clock.now()), strays)
        for place in strays:
            if not live.record(place):
                del usage.rows[place]

    async def was_given_up(self, change: Tightening) -> bool:
        """Say whether a move has not been stored, and no longer can be."""
        if change.quota or not change.base or clock.now() - change.at < PENDING_SECONDS:
            return False
        items = await self._client.find_all(HIERARCHIES, Query(change.namespace))
        return not any(change.base.is_outdated_by(Hierarchy.read(item)) for item in items)

    async def seeded(self, top: str, page: LedgerState) -> LedgerState:
        """Give a new ledger its first rows."""
        members = self._model.covered_by(top) or self._model.members(top)
        places = members if self._are_few(members) else [""]
        lists = await asyncio.gather(
            *(self._client.list(RESOURCE_QUOTAS, GENERATED._replace(namespace=p)) for p in places)
        )
        covered, usage = set(members), QuotaUsage(self._model, {}, clock.now())
        for item in (item for items in lists for item in items):
            if item["metadata"]["namespace"] in covered and (live := Generated.read(item)):
                usage.seed(_place(item), live)
        if len(usage.rows) > _FOLDED_AT_ONCE and self._may_fold:
            page = self._folded(page, usage)
        room = Room(self._model, top, {}, 0)
        return page._replace(rows=room.updated(usage.rows), size=room.size)

    def _are_few(self, places: Sized, lists: int = 1) -> bool:
        """Say whether reading these one by one is cheaper than so many lists of the whole cluster's."""
        return len(places) <= lists * max(4, len(self._model.generated) // 8)


def _is_refusal(error: ApiError) -> bool:
    """Say whether the same write would fail again."""
    passing = error.code >= 500 or error.code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.TOO_MANY_REQUESTS)
    return error.too_large or not passing


def _place(item: Json) -> Place:
    return item["metadata"]["namespace"], item["metadata"]["name"]
