"""`profile render` and `create --profile`."""

import click

from cli.plugin.runtime.command import CreateFlag, Group, connected
from cli.plugin.runtime.output import output_option
from shared.api import keys
from shared.api.names import is_dns_subdomain, quote


@click.group(cls=Group)
def profile() -> None:
    """Work with NamespaceProfiles."""


@profile.command()
@click.argument("file")
@output_option()
def render(file: str, output: str) -> None:
    """Show what the profiles in FILE would make in a namespace. Nothing is changed.

    FILE may be - for standard input. The exit status is 1 if a profile is invalid, or cannot be rendered there.
    """
    from cli.plugin.features.profiles import rendering

    connected(rendering.show, rendering.read_profiles(file), output)


def _choice(given: tuple[str, ...]) -> dict[str, str]:
    names = sorted({name.strip() for each in given for name in each.split(",")})
    if wrong := [name for name in names if not is_dns_subdomain(name)]:
        raise ValueError(f"{quote(wrong[0], 80)} cannot be the name of a profile")
    return {keys.PROFILES: ",".join(names)}


PROFILE_FLAG = CreateFlag("profile", "NAME", "Give it this NamespaceProfile. Repeatable.", _choice, multiple=True)
