"""One write that the controller would make."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from shared.api import keys
from shared.api.names import quote, quote_all
from shared.api.resource import NAMESPACES, Resource
from shared.forest.copies.bindings import Grant
from shared.forest.metadata.wanted import OWN_NOTES

# The notes that a preview does not show.
NOTES = OWN_NOTES - {keys.INHERITED_METADATA}


class Verb(StrEnum):
    CREATE = "create"
    UPDATE = "update"
    DELETE = "delete"


class Change(NamedTuple):
    verb: Verb
    resource: Resource
    namespace: str
    name: str
    detail: str  # For people. It names an object's fields, and never quotes their content.
    bookkeeping: bool = False  # Only a status, a finalizer, the has-children label or one of the NOTES changes.
    origin: str = ""  # For a copy, the namespace of its source.
    grant: Grant | None = None  # For a RoleBinding that is no copy, what it would grant.

    @property
    def subject(self) -> str:
        return f"{self.resource.kind} {quote('/'.join(filter(None, (self.namespace, self.name))))}"

    def __str__(self) -> str:
        return f"{self.verb} {self.subject}: {self.detail}"


def describe_patch(noun: str, patch: Mapping[str, str | None]) -> list[str]:
    """Put a merge patch of labels or annotations into words."""
    added = sorted(f"{key}={value}" for key, value in patch.items() if value is not None)
    removed = sorted(key for key, value in patch.items() if value is None)
    return [
        f"{verb} {noun}{'s' if texts[1:] else ''} {quote_all(texts)}"
        for verb, texts in (("set", added), ("remove", removed))
        if texts
    ]


def namespace_update(name: str, labels: Mapping[str, str | None], annotations: Mapping[str, str | None]) -> Change:
    """Describe the merge patches of a namespace. The notes are mentioned only if nothing else changes."""
    shown = {key: value for key, value in annotations.items() if key not in NOTES}
    parts = [*describe_patch("label", labels), *describe_patch("annotation", shown)]
    bookkeeping = not shown and labels.keys() <= {keys.HAS_CHILDREN}
    return Change(Verb.UPDATE, NAMESPACES, "", name, ", ".join(parts) or "record its ancestry", bookkeeping)
