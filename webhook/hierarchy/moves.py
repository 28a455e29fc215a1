"""Checks shared by every request that can change a namespace's place or labels, whichever object it writes."""

import asyncio
from collections.abc import Callable

from shared.api import keys
from shared.api.names import quote, quote_all
from shared.api.resource import Resource
from shared.forest.hierarchy.moves import Consent, Intent, base_of, consents, cycle, loose_after_move
from shared.forest.hierarchy.transfers import founds_tree
from shared.forest.metadata.wanted import flaws
from shared.forest.records import Declared
from shared.forest.tree import Forest
from shared.kube.runtime.pacing import paced
from shared.live.sources import read_listable
from webhook.copies.unlisted import check_joining, check_remembered, check_unseen, stakes_in
from webhook.runtime import Approval, Context, Denial, Move, Outcome, Request
from webhook.runtime.reservations import cycle_denial


def check_declared(context: Context, kind: Resource, name: str, declared: Declared) -> None:
    found = flaws(context.scope, declared)
    if causes := [(f"spec.{field}[{key[:320]}]", f"{quote(key)} {problem}") for field, key, problem in found]:
        raise Denial.invalid(kind.kind, name, causes)


def absent_parent_denial(name: str, parent: str) -> Denial:
    refused = f"cannot make {quote(parent)} the parent of {quote(name)}"
    return Denial.forbidden(f"{refused}: namespace {quote(parent)} does not exist; create it first")


async def check_move(context: Context, request: Request, move: Move) -> None:
    """Run the checks on whether a namespace may have this parent."""
    live, name, parent = move.live, move.name, move.parent
    await live.read(parent)
    action = f"make {quote(parent)} the parent of {quote(name)}" if parent else f"make {quote(name)} a root"
    move = move._replace(refused=move.refused or f"cannot {action}")
    for check in context.checks.parent:
        await check(context, request, move)
    if parent and parent != live.forest.parent(name):
        await live.catch_up()
        async for check in paced(context.checks.move):
            await check(context, request, move)


async def check_consents(context: Context, request: Request, move: Move) -> None:
    for consent in consents(move.live.forest, move.name, move.parent):
        await context.require_consent(request, consent, move.refused)


async def check_founding(context: Context, request: Request, move: Move) -> None:
    """Without this, a root's admin could make any number of trees, free of its quotas and Pod Security level."""
    if founds_tree(move.live.forest, move.name, move.parent) and not await context.is_operator(request):
        raise Denial.forbidden(
            f"{move.refused}: it was a subnamespace, and user {quote(request.username)} may not create "
            f"namespaces outside a tree; ask someone who may, or have its annotation {keys.RELEASED_FROM} removed"
        )


async def check_destination(_context: Context, _request: Request, move: Move) -> None:
    if chain := cycle(move.live.forest, move.name, move.parent):
        raise cycle_denial(chain)
    if not move.live.forest.exists(move.parent) and not move.may_wait:
        raise absent_parent_denial(move.name, move.parent)


async def check_loose_members(context: Context, request: Request, move: Move) -> None:
    """Require the new root's consent if the move brings in namespaces that could later leave its tree."""
    forest = move.live.forest
    await move.live.read_subtree(move.name)
    if loose := loose_after_move(forest, move.name, move.parent):
        part = f"the root of the tree that {quote_all(loose)} could then leave"
        await context.require_consent(request, Consent(forest.last_known_lineage(move.parent)[-1], part), move.refused)


async def check_placement(context: Context, request: Request, move: Move, change: Callable[[Forest], None]) -> None:
    for check in context.checks.placement:
        await check(context, request, move, change)


async def check_outcome(
    context: Context, request: Request, move: Move, change: Callable[[Forest], None], *, alone: bool = False
) -> None:
    """Try a move or a relabelling on a copy of the forest. With `alone`, it cannot affect any descendant."""
    await check_placement(context, request, move, change)
    live, before, name = move.live, move.live.forest, move.name
    if not alone:
        await live.catch_up()
    in_force, *_ = await asyncio.gather(
        context.read_kinds(), live.read() if alone else live.read_subtree(name), live.read_rules()
    )
    affected = {name} if alone else set(before.subtree(name))
    new_ancestors = before.last_known_lineage(move.parent) if before.exists(move.parent) else ()
    involved = {*affected, *before.last_known_lineage(name), *new_ancestors}
    if len(involved) == 1 and not before.lineage(name).halt:  # A lone orphan may still keep its last limits.
        return
    kinds, unlisted = await read_listable(context.feed.kinds, live, in_force.values(), involved)
    after = before.copy()
    change(after)
    async for check in paced(context.checks.outcome):
        await check(context, request, Outcome(live, after, name, affected, kinds, move.refused))
    stakes = await stakes_in(unlisted, before, after, live.living(affected))
    await check_remembered(unlisted, stakes, move.refused)
    await check_joining(context, request, unlisted, stakes, move.refused)
    await check_unseen(context, request, unlisted, stakes, move.refused)


def approve_move(context: Context, move: Move) -> Approval:
    return Approval(warnings=[each for warn in context.checks.move_warnings for each in warn(context, move)])


async def reserve_move(context: Context, request: Request, move: Move, kind: Resource) -> None:
    live, name, parent = move.live, move.name, move.parent
    # Becoming a root can neither close a cycle nor pass a limit.
    if not parent or (request.dry_run and not live.forest.caps_size):
        return
    if request.old:
        base = f"{request.old['metadata'].get('uid', '')}/{request.old['metadata'].get('resourceVersion', '')}"
    else:
        base = base_of(live.forest, name, kind.plural)
    await context.reservations.reserve(Intent(name, parent, kind.plural, base), dry_run=bool(request.dry_run))
    if not request.dry_run:
        context.recent.note_move(name, parent)
