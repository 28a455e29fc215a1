"""Moves a subnamespace by its anchor alone. One handler writes the request, and a check trusts nothing in it."""

import asyncio

from shared.admission.features.organisation import anchor_moves
from shared.api import keys
from shared.api.names import quote
from shared.api.resource import ANCHORS, HIERARCHIES, NAMESPACES
from shared.forest.features.organisation import (
    EVERY_NAMESPACE,
    MoveRequest,
    former_parent,
    is_movable,
    objection,
    possible_consents,
)
from shared.forest.hierarchy.anchors import owns
from shared.forest.hierarchy.cascades import is_going, set_aside_with
from shared.forest.hierarchy.moves import Consent, Intent, base_of, cycle
from shared.forest.hierarchy.transfers import Transfer, asked
from shared.forest.records import Anchor
from shared.forest.tree import Forest
from shared.kube.clock import clock
from webhook.hierarchy.transfers import check_requests
from webhook.runtime import Approval, Context, Denial, Request, shapes
from webhook.runtime.context import Route

_POLLS, _POLL_SECONDS = 20, 0.1


async def request_move(context: Context, request: Request) -> Approval | None:
    """Add the request to a new movable anchor, or renew one that has lapsed in the name of whoever writes it again."""
    annotations, name, parent = request.annotations, request.name, request.namespace
    if not request.new:
        return None
    if request.old:
        stored = MoveRequest.read(request.old["metadata"].get("annotations"))
        is_waiting = keys.ADOPT in annotations and "deletionTimestamp" not in request.metadata
        if not (stored and stored.has_lapsed(clock.now()) and is_waiting):
            return None
    elif keys.ADOPT in annotations or not is_movable(annotations):
        # A request that came along from a backup, or from another anchor, was somebody else's.
        return _annotated({key: value for key, value in annotations.items() if key != keys.MOVE_REQUEST})
    forest = await _read_settled(context, name, parent)
    if not (former := former_parent(forest, name, parent)):
        return None
    administered = await _administered(context, request, possible_consents(forest, name, parent))
    asking = {keys.MOVE_REQUEST: str(MoveRequest(int(clock.now()), former, administered))}
    return _annotated({keys.ADOPT: forest.namespaces[name].uid} | annotations | asking)


def _annotated(annotations: dict[str, str]) -> Approval:
    return Approval([{"op": "add", "path": "/metadata/annotations", "value": annotations}])


async def _read_settled(context: Context, name: str, parent: str) -> Forest:
    """When a parent and its child change places, the first move may have been admitted only a moment ago."""
    for _ in range(_POLLS):
        forest = (await context.read_live(name, parent)).forest
        below = cycle(forest, name, parent)[1:]
        if not (below and (page := await context.ledger.read())):
            break
        if not any(each.namespace in below and each.parent != forest.parent(each.namespace) for each in page.intents):
            break
        await asyncio.sleep(_POLL_SECONDS)
    return forest


async def _administered(context: Context, request: Request, names: list[str]) -> tuple[str, ...]:
    if await context.administers(request, ""):
        return (EVERY_NAMESPACE,)
    places = await context.permitted(request, "update", [(HIERARCHIES, name) for name in names])
    return tuple(sorted(name for _, name in places))


