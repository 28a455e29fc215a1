"""Lists in pages, against a server that keeps to `limit` and `continue`."""

import asyncio
import random
import time
from contextlib import aclosing
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import orjson
import pytest

from shared.api.resource import CONFIG_MAPS
from shared.kube import client as client_module
from shared.kube.client import Client, Query
from shared.kube.errors import TimedOut
from tests.support.imitation.clock import skipping_runner


class Server:
    """Takes the transport's place. `refuse` may answer a request's parameters with a Status and headers."""

    def __init__(self, sizes, refuse=lambda _: None):
        self.items = [{"metadata": {"name": f"n{n}"}, "data": "x" * size} for n, size in enumerate(sizes)]
        self.names = [item["metadata"]["name"] for item in self.items]
        self.asked, self.most_read = [], 0
        self._refuse = refuse

    async def open(self, _method, target, *_):
        params = dict(parse_qsl(urlsplit(target).query))
        self.asked.append(params)
        status, headers = self._refuse(params) or ({"code": 200}, {})
        start = int(params.get("continue", "0").removeprefix("newer-"))
        end = start + int(params.get("limit", len(self.items)))
        page = {"metadata": {"continue": str(end) if end < len(self.items) else ""}, "items": self.items[start:end]}
        body = orjson.dumps(page if status["code"] == 200 else status | {"kind": "Status"})
        return SimpleNamespace(status=status["code"], headers=headers, body=body, at=0, release=lambda: None)

    async def read(self, response, *, whole):
        piece = response.body[response.at : None if whole else response.at + (64 << 10)]
        response.at += len(piece)
        self.most_read = max(self.most_read, response.at)
        return piece


@pytest.fixture
def names_from(monkeypatch):
    async def names_from(server, query=Query()):  # noqa: B008
        monkeypatch.setattr(client_module, "_import_transport", lambda: lambda *_: server)
        async with aclosing(Client(None).pages(CONFIG_MAPS, query)) as pages:
            return [item["metadata"]["name"] async for page in pages for item in page["items"]]

    return names_from


@pytest.mark.parametrize("seed", range(6))
def test_no_page_is_much_larger_than_the_largest_object_wherever_the_large_ones_are(names_from, seed):
    chance = random.Random(seed)
    runs = [[chance.choice([10, 10, 30_000, 1_500_000])] * chance.choice([1, 3, 12]) for _ in range(6)]
    server = Server([*[10] * chance.randrange(600), *(size for run in runs for size in run), *[400_000] * 8])
    assert asyncio.run(names_from(server, Query(metadata_only=bool(seed % 2)))) == server.names
    assert server.most_read < 1_600_000


@pytest.mark.parametrize("offered", [True, False], ids=["with-the-token-that-is-offered", "at-once"])
def test_a_list_whose_token_has_expired_has_each_object_once(names_from, offered):
    def expire(params):
        if params.get("continue", "").isdecimal():
            return {"code": 410, "metadata": {"continue": f"newer-{params['continue']}" if offered else ""}}, {}
        return None

    server = Server([10] * 100, expire)
    assert asyncio.run(names_from(server)) == server.names
    assert ("limit" in server.asked[-1]) is offered


@pytest.mark.parametrize("code", [429, 503])
def test_a_page_is_asked_for_again_when_the_server_says(names_from, code):
    times = []

    def refuse_second(_):
        times.append(time.monotonic())
        return ({"code": code}, {"retry-after": "25"}) if len(times) == 2 else None

    server = Server([10] * 30, refuse_second)
    with skipping_runner() as runner:
        assert runner.run(names_from(server)) == server.names
    assert (server.asked[2], round(times[2] - times[1])) == (server.asked[1], 25)


def test_after_a_page_has_timed_out_the_next_list_asks_for_small_ones(monkeypatch):
    def time_out(params):
        if int(params["limit"]) > 50:
            raise TimedOut

    server = Server([10] * 300, time_out)
    monkeypatch.setattr(client_module, "_import_transport", lambda: lambda *_: server)
    client, query = Client(None), Query(metadata_only=True)
    with pytest.raises(TimedOut):
        asyncio.run(client.list(CONFIG_MAPS, query))
    assert len(asyncio.run(client.list(CONFIG_MAPS, query))) == 300


def test_a_long_list_takes_fewer_and_larger_pages_than_a_short_one_and_abandons_none(names_from):
    short, long = Server([1600] * 500), Server([1600] * 20_000)
    for server in (short, long):
        assert asyncio.run(names_from(server)) == server.names
    assert short.most_read < 270_000
    assert len({each.get("continue") for each in long.asked}) == len(long.asked) < 50
