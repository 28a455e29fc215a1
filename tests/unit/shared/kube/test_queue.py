import asyncio
from contextlib import asynccontextmanager

import pytest

from shared.kube.errors import Unreachable
from shared.kube.runtime.queue import Stale, WorkQueue, backoff


def queue_of(work):
    """A key's group is its first letter."""
    return WorkQueue("test", work, lambda key: key[0])


@asynccontextmanager
async def running(queue, workers=1, urgent_workers=0):
    task = asyncio.create_task(queue.run(workers, urgent_workers))
    async with asyncio.timeout(30):
        yield
    task.cancel()


async def until(check):
    while not check():  # noqa: ASYNC110
        await asyncio.sleep(0.001)


def order_of(*keys):
    done = []

    async def work(key):
        done.append(key)

    async def scenario():
        queue = queue_of(work)
        for key in keys:
            queue.add(key)
        async with running(queue):
            await until(lambda: not len(queue))

    asyncio.run(scenario())
    return done


def test_groups_take_turns():
    assert order_of("a1", "a2", "a3", "b1", "c1", "b2") == ["a1", "b1", "c1", "a2", "b2", "a3"]


def test_a_key_waits_only_once():
    assert order_of("a1", "a2", "a1") == ["a1", "a2"]


def test_a_key_added_while_it_runs_runs_again_afterwards():
    steps = []

    async def scenario():
        async def work(key):
            steps.append("start")
            if len(steps) == 1:
                queue.add(key)
                queue.add(key, urgent=True)
            await asyncio.sleep(0.01)
            steps.append("end")

        queue = queue_of(work)
        queue.add("a")
        async with running(queue, workers=4, urgent_workers=4):
            await until(lambda: "a" not in queue)

    asyncio.run(scenario())
    assert steps == ["start", "end", "start", "end"]


def test_urgent_work_passes_a_blocked_backlog_and_runs_once():
    done = []

    async def scenario():
        release = asyncio.Event()

        async def work(key):
            if key == "a1":
                await release.wait()
            done.append(key)

        queue = queue_of(work)
        for key in ("a1", "a2", "a3"):
            queue.add(key)
        queue.add("a3", urgent=True)
        async with running(queue, urgent_workers=1):
            await until(lambda: done)
            release.set()
            await until(lambda: not len(queue))

    asyncio.run(scenario())
    assert done == ["a3", "a1", "a2"]


@pytest.mark.parametrize("error", [Stale("behind"), Unreachable("down"), RuntimeError("a bug")], ids=repr)
def test_a_failure_is_retried_and_holds_up_nothing_else(error):
    attempts = []

    async def scenario():
        async def work(key):
            attempts.append(key)
            if attempts == ["a1"]:
                raise error

        queue = queue_of(work)
        queue.add("a1")
        queue.add("a2")
        async with running(queue):
            await until(lambda: "a1" not in queue and "a2" not in queue)

    asyncio.run(scenario())
    assert attempts == ["a1", "a2", "a1"]


def test_backoff_doubles_from_a_quarter_second_to_ten():
    assert [backoff(failures) for failures in (1, 2, 3, 6, 7, 100_000)] == [0.25, 0.5, 1, 8, 10, 10]


def test_a_backlog_that_needs_no_io_takes_little_of_each_turn_from_an_urgent_key():
    done, meanwhile = [], []

    async def work(key):
        if key == "urgent":
            before = len(done)
            for _ in range(20):
                await asyncio.sleep(0)
            meanwhile.append(len(done) - before)
        done.append(key)

    async def scenario():
        queue = queue_of(work)
        for number in range(1000):
            queue.add(f"a{number}")
        async with running(queue, workers=32, urgent_workers=1):
            queue.add("urgent", urgent=True)
            await until(lambda: not len(queue))

    asyncio.run(scenario())
    assert len(done) == 1001
    assert 0 < meanwhile[0] <= 60
