"""Where the notes wait. All trees have a share of one small page, and what exceeds a share goes to a busy page."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import takewhile

from shared.api.features.history import REQUEST_PAGES
from shared.forest.features.history.lines import digest
from shared.forest.features.history.notes import NOTES, Note, read_notes
from shared.forest.features.history.retention import Item, fit, rank_of

# A ConfigMap holds 1 MiB, which leaves room for what other replicas add meanwhile.
ROOM = 384 << 10
# Of the common page: for all notes, for one tree, and for one of its root's children with all below that.
SHARES = (128 << 10, 24 << 10, 12 << 10)
_SMALLEST = 384
_MOST_LOSSES = 64


def has_share(common: Mapping[str, str], note: Note, line: str) -> bool:
    """A note's key starts with its tree and its team, so that no line needs parsing."""
    tree, team, _ = note.key.split(".")
    sizes = [(key, _size(each)) for key, each in common.items()]
    return all(
        _size(line) + sum(size for key, size in sizes if key.startswith(start)) <= share
        for start, share in zip(("", f"{tree}.", f"{tree}.{team}."), SHARES, strict=True)
    )


def busy_page(note: Note) -> str:
    return REQUEST_PAGES[1 + int(digest(note.branch[:1]), 16) % (len(REQUEST_PAGES) - 1)]


def is_full(page: Mapping[str, str]) -> bool:
    return sum(map(_size, page.values())) > ROOM


def room_made(page: Mapping[str, str], now: float) -> dict[str, str | None]:
    """Give the patch for a full page. Some room is left over, so that this is not needed for each note.

    It says where notes were lost, or a forged one could pass for the only request once the real one is pushed out.
    """
    notes = read_notes(page)
    items = [
        Item(key, note.branch, _size(page[key]), rank_of(note.at, note.at if note.new else note.state.created))
        for key, note in notes.items()
        if not note.is_loss
    ]
    dropped = page.keys() - {item.value for item in fit(items, ROOM * 3 // 4)}
    by_tree = defaultdict(list)
    for note in (notes[key] for key in dropped & notes.keys() if not notes[key].is_loss):
        by_tree[note.branch[:1]].append(note.branch[:-1])
    losses = {note.branch: note.at for note in notes.values() if note.is_loss}
    losses |= {_common_start(branches): now for branches in by_tree.values()}
    if len(losses) > _MOST_LOSSES:
        losses = {_common_start(losses): now}
    marks = (Note("", at, branch=branch) for branch, at in losses.items())
    return dict.fromkeys(dropped) | {note.key: NOTES.spell(note) for note in marks}


def _common_start(branches: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(names[0] for names in takewhile(lambda names: len(set(names)) == 1, zip(*branches, strict=False)))


def _size(line: str) -> int:
    return max(len(line.encode()), _SMALLEST)
