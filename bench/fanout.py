"""ConfigMaps reach every namespace of a tree, by a bare client and by Hedgerow, on fresh control planes in turn."""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import psutil

from bench.bare import Bare, Json, bare_client
from bench.conditions import control_plane
from bench.meters import child_named, count_writes, cpu_seconds, peak_megabytes, settle, timed
from bench.objects import SOURCES, config_map, config_maps, is_named, namespace
from bench.site import Server, Site, installed
from bench.targets import Figure, ratio
from bench.trees import add_subnamespaces, grow, propagate
from cli.dev.cluster.binaries import Binaries
from cli.dev.cluster.ports import free_port

_NEW_NAMESPACES = 15
_LARGEST = 10_000  # Kubernetes is tested with this many namespaces, and with 15 Pods for each.
_EXCLUDED = "kube-public"
_CONFIG_MAPS = "/api/v1/configmaps"
_REST_SECONDS = 10


def sources_at(size: int) -> int:
    return 15 if size >= _LARGEST else SOURCES


@dataclass
class Round:
    """Times are in seconds."""

    fan_out: float = 0
    cpu: float = 0
    api_server_cpu: float = 0
    etcd_cpu: float = 0
    new_namespace: float = 0
    meanwhile: float = 0
    create_at_root: float = 0
    create_excluded: float = 0
    update_at_root: float = 0
    update_excluded: float = 0
    restart: float = 0
    restart_writes: float = 0
    rest_cpu: float = 0
    megabytes: float = 0
    dev_megabytes: float = 0
    replica_megabytes_before: float = 0
    replica_megabytes: float = 0

    @classmethod
    def summarise(cls, rounds: list[Self]) -> Self:
        """Take medians, but the worst of what must never happen."""
        summary = cls(*(statistics.median(getattr(each, field.name) for each in rounds) for field in fields(cls)))
        summary.restart_writes = max(each.restart_writes for each in rounds)
        summary.megabytes = max(each.megabytes for each in rounds)
        summary.dev_megabytes = max(each.dev_megabytes for each in rounds)
        return summary


