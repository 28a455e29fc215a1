"""Lists and watches the caller's own namespaces: directly if it may, else by the list API, else by a walk."""

import asyncio
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import aclosing, suppress
from typing import NamedTuple, Self
from urllib.parse import urlencode

import orjson
from aiohttp import web

from cli.plugin.features.proxy.messages import Form, respond, status_of
from cli.plugin.features.proxy.relay import Relay
from cli.plugin.features.proxy.walk import Walk
from cli.plugin.objects.overview import NO_LIST_API
from resourcelist.options import Options, Position, refusal
from shared.api import keys
from shared.api.names import quote
from shared.api.resource import NAMESPACES, Json
from shared.api.subtree import view_of
from shared.forest.copies.selectors import Requirement, SelectorError, parse
from shared.kube.client import JSON, Client, Query, path_of
from shared.kube.errors import ApiError, KubeError

_KEPT_LISTS = 16
_FIELD = re.compile(r"\s*(metadata\.name|status\.phase)\s*(!=|==|=)\s*(.*?)\s*")

Listed = dict[str, Json]


class Selection(NamedTuple):
    labels: tuple[Requirement, ...]
    fields: tuple[Requirement, ...]

    @classmethod
    def read(cls, query: Query) -> Self:
        try:
            labels = parse({keys.SELECT: query.labels}).requirements
        except SelectorError as error:
            raise refusal(400, "BadRequest", f"labelSelector {error.problem}") from None
        fields = []
        for term in filter(str.strip, query.fields.split(",")):
            if not (found := _FIELD.fullmatch(term)):
                raise refusal(
                    400, "BadRequest", f"fieldSelector: {quote(term)} is not on metadata.name or status.phase"
                )
            fields.append(Requirement(found[1], frozenset([found[3]]), negated=found[2] == "!="))
        return cls(tuple(labels), tuple(fields))

    @property
    def only_name(self) -> str:
        named = (each for each in self.fields if each.key == "metadata.name" and not each.negated)
        return next((name for each in named for name in each.values or ()), "")

    def among(self, found: Listed) -> Listed:
        return {name: item for name, item in sorted(found.items()) if self._matches(item)}

    def _matches(self, item: Json) -> bool:
        labels = item["metadata"].get("labels") or {}
        fields = {"metadata.name": item["metadata"]["name"], "status.phase": item["status"]["phase"]}
        return all(each.met_by(labels) for each in self.labels) and all(each.met_by(fields) for each in self.fields)


def events(before: Listed, after: Listed) -> Iterator[tuple[str, Json]]:
    for name, item in before.items():
        if name not in after or after[name]["metadata"]["uid"] != item["metadata"]["uid"]:
            yield "DELETED", item
    for name, item in after.items():
        if name not in before or before[name]["metadata"]["uid"] != item["metadata"]["uid"]:
            yield "ADDED", item
        elif before[name] != item:
            yield "MODIFIED", item


class Listing:
    def __init__(self, client: Client, relay: Relay, parent: str) -> None:
        self._client = client
        self._relay = relay
        self._parent = parent
        self._lists: dict[str, Listed] = {}  # What recent walks found, by the versions that they were given.
        self._version = time.time_ns()  # Beyond any of etcd's, so that neither passes for the other.

    async def answer(self, request: web.Request, implied: Mapping[str, str]) -> web.StreamResponse:
        params = {**request.query, **implied}
        if keys.SET_ASIDE not in (labels := params.get("labelSelector", "").strip()):
            params["labelSelector"] = ",".join(filter(None, (labels, f"!{keys.SET_ASIDE}")))
        for resource, unavailable in ((NAMESPACES, (403,)), (view_of(NAMESPACES), NO_LIST_API)):
            async with self._relay.ask(request, f"{path_of(resource)}?{urlencode(params)}") as answer:
                if answer.status not in unavailable:
                    return await self._relay.deliver(request, answer)
                await self._relay.read(answer)  # So that the connection can be used again.
        options = Options.read(params, "")
        selection = Selection.read(options.query)
        walk = Walk(self._client, selection.only_name or self._parent, alone=bool(selection.only_name))
        return await (self._watch if options.watch else self._list)(request, options, selection, walk)

    def _keep(self, found: Listed) -> str:
        self._version += 1
        self._lists[str(self._version)] = dict(found)
        self._lists.pop(str(self._version - _KEPT_LISTS), None)
        return str(self._version)

    def _recall(self, version: str) -> Listed:
        if version not in self._lists:
            raise refusal(410, "Expired", "the proxy no longer has that version of the list; list again")
        return self._lists[version]

    async def _list(self, request: web.Request, options: Options, selection: Selection, walk: Walk) -> web.Response:
        if options.token:
            start = Position.read(options.token)
        else:
            await walk.read()
            start = Position(self._keep(walk.found), "", "")
        items = [item for name, item in selection.among(self._recall(start.version)).items() if name > start.name]
        metadata = {"resourceVersion": start.version}
        if 0 < options.limit < len(items):
            del items[options.limit :]
            metadata["continue"] = start._replace(name=items[-1]["metadata"]["name"]).token()
        return respond(Form.read(request).many(items, metadata))

    async def _watch(
        self, request: web.Request, options: Options, selection: Selection, walk: Walk
    ) -> web.StreamResponse:
        form, response = Form.read(request), web.StreamResponse(headers={"Content-Type": JSON})
        resumes = options.version and not options.initial_events
        sent = selection.among(self._recall(options.version)) if resumes else {}
        await walk.read()
        if not resumes and options.initial_events is False:
            sent = selection.among(walk.found)

        async def send(kind: str, item: Json) -> None:
            await response.write(orjson.dumps({"type": kind, "object": item}) + b"\n")

        async def catch_up() -> None:
            nonlocal sent
            before, sent = sent, selection.among(walk.found)
            for kind, item in events(before, sent):
                await send(kind, form.one(item))

        async def bookmark(**metadata: Json) -> None:
            item = NAMESPACES.type_meta | {"metadata": metadata | {"resourceVersion": self._keep(sent)}}
            await send("BOOKMARK", form.many([], item["metadata"]) if form.as_table else form.one(item))

        with suppress(ConnectionError):
            await response.prepare(request)
            await catch_up()
            if options.initial_events:
                await bookmark(annotations={"k8s.io/initial-events-end": "true"})
            try:
                async with asyncio.timeout(options.seconds), aclosing(walk.changes(self._relay.transport)) as changes:
                    async for _ in changes:
                        await catch_up()
            except TimeoutError:
                if options.bookmarks:
                    await bookmark()
            except KubeError as error:
                failure = error if isinstance(error, ApiError) else refusal(502, "InternalError", str(error))
                await send("ERROR", status_of(failure))
        return response
