"""The yardstick: aiohttp as a cluster admin, 32 requests at a time, with no logic of its own."""

import asyncio
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import Any

import aiohttp
import orjson

from cli.dev.cluster.control_plane import ControlPlane

AT_ONCE = 32
_METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}

Json = dict[str, Any]


class Bare:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

    async def call(self, method: str, path: str, body: Json | None = None) -> bytes:
        status, answer = await self._send(method, path, body)
        if status >= 400:
            raise RuntimeError(f"{method} {path}: {answer[:300]!r}")
        return answer

    async def status(self, method: str, path: str, body: Json | None = None) -> int:
        return (await self._send(method, path, body))[0]

    async def _send(self, method: str, path: str, body: Json | None) -> tuple[int, bytes]:
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        data = orjson.dumps(body) if body else None
        async with self._session.request(method, path, data=data, headers={"Content-Type": media}) as response:
            return response.status, await response.read()

    async def watch(self, path: str) -> AsyncGenerator[bytes, None]:
        """Give the events of a watch that begins with what exists."""
        async with self._session.get(path, params={"watch": "true"}) as response:
            async for line in response.content:
                yield line

    async def get(self, path: str) -> Json:
        answer: Json = orjson.loads(await self.call("GET", path))
        return answer

    async def create_all(self, requests: Iterable[tuple[str, Json]]) -> None:
        waiting = iter(requests)

        async def work() -> None:
            for path, body in waiting:
                await self.call("POST", path, body)

        await asyncio.gather(*(work() for _ in range(AT_ONCE)))

    @asynccontextmanager
    async def awaiting(
        self, path: str, count: int, counts: Callable[[Json], bool], *, metadata_only: bool = False
    ) -> AsyncIterator[None]:
        """Watch from now, and leave the block once so many different objects have passed the test."""
        version = (await self.get(f"{path}?limit=1"))["metadata"]["resourceVersion"]
        headers, opened, seen = _METADATA_ONLY if metadata_only else {}, asyncio.Event(), set()

        async def read(version: str) -> None:
            # The API server drops a watch that falls behind, and may have forgotten its version by then.
            while True:
                params = {"watch": "true", "resourceVersion": version}
                async with self._session.get(path, params=params, headers=headers) as response:
                    if response.status == HTTPStatus.TOO_MANY_REQUESTS:  # Its cache is still filling after a start.
                        await asyncio.sleep(0.1)
                        continue
                    response.raise_for_status()
                    opened.set()
                    async for line in response.content:
                        item = orjson.loads(line)["object"]
                        if (version := item["metadata"].get("resourceVersion", "")) and counts(item):
                            seen.add(item["metadata"]["uid"])
                        if len(seen) == count:
                            return

        async with asyncio.timeout(1800), asyncio.TaskGroup() as tasks:
            tasks.create_task(read(version))
            await opened.wait()
            await self.call("GET", "/version")  # The watch has taken a connection, and a handshake is not to be timed.
            yield


@asynccontextmanager
async def bare_client(plane: ControlPlane, token: str = "") -> AsyncIterator[Bare]:
    """Without a token it is the admin, whom the API server neither authorises nor queues."""
    async with aiohttp.ClientSession(
        plane.server,
        connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=plane.folder / "ca.crt"), limit=0),
        headers={"Authorization": f"Bearer {token or plane.admin_token}", "Accept-Encoding": "identity"},
        timeout=aiohttp.ClientTimeout(),
        read_bufsize=1 << 20,
    ) as session:
        yield Bare(session)
