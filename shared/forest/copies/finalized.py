"""Sources with finalizers. One that was propagating goes on doing so, and one that had them from the start does not.

Its copies tell the two apart. The controller then marks the source, so that everybody can tell by its metadata alone.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from shared.forest.copies.plans import Copy
from shared.forest.copies.sources import Source, Sources, endangered, is_limit
from shared.forest.policy.tree_rules import ruling
from shared.forest.tree import Forest

CopiesIn = Callable[[str], Mapping[str, Copy]]


class Stopped(NamedTuple):
    """A source that its finalizers keep from descendants."""

    namespace: str
    name: str
    finalizers: tuple[str, ...]


def could_spread(forest: Forest, sources: Sources, origin: str, source: Source) -> bool:
    """Say whether a source could reach some descendant, finalizers aside."""
    levels = forest.rules_over(forest.lineage(origin).names) if forest.has_tree_rules else ()
    reach = source.despite_finalizers().reach
    return reach.possible(sources.mode, ruling(levels, sources.resource, reach.labels))


def has_copies(forest: Forest, copies_in: CopiesIn, origin: str, name: str) -> bool:
    copies = (copies_in(member).get(name) for member in forest.subtree(origin) if member != origin)
    return any(copy and copy.origin == origin and not copy.terminating for copy in copies)


def was_propagating(forest: Forest, sources: Sources, copies_in: CopiesIn, origin: str, name: str) -> bool:
    """Say whether a source was propagating when it got the finalizers that now stop it."""
    source = sources.get(origin, name)
    if not source or not source.reach.finalizers or not could_spread(forest, sources, origin, source):
        return False
    # A limit must be ready for the first child. Other objects of a leaf are none of Hedgerow's business.
    seen = source.interrupted and (forest.is_parent(origin) or is_limit(sources.resource, source))
    return seen or has_copies(forest, copies_in, origin, name)


def needs_mark(forest: Forest, sources: Sources, copies_in: CopiesIn, origin: str, name: str) -> bool:
    """Say whether a source was propagating, and can go on without replacing anything."""
    if not was_propagating(forest, sources, copies_in, origin, name):
        return False
    source = sources.by_namespace[origin][name]
    # Admission let it change unchecked while the finalizers stopped it.
    return not endangered(forest, sources, origin, name, source, source.despite_finalizers())


def stopped_by_finalizers(forest: Forest, sources: Sources, copies_in: CopiesIn) -> Iterator[Stopped]:
    """Find the sources that have descendants, and would go to them but for their finalizers."""
    for origin, held in sorted(sources.by_namespace.items()):
        for name, source in sorted(held.items()) if forest.children(origin) or forest.wards(origin) else ():
            stopped = source.reach.finalizers and could_spread(forest, sources, origin, source)
            if stopped and not needs_mark(forest, sources, copies_in, origin, name):
                yield Stopped(origin, name, source.reach.finalizers)
