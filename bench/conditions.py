"""The conditions of every benchmark: etcd syncs to a disk, and Hedgerow has Strict isolation and every guard on."""

import ssl
import tempfile
from collections.abc import Sequence
from pathlib import Path

import httpx
import psutil

from bench.harness.process import Hedgerow
from bench.objects import POLICY
from cli.dev.cluster.binaries import Binaries
from cli.dev.cluster.control_plane import ControlPlane

# The other guards are on by default. Any root is allowed, but the webhook is asked about each.
_CLUSTER_POLICY = {
    "apiVersion": POLICY.removeprefix("/apis/"),
    "kind": "ClusterPolicy",
    "metadata": {"name": "cluster"},
    "spec": {"isolation": {"mode": "Strict", "requireParent": {"roots": ["*"]}}},
}


def control_plane(binaries: Binaries) -> ControlPlane:
    folder = Path(tempfile.gettempdir()).resolve()
    mounts = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    if next((mounts[each] for each in (folder, *folder.parents) if each in mounts), "") in ("tmpfs", "ramfs"):
        raise SystemExit(f"{folder} is in memory, where etcd's syncs cost nothing. Set TMPDIR to a folder on a disk.")
    return ControlPlane(binaries, durable=True)


class StrictHedgerow(Hedgerow):
    """Its first start creates the ClusterPolicy, so a scenario that needs more in it patches it."""

    def __init__(self, plane: ControlPlane, usual_flags: Sequence[str] = ()) -> None:
        super().__init__(plane.kubeconfig, usual_flags)
        self._plane = plane
        self._has_policy = False

    def wait_until_ready(self) -> None:
        super().wait_until_ready()
        if not self._has_policy:
            httpx.post(
                f"{self._plane.server}{POLICY}/clusterpolicies",
                json=_CLUSTER_POLICY,
                headers={"Authorization": f"Bearer {self._plane.admin_token}"},
                verify=ssl.create_default_context(cafile=self._plane.folder / "ca.crt"),
                trust_env=False,
                timeout=30,
            ).raise_for_status()
            self._has_policy = True
