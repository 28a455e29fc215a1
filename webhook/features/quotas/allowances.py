"""Guards allowances, and takes back those that a change would leave beyond a limit."""

from shared.api import keys
from shared.api.names import quote
from shared.api.resource import HIERARCHIES, RESOURCE_QUOTAS
from shared.feed.features.quotas import QuotaFeed
from shared.forest.features.quotas.model import Generated, Quota
from shared.forest.features.quotas.tightenings import Base, Tightening, base_of_move, of_move, of_quota, overrun_by
from shared.forest.records import Hierarchy
from shared.kube.runtime.queue import Stale
from shared.live.features.quotas.allowances import Allowances
from shared.live.features.quotas.definitions import read_quotas
from webhook.runtime import Context, Denial, Outcome, Request


async def guard(_context: Context, request: Request) -> None:
    # Only the metadata is read, since the rest has not been checked for its shape.
    old, new = (Generated.read({"metadata": item["metadata"] if item else {}}) for item in (request.old, request.new))
    if new and new.allowance_text != (old.allowance_text if old else None):
        advice = "leave it as it is" if old else "take it off, or wait for Hedgerow to repair the labels"
        raise Denial.forbidden(
            f"cannot add, change or remove annotation {quote(keys.ALLOWANCE)} on {RESOURCE_QUOTAS.kind} "
            f"{quote(request.name)}: Hedgerow sets it to this namespace's share of a hierarchical quota; {advice}"
        )


async def check_new_limits(context: Context, request: Request, feed: QuotaFeed, quota: Quota) -> None:
    if not request.dry_run:
        old = Quota.read(request.old) if request.old else None
        await _prepare(context, request, feed, of_quota(feed.model, old, quota))


async def check_arrival(context: Context, request: Request, outcome: Outcome) -> None:
    """This writes, so it comes after the checks that may refuse."""
    feed, name = context.feed.feature(QuotaFeed), outcome.name
    if request.dry_run or not (feed and (feed.model.quotas or feed.model.generated)):
        return
    before, parent = outcome.live.forest.last_known_lineage(name), outcome.after.parent(name)
    if not (gained := [level for level in outcome.after.last_known_lineage(name) if level not in before]):
        return
    if not (feed.model.binding(parent) or _may_have_allowances(feed, outcome)):
        return
    quotas = [*await read_quotas(context.client, gained), *feed.model.held(parent)]
    move = of_move(feed.model, name, parent, quotas, _replaced(request, name))
    await _prepare(context, request, feed, move)
    for limit, resource in overrun_by(feed.model, move) if move else ():
        request.warn(
            f"{resource}: this takes the subtree of {quote(limit.namespace)} over its quota; "
            "nothing is evicted, but none can be added or replaced"
        )


def _replaced(request: Request, name: str) -> Base | None:
    """Other requests, such as an adoption, are not all of their move, so their versions say nothing about it."""
    if not request.new or (request.new.get("kind"), request.namespace) != (HIERARCHIES.kind, name):
        return None
    return base_of_move(Hierarchy.read(request.old) if request.old else None, Hierarchy.read(request.new))


def _may_have_allowances(feed: QuotaFeed, outcome: Outcome) -> bool:
    return any(member in feed.model.generated or member in feed.model.quotas for member in outcome.affected)


async def _prepare(context: Context, request: Request, feed: QuotaFeed, change: Tightening | None) -> None:
    if not change:
        return
    try:
        if not await context.singleton(Allowances, context.client, context.ledger.namespace, feed).prepare_for(change):
            request.warn("could not take back an allowance, so its namespace may pass the quota; see Hedgerow's log")
    except Stale:
        raise Denial.conflict(
            "could not take back the quota that this change needs, as it is in demand; try again"
        ) from None
