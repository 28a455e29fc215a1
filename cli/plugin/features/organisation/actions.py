"""`export`, `diff` and `apply`."""

import sys
from collections.abc import Sequence

import click

from cli.plugin.dry_run.visibility import ask_settings, unseen
from cli.plugin.features.organisation import checks, report
from cli.plugin.features.organisation.cluster import Cluster, read
from cli.plugin.features.organisation.consequences import consequences
from cli.plugin.features.organisation.file import File, write
from cli.plugin.features.organisation.plan import Plan, Step, Verb, exported_tops, plan
from cli.plugin.features.organisation.steps import Taker, is_denial
from cli.plugin.features.organisation.syntax import FileError
from cli.plugin.parts.feature_list import PARTS
from cli.plugin.render.grouping import section
from cli.plugin.render.terminal import plain, say, warn
from cli.plugin.runtime.command import SeveralErrors
from cli.plugin.runtime.output import report as print_report
from cli.plugin.runtime.session import Session, attempting, require_namespace
from shared.api.keys import HIERARCHY_NAME
from shared.api.names import quote, quote_all
from shared.api.resource import ANCHORS, HIERARCHIES, NAMESPACES
from shared.kube.client import Client
from shared.kube.errors import ApiError
from shared.preview.disclosure import Disclosure

_MOST_REHEARSED = 32  # By `diff`, whose requests must not grow with the cluster. `apply` rehearses every step.
_KINDS = {each.name for each in (NAMESPACES, HIERARCHIES, ANCHORS, *(part.resource for part in PARTS))}


async def export(session: Session, root: str | None) -> None:
    cluster = await read(session.client, [root] if root else [])
    present = cluster.organisation
    if root and root not in present.nodes:
        await require_namespace(session.client, root)
        raise click.ClickException(f"cannot export {quote(root)}: it is not managed, or has been deleted")
    present.is_whole &= not root
    tops = [root] if root else exported_tops(cluster)
    members = set(present.subtrees(tops))
    if blind := [name for name in sorted(members) if not cluster.snapshot.knows(HIERARCHIES, [name])]:
        raise click.ClickException(f"cannot export {quote_all(blind)}: you may not read {HIERARCHIES.name} there")
    covered = {*members, *(child for name in members for child in _hidden_children(cluster, name))}
    gaps = [f"{gap}, which you may not read" for gap in _gaps(cluster, covered | ({""} if present.is_whole else set()))]
    for address, entry in present.objects.items():
        if (address.namespace in members or present.is_whole) and address.part.holds_secrets(entry):
            gaps.append(f"{address}, which holds a Secret's data")
    if in_cycles := [] if root else sorted(present.nodes.keys() - set(present.subtrees(present.tops))):
        gaps.append(f"{quote_all(in_cycles)}, which a cycle cuts off from every root")
    click.echo("".join(f"# Left out: {plain(gap)}\n" for gap in gaps) + write(present, tops), nl=False)
    for gap in gaps:
        warn(f"Warning: left out {gap}")


def _hidden_children(cluster: Cluster, name: str) -> list[str]:
    if not cluster.snapshot.unread:
        return []
    stored = cluster.snapshot.objects[HIERARCHIES.name].get((name, HIERARCHY_NAME)) or {}
    return list((stored.get("status") or {}).get("children") or ())


def _gaps(cluster: Cluster, namespaces: set[str]) -> list[str]:
    unread = [(kind, name) for kind, name in cluster.snapshot.unread if kind in _KINDS and name in namespaces]
    return [*unseen(key for key in unread if key[1]), *(kind for kind, name in unread if not name)]


async def _compare(client: Client, file: File, *, prune: bool) -> tuple[Cluster, Plan, Disclosure | None]:
    """Plan, and raise the mistakes in the file that only the cluster can show."""
    cluster = await read(client, file.tops, file.nodes, [file.nodes[name].parent for name in file.tops])
    planned = plan(file, cluster)
    if not (steps := planned.taken(prune=prune)):
        return cluster, planned, None
    homes = [each for name in file.tops for each in (name, file.nodes[name].parent) if cluster.metadata(each)]
    with attempting("read Hedgerow's settings"):
        told = await ask_settings(client, [*homes[:2], "default"])
    mistakes = [*checks.misfits(file, cluster, steps, told.scope if told else None)]
    if mistakes := mistakes + await checks.dangling(client, file, steps):
        raise FileError(file.source, mistakes)
    return cluster, planned, told


def _placed(file: File, step: Step, error: click.ClickException) -> str:
    subject = step.address or step.namespace
    return f"{file.source}:{file.places[subject][0]}: {error.message}" if subject in file.places else error.message


async def diff(session: Session, file: File, output: str, *, prune: bool) -> None:
    cluster, planned, told = await _compare(session.client, file, prune=prune)
    steps, found = planned.taken(prune=prune), None
    answers = await checks.refusals(Taker(session, file, cluster, 0), steps, steps[:_MOST_REHEARSED])
    # A reviewer's account may be able to read everything and to write nothing.
    refused = {step: _placed(file, step, error) for step, error in answers.items() if not _lacks_right(error)}
    if steps:
        with attempting("read what this would affect"):
            found = await consequences(session.client, file, cluster, steps, told)
    lines = report.text(planned, found, refused, prune=prune)
    gaps = _gaps(cluster, {*cluster.organisation.nodes.keys() & file.nodes.keys(), *[""] * file.is_whole})
    gaps += ["whether admission accepts the writes that you may not make"] * (len(answers) > len(refused))
    lines += section("Not compared", gaps)
    document = report.document(planned, found, refused, prune=prune) | {"notCompared": gaps}
    print_report(output, document, report.markdown(lines) if output == "markdown" else lines)
    if refused:
        raise click.ClickException(f"{_count(len(refused), 'step')} would be refused")
    if any(planned):
        raise click.exceptions.Exit(1)


def _lacks_right(error: click.ClickException) -> bool:
    return isinstance(cause := error.__cause__, ApiError) and cause.code == 403 and not is_denial(error)


async def apply(session: Session, file: File, *, prune: bool, asks: bool, timeout: float) -> None:
    cluster, planned, told = await _compare(session.client, file, prune=prune)
    steps = planned.taken(prune=prune)
    taker = Taker(session, file, cluster, timeout, quotas=not told or told.quotas)
    if refused := await checks.refusals(taker, steps, steps):
        warn(f"Nothing was changed, since {_count(len(refused), 'step')} would be refused.")
        raise SeveralErrors([_placed(file, step, error) for step, error in refused.items()])
    if prune:
        _confirm([step for step in steps if step.verb is Verb.DELETE], planned.kept, asks=asks)
    try:
        await taker.take_all(steps)
    except click.ClickException:
        warn(f"{taker.done} of {_count(len(steps), 'step')} were taken. Run the same command again to take the rest.")
        raise
    say(f"Applied {_count(len(steps), 'change')}." if steps else "No changes.")
    if not prune and (extra := len(planned.extra) + len(planned.kept)):
        say(f"Left alone: {_count(extra, 'object')} only in the cluster, which `diff` lists.")


def _confirm(deletions: Sequence[Step], kept: Sequence[Step], *, asks: bool) -> None:
    say(*report.step_lines("To be deleted", deletions), *report.step_lines("Kept", kept))
    if deletions and asks and sys.stdout.isatty() and not click.confirm("Delete these?"):
        raise click.ClickException("nothing was changed")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
