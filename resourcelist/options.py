"""What a request asks for, read from its query and its Accept header."""

import base64
import re
from collections.abc import Mapping
from typing import NamedTuple, Self

import orjson

from shared.api.names import quote
from shared.api.subtree import COVERED
from shared.kube.client import Query
from shared.kube.errors import ApiError

LONGEST_WATCH_SECONDS = 1800
EXACT = "Exact"


def refusal(code: int, reason: str, message: str) -> ApiError:
    return ApiError({"code": code, "reason": reason, "message": message})


class Position(NamedTuple):
    """The content of a continue token. It needs no signature, since each page is authorised again."""

    version: str
    namespace: str
    name: str

    def token(self) -> str:
        return base64.urlsafe_b64encode(orjson.dumps(list(self))).decode()

    @classmethod
    def read(cls, token: str) -> Self:
        try:
            match orjson.loads(base64.urlsafe_b64decode(token)):
                case [str(version), str(namespace), str(name)] if version.isdecimal():
                    return cls(version, namespace, name)
        except ValueError:
            pass
        raise refusal(400, "BadRequest", "continue: this list gave no such token; start again without it")


class Options(NamedTuple):
    query: Query = Query()
    watch: bool = False
    version: str = ""  # Empty for the present.
    exact: bool = False
    limit: int = 0
    token: str = ""
    seconds: int = LONGEST_WATCH_SECONDS
    bookmarks: bool = False
    initial_events: bool | None = None
    covered: bool = False

    @classmethod
    def read(cls, params: Mapping[str, str], accept: str) -> Self:
        def switch(name: str) -> bool:
            # As the API server reads it, so that the verb served is the one that it authorised.
            return params.get(name, "false").lower() not in ("false", "0")

        def number(name: str) -> int:
            if not re.fullmatch(r"[0-9]{0,19}", text := params.get(name, "")):
                raise refusal(400, "BadRequest", f"{name}: {quote(text)} is not a whole number")
            return int(text or 0)

        as_table = "as=Table" in accept.partition(",")[0].replace(" ", "").split(";")
        return cls(
            Query("", params.get("labelSelector", ""), params.get("fieldSelector", ""), as_table=as_table),
            watch=switch("watch"),
            version=str(number("resourceVersion") or ""),
            exact=params.get("resourceVersionMatch") == EXACT,
            limit=number("limit"),
            token=params.get("continue", ""),
            seconds=min(number("timeoutSeconds") or LONGEST_WATCH_SECONDS, LONGEST_WATCH_SECONDS),
            bookmarks=switch("allowWatchBookmarks"),
            initial_events=switch("sendInitialEvents") if "sendInitialEvents" in params else None,
            covered=switch(COVERED),
        )
