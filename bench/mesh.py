"""A mesh of 10 trees: what a proxy imports in each mode, and what the log receiver costs."""

import asyncio
import random
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import psutil
import uvloop

from bench.bare import Bare, Json, bare_client
from bench.conditions import StrictHedgerow, control_plane
from bench.harness.access_logs import Receiver, is_listening, message, node_id
from bench.harness.polling import wait_until
from bench.harness.process import Hedgerow
from bench.harness.sidecar import envoy
from bench.meters import peak_megabytes
from bench.objects import POLICY, namespace
from bench.trees import add_subnamespaces
from cli.dev.cluster.binaries import Binaries
from cli.dev.cluster.control_plane import ControlPlane
from cli.dev.cluster.ports import LOOPBACK

LEAST_ENTRIES_A_SECOND = 10_000
MOST_GROWTH = 1.1
MOST_SECONDS_TO_LEARN = 3.0

_TREES = 10
_CALLS_IN_TREE, _CALLS_ANYWHERE = 4, 1
_BATCH = 50  # About what fills the 16 KiB at which Envoy sends.
_PATIENCE = 600
_ISTIO = "networking.istio.io"
_DEFAULT_SIDECAR = "hedgerow-default"
_REQUESTS = re.compile(
    r'^apiserver_request_total\{.*resource="(?:learnedegresses|sidecars|serviceentries|pods|\w+policies)"'
    r'.*verb="(?!WATCH)\w+".*\} (\S+)',
    re.M,
)


class Name(NamedTuple):
    service: str
    namespace: str
    root: str

    @property
    def entry(self) -> dict[str, str]:
        full = f"{self.service}.{self.namespace}.svc.cluster.local"
        return {"cluster": f"outbound|80||{full}", "authority": full, "address": LOOPBACK, "path": "/" + "p" * 200}

    @property
    def node(self) -> str:
        return node_id(self.service, self.namespace)

    @property
    def host(self) -> str:
        return f"{self.namespace}/{self.service}.{self.namespace}.svc.cluster.local"


