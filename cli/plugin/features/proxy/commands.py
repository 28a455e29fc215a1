"""`proxy`."""

import click

from cli.plugin.runtime.command import Command, connected
from cli.plugin.runtime.pflag import Duration


@click.command(cls=Command)
@click.argument("command", metavar="[-- COMMAND...]", nargs=-1)
@click.option("--timeout", type=Duration(), default="1m", help="How long a creation waits: 1m, or 0 for no limit.")
def proxy(command: tuple[str, ...], timeout: float) -> None:
    """Run kubectl, Helm or Terraform so that their namespaces are subnamespaces.

    COMMAND gets a kubeconfig that points at a local proxy, which acts with your credentials. A Namespace that it
    creates becomes a subnamespace of the one given by -n, or else of the context's. Without a command, the proxy
    prints how to use it, and keeps running.
    """
    from cli.plugin.features.proxy.launch import launch

    statuses: list[int] = []
    connected(launch, command, timeout, statuses.append)
    click.get_current_context().exit(statuses[0])
