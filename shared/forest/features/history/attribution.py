"""Finds who asked for a change that was stored. A note counts only if it asked for exactly that change."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from shared.api import keys, marks
from shared.api.models import AnchorState
from shared.api.resource import ANCHORS, HIERARCHIES, NAMESPACES
from shared.forest.features.history.notes import LIFETIME_KEYS, Note
from shared.forest.features.history.states import PARENT, SUBNAMESPACE, Sighting, State
from shared.forest.tree import Forest

# The API server gives a request up after 34 s. The rest allows for a watch that lags.
NOTE_SECONDS = 120
# Of two identical requests within this time, either may be the one that was stored.
_RIVAL_SECONDS = 5


@dataclass(frozen=True, slots=True)
class Asker:
    user: str = ""
    candidates: tuple[str, ...] = ()
    at: float = 0  # Zero if no request was found.


NOBODY = Asker()


class Evidence:
    def __init__(self, notes: Mapping[str, Note], forest: Forest) -> None:
        self.notes = notes
        self._forest = forest
        self._used: set[str] = set()
        self._by_place: dict[tuple[str, str, str], list[Note]] = defaultdict(list)
        for note in sorted(notes.values(), key=lambda each: each.at):
            self._by_place[note.state.kind, note.state.namespace, note.state.name].append(note)

    def spent(self, horizon: float) -> set[str]:
        """Name the notes that have been used, and those from before `horizon` that no change can follow any more."""
        return {
            key
            for key, note in self.notes.items()
            if note.key in self._used or (note.at < horizon and not self._is_awaited(note))
        }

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
        return [note for note in self._by_place[state.kind, state.namespace, state.name] if note.state.uid == state.uid]

    def about_hierarchy(self, state: State) -> list[Note]:
        notes = self._by_place[HIERARCHIES.kind, state.name, keys.HIERARCHY_NAME]
        return [note for note in notes if note.state.created >= state.created]

    def _about_anchor(self, state: State, uid: str | None = None) -> list[Note]:
        notes = self._by_place[ANCHORS.kind, state.fields.get(PARENT, ""), state.name]
        return [note for note in notes if uid in (None, note.state.uid)]

    def creations(self, seen: Sighting) -> list[Note]:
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
        new, parent = seen.state, seen.state.fields.get(PARENT, "")
        if SUBNAMESPACE in new.fields and (notes := self._annotations(old, seen)):
            return notes
        if SUBNAMESPACE in old.fields and SUBNAMESPACE in new.fields:
            return self._requests(keys.ADOPT, new, seen.anchor)
        notes = [note for note in _fresh(self.about_hierarchy(new), seen) if note.sets(PARENT) == parent]
        updates = [
            note
            for note in notes
            if note.old
            and note.old.fields.get(PARENT) == old.fields.get(PARENT, "")
            and old.placed <= note.old.version
            and (note.old.version < new.placed if note.new else note.old.uid != seen.hierarchy)
        ]
        if updates:
            latest = max(note.state.version for note in updates)
            return [note for note in updates if note.state.version == latest]
        return [
            note for note in notes if not note.old and note.state.uid == seen.hierarchy and PARENT not in old.fields
        ]

    def adoptions(self, old: State, seen: Sighting) -> list[Note]:
        return self._annotations(old, seen) or self._requests(keys.ADOPT, seen.state, seen.anchor)

    def releases(self, old: State, seen: Sighting) -> list[Note]:
        return (
            self._annotations(old, seen)
            or self._requests(keys.RELEASE, old, None)
            or self.anchor_deletions(old, keeps=True)
        )

    def timings(self, seen: Sighting) -> list[Note]:
        notes = self._about_anchor(seen.state, seen.anchor)
        return [note for note in notes if note.new and any(note.sets(key) is not None for key in LIFETIME_KEYS)]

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
        """An earlier request for the same change must have been refused, unless it may still have been under way."""
        if not notes:
            return NOBODY
        if spend:
            self._used.update(note.key for note in notes)
        at = max(note.at for note in notes)
        users = sorted({note.user for note in notes if at - note.at < _RIVAL_SECONDS})
        return Asker(users[0], (), at) if len(users) == 1 else Asker("", tuple(users[:4]), at)


def _owner(state: State) -> str:
    return state.fields.get(PARENT, "") if SUBNAMESPACE in state.fields else ""


def _keeps(anchor: State) -> bool:
    return bool(marks.RETAIN.holds(anchor.fields) or anchor.fields.get(keys.ADOPT) or anchor.fields.get(keys.RELEASE))


def _fresh(notes: Iterable[Note], seen: Sighting) -> list[Note]:
    return [note for note in notes if not seen.live or seen.at - note.at < NOTE_SECONDS]
