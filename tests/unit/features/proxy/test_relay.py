"""The proxy as a process: whom it answers, what it passes on, and how it runs a command. The server is a stand-in."""

import asyncio
import json
import os
import pty
import signal
import ssl
import stat
import subprocess
import sys
import threading
from pathlib import Path

import aiohttp
import httpx
import psutil
import pytest
from aiohttp import web

from bench.harness.process import SCRIPTS
from bench.harness.tenant_proxy import tenant_proxy
from cli.dev.cluster.kubeconfig import write_kubeconfig
from cli.dev.cluster.pki import Authority
from tests.support import windows

HNS = SCRIPTS / "kubectl-hns"


class Server:
    def __init__(self, folder):
        self.token_file, self.requests, self.go_on = folder / "token", [], threading.Event()
        self.token_file.write_text("first")

    async def handle(self, request):
        self.requests.append(request)
        if request.headers["Authorization"] != f"Bearer {self.token_file.read_text()}":
            return web.Response(status=401)
        if request.path == "/socket":
            socket = web.WebSocketResponse(protocols=["v5.channel.k8s.io"], max_msg_size=0)
            await socket.prepare(request)
            await socket.send_bytes(b"at once")
            async for message in socket:
                await socket.send_bytes(message.data)
            return socket
        response = web.StreamResponse(headers=[("Warning", "one"), ("Warning", "two")])
        body = await request.content.read()
        await response.prepare(request)
        await response.write(body or b"begun\n")
        if request.path == "/broken":
            await asyncio.to_thread(self.go_on.wait, 60)
            request.transport.abort()
        return response


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, loop = tmp_path_factory.mktemp("server"), asyncio.new_event_loop()
    Authority(folder).issue("server", "CN=server")
    identity = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    identity.load_cert_chain(folder / "server.crt", folder / "server.key")
    server = Server(folder)

    async def start():
        runner = web.ServerRunner(web.Server(server.handle), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=identity).start()
        return runner

    runner = loop.run_until_complete(start())
    cluster = {"server": f"https://127.0.0.1:{runner.addresses[0][1]}", "certificate-authority": "ca.crt"}
    server.kubeconfig = write_kubeconfig(folder / "kubeconfig", cluster, {"tokenFile": "token"})
    (thread := threading.Thread(target=loop.run_forever)).start()
    yield server
    asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture(scope="module")
def running(server):
    with tenant_proxy(server.kubeconfig, "-n=team", "--as=tenant", "--as-group=a", "--as-group=b") as proxy:
        yield proxy
    assert not Path(proxy.variables["KUBECONFIG"]).parent.exists()


@pytest.fixture
def http(server, running):
    server.requests.clear()
    with httpx.Client(base_url=running.server, verify=running.trust, headers=running.headers, trust_env=False) as http:
        http.timeout = 60
        yield http


def test_only_its_owner_can_read_the_kubeconfig_and_only_loopback_can_connect(running):
    kubeconfig = Path(running.variables["KUBECONFIG"])
    assert [stat.S_IMODE(each.stat().st_mode) for each in (kubeconfig, kubeconfig.parent)] == [0o600, 0o700]
    assert list(kubeconfig.parent.iterdir()) == [kubeconfig]
    assert "first" not in kubeconfig.read_text()
    (process,) = (each for each in psutil.Process().children() if "--as=tenant" in each.cmdline())
    assert [each.laddr.ip for each in process.net_connections() if each.status == psutil.CONN_LISTEN] == ["127.0.0.1"]


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer first"}, 401),
        ({"Authorization": b"Bearer \xff"}, 401),
        ({"Host": "rebound.test"}, 403),
        ({"Origin": "https://page.test"}, 403),
        ({"Impersonate-User": "admin"}, 403),
        ({"impersonate-group": "system:masters"}, 403),
        ({"X-Remote-User": "admin"}, 403),
    ],
)
def test_it_refuses_before_anything_is_passed_on(server, http, headers, code):
    answer = http.get("/version", headers=headers)
    assert (answer.status_code, answer.json()["kind"], server.requests) == (code, "Status", [])


def test_a_request_goes_on_unchanged_with_the_callers_own_credentials_even_after_they_expire(server, http):
    server.token_file.write_text("second")
    target = "/apis/x/v1/a%2Fb?command=a+b&command=%0A"
    answer = http.post(target, content=b"\0\xff", headers={"Accept": "x/y", "Connection": "Impersonate-User"})
    assert (answer.content, answer.headers.get_list("Warning")) == (b"\0\xff", ["one", "two"])
    seen = server.requests[-1]
    assert (seen.raw_path, seen.headers["Accept"], seen.headers["Authorization"]) == (target, "x/y", "Bearer second")
    assert (seen.headers["Impersonate-User"], seen.headers.getall("Impersonate-Group")) == ("tenant", ["a", "b"])

    large = os.urandom(5 << 20)
    assert http.put("/upload", content=large).content == large
    assert http.put("/upload", content=iter([b"in ", b"chunks"])).content == b"in chunks"


