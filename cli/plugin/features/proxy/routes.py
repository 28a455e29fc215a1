"""Lets in only the holder of the token, and decides which requests the proxy answers itself."""

import asyncio
import hmac
from contextlib import suppress

import orjson
from aiohttp import web

from cli.plugin.features.proxy.listing import Listing
from cli.plugin.features.proxy.messages import Form, not_found, read_body, respond, status_of, warnings
from cli.plugin.features.proxy.namespaces import Namespaces
from cli.plugin.features.proxy.relay import LARGEST_BODY, Relay, is_repeatable
from cli.plugin.features.proxy.verbs import Verbs
from resourcelist.options import Options, refusal
from shared.api.names import quote
from shared.api.resource import ANCHORS, NAMESPACES, Json, Resource
from shared.kube.client import JSON, named, path_of
from shared.kube.errors import ApiError, ConfigError, KubeError
from shared.kube.transport import USER_AGENT

_OWN_REVIEWS = Resource("authorization.k8s.io", "v1", "selfsubjectaccessreviews", "SelfSubjectAccessReview", False)
_REVIEW_PATH = path_of(_OWN_REVIEWS).split("/")[1:]
_RETRY_SECONDS = 0.1
_HELM_RECORD = "sh.helm.release.v1."


async def _records_release(request: web.Request) -> bool:
    """Helm stores the record of a revision before anything that belongs to it."""
    if "dryRun" in request.query or not is_repeatable(request) or _HELM_RECORD.encode() not in await request.read():
        return False
    match await read_body(request, "PartialObjectMetadata"):
        case {"metadata": {"name": str(name)}}:
            return name.startswith(_HELM_RECORD)
    return False


