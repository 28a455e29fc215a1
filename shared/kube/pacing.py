"""Long loops that leave room for admission, which shares their event loop."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")

ITEMS_PER_TURN = 200


async def paced(items: Iterable[T]) -> AsyncIterator[T]:
    """Let other tasks run every so often, so pass a copy of anything that they change."""
    for count, item in enumerate(items, 1):
        yield item
        if count % ITEMS_PER_TURN == 0:
            await asyncio.sleep(0)
