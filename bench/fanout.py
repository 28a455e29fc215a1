"""Ten ConfigMaps reach every namespace of a tree, by a bare client and by Hedgerow, on fresh control planes in turn."""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import NamedTuple, Self

import psutil

from bench.bare import Bare, bare_client
from bench.conditions import control_plane
from bench.meters import count_writes, cpu_seconds, peak_megabytes, settle, timed
from bench.objects import SOURCES, config_map, config_maps, is_named, namespace
from bench.site import Server, Site, installed
from bench.targets import Figure, ratio
from bench.trees import add_subnamespaces, grow, propagate
from cli.dev.cluster.binaries import Binaries
from cli.dev.cluster.ports import free_port

_NEW_NAMESPACES = 15
_SOURCE_WRITES = 60
_EXCLUDED = "kube-public"
_REST_SECONDS = 10


@dataclass
class Round:
    """Times are in seconds."""

    fan_out: float = 0
    cpu: float = 0
    new_namespace: float = 0
    meanwhile: float = 0
    create_in_parent: float = 0
    create_excluded: float = 0
    update_in_parent: float = 0
    update_excluded: float = 0
    restart: float = 0
    restart_writes: float = 0
    rest_cpu: float = 0
    megabytes: float = 0
    replica_megabytes_before: float = 0
    replica_megabytes: float = 0

    @classmethod
    def summarise(cls, rounds: list[Self]) -> Self:
        """Take medians, but the worst of what must never happen."""
        summary = cls(*(statistics.median(getattr(each, field.name) for each in rounds) for field in fields(cls)))
        summary.restart_writes = max(each.restart_writes for each in rounds)
        summary.megabytes = max(each.megabytes for each in rounds)
        return summary


class Comparison(NamedTuple):
    size: int
    ours: Round
    bare: Round

    def figures(self) -> list[Figure]:
        size, ours, bare = self
        growth = ours.replica_megabytes - ours.replica_megabytes_before
        return [
            ratio(f"Fan-out of {size * SOURCES} copies, against the bare client", ours.fan_out, bare.fan_out, 1.4),
            ratio(f"A new subnamespace with its {SOURCES} copies, likewise", ours.new_namespace, bare.new_namespace, 4),
            ratio("Another tree's new subnamespace, against the fan-out under way", ours.meanwhile, ours.fan_out, 0.15),
            ratio("Creating a source, against an excluded namespace", ours.create_in_parent, ours.create_excluded, 1.6),
            ratio("Updating a source's data, likewise", ours.update_in_parent, ours.update_excluded, 1.15),
            ratio("CPU for the fan-out, against the bare client", ours.cpu, bare.cpu, 2),
            Figure("Peak memory of `hedgerow run`, in MB", ours.megabytes, 110 if size <= 500 else 200),
            Figure(
                "What the copies add to a new webhook replica, in MB", growth, 2, f"to {ours.replica_megabytes:.0f} MB"
            ),
            Figure("Writes caused by a restart, and then at rest", ours.restart_writes, 0),
            Figure("CPU at rest, in per cent of a core", 100 * ours.rest_cpu / _REST_SECONDS, 1),
            ratio("Restart to a new subnamespace, against the bare fan-out", ours.restart, bare.fan_out, 0.6),
        ]


async def compare(binaries: Binaries, size: int, rounds: int) -> Comparison:
    bare: list[Round] = []
    ours: list[Round] = []
    for number in range(1, rounds + 1):
        for label, measure, results in (("bare client", _by_bare_client, bare), ("Hedgerow", _by_hedgerow, ours)):
            results.append(await measure(binaries, size))
            print(f"{size} namespaces, round {number}, {label}: fan-out in {results[-1].fan_out:.1f} s", flush=True)
    return Comparison(size, Round.summarise(ours), Round.summarise(bare))


async def _time_fan_out(bare: Bare, size: int, worker: psutil.Process, writes: Awaitable[object]) -> Round:
    await settle()
    async with bare.awaiting("/api/v1/configmaps", (size + 1) * SOURCES, is_named("bench")):
        started, cpu = time.perf_counter(), cpu_seconds(worker)
        await writes
    return Round(fan_out=time.perf_counter() - started, cpu=cpu_seconds(worker) - cpu)


