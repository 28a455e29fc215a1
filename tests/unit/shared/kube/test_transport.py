"""The client's connections, against servers that say exactly what each test scripts."""

import asyncio
import gc
import socket
import ssl
import struct
from contextlib import asynccontextmanager, nullcontext, suppress

import aiohttp
import pytest
import uvloop
from aiohttp.client_proto import ResponseHandler

from cli.dev.cluster.kubeconfig import write_kubeconfig
from cli.dev.cluster.pki import Authority
from shared.api.resource import CONFIG_MAPS
from shared.kube import health, transport
from shared.kube.auth.connection import connect
from shared.kube.client import EVERYTHING, Client, large_answers
from shared.kube.clock import Clock
from shared.kube.errors import KubeError, Unreachable

OK = b'HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\n{"a":1}'
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
LONG_BODY = b"1000\r\n%s\r\n" % (b" " * 4096) * 100 + b'7\r\n{"a":1}\r\n0\r\n\r\n'
HANG_UP, RESET, HANG = object(), object(), object()


@pytest.fixture(params=[asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def run(request, monkeypatch):
    for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.delenv(name, raising=False)
    return request.param


@pytest.fixture
def tls(tmp_path):
    Authority(tmp_path).issue("server", "CN=server")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.crt", tmp_path / "server.key")
    return context


class Scripted:
    """Answers each request with the next entry: bytes, HANG_UP, RESET, HANG, or a list of those."""

    def __init__(self, *script):
        self.script, self.requests, self.connections = list(script), [], 0
        self.writers = []

    async def __call__(self, reader, writer):
        self.connections += 1
        self.writers.append(writer)
        with suppress(OSError, asyncio.IncompleteReadError):
            while not writer.is_closing():
                head = await reader.readuntil(b"\r\n\r\n")
                length = head.partition(b"Content-Length: ")[2].partition(b"\r")[0]
                self.requests.append(head + await reader.readexactly(int(length or 0)))
                answer = self.script.pop(0)
                for step in answer if isinstance(answer, list) else [answer]:
                    if step is HANG:
                        await reader.read()
                    elif step is HANG_UP:
                        writer.close()
                    elif step is RESET:
                        no_linger = struct.pack("ii", 1, 0)
                        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
                        writer.transport.abort()
                    else:
                        writer.write(step)
                        await writer.drain()
                        await asyncio.sleep(0)
        writer.close()


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


async def until(condition):
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(0.01)


@asynccontextmanager
async def listening(handler, context=None):
    server = await asyncio.start_server(handler, "127.0.0.1", 0, ssl=context)
    yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    server.close()


@asynccontextmanager
async def client_of(server, folder, tls, cluster=(), user=(), **options):
    async with listening(server, tls) as address:
        fields = {"server": f"{'https' if tls else 'http'}://{address}/base", **dict(cluster)}
        fields |= {"certificate-authority": str(folder / "ca.crt")} if tls else {}
        connection = await connect(write_kubeconfig(folder / "config", fields, {"token": "t", **dict(user)}))
        async with Client(connection, **options) as client:
            yield client


@pytest.fixture
def ask(run, tmp_path, tls):
    """Make calls with these methods in turn, and give each one's body or error."""

    def ask(server, *methods, **options):
        async def main():
            outcomes = []
            async with client_of(server, tmp_path, tls, **options) as client:
                for method in methods:
                    try:
                        outcomes.append(await client.request(method, "/x", body=None if method == "GET" else {}))
                    except Unreachable as error:
                        outcomes.append(str(error).split(": ", 1)[1])
            return outcomes

        return run(main())

    return ask


@pytest.mark.parametrize(
    ("answer", "connections"),
    [
        pytest.param(OK, 1, id="with-a-length"),
        pytest.param([OK[n : n + 1] for n in range(len(OK))], 1, id="byte-by-byte"),
        pytest.param([CHUNKED, b'3\r\n{"a\r\n', b'4\r\n":1}\r\n0\r\n\r\n'], 1, id="chunked"),
        pytest.param([b"HTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n", OK], 1, id="after-an-interim-answer"),
        pytest.param([b'HTTP/1.0 200 OK\r\n\r\n{"a":1}', HANG_UP], 2, id="ended-by-closing"),
        pytest.param(
            [CHUNKED.replace(b"OK", b"OK\r\nConnection: close") + LONG_BODY, HANG_UP], 2, id="long-and-closed-at-once"
        ),
        pytest.param(OK.replace(b"OK", b"OK\r\nConnection: close"), 2, id="not-to-be-reused"),
        pytest.param(OK + OK.replace(b":1", b":2"), 2, id="followed-by-one-unasked"),
    ],
)
def test_each_form_of_answer_is_read_and_the_connection_kept_if_it_can_be(ask, answer, connections):
    server = Scripted(answer, OK)
    assert ask(server, "GET", "POST") == [{"a": 1}, {"a": 1}]
    assert server.connections == connections
    assert server.requests[1].startswith(b"POST /base/x HTTP/1.1\r\n")
    assert b"\r\nAuthorization: Bearer t\r\n" in server.requests[1]
    assert b"\r\nAccept-Encoding: identity\r\n" in server.requests[1]
    assert server.requests[1].endswith(b"\r\n\r\n{}")


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        pytest.param([OK[:-1], HANG_UP], "before its answer was whole", id="short-body"),
        pytest.param([CHUNKED, b"2\r\n{}\r\n", HANG_UP], "before its answer was whole", id="no-last-chunk"),
        pytest.param(b"SSH-2.0\r\n", "not HTTP", id="not-http"),
        pytest.param(b"HTTP/1.1 200 OK\r\n" + b"X: y\r\n" * 200_000, "oversized headers", id="endless-head"),
    ],
)
def test_a_broken_answer_is_an_error_and_frees_its_place(ask, answer, cause):
    failure, after = ask(Scripted(answer, OK), "GET", "GET", pool=1)
    assert cause in failure
    assert after == {"a": 1}


