"""Finds a kind by its name, and the lists that together hold its objects in a subtree."""

from typing import NamedTuple

import click

from cli.plugin.objects.overview import NO_LIST_API
from cli.plugin.render.terminal import warn
from cli.plugin.runtime.session import find_if_allowed, for_each, or_refusal
from shared.api import keys
from shared.api.catalogue import Catalogue
from shared.api.names import is_dns_label, quote
from shared.api.resource import HIERARCHIES, NAMESPACES, Json, Resource
from shared.api.subtree import view_of
from shared.kube.client import TABLE, Client, Query, path_of
from shared.kube.errors import ApiError


class Source(NamedTuple):
    """One list to read or watch."""

    resource: Resource
    query: Query


def resolve(catalogue: Catalogue, typed: str) -> Resource:
    """Find a kind that can be listed in a namespace."""
    if not (entry := catalogue.find_typed(typed)):
        raise click.ClickException(f"the cluster has no resource {quote(typed)}; kubectl api-resources names them all")
    resource = entry.resource
    if not resource.namespaced:
        hint = "kubectl hns tree" if resource == NAMESPACES else "kubectl get"
        raise click.ClickException(f"{resource.name} are not in namespaces; use {hint}")
    if "list" not in entry.verbs:
        raise click.ClickException(f"{resource.name} cannot be listed")
    return resource


async def list_from(client: Client, source: Source, *, wide: bool) -> list[Json]:
    """With `wide`, each object gets `cells`: the columns that the API server prints for its kind, by name."""
    if not wide:
        return await client.list(*source)
    path, items = path_of(source.resource, source.query.namespace), list[Json]()
    params = source.query._replace(as_table=True).params() | {"limit": "500"}
    while True:
        page = await client.request("GET", path, params=params, accept=TABLE)
        columns = [each["name"].upper() for each in page.get("columnDefinitions") or ()]
        for row in page.get("rows") or ():
            items.append(row["object"] | {"cells": dict(zip(columns, row["cells"], strict=False))})
        items += page.get("items") or ()  # An aggregated API need not serve tables.
        if not (token := page["metadata"].get("continue")):
            return items
        params["continue"] = token


async def read(
    client: Client, resource: Resource, top: str, labels: str, *, wide: bool
) -> tuple[Source | None, list[Json]]:
    """List under `top`, or everywhere if it is empty. Also give the one source that has it all, if there is one."""
    whole, view = Source(resource, Query(labels=labels)), Source(view_of(resource), Query(top, labels))
    refusal = None
    for source in (view,) if top else (whole, view):
        try:
            items = await list_from(client, source, wide=wide)
        except ApiError as error:
            if error.code not in (NO_LIST_API if source is view else (403,)):
                raise
            refusal = refusal or error
        else:
            if items or not top or not isinstance(await or_refusal(client.list(resource, view.query)), ApiError):
                return source, items
    if refusal and not top:
        raise refusal
    names = await members(client, top)
    sources = (Source(resource, Query(name, labels)) for name in names)
    lists = await for_each(lambda each: or_refusal(list_from(client, each, wide=wide)), sources)
    found = dict(zip(names, lists, strict=True))
    refused = {name: result for name, result in found.items() if isinstance(result, ApiError)}
    if refused and len(refused) == len(found):
        raise refused.get(top) or next(iter(refused.values()))
    if refused:
        warn(f"Warning: you may not list {resource.name} in: {', '.join(refused)}")
    return None, [item for result in found.values() if not isinstance(result, ApiError) for item in result]


async def members(client: Client, top: str) -> list[str]:
    """Name a subtree's namespaces: by their tree label, or for a tenant by walking down as far as its rights go."""
    if not is_dns_label(top):
        raise click.ClickException(f"{quote(top)} cannot be the name of a namespace")
    labelled = await or_refusal(client.list(NAMESPACES, Query(labels=keys.tree_label(top), metadata_only=True)))
    if not isinstance(labelled, ApiError):
        return sorted(item["metadata"]["name"] for item in labelled)
    names, level = {top}, [top]
    while level:
        found = await for_each(lambda name: find_if_allowed(client, HIERARCHIES, keys.HIERARCHY_NAME, name), level)
        statuses = [hierarchy.get("status") or {} for hierarchy in found if hierarchy]
        level = sorted({child for status in statuses for child in status.get("children") or ()} - names)
        names.update(level)
    return sorted(names)
