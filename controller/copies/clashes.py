"""Finds what a source would overwrite, for the writes of the controller's own that admission does not see."""

from itertools import islice

from shared.forest.copies.sources import Clash, Source, Sources, endangered
from shared.forest.tree import Forest
from shared.kube.runtime.pacing import paced


async def find_endangered(
    forest: Forest, sources: Sources, origin: str, name: str, old: Source | None, new: Source
) -> list[Clash]:
    """Look through the subtree or the holders of the name, whichever are fewer: a profile may put it everywhere."""
    holders = sources.holders(name)
    members = list(islice(forest.subtree(origin), len(holders)))
    suspects = paced(sorted(members if len(members) < len(holders) else holders))
    return [clash async for each in suspects for clash in endangered(forest, sources, origin, name, old, new, each)]
