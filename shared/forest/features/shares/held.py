"""What is remembered of a Secret or ConfigMap that is delivered, is shared, or has a name that an offer wants."""

import sys
from dataclasses import dataclass
from typing import Self

from shared.api import keys
from shared.api.features import shares as api
from shared.api.features.shares import SHARES, Way
from shared.api.resource import Json, Resource
from shared.forest.copies.content import digest
from shared.forest.copies.revocation import revocation
from shared.forest.features.shares.offers import Offer, Ref
from shared.forest.features.shares.reflector import is_copy, is_mirror, is_true, reflection_of, reflector_offer
from shared.forest.features.shares.supplies import data_of
from shared.forest.ownership import Rank

# The annotations that Hedgerow keeps on a delivered object.
STAMPS = (keys.KEEPER, keys.NONE, api.REFLECTS, api.AUTO_REFLECTS, api.REFLECTED_VERSION)
_LABELS = {api.DELIVERED, keys.KEPT_BY, keys.APP_MANAGED_BY}
_LONGEST_PATH = 320


@dataclass(frozen=True, slots=True)
class Held:
    uid: str
    version: str
    way: Way | None = None  # None unless it is delivered.
    origin: Ref | None = None  # The offer that delivered it or, failing that, the source that it asks to mirror.
    pulls: bool = False
    offer: Offer | None = None  # What its own Reflector annotations offer.
    terminating: bool = False
    # These are known only of a delivered object.
    digest: bytes = b""
    type: str = ""
    stamps: tuple[str | None, ...] = ()
    immutable: bool = False
    plain: bool = False  # It holds nothing that an update has to preserve.
    grants: bool = False  # It is terminating, and still has data.

    @property
    def marks(self) -> dict[str, str | None]:
        return dict(zip(STAMPS, self.stamps, strict=True))

    @classmethod
    def read(cls, resource: Resource, item: Json) -> Self:
        metadata = item["metadata"]
        labels, annotations = metadata.get("labels") or {}, metadata.get("annotations") or {}
        identity = metadata.get("uid", ""), metadata.get("resourceVersion", "")
        terminating, way = "deletionTimestamp" in metadata, way_of(item)
        mirrored = _ref(resource.kind, annotations[api.REFLECTS]) if is_mirror(annotations) else None
        if is_copy(metadata):
            return cls(*identity)
        if not way:
            source = Ref(resource.kind, metadata.get("namespace", ""), metadata.get("name", ""))
            reflection = None if terminating else reflection_of(metadata)
            offer = reflection and reflector_offer(source, reflection, metadata.get("creationTimestamp") or "")
            pulls = mirrored is not None and not is_true(annotations, api.AUTO_REFLECTS)
            return cls(*identity, None, mirrored, pulls, offer or None, terminating)
        # A pulled mirror is its user's, who could write any label or annotation on it.
        stated = _ref(SHARES.kind if way is Way.SHARE else resource.kind, annotations.get(keys.KEEPER, ""))
        others = labels.keys() - _LABELS or annotations.keys() - {*STAMPS, api.REFLECTED_AT}
        return cls(
            *identity,
            way,
            mirrored if way is Way.PULLED else stated,
            pulls=way is Way.PULLED,
            terminating=terminating,
            digest=digest(data_of(item)),
            type=sys.intern(item.get("type") or ""),
            stamps=tuple(text and sys.intern(text[:_LONGEST_PATH]) for text in map(annotations.get, STAMPS)),
            immutable=bool(item.get("immutable")),
            plain=not (
                others or metadata.get("finalizers") or metadata.get("ownerReferences") or item.get("immutable")
            ),
            grants=terminating and bool(revocation(resource, item)),
        )


def way_of(item: Json) -> Way | None:
    """Anybody can set the label that names the way, but not the one of kept objects."""
    labels = item["metadata"].get("labels") or {}
    if api.DELIVERED not in labels:
        return None
    if labels.get(keys.KEPT_BY) != Rank.SHARE.word:
        return Way.PULLED
    return Way.PUSHED if labels[api.DELIVERED] == Way.PUSHED else Way.SHARE


def _ref(kind: str, path: str) -> Ref:
    namespace, _, name = path.strip()[:_LONGEST_PATH].partition("/")
    return Ref(kind, sys.intern(namespace.strip()), sys.intern(name.strip()))
