"""Under Strict isolation, dropping a limit by any route takes the right to edit that limit."""

import asyncio
from collections.abc import Collection, Iterable
from dataclasses import replace

from shared.api import keys
from shared.api.feature_list import SECTIONS
from shared.api.names import quote
from shared.api.resource import HIERARCHIES
from shared.forest.copies.holds import held_from
from shared.forest.copies.sources import LIMITING_KINDS, Sources
from shared.forest.hierarchy.cascades import doomed
from shared.forest.hierarchy.membership import survivors
from shared.forest.metadata import pod_security
from shared.forest.policy.losses import lasting_sections
from shared.forest.policy.policies import describe_origin
from shared.forest.policy.restrictions import Bounds, HeldCopy, Limit, Right, dropped
from shared.forest.policy.sway import relabelling, swayed
from shared.forest.policy.tree_rules import INHERIT, LIFECYCLE, LIMITS, PROPAGATION
from shared.kube.client import Query
from shared.kube.runtime.pacing import paced
from shared.live.forest import LiveForest
from shared.live.policies import read_claimants
from shared.live.sources import Unlisted, read_listable
from webhook.copies.unlisted import check_unseen, stakes_in
from webhook.policy.losses import lost_policies
from webhook.policy.strictness import read_isolation, refuse_if_strict
from webhook.runtime import Context, Denial, Outcome, PolicyChange, Request

_RESTRICTING = (LIMITS, LIFECYCLE, *(section.key for section in SECTIONS))
_NAMED = 3


async def check_change(context: Context, request: Request, outcome: Outcome) -> None:
    live, before, after, name = outcome.live, outcome.live.forest, outcome.after, outcome.name
    members = live.living(before.subtree(name))
    heads = [name] if before.exists(name) else list(before.children(name))  # A new namespace takes orphans over.
    left = {
        upper for head in heads for upper in set(before.last_known_lineage(head)) - set(after.last_known_lineage(head))
    }
    if before.exists(name) and not before.last_known_parent(name):
        left.add(name)  # A root's own policy is at stake when it gets a parent.
    bounds = Bounds(before, kinds=outcome.kinds)
    if any(before.lineage(head) != after.lineage(head) for head in heads):
        bounds = await _read_bounds(context, live, bounds, left, members)
    elif before.exists(name) and keys.HAS_RULES not in after.namespaces[name].annotations:
        bounds = replace(bounds, lost_policies=await lost_policies(context, before, [name], _RESTRICTING))
    await _require_rights(context, request, bounds, replace(bounds, forest=after), members, outcome.refused)


async def check_deletion(context: Context, request: Request, live: LiveForest, name: str) -> None:
    """Check a deletion that descendants outlive. They keep the deleted ancestors' limits, which nobody can edit."""
    before = live.forest
    if not (members := survivors(before, name)):
        return
    going, after = doomed(before, name), before.copy()
    for each in going:
        after.put_namespace(each, None)
    holders = {upper async for member in paced(members) for upper in before.last_known_lineage(member)} & set(going)
    in_force = await context.read_kinds()
    kinds, unlisted = await read_listable(context.feed.kinds, live, in_force.values(), holders)
    bounds = await _read_bounds(context, live, Bounds(before, kinds=kinds), holders, ())
    refused = f"cannot delete {quote(name)}"
    await _require_rights(context, request, bounds, replace(bounds, forest=after), members, refused)
    await check_unseen(context, request, unlisted, await stakes_in(unlisted, before, after, members), refused)


