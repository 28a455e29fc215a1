"""Passes a request on to the API server with the caller's credentials, and its answer back as it arrives."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Self

from aiohttp import ClientResponse, StreamReader, web

from cli.plugin.features.proxy.messages import warning_headers
from cli.plugin.runtime.session import FOREVER
from shared.kube.auth.connection import Connection
from shared.kube.errors import Unreachable
from shared.kube.transport import Transport

LARGEST_BODY = 4 << 20  # More than the API server takes for any object. Larger uploads are streamed.

_HOP_BY_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"}
_NOT_SENT = _HOP_BY_HOP | {"authorization", "expect", "host", "proxy-authorization", "proxy-connection"}


def is_repeatable(request: web.Request) -> bool:
    return not request.body_exists or (request.content_length or LARGEST_BODY) < LARGEST_BODY


class Relay:
    def __init__(self, connection: Connection) -> None:
        self.transport = Transport(connection, 0, None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.transport.close()

    @asynccontextmanager
    async def ask(self, request: web.Request, target: str = "", **replaced: str) -> AsyncIterator[ClientResponse]:
        """Send the request, optionally to another path and with other headers."""
        headers: dict[str, str] = {}
        for name in {name.title() for name in request.headers if name.lower() not in _NOT_SENT}:
            headers[name] = ", ".join(request.headers.getall(name))
        if upgrade := request.headers.get("Upgrade"):
            headers |= {"Connection": "Upgrade", "Upgrade": upgrade}
        body: bytes | StreamReader | None = (
            (await request.read() or None) if is_repeatable(request) else request.content
        )
        call = request.method, target or request.rel_url.raw_path_qs, headers | replaced, body, FOREVER
        answer = await self.transport.open(*call)
        try:
            if answer.status == 401 and is_repeatable(request):  # The credentials have expired, and are now read again.
                answer.release()
                answer = await self.transport.open(*call)
            yield answer
        finally:
            answer.release()  # This closes the connection if anything is left unread.

    async def read(self, answer: ClientResponse) -> bytes:
        return await self.transport.read(answer, whole=True)

    async def forward(self, request: web.Request) -> web.StreamResponse:
        async with self.ask(request) as answer:
            return await self.deliver(request, answer)

    async def deliver(self, request: web.Request, answer: ClientResponse) -> web.StreamResponse:
        if answer.status == 101:
            return await _tunnel(request, answer)
        headers = [(name, value) for name, value in answer.headers.items() if name.lower() not in _HOP_BY_HOP]
        headers += warning_headers()
        if answer.content.is_eof():
            return web.Response(status=answer.status, headers=headers, body=await self.read(answer))
        response = web.StreamResponse(status=answer.status, headers=headers)
        try:
            await response.prepare(request)
            while piece := await self.transport.read(answer, whole=False):
                await response.write(piece)
        except (Unreachable, ConnectionError):
            if request.transport:
                request.transport.abort()  # A proper ending would pass off a part of the answer as all of it.
        return response


class _End(asyncio.Protocol):
    """Takes a connection over from aiohttp, and copies what arrives to the other end, no faster than that reads."""

    def __init__(self, own: asyncio.Transport, other: asyncio.Transport, closed: asyncio.Event) -> None:
        self._former, self._other, self._closed = own.get_protocol(), other, closed
        own.set_protocol(self)

    def data_received(self, data: bytes) -> None:
        if not self._other.is_closing():
            self._other.write(data)

    def pause_writing(self) -> None:
        if not self._other.is_closing():
            self._other.pause_reading()

    def resume_writing(self) -> None:
        if not self._other.is_closing():
            self._other.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self._other.close()
        self._closed.set()
        self._former.connection_lost(exc)


class _EarlyBytes(bytearray):
    """Stands in for aiohttp's WebSocket reader, to be given what arrived along with the 101."""

    def feed_data(self, data: bytes) -> tuple[bool, bytes]:
        self.extend(data)
        return False, b""

    def feed_eof(self) -> None:
        pass


async def _tunnel(request: web.Request, answer: ClientResponse) -> web.StreamResponse:
    """After a 101 the bytes are no longer HTTP, so WebSocket and SPDY need no parsing and are treated alike."""
    near, connection = request.transport, answer.connection
    if not (near and connection and connection.protocol is not None and (far := connection.transport)):
        raise Unreachable("the connection was closed as it was being upgraded")
    response, closed = web.StreamResponse(status=101, headers=answer.headers), asyncio.Event()
    response.force_close()
    early = _EarlyBytes()
    try:
        connection.protocol.set_parser(early, None)
        _End(near, far, closed)
        with suppress(ConnectionError):
            await response.prepare(request)
            _End(far, near, closed).data_received(bytes(early))
            await closed.wait()
    finally:
        near.close()
        far.close()
    return response
