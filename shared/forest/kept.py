"""Objects that Hedgerow keeps for a claimant, and guards like copies: their marks, and the write that each needs."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Self

from shared.api import keys
from shared.api.resource import NAMESPACE_POLICIES, QUOTAS, RESOURCE_QUOTAS, Json, Resource
from shared.forest.copies.content import digest, project
from shared.forest.copies.generated_fields import without_generated
from shared.forest.copies.plans import is_counted
from shared.forest.copies.revocation import revocation
from shared.forest.ownership import Rank, asks_to_propagate

STEERING = (*keys.SELECTORS, keys.ENFORCE)  # The annotations that say where an object propagates.


def _digest(resource: Resource, item: Json) -> bytes:
    """Unlike a copy's digest, this covers the annotations that say where an object propagates."""
    annotations = item["metadata"].get("annotations") or {}
    return digest({"content": project(resource, item), "steering": list(map(annotations.get, STEERING))})


class Wanted(NamedTuple):
    """What a kept object is to hold, in whichever namespace."""

    resource: Resource
    name: str
    keeper: str
    body: Json
    digest: bytes
    stamp: bytes  # Unlike `digest`, this covers the fields that the cluster may fill in, such as a node port.
    replaces: Callable[[Json], bool] | None = None  # Whether a namespace's own object may be taken over.

    @classmethod
    def of(
        cls,
        resource: Resource,
        name: str,
        rank: Rank,
        keeper: str,
        body: Json,
        replaces: Callable[[Json], bool] | None = None,
    ) -> Self:
        given = body.get("metadata") or {}
        labels = (given.get("labels") or {}) | {keys.KEPT_BY: rank.word, keys.APP_MANAGED_BY: keys.GENERATOR}
        annotations = local_annotations(given) | {keys.KEEPER: keeper}
        body = body | resource.type_meta | {"metadata": {"labels": labels, "annotations": annotations}}
        stamp = digest(body)
        annotations[keys.KEPT_DIGEST] = stamp.hex()
        return cls(resource, name, keeper, body, _digest(resource, body), stamp, replaces)

    def within(self, namespace: str) -> Json:
        return self.body | {"metadata": self.body["metadata"] | {"name": self.name, "namespace": namespace}}


def local_annotations(metadata: Json) -> dict[str, str]:
    """Give a generated object's annotations, with the one that keeps it from propagating unless it asks to."""
    return (metadata.get("annotations") or {}) | ({} if asks_to_propagate(metadata) else {keys.NONE: "true"})


@dataclass(slots=True)
class Kept:
    """What the cache holds of a kept object."""

    uid: str
    version: str
    keeper: str
    digest: bytes
    stamp: bytes  # Stands for what was sent, from which the API server's defaults can make the content differ.
    terminating: bool = False
    grants: bool = False  # It is terminating, and still gives something that can be taken from it.
    in_force: bool = True  # A limit counts only once whoever enforces it has seen it.
    verified: bool = False  # It differs from what was sent only by defaults, or by another webhook's doing.

    @classmethod
    def read(cls, resource: Resource, item: Json) -> Self:
        metadata = item["metadata"]
        annotations, terminating = metadata.get("annotations") or {}, "deletionTimestamp" in metadata
        try:
            stamp = bytes.fromhex(annotations.get(keys.KEPT_DIGEST, ""))
        except ValueError:
            stamp = b""
        return cls(
            metadata.get("uid", ""),
            metadata.get("resourceVersion", ""),
            sys.intern(annotations.get(keys.KEEPER, "")),
            _digest(resource, item),
            stamp,
            terminating=terminating,
            grants=terminating and bool(revocation(resource, item)),
            in_force=_is_in_force(resource, item),
        )


def _is_in_force(resource: Resource, item: Json) -> bool:
    if resource.name in (QUOTAS.name, NAMESPACE_POLICIES.name):
        return bool(item.get("status"))
    return resource.name != RESOURCE_QUOTAS.name or is_counted(item)


def rank_of(metadata: Json) -> Rank:
    """Say from its labels who holds an object's name. A baseline's binding is known by its claim instead."""
    labels = metadata.get("labels") or {}
    if keys.INHERITED_FROM in labels:
        return Rank.COPY
    return next((rank for rank in Rank if labels.get(keys.KEPT_BY) == rank.word), Rank.OWN)


class Action(Enum):
    CREATE = auto()
    UPDATE = auto()
    VERIFY = auto()  # It was written as it should be, and differs. Only its body can tell whether that is drift.
    DELETE = auto()
    REVOKE = auto()  # Empty one that a finalizer keeps alive.


def plan_kept(wanted: Wanted | None, kept: Kept | None) -> Action | None:
    if not kept:
        return Action.CREATE if wanted else None
    if not wanted:
        return (Action.REVOKE if kept.grants else None) if kept.terminating else Action.DELETE
    if kept.stamp != wanted.stamp:
        return Action.UPDATE
    return None if kept.verified or kept.digest == wanted.digest else Action.VERIFY


def has_other_writers(resource: Resource, stored: Json) -> bool:
    """Say whether anybody but the writer of its marks has set a part of an object's content."""
    if not (entries := stored["metadata"].get("managedFields")):
        return True
    for entry in entries:
        fields = entry.get("fieldsV1") or {}
        labels, annotations = (
            (fields.get("f:metadata") or {}).get(f"f:{each}", {}) for each in ("labels", "annotations")
        )
        if f"f:{keys.KEPT_DIGEST}" in annotations:
            continue
        named = {"annotations": {key.removeprefix("f:"): "" for key in annotations if key != "."}}
        own = (without_generated(resource, {"metadata": named}).get("metadata") or {}).get("annotations")
        if labels or own or fields.keys() - {"f:metadata", "f:status"}:
            return True
    return False
