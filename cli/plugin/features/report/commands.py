"""`report`."""

import click

from cli.plugin.runtime.command import NAME, Command, complete_namespace, connected
from cli.plugin.runtime.output import output_option


@click.command(cls=Command, context_settings={"default_map": {"request_timeout": "2m"}})
@click.argument("root", required=False, type=NAME, shell_complete=complete_namespace)
@click.option("--title", type=NAME, metavar="TEXT", help="The report's heading. The default is ROOT.")
@click.option(
    "--idle-days", type=click.IntRange(0, 36500), default=30, metavar="DAYS", help="Quiet for this long is idle: 30."
)
@output_option("html", "csv")
def report(root: str | None, title: str | None, idle_days: int, output: str) -> None:
    """Report on owners, budgets and what needs attention.

    It covers the subtree of ROOT, or else every tree that you may see. With -o html it prints one self-contained
    page: redirect that to a file, and open it in a browser. Without -o, it lists only what needs attention.
    """
    from cli.plugin.features.report import gathering

    connected(gathering.show, root, output, title=title or root or "All namespaces", idle_days=idle_days)
