"""The reconcilers' timers, on an event loop that skips ahead."""

import asyncio
import time
from types import SimpleNamespace
from unittest.mock import AsyncMock

from controller.features.lifecycle import deadlines
from controller.features.lifecycle.expiry import ExpiryReconciler
from controller.features.lifecycle.undo import UndoReconciler
from controller.runtime.reconciler import Context
from shared.api import keys
from shared.api.lifetimes import Lifetime, SetAside
from shared.feed import Feed
from shared.forest.records import Anchor, Namespace
from shared.forest.scope import Scope
from shared.kube.clock import clock
from tests.support.forests import edit, edit_anchor, grow
from tests.support.imitation.clock import skipping_runner

DAY = 86400


class NoRequests:
    def __getattr__(self, name):
        raise AssertionError(f"the API server was asked: {name}")


def test_ten_thousand_lifetimes_take_no_turn_and_no_request_while_they_wait(monkeypatch):
    turns = []

    def counting(kind):
        class Counting(kind):
            async def take_turn(self, name):
                turns.append(name)
                await self.reconcile(name)

        return Counting

    async def wait_a_week():
        monkeypatch.setattr(clock, "_origin", time.time() - time.monotonic())
        feed, now = Feed(NoRequests(), Scope(), with_copies=False), int(time.time())
        monkeypatch.setattr(feed.structure, "defines", lambda _: True)
        feed.forest.put_namespace("p", Namespace("p", {}, {}))
        for number in range(11_000):
            name, labels, notes = f"c{number}", {}, {keys.SUBNAMESPACE_OF: "p"}
            if number < 10_000:
                notes[keys.LIFETIME] = str(Lifetime(9 * DAY, 9 * DAY + number, now))
                feed.forest.put_anchor("p", name, Anchor("p", name, ttl="9d"))
            else:
                labels[keys.SET_ASIDE], notes[keys.SET_ASIDE] = name, str(SetAside(name, "p", now, now + 9 * DAY, "a"))
            feed.forest.put_namespace(name, Namespace(name, labels, notes, name))
        context = Context(feed, NoRequests(), SimpleNamespace(namespace="hnc-system"))
        reconcilers = [counting(kind)(context) for kind in (ExpiryReconciler, UndoReconciler)]
        running = [asyncio.create_task(each.queue.run(1)) for each in reconcilers]
        for each in reconcilers:
            await each.start()
        await asyncio.sleep(7 * DAY)
        assert len(turns) == len(set(turns)) == 11_000
        assert [each.queue.state().retrying for each in reconcilers] == [0, 0]
        await asyncio.sleep(DAY)  # The first warning is due a day ahead, and only that one wakes.
        assert set(turns[11_000:]) == {"c0"}
        for task in running:
            task.cancel()

    with skipping_runner() as runner:
        runner.run(wait_a_week())


def test_when_the_clocks_jump_both_reconcilers_delete_on_time_and_no_sooner(monkeypatch):
    async def jump_and_wait():
        loop, now = asyncio.get_running_loop(), int(time.time())
        start = {"wall": now - loop.time()}
        monkeypatch.setattr(clock, "now", lambda: start["wall"] + loop.time())
        monkeypatch.setattr(deadlines, "time", SimpleNamespace(time=clock.now, monotonic=loop.time))
        feed, grown = Feed(NoRequests(), Scope(), with_copies=False), grow("p => timed; p => aside")
        monkeypatch.setattr(feed.structure, "defines", lambda _: True)
        forest, owned = feed.forest, {keys.SUBNAMESPACE_OF: "p"}
        for name, namespace in grown.namespaces.items():
            forest.put_namespace(name, namespace)
        edit_anchor(forest, "p", "timed", ttl="1d")
        edit(forest, "timed", annotations=owned | {keys.LIFETIME: str(Lifetime(DAY, DAY, now))})
        record = {keys.SET_ASIDE: str(SetAside("uid-aside", "p", now, now + DAY, "a"))}
        edit(forest, "aside", labels={keys.SET_ASIDE: "aside"}, annotations=owned | record)
        context = Context(feed, NoRequests(), SimpleNamespace(namespace="hnc-system"))
        expiry, undo = ExpiryReconciler(context), UndoReconciler(context)
        expiry._say, expiry._expire, undo._delete = AsyncMock(), AsyncMock(), AsyncMock()
        running = []
        for each in (expiry, undo):
            each._needs = []
            running.append(asyncio.create_task(each.queue.run(1)))
            await each.start()
        await asyncio.sleep(60)
        start["wall"] += 30 * DAY
        expiry.check_all()
        undo.check_all()
        await asyncio.sleep(DAY - 120)
        assert (expiry._expire.await_count, undo._delete.await_count) == (0, 0)
        await asyncio.sleep(120)
        assert (expiry._expire.await_count, undo._delete.await_count) == (1, 1)
        for task in running:
            task.cancel()

    with skipping_runner() as runner:
        runner.run(jump_and_wait())
