"""`hedgerow run`, `webhook` and `controller` as subprocesses, under the shipped account and on loopback."""

import ssl
from urllib.parse import urlsplit

import httpx
import yaml

from bench.harness.process import SCRIPTS
from cli.dev.cluster.kubeconfig import write_kubeconfig
from cli.dev.cluster.ports import LOOPBACK, free_port
from tests.support.kinds import VALIDATING, WEBHOOK_CONFIGURATIONS
from tests.support.waiting import eventually
from tests.support.warm.processes import WarmChildren

_NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Or httpx would load the system's CAs for each plain request.
_SHIPPED = [f"--excluded-namespace={name}" for name in ("kube-system", "kube-public", "hnc-system", "kube-node-lease")]


def registered_port(cluster):
    """The port at which the API server calls the webhook."""
    webhook = cluster.get(VALIDATING, WEBHOOK_CONFIGURATIONS[VALIDATING])["webhooks"][0]
    return urlsplit(webhook["clientConfig"]["url"]).port


class Replica:
    def __init__(self, children, command, *flags):
        self.health, self.metrics = free_port(), free_port()
        self._log = children.folder / f"{self.health}.log"
        listeners = [
            f"--webhook-bind-address={LOOPBACK}",
            f"--webhook-server-port={free_port()}",
            f"--health-probe-bind-address={LOOPBACK}:{self.health}",
            f"--metrics-addr={LOOPBACK}:{self.metrics}",
            "--shutdown-delay=0",
        ]
        self.process = children.start([SCRIPTS / "hedgerow", command, *_SHIPPED, *listeners, *flags], self._log)

    @property
    def log(self):
        return self._log.read_text()

    def get(self, path):
        """Give the status and text of a probe or of the metrics. The status is None if nothing listens."""
        port = self.metrics if path == "/metrics" else self.health
        try:
            reply = httpx.get(f"http://{LOOPBACK}:{port}{path}", trust_env=False, timeout=30, verify=_NO_TLS)
        except httpx.TransportError:
            return None, ""
        return reply.status_code, reply.text

    def ready(self):
        eventually(lambda: self.process.poll() is not None or self.get("/readyz")[0] == 200, timeout=120)
        assert self.process.poll() is None, self.log
        return self

    def exit_status(self):
        return self.process.wait(timeout=60)


class Replicas:
    """Starts replicas in place of the cluster's usual Hedgerow, which it kills."""

    def __init__(self, cluster):
        cluster.hedgerow.kill()
        self._children = WarmChildren()
        self._started = []
        request = "/api/v1/namespaces/hnc-system/serviceaccounts/hedgerow/token"
        self._user = {"token": cluster.request("POST", request, {"spec": {}})["status"]["token"]}
        self._plane = cluster.plane

    def __enter__(self):
        return self

    def __exit__(self, *_):
        logs = "\n".join(replica.log for replica in self._started)
        self._children.close()
        print(f"The replicas' output:\n{logs}")
        assert "Traceback" not in logs

    def start(self, command, *flags, through=None):
        """Start one, `through` a Proxy if given, and do not wait for it."""
        url = yaml.safe_load((through or self._plane).kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
        server = {"server": url, "certificate-authority": str(self._plane.folder / "ca.crt")}
        kubeconfig = write_kubeconfig(self._children.folder / f"{len(self._started)}.kubeconfig", server, self._user)
        self._started.append(Replica(self._children, command, f"--kubeconfig={kubeconfig}", *flags))
        return self._started[-1]