@pytest.mark.parametrize("answer", [HANG, [OK[:-1], HANG]], ids=["head", "body"])
def test_silence_times_out(ask, answer):
    assert ask(Scripted(answer), "GET", timeout=0.2) == ["it timed out"]


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
def test_only_a_read_is_repeated_when_a_kept_connection_turns_out_closed(ask, method):
    server = Scripted(OK, HANG_UP, OK, HANG_UP, OK)
    first, read, write = ask(server, "GET", "GET", method, pool=1)
    assert first == read == {"a": 1}
    assert "closed the connection" in write
    assert len(server.requests) == 4


def test_a_write_is_not_repeated_after_a_reset(ask):
    server = Scripted(OK, RESET, OK)
    _, write = ask(server, "GET", "PUT")
    assert "reset" in write
    assert len(server.requests) == 2


def test_calls_are_counted_by_their_status_or_as_unanswered(ask):
    before = health.calls.copy()
    ask(Scripted(OK, HANG_UP, [OK[:-1], HANG_UP]), "GET", "PUT", "POST")
    assert health.calls - before == {("GET", 200): 1, ("PUT", health.NO_ANSWER): 1, ("POST", 200): 1}


def test_the_answer_to_a_cancelled_call_reaches_no_other(run, tmp_path, tls):
    server = Scripted(HANG, OK)

    async def main():
        async with client_of(server, tmp_path, tls, pool=1) as client:
            first = asyncio.create_task(client.request("GET", "/first"))
            second = asyncio.create_task(client.request("GET", "/second"))
            await until(lambda: server.requests)
            assert server.connections == 1
            first.cancel()
            return await second

    assert run(main()) == {"a": 1}
    assert server.connections == 2


