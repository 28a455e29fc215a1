"""Informers that run only for as long as something needs them."""

import asyncio
from typing import Any

from shared.kube.informer import Informer


class Watches:
    def __init__(self) -> None:
        self._wanted: set[Informer[Any]] = set()
        self._changed = asyncio.Event()

    def start(self, *informers: Informer[Any]) -> None:
        self._wanted.update(informers)
        self._changed.set()

    def stop(self, *informers: Informer[Any]) -> None:
        self._wanted.difference_update(informers)
        self._changed.set()

    async def run(self) -> None:
        running: dict[Informer[Any], asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._changed.clear()
                for informer in running.keys() - self._wanted:
                    running.pop(informer).cancel()
                running |= {each: tasks.create_task(each.run()) for each in self._wanted - running.keys()}
                await self._changed.wait()


def failure_of(*informers: Informer[Any]) -> str:
    """Say why one of these cannot follow the cluster, or nothing."""
    return next((f"Cannot follow {each.resource.name}: {each.failure}" for each in informers if each.failure), "")
