"""A tenant behind `kubectl hns proxy`: a client for it, and the real programs."""

import json
import os
import subprocess
from contextlib import contextmanager

import httpx

from bench.harness.tenant_proxy import tenant_proxy
from tests.support.api import Api


class Proxied(Api):
    def __init__(self, proxy, http, kubectl):
        super().__init__(http)
        self.http = http
        self.environment = os.environ | proxy.variables
        self._kubectl = kubectl

    def run(self, *command, check=True, stdin="", cwd=None, **variables):
        __tracebackhide__ = True
        result = subprocess.run(
            command, env=self.environment | variables, cwd=cwd, input=stdin, capture_output=True, text=True, timeout=180
        )
        assert not (check and result.returncode), result.stdout + result.stderr
        return result

    def kubectl(self, *arguments, **options):
        __tracebackhide__ = True
        return self.run(self._kubectl, *arguments, **options)

    @contextmanager
    def watching(self, **params):
        """Give a function that reads events of namespaces until one has this type and name, and gives it."""
        with self.http.stream("GET", "/api/v1/namespaces", params={"watch": "true"} | params) as response:
            assert response.status_code == 200, response.read()
            events = map(json.loads, response.iter_lines())
            yield lambda *wanted: next(
                each for each in events if (each["type"], each["object"]["metadata"].get("name")) == wanted
            )


@contextmanager
def proxied(kubeconfig, *flags, kubectl=None):
    with (
        tenant_proxy(kubeconfig, *flags) as proxy,
        httpx.Client(
            base_url=proxy.server, verify=proxy.trust, headers=proxy.headers, timeout=90, trust_env=False
        ) as http,
    ):
        yield Proxied(proxy, http, kubectl)


def as_tenant(cluster, parent, *flags, short="tenant", role="edit"):
    """Bind a new user in `parent`, and start a proxy that acts as them."""
    cluster.tenant(short, parent, role)
    flags = f"--namespace={parent}", f"--as={cluster.name(short)}", *flags
    return proxied(cluster.plane.kubeconfig, *flags, kubectl=cluster.plane.binaries.kubectl)
