"""Batches the claims that wait on one ledger, so that they share a single write."""

import asyncio
import contextvars
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from shared.kube.errors import ApiError

C = TypeVar("C")
V = TypeVar("V")

MOST_PER_TURN = 64  # Of one group.


class Batcher(Generic[C, V]):
    """`decide` gives a verdict for each claim. It is called again if its write conflicts with another replica's.

    Each group gets a bounded share of a batch, so that one group's backlog cannot delay the others.
    `pause` is the least time between two batches, in seconds.
    """

    def __init__(
        self,
        decide: Callable[[list[C]], Awaitable[Sequence[V]]],
        group_of: Callable[[C], str] = lambda _: "",
        *,
        pause: float = 0,
    ) -> None:
        self._decide = decide
        self._group_of = group_of
        self._pause = pause
        self._waiting: list[tuple[C, asyncio.Future[V]]] = []
        self._serving: asyncio.Task[None] | None = None

    async def submit(self, claim: C) -> V:
        verdict: asyncio.Future[V] = asyncio.get_running_loop().create_future()
        self._waiting.append((claim, verdict))
        if not self._serving or self._serving.done():
            # A fresh context, since the task serves every caller and must not use up the first one's connections.
            self._serving = asyncio.create_task(self._serve(), context=contextvars.Context())
        return await verdict

    def _next_turn(self) -> list[tuple[C, asyncio.Future[V]]]:
        # A claim whose request has timed out is done, and is dropped.
        waiting, self._waiting = [entry for entry in self._waiting if not entry[1].done()], []
        batch: list[tuple[C, asyncio.Future[V]]] = []
        counts: Counter[str] = Counter()
        for entry in waiting:
            counts[group := self._group_of(entry[0])] += 1
            (batch if counts[group] <= MOST_PER_TURN else self._waiting).append(entry)
        return batch

    async def _serve(self) -> None:
        while batch := self._next_turn():
            try:
                verdicts = await self._decide([claim for claim, _ in batch])
            except Exception as error:
                if isinstance(error, ApiError) and error.stale:
                    self._waiting[:0] = batch
                    await asyncio.sleep(random.uniform(0, 0.005))
                    continue
                for _, future in batch:
                    if not future.done():
                        future.set_exception(error)
            else:
                for (_, future), verdict in zip(batch, verdicts, strict=True):
                    if not future.done():
                        future.set_result(verdict)
            if self._pause:
                await asyncio.sleep(self._pause)
