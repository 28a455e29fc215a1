"""An event loop that never waits: with nothing to do, it moves the clocks on to its next appointment."""

import asyncio
import selectors
import time
from contextlib import contextmanager
from unittest.mock import patch


class _Skipper(selectors.SelectSelector):
    elapsed = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task is waiting for another"
        self.elapsed += timeout + 1e-7
        return []


@contextmanager
def skipping_runner():
    skipper, started = _Skipper(), int(time.time())  # So that a seed's times round alike in each run.
    with (
        patch("time.monotonic", lambda: 1000 + skipper.elapsed),
        patch("time.time", lambda: started + skipper.elapsed),
        asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(skipper)) as runner,
    ):
        yield runner
