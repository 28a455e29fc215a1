"""The command line of `hedgerow migrate`."""

import argparse
import asyncio
import shlex
import sys
from collections.abc import Callable, Iterable
from functools import reduce

from cli.install.apply.rollout import title
from cli.install.apply.versions import require_supported_server
from cli.install.command import command_parser, open_cluster, reporting, say, value_layers
from cli.install.core.admission import scope_of
from cli.install.core.resource_list import HNC_EXTENSION
from cli.install.errors import InstallError
from cli.install.helm.text import to_yaml
from cli.install.loading import overlay, values_from
from cli.migrate.carried import carried_values
from cli.migrate.cautions import cautions
from cli.migrate.feature_list import MIGRATIONS
from cli.migrate.hnc import Hnc, arguments_of, find_hnc, home_of
from cli.migrate.record import read_record
from cli.migrate.rollback import Rollback
from cli.migrate.steps import Step
from cli.migrate.takeover import Takeover
from shared.api.names import quote
from shared.api.resource import Json
from shared.kube.client import Client
from shared.kube.errors import KubeError
from shared.live.hnc_releases import has_ranchers_copies
from shared.preview.planning import plan
from shared.preview.reading import read_cluster

_CAUSES = """\
Either HNC has yet to make these, or Hedgerow differs from it here: patterns match whole strings, every term of a
selector counts and k!=v is one, exceptions look at the source as it is, generated fields are left out of copies, and
scoped quotas have a name each."""

Say = Callable[[str], None]


def parser() -> argparse.ArgumentParser:
    summary = "Take over from HNC. Without a flag, print every write that would follow, and make none."
    built = command_parser("migrate", summary, file_flag="--values-file")
    tools = ", ".join(("hnc", *MIGRATIONS))
    built.add_argument("--from", dest="tool", type=_tool, default="hnc", help=f"one of {tools} (default: hnc)")
    modes = built.add_mutually_exclusive_group()
    modes.add_argument("--apply", action="store_true", help="make the switch, or go on with one that was interrupted")
    modes.add_argument("--rollback", action="store_true", help="hand the cluster back to HNC, likewise")
    modes.add_argument("--values", dest="print_values", action="store_true", help="print the values for the chart")
    built.add_argument("--accept-changes", action="store_true", help="let --apply change copies, labels and quotas")
    return built


def _tool(text: str) -> str:
    if (tool := text.strip().lower()) not in ("hnc", *MIGRATIONS):
        raise argparse.ArgumentTypeError(f"cannot migrate from {quote(text)}: use {' or '.join(('hnc', *MIGRATIONS))}")
    return tool


def main(arguments: list[str]) -> int:
    built = parser()
    flags = built.parse_args(arguments)
    if flags.accept_changes and not flags.apply:
        built.error("--accept-changes goes with --apply")
    if flags.tool in MIGRATIONS and (flags.apply or flags.rollback or flags.print_values):
        built.error(f"--from {flags.tool} only prints a plan, so it takes none of --apply, --rollback and --values")

    async def run() -> None:
        async with await open_cluster(
            built, flags, _note if flags.print_values or flags.tool in MIGRATIONS else say
        ) as client:
            await MIGRATIONS.get(flags.tool, migrate)(client, flags, say)

    return reporting(built, lambda: asyncio.run(run()))


def _note(text: str) -> None:
    print(text, file=sys.stderr)


async def migrate(client: Client, flags: argparse.Namespace, say: Say) -> None:
    layers = value_layers(flags)
    if not flags.rollback:
        await require_supported_server(client)
    named = [layer["namespace"] for layer in layers if "namespace" in layer]
    hnc = await find_hnc(client, values_from({"namespace": named[-1]}).namespace if named else await home_of(client))
    if flags.rollback:
        await _roll_back(client, hnc, flags.timeout, say)
        return
    hnc = hnc._replace(copies_ranchers=await has_ranchers_copies(client))
    if flags.print_values:
        chosen = reduce(overlay, layers, carried_values(hnc))
        values_from(chosen)
        say(to_yaml(chosen).rstrip("\n"))
        for caution in cautions(hnc):
            _note(f"Warning: {caution}")
    else:
        await _take_over(client, hnc, layers, flags, say)


async def _take_over(client: Client, hnc: Hnc, layers: list[Json], flags: argparse.Namespace, say: Say) -> None:
    values = values_from(carried_values(hnc), *layers)
    snapshot = await read_cluster(client)
    for (resource, _), cause in snapshot.unread.items():
        raise InstallError(f"cannot list {resource}, so what would change is not known: {cause}")
    changes = plan(snapshot, scope_of(values), quotas=values.hrq.enabled)
    real = [change for change in changes if not change.bookkeeping]
    takeover = await Takeover.prepare(client, hnc, values, snapshot, flags.timeout)

    arguments = [shlex.quote(each) if each.isprintable() else quote(each) for each in arguments_of(hnc.deployments[0])]
    _section(say, f"HNC runs as {title(hnc.deployments[0])}, with these arguments", arguments)
    _section(say, "The switch", takeover.writes())
    _section(say, "Then Hedgerow's bookkeeping", (change for change in changes if change.bookkeeping))
    _section(say, "Changes that need your consent", real)
    say(f"\n{_CAUSES}" if real else "\nNo copy, generated quota, tree label or managed label changes.")
    unresolved = [
        f"{problem.message}. Its copies stay as they are." for problem in snapshot.resolution.problems.values()
    ]
    _section(say, "Warnings", [*unresolved, *cautions(hnc)])
    say("")
    if not flags.apply:
        say(f"Nothing was written. To switch, add --apply{' --accept-changes' if real else ''}.")
        return
    # The operator has consented by then, and tenants' later changes must not block the remaining steps.
    under_way = hnc.is_stopped and await read_record(client, hnc.namespace)
    if real and not (flags.accept_changes or under_way):
        raise InstallError(f"nothing was written, since {len(real)} change(s) need consent; add --accept-changes")
    await _take(takeover.steps(), say, "Run it again to go on, or with --rollback to go back.")
    say("Hedgerow has taken over. HNC's Deployment stays, scaled to 0, for `hedgerow migrate --rollback`.")


async def _roll_back(client: Client, hnc: Hnc, seconds: float, say: Say) -> None:
    if record := await read_record(client, hnc.namespace):
        extension = hnc.extension["metadata"]["name"] if hnc.extension else HNC_EXTENSION
        await _take(Rollback(client, hnc.namespace, record, seconds, extension).steps(), say, "Run it again to go on.")
        say("HNC has the cluster again. The CRDs stay as they are, and HNC can use them.")
    elif hnc.is_stopped:
        raise InstallError("HNC is stopped, but not by `hedgerow migrate --apply`, so there is no record to go back to")
    else:
        say(f"There is nothing to roll back: {title(hnc.deployments[0])} is running.")


async def _take(steps: list[Step], say: Say, advice: str) -> None:
    for number, step in enumerate(steps, 1):
        say(f"[{number}/{len(steps)}] {step.title}")
        try:
            await step.take()
        except (InstallError, KubeError) as error:
            raise InstallError(f"{error}\n{advice}") from None


def _section(say: Say, heading: str, lines: Iterable[object]) -> None:
    if body := "".join(f"\n  {line}" for line in lines):
        say(f"\n{heading}:{body}")
