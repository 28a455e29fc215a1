"""Who changed what: an entry of the history, and the kind in which entries are published."""

from dataclasses import dataclass, field, fields
from enum import StrEnum

from pydantic import Field

from shared.api import keys
from shared.api.models import Model
from shared.api.resource import NAMESPACES, Json, Resource

HISTORIES = Resource(keys.POLICY_GROUP, keys.POLICY_VERSION, "namespacehistories", "NamespaceHistory")

# In Hedgerow's own namespace.
REQUEST_PAGES = ("hedgerow-requests", *(f"hedgerow-requests-{number}" for number in range(1, 8)))
REQUESTS = f"{keys.GROUP}/requests"  # Labels those.
HISTORY_OF = f"{keys.GROUP}/history-of"  # Labels a tree's records.
LAST_SEEN = f"{keys.GROUP}/last-seen"  # Labels a page of what the controller last saw.
LINES = "lines"  # The key of the content of these two.

EVENT_SOURCE = "hedgerow-history"
UNKNOWN = "unknown"


class Action(StrEnum):
    CREATED = "Created"
    CHANGED = "Changed"
    MOVED = "Moved"
    ADOPTED = "Adopted"
    RELEASED = "Released"
    SET_ASIDE = "SetAside"
    RESTORED = "Restored"
    EXPIRED = "Expired"
    DELETED = "Deleted"


@dataclass(frozen=True, slots=True)
class Entry:
    id: str
    time: str
    action: str
    kind: str
    namespace: str = ""
    name: str = ""
    uid: str = ""
    path: tuple[str, ...] = ()
    user: str = ""
    candidates: tuple[str, ...] = ()
    cause: str = ""
    before: dict[str, str] = field(default_factory=dict)
    after: dict[str, str] = field(default_factory=dict)

    @property
    def who(self) -> str:
        return self.user or " or ".join(self.candidates) or UNKNOWN

    @property
    def subject(self) -> str:
        return self.kind if self.kind == NAMESPACES.kind else f"{self.kind}/{self.name}"

    @property
    def change(self) -> str:
        """Say in one line what differs."""

        def spell(key: str) -> str:
            if self.action == Action.CREATED:
                return f"{key}: {self.after[key]}"
            if self.action == Action.DELETED:
                return f"{key}: {self.before[key]}"
            # Each side of a move is shown only to those who may see it.
            absent = "(hidden)" if self.action == Action.MOVED else "(none)"
            before, after = (side.get(key, absent) or "(none)" for side in (self.before, self.after))
            return f"{key}: {before} -> {after}"

        return ", ".join(map(spell, sorted(self.before | self.after)))

    def document(self) -> Json:
        return {name: getattr(self, name) for name in FIELDS} | {
            "path": list(self.path),
            "candidates": list(self.candidates),
        }


FIELDS = tuple(each.name for each in fields(Entry))


class HistoryRecord(Model):
    id: str = Field(description="The same wherever this change is shown, the log and the Event included.")
    time: str = Field(description="When it happened, in UTC.")
    action: str = Field(description=f"One of {', '.join(Action)}.")
    kind: str = Field(description="Namespace, or the kind of the quota or policy.")
    namespace: str = Field("", description="The namespace that changed, or that holds the object.")
    name: str = Field("", description="The object's name.")
    uid: str = Field("", description="The object's UID, which tells it from others that had its name.")
    path: list[str] = Field([], description="The namespace after its ancestors.")
    user: str = Field("", description="Who asked for it, as the API server named them. Absent if that is unknown.")
    candidates: list[str] = Field([], description="Those who asked for this very change, if it could be any of them.")
    cause: str = Field("", description="What led to it, if the user did not ask for it directly.")
    before: dict[str, str] = Field({}, description="The fields that changed, as they were.")
    after: dict[str, str] = Field({}, description="The fields that changed, as they became.")


class NamespaceHistory(Model):
    """Who changed a namespace, and what was once below it. Hedgerow writes it, and `kubectl hns history` reads it."""

    records: list[HistoryRecord] = Field([], description="The oldest first.")
