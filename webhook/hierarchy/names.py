"""Checks that a namespace gains no rights, objects or children merely through its name."""

import asyncio
from collections.abc import Sequence

from shared.api import keys
from shared.api.names import quote
from shared.api.resource import ANCHORS, NAMESPACES
from shared.forest.hierarchy.moves import cycle
from shared.forest.hierarchy.reserved import Reservation, Right, by_orphans, by_selectors, reservations, self_named
from shared.forest.hierarchy.waivers import Waiver, identity, marks_of
from shared.forest.records import Namespace
from shared.kube.client import METADATA_LIST, named, path_of
from shared.kube.clock import clock
from shared.live.caches import FEW
from shared.live.forest import LiveForest
from shared.live.names import is_remembered, read_references, read_selecting, recall_references
from webhook.hierarchy.moves import check_outcome
from webhook.policy.strictness import read_isolation, refuse_if_strict
from webhook.runtime import Context, Denial, Move, NewName, Request
from webhook.runtime.context import REVIEWS_AT_ONCE
from webhook.runtime.reservations import cycle_denial
from webhook.runtime.shared_reads import SharedReads

_LONGEST_UID = 36


async def may_be_awaited(context: Context, name: str) -> bool:
    """Say whether any namespace may have an ancestor of this name. A yes is confirmed by a slower, live read."""
    structure, cached = context.feed.structure, context.feed.forest
    await structure.await_renewals()
    keeps_up = len(cached.namespaces) > FEW and structure.current and await _keeps_up(context)
    if cached.externals_below(name) or cached.is_parent(name) or not structure.current:
        return True
    # This search visits every namespace in the API server's own cache.
    return not keeps_up and await context.client.glance(NAMESPACES, keys.tree_label(name))


async def _keeps_up(context: Context) -> bool:
    """Say whether our cache of namespaces has all that the API server's own has."""

    async def read_version() -> str:
        params = {"fieldSelector": named(context.ledger.namespace), "resourceVersion": "0"}
        listed = await context.client.request("GET", path_of(NAMESPACES), params=params, accept=METADATA_LIST)
        return str(listed["metadata"].get("resourceVersion", ""))

    version = await context.singleton(SharedReads[str]).read(NAMESPACES, read_version)
    return await context.feed.structure.namespaces.reaches(version)


async def check_name_is_free(
    context: Context, request: Request, live: LiveForest, namespace: Namespace, *, awaited: bool
) -> None:
    """Run the checks on a new name. `awaited` is what `may_be_awaited` said."""
    new = NewName(live, namespace, awaited, lifted=[])
    for check in context.checks.new_name:
        await check(context, request, new)
    # The controller checks the name again when it creates the namespace, and does not know who made the anchor.
    if new.lifted and request.resource.resource == ANCHORS.plural and not request.dry_run:
        uid = str(request.metadata.get("uid", ""))[:_LONGEST_UID]
        creator = identity(request.username, request.user_info.groups or ())
        await context.waivers.record(Waiver(uid, namespace.owner, namespace.name, marks_of(new.lifted), creator))


async def check_reserved(context: Context, request: Request, new: NewName) -> None:
    if parent := new.namespace.owner:
        name = new.namespace.name
        found = await _find_reservations(context, new.live, name, parent)
        new.lifted.extend(await _lift(context, request, found, f"cannot create subnamespace {quote(name)}"))


async def _find_reservations(context: Context, live: LiveForest, name: str, parent: str) -> list[Reservation]:
    """While the watches are current, the cache is trusted to find no reservation. Any that it finds is read live."""
    feed, cached = context.feed, context.feed.forest
    if await is_remembered(feed):
        placed = feed.structure.current and cached.exists(parent)
        if not placed or context.recent.has_unseen_move(cached, among=cached.last_known_lineage(parent)):
            await live.read(parent)
        forest = live.forest if live.forest.exists(parent) else cached
        if not reservations(
            recall_references(feed, forest.last_known_lineage(parent)), forest, name, parent, clock.now()
        ):
            return []
    await live.read(parent)
    references = await read_references(feed, context.client, live, live.forest.last_known_lineage(parent))
    return reservations(references, live.forest, name, parent, clock.now())


async def check_namesake(context: Context, request: Request, new: NewName) -> None:
    """Check a name that is still the parent of some orphans, or belongs to an external hierarchy."""
    if not new.awaited:
        return
    live, namespace = new.live, new.namespace
    name, parent, forest = namespace.name, namespace.initial_parent, live.forest
    await live.read(name, parent)
    # Only an anchor can wait for a namespace that is being deleted.
    present = forest.namespaces.get(name)
    if present and not (present.terminating and request.resource.resource == ANCHORS.plural):
        return
    await live.read_subtree(name)
    refused = f"cannot create a namespace named {quote(name)}"
    for manager in sorted({forest.namespaces[external].manager for external in forest.externals_below(name)}):
        if manager != namespace.manager or not await context.is_external_manager(request, manager):
            why = f"that name belongs to a hierarchy managed by {quote(manager)}; choose another"
            raise Denial.conflict(f"{refused}: {why}")
    lifted = await _lift(context, request, by_orphans(forest, name, parent), refused)
    if lifted and not present:
        if parent and (chain := cycle(forest, name, parent)):
            raise cycle_denial(chain)
        await check_outcome(
            context, request, Move(live, name, parent, refused), lambda f: f.put_namespace(name, namespace)
        )
    new.lifted.extend(lifted)


async def check_arriving_names(context: Context, request: Request, move: Move) -> None:
    """Stop a tenant from taking a name in another tree, and then moving it to where a selector reserves it."""
    feed, live, forest, name, parent = context.feed, move.live, move.live.forest, move.name, move.parent
    await live.read_subtree(name)
    ancestors = sorted(set(forest.last_known_lineage(parent)).difference(forest.last_known_lineage(name)))
    if not ancestors or not (names := self_named(forest, name)):
        return
    if await is_remembered(feed) and not any(by_selectors(recall_references(feed, ()).kinds, ancestors, names)):
        return
    kinds = await read_selecting(feed, context.client, live, ancestors)
    await _lift(context, request, list(by_selectors(kinds, ancestors, names)), move.refused, "leave it where it is")


async def _lift(
    context: Context, request: Request, found: Sequence[Reservation], refused: str, advice: str = "choose another name"
) -> list[Reservation]:
    """Require the right that overrides each reservation, and give the reservations that the caller overrides."""
    held: dict[Right, bool] = {}
    for place, reservation in enumerate(found):
        if reservation.right not in held:
            rights = list({each.right for each in found[place : place + REVIEWS_AT_ONCE]} - held.keys())
            answers = await asyncio.gather(*(context.allows(request, each._asdict()) for each in rights))
            held.update(zip(rights, answers, strict=True))
        if not held[reservation.right]:
            who = f"someone who, unlike user {quote(request.username)}, may {reservation.who}"
            why = f"{reservation.why}; {advice}, or ask {who}"
            if not reservation.advisory:
                raise Denial.forbidden(f"{refused}: {why}")
            refuse_if_strict(request, await read_isolation(context), refused, why)
    return [each for each in found if held[each.right]]
