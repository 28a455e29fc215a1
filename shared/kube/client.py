"""The Kubernetes API client. Every call and watch that Hedgerow makes goes through it."""

import asyncio
import os
import re
import time
from array import array
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Container, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, Self
from urllib.parse import quote, urlencode

import orjson

from shared.api.resource import Json, Resource
from shared.kube import health
from shared.kube.auth.connection import Connection
from shared.kube.decoding import loads
from shared.kube.errors import ApiError, TimedOut, Unreachable

if TYPE_CHECKING:
    from aiohttp import ClientResponse

    from shared.kube.transport import Transport

JSON = "application/json"
_METADATA = f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{JSON}"
METADATA_LIST = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"
TABLE = f"{JSON};as=Table;g=meta.k8s.io;v=v1"
_DRY_RUN = {"dryRun": "All"}
_PAGE_BYTES = 256 << 10
_LONG_LIST_PAGE_BYTES = 768 << 10
_PAGE_ITEMS = 500
_FEW_ITEMS = 25
_MOST_PAGE_BYTES = 1 << 20  # Decoded, JSON takes up to 25 times its size.

# Set by work that may use only a part of a pool, so that other work never queues behind all of its calls.
pool_share: ContextVar[AbstractAsyncContextManager[None] | None] = ContextVar("pool_share", default=None)


class Query(NamedTuple):
    """Which objects to list or watch, and how much of each."""

    namespace: str = ""
    labels: str = ""
    fields: str = ""
    metadata_only: bool = False
    as_table: bool = False  # For a watch: each object comes as a Table of one row.

    def params(self) -> dict[str, str]:
        given = {
            "labelSelector": self.labels,
            "fieldSelector": self.fields,
            "includeObject": self.as_table and "Object",
        }
        return {key: str(value) for key, value in given.items() if value}


EVERYTHING = Query()


class Reply(NamedTuple):
    code: int
    headers: Mapping[str, str]  # Look names up in lower case.
    body: bytes


def named(name: str) -> str:
    """Make a field selector for one name, which may hold the selector's own punctuation."""
    return "metadata.name=" + name.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")


def path_of(resource: Resource, namespace: str = "", name: str | None = None, subresource: str = "") -> str:
    path = f"/apis/{resource.api_version}" if resource.group else f"/api/{resource.version}"
    if namespace and resource.namespaced:
        path += f"/namespaces/{_segment(namespace)}"
    path += f"/{resource.plural}"
    if name is not None:
        path += f"/{_segment(name)}"
    return f"{path}/{subresource}" if subresource else path


def _target(path: str, params: Mapping[str, str] | None) -> str:
    return f"{path}?{urlencode(params)}" if params else path


def _can_be_name(text: str) -> bool:
    # Each of these would address something else. The API server decodes a path before routing it, escaped or not.
    return text not in ("", ".", "..") and "/" not in text


def _segment(text: str) -> str:
    if not _can_be_name(text):
        raise ApiError({"code": 400, "reason": "BadRequest", "message": f"{text!r} cannot be the name of an object"})
    return quote(text, safe="")


class _TooLongError(Exception):
    """An answer was abandoned, since it is longer than its caller allows."""


def _failure(reply: Reply) -> ApiError:
    if 300 <= reply.code < 400:
        # A login page's address may hold a password, or a token in its query.
        target = re.sub(r"//[^/]*@", "//", re.split("[?#]", reply.headers.get("location", ""))[0])[:200]
        message = (
            f"HTTP {reply.code}: the server redirects to {target!r}, and redirects are not followed; "
            "check that the kubeconfig's server is the API server itself, and that no proxy wants a login"
        )
        return ApiError({"code": reply.code, "message": message})
    try:
        status = orjson.loads(reply.body)
    except orjson.JSONDecodeError:
        status = None
    if not isinstance(status, dict) or status.get("kind") != "Status":
        text = reply.body[:200].decode(errors="replace").strip()
        status = {"reason": "NotFound" if reply.code == 404 else "", "message": f"HTTP {reply.code}: {text}"}
    return ApiError(status | {"code": reply.code}, reply.headers.get("retry-after", ""))


