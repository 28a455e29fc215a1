"""Logs, exec, attach and port forwarding to a real container, through `kubectl hns proxy`."""

import re
import subprocess
from contextlib import contextmanager

import httpx

from tests.support.real_node.pods import deploy, name_of, pod_spec, settled_pods
from tests.support.tenant_proxy import as_tenant

_SCRIPT = "mkdir /www; echo served > /www/index.html; httpd -p 8080 -h /www; echo started; cat"


def check_streams(cluster):
    team = cluster.namespace("team")
    deploy(cluster, "echo", team, 1, pod_spec(command=["sh", "-c", _SCRIPT], stdin=True))
    (pod,) = map(name_of, settled_pods(cluster, team))
    with as_tenant(cluster, team) as tenant:

        @contextmanager
        def running(*arguments, **variables):
            command, pipes = (
                [cluster.plane.binaries.kubectl, *arguments],
                dict.fromkeys(("stdin", "stdout"), subprocess.PIPE),
            )
            with subprocess.Popen(command, env=tenant.environment | variables, text=True, **pipes) as process:
                try:
                    yield process
                finally:
                    process.kill()

        with running("logs", "--follow", pod) as logs:
            assert logs.stdout.readline() == "started\n"
            for protocol in ("WebSocket", "SPDY"):
                switches = ("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", "KUBECTL_PORT_FORWARD_WEBSOCKETS")
                chosen = dict.fromkeys(switches, str(protocol == "WebSocket").lower())
                text = "0123456789\n" * 200_000
                arguments = "exec", "-v=4", "-i", pod, "--", "sh", "-c", "cat; exit 3"
                echoed = tenant.kubectl(*arguments, stdin=text, check=False, **chosen)
                assert (echoed.returncode, len(echoed.stdout), "fallback" in echoed.stderr) == (3, len(text), False)

                with running("attach", "-i", "--quiet", pod, **chosen) as attached:
                    print(protocol, file=attached.stdin, flush=True)
                    assert attached.stdout.readline() == logs.stdout.readline() == f"{protocol}\n"
                with running("port-forward", "--address=127.0.0.1", pod, ":8080", **chosen) as forwarding:
                    address = re.search(r"127\S+", forwarding.stdout.readline())[0]
                    assert httpx.get(f"http://{address}", timeout=60, trust_env=False).text == "served\n"