async def _time_new_namespaces(sample: Callable[[str], Awaitable[float]]) -> float:
    await settle()
    times = []
    for number in range(_NEW_NAMESPACES):
        times.append(await sample(f"late-{number}"))
        await asyncio.sleep(0.2)
    return statistics.median(times)


async def _by_bare_client(binaries: Binaries, size: int) -> Round:
    with control_plane(binaries) as plane:
        async with bare_client(plane) as bare:

            async def fill(name: str) -> None:
                await bare.create_all([namespace(name)])
                await bare.create_all(config_maps("bench", name))

            names = [f"tree-{number}" for number in range(size + 1)]
            await bare.create_all(map(namespace, names))
            writes = bare.create_all(request for name in names for request in config_maps("bench", name))
            result = await _time_fan_out(bare, size, psutil.Process(), writes)
            result.new_namespace = await _time_new_namespaces(lambda name: timed(fill(name)))
            return result


async def _by_hedgerow(binaries: Binaries, size: int) -> Round:
    async with installed(binaries) as site:
        bare, hedgerow = site.bare, await site.start()
        await propagate(site.bare, "configmaps")
        leaf = (await grow(site.bare, "tree", size))[-1]
        await grow(site.bare, "other", 1)
        await bare.create_all(config_maps("other", "other"))
        replica_before = await _replica_megabytes(site)

        meanwhile: list[float] = []

        async def write_sources() -> None:
            await bare.create_all(config_maps("bench", "tree"))
            await asyncio.sleep(size / 1000)  # The fan-out is then in full flow.
            meanwhile.append(await add_subnamespaces(site.bare, [("meanwhile", "other")]))

        result = await _time_fan_out(bare, size, hedgerow.process, write_sources())
        result.meanwhile = meanwhile[0]
        result.replica_megabytes_before, result.replica_megabytes = replica_before, await _replica_megabytes(site)
        result.new_namespace = await _time_new_namespaces(lambda name: add_subnamespaces(site.bare, [(name, leaf)]))
        await _time_source_writes(bare, result)
        await _time_restarts(site, hedgerow, leaf, result)
        return result


async def _replica_megabytes(site: Site) -> float:
    await settle()
    replica = await site.start(("-m", "cli", "webhook"), f"--webhook-server-port={free_port()}")
    peak = peak_megabytes(replica.process.pid)
    replica.kill()
    return peak


async def _time_source_writes(bare: Bare, result: Round) -> None:
    async def medians(write: Callable[[str, str], Awaitable[object]]) -> list[float]:
        times: dict[str, list[float]] = {"other": [], _EXCLUDED: []}
        for number in range(_SOURCE_WRITES):
            for place, taken in times.items():
                taken.append(await timed(write(f"source-{number}", place)))
                await asyncio.sleep(0.02)  # The copy lands before the next request is timed.
        return [statistics.median(taken) for taken in times.values()]

    def update(name: str, place: str) -> Awaitable[object]:
        path, body = config_map(name, place)
        return bare.call("PUT", f"{path}/{name}", body | {"data": {"payload": "y" * 1024}})

    post = partial(bare.call, "POST")
    await settle()
    result.create_in_parent, result.create_excluded = await medians(lambda *where: post(*config_map(*where)))
    result.update_in_parent, result.update_excluded = await medians(update)


async def _time_restarts(site: Site, hedgerow: Server, leaf: str, result: Round) -> None:
    await asyncio.sleep(2)  # The configuration's counts follow a change by a second.
    first_peak, written = peak_megabytes(hedgerow.process.pid), await count_writes(site.bare)
    await hedgerow.restart()
    await settle()
    cpu = cpu_seconds(hedgerow.process)
    await asyncio.sleep(_REST_SECONDS)
    result.rest_cpu = cpu_seconds(hedgerow.process) - cpu
    result.megabytes = max(first_peak, peak_megabytes(hedgerow.process.pid))
    caused = await count_writes(site.bare) - written
    result.restart_writes = caused.total()
    for labels, count in caused.items():
        print(f"The restart caused {count} of {labels}")

    await settle()
    started = time.perf_counter()
    await hedgerow.restart()
    await add_subnamespaces(site.bare, [("after-restart", leaf)])
    result.restart = time.perf_counter() - started
