"""What the controller keeps: nothing of unshared objects, and no more of sources than the copies' cache holds."""

import asyncio
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from controller.features.shares.caches import KindCaches
from controller.features.shares.offers import Offers
from shared.api.resource import SECRETS
from shared.forest.copies.bodies import BodyCache
from shared.forest.features.shares.held import Held
from shared.kube.runtime.queue import Stale
from shared.kube.runtime.watches import Watches
from tests.support.forests import SCOPE
from tests.support.shares import mirror_of, reflection


def secret(name, annotations=None, text=""):
    metadata = {"name": name, "namespace": "certs", "uid": name, "resourceVersion": "1", "annotations": annotations}
    return {"metadata": metadata, "data": {"key": text}}


def test_the_watch_that_sees_every_secret_keeps_only_those_that_are_involved():
    items = [secret(f"unshared-{number}") for number in range(1000)]
    items += [secret("wanted"), secret("source", reflection()), secret("mirror", mirror_of("a/b"))]

    class Lister:
        async def pages(self, _resource, query):
            yield {"metadata": {"resourceVersion": "1"}, "items": items if query.metadata_only else []}

        def watch(self, *_):
            raise asyncio.CancelledError

    async def kept():
        watches = Watches(Lister())
        KindCaches(Lister(), watches, SECRETS, lambda *_: None, lambda: None).follow({"wanted"}, reflects=True)
        await asyncio.gather(*(each.run() for each in watches.informers), return_exceptions=True)
        return {name for each in watches.informers for name in each.within("certs")}

    assert asyncio.run(kept()) == {"wanted", "source", "mirror"}


def test_an_evicted_source_is_read_again_and_is_never_delivered_under_its_old_digest():
    stored = {name: secret(name, reflection(), name * 100_000) for name in "abcdefgh"}
    memory = SimpleNamespace(bodies=BodyCache(250_000), room_for=lambda _: nullcontext())

    class Caches:
        async def is_current(self, _):
            return True

        async def read(self, _namespace, name, **_):
            return stored[name]

    async def deliver():
        offers, all_offers = Offers(None, SCOPE, memory), [Held.read(SECRETS, item).offer for item in stored.values()]
        for offer in all_offers:
            offers.put(offer.ref, offer)
            await offers.fetch(offer, Caches())
        assert sum(offers.supply(offer).body.text is not None for offer in all_offers) == 2
        async with offers.holding(all_offers[0], Caches()) as supply:
            assert supply.body.decode() == {"data": stored["a"]["data"]}
        stored["b"]["data"]["key"] = "rotated"
        with pytest.raises(Stale):
            await offers.holding(all_offers[1], Caches()).__aenter__()
        for offer in all_offers:
            offers.put(offer.ref, None)
        assert (memory.bodies.size, offers.names["Secret"]) == (0, {})

    asyncio.run(deliver())
