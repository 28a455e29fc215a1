"""Gives a new namespace its labels at creation, so that it is never briefly outside its tree's policies.

An update that replaces all labels or annotations gets back those that its author does not know of.
"""

import asyncio
from collections.abc import Mapping
from dataclasses import replace

from shared.api import keys
from shared.api.names import is_dns_label, quote_all
from shared.api.resource import Json
from shared.forest.hierarchy.placing import with_pending_parent
from shared.forest.metadata.omissions import is_bookkeeping, omitted
from shared.forest.metadata.wanted import RECORDS, Metadata, changes, initial_metadata, is_backup, is_structural
from shared.forest.records import Namespace
from webhook.hierarchy.moves import absent_parent_denial
from webhook.runtime import Approval, Context, Request

_COMPUTED = {keys.ANCESTRY, *keys.PROFILE_RECORDS, *RECORDS} - {keys.INHERITED_METADATA}


async def mutate(context: Context, request: Request) -> Approval | None:
    # The API server is about to refuse a bad name, and a label made from it would only confuse that message.
    if not request.new or (request.name and not is_dns_label(request.name)):
        return None
    namespace, scope = Namespace.read(request.new), context.scope
    # With generateName the name is unknown, so it is only certain to be managed if no regex limits the namespaces.
    if not (scope.manages(namespace.name) if namespace.name else not scope.included_namespaces):
        return None
    if request.old:
        return await _put_back(context, request, Namespace.read(request.old), namespace)

    wanted = await _wanted(context, request, with_pending_parent(namespace))
    replaced = sorted(
        key
        for given, computed in ((namespace.labels, wanted.labels), (namespace.annotations, wanted.annotations))
        for key in given
        if computed.get(key) != given[key]
    )
    return Approval(
        _patch(request.metadata, "labels", namespace.labels, wanted.labels)
        + _patch(request.metadata, "annotations", namespace.annotations, wanted.annotations),
        [f"{key} is computed from the hierarchy; the given value was not used" for key in replaced[:10]],
    )


async def _put_back(context: Context, request: Request, old: Namespace, new: Namespace) -> Approval:
    """Use the stored values, so that validation sees only what the author changed."""
    by_manager = bool(new.manager) and await context.is_external_manager(request, new.manager)
    missing = omitted(context.scope, old, new, by_manager=by_manager)
    wanted = Metadata({keys.INCLUDED: "true", **new.labels}, dict(new.annotations))
    for field, key in missing - {("labels", keys.INCLUDED)}:
        getattr(wanted, field)[key] = getattr(old, field)[key]
    if notable := sorted({key[1] for key in missing if not is_bookkeeping(key)}):
        request.warn(
            f"kept {quote_all(notable, 5)}, which this write left out as it replaced labels or annotations; "
            "to remove one, do so in a request that changes nothing else"
        )
    return Approval(
        _patch(request.metadata, "labels", new.labels, wanted.labels)
        + _patch(request.metadata, "annotations", new.annotations, wanted.annotations)
    )


async def _wanted(context: Context, request: Request, namespace: Namespace) -> Metadata:
    live = context.live_forest()
    if namespace.initial_parent:
        await asyncio.gather(live.read(namespace.initial_parent), live.read_rules())
    await live.read_anchor(namespace.owner, namespace.name)
    trusted = replace(namespace, version="")
    if namespace.manager and not await context.is_external_manager(request, namespace.manager):
        trusted = replace(trusted, labels={k: v for k, v in namespace.labels.items() if not keys.is_tree_label(k)})
    labels, annotations = initial_metadata(live.forest, trusted)
    labels.pop(keys.tree_label(""), None)  # The controller adds its own label once it has a generated name.
    if not namespace.name:
        annotations.pop(keys.ANCESTRY, None)  # Its checksum covers the name.
    owner, recorded_parent = namespace.owner, namespace.ancestry[-1].name if namespace.ancestry else ""
    absent = owner and context.scope.manages(owner) and not live.forest.exists(owner)
    # A restored backup is recomputed. Any other wrong value is left for validation to refuse.
    if not is_backup(namespace):
        # Only a restored namespace may precede its parent, and after this patch the validating webhook cannot
        # recognise one. It still refuses callers who do not administer the parent.
        if absent and await context.administers(request, owner):
            raise absent_parent_denial(namespace.name, owner)
        imposed = Namespace(namespace.name, labels, annotations).profile_keys
        labels |= {key: value for key, value in namespace.labels.items() if not (is_structural(key) or key in imposed)}
        annotations |= {key: value for key, value in namespace.annotations.items() if key not in (*_COMPUTED, *imposed)}
    elif absent and recorded_parent == owner and await context.is_operator(request):
        # Its parent may be gone for good, and then nothing else says which tree it is in.
        annotations[keys.ANCESTRY] = namespace.annotations[keys.ANCESTRY]
    return Metadata(labels | {keys.INCLUDED: namespace.labels.get(keys.INCLUDED, "true")}, annotations)


def _patch(metadata: Json, field: str, given: Mapping[str, str], wanted: Mapping[str, str]) -> list[Json]:
    difference = changes(given, wanted)
    if difference and not metadata.get(field):
        return [{"op": "add", "path": f"/metadata/{field}", "value": difference}]
    operations: list[Json] = []
    for key, value in difference.items():
        path = f"/metadata/{field}/{key.replace('~', '~0').replace('/', '~1')}"
        operations.append(
            {"op": "remove", "path": path} if value is None else {"op": "add", "path": path, "value": value}
        )
    return operations