def test_an_answer_arrives_as_it_is_sent_and_a_broken_one_does_not_pass_for_whole(server, http):
    with http.stream("GET", "/broken") as answer:
        lines = answer.iter_lines()
        assert next(lines) == "begun"
        server.go_on.set()
        with pytest.raises(httpx.TransportError):
            next(lines)


def test_an_upgraded_connection_carries_bytes_both_ways(running):
    async def converse():
        options = {"ssl": running.trust, "protocols": ["v5.channel.k8s.io"], "max_msg_size": 0}
        async with (
            aiohttp.ClientSession(running.server, headers=running.headers) as session,
            session.ws_connect("/socket", **options) as socket,
        ):
            assert (socket.protocol, await socket.receive_bytes()) == ("v5.channel.k8s.io", b"at once")
            await socket.send_bytes(large := os.urandom(8 << 20))
            assert await socket.receive_bytes() == large

    asyncio.run(converse())


@pytest.mark.parametrize(
    ("form", "body", "code"),
    [
        ("application/json", b"{", 400),
        ("application/json", b"[]", 400),
        ("application/json", b'{"metadata": {}}', 422),
        ("application/json", b'{"kind": "Pod", "metadata": {"name": "a"}}', 400),
        ("application/json", b'{"metadata": {"name": "a", "lables": {}}}', 400),
        ("application/yaml", b"metadata: {name: a, labels: {b: no}}", 400),
        ("application/vnd.kubernetes.protobuf", b"k8s\0\x12\x7f", 400),
        ("application/cbor", b"", 415),
        pytest.param("application/json", b" " * (5 << 20), 413, id="too-large"),
    ],
)
def test_a_namespace_that_cannot_be_read_is_refused(server, http, form, body, code):
    answer = http.post("/api/v1/namespaces?fieldValidation=Strict", content=body, headers={"Content-Type": form})
    assert (answer.json()["code"], server.requests) == (code, [])


def start(server, script, *launcher, **options):
    command = [*launcher, HNS, "proxy", "--kubeconfig", server.kubeconfig, "--", sys.executable, "-uc", script, "-n"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


# It reports each signal, and shows that the proxy still answers after it.
_PATIENT = """
import json, os, signal, socket, sys
signal.pthread_sigmask(signal.SIG_BLOCK, {2, 15})
print(os.environ["KUBECONFIG"], sys.argv[1])
port = json.load(open(os.environ["KUBECONFIG"]))["clusters"][0]["cluster"]["server"].split(":")[2]
while (number := signal.sigwait({2, 15})) == 2:
    socket.create_connection(("127.0.0.1", port)).close()
    print("interrupted")
signal.pthread_sigmask(signal.SIG_UNBLOCK, {15})
signal.raise_signal(15)
"""


@pytest.mark.parametrize("on_terminal", [False, True])
def test_the_command_gets_each_signal_once_and_the_proxy_outlasts_it(server, on_terminal):
    keyboard, terminal = pty.openpty()
    launcher = ("env", "--default-signal=INT", "setsid", *(["--ctty"] if on_terminal else []))
    with start(server, _PATIENT, *launcher, stdin=terminal) as process:
        kubeconfig, argument = process.stdout.readline().split()
        os.write(keyboard, b"\x03") if on_terminal else os.killpg(process.pid, signal.SIGINT)
        assert process.stdout.readline() == "interrupted\n"
        process.terminate()
        assert (process.stdout.read(), process.wait(), argument) == ("", 128 + signal.SIGTERM, "-n")
    os.close(keyboard)
    os.close(terminal)
    assert not Path(kubeconfig).parent.exists()


def test_without_unix_it_runs_a_command_and_gives_its_exit_status(server):
    arguments = "cli.plugin.main:main", "proxy", "-n=team", f"--kubeconfig={server.kubeconfig}", "--"
    script = "import os; print(open(os.environ['KUBE_CONFIG_PATH']).read()); exit(7)"
    result = windows.run(*arguments, sys.executable, "-c", script)
    assert (result.returncode, result.stderr) == (7, "")
    assert json.loads(result.stdout)["contexts"][0]["context"]["namespace"] == "team"
    missing = windows.run(*arguments, "no-such-program")
    assert (missing.returncode, missing.stderr.split(": ")[:2]) == (127, ["Error", 'cannot run "no-such-program"'])
