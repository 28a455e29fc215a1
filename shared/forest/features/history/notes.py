"""What the webhook notes of a request from the API server. A note proves who asked, and not that it happened."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from shared.api import keys
from shared.api.resource import ANCHORS, HIERARCHIES, NAMESPACES, Json
from shared.forest.features.history.lines import Lines, digest
from shared.forest.features.history.retention import Item, fit, rank_of
from shared.forest.features.history.states import PARENT, State, namespace_fields, object_state, shorten
from shared.forest.records import Namespace

# The ConfigMap holds 1 MiB, which leaves room for what other replicas add meanwhile.
ROOM = 384 << 10
_SMALLEST = 384  # Each key also costs a line of managedFields, and time in every patch.
_LONGEST_USER = 256

LIFETIME_KEYS = (keys.TTL, keys.EXTEND_UNTIL)
_ANCHOR_KEYS = (keys.ADOPT, keys.RELEASE, keys.DELETION_POLICY, keys.DELETE_NOW, *LIFETIME_KEYS)


@dataclass(frozen=True, slots=True)
class Note:
    user: str
    at: float
    old: State | None = None  # As it was stored.
    new: State | None = None  # As it was asked for. Even a refused creation has a UID of its own.
    branch: tuple[str, ...] = ()

    @property
    def state(self) -> State:
        return self.old or self.new or State("", "", "", "")

    @property
    def key(self) -> str:
        """The API server may ask several times about one request."""
        return digest(self.user, self.state.uid, self.state.version, self.new and self.new.gist)

    def sets(self, key: str) -> str | None:
        """Give the value that it asks for, unless the field has that already."""
        before, after = (each.fields.get(key, "") if each else "" for each in (self.old, self.new))
        return after if after != before else None


NOTES = Lines(Note)


def note_of(
    user: str, at: float, kind: str, old: Json | None, new: Json | None, branch: tuple[str, ...]
) -> Note | None:
    """Give nothing for a request that changes nothing which is recorded."""
    before, after = (_state(kind, item) if item else None for item in (old, new))
    if before and (before.gist == after.gist if after else before.going):
        return None
    if after and after.digest:
        after = replace(after, fields={})  # The record takes them from what was stored.
    note = Note(shorten(user, _LONGEST_USER), at, before, after, branch)
    return None if kind == HIERARCHIES.kind and note.sets(PARENT) is None else note


def _state(kind: str, item: Json) -> State:
    if kind == NAMESPACES.kind:
        namespace = Namespace.read(item)
        parent = namespace.owner or ("" if namespace.manager else namespace.labelled_parent)
        return object_state(kind, item, namespace_fields(namespace, parent))
    if kind == HIERARCHIES.kind:
        return object_state(kind, item, {PARENT: (item.get("spec") or {}).get("parent", "")})
    if kind == ANCHORS.kind:
        asked = {key.lower(): value for key, value in (item["metadata"].get("annotations") or {}).items()}
        return object_state(kind, item, {key: asked[key].strip().lower() for key in _ANCHOR_KEYS if key in asked})
    return object_state(kind, item)


def read_notes(data: Mapping[str, str]) -> dict[str, Note]:
    return {key: note for key, line in data.items() if (note := NOTES.read(line))}


def is_full(data: Mapping[str, str]) -> bool:
    return sum(map(_size, data.values())) > ROOM


def surplus(data: Mapping[str, str]) -> set[str]:
    """Name the notes to drop from a full ledger. Some room is left over, so that this is not needed for each note."""
    items = [
        Item(key, note.branch, _size(data[key]), rank_of(note.at, note.at if note.new else note.state.created))
        for key, note in read_notes(data).items()
    ]
    return data.keys() - {item.value for item in fit(items, ROOM * 3 // 4)}


def _size(line: str) -> int:
    return max(len(line.encode()), _SMALLEST)
