"""A tree's records: how many are kept, and in which namespaces each is published."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from shared.api.features.history import Entry
from shared.forest.features.history.lines import Lines
from shared.forest.features.history.retention import Item, fit
from shared.forest.features.history.states import PARENT
from shared.forest.tree import Forest

MOST_RECORDS = 2000
ROOM = MOST_RECORDS * 448  # In bytes. A smaller record counts as its even share of that.
MOST_ENDED_TREES = 1000
ENDED_TREE_SECONDS = 90 * 86400
CLUSTER = "cluster"  # Stands for a tree, for the policies that are in no namespace.
_WORD = re.compile(r'"[0-9a-f]{12,20}"')


def mark(uid: str) -> str:
    """Shorten a UID. The API server draws them at random, so nobody can choose one that looks the same."""
    return uid.replace("-", "")[-12:]


@dataclass(frozen=True, slots=True)
class Record:
    entry: Entry
    marks: tuple[str, ...] = ()  # Of the namespaces in the entry's path.
    rank: float = 0
    departs: bool = False  # It is the side of a move that the old ancestors see.

    @property
    def tree(self) -> str:
        return self.marks[0] if self.marks else CLUSTER

    @property
    def key(self) -> tuple[str, bool]:
        return self.entry.id, self.departs


RECORDS = Lines(Record)


def kept(lines: list[str]) -> list[str]:
    """Give as many of a tree's lines as it has room for. None is parsed until it is full."""
    sizes = [max(len(line.encode()) + 1, ROOM // MOST_RECORDS) for line in lines]
    if sum(sizes) <= ROOM:
        return lines
    records = enumerate(map(RECORDS.read, lines))
    items = [Item(place, each.marks, sizes[place], each.rank) for place, each in records if each]
    return [lines[place] for place in sorted(item.value for item in fit(items, ROOM))]


def concerning(lines: Iterable[str], words: Collection[str]) -> list[Record]:
    """Parse only the lines that hold one of these marks or ids."""
    wanted = {f'"{word}"' for word in words}
    found = (line for line in lines if not wanted.isdisjoint(_WORD.findall(line)))
    return [record for record in map(RECORDS.read, found) if record]


def published(records: Iterable[Record], forest: Forest) -> dict[str, list[Entry]]:
    """Say which entries go in which namespace. Whoever may read there, or above, sees them."""
    found = defaultdict(list)
    for namespace, entry in placed(records, forest):
        found[namespace].append(entry)
    return found


def placed(records: Iterable[Record], forest: Forest) -> Iterator[tuple[str, Entry]]:
    """Give the same one by one, oldest first."""

    @cache
    def standing(name: str) -> dict[str, str]:
        """Give a namespace's present lineage from the root down, as names by mark."""
        if not forest.exists(name) or forest.namespaces[name].terminating:
            return {}
        names = [each for each in reversed(forest.last_known_lineage(name)) if each in forest.namespaces]
        return {mark(forest.namespaces[each].uid): each for each in names}

    for record in sorted(records, key=lambda each: each.entry.time):
        lineages = (standing(name) for name in record.entry.path[: -1 if record.departs else None])
        for namespace, entry in _places(record, list(lineages)):
            yield namespace or forest.scope.home, entry


def is_founded_in(tree: str, name: str, forest: Forest) -> bool:
    """Say whether a living namespace is the root of a tree's records. What it holds of them stays wherever it moves."""
    namespace = forest.namespaces[name] if forest.exists(name) else None
    return namespace is not None and not namespace.terminating and mark(namespace.uid) == tree


def _places(record: Record, lineages: list[dict[str, str]]) -> Iterator[tuple[str, Entry]]:
    """An entry stays where it happened: in the lowest namespace of its path that is still in the same place.

    It also follows a namespace that has moved within its tree, without the names of the old ancestors.
    """
    entry, marks = record.entry, record.marks
    living = [(depth, now) for depth, now in enumerate(lineages) if now and next(reversed(now)) == marks[depth]]
    home = max((depth for depth, now in living if tuple(now)[-depth - 1 :] == marks[: depth + 1]), default=None)
    yield "" if home is None else entry.path[home], entry
    followed = [(depth, now) for depth, now in living if marks[0] in now or next(iter(now)) in marks]
    if followed and (home is None or followed[-1][0] > home):
        depth, now = followed[-1]
        path = (*now.values(), *entry.path[depth + 1 :])
        before, after = (
            {key: value for key, value in side.items() if key != PARENT or value in ("", *path)}
            for side in (entry.before, entry.after)
        )
        yield entry.path[depth], replace(entry, path=path, before=before, after=after)


class EndedTree(NamedTuple):
    had_children: bool
    at: float  # Of its last record.
    tree: str


def forgotten(ended: Iterable[EndedTree], now: float) -> set[str]:
    """Name the trees whose root is gone, and whose records are to go too. Lone namespaces make way first."""
    ended = sorted(ended)
    lasting = [each for each in ended if now - each.at < ENDED_TREE_SECONDS][-MOST_ENDED_TREES:]
    return {each.tree for each in ended} - {each.tree for each in lasting}
