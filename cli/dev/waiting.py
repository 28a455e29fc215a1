"""Wait for something that the cluster does in its own time."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from cli.dev.errors import DevError


async def wait_until(holds: Callable[[], Awaitable[bool]], otherwise: str, seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not await holds():
        if time.monotonic() > deadline:
            raise DevError(otherwise)
        await asyncio.sleep(0.05)
