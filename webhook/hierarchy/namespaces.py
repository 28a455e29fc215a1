"""Checks on Namespaces."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from http import HTTPStatus
from typing import NamedTuple

from shared.api import keys
from shared.api.names import is_dns_label, quote, quote_all
from shared.api.resource import ANCHORS, NAMESPACES
from shared.forest.hierarchy.anchors import dependants
from shared.forest.metadata.inheritance import handed_down
from shared.forest.metadata.wanted import Metadata, changes, initial_metadata, is_structural, wanted_metadata
from shared.forest.records import Namespace
from shared.forest.tree import Forest
from webhook.hierarchy import deletion
from webhook.hierarchy.membership import check_record
from webhook.hierarchy.moves import approve_move, check_move, check_outcome, reserve_move
from webhook.hierarchy.names import check_name_is_free, may_be_awaited
from webhook.hierarchy.placing import check_placing
from webhook.metadata.inherited import check_inherited, touches_inheritance
from webhook.policy.tree_limits import settle_places
from webhook.runtime import Approval, Context, Denial, Move, Request


class _Update(NamedTuple):
    old: Namespace
    new: Namespace
    labels: Collection[str]  # The keys that are set, changed or removed.
    annotations: Collection[str]
    managed_keys: list[tuple[str, str]]
    changes_hands: bool  # Whether its owning parent or its external manager changes.


async def validate(context: Context, request: Request) -> Approval | None:
    if not is_dns_label(request.name):
        raise Denial(HTTPStatus.BAD_REQUEST, f"cannot read the Namespace: {quote(request.name, 80)} cannot be its name")
    old = Namespace.read(request.old) if request.old else None
    if not request.new:
        if old and old.protected:
            raise deletion.protection_denial(old.name, [old.name])
        if old and not old.terminating and context.scope.manages(old.name):
            await _validate_deletion(context, request, old)
            await settle_places(context, request)
        return None
    new = Namespace.read(request.new)
    deletion.check_marks(request, NAMESPACES)
    if old and new.protected and not old.protected and new.owner:
        await deletion.check_late_keeping(context, request, new.name, new.owner)
    labels = changes(old.labels if old else {}, new.labels)
    managed = context.scope.manages(new.name)
    if keys.INCLUDED in labels and labels[keys.INCLUDED] != ("true" if managed else None):
        why = 'it is always "true" on a managed namespace' if managed else "this namespace is not managed"
        refused = f"cannot set label {quote(keys.INCLUDED)} on {quote(new.name)}"
        raise Denial.forbidden(f"{refused}: {why}; leave it as it is")
    await check_placing(context, request, old, new)
    if not managed:
        _refuse_tree_labels(new.name, (key for key, value in labels.items() if value is not None))
    elif old:
        return await _validate_update(context, request, old, new)
    else:
        await _validate_creation(context, request, replace(new, version=""))
    return None


async def _validate_creation(context: Context, request: Request, new: Namespace) -> None:
    live, parent = context.live_forest(), new.initial_parent
    if parent:
        await live.read(new.name)
        if new.name in live.forest.namespaces:
            raise Denial(HTTPStatus.CONFLICT, f"namespace {quote(new.name)} already exists", reason="AlreadyExists")
        context.require_managed(parent, f"cannot make {quote(new.name)} a subnamespace of {quote(parent)}")
        # The parent may be later in a backup. Only somebody with rights across the cluster administers it until then.
        await check_move(context, request, Move(live, new.name, parent, may_wait=is_dns_label(new.owner)))
        await live.read_anchor(new.owner, new.name)
    await check_name_is_free(context, request, live, new, awaited=await may_be_awaited(context, new.name))
    if new.manager and (new.labelled_ancestors or _managed_keys(context, new.labels, new.annotations)):
        await _require_manager(context, request, new.name, new.manager)
    # If the name is taken, the live forest holds the existing namespace, whose place says nothing about this one.
    live.forest.put_namespace(new.name, None)
    wanted = initial_metadata(live.forest, new)
    computed = {key: value for key, value in wanted.labels.items() if is_structural(key)}
    _refuse_tree_labels(new.name, (key for key, value in new.labels.items() if computed.get(key) != value))
    _refuse_managed(new, wanted, _managed_keys(context, new.labels, new.annotations))
    if new.annotations.get(keys.ANCESTRY) not in (None, wanted.annotations.get(keys.ANCESTRY)):
        await check_record(context, request, new.name)
    check_inherited(live.forest, None, new)
    if parent:
        await reserve_move(context, request, Move(live, new.name, parent), NAMESPACES)


async def _validate_update(context: Context, request: Request, old: Namespace, new: Namespace) -> Approval | None:
    if old.annotations.get(keys.ANCESTRY) != new.annotations.get(keys.ANCESTRY):
        await check_record(context, request, new.name)
    await deletion.check_records(context, request, old, new)
    labels, annotations = changes(old.labels, new.labels), changes(old.annotations, new.annotations)
    managed_keys = _managed_keys(context, labels, annotations)
    changes_hands = (old.owner, old.manager) != (new.owner, new.manager)
    if not (labels or managed_keys or changes_hands or touches_inheritance(context.feed.forest, old, annotations)):
        return None
    update = _Update(old, new, labels, annotations, managed_keys, changes_hands)
    live = await context.read_live(new.name, rules=True)
    await _check_external_manager(context, request, live.forest, update)
    _check_computed_metadata(live.forest, update)

    after = live.forest.copy()
    after.put_namespace(new.name, new)
    move = Move(live, new.name, after.parent(new.name))
    if move.parent == live.forest.parent(new.name):
        await _check_outcome(context, request, update, move, moves=False)
        return None
    if move.parent:
        context.require_managed(move.parent, f"cannot make {quote(move.parent)} the parent of {quote(new.name)}")
    await check_move(context, request, move)
    await _check_outcome(context, request, update, move, moves=True)
    await reserve_move(context, request, move, NAMESPACES)
    return approve_move(context, move)


async def _check_external_manager(context: Context, request: Request, forest: Forest, update: _Update) -> None:
    old, new = update.old, update.new
    if new.manager and (parent := forest.last_known_parent(new.name)):
        raise Denial.forbidden(
            f"cannot hand {quote(new.name)} to the external manager {quote(new.manager)} while it has the parent "
            f"{quote(parent)}; make it a root first"
        )
    changes_inherited = update.managed_keys or any(map(keys.is_tree_label, update.labels))
    if old.manager != new.manager or (new.manager and changes_inherited):
        for manager in sorted({old.manager, new.manager} - {""}):
            await _require_manager(context, request, new.name, manager, update.labels)


def _check_computed_metadata(forest: Forest, update: _Update) -> None:
    """Refuse changes that the controller would undo. An external manager sets tree labels and managed keys itself."""
    old, new = update.old, update.new
    _refuse_tree_labels(new.name, (key for key in update.labels if not (new.manager and keys.is_tree_label(key))))
    if update.managed_keys and not new.manager and forest.exists(new.name):
        _refuse_managed(new, wanted_metadata(forest, old, forest.lineage(new.name)), update.managed_keys)
    check_inherited(forest, old, new)


async def _check_outcome(context: Context, request: Request, update: _Update, move: Move, *, moves: bool) -> None:
    old, new, name, live = update.old, update.new, move.name, move.live
    # Removing the marker resumes propagation that was paused when the namespace's policy was lost.
    restructures = moves or update.changes_hands or keys.HAS_RULES in update.annotations
    if new.terminating or not (restructures or update.labels):
        return
    # An anchor's managed labels replace a subnamespace's own, and descendants inherit them.
    await live.read_anchor(new.owner, name)
    alone = not (restructures or new.manager) and handed_down(live.forest, old) == handed_down(live.forest, new)
    move = move._replace(refused=f"cannot {'move' if moves else 'relabel'} {quote(name)}")
    await check_outcome(context, request, move, lambda after: after.put_namespace(name, new), alone=alone)


async def _validate_deletion(context: Context, request: Request, namespace: Namespace) -> None:
    name, owner = namespace.name, namespace.owner
    if is_dns_label(owner) and context.scope.manages(owner) and await context.client.find(ANCHORS, name, owner):
        raise Denial.forbidden(
            f"cannot delete {quote(name)} directly: it is a subnamespace of {quote(owner)}; "
            f"delete its anchor instead, with `kubectl delete subns {name} -n {owner}`"
        )
    live = await context.read_live(name)
    await deletion.check_protection(live, name)
    await deletion.check_deletion(context, request, live, name)
    forest = live.forest
    if forest.allows_cascade(name):
        return
    await live.read_children(name)
    if doomed := [child for child in dependants(forest, name) if not forest.exists(child) or forest.owner(child)]:
        raise Denial.forbidden(
            f"cannot delete {quote(name)}: its subnamespaces {quote_all(doomed)} would go with it; "
            f"delete their anchors first, or set allowCascadingDeletion with `kubectl hns set {name} -a`"
        )


def _managed_keys(context: Context, labels: Iterable[str], annotations: Iterable[str]) -> list[tuple[str, str]]:
    found = [("label", key) for key in labels if context.scope.manages_label(key)]
    return found + [("annotation", key) for key in annotations if context.scope.manages_annotation(key)]


def _refuse_managed(new: Namespace, wanted: Metadata, touched: list[tuple[str, str]]) -> None:
    for field, key in touched:
        given, computed = (new.labels, wanted.labels) if field == "label" else (new.annotations, wanted.annotations)
        if given.get(key) != computed.get(key):
            raise Denial.forbidden(
                f"cannot set or remove {field} {quote(key)} on {quote(new.name)} directly: it is managed; "
                f"use spec.{field}s of the namespace's HierarchyConfiguration or anchor"
            )


def _refuse_tree_labels(name: str, touched: Iterable[str]) -> None:
    if guarded := sorted(key for key in touched if keys.TREE_SUFFIX in key or key == keys.HAS_CHILDREN):
        raise Denial.forbidden(
            f"cannot set or remove label {quote_all(guarded, 3)} on {quote(name)}: it is computed from the "
            "hierarchy; change the namespace's parent instead"
        )


async def _require_manager(
    context: Context, request: Request, name: str, manager: str, labels: Iterable[str] = ()
) -> None:
    if not await context.is_external_manager(request, manager):
        touched = [key for key in labels if keys.is_tree_label(key) or context.scope.manages_label(key)]
        raise Denial.forbidden(
            f"cannot change {quote_all(touched or [keys.EXTERNAL_MANAGER], 3)} or other external metadata of "
            f"{quote(name)}: user {quote(request.username)} may not act for the manager {quote(manager)}; "
            "an operator can allow that by binding the ClusterRole hnc-external-manager"
        )
