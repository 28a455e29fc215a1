"""Reserves quota charges in a ledger, so that no two requests take the last unit, on any number of replicas."""

from collections.abc import Collection
from functools import partial
from typing import NamedTuple

from shared.feed.features.quotas import QuotaFeed
from shared.forest.features.quotas.take_backs import shortage_for
from shared.forest.features.quotas.usage import Charge, Excess, Place, QuotaUsage
from shared.kube.client import Client
from shared.kube.clock import clock
from shared.live.features.quotas.allowances import Allowances
from shared.live.features.quotas.ledgers import LedgerState
from webhook.runtime.batcher import Batcher

_SMALL_SUBTREE = 48
_ASK_PAUSE_SECONDS = 10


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


class QuotaReservations:
    def __init__(self, client: Client, namespace: str, feed: QuotaFeed) -> None:
        self._allowances = Allowances(client, namespace, feed)
        self._ledgers = self._allowances.ledgers
        self._quotas = feed.model
        self._batchers: dict[str, Batcher[Claim, Verdict]] = {}
        self._written: dict[str, LedgerState] = {}

    async def book(self, claim: Claim) -> Verdict:
        """Book a charge if it fits whether or not each pending one is stored, and say why not otherwise."""
        for top in self._quotas.tops(claim.charge.namespace):
            if top not in self._batchers:
                self._batchers = {name: each for name, each in self._batchers.items() if name in self._quotas.quotas}
                self._written = {name: page for name, page in self._written.items() if name in self._batchers}
                self._batchers[top] = Batcher(partial(self._decide, top))
            if (verdict := await self._batchers[top].submit(claim)) is not _NO_LEDGER:
                return verdict
        return _NO_LEDGER

    async def _decide(self, top: str, claims: list[Claim]) -> list[Verdict]:
        # Start from our last write, which saves a read. If another replica has written since, this write conflicts.
        if (page := self._written.pop(top, None)) and not page.pending(self._quotas):
            usage = QuotaUsage(self._quotas, page.rows or {}, clock.now())
            if all(not claim.dry_run and not self._enter(usage, claim) for claim in claims):
                self._written[top] = await self._ledgers.write(top, page._replace(rows=usage.rows))
                return [None] * len(claims)
        if not (page := await self._ledgers.read(top)):
            return [_NO_LEDGER] * len(claims)

        usage = QuotaUsage(self._quotas, page.rows or {}, clock.now())
        if page.rows is None:
            await self._allowances.seed(usage, top)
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
            if self._enter(usage, claim):
                undecided = _PINNED if usage.pinned else _CONTENDED
                verdicts.append(usage.excess(claim.charge, stored_only=True) or undecided)
            else:
                verdicts.append(None)
        # What was booked under the present limits may leave less for allowances under those that are being stored.
        if None in verdicts and not await self._allowances.fit(usage, page.pending(self._quotas)):
            return [_CONTENDED] * len(claims)
        await self._close(top, page, usage, claims, verdicts)
        return verdicts

    def _enter(self, usage: QuotaUsage, claim: Claim) -> Excess | None:
        if not (excess := usage.excess(claim.charge)) and not claim.dry_run:
            usage.book(claim.charge)
        return excess

    def _worth_reading(self, usage: QuotaUsage, places: Collection[Place]) -> set[Place]:
        """In a large subtree, read live only where the ledger and the cache disagree."""
        return set(places if len(places) <= _SMALL_SUBTREE else filter(usage.is_doubtful, places))

    async def _close(
        self, top: str, page: LedgerState, usage: QuotaUsage, claims: list[Claim], verdicts: list[Verdict]
    ) -> None:
        real = [(claim.charge, verdict) for claim, verdict in zip(claims, verdicts, strict=True) if not claim.dry_run]
        refused = [charge for charge, verdict in real if verdict]
        # Kubernetes keeps the charge for an object that was never stored, so a full quota is worth counting again.
        now = clock.now()
        doubts = [usage.doubt_others(charge) for charge in refused]
        asks = any(doubts) or bool(refused and now - page.recount_asked > _ASK_PAUSE_SECONDS)
        if real and (asks or len(refused) < len(real) or page.rows is None):
            asked = now if asks else page.recount_asked
            self._written[top] = await self._ledgers.write(top, page._replace(rows=usage.rows, recount_asked=asked))