def test_an_answer_that_arrives_as_its_call_is_cancelled_reaches_no_other(run, tmp_path, tls, monkeypatch):
    async def main():
        async with client_of(Scripted(OK.replace(b":1", b":2"), OK), tmp_path, tls) as client:
            first, receive = asyncio.create_task(client.request("GET", "/x")), ResponseHandler.data_received
            monkeypatch.setattr(ResponseHandler, "data_received", lambda *data: (receive(*data), first.cancel()))
            await asyncio.wait([first])
            return first.cancelled(), await client.request("POST", "/x", body={})

    assert run(main()) == (True, {"a": 1})


def test_an_answer_that_arrives_on_an_idle_connection_reaches_no_call(run, tmp_path, tls, monkeypatch):
    server, arrived, receive = Scripted(OK, OK), [], ResponseHandler.data_received

    async def main():
        async with client_of(server, tmp_path, tls) as client:
            monkeypatch.setattr(ResponseHandler, "data_received", lambda *data: (receive(*data), arrived.append(1)))
            await client.request("GET", "/x")
            arrived.clear()
            server.writers[0].write(OK.replace(b":1", b":2"))
            await until(lambda: arrived)
            return await client.request("POST", "/x", body={})

    assert run(main()) == {"a": 1}


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_one_dead_connection_retires_the_other_kept_ones(run, tmp_path, tls, method):
    server = Scripted(OK, OK, OK, HANG_UP, OK, OK)

    async def main():
        async with client_of(server, tmp_path, tls) as client:
            await asyncio.gather(*(client.request("GET", "/x") for _ in range(3)))
            with pytest.raises(Unreachable) if method == "POST" else nullcontext():
                await client.request(method, "/x")
            await client.request("POST", "/x", body={})

    run(main())
    assert server.connections == 4


def test_callers_take_turns_at_a_full_pool(run, tmp_path, tls):
    server = Scripted(*[OK] * 6)

    async def main():
        async with client_of(server, tmp_path, tls, pool=1) as client:

            async def call_thrice(path):
                for _ in range(3):
                    await client.request("GET", path)

            await asyncio.gather(call_thrice("/a"), call_thrice("/b"))

    run(main())
    assert [request.split()[1] for request in server.requests] == [b"/base/a", b"/base/b"] * 3
    assert server.connections == 1


def test_large_answers_have_a_connection_of_their_own_behind_the_same_fence(run, tmp_path, tls):
    server = Scripted(OK, OK, OK, OK)

    def fence():
        raise KubeError("fenced")

    async def main():
        async with client_of(server, tmp_path, tls, pool=1, fence=fence) as client:
            for _ in range(2):
                await client.request("GET", "/small")
                with large_answers():
                    await client.request("GET", "/large")
            with large_answers(), pytest.raises(KubeError, match="fenced"):
                await client.request("PUT", "/large", body={})

    run(main())
    assert (server.connections, len(server.requests)) == (2, 4)


def test_the_fence_is_asked_after_the_wait_for_a_connection_and_stops_only_writes(run, tmp_path, tls):
    server, leading = Scripted([], OK), [True]

    def fence():
        if not leading:
            raise KubeError("fenced")

    async def main():
        async with client_of(server, tmp_path, tls, pool=1, fence=fence) as client:
            calls = asyncio.gather(
                *(client.request(method, "/x") for method in ("GET", "PUT", "GET")), return_exceptions=True
            )
            await until(lambda: server.requests)
            leading.clear()
            server.writers[0].write(OK)
            return [str(outcome) for outcome in await calls]

    assert run(main()) == ["{'a': 1}", "fenced", "{'a': 1}"]
    assert [request.split()[0] for request in server.requests] == [b"GET", b"GET"]


def test_closing_the_client_fails_its_calls_as_unreachable(run, tmp_path, tls):
    server = Scripted(HANG)

    async def main():
        async with client_of(server, tmp_path, tls, pool=1) as client:
            calls = [asyncio.create_task(client.request("GET", "/x")) for _ in range(2)]
            await until(lambda: server.requests)
        return await asyncio.gather(*calls, client.request("GET", "/x"), return_exceptions=True)

    assert [type(outcome) for outcome in run(main())] == [Unreachable] * 3


