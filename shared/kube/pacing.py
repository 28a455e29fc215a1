"""Long loops that leave room for admission, which shares their event loop."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")

_ITEMS_PER_TURN = 100


async def paced(items: Iterable[T]) -> AsyncIterator[T]:
    """Give the items as they are now, and let other tasks run every so often. A short loop is never interrupted."""
    for count, item in enumerate(list(items), 1):
        yield item
        if count % _ITEMS_PER_TURN == 0:
            await asyncio.sleep(0)
