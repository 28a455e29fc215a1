"""Reads what a proposed change affects, runs the controller's planners on it, and prints the result."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import click

from cli.plugin.dry_run.feature_list import CHECKS
from cli.plugin.dry_run.visibility import NO_FLAGS, ask_settings, informed, unseen
from cli.plugin.render.grouping import FEW, grouped, section, some
from cli.plugin.runtime.output import report
from cli.plugin.runtime.session import attempting
from shared.api.names import quote, quote_all
from shared.api.resource import NAMESPACES, Json, Resource
from shared.kube.client import Client
from shared.kube.discovery import Discovery
from shared.kube.errors import ApiError
from shared.preview.changes import Change, Verb
from shared.preview.disclosure import Disclosure
from shared.preview.effects import Access, Effects, effects
from shared.preview.inferred_ancestors import with_ancestors, with_contents
from shared.preview.reading import read_cluster, read_trees
from shared.preview.snapshot import Snapshot

_SIGNS = {Verb.CREATE: "+", Verb.UPDATE: "~", Verb.DELETE: "-"}
_GUESSED = "the selectors and quota usage of hidden ancestors. Assumed: they keep propagating what they do now"


class Proposal(NamedTuple):
    apply: Callable[[Snapshot], Snapshot]
    subject: str  # The namespace whose subtree it affects, or none for the whole cluster.
    parent: str
    kinds: Sequence[Resource] = ()  # Those that it affects across the cluster.
    vacant: bool = False  # Admission has found that the subject's name is free.
    if_halting: Sequence[str] = ()  # What is not known, if it leaves a namespace halted.
    writes_objects: bool = False  # It changes quotas or sources too, so the checks must see them as they would be.


@contextmanager
def reporting_refusal(output: str) -> Iterator[None]:
    """If the server refuses a request inside, fail as the real command would."""
    try:
        yield
    except click.ClickException as error:
        if not isinstance(error.__cause__, ApiError) or error.__cause__.code >= 500:
            raise
        empty: Json = {key: [] for key in ("changes", "access", "exceeded", "halted", "unseen")}
        report(output, {"admitted": False, "refusal": error.message} | empty, ["Dry run: this would be refused."])
        raise


class Forecast(NamedTuple):
    effects: Effects
    lines: list[str]  # The sections that follow the changes.
    document: Json


async def report_changes(client: Client, proposal: Proposal, output: str) -> None:
    with attempting("read what this would affect"):
        told = await ask_settings(client, (proposal.parent, proposal.subject or "default"))
        found = await forecast(client, await _read(client, proposal, told), told, proposal)
    changes = section("Changes", list(change_lines(found.effects.changes)))
    heading = "Dry run: this would be admitted. Nothing was changed."
    report(output, found.document, [heading, *(changes or ["Nothing that you may read would change."]), *found.lines])


async def forecast(client: Client, snapshot: Snapshot, told: Disclosure | None, proposal: Proposal) -> Forecast:
    read, scope = informed(snapshot, told)
    now = with_contents(with_ancestors(read, scope), scope) if read.unread else read
    quotas, then = not told or told.quotas, proposal.apply(now)
    found = effects(now, then, scope, quotas=quotas)
    checks = [await check(client, then if proposal.writes_objects else now, found, quotas) for check in CHECKS]
    gaps = [*([] if told else [NO_FLAGS]), *unseen([*read.unread, *(key for each in checks for key in each.unread)])]
    gaps += [gap for each in checks for gap in each.gaps]
    gaps += [_GUESSED] if now.unread != read.unread else []
    gaps += proposal.if_halting if found.halted else ()
    halted = grouped((reason, name) for name, reason in found.halted.items())
    lines = [
        *section("Access", list(access_lines(found.access))),
        *(line for each in checks for line in each.lines),
        *section("Halted", [f"{quote_all(names)} ({reason})" for reason, names in halted.items()]),
        *section("Not seen", gaps),
    ]
    fields = {key: value for each in checks for key, value in each.fields.items()}
    return Forecast(found, lines, _document(found) | fields | {"unseen": gaps})


async def configured_kinds(client: Client, told: Disclosure | None) -> list[Resource]:
    """Give the kinds that the webhook says it follows, for a caller who may not read the HNCConfiguration."""
    catalogue = await Discovery(client).read()
    modes = [each for each in told.modes if each["mode"] != "Ignore"] if told else []
    return [served.resource for each in modes if (served := catalogue.find_configured(each["group"], each["resource"]))]


async def _read(client: Client, proposal: Proposal, told: Disclosure | None) -> Snapshot:
    if not proposal.subject:
        return await read_cluster(client, only=proposal.kinds)
    kinds = await configured_kinds(client, told)
    snapshot = await read_trees(client, [proposal.subject], above=[proposal.parent], also=kinds)
    if proposal.vacant and not snapshot.get(NAMESPACES, proposal.subject):
        # A tenant is refused whatever it asks of a namespace that does not exist.
        return replace(
            snapshot, unread={key: why for key, why in snapshot.unread.items() if key[1] != proposal.subject}
        )
    return snapshot


def change_lines(changes: Sequence[Change]) -> Iterator[str]:
    """Give one line for the same change to many objects, in the same namespaces."""
    by_object = grouped(((each.verb, each.resource.kind, each.detail, each.name), each) for each in changes)
    alike = grouped(((key[:3], tuple(each.namespace for each in same)), same) for key, same in by_object.items())
    for ((verb, kind, detail), namespaces), objects in alike.items():
        subjects = [each.subject for same in objects for each in same]
        if len(subjects) > FEW:
            where = f" in {some(namespaces)}" if namespaces[0] else ""
            subjects = [f"{kind} ({len(subjects)}) {some([same[0].name for same in objects])}{where}"]
        yield from (f"{_SIGNS[verb]} {subject}{f': {detail}' if detail else ''}" for subject in subjects)


def access_lines(access: Sequence[Access]) -> Iterator[str]:
    alike = grouped(((each.gained, each.role, tuple(each.namespaces)), str(each.holder)) for each in access)
    for (gained, (kind, role), namespaces), holders in alike.items():
        if len(holders) > FEW:
            holders = [f"Each of {some(holders, quoted=False)}"]
        change = f"{'gains' if gained else 'loses'} {kind} {quote(role)} in {quote_all(list(namespaces))}"
        yield from (f"{holder} {change}" for holder in holders)


def _document(found: Effects) -> Json:
    return {
        "admitted": True,
        "refusal": "",
        "changes": [
            {"verb": each.verb, "kind": each.resource.kind, "group": each.resource.group}
            | {"namespace": each.namespace, "name": each.name, "origin": each.origin, "detail": each.detail}
            | (found.metadata.get(each.name, {}) if each.resource == NAMESPACES else {})
            for each in found.changes
        ],
        "access": [
            {
                "change": "gains" if each.gained else "loses",
                "subject": each.holder._asdict(),
                "role": dict(zip(("kind", "name"), each.role, strict=True)),
                "namespaces": each.namespaces,
            }
            for each in found.access
        ],
        "exceeded": [],
        "halted": [{"namespace": name, "reason": reason} for name, reason in found.halted.items()],
    }
