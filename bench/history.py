"""What the history adds to a new subnamespace: Hedgerow with it and without it, in turn on one control plane."""

import asyncio
import statistics
from itertools import count

import uvloop

from bench.meters import settle
from bench.objects import SOURCES, config_maps
from bench.site import RUN, installed
from bench.targets import Figure, ratio, report
from bench.trees import add_subnamespaces, grow, propagate
from cli.dev.cluster.binaries import Binaries
from shared.api import keys
from shared.api.resource import VALIDATING_WEBHOOKS
from shared.kube.client import path_of

_CONFIGURATION = path_of(VALIDATING_WEBHOOKS, name=keys.VALIDATING_CONFIGURATION)
_WITHOUT_HISTORY = (
    "-c",
    "import runpy, controller.manager as manager;"
    "manager.RECONCILERS = [each for each in manager.RECONCILERS if '.history.' not in each.__module__];"
    "runpy.run_module('cli', run_name='__main__')",
    "run",
)
_SAMPLES = 25
_PAUSE_SECONDS = 0.2  # Short, so that the recording of earlier ones falls within the time of later ones.


def measure(binaries: Binaries, size: int, rounds: int) -> int:
    return report(f"At {size} namespaces", uvloop.run(_compare(binaries, size, rounds)))


async def _compare(binaries: Binaries, size: int, rounds: int) -> list[Figure]:
    async with installed(binaries) as site:
        bare, hedgerow, numbers = site.bare, await site.start(), count()
        await propagate(bare, "configmaps")
        leaf = (await grow(bare, "tree", size))[-1]
        await bare.create_all(config_maps("bench", leaf))
        hooks = (await bare.get(_CONFIGURATION))["webhooks"]
        singles: dict[bool, list[float]] = {True: [], False: []}
        bursts: dict[bool, list[float]] = {True: [], False: []}
        for number in range(rounds):
            for records in (True, False) if number % 2 else (False, True):
                await settle()
                hedgerow.kill()
                stored = await bare.get(_CONFIGURATION)
                wanted = {hook["name"]: hook for hook in (*hooks, *stored["webhooks"])}
                kept = [hook for name, hook in wanted.items() if records or not name.startswith("witness.")]
                await bare.call("PUT", _CONFIGURATION, stored | {"webhooks": kept})
                hedgerow = await site.start(RUN if records else _WITHOUT_HISTORY)
                await add_subnamespaces(bare, [(f"first-{next(numbers)}", leaf)])
                await settle()
                for _ in range(min(size, _SAMPLES)):
                    singles[records].append(await add_subnamespaces(bare, [(f"one-{next(numbers)}", leaf)]))
                    await asyncio.sleep(_PAUSE_SECONDS)
                await settle()
                many = [(f"many-{next(numbers)}", leaf) for _ in range(min(size, 2 * _SAMPLES))]
                bursts[records].append(await add_subnamespaces(bare, many))
    one, burst = ([statistics.median(times[side]) for side in (True, False)] for times in (singles, bursts))
    return [
        ratio(f"A new subnamespace with {SOURCES} copies, against no history", one[0], one[1], 1.1),
        ratio(f"{len(many)} of them at once, likewise", burst[0], burst[1]),
    ]
