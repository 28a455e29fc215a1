"""One round: ten ConfigMaps reach every namespace of a tree, by a bare client and by Hedgerow."""

import asyncio
import re
import statistics
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

from bench.bare import Bare, Json, bare_client
from bench.objects import HNC, anchor, is_ok, namespace
from cli.dev.control_plane import ControlPlane
from tests.support.process import Hedgerow

FAN_OUT = 8
SOURCES = 10
_SAMPLES = 15
_WRITE_COUNT = re.compile(r'^apiserver_request_total\{(.*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*)\} (\S+)$', re.M)
# These store nothing, or are the control plane's own heartbeat.
_NOT_A_WRITE = re.compile(r'dry_run="All"|resource="\w*reviews"|resource="leases"|subresource="token"')


@dataclass
class Figures:
    fan_out_seconds: float
    cpu_seconds: float
    new_namespace_seconds: float
    restart_seconds: float = 0
    restart_writes: int = 0
    peak_megabytes: float = 0


def _config_maps(name: str) -> list[tuple[str, Json]]:
    path = f"/api/v1/namespaces/{name}/configmaps"
    return [(path, {"metadata": {"name": f"bench-{n}"}, "data": {"payload": "x" * 1024}}) for n in range(SOURCES)]


def _is_bench(item: Json) -> bool:
    return item["metadata"]["name"].startswith("bench-")


async def settle(plane_children: list[psutil.Process]) -> None:
    """Wait until the control plane has finished its own work, so that it is not timed."""
    while True:
        before = sum(map(_cpu, plane_children))
        await asyncio.sleep(1)
        if sum(map(_cpu, plane_children)) - before < 0.2:
            return


def _cpu(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


async def _timed_fan_out(bare: Bare, size: int, worker: psutil.Process, writes: Awaitable[None]) -> tuple[float, float]:
    await settle(psutil.Process().children(recursive=True))
    async with bare.awaiting("/api/v1/configmaps", (size + 1) * SOURCES, _is_bench):
        started, cpu = time.perf_counter(), _cpu(worker)
        await writes
    return time.perf_counter() - started, _cpu(worker) - cpu


async def _median_seconds(sample: Callable[[str], Awaitable[float]]) -> float:
    await settle(psutil.Process().children(recursive=True))
    times = []
    for number in range(_SAMPLES):
        times.append(await sample(f"late-{number}"))
        await asyncio.sleep(0.2)
    return statistics.median(times)


async def by_bare_client(plane: ControlPlane, size: int) -> Figures:
    async with bare_client(plane) as bare:
        names = [f"n{number}" for number in range(size + 1)]
        await bare.create_all(map(namespace, names))
        writes = bare.create_all(request for name in names for request in _config_maps(name))
        seconds, cpu = await _timed_fan_out(bare, size, psutil.Process(), writes)

        async def new_namespace(name: str) -> float:
            started = time.perf_counter()
            await bare.create_all([namespace(name)])
            await bare.create_all(_config_maps(name))
            return time.perf_counter() - started

        return Figures(seconds, cpu, await _median_seconds(new_namespace))


async def by_hedgerow(plane: ControlPlane, size: int) -> Figures:
    with Hedgerow(plane.kubeconfig) as hedgerow:
        hedgerow.start()
        async with bare_client(plane) as bare:
            await grow_tree(bare, size)

            async def new_subnamespace(name: str) -> float:
                path, body = anchor(name, f"n{size}")
                async with bare.awaiting(path, 1, lambda item: item["metadata"]["name"] == name and is_ok(item)):
                    started = time.perf_counter()
                    await bare.call("POST", path, body)
                return time.perf_counter() - started

            writes = bare.create_all(_config_maps("n0"))
            seconds, cpu = await _timed_fan_out(bare, size, psutil.Process(hedgerow.pid), writes)
            figures = Figures(seconds, cpu, await _median_seconds(new_subnamespace))

            await asyncio.sleep(3)
            figures.peak_megabytes, written = peak_megabytes(hedgerow.pid), await count_writes(bare)
            hedgerow.restart()
            await asyncio.sleep(10)
            caused = await count_writes(bare) - written
            figures.restart_writes = caused.total()
            for labels, count in caused.items():
                print(f"The restart caused {count} of {labels}")
            figures.peak_megabytes = max(figures.peak_megabytes, peak_megabytes(hedgerow.pid))

            started = time.perf_counter()
            hedgerow.restart()
            await new_subnamespace("after-restart")
            figures.restart_seconds = time.perf_counter() - started
            return figures


async def grow_tree(bare: Bare, size: int) -> None:
    await bare.call("PATCH", f"{HNC}/hncconfigurations/config", {"spec": {"resources": [{"resource": "configmaps"}]}})
    await bare.create_all([namespace("n0")])
    first = 1
    while first <= size:
        level = range(first, min(first * FAN_OUT, size) + 1)
        names = {f"n{number}" for number in level}
        path = f"{HNC}/subnamespaceanchors"
        async with bare.awaiting(path, len(level), lambda i, names=names: i["metadata"]["name"] in names and is_ok(i)):
            await bare.create_all(anchor(f"n{number}", f"n{(number - 1) // FAN_OUT}") for number in level)
        first = level.stop


async def count_writes(bare: Bare) -> Counter[str]:
    """Count every write request that the API server has had, failed ones too."""
    counts = _WRITE_COUNT.findall((await bare.call("GET", "/metrics")).decode())
    return Counter({labels: int(float(count)) for labels, count in counts if not _NOT_A_WRITE.search(labels)})


def peak_megabytes(pid: int) -> float:
    kibibytes = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    return int(kibibytes) * 1024 / 1e6
