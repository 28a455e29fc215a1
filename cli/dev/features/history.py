"""The demo's history, which is that of building it and of the commands before."""

from cli.dev.demo import TEAM, TENANT, Part
from shared.kube.client import Client


async def _build(_admin: Client) -> None:
    """Everything else that the demo does makes the records."""


_COMMANDS = f"  # See who changed what in the team.\n  kubectl hns history {TEAM} --since 7d --as {TENANT}\n"
HISTORY_DEMO = Part(_build, _COMMANDS)
