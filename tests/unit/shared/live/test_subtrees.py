"""What it costs to read a subtree into which moves are under way."""

import asyncio
from types import SimpleNamespace

import pytest

from shared.api import keys
from shared.forest.tree import Forest
from shared.live.forest import LiveForest
from tests.support.forests import SCOPE


@pytest.mark.parametrize(("moves", "lists"), [(2, 3), (200, 2)])
def test_all_that_the_moves_bring_is_found_in_few_lists(moves, lists):
    lineages = [["root"], ["stranger"], *([f"m{n}"] for n in range(moves)), ["brought", "m1"]]
    items = [
        {"metadata": {"name": names[0], "labels": dict.fromkeys(map(keys.tree_label, names), "0")}}
        for names in lineages
    ]
    queries, wanted = [], set()

    async def pages(_, query):
        queries.append(query)
        yield {"items": [item for item in items if not query.labels or query.labels in item["metadata"]["labels"]]}

    async def read_ledger():
        return SimpleNamespace(intents=[SimpleNamespace(namespace=f"m{n}", parent="root") for n in range(moves)])

    async def read(*names):
        wanted.update(names)

    live = LiveForest(SimpleNamespace(pages=pages), Forest(SCOPE), SimpleNamespace(read=read_ledger))
    live.read = read
    asyncio.run(live.read_subtree("root"))
    assert wanted == {names[0] for names in lineages} - {"stranger"}
    assert len(queries) == lists
