"""`history`."""

import click

from cli.plugin.runtime.command import NAME, Command, complete_namespace, connected
from cli.plugin.runtime.output import output_option


@click.command(cls=Command)
@click.argument("name", metavar="[NAMESPACE]", type=NAME, required=False, shell_complete=complete_namespace)
@click.option("--since", metavar="DURATION", help="Only changes within this time, such as 90m, 7d or 2w.")
@output_option()
def history(name: str | None, since: str | None, output: str) -> None:
    """Show who changed a subtree, or all that you may see."""
    from cli.plugin.features.history import listing

    connected(listing.show, name or "", listing.seconds_since(since), output)
