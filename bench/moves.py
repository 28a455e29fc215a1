"""Existing namespaces are given their parents, as on a company's first day, on fresh control planes in turn."""

import asyncio
import re
import statistics
import time
from http import HTTPStatus
from typing import NamedTuple

import uvloop

from bench.bare import Bare, Json, bare_client
from bench.conditions import control_plane
from bench.meters import count_requests, settle
from bench.objects import HNC, SOURCES, config_maps, is_named, namespace
from bench.site import installed
from bench.targets import Figure, ratio, report
from bench.trees import propagate
from cli.dev.cluster.binaries import Binaries

_AT_ONCE = 8
_CHILDREN = 8
_ROOT_LABEL = "tree-0.tree.hnc.x-k8s.io/depth"
_HEARTBEAT = re.compile(r'resource="leases"')


class _Round(NamedTuple):
    seconds: float
    requests: int


def compare(binaries: Binaries, size: int, rounds: int) -> int:
    names = [f"tree-{number}" for number in range(max(2, size))]
    bare: list[float] = []
    ours: list[_Round] = []
    for number in range(1, rounds + 1):
        bare.append(uvloop.run(_by_bare_client(binaries, names)))
        ours.append(uvloop.run(_by_hedgerow(binaries, names)))
        print(f"Round {number}: the bare client took {bare[-1]:.1f} s, the moves {ours[-1].seconds:.1f} s", flush=True)
    seconds, requests = map(statistics.median, zip(*ours, strict=True))
    label = f"Building the tree, against {SOURCES} ConfigMaps for each namespace"
    figures = [
        ratio(label, seconds, statistics.median(bare), 2),
        Figure("API requests for each move, its own included", requests / (len(names) - 1)),
    ]
    return report(f"At {len(names)} namespaces", figures)


async def _by_bare_client(binaries: Binaries, names: list[str]) -> float:
    with control_plane(binaries) as plane:
        async with bare_client(plane) as bare:
            await bare.create_all(map(namespace, names))
            await settle()
            async with bare.awaiting("/api/v1/configmaps", len(names) * SOURCES, is_named("bench")):
                started = time.perf_counter()
                await bare.create_all(request for name in names for request in config_maps("bench", name))
            return time.perf_counter() - started


async def _by_hedgerow(binaries: Binaries, names: list[str]) -> _Round:
    async with installed(binaries) as site:
        await site.start()
        await propagate(site.bare, "configmaps")
        await site.bare.create_all(map(namespace, names))
        await settle()
        before = await _count_requests(site.bare)
        seconds = await build_tree(site.bare, names)
        await settle()
        return _Round(seconds, await _count_requests(site.bare) - before)


async def build_tree(bare: Bare, names: list[str]) -> float:
    """Give each name but the first a parent, from the top down, and say how long it takes until the labels show all."""
    waiting = ((name, names[place // _CHILDREN]) for place, name in enumerate(names[1:]))

    async def work() -> None:
        for name, parent in waiting:
            await _set_parent(bare, name, parent)

    def is_placed(item: Json) -> bool:
        return item["metadata"]["name"] != names[0] and _ROOT_LABEL in item["metadata"]["labels"]

    async with bare.awaiting("/api/v1/namespaces", len(names) - 1, is_placed, metadata_only=True):
        started = time.perf_counter()
        await asyncio.gather(*(work() for _ in range(_AT_ONCE)))
    return time.perf_counter() - started


async def _set_parent(bare: Bare, name: str, parent: str) -> None:
    path, spec = f"{HNC}/namespaces/{name}/hierarchyconfigurations", {"spec": {"parent": parent}}
    body = {"apiVersion": HNC.removeprefix("/apis/"), "kind": "HierarchyConfiguration"} | spec
    status = await bare.status("POST", path, body | {"metadata": {"name": "hierarchy"}})
    if status == HTTPStatus.CONFLICT:  # A child was quicker, so the controller has made one.
        await bare.call("PATCH", f"{path}/hierarchy", spec)
    elif status != HTTPStatus.CREATED:
        raise RuntimeError(f"Giving {name} a parent failed with status {status}")


async def _count_requests(bare: Bare) -> int:
    counts = await count_requests(bare, "GET|LIST|POST|PUT|PATCH|APPLY|DELETE")
    return sum(count for labels, count in counts.items() if not _HEARTBEAT.search(labels))
