"""The commands, their flags and their help.

Each imports its action only when it runs, so that help, completion and usage errors never wait for the HTTP stack.
"""

from collections.abc import Callable
from typing import TypeVar

import click

from cli.plugin.feature_list import COMMANDS, CREATE_FLAGS, TREE_FLAGS
from cli.plugin.render.terminal import say
from cli.plugin.runtime.command import NAME, Group, complete_namespace, connected, namespace_argument
from cli.plugin.runtime.output import output_option, report
from cli.plugin.runtime.pflag import Duration
from shared.api.names import quote

PROGRAM = "kubectl-hns"
_F = TypeVar("_F", bound=Callable[..., None])


def _dry_run_options(command: _F) -> _F:
    """Give a command the parameters `dry_run` and `output`."""
    text = "Print what would change, without changing it."
    return click.option("--dry-run", is_flag=True, help=text)(output_option()(command))


def _tree_flags(command: _F) -> _F:
    for flag in reversed(TREE_FLAGS):
        command = click.option(f"--{flag.name}", is_flag=True, help=flag.help)(command)
    return command


def _create_flags(command: _F) -> _F:
    for flag in reversed(CREATE_FLAGS):
        command = click.option(f"--{flag.name}", metavar=flag.metavar, multiple=flag.multiple, help=flag.help)(command)
    return command


def _is_dry(dry_run: bool, output: str) -> bool:
    if output and not dry_run:
        raise click.UsageError("--output prints the plan of --dry-run; add --dry-run, or leave it out.")
    return dry_run


def _version_line() -> str:
    from importlib.metadata import version

    return f"{PROGRAM} version {version('hedgerow')}"


