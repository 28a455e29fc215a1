"""`python -m bench.stalls FLAGS`: `hedgerow run`, which prints each new record for a turn of its event loop.

A turn is timed in the thread's CPU time, so that waiting for one of the shared cores does not count. It may hold many
steps, so it is an upper bound for each.
"""

import asyncio
import re
import sys
import time

import cli.serve
from cli.main import main

_RECORD = re.compile(r"^longest turn: (\S+)$", re.M)


def longest_turn(log: str) -> float:
    return max(map(float, _RECORD.findall(log)))


def _watch(longest: float, last: float) -> None:
    now = time.thread_time()
    if now - last > longest:
        longest = now - last
        print(f"longest turn: {longest}", flush=True)
    asyncio.get_running_loop().call_later(0.001, _watch, longest, now)


async def _serve(*arguments, serve=cli.serve.serve, **options) -> None:
    """Watch from the moment that admission is served. Until then nobody waits for the loop."""
    ready = asyncio.Event()
    waiting = asyncio.create_task(ready.wait())
    waiting.add_done_callback(lambda _: _watch(0, time.thread_time()))
    await serve(*arguments, **options, ready=ready)


if __name__ == "__main__":
    cli.serve.serve = _serve
    sys.argv.insert(1, "run")
    main()
