"""The demo's line for `kubectl hns proxy`."""

from cli.dev.demo import TEAM, TENANT, Part
from shared.kube.client import Client


async def _build(_admin: Client) -> None:
    """The proxy needs nothing in the cluster."""


PROXY_DEMO = Part(
    _build,
    "  # As the tenant, create a namespace with plain kubectl. Helm and Terraform work in the same way.\n"
    f"  kubectl hns proxy -n {TEAM} --as {TENANT} -- kubectl create namespace sandbox\n",
)