async def check_move_request(context: Context, request: Request, old: Anchor | None, new: Anchor) -> None:
    """Check a request as a move by its author. Anyone who writes an anchor can write one by hand."""
    text, stored = request.annotations.get(keys.MOVE_REQUEST), request.old["metadata"] if request.old else {}
    is_same_adoption = old is not None and old.adopts == new.adopts
    is_same_request = text == (stored.get("annotations") or {}).get(keys.MOVE_REQUEST)
    if text is None or not new.adopts or (is_same_adoption and is_same_request):
        return
    name, parent = new.name, new.parent
    refused = f"cannot move subnamespace {quote(name)} to {quote(parent)}"
    if is_same_adoption:  # The core checks an adoption only when it is first asked for.
        await check_requests(context, request, None, new)
    await context.require_consent(request, Consent(name, "the namespace itself"), refused)
    forest = (await context.read_live(name, parent)).forest
    if former := former_parent(forest, name, parent):
        await context.require_consent(request, Consent(former, "its present parent"), refused)
    asking = MoveRequest.read(request.annotations)
    allowed = await _administered(context, request, possible_consents(forest, name, parent))
    if not asking or not (EVERY_NAMESPACE in allowed or set(asking.administered) <= set(allowed)):
        raise Denial.forbidden(f"{refused}: only Hedgerow sets the annotation {keys.MOVE_REQUEST}; leave it out")
    if why := objection(forest, new, asking, clock.now()):
        raise Denial.conflict(f"{refused}: {why}; try again")
    intent = Intent(name, parent, NAMESPACES.plural, base_of(forest, name, NAMESPACES.plural))
    await context.reservations.reserve(intent, dry_run=bool(request.dry_run))
    request.warn(f"this moves the subnamespace {quote(name)} from {quote(former)} to {quote(parent)}")


async def explain_refused_move(context: Context, request: Request, old: Anchor | None, new: Anchor) -> None:
    """Tell whoever administers another parent's subnamespace how to move it. The core would refuse this anyway."""
    name, parent = new.name, new.parent
    if old or new.adopts or not former_parent(context.feed.forest, name, parent):
        return
    if not await context.administers(request, name):
        return
    forest = (await context.read_live(name)).forest
    if not (former := former_parent(forest, name, parent)) or forest.namespaces[name].terminating:
        return
    advice = (
        f'choose another name, use `kubectl hns move`, or give this anchor the annotations {keys.MOVABLE}: "true" '
        f"and {keys.DELETION_POLICY}: Retain, which move it here"
    )
    if top := set_aside_with(forest, name):
        advice = f"it is set aside, so first run `kubectl hns restore {top} -n {forest.owner(top)}`; then {advice}"
    why = f"namespace {quote(name)} already exists in {quote(former)}, and names are unique across the cluster"
    raise Denial.conflict(f"cannot create subnamespace {quote(name)} in {quote(parent)}: {why}; {advice}")


async def await_move(context: Context, request: Request, anchor: Anchor) -> None:
    """A tool prunes the old anchor just after it creates the new one. Without Retain, the namespace would go too."""
    name, cached = anchor.name, context.feed.forest
    if anchor.keeps or anchor.terminating:
        return
    intents = page.intents if (page := await context.ledger.read()) else []
    ends = {each.parent for each in intents if each.namespace == name and each.through == NAMESPACES.plural}
    ends.update(each for each in cached.anchor_holders(name) if cached.anchors[each][name].adopts)
    for parent in sorted(ends - {anchor.parent, ""}):
        for _ in range(_POLLS):
            item = await context.client.find(ANCHORS, name, parent)
            asking = MoveRequest.read(item["metadata"].get("annotations")) if item else None
            if not item or not asking or asking.former != anchor.parent:
                break
            if asking.has_lapsed(clock.now()):
                await _check_lapsed_move(context, anchor, Anchor.read(item))
                break
            await asyncio.sleep(_POLL_SECONDS)
        else:
            why = f"its subnamespace is being moved to {quote(parent)}, and would be deleted with it; try again"
            raise Denial.conflict(f"cannot delete the anchor {quote(name)} yet: {why}")


async def _check_lapsed_move(context: Context, old: Anchor, new: Anchor) -> None:
    """The controller may have been away, and a tool retries its prune without writing the new anchor again."""
    forest = (await context.read_live(old.name)).forest
    is_wanted = asked(forest, new) is Transfer.ADOPT and not new.terminating
    if is_wanted and owns(forest, old) and not is_going(forest, old.name):
        why = "its subnamespace has yet to move, and would be deleted with it"
        advice = f"apply the anchor in {quote(new.parent)} again, or delete that one first"
        raise Denial.conflict(f"cannot delete the anchor {quote(old.name)}: {why}; {advice}")


MOVE_ROUTE = Route(anchor_moves, request_move, shapes.ANCHOR)
