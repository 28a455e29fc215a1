"""Checks on changing, scaling and deleting copies."""

import asyncio
from typing import NamedTuple

from shared.admission import cel
from shared.api import keys, ownership_marks
from shared.api.names import is_dns_label, quote, quote_all
from shared.api.resource import NAMESPACES, Json, Resource
from shared.forest.copies.content import same_copy
from shared.forest.copies.revocation import MOST_ADDED_BYTES, added_bytes, can_be_emptied
from shared.forest.feature_list import CLAIMANTS
from webhook.copies.sources import unless_unreadable
from webhook.runtime import Context, Denial, Request


class Guard(NamedTuple):
    """Why an object may not be changed, and what to do instead."""

    why: str
    advice: str

    def denial(self, action: str, advice: str) -> Denial:
        return Denial.forbidden(f"cannot {action}: {self.why}; {advice}")


def _from(origin: str) -> Guard:
    return Guard(f"it is inherited from namespace {quote(origin)}", "change it there")


def origin_of(item: Json | None) -> str | None:
    return (item["metadata"].get("labels") or {}).get(keys.INHERITED_FROM) if item else None


def own_objects_advice(resource: Resource, namespace: str) -> str:
    """A DeleteCollection stops at the first denial, and its reviews look like those of single deletions."""
    own_labels = (each.label for each in CLAIMANTS if resource.name in (kind.name for kind in each.generates))
    marks = dict.fromkeys([keys.INHERITED_FROM, *own_labels, keys.KEPT_BY])
    selector = ",".join(f"!{mark}" for mark in marks)
    return f"To delete only the namespace's own, use `kubectl delete {resource.name} -n {namespace} -l '{selector}'`"


async def check_update(context: Context, request: Request, resource: Resource, old: Json, new: Json) -> None:
    await check_change(context, request, resource, old, new, _from(origin_of(old) or ""))


async def check_change(
    context: Context, request: Request, resource: Resource, old: Json, new: Json, guard: Guard
) -> None:
    subject = f"{resource.kind} {quote(request.name)}"
    if not same_copy(resource, old, new):
        # Velero counts a refusal of its labels as a failed restore. The controller takes them off again.
        is_stamp = same_copy(resource, _unstamped(old), _unstamped(new))
        if not is_stamp or not await _may_everywhere(context, request, "update", "patch"):
            raise guard.denial(f"change {subject}", guard.advice)
    ask = f"ask someone who may update {resource.name} in all namespaces"
    is_too_large = added_bytes(new) > max(added_bytes(old), MOST_ADDED_BYTES)
    if is_too_large and not await _may_everywhere(context, request, "update", "patch"):
        advice = f"the finalizers and owners of such an object may take at most 8 KiB. Remove some, or {ask}"
        raise guard.denial(f"add to {subject}", advice)
    added = request.added_finalizers
    if added and not can_be_emptied(resource, old) and not await _may_everywhere(context, request, "update", "patch"):
        raise guard.denial(
            f"add the finalizer {quote_all(added, 3)} to {subject}",
            "a finalizer would keep it in force after it is withdrawn, as it cannot be emptied. Put the finalizer on "
            f"an object of your own, or {ask}",
        )


def _unstamped(item: Json) -> Json:
    labels = ownership_marks.without(item["metadata"].get("labels"), (keys.VELERO_BACKUP, keys.VELERO_RESTORE))
    return item | {"metadata": item["metadata"] | {"labels": labels}}


async def check_deletion(context: Context, request: Request, resource: Resource, origin: str) -> None:
    if await is_teardown(context, request):
        return
    advice = "delete it there, or give it a selector that skips this one"
    if await _has_lost_source(context, request, resource, origin):
        if not request.is_from_collector and await context.is_operator(request):
            return
        advice = "its source is gone, and only someone who may create namespaces can delete what is left of it"
    action = f"delete {resource.kind} {quote(request.name)}"
    raise _inherited(action, origin, f"{advice}. {own_objects_advice(resource, request.namespace)}")


async def is_teardown(context: Context, request: Request) -> bool:
    """Say whether a deletion is part of emptying its namespace. A tenant's never is, as Pods may still run there.

    The namespace controller's requests arrive only under HNC's webhook configuration, or an unusual user name.
    """
    home = await context.client.find(NAMESPACES, request.namespace, metadata_only=True)
    if home and "deletionTimestamp" not in home["metadata"]:
        return False
    is_kubernetes = request.username == cel.NAMESPACE_CONTROLLER
    return is_kubernetes or await _may_everywhere(context, request, "deletecollection")


async def _has_lost_source(context: Context, request: Request, resource: Resource, origin: str) -> bool:
    live = await context.read_live(request.namespace)
    if not is_dns_label(origin) or origin not in live.living(live.forest.last_known_lineage(request.namespace)[1:]):
        return True
    source = None
    with unless_unreadable(resource):
        source = await context.client.find(resource, request.name, origin, metadata_only=True)
    return not source or origin_of(source) is not None


async def check_scale(context: Context, request: Request, resource: Resource) -> None:
    if (request.old or {}).get("spec") != (request.new or {}).get("spec"):
        with unless_unreadable(resource):
            origin = origin_of(await context.client.find(resource, request.name, request.namespace, metadata_only=True))
            if origin is not None:
                raise _inherited(f"scale {resource.kind} {quote(request.name)}", origin, "scale it there")


async def _may_everywhere(context: Context, request: Request, *verbs: str) -> bool:
    """Tell a controller or an administrator of the cluster from a tenant."""
    target = {"group": request.resource.group, "resource": request.resource.resource}
    target["subresource"] = request.sub_resource
    return any(await asyncio.gather(*(context.allows(request, target | {"verb": verb}) for verb in verbs)))


def _inherited(action: str, origin: str, advice: str) -> Denial:
    return _from(origin).denial(action, advice)
