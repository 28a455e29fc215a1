"""Keeps racing moves from forming a cycle, across any number of replicas."""

import asyncio
import time
from collections.abc import Callable
from http import HTTPStatus

from shared.api import keys
from shared.api.names import quote
from shared.forest.moves import Intent, cycle, unsettled
from shared.ledger import MoveLedger, Page
from shared.survey import Survey
from webhook.clerk import Clerk
from webhook.review import Denial

_LEDGER_TRIES = 8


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


class Reservations:
    def __init__(self, ledger: MoveLedger, new_survey: Callable[[], Survey]) -> None:
        self._ledger = ledger
        self._new_survey = new_survey
        self._clerk = Clerk(self._decide)

    async def reserve(self, intent: Intent) -> None:
        """Record a move if it is safe whether or not each pending one is stored, and refuse it otherwise."""
        if denial := await self._clerk.submit(intent):
            raise denial

    async def _decide(self, wanted: list[Intent]) -> list[Denial | None]:
        # The ledger is read first: a move that is not in it is then either stored already, or has yet to reserve.
        page = await self._read_ledger()
        survey = self._new_survey()
        await survey.read(*(name for intent in (*page.intents, *wanted) for name in (intent.namespace, intent.parent)))
        intents = unsettled(survey.forest, page.intents)
        verdicts: list[Denial | None] = []
        for intent in wanted:
            chain = cycle(survey.forest, intent.namespace, intent.parent, intents)
            verdicts.append(cycle_denial(chain, racing=True) if chain else None)
            if not chain:
                # One write may be reviewed several times.
                intents = [other for other in intents if other._replace(at=0) != intent]
                intents.append(intent._replace(at=time.time()))
        if intents != page.intents:
            await self._ledger.write(Page(page.version, intents))
        return verdicts

    async def _read_ledger(self) -> Page:
        for _ in range(_LEDGER_TRIES):
            if page := await self._ledger.read():
                return page
            await asyncio.sleep(0.25)
        raise Denial(
            HTTPStatus.SERVICE_UNAVAILABLE,
            f"cannot change a parent until the controller has created ConfigMap {self._ledger.namespace}/"
            f"{keys.MOVES_LEDGER}; check that it is running, and try again",
        )
