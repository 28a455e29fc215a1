"""What the history adds to a new subnamespace: Hedgerow with it and without it, in turn on one control plane."""

import asyncio
import statistics
from collections import defaultdict
from itertools import count

import psutil
import uvloop

from bench.meters import cpu_seconds, peak_megabytes, settle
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
_RECORDING_SECONDS = 2  # The history has begun to record by then.


def measure(binaries: Binaries, size: int, rounds: int) -> int:
    return report(f"At {size} namespaces", uvloop.run(_compare(binaries, size, rounds)))


async def _compare(binaries: Binaries, size: int, rounds: int) -> list[Figure]:
    async with installed(binaries) as site:
        bare, hedgerow, numbers = site.bare, await site.start(), count()
        await propagate(bare, "configmaps")
        leaf = (await grow(bare, "tree", size))[-1]
        await bare.create_all(config_maps("bench", leaf))
        hooks = (await bare.get(_CONFIGURATION))["webhooks"]
        samples: dict[tuple[str, bool], list[float]] = defaultdict(list)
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
                spent = await _cpu_at_rest()
                for _ in range(min(size, _SAMPLES)):
                    samples["one", records].append(await add_subnamespaces(bare, [(f"one-{next(numbers)}", leaf)]))
                    await asyncio.sleep(_PAUSE_SECONDS)
                await _cpu_at_rest()
                many = [(f"many-{next(numbers)}", leaf) for _ in range(min(size, 2 * _SAMPLES))]
                samples["many", records].append(await add_subnamespaces(bare, many))
                samples["cpu", records].append(await _cpu_at_rest() - spent)
                samples["memory", records].append(peak_megabytes(hedgerow.process.pid))

    def sides(name: str) -> tuple[float, float]:
        return statistics.median(samples[name, True]), statistics.median(samples[name, False])

    heavier, lighter = sides("memory")
    return [
        ratio(f"A new subnamespace with {SOURCES} copies, against no history", *sides("one"), 1.1),
        ratio(f"{len(many)} of them at once, likewise", *sides("many"), 1.1),
        ratio("CPU of all processes until all that is recorded, likewise", *sides("cpu")),
        Figure("Peak memory that the history adds, in MB", heavier - lighter, None, f"to {lighter:.0f} MB"),
    ]


async def _cpu_at_rest() -> float:
    """The history records after a burst, so that work shows only here, and not in the times."""
    await asyncio.sleep(_RECORDING_SECONDS)
    await settle()
    return sum(map(cpu_seconds, psutil.Process().children(recursive=True)))
