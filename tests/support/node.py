"""What a node would do: run the cluster's Pods as local processes, and route its Services to them.

    with Node(cluster) as node:
        node.hedgerow("install", *node.settings)      # or helm, or kubectl apply
        node.pids("hedgerow-webhook")

Kubernetes' own controllers make the Pods, so rolling updates and Pod Security are real. Each Pod whose command is
`hedgerow` or `/manager` runs with its own arguments and its account's token, and is marked ready by its own probe.
Only this differs from a container: ports move to free ones on loopback, and a mounted Secret to a scratch folder.
A Service's cluster IP is a loopback address here, so the API server reaches the Pods by the Service's name.
"""

import asyncio
import re
import signal
import threading
from base64 import b64decode, b64encode
from contextlib import suppress

import httpx

from bench.harness.process import SCRIPTS
from cli.dev.cluster.kubeconfig import write_kubeconfig
from cli.dev.cluster.ports import LOOPBACK, free_port
from cli.dev.processes.balancer import Balancer
from cli.install.apply.rollout import is_rolled_out
from shared.settings import Address
from tests.support.api import Refused
from tests.support.kinds import DEPLOYMENT, SECRET, SERVICE
from tests.support.policies import POD
from tests.support.waiting import eventually, passes
from tests.support.warm.processes import WarmChildren, run

_PROGRAMS = {"hedgerow": [SCRIPTS / "hedgerow"], "/manager": [SCRIPTS / "hedgerow", "run"]}
# A flag that takes a bare port, and the flag that keeps its listener on loopback.
BIND_FLAGS = {"--webhook-server-port": "--webhook-bind-address"}


class _Pod:
    def __init__(self, item, process, ports):
        self.item, self.process, self.ports = item, process, ports  # Ports by name and by number.
        self.name = item["metadata"]["name"]
        self.ready = self.stopping = False


