"""Guards the objects that Hedgerow keeps for a claimant, by the same rules as copies."""

from shared.api import keys
from shared.api.names import quote
from shared.api.resource import Json, Resource
from shared.forest.feature_list import KEEPERS
from shared.forest.ownership import Claimant
from shared.live.policies import read_claimant
from webhook.copies.copies import Guard, check_change, is_teardown, own_objects_advice
from webhook.copies.sources import unless_unreadable
from webhook.hierarchy.restores import already_exists, is_restored
from webhook.runtime import Context, Denial, Request


def _mark(item: Json | None) -> str | None:
    return (item["metadata"].get("labels") or {}).get(keys.KEPT_BY) if item else None


def _keeper(item: Json) -> tuple[type[Claimant] | None, str]:
    kind = next((each for each in KEEPERS if each.rank.word == _mark(item)), None)
    return kind, Claimant.keeper_of(item["metadata"])


def _guard(item: Json) -> Guard:
    claimant, keeper = _keeper(item)
    named = f"{claimant.kind.kind if claimant else 'the ' + str(_mark(item))[:63]} {quote(keeper)}"
    return Guard(f"it is kept by {named}", "ask its author to change that")


async def validate(context: Context, request: Request) -> None:
    old, new, word = request.old, request.new, _mark(request.old)
    kind = str((new or old or {}).get("kind") or "object")[:63]
    resource = Resource(request.resource.group, "", request.resource.resource, kind)
    subject = f"{kind} {quote(request.name)}"
    if not context.scope.manages(request.namespace):
        return
    if request.sub_resource == "scale":
        await _check_scale(context, request)
    if word is None and _mark(new) is None:
        return
    if not old and await _is_restored(context, request, resource):
        raise already_exists(
            f"{subject} was not stored: label {quote(keys.KEPT_BY)} marks it as one that Hedgerow makes; "
            "restore what it is made from, or leave that label off an object of your own"
        )
    if not old or (new and _mark(new) != word):
        raise Denial.forbidden(
            f"cannot add, change or remove label {quote(keys.KEPT_BY)} on {subject}: it marks the objects that "
            "Hedgerow keeps; leave that label as it is, or off an object of your own"
        )
    guard = _guard(old)
    if new:
        await check_change(context, request, resource, old, new, guard)
    elif not (await is_teardown(context, request) or await _may_clear_away(context, request, old)):
        raise guard.denial(f"delete {subject}", f"{guard.advice}. {own_objects_advice(resource, request.namespace)}")


async def _check_scale(context: Context, request: Request) -> None:
    if request.keeps_spec:
        return
    catalogue = context.feed.kinds.catalogue or await context.feed.kinds.read_catalogue()
    if served := catalogue.find(request.resource.group, request.resource.resource):
        with unless_unreadable(served.resource):
            item = await context.client.find(served.resource, request.name, request.namespace, metadata_only=True)
            if item and _mark(item) is not None:
                guard = _guard(item)
                raise guard.denial(f"scale {served.resource.kind} {quote(request.name)}", guard.advice)


async def _is_restored(context: Context, request: Request, resource: Resource) -> bool:
    """Say whether the object comes from a backup, or from an export of one that is there."""
    if is_restored(request) or await context.is_operator(request):
        return True
    forest, claims = context.feed.forest, context.feed.policies.claims
    return forest.exists(request.namespace) and bool(claims.first(forest, resource, request.namespace, request.name))


async def _may_clear_away(context: Context, request: Request, item: Json) -> bool:
    """An operator may delete what is left of a claimant that is gone, for example along with its CRD."""
    if request.is_from_collector or not await context.is_operator(request):
        return False
    kind, keeper = _keeper(item)
    namespace, _, name = keeper.rpartition("/")
    return not kind or not await read_claimant(context.client, kind, name, namespace)
