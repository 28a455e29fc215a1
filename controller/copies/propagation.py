"""Brings one namespace at a time to hold exactly the copies that are due there."""

import asyncio
import logging
import re
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

from controller.copies.confirmation import Confirmation
from controller.copies.reports import CopyReports
from controller.copies.retries import Retries, as_write
from controller.copies.room import RoomWatch
from controller.copies.sources import SourceReconciler
from controller.copies.writer import CopyWriter
from controller.hierarchy.namespaces import HierarchyReconciler
from controller.policy.marks import MarkReconciler
from controller.runtime import metrics
from controller.runtime.failures import Obstacle, is_transient
from controller.runtime.gates import Gate
from controller.runtime.reconciler import Context, Reconciler
from shared.api.keys import GROUP
from shared.api.resource import ROLES
from shared.feed.tracked import Tracked
from shared.forest.copies.planner import CopyPlanner, ObjectKey
from shared.forest.copies.plans import (
    Action,
    Copy,
    Objects,
    Phase,
    Step,
    in_order,
    names_to_check,
    waits_for,
)
from shared.forest.copies.sources import Destination
from shared.forest.hierarchy.anchors import Pending, is_provisioning
from shared.forest.policy.losses import is_strict
from shared.forest.policy.policies import CLUSTER
from shared.kube.errors import KubeError
from shared.kube.runtime.pacing import for_each
from shared.kube.runtime.queue import Stale
from shared.kube.runtime.writes import describe_alteration

log = logging.getLogger(__name__)

WRITES_AT_ONCE = 32
_PROVISIONING_WRITES_AT_ONCE = 12
_STEPS_PER_TURN = 64  # Then the namespace goes to the back of its tree's queue.
_GATE_SECONDS = 10  # Most of what opens a gate also wakes its namespace, but not all.
_REMINDER_SECONDS = 30  # A copy that waits needs turns all the same, so that its Events do not grow old.
_WRITING = (Action.CREATE, Action.UPDATE, Action.OVERWRITE)
_OWN_DENIAL = re.compile(rf'\Aadmission webhook "resourcesquotasstatus\.{re.escape(GROUP)}" denied the request: ')


@dataclass
class _Turn:
    destination: Destination
    allowance: int = _STEPS_PER_TURN
    unfinished: list[Step] = field(default_factory=list)


def _ends_with(step: Step | None, copy: Copy | None) -> bool:
    """Say whether a copy is just what a step writes, and of a kind for which no other step or gate waits."""
    if not (step and copy) or copy.terminating or step.action not in (Action.CREATE, Action.UPDATE):
        return False
    content = step.content
    return (
        content is not None
        and (copy.origin, copy.digest) == (step.origin, content.digest)
        and step.phase is Phase.OTHERS
    )


