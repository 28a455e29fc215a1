"""Keeps the record of the nodes that hold CAs, and runs a second DaemonSet on those that are no longer selected."""

from controller.features.trust.caches import TrustCaches
from controller.features.trust.node_agent import Deployed
from shared.api.features.trust.bundle import REMOVE_FAILED, Bundle
from shared.api.features.trust.models import DAEMON_SETS
from shared.api.resource import CONFIG_MAPS, Json
from shared.forest.conditions import Problem
from shared.forest.features.trust import node_agent
from shared.forest.features.trust.node_agent import RECORD, RECORD_KEY, SWEEPER, NodeAgent
from shared.forest.features.trust.rollout import is_waived, on_nodes, refusal, stuck_nodes
from shared.forest.features.trust.sweeps import Holders, deselected, holders_now, leftover, read_holders, write_holders
from shared.kube.client import Client
from shared.kube.runtime.events import Recorder, Subject
from shared.kube.runtime.writes import Writes


class Sweeper:
    def __init__(self, client: Client, writes: Writes, events: Recorder, agent: NodeAgent, caches: TrustCaches) -> None:
        self._client = client
        self._writes = writes
        self._events = events
        self._agent = agent
        self._caches = caches
        self._sound: tuple[str, int, Json] | None = None

    def holders(self, deployed: Deployed, shipped: Bundle | None) -> Holders:
        pods, nodes = self._caches.pods.values(), self._caches.surroundings().nodes
        return holders_now(_recorded(deployed), self._caches.departed, pods, nodes, shipped)

    async def reconcile(self, deployed: Deployed, shipped: Bundle | None, bundle: Bundle | None) -> bool:
        """Say whether any node may still hold a CA. `bundle` has just replaced `shipped`."""
        around = self._caches.surroundings()
        departed, stored = len(self._caches.departed), deployed.sweeper
        recorded, holders = _recorded(deployed), self.holders(deployed, shipped)
        if shipped and not bundle:  # The agent's own nodes are clean, or an operator has given up on them.
            holders = deselected(holders, around.nodes, shipped)
        due = deselected(holders, around.nodes, bundle)
        targets = set(node_agent.nodes_in(stored["spec"]["template"]["spec"]) if stored else ())
        for name in targets & due.keys() if is_waived(stored) else ():
            del holders[name], due[name]
        if holders != recorded or (deployed.record and not holders):
            await self._record(deployed.record, holders)
        del self._caches.departed[:departed]
        if due:
            # A new list restarts every Pod, so a node that is done stays on it unless it is selected again.
            listed = deselected(dict.fromkeys(targets, ()), around.nodes, bundle).keys()
            stored = await self._deploy(stored, due, targets if due.keys() <= targets == listed else set(due))
            self._warn(stored, due)
        elif stored:
            await self._client.delete(DAEMON_SETS, SWEEPER, self._agent.namespace, uid=stored["metadata"]["uid"])
            self._writes.forget(Subject(DAEMON_SETS, self._agent.namespace, SWEEPER))
        return bool(holders)

    async def _record(self, stored: Json | None, holders: Holders) -> None:
        wanted = node_agent.record(write_holders(holders), self._agent)
        if not stored:
            await self._writes.put(CONFIG_MAPS, wanted, {"data": wanted["data"]})
        elif holders:
            await self._writes.put(CONFIG_MAPS, stored | {"data": wanted["data"]}, {"data": wanted["data"]})
        else:
            await self._client.delete(CONFIG_MAPS, RECORD, self._agent.namespace, uid=stored["metadata"]["uid"])
            self._writes.forget(Subject(CONFIG_MAPS, self._agent.namespace, RECORD))

    async def _deploy(self, stored: Json | None, due: Holders, nodes: set[str]) -> Json:
        directories = {path for paths in due.values() for path in paths}
        wanted, ours = (node_agent.sweeper(nodes, directories, self._agent, base) for base in (stored, None))
        if (
            not stored
            or stored["metadata"] != wanted["metadata"]
            or (
                self._sound != _identity(stored, wanted)
                and (await self._client.replace(DAEMON_SETS, wanted, dry_run=True))["spec"] != stored["spec"]
            )
        ):
            stored = await self._writes.put(DAEMON_SETS, wanted, ours, urgent=True)
        self._sound = _identity(stored, wanted)
        return stored

    def _warn(self, stored: Json, due: Holders) -> None:
        pods, around = [pod for pod in self._caches.pods.values() if not pod.bundle], self._caches.surroundings()
        problems = {pod.node: Problem("", REMOVE_FAILED, leftover(pod)) for pod in pods if leftover(pod)}
        if why := refusal(stored, pods, around) or on_nodes(problems | stuck_nodes(due, pods, around)):
            subject = Subject(DAEMON_SETS, self._agent.namespace, SWEEPER, stored["metadata"]["uid"])
            message = f"{len(due)} deselected node(s) may still trust a withdrawn CA. {why.message}"
            self._events.warn(subject, REMOVE_FAILED, message, standing=True)


def _recorded(deployed: Deployed) -> Holders:
    return read_holders((deployed.record or {}).get("data", {}).get(RECORD_KEY, ""))


def _identity(stored: Json, wanted: Json) -> tuple[str, int, Json]:
    return stored["metadata"]["uid"], stored["metadata"]["generation"], wanted["spec"]
