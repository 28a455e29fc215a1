"""Finds who asked for a change that was stored. A note counts only if it asked for exactly that change.

Any note may be forged, so none is preferred to another for anything that its sender could have chosen.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from shared.api import keys, marks
from shared.api.features.history import UNKNOWN
from shared.api.models import AnchorState
from shared.api.resource import ANCHORS, HIERARCHIES, NAMESPACES
from shared.forest.features.history.notes import LIFETIME_KEYS, Note
from shared.forest.features.history.states import PARENT, SUBNAMESPACE, Sighting, State
from shared.forest.tree import Forest

# The API server gives a request up after 34 s. The rest allows for a watch that lags.
NOTE_SECONDS = 120
_MOST_CANDIDATES = 8
_SKEW_SECONDS = 2  # Between replicas.


@dataclass(frozen=True, slots=True)
class Asker:
    user: str = ""
    candidates: tuple[str, ...] = ()
    at: float = 0  # Zero if no request was found.


NOBODY = Asker()


def either(*askers: Asker) -> Asker:
    """Name all who may be behind one change. `NOBODY` among others, or too many of them, adds `unknown`."""
    users = {name for each in askers for name in each.candidates or (each.user,)}
    at, named = max((each.at for each in askers), default=0), sorted(users - {"", UNKNOWN})
    if not named or len(users) == 1:
        return Asker(min(users, default=""), (), at)
    is_open = len(named) < len(users) or len(named) > _MOST_CANDIDATES
    return Asker("", (*named[:_MOST_CANDIDATES], *[UNKNOWN] * is_open), at)


class Evidence:
    def __init__(self, notes: Mapping[str, Note], forest: Forest) -> None:
        self.notes = notes
        self._forest = forest
        self._used: set[str] = set()
        self._losses = {note.branch for note in notes.values() if note.is_loss}
        self._by_place: dict[tuple[str, str, str], list[Note]] = {}
        for note in sorted(notes.values(), key=lambda each: each.at):
            self._by_place.setdefault((note.state.kind, note.state.namespace, note.state.name), []).append(note)

    def spent(self, horizon: float) -> set[str]:
        """Name the notes that have been used, and those from before `horizon` that no change can follow any more."""
        unused = {key: note for key, note in self.notes.items() if key not in self._used}
        old = {key: note for key, note in unused.items() if note.at < horizon}
        awaited = {key for key, note in old.items() if self._is_awaited(note)}
        # A loss matters for as long as a note from that time does.
        branches = {start for key in awaited for start in _starts(old[key].branch)} if self._losses else set()
        awaited |= {key for key, note in old.items() if note.is_loss and note.branch in branches}
        return (self.notes.keys() - unused.keys()) | (old.keys() - awaited)

    def _is_awaited(self, note: Note) -> bool:
        """What an anchor asks for is done later, by the controller."""
        state = note.state
        anchor = self._forest.anchor(state.namespace, state.name) if state.kind == ANCHORS.kind else None
        if not anchor or anchor.uid != state.uid:
            return False
        if not note.new:
            return anchor.terminating
        asks = (anchor.adopts, note.sets(keys.ADOPT)), (anchor.releases, note.sets(keys.RELEASE))
        return any(now and now == noted for now, noted in asks) or (not note.old and anchor.state != AnchorState.OK)

    def about(self, state: State) -> list[Note]:
        """Once an object is gone, the webhook cannot tell its UID from a new one, but an earlier note can."""
        found = self._by_place.get((state.kind, state.namespace, state.name), ())
        notes = [note for note in found if note.state.uid == state.uid]
        stored_by = min((note.at for note in notes if note.old), default=math.inf)
        return [note for note in notes if note.old or note.at < stored_by + _SKEW_SECONDS]

    def about_hierarchy(self, state: State) -> list[Note]:
        notes = self._by_place.get((HIERARCHIES.kind, state.name, keys.HIERARCHY_NAME), ())
        return [note for note in notes if note.state.created >= state.created]

    def _about_anchor(self, state: State, uid: str | None = None) -> list[Note]:
        notes = self._by_place.get((ANCHORS.kind, state.fields.get(PARENT, ""), state.name), ())
        return [note for note in notes if uid in (None, note.state.uid)]

    def creations(self, seen: Sighting) -> list[Note]:
        """Neither can be forged, as each has a UID that nobody knew beforehand."""
        own = [note for note in self.about(seen.state) if not note.old]
        return own or self.anchorings(seen)

    def anchorings(self, seen: Sighting) -> list[Note]:
        return [note for note in self._about_anchor(seen.state, seen.anchor) if not note.old]

    def edits(self, old: State, seen: Sighting) -> list[Note]:
        """Find the updates of a quota or policy. Only one that started from the last version can have been stored."""
        return [
            note
            for note in _fresh(self.about(old), seen)
            if note.old and note.new and note.old.version == old.version and note.new.digest == seen.state.digest
        ]

    def moves(self, old: State, seen: Sighting) -> list[Note]:
        new = seen.state
        annotations = self._annotations(old, seen) if SUBNAMESPACE in new.fields else []
        if SUBNAMESPACE in old.fields and SUBNAMESPACE in new.fields:
            return annotations + self._requests(keys.ADOPT, new, seen.anchor)
        return annotations + self._placings(old, seen)

    def _placings(self, old: State, seen: Sighting) -> list[Note]:
        """Find the writes of its HierarchyConfiguration. The webhook has confirmed the version that each replaces."""
        new, parent = seen.state, seen.state.fields.get(PARENT, "")
        notes = [note for note in _fresh(self.about_hierarchy(new), seen) if note.sets(PARENT) == parent]
        updates = [
            note
            for note in notes
            if note.old
            and note.old.fields.get(PARENT) == old.fields.get(PARENT, "")
            and old.placed <= note.old.version
            and (note.old.uid == seen.hierarchy) == bool(note.new)
            and (not note.new or note.old.version < new.placed)
        ]
        latest = {note.state.uid: note.state.version for note in sorted(updates, key=lambda each: each.state.version)}
        found = [note for note in updates if note.state.version == latest[note.state.uid]]
        if seen.hierarchy in latest or PARENT in old.fields:
            return found
        return found + [note for note in notes if not note.old and note.state.uid == seen.hierarchy]

    def adoptions(self, old: State, seen: Sighting) -> list[Note]:
        return self._annotations(old, seen) + self._requests(keys.ADOPT, seen.state, seen.anchor)

    def releases(self, old: State, seen: Sighting) -> list[Note]:
        """Whoever deletes an anchor that already asks for a release did not ask for that."""
        requests, deletions = self._requests(keys.RELEASE, old, None), self.anchor_deletions(old, keeps=True)
        deletions = [note for note in deletions if not (requests and note.state.fields.get(keys.RELEASE) == old.uid)]
        return self._annotations(old, seen) + requests + deletions

    def timings(self, seen: Sighting, *, is_first: bool) -> list[Note]:
        """The anchor that created a namespace gave it only its first lifetime."""
        notes = (note for note in self._about_anchor(seen.state, seen.anchor) if note.new)
        notes = (note for note in notes if is_first or note.old or note.key not in self._used)
        return [note for note in notes if any(note.sets(key) is not None for key in LIFETIME_KEYS)]

    def _requests(self, key: str, state: State, anchor: str | None) -> list[Note]:
        return [note for note in self._about_anchor(state, anchor) if note.new and note.sets(key) == state.uid]

    def _annotations(self, old: State, seen: Sighting) -> list[Note]:
        """Find the writes of the Namespace's own `subnamespace-of`."""
        return [
            note
            for note in _fresh(self.about(old), seen)
            if note.old and note.new and old.version <= note.old.version < seen.state.version
            if (_owner(note.old), _owner(note.new)) == (_owner(old), _owner(seen.state))
        ]

    def deletions(self, seen: Sighting, state: State) -> list[Note]:
        """Find the deletions of an object, which may be an ancestor of the one that was seen."""
        is_it = state.uid == seen.state.uid
        if not (is_it or self.is_going(state)):
            return []
        notes = [note for note in self.about(state) if not note.new]
        return _fresh(notes, seen) if is_it else notes

    def anchor_deletions(self, state: State, *, keeps: bool = False) -> list[Note]:
        """Find the deletions of anchors that take their namespace along, or with `keeps` of those that leave it."""
        if SUBNAMESPACE not in state.fields:
            return []
        anchor = self._forest.anchor(_owner(state), state.name)
        standing = anchor.uid if anchor and not anchor.terminating else ""
        notes = (note for note in self._about_anchor(state) if _keeps(note.state) == keeps)
        return [note for note in notes if not note.new and note.state.uid != standing and note.at > state.created - 2]

    def is_going(self, state: State) -> bool:
        namespace = self._forest.namespaces.get(state.name) if state.kind == NAMESPACES.kind else None
        return not namespace or namespace.uid != state.uid or namespace.terminating

    def asker(self, notes: list[Note], *, spend: bool = True) -> Asker:
        """The API server does not say which of several requests it stored, and the real one's note may be lost."""
        if spend:
            self._used.update(note.key for note in notes)
        doubt = [NOBODY] if self._losses and any(map(self._may_have_lost_rival, notes)) else []
        return either(*(Asker(note.user, (), note.at) for note in notes), *doubt)

    def _may_have_lost_rival(self, note: Note) -> bool:
        """The namespace may have moved, and the rival have come from where it is now."""
        name = note.state.name if note.state.kind == ANCHORS.kind else note.state.namespace
        present = tuple(reversed(self._forest.last_known_lineage(name)))
        return not self._losses.isdisjoint((*_starts(note.branch), *_starts(present)))


def _starts(branch: tuple[str, ...]) -> list[tuple[str, ...]]:
    return [branch[:depth] for depth in range(len(branch) + 1)]


def _owner(state: State) -> str:
    return state.fields.get(PARENT, "") if SUBNAMESPACE in state.fields else ""


def _keeps(anchor: State) -> bool:
    return bool(marks.RETAIN.holds(anchor.fields) or anchor.fields.get(keys.ADOPT) or anchor.fields.get(keys.RELEASE))


def _fresh(notes: Iterable[Note], seen: Sighting) -> list[Note]:
    return [note for note in notes if not seen.live or seen.at - note.at < NOTE_SECONDS]