@pytest.mark.parametrize("ending", [[], [HANG_UP]], ids=["kept", "then-closed"])
def test_a_watch_that_is_read_slowly_loses_nothing_silently(run, tmp_path, tls, ending):
    lines = [b'{"type":"ADDED","object":{"n":%d,"pad":"%s"}}\n' % (n, b"x" * 5000) for n in range(400)]
    server, seen = Scripted([CHUNKED, *map(chunk, lines), chunk(b""), *ending]), []

    async def main():
        async with client_of(server, tmp_path, tls) as client, client.watch(CONFIG_MAPS, EVERYTHING, "1", 60) as events:
            with suppress(Unreachable) if ending else nullcontext():
                async for event in events:
                    seen.append(event["object"]["n"])
                    await asyncio.sleep(0.001)
                assert len(seen) == 400

    run(main())
    assert seen
    assert seen == list(range(len(seen)))


def test_a_malformed_chunk_ends_a_watch_as_unreachable(run, tmp_path, tls):
    server = Scripted(CHUNKED)

    async def main():
        async with client_of(server, tmp_path, tls) as client, client.watch(CONFIG_MAPS, EVERYTHING, "1", 1) as events:
            server.writers[0].write(b"what\r\n")
            await until(server.writers[0].is_closing)
            await asyncio.sleep(0.05)
            await anext(events)

    with pytest.raises(Unreachable):
        run(main())


def test_a_watch_gives_an_event_of_megabytes_and_times_out_when_silent(run, tmp_path, tls):
    server = Scripted([CHUNKED, chunk(b'{"type":"ADDED","object":"%s"}\n' % (b"x" * 3_000_000)), HANG], [CHUNKED, HANG])

    async def main():
        async with client_of(server, tmp_path, tls, pool=1) as client:
            async with client.watch(CONFIG_MAPS, EVERYTHING, "1", 60) as events:
                assert len((await anext(events))["object"]) == 3_000_000
            with pytest.raises(Unreachable, match="it timed out"):
                # The client waits 5 s longer than it asks the server to.
                async with client.watch(CONFIG_MAPS, EVERYTHING, "1", -4.7) as events:
                    await anext(events)

    run(main())


def test_tcp_keep_alive_notices_a_dead_connection_within_45_seconds(run, tmp_path, tls, monkeypatch):
    options, start = [], aiohttp.ClientResponse.start

    def note_option(response, connection):
        option = connection.transport.get_extra_info("socket").getsockopt
        idle = socket.TCP_KEEPIDLE if hasattr(socket, "TCP_KEEPIDLE") else socket.TCP_KEEPALIVE
        probing = option(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL) * option(socket.IPPROTO_TCP, socket.TCP_KEEPCNT)
        options.append(
            option(socket.SOL_SOCKET, socket.SO_KEEPALIVE) and option(socket.IPPROTO_TCP, idle) + probing <= 45
        )
        return start(response, connection)

    async def main():
        async with client_of(Scripted(OK), tmp_path, tls) as client:
            await client.request("GET", "/x")

    monkeypatch.setattr(aiohttp.ClientResponse, "start", note_option)
    run(main())
    assert [bool(option) for option in options] == [True]


@pytest.mark.parametrize(("code", "method"), [(b"302", "GET"), (b"307", "POST")])
def test_a_redirect_is_not_followed_and_is_an_error(ask, code, method):
    location = b"https://me:secret@127.0.0.1:1/login?state=secret"
    server = Scripted(b"HTTP/1.1 %s Moved\r\nLocation: %s\r\nContent-Length: 2\r\n\r\n{}" % (code, location), OK)
    with pytest.raises(KubeError, match=r"redirects to 'https://127\.0\.0\.1:1/login', and redirects are not followed"):
        ask(server, method)
    assert len(server.requests) == 1


