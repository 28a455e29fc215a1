"""Fixtures for tests on a real control plane. The helpers are in tests/support/.

    def test_a_tenant_cannot_delete_a_copy(cluster):
        p = cluster.namespace("p")
        tenant = cluster.tenant("tenant", p)
        cluster.create(SECRET, "key", p)
        c = tenant.subnamespace("c", p)
        with refused(403, p):
            tenant.delete(SECRET, "key", c)

One control plane and one Hedgerow serve the whole run. Each test finds Hedgerow running with FLAGS, ConfigMaps and
Secrets in Propagate, and the webhooks in force, whatever the test before it stopped or changed. Objects named by
`cluster.name` are deleted afterwards. A traceback in Hedgerow's log fails the test, and the log is shown for any
test that fails. To delete a CRD of Hedgerow's, or to count over the whole cluster, take a private cluster.
"""

from contextlib import contextmanager

import pytest

from bench.harness.process import Hedgerow
from cli.dev.cluster.binaries import find_binaries
from cli.dev.cluster.control_plane import ControlPlane
from tests.support.cluster import Cluster
from tests.support.kinds import CONFIG, WEBHOOK_CONFIGURATIONS
from tests.support.proxy import Proxy
from tests.support.waiting import eventually
from tests.support.warm.processes import WarmChildren

FLAGS = (
    r"--managed-namespace-label=managed\.test/.*",
    r"--managed-namespace-annotation=managed\.test/.*",
    "--unpropagated-label=unpropagated.test/label",
    "--unpropagated-annotation=unpropagated.test/annotation",
    "--excluded-namespace=excluded",
)
_SPEC = {"resources": [{"resource": resource, "mode": "Propagate"} for resource in ("configmaps", "secrets")]}
_MODES = dict.fromkeys(("configmaps", "secrets", "roles", "rolebindings"), "Propagate")


@contextmanager
def _site():
    with (
        ControlPlane(find_binaries(), audit=True) as plane,
        Hedgerow(plane.kubeconfig, FLAGS, WarmChildren) as hedgerow,
    ):
        yield plane, hedgerow


@contextmanager
def _watching_log(hedgerow):
    hedgerow.clear_log()
    try:
        yield
    finally:
        print(f"Hedgerow's output:\n{hedgerow.log}")
    if "Traceback" in hedgerow.log:
        pytest.fail("Hedgerow logged a traceback", pytrace=False)


def _make_usual(cluster):
    hedgerow = cluster.hedgerow
    registered = all(cluster.find(kind, name) for kind, name in WEBHOOK_CONFIGURATIONS.items())
    if not (hedgerow.running and hedgerow.is_usual and registered):
        hedgerow.restart()
    if eventually(lambda: cluster.find(CONFIG, "config")).get("spec") != _SPEC:
        cluster.unchecked.patch(CONFIG, "config", spec=_SPEC)
    eventually(cluster.modes, equals=_MODES)
    eventually(cluster.guarded, equals=set(_MODES))


@pytest.fixture(scope="session")
def _shared_site():
    with _site() as site:
        yield site


@pytest.fixture
def cluster(_shared_site):
    """The shared cluster, as its admin."""
    with Cluster(*_shared_site) as cluster, _watching_log(cluster.hedgerow):
        _make_usual(cluster)
        yield cluster
        cluster.remove_own_objects()


@pytest.fixture
def hedgerow(cluster):
    """The shared cluster's Hedgerow process."""
    return cluster.hedgerow


@pytest.fixture
def proxy(cluster):
    """A fault-injecting proxy for the shared cluster. Use it with `hedgerow.restart(through=proxy)`."""
    with Proxy(cluster.plane) as proxy:
        yield proxy
        if not cluster.hedgerow.is_usual:
            cluster.hedgerow.kill()


@pytest.fixture
def bare_cluster():
    """A new control plane with nothing installed. `bare_cluster.hedgerow.start()` installs and starts Hedgerow."""
    with _site() as site, Cluster(*site) as cluster, _watching_log(cluster.hedgerow):
        yield cluster


@pytest.fixture
def private_cluster(bare_cluster):
    """A new control plane, set up as the shared one is. It costs several seconds."""
    _make_usual(bare_cluster)
    return bare_cluster
