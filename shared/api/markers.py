"""Markers: short-lived objects in Hedgerow's own namespace that do nothing, and whose writes show how far a watch is.

Admission makes up a mark and stores it in the request, a ConfigMap. The controller copies it to a marker of each kind
that the request names. A watch is ordered, so one that reports the mark has reported every earlier write of its kind.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

from shared.api import keys
from shared.api.resource import (
    ANCHORS,
    CONFIG_MAPS,
    HIERARCHIES,
    NAMESPACE_POLICIES,
    NAMESPACES,
    RBAC_GROUP,
    ROLE_BINDINGS,
    ROLES,
    SECRETS,
    Json,
    Resource,
)

NAME = "hedgerow.marker"  # No namespace can have this name, so an anchor with it asks for none.
MARKS = f"{keys.GROUP}/marks"
_KINDS = f"{keys.GROUP}/marked-kinds"
_LONGEST_MARK = 32

# The request is the marker of ConfigMaps, and Hedgerow's namespace that of Namespaces.
KINDS: Mapping[str, Resource] = {
    kind.name: kind
    for kind in (CONFIG_MAPS, NAMESPACES, HIERARCHIES, ANCHORS, NAMESPACE_POLICIES, ROLES, ROLE_BINDINGS, SECRETS)
}
_FIXED_NAMES = {HIERARCHIES: keys.HIERARCHY_NAME, NAMESPACE_POLICIES: keys.POLICY_NAME}
_CONTENT: Mapping[Resource, Json] = {
    ROLE_BINDINGS: {"roleRef": {"apiGroup": RBAC_GROUP, "kind": ROLES.kind, "name": NAME}}
}
# One that a backup brought back would stay until its next use.
_LABELS = {"velero.io/exclude-from-backup": "true"}


class MarkRequest(NamedTuple):
    uid: str
    version: str
    mark: str
    kinds: list[Resource]

    @classmethod
    def read(cls, item: Json) -> Self:
        metadata = item["metadata"]
        named = (metadata.get("annotations") or {}).get(_KINDS, "").split(",")
        kinds = [kind for name, kind in KINDS.items() if name in named]
        return cls(metadata["uid"], metadata["resourceVersion"], marks_on(item)[:_LONGEST_MARK], kinds)


def request_for(home: str, mark: str, kinds: Iterable[Resource]) -> Json:
    request = marker(CONFIG_MAPS, home, mark)
    request["metadata"]["annotations"][_KINDS] = ",".join(sorted(kind.name for kind in kinds))
    return request


def name_of(kind: Resource, home: str) -> str:
    return home if kind == NAMESPACES else _FIXED_NAMES.get(kind, NAME)


def marker(kind: Resource, home: str, marks: str) -> Json:
    metadata = {"name": name_of(kind, home), "namespace": home, "labels": _LABELS, "annotations": {MARKS: marks}}
    return kind.type_meta | {"metadata": metadata} | _CONTENT.get(kind, {})


def is_anchor_marker(anchor: Json) -> bool:
    """For a reader that does not know which namespace is Hedgerow's."""
    return anchor["metadata"]["name"] == NAME and bool(marks_on(anchor))


def marks_on(item: Json) -> str:
    return str((item["metadata"].get("annotations") or {}).get(MARKS, ""))
