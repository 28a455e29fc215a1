"""Keeps in place what admission needs: webhook rules and secret paths. It also hears the ledger's requests."""

import secrets
from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

from controller.hierarchy.placeholders import PlaceholderReconciler
from controller.runtime.reconciler import Context, Reconciler
from shared.admission.registration import guards_everything, object_rules, with_object_rules, with_secrets
from shared.api import keys
from shared.api.resource import CONFIG_MAPS, VALIDATING_WEBHOOKS, Json, Resource
from shared.forest.policy.policies import CLUSTER, isolation_of
from shared.kube.client import Query, named
from shared.kube.runtime.queue import Stale
from shared.live.ledger import announcement_in, way_asked_in

_RULES = "webhook rules"


class _Stored(NamedTuple):
    uid: str
    version: str
    body: Json

    @classmethod
    def read(cls, item: Json) -> Self:
        item["metadata"].pop("managedFields", None)
        return cls(item["metadata"]["uid"], item["metadata"]["resourceVersion"], item)


class InstallationReconciler(Reconciler[str]):
    name = "installation of"
    runs_before_load = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.kept_kinds: list[Callable[[], Iterable[Resource]]] = []  # Each gives those that a feature keeps.
        self._needs = []
        self.more_rules: list[Callable[[], dict[str, list[Json]]]] = []  # Each gives those of a feature's webhooks.
        self._placeholders = context.get(PlaceholderReconciler)
        self._ledger = context.ledger
        configuration = Query(fields=named(keys.VALIDATING_CONFIGURATION))
        self._configurations = self._watches.watch(VALIDATING_WEBHOOKS, configuration, _Stored.read, self.check)
        only_ledger = Query(self._ledger.namespace, fields=named(keys.MOVES_LEDGER), metadata_only=True)
        self._ledgers = self._watches.watch(CONFIG_MAPS, only_ledger, _Stored.read, self._on_ledger)
        self._subscribe(self._feed.kinds.events.config_changed, self.check)
        self._subscribe(self._feed.policies.policy_changed, self._on_policy)

    def check(self, *_: object) -> None:
        self.queue.add(_RULES)

    async def run(self) -> None:
        self.check()
        await super().run()

    def _on_policy(self, origin: str, settings_changed: bool) -> None:
        if origin == CLUSTER and settings_changed:
            self.check()

    def _on_ledger(self, _namespace: str, _name: str, old: _Stored | None, new: _Stored | None) -> None:
        self.check()
        if new and (asked := way_asked_in(new.body)) and not (old and asked == way_asked_in(old.body)):
            self._placeholders.hear(asked)

    async def reconcile(self, _: str) -> None:
        await self._feed.loaded.wait()
        # Deleting the configuration is the emergency switch, so it is never created here.
        if not (stored := self._configurations.get("", keys.VALIDATING_CONFIGURATION)):
            return
        if guards_everything(stored.body):  # Going back to HNC's image must find it as it was.
            return
        if not self._feed.kinds.current:
            raise Stale("the kinds are being looked up")
        kinds = [kind for kind in self._feed.kinds.resolution.kinds.values() if kind.mode.propagates]
        guarded = {resource.name: resource for resource in (*self._announced(), *(kind.resource for kind in kinds))}
        kept = (resource for give in self.kept_kinds for resource in give())
        scalable = [kind.resource for kind in kinds if kind.scalable]
        required = isolation_of(self._feed.policies.by_origin.get(CLUSTER)).require_parent is not None
        rules = object_rules(guarded.values(), scalable, kept, requires_parent=required)
        rules |= {webhook: listed for give in self.more_rules for webhook, listed in give().items()}
        wanted = with_secrets(with_object_rules(stored.body, rules), lambda _: secrets.token_hex(16))
        if wanted != stored.body:
            call = self._writes.put(VALIDATING_WEBHOOKS, wanted, {"webhooks": wanted["webhooks"]}, urgent=True)
            await self._configurations.write("", keys.VALIDATING_CONFIGURATION, call)

    def _announced(self) -> list[Resource]:
        ledger, config = self._ledgers.get(self._ledger.namespace, keys.MOVES_LEDGER), self._feed.kinds.config
        announcement = announcement_in(ledger.body) if ledger else None
        if not announcement or not (seconds := announcement.seconds_left(config.version if config else "")):
            return []
        self.queue.add_after(_RULES, seconds)
        return announcement.kinds
