"""`create --ttl`."""

from cli.plugin.runtime.command import CreateFlag
from shared.api import keys
from shared.api.lifetimes import ttl_in


def _ttl(text: str) -> dict[str, str]:
    ttl_in(text)
    return {keys.TTL: text.strip()}


TTL_FLAG = CreateFlag("ttl", "DURATION", "Delete it after this long, as in 8h, 3d or 2w.", _ttl)
