"""What a copy contains, and when two objects count as the same."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import orjson

from shared.api import keys, ownership_marks, unpropagated
from shared.api.resource import ROLE_BINDINGS, SECRETS, SERVICE_ACCOUNTS, Json, Resource
from shared.forest.copies import accounts
from shared.forest.copies.bindings import bare_accounts, bind_check, bound_role, is_vouched_for, seal, with_accounts_of
from shared.forest.copies.bodies import Body
from shared.forest.copies.generated_fields import with_generated, without_generated
from shared.forest.scope import Scope

_NOT_CONTENT = ("apiVersion", "kind", "metadata", "status")
_MOST_PLAIN_LINK_BYTES = 256


class Content(NamedTuple):
    """What every copy of one source holds."""

    body: Body
    digest: bytes
    barred: bool = False  # The body shows that this source never propagates.
    role: str = ""  # The Role that a binding names.
    seal: str = ""  # Stands for the subjects that get that Role, if any do.
    # What the copies of some bindings hold instead.
    pinned: "Content | None" = None  # Its bare ServiceAccounts have the source's namespace.
    emptied: "Content | None" = None  # It has no subjects, since nobody vouches for its granting any Role of that name.
    unchecked: bool = False  # Such a binding was never asked about, so it may be older than the check.
    # Of a ServiceAccount.
    few_links: tuple[str, ...] = ()
    many_links: Body | None = None  # A tenant chooses how many there are, so these are evicted with the body.
    lists: Body | None = None  # The name and the lists of a source that has links.
    blank: bool = False  # The cluster made it, and nothing is lost with it.

    @property
    def projection(self) -> Json:
        """A new decoding each time. In the controller, use it only within `SourceReconciler.with_body`."""
        return self.body.decode()

    @property
    def links(self) -> Sequence[str]:
        """The Secrets that an account's copy lists only if they arrive too. Use it only if `can_be_planned`."""
        return self.many_links.decode()["names"] if self.many_links else self.few_links

    def may_link(self, secrets: Collection[str]) -> bool:
        return self.many_links is not None or any(each in secrets for each in self.few_links)

    @property
    def bodies(self) -> list[Body]:
        variants = [each.body for each in (self, self.pinned, self.emptied) if each]
        return variants + [each for each in (self.lists, self.many_links) if each]

    @property
    def is_whole(self) -> bool:
        return self.body.text is not None

    @property
    def can_be_planned(self) -> bool:
        """Plans need only the digest, except for an account whose copies differ by namespace."""
        return self.is_whole or not self.lists

    def refill(self, same: "Content") -> None:
        for own, other in zip(self.bodies, same.bodies, strict=True):
            own.text = other.text


def project(resource: Resource, item: Json) -> Json:
    """Reduce an object to the part that is copied, compared and guarded."""
    item = without_generated(resource, item)
    metadata = item.get("metadata") or {}
    projection = {field: value for field, value in item.items() if field not in _NOT_CONTENT}
    projection["metadata"] = {field: _public(metadata.get(field) or {}) for field in ("labels", "annotations")}
    return projection


def digest(projection: Json) -> bytes:
    """Give a short hash, or nothing for an object that is nested too deeply to be written out again."""
    return _hashed(_encoded(projection))


