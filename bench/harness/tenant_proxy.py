"""Runs `kubectl hns proxy` without a command, and reads what it says to do."""

import json
import os
import shlex
import ssl
import subprocess
from base64 import b64decode
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from bench.harness.process import SCRIPTS


class TenantProxy(NamedTuple):
    variables: dict[str, str]
    server: str
    trust: ssl.SSLContext
    headers: dict[str, str]


@contextmanager
def tenant_proxy(kubeconfig: Path, *flags: str) -> Iterator[TenantProxy]:
    command = [str(SCRIPTS / "kubectl-hns"), "proxy", *flags]
    environment = os.environ | {"KUBECONFIG": str(kubeconfig)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        assert run.stdout
        try:
            lines = [shlex.split(run.stdout.readline()) for _ in range(3)]
            assert all(lines), run.communicate()[1]
            variables = dict(line[1].split("=", 1) for line in lines)
            config = json.loads(Path(variables["KUBECONFIG"]).read_text())
            cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
            trust = ssl.create_default_context(cadata=b64decode(cluster["certificate-authority-data"]).decode())
            yield TenantProxy(variables, cluster["server"], trust, {"Authorization": f"Bearer {token}"})
        finally:
            run.terminate()
            print(said := "" if run.stdout.closed else run.communicate(timeout=60)[1], end="")
    assert (run.returncode, len(said.splitlines())) == (0, 1), said
