"""Gathers a report's facts and prints it. Only a tenant without the list API asks namespace by namespace."""

import asyncio
from datetime import timedelta

import click

from cli.plugin.audit.feature_list import REPORTERS
from cli.plugin.audit.survey import Survey
from cli.plugin.features.report import formats
from cli.plugin.features.report.document import document
from cli.plugin.hierarchy.copy_failures import failing_copies
from cli.plugin.hierarchy.forest import read_nodes
from cli.plugin.render.terminal import warn
from cli.plugin.render.tree import roots
from cli.plugin.runtime.output import report
from cli.plugin.runtime.session import Session
from shared.api.lifetimes import spell_time
from shared.api.resource import PODS, Json, Resource
from shared.kube.client import Query
from shared.kube.clock import clock

_CLOCK_SKEW = timedelta(days=1)
_WORKLOADS = [Resource("apps", "v1", f"{kind.lower()}s", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet")]
# Most Pods are replicas of those, and replacing one is nobody's activity.
_OTHER_PODS = Query(labels="!pod-template-hash,!controller-revision-hash", metadata_only=True)


async def show(session: Session, root: str | None, output: str, *, title: str, idle_days: int) -> None:
    nodes = await read_nodes(session.client, [root] if root else [], skips_hidden=True)
    survey = Survey(session.client, nodes, [root] if root else roots(nodes))
    await asyncio.gather(*(each(survey) for each in (_report_problems, _report_activity, *REPORTERS)))
    facts = document(survey, clock.moment(), title, idle_days)
    if output in ("html", "csv"):
        # As bytes, so that Windows changes no line ending, which would void the page's hashes.
        click.echo(
            (formats.page if output == "html" else formats.spreadsheet)(facts).encode(errors="replace"), nl=False
        )
    else:
        report(output, facts, () if output else formats.summary(facts))
    for gap in facts["unseen"]:
        warn(f"Warning: {gap}")


async def _report_problems(survey: Survey) -> None:
    failures = await failing_copies(survey.client, [name for name in survey.entries if survey.nodes[name].parent])
    for name, entry in survey.entries.items():
        node = survey.nodes[name]
        for condition in node.reported:
            entry.add_problem(condition["type"], condition["reason"], condition["message"])
        # The error is left out, since another webhook's refusal may quote the Secret that it refuses.
        for copy in failures.get(name, ()):
            message = (
                f'The copy of {copy["kind"]} "{copy["name"]}" from "{copy["origin"]}" cannot be written or removed'
            )
            entry.add_problem("CopiesFailing", "CannotUpdateObject", message)
        if since := node.metadata.get("deletionTimestamp"):
            entry.add_problem("Terminating", "BeingDeleted", f"Its deletion began at {since}, and has not finished")
        if hidden := [child for child in node.children if child not in survey.nodes]:
            survey.unseen.append(f'You may not read {len(hidden)} of the children of "{name}"')


async def _report_activity(survey: Survey) -> None:
    workloads = (survey.read(kind, Query(metadata_only=True)) for kind in _WORKLOADS)
    lists = await asyncio.gather(survey.read(PODS, _OTHER_PODS, _creation), *workloads)
    latest = spell_time((clock.moment() + _CLOCK_SKEW).timestamp())
    for found in lists:
        for name, entry in survey.entries.items():
            entry.has_unread_activity |= name not in found
            for item in found.get(name, ()):
                entry.saw_activity(_last_change(item["metadata"], latest))


def _creation(pod: Json) -> Json:
    """What is written to a running Pod is nobody's activity."""
    return {"metadata": {key: pod["metadata"][key] for key in ("namespace", "creationTimestamp")}}


def _last_change(metadata: Json, latest: str) -> str:
    """Nor is what controllers write to a status."""
    writes = metadata.get("managedFields") or ()
    times = [each.get("time", "") for each in writes if each.get("subresource") != "status"]
    # A tenant can write these times, and one in the future would be the last activity of every ancestor for ever.
    return str(max([metadata["creationTimestamp"], *(time for time in times if time <= latest)]))
