"""Keeps the HNCConfiguration in being, and its status true."""

from collections.abc import Mapping, Sequence

from controller import metrics
from shared.api import keys
from shared.api.models import Mode
from shared.api.names import quote
from shared.api.resource import CONFIGS, Json
from shared.feed import Feed
from shared.forest.conditions import Problem, as_conditions, summarise
from shared.forest.kinds import UNKNOWN, Kind
from shared.forest.records import Config
from shared.kube.client import Client
from shared.kube.events import timestamp
from shared.kube.queue import WorkQueue


class ConfigReconciler:
    def __init__(self, feed: Feed, client: Client, namespace_problems: Mapping[str, Sequence[Problem]]) -> None:
        self.queue: WorkQueue[str] = WorkQueue("configuration", self._reconcile, lambda _: "")
        self._feed = feed
        self._kinds = feed.kinds
        self._client = client
        self._namespace_problems = namespace_problems

    def check(self, within: float = 1) -> None:
        """Have the status brought up to date, in one write for all the changes of the next moment."""
        self.queue.add_after(keys.CONFIG_NAME, within)

    async def _reconcile(self, name: str) -> None:
        await self._feed.structure.current.wait()
        metrics.count_conditions(self._namespace_problems)
        config = self._kinds.config
        if not self._kinds.current or not all(kind.loaded or kind.failure for kind in self._kinds.tracked.values()):
            self.check()
        elif config:
            if (status := self._status(config)) != config.status:
                absent = dict.fromkeys(config.status)
                patch = {"metadata": {"resourceVersion": config.version}, "status": absent | status}
                await self._kinds.configs.write("", name, self._client.patch(CONFIGS, name, "", patch))
        elif self._feed.structure.defines(CONFIGS):
            blank = {"apiVersion": CONFIGS.api_version, "kind": CONFIGS.kind, "metadata": {"name": name}, "spec": {}}
            await self._kinds.configs.write("", name, self._client.create(CONFIGS, blank | {"status": self._status()}))

    def _status(self, stored: Config | None = None) -> Json:
        resolution = self._kinds.resolution
        problems = list(resolution.problems.values())
        for name, kind in sorted(self._kinds.tracked.items()):
            if kind.failure:
                problems.append(Problem("OutOfSync", UNKNOWN, f"{quote(name)} cannot be followed: {kind.failure}"))
        problems += summarise(self._namespace_problems)
        before = (stored.status.get("conditions") or ()) if stored else ()
        conditions = as_conditions(problems, before, timestamp())
        resources = [self._describe(kind) for kind in sorted(resolution.kinds.values(), key=lambda k: k.spelling)]
        return {"resources": resources} | ({"conditions": conditions} if conditions else {})

    def _describe(self, kind: Kind) -> Json:
        group, resource = kind.spelling
        entry: Json = {"group": group, "version": kind.resource.version, "resource": resource, "mode": kind.mode}
        if kind.mode is not Mode.IGNORE:
            tracked, manages = self._kinds.tracked[kind.resource.name], self._feed.forest.rules.manages
            entry["numPropagatedObjects"] = sum(len(held) for ns, held in tracked.copies.items.items() if manages(ns))
            if kind.mode.propagates:
                entry["numSourceObjects"] = sum(map(len, tracked.sources.by_namespace.values()))
        return entry
