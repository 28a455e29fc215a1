"""One round: a RoleBinding reaches every namespace, by a bare client and by a BaselineBinding."""

import asyncio
import statistics
import time
from collections.abc import Awaitable
from dataclasses import dataclass

import orjson
import psutil
import uvloop

from bench.bare import Bare, Json, bare_client
from bench.conditions import StrictHedgerow, control_plane
from bench.meters import count_writes, peak_megabytes, settle
from bench.objects import namespace
from cli.dev.cluster.binaries import Binaries
from cli.dev.cluster.control_plane import ControlPlane

MOST_RATIO = 1.3

_NAME = "bench-platform"
_RBAC = "rbac.authorization.k8s.io"
_SUBJECTS = [{"apiGroup": _RBAC, "kind": "Group", "name": "platform"}]


@dataclass
class Figures:
    fan_out_seconds: float
    server_cpu_seconds: float
    restart_writes: int = 0
    megabytes_before: float = 0
    megabytes_after: float = 0


async def _create_namespaces(bare: Bare, size: int) -> list[str]:
    names = [f"n{number}" for number in range(size)]
    await bare.create_all(map(namespace, names))
    return names


async def _timed(bare: Bare, size: int, writes: Awaitable[object]) -> tuple[float, float]:
    """Give the time that the writes take, and the CPU that the API server spends meanwhile."""
    children = psutil.Process().children(recursive=True)
    server = next(child for child in children if child.name() == "kube-apiserver")
    await settle()
    async with bare.awaiting(f"/apis/{_RBAC}/v1/rolebindings", size, lambda item: item["metadata"]["name"] == _NAME):
        started, cpu = time.perf_counter(), sum(server.cpu_times()[:2])
        await writes
    return time.perf_counter() - started, sum(server.cpu_times()[:2]) - cpu


async def by_bare_client(plane: ControlPlane, size: int) -> Figures:
    async with bare_client(plane) as bare:
        names = await _create_namespaces(bare, size)
        # A ClusterRole stands in for the policy, so that the garbage collector has the same work to do.
        owner = orjson.loads(await bare.call("POST", f"/apis/{_RBAC}/v1/clusterroles", {"metadata": {"name": _NAME}}))
        reference = {"apiVersion": f"{_RBAC}/v1", "kind": "ClusterRole", "name": _NAME, "uid": owner["metadata"]["uid"]}
        binding: Json = {
            "metadata": {
                "name": _NAME,
                "labels": {"policy.hedgerow.dev/baseline": "true", "app.kubernetes.io/managed-by": "hedgerow"},
                "annotations": {"propagate.hnc.x-k8s.io/none": "true"},
                "ownerReferences": [reference | {"controller": True, "blockOwnerDeletion": True}],
            },
            "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": "admin"},
            "subjects": _SUBJECTS,
        }
        writes = bare.create_all((f"/apis/{_RBAC}/v1/namespaces/{name}/rolebindings", binding) for name in names)
        return Figures(*await _timed(bare, size, writes))


async def by_hedgerow(plane: ControlPlane, size: int) -> Figures:
    with StrictHedgerow(plane) as hedgerow:
        async with bare_client(plane) as bare:
            await _create_namespaces(bare, size)
            hedgerow.start()
            await settle()
            policy = {
                "apiVersion": "policy.hedgerow.dev/v1alpha1",
                "kind": "BaselineBinding",
                "metadata": {"name": _NAME},
                "spec": {
                    "clusterRole": "admin",
                    "subjects": _SUBJECTS,
                    "allNamespaces": True,
                    "excludeRoots": ["default"],
                },
            }
            before = peak_megabytes(hedgerow.pid)
            seconds = await _timed(
                bare, size, bare.call("POST", f"/apis/{policy['apiVersion']}/baselinebindings", policy)
            )
            await asyncio.sleep(2)
            after, written = peak_megabytes(hedgerow.pid), await count_writes(bare)
            hedgerow.restart()
            await asyncio.sleep(6)
            return Figures(*seconds, (await count_writes(bare) - written).total(), before, after)


def compare(binaries: Binaries, size: int, rounds: int) -> int:
    bare: list[Figures] = []
    ours: list[Figures] = []
    for number in range(1, rounds + 1):
        for label, measure, results in (("bare client", by_bare_client, bare), ("Hedgerow", by_hedgerow, ours)):
            with control_plane(binaries) as plane:
                results.append(uvloop.run(measure(plane, size)))
            seconds, cpu = results[-1].fan_out_seconds, results[-1].server_cpu_seconds
            print(f"Round {number}, {label}: {seconds:.2f} s, with {cpu:.2f} s of the API server's CPU", flush=True)
    return _report(size, bare, ours)


def _report(size: int, bare: list[Figures], ours: list[Figures]) -> int:
    mine, theirs = (statistics.median(each.fan_out_seconds for each in results) for results in (ours, bare))
    writes = max(each.restart_writes for each in ours)
    before, after = max(each.megabytes_before for each in ours), max(each.megabytes_after for each in ours)
    print(f"\nA binding in {size} namespaces: {mine:.2f} s, against {theirs:.2f} s; ratio {mine / theirs:.2f}")
    print(f"Peak memory: {before:.0f} MB before the policy, and {after:.0f} MB with it")
    print(f"Writes caused by a restart: {writes}")
    met = mine / theirs <= MOST_RATIO and not writes
    print("\nAll targets are met." if met else f"\nMissed: a ratio within {MOST_RATIO}, or no write on a restart")
    return 0 if met else 1
