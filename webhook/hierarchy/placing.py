"""Checks on the parent annotation of a Namespace, and on a new Namespace that has no parent."""

from http import HTTPStatus

from shared.api import keys
from shared.api.names import is_dns_label, quote
from shared.api.resource import CLUSTER_POLICIES, NAMESPACES
from shared.forest.hierarchy.placing import asked_parent, may_be_root
from shared.forest.records import Namespace
from webhook.policy.strictness import read_isolation
from webhook.runtime import Context, Denial, Request


async def check_placing(context: Context, request: Request, old: Namespace | None, new: Namespace) -> None:
    """The place itself is checked as a move, by the caller."""
    parent, pending = asked_parent(new), new.annotations.get(keys.PENDING_PARENT)
    if old:
        if pending != old.annotations.get(keys.PENDING_PARENT):
            raise _forged(new.name)
        # A movable one is applied together with the HierarchyConfiguration that moves it, and ahead of that.
        if parent and parent != asked_parent(old) and new.annotations.get(keys.MOVABLE) != "true":
            await _check_edit(context, new, parent)
    elif parent:
        _check_request(context, new, parent)
    elif pending is not None:
        raise _forged(new.name)
    elif not new.owner and context.scope.manages(new.name):
        await _check_root(context, request, new)


def _forged(name: str) -> Denial:
    return Denial.forbidden(
        f"cannot set or remove annotation {quote(keys.PENDING_PARENT)} on {quote(name)}: it is Hedgerow's; "
        f"leave it as it is, and use {keys.PARENT} to place a new namespace"
    )


def _check_request(context: Context, new: Namespace, parent: str) -> None:
    if not is_dns_label(parent):
        problem = f"{quote(parent, 80)} cannot be the name of a namespace"
        raise Denial.invalid(NAMESPACES.kind, new.name, [(f"metadata.annotations[{keys.PARENT}]", problem)])
    refused = f"cannot make {quote(parent)} the parent of {quote(new.name)}"
    context.require_managed(new.name, refused)
    context.require_managed(parent, refused)
    if new.manager or new.owner not in ("", parent):
        rival = keys.EXTERNAL_MANAGER if new.manager else keys.SUBNAMESPACE_OF
        raise Denial.conflict(f"{refused}: its annotation {rival} gives it another place; remove one of the two")
    # The mutating webhook fails open, and without its work the namespace would start outside its tree.
    if new.initial_parent != parent:
        raise Denial(
            HTTPStatus.SERVICE_UNAVAILABLE,
            f"{refused}: Hedgerow's mutating webhook has not labelled it; try again, with a name and no generateName",
        )


async def _check_edit(context: Context, new: Namespace, parent: str) -> None:
    live = await context.read_live(new.name)
    if parent != (new.owner or live.forest.last_known_parent(new.name)):
        raise Denial.forbidden(
            f"cannot set annotation {quote(keys.PARENT)} of {quote(new.name)} to {quote(parent, 80)}: it only places "
            f"a new namespace, and would move nothing; first run `kubectl hns move {new.name} --parent PARENT`"
        )


async def _check_root(context: Context, request: Request, new: Namespace) -> None:
    if may_be_root(await read_isolation(context), new.name):
        return
    if new.manager and await context.is_external_manager(request, new.manager):
        return
    # A restored child has no parent until its hierarchy is back. Anyone can set the label, so it takes a right too.
    if keys.VELERO_RESTORE in new.labels and await context.may(request, "update", CLUSTER_POLICIES):
        return
    # Admission runs before the API server looks at the name, and `helm --create-namespace` goes on only after this.
    if await context.client.find(NAMESPACES, new.name, metadata_only=True):
        raise Denial(HTTPStatus.CONFLICT, f"namespaces {quote(new.name)} already exists", reason="AlreadyExists")
    raise Denial.forbidden(
        f"cannot create namespace {quote(new.name)} outside any tree: spec.isolation.requireParent of the "
        f"ClusterPolicy does not list it as a root; give it the annotation {keys.PARENT}, or use `kubectl hns create`"
    )
