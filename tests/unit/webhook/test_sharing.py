"""Concurrent reviews share proofs and reads, but none that began before they arrived."""

import asyncio
import time

from shared.api.markers import MARKS, marks_on
from shared.api.resource import CLUSTER_POLICIES, NAMESPACES, ROLES
from shared.kube.client import EVERYTHING, Client, Reply, pool_share
from shared.kube.errors import ApiError
from shared.kube.runtime.informer import Informer, Stamp, ignore
from tests.support.caches import let_tasks_run
from webhook.runtime import proofs
from webhook.runtime.patience import Patience, patience
from webhook.runtime.proofs import Proofs, is_dry_run
from webhook.runtime.shared_reads import SharedReads, SharingClient, arrived_at


class Requests:
    def __init__(self, error=None):
        self.marks = asyncio.Queue()
        self._error = error

    async def request(self, *_, body, **__):
        self.marks.put_nowait(marks_on(body))
        if self._error:
            raise self._error


def following(kind):
    cache = Informer(None, kind, EVERYTHING, Stamp.read, ignore)
    cache.current = True
    return cache


def item(name, version, marks=""):
    return {"metadata": {"name": name, "resourceVersion": str(version), "annotations": {MARKS: marks}}}


def test_a_proof_serves_all_that_came_before_it_began_and_none_that_came_after():
    async def main():
        client, cache = Requests(), following(NAMESPACES)
        prover, early = Proofs(client, "home"), time.monotonic()
        first = asyncio.gather(*(prover.obtain([cache], early) for _ in range(5)))
        mark = await client.marks.get()
        late = time.monotonic()
        second = asyncio.create_task(prover.obtain([cache], late))
        cache._apply("MODIFIED", item("home", 1, "another"))
        await let_tasks_run()
        assert not prover.covers(cache, early)

        cache._apply("MODIFIED", item("home", 2, f"another,{mark}"))
        await first
        assert (prover.covers(cache, early), prover.covers(cache, late)) == (True, False)
        cache._apply("MODIFIED", item("home", 3, await client.marks.get()))
        await second
        assert prover.covers(cache, late)
        assert client.marks.empty()

    asyncio.run(main())


def test_a_kind_whose_marker_does_not_come_is_given_a_rest_and_the_others_are_not(monkeypatch):
    async def main():
        client, prompt, silent = Requests(), following(NAMESPACES), following(ROLES)
        prover = Proofs(client, "home")
        for seconds in (0.05, 3600):
            monkeypatch.setattr(proofs, "_PATIENCE_SECONDS", seconds)
            since = time.monotonic()
            obtaining = asyncio.create_task(prover.obtain([prompt, silent], since))
            prompt._apply("MODIFIED", item("home", 1, await client.marks.get()))
            await asyncio.wait_for(obtaining, 30)
            assert (prover.covers(prompt, since), prover.covers(silent, since)) == (True, False)

    asyncio.run(main())


def test_dry_runs_share_a_few_turns_a_second_however_many_they_are():
    prover, arrivals = Proofs(Requests(), "home"), [number / 100 for number in range(1000)]
    waits = [prover._until_dry_runs_turn(now) for now in arrivals]
    turns = {round(now + wait, 6) for now, wait in zip(arrivals, waits, strict=True)}
    assert 50 <= len(turns) <= 56
    assert waits[:5] == [0] * 5
    assert max(waits) < 0.201


def test_a_dry_run_that_waits_for_its_turn_holds_up_no_other_request(monkeypatch):
    monkeypatch.setattr(proofs, "_DRY_RUN_PAUSE_SECONDS", 3600)
    monkeypatch.setattr(proofs, "_DRY_RUN_BURST", 0)

    async def main():
        client, cache = Requests(), following(NAMESPACES)
        prover, since = Proofs(client, "home"), time.monotonic()
        is_dry_run.set(True)
        dry = asyncio.create_task(prover.obtain([cache], since))
        await let_tasks_run()
        assert client.marks.empty()

        is_dry_run.set(False)
        real = asyncio.create_task(prover.obtain([cache], time.monotonic()))
        cache._apply("MODIFIED", item("home", 1, await asyncio.wait_for(client.marks.get(), 30)))
        await real
        assert prover.covers(cache, since)
        dry.cancel()

    asyncio.run(main())


def test_a_refused_request_for_markers_fails_no_review_and_is_not_repeated_at_once():
    async def main():
        client, cache = Requests(ApiError({"code": 403})), following(NAMESPACES)
        prover = Proofs(client, "home")
        for _ in range(3):
            await prover.obtain([cache], since := time.monotonic())
            assert not prover.covers(cache, since)
        assert client.marks.qsize() == 1

    asyncio.run(main())


def test_a_mark_proves_nothing_while_an_older_write_of_ours_hides_events():
    async def main():
        cache = following(NAMESPACES)
        await cache.write("", "ours", asyncio.sleep(0, item("ours", 5)))
        with cache.expecting("mark") as seen:
            cache._apply("MODIFIED", item("ours", 6))
            cache._apply("MODIFIED", item("home", 7, "mark"))
            assert not seen.is_set()

    asyncio.run(main())


def test_a_read_of_the_settings_serves_only_the_reviews_that_came_before_it_was_sent(monkeypatch):
    async def main():
        sent = asyncio.Queue()

        async def send(*_, **__):
            sent.put_nowait(answer := asyncio.Future())
            return Reply(200, {}, await answer)

        async def review():
            arrived_at.set(time.monotonic())
            return [(await client.get(CLUSTER_POLICIES, "cluster"))["read"] for _ in range(2)]

        monkeypatch.setattr(Client, "send", send)
        client = SharingClient.__new__(SharingClient)
        early = asyncio.gather(review(), review())
        first = await sent.get()
        late = asyncio.create_task(review())
        await let_tasks_run()
        first.set_result(b'{"read": 1}')
        (await asyncio.wait_for(sent.get(), 30)).set_result(b'{"read": 2}')
        assert ([reads[0] for reads in await early], await late) == ([1, 1], [2, 2])
        assert sent.empty()

    asyncio.run(main())


def test_a_read_in_a_namespace_is_shared_only_within_one_share_of_the_connections():
    async def main():
        reads, fetched = SharedReads(), []

        async def fetch():
            fetched.append(pool_share.get())
            return pool_share.get()

        async def review(share):
            pool_share.set(share)
            return await reads.read("parent", fetch)

        for _ in range(2):
            assert await asyncio.gather(*map(review, "aaba")) == list("aaba")
        assert fetched == list("abab")
        assert not reads._reads

    asyncio.run(main())


def test_a_review_reads_for_itself_when_the_shared_read_hangs():
    async def main():
        reads, answers = SharedReads(), [asyncio.Event().wait(), asyncio.sleep(0, "own")]
        stuck = asyncio.create_task(reads.read("parent", lambda: answers.pop(0)))
        await let_tasks_run()
        patience.set(Patience(0.01))
        assert await asyncio.wait_for(reads.read("parent", None), 2) == "own"
        stuck.cancel()

    asyncio.run(main())


def test_a_review_that_has_waited_in_vain_once_waits_for_no_other_proof():
    async def main():
        prover = Proofs(Requests(), "home")
        patience.set(left := Patience(0.01))
        await prover.obtain([following(NAMESPACES)], time.monotonic())
        assert left.seconds == 0

    asyncio.run(main())