class Routes:
    def __init__(self, namespaces: Namespaces, relay: Relay, token: str, port: int) -> None:
        self._namespaces = namespaces
        self._client = namespaces.client
        self._relay = relay
        self._verbs = Verbs(namespaces, relay)
        self._listing = Listing(namespaces.client, relay, namespaces.parent)
        self._authorization = f"Bearer {token}".encode()
        self._hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}

    async def handle(self, request: web.Request) -> web.StreamResponse:
        warnings.set([])
        try:
            self._check_caller(request)
            return await self._route(request)
        except ApiError as error:
            failure = error
        except ConfigError as error:
            failure = refusal(401, "Unauthorized", f"the proxy cannot renew your credentials: {error}")
        except KubeError as error:
            failure = refusal(502, "InternalError", str(error))
        except web.HTTPRequestEntityTooLarge:
            failure = refusal(413, "RequestEntityTooLarge", f"the body has more than {LARGEST_BODY >> 20} MiB")
        return respond(status_of(failure), failure.code)

    def _check_caller(self, request: web.Request) -> None:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, self._authorization):
            raise refusal(401, "Unauthorized", "this proxy answers only the holder of its kubeconfig")
        origins = {None, *(f"{scheme}://{host}" for host in self._hosts for scheme in ("http", "https"))}
        if request.headers.get("Host") not in self._hosts or request.headers.get("Origin") not in origins:
            raise refusal(403, "Forbidden", "this proxy does not answer for another host, or for a web page")
        # Whoever starts it with --as has limited the command to that user.
        if any(name.lower().startswith(("impersonate-", "x-remote-")) for name in request.headers):
            raise refusal(403, "Forbidden", "cannot impersonate through the proxy; give --as to `kubectl hns proxy`")

    async def _route(self, request: web.Request) -> web.StreamResponse:
        # `kubectl hns` knows trees, and has to see a namespace that is set aside in order to restore it.
        if request.headers.get("User-Agent") == USER_AGENT:
            return await self._relay.forward(request)
        parts = request.path.strip("/").split("/")
        match request.method, parts:
            case "GET", ["api", "v1", "namespaces"]:
                return await self._listing.answer(request, {})
            case "GET", ["api", "v1", "watch", "namespaces", *names] if len(names) < 2:
                only = {"fieldSelector": named(names[0])} if names else {}
                return await self._listing.answer(request, {"watch": "true"} | only)
            case "POST", ["api", "v1", "namespaces"]:
                return await self._verbs.create(request)
            case "GET", ["api", "v1", "namespaces", name]:
                return await self._verbs.get(request, name)
            case "PUT" | "PATCH", ["api", "v1", "namespaces", name]:
                return await self._verbs.update(request, name)
            case "DELETE", ["api", "v1", "namespaces", name]:
                return await self._verbs.delete(request, name)
            case "POST", ["api", "v1", "namespaces", name, "secrets" | "configmaps" as kind]:
                # Helm finds its old release in a namespace that is set aside, and so never asks to create that.
                if await _records_release(request):
                    await self._namespaces.restore_if_set_aside(name)
                return await self._inside(request, "/api/v1", name, [kind])
            case _, ["api", _, "namespaces", name, *rest] | ["apis", _, _, "namespaces", name, *rest] if rest:
                return await self._inside(request, "/".join(["", *parts[: -len(rest) - 2]]), name, rest)
            case "POST", _ if parts == _REVIEW_PATH:
                return await self._review(request)
        return await self._relay.forward(request)

    async def _inside(self, request: web.Request, api: str, name: str, rest: list[str]) -> web.StreamResponse:
        """Pass a request on. Nobody has rights in a namespace that does not exist, but tools expect to find nothing."""
        while True:
            may_lag = self._namespaces.is_fresh(name) and is_repeatable(request)
            async with self._relay.ask(request) as answer:
                # The authoriser's wording, in JSON or protobuf. Any other refusal is about the request itself.
                if answer.status != 403 or b'" cannot ' not in await self._relay.read(answer):
                    return await self._relay.deliver(request, answer)
                if not may_lag:
                    if await self._is_absent(name):
                        return await self._nothing(request, api, name, rest)
                    return await self._relay.deliver(request, answer)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _is_absent(self, name: str) -> bool:
        try:
            await self._namespaces.find(name)
        except ApiError as error:
            return error.code == 404
        return False

    async def _nothing(self, request: web.Request, api: str, name: str, rest: list[str]) -> web.Response:
        if request.method == "GET" and len(rest) == 1 and not Options.read(request.query, "").watch:
            for served in (await self._client.request("GET", api)).get("resources") or ():
                if served["name"] == rest[0]:
                    type_meta = {"apiVersion": api.split("/", 2)[2], "kind": served["kind"]}
                    return respond(Form.read(request).many([], {}, type_meta))
        return respond(status_of(not_found(name), name), 404)

    async def _review(self, request: web.Request) -> web.StreamResponse:
        """k9s and Headlamp ask before they list. The API server's answer repeats the question, in JSON."""
        async with self._relay.ask(request, **{"Accept": JSON, "Accept-Encoding": "identity"}) as answer:
            review: Json = {}
            with suppress(ValueError):
                review = orjson.loads(await self._relay.read(answer)) if answer.status == 201 else {}
            asked = review.get("spec", {}).get("resourceAttributes") or {}
            about = asked.get("group", ""), asked.get("resource"), asked.get("subresource", "")
            if about != ("", NAMESPACES.plural, ""):
                return await self._relay.deliver(request, answer)
        verb, parent = asked.get("verb"), self._namespaces.parent
        if verb in ("list", "watch") or (verb == "get" and not asked.get("name")):
            review["status"] = {"allowed": True, "reason": "the proxy shows your own namespaces"}
        elif verb == "create" or (verb in ("update", "patch", "delete") and not review["status"]["allowed"]):
            attributes = {"group": ANCHORS.group, "resource": ANCHORS.plural, "namespace": await self._holder(asked)}
            attributes |= {"verb": "update" if verb == "patch" else verb, "name": asked.get("name", "")}
            if attributes["namespace"]:
                status = (await self._client.create(_OWN_REVIEWS, {"spec": {"resourceAttributes": attributes}}))[
                    "status"
                ]
                review["status"] = status | {"reason": f"the proxy writes {ANCHORS.plural} below {quote(parent)}"}
        return respond(review, 201)

    async def _holder(self, asked: Json) -> str:
        """Name the namespace whose anchor the request would write, if any."""
        if asked["verb"] == "create" or not asked.get("name"):
            return self._namespaces.parent
        with suppress(ApiError):
            if anchor := (await self._namespaces.find(asked["name"])).anchor:
                return str(anchor["metadata"]["namespace"])
        return ""
