"""Checks on SubnamespaceAnchors."""

import asyncio
from http import HTTPStatus

from shared.api import keys
from shared.api.names import is_dns_label, quote, quote_all
from shared.api.resource import ANCHORS, NAMESPACES
from shared.forest.copies.kinds import ENFORCED
from shared.forest.hierarchy.anchors import blocked_by, owns
from shared.forest.hierarchy.transfers import Transfer
from shared.forest.policy.left_behind import Restriction
from shared.forest.records import Anchor, Declared, Namespace
from shared.live.forest import LiveForest
from shared.preview.disclosure import REASON, Disclosure
from webhook.hierarchy.deletion import check_deletion, check_protection
from webhook.hierarchy.left_behind import check_nothing_left_behind, read_restrictions
from webhook.hierarchy.membership import check_finalizer_removal, check_growth
from webhook.hierarchy.moves import check_declared, check_outcome
from webhook.hierarchy.names import check_name_is_free, may_be_awaited
from webhook.hierarchy.orphans import check_stopping_cascade
from webhook.hierarchy.transfers import check_requests
from webhook.metadata.declarations import check_anchor_keys
from webhook.policy.losses import check_lost_limits
from webhook.policy.tree_limits import reserve_place, settle_places
from webhook.runtime import Context, Denial, Move, Request


async def validate(context: Context, request: Request) -> None:
    await _disclose_settings(context, request)
    old, new = request.read(lambda item: Anchor.read(item | {"metadata": item["metadata"] | {"name": request.name}}))
    if not new:
        if old:
            await _validate_deletion(context, request, old)
            for deletion_check in context.checks.anchor_deletion:
                await deletion_check(context, request, old)
            await settle_places(context, request)
        return
    if old:
        await _check_removed_marks(context, request, old, new)
    transfer = await check_requests(context, request, old, new)
    for check in context.checks.anchor:
        await check(context, request, old, new)
    if old and old.terminating and old.declared == new.declared:
        return
    if not is_dns_label(new.name):
        advice = "a namespace's name has up to 63 lower-case letters, digits and inner '-'"
        raise Denial.invalid(ANCHORS.kind, new.name, [("metadata.name", f"{quote(new.name)} will not do: {advice}")])
    check_declared(context, ANCHORS, new.name, new.declared)
    if transfer is Transfer.ADOPT:
        await check_anchor_keys(context, request, new, None)
    elif old:
        await _validate_update(context, request, old, new)
    else:
        await _validate_creation(context, request, new)


async def _check_removed_marks(context: Context, request: Request, old: Anchor, new: Anchor) -> None:
    subject = f"the anchor {quote(new.name)}"
    if keys.ANCHOR_FINALIZER in set(old.finalizers) - set(new.finalizers):
        await check_stopping_cascade(context, request, new.parent, f"release {subject}")
        await check_finalizer_removal(context, request, keys.ANCHOR_FINALIZER, subject)
    if old.detached and not new.detached:
        raise Denial.forbidden(
            f"cannot remove annotation {quote(keys.DETACHED)} from {subject}: its namespace was "
            "taken from it, and it creates no other; delete the anchor, and create it again"
        )


async def _validate_update(context: Context, request: Request, old: Anchor, new: Anchor) -> None:
    await check_anchor_keys(context, request, new, old.declared)
    # An anchor that stops asking to adopt or release will create its namespace: now, or once the name is free.
    if (old.adopts or old.releases) and not (new.adopts or new.releases):
        if not (item := await context.client.find(NAMESPACES, new.name, metadata_only=True)):
            await _validate_creation(context, request, new)
        elif Namespace.read(item).owner != new.parent:
            restrictions = await read_restrictions(context, new.parent)
            await _check_creation(context, request, context.live_forest(), new, restrictions)
    if old.declared.labels != new.declared.labels:
        await _check_relabelling(context, request, new)