async def _define_sidecars(bare: Bare) -> None:
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": _ISTIO,
        "scope": "Namespaced",
        "names": {"kind": "Sidecar", "plural": "sidecars"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    body = {"metadata": {"name": f"sidecars.{_ISTIO}"}, "spec": spec}
    await bare.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", body)


async def _build(bare: Bare, size: int) -> list[Name]:
    """Each tree is a root, three teams and two environments for each team."""
    roots: dict[str, str] = {}
    async with bare.awaiting("/api/v1/serviceaccounts", _TREES * 10, lambda item: _place(item).startswith("r")):
        for root in (f"r{tree}" for tree in range(_TREES)):
            teams = {f"{root}-t{number}": root for number in range(3)}
            stages = {f"{team}-{stage}": team for team in teams for stage in ("dev", "prod")}
            await bare.create_all([namespace(root)])
            await add_subnamespaces(bare, teams.items())
            await add_subnamespaces(bare, stages.items())
            roots |= dict.fromkeys((root, *teams, *stages), root)
    places = list(roots.items())
    names = [Name(f"s{number}", *places[number % len(places)]) for number in range(size)]
    for name in names:
        await _add_workload(bare, name)
    return names


def _place(item: Json) -> str:
    return str(item["metadata"]["namespace"])


async def _add_workload(bare: Bare, name: Name) -> None:
    base, labels = f"/api/v1/namespaces/{name.namespace}", {"app": name.service}
    metadata, container = {"name": name.service, "labels": labels}, {"name": "main", "image": "none.test/none"}
    proxy = container | {"name": "istio-proxy", "args": ["proxy", "sidecar"], "restartPolicy": "Always"}
    pod = {"metadata": metadata, "spec": {"containers": [container], "initContainers": [proxy]}}
    service = {"metadata": metadata, "spec": {"selector": labels, "ports": [{"port": 80}]}}
    await bare.create_all([(f"{base}/pods", pod), (f"{base}/services", service)])
    # One address for all, so that one client can speak for each of them.
    status = {"phase": "Running", "podIP": LOOPBACK, "podIPs": [{"ip": LOOPBACK}]}
    await bare.call("PATCH", f"{base}/pods/{name.service}/status", {"status": status})


def _dependencies(names: list[Name]) -> dict[Name, set[Name]]:
    chance = random.Random(1)
    trees: dict[str, list[Name]] = {}
    for name in names:
        trees.setdefault(name.root, []).append(name)
    return {
        name: {*chance.choices(trees[name.root], k=_CALLS_IN_TREE), *chance.choices(names, k=_CALLS_ANYWHERE)}
        for name in names
    }


async def _set_mode(bare: Bare, mode: str, reach: str | None = None) -> None:
    spec = {"defaults": {"mesh": {"mode": mode, "reach": reach}}}
    await bare.call("PATCH", f"{POLICY}/clusterpolicies/cluster", {"spec": spec})


def _imported(sidecars: list[Json], names: list[Name]) -> float:
    """Average, over the proxies, the Services that the stored Sidecars let through, by Istio's rules of choice."""
    stored = {(item["metadata"]["name"], _place(item)): set(item["spec"]["egress"][0]["hosts"]) for item in sidecars}
    counts = []
    for name in names:
        listed = stored.get(name[:2]) or stored.get((_DEFAULT_SIDECAR, name.namespace))
        if listed and "./*" in listed:
            listed = listed | {f"{name.namespace}/*"}
        counts.append(sum(not listed or f"{each.namespace}/*" in listed or each.host in listed for each in names))
    return statistics.mean(counts)


async def _settled_sidecars(bare: Bare, count: int) -> list[Json]:
    before = None
    while True:
        sidecars: list[Json] = (await bare.get(f"/apis/{_ISTIO}/v1/sidecars"))["items"]
        if len(sidecars) >= count and sidecars == before:
            return sidecars
        before = sidecars
        await asyncio.sleep(4)


async def _requests(bare: Bare) -> int:
    return sum(int(float(count)) for count in _REQUESTS.findall((await bare.call("GET", "/metrics")).decode()))


def _throughput(receiver: Receiver, caller: Name, known: set[Name], entries: int) -> tuple[float, float]:
    """Give the entries taken in a second of the receiver's CPU, and in a second of the clock."""
    batch = message("", *(each.entry for each in random.Random(2).choices(sorted(known), k=_BATCH)))
    process, before = psutil.Process(receiver.pid), receiver.counts("entries")["known"]
    started, cpu = time.perf_counter(), sum(process.cpu_times()[:2])
    assert receiver.send([message(caller.node), *[batch] * (entries // _BATCH)]) == "OK"
    seconds, cpu = time.perf_counter() - started, sum(process.cpu_times()[:2]) - cpu
    taken = receiver.counts("entries")["known"] - before
    return taken / cpu, taken / seconds


def _flood(receiver: Receiver, caller: Name, entries: int, wave: int) -> float:
    """Send names that are all different on eight streams, faster than they are read. Give the peak memory."""
    template = message("", *({"authority": f"h{n}-########.test", "path": "p" * 200} for n in range(500)))

    def stream(number: int) -> object:
        marks = (b"%02d%01d%05d" % (wave, number, batch) for batch in range(entries // 4000))
        return receiver.send([message(caller.node), *(template.replace(b"########", mark) for mark in marks)])

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(stream, range(8))) == {"OK"}
    return peak_megabytes(receiver.pid)


async def _seconds_to_learn(bare: Bare, receiver: Receiver, caller: Name, strangers: list[Name]) -> list[float]:
    times, sidecar = [], f"/apis/{_ISTIO}/v1/namespaces/{caller.namespace}/sidecars/{caller.service}"
    with envoy(caller.node, LOOPBACK, receiver) as call:
        for name in strangers:
            started = time.perf_counter()
            call(f"{name.service}.{name.namespace}")
            while name.host not in (await bare.get(sidecar))["spec"]["egress"][0]["hosts"]:
                assert time.perf_counter() - started < _PATIENCE
                await asyncio.sleep(0.02)
            times.append(time.perf_counter() - started)
    return times


def measure(binaries: Binaries, size: int) -> int:
    with control_plane(binaries) as plane, StrictHedgerow(plane) as hedgerow:
        hedgerow.start()
        return uvloop.run(_measure(plane, hedgerow, size))


async def _measure(plane: ControlPlane, hedgerow: Hedgerow, size: int) -> int:
    async with bare_client(plane) as bare:
        await _define_sidecars(bare)
        names = await _build(bare, size)
        calls = _dependencies(names)
        print(f"\nOf {size} Services in {_TREES * 10} namespaces, a proxy imports on average:")

        async def row(label: str, sidecars: int) -> None:
            imported = _imported(await _settled_sidecars(bare, sidecars), names)
            print(f"  {label:<28}{imported:>8.1f}{1 - imported / size:>8.1%} fewer", flush=True)

        await _set_mode(bare, "Observe")
        receiver = Receiver(hedgerow)
        async with bare.awaiting(f"{POLICY}/learnedegresses", size, bool):
            for name, called in calls.items():
                logs = [message(name.node, *(each.entry for each in called))]
                assert await asyncio.to_thread(receiver.send, logs) == "OK"
        await row("Disabled or Observe", 0)
        for reach in ("Tree", "Lineage", "Namespace"):
            await _set_mode(bare, "Static", reach)
            await row(f"Static, reach {reach}", _TREES * 10)
        wait_until("the receiver to stop", lambda: not is_listening(receiver.port))
        await _set_mode(bare, "Learn")
        await row("Learn", size)

        receiver, caller = Receiver(hedgerow), names[0]
        before = await _requests(bare)
        by_cpu, by_clock = _throughput(receiver, caller, calls[caller], size * 500)
        requests = await _requests(bare) - before
        first, *_, last = [_flood(receiver, caller, size * 200, wave) for wave in range(5)]
        strangers = [each for each in names if each not in calls[caller]][:10]
        times = await _seconds_to_learn(bare, receiver, caller, strangers)
        print(f"Entries a second: {by_cpu:,.0f} by the receiver's CPU time, and {by_clock:,.0f} by the clock")
        print(f"API requests during {size * 500:,} entries for known hosts: {requests}")
        print(f"The receiver's peak memory: {first:.0f} MB after a flood of {size * 200:,}, {last:.0f} MB after five")
        print(f"Hedgerow's peak memory: {peak_megabytes(hedgerow.pid):.0f} MB")
        print(
            f"From a request through Envoy to the Sidecar: {statistics.median(times):.2f} s, at most {max(times):.2f} s"
        )
    targets = {
        f"{LEAST_ENTRIES_A_SECOND:,} entries a second": by_cpu >= LEAST_ENTRIES_A_SECOND,
        "no request for a known host": not requests,
        "flat memory": last <= first * MOST_GROWTH,
        f"learning within {MOST_SECONDS_TO_LEARN:.0f} s": max(times) <= MOST_SECONDS_TO_LEARN,
    }
    missed = [target for target, met in targets.items() if not met]
    print(f"\nMissed: {'; '.join(missed)}" if missed else "\nAll targets are met.")
    return 1 if missed else 0
