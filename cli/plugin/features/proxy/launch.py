"""Starts the proxy with a certificate, a token and a kubeconfig that last for one run."""

import os
import secrets
import shlex
import socket
import ssl
import sys
import tempfile
from base64 import b64encode
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import click
import orjson
from aiohttp import web

from cli.dev.cluster.pki import Authority
from cli.dev.cluster.ports import LOOPBACK
from cli.plugin.features.proxy.child import Signals, run_command
from cli.plugin.features.proxy.messages import warn_caller
from cli.plugin.features.proxy.namespaces import Namespaces
from cli.plugin.features.proxy.relay import LARGEST_BODY, Relay
from cli.plugin.features.proxy.routes import Routes
from cli.plugin.render.terminal import say, warn
from cli.plugin.runtime.session import FOREVER, Session
from shared.api.names import is_dns_label, quote
from shared.kube.client import Client

_CONTEXT = "hns-proxy"
_LONGEST_LINE = 1 << 20  # The API server's own limit. The command of an `exec` is in the URL.


async def launch(session: Session, command: Sequence[str], timeout: float, exit_with: Callable[[int], None]) -> None:
    parent = session.namespace
    if not is_dns_label(parent):
        raise click.ClickException(f"{quote(parent)} cannot be the name of a namespace")
    with Signals() as signals:
        async with AsyncExitStack() as stack:
            try:
                folder = Path(stack.enter_context(_private_folder()))
                kubeconfig = await stack.enter_async_context(_serving(session, timeout or FOREVER, folder))
            except OSError as error:
                raise click.ClickException(f"cannot start the proxy: {error}") from None
            # Terraform reads only the second. kubectl would keep a cache for each port that the proxy ever had.
            paths = {"KUBECONFIG": kubeconfig, "KUBE_CONFIG_PATH": kubeconfig, "KUBECACHEDIR": folder / "cache"}
            variables = {name: str(path) for name, path in paths.items()}
            if command:
                exit_with(await run_command(command, os.environ | variables, signals))
                return
            warn(f"New namespaces become subnamespaces of {quote(parent)} until Ctrl-C. In another terminal, run:")
            say(*(_assignment(name, value) for name, value in variables.items()))
            await signals.next()
            exit_with(0)


def _private_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="kubectl-hns-proxy-", ignore_cleanup_errors=True)


def _assignment(name: str, value: str) -> str:
    if sys.platform == "win32":
        return "$env:{} = '{}'".format(name, value.replace("'", "''"))
    return f"export {name}={shlex.quote(value)}"


@asynccontextmanager
async def _serving(session: Session, timeout: float, folder: Path) -> AsyncIterator[Path]:
    connection, token = session.client.connection, secrets.token_urlsafe(32)
    context, authority = _certify(folder)
    # The tools bring their own deadlines, so --request-timeout does not apply to what is done for them.
    async with Client(connection, retries=3, on_warning=warn_caller) as client, Relay(connection) as relay:
        with socket.create_server((LOOPBACK, 0)) as listener:
            port = listener.getsockname()[1]
            routes = Routes(Namespaces(client, session.namespace, timeout), relay, token, port)
            application = web.Application(client_max_size=LARGEST_BODY)
            application.router.add_route("*", "/{path:.*}", routes.handle)
            runner = web.AppRunner(
                application,
                shutdown_timeout=0.05,  # Watches would never end by themselves.
                handler_cancellation=True,
                access_log=None,
                auto_decompress=False,
                max_line_size=_LONGEST_LINE,
                max_field_size=_LONGEST_LINE,
            )
            await runner.setup()
            try:
                await web.SockSite(runner, listener, ssl_context=context).start()
                yield _write_kubeconfig(folder, f"https://{LOOPBACK}:{port}", authority, token, session.namespace)
            finally:
                await runner.cleanup()


def _certify(folder: Path) -> tuple[ssl.SSLContext, bytes]:
    """client-go sends a token only over TLS. That also keeps it from whoever takes the port afterwards."""
    with tempfile.TemporaryDirectory(dir=folder) as name:
        Authority(keys := Path(name)).issue("proxy", f"CN={_CONTEXT}")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(keys / "proxy.crt", keys / "proxy.key")
        return context, (keys / "ca.crt").read_bytes()


def _write_kubeconfig(folder: Path, server: str, authority: bytes, token: str, namespace: str) -> Path:
    cluster = {"server": server, "certificate-authority-data": b64encode(authority).decode()}
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": _CONTEXT, "cluster": cluster}],
        "users": [{"name": _CONTEXT, "user": {"token": token}}],
        "contexts": [{"name": _CONTEXT, "context": {"cluster": _CONTEXT, "user": _CONTEXT, "namespace": namespace}}],
        "current-context": _CONTEXT,
    }
    (path := folder / "kubeconfig").touch(mode=0o600)
    path.write_bytes(orjson.dumps(document))
    return path
