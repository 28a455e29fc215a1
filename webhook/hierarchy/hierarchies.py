"""Checks on HierarchyConfigurations."""

from datetime import datetime, timedelta
from http import HTTPStatus

from shared.api import keys
from shared.api.names import is_dns_label, quote
from shared.api.resource import HIERARCHIES
from shared.api.unpropagated import COLLECTOR_FINALIZERS
from shared.forest.hierarchy.moves import Consent
from shared.forest.records import Hierarchy
from shared.forest.tree import Forest, Halt
from shared.kube.clock import clock
from webhook.hierarchy.membership import check_finalizer_removal
from webhook.hierarchy.moves import (
    approve_move,
    check_declared,
    check_move,
    check_outcome,
    check_placement,
    reserve_move,
)
from webhook.hierarchy.orphans import check_stopping_cascade
from webhook.hierarchy.restores import await_placeholder, is_restored, remove_placeholder, require_placeholder
from webhook.metadata.declarations import check_dropped_keys, check_hierarchy_keys
from webhook.policy.strictness import read_isolation, refuse_if_strict
from webhook.runtime import Approval, Context, Denial, Move, Request

_FOREGROUND_DELETION = timedelta(minutes=2)  # How long the garbage collector may take to finish one.


async def validate(context: Context, request: Request) -> Approval | None:
    name = request.namespace
    if not request.new:
        if context.scope.manages(name) and _may_remove_it(context, request):
            await _check_release(context, request)
        return None
    new, old = Hierarchy.read(request.new), Hierarchy.read(request.old) if request.old else Hierarchy()
    await _check_cascade_goes_on(context, request, old, new)
    if old.terminating:
        await _check_terminating(context, request, old, new)
        if new.declared == old.declared:
            return None
    context.require_managed(name, f"cannot write a {HIERARCHIES.kind} here")
    if new.parent:
        context.require_managed(new.parent, f"cannot make {quote(new.parent)} the parent of {quote(name)}")
    check_declared(context, HIERARCHIES, request.name, new.declared)
    return await _validate_write(context, request, old, new)


def _may_remove_it(context: Context, request: Request) -> bool:
    """Deleting a terminating object again drops the garbage collector's finalizers, with no update to check."""
    if "deletionTimestamp" not in request.metadata:
        return True
    held = set(request.metadata.get("finalizers") or ()) - {keys.HIERARCHY_FINALIZER}
    return bool(held) and held.issubset(COLLECTOR_FINALIZERS) and context.feed.forest.hierarchies_served


async def _check_cascade_goes_on(context: Context, request: Request, old: Hierarchy, new: Hierarchy) -> None:
    name = request.namespace
    released = keys.HIERARCHY_FINALIZER in set(old.finalizers) - set(new.finalizers)
    if released or (old.allows_cascade and not new.allows_cascade):
        await check_stopping_cascade(context, request, name, f"stop cascading deletion in {quote(name)}")
    if released:
        subject = f"the {HIERARCHIES.kind} of {quote(name)}"
        await check_finalizer_removal(context, request, keys.HIERARCHY_FINALIZER, subject)


async def _check_terminating(context: Context, request: Request, old: Hierarchy, new: Hierarchy) -> None:
    name = request.namespace
    # Its deletion was authorised for the parent that it had then.
    if new.parent != old.parent:
        message = f"cannot change the parent of {quote(name)} while its {HIERARCHIES.kind} is being deleted"
        raise Denial.forbidden(f"{message}; wait until it is gone, and create another")
    # A finalizer can delay the deletion until after a revocation or a new limit, so removing the last is checked again.
    held, still_held = (set(each.finalizers) - {keys.HIERARCHY_FINALIZER} for each in (old, new))
    if held and not still_held and context.scope.manages(name) and context.feed.forest.hierarchies_served:
        await _check_release(context, request)


