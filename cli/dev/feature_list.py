"""What the features add to `hedgerow dev`."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from cli.dev import demo, tour
from cli.dev.features.access import ACCESS_DEMO
from cli.dev.features.baselines import BASELINE_DEMO
from cli.dev.features.history import HISTORY_DEMO
from cli.dev.features.lifecycle import LIFECYCLE_DEMO
from cli.dev.features.mesh import Receiver
from cli.dev.features.profiles import PROFILE_DEMO
from cli.dev.features.proxy import PROXY_DEMO
from cli.dev.features.quotas import QUOTA_DEMO
from cli.dev.features.report import REPORT_DEMO
from cli.dev.features.shares import SHARE_DEMO
from cli.dev.features.tokens import TOKEN_DEMO
from cli.dev.features.trust import node_agent_namespace
from cli.dev.options import Options
from shared.api.resource import Json
from shared.kube.auth.kubeconfig import Entry
from shared.kube.client import Client
from shared.settings import Settings

# Built and shown in this order.
DEMO = (
    demo.Part(demo.build, tour.COMMANDS),
    QUOTA_DEMO,  # quotas
    demo.POLICY_DEMO,
    LIFECYCLE_DEMO,  # lifecycle
    TOKEN_DEMO,  # tokens
    BASELINE_DEMO,  # baselines
    PROFILE_DEMO,  # profiles
    ACCESS_DEMO,  # access
    REPORT_DEMO,  # report
    SHARE_DEMO,  # shares
    PROXY_DEMO,  # proxy
    HISTORY_DEMO,  # history
)

# Created before Hedgerow starts.
NAMESPACES: tuple[Callable[[Settings], Json], ...] = (
    node_agent_namespace,  # trust
)


class Companion(Protocol):
    """Runs beside the controller, from when Hedgerow is installed until it stops."""

    async def run(self) -> None: ...


COMPANIONS: tuple[Callable[[Client, Entry, Options, Path, Callable[[str], None]], Companion], ...] = (
    Receiver,  # mesh
)
