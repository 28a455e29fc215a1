"""Checks on Shares and consents, on the objects that are delivered, and on Reflector's sources."""

import asyncio
from collections.abc import Callable, Collection
from functools import partial

from shared.admission.features.shares import consent_pins, pulled_mirrors, reflected_sources, share_pins, shares
from shared.api.features import shares as api
from shared.api.features.shares import MOST_SHARES, SHAREABLE, SHARES, TRUSTED, Reflector
from shared.api.names import quote, quote_all
from shared.api.policies import Fault
from shared.api.resource import NAMESPACES, Json, Resource
from shared.forest.copies.sources import mark_against
from shared.forest.features.shares.held import way_of
from shared.forest.features.shares.offers import Offer, StoredShare, Targeted
from shared.forest.features.shares.reflector import is_mirror, reflection_of
from shared.forest.features.shares.supplies import data_of, supply_of
from shared.forest.features.shares.trust import is_tenants_label, named_in, next_pins, read_pins, reflector_of, to_pin
from shared.forest.policy.policies import CLUSTER, Policy
from shared.kube.client import Query
from shared.kube.errors import ApiError
from shared.live.policies import read_policy
from webhook.policy.policies import invalid_policy
from webhook.runtime import Approval, Context, Denial, PolicyChange, Request, Route, shapes

_MOST_SINGLE_READS = 16
_BY_PLURAL = {kind.plural: kind for kind in SHAREABLE.values()}


async def pin_names(named: Callable[[Json], Collection[str]], context: Context, request: Request) -> Approval | None:
    """Bind each newly named namespace to its UID. Whatever the caller wrote in the annotation is replaced."""
    before, names = request.read(named)
    if names is None:
        return None
    asked = request.annotations.get(TRUSTED, "")
    stored = (request.old["metadata"].get("annotations") or {}).get(TRUSTED, "") if request.old else ""
    fresh = await _read_uids(context, to_pin(names, before or (), asked))
    if free := sorted(name for name, uid in fresh.items() if not uid):
        request.warn(
            f"there is no namespace {quote_all(free, 3)}. One that an operator creates will be trusted; "
            f"for a subnamespace, then set the annotation {TRUSTED}={api.RENEW} here"
        )
    pins = next_pins(names, read_pins(stored), fresh)
    return Approval() if pins == asked else request.annotate(TRUSTED, pins)


def _targets(item: Json) -> Collection[str]:
    targets = StoredShare.read(item).targets
    return targets.names if targets else ()


def _consenting(item: Json) -> Collection[str]:
    return named_in(Policy.read(item))


async def _read_uids(context: Context, names: Collection[str]) -> dict[str, str]:
    found = dict.fromkeys(names, "")
    if len(names) > _MOST_SINGLE_READS:
        pages = context.client.pages(NAMESPACES, Query(metadata_only=True))
        items = [each async for page in pages for each in page["items"] if each["metadata"]["name"] in found]
    else:
        reads = (context.client.find(NAMESPACES, name, metadata_only=True) for name in names)
        items = list(filter(None, await asyncio.gather(*reads)))
    living = (each["metadata"] for each in items if "deletionTimestamp" not in each["metadata"])
    return found | {each["name"]: each["uid"] for each in living}


async def validate(context: Context, request: Request) -> None:
    old, new = request.read(StoredShare.read)
    if not new or (old and (old.offer, old.faults) == (new.offer, new.faults)):
        return
    if not (offer := new.offer) or not new.targets:
        raise Denial.invalid(SHARES.kind, request.name, new.faults)
    refused, source, home = f"cannot write Share {quote(request.name)}", offer.source, request.namespace
    if not context.scope.governs(home):
        why = context.scope.why_ungoverned(home)
        raise Denial.forbidden(f"{refused}: nothing is shared from namespace {quote(home)}, since {why}")
    # This comes first, since the other denials tell of the source. It holds for one that does not exist yet, too.
    await _require_reader(context, request, offer.resource, source.name, refused)
    faults = await _faults_of_source(context, request, offer, old) + await _faults_of_targets(context, new.targets, old)
    if faults:
        raise Denial.invalid(SHARES.kind, request.name, faults)
    if not old and len(await context.client.find_all(SHARES, Query(home, metadata_only=True))) >= MOST_SHARES:
        raise Denial.forbidden(f"{refused}: a namespace may have at most {MOST_SHARES} Shares; delete one first")


