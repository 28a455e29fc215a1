"""Reserves quota charges in a ledger, so that no two requests take the last unit, on any number of replicas."""

import logging
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

from shared.feed.features.quotas import QuotaFeed
from shared.forest.features.quotas.model import Quota
from shared.forest.features.quotas.room import Room
from shared.forest.features.quotas.take_backs import shortage_for
from shared.forest.features.quotas.tightenings import is_looser
from shared.forest.features.quotas.usage import Charge, Excess, Place, QuotaUsage
from shared.kube.client import Client
from shared.kube.clock import clock
from shared.live.features.quotas.allowances import Allowances
from shared.live.features.quotas.definitions import read_quotas
from shared.live.features.quotas.ledgers import LedgerState, ledger_name
from webhook.runtime.batcher import Batcher

log = logging.getLogger(__name__)

_SMALL_SUBTREE = 48
_ASK_PAUSE_SECONDS = 10
_PATIENCE_SECONDS = 0.2  # With a watch that lags.


class Claim(NamedTuple):
    charge: Charge
    dry_run: bool = False


class Undecided(NamedTuple):
    """The charge cannot be admitted now, and may be in a moment."""

    why: str


Verdict = Excess | Undecided | None

_NO_LEDGER = Undecided("the controller has not yet created its ledger")
_CONTENDED = Undecided(
    "other requests are taking what is left at this moment, or a namespace that is being deleted has yet to be counted"
)
_PINNED = Undecided("Hedgerow cannot take back another namespace's allowance, and its log says why")
_FULL = Undecided("this subtree has used up its share of the quota's ledger, which frees up within minutes")
_UNCONFIRMED = Undecided("this replica has not yet seen a limit that was just lowered")
_BEHIND = Undecided("this replica has not yet seen a move, or what other namespaces use")


