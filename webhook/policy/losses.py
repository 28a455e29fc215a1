"""Fails closed while a policy is lost, as when its CRD is deleted: the tree cannot grow, and its locks still hold."""

import asyncio
from collections.abc import Collection, Iterable

from shared.api import keys
from shared.api.names import quote
from shared.api.resource import CLUSTER_POLICIES, NAMESPACE_POLICIES
from shared.feed.structure import live_definition
from shared.forest.copies.holds import lost_ancestors
from shared.forest.policy.losses import Trace, grows, is_lost, marked_namespace
from shared.forest.policy.policies import describe_origin
from shared.forest.policy.tree_rules import CLUSTER, LIFECYCLE, LIMITS
from shared.forest.records import Namespace
from shared.forest.tree import Forest
from shared.live.policies import read_policy
from webhook.runtime import Context, Denial, Move, Request


async def lost_policies(
    context: Context, forest: Forest, origins: Iterable[str], sections: Collection[str]
) -> dict[str, Namespace]:
    """Give the lost policies that had one of these sections, each with the namespace that has its marker."""

    async def confirm(origin: str, namespace: Namespace) -> bool:
        if await read_policy(context.client, origin):
            return False
        # Read second, so that it shows whether the policy went because the CRD did.
        definition = await live_definition(context.client, NAMESPACE_POLICIES if origin else CLUSTER_POLICIES)
        return is_lost(namespace, None, definition.uid if definition else "")

    marked = _marked(context, forest, origins, sections)
    verdicts = await asyncio.gather(*(confirm(*each) for each in marked.items()))
    return {origin: marked[origin] for origin, lost in zip(marked, verdicts, strict=True) if lost}


def _marked(
    context: Context, forest: Forest, origins: Iterable[str], sections: Collection[str]
) -> dict[str, Namespace]:
    found = ((origin, marked_namespace(forest if origin else context.feed.forest, origin)) for origin in origins)
    return {origin: each for origin, each in found if each and not Trace.of(each).sections.isdisjoint(sections)}


async def check_lost_limits(context: Context, request: Request, move: Move) -> None:
    """Refuse to grow a tree whose limits are lost. Nothing is read unless some marker says that there were limits."""
    live, name, parent = move.live, move.name, move.parent
    forest = live.forest if live.forest.exists(parent) else context.feed.forest
    above = (CLUSTER, *forest.last_known_lineage(parent)) if forest.exists(parent) else ()
    if not (marked := _marked(context, forest, above, [LIMITS, LIFECYCLE])):
        return
    await live.read_rules()
    suspects = [
        each for each in marked if each not in live.forest.tree_rules and grows(live.forest, name, parent, each)
    ]
    for origin, namespace in (await lost_policies(context, forest, suspects, [LIMITS, LIFECYCLE])).items():
        await _refuse(context, request, origin, namespace, f"{move.refused}: the tree cannot grow, as the limits")


async def check_lost_ancestors(context: Context, request: Request, move: Move) -> None:
    """Refuse a move below an ancestor that is terminating or gone, since its policy is deleted with it."""
    held = [each.name for each in lost_ancestors(move.live.forest, move.parent)]
    if held and grows(move.live.forest, move.name, move.parent, held[-1]) and not await context.may_repair(request):
        raise Denial.forbidden(
            f"{move.refused}: its ancestor {quote(held[-1])} is being deleted or is gone, and the tree cannot grow "
            "while its limits are unknown; repair the tree first, or ask an operator, who may create namespaces"
        )


async def check_lost_locks(context: Context, request: Request, forest: Forest, sections: Iterable[str]) -> None:
    above = (CLUSTER, *forest.last_known_lineage(request.namespace)[1:])
    for section in sections:
        for origin, namespace in (await lost_policies(context, forest, above, [section])).items():
            refused = f"cannot set spec.{section} in {quote(request.namespace)}: it was locked, and the settings"
            await _refuse(context, request, origin, namespace, refused)


async def _refuse(context: Context, request: Request, origin: str, marked: Namespace, refused: str) -> None:
    # A marker with another UID comes from a backup, and an operator's restore may not have reached the policy yet.
    if Trace.of(marked).namespace == marked.uid or not await context.may_repair(request):
        raise Denial.forbidden(
            f"{refused} of {describe_origin(origin)} are lost; have an operator write that policy again, even empty, "
            f"or remove the annotation {keys.HAS_RULES} from namespace {quote(marked.name)}"
        )
