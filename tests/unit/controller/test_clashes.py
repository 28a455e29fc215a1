"""The controller's own check for clashes costs little in a small subtree, and lets others run in a large one."""

import asyncio
from unittest.mock import patch

from controller.copies.clashes import find_endangered
from shared.api.models import Mode
from shared.api.resource import SECRETS
from shared.forest.copies.sources import Reach, Source, Sources
from shared.kube.runtime.pacing import ITEMS_PER_TURN
from tests.support.forests import grow

NAMES = sorted(f"n{number}" for number in range(2 * ITEMS_PER_TURN))
SOURCE = Source("uid", "1", Reach())


def crowded():
    forest = grow("; ".join([*(f"p > {name}" for name in NAMES), "x > y > z"]))
    sources = Sources(SECRETS, Mode.PROPAGATE)
    for name in (*NAMES, "z"):
        sources.put(name, "key", SOURCE)
    return forest, sources


def test_namesakes_in_other_trees_are_not_examined():
    forest, sources = crowded()
    with patch.object(forest, "lineage", wraps=forest.lineage) as walks:
        found = asyncio.run(find_endangered(forest, sources, "x", "key", None, SOURCE))
    assert [each.namespace for each in found] == ["z"]
    assert walks.call_count < 10


def test_an_object_that_goes_during_the_search_is_no_clash():
    forest, sources = crowded()

    async def main():
        asyncio.get_running_loop().call_soon(sources.put, NAMES[-1], "key", None)
        return await find_endangered(forest, sources, "p", "key", None, SOURCE)

    assert [each.namespace for each in asyncio.run(main())] == NAMES[:-1]
