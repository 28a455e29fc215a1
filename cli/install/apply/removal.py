"""Remove what an installation put in place. No Namespace, CRD or copy is ever among it."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from cli.install.apply.rollout import HOOKS, kind_of, served_kinds, title
from cli.install.apply.waiting import wait_until
from cli.install.core.workloads import APP
from cli.install.errors import InstallError
from cli.install.helm.chart import UNKNOWN_VALUES
from cli.install.helm.template import Block
from cli.install.kinds import DEPLOYMENTS
from cli.install.objects import INSTALLED, objects
from shared.api import keys, markers
from shared.api.resource import (
    ANCHORS,
    CONFIG_MAPS,
    CRDS,
    HIERARCHIES,
    NAMESPACES,
    PODS,
    VALIDATING_WEBHOOKS,
    Json,
    Resource,
)
from shared.kube.client import Client, Query
from shared.kube.errors import ApiError

_FINALIZERS = {ANCHORS: keys.ANCHOR_FINALIZER, HIERARCHIES: keys.HIERARCHY_FINALIZER}
Found = list[tuple[Resource, Json]]


def _possible(items: Iterable[Any]) -> Iterator[Json]:
    for item in items:
        yield from _possible(item.items) if isinstance(item, Block) else [item]


async def installed(client: Client, namespace: str) -> Found:
    """Find the installed objects, whatever the values were, in a safe order for deletion."""
    kinds = dict.fromkeys(map(kind_of, reversed(list(_possible(objects(UNKNOWN_VALUES))))))
    served = await served_kinds(client)
    resources = [served[kind] for kind in kinds if kind in served and kind[1] not in (NAMESPACES.kind, CRDS.kind)]
    resources.sort(key=lambda resource: (resource.kind not in HOOKS, resource.kind != DEPLOYMENTS.kind))
    query = Query(labels=f"{INSTALLED}={namespace},!{keys.INHERITED_FROM}", metadata_only=True)
    return [(resource, item) for resource in resources for item in await client.find_all(resource, query)]


async def remove(client: Client, found: Found, say: Callable[[str], None] = lambda _: None) -> None:
    for resource, item in found:
        metadata = item["metadata"]
        try:
            await client.delete(resource, metadata["name"], metadata.get("namespace", ""), uid=metadata["uid"])
        except ApiError as error:
            if error.code != 404:
                raise
        say(f"Deleted {title(item)}")


async def prune(client: Client, namespace: str, wanted: Iterable[Json], say: Callable[[str], None]) -> None:
    """Remove what earlier values asked for and the present ones do not."""
    kept = set(map(title, wanted))
    await remove(client, [pair for pair in await installed(client, namespace) if title(pair[1]) not in kept], say)


async def uninstall(client: Client, namespace: str, seconds: float, say: Callable[[str], None]) -> None:
    found = await installed(client, namespace)
    registered = await client.find(VALIDATING_WEBHOOKS, keys.VALIDATING_CONFIGURATION, metadata_only=True)
    if registered and INSTALLED not in registered["metadata"].get("labels", {}):
        raise InstallError(
            f"{title(registered | {'kind': VALIDATING_WEBHOOKS.kind})} is HNC's or that of `hedgerow dev`, so nothing "
            "was changed; stop what serves it, and delete both webhook configurations first"
        )
    first = [pair for pair in found if pair[0].kind in (*HOOKS, DEPLOYMENTS.kind)]
    await remove(client, first, say)

    async def stopped() -> bool:
        labels = ",".join(map("=".join, APP.items()))
        return not await client.list(PODS, Query(namespace, labels, metadata_only=True))

    # The Pods keep their rights until they have gone, and a controller would put the finalizers back.
    await wait_until(stopped, f"Hedgerow's Pods in {namespace} have not stopped; run this again", seconds)
    await remove(client, found[len(first) :], say)
    await remove(client, await ledgers(client, namespace), say)
    await remove_markers(client, namespace)
    if released := sum([await _release(client, kind, finalizer) for kind, finalizer in _FINALIZERS.items()]):
        say(f"Took Hedgerow's finalizers off {released} objects, so that their namespaces can still be deleted")


async def ledgers(client: Client, namespace: str) -> Found:
    items = await client.list(CONFIG_MAPS, Query(namespace, metadata_only=True))
    return [(CONFIG_MAPS, item) for item in items if _is_ledger(item["metadata"])]


def _is_ledger(metadata: Json) -> bool:
    labels = metadata.get("labels", {})
    return metadata["name"] == keys.MOVES_LEDGER or keys.LEDGER_OF in labels or keys.DELETED_NAMES_OF in labels


async def remove_markers(client: Client, namespace: str) -> None:
    """A controller that stops within a second of a move leaves them to a successor, and now there is none."""
    for kind in markers.KINDS.values():
        item = await client.find(kind, name := markers.name_of(kind, namespace), namespace, metadata_only=True)
        if not (item and markers.marks_on(item)):
            continue
        if kind == NAMESPACES:
            await client.patch(kind, name, "", {"metadata": {"annotations": {markers.MARKS: None}}})
        else:
            await remove(client, [(kind, item)])


async def _release(client: Client, resource: Resource, finalizer: str) -> int:
    released = 0

    async def none_left() -> bool:
        nonlocal released
        raced = False
        for item in await client.find_all(resource, Query(metadata_only=True)):
            metadata = item["metadata"]
            if finalizer in metadata.get("finalizers", ()):
                others = [name for name in metadata["finalizers"] if name != finalizer]
                patch = {"metadata": {"resourceVersion": metadata["resourceVersion"], "finalizers": others}}
                try:
                    await client.patch(resource, metadata["name"], metadata["namespace"], patch)
                    released += 1
                except ApiError as error:
                    # An API server may call a webhook for a moment after its configuration has gone.
                    if not error.stale and "failed calling webhook" not in error.message:
                        raise
                    raced = True
        return not raced

    await wait_until(none_left, f"cannot take the finalizers off {resource.name}; run this again")
    return released