class Node:
    """`runs(pod)` can leave some Pods pending. `tokens` holds each Pod's token file, by the Pod's name."""

    def __init__(self, cluster, namespace="hnc-system", runs=lambda pod: True):
        self._cluster, self._namespace, self._runs = cluster, namespace, runs
        self._children = WarmChildren()
        self._pods, self._routes = {}, {}
        self._stop = threading.Event()
        self._failure = None
        self.routing = True  # Turn it off to play a network on which the API server cannot reach Pods.
        self.tokens = {}
        # Only root may listen on 443.
        self.service_port = free_port()
        self.settings = ("--set", f"webhook.ports.service={self.service_port},webhook.shutdownDelaySeconds=1")

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._probes = httpx.Client(trust_env=False, timeout=5)
        self._threads = [threading.Thread(target=work, daemon=True) for work in (self._loop.run_forever, self._run)]
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._threads[1].join()
        asyncio.run_coroutine_threadsafe(_cancel_others(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._threads[0].join()
        self._loop.close()
        self._probes.close()
        log = self.log
        print(f"The Pods' output:\n{log}")
        self._children.close()
        if self._failure:
            raise self._failure
        assert "Traceback" not in log

    @property
    def log(self):
        logs = sorted(self._children.folder.glob("*.log"))
        return "".join(f"{log.stem} | {line}\n" for log in logs for line in log.read_text().splitlines())

    def pids(self, prefix=""):
        """Give {Pod's name: process id} for the ready Pods whose names start so."""
        return {pod.name: pod.process.pid for pod in self._ready() if pod.name.startswith(prefix)}

    def settle(self):
        """Wait until every Deployment has rolled out, and the processes of deleted Pods have ended."""

        def settled():
            assert all(map(is_rolled_out, self._cluster.list(DEPLOYMENT, self._namespace)))
            running = sorted(pod.name for pod in list(self._pods.values()))
            assert running == self._cluster.names(POD, self._namespace)

        eventually(passes(settled), timeout=120)

    def hedgerow(self, command, *arguments, check=True):
        """Run a command of `hedgerow` as the admin."""
        __tracebackhide__ = True
        line = [SCRIPTS / "hedgerow", command, "--kubeconfig", self._cluster.plane.kubeconfig, *arguments]
        result = run(line, timeout=280)
        assert "Traceback" not in result.stderr
        assert not (check and result.returncode), result.stdout + result.stderr
        return result

    def _ready(self):
        return [pod for pod in list(self._pods.values()) if pod.ready and not pod.stopping]

    def _run(self):
        try:
            while not self._stop.wait(0.25):
                with suppress(Refused, httpx.TransportError):
                    self._keep_routes()
                    self._keep_pods()
        except Exception as error:
            self._failure = error

    def _keep_pods(self):
        wanted = {item["metadata"]["uid"]: item for item in self._cluster.list(POD, self._namespace)}
        for uid, pod in list(self._pods.items()):
            if pod.process.poll() is not None:
                del self._pods[uid]
                if uid in wanted:
                    self._report(pod, False)
            elif uid not in wanted and not pod.stopping:
                pod.stopping = True
                pod.process.send_signal(signal.SIGTERM)
            elif not pod.stopping and (ready := self._probe(pod)) != pod.ready:
                self._report(pod, ready)
        for uid, item in wanted.items():
            command = item["spec"]["containers"][0].get("command") or [""]
            if uid not in self._pods and command[0] in _PROGRAMS and self._runs(item):
                with suppress(Refused):  # Its account or a Secret is not there yet.
                    self._pods[uid] = self._start(item)

    def _start(self, item):
        name, container = item["metadata"]["name"], item["spec"]["containers"][0]
        folder = self._children.folder / name
        folder.mkdir(exist_ok=True)
        mounts, ports = self._mount(item, folder), {}
        for port in container.get("ports", []):
            ports[port["containerPort"]] = ports[port.get("name")] = free_port()
        program, *arguments = *container["command"], *container.get("args", [])
        local = [part for argument in arguments for part in _localise(argument.replace("$$", "$"), ports, mounts)]
        variables = {entry["name"]: str(entry["value"]) for entry in container.get("env", []) if "value" in entry}
        variables |= {"KUBECONFIG": str(self._credentials(item, folder)), "TMPDIR": f"{folder}/tmp"}
        log = self._children.folder / f"{name}.log"
        return _Pod(item, self._children.start([*_PROGRAMS[program], *local], log, **variables), ports)

    def _mount(self, item, folder):
        (folder / "tmp").mkdir(exist_ok=True)
        volumes, mounts = {volume["name"]: volume for volume in item["spec"].get("volumes", [])}, {}
        for mount in item["spec"]["containers"][0].get("volumeMounts", []):
            if source := volumes[mount["name"]].get("secret"):
                target = mounts[mount["mountPath"]] = folder / mount["mountPath"].lstrip("/")
                target.mkdir(parents=True, exist_ok=True)
                for key, value in (
                    self._cluster.get(SECRET, source["secretName"], self._namespace).get("data", {}).items()
                ):
                    (target / key).write_bytes(b64decode(value))
        return mounts

    def _credentials(self, item, folder):
        account, plane = item["spec"]["serviceAccountName"], self._cluster.plane
        path = f"/api/v1/namespaces/{self._namespace}/serviceaccounts/{account}/token"
        token = self.tokens[item["metadata"]["name"]] = folder / "token"
        token.write_text(self._cluster.request("POST", path, {"spec": {}})["status"]["token"])
        authority = b64encode((plane.folder / "ca.crt").read_bytes()).decode()
        server = {"server": plane.server, "certificate-authority-data": authority}
        return write_kubeconfig(folder / "kubeconfig", server, {"tokenFile": str(token)})

    def _probe(self, pod):
        if not (target := pod.item["spec"]["containers"][0].get("readinessProbe", {}).get("httpGet")):
            return True
        try:
            return self._probes.get(f"http://{LOOPBACK}:{pod.ports[target['port']]}{target['path']}").is_success
        except httpx.TransportError:
            return False

    def _report(self, pod, ready):
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(ready)}]}
        pod.ready = ready
        self._cluster.patch(POD, pod.name, self._namespace, subresource="status", status=status)

    def _keep_routes(self):
        self._targets = {
            Address(spec["clusterIP"], port["port"]): (spec["selector"], port["targetPort"])
            for spec in (service["spec"] for service in self._cluster.list(SERVICE, self._namespace))
            if self.routing and spec.get("selector") and spec.get("clusterIP", "").startswith("127.")
            for port in spec["ports"]
        }
        for address in self._routes.keys() - self._targets.keys():
            self._routes.pop(address).cancel()
        for address in self._targets.keys() - self._routes.keys():
            balancer = Balancer(address, lambda address=address: self._endpoints(address))
            self._routes[address] = asyncio.run_coroutine_threadsafe(balancer.run(), self._loop)

    def _endpoints(self, address):
        selector, port = self._targets.get(address, ({}, None))
        chosen = (pod for pod in self._ready() if selector.items() <= pod.item["metadata"]["labels"].items())
        return [pod.ports[port] for pod in chosen if port in pod.ports]


def _localise(argument, ports, mounts):
    flag, _, value = argument.partition("=")
    if (found := re.fullmatch(r"(:|0\.0\.0\.0:)(\d+)", value)) and flag.startswith("-"):
        return [f"{flag}={LOOPBACK}:{ports.get(int(found[2])) or free_port()}"]
    if flag in BIND_FLAGS:
        return [f"{flag}={ports[int(value)]}", f"{BIND_FLAGS[flag]}={LOOPBACK}"]
    for path, target in mounts.items():
        if value.startswith(path):
            return [f"{flag}={target}{value.removeprefix(path)}"]
    return [argument]


async def _cancel_others():
    tasks = asyncio.all_tasks() - {asyncio.current_task()}
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
