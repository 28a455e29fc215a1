"""`who-can` and `access`."""

import click

from cli.plugin.runtime.command import NAME, Command, connected
from cli.plugin.runtime.output import output_option


@click.command("who-can", cls=Command)
@click.argument("verb", type=NAME)
@click.argument("resource", type=NAME)
@click.option("--subresource", metavar="NAME", help="Such as log or scale. What follows a slash is then a name.")
@click.option("-A", "--all-namespaces", is_flag=True, help="Who can do it in all namespaces at once.")
@output_option()
def who_can(verb: str, resource: str, subresource: str | None, all_namespaces: bool, output: str) -> None:
    """Show who has a right in a namespace, and who could take it.

    RESOURCE is a kind (secrets, deploy, jobs.batch), a subresource (pods/exec), one object (secrets/db) or a URL
    (/metrics). The namespace is the one given by -n, or else the context's.
    """
    from cli.plugin.features.access import holders

    connected(holders.show, verb, resource, subresource, output, everywhere=all_namespaces)


@click.command(cls=Command, context_settings={"default_map": {"request_timeout": "2m"}})
@click.argument("subject", type=NAME)
@click.option("--group", "groups", multiple=True, type=NAME, metavar="GROUP", help="A group that it is in. Repeatable.")
@output_option()
@click.pass_context
def access(ctx: click.Context, subject: str, groups: tuple[str, ...], output: str) -> None:
    """Show which roles a subject has, where, and why.

    SUBJECT is a user's name, user/NAME, group/NAME or serviceaccount/NAMESPACE/NAME. With -n, only that namespace's
    subtree is looked at, and otherwise every namespace that you may see.
    """
    from cli.plugin.features.access import rights

    everywhere = ctx.get_parameter_source("namespace") is not click.ParameterSource.COMMANDLINE
    connected(rights.show, subject, groups, output, everywhere=everywhere)
