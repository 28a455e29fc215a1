"""A real etcd, kube-apiserver and kube-controller-manager on loopback, with no nodes. Nothing is kept afterwards."""

import json
import secrets
import ssl
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

import httpx

from cli.dev.cluster.binaries import Binaries
from cli.dev.cluster.kubeconfig import write_client_kubeconfig
from cli.dev.cluster.pki import CLIENTS, Authority, write_key
from cli.dev.cluster.ports import LOOPBACK, free_port
from cli.dev.processes.children import Children, last_words
from cli.install.errors import InstallError

# The API server dials a Service at its cluster IP. In this range, that never leaves the machine.
_SERVICE_RANGE = "127.96.0.0/16"
_START_SECONDS = 120
_LARGEST_ETCD = 8 << 30  # The most that etcd recommends. Its default is 2 GiB.

_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]}],
}


class ControlPlane:
    """Entering starts it and waits until it works. With `audit`, each write request adds a line to `audit_log`.

    With `durable`, etcd syncs each write to disk and has room for a large cluster, as in production.
    """

    addresses: tuple[str, ...] = ()  # What its certificate names besides loopback.

    def __init__(
        self,
        binaries: Binaries,
        *,
        audit: bool = False,
        durable: bool = False,
        report: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.binaries = binaries
        self._audit = audit
        self._durable = durable
        self._report = report
        self._port, self.etcd_url = free_port(), f"https://{LOOPBACK}:{free_port()}"
        self._running: dict[Path, subprocess.Popen[bytes]] = {}
        self.server = f"https://{LOOPBACK}:{self._port}"
        self.admin_token = secrets.token_urlsafe()

    def __enter__(self) -> Self:
        self._children = Children()
        self.folder = self._children.folder
        self.kubeconfig = self.folder / "admin.kubeconfig"
        self.audit_log = self.folder / "audit.log"
        try:
            self._write_credentials()
            self._report("Starting etcd and kube-apiserver")
            self._start_etcd()
            self.start_api_server()
            self._report("Starting kube-controller-manager")
            self._start_controller_manager()
        except BaseException:
            self._children.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._children.close()

    def check(self) -> None:
        """Raise if one of the servers has stopped by itself."""
        for program, process in self._running.items():
            if (status := process.poll()) is not None:
                raise InstallError(f"{program.name} stopped with status {status}:\n{last_words(self._log(program))}")

    def stop_api_server(self) -> None:
        process = self._running.pop(self.binaries.api_server)
        process.kill()
        process.wait()

    def start_api_server(self, *flags: str) -> None:
        """Start it, or start it again with the same address and data."""
        audit = ["--audit-policy-file=audit.json", f"--audit-log-path={self.audit_log}", "--audit-log-maxsize=10000"]
        (self.folder / "audit.json").write_text(json.dumps(_AUDIT_POLICY))
        self._start(
            self.binaries.api_server,
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={self._port}",
            "--endpoint-reconciler-type=none",  # An Endpoints object may not hold a loopback address.
            f"--service-cluster-ip-range={_SERVICE_RANGE}",
            f"--etcd-servers={self.etcd_url}",
            "--etcd-cafile=ca.crt",
            "--etcd-certfile=server.crt",
            "--etcd-keyfile=server.key",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--client-ca-file=ca.crt",
            # What an aggregated API needs in order to believe who the API server says is calling.
            "--requestheader-client-ca-file=proxy/ca.crt",
            "--requestheader-allowed-names=front-proxy-client",
            "--requestheader-username-headers=X-Remote-User",
            "--requestheader-group-headers=X-Remote-Group",
            "--requestheader-extra-headers-prefix=X-Remote-Extra-",
            "--proxy-client-cert-file=proxy/client.crt",
            "--proxy-client-key-file=proxy/client.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--profiling=false",
            *(audit if self._audit else []),
            *flags,
        )
        self._wait_for(self.binaries.api_server, lambda: self._get("/readyz") is not None)

    def _start_etcd(self) -> None:
        clients, peers = self.etcd_url, f"https://{LOOPBACK}:{free_port()}"
        # Other users of this machine can reach loopback too, so both ports ask for a certificate.
        tls = ("cert-file=server.crt", "key-file=server.key", "trusted-ca-file=ca.crt", "client-cert-auth")
        self._start(
            self.binaries.etcd,
            "--data-dir=etcd",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            *(f"--{side}{option}" for side in ("", "peer-") for option in tls),
            f"--quota-backend-bytes={_LARGEST_ETCD}" if self._durable else "--unsafe-no-fsync",
            "--heartbeat-interval=20",  # A lone member waits out one election before it serves.
            "--election-timeout=200",
        )

    def _start_controller_manager(self) -> None:
        self._start(
            self.binaries.controller_manager,
            "--kubeconfig=controller-manager.kubeconfig",
            "--secure-port=0",
            "--leader-elect=false",
            "--use-service-account-credentials",
            "--service-account-private-key-file=accounts.key",
            "--root-ca-file=ca.crt",
            "--flex-volume-plugin-dir=volume-plugins",  # It creates this folder, by default under /usr.
            # At the default rate, deleting one namespace takes seconds of waiting.
            "--kube-api-qps=1000",
            "--kube-api-burst=2000",
        )
        # The controllers start together, and the built-in roles grant nothing until one of them has filled them in.
        admin = "/apis/rbac.authorization.k8s.io/v1/clusterroles/admin"
        self._wait_for(self.binaries.controller_manager, lambda: b'"pods"' in (self._get(admin) or b""))

    def _write_credentials(self) -> None:
        authority = Authority(self.folder)
        authority.issue("server", "CN=kube-apiserver", self.addresses)
        (self.folder / "proxy").mkdir()
        Authority(self.folder / "proxy").issue("client", "CN=front-proxy-client")
        write_key(self.folder / "accounts.key")
        (self.folder / "tokens.csv").write_text(f"{self.admin_token},admin,admin,system:masters\n")
        for name, subject in CLIENTS.items():
            authority.issue(name, subject)
            write_client_kubeconfig(self.folder, name, self.server)
        self._trust = ssl.create_default_context(cafile=self.folder / "ca.crt")

    def _log(self, program: Path) -> Path:
        return self.folder / f"{program.name}.log"

    def _start(self, program: Path, *flags: str) -> None:
        try:
            self._running[program] = self._children.start([program, *flags], self._log(program))
        except OSError as error:
            raise InstallError(f"cannot run {program}: {error.strerror}") from None

    def _wait_for(self, program: Path, works: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not works():
            self.check()
            if time.monotonic() > deadline:
                raise InstallError(
                    f"{program.name} was not ready in {_START_SECONDS} s:\n{last_words(self._log(program))}"
                )
            time.sleep(0.1)

    def _get(self, path: str) -> bytes | None:
        headers = {"Authorization": f"Bearer {self.admin_token}"}
        try:
            response = httpx.get(self.server + path, headers=headers, verify=self._trust, timeout=5, trust_env=False)
        except httpx.TransportError:
            return None
        return response.content if response.is_success else None
