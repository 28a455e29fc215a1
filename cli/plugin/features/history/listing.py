"""`history`: the entries that the caller may read, for a namespace that need not exist any more."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

import click

from cli.plugin.hierarchy.forest import read_nodes
from cli.plugin.objects.overview import list_if_allowed, list_own
from cli.plugin.render.layout import table
from cli.plugin.render.terminal import warn
from cli.plugin.runtime.output import report
from cli.plugin.runtime.session import Session, attempting, find_if_allowed
from shared.api.features.history import HISTORIES, Entry
from shared.api.lifetimes import span_in
from shared.api.names import is_dns_label, quote
from shared.api.resource import NAMESPACES
from shared.forest.records import Namespace
from shared.kube.client import Client
from shared.kube.clock import clock
from shared.kube.errors import ApiError
from shared.live.features.history import merged, read_history

_HEADER = ["TIME", "NAMESPACE", "OBJECT", "ACTION", "USER", "CHANGE"]


def seconds_since(text: str | None) -> int:
    try:
        return 0 if text is None else span_in(text)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--since") from None


async def show(session: Session, name: str, seconds: int, output: str) -> None:
    if name and not is_dns_label(name):
        raise click.ClickException(f"{quote(name)} cannot be the name of a namespace")
    client = session.client
    with attempting("read the history"):
        everything = await read_history(client, below=name)
        entries = await _read_own(client, name, session.namespace) if everything is None else everything
    if entries is None:
        places = " or ".join(map(quote, dict.fromkeys(filter(None, (name, session.namespace)))))
        raise click.ClickException(
            f"cannot read the history (Forbidden): you may not list {HISTORIES.plural} in {places}. For a namespace "
            "that is gone, name a former ancestor that you administer with -n"
        )
    start = clock.now() - seconds if seconds else 0
    entries = [each for each in entries if datetime.fromisoformat(each.time).timestamp() >= start]
    readable = " that you may read" if everything is None else ""
    nothing = f"No changes{readable} are recorded{name and f' for {name}'}{' in that time' if seconds else ''}"
    lines = table([_HEADER, *map(_row, entries)], gap=2) if entries else [nothing]
    report(output, {"records": [each.document() for each in entries]}, lines)


def _row(entry: Entry) -> list[str]:
    change = "; ".join(filter(None, (entry.change, entry.cause)))
    return [f"{entry.time[:19]}Z", entry.namespace or "-", entry.subject, entry.action, entry.who, change]


async def _read_own(client: Client, name: str, current: str) -> list[Entry] | None:
    """The right to read the history does not take any other, so the list API is asked for that, not for namespaces."""
    if (listed := await list_if_allowed(client, NAMESPACES, metadata_only=True)) is not None:
        return await read_history(client, (item["metadata"]["name"] for item in listed), below=name)
    with suppress(ApiError):  # It may be too long for one list.
        if items := await list_own(client, HISTORIES):
            return merged(items, name)
    starts = set(filter(None, (name, current)))
    found = await _around(client, starts)
    for start in sorted(starts - found):
        if await list_if_allowed(client, HISTORIES, start, metadata_only=True) is not None:
            warn(f"Warning: you may not read namespace {quote(start)}, so the namespaces now below it are left out")
    return await read_history(client, found | starts, below=name)


async def _around(client: Client, starts: Iterable[str]) -> set[str]:
    """Find a tenant's namespaces, below the highest ancestors that it may read."""
    found: set[str] = set()
    for start in sorted(starts):
        top, passed = "", set(found)
        while start not in passed and (item := await find_if_allowed(client, NAMESPACES, start)):
            passed.add(top := start)
            start = Namespace.read(item).labelled_parent
        if top:
            found.add(top)
            with suppress(click.ClickException):
                found.update(await read_nodes(client, [top], skips_hidden=True))
    return found
