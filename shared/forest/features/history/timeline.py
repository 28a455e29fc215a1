"""Compares what was seen with what was last recorded. Only a stored state makes a record. A note adds the user."""

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, MutableMapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain
from typing import NamedTuple

from shared.api import keys
from shared.api.features.history import Action, Entry
from shared.api.lifetimes import spell_time
from shared.forest.features.history.attribution import NOBODY, Asker, Evidence, either
from shared.forest.features.history.lines import Lines, digest
from shared.forest.features.history.records import Record, mark
from shared.forest.features.history.retention import rank_of
from shared.forest.features.history.states import (
    EXPIRES,
    KEPT_UNTIL,
    PARENT,
    SUBNAMESPACE,
    Fields,
    Sighting,
    State,
    bounded,
)

LATE = "it was noticed late, and happened before this time"
IN_HASTE = "its new anchor asks to delete it at once"
_SIDE_BYTES = 2048
_SETUP_SECONDS = 60
_SKEW_SECONDS = 5


@dataclass(frozen=True, slots=True)
class Known:
    """An object as it was last recorded."""

    state: State
    since: float = 0
    serial: int = 0  # Counts its records, so that whoever finds the same change again gives it the same id.
    timed_by: Asker = NOBODY  # Who gave it its lifetime.
    ended_by: Asker = NOBODY  # Who had it set aside or deleted.


KNOWN = Lines(Known)


class Change(NamedTuple):
    entry: Entry
    records: Sequence[Record]  # A move has one for each side, and the first is the side that it arrived at.


