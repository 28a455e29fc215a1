"""Build trees as users would, and wait until they are ready."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import aclosing
from itertools import groupby

from bench.bare import Bare
from bench.objects import HNC, anchor, is_ok, namespace


async def propagate(bare: Bare, *resources: str) -> None:
    entries = [dict(zip(("resource", "group"), name.split(".", 1), strict=False)) for name in resources]
    async with asyncio.timeout(60), aclosing(bare.watch(f"{HNC}/hncconfigurations")) as events:
        await anext(events)  # The controller makes it just after it is ready.
    await bare.call("PATCH", f"{HNC}/hncconfigurations/config", {"spec": {"resources": entries}})


async def grow(bare: Bare, root: str, size: int, fan_out: int = 8) -> list[str]:
    """Make a root with so many descendants, level by level, and give all their names from the top down."""
    names, depths = [root, *(f"{root}-{number}" for number in range(1, size + 1))], [0]
    for number in range(1, size + 1):
        depths.append(depths[(number - 1) // fan_out] + 1)
    await bare.create_all([namespace(root)])
    for _, level in groupby(range(1, size + 1), depths.__getitem__):
        await add_subnamespaces(bare, ((names[number], names[(number - 1) // fan_out]) for number in level))
    return names


async def add_subnamespaces(bare: Bare, pairs: Iterable[tuple[str, str]]) -> float:
    """Create anchors, each given by name and parent, and say how long it takes until all are `Ok`."""
    parents = dict(pairs)
    requests = [anchor(name, parent) for name, parent in parents.items()]
    path = requests[0][0] if len(set(parents.values())) == 1 else f"{HNC}/subnamespaceanchors"
    async with bare.awaiting(path, len(parents), lambda i: i["metadata"]["name"] in parents and is_ok(i)):
        started = time.perf_counter()
        await bare.create_all(requests)
    return time.perf_counter() - started