def _encoded(projection: Json) -> bytes:
    try:
        return orjson.dumps(projection, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        return b""


def _hashed(text: bytes) -> bytes:
    return text and hashlib.blake2b(text, digest_size=16).digest()


def is_barred(resource: Resource, source: Json) -> bool:
    return resource.name == SECRETS.name and source.get("type") in unpropagated.SECRET_TYPES


def content_of(resource: Resource, source: Json, scope: Scope) -> Content:
    if is_barred(resource, source):
        return Content(Body.of(b"{}"), b"", barred=True)
    projection = project(resource, source)
    labels = projection["metadata"]["labels"] | {keys.APP_MANAGED_BY: keys.GROUP}
    projection["metadata"] = {
        "labels": ownership_marks.without(labels, scope.unpropagated_labels),
        "annotations": ownership_marks.without(projection["metadata"]["annotations"], scope.unpropagated_annotations),
    }
    # A mark's controller would take a copy for its own.
    for mark in (*unpropagated.MARKS.get(resource.name, ()), *unpropagated.REQUESTS.get(resource.name, ())):
        projection["metadata"][mark.field].pop(mark.key, None)
    if resource.name == SERVICE_ACCOUNTS.name:
        return _of_account(projection, source)
    return _with_variants(projection, source) if resource.name == ROLE_BINDINGS.name else _measured(projection)


def _measured(projection: Json) -> Content:
    text = _encoded(projection)
    return Content(Body.of(text or _encoded({"metadata": projection["metadata"]})), _hashed(text))


def _of_binding(projection: Json) -> Content:
    return _measured(projection)._replace(role=bound_role(projection), seal=seal(projection))


def _with_variants(projection: Json, binding: Json) -> Content:
    content = _of_binding(projection)
    if bare_accounts(binding):
        pinned = with_accounts_of(binding["metadata"]["namespace"], projection)
        content = content._replace(pinned=_of_binding(pinned))
    if seal(binding) and not is_vouched_for(binding):
        emptied = {field: value for field, value in projection.items() if field != "subjects"}
        content = content._replace(emptied=_of_binding(emptied), unchecked=bind_check(binding) is None)
    return content


def _of_account(projection: Json, account: Json) -> Content:
    content, metadata = _measured(projection), projection["metadata"]
    bare = projection.keys() == {"metadata"} and not metadata["annotations"]
    blank = bare and metadata["labels"].keys() <= {keys.APP_MANAGED_BY} and accounts.is_stock(account)
    if not (links := accounts.links(account)):
        return content._replace(blank=blank)
    lists = accounts.lists_with(account, set(links)) | {"metadata": {"name": account["metadata"].get("name", "")}}
    content, names = content._replace(lists=Body.of(_encoded(lists)), blank=blank), _encoded({"names": links})
    if len(names) > _MOST_PLAIN_LINK_BYTES:
        return content._replace(many_links=Body.of(names))
    return content._replace(few_links=tuple(links))


def with_links(content: Content, links: Collection[str]) -> Content:
    """Give what a ServiceAccount's copy holds where these of its Secrets arrive."""
    if not links or not content.lists:
        return content
    return _measured(content.projection | accounts.lists_with(content.lists.decode(), set(links)))


def new_copy(resource: Resource, content: Content, origin: str, namespace: str, name: str) -> Json:
    projection = content.projection
    metadata = projection["metadata"]
    labels = metadata["labels"] | {keys.INHERITED_FROM: origin}
    own = metadata | {"name": name, "namespace": namespace, "labels": labels}
    if resource.name == SERVICE_ACCOUNTS.name and (links := accounts.links(projection | {"metadata": own})):
        own["annotations"] = own["annotations"] | {keys.INHERITED_SECRETS: ",".join(links)}
    return projection | resource.type_meta | {"metadata": own}


def overlay(resource: Resource, copy: Json, stored: Json) -> Json:
    """Make the update that turns `stored` into `copy`, and keeps what belongs to the cluster or to others."""
    kept = ("uid", "resourceVersion", "finalizers", "ownerReferences")
    metadata = copy["metadata"] | {field: stored["metadata"][field] for field in kept if field in stored["metadata"]}
    # For a kind without a status subresource, leaving the status out would erase it.
    status = {"status": stored["status"]} if "status" in stored else {}
    if not digest(status):  # Tenants may write a copy's status, and must not be able to stop its updates that way.
        status = {}
    return with_generated(resource, copy | status | {"metadata": metadata}, stored)


def same_copy(resource: Resource, one: Json, other: Json) -> bool:
    """Say whether two versions of a copy differ only in what its users may change."""
    one, other = without_generated(resource, one), without_generated(resource, other)
    # By digest, since Python holds 1 and true to be equal.
    before, after = project(resource, one), project(resource, other)
    return (digest(before) or before) == (digest(after) or after) and all(
        (one["metadata"].get(field) or {}) == (other["metadata"].get(field) or {})
        for field in ("labels", "annotations")
    )


def _public(pairs: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in pairs.items() if not keys.is_hnc_key(key)}
