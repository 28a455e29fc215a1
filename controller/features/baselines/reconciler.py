"""Keeps each BaselineBinding's RoleBinding in exactly the namespaces that it covers, and its status true."""

import asyncio
from dataclasses import dataclass, field
from functools import partial

from controller.copies.propagation import PropagationReconciler
from controller.features.baselines.writer import BaselineWriter
from controller.policy.reconciler import PolicyReconciler
from controller.policy.status import write_status
from controller.runtime.gates import Gate
from controller.runtime.reconciler import Context
from shared.api.resource import CLUSTER_ROLES, ROLE_BINDINGS
from shared.feed.structure import Placement
from shared.forest.copies.sources import Destination
from shared.forest.features.baselines.coverage import Action, Baseline, Binding, plan_binding
from shared.forest.features.baselines.status import Observed, Tally, baseline_status
from shared.forest.hierarchy.anchors import Pending, is_provisioning
from shared.forest.hierarchy.placing import began_in_tree
from shared.forest.ownership import Claimant
from shared.kube.client import Query, named
from shared.kube.runtime.events import Subject, timestamp
from shared.kube.runtime.informer import Informer, Stamp
from shared.kube.runtime.pacing import for_each, paced
from shared.kube.runtime.queue import Stale
from shared.kube.runtime.watches import all_current, failure_of
from shared.live.policies import read_claimant

_STATUS_SECONDS = 1.0  # One write reports all the changes of this long.
_SECONDS_EACH = 0.001  # About what writing one binding takes.
_LONGEST_STATUS_SECONDS = 5.0

Key = tuple[str, str]  # The policy and the namespace.


@dataclass
class _Tracked:
    """The RoleBindings of one name. They are followed until its policy, and the last that it owned, are gone."""

    bindings: Informer[Binding]
    writer: BaselineWriter
    loaded: bool = False
    ready: int = 0
    lost: set[str] = field(default_factory=set)  # Where one has gone, perhaps along with its policy.