def _decode(body: bytes | bytearray) -> Json:
    try:
        decoded = loads(body)
    except ValueError:
        decoded = None
    if not isinstance(decoded, dict):
        raise Unreachable("the server's answer is not a Kubernetes object in JSON")
    return decoded


def _place(item: Json) -> int:
    return hash((item["metadata"].get("namespace"), item["metadata"].get("name")))


def _items(page: Json, resource: Resource, skipped: Container[int]) -> list[Json]:
    items = page.get("items") or []
    for item in items:
        item["apiVersion"], item["kind"] = resource.api_version, resource.kind
    return [item for item in items if _place(item) not in skipped] if skipped else items


def _page_bytes(listed: int) -> int:
    """Pages grow with their list. For each one etcd counts all that is left, so many small ones cost quadratic time."""
    return min(_LONG_LIST_PAGE_BYTES, max(_PAGE_BYTES, listed // 4))


async def _sleep(seconds: float) -> None:
    """Wait in a way that the health probe does not take for a stall."""
    until = time.monotonic() + seconds
    while (left := until - time.monotonic()) > 0:
        health.beat()
        await asyncio.sleep(min(left, 1))


@cache
def _import_transport() -> "type[Transport]":
    """Import aiohttp only to connect, as it is slow. Over a third of that is parsing the system's certificates.

    Those are for its default TLS settings, which no request uses, so it is shown none. Nor does any request use its
    frozen lists, whose compiled form would load the C++ library.
    """
    meanwhile = {"SSL_CERT_FILE": os.devnull, "FROZENLIST_NO_EXTENSIONS": "1"}
    given = {name: os.environ[name] for name in meanwhile if name in os.environ}
    os.environ.update(meanwhile)
    try:
        from shared.kube.transport import Transport
    finally:
        for name in meanwhile:
            del os.environ[name]
        os.environ.update(given)
    return Transport


_APART = ContextVar("apart", default=False)


@contextmanager
def large_answers() -> Iterator[None]:
    """Keep the calls within off a client's busy pool.

    A connection keeps up to 256 KiB of buffer once it has had a large answer, and a busy pool has many.
    """
    token = _APART.set(True)
    try:
        yield
    finally:
        _APART.reset(token)


class Client:
    """A pool of connections. Watches, admission and bulk writes each use their own, so that none waits for another."""

    def __init__(
        self,
        connection: Connection,
        *,
        timeout: float = 40,
        pool: int = 0,
        qps: float | None = None,
        retries: int = 10,
        on_warning: Callable[[str], None] | None = None,
        fence: Callable[[], None] | None = None,
    ) -> None:
        """`fence` is called just before each write is sent, and stops it by raising."""
        self.connection = connection
        self._timeout = timeout
        self._retries = retries
        self._qps = qps
        self._on_warning = on_warning
        self._last_turn = 0.0
        self._slow_kinds: set[str] = set()  # Their last list timed out, perhaps over a page of large objects.
        self._transport = _import_transport()(connection, pool, fence)
        self._apart = _import_transport()(connection, 0, fence)  # For `large_answers`.

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._transport.close()
        await self._apart.close()

    def _pool(self) -> "Transport":
        return self._apart if _APART.get() else self._transport

    async def get(self, resource: Resource, name: str, namespace: str = "", *, metadata_only: bool = False) -> Json:
        accept = _METADATA if metadata_only else JSON
        return await self.request("GET", path_of(resource, namespace, name), accept=accept)

    async def find(
        self, resource: Resource, name: str, namespace: str = "", *, metadata_only: bool = False
    ) -> Json | None:
        """Like `get`, but None if there is no such object."""
        if not _can_be_name(name) or (namespace and not _can_be_name(namespace)):
            return None
        try:
            return await self.get(resource, name, namespace, metadata_only=metadata_only)
        except ApiError as error:
            if error.code == 404:
                return None
            raise

    async def pages(self, resource: Resource, query: Query = EVERYTHING) -> AsyncIterator[Json]:
        """List the current state in pages of under 1 MiB, so that memory stays flat however large objects are.

        A list that outlasts its version goes on at a newer one. It still has each object that was there throughout.
        """
        path, headers = path_of(resource, query.namespace), {"Accept": METADATA_LIST if query.metadata_only else JSON}
        ceiling = _FEW_ITEMS if resource.name in self._slow_kinds else _PAGE_ITEMS
        limit, most, token = min(ceiling, 250 if query.metadata_only else _FEW_ITEMS), ceiling, ""
        given, skipped, listed = array("q"), frozenset[int](), 0
        while True:
            params = query.params() | {
                key: str(value) for key, value in (("limit", limit), ("continue", token)) if value
            }
            try:
                body = (await self.send("GET", path, params, headers, most=_MOST_PAGE_BYTES if limit > 1 else 0)).body
            except _TooLongError:
                limit = most = max(1, limit // 8)
                continue
            except TimedOut:
                self._slow_kinds.add(resource.name)
                raise
            except ApiError as error:
                if error.code != 410 or not token:
                    raise
                # The API server offers a token for the rest. Without one, all is listed at once, as in client-go.
                if not (token := "" if error.continue_token == token else error.continue_token):
                    limit, skipped = 0, frozenset(given)
                continue
            page = _decode(body)
            page["items"] = _items(page, resource, skipped)
            most = min(ceiling, 2 * most)
            listed += len(body)
            limit = min(most, max(1, _page_bytes(listed) * len(page["items"]) // len(body)) if page["items"] else most)
            if token := page["metadata"].get("continue"):
                given.extend(map(_place, page["items"]))
            del body
            yield page
            if not token:
                self._slow_kinds.discard(resource.name)
                return

    async def latest_version(self, resource: Resource, query: Query) -> str:
        """Give the version that a list would have now. It leaves out the labels, which could make the server scan."""
        params = Query(fields=query.fields).params() | {"limit": "1"}
        listed = await self.request("GET", path_of(resource, query.namespace), params=params, accept=METADATA_LIST)
        return str(listed["metadata"].get("resourceVersion", ""))

    async def find_all(self, resource: Resource, query: Query = EVERYTHING) -> list[Json]:
        """Like `list`, but empty if the kind is not served, as when its CRD is gone and its objects with it."""
        try:
            return await self.list(resource, query)
        except ApiError as error:
            if error.code == 404:
                return []
            raise

    async def glance(self, resource: Resource, labels: str) -> bool:
        """Say whether a selector matches anything in the API server's own cache, which may be a moment behind.

        Listing the current state can make it decode every object of the kind.
        """
        params = {"labelSelector": labels, "resourceVersion": "0"}
        return bool((await self.request("GET", path_of(resource), params=params, accept=METADATA_LIST)).get("items"))

    async def list(self, resource: Resource, query: Query = EVERYTHING) -> list[Json]:
        return [item async for page in self.pages(resource, query) for item in page["items"]]

    async def create(self, resource: Resource, body: Json, *, dry_run: bool = False) -> Json:
        path = path_of(resource, body.get("metadata", {}).get("namespace", ""))
        return await self.request("POST", path, params=_DRY_RUN if dry_run else None, body=body)

    async def replace(self, resource: Resource, body: Json, *, dry_run: bool = False) -> Json:
        path = path_of(resource, body["metadata"].get("namespace", ""), body["metadata"]["name"])
        return await self.request("PUT", path, params=_DRY_RUN if dry_run else None, body=body)

    async def patch(self, resource: Resource, name: str, namespace: str, patch: Json) -> Json:
        """Send a merge patch. A `metadata.resourceVersion` in it makes it conditional."""
        path = path_of(resource, namespace, name)
        return await self.request("PATCH", path, body=patch, content_type="application/merge-patch+json")

    async def delete(
        self,
        resource: Resource,
        name: str,
        namespace: str = "",
        *,
        uid: str = "",
        version: str = "",
        dry_run: bool = False,
    ) -> Json:
        preconditions = {key: value for key, value in (("uid", uid), ("resourceVersion", version)) if value}
        options = {"propagationPolicy": "Background", "preconditions": preconditions}
        # Where a deletion has a body, the server ignores the query, which only shows the dry run in its audit log.
        body, params = (options | {"dryRun": ["All"]}, _DRY_RUN) if dry_run else (options, None)
        return await self.request("DELETE", path_of(resource, namespace, name), params=params, body=body)

    @asynccontextmanager
    async def watch(
        self, resource: Resource, query: Query, version: str, seconds: int
    ) -> AsyncIterator[AsyncIterator[Json]]:
        """Open a watch, and give its events until the server ends it. An ERROR event is raised."""
        params = query.params() | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": version,
            "timeoutSeconds": str(seconds),
        }
        headers = {"Accept": TABLE if query.as_table else _METADATA if query.metadata_only else JSON}
        target = _target(path_of(resource, query.namespace), params)
        response = await self._pool().open("GET", target, headers, None, seconds + 5)
        events = self._events(response)
        try:
            self._report_warnings(response)
            if response.status != 200:
                raise _failure(await self._reply(response))
            yield events
        finally:
            response.close()
            await events.aclose()

    async def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, str] | None = None,
        body: Any = None,
        content_type: str = JSON,
        accept: str = JSON,
    ) -> Json:
        if body is None:
            return _decode((await self.send(method, path, params, {"Accept": accept})).body)
        headers = {"Accept": accept, "Content-Type": content_type}
        return _decode((await self.send(method, path, params, headers, orjson.dumps(body))).body)

    async def send(
        self,
        method: str,
        path: str,
        params: Mapping[str, str] | None,
        headers: Mapping[str, str],
        body: bytes | None = None,
        *,
        most: int = 0,
    ) -> Reply:
        """Make one call. It is repeated only where the server says that it did nothing. `most` caps the answer."""
        retries, reauthenticated = self._retries, False
        while True:
            await self._pace()
            async with pool_share.get() or nullcontext():
                response = await self._pool().open(method, _target(path, params), headers, body, self._timeout)
                reply = await self._reply(response, most)
            self._report_warnings(response)
            if reply.code < 300 or (reply.code == 304 and "If-None-Match" in headers):
                return reply
            if reply.code == 401 and not reauthenticated:
                reauthenticated = True
            elif retries and (reply.code == 429 or method == "GET") and (refusal := _failure(reply)).asks_to_wait:
                retries -= 1
                await _sleep(refusal.retry_after)
            else:
                raise _failure(reply)

    async def _reply(self, response: "ClientResponse", most: int = 0) -> Reply:
        if not most:
            return Reply(response.status, response.headers, await self._transport.read(response, whole=True))
        pieces = []
        try:
            while piece := await self._transport.read(response, whole=False):
                pieces.append(piece)
                if (most := most - len(piece)) < 0:
                    raise _TooLongError
        finally:
            response.release()  # This closes the connection if anything is left unread.
        return Reply(response.status, response.headers, b"".join(pieces))

    def _report_warnings(self, response: "ClientResponse") -> None:
        if self._on_warning:
            for header in (value for name, value in response.raw_headers if name.lower() == b"warning"):
                quoted = header.decode(errors="replace").partition('"')[2].removesuffix('"')
                self._on_warning(re.sub(r"\\(.)", r"\1", quoted))

    async def _events(self, response: "ClientResponse") -> AsyncGenerator[Json]:
        # Split on the byte alone: a line may be megabytes long, and may hold other Unicode line breaks.
        buffer = bytearray()
        while piece := await self._transport.read(response, whole=False):
            buffer += piece
            if b"\n" not in piece:
                continue
            *lines, buffer = buffer.split(b"\n")
            for line in filter(None, lines):
                event = _decode(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"])
                yield event
            del lines

    async def _pace(self) -> None:
        """Keep to `qps`, after a burst of one and a half seconds' worth."""
        if self._qps:
            now = time.monotonic()
            turn = self._last_turn = max(self._last_turn, now - 1.5) + 1 / self._qps
            await _sleep(turn - now)
