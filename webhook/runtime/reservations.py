"""Keeps racing writes from forming a cycle or passing a tree's limits, across any number of replicas."""

import asyncio
import time
from collections.abc import Callable
from functools import cache, partial
from http import HTTPStatus
from typing import NamedTuple

from shared.api import keys
from shared.api.names import is_dns_label, quote
from shared.api.resource import ANCHORS, HIERARCHIES
from shared.forest.hierarchy.moves import Intent, base_of, contradicts, crowding, cycle, touching, unsettled
from shared.forest.policy.limits import excess
from shared.forest.tree import Forest
from shared.kube.clock import clock
from shared.kube.runtime.pacing import paced
from shared.live.forest import LiveForest
from shared.live.ledger import LedgerState, MoveLedger
from webhook.runtime.batcher import Batcher
from webhook.runtime.review import Denial
from webhook.runtime.shared_reads import arrived_at

_LEDGER_TRIES = 8
_ADOPTION_SECONDS = 5
_OLDEST_PROOF_SECONDS = 1  # An entry expires a few seconds after its write must have been stored.


class _Claim(NamedTuple):
    intent: Intent
    arrived: float


class _OwnPage(NamedTuple):
    """The ledger as this replica last wrote it, having dropped only entries that its cache showed to be stored."""

    version: str = ""
    since: float = 0  # Whatever others have dropped was stored before this.


def cycle_denial(chain: list[str], *, racing: bool = False) -> Denial:
    shown = chain if len(chain) <= 20 else [*chain[:10], "...", *chain[-10:]]
    refused = f"cannot make {quote(chain[-1])} the parent of {quote(chain[0])}"
    if racing:
        why = f"together with another move under way, it would form a cycle ({' > '.join(shown)}); try again shortly"
    elif len(chain) == 1:
        why = "a namespace as its own parent would form a cycle; choose another namespace"
    else:
        why = f"it is in that subtree ({' > '.join(shown)}), so they would form a cycle; choose a parent outside it"
    return Denial(HTTPStatus.CONFLICT, f"{refused}: {why}")


def no_ledger_denial(ledger: MoveLedger, action: str) -> Denial:
    return Denial(
        HTTPStatus.SERVICE_UNAVAILABLE,
        f"cannot {action} until the controller has created ConfigMap {ledger.namespace}/{keys.MOVES_LEDGER}; "
        "check that it is running, and try again",
    )


def _judge(forest: Forest, intent: Intent, pending: list[Intent]) -> Denial | None:
    if intent.through != ANCHORS.plural and (chain := cycle(forest, intent.namespace, intent.parent, pending)):
        return cycle_denial(chain, racing=True)
    if forest.tree_rules and (why := excess(forest, intent, pending)):
        return Denial.forbidden(f"cannot put {quote(intent.namespace)} below {quote(intent.parent)}: {why}")
    return None


def _clash_with_adoption(forest: Forest, intent: Intent, pending: list[Intent]) -> Denial | None:
    """The review may have read the namespace just before it became a subnamespace, which would undo this move."""
    if intent.through != HIERARCHIES.plural:
        return None
    # An abandoned adoption stays in the ledger, so only a recent one counts.
    young = (each for each in pending if clock.now() - each.at < _ADOPTION_SECONDS)
    if forest.owner(intent.namespace) in ("", intent.parent) and not any(contradicts(intent, each) for each in young):
        return None
    return Denial.overloaded(f"cannot move {quote(intent.namespace)} now, as it is becoming a subnamespace")


def tree_in(forests: tuple[Forest, ...], name: str) -> str:
    """All missing namespaces count as one tree, or made-up names would each get a share of the ledger."""
    return next((forest.root(name) for forest in forests if forest.exists(name)), "")


def _lack_of_room(intent: Intent, others: list[Intent], tree_of: Callable[[str], str]) -> Denial | None:
    why = crowding(intent, others, tree_of)
    return Denial.overloaded(f"cannot give {quote(intent.namespace)} a parent now, as {why}") if why else None


