"""One piece of work at a quarter of its size and in full, to show that its cost follows its writes."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple

import psutil

from bench.bare import Bare
from bench.meters import count_writes, cpu_seconds, peak_megabytes, settle
from bench.targets import Figure

# Room for noise. Cost that grew with the square of the size would show as 4.
_MOST_GROWTH = 1.5
_NOISE_MEGABYTES = 4


class Cost(NamedTuple):
    seconds: float
    cpu: float
    writes: int
    megabytes: float  # Added to the peak of an empty cluster.


class Meter:
    """Make one while the cluster is empty, and do the work inside a call to it."""

    cost: Cost

    def __init__(self, bare: Bare, *processes: psutil.Process) -> None:
        self._bare = bare
        self._processes = processes
        self._empty = self._megabytes()

    @asynccontextmanager
    async def __call__(self) -> AsyncIterator[None]:
        await settle()
        written, cpu, started = await count_writes(self._bare), self._cpu(), time.perf_counter()
        yield
        seconds, cpu = time.perf_counter() - started, self._cpu() - cpu
        writes = (await count_writes(self._bare) - written).total()
        self.cost = Cost(seconds, cpu, writes, self._megabytes() - self._empty)

    def _cpu(self) -> float:
        return sum(map(cpu_seconds, self._processes))

    def _megabytes(self) -> float:
        return sum(peak_megabytes(process.pid) for process in self._processes)


async def measure_growth(label: str, size: int, cost_at: Callable[[int], Awaitable[Cost]]) -> list[Figure]:
    small, full = await cost_at(size // 4), await cost_at(size)
    # The work needs writes in proportion to its size, and needless ones must not excuse the time that they take.
    more = min(full.writes / small.writes, size / (size // 4))
    allowed = max(small.megabytes, _NOISE_MEGABYTES) * more
    return [
        Figure(label.format(size) + ": seconds", full.seconds, None, f"{full.writes} writes, {full.cpu:.1f} s of CPU"),
        Figure("  Time per write, against a quarter of the size", full.seconds / small.seconds / more, _MOST_GROWTH),
        Figure("  Memory added, in MB", full.megabytes, round(allowed), f"{small.megabytes:.1f} at a quarter"),
    ]
