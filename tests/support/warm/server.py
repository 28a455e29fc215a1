"""Imports the libraries, and then forks for each connection to the socket that its argument names.

A request is a JSON object, with the descriptors to use. The answers are the process id, and later the exit status.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import socket
import sys
import tempfile
from pathlib import Path

# None of these may start a thread, as grpc does, since a fork would lose it.
LIBRARIES = (
    "aiohttp",
    "click",
    "cryptography.x509",
    "fastapi",
    "httpx",
    "orjson",
    "prometheus_client",
    "uvicorn",
    "uvloop",
    "yaml",
)


def accept(path):
    """Return only in a fork, with its connection."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(f"{path}.new")
        listener.listen()
        Path(f"{path}.new").rename(path)
        while True:
            connection, _ = listener.accept()
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return connection
            connection.close()


def become(connection):
    """Return only in a further fork, which is set up as the request says. This process reports its end."""
    message, descriptors, _, _ = socket.recv_fds(connection, 2**20, 8)
    request = json.loads(message)
    if pid := os.fork():
        for descriptor in descriptors:
            os.close(descriptor)
        connection.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    if request["group"]:
        os.setpgid(0, request["group"])
    for number, descriptor in enumerate(descriptors[:3]):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    tempfile.tempdir = None
    sys.argv = request["command"]
    connection.send(b"%d" % os.getpid())
    connection.close()


if __name__ == "__main__":
    for library in LIBRARIES:
        importlib.import_module(library)
    gc.freeze()  # Or a collection in a fork would copy every page.
    become(accept(sys.argv[1]))
    runpy.run_path(sys.argv[0], run_name="__main__")
