"""Changes the allowances under one ledger, in an order that is safe wherever it stops.

1. Lower those that are to fall.
2. Note those that are to rise in the ledger, from where every replica counts them.
3. Check them against the ledger that came back, which has every charge and tightening that came first.
4. Write them.
"""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import NamedTuple

from controller.features.quotas.demand import Demand
from shared.api.quantity import Amounts
from shared.forest.features.quotas.model import Generated, Quotas
from shared.forest.features.quotas.room import Room
from shared.forest.features.quotas.take_backs import TakeBack, overdrawn
from shared.forest.features.quotas.usage import Place, QuotaUsage, Row, grant_row
from shared.kube.clock import clock
from shared.kube.errors import ApiError
from shared.kube.runtime.queue import Stale
from shared.kube.runtime.writes import pause_after
from shared.live.features.quotas.allowances import WRITES, Allowances, each_of
from shared.live.features.quotas.ledgers import LedgerState

_BATCH = 128
_BATCH_BYTES = 100_000  # A note repeats rows, so it must fit in what a ledger has to spare.
# With the API server's own 34 s, no grant is stored after its row has ceased to be pending.
_WRITE_SECONDS = 5
_MOST_NOTES = 8
_SOON, _WHEN_NOTED, _WHEN_FULL = 0.05, 2, 30  # Seconds until the next turn.


class Grant(NamedTuple):
    place: Place
    found: Generated
    allowance: Amounts

    @property
    def kept(self) -> Amounts:
        """What it has both before and after."""
        old = self.found.allowance
        return {resource: min(most, old[resource]) for resource, most in self.allowance.items() if resource in old}

    @property
    def raised(self) -> set[str]:
        return {resource for resource, most in self.allowance.items() if most > self.found.allowance.get(resource, 0)}


def _first_batch(due: Iterable[Grant]) -> Iterator[Grant]:
    size = 0
    for each in islice(due, _BATCH):
        if size >= _BATCH_BYTES:
            return
        yield each
        size += sum(len(resource) + 32 for resource in each.found.used.keys() | each.allowance.keys())