class Reservations:
    def __init__(self, ledger: MoveLedger, cached: Forest, new_live_forest: Callable[[float], LiveForest]) -> None:
        self._ledger = ledger
        self._cached = cached
        self._new_live_forest = new_live_forest
        self._own = _OwnPage()
        self._batcher = Batcher(self._decide, lambda claim: tree_in((cached,), claim.intent.parent))

    async def reserve(self, intent: Intent, *, dry_run: bool = False) -> None:
        """Record a move if it is safe whether or not each pending one is stored, and refuse it otherwise."""
        if not is_dns_label(intent.namespace):
            raise Denial(HTTPStatus.BAD_REQUEST, f"{quote(intent.namespace, 80)} cannot be the name of a namespace")
        arrived = arrived_at.get(time.monotonic())
        if dry_run:
            forest, pending = await self._live(await self._ledger.read() or LedgerState("", []), arrived, [intent])
            denial = _judge(forest, intent, pending)
        else:
            denial = await self._batcher.submit(_Claim(intent, arrived))
        if denial:
            raise denial

    async def settle(self, name: str) -> None:
        """Drop the entries whose writes have been stored, in the tree of this namespace at least."""
        if (page := await self._ledger.read()) and page.intents:
            _, intents = await self._live(page, time.monotonic(), [], name)
            if intents != page.intents:
                await self._ledger.write(LedgerState(page.version, intents))

    async def _live(
        self, page: LedgerState, since: float, wanted: list[Intent], *places: str
    ) -> tuple[Forest, list[Intent]]:
        """Read the namespaces that the wanted writes depend on. Pending moves in unrelated trees are not read."""
        live, cached = self._new_live_forest(since), self._cached
        has_anchors = any(each.through == ANCHORS.plural for each in (*page.intents, *wanted))
        if await live.borrow_cache(with_anchors=has_anchors):
            return cached, unsettled(cached, page.intents)
        tree_of = cache(partial(tree_in, (cached,)))
        trees = set(map(tree_of, (*places, *(intent.parent for intent in wanted))))
        undecided = {each for each in unsettled(cached, page.intents) if tree_of(each.parent) not in trees}
        aside = undecided.intersection(page.intents)
        while True:
            near = [each for each in page.intents if each not in aside]
            names = (name for intent in (*near, *wanted) for name in (intent.namespace, intent.parent))
            await asyncio.gather(live.read(*names), live.read_rules())
            await live.read_occupants(near, wanted)
            if not (more := touching(live.forest, (*near, *wanted), aside)):
                break
            aside -= more
        kept = ([each] if each in aside else unsettled(live.forest, [each]) for each in page.intents)
        return live.forest, [each for found in kept for each in found]

    async def _decide(self, claims: list[_Claim]) -> list[Denial | None]:
        # The ledger is read first: a move that is not in it is then either stored already, or has yet to reserve.
        page, wanted = await self._read_ledger(), [each.intent for each in claims]
        now = time.monotonic()
        dropped_by = self._own.since if page.version == self._own.version else now
        # So if nobody else has written it, the proofs and reads that the reviews have made will do.
        arrived_at.set(since := max(dropped_by, now - _OLDEST_PROOF_SECONDS, *(each.arrived for each in claims)))
        forest, intents = await self._live(page, since, wanted)
        tree_of = cache(partial(tree_in, (forest, self._cached)))
        verdicts: list[Denial | None] = []
        async for intent in paced(wanted):
            # One write may be reviewed several times.
            others = [
                other for other in intents if other.namespace != intent.namespace or other._replace(at=0) != intent
            ]
            denial = _judge(forest, intent, intents) or _clash_with_adoption(forest, intent, others)
            verdicts.append(denial or _lack_of_room(intent, others, tree_of))
            if not verdicts[-1]:
                intents = [*others, intent._replace(at=clock.now())]
        if intents != page.intents:
            # A cache that is older than a write's base would take the write to be over.
            moves = (each for each in wanted if each.through != ANCHORS.plural)
            is_cached = forest is self._cached and all(base_of(forest, m.namespace, m.through) == m.base for m in moves)
            version = await self._ledger.write(LedgerState(page.version, intents))
            self._own = _OwnPage(version, dropped_by) if is_cached else _OwnPage()
        return verdicts

    async def _read_ledger(self) -> LedgerState:
        for _ in range(_LEDGER_TRIES):
            if page := await self._ledger.read():
                return page
            await asyncio.sleep(0.25)
        raise no_ledger_denial(self._ledger, "change a parent")
