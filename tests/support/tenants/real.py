"""A site on a real control plane. Each seed has its own, so nothing that tenants leave stuck is there for the next."""

import os
import signal
import time
from contextlib import contextmanager

from bench.harness.process import Hedgerow
from cli.dev.cluster.binaries import find_binaries
from cli.dev.cluster.control_plane import ControlPlane
from tests.support.cluster import Cluster
from tests.support.kinds import CONFIG
from tests.support.markers import crowd, proofs
from tests.support.tenants.terms import IDLE
from tests.support.waiting import eventually

_REPLICAS = 3


class RealSite:
    tick, quiet, patience, beat = 0.2, 0.7, 40, 2
    now, sleep = staticmethod(time.monotonic), staticmethod(time.sleep)

    def __init__(self, cluster):
        self.operator = cluster
        self._hedgerow = cluster.hedgerow
        self._killed = set()
        self._proofs = {}  # By process id, since a count goes with its replica.

    def disturb(self, random):
        """Kill one process, which `hedgerow dev` starts again. Tenants go on meanwhile."""
        self.recover()
        self.count_proofs()
        name = random.choice(["controller", f"webhook {random.randint(1, _REPLICAS)}"])
        self._killed.add(pid := self._hedgerow.pids()[name])
        os.kill(pid, signal.SIGKILL)
        if name != "controller":
            self.recover()  # Some checks fail open, and what gets past them in an outage is another test's subject.
        return name

    def recover(self):
        eventually(lambda: len({*self._hedgerow.pids(ready=True).values()} - self._killed) > _REPLICAS, timeout=120)

    def count_proofs(self):
        self._proofs |= proofs(self._hedgerow)
        return sum(self._proofs.values())

    def log(self):
        return self._hedgerow.log


@contextmanager
def real_site(setting):
    flags = [f"--replicas={_REPLICAS}", *(f"--managed-namespace-label={key}" for key in setting.managed_labels)]
    with (
        ControlPlane(find_binaries()) as plane,
        Hedgerow(plane.kubeconfig, flags) as hedgerow,
        Cluster(plane, hedgerow) as cluster,
    ):
        hedgerow.start()
        eventually(lambda: cluster.find(CONFIG, "config"))
        if setting.crowded:
            crowd(cluster, IDLE)
        yield RealSite(cluster)
