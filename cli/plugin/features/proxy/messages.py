"""Reads request bodies, and writes the answers that the proxy gives itself. Those are JSON, which all clients take."""

from contextvars import ContextVar
from datetime import datetime
from typing import Any, NamedTuple, Self

import orjson
import yaml
from aiohttp import web

from cli.plugin.render.layout import age
from cli.plugin.render.terminal import plain
from resourcelist.options import refusal
from shared.api.names import quote
from shared.api.resource import NAMESPACES, Json
from shared.kube.client import JSON
from shared.kube.clock import clock
from shared.kube.errors import ApiError

APPLY = "application/apply-patch+yaml"
_PROTOBUF = "application/vnd.kubernetes.protobuf"
_META = "meta.k8s.io/v1"
_COLUMNS = [
    {"name": name, "type": "string", "format": form, "description": "", "priority": 0}
    for name, form in (("Name", "name"), ("Status", ""), ("Age", ""))
]

warnings: ContextVar[list[str]] = ContextVar("warnings")  # For the request that is being answered.


def warn_caller(message: str) -> None:
    warnings.get([]).append(message)


def not_found(name: str) -> ApiError:
    return refusal(404, "NotFound", f"namespaces {quote(name)} not found")


async def read_body(request: web.Request, kind: str) -> Any:
    body, form = await request.read(), request.content_type
    try:
        if form == _PROTOBUF:
            from cli.plugin.features.proxy.protobuf import decode

            return decode(body, kind)
        if form in (APPLY, "application/yaml"):
            return yaml.safe_load(body)
        if form.endswith("json") or "Content-Type" not in request.headers:
            return orjson.loads(body)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise refusal(400, "BadRequest", f"cannot read the body as {form}: {plain(str(error))[:200]}") from None
    raise refusal(415, "UnsupportedMediaType", f"cannot read {quote(form, 80)}; send JSON, YAML or protobuf")


def warning_headers() -> list[tuple[str, str]]:
    texts = (plain(each).replace("\\", "\\\\").replace('"', '\\"') for each in dict.fromkeys(warnings.get([])))
    return [("Warning", f'299 - "{text}"') for text in texts]


def respond(document: Json, code: int = 200) -> web.Response:
    return web.Response(status=code, body=orjson.dumps(document), content_type=JSON, headers=warning_headers())


def status_of(error: ApiError, name: str = "") -> Json:
    details = {"causes": error.causes} | ({"kind": NAMESPACES.plural, "name": name} if name else {})
    failure = {"code": error.code, "reason": error.reason, "message": error.message}
    status: Json = {"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure", **failure}
    # kubectl prints only the details of an invalid object, if there are any.
    return status | ({"details": details} if error.causes or error.code != 422 else {})


class Form(NamedTuple):
    """How the caller wants namespaces shown."""

    as_table: bool = False
    metadata_only: bool = False

    @classmethod
    def read(cls, request: web.Request) -> Self:
        accept = request.headers.get("Accept", "")
        if "as=Table" in accept:
            return cls(as_table=True, metadata_only=request.query.get("includeObject") != "Object")
        return cls(metadata_only="as=PartialObjectMetadata" in accept)

    def one(self, item: Json) -> Json:
        if self.as_table:
            return self.many([item], {"resourceVersion": item["metadata"].get("resourceVersion", "")})
        return self._object(item)

    def many(self, items: list[Json], metadata: Json, type_meta: Json = NAMESPACES.type_meta) -> Json:
        if self.as_table:
            rows = [{"cells": _cells(item), "object": self._object(item)} for item in items]
            table = {"apiVersion": _META, "kind": "Table", "columnDefinitions": _COLUMNS}
            return table | {"metadata": metadata, "rows": rows}
        head = self._object(type_meta | {"metadata": metadata})
        return head | {"kind": f"{head['kind']}List", "items": list(map(self._object, items))}

    def _object(self, item: Json) -> Json:
        partial = {"apiVersion": _META, "kind": "PartialObjectMetadata", "metadata": item["metadata"]}
        return partial if self.metadata_only else item


def _cells(item: Json) -> list[str]:
    created = item["metadata"].get("creationTimestamp")
    seconds = (clock.moment() - datetime.fromisoformat(created)).total_seconds() if created else 0
    return [item["metadata"]["name"], item["status"]["phase"], age(seconds)]
