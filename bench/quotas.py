"""What hierarchical quotas cost, where they are not exact, and what still works while the webhook is down or frozen."""

import asyncio
import itertools
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

import orjson
import psutil

from bench.bare import AT_ONCE, Bare, Json, bare_client
from bench.conditions import StrictHedgerow, control_plane
from bench.growth import Cost, Meter
from bench.harness.process import Hedgerow
from bench.meters import count_writes, settle, timed
from bench.objects import HNC, anchor, is_ok, namespace
from bench.targets import Figure, ratio, report
from cli.dev.cluster.binaries import Binaries
from cli.dev.cluster.control_plane import ControlPlane

_PODS = 600
# Even the small run has more namespaces than clients. With fewer, the API server merges charges and seems faster.
_PODS_EACH = 15
_BUSY_NAMESPACES = 1000
_ROUNDS = 5
_CHURN_LIMIT = 20
_CHURN_SECONDS = 20
_FROZEN_SECONDS = 20
_POD: Json = {
    "metadata": {"generateName": "pod-"},
    "spec": {"containers": [{"name": "c", "image": "registry.test/idle"}]},
}


def _path(name: str, plural: str) -> str:
    return f"/api/v1/namespaces/{name}/{plural}"


async def _seconds_until(check: Callable[[], Awaitable[bool]], pause: float = 0.05) -> float:
    started = time.perf_counter()
    async with asyncio.timeout(400):
        while not await check():  # noqa: ASYNC110
            await asyncio.sleep(pause)
    return time.perf_counter() - started


async def _until_usable(bare: Bare, names: list[str]) -> None:
    async def usable() -> bool:
        quotas = (await bare.get("/api/v1/resourcequotas"))["items"]
        counted = (each for each in quotas if each["status"].get("hard") == each["spec"]["hard"])
        accounts = (await bare.get("/api/v1/serviceaccounts"))["items"]
        return all({each["metadata"]["namespace"] for each in items} >= {*names} for items in (counted, accounts))

    await _seconds_until(usable, pause=0.1 + len(names) / 500)
    await settle()


async def _until_allowed(bare: Bare, names: list[str], resource: str = "pods") -> None:
    async def is_shared_out() -> bool:
        stored = (each["metadata"] for each in (await bare.get("/api/v1/resourcequotas"))["items"])
        return {each["namespace"] for each in stored if f";{resource}=" in str(each.get("annotations"))} >= {*names}

    await _seconds_until(is_shared_out, pause=0.1 + len(names) / 500)
    await settle()


async def _plain(bare: Bare, prefix: str, count: int, pods: int) -> list[str]:
    """Make namespaces that each have an ordinary ResourceQuota."""
    names = [f"{prefix}-{number}" for number in range(count)]
    await bare.create_all(map(namespace, names))
    quota = {"metadata": {"name": "plain"}, "spec": {"hard": {"pods": str(pods)}}}
    await bare.create_all((_path(name, "resourcequotas"), quota) for name in names)
    await _until_usable(bare, names)
    return names


async def _nested(bare: Bare, prefix: str, count: int, pods: int, depth: int = 3) -> list[str]:
    """Make namespaces under nested hierarchical quotas."""
    levels = [f"{prefix}-level{number}" for number in range(depth)]
    names = [f"{prefix}-{number}" for number in range(count)]
    await bare.create_all([namespace(levels[0])])
    for parent, children in zip(levels, [*([level] for level in levels[1:]), names], strict=True):
        await _limit(bare, parent, {"pods": pods})
        async with bare.awaiting(anchor("", parent)[0], len(children), is_ok):
            await bare.create_all(anchor(child, parent) for child in children)
    await _until_usable(bare, names)
    return names


async def _limit(bare: Bare, home: str, hard: Json, name: str = "budget") -> None:
    head = {"apiVersion": "hnc.x-k8s.io/v1alpha2", "kind": "HierarchicalResourceQuota", "metadata": {"name": name}}
    await bare.call("POST", f"{HNC}/namespaces/{home}/hierarchicalresourcequotas", head | {"spec": {"hard": hard}})


@asynccontextmanager
async def _meanwhile(*loops: Callable[[], Awaitable[object]]) -> AsyncIterator[None]:
    async def repeat(once: Callable[[], Awaitable[object]]) -> None:
        while True:
            await once()

    tasks = [asyncio.create_task(repeat(once)) for once in loops]
    yield
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


def _creator(bare: Bare, name: str, pause: float = 0) -> Callable[[], Awaitable[None]]:
    async def create() -> None:
        if await bare.status("POST", _path(name, "pods"), _POD) != 201:
            await asyncio.sleep(pause)

    return create