async def _validate_write(context: Context, request: Request, old: Hierarchy, new: Hierarchy) -> Approval | None:
    name, parent = request.namespace, new.parent
    if restored := is_restored(request):
        await await_placeholder(context, name)
    live = context.live_forest()
    if parent != old.parent:
        await live.catch_up()
    await live.read(name, parent)
    forest = live.forest
    if replaces := restored and name in forest.hierarchies:
        await require_placeholder(context, request, live)
    if not forest.exists(name):
        raise Denial(HTTPStatus.SERVICE_UNAVAILABLE, f"namespace {quote(name)} was not found; try again")

    await check_ancestors_are_sound(context, request, forest, name)
    _check_place(forest, name, parent)
    move = Move(live, name, parent, may_wait=restored and is_dns_label(parent))
    await check_move(context, request, move)
    moves = parent != forest.parent(name)
    if parent and (new.has_owners if moves else request.gains_owner):
        # The garbage collector would delete it on the owner's behalf, which frees the namespace from its tree.
        root = Consent(forest.last_known_lineage(parent)[-1], "the root of its tree")
        await context.require_consent(request, root, f"cannot give the hierarchy of {quote(name)} an owner")
    await check_hierarchy_keys(context, request, live, old, new)
    if moves or new.declared != old.declared:
        refused = f"cannot {'move' if moves else 'relabel'} {quote(name)}"
        check = check_outcome if moves or new.declared.labels != old.declared.labels else check_placement
        await check(context, request, Move(live, name, parent, refused), lambda f: f.put_hierarchy(name, new))

    if replaces:
        await remove_placeholder(context, request, forest, new)
    if not moves:
        return None
    await reserve_move(context, request, move, HIERARCHIES)
    return approve_move(context, move)


async def check_ancestors_are_sound(context: Context, request: Request, forest: Forest, name: str) -> None:
    lineage = forest.lineage(name)
    awaits_restore = lineage.halt is Halt.PARENT_MISSING and is_restored(request)
    if awaits_restore and await context.administers(request, forest.parent(lineage.top)):
        return
    # HierarchyLost blocks nothing, since a restore brings the hierarchies back in any order.
    if lineage.halt not in (None, Halt.HIERARCHY_LOST) and lineage.top != name:
        raise Denial.forbidden(
            f"cannot change the hierarchy of {quote(name)} while its ancestor {quote(lineage.top)} is halted "
            f"({lineage.halt}); repair that namespace first"
        )


def _check_place(forest: Forest, name: str, parent: str) -> None:
    if parent and (manager := forest.namespaces[name].manager):
        message = f"cannot give {quote(name)} a parent: its place is managed by {quote(manager)}, so change it there"
        raise Denial.forbidden(message)
    if (owner := forest.owner(name)) and parent != owner:
        advice = "use `kubectl hns move` instead"
        if not forest.exists(owner):
            advice = f"an operator can create it again, or name another in the annotation {keys.SUBNAMESPACE_OF}"
        raise Denial.conflict(
            f"cannot set the parent of {quote(name)} to {quote(parent)}: it is a subnamespace of {quote(owner)}, "
            f"so spec.parent must name that namespace; {advice}"
        )


async def _check_release(context: Context, request: Request) -> None:
    """Check the deletion of a HierarchyConfiguration, which makes its namespace a root."""
    name, live = request.namespace, await context.read_live(request.namespace)
    forest = live.forest
    if not forest.exists(name) or forest.namespaces[name].terminating:
        return
    if forest.namespaces[name].pending_parent:  # It would return to that parent, unchecked.
        raise Denial.overloaded(f"cannot delete the {HIERARCHIES.kind} of {quote(name)} while it is being set up")
    # Subnamespaces are checked too, since a racing request may remove the annotation that keeps one in place.
    refused = f"cannot delete the {HIERARCHIES.kind} of {quote(name)}"
    await check_move(context, request, Move(live, name, "", f"{refused}, which is what keeps it in its tree"))
    await check_dropped_keys(context, request, forest)

    def delete(after: Forest) -> None:
        after.put_hierarchy(name, None)
        after.released.add(name)

    await check_outcome(context, request, Move(live, name, "", refused), delete)
    if request.is_from_collector and forest.parent(name) and not _was_just_deleted(request):
        root = forest.last_known_lineage(name)[-1]
        why = (
            "the garbage collector acts on an earlier request, whose author may since have lost the right to take "
            f"{quote(name)} out of its tree; ask someone who administers {quote(root)} to delete it directly"
        )
        refuse_if_strict(request, await read_isolation(context), refused, why)


def _was_just_deleted(request: Request) -> bool:
    began = request.metadata.get("deletionTimestamp")
    return bool(began and clock.moment() - datetime.fromisoformat(began) < _FOREGROUND_DELETION)
