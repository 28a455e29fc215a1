"""Enforces hierarchical quotas, on the status update by which the API server charges a ResourceQuota."""

import asyncio
from http import HTTPStatus

from shared.admission.features.quotas import quota_charges
from shared.api import keys
from shared.api.names import quote
from shared.api.quantity import Amounts, amounts, show_all
from shared.api.resource import RESOURCE_QUOTAS
from shared.feed.features.quotas import QuotaFeed
from shared.forest.features.quotas.model import Generated
from shared.forest.features.quotas.usage import Charge, Excess, may_be_merged, may_fit_apart
from shared.kube.refusals import SHARED_QUOTA
from shared.live.features.quotas.definitions import read_quotas
from webhook.features.quotas.definitions import QUOTA_SHAPE
from webhook.features.quotas.generated import check_held
from webhook.features.quotas.reservations import Claim, QuotaReservations, Undecided, Verdict
from webhook.runtime import Context, Denial, Request, Route

# The API server waits two seconds. It then tries three more times, whatever the answer was.
_DEADLINE_SECONDS = 1.8
_PAUSES = (0.01, 0.03, 0.1)


async def validate(context: Context, request: Request) -> None:
    if request.username != keys.API_SERVER_USER:
        # Anyone else's status update is a recount, which reports what exists and must never be refused.
        if not request.sub_resource:
            await check_held(context, request)
        return
    if not (request.old and request.new and (feed := context.feed.feature(QuotaFeed))):
        return
    if not (old := Generated.read(request.old)) or not context.scope.manages(request.namespace):
        return
    charge = Charge(request.namespace, request.name, old, amounts((request.new.get("status") or {}).get("used")))
    if not charge.increase:
        return
    try:
        async with asyncio.timeout(_DEADLINE_SECONDS):
            charge = await _without_invented_resources(context, feed, charge)
            verdict = await _judge(context, feed, Claim(charge, bool(request.dry_run)))
    except TimeoutError:
        verdict = Undecided("Hedgerow is waiting for the API server")
    if verdict:
        raise _denial(charge, verdict)


def _denial(charge: Charge, verdict: Excess | Undecided) -> Denial:
    if isinstance(verdict, Excess) and may_fit_apart(charge, verdict):
        verdict = Undecided(f"it was counted together with others, which between them do not fit {_describe(verdict)}")
    if isinstance(verdict, Undecided):
        # This is the code that Kubernetes gives when a ResourceQuota is contended, so clients know to try again.
        return Denial.conflict(f"could not charge this request to its quota: {verdict.why}; try again")
    advice = "free some of it anywhere in that subtree, or ask for a higher limit"
    if verdict.quota.held_in:
        advice = f"free some of it, or ask a cluster admin to delete ResourceQuota {quote(charge.name)}"
    if may_be_merged(charge, verdict):
        advice = f"simultaneous requests are charged together, so try again if there were others, or {advice}"
    quota = f"{verdict.quota.namespace}/{verdict.quota.name}"
    cause = {"reason": SHARED_QUOTA, "field": quota, "message": _listed(verdict.requested)}
    return Denial(HTTPStatus.FORBIDDEN, f"exceeded {_describe(verdict)}; {advice}", details={"causes": [cause]})


async def _without_invented_resources(context: Context, feed: QuotaFeed, charge: Charge) -> Charge:
    """Drop resources that the ResourceQuota does not count, so that a forged review cannot bloat the ledger."""
    cached = feed.model.generated.get(charge.namespace, {}).get(charge.name)
    if cached and charge.used.keys() <= cached.hard.keys():
        return charge
    item = await context.client.find(RESOURCE_QUOTAS, charge.name, charge.namespace)
    stored = Generated.read(item) if item else None
    counted = stored.hard.keys() | stored.used.keys() if stored else set()
    return charge._replace(used={resource: amount for resource, amount in charge.used.items() if resource in counted})


async def _judge(context: Context, feed: QuotaFeed, claim: Claim) -> Verdict:
    reservations = context.singleton(QuotaReservations, context.client, context.ledger.namespace, feed)
    verdict: Verdict = None
    for pause in (*_PAUSES, 0):
        await context.feed.structure.caught_up.wait()
        await feed.caught_up.wait()
        if feed.model.binding(claim.charge.namespace, claim.charge.name):
            verdict = await reservations.book(claim)
        elif any(quota.held_in == claim.charge.name for quota in feed.model.held(claim.charge.namespace)):
            verdict = Undecided("its quota is lost, and the controller has yet to record the last limits")
        elif await _is_bound(context, claim.charge):
            verdict = Undecided("this replica has not yet seen the quota")
        else:
            return None
        if not isinstance(verdict, Undecided):
            break
        await asyncio.sleep(pause)
    return verdict


async def _is_bound(context: Context, charge: Charge) -> bool:
    """Read live whether a ResourceQuota that the cache cannot account for is a new one, rather than a leftover."""
    live = await context.read_live(charge.namespace)
    quotas = await read_quotas(context.client, live.forest.last_known_lineage(charge.namespace))
    return any(quota.hard and quota.generated_name == charge.name for quota in quotas)


def _listed(values: Amounts) -> str:
    return ",".join(f"{resource}={amount}" for resource, amount in show_all(values).items())


def _describe(excess: Excess) -> str:
    quota = excess.quota
    limits = {resource: quota.hard[resource] for resource in excess.requested}
    which = "the limits of a lost hierarchical quota" if quota.held_in else f"hierarchical quota {quote(quota.name)}"
    return (
        f"{which} in namespace {quote(quota.namespace)}, "
        f"requested: {_listed(excess.requested)}, used: {_listed(excess.used)}, limited: {_listed(limits)}"
    )


CHARGE_ROUTE = Route(quota_charges, validate, QUOTA_SHAPE)
