"""A RoleBinding reaches every namespace: by a bare client, as a ServiceAccount and as the admin, and by a policy."""

import asyncio
import statistics
import time
from collections.abc import Awaitable
from dataclasses import dataclass
from functools import partial

import orjson
import uvloop

from bench.bare import Bare, Json, bare_client
from bench.conditions import StrictHedgerow, control_plane
from bench.meters import child_named, count_writes, cpu_seconds, peak_megabytes, settle
from bench.objects import namespace
from bench.targets import Figure, ratio, report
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
    added_megabytes: float = 0


async def _create_namespaces(bare: Bare, size: int) -> list[str]:
    names = [f"n{number}" for number in range(size)]
    await bare.create_all(map(namespace, names))
    return names


async def _timed(bare: Bare, size: int, writes: Awaitable[object]) -> tuple[float, float]:
    """Give the time that the writes take, and the CPU that the API server spends meanwhile."""
    server = child_named("kube-apiserver")
    await settle()
    async with bare.awaiting(f"/apis/{_RBAC}/v1/rolebindings", size, lambda item: item["metadata"]["name"] == _NAME):
        started, cpu = time.perf_counter(), cpu_seconds(server)
        await writes
    return time.perf_counter() - started, cpu_seconds(server) - cpu


async def _account_token(admin: Bare) -> str:
    """Make a ServiceAccount with just the rights that the writes need."""
    accounts, metadata = "/api/v1/namespaces/default/serviceaccounts", {"name": "binder"}
    rules = [
        {"apiGroups": [_RBAC], "resources": ["rolebindings"], "verbs": ["create"]},
        {"apiGroups": [_RBAC], "resources": ["clusterroles"], "verbs": ["bind"]},
    ]
    grant = {
        "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", **metadata},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", **metadata}],
    }
    await admin.call("POST", accounts, {"metadata": metadata})
    await admin.call("POST", f"/apis/{_RBAC}/v1/clusterroles", {"metadata": metadata, "rules": rules})
    await admin.call("POST", f"/apis/{_RBAC}/v1/clusterrolebindings", {"metadata": metadata, **grant})
    return str(orjson.loads(await admin.call("POST", f"{accounts}/binder/token", {"spec": {}}))["status"]["token"])


async def by_bare_client(plane: ControlPlane, size: int, *, as_admin: bool) -> Figures:
    async with bare_client(plane) as bare, bare_client(plane, "" if as_admin else await _account_token(bare)) as writer:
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
        writes = writer.create_all((f"/apis/{_RBAC}/v1/namespaces/{name}/rolebindings", binding) for name in names)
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
            return Figures(*seconds, (await count_writes(bare) - written).total(), after - before)


def compare(binaries: Binaries, size: int, rounds: int) -> int:
    sides = {
        "a ServiceAccount": partial(by_bare_client, as_admin=False),
        "the admin": partial(by_bare_client, as_admin=True),
        "Hedgerow": partial(by_hedgerow),
    }
    results: dict[str, list[Figures]] = {label: [] for label in sides}
    for number in range(1, rounds + 1):
        for label, measure in sides.items():
            with control_plane(binaries) as plane:
                results[label].append(uvloop.run(measure(plane, size)))
            print(f"Round {number}, {label}: {results[label][-1].fan_out_seconds:.2f} s", flush=True)
    seconds = {label: statistics.median(each.fan_out_seconds for each in runs) for label, runs in results.items()}
    cpu = {label: statistics.median(each.server_cpu_seconds for each in runs) for label, runs in results.items()}
    figures, ours = [], results["Hedgerow"]
    for label, most in (("a ServiceAccount", MOST_RATIO), ("the admin", None)):
        figures.append(ratio(f"Against a bare client as {label}", seconds["Hedgerow"], seconds[label], most))
        figures.append(ratio("  The API server's CPU", cpu["Hedgerow"], cpu[label]))
    figures.append(Figure("Megabytes added by the policy", max(each.added_megabytes for each in ours)))
    figures.append(Figure("Writes caused by a restart", max(each.restart_writes for each in ours), 0))
    return report(f"At {size} namespaces", figures)
