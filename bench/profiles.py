"""A profile of ten objects against a bare client, and the memory that sixty profiles take."""

import asyncio
import statistics
import time
from collections.abc import Awaitable

import uvloop

from bench.bare import Bare, Json, bare_client
from bench.conditions import StrictHedgerow, control_plane
from bench.meters import count_writes, peak_megabytes, settle
from bench.objects import namespace
from bench.targets import Figure, ratio, report
from cli.dev.cluster.binaries import Binaries
from cli.dev.cluster.control_plane import ControlPlane

MOST_RATIO = 1.4
MOST_MEGABYTES = 25
_OBJECTS = 10
_PROFILES, _PROFILED = 60, 200
_VERSION = "policy.hedgerow.dev/v1alpha1"
_PATH = f"/apis/{_VERSION}/namespaceprofiles"
_PREFIX = "bench-"
_MARKS = {
    "labels": {"hnc.x-k8s.io/kept-by": "profile", "app.kubernetes.io/managed-by": "hedgerow"},
    "annotations": {
        "hnc.x-k8s.io/keeper": "bench",
        "hnc.x-k8s.io/kept-digest": "0" * 32,
        "propagate.hnc.x-k8s.io/none": "true",
    },
}


def _config_map(name: str, home: str, marks: Json | None = None) -> Json:
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name} | (marks or {}), "data": {"home": home}}


def _profile(name: str, pattern: str, objects: int, labels: Json | None = None) -> Json:
    entries = [{"object": _config_map(f"{name}-{number}", "${namespace}")} for number in range(objects)]
    spec = {"match": {"namePattern": pattern}, "labels": labels or {}, "objects": entries}
    return {"apiVersion": _VERSION, "kind": "NamespaceProfile", "metadata": {"name": name}, "spec": spec}


async def _namespaces(bare: Bare, size: int) -> list[str]:
    names = [f"n{number}" for number in range(size)]
    await bare.create_all(map(namespace, names))
    return names


async def _timed(bare: Bare, count: int, writes: Awaitable[object]) -> float:
    await settle()
    async with bare.awaiting(
        "/api/v1/configmaps", count, lambda item: item["metadata"]["name"].startswith(_PREFIX), metadata_only=True
    ):
        started = time.perf_counter()
        await writes
    return time.perf_counter() - started


async def _by_bare_client(plane: ControlPlane, size: int) -> float:
    async with bare_client(plane) as bare:
        names = await _namespaces(bare, size)
        requests = (
            (f"/api/v1/namespaces/{name}/configmaps", _config_map(f"{_PREFIX}{number}", name, _MARKS))
            for name in names
            for number in range(_OBJECTS)
        )
        return await _timed(bare, size * _OBJECTS, bare.create_all(requests))


async def _by_hedgerow(plane: ControlPlane, size: int) -> tuple[float, int]:
    """Give the time, and the writes that a restart then makes."""
    with StrictHedgerow(plane) as hedgerow:
        async with bare_client(plane) as bare:
            await _namespaces(bare, size)
            hedgerow.start()
            profile = _profile(f"{_PREFIX}all", "n[0-9]+", _OBJECTS)
            seconds = await _timed(bare, size * _OBJECTS, bare.call("POST", _PATH, profile))
            await _at_rest()
            written = await count_writes(bare)
            hedgerow.restart()
            await _at_rest()
            return seconds, (await count_writes(bare) - written).total()


async def _at_rest() -> None:
    await settle()
    await asyncio.sleep(3)  # Status follows within a second.


async def _memory(plane: ControlPlane, size: int) -> float:
    """Every profile matches every namespace, and gives it a label and an object."""
    with StrictHedgerow(plane) as hedgerow:
        async with bare_client(plane) as bare:
            await _namespaces(bare, size)
            hedgerow.start()
            await _at_rest()
            before, names = peak_megabytes(hedgerow.pid), [f"{_PREFIX}{number}" for number in range(_PROFILES)]

            async def apply_each() -> None:
                for name in names:
                    await bare.call("POST", _PATH, _profile(name, "n[0-9]+", 1, {name: "yes"}))

            await _timed(bare, size * _PROFILES, apply_each())
            await _at_rest()
            return peak_megabytes(hedgerow.pid) - before


def compare(binaries: Binaries, size: int, rounds: int) -> int:
    bare, ours = list[float](), list[tuple[float, int]]()
    for _ in range(rounds):
        with control_plane(binaries) as plane:
            bare.append(uvloop.run(_by_bare_client(plane, size)))
        with control_plane(binaries) as plane:
            ours.append(uvloop.run(_by_hedgerow(plane, size)))
    with control_plane(binaries) as plane:
        added = uvloop.run(_memory(plane, profiled := min(size, _PROFILED)))
    seconds = statistics.median(each for each, _ in ours)
    figures = [
        ratio(f"A profile of {_OBJECTS} objects, against a bare client", seconds, statistics.median(bare), MOST_RATIO),
        Figure("Writes caused by a restart", max(writes for _, writes in ours), 0),
        Figure(f"Megabytes added by {_PROFILES} profiles over {profiled} namespaces", added, MOST_MEGABYTES),
    ]
    return report(f"At {size} namespaces", figures)
