"""What the history remembers of a namespace, a quota or a policy."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from shared.api import keys
from shared.api.lifetimes import spell_time
from shared.api.resource import NAMESPACES, SECRETS, Json
from shared.forest.copies.content import digest
from shared.forest.hierarchy.cascades import is_going
from shared.forest.records import Namespace
from shared.forest.tree import Forest

# A namespace's fields.
PARENT = "parent"
SUBNAMESPACE = "subnamespace"
EXPIRES = "expiresAt"
KEPT_UNTIL = "keptUntil"

MORE = "(more)"
STATE_BYTES = 8192
_LONGEST_TEXT = 200
_DEEPEST = 12

Fields = dict[str, str]


@dataclass(frozen=True, slots=True)
class State:
    kind: str
    namespace: str  # For a namespace, its own name.
    name: str
    uid: str
    created: float = 0
    version: int = 0
    fields: Fields = field(default_factory=dict)
    digest: str = ""  # Of a whole spec, since `fields` may leave something out.
    going: bool = False
    above: str = ""  # The UID of the namespace that comes next in a namespace's lineage.
    placed: int = 0  # The version of its HierarchyConfiguration.

    @property
    def is_namespace(self) -> bool:
        return self.kind == NAMESPACES.kind

    @property
    def gist(self) -> tuple[object, ...]:
        """Gather what a record can be about, which a new version alone is not."""
        return self.uid, self.digest or self.fields, self.going, self.above


@dataclass(frozen=True, slots=True)
class Sighting:
    """A state that the API server is known to have stored."""

    state: State
    at: float
    live: bool = True  # A watch reported it as it happened. Otherwise it is older than `at`.
    gone: bool = False
    anchor: str = ""  # The UIDs of the namespace's anchor and HierarchyConfiguration at that moment.
    hierarchy: str = ""
    expired: str = ""  # The UID of the namespace whose expiry takes this one with it, which may be its own.
    generated: bool = False  # It says that Hedgerow made it.
    doomed: bool = False  # It is going, and so was a namespace above or around it at that moment.


def number(version: str) -> int:
    return int(version) if version.isdecimal() else 0


def seconds(timestamp: str | None) -> float:
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else 0


def object_state(kind: str, item: Json, fields: Fields | None = None) -> State:
    """Read a quota or a policy, or with `fields` any other object."""
    metadata, spec = item["metadata"], item.get("spec") or {}
    name = metadata.get("name", "")
    return State(
        kind,
        name if kind == NAMESPACES.kind else metadata.get("namespace", ""),
        name,
        metadata.get("uid", ""),
        seconds(metadata.get("creationTimestamp")),
        number(metadata.get("resourceVersion", "")),
        bounded(dict(_flatten("", spec, 0)) if fields is None else fields, STATE_BYTES),
        (digest({"spec": spec}).hex() or "too deep") if fields is None else "",
        "deletionTimestamp" in metadata,
    )


def sight_object(kind: str, item: Json, at: float, *, live: bool) -> Sighting:
    labels = item["metadata"].get("labels") or {}
    generated = keys.INHERITED_FROM in labels or keys.KEPT_BY in labels
    return Sighting(object_state(kind, item), at, live, generated=generated)


def sight_namespace(forest: Forest, name: str, at: float, *, live: bool) -> Sighting:
    namespace, hierarchy = forest.namespaces[name], forest.hierarchies.get(name)
    above, anchor = forest.namespaces.get(forest.above(name)), forest.anchor(namespace.owner, name)
    state = State(
        NAMESPACES.kind,
        name,
        name,
        namespace.uid,
        seconds(namespace.created),
        number(namespace.version),
        namespace_fields(namespace, forest.last_known_parent(name)),
        going=namespace.terminating,
        above=above.uid if above else "",
        placed=number(hierarchy.version) if hierarchy else 0,
    )
    uids = anchor.uid if anchor else "", hierarchy.uid if hierarchy else ""
    doomed = namespace.terminating and above is not None and is_going(forest, above.name)
    return Sighting(state, at, live, False, *uids, _expired_with(forest, name), doomed=doomed)


def namespace_fields(namespace: Namespace, parent: str) -> Fields:
    fields = {PARENT: parent, SUBNAMESPACE: namespace.owner and "true"}
    if lifetime := namespace.lifetime:
        fields[EXPIRES] = spell_time(lifetime.expires)
    if set_aside := namespace.set_aside:
        fields[KEPT_UNTIL] = spell_time(set_aside.until)
    return {key: value for key, value in fields.items() if value}


def _expired_with(forest: Forest, name: str) -> str:
    namespace = forest.namespaces[name]
    if set_aside := namespace.set_aside:
        return namespace.uid if set_aside.expired else ""
    for member in forest.last_known_lineage(name) if namespace.terminating else ():
        if not (anchor := forest.anchor(forest.namespaces[member].owner, member)):
            break
        if anchor.expired and anchor.terminating:
            return forest.namespaces[member].uid
    return ""


def _flatten(path: str, value: object, depth: int) -> Iterator[tuple[str, str]]:
    """Give each value by its path. Of a Secret within a spec, only the name is given."""
    if isinstance(value, dict) and "apiVersion" in value and str(value.get("kind")).lower() == SECRETS.kind.lower():
        metadata = value.get("metadata")
        value = {"kind": SECRETS.kind, "name": metadata.get("name", "") if isinstance(metadata, dict) else ""}
    if not isinstance(value, dict | list):
        yield path, value if isinstance(value, str) else json.dumps(value)
    elif depth >= _DEEPEST:
        yield path, "..."
    elif isinstance(value, dict):
        for key in sorted(value):
            yield from _flatten(f"{path}.{key}" if path else key, value[key], depth + 1)
        if path and not value:
            yield path, "{}"
    elif any(isinstance(each, dict | list) for each in value):
        for place, each in enumerate(value):
            yield from _flatten(f"{path}[{place}]", each, depth + 1)
    else:
        yield path, json.dumps(value, ensure_ascii=False)


def shorten(text: str, longest: int = _LONGEST_TEXT) -> str:
    return text if len(text) <= longest else f"{text[: longest - 3]}..."


def bounded(fields: Mapping[str, str], room: int) -> Fields:
    """Keep the first fields that fit in so many bytes of JSON, and count the rest."""
    kept: Fields = {}
    for place, pair in enumerate(fields.items()):
        key, value = map(shorten, pair)
        if (room := room - len(json.dumps([key, value]))) < 0:
            return kept | {MORE: f"{len(fields) - place} fields"}
        kept[key] = value
    return kept
