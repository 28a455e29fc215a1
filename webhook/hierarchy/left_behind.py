"""Keeps a tenant from stepping out of its namespace's restrictions by creating a subnamespace."""

import asyncio
from functools import partial
from http import HTTPStatus

from shared.api.names import first_few, quote
from shared.api.resource import Resource
from shared.forest.policy import left_behind
from shared.forest.policy.left_behind import NETWORK_POLICIES, RESTRICTING, LeftBehind, Restriction
from shared.forest.records import Anchor
from shared.kube.client import Query
from shared.kube.errors import ApiError
from shared.live.forest import LiveForest
from webhook.policy.strictness import read_isolation, refuse_if_strict
from webhook.runtime import Context, Request
from webhook.runtime.shared_reads import SharedReads

_LISTED = 5


async def read_restrictions(context: Context, namespace: str) -> list[Restriction]:
    """Anchors tend to come to one parent in bursts."""
    shared = context.singleton(SharedReads[list[Restriction]])
    return await shared.read(namespace, partial(_list_restrictions, context, namespace))


async def _list_restrictions(context: Context, namespace: str) -> list[Restriction]:
    async def read(resource: Resource) -> list[Restriction]:
        try:
            items = await context.client.list(resource, Query(namespace, metadata_only=True))
        except ApiError as error:
            # An upgrade of only the image leaves us without this right. Unless Strict is on, that only costs a warning.
            if error.code != HTTPStatus.FORBIDDEN or (await read_isolation(context)).strict:
                raise
            return []
        return list(Restriction.among(resource, items))

    return [each for found in await asyncio.gather(*map(read, RESTRICTING)) for each in found]


async def check_nothing_left_behind(
    context: Context, request: Request, live: LiveForest, anchor: Anchor, restrictions: list[Restriction]
) -> None:
    """`restrictions` are those in the parent of a new anchor."""
    if not restrictions:
        return
    in_force, _ = await asyncio.gather(context.read_kinds(), live.read(anchor.parent))
    if not live.forest.exists(anchor.parent):
        return
    ancestors = live.forest.lineage(anchor.parent).names
    present = {each.resource.name for each in restrictions}
    kinds = [kind for name, kind in in_force.items() if name in present and kind.mode.propagates]
    sources = await asyncio.gather(*(live.read_sources(kind, ancestors) for kind in kinds))
    after = left_behind.with_subnamespace(live.forest, anchor)
    by_kind = {each.resource.name: each for each in sources}
    if not (
        found := list(left_behind.left_behind(after, anchor.name, restrictions, by_kind, context.feed.policies.claims))
    ):
        return
    isolation, is_operator = await asyncio.gather(read_isolation(context), context.is_operator(request))
    if is_operator or not (binding := await _binding(context, request, found)):
        return
    listed = first_few([f"{each.subject} ({each.remedy})" for each in binding], _LISTED)
    refused = f"cannot create subnamespace {quote(anchor.name)} in {quote(anchor.parent)}"
    why = f"{quote(anchor.name)} would leave behind its parent's {listed}"
    advice = "make each follow as shown, or ask someone who may create namespaces to create the anchor"
    refuse_if_strict(request, isolation, refused, f"{why}; {advice}")


async def _binding(context: Context, request: Request, found: list[LeftBehind]) -> list[LeftBehind]:
    """Leave out what the caller could delete anyway.

    NetworkPolicies always count, since the built-in `edit` role lets every tenant delete those.
    """
    places = {(each.resource, each.origin) for each, _ in found if each.resource != NETWORK_POLICIES}
    free = await context.permitted(request, "delete", places)
    return [each for each in found if (each.restriction.resource, each.restriction.origin) not in free]