class BaselineReconciler(PolicyReconciler[Key]):
    name = "baseline binding"
    policy = "baseline"
    workers = 32
    urgent_workers = 4

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._baselines = self._policies.cache_of(Baseline)
        self._propagation = context.get(PropagationReconciler)
        self._reports = self._side_queue("status of baseline", self._report, 2)
        self._tracked: dict[str, _Tracked] = {}
        self._roles: Informer[Stamp] | None = None
        self._gates.add(Gate.ACCESS, self._lacks)
        self._subscribe(self._gates.limits_changed, self.check_namespace)
        self._subscribe(self._gates.opened, self.check_namespace)
        self._subscribe(self._policies.claimant_changed, self._on_claimant)
        self._subscribe(self._feed.structure.placement_changed, self._on_placement)

    def check_all(self) -> None:
        for baseline in self._baselines.values():
            self.check_policy(baseline.name)

    def check_policy(self, name: str) -> None:
        """Have every namespace look again at one policy."""
        self.check_status(name)
        if name not in self._tracked:
            self._track(name)
        elif self._tracked[name].loaded:
            for_each(self._forest.namespaces, lambda namespace: self.queue.add((name, namespace)))

    def check_namespace(self, namespace: str, group: str | None = None) -> None:
        for name in self._tracked:
            self.queue.add((name, namespace), urgent=is_provisioning(self._forest, namespace), group=group)

    def check_status(self, name: str) -> None:
        """Counting looks at every namespace, so it is done less often while many have yet to be written to."""
        self._reports.add_after(name, min(_STATUS_SECONDS + len(self.queue) * _SECONDS_EACH, _LONGEST_STATUS_SECONDS))

    def _group_of(self, key: Key) -> str:
        return self._forest.root(key[1])

    def _on_claimant(self, old: Claimant | None, new: Claimant | None) -> None:
        if isinstance(old, Baseline) and isinstance(new, Baseline) and old.intent == new.intent:
            self.check_status(new.name)
        elif isinstance(changed := new or old, Baseline):
            self.check_policy(changed.name)

    def _on_placement(self, placement: Placement) -> None:
        for_each(placement.members, partial(self.check_namespace, group=placement.root))

    def _lacks(self, namespace: str) -> Pending | None:
        """A new namespace waits for the bindings that are about to be created. One that fails is only reported."""
        if not is_provisioning(self._forest, namespace):
            return None
        for name, tracked in self._tracked.items():
            bindings, baseline = tracked.bindings, self._baselines.get("", name)
            if not baseline or bindings.failure or (name, namespace) in self.failures:
                continue
            due = plan_binding(baseline, self._forest, namespace, bindings.get(namespace, name))
            if due not in (None, Action.CONFLICT):
                return Pending()
        return None

    def _check_statuses(self, *_: object) -> None:
        for name in self._tracked:
            self.check_status(name)

    def _track(self, name: str) -> None:
        def on_change(namespace: str, _: str, __: Binding | None, new: Binding | None) -> None:
            self.check_status(name)
            if not new:
                tracked.lost.add(namespace)
            # Most changes are our own writes, which need no second turn.
            is_right = new and not plan_binding(self._baselines.get("", name), self._forest, namespace, new)
            is_right = is_right and (name, namespace) not in self.failures
            if tracked.loaded and not is_right:
                self.queue.add((name, namespace))

        def on_state() -> None:
            self.check_status(name)
            if bindings.current and not tracked.loaded:
                tracked.loaded = True
                self.check_policy(name)

        # By name rather than by label, so that bindings to adopt and conflicts show too.
        query = Query(fields=named(name))
        bindings = Informer(self._feed.client, ROLE_BINDINGS, query, Binding.read, on_change, on_state=on_state)
        writer = BaselineWriter(self._client, self._writes, self._events, name, bindings)
        tracked = self._tracked[name] = _Tracked(bindings, writer)
        if not self._roles:
            wake, query = self._check_statuses, Query(metadata_only=True)
            self._roles = Informer(self._feed.client, CLUSTER_ROLES, query, Stamp.read, wake, on_state=wake)
        self._watches.start(bindings, self._roles)

    def _untrack(self, name: str) -> None:
        self._watches.stop(self._tracked.pop(name).bindings)
        self.failures = {key: failure for key, failure in self.failures.items() if key[0] != name}
        if self._roles and not self._tracked:
            self._watches.stop(self._roles)
            self._roles = None

    async def reconcile(self, key: Key) -> None:
        name, namespace = key
        tracked = self._tracked.get(name)
        if not tracked or not tracked.loaded:
            return
        self.check_status(name)
        baseline, found = self._baselines.get("", name), tracked.bindings.get(namespace, name)
        action = plan_binding(baseline, self._forest, namespace, found)
        if action is Action.CREATE and self._is_kept_out(namespace):
            return  # Nobody gets access before the limits stand. It is checked again once they do.
        if action and action is not Action.CONFLICT:
            await self._write(tracked, key, action, baseline, found)
        self.failures.pop(key, None)
        if not action:
            tracked.lost.discard(namespace)
        if is_provisioning(self._forest, namespace):
            self._gates.progressed.emit(namespace)
        # It may have taken a name that propagation wants, or have given it back.
        kind = self._feed.kinds.tracked.get(ROLE_BINDINGS.name)
        if kind and (kind.sources.holders(name) or kind.copies.get(namespace, name)):
            self._propagation.check(namespace, (ROLE_BINDINGS.name, name))

    def _is_kept_out(self, namespace: str) -> bool:
        forest = self._forest
        return began_in_tree(forest, namespace) and self._gates.keeps_out(
            Destination.of(forest, forest.lineage(namespace))
        )

    async def _write(
        self, tracked: _Tracked, key: Key, action: Action, baseline: Baseline | None, found: Binding | None
    ) -> None:
        name, namespace = key

        async def report_failure(cause: str) -> None:
            subject = Subject(ROLE_BINDINGS, namespace, name, found.uid if found else "")
            self._events.warn(subject, "CannotUpdateBaseline", f"Could not update this baseline binding: {cause}")
            self.check_status(name)

        async with self._attempt(key, report=report_failure):
            # The garbage collector may be deleting or orphaning these, for a policy that the cache still holds.
            is_orphan = found and not (baseline and found.owner == baseline.uid)
            has_vanished = not found and namespace in tracked.lost
            if is_orphan or has_vanished or action is Action.DELETE:
                await self._confirm(key, action, found)
            await tracked.writer.write(action, baseline, namespace, found)

    async def _confirm(self, key: Key, action: Action, found: Binding | None) -> None:
        """Decide again on live state, since the watches of policies and of the hierarchy are not ordered."""
        name, namespace = key
        live = self._context.live_forest()
        baseline, _ = await asyncio.gather(read_claimant(self._client, Baseline, name), live.read(namespace))
        if plan_binding(baseline, live.forest, namespace, found) is not action:
            raise Stale("the policy or the hierarchy has changed")

    async def _report(self, name: str) -> None:
        await all_current(self._needs)
        tracked, roles = self._tracked.get(name), self._roles
        baseline = self._baselines.get("", name)
        if not tracked or not roles:
            return
        bindings = tracked.bindings
        failure = failure_of(bindings, roles)
        if not baseline:
            due = (plan_binding(None, self._forest, place, held[name]) for place, held in bindings.items.items())
            if tracked.loaded and not any(due):
                self._untrack(name)
        elif not baseline.terminating and (failure or (tracked.loaded and roles.synced.is_set())):
            tally = Tally()
            # Whatever changes meanwhile asks for another count.
            async for namespace in paced([] if failure else list(self._forest.namespaces)):
                tally.count(baseline, self._forest, namespace, bindings.get(namespace, name))
            role_exists = bool(baseline.spec and roles.get("", baseline.spec.cluster_role))
            failures = {key[1]: each.message for key, each in self.failures.items() if key[0] == name}
            observed = Observed(tally, role_exists, failures, failure)
            status = baseline_status(baseline, self._forest, observed, timestamp())
            tracked.ready = status.get("ready", tracked.ready)
            await write_status(self._writes, self._baselines, "", name, baseline, status)
        self._managed.set(sum(each.ready for each in self._tracked.values()))
