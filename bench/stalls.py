"""`python -m bench.stalls FLAGS`: `hedgerow run`, which prints each new record for holding up its event loop.

A step is what one task does between two waits, or work put off to the next turn, and a turn is all the steps that were
ready at once. Both are timed in the thread's CPU time, so that waiting for one of the shared cores does not count.
"""

import asyncio
import gc
import re
import sys
import time
from collections.abc import Callable, Coroutine
from types import FunctionType

import cli.serve
from cli.main import main

_longest = {"step": 0.0, "turn": 0.0, "collection": 0.0}
_ready = asyncio.Event()


def longest(what: str, log: str) -> tuple[float, str]:
    """Give the record in a log, and where it was set."""
    return max((float(seconds), place) for seconds, place in re.findall(rf"^longest {what}: (\S+) (.*)$", log, re.M))


def _note(what: str, since: float, task: object = None) -> None:
    # Until admission is served, nobody waits for the loop.
    if (seconds := time.thread_time() - since) > _longest[what] and _ready.is_set():
        _longest[what], names = seconds, []
        while code := getattr(task, "cr_code", None):
            names.append(code.co_qualname)
            task = task.cr_await
        place = task.__qualname__ if isinstance(task, FunctionType) else " > ".join(names[:4])
        print(f"longest {what}: {seconds} {place}", flush=True)


class _Timed(Coroutine):
    def __init__(self, work: Coroutine) -> None:
        self._work = work

    def __await__(self):
        return self._work.__await__()

    def send(self, value):
        return self._step(self._work.send, value)

    def throw(self, *error):
        return self._step(self._work.throw, *error)

    def _step(self, resume, *arguments):
        started = time.thread_time()
        try:
            return resume(*arguments)
        finally:
            _note("step", started, self._work)


def time_callbacks(loop: asyncio.AbstractEventLoop) -> None:
    """Work that is spread over turns belongs to no task."""
    call_soon = loop.call_soon

    def step(work: Callable[..., object], *arguments: object) -> None:
        started = time.thread_time()
        work(*arguments)
        _note("step", started, work)

    def schedule(work: Callable[..., object], *arguments: object, **options):
        timer = (step,) if isinstance(work, FunctionType) else ()
        return call_soon(*timer, work, *arguments, **options)

    loop.call_soon = schedule


def _watch_turns(since: float) -> None:
    _note("turn", since)
    asyncio.get_running_loop().call_later(0.001, _watch_turns, time.thread_time())


def _watch_collections() -> None:
    started = 0.0

    def watch(phase: str, _details: dict[str, int]) -> None:
        nonlocal started
        if phase == "start":
            started = time.thread_time()
        else:
            _note("collection", started)

    gc.callbacks.append(watch)


async def _serve(*arguments, serve=cli.serve.serve, **options) -> None:
    asyncio.get_running_loop().set_task_factory(
        lambda loop, work, **more: asyncio.Task(_Timed(work), loop=loop, **more)
    )
    time_callbacks(asyncio.get_running_loop())
    _watch_turns(time.thread_time())
    _watch_collections()
    await serve(*arguments, **options, ready=_ready)


if __name__ == "__main__":
    cli.serve.serve = _serve
    sys.argv.insert(1, "run")
    main()
