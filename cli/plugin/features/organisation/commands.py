"""The flags and help of `export`, `diff`, `apply` and `render`."""

import sys

import click

from cli.plugin.runtime.command import NAME, Command, complete_namespace, connected
from cli.plugin.runtime.output import output_option, serialise
from cli.plugin.runtime.pflag import Duration

_file_option = click.option(
    "-f", "--filename", "path", required=True, metavar="FILE", help="The organisation's file, or - for standard input."
)


class _Comparison(Command):
    failure_code = 2  # As with diff(1), 1 means that there is a difference.


@click.command(cls=Command)
@click.argument("root", required=False, type=NAME, shell_complete=complete_namespace)
@click.option("--schema", is_flag=True, help="Print the file's JSON Schema instead, for an editor.")
def export(root: str | None, schema: bool) -> None:
    """Print the organisation, or one subtree, as one file.

    It holds the tree with its labels, access, quotas and policies, and no copy, generated object or Secret.
    """
    if schema:
        from cli.plugin.features.organisation.schema import schema as build

        click.echo(serialise("json", build()), nl=False)
    else:
        from cli.plugin.features.organisation import actions

        connected(actions.export, root)


@click.command(cls=_Comparison)
@_file_option
@click.option("--prune", is_flag=True, help="Give the consequences of `apply --prune`.")
@output_option("markdown")
def diff(path: str, prune: bool, output: str) -> None:
    """Show what applying a file would change, and what would follow.

    It exits 0 if there is no difference, 1 if there is one, and 2 on an error.
    """
    from cli.plugin.features.organisation import actions, file

    connected(actions.diff, file.read_path(path), output, prune=prune)


@click.command(cls=Command)
@_file_option
@click.option("--prune", is_flag=True, help="Also delete what is only in the cluster, after showing it.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask before pruning. Only a terminal is ever asked.")
@click.option("--timeout", type=Duration(), default="60s", help="How long to wait at each step: 60s, or 0 for ever.")
def apply(path: str, prune: bool, yes: bool, timeout: float) -> None:
    """Make the cluster match a file.

    A name under another parent is a move, and only --prune deletes. After an interruption, run it again.
    """
    from cli.plugin.features.organisation import actions, file

    asks = not yes and path != "-" and bool(sys.stdin and sys.stdin.isatty())
    connected(actions.apply, file.read_path(path), prune=prune, asks=asks, timeout=timeout)


@click.command(cls=Command)
@_file_option
@click.option("--directory", metavar="DIR", help="Write a folder for each stage there, as Flux needs.")
def render(path: str, directory: str | None) -> None:
    """Print a file as plain manifests, for Argo CD or Flux.

    It needs no cluster.
    """
    from cli.plugin.features.organisation import render

    render.render(path, directory)


ORGANISATION_COMMANDS = (export, diff, apply, render)
