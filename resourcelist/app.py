"""The routes. They run on aiohttp's server, because uvicorn does not say which certificate a client presented."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from aiohttp import web

from resourcelist import listing
from resourcelist.callers import Caller, FrontProxy
from resourcelist.entries import Entries, discovery_document
from resourcelist.hints import CLUSTER, Hints
from resourcelist.options import Options, refusal
from resourcelist.view import View, encode
from resourcelist.watching import Watch
from shared.api import subtree
from shared.api.names import is_dns_label, quote
from shared.api.resource import Json
from shared.kube.client import JSON, Client
from shared.kube.errors import ApiError, KubeError

log = logging.getLogger(__name__)

MOST_OPEN_REQUESTS = 64  # Of one user, on one replica.
_BASE = ["apis", subtree.GROUP, subtree.VERSION]
# Any other failure is ours. Passing on a 401 or a 403 would blame the caller for our credentials.
_CALLERS_OWN = (400, 404, 410, 422, 429, 504)


class Routes:
    def __init__(self, client: Client, entries: Entries, hints: Hints, proxy: Callable[[], FrontProxy | None]) -> None:
        self._client = client
        self._entries = entries
        self._hints = hints
        self._proxy = proxy
        self._open: Counter[str] = Counter()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        proxy = self._proxy()
        if not (caller := proxy and proxy.caller(_common_name(request), list(request.headers.items()))):
            return _refuse(_status(401, "Unauthorized", "only the API server's aggregator is answered here"))
        if request.method != "GET":
            return _refuse(_status(405, "MethodNotAllowed", "this API only lists and watches"))
        try:
            with self._counted(caller):
                return await self._route(request, caller)
        except KubeError as error:
            return _refuse(_status_of(error))

    async def _route(self, request: web.BaseRequest, caller: Caller) -> web.StreamResponse:
        parts = request.path.strip("/").split("/")
        match parts[len(_BASE) :] if parts[: len(_BASE)] == _BASE else None:
            case []:
                return web.Response(body=encode(discovery_document(await self._entries.read())), content_type=JSON)
            case [entry]:
                top = CLUSTER
            case ["namespaces", top, entry] if is_dns_label(top):
                pass
            case _:
                raise refusal(
                    404, "NotFound", "this API has no such path; it lists and watches, and gets no single object"
                )
        if not (resource := (await self._entries.read()).get(entry)):
            raise refusal(
                404, "NotFound", f"there is no entry {quote(entry)}; they are named like pods or apps.deployments"
            )
        options = Options.read(request.query, request.headers.get("Accept", ""))
        view = View(self._client, self._hints, caller, resource, top, options)
        everywhere, headers = await view.may(""), {"Content-Type": JSON}
        # Name only the top, since the caller may not be allowed to know its descendants. `covered` says more.
        if top and not (everywhere or options.covered) and not await view.may(top):
            verb = "watch" if options.watch else "list"
            headers["Warning"] = (
                f'299 - "you may not {verb} {resource.name} in {top}, so this shows only where you may"'
            )
        if options.watch:
            return await _stream(request, view, web.StreamResponse(headers=headers), everywhere=everywhere)
        return web.Response(body=await listing.answer(view, everywhere=everywhere), headers=headers)

    @contextmanager
    def _counted(self, caller: Caller) -> Iterator[None]:
        if self._open[caller.user] >= MOST_OPEN_REQUESTS:
            raise refusal(429, "TooManyRequests", f"you have {MOST_OPEN_REQUESTS} lists and watches open; close one")
        self._open[caller.user] += 1
        try:
            yield
        finally:
            self._open -= Counter([caller.user])


async def _stream(
    request: web.BaseRequest, view: View, response: web.StreamResponse, *, everywhere: bool
) -> web.StreamResponse:
    async def send(event: Json) -> None:
        await response.write(encode(event) + b"\n")

    # The deadline also ends the watch of a client that has stopped reading.
    with suppress(ConnectionError, TimeoutError):
        async with asyncio.timeout(view.options.seconds + 1):
            try:
                await Watch(view, send, everywhere=everywhere).run(lambda: response.prepare(request))
            except KubeError as error:
                if not response.prepared:
                    raise
                if request.transport and not request.transport.is_closing():
                    await send({"type": "ERROR", "object": _status_of(error)})
    return response


def _common_name(request: web.BaseRequest) -> str | None:
    if not (certificate := request.get_extra_info("peercert")):
        return None
    return str({key: value for part in certificate["subject"] for key, value in part}.get("commonName", ""))


def _status(code: int, reason: str, message: str) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": message,
    }


def _status_of(error: KubeError) -> Json:
    if isinstance(error, ApiError) and error.code in _CALLERS_OWN:
        return _status(error.code, error.reason, error.message) | {"details": {"causes": error.causes}}
    # Its text may name a namespace or an object that the caller is not to know of.
    log.warning("cannot answer a request: %s", error)
    return _status(500, "InternalError", "the list API could not read from the API server; its log says why")


def _refuse(status: Json) -> web.Response:
    headers = {"Retry-After": "1"} if status["code"] == 429 else None
    return web.Response(status=status["code"], body=encode(status), content_type=JSON, headers=headers)