def _show_version(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted and not ctx.resilient_parsing:
        say(_version_line())
        ctx.exit()


@click.group(PROGRAM, cls=Group, commands=COMMANDS, context_settings={"max_content_width": 120})
@click.option("-v", "--version", is_flag=True, expose_value=False, callback=_show_version, help="Print the version.")
def hns() -> None:
    """View and change the hierarchy of namespaces."""


@hns.command()
@click.argument("child", type=NAME)
@click.option("--wait", is_flag=True, help="Wait until the subnamespace has everything it inherits.")
@click.option("--timeout", type=Duration(), help="How long --wait waits: 30s, or 0 for no limit.")
@click.option("--label", multiple=True, metavar="KEY=VALUE", help="Give it a managed label. Repeatable.")
@click.option("--annotation", multiple=True, metavar="KEY=VALUE", help="Give it a managed annotation. Repeatable.")
@click.option("--if-not-exists", is_flag=True, help="Succeed, and change nothing, if its anchor is already there.")
@_create_flags
@_dry_run_options
def create(
    child: str,
    wait: bool,
    timeout: float | None,
    label: tuple[str, ...],
    annotation: tuple[str, ...],
    if_not_exists: bool,
    dry_run: bool,
    output: str,
    **flags: object,
) -> None:
    """Create a subnamespace.

    CHILD is created under the namespace given by -n, or else under the context's.
    """
    if timeout is not None and not wait:
        raise click.UsageError("--timeout says how long --wait waits; add --wait, or leave it out.")
    from cli.plugin.hierarchy.content import anchor_content

    content = anchor_content(label, annotation, flags)
    if _is_dry(dry_run, output):
        from cli.plugin.dry_run import commands

        connected(commands.create, child, content, output, if_absent=if_not_exists)
        return
    from cli.plugin.hierarchy import anchors

    seconds = 30 if timeout is None else timeout
    connected(anchors.create, child, content, wait=wait, timeout=seconds, if_absent=if_not_exists)


@hns.command()
@click.argument("child", type=NAME, shell_complete=complete_namespace)
@click.option("-a", "--allowCascadingDeletion", "cascade", is_flag=True, help="Delete CHILD's subnamespaces too.")
@click.option("--timeout", type=Duration(), default="2m", help="How long -a waits per level: 2m, or 0 for no limit.")
@click.option("--ignore-not-found", is_flag=True, help="Succeed if there is no such anchor.")
@click.option("--now", is_flag=True, help="Do not set it aside first. This takes the right to change the undoFor rule.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask on a terminal.")
@_dry_run_options
def delete(
    child: str, cascade: bool, timeout: float, ignore_not_found: bool, now: bool, yes: bool, dry_run: bool, output: str
) -> None:
    """Delete a subnamespace and everything in it.

    CHILD is a subnamespace of the namespace given by -n, or else of the context's. If you may not allow cascading
    deletion there, -a deletes the anchors below it one level at a time, leaves first. On a terminal, this
    asks before it deletes more than an empty namespace.
    """
    if _is_dry(dry_run, output):
        from cli.plugin.dry_run import commands

        connected(commands.delete, child, output, cascade=cascade, now=now, if_present=ignore_not_found)
        return
    from cli.plugin.hierarchy import anchors, confirmation, removal

    with anchors.ignoring_absence(ignore_not_found):
        if not yes and confirmation.is_attended():
            confirmation.confirm(child, cascade=cascade, now=now)
        connected(removal.remove, child, cascade=cascade, now=now, timeout=timeout)


def _reorganise(verb: str, name: str, parent: str, timeout: float, dry_run: bool, output: str) -> None:
    if _is_dry(dry_run, output):
        from cli.plugin.dry_run import commands

        connected(commands.travel, verb, name, parent, output)
        return
    from cli.plugin.hierarchy import reorganise

    connected(reorganise.travel, verb, name, parent, timeout=timeout)


_STEP_TIMEOUT = click.option(
    "--timeout", type=Duration(), default="30s", help="How long each step waits: 30s, or 0 for no limit."
)


@hns.command()
@namespace_argument
@click.option("-p", "--parent", required=True, type=NAME, shell_complete=complete_namespace, help="The new parent.")
@_STEP_TIMEOUT
@_dry_run_options
def move(name: str, parent: str, timeout: float, dry_run: bool, output: str) -> None:
    """Move a namespace and its descendants to another parent.

    A subnamespace's anchor moves with it. If this is interrupted, run it again.
    """
    _reorganise("move", name, parent, timeout, dry_run, output)


@hns.command()
@namespace_argument
@click.option("-p", "--parent", type=NAME, shell_complete=complete_namespace, help="The default is its current parent.")
@_STEP_TIMEOUT
@_dry_run_options
def adopt(name: str, parent: str | None, timeout: float, dry_run: bool, output: str) -> None:
    """Make an existing namespace a subnamespace.

    From then on, deleting its anchor deletes it. If this is interrupted, run it again.
    """
    _reorganise("adopt", name, parent or "", timeout, dry_run, output)


@hns.command()
@namespace_argument
@_STEP_TIMEOUT
@_dry_run_options
def release(name: str, timeout: float, dry_run: bool, output: str) -> None:
    """Make a subnamespace a full child of the same parent.

    Its anchor is deleted, and nothing else changes. If this is interrupted, run it again.
    """
    _reorganise("release", name, "", timeout, dry_run, output)


@hns.command("set")
@namespace_argument
@click.option(
    "-p", "--parent", default="", metavar="NAME", shell_complete=complete_namespace, help="Move it under this one."
)
@click.option("-r", "--root", is_flag=True, help="Make it a root, with no parent.")
@click.option("-a", "--allowCascadingDeletion", "allow", is_flag=True, help="Allow cascading deletion of its subtree.")
@click.option("-f", "--forbidCascadingDeletion", "forbid", is_flag=True, help="Forbid cascading deletion.")
@_dry_run_options
def set_(name: str, parent: str, root: bool, allow: bool, forbid: bool, dry_run: bool, output: str) -> None:
    """Set a namespace's parent, or its cascading deletion."""
    parent = parent.strip()
    if root and parent:
        raise click.UsageError("--root and --parent contradict each other; give only one.")
    if allow and forbid:
        raise click.UsageError("--allowCascadingDeletion and --forbidCascadingDeletion contradict each other.")
    new_parent, cascade = "" if root else parent or None, allow if allow or forbid else None
    if _is_dry(dry_run, output):
        from cli.plugin.dry_run import commands

        connected(commands.set_, name, output, parent=new_parent, cascade=cascade)
        return
    from cli.plugin.hierarchy import settings

    connected(settings.set_, name, parent=new_parent, cascade=cascade)


@hns.command()
@click.argument("names", metavar="[NAMESPACE]...", nargs=-1, type=NAME, shell_complete=complete_namespace)
@click.option("-A", "--all-namespaces", is_flag=True, help="Draw every tree that you may see.")
@click.option("--depth", type=click.IntRange(0), metavar="LEVELS", help="Draw only this many levels of descendants.")
@_tree_flags
@output_option("dot", "mermaid")
def tree(names: tuple[str, ...], all_namespaces: bool, depth: int | None, output: str, **flags: bool) -> None:
    """Draw namespaces with their descendants."""
    if not names and not all_namespaces:
        raise click.UsageError("Name at least one namespace, or give --all-namespaces (-A).")
    from cli.plugin.hierarchy.forest import show

    overlays = [each.load() for each in TREE_FLAGS if flags[each.name]]
    connected(show, () if all_namespaces else names, output, depth=depth, overlays=overlays)


@hns.command()
@click.argument("resource", type=NAME)
@click.option("-A", "--all-namespaces", is_flag=True, help="List in every namespace that you may read.")
@click.option("-l", "--selector", default="", metavar="LABELS", help="Only objects that match, as in app=web,tier!=db.")
@click.option("-w", "--watch", is_flag=True, help="After listing, watch for changes.")
@click.option("--output-watch-events", "events", is_flag=True, help="With --watch, also say what kind of change it is.")
@output_option("wide")
def get(resource: str, all_namespaces: bool, selector: str, watch: bool, events: bool, output: str) -> None:
    """List a kind of object across a subtree.

    The subtree is that of the namespace given by -n, or else of the context's.
    """
    if events and not watch:
        raise click.UsageError("--output-watch-events needs --watch; add it, or leave this out.")
    from cli.plugin.objects.get import get

    connected(get, resource, everywhere=all_namespaces, labels=selector, output=output, watch=watch, events=events)


@hns.command()
@namespace_argument
@output_option()
def describe(name: str, output: str) -> None:
    """Show a namespace's parent, children, problems and events."""
    from cli.plugin.hierarchy import settings

    connected(settings.describe, name, output)


@hns.command()
@click.argument("name", metavar="NAMESPACE|KIND/NAME", type=NAME, shell_complete=complete_namespace)
@output_option()
def explain(name: str, output: str) -> None:
    """Show what a namespace inherits, or where an object comes from.

    KIND/NAME, such as secret/db, is looked for in the namespace given by -n, or else in the context's. If it has not
    arrived there, this says why. For a source, it says where it goes.
    """
    if "/" in name:
        from cli.plugin.explain import objects

        connected(objects.explain, name, output)
        return
    from cli.plugin.explain import namespace

    connected(namespace.explain, name, output)


@hns.group("config")
def config_group() -> None:
    """View and change which kinds of object propagate."""


@config_group.command("describe")
@output_option()
def config_describe(output: str) -> None:
    """Show each kind's mode, and the cluster's problems."""
    from cli.plugin.hierarchy import config

    connected(config.describe, output)


@config_group.command("set-resource")
@click.argument("resource", type=NAME)
@click.option("--group", default="", metavar="GROUP", help="The resource's API group. The default is the core group.")
@click.option("--mode", default="", metavar="MODE", help="Propagate (the default), AllowPropagate, Remove or Ignore.")
@click.option("-f", "--force", is_flag=True, help="Go straight from Ignore to a mode that propagates.")
@_dry_run_options
def set_resource(resource: str, group: str, mode: str, force: bool, dry_run: bool, output: str) -> None:
    """Set the mode of a kind, such as secrets."""
    if _is_dry(dry_run, output):
        from cli.plugin.dry_run import commands

        connected(commands.set_resource, group.strip(), resource, mode, output, force=force)
        return
    from cli.plugin.hierarchy import config

    connected(config.set_resource, group.strip(), resource, mode, force=force)


@config_group.command("delete-type")
@click.option("--resource", required=True, type=NAME, help="The resource, spelled as in the configuration.")
@click.option("--group", default="", metavar="GROUP", help="The resource's API group. The default is the core group.")
def delete_type(resource: str, group: str) -> None:
    """Stop propagating a kind. Existing copies stay."""
    from cli.plugin.hierarchy import config

    connected(config.delete_type, group.strip(), resource)


@hns.command()
@output_option()
def version(output: str) -> None:
    """Print the version."""
    line = _version_line()
    report(output, {"version": line.split()[-1]}, [line])


@hns.command("help")
@click.argument("names", metavar="[COMMAND]...", nargs=-1)
@click.pass_context
def help_(ctx: click.Context, names: tuple[str, ...]) -> None:
    """Show help for a command."""
    ctx = ctx.find_root()
    for name in names:
        if not isinstance(ctx.command, click.Group) or name not in ctx.command.commands:
            raise click.UsageError(f"There is no command {quote(' '.join(names))}.", ctx)
        ctx = click.Context(ctx.command.commands[name], ctx, name)
    click.echo(ctx.get_help())


@hns.command()
@click.argument("shell", type=click.Choice(["bash", "fish", "powershell", "zsh"]))
def completion(shell: str) -> None:
    """Print a shell's completion script.

    To load it in bash: source <(kubectl-hns completion bash)
    """
    from click.shell_completion import shell_complete

    shell_complete(hns, {}, PROGRAM, "_KUBECTL_HNS_COMPLETE", f"{shell}_source")
