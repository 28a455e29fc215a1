"""What the webhook notes of a request from the API server. A note proves who asked, and not that it happened."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from shared.api import keys
from shared.api.resource import ANCHORS, HIERARCHIES, NAMESPACES, Json
from shared.forest.features.history.lines import Lines, digest
from shared.forest.features.history.states import PARENT, State, namespace_fields, object_state, shorten
from shared.forest.records import Namespace

_LONGEST_NAME = 256

LIFETIME_KEYS = (keys.TTL, keys.EXTEND_UNTIL)
_ANCHOR_KEYS = (keys.ADOPT, keys.RELEASE, keys.DELETION_POLICY, keys.DELETE_NOW, *LIFETIME_KEYS)


@dataclass(frozen=True, slots=True)
class Note:
    user: str
    at: float
    old: State | None = None  # As it was stored.
    new: State | None = None  # As it was asked for. Even a refused creation has a UID of its own.
    branch: tuple[str, ...] = ()  # Its namespace from the root down, and then its user.

    @property
    def state(self) -> State:
        return self.old or self.new or State("", "", "", "")

    @property
    def is_loss(self) -> bool:
        """It only says that notes from within its branch were dropped for want of room."""
        return not (self.old or self.new)

    @property
    def key(self) -> str:
        """The time is the webhook's own, so that no caller can make one note replace another."""
        tree, team = (digest(self.branch[:depth])[:12] for depth in (1, 2))
        return f"{tree}.{team}.{digest(self.user, self.at, self.state.name, self.branch)}"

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
    if after and not (after.uid and max(len(after.uid), len(after.name)) <= _LONGEST_NAME):
        return None
    if after and after.digest:
        after = replace(after, fields={})  # The record takes them from what was stored.
    note = Note(shorten(user, _LONGEST_NAME), at, before, after, branch)
    return None if kind == HIERARCHIES.kind and note.sets(PARENT) is None else note


def is_unstored(kind: str, old: Json | None, new: Json | None, stored: Json | None) -> bool:
    """Say whether a request can still lie ahead. Nobody but admission knows a new object's UID until it is stored."""
    now, asked = stored["metadata"] if stored else {}, (old or new or {})["metadata"]
    if not stored or now["uid"] != asked.get("uid"):
        return not old
    if not (old and new):
        return bool(old) and "deletionTimestamp" not in now
    # What is recorded of these two lies in annotations, which do not count towards a generation.
    counter = "resourceVersion" if kind in (NAMESPACES.kind, ANCHORS.kind) else "generation"
    return bool(now.get(counter) == asked.get(counter))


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
