"""`extend`, `restore`, and `create --ttl`."""

import click

from cli.plugin.runtime.command import NAME, Command, CreateFlag, complete_namespace, connected
from cli.plugin.runtime.pflag import Duration
from shared.api import keys


def _ttl(text: str) -> dict[str, str]:
    from shared.api.lifetimes import ttl_in

    ttl_in(text)
    return {keys.TTL: text.strip()}


TTL_FLAG = CreateFlag("ttl", "DURATION", "Delete it after this long, as in 8h, 3d or 2w.", _ttl)


class _Span(click.ParamType[int]):
    name = "duration"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> int:
        from shared.api.lifetimes import span_in

        try:
            return span_in(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


_CHILD = click.argument("child", type=NAME, shell_complete=complete_namespace)
_TIMEOUT = click.option("--timeout", type=Duration(), default="30s", help="How long to wait: 30s, or 0 for no limit.")


@click.command(cls=Command)
@_CHILD
@click.argument("more", metavar="[DURATION]", type=_Span(), required=False)
@click.option("--ttl", type=_Span(), help="Keep it for this long from now.")
@_TIMEOUT
def extend(child: str, more: int | None, ttl: int | None, timeout: float) -> None:
    """Put off a subnamespace's expiry.

    DURATION, such as 2d, is added to the time that is left. Without it or --ttl, the lifetime counts again from now.
    """
    if more and ttl:
        raise click.UsageError("DURATION and --ttl both say how long; give only one.")
    from cli.plugin.features.lifecycle import extension

    connected(extension.extend, child, more=more or 0, ttl=ttl or 0, timeout=timeout)


@click.command(cls=Command)
@_CHILD
@_TIMEOUT
def restore(child: str, timeout: float) -> None:
    """Undo the deletion of a subnamespace that is still set aside.

    Its anchor is created again as it was, and so are those that were deleted along with it.
    """
    from cli.plugin.features.lifecycle import restoration

    connected(restoration.restore, child, timeout=timeout)
