"""A fresh control plane with `hedgerow run` on it, under the shipped flags and with every webhook in force."""

import asyncio
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import aiohttp
import psutil

from bench.bare import Bare, bare_client
from bench.conditions import StrictHedgerow, control_plane
from cli.dev.cluster.binaries import Binaries
from cli.dev.cluster.control_plane import ControlPlane
from cli.dev.cluster.ports import LOOPBACK, free_port
from cli.dev.identity import Identity
from cli.dev.options import parse_options
from cli.dev.processes.children import Children, last_words
from shared.kube.auth.connection import NO_OVERRIDES, connect
from shared.kube.auth.kubeconfig import load_profile
from shared.kube.client import Client

RUN = ("-m", "cli", "run")


class Server:
    """One Hedgerow process."""

    def __init__(self, children: Children, command: Sequence[str]) -> None:
        self._children = children
        self._health = f"{LOOPBACK}:{free_port()}"
        self._command = [*command, f"--health-probe-bind-address={self._health}"]
        self.log = children.folder / f"{self._health}.log"

    async def start(self) -> None:
        self._child = self._children.start(self._command, self.log)
        self.process = psutil.Process(self._child.pid)
        async with aiohttp.ClientSession(raise_for_status=True) as http:
            while self._child.poll() is None:
                try:
                    async with http.get(f"http://{self._health}/readyz"):
                        return
                except aiohttp.ClientError:
                    await asyncio.sleep(0.02)
        raise RuntimeError(f"Hedgerow stopped while starting:\n{last_words(self.log)}")

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()

    async def end(self, signal: int) -> None:
        self._child.send_signal(signal)
        await asyncio.to_thread(self._child.wait)

    async def logs(self, words: str) -> None:
        while words not in self.log.read_text():  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    async def restart(self) -> None:
        self.kill()
        await self.start()


class Site:
    def __init__(self, plane: ControlPlane, bare: Bare, children: Children, flags: list[str], port: str) -> None:
        self.plane = plane
        self.bare = bare
        self._children = children
        self._flags = flags
        self._port = port

    async def start(self, program: Sequence[str] = RUN, *flags: str) -> Server:
        metrics = f"--metrics-addr={LOOPBACK}:{free_port()}"
        server = Server(self._children, [sys.executable, *program, *self._flags, metrics, *flags])
        await server.start()
        return server

    async def start_dev(self) -> Server:
        """Start `hedgerow dev --kubeconfig`, which serves as `run` does but also holds the installer in memory."""
        flags = f"--kubeconfig={self.plane.kubeconfig}", "--empty", self._port
        server = Server(self._children, [sys.executable, "-m", "cli", "dev", *flags])
        await server.start()
        return server


@asynccontextmanager
async def installed(binaries: Binaries) -> AsyncIterator[Site]:
    with control_plane(binaries) as plane, Children() as children:
        port = f"--webhook-server-port={free_port()}"
        with StrictHedgerow(plane, [port]) as installer:
            installer.start()
        options = parse_options(["--empty", port])
        cluster = load_profile(plane.kubeconfig, NO_OVERRIDES, prefer_in_cluster=False).cluster
        async with Client(await connect(plane.kubeconfig)) as admin:
            identity = Identity(admin, cluster, options.settings.namespace, children.folder)
            await identity.renew()
        flags = [*options.replica_flags, f"--kubeconfig={identity.kubeconfig}", f"--webhook-bind-address={LOOPBACK}"]
        async with bare_client(plane) as bare:
            yield Site(plane, bare, children, flags, port)
