"""Bounds how long a review waits for work that it shares with others, so that it has time to do that work itself."""

import asyncio
import re
from collections.abc import Awaitable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Self

_USUAL_TIMEOUT = 10
_SHARE_OF_TIMEOUT = 1 / 3


@dataclass
class Patience:
    seconds: float  # For each wait, until one has been in vain.

    @classmethod
    def within(cls, timeout: str) -> Self:
        """The API server says how long it waits, as in `2s`. After that, a webhook that fails open has admitted."""
        stated = re.fullmatch(r"([0-9]{1,2})s", timeout)
        return cls(_SHARE_OF_TIMEOUT * (int(stated[1]) if stated else _USUAL_TIMEOUT))


patience: ContextVar[Patience] = ContextVar("patience")  # Of the review at hand.


async def is_done_in_time(shared: Awaitable[object]) -> bool:
    left = patience.get(None) or Patience.within("")
    with suppress(TimeoutError):
        async with asyncio.timeout(left.seconds):
            await shared
            return True
    left.seconds = 0
    return False