class PropagationReconciler(Reconciler[str]):
    name = "copies in"
    workers = WRITES_AT_ONCE
    urgent_workers = 8

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        feed = self._feed
        self._needs.append(feed.policies)
        self._hierarchy = context.get(HierarchyReconciler)
        self._sources = context.get(SourceReconciler)
        self._confirmation = Confirmation(self._client, self._forest)
        self._reports = CopyReports(self._events, label_by_kind=not context.settings.suppress_object_tags)
        claims, displaced = feed.policies.claims, self._reports.displaced
        self._planner = CopyPlanner(self._forest, self._objects, self._is_strict, claims, displaced)
        self._retries = Retries()
        self._unchecked: dict[str, set[ObjectKey] | None] = {}  # None stands for everything.
        self._under_way: dict[tuple[str, ObjectKey], Step] = {}
        self._gates.add(Gate.CONTENT, self._lacks)
        self._subscribe(self._writes.began_waiting, RoomWatch(self._watches, self._writes).on_wait)
        self._subscribe(self._gates.limits_changed, self.check)
        self._subscribe(self._sources.copy_outdated, self.check)
        self._subscribe(context.get(MarkReconciler).rules_changed, self._on_rules)
        self._subscribe(feed.structure.placement_changed, lambda moved: self._check_each(moved.members, moved.root))
        self._subscribe(feed.structure.namespace_changed, self._on_namespace)
        self._subscribe(feed.structure.own_crds_changed, self.check_all)
        self._subscribe(feed.kinds.events.kind_changed, self._on_kind)
        self._subscribe(feed.kinds.events.source_changed, self._on_source)
        self._subscribe(feed.kinds.events.copy_changed, self._on_copy)

    def check(self, namespace: str, key: ObjectKey | None = None, group: str | None = None) -> None:
        """Have a namespace look again at one object, or at all of them."""
        if key is None:
            self._unchecked[namespace] = None
        elif (unchecked := self._unchecked.setdefault(namespace, set())) is not None:
            unchecked.add(key)
        self.queue.add(namespace, urgent=is_provisioning(self._forest, namespace), group=group)

    def check_all(self) -> None:
        self._check_each(self._forest.namespaces | self._forest.anchors)

    def _check_each(self, namespaces: Iterable[str], group: str | None = None) -> None:
        """Most are queued only in a later turn. Until then none may carry out an old plan, or pass for ready."""
        names = list(namespaces)
        self._unchecked.update(dict.fromkeys(names))
        for_each(names, partial(self.check, group=group))

    def _on_rules(self, origin: str) -> None:
        self._confirmation.forget_all()
        self._check_each(self._forest.governed_by(origin))

    def _on_namespace(self, name: str, relabelled: bool) -> None:
        if relabelled:
            self.check(name)

    def _on_kind(self, kind: Tracked) -> None:
        self._check_each(name for name in self._forest.namespaces if self._forest.parent(name) or kind.copies_in(name))

    def _on_source(self, kind: Tracked, namespace: str, name: str, _: bool) -> None:
        self._confirmation.forget(kind, namespace, name)
        if self._forest.parent(namespace):  # One of the same name above would overwrite it.
            self.check(namespace, (kind.resource.name, name))

    def _on_copy(self, kind: Tracked, namespace: str, name: str) -> None:
        key = kind.resource.name, name
        # Whatever has outdated the step meanwhile has asked for another turn by itself.
        if not _ends_with(self._under_way.get((namespace, key)), kind.copies.get(namespace, name)):
            self.check(namespace, key)

    def _lacks(self, namespace: str) -> Pending | None:
        messages, kept_out = self._retries.messages(namespace), self._gates.kept_out
        due = namespace in self.queue or self._is_outdated(namespace) or namespace in kept_out
        working, failures = due or not all(messages.values()), list(filter(None, messages.values()))
        if lack := kept_out.get(namespace):
            own = messages.get((lack.resource.name, lack.name), "")
            if cause := lack.cause or own:
                failures = [f"Nobody gets access until {lack} stands: {cause}", *(m for m in failures if m != own)]
        working = working or (not failures and self._has_steps_left(namespace))
        return Pending(working, failures) if working or failures else None

    def _has_steps_left(self, namespace: str) -> bool:
        """Judge a new subnamespace by what it holds. News of a source may still be on its way to the queue."""
        if not (is_provisioning(self._forest, namespace) and self._forest.exists(namespace)):
            return False
        destination = Destination.of(self._forest, self._forest.lineage(namespace))
        steps = self._planner.plan(destination, self._all_keys(destination))
        for step in steps:
            if step.key not in (self._unchecked.get(namespace) or ()):
                self.check(namespace, step.key)
        return bool(steps)

    def _is_outdated(self, namespace: str) -> bool:
        return self._unchecked.get(namespace, ()) is None

    async def reconcile(self, namespace: str) -> None:
        unchecked = self._unchecked.pop(namespace, set())
        try:
            with metrics.OBJECT_PEAK:
                await self._converge(namespace, unchecked)
        except Exception:
            self._unchecked[namespace] = None
            raise
        finally:
            self._gates.progressed.emit(namespace)

    async def _converge(self, namespace: str, unchecked: set[ObjectKey] | None) -> None:
        if not self._forest.exists(namespace):
            self._retries.keep_only(namespace, ())
            self._gates.kept_out.pop(namespace, None)
            return
        is_new = is_provisioning(self._forest, namespace)
        if is_new and self._gates.lacks(namespace, Gate.LIMITS) and self._is_bare(namespace):
            # Its copies count against its quotas. Those can stand before anybody tells us, so the work stays due.
            self._unchecked[namespace] = None
            self.queue.add_after(namespace, _GATE_SECONDS)
            return
        turn = _Turn(Destination.of(self._forest, self._forest.lineage(namespace)))
        steps = await self._plan(turn.destination, unchecked)
        for origin in {step.origin for step in steps if step.source}:
            await self._hierarchy.prepare_parent(origin)
        for phase, its_steps in groupby(in_order(steps), key=lambda step: step.phase):
            undone = await self._take_all(turn.destination, self._select(turn, phase, its_steps))
            # A limit that fails holds up only the first bindings. One that is to be planned again keeps its place.
            if phase is Phase.LIMITS and not all(self._waits(turn.destination, step) for step in undone):
                turn.allowance = 0
            turn.unfinished += undone
        if namespace in self._gates.kept_out and self._gates.keeps_out(turn.destination):
            self.queue.add_after(namespace, _GATE_SECONDS)

    async def _plan(self, destination: Destination, unchecked: set[ObjectKey] | None) -> list[Step]:
        """Plan, fetch the sources whose content turns out to be needed, and plan again."""
        namespace = destination.name
        keys = self._all_keys(destination) if unchecked is None else {*unchecked, *self._retries.keys(namespace)}
        steps = self._planner.plan(destination, keys)
        if fetches := [s for s in steps if s.action is Action.FETCH and not self._retries.wait(namespace, s)]:
            await self._take_all(destination, fetches)
            steps = self._planner.plan(destination, [step.key for step in steps])
        self._retries.keep_only(namespace, (step.key for step in steps))
        return steps

    def _select(self, turn: _Turn, phase: Phase, steps: Iterable[Step]) -> list[Step]:
        """Give the steps of one phase that may be taken now, and put off the others."""
        namespace, ready = turn.destination.name, []
        kept_out = phase is Phase.BINDINGS and self._gates.keeps_out(turn.destination)
        for step in steps:
            wait = self._retries.wait(namespace, step)
            if kept_out and not step.existing:
                self._postpone(namespace, step, _GATE_SECONDS)
            elif wait or waits_for(step, turn.unfinished):
                self._postpone(namespace, step, wait or 1)
                turn.unfinished.append(step)
            elif postponed := self._postponed(turn.destination, step):
                self._note_failure(turn.destination, step, postponed)
                turn.unfinished.append(step)
            elif step.action is Action.FETCH or not turn.allowance:
                # Later phases wait for the next turn too, so that the order holds.
                self.check(namespace, step.key)
                turn.unfinished.append(step)
                turn.allowance = 0
            else:
                ready.append(step)
                turn.allowance -= 1
        return ready

    def _postponed(self, destination: Destination, step: Step) -> KubeError | None:
        return self._writes.check(as_write(destination, step)) if step.action in _WRITING else None

    def _waits(self, destination: Destination, step: Step) -> bool:
        return bool(self._retries.wait(destination.name, step) or self._postponed(destination, step))

    def _is_bare(self, namespace: str) -> bool:
        return not any(kind.copies_in(namespace) for kind in self._feed.kinds.tracked.values())

    def _postpone(self, namespace: str, step: Step, seconds: float) -> None:
        if (unchecked := self._unchecked.setdefault(namespace, set())) is not None:
            unchecked.add(step.key)
        self.queue.add_after(namespace, seconds)

    def _all_keys(self, destination: Destination) -> list[ObjectKey]:
        keys = []
        for kind_name, kind in self._feed.kinds.tracked.items():
            names = names_to_check(kind.sources, kind.copies_in(destination.name), destination)
            keys += [(kind_name, name) for name in names]
        return keys

    def _objects(self, kind: str) -> Objects | None:
        tracked = self._feed.kinds.tracked.get(kind)
        return tracked.objects if tracked and tracked.loaded else None

    def _is_strict(self) -> bool:
        return is_strict(self._forest, self._feed.policies.by_origin.get(CLUSTER))

    async def _take_all(self, destination: Destination, steps: list[Step]) -> list[Step]:
        """Take steps side by side, as far as other namespaces leave room, and give those that are not done."""
        waiting, undone = iter(steps), []

        async def work() -> None:
            undone.extend([step for step in waiting if not await self._try(destination, step)])

        is_new = is_provisioning(self._forest, destination.name)
        width = min(len(steps), _PROVISIONING_WRITES_AT_ONCE if is_new else WRITES_AT_ONCE // max(1, len(self.queue)))
        await (asyncio.gather(*(work() for _ in range(width))) if width > 1 else work())
        return undone

    async def _try(self, destination: Destination, step: Step) -> bool:
        namespace = destination.name
        place = namespace, step.key
        self._under_way[place] = step
        try:
            taken = await self._sources.with_body(step, partial(self._take, destination, step))
            if not taken:
                self.check(namespace, step.key)  # Nothing has failed, so the new plan need not wait.
                return False
        except Exception as error:
            if not isinstance(error, (KubeError, Stale)):
                log.exception("%s %s/%s failed unexpectedly", step.resource.kind, namespace, step.name)
            self._note_failure(destination, step, error)
            return False
        finally:
            self._under_way.pop(place, None)
        if step.action is not Action.FETCH:
            self._retries.succeeded(namespace, step)
        return True

    def _note_failure(self, destination: Destination, step: Step, error: Exception) -> None:
        namespace = destination.name
        failure = self._retries.failure(namespace, step)
        if not is_transient(error):
            # What a webhook says about a Secret is withheld, but our own names only the limit.
            told = Obstacle(_OWN_DENIAL.sub("", str(error))) if _OWN_DENIAL.match(str(error)) else error
            failure.message = self._reports.failed(namespace, step, told, failure.message)
        if self._postponed(destination, step):
            failure.due = 0
            self._postpone(namespace, step, _REMINDER_SECONDS)
        else:
            failure.repeat(failure.message)
            self._postpone(namespace, step, self._retries.wait(namespace, step))

    async def _take(self, destination: Destination, step: Step) -> bool:
        """Take a step, unless the plan turns out to be out of date."""
        if not (kind := self._feed.kinds.tracked.get(step.resource.name)):
            return False
        self._reports.checked(step.resource)
        if step.action is Action.FETCH:
            await self._sources.fetch(kind, step.origin, step.name)
            return True
        await self._confirmation.confirm(kind, destination, step, self._feed.kinds.config)
        # Emptying a binding for the loss of its Role is as final as deleting that Role.
        if step.withholds and step.existing and (role := self._planner.plan_one(destination, (ROLES.name, step.role))):
            roles = self._feed.kinds.tracked[ROLES.name]
            await self._confirmation.confirm(roles, destination, role, self._feed.kinds.config)
        if not self._still_due(destination, step):
            return False
        changed = isinstance(step.existing, Copy) and self._sources.has_outgrown(
            kind, step.origin, step.name, step.existing.digest
        )
        write = as_write(destination, step)
        with self._writes.attempt(write) if step.action in _WRITING else nullcontext() as attempt:
            writer = CopyWriter(self._client, kind, destination.name, step, attempt)
            if await writer.write(source_changed=changed):
                self._reports.written(destination.name, step)
        if not attempt:
            self._writes.forget(write.subject, write.part)
        if writer.altered:
            self._writes.say(write.subject, f"{describe_alteration(write.subject, writer.altered)}, which is accepted")
        return True

    def _still_due(self, destination: Destination, step: Step) -> bool:
        """Ask again just before writing, since the forest has moved on during earlier steps."""
        if self._is_outdated(destination.name):
            if not self._forest.exists(destination.name):
                return False
            destination = Destination.of(self._forest, self._forest.lineage(destination.name))
        fresh = self._planner.plan_one(destination, step.key)
        if fresh is None or fresh.form != step.form:
            return False
        return fresh.source is step.source and fresh.existing is step.existing
