"""A reservation relies on its review's proof, unless another replica has written the ledger since."""

import asyncio
import time

import pytest

from shared.api.resource import HIERARCHIES
from shared.forest.hierarchy.moves import Intent, base_of
from shared.live.ledger import LedgerState
from tests.support.forests import edit_hierarchy, grow
from webhook.runtime import reservations
from webhook.runtime.reservations import Reservations
from webhook.runtime.review import Denial
from webhook.runtime.shared_reads import arrived_at


class Replica:
    """Its cache learns of a stored move only by a proof that begins afterwards."""

    def __init__(self):
        self.cached, self.page, self.unseen = grow("a; b; c; d"), LedgerState("0", []), {}
        self.proofs, self._proven_at, self._since = 0, 0, 0
        self._reservations = Reservations(self, self.cached, self._live_forest)

    async def read(self):
        return self.page

    async def write(self, page):
        self.page = page._replace(version=str(int(page.version) + 1))
        return self.page.version

    def _live_forest(self, since):
        self._since = since
        return self

    async def borrow_cache(self, **_):
        if self._proven_at < self._since:
            self._prove()
        return self.cached

    def _prove(self):
        self.proofs, self._proven_at = self.proofs + 1, time.monotonic()
        for name, fields in self.unseen.items():
            edit_hierarchy(self.cached, name, **fields)

    def review(self):
        arrived_at.set(time.monotonic())
        self._prove()

    async def reserve(self, name, parent, base=""):
        base = base or base_of(self.cached, name, HIERARCHIES.plural)
        await self._reservations.reserve(Intent(name, parent, HIERARCHIES.plural, base))


@pytest.fixture(autouse=True)
def lasting_proofs(monkeypatch):
    monkeypatch.setattr(reservations, "_OLDEST_PROOF_SECONDS", 3600)


def test_the_only_writer_of_the_ledger_needs_one_proof_for_a_move():
    async def main():
        replica, counts = Replica(), []
        for name in "bcd":
            replica.review()
            await replica.reserve(name, "a")
            counts.append(replica.proofs)
        assert counts == [2, 3, 4]

    asyncio.run(main())


@pytest.mark.parametrize("has_expired", [False, True])
def test_a_move_that_came_and_went_in_the_ledger_during_the_review_is_seen(has_expired, monkeypatch):
    async def main():
        replica = Replica()
        replica.review()
        await replica.reserve("b", "a")
        replica.review()
        replica.unseen["c"] = {"parent": "d"}
        if has_expired:
            monkeypatch.setattr(reservations, "_OLDEST_PROOF_SECONDS", 0)
        else:
            await replica.write(replica.page)
        with pytest.raises(Denial, match="cycle"):
            await replica.reserve("d", "c")

    asyncio.run(main())


def test_a_move_whose_base_is_newer_than_the_cache_stays_pending():
    async def main():
        replica = Replica()
        await replica.reserve("b", "a")
        replica.review()
        replica.unseen["c"] = {"uid": "u", "version": "2"}
        await replica.reserve("c", "d", "u/2")
        with pytest.raises(Denial, match="cycle"):
            await replica.reserve("d", "c")

    asyncio.run(main())