async def _require_reader(context: Context, request: Request, kind: Resource, name: str, refused: str) -> None:
    if not await context.may(request, "get", kind, request.namespace, name):
        raise Denial.forbidden(
            f"{refused}: user {quote(request.username)} may not get {kind.kind} {quote(name)} in "
            f"{quote(request.namespace)}, and so may not share it; ask someone who may"
        )


async def _faults_of_source(context: Context, request: Request, offer: Offer, old: StoredShare | None) -> list[Fault]:
    """Refuse only new faults, so that a Share can always be narrowed."""
    kind, name, before = offer.resource, offer.source.name, old.offer if old else None
    if before and (before.source, before.name, before.keys) == (offer.source, offer.name, offer.keys):
        return []
    for field, each in (("spec.source.name", name), ("spec.as", offer.name)):
        if mark := mark_against(kind, {"name": each}, context.scope):
            return [Fault(field, f"a {kind.kind} with the {mark} stays in its namespace")]
    try:
        source = await context.client.find(kind, name, request.namespace)
    except ApiError as error:
        if error.code != 403:
            raise
        return []  # Its status says which right Hedgerow lacks.
    supply = supply_of(offer, source, context.scope)
    if supply.barred:
        return [Fault("spec.source", f"{kind.kind} {quote(name)} cannot be shared, since {supply.barred}")]
    if not supply.body:
        request.warn(f"there is no {kind.kind} {quote(name)} yet. It is shared as soon as there is")
    return [Fault("spec.keys", f"{kind.kind} {quote(name)} has no key {quote(key)}") for key in supply.missing_keys[:5]]


async def _faults_of_targets(context: Context, targets: Targeted, old: StoredShare | None) -> list[Fault]:
    if not targets.selector or (old and old.targets and old.targets.selector == targets.selector):
        return []
    cluster = await read_policy(context.client, CLUSTER)
    advice = "select by a label that only operators set, or name subtrees"
    return [
        Fault("spec.to.selector", f"tenants can set {quote(each.key)} on their own namespaces; {advice}")
        for each in targets.selector
        if is_tenants_label(context.feed.forest, cluster, each.key)
    ]


async def check_reflector(_context: Context, request: Request, change: PolicyChange) -> None:
    old, new = (each.faults_in(Reflector) if each else () for each in change)
    if faults := [fault for fault in new if fault not in old]:
        raise invalid_policy(request, faults)


async def validate_source(context: Context, request: Request) -> None:
    kind = _BY_PLURAL.get(request.resource.name)
    old, new = request.read(lambda item: reflection_of(item["metadata"]))
    if not kind or not new or new == old or not reflector_of(context.feed.policies.by_origin):
        return
    refused = f"cannot set Reflector's annotations on {kind.kind} {quote(request.name)}"
    await _require_reader(context, request, kind, request.name, refused)
    for fault in new.faults:
        request.warn(f"the annotation {fault}")


async def validate_pulled(_context: Context, request: Request) -> None:
    """Its user may delete a pulled mirror, or take it back. Anything else that is delivered is a kept object."""
    old, new = request.read(lambda item: way_of(item) and (data_of(item), bool(item.get("immutable"))))
    if old and new and old != new and is_mirror(request.annotations):
        raise Denial.forbidden(
            f"cannot change the data of {quote(request.name)}: it mirrors {quote(request.annotations[api.REFLECTS])}; "
            f"change it there, or remove the annotation {api.REFLECTS} to make it your own"
        )


SHARE_ROUTES = (
    Route(pulled_mirrors, validate_pulled),
    Route(reflected_sources, validate_source),
    Route(shares, validate, shapes.ANY_SPEC),
    Route(share_pins, partial(pin_names, _targets), shapes.ANY_SPEC),
    Route(consent_pins, partial(pin_names, _consenting), shapes.POLICY),
)
