"""One HTTP/1.1 connection, which carries one exchange at a time. The parsing is llhttp's, through httptools."""

import asyncio
import copy
from collections.abc import Iterable
from typing import cast

import httptools

# A stream that is read more slowly than it arrives waits in the server, and one piece is soon dealt with.
_STREAM_BUFFER_BYTES = 128 << 10
_LONGEST_HEAD_BYTES = 1 << 20


class HungUpError(ConnectionError):
    """The server closed the connection without a word of answer."""


def encode_head(method: str, target: str, headers: Iterable[tuple[str, str]]) -> bytes:
    lines = [f"{method} {target} HTTP/1.1", *(f"{name}: {value}" for name, value in headers)]
    if " " in target or not "".join(lines).replace("\t", " ").isprintable():
        raise ValueError("a request's path or header holds a line break or another character that it may not")
    return "\r\n".join([*lines, "\r\n"]).encode()


class Link(asyncio.Protocol):
    """Every failure is an OSError. Header names are in lower case."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self.code = 0
        self.headers: list[tuple[str, str]] = []
        self._parser = httptools.HttpResponseParser(self)
        self._pieces: list[bytes] = []
        self._received = 0
        self._finished = True
        self._keep_alive = True
        self._streaming = False
        self._failure: OSError | None = None
        self._deadline: asyncio.TimerHandle | None = None
        self._news: asyncio.Future[None] | None = None

    @property
    def reusable(self) -> bool:
        # A call that is cancelled as its answer arrives leaves that answer unread.
        drained = self._finished and not self._pieces
        return drained and self._keep_alive and not self._failure and not self.transport.is_closing()

    def send(self, request: bytes) -> None:
        self.code, self.headers, self._received, self._finished = 0, [], 0, False
        if not self._failure and not self.transport.is_closing():
            self.transport.write(request)

    async def head(self) -> None:
        while not self.code:
            await self._wait()

    async def body(self) -> bytes:
        while not self._finished:
            await self._wait()
        return self._take()

    async def piece(self) -> bytes:
        """Give what has arrived of the body since the last call, or nothing at its end."""
        self._streaming = True
        while not self._pieces and not self._finished:
            if not self.transport.is_closing():
                self.transport.resume_reading()
            await self._wait()
        return self._take()

    def finish_by(self, deadline: float) -> None:
        """Give up on the body at this time of the event loop's clock."""
        if not self._finished and not self._failure:
            self._deadline = asyncio.get_running_loop().call_at(deadline, self.close, TimeoutError())

    def close(self, why: OSError | None = None) -> None:
        self._fail(why or ConnectionError("the connection was closed"))
        self.transport.abort()

    def _take(self) -> bytes:
        pieces, self._pieces, self._received = self._pieces, [], 0
        return b"".join(pieces)

    async def _wait(self) -> None:
        if self._failure:
            raise copy.copy(self._failure)  # Its traceback would tie the original to this link in a cycle.
        self._news = asyncio.get_running_loop().create_future()
        await self._news

    def _wake(self) -> None:
        if self._news and not self._news.done():
            self._news.set_result(None)

    def _fail(self, failure: OSError) -> None:
        self._failure = self._failure or failure
        self._drop_deadline()
        self._wake()

    def _drop_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None

    # The event loop calls these.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.close(ConnectionError("its answer is not HTTP"))
        else:
            if not self.code and self._received > _LONGEST_HEAD_BYTES:
                self.close(ConnectionError("its answer has over 1 MiB of headers"))
            elif self._streaming and self._received > _STREAM_BUFFER_BYTES and not self.transport.is_closing():
                self.transport.pause_reading()
        self._wake()

    def connection_lost(self, error: Exception | None) -> None:
        del self._parser  # It refers to this link, whose TLS buffers would then wait for the cycle collector.
        self._keep_alive = False
        framed = any(name in ("content-length", "transfer-encoding") for name, _ in self.headers)
        if self.code and not (framed or error or self._failure):
            self._finished = True  # Such a body ends with its connection.
        kind = ConnectionError if self.code or self._received else HungUpError
        self._fail(kind(str(error or "") or "it closed the connection before its answer was whole"))

    # The parser calls these.

    def on_message_begin(self) -> None:
        if self._finished:
            raise ValueError("an answer that nobody asked for must not be taken for the next one")
        self.headers = []

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name.decode("latin-1").lower(), value.decode(errors="replace")))

    def on_headers_complete(self) -> None:
        code = self._parser.get_status_code()
        self.code = code if code >= 200 else 0  # The final answer follows an interim one.

    def on_body(self, piece: bytes) -> None:
        self._pieces.append(piece)

    def on_message_complete(self) -> None:
        if self.code:
            self._finished, self._keep_alive = True, self._parser.should_keep_alive()
            self._drop_deadline()
