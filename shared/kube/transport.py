"""HTTP to the API server, on aiohttp: credentials, proxies, timeouts, and failures as `Unreachable`."""

import asyncio
import math
import socket
import sys
import time
from base64 import b64encode
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

import aiohttp
from aiohttp import ClientRequest, ClientResponse, ClientTimeout, StreamReader
from yarl import URL

from shared.kube import health
from shared.kube.auth.connection import Connection
from shared.kube.clock import clock, tells_time
from shared.kube.errors import TimedOut, Unreachable, Untrusted

USER_AGENT = "hedgerow"

_CONNECT_SECONDS = 10
_IDLE_SECONDS = 60
# A watch on a server that has vanished is only quiet. These notice it in 30 s. macOS calls the first TCP_KEEPALIVE.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 15, "TCP_KEEPALIVE": 15, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}


class Transport:
    """One pool of connections. `limit` caps those in use, and 0 means no cap."""

    def __init__(self, connection: Connection, limit: int, fence: Callable[[], None] | None) -> None:
        self._connection = connection
        self._base = str(URL(connection.server).origin()) + urlsplit(connection.server).path
        self._connector = _Connector(limit, fence)
        # The proxy's URL is passed on without its password, which aiohttp's errors would quote.
        proxy = URL(connection.proxy) if connection.proxy else None
        self._proxy_headers = _proxy_authorization(proxy)
        # These go to the proxy too, so the API server's credentials are never among them.
        headers = {"User-Agent": USER_AGENT, "Accept-Encoding": "identity"}
        if self._base.startswith("http://"):  # No CONNECT is sent, so the proxy reads each request itself.
            headers |= self._proxy_headers
        self._session = aiohttp.ClientSession(
            connector=self._connector,
            middlewares=[self._connector.resend_only_reads],
            proxy=proxy and proxy.origin(),
            headers=headers,
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            read_bufsize=64 << 10,  # A watch that is read slowly waits in the server rather than in our memory.
            max_headers=1024,  # Each of the API server's warnings is a header, and may be long.
            max_field_size=32 << 10,
        )

    async def close(self) -> None:
        await self._session.close()

    async def open(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes | StreamReader | None, seconds: float
    ) -> ClientResponse:
        """Send a request to an escaped path and query, and wait for the headers. `seconds` covers the body too."""
        if " " in target or not target.isprintable():
            raise ValueError("a request's path holds a space or another character that it may not")
        credentials = await self._connection.headers()
        context = self._connection.ssl
        if self._session.closed:
            raise self._unreachable(ConnectionError("the client was closed"))
        sent = time.monotonic()
        try:
            response = await self._session.request(
                method,
                URL(self._base + target, encoded=True),
                headers=[*credentials, *headers.items()],
                data=body,
                ssl=context,
                server_hostname=self._connection.server_name,
                proxy_headers=self._proxy_headers or None,
                timeout=_timeout(seconds),
                allow_redirects=False,
            )
        except (aiohttp.ClientError, OSError) as error:
            health.calls[method, health.NO_ANSWER] += 1
            self._connector.failures += 1
            if isinstance(error, aiohttp.ClientConnectorCertificateError):
                await self._connection.reload_authority()
                if self._connection.ssl is not context:  # Nothing was sent, so even a write may be tried again.
                    return await self.open(method, target, headers, body, seconds)
            raise self._unreachable(error) from None
        finally:
            health.beat()
        health.calls[method, response.status] += 1
        if tells_time(target, response.status):
            clock.observe(response.headers.get("Date", ""), sent)
        if response.status == 401:
            self._connection.invalidate()
        return response

    async def read(self, response: ClientResponse, *, whole: bool) -> bytes:
        """Read the whole body, or else what has arrived since the last call, which is nothing only at its end.

        If the connection closes first, what is still unread may be dropped. That raises, so a watch is resumed.
        """
        try:
            return await (response.read() if whole else response.content.readany())
        except (aiohttp.ClientError, OSError, RuntimeError) as error:  # The last follows a malformed chunk.
            # The response keeps its error, so a traceback would make a cycle among objects that are rarely collected.
            raise self._unreachable(error.with_traceback(None)) from None

    def _unreachable(self, error: Exception) -> Unreachable:
        untrusted = isinstance(error, aiohttp.ClientConnectorCertificateError)
        kind = Untrusted if untrusted else TimedOut if isinstance(error, TimeoutError) else Unreachable
        return kind(f"no answer from the API server at {self._connection.server}: {_cause(error)}")


