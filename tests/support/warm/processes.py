"""`run` and `WarmChildren` fork Hedgerow's two programs from server.py, and start any other as usual."""

import atexit
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile

from bench.harness.polling import wait_until
from bench.harness.process import SCRIPTS
from cli.dev.processes.children import Children, last_words

_PROGRAMS = {str(SCRIPTS / name) for name in ("hedgerow", "kubectl-hns")}
_READ_AT_START = ("PYTHON", "SSL_", "LANG", "LC_", "TZ")
_starting = threading.Lock()


def _surroundings(environment):
    """Give what a fork cannot change."""
    variables = {name: value for name, value in environment.items() if name.startswith(_READ_AT_START)}
    return variables, Path("/proc/thread-self/ns/net").readlink()


_USUAL = sys.platform == "linux" and _surroundings(os.environ)  # On macOS, system libraries do not survive a fork.


def _can_fork(command, environment):
    return _USUAL and str(command[0]) in _PROGRAMS and _surroundings(environment) == _USUAL


@cache
def _server():
    children = Children()
    atexit.register(children.close)
    path, log = children.folder / "socket", children.folder / "log"
    process = children.start([sys.executable, "-P", Path(__file__).with_name("server.py"), path], log)
    wait_until("the libraries to be imported", lambda: path.exists() or process.poll() is not None)
    assert path.exists(), last_words(log)
    return str(path)


class Fork:
    """Stands in for a Popen. The first three `descriptors` become its standard streams, and it holds the rest open."""

    def __init__(self, command, environment, cwd, descriptors, group=None):
        self.args, self.returncode = list(map(str, command)), None
        self._lock = threading.Lock()
        self._connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with _starting:
            self._connection.connect(_server())
        request = {"command": self.args, "env": dict(environment), "cwd": str(cwd), "group": group}
        socket.send_fds(self._connection, [json.dumps(request).encode()], descriptors)
        self.pid = int(self._connection.recv(16))
        assert self.pid > 1, f"the fork ended with status {self.pid} before it could run {self.args[0]}"

    def __del__(self):
        self._connection.close()

    def poll(self):
        with self._lock, suppress(BlockingIOError):
            if self.returncode is None:
                self.returncode = int(self._connection.recv(16, socket.MSG_DONTWAIT))
        return self.returncode

    def wait(self, timeout=None):
        if self.returncode is None:
            news = select.poll()
            news.register(self._connection, select.POLLIN)
            news.poll(timeout and timeout * 1000)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def run(command, *, env=os.environ, stdin="", timeout):
    """Run it to its end, and give the CompletedProcess with its output as text."""
    if not _can_fork(command, env):
        return subprocess.run(command, env=env, input=stdin, capture_output=True, text=True, timeout=timeout)
    with TemporaryFile("w+") as given, TemporaryFile("w+") as output, TemporaryFile("w+") as errors:
        given.write(stdin)
        given.seek(0)
        process = Fork(command, env, Path.cwd(), [each.fileno() for each in (given, output, errors)])
        try:
            status = process.wait(timeout)
        finally:
            process.kill()
        output.seek(0)
        errors.seek(0)
        return subprocess.CompletedProcess(command, status, output.read(), errors.read())


class WarmChildren(Children):
    def start(self, command, log, **variables):
        """`variables` are added to its environment."""
        environment = os.environ | variables
        if not _can_fork(command, environment):
            return super().start(["env", *(f"{name}={value}" for name, value in variables.items()), *command], log)
        with Path(os.devnull).open() as nothing, log.open("ab") as output:
            descriptors = [nothing.fileno(), output.fileno(), output.fileno(), self._folder_in_use]
            self._processes.append(Fork(command, environment, self.folder, descriptors, self._killer.pid))
        return self._processes[-1]