async def _create_pods(bare: Bare, names: list[str], count: int) -> None:
    waiting = itertools.islice(itertools.cycle(names), count)

    async def work() -> None:
        for name in waiting:
            while (status := await bare.status("POST", _path(name, "pods"), _POD)) != 201:
                if status != 409:  # Kubernetes' answer when a quota is contended.
                    raise RuntimeError(f"A Pod that fits its quotas in {name} was refused with status {status}")

    await asyncio.gather(*(work() for _ in range(AT_ONCE)))


async def cost_of_pods(binaries: Binaries, replicas: int, count: int) -> Cost:
    with control_plane(binaries) as plane, StrictHedgerow(plane) as hedgerow:
        hedgerow.start(*([f"--replicas={replicas}"] if replicas > 1 else []))
        async with bare_client(plane) as bare:
            meter = Meter(bare, *map(psutil.Process, hedgerow.pids().values() or [hedgerow.pid]))
            names = await _nested(bare, "pods", count // _PODS_EACH, 9999)
            async with meter():
                await _create_pods(bare, names, count)
            return meter.cost


async def _compare(bare: Bare, label: str, limited: list[str], plain: list[str], count: int, most: float) -> Figure:
    """The two sides take turns, and each goes first as often as it can."""
    sides: list[tuple[list[str], list[float]]] = [(limited, []), (plain, [])]
    for number in range(_ROUNDS):
        for names, seconds in sides[:: -1 if number % 2 else 1]:
            seconds.append(await timed(_create_pods(bare, names, count)))
            await settle()
    return ratio(label, statistics.median(sides[0][1]), statistics.median(sides[1][1]), most)


async def _under_three(bare: Bare, prefix: str, label: str) -> Figure:
    plain, nested = await _plain(bare, f"{prefix}-plain", 20, 999), await _nested(bare, prefix, 20, 9999)
    await _until_allowed(bare, nested)
    return await _compare(bare, f"{_PODS} Pods under three nested quotas, {label}", nested, plain, _PODS, 1.15)


async def _under_one(bare: Bare, count: int) -> list[Figure]:
    """The limit is five times what is used by the end."""
    each, cores = 2, {"requests.cpu": count}
    plain = await _plain(bare, "wide-plain", count, 999)
    limited = await _nested(bare, "wide", count, 5 * each * _ROUNDS * count, depth=1)
    await _until_allowed(bare, limited)
    busy = await _compare(
        bare, f"Pods in {count:,} busy namespaces under one quota", limited, plain, each * count, 1.25
    )

    await _limit(bare, "wide-level0", cores, name="cores")
    await _until_allowed(bare, limited, "requests.cpu")
    before = await count_writes(bare)
    await asyncio.sleep(10)
    writes = (await count_writes(bare) - before).total()
    container = _POD["spec"]["containers"][0] | {"resources": {"requests": {"cpu": count}}}
    whole = _POD | {"spec": {"containers": [container]}}

    async def is_admitted() -> bool:
        return await bare.status("POST", _path(limited[0], "pods"), whole) == 201

    taken = Figure("Seconds until one Pod there gets a whole limit", await _seconds_until(is_admitted))
    return [busy, Figure("Writes in 10 s at rest", writes, 0), taken]


async def _outage(bare: Bare, hedgerow: Hedgerow) -> Figure:
    """Each namespace replaces its four Pods and adds one for a rolling update, which fills the quota exactly."""
    names = await _nested(bare, "outage", 20, 100)
    await _create_pods(bare, names, 80)
    await asyncio.sleep(5)
    await settle()

    async def roll(name: str) -> int:
        await bare.call("DELETE", _path(name, "pods"))
        await _seconds_until(partial(_is_unused, bare, name))
        return [await _try_pod(bare, name) for _ in range(5)].count(False)

    with hedgerow.stopped():
        refused = sum(await asyncio.gather(*map(roll, names)))
    return Figure("Replacement and surge Pods refused with every replica down", refused, 0, "of 100")


async def _is_unused(bare: Bare, name: str) -> bool:
    quotas = (await bare.get(_path(name, "resourcequotas")))["items"]
    return all(each["status"]["used"]["pods"] == "0" for each in quotas)


async def _try_pod(bare: Bare, name: str) -> bool:
    while (status := await bare.status("POST", _path(name, "pods"), _POD)) == 409:
        pass
    return status == 201


async def _churn(bare: Bare, names: list[str]) -> str:
    """Keep a quota full while Pods are deleted, and follow the true number of Pods by a watch."""
    alive: dict[str, str] = {}
    created = over = peak = 0

    async def follow() -> None:
        nonlocal created, over, peak
        async for line in bare.watch("/api/v1/pods"):
            event = orjson.loads(line)
            metadata = event["object"]["metadata"]
            if event["type"] == "DELETED":
                alive.pop(metadata["uid"], None)
            elif event["type"] == "ADDED" and metadata["namespace"] in names:
                alive[metadata["uid"]] = f"{_path(metadata['namespace'], 'pods')}/{metadata['name']}"
                created, over, peak = created + 1, over + (len(alive) > _CHURN_LIMIT), max(peak, len(alive))

    async def delete() -> None:
        await asyncio.sleep(0.05)
        if alive:
            await bare.status("DELETE", next(iter(alive.values())))

    creators = [_creator(bare, name, 0.05) for name in itertools.islice(itertools.cycle(names), 8)]
    async with _meanwhile(follow, delete, *creators):
        await asyncio.sleep(_CHURN_SECONDS)
    return f"{over} of {created} Pods over a limit of {_CHURN_LIMIT}, and at most {peak} at once"


async def _stall(
    bare: Bare, hedgerow: Hedgerow, label: str, load: list[Callable[[], Awaitable[None]]], most: float | None = None
) -> list[Figure]:
    waits, failures = [], 0

    async def probe() -> None:
        nonlocal failures
        started = time.perf_counter()
        try:
            failures += await bare.status("POST", _path("elsewhere", "pods"), _POD) != 201
        finally:  # One that is still waiting at the end counts too.
            waits.append(time.perf_counter() - started)
        await asyncio.sleep(0.2)

    with hedgerow.frozen():
        async with _meanwhile(probe, *load):
            await asyncio.sleep(_FROZEN_SECONDS)
    await asyncio.sleep(3)
    return [
        Figure(f"Frozen, {label}: longest wait elsewhere, in s", max(waits), most),
        Figure("  and creates that failed there", failures, most and 0, f"of {len(waits)}"),
    ]


async def _frozen(bare: Bare, hedgerow: Hedgerow) -> list[Figure]:
    await bare.create_all([namespace("elsewhere")])
    names = await _nested(bare, "frozen", 20, 400)

    async def replace(name: str) -> None:
        await bare.status("POST", _path(name, "pods"), _POD)
        await asyncio.sleep(0.2)
        await bare.call("DELETE", _path(name, "pods"))

    # A single call that reached the frozen replica would take 2 s.
    replacing = await _stall(
        bare, hedgerow, "20 namespaces replace Pods", [partial(replace, each) for each in names], 1
    )
    growing = [_creator(bare, name) for name in names]
    return [*replacing, *await _stall(bare, hedgerow, "20 outgrow their allowances", growing)]


async def _deadlines(bare: Bare) -> None:
    first, second = await _nested(bare, "deadline", 2, 2)
    named = _POD | {"metadata": {"name": "twice"}}
    for _ in range(2):
        await bare.status("POST", _path(first, "pods"), named)

    async def fits() -> bool:
        return await bare.status("POST", _path(second, "pods"), _POD) == 201

    print(f"A charge for a create that failed is released after {await _seconds_until(fits):.1f} s")

    async def totalled() -> bool:
        quota = await bare.get(f"{HNC}/namespaces/new-top/hierarchicalresourcequotas/budget")
        return bool(quota.get("status", {}).get("used") == {"pods": "2"})

    await bare.create_all([namespace("new-top")])
    await _limit(bare, "new-top", {"pods": 9})
    hierarchy = f"{HNC}/namespaces/deadline-level0/hierarchyconfigurations/hierarchy"
    await bare.call("PATCH", hierarchy, {"spec": {"parent": "new-top"}})
    print(f"Totals are right {await _seconds_until(totalled):.1f} s after a move")


async def measure(plane: ControlPlane, busy_namespaces: int = _BUSY_NAMESPACES) -> int:
    with StrictHedgerow(plane) as hedgerow:
        async with bare_client(plane) as bare:
            figures = []
            for prefix, label, flags in (("three", "three replicas", ["--replicas=3"]), ("one", "one process", [])):
                hedgerow.restart(*flags)
                figures.append(await _under_three(bare, prefix, label))
            print("Churn, plain ResourceQuota:", await _churn(bare, await _plain(bare, "churn-plain", 1, _CHURN_LIMIT)))
            print("Churn, hierarchical quota:", await _churn(bare, await _nested(bare, "churn", 4, _CHURN_LIMIT)))
            await _deadlines(bare)
            figures += [await _outage(bare, hedgerow), *await _frozen(bare, hedgerow)]
            return report("Hierarchical quotas", [*figures, *await _under_one(bare, busy_namespaces)])