class Timeline:
    def __init__(self, known: MutableMapping[str, Known], began: float, evidence: Evidence) -> None:
        """`known` is by UID, and is only read. What was created before the history `began` is taken as it is."""
        self.changes: list[Change] = []
        self.updates: dict[str, Known] = {}
        self.gone: set[str] = set()
        self.waiting: list[Sighting] = []  # Of objects whose namespace has not been seen yet.
        self._known: MutableMapping[str, Known] = ChainMap(self.updates, known)
        self._uids = {each.state.name: uid for uid, each in known.items() if each.state.is_namespace}
        self._began = began
        self._evidence = evidence

    def steps(self, sightings: Iterable[Sighting]) -> Iterator[None]:
        """Work through them in order, and give the caller a turn after each."""
        queue, by_object = list[list[Sighting]](), defaultdict[str, list[Sighting]](list)
        for seen in sightings:
            if not (group := [] if seen.state.is_namespace else by_object[seen.state.uid]):
                queue.append(group)
            group.append(seen)
        later = []
        for group in queue:
            if (state := group[-1].state).is_namespace:
                for seen in chain(() if group[0].live else self._missed(group[0]), group):
                    self._take(seen)
            elif group[-1].gone or not self._has_place(state):
                later.append(group)  # The news of its namespace may be behind it.
            else:
                self._take_object(group)
            yield
        for group in later:
            if self._has_place(group[-1].state) or group[-1].gone:
                self._take_object(group)
            else:
                self.waiting += group
            yield

    def _has_place(self, state: State) -> bool:
        return not state.namespace or state.namespace in self._uids

    def _take_object(self, group: list[Sighting]) -> None:
        for seen in sorted([*group, *self._between(group)], key=lambda each: (each.gone, each.state.version)):
            self._take(seen)

    def _between(self, group: list[Sighting]) -> Iterator[Sighting]:
        """The old object of a note was stored too, so it shows the versions that no sighting does.

        Its content counts only where the watch has a gap. So whoever can forge a note cannot invent a change while
        the controller watches, nor hide later ones behind a version from the future.
        """
        last, known = group[-1], self._known.get(group[0].state.uid)
        stored = [each.state for each in group] + ([known.state] if known else [])
        is_watched = all(each.live for each in group)
        for note in self._evidence.about(last.state):
            if not (state := note.old) or (state.version >= last.state.version and (is_watched or not last.gone)):
                continue
            if not is_watched:
                state = replace(state, going=state.going and (last.gone or last.state.going))
            elif earlier := [each for each in stored if each.version <= state.version]:
                state = replace(max(earlier, key=lambda each: each.version), version=state.version)
            else:
                continue
            yield replace(group[0], state=state, at=note.at, live=False, gone=False)

    def _missed(self, seen: Sighting) -> Iterator[Sighting]:
        """Likewise give where a full namespace was created, and the parents that it had in between."""
        for note in self._evidence.about(seen.state):
            if note.new and not note.old and note.new.uid not in self._known:
                above = self._uids.get(note.new.fields.get(PARENT, ""), "")
                state = replace(note.new, created=seen.state.created, above=above, version=0, going=False)
                yield Sighting(state, note.at, live=False)
        for note in self._evidence.about_hierarchy(seen.state):
            known = self._known.get(seen.state.uid)
            if not (known and note.old) or SUBNAMESPACE in known.state.fields:
                continue
            if known.state.placed < note.old.version and (seen.gone or note.old.version < seen.state.placed):
                parent = note.old.fields.get(PARENT, "")
                fields = {PARENT: parent} if parent else {}
                state = replace(known.state, fields=fields, above=self._uids.get(parent, ""), placed=note.old.version)
                yield Sighting(state, note.at, live=False, hierarchy=note.old.uid)

    def _take(self, seen: Sighting) -> None:
        new = seen.state
        if new.uid not in self._known:
            self._meet(seen)
        old = self._known[new.uid].state
        if new.is_namespace and new.gist == old.gist and not seen.gone and new.uid not in self.updates:
            return  # As for nearly all, after a restart.
        # A new leader's cache may be behind.
        if not seen.gone and new.version >= old.version and not 0 < new.placed < old.placed:
            if not new.is_namespace:  # One that a finalizer keeps can still be changed.
                self._compare_object(old, seen)
            elif not (old.going or new.going):
                self._compare_namespace(old, seen)
        if (seen.gone or new.going) and not old.going:
            self._end(seen)
        if seen.gone:
            self.gone.add(new.uid)

    def _meet(self, seen: Sighting) -> None:
        state = replace(seen.state, going=False)
        asker = self._evidence.asker(self._evidence.creations(seen))
        self.updates[state.uid] = Known(state, state.created, timed_by=asker if state.is_namespace else NOBODY)
        if state.is_namespace:
            self._uids[state.name] = state.uid
        if asker.at or (state.created > self._began and not seen.generated):
            at = seen.at if seen.live else asker.at or state.created
            self._record(Action.CREATED, replace(seen, at=at, live=True), asker, {}, state.fields)
        elif seen.state.going:
            self._update(state, state=seen.state)

    def _compare_object(self, old: State, seen: Sighting) -> None:
        new = replace(seen.state, going=old.going)
        if old.digest != new.digest:
            asker = self._evidence.asker(self._evidence.edits(old, seen))
            if asker.at or not seen.generated:
                asker = either(asker, NOBODY) if seen.generated else asker  # Hedgerow's own writes are not noted.
                self._record(Action.CHANGED, seen, asker, *_differences(old.fields, new.fields))
        self._update(old, state=new)

    def _compare_namespace(self, old: State, seen: Sighting) -> None:
        evidence, new = self._evidence, seen.state
        before, after = _differences(old.fields, new.fields)
        if SUBNAMESPACE in before:
            asker = evidence.asker(evidence.releases(old, seen))
            self._record(Action.RELEASED, seen, asker, {SUBNAMESPACE: "true"}, {SUBNAMESPACE: "false"})
        if PARENT in before | after:
            self._move(old, seen)
        self._update(old, state=replace(new, placed=max(old.placed, new.placed)))
        if SUBNAMESPACE in after:
            asker = evidence.asker(evidence.adoptions(old, seen))
            self._record(Action.ADOPTED, seen, asker, {SUBNAMESPACE: "false"}, {SUBNAMESPACE: "true"})
        before, after = ({key: side[key] for key in (EXPIRES, KEPT_UNTIL) if key in side} for side in (before, after))
        if before or after:
            self._compare_lifetime(seen, before, after)

    def _move(self, old: State, seen: Sighting) -> None:
        asker = self._evidence.asker(self._evidence.moves(old, seen))
        before, after = ({PARENT: each.fields.get(PARENT, "")} for each in (old, seen.state))
        path, marks = self._lineage(old)
        self._update(old, state=seen.state)
        self._record(Action.MOVED, seen, asker, before, after)
        entry, (whole,) = self.changes.pop()
        arrival = replace(whole, entry=replace(entry, before={} if before[PARENT] else before))
        left = replace(entry, path=path, after={} if after[PARENT] else after)
        self.changes.append(Change(entry, [arrival, *([Record(left, marks, whole.rank, True)] if path[1:] else [])]))

    def _compare_lifetime(self, seen: Sighting, before: Fields, after: Fields) -> None:
        evidence, state = self._evidence, seen.state
        known = self._known[state.uid]
        if KEPT_UNTIL in after:
            expired = seen.expired == state.uid
            asker = known.timed_by if expired else evidence.asker(evidence.anchor_deletions(state))
            self._update(state, ended_by=asker)
            self._record(Action.EXPIRED if expired else Action.SET_ASIDE, seen, asker, before, after, direct=False)
        elif KEPT_UNTIL in before:
            asker = evidence.asker(notes := evidence.anchorings(seen))
            cause = IN_HASTE if notes and notes[-1].sets(keys.DELETE_NOW) == "true" else ""
            self._update(state, **({"timed_by": asker} if EXPIRES in after else {}))
            self._record(Action.RESTORED, seen, asker, before, after, cause, direct=False)
        else:
            asker = evidence.asker(evidence.timings(seen, is_first=not before))
            if asker.at or before or seen.at - state.created > _SETUP_SECONDS:  # Otherwise it came with the anchor.
                self._update(state, timed_by=asker)
                self._record(Action.CHANGED, seen, asker, before, after, direct=False)

    def _end(self, seen: Sighting) -> None:
        known = self._known[seen.state.uid]
        state, action, cause = known.state, Action.DELETED, ""
        if state.is_namespace:
            asker, cause = self._deleter(seen, known)
            action = Action.EXPIRED if seen.expired == state.uid and KEPT_UNTIL not in state.fields else action
        else:
            asker = self._evidence.asker(self._evidence.deletions(seen, state))
        home = self._known.get(self._uids.get(state.namespace, ""))
        goes_with_namespace = state.namespace and (not home or home.state.going or self._evidence.is_going(home.state))
        if not state.is_namespace and (seen.generated or (seen.doomed if seen.live else goes_with_namespace)):
            asker = either(asker, NOBODY)  # It would have gone without any request.
        if state.is_namespace or asker.at or not (goes_with_namespace or seen.generated):
            self._record(action, seen, asker, state.fields, {}, cause, direct=not cause)
        self._update(state, state=replace(state, going=True), ended_by=asker)

    def _deleter(self, seen: Sighting, own: Known) -> tuple[Asker, str]:
        found = list(self._reasons(seen, own))
        return either(*(asker for asker, _ in found)), found[0][1] if found else ""

    def _reasons(self, seen: Sighting, own: Known) -> Iterator[tuple[Asker, str]]:
        """Give all that may be behind a deletion, up through the subnamespaces by which a cascade can have come."""
        evidence, is_explained = self._evidence, False
        for known in self._upwards(own.state):
            state, is_own = known.state, known is own
            cause = "" if is_own else f"it was deleted with {state.name}"
            if notes := evidence.deletions(seen, state) + evidence.anchor_deletions(state):
                is_explained = True
                yield evidence.asker(notes, spend=is_own), cause
            is_aside = KEPT_UNTIL in state.fields and not state.going and (is_own or evidence.is_going(state))
            if is_aside and not (is_explained and state.fields[KEPT_UNTIL] > spell_time(seen.at + _SKEW_SECONDS)):
                yield known.ended_by, cause or "it had been set aside"
                return
            if state.uid == seen.expired and not is_aside:
                yield known.timed_by, "its lifetime ran out" if is_own else f"it expired with {state.name}"
                return
            if state.going:
                yield known.ended_by, cause
                return
            if SUBNAMESPACE not in state.fields or (is_explained and seen.live and not seen.doomed):
                return

    def _upwards(self, state: State) -> Iterator[Known]:
        uid, passed = state.uid if state.is_namespace else self._uids.get(state.namespace, ""), set()
        while uid not in passed and (known := self._known.get(uid)):
            yield known
            passed.add(uid)
            uid = known.state.above

    def _lineage(self, state: State) -> tuple[tuple[str, ...], tuple[str, ...]]:
        states = [each.state for each in self._upwards(state)][::-1]
        return tuple(each.name for each in states), tuple(mark(each.uid) for each in states)

    def _update(self, of: State, /, **fields: object) -> None:
        self.updates[of.uid] = replace(self._known[of.uid], **fields)  # type: ignore[arg-type]

    def _record(
        self,
        action: Action,
        seen: Sighting,
        asker: Asker,
        before: Fields,
        after: Fields,
        cause: str = "",
        *,
        direct: bool = True,
    ) -> None:
        """A `direct` change was stored when it was asked for."""
        state, known = seen.state, self._known[seen.state.uid]
        is_timed = seen.live or (direct and asker.at)
        at = seen.at if seen.live or not is_timed else asker.at
        # Records of one object keep their order, even if they were seen at once.
        at = round(max(at, known.since + 0.001 if known.serial else 0), 3)
        is_end = action is Action.DELETED or (action is Action.EXPIRED and KEPT_UNTIL not in after)
        path, marks = self._lineage(state)
        if state.namespace and not path:
            return
        entry = Entry(
            digest(state.uid, is_end) if is_end or action is Action.CREATED else digest(state.uid, known.serial, after),
            datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            action.value,
            state.kind,
            state.namespace,
            state.name,
            state.uid,
            path,
            asker.user,
            asker.candidates,
            "; ".join(filter(None, (cause, "" if is_timed else LATE))),
            bounded(before, _SIDE_BYTES),
            bounded(after, _SIDE_BYTES),
        )
        ends = is_end or KEPT_UNTIL in after
        replaced = at if action is Action.CREATED else state.created if ends else known.since
        self.changes.append(Change(entry, [Record(entry, marks, round(rank_of(at, replaced)))]))
        self._update(state, since=at, serial=known.serial + 1)


def _differences(old: Fields, new: Fields) -> tuple[Fields, Fields]:
    return (
        {key: value for key, value in old.items() if new.get(key) != value},
        {key: value for key, value in new.items() if old.get(key) != value},
    )
