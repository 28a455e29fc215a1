"""What every subcommand shares: arguments, kubectl's connection flags, and the layout of its help."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Concatenate, NamedTuple, ParamSpec

import click

from cli.plugin.runtime.pflag import Duration

if TYPE_CHECKING:
    from cli.plugin.hierarchy.forest import ReadOverlay
    from cli.plugin.runtime.session import Session

_P = ParamSpec("_P")


class SeveralErrors(click.ClickException):
    """Each of these is printed on a line of its own."""

    def __init__(self, lines: list[str], most: int = 20) -> None:
        self.lines = [*lines[:most], f"and {len(lines) - most} more"] if lines[most:] else lines
        super().__init__("; ".join(self.lines))


class TreeFlag(NamedTuple):
    """A flag with which `tree` draws something beside each namespace."""

    name: str
    help: str
    load: Callable[[], "ReadOverlay"]


class CreateFlag(NamedTuple):
    """A flag with which `create` annotates the anchor."""

    name: str
    metavar: str
    help: str
    annotations: Callable[[Any], dict[str, str]]  # Given the flag's value. A ValueError says what is wrong with it.
    multiple: bool = False


class _ConnectionFlag(click.Option):
    """Reaches a command through its session rather than as a parameter, and is listed apart in help."""

    def __init__(self, *spellings: str, **settings: Any) -> None:
        super().__init__(spellings, expose_value=False, callback=_remember, **settings)


def _remember(ctx: click.Context, param: click.Parameter, value: object) -> None:
    if value is not None:
        ctx.meta.setdefault(__name__, {})[param.name] = value


def complete_namespace(ctx: click.Context, _: click.Parameter, start: str) -> list[str]:
    """For the `shell_complete` of any parameter that names a namespace."""
    from cli.plugin.runtime.suggestions import namespaces

    return namespaces(dict(ctx.meta.get(__name__, {})), start)


# Named after the fields of `Overrides`, apart from `kubeconfig` and `request_timeout`.
_CONNECTION_FLAGS = (
    _ConnectionFlag(
        "-n",
        "--namespace",
        metavar="NAME",
        shell_complete=complete_namespace,
        help="The namespace. The default is the context's.",
    ),
    _ConnectionFlag("--kubeconfig", metavar="FILE", help="The kubeconfig, in place of $KUBECONFIG or ~/.kube/config."),
    _ConnectionFlag("--context", metavar="NAME", help="The kubeconfig's context to use."),
    _ConnectionFlag("--cluster", metavar="NAME", help="The kubeconfig's cluster to use."),
    _ConnectionFlag("--user", metavar="NAME", help="The kubeconfig's user to use."),
    _ConnectionFlag("-s", "--server", metavar="URL", help="The API server's address."),
    _ConnectionFlag("--tls-server-name", metavar="NAME", help="The name to expect in the server's certificate."),
    _ConnectionFlag("--certificate-authority", metavar="FILE", help="The authority that signed that certificate."),
    _ConnectionFlag("--insecure-skip-tls-verify", is_flag=True, help="Accept any certificate from the server."),
    _ConnectionFlag("--client-certificate", metavar="FILE", help="A certificate to log in with."),
    _ConnectionFlag("--client-key", metavar="FILE", help="That certificate's key."),
    _ConnectionFlag("--token", help="A bearer token to log in with."),
    _ConnectionFlag("--username", hidden=True),
    _ConnectionFlag("--password", hidden=True),
    _ConnectionFlag("--as", "as_user", metavar="USER", help="Act as this user."),
    _ConnectionFlag("--as-group", "as_groups", multiple=True, metavar="GROUP", help="Act in this group. Repeatable."),
    _ConnectionFlag("--as-uid", metavar="UID", help="Act with this UID."),
    _ConnectionFlag("--request-timeout", type=Duration(), default="5s", help="Per request: 5s, or 0 for no limit."),
)

# Nothing is cached or compressed, but scripts written for kubectl pass these.
_IGNORED_FLAGS = (
    click.Option(["--cache-dir"], hidden=True, expose_value=False),
    click.Option(["--disable-compression"], is_flag=True, hidden=True, expose_value=False),
)


class _Name(click.ParamType[str]):
    name = "name"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        # An unset shell variable must not get through: in a URL, an empty name means every object.
        if not value.strip():
            self.fail("it is empty", param, ctx)
        return value.strip()


NAME = _Name()
namespace_argument = click.argument("name", metavar="NAMESPACE", type=NAME, shell_complete=complete_namespace)


def connected(
    action: Callable[Concatenate["Session", _P], Awaitable[None]], *args: _P.args, **kwargs: _P.kwargs
) -> None:
    """Connect with the running command's flags, and run `action`."""
    from cli.plugin.runtime.session import run_in_session

    run_in_session(lambda session: action(session, *args, **kwargs), dict(click.get_current_context().meta[__name__]))


class Command(click.Command):
    failure_code = 1

    def __init__(self, name: str | None, **settings: Any) -> None:
        super().__init__(name, add_help_option=False, **settings)
        click.help_option("-h", "--help")(self)
        self.params += [*_CONNECTION_FLAGS, *_IGNORED_FLAGS]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, shared in (("Flags", False), ("Connection flags", True)):
            options = [param for param in self.params if isinstance(param, click.Option)]
            chosen = [option for option in options if isinstance(option, _ConnectionFlag) == shared]
            with formatter.section(title):
                formatter.write_dl([row for option in chosen if (row := option.get_help_record(ctx))], col_max=32)


class Group(click.Group, Command):
    """Given no subcommand, it prints its help and succeeds."""

    command_class = Command
    group_class = type

    def __init__(self, name: str | None, **settings: Any) -> None:
        super().__init__(name, invoke_without_command=True, no_args_is_help=False, **settings)

    def invoke(self, ctx: click.Context) -> None:
        super().invoke(ctx)
        if ctx.invoked_subcommand is None:
            click.echo(ctx.get_help())

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_commands(ctx, formatter)
        Command.format_options(self, ctx, formatter)
