"""Admission while a fan-out runs, and the event loop's longest step through all that can happen to a large tree."""

import asyncio
import itertools
import re
import signal
import statistics
import sysconfig
import time

from bench.meters import count_failed_calls, count_requests, peak_megabytes, settle, timed
from bench.objects import HNC, POLICY, SOURCES, anchor, config_map, config_maps, is_named, namespace
from bench.site import Site, installed
from bench.stalls import longest
from bench.targets import Figure
from bench.trees import add_subnamespaces, grow, propagate
from cli.dev.cluster.binaries import Binaries

_CLIENTS = 50
_TREE_KINDS = re.compile(r'resource="namespaces"|hnc\.x-k8s\.io')  # The control plane reads others all the time.


async def measure(binaries: Binaries, size: int) -> list[Figure]:
    async with installed(binaries) as site:
        hedgerow = await site.start(("-m", "bench.stalls"))
        await propagate(site.bare, "configmaps")
        await grow(site.bare, "other", 1)
        leaf = (await grow(site.bare, "tree", size))[-1]
        figures = await _crowd_a_fan_out(site, size)
        figures += await _print_tree(site, size)
        figures += await _change_whole_tree(site, leaf)

        # Every watch breaks and every kind is listed again. Then the same from nothing.
        site.plane.stop_api_server()
        await asyncio.to_thread(site.plane.start_api_server)
        await add_subnamespaces(site.bare, [("after-relist", leaf)])
        await settle()
        figures.append(Figure("Peak memory through all that and a relist, in MB", peak_megabytes(hedgerow.process.pid)))
        await hedgerow.restart()
        await settle()
        for what, most in (("step", 50), ("turn", None), ("collection", None)):
            seconds, place = longest(what, hedgerow.log.read_text())
            label = f"Longest {what} of the event loop, relists included, in ms"
            figures.append(Figure(label, 1000 * seconds, most, place))
        hedgerow.process.send_signal(signal.SIGUSR1)
        await settle()
        seconds, _ = longest("sweep", hedgerow.log.read_text())
        return [*figures, Figure("The rare collection of every object, brought on, in ms", 1000 * seconds, 50)]


async def _crowd_a_fan_out(site: Site, size: int) -> list[Figure]:
    bare, times, failures = site.bare, [], []

    async def client(number: int) -> None:
        for turn in itertools.count():
            name = f"crowd-{number}-{turn}"
            path, body = (config_map(name, "other"), namespace(name), anchor(name, "other"))[(number + turn) % 3]
            started = asyncio.get_running_loop().time()
            # A dry run is reviewed in full, and leaves the fan-out as the only other work.
            if (status := await bare.status("POST", f"{path}?dryRun=All", body)) >= 400:
                failures.append(status)
            times.append(asyncio.get_running_loop().time() - started)

    await settle()
    failed_before = await count_failed_calls(bare)
    async with asyncio.TaskGroup() as tasks:
        async with bare.awaiting("/api/v1/configmaps", (size + 1) * SOURCES, is_named("bench")):
            await bare.create_all(config_maps("bench", "tree"))
            clients = [tasks.create_task(client(number)) for number in range(_CLIENTS)]
        for each in clients:
            each.cancel()
    spread = f"median {statistics.median(times):.2f} s, slowest {max(times):.2f} s"
    return [
        Figure(f"Failed requests of {_CLIENTS} clients during a fan-out", len(failures), 0, f"of {len(times)}"),
        Figure("Their 99th percentile, in seconds", statistics.quantiles(times, n=100)[-1], 1, spread),
        Figure("Webhook calls that failed or timed out", await count_failed_calls(bare) - failed_before, 0),
    ]


async def _print_tree(site: Site, size: int) -> list[Figure]:
    await settle()
    environment = {"KUBECONFIG": str(site.plane.kubeconfig), "PATH": sysconfig.get_path("scripts")}
    asked, started = await _count_reads(site), time.perf_counter()
    kubectl = await asyncio.create_subprocess_exec(
        site.plane.binaries.kubectl, "hns", "tree", "tree", env=environment, stdout=asyncio.subprocess.PIPE
    )
    printed, _ = await kubectl.communicate()
    seconds = time.perf_counter() - started
    if printed.count(b" tree-") != size:
        raise RuntimeError(f"`kubectl hns tree` did not print every namespace:\n{printed[-300:]!r}")
    return [Figure("Reads made by `kubectl hns tree`", await _count_reads(site) - asked, 2, f"in {seconds:.1f} s")]


async def _count_reads(site: Site) -> int:
    counts = await count_requests(site.bare, "GET|LIST")
    return sum(count for labels, count in counts.items() if _TREE_KINDS.search(labels))


async def _change_whole_tree(site: Site, leaf: str) -> list[Figure]:
    """Time the requests that admission can judge only from the whole tree.

    Those that would add or remove copies everywhere are dry runs, which get the same checks and start no fan-out.
    """
    bare, figures = site.bare, []
    rules = {
        "propagation": {"resources": [{"resource": "secrets", "only": "share=true"}]},
        "limits": {"maxNamespaces": 100_000, "namePattern": "[a-z0-9-]+"},
    }
    policy = {"apiVersion": POLICY.removeprefix("/apis/"), "kind": "NamespacePolicy", "metadata": {"name": "policy"}}
    policies = f"{POLICY}/namespaces/tree/namespacepolicies"
    hierarchy = f"{HNC}/namespaces/tree/hierarchyconfigurations/hierarchy"
    await propagate(bare, "configmaps", "secrets")
    await bare.create_all([namespace("new-home"), namespace("giving")])
    await bare.create_all(config_maps("given", "giving"))
    withholding = policy | {"spec": {"propagation": {"resources": [{"resource": "configmaps", "only": "share=true"}]}}}
    for label, most, *request in (
        ("Moving the tree below sources", 2, "PATCH", f"{hierarchy}?dryRun=All", {"spec": {"parent": "giving"}}),
        ("Rules that take every copy away", 0.5, "POST", f"{policies}?dryRun=All", withholding),
        ("Moving the tree", 2, "PATCH", hierarchy, {"spec": {"parent": "new-home"}}),
        ("Giving it rules", 0.5, "POST", policies, policy | {"spec": rules}),
        ("An anchor under their limit on size", 0.5, "POST", *anchor("counted", leaf)),
        ("Removing the rules", 0.5, "DELETE", f"{policies}/policy"),
    ):
        await settle()
        figures.append(Figure(f"{label}: seconds to be admitted", await timed(bare.call(*request)), most))
    await settle()
    return figures
