"""Keeps the HNCConfiguration in being, and its status true."""

from controller.hierarchy.namespaces import HierarchyReconciler
from controller.runtime import metrics
from controller.runtime.reconciler import Context, Reconciler
from shared.api import keys
from shared.api.names import quote
from shared.api.resource import CONFIGS, Json
from shared.api.rights import how_to_grant, is_missing_right
from shared.feed.tracked import Tracked
from shared.forest.conditions import Problem, summarise
from shared.forest.copies.kinds import UNKNOWN, Counts, config_status
from shared.forest.records import Config
from shared.kube.runtime.events import timestamp


class ConfigReconciler(Reconciler[str]):
    name = "configuration"
    workers = 1

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._kinds = self._feed.kinds
        self._hierarchy = context.get(HierarchyReconciler)
        self._is_writing = False
        self._subscribe(self._hierarchy.problems_changed, self.check)
        self._subscribe(self._feed.structure.own_crds_changed, self.check)
        self._subscribe(self._kinds.events.config_changed, self._on_config)
        self._subscribe(self._kinds.events.source_changed, lambda *_: self.check())
        self._subscribe(self._kinds.events.copy_changed, lambda *_: self.check())

    async def run(self) -> None:
        self.check(within=0)
        # The summary must not lose a problem just because its namespace has not had its turn yet.
        await self._hierarchy.take_stock()
        await super().run()

    def check(self, within: float = 1) -> None:
        """Have the status brought up to date, in one write for all the changes of the next moment."""
        self.queue.add_after(keys.CONFIG_NAME, within)

    def _on_config(self) -> None:
        """Our own write is no reason to hurry, or a fan-out would have its counts written five times a second."""
        self.check(within=1 if self._is_writing else 0.2)

    async def reconcile(self, name: str) -> None:
        metrics.count_conditions(self._hierarchy.problems)
        config = self._kinds.config
        if not self._kinds.current or not all(kind.loaded or kind.failure for kind in self._kinds.tracked.values()):
            self.check()
        elif config:
            if (status := self._status(config)) != config.status:
                absent = dict.fromkeys(config.status)
                patch = {"metadata": {"resourceVersion": config.version}, "status": absent | status}
                self._is_writing = True
                try:
                    await self._writes.patch(self._kinds.configs, "", name, patch)
                finally:
                    self._is_writing = False
        elif self._feed.structure.defines(CONFIGS):
            await self._writes.create(
                self._kinds.configs, {"metadata": {"name": name}, "spec": {}, "status": self._status()}
            )

    def _status(self, stored: Config | None = None) -> Json:
        problems = []
        for name, kind in sorted(self._kinds.tracked.items()):
            if kind.failure:
                advice = f"; {how_to_grant(kind.resource)}" if is_missing_right(kind.failure, kind.resource) else ""
                message = f"{quote(name)} cannot be followed: {kind.failure}{advice}"
                problems.append(Problem("OutOfSync", UNKNOWN, message))
        problems += summarise(self._hierarchy.problems)
        counts = {name: self._count(kind) for name, kind in self._kinds.tracked.items()}
        return config_status(self._kinds.resolution, counts, problems, stored.status if stored else {}, timestamp())

    def _count(self, kind: Tracked) -> Counts:
        manages = self._forest.scope.manages
        copies = sum(len(held) for namespace, held in kind.copies.items.items() if manages(namespace))
        return Counts(copies, sum(map(len, kind.sources.by_namespace.values())))