class QuotaReservations:
    def __init__(self, client: Client, namespace: str, feed: QuotaFeed) -> None:
        self._client = client
        self._allowances = Allowances(client, namespace, feed)
        self._ledgers = self._allowances.ledgers
        self._quotas = feed.model
        self._batchers: dict[str, Batcher[Claim, Verdict]] = {}
        self._written: dict[str, LedgerState] = {}
        self._behind: set[str] = set()

    async def book(self, claim: Claim) -> Verdict:
        """Book a charge if it fits whether or not each pending one is stored, and say why not otherwise."""
        known = self._quotas.binding(claim.charge.namespace, claim.charge.name)
        for top in (tops := self._quotas.tops(claim.charge.namespace)):
            if top not in self._batchers:
                self._batchers = {name: each for name, each in self._batchers.items() if name in self._quotas.quotas}
                self._written = {name: page for name, page in self._written.items() if name in self._batchers}
                self._behind.intersection_update(self._batchers)
                self._batchers[top] = Batcher(partial(self._decide, top))
            if (verdict := await self._batchers[top].submit(claim)) is not _NO_LEDGER:
                if self._quotas.tops(claim.charge.namespace)[0] != tops[0]:  # It belongs in another ledger by now.
                    return _BEHIND
                return None if verdict is _UNCONFIRMED and await self._are_current(known, claim.charge) else verdict
        return _NO_LEDGER

    async def _are_current(self, known: list[Quota], charge: Charge) -> bool:
        live = await read_quotas(self._client, self._quotas.levels(charge.namespace))
        return not is_looser(known, (each for each in live if each.generated_name == charge.name), set(charge.increase))

    async def _decide(self, top: str, claims: list[Claim]) -> list[Verdict]:
        # Start from our last write, which saves a read. If another replica has written since, this write conflicts.
        if (page := self._written.pop(top, None)) and not (page.is_long or page.pending(self._quotas)):
            usage = QuotaUsage(self._quotas, page.rows or {}, clock.now())
            room = Room(self._quotas, top, usage.rows, page.size)
            if all(not claim.dry_run and not self._enter(usage, room, claim) for claim in claims):
                self._written[top] = await self._ledgers.write(top, page._replace(rows=usage.rows))
                return [_UNCONFIRMED if page.was_just_lowered else None] * len(claims)
        if not (stored := await self._ledgers.read(top)):
            return [_NO_LEDGER] * len(claims)
        if not await self._has_caught_up(top, stored):
            return [_BEHIND] * len(claims)

        page = stored
        if stored.rows is None:
            page = await self._allowances.seeded(top, stored)
        elif not all(claim.dry_run for claim in claims):
            page = await self._allowances.thinned_out(stored)
        usage = QuotaUsage(self._quotas, page.rows or {}, clock.now())
        room = Room(self._quotas, top, usage.rows, page.size)
        verdicts: list[Verdict] = []
        settled: set[Place] = set()
        for claim in claims:
            # Each round settles the subtree of one quota, after which a lower quota may be the one exceeded.
            while (excess := usage.excess(claim.charge)) and (
                places := self._worth_reading(usage, usage.rivals(excess.quota, claim.charge)) - settled
            ):
                await self._allowances.settle(usage, places)
                settled |= places
            if excess and not claim.dry_run and not usage.excess(claim.charge, stored_only=True):
                await self._allowances.make_up(usage, partial(shortage_for, usage, claim.charge))
            if isinstance(verdict := self._enter(usage, room, claim), Excess):
                undecided = _PINNED if usage.pinned else _CONTENDED
                verdicts.append(usage.excess(claim.charge, stored_only=True) or undecided)
            else:
                verdicts.append(verdict)
        # What was booked under the present limits may leave less for allowances under those that are being stored.
        if None in verdicts and not await self._allowances.fit(usage, page.pending(self._quotas)):
            return [_CONTENDED] * len(claims)
        real = [(claim.charge, verdict) for claim, verdict in zip(claims, verdicts, strict=True) if not claim.dry_run]
        is_tidier = stored.rows is None or len(page.rows or ()) < len(stored.rows)
        await self._close(top, page, usage, room, real, is_tidier=is_tidier)
        return [verdict or (_UNCONFIRMED if page.was_just_lowered else None) for verdict in verdicts]

    async def _has_caught_up(self, top: str, page: LedgerState) -> bool:
        """Only the first wait is long, since each holds one of the API server's five quota workers."""
        allowances, patience = self._allowances, 0 if top in self._behind else _PATIENCE_SECONDS
        if await allowances.is_current(page, patience) and await allowances.has_stored_moves(page, patience):
            self._behind.discard(top)
            return True
        if top not in self._behind:
            self._behind.add(top)
            log.warning("charges under %s get 409 until the watches catch up with ConfigMap %s", top, ledger_name(top))
        return False

    def _enter(self, usage: QuotaUsage, room: Room, claim: Claim) -> Verdict:
        if (excess := usage.excess(charge := claim.charge)) or claim.dry_run:
            return excess
        if not room.take((charge.namespace, charge.name), usage.row_for(charge)):
            return _FULL
        usage.book(charge)
        return None

    def _worth_reading(self, usage: QuotaUsage, places: Collection[Place]) -> set[Place]:
        """In a large subtree, read live only where the ledger and the cache disagree."""
        return set(places if len(places) <= _SMALL_SUBTREE else filter(usage.is_doubtful, places))

    async def _close(
        self,
        top: str,
        page: LedgerState,
        usage: QuotaUsage,
        room: Room,
        real: list[tuple[Charge, Verdict]],
        *,
        is_tidier: bool,
    ) -> None:
        refused = [charge for charge, verdict in real if verdict]
        # Kubernetes keeps the charge for an object that was never stored, so a full quota is worth counting again.
        now = clock.now()
        doubts = [usage.doubt_others(charge) for charge in refused]
        asks = any(doubts) or bool(refused and now - page.recount_asked > _ASK_PAUSE_SECONDS)
        if real and (asks or is_tidier or len(refused) < len(real)):
            asked = now if asks else page.recount_asked
            rows = room.updated(usage.rows)
            self._written[top] = await self._ledgers.write(top, page._replace(rows=rows, recount_asked=asked))
