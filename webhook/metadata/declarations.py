"""Who may change the managed labels and annotations that an anchor or a hierarchy declares, and how far."""

import asyncio
from collections.abc import Collection

from shared.api.names import quote, quote_all
from shared.api.resource import NAMESPACES
from shared.forest.metadata import pod_security
from shared.forest.metadata.declarations import changed_keys, in_force, is_left_to_tenants, loosening, newly_overridden
from shared.forest.metadata.origins import Key
from shared.forest.records import Anchor, Declared, Hierarchy
from shared.forest.tree import Forest
from shared.kube.runtime.pacing import paced
from shared.live.forest import LiveForest
from webhook.hierarchy.restores import is_restored
from webhook.policy.strictness import read_isolation, refuse_if_strict
from webhook.runtime import Context, Denial, Move, Outcome, Request


async def check_anchor_keys(context: Context, request: Request, anchor: Anchor, before: Declared | None) -> None:
    """`before` is None where the anchor takes over a namespace that exists, and so replaces whatever that declares."""
    scope, live = context.scope, context.live_forest()
    if before is None and (scope.managed_labels or scope.managed_annotations):
        await live.read(anchor.name)
        before = in_force(live.forest, anchor.name)
    changed = changed_keys(scope, before or Declared(), anchor.declared)
    await _check_pod_security(context, request, Move(live, anchor.name, anchor.parent), anchor.declared, changed)
    await _check_right(context, request, anchor.name, _names(changed))


async def check_hierarchy_keys(
    context: Context, request: Request, live: LiveForest, old: Hierarchy, new: Hierarchy
) -> None:
    name = request.namespace
    # A subnamespace's hierarchy is checked too, since its keys take effect if the anchor is deleted.
    changed = changed_keys(context.scope, in_force(live.forest, name), new.declared)
    if request.old:
        changed &= changed_keys(context.scope, old.declared, new.declared)
    await _check_pod_security(context, request, Move(live, name, new.parent), new.declared, changed)
    if new.has_owners and not old.has_owners:  # The garbage collector would delete it on the owner's behalf.
        changed |= changed_keys(context.scope, new.declared, Declared())
    await _check_right(context, request, name, _names(changed))


async def check_dropped_keys(context: Context, request: Request, forest: Forest) -> None:
    """Check the deletion of a HierarchyConfiguration."""
    name = request.namespace
    await _check_right(context, request, name, _names(changed_keys(context.scope, in_force(forest, name), Declared())))


async def check_overridden_keys(context: Context, request: Request, outcome: Outcome) -> None:
    """A move below a namespace that sets the same key changes that key as surely as editing it does."""
    before, after = outcome.live.forest, outcome.after
    moves = before.parent(outcome.name) != after.parent(outcome.name)
    members = paced(sorted(outcome.affected) if moves else ())
    found = [each async for name in members for each in newly_overridden(before, after, [name])]
    if not found or await _may_update(context, request, ""):
        return
    isolation = await read_isolation(context)
    reserved = [(name, keys) for name, keys in found if not all(is_left_to_tenants(isolation, key) for key in keys)]
    # Strict isolation stops at the first denial. Without it, a few warnings are enough.
    for name, keys in reserved if isolation.strict else reserved[:3]:
        await _check_right(context, request, name, keys)


async def _check_pod_security(
    context: Context, request: Request, place: Move, declared: Declared, changed: Collection[Key]
) -> None:
    live, name, parent = place.live, place.name, place.parent
    touched = [key for key in sorted(pod_security.KEYS) if ("labels", key) in changed]
    if not (touched and parent):
        return
    await asyncio.gather(live.read(parent), live.read_rules())
    demands = loosening(live.forest, name, parent, declared)
    for key in filter(demands.__contains__, touched):
        value, origin = demands[key]
        why = (
            f"Pod Security can only get stricter further down, and {quote(origin)} asks for "
            f"{quote(value or pod_security.LATEST)}{'' if value else ' by giving no version'}"
        )
        # A backup may hold what an earlier release admitted.
        if is_restored(request) and await _may_update(context, request, name):
            request.warn(f"{key} is looser than it may be: {why}")
            continue
        raise Denial.forbidden(
            f"cannot set label {quote(key)} of {quote(name)} to {quote(dict(declared.labels)[key])}: {why}; "
            f"leave the key out, or ask whoever sets it in {quote(origin)} to loosen it there"
        )


def _names(changed: Collection[Key]) -> set[str]:
    return {key for _, key in changed}


async def _check_right(context: Context, request: Request, name: str, changed: set[str]) -> None:
    if not changed:
        return
    isolation, allowed = await asyncio.gather(read_isolation(context), _may_update(context, request, name))
    reserved = sorted(key for key in changed if not is_left_to_tenants(isolation, key))
    if reserved and not allowed:
        why = (
            f"setting or removing {quote_all(reserved, 3)} takes the right to update namespace {quote(name)}; ask "
            "someone who has it, or ask an operator to list the key in spec.isolation.tenantKeys of the ClusterPolicy"
        )
        refuse_if_strict(request, isolation, f"cannot change the managed metadata of {quote(name)}", why)


async def _may_update(context: Context, request: Request, name: str) -> bool:
    return not request.is_from_collector and await context.may(request, "update", NAMESPACES, name, name)