def test_a_new_authority_is_trusted_as_soon_as_the_server_needs_it(run, tmp_path, tls):
    server = Scripted([OK, HANG_UP], OK)

    async def main():
        async with client_of(server, tmp_path, tls) as client:
            await client.request("GET", "/x")
            await server.writers[0].wait_closed()
            Authority(tmp_path).issue("server", "CN=server")
            tls.load_cert_chain(tmp_path / "server.crt", tmp_path / "server.key")
            return await client.request("GET", "/x")

    assert run(main()) == {"a": 1}


def test_a_request_carries_what_the_kubeconfig_says_and_no_cookie_or_netrc_password(run, tmp_path, tls, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    server = Scripted(OK.replace(b"OK", b"OK\r\nSet-Cookie: a=b"), OK)
    user = {"token": "", "as": "zoë", "as-groups": ["a", "b"]}

    async def main():
        async with listening(server, tls) as address:
            named = address.replace("127.0.0.1", "localhost")  # aiohttp keeps no cookie for an IP address in any case.
            cluster = {"server": f"https://{named}", "certificate-authority": "ca.crt"}
            async with Client(await connect(write_kubeconfig(tmp_path / "config", cluster, user))) as client:
                for _ in range(2):
                    await client.request("GET", "/a%3Ab%2F", params={"labelSelector": "a in (b)"})
            return named

    host = run(main())
    assert server.requests[1].decode().strip().splitlines() == [
        "GET /a%3Ab%2F?labelSelector=a+in+%28b%29 HTTP/1.1",
        f"Host: {host}",
        "User-Agent: hedgerow",
        "Accept-Encoding: identity",
        "Impersonate-User: zoë",
        "Impersonate-Group: a",
        "Impersonate-Group: b",
        "Accept: application/json",
    ]


def test_many_long_warnings_are_all_passed_on(ask):
    texts = [b'say \\"%d\\"' % n for n in range(200)] + [b"x" * 16_000, b"\xff"]
    server, seen = Scripted(OK.replace(b"OK", b"OK" + b"".join(b'\r\nWarning: 299 - "%s"' % t for t in texts))), []
    assert ask(server, "GET", on_warning=seen.append) == [{"a": 1}]
    assert seen == [f'say "{n}"' for n in range(200)] + ["x" * 16_000, "\ufffd"]


def test_a_renewed_client_certificate_gets_a_new_connection(run, tmp_path):
    authority, server = Authority(tmp_path), Scripted(OK, b"HTTP/1.1 401 No\r\nContent-Length: 0\r\n\r\n", OK)
    authority.issue("server", "CN=server")
    authority.issue("client", "CN=first")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "ca.crt")
    context.load_cert_chain(tmp_path / "server.crt", tmp_path / "server.key")
    context.verify_mode = ssl.CERT_REQUIRED
    user = {"client-certificate": "client.crt", "client-key": "client.key"}

    async def main():
        async with client_of(server, tmp_path, context, user=user) as client:
            await client.request("GET", "/x")
            authority.issue("client", "CN=second")
            await client.request("POST", "/x", body={})
            return [writer.get_extra_info("peercert")["subject"][0][0][1] for writer in server.writers]

    assert run(main()) == ["first", "second"]


@pytest.mark.parametrize(("path", "accept"), [("/x y", "a"), ("/x\r\nX: y", "a"), ("/x", "a\r\nX: y")])
def test_text_cannot_add_to_a_request(run, tmp_path, tls, path, accept):
    server = Scripted()

    async def main():
        async with client_of(server, tmp_path, tls) as client:
            await client.request("GET", path, accept=accept)

    with pytest.raises(ValueError, match=r"may not|injection"):
        run(main())
    assert not server.requests


