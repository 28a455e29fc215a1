"""Shares bounded room out over a tree, so that whoever floods it pushes out only their own oldest items."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")

LONGEST_CREDIT = 90 * 86400
_SMALLEST_SHARE = 8192
_DEEPEST = 16


class Item(NamedTuple, Generic[T]):
    value: T
    branch: Sequence[str]  # Where it belongs, from the top down.
    size: int
    rank: float  # The lowest goes first.


def rank_of(at: float, replaced_since: float) -> float:
    """Count a change as newer by as long as what it replaced had stood.

    A flood consists of changes to what has only just been made, so it cannot bury the deletion of something old.
    """
    return at + min(max(at - replaced_since, 0), LONGEST_CREDIT)


def fit(items: Sequence[Item[T]], room: int, depth: int = 0) -> list[Item[T]]:
    """Give the items to keep. A branch loses nothing while another beside it holds more."""
    if _size(items) <= room:
        return list(items)
    branches: dict[str, list[Item[T]]] = defaultdict(list)
    for item in items:
        branches[item.branch[depth] if depth < min(len(item.branch), _DEEPEST) else ""].append(item)
    share = _fair_share(sorted(map(_size, branches.values())), room)
    # Among very many branches, equal shares would hold nothing, so there rank decides.
    allowed = max(share, min(room, _SMALLEST_SHARE))
    parts = (fit(held, allowed, depth + 1) if name else _highest(held, allowed) for name, held in branches.items())
    return _highest([item for part in parts for item in part], room)


def _size(items: Sequence[Item[T]]) -> int:
    return sum(item.size for item in items)


def _fair_share(sizes: Sequence[int], room: int) -> int:
    for place, size in enumerate(sizes):
        if size > (share := room // (len(sizes) - place)):
            return share
        room -= size
    return sizes[-1]


def _highest(items: Sequence[Item[T]], room: int) -> list[Item[T]]:
    kept = []
    for item in sorted(items, key=lambda each: each.rank, reverse=True):
        if (room := room - item.size) < 0:
            break
        kept.append(item)
    return kept