class Granter:
    def __init__(self, allowances: Allowances, model: Quotas, demand: Demand) -> None:
        self.lowering: set[Place] = set()
        self._allowances = allowances
        self._ledgers = allowances.ledgers
        self._model = model
        self._demand = demand
        self._refused: set[Place] = set()
        self._lowerings: Counter[str] = Counter()  # By tree: the turns in a row that got no further.

    async def apply(self, top: str, due: Sequence[Grant]) -> float:
        """Take the next step, and say after how many seconds another is due, if one is."""
        due = [each for each in due if not self._demand.is_pinned(each.place)]
        if lower := [TakeBack(each.place, each.found, each.kept) for each in due if each.kept != each.found.allowance]:
            await self._take_back(QuotaUsage(self._model, {}, clock.now()), lower)
            # The answers may show other usage, so the rest is planned again. Another webhook may alter each write.
            self._lowerings[top] += 1
            return pause_after(self._lowerings[top], briefly=False) or _SOON
        del self._lowerings[top]
        if not (page := await self._open(top, needs_rows=bool(due))):
            return _WHEN_NOTED if due else 0
        waiting = self._waiting(page)
        # Those that use something have the most to lose in an outage.
        free = sorted(
            (each for each in due if each.place[0] not in waiting), key=lambda e: not any(e.found.used.values())
        )
        first = list(_first_batch(self._with_room(top, page, free)))
        if free and not first:
            return _WHEN_FULL if len(free) == len(due) else _WHEN_NOTED
        if batch := [each for each in first if await self._would_be_stored(each)]:
            await self._grant(top, batch)
        return _SOON if free else _WHEN_NOTED if due else 0

    def _with_room(self, top: str, page: LedgerState, due: Iterable[Grant]) -> Iterator[Grant]:
        usage = QuotaUsage(self._model, page.rows or {}, now := clock.now())
        room = Room(self._model, top, usage.rows, page.size)
        for each in due:
            row = usage.row_with(each.place, grant_row(each.found, each.allowance, now))
            if room.take(each.place, row, is_grant=True):
                yield each

    async def _open(self, top: str, *, needs_rows: bool) -> LedgerState | None:
        """Read a ledger, and tidy it."""
        if not (page := await self._ledgers.read(top)):
            return None
        if not await self._allowances.is_current(page):
            raise Stale("the caches are behind the ledger")
        pending = [each for each in page.pending(self._model) if not await self._allowances.was_given_up(each)]
        if stored := [key for key, each in page.tightenings.items() if each not in pending]:
            page = await self._ledgers.drop_notes(self._model, top, page, stored) or page
        if page.rows is None:
            return await self._ledgers.write(top, await self._allowances.seeded(top, page)) if needs_rows else page
        thinned = await self._allowances.thinned_out(page)
        rows = QuotaUsage(self._model, thinned.rows or {}, clock.now()).rows
        would_shrink = page.is_long and (page.grant_notes or len(rows) < len(page.rows))
        if page.grant_notes > _MOST_NOTES or would_shrink:
            with suppress(ApiError):  # Whoever wrote first has done the same.
                return await self._ledgers.write(top, thinned._replace(rows=rows))
        return page

    def _waiting(self, page: LedgerState) -> set[str]:
        return {name for change in page.pending(self._model) for name in change.concerns(self._model)}

    async def _would_be_stored(self, grant: Grant) -> bool:
        """A grant that is refused holds its room for a while, so after one refusal the next is tried as a dry run."""
        if grant.place in self._refused:
            with suppress(ApiError):
                if (
                    result := await self._allowances.write(*grant, dry_run=True)
                ) and result.allowance == grant.allowance:
                    self._refused.discard(grant.place)
                    return True
            self._demand.pause(grant.place)
            return False
        return True

    async def _grant(self, top: str, batch: Sequence[Grant]) -> None:
        now, deadline = clock.now(), asyncio.get_running_loop().time() + _WRITE_SECONDS
        rows = {each.place: grant_row(each.found, each.allowance, now) for each in batch}
        if not (page := await self._ledgers.note_grants(top, rows)) or page.rows is None:
            return
        if not await self._allowances.is_current(page):
            return
        usage = QuotaUsage(self._model, page.rows, now)
        unfit = await self._unfit(top, usage, rows, page, batch)
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                await each_of((each for each in batch if each.place not in unfit), partial(self._write, deadline))
        # Writing the same allowance again frees the room that its grant was holding.
        await self._take_back(
            usage, [TakeBack(*each[:2], each.found.allowance) for each in batch if each.place in unfit]
        )
        for place in unfit:
            self._demand.pause(place)

    async def _unfit(
        self, top: str, before: QuotaUsage, rows: Mapping[Place, Row], page: LedgerState, batch: Sequence[Grant]
    ) -> set[Place]:
        model, read = self._model, False
        while True:
            # Nothing is awaited in the last round, so it judges by one state of the cache.
            usage, waiting = before.with_rows(rows), self._waiting(page)
            unfit = {each.place for each in batch if each.place[0] in waiting or model.top(each.place[0]) != top}
            quotas = {each.place: model.binding(*each.place) for each in batch}
            distinct = {id(quota): quota for binding in quotas.values() for quota in binding}
            short = {key: found for key, quota in distinct.items() if (found := overdrawn(usage, model, quota))}
            doubtful = {place for each in short.values() for place in each.places if usage.is_doubtful(place)}
            if read or not doubtful:
                break
            await self._allowances.settle(before, doubtful)
            read = True
        for each in batch:
            over = (short[id(quota)].amounts for quota in quotas[each.place] if id(quota) in short)
            if any(each.raised & amounts.keys() for amounts in over):
                unfit.add(each.place)
        return unfit

    async def _write(self, deadline: float, grant: Grant) -> None:
        if asyncio.get_running_loop().time() > deadline:  # The process was paused, and the timeout has yet to strike.
            return
        try:
            result = await self._allowances.write(*grant)
        except ApiError:
            self._refused.add(grant.place)
            self._demand.pause(grant.place)
            raise
        if result and result.allowance == grant.allowance:
            WRITES.labels("grant").inc()
            return
        if result:  # Another webhook has changed it.
            self._refused.add(grant.place)
        self._demand.pause(grant.place)

    async def _take_back(self, usage: QuotaUsage, due: Sequence[TakeBack]) -> None:
        places = {each.place for each in due}
        self.lowering |= places
        try:
            await self._allowances.take_back(usage, due)
        finally:
            self.lowering -= places
            for place in usage.pinned:
                self._demand.pin(place)
