"""What an offer takes from its source, and which sources are never shared."""

from collections.abc import Mapping
from typing import NamedTuple

import orjson

from shared.api import keys
from shared.api.features.shares import DELIVERED
from shared.api.names import quote
from shared.api.resource import SECRETS, Json, Resource
from shared.forest.copies.bodies import Body
from shared.forest.copies.content import digest, is_barred
from shared.forest.copies.sources import mark_against
from shared.forest.features.shares.offers import Offer
from shared.forest.features.shares.reflector import is_copy, is_mirror
from shared.forest.scope import Scope

DATA_FIELDS = ("data", "binaryData")
OPAQUE = "Opaque"
# The API server refuses a Secret of these types unless it has all the keys of one of the groups.
_NEEDED_KEYS: Mapping[str, tuple[set[str], ...]] = {
    "kubernetes.io/basic-auth": ({"username"}, {"password"}),
    "kubernetes.io/dockercfg": ({".dockercfg"},),
    "kubernetes.io/dockerconfigjson": ({".dockerconfigjson"},),
    "kubernetes.io/ssh-auth": ({"ssh-privatekey"},),
    "kubernetes.io/tls": ({"tls.crt", "tls.key"},),
}


class Supply(NamedTuple):
    """The digest never leaves the process, since a short secret could be guessed from it."""

    body: Body | None = None  # None if there is nothing to deliver.
    digest: bytes = b""
    type: str = ""
    version: str = ""
    missing_keys: tuple[str, ...] = ()
    barred: str = ""  # Why a source that exists is never shared.


def data_of(item: Json) -> Json:
    return {field: item[field] for field in DATA_FIELDS if item.get(field)}


def why_barred(resource: Resource, item: Json, scope: Scope) -> str:
    metadata = item["metadata"]
    if is_copy(metadata):
        return (
            f"it is inherited from {quote(metadata['labels'][keys.INHERITED_FROM])}, and only its source can be shared"
        )
    if DELIVERED in (metadata.get("labels") or ()) or is_mirror(metadata.get("annotations") or {}):
        return "it is itself shared from elsewhere, and only its source can be shared"
    if keeper := (metadata.get("labels") or {}).get(keys.KEPT_BY):
        return f"Hedgerow keeps it for a {quote(keeper)[1:-1]}"
    if is_barred(resource, item):
        return f"its type {item['type']} keeps it in its namespace"
    return f"its {mark} keeps it in its namespace" if (mark := mark_against(resource, metadata, scope)) else ""


def supply_of(offer: Offer, source: Json | None, scope: Scope) -> Supply:
    if not source or "deletionTimestamp" in source["metadata"]:
        return Supply()
    if barred := why_barred(offer.resource, source, scope):
        return Supply(barred=barred)
    data = data_of(source)
    if offer.keys:
        data = data_of({field: {k: held[k] for k in offer.keys if k in held} for field, held in data.items()})
    present = {key for held in data.values() for key in held}
    kind = (source.get("type") or OPAQUE) if offer.resource == SECRETS else ""
    if kind in _NEEDED_KEYS and not any(needed <= present for needed in _NEEDED_KEYS[kind]):
        kind = OPAQUE
    missing = tuple(sorted(set(offer.keys or ()) - present))
    return Supply(Body.of(orjson.dumps(data)), digest(data), kind, source["metadata"]["resourceVersion"], missing)
