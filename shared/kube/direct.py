"""Plain requests through the standard library, for a command that is over before aiohttp would have been imported."""

import asyncio
import http.client
import select
import socket
import ssl
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from functools import cached_property
from urllib.parse import urlencode, urlsplit

from shared.kube.client import COMMON_HEADERS, Client, Reply
from shared.kube.connection import Connection

Answer = tuple[int, http.client.HTTPMessage, bytes]
Headers = list[tuple[str, str]]

_AT_ONCE = 16


class BriefClient(Client):
    """Leaves to aiohttp only what needs it: watches, and requests by way of a proxy. It has no fence."""

    @cached_property
    def _links(self) -> "_Links":
        return _Links(self._connection)

    async def __aexit__(self, *_: object) -> None:
        self._links.close()
        await super().__aexit__()

    async def _exchange(
        self, method: str, path: str, params: Mapping[str, str] | None, headers: Mapping[str, str], body: bytes | None
    ) -> Reply:
        if self._connection.proxy:
            return await super()._exchange(method, path, params, headers, body)
        target = f"{path}?{urlencode(params)}" if params else path
        sent = [*await self._connection.headers(), *COMMON_HEADERS.items(), *headers.items()]
        try:
            code, received, content = await self._links.exchange(method, target, sent, body, self._timeout)
        except OSError as error:
            raise self._unreachable(error) from error
        self._heed(code, [text.encode("latin-1").decode(errors="replace") for text in received.get_all("Warning", ())])
        return Reply(code, {name: received[name] for name in ("ETag", "Retry-After") if name in received}, content)


class _Links:
    """Connections, each kept for the next request."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._url = urlsplit(connection.server)
        self._room = asyncio.Semaphore(_AT_ONCE)
        self._idle: list[tuple[http.client.HTTPConnection, ssl.SSLContext]] = []

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[0].close()

    async def exchange(self, method: str, target: str, headers: Headers, body: bytes | None, seconds: float) -> Answer:
        """Raise OSError if no answer comes."""
        outcome: Future[Answer] = Future()
        outcome.set_running_or_notify_cancel()

        def work() -> None:
            try:
                outcome.set_result(self._exchange(method, target, headers, body, seconds))
            except http.client.HTTPException as error:
                outcome.set_exception(OSError(f"its answer is not whole, or not HTTP ({type(error).__name__})"))
            except Exception as error:
                outcome.set_exception(error)

        async with self._room, asyncio.timeout(seconds):
            # Not a pool's thread, which Python would wait for after Ctrl-C.
            threading.Thread(target=work, daemon=True).start()
            return await asyncio.wrap_future(outcome)

    def _exchange(self, method: str, target: str, headers: Headers, body: bytes | None, seconds: float) -> Answer:
        trust = self._connection.ssl
        link = self._reusable(trust) or self._connect(trust, seconds)
        try:
            link.putrequest(method, self._url.path + target, skip_accept_encoding=True)
            for name, value in (*headers, *([] if body is None else [("Content-Length", str(len(body)))])):
                link.putheader(name, value.encode())
            link.endheaders(body)
            response = link.getresponse()
            answer = response.status, response.headers, response.read()
        except BaseException:
            link.close()
            raise
        self._idle.append((link, trust))
        return answer

    def _reusable(self, trust: ssl.SSLContext) -> http.client.HTTPConnection | None:
        while True:
            try:
                link, made_with = self._idle.pop()
            except IndexError:
                return None
            if link.sock and made_with is trust and not _has_news(link.sock):
                return link
            link.close()

    def _connect(self, trust: ssl.SSLContext, seconds: float) -> http.client.HTTPConnection:
        secure = self._url.scheme == "https"
        host, port = self._url.hostname or "", self._url.port or (443 if secure else 80)
        link = http.client.HTTPConnection(host, port)
        link.auto_open = 0  # It would open one without TLS.
        link.sock = socket.create_connection((host, port), seconds)
        link.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if secure:
            link.sock = trust.wrap_socket(link.sock, server_hostname=self._connection.server_name or host)
        return link


def _has_news(link: socket.socket) -> bool:
    """All that an idle connection can have to say is that it has been closed."""
    return bool(select.select([link], [], [], 0)[0])
