"""A list: every namespace at one version, in order, and in pages if a limit is given."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from resourcelist.options import EXACT, Position, refusal
from resourcelist.view import View, batches, encode
from shared.api.resource import Json
from shared.api.subtree import COVERED

LARGEST_REPLY_BYTES = 64 << 20
TABLE_TYPE = {"apiVersion": "meta.k8s.io/v1", "kind": "Table"}


async def answer(view: View, *, everywhere: bool) -> bytes:
    options = view.options
    if everywhere and not view.top:
        return encode(await _relay(view))
    start = Position.read(options.token) if options.token else Position(await view.version(), "", "")
    metadata, last, size = {"resourceVersion": start.version}, start, 0
    encoded: list[bytes] = []
    covered: list[str] = []
    async with aclosing(_rows(view, start, covered, everywhere=everywhere)) as rows:
        async for row in rows:
            if options.limit and (len(encoded) == options.limit or size > LARGEST_REPLY_BYTES):
                metadata["continue"] = last.token()
                break
            if size > LARGEST_REPLY_BYTES:
                message = f"the list exceeds {LARGEST_REPLY_BYTES >> 20} MiB; give a limit, and read it in pages"
                raise refusal(400, "BadRequest", message)
            encoded.append(encode(row))
            last, size = Position(start.version, *view.key(row)), size + len(encoded[-1])
    head: Json = {"apiVersion": view.resource.api_version, "kind": f"{view.resource.kind}List"}
    field = b"items"
    if options.query.as_table and encoded:
        head, field = TABLE_TYPE | {"columnDefinitions": view.columns}, b"rows"
    if options.covered:
        head[COVERED] = covered
    return b'%b,"%b":[%b]}' % (encode(head | {"metadata": metadata})[:-1], field, b",".join(encoded))


async def _rows(view: View, start: Position, covered: list[str], *, everywhere: bool) -> AsyncGenerator[Json]:
    """Access is checked batch by batch, so that the cost of a page follows its size. What passes is `covered`."""
    members = sorted(name for name in await view.members(everywhere=everywhere) if name >= start.namespace)
    for batch in batches(members):
        covered += (allowed := await view.allowed(batch, everywhere=everywhere))
        for row in await view.rows(allowed, start.version):
            if view.key(row) > start[1:]:
                yield row


async def _relay(view: View) -> Json:
    options = view.options
    params = {"limit": str(options.limit), "continue": options.token}
    if options.version and not options.token:
        params |= {
            "resourceVersion": options.version,
            "resourceVersionMatch": EXACT if options.exact else "NotOlderThan",
        }
    return await view.read("", params)