class Comparison(NamedTuple):
    size: int
    ours: Round
    bare: Round

    def figures(self) -> list[Figure]:
        size, ours, bare = self
        growth, each = ours.replica_megabytes - ours.replica_megabytes_before, sources_at(size)
        return [
            ratio(f"Fan-out of {size * each} copies, against the bare client", ours.fan_out, bare.fan_out, 1.3),
            ratio("  The writer's CPU", ours.cpu, bare.cpu, 2),
            ratio("  The API server's", ours.api_server_cpu, bare.api_server_cpu),
            ratio("  etcd's", ours.etcd_cpu, bare.etcd_cpu),
            ratio(f"A new subnamespace with its {each} copies, likewise", ours.new_namespace, bare.new_namespace, 4),
            ratio("Another tree's new subnamespace, against the fan-out under way", ours.meanwhile, ours.fan_out, 0.15),
            ratio(
                "A new source at the root, against an excluded namespace",
                ours.create_at_root,
                ours.create_excluded,
                1.6,
            ),
            ratio("Updating a source's data, likewise", ours.update_at_root, ours.update_excluded, 1.1),
            Figure("Peak memory of `hedgerow run`, in MB", ours.megabytes, 110 if size <= 500 else 300),
            Figure("Peak memory of `hedgerow dev`, in MB", ours.dev_megabytes),
            Figure("Peak memory of a new webhook replica, in MB", ours.replica_megabytes, 180),
            Figure("  What the copies add to it", growth, 2),
            Figure("Writes caused by a restart, and then at rest", ours.restart_writes, 0),
            Figure("CPU at rest, in per cent of a core", 100 * ours.rest_cpu / _REST_SECONDS, 1),
            ratio("Restart to a new subnamespace, against the bare fan-out", ours.restart, bare.fan_out, 0.4),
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
    processes = worker, child_named("kube-apiserver"), child_named("etcd")
    await settle()
    async with bare.awaiting(_CONFIG_MAPS, (size + 1) * sources_at(size), is_named("bench")):
        started, before = time.perf_counter(), list(map(cpu_seconds, processes))
        await writes
    seconds = time.perf_counter() - started
    return Round(seconds, *(cpu_seconds(each) - cpu for each, cpu in zip(processes, before, strict=True)))


async def _time_new_namespaces(sample: Callable[[str], Awaitable[float]]) -> float:
    await settle()
    times = []
    for number in range(_NEW_NAMESPACES):
        times.append(await sample(f"late-{number}"))
        await asyncio.sleep(0.2)
    return statistics.median(times)


async def _by_bare_client(binaries: Binaries, size: int) -> Round:
    each = sources_at(size)
    with control_plane(binaries) as plane:
        async with bare_client(plane) as bare:

            async def fill(name: str) -> None:
                await bare.create_all([namespace(name)])
                await bare.create_all(config_maps("bench", name, each))

            names = [f"tree-{number}" for number in range(size + 1)]
            await bare.create_all(map(namespace, names))
            writes = bare.create_all(request for name in names for request in config_maps("bench", name, each))
            result = await _time_fan_out(bare, size, psutil.Process(), writes)
            result.new_namespace = await _time_new_namespaces(lambda name: timed(fill(name)))
            return result


async def _by_hedgerow(binaries: Binaries, size: int) -> Round:
    """`hedgerow dev` makes the timed fan-out. `hedgerow run` builds the tree before, and updates the copies after."""
    async with installed(binaries) as site:
        bare, run = site.bare, await site.start()
        await propagate(bare, "configmaps")
        leaf = (await grow(bare, "tree", size))[-1]
        await grow(bare, "other", 1)
        await bare.create_all([*config_maps("other", "other"), config_map("bench-0", _EXCLUDED)])
        replica_before = await _replica_megabytes(site)
        peak_while_growing = peak_megabytes(run.process.pid)
        run.kill()

        dev, meanwhile = await site.start_dev(), list[float]()
        await add_subnamespaces(bare, [("first", "other")])  # A process's first one also opens its connections.

        async def write_sources() -> None:
            await bare.create_all(config_maps("bench", "tree", sources_at(size)))
            await asyncio.sleep(size / 1000)  # The fan-out is then in full flow.
            meanwhile.append(await add_subnamespaces(bare, [("meanwhile", "other")]))

        result = await _time_fan_out(bare, size, dev.process, write_sources())
        result.meanwhile = meanwhile[0]
        result.replica_megabytes_before, result.replica_megabytes = replica_before, await _replica_megabytes(site)
        result.new_namespace = await _time_new_namespaces(lambda name: add_subnamespaces(bare, [(name, leaf)]))
        await asyncio.sleep(2)  # The configuration's counts follow a change by a second.
        result.dev_megabytes = peak_megabytes(dev.process.pid)

        await _time_restarts(site, dev, run, leaf, result)
        members = 1 + size + _NEW_NAMESPACES + 1
        result.update_at_root, result.update_excluded = await _time_source_writes(bare, members, _update)
        # Read before the new sources add more copies than the size stands for.
        result.megabytes = max(peak_while_growing, result.megabytes, peak_megabytes(run.process.pid))
        result.create_at_root, result.create_excluded = await _time_source_writes(bare, members, _create)
        return result


async def _replica_megabytes(site: Site) -> float:
    await settle()
    replica = await site.start(("-m", "cli", "webhook"), f"--webhook-server-port={free_port()}")
    peak = peak_megabytes(replica.process.pid)
    replica.kill()
    return peak


def _is_in_tree(item: Json) -> bool:
    return item["metadata"]["namespace"] not in (_EXCLUDED, "hnc-system")


def _create(bare: Bare, number: int, place: str) -> Awaitable[object]:
    return bare.call("POST", *config_map(f"source-{number}", place))


def _update(bare: Bare, number: int, place: str) -> Awaitable[object]:
    path, body = config_map("bench-0", place)
    return bare.call("PUT", f"{path}/bench-0", body | {"data": {"payload": f"{number:y>1024}"}})


async def _time_source_writes(
    bare: Bare, members: int, write: Callable[[Bare, int, str], Awaitable[object]]
) -> list[float]:
    """Give the medians at the root and in the excluded namespace. Each sample costs a write in every member."""
    times: dict[str, list[float]] = {_EXCLUDED: [], "tree": []}
    await settle()
    for number in range(max(7, min(25, 50_000 // members))):
        async with bare.awaiting(_CONFIG_MAPS, members, _is_in_tree):
            await asyncio.sleep(0.1)
            await write(bare, -number - 1, _EXCLUDED)  # The first write after a pause is slower, wherever it goes.
            for place, taken in times.items():
                await asyncio.sleep(0.02)
                taken.append(await timed(write(bare, number, place)))
    return [statistics.median(times[place]) for place in ("tree", _EXCLUDED)]


async def _time_restarts(site: Site, dev: Server, run: Server, leaf: str, result: Round) -> None:
    written = await count_writes(site.bare)
    dev.kill()
    await run.start()
    await settle()
    cpu = cpu_seconds(run.process)
    await asyncio.sleep(_REST_SECONDS)
    result.rest_cpu = cpu_seconds(run.process) - cpu
    result.megabytes = peak_megabytes(run.process.pid)
    caused = await count_writes(site.bare) - written
    result.restart_writes = caused.total()
    for labels, count in caused.items():
        print(f"The restart caused {count} of {labels}")

    await settle()
    started = time.perf_counter()
    await run.restart()
    await add_subnamespaces(site.bare, [("after-restart", leaf)])
    result.restart = time.perf_counter() - started