def test_a_certificate_for_another_name_is_refused(ask):
    server = Scripted(OK)
    (failure,) = ask(server, "GET", cluster={"tls-server-name": "other.test"})
    assert "CERTIFICATE_VERIFY_FAILED" in failure
    assert not server.requests


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_tunnels_and_sees_only_its_own_credentials(run, tmp_path, tls, scheme):
    server, heads = Scripted(OK, OK), []

    async def relay(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def proxy(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        far_reader, far_writer = await asyncio.open_connection(*heads[0].split()[1].decode().split(":"))
        writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        await asyncio.gather(relay(reader, far_writer), relay(far_reader, writer))

    async def main():
        async with (
            listening(proxy, tls if scheme == "https" else None) as address,
            client_of(server, tmp_path, tls, {"proxy-url": f"{scheme}://me:p%40ss@{address}"}) as client,
        ):
            return [await client.request("GET", "/x") for _ in range(2)]

    assert run(main()) == [{"a": 1}] * 2
    (head,) = heads
    assert b"Proxy-Authorization: Basic bWU6cEBzcw==\r\n" in head
    assert b"Bearer" not in head
    assert b"Proxy-Authorization" not in server.requests[0]


def test_a_proxy_is_given_a_plain_url_whole_and_its_refusal_of_a_tunnel_is_named(run, tmp_path, tls):
    proxy = Scripted(OK, b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")

    async def main(context):
        async with (
            listening(proxy) as address,
            client_of(Scripted(), tmp_path, context, {"proxy-url": f"http://me:secret@{address}"}) as client,
        ):
            return await client.request("GET", "/x")

    assert run(main(None)) == {"a": 1}
    assert proxy.requests[0].startswith(b"GET http://127.0.0.1:")
    assert b"\r\nProxy-Authorization: Basic bWU6c2VjcmV0\r\n" in proxy.requests[0]
    with pytest.raises(Unreachable, match=r"the proxy at 127\.0\.0\.1:\d+ answered HTTP 407$"):
        run(main(tls))


@pytest.mark.parametrize("answer", [OK, HANG_UP, [CHUNKED, HANG_UP]], ids=["whole", "none", "cut-short"])
def test_a_closed_connection_is_freed_without_the_cycle_collector(run, tmp_path, tls, answer):
    async def main():
        async with client_of(Scripted(*[answer] * 3), tmp_path, tls) as client:
            with suppress(Unreachable):
                await client.request("POST", "/x", body={})
            with suppress(Unreachable):
                async with client.watch(CONFIG_MAPS, EVERYTHING, "1", 60) as events:
                    await anext(events, None)
        await asyncio.sleep(0)

    def count_connections():
        alive = gc.get_objects()
        return sum(
            type(each) is ResponseHandler or (type(each) is ssl.SSLObject and not each.server_side) for each in alive
        )

    gc.collect()
    before = count_connections()
    gc.disable()
    try:
        run(main())
        assert count_connections() <= before
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("path", "status", "believed"),
    [
        pytest.param("/api/v1/namespaces", 200, True, id="the-api-server"),
        pytest.param("/api/v1/namespaces/a/secrets/b", 404, True, id="a-missing-object"),
        pytest.param("/apis/metrics.k8s.io/v1beta1", 200, False, id="an-aggregated-api"),
        pytest.param("/api/v1/namespaces", 502, False, id="a-load-balancer"),
    ],
)
def test_only_the_api_server_sets_the_clock(tmp_path, tls, monkeypatch, path, status, believed):
    monkeypatch.setattr(transport, "clock", clock := Clock())
    answer = b"HTTP/1.1 %d X\r\nDate: Mon, 01 Jan 2300 00:00:00 GMT\r\nContent-Length: 2\r\n\r\n{}" % status

    async def main():
        async with client_of(Scripted(answer, OK), tmp_path, tls) as client:
            with suppress(KubeError):
                await client.request("POST", path, body={})

    asyncio.run(main())
    assert (clock.moment().year == 2300) == believed


def test_after_a_burst_one_connection_serves_single_calls_so_that_the_others_can_expire(run, tmp_path, tls):
    server, used = Scripted(*[OK] * 12), set()

    async def main():
        async with client_of(server, tmp_path, tls) as client:
            await asyncio.gather(*(client.request("GET", "/x") for _ in range(4)))
            for _ in range(8):
                response = await client._transport.open("GET", "/x", {}, None, 5)
                used.add(response._protocol)
                await response.read()

    run(main())
    assert (server.connections, len(used)) == (4, 1)
