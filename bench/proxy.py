"""What `kubectl hns proxy` adds to a request, against the same request sent directly by the same tenant."""

import asyncio
import ssl
import statistics
import time

import aiohttp
import uvloop

from bench.bare import Bare, Json, bare_client
from bench.conditions import StrictHedgerow, control_plane
from bench.harness.tenant_proxy import TenantProxy, tenant_proxy
from bench.meters import settle
from bench.objects import config_map
from bench.targets import Figure, report
from bench.trees import grow
from cli.dev.cluster.binaries import Binaries
from cli.dev.cluster.control_plane import ControlPlane

MOST_ADDED_MS = 5
_REQUESTS_PER_ROUND = 100
_TEAM, _TENANT = "team", "tenant"
_MAPS = f"/api/v1/namespaces/{_TEAM}-1/configmaps"
_REQUESTS: dict[str, tuple[str, str, Json | None]] = {
    "reading an object": ("GET", f"{_MAPS}/settings-0", None),
    "listing 100 objects": ("GET", _MAPS, None),
    "patching an object": ("PATCH", f"{_MAPS}/settings-0", {"data": {"key": "value"}}),
    "reading a Namespace, with its anchor": ("GET", f"/api/v1/namespaces/{_TEAM}-1", None),
}


async def _plant(plane: ControlPlane) -> None:
    rbac = "rbac.authorization.k8s.io"
    binding = {
        "metadata": {"name": _TENANT},
        "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "admin"},
        "subjects": [{"apiGroup": rbac, "kind": "User", "name": _TENANT}],
    }
    async with bare_client(plane) as bare:
        await grow(bare, _TEAM, 2)
        await bare.call("POST", f"/apis/{rbac}/v1/namespaces/{_TEAM}/rolebindings", binding)
        await bare.create_all(config_map(f"settings-{number}", f"{_TEAM}-1") for number in range(100))
        await settle()


def _session(server: str, trust: ssl.SSLContext, headers: dict[str, str]) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(server, connector=aiohttp.TCPConnector(ssl=trust), headers=headers)


async def _compare(plane: ControlPlane, proxy: TenantProxy, rounds: int) -> list[Figure]:
    trust = await asyncio.to_thread(ssl.create_default_context, cafile=plane.folder / "ca.crt")
    as_tenant = {"Authorization": f"Bearer {plane.admin_token}", "Impersonate-User": _TENANT}
    figures = []
    async with _session(plane.server, trust, as_tenant) as one, _session(*proxy[1:]) as other:
        for label, request in _REQUESTS.items():
            taken: dict[Bare, list[float]] = {Bare(one): [], Bare(other): []}
            for _ in range(rounds * _REQUESTS_PER_ROUND):
                for side, times in taken.items():
                    started = time.perf_counter()
                    await side.call(*request)
                    times.append(1000 * (time.perf_counter() - started))
            direct, proxied = map(statistics.median, taken.values())
            detail = f"medians of {proxied:.2f} ms and {direct:.2f} ms"
            figures.append(Figure(f"Milliseconds added to {label}", proxied - direct, MOST_ADDED_MS, detail))
    return figures


def measure(binaries: Binaries, rounds: int) -> int:
    with control_plane(binaries) as plane, StrictHedgerow(plane) as hedgerow:
        hedgerow.start()
        uvloop.run(_plant(plane))
        with tenant_proxy(plane.kubeconfig, f"--namespace={_TEAM}", f"--as={_TENANT}") as proxy:
            return report("Through kubectl hns proxy", uvloop.run(_compare(plane, proxy, rounds)))
