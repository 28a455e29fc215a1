"""Checks on what is set aside, and on deletions that would skip the wait."""

import math

from shared.admission.features.lifecycle import set_aside_pods
from shared.api import keys
from shared.api.lifetimes import spell_time
from shared.api.names import quote
from shared.api.resource import NAMESPACES
from shared.forest.hierarchy.anchors import owns
from shared.forest.hierarchy.cascades import set_aside_with
from shared.forest.hierarchy.undo import kept_until, undo_terms
from shared.forest.policy.lifecycle import lifecycle_rules
from shared.forest.policy.policies import describe_origin
from shared.forest.records import Anchor
from shared.forest.tree import Forest
from shared.kube.clock import clock
from shared.live.forest import LiveForest
from webhook.features.lifecycle.rules import require_say
from webhook.hierarchy.deletion import read_ancestry
from webhook.runtime import Context, Denial, Move, Request, Route


def _closed(forest: Forest, name: str, refused: str) -> Denial:
    why, top = f"{quote(name)} has been deleted, and is set aside", set_aside_with(forest, name)
    command = f"kubectl hns restore {top} -n {forest.owner(top)}" if top else "kubectl hns restore"
    return Denial.forbidden(f"{refused}: {why}; `{command}` brings it back")


async def refuse_pod(context: Context, request: Request) -> None:
    """The API server calls this only for a namespace with the label."""
    raise _closed(context.feed.forest, request.namespace, "cannot create a Pod")


async def check_anchor(context: Context, request: Request, old: Anchor | None, new: Anchor) -> None:
    if not old:
        await _check_parent(context, new)
    if new.deletes_now and not (old and old.deletes_now):
        await _check_haste(context, request, new)


async def check_anchor_deletion(context: Context, request: Request, anchor: Anchor) -> None:
    if anchor.keeps:
        return
    if anchor.deletes_now:  # Again, since the mark may be older than the rule, or have been set by somebody else.
        await _check_haste(context, request, anchor)
    else:
        _tell_of_undo(context, request, anchor)


async def _check_parent(context: Context, anchor: Anchor) -> None:
    """The cache will do to find nothing, since a subnamespace that slips through is set aside with its parent."""
    cached, parent = context.feed.forest, anchor.parent
    refused = f"cannot create subnamespace {quote(anchor.name)} in {quote(parent)}"
    if set_aside_with(cached, parent):
        await read_ancestry(live := context.live_forest(), parent)
        if set_aside_with(live.forest, parent):
            raise _closed(live.forest, parent, refused)
    for rule in lifecycle_rules(cached, parent):
        if not rule.lifecycle and anchor.name not in cached.namespaces:
            why = f"the lifecycle section of {describe_origin(rule.origin)} is invalid"
            raise Denial.forbidden(f"{refused}: {why}; have it corrected")


async def _check_haste(context: Context, request: Request, anchor: Anchor) -> None:
    await (live := context.live_forest()).read_lifecycle(anchor.name)
    refused = f"cannot delete {quote(anchor.name)} at once, as {keys.DELETE_NOW} asks"
    if owns(live.forest, anchor):
        await require_say(context, request, live.forest, undo_terms(live.forest, anchor.name), "undoFor", refused)


def _tell_of_undo(context: Context, request: Request, anchor: Anchor) -> None:
    cached, name = context.feed.forest, anchor.name
    if cached.owner(name) == anchor.parent and (until := kept_until(cached, anchor, math.ceil(clock.now()))):
        command = f"kubectl hns restore {name} -n {anchor.parent}"
        # To the minute, so that a dry run and the real request mostly say the same.
        outcome = f"deleting {quote(name)} sets it aside until {spell_time(until)[:-4]}Z"
        request.warn(f"{outcome}; `{command}` brings it back")


async def check_direct_deletion(context: Context, request: Request, live: LiveForest, name: str) -> None:
    """The deletion of a Namespace cannot be held back, so it takes the same rights as skipping the wait."""
    if request.resource.resource == NAMESPACES.plural and (rules := undo_terms(live.forest, name)):
        refused = f"cannot delete the Namespace {quote(name)}, which could not be undone"
        await require_say(context, request, live.forest, rules, "undoFor", refused)
        request.warn("this cannot be undone: only the deletion of an anchor sets namespaces aside")


async def check_move(context: Context, request: Request, move: Move) -> None:
    forest = move.live.forest
    if move.parent == forest.last_known_parent(move.name):
        return
    for end in filter(forest.exists, (move.name, move.parent)):
        if any(forest.namespaces[each].set_aside for each in forest.last_known_lineage(end)):
            await read_ancestry(move.live, end)
            if set_aside_with(forest, end) and (end == move.parent or not await context.may_repair(request)):
                raise _closed(forest, end, move.refused)


POD_ROUTE = Route(set_aside_pods, refuse_pod)