async def check_policy(context: Context, request: Request, change: PolicyChange) -> None:
    """Check a write of a NamespacePolicy. The ClusterPolicy is exempt, since its author could turn Strict off."""
    origin, (old, new) = request.namespace, change
    stated = [each.rules.stated if each and each.rules else {} for each in (old, new)]
    # Even a first rule can loosen something, by handing down an older Pod Security version.
    inherits = stated[0].get(INHERIT) != stated[1].get(INHERIT)
    if not origin or not context.scope.governs(origin) or (old and not lasting_sections(old) and not inherits):
        return
    live = await context.read_live(origin, rules=True)
    before, after = live.forest, live.forest.copy()
    if not live.living([origin]):
        return
    members = [origin]
    kinds: list[Sources] = []
    unlisted: list[Unlisted] = []
    if inherits or (old and stated[0].get(PROPAGATION) != stated[1].get(PROPAGATION)):
        in_force, _ = await asyncio.gather(context.read_kinds(), live.read_subtree(origin))
        members, after = live.living(before.subtree(origin)), before.copy()
        limiting = (kind for key, kind in in_force.items() if key in LIMITING_KINDS)
        kinds, unlisted = await read_listable(context.feed.kinds, live, limiting, members)
    after.put_rules(origin, new.rules if new else None)
    after.drop_mark(origin)
    levels = before.rules_at(origin), after.rules_at(origin)
    relabels = relabelling(before, *levels)
    kinds = [swayed(each, *levels, relabels) async for each in paced(kinds)]
    # The policy's own limits are the same throughout its subtree, so only these set descendants apart.
    with_levels = any(map(relabels, pod_security.KEYS))
    judged = members if with_levels or any(each.by_namespace for each in kinds) else [origin]
    lost = {} if old else await lost_policies(context, before, [origin], _RESTRICTING)
    was = Bounds(before, {origin: old} if old else {}, kinds=kinds, lost_policies=lost, with_pod_security=with_levels)
    now = Bounds(after, {origin: new} if new else {}, kinds=kinds, with_pod_security=with_levels)
    refused = f"cannot {'write' if new else 'delete'} {describe_origin(origin)}"
    await _require_rights(context, request, was, now, judged, refused)
    await check_unseen(context, request, unlisted, await stakes_in(unlisted, before, after, members), refused)


async def _read_bounds(
    context: Context, live: LiveForest, bounds: Bounds, left: Collection[str], members: Iterable[str]
) -> Bounds:
    """Read the limits of the ancestors that are being left, and those that the members keep from lost ancestors."""
    client, forest = context.client, bounds.forest
    held = [name async for name in paced(members) if held_from(forest, forest.lineage(name))]
    policies, lost, claimants, features, copies = await asyncio.gather(
        live.read_policies(left),
        lost_policies(context, forest, left, _RESTRICTING),
        read_claimants(client),
        asyncio.gather(*(read(context, forest, left, held) for read in context.checks.limits)),
        asyncio.gather(*(_read_copies(context, bounds.kinds, name) for name in held)),
    )
    return Bounds(forest, policies, features, claimants, bounds.kinds, lost, dict(zip(held, copies, strict=True)))


async def _read_copies(context: Context, kinds: Iterable[Sources], name: str) -> list[HeldCopy]:
    query = Query(name, labels=keys.INHERITED_FROM, metadata_only=True)
    return [
        HeldCopy(sources.resource, item["metadata"]["name"], item["metadata"]["labels"][keys.INHERITED_FROM])
        for sources in kinds
        if sources.resource.name in LIMITING_KINDS
        for item in await context.client.find_all(sources.resource, query)
    ]


async def _require_rights(
    context: Context, request: Request, before: Bounds, after: Bounds, members: Collection[str], refused: str
) -> None:
    found: dict[str, tuple[Limit, str]] = {}
    async for member in paced(members):
        for limit in dropped(before, after, member):
            found.setdefault(limit.what, (limit, member))
    if not (barred := await _not_liftable(context, request, found.values())):
        return
    isolation = await read_isolation(context)
    reasons = [
        f"{quote(member)} would no longer be held to {limit.what}, and lifting that takes the right to "
        f"{' or '.join(map(str, limit.rights))}"
        for limit, member in barred
    ]
    # The owner may have been set long before the limit was, or before whoever set it lost the right to leave.
    if request.is_from_collector and request.resource.resource == HIERARCHIES.plural:
        raise Denial.forbidden(f"{refused} for its owner: {'; '.join(reasons)}; ask someone who has it")
    advice = f"ask someone who has it, as user {quote(request.username)} does not"
    for why in ["; ".join(reasons)] if isolation.strict else reasons:  # A long warning would be cut short.
        refuse_if_strict(request, isolation, refused, f"{why}; {advice}")


async def _not_liftable(
    context: Context, request: Request, found: Iterable[tuple[Limit, str]]
) -> list[tuple[Limit, str]]:
    """Give the first few limits that the caller has no right to lift, each with a namespace that it binds."""
    known: dict[Right, bool] = {}

    async def has_any(rights: Iterable[Right]) -> bool:
        # The cluster-wide right is asked first, which spares an operator a review for each namespace.
        for right in (each for exact in rights for each in (Right(exact.resource), exact)):
            if right not in known:
                known[right] = await context.may(request, "update", *right)
            if known[right]:
                return True
        return False

    barred: list[tuple[Limit, str]] = []
    for limit, member in found:
        if len(barred) < _NAMED and (request.is_from_collector or not await has_any(limit.rights)):
            barred.append((limit, member))
    return barred