async def _validate_creation(context: Context, request: Request, anchor: Anchor) -> None:
    refused = f"cannot create subnamespace {quote(anchor.name)} in {quote(anchor.parent)}"
    context.require_managed(anchor.parent, refused)
    context.require_managed(anchor.name, refused)
    live = context.live_forest()
    awaited, item, restrictions, _ = await asyncio.gather(
        may_be_awaited(context, anchor.name),
        context.client.find(NAMESPACES, anchor.name, metadata_only=True),
        read_restrictions(context, anchor.parent),
        live.read_rules(),
    )
    namespace = Namespace(anchor.name, {}, {keys.SUBNAMESPACE_OF: anchor.parent})
    move = Move(live, anchor.name, anchor.parent, refused)
    if not item:
        await check_growth(context, request, move)
        await check_lost_limits(context, request, move)
        await check_name_is_free(context, request, live, namespace, awaited=awaited)
        await _check_creation(context, request, live, anchor, restrictions)
        await reserve_place(context, request, move)
    elif (holder := Namespace.read(item)).owner != anchor.parent:
        raise _name_taken(context, anchor, holder, refused)
    elif "deletionTimestamp" in item["metadata"]:  # The anchor will create it again once it is gone.
        await check_name_is_free(context, request, live, namespace, awaited=awaited)
        await _check_creation(context, request, live, anchor, restrictions)
    else:
        await check_anchor_keys(context, request, anchor, None)
        if context.scope.managed_labels:
            await _check_relabelling(context, request, anchor)


def _name_taken(context: Context, anchor: Anchor, holder: Namespace, refused: str) -> Denial:
    # Older plugins match these words. Only the holder's own tree learns that it is terminating.
    if holder.terminating and context.feed.forest.last_known_lineage(anchor.parent)[-1] in holder.labelled_ancestors:
        why = f"namespace {quote(anchor.name)} already exists, and is being deleted; try again once it has gone"
        return Denial.conflict(f"{refused}: {why}").with_cause(keys.CAUSE_NAME_TERMINATING)
    why = f"namespace {quote(anchor.name)} already exists, and names are unique across the cluster; choose another"
    return Denial.conflict(f"{refused}: {why}, or see `kubectl hns adopt` and `move` if it is yours")


async def _check_creation(
    context: Context, request: Request, live: LiveForest, anchor: Anchor, restrictions: list[Restriction]
) -> None:
    await check_anchor_keys(context, request, anchor, Declared())
    await check_nothing_left_behind(context, request, live, anchor, restrictions)


async def _check_relabelling(context: Context, request: Request, anchor: Anchor) -> None:
    parent, name = anchor.parent, anchor.name
    live = await context.read_live(name)
    if owns(live.forest, anchor):
        move = Move(live, name, parent, f"cannot relabel {quote(name)}")
        await check_outcome(context, request, move, lambda after: after.put_anchor(parent, name, anchor))


async def _validate_deletion(context: Context, request: Request, anchor: Anchor) -> None:
    if anchor.terminating or anchor.keeps or not context.scope.manages(anchor.parent):
        return
    live = await context.read_live(anchor.name, anchor.parent)
    forest = live.forest
    if not owns(forest, anchor) or not forest.exists(anchor.parent) or forest.namespaces[anchor.parent].terminating:
        return
    await check_protection(live, anchor.name)
    if forest.allows_cascade(anchor.name):
        await check_deletion(context, request, live, anchor.name)
        return
    await live.read_children(anchor.name)
    if any(forest.namespaces[child].terminating for child in forest.children(anchor.name)):
        await live.read_subtree(anchor.name)
    if children := blocked_by(forest, anchor):
        # Suggest a cascade only if it would be admitted. `kubectl hns delete -a --dry-run` relies on that.
        await check_protection(live, anchor.name, as_cascade=True)
        raise Denial.forbidden(
            f"cannot delete subnamespace {quote(anchor.name)}: it has the children {quote_all(children)}; "
            f"remove them first, or set allowCascadingDeletion with `kubectl hns set {anchor.name} -a`"
        ).with_cause(keys.CAUSE_HAS_CHILDREN)  # Older plugins match the words instead.
    if context.feed.forest.wards(anchor.name):
        await check_deletion(context, request, live, anchor.name)


async def _disclose_settings(context: Context, request: Request) -> None:
    """Tell the plugin the server's flags and modes, in the denial of a dry run, so that it needs no extra rights."""
    if request.old or not request.dry_run or keys.ASK_SETTINGS not in request.annotations:
        return
    kinds = await context.read_kinds()
    modes = [
        {"group": kind.resource.group, "resource": kind.resource.plural, "mode": kind.mode.value}
        for name, kind in kinds.items()
        if name not in ENFORCED
    ]
    enabled = {name for name, is_enabled in context.checks.enabled.items() if is_enabled(context)}
    answer = Disclosure(context.scope, "quotas" in enabled, modes)
    message = f"the annotation {keys.ASK_SETTINGS} only asks for Hedgerow's settings; remove it to try the anchor"
    raise Denial(HTTPStatus.BAD_REQUEST, message, details={"causes": [{"reason": REASON, "message": str(answer)}]})