class _Connector(aiohttp.TCPConnector):
    """aiohttp's pool, with a fair limit, the Lease's fence, and distrust of idle connections after a failure.

    The connection that was used last is used next, so that those left by a burst expire.
    """

    def __init__(self, limit: int, fence: Callable[[], None] | None) -> None:
        super().__init__(limit=0, keepalive_timeout=_IDLE_SECONDS, use_dns_cache=False, socket_factory=_new_socket)
        # Under aiohttp's own limit, a caller that has just finished takes the connection back from those that wait.
        self._slots = asyncio.Semaphore(limit or sys.maxsize)
        self._fence = fence
        self.failures = 0
        self._failures_at_release: WeakKeyDictionary[Any, int] = WeakKeyDictionary()

    async def connect(
        self, req: ClientRequest, traces: list[Any], timeout: ClientTimeout
    ) -> aiohttp.connector.Connection:
        await self._slots.acquire()
        try:
            if self.closed:  # aiohttp would connect first, and only then notice.
                raise aiohttp.ClientConnectionError("the client was closed")
            # aiohttp takes idle connections in turn, so each would stay open, with buffers for the largest answer.
            if idle := self._conns.get(req.connection_key):
                idle.rotate()
            while self._is_suspect((connection := await super().connect(req, traces, timeout)).protocol):
                connection.close()
        except BaseException:
            self._slots.release()
            raise
        protocol = connection.protocol
        connection.add_callback(lambda: self._note_release(protocol))
        if self._fence and req.method != "GET":
            try:
                self._fence()  # Only here is every wait over.
            except BaseException:
                connection.release()
                raise
        return connection

    async def resend_only_reads(self, request: ClientRequest, send: aiohttp.ClientHandlerType) -> ClientResponse:
        """After these errors aiohttp would also resend a PUT or a DELETE, which may have been carried out."""
        try:
            return await send(request)
        except aiohttp.ClientConnectorError:  # Nothing was sent.
            raise
        except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
            self.failures += 1
            if request.method == "GET" and not self.closed:
                raise
            raise aiohttp.ClientConnectionError(_cause(error)) from None

    def _note_release(self, protocol: Any) -> None:
        self._failures_at_release[protocol] = self.failures
        self._slots.release()

    def _is_suspect(self, protocol: Any) -> bool:
        """Say whether another connection failed, or an unasked answer arrived, while this one was idle.

        If the server has vanished from behind its address, each idle connection would cost a call of its own.
        """
        before = self._failures_at_release.pop(protocol, None)
        return before is not None and (before != self.failures or protocol.should_close)


@lru_cache(maxsize=128)
def _timeout(seconds: float) -> ClientTimeout:
    return ClientTimeout(total=seconds, connect=_CONNECT_SECONDS, ceil_threshold=math.inf)


def _new_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    new = socket.socket(*address[:3])
    new.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEP_ALIVE.items():
        if hasattr(socket, name):
            new.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return new


def _proxy_authorization(proxy: URL | None) -> dict[str, str]:
    if proxy is None or not (proxy.user or proxy.password):
        return {}
    pair = f"{proxy.user or ''}:{proxy.password or ''}"
    return {"Proxy-Authorization": f"Basic {b64encode(pair.encode()).decode()}"}


def _cause(error: Exception) -> str:
    """Word a failure without aiohttp's own text, which may quote what the server sent."""
    match error:
        case TimeoutError():
            return "it timed out"
        case aiohttp.ClientHttpProxyError():
            return f"the proxy at {error.request_info.real_url.host_port_subcomponent} answered HTTP {error.status}"
        case aiohttp.ClientResponseError():
            return "its answer is not HTTP, or has oversized headers"
        case aiohttp.ServerDisconnectedError() | aiohttp.ClientPayloadError():
            return "it closed the connection before its answer was whole"
        case aiohttp.ClientConnectorError():
            return _cause(error.os_error)
    return str(error) or type(error).__name__
