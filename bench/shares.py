"""A Secret reaches every namespace, by a bare client and by a Share. And what the Secrets that nobody shares cost."""

import asyncio
import statistics
import time
from base64 import b64encode
from collections.abc import Awaitable

import uvloop

from bench.bare import Bare, Json
from bench.meters import count_writes, cpu_seconds, peak_megabytes, settle
from bench.objects import POLICY, namespace
from bench.site import Server, installed
from bench.targets import Figure, ratio, report
from cli.dev.cluster.binaries import Binaries

MOST_RATIO = 1.4
_HOME = "certs"
_DATA = {"ca.crt": b64encode(b"x" * 1536).decode()}
# As much metadata as a delivered Secret has, under keys that admission does not guard.
_MARKS = {
    "labels": {"bench.test/delivered": "share", "bench.test/kept-by": "share", "bench.test/managed-by": "hedgerow"},
    "annotations": {"bench.test/keeper": "certs/shared-0", "bench.test/none": "true"},
}
_UNSHARED_EACH = 5  # For each namespace.
_NOISE_SECONDS = 0.1
_NOISE_MEGABYTES = 2.0


def _secret(name: str, place: str) -> tuple[str, Json]:
    return f"/api/v1/namespaces/{place}/secrets", {"metadata": {"name": name, **_MARKS}, "data": _DATA}


def _policy(kind: str, name: str, spec: Json) -> Json:
    return {"apiVersion": POLICY.removeprefix("/apis/"), "kind": kind, "metadata": {"name": name}, "spec": spec}


async def _arrival(bare: Bare, name: str, size: int, writes: Awaitable[object]) -> float:
    await settle()
    async with bare.awaiting(
        "/api/v1/secrets", size, lambda item: item["metadata"]["name"] == name, metadata_only=True
    ):
        started = time.perf_counter()
        await writes
    return time.perf_counter() - started


async def _unshared(bare: Bare, server: Server, names: list[str], prefix: str) -> tuple[float, float]:
    """Create Secrets that nobody shares, and give the CPU and the peak memory that this adds to Hedgerow's."""
    await settle()
    cpu, megabytes = cpu_seconds(server.process), peak_megabytes(server.process.pid)
    await bare.create_all(_secret(f"{prefix}-{number}", name) for name in names for number in range(_UNSHARED_EACH))
    await settle()
    return cpu_seconds(server.process) - cpu, peak_megabytes(server.process.pid) - megabytes


async def _measure(binaries: Binaries, size: int, rounds: int) -> list[Figure]:
    names = [f"n{number}" for number in range(size)]
    async with installed(binaries) as site:
        bare, server = site.bare, await site.start()
        labelled = {"labels": {"receives": "yes"}}
        await bare.create_all((path, {"metadata": body["metadata"] | labelled}) for path, body in map(namespace, names))
        await bare.create_all([namespace(_HOME)])
        await bare.create_all([_secret("source", _HOME)])
        consent = {"spec": {"defaults": {"sharing": {"acceptFrom": [_HOME]}}}}
        await bare.call("PATCH", f"{POLICY}/clusterpolicies/cluster", consent)
        idle_cpu, _ = await _unshared(bare, server, names, "before")

        theirs, ours = [], []
        for number in range(rounds):
            name = f"bare-{number}"
            theirs.append(await _arrival(bare, name, size, bare.create_all(_secret(name, each) for each in names)))
            name = f"shared-{number}"
            to = {"selector": "receives=yes"}
            share = _policy("Share", name, {"source": {"kind": "Secret", "name": "source"}, "to": to, "as": name})
            ours.append(
                await _arrival(bare, name, size, bare.call("POST", f"{POLICY}/namespaces/{_HOME}/shares", share))
            )
        await asyncio.sleep(3)
        cpu, megabytes = await _unshared(bare, server, names, "beside")

        written = await count_writes(bare)
        await server.restart()
        await asyncio.sleep(6)
        rewritten = (await count_writes(bare) - written).total()
        await bare.call("PATCH", f"{POLICY}/clusterpolicies/cluster", {"spec": {"reflector": {"enabled": True}}})
        await asyncio.sleep(3)
        reflecting_cpu, reflecting_megabytes = await _unshared(bare, server, names, "reflecting")
    unshared = f"{size * _UNSHARED_EACH} unshared Secrets"
    return [
        ratio("A share, against a bare client", statistics.median(ours), statistics.median(theirs), MOST_RATIO),
        Figure("Writes caused by a restart", rewritten, 0),
        Figure(f"CPU seconds that a Share adds for {unshared}", max(0, cpu - idle_cpu), _NOISE_SECONDS),
        Figure("  Megabytes", megabytes, _NOISE_MEGABYTES),
        Figure("The same with Reflector's annotations on: CPU seconds", max(0, reflecting_cpu - idle_cpu)),
        Figure("  Megabytes", reflecting_megabytes, _NOISE_MEGABYTES),
    ]


def compare(binaries: Binaries, size: int, rounds: int) -> int:
    return report(f"At {size} namespaces", uvloop.run(_measure(binaries, size, rounds)))
